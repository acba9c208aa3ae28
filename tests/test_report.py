"""`ws.report`, as text and in a real browser."""

import html
import os
import re
import shlex
import shutil
from datetime import UTC, datetime

import pytest

from mindfile import Archive, InvalidInputError, Reword, StorageError, Workspace
from mindfile.cli import main
from mindfile.testing import Clock, ScriptedModel, fact
from support import HOME, by_hand, needs_links, texts

HOSTILE = "</p></details><script>document.title='run'</script><img src=//example.invalid/x>"


@pytest.fixture
def report(tmp_path):
    return lambda ws, **options: ws.report(tmp_path / "r.html", **options).read_text("utf-8")


def fill(ws):
    memory = ws.agent("support")
    memory.remember("Prefers email", section="Acme")
    memory.remember("Was at the old café")
    memory.remember("Pays in 60 days", topic="billing")
    memory.tidy.run(lambda view: [Archive(view.notes[1], reason="they have moved")])
    memory.turn("Read this", outside=True).memory.remember("Has a new bank")
    by_hand(ws, HOME + "memory/links.md", "- See [[nowhere]]\n")
    ws.agent("support", person="ann").remember("Ann has gout")
    ws.agent("support", person="ann").suggest("Ann has a cat")
    ws.agent("support", channel="ops").remember("Ops meets on Monday")


def commands_in(page, word):
    found = (html.unescape(one) for one in re.findall("<code>(.*?)</code>", page))
    return [shlex.split(one)[1:] for one in found if f" {word}" in one]


def test_it_shows_all_that_is_kept_and_nothing_of_other_people(ws, report):
    fill(ws)
    page = report(ws)
    shown = ["Prefers email", "Pays in 60 days", "host, 2030-01-03", "/200 lines", "<svg"]
    shown += ["+- Prefers email", "they have moved", "What needs you", "dead link"]
    assert [one for one in shown if one not in page] == []
    others = ["gout", "has a cat", "Ops meets", "people/ann"]
    assert [one for one in others if one in page] == []
    assert all(one in report(ws, people=True) for one in others)


def test_it_shows_what_was_learned_and_from_which_words(open_ws, report):
    ws = open_ws(model=ScriptedModel([fact("Lives in York", "I moved to York")]))
    memory = ws.agent("support")
    memory.turn("I moved to York. I keep bees.", conversation="a").memory.remember("Keeps bees")
    memory.learn("a")
    page = report(ws)
    assert "Kept: Lives in York" in page
    assert "I moved to York</q>" in page.replace(".</q>", "</q>") and "I keep bees.</q>" in page


def test_its_commands_work_when_pasted(tmp_path, report):
    ws = Workspace(tmp_path / "my memory")
    memory = ws.agent("-odd 'agent'", person="$(ann)")
    memory.remember("Prefers email")
    memory.turn("Read this", outside=True).memory.remember("Has a new bank")
    page = report(ws, people=True)
    assert main(commands_in(page, "--approve")[0]) == 0 and not memory.notes()[1].outside
    assert main(commands_in(page, "forget")[0]) == 0 and texts(memory.notes()) == ["Has a new bank"]
    assert main(commands_in(report(ws, people=True), "undo")[0]) == 0 and len(memory.notes()) == 2


def live_in(path):
    """Return a workspace that has seen some weeks of use, of every kind that the page shows."""
    clock = Clock(datetime(2026, 3, 2, 9, tzinfo=UTC))
    model = ScriptedModel([fact("Lives in York", "I moved to York")])
    ws = Workspace(path, clock=clock, model=model, settings={"timezone": "Europe/Berlin"})
    pa = ws.agent("pa")
    pa.files.write("SOUL.md", "You are Marta's assistant. Be brief.\n")
    for said, note, place in (
        ("I'm allergic to penicillin.", "Allergic to penicillin", {"section": "Health"}),
        ("My dentist is Dr Okafor now.", "Dentist is Dr Okafor", {"section": "Health"}),
        ("Our son Emil turned 6 today.", "Son Emil is 6", {"section": "Family"}),
        ("We have three goats.", "Has three goats", {"section": "Family"}),
        ("The studio is on Lindenstraße.", "Marta's studio is on Lindenstraße", {"topic": "work"}),
        ("I'm in Lisbon this week.", "Is in Lisbon", {"until": "2026-03-08"}),
    ):
        with pa.turn(said, conversation="home") as turn:
            turn.memory.remember(note, **place)
            turn.reply("Noted.")
        clock.advance(days=1)
    pa.turn("The wifi password is heron-lantern.", conversation="wifi").reply("All right.")
    pa.forget("The wifi password is heron-lantern.")
    pa.turn("I moved to York. It rains.", conversation="move").reply("Welcome.")
    pa.learn("move")
    with pa.turn("yes pls", conversation="web", outside=True) as turn:
        turn.memory.remember("The ferry costs 42 euros", topic="travel")
        turn.memory.remember("Dentist is Dr Vane", replaces="Dentist is Dr Okafor")
        turn.memory.forget("Son Emil is 6")
    clock.advance(days=3)
    pa.remember("Prefers trains to planes")
    pa.remember("Prefers night trains", replaces="Prefers trains to planes")
    pa.journal.undo(pa.remember("Wants a dog").id)
    pa.tidy.run(
        lambda view: [
            *(Archive(note, "expired") for note in view.notes if note.expired),
            *view.from_model(Reword(n, "Has 3 goats") for n in view.notes if "goats" in n.text),
        ]
    )
    pa.suggest("Likes short answers")
    pa.propose_setting("recall_limit", 4, reason="fewer excerpts are enough")
    pa.log("Booked the plumber for Friday")
    ws.agent("pa", person="ann").remember("Ann has gout")
    ws.agent("coder", project="shop").remember("Tests run with nox")
    ws.agent("coder", channel="ops").turn("We meet on Monday").memory.remember("Meets on Monday")
    return ws


@pytest.fixture(scope="module")
def lived_in(tmp_path_factory):
    """The workspace and its page. Tests that change it must take a copy."""
    top = tmp_path_factory.mktemp("lived")
    with live_in(top / "memory") as ws:
        yield ws, ws.report(top / "r.html", people=True)


def answer(page, question):
    """Return the words of the first memory's answer to one of the page's questions."""
    found = page.partition(f"<h3>{question}</h3>")[2].partition("<h3>")[0]
    return html.unescape(re.sub("<[^>]*>", "", found))


def test_o2_every_command_does_its_work_on_a_fresh_copy(lived_in, tmp_path, capsys):
    ws, path = lived_in
    page = path.read_text("utf-8")
    commands = dict.fromkeys(map(tuple, commands_in(page, "")))
    assert {one[0] for one in commands} == {"review", "undo", "forget", "trust"}
    assert sum("--approve" in one for one in commands) == 6 and len(commands) > 35
    assert "It cannot be undone. Later edits to" in page
    for number, (*words, place) in enumerate(commands):
        assert place == f"--workspace={ws.path}"
        copy = shutil.copytree(ws.path, tmp_path / str(number))
        code, printed = main([*words, f"--workspace={copy}"]), capsys.readouterr()
        assert (code, printed.err) == (0, "") and "Nothing changed" not in printed.out, words


def test_o1_what_is_hidden_is_listed_however_many_changes_follow(ws, memory, report):
    memory.turn("The wifi password is heron-lantern. Hello.", conversation="a").reply("All right.")
    forgot = memory.forget("The wifi password is heron-lantern.")
    assert "heron-lantern" in str(ws.journal.get(forgot.id))
    assert "heron-lantern" in answer(report(ws), "What changed")
    for number in range(51):
        memory.log(f"Errand {number}")
    page = report(ws)
    hidden = answer(page, "What is hidden")
    assert "heron-lantern" not in answer(page, "What changed")
    assert 'person: "The wifi password is heron-lantern."' in hidden and "Hello" not in hidden
    assert f"mindfile undo {forgot.id}" in hidden
    assert 'Stops hiding: "The wifi password is heron-lantern."' in str(ws.journal.undo(forgot.id))
    assert "heron-lantern" not in answer(report(ws), "What is hidden")
    assert str(ws.journal.undo(forgot.id)) == "Nothing changed."


def test_o4_the_page_opens_with_exactly_what_a_turn_is_told(ws, memory, report):
    memory.files.write("SOUL.md", "Be brief.\n")
    memory.files.write("MEMORY.md", "- One\n- Two\n- Three\n")
    memory.log("Called Acme")
    ws.configure(max_lines=2)
    page = report(ws)
    told = answer(page, "What the agent is told in every turn")
    assert told.startswith(memory.context().text) and "Three" not in told
    assert "Left out: MEMORY.md (1 over" in told
    assert [one.split()[-1] for one in re.findall("<h3>(.*?)</h3>", page)][:5] == [
        "turn", "you", "changed", "hidden", "knows",
    ]  # fmt: skip
    notes = answer(page, "What else it knows")
    assert notes.count("left out of the turn") == 1
    assert "left out of the turn" in notes.partition("Three")[2]


def test_o5_a_named_memory_is_all_that_the_page_has(folder, tmp_path):
    fill(folder)
    folder.agent("sales", person="ann").remember("Ann buys oars")
    folder.agent("support", person="bob").suggest("Bob has a dog")
    words = ["--workspace", str(folder.path), "--agent", "support", "--person", "ann", "report"]
    path = tmp_path / "ann.html"
    assert main([*words, str(path)]) == 0
    page = path.read_text("utf-8")
    assert "Ann has gout" in page and "Ann has a cat" in page
    others = ["Prefers email", "new bank", "Ops meets", "oars", "Bob", "nowhere"]
    assert [one for one in others if one in page] == []
    assert main([*words, str(path), "--people"]) == 2
    for wrong in ("ann", Workspace.in_memory().agent("support")):
        with pytest.raises(InvalidInputError, match="handle"):
            folder.report(path, only=wrong)


def test_o6_a_diary_has_its_undo_and_says_when_it_was_undone(open_ws, report):
    ws = open_ws(model=ScriptedModel([fact("Lives in York", "I moved to York")]))
    memory = ws.agent("support")
    memory.remember("Old news", topic="news")
    memory.turn("I moved to York.", conversation="a")
    learned = memory.learn("a").change.id
    tidied = memory.tidy.run(lambda view: [Archive(view.notes[-1], "old")]).change
    assert memory.learning_diaries()[0].change_id == learned
    assert [report(ws).count(f"undo {id_}") for id_ in (learned, tidied)] == [2, 2]
    undos = [ws.journal.undo(learned), ws.journal.undo_night()]
    page = report(ws)
    assert "Undone: Lives in York" in page and "Kept: " not in page and ": undone" in page
    assert f"undo {learned}" not in page and f"undo {tidied}" not in page
    for undo in undos:
        ws.journal.undo(undo.id)
    assert not (memory.learning_diaries()[0].undone or memory.tidy.diaries()[0].undone)


def test_o7_each_note_has_its_true_source_or_says_that_it_has_none(ws, memory, report):
    for number in range(35):
        turn = memory.turn(f"My locker is number {number + 100}.", conversation="a")
        turn.memory.remember(f"Locker {number + 100}")
    memory.turn("yes pls", conversation="b", outside=True).memory.remember("The ferry costs 42")
    notes = answer(report(ws), "What else it knows")
    assert notes.count("From My locker is number") == 35 and "yes pls" not in notes
    assert "No message is its source" in notes.partition("The ferry costs 42")[2]


def test_o13_all_times_are_in_one_zone_that_is_named(ws, memory, report):
    ws.configure(timezone="UTC")
    memory.remember("Old news")
    memory.tidy.run(lambda view: [Archive(view.notes[0], "old")])
    ws.configure(timezone="Europe/Helsinki")
    page = report(ws)
    assert "Tidy of 2030-01-03 11:30 EET" in page
    assert set(re.findall(r"2030-01-03 (\d\d:\d\d ?[A-Z]*)", page)) == {"11:30 EET"}


def test_a_context_that_cannot_be_built_is_said_to_have_failed(ws, memory, report, monkeypatch):
    def fail(*_):
        raise StorageError("The disk is gone.")

    memory.remember("Prefers email")
    monkeypatch.setattr("mindfile._report.contents.build_context", fail)
    page = report(ws)
    assert "The context could not be built" in page and "No agent reaches" not in page


def test_secrets_are_masked_and_the_file_is_private(ws, tmp_path):
    ws.agent("support").remember("The token is ghp_" + "a1B2" * 9)
    path = ws.report(tmp_path / "r.html")
    assert "a1B2" not in path.read_text("utf-8")
    assert os.name != "posix" or path.stat().st_mode & 0o077 == 0


def test_control_codes_and_stray_bytes_do_not_reach_the_page(ws, report):
    by_hand(ws, HOME + "MEMORY.md", "# A \u202e\n- Café \x1b[2J é ü ".encode() + b"\x93tea\n")
    page = report(ws)
    assert "[2J" in page and "hand, 2030" in page and not set(page) & set("\x1b\u202e")


def test_an_empty_or_read_only_workspace_and_a_bad_path(ws, open_ws, tmp_path, report):
    assert "Nothing is kept yet" in report(open_ws(read_only=True))
    with pytest.raises(StorageError, match="Cannot write"):
        ws.report(tmp_path / "missing" / "r.html")
    with pytest.raises(InvalidInputError, match="html"):
        ws.report(tmp_path / "MEMORY.md")


def test_the_command(folder, tmp_path):
    fill(folder)
    assert main(["--workspace", str(folder.path), "report", str(tmp_path / "r.html")]) == 0
    assert "Prefers email" in (tmp_path / "r.html").read_text("utf-8")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        if os.environ.get("MINDFILE_REQUIRE_CHROMIUM") == "1":
            pytest.fail("MINDFILE_REQUIRE_CHROMIUM is set, but there is no chromium")
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        opened = playwright.chromium.launch(executable_path=chromium)
        yield opened
        opened.close()


@pytest.mark.slow
@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (360, "dark")])
def test_in_a_browser(browser, folder, tmp_path, width, scheme):
    fill(folder)
    folder.agent(HOSTILE).remember(HOSTILE + "x" * 400, topic=HOSTILE, section=HOSTILE)
    address = folder.report(tmp_path / "r.html").as_uri()
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
    requests, problems = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.goto(address)

    def visible(text):
        return page.get_by_text(text, exact=True).first.is_visible()

    assert visible("> - Prefers email") and not visible("Pays in 60 days")
    page.fill("#search", "60 PAYS")
    assert visible("Pays in 60 days") and not visible("> - Prefers email")
    page.fill("#search", "script")
    assert HOSTILE in page.inner_text("main")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.fill("#search", "")
    assert visible("> - Prefers email") and not visible("Pays in 60 days")
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 50) == (scheme == "dark")
    assert (requests, problems, page.title()) == ([address], [], "Memory on 2030-01-03")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "marked"),
    [
        ("family", "Family"),
        ("plumber", "plumber"),
        ("Marta\N{RIGHT SINGLE QUOTATION MARK}s studio", "Marta's"),
        ("lindenstrasse", "Lindenstraße"),
    ],
)
def test_o8_a_search_finds_and_marks(browser, lived_in, query, marked):
    page = browser.new_page()
    page.goto(lived_in[1].as_uri())
    page.fill("#search", query)
    known = page.locator("details:has(> summary:has-text('What else it knows'))")
    assert marked in known.locator("mark:visible").all_inner_texts()
    page.fill("#search", "penicillin")
    changes = page.locator("details:has(> summary:has-text('What changed')) .item:visible")
    assert changes.count() == 1
    page.fill("#search", "")
    assert page.locator("mark").count() == 0


@pytest.mark.slow
def test_o10_on_a_phone_a_key_copies_a_whole_command(browser, lived_in):
    permissions = ["clipboard-read", "clipboard-write"]
    page = browser.new_page(viewport={"width": 390, "height": 800}, permissions=permissions)
    page.goto(lived_in[1].as_uri())
    page.get_by_role("button", name="Copy the command to approve").first.press("Enter")
    command = page.locator("code:visible").inner_text()
    assert command.startswith("mindfile review --approve ")
    assert page.evaluate("navigator.clipboard.readText()") == command
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@needs_links
def test_a_journal_that_cannot_be_read_does_not_stop_the_report(tmp_path, report):
    folder = tmp_path / "own"
    with Workspace(folder) as ws:
        ws.agent("support").remember("Is vegan")
        ws.agent("sales").remember("Has a cat")
    (journal,) = (folder / ".mindfile/spaces/agents/support/journal").iterdir()
    journal.unlink()
    journal.symlink_to(folder / "mindfile.toml")
    with Workspace(folder) as ws:
        page = report(ws)
    assert "Has a cat" in page and "it is a link" in page
