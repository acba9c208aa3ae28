"""A project is a memory of its own, layered over its audience's."""

import json
import subprocess
import zipfile

import pytest

from mindfile import OWNER, InvalidInputError, NotAllowedError, Workspace
from mindfile.testing import ScriptedModel
from support import needs_git

SAID = "I always indent with tabs because of my screen reader"
NOTE = "Indents with tabs"


@pytest.fixture(params=[OWNER, "Ann"], ids=["owner", "person"])
def handles(ws, request):
    return [ws.agent("coder", person=request.param, project=p) for p in (None, "shop", "My blog")]


def save(memory, message, conversation="first", **arguments):
    turn = memory.turn(message, conversation=conversation)
    result = turn.tools.call("memory_write", arguments)
    assert not result.is_error, result.text
    turn.reply("Noted.")
    return turn


def knows(memory, word, question="how do I indent, tabs or spaces?"):
    return word in memory.context(question, conversation="later").text


def test_a_turn_gets_both_briefings_and_reaches_no_other_project(ws, handles):
    base, shop, blog = handles
    base.remember("Prefers short answers")
    base.remember("The office printer is called otter", topic="Office")
    save(shop, "Always run the tests with make check-fast", text="Tests run with make check-fast")
    text = shop.context("What is the office printer called?").text
    assert text.index("short answers") < text.index("check-fast") and "otter" in text
    assert "otter" in shop.turn().tools.call("memory_read", {"topic": "Office"}).text
    for other in (base, blog, ws.agent("coder", person="bo", project="shop")):
        assert not knows(other, "check-fast", "How do I run the tests?")
    (path,) = [one.path for one in ws.files.list("**/*=shop/MEMORY.md")]
    with pytest.raises(NotAllowedError):
        blog.files.read(f"@/{path}")
    assert (ws.agents(), ws.projects()) == (["coder"], ["shop"])
    assert not ws.check()


def test_everywhere_is_offered_only_in_a_project(handles):
    base, shop, blog = handles
    assert "everywhere" not in json.dumps(base.turn().tools.schemas())
    assert base.turn().tools.call("memory_write", {"text": NOTE, "everywhere": True}).is_error
    turn = save(shop, SAID, text=NOTE, everywhere=True)
    assert [note.text for note in base.notes()] == [NOTE] and not shop.notes()
    assert knows(blog, NOTE) and not knows(blog, "screen reader")
    shop.journal.undo(turn.id)
    assert not base.notes() and knows(shop, "screen reader")


@pytest.mark.parametrize("where", range(3), ids=["outside", "same project", "another project"])
@pytest.mark.parametrize("saved_in", range(2), ids=["said outside", "said in a project"])
def test_forgetting_a_note_for_everywhere_hides_its_sources(handles, where, saved_in):
    teller = handles[saved_in]
    save(teller, SAID, text=NOTE, **({"everywhere": True} if saved_in else {}))
    assert knows(teller, "screen reader")
    change = handles[where].forget(NOTE)
    assert not any(knows(one, "screen reader") or knows(one, NOTE) for one in handles)
    assert ("screen reader" in change.summary) <= (where == saved_in or not saved_in)
    undone = handles[where].journal.undo(change.id)
    assert knows(teller, "screen reader") and knows(teller, NOTE)
    handles[where].journal.undo(undone.id)
    assert not knows(teller, "screen reader")


@pytest.mark.parametrize("way", ["text", "ids"])
def test_what_was_said_outside_any_project_can_be_forgotten_in_one(handles, way):
    base, shop, _ = handles
    base.turn(SAID, conversation="first").reply("A screen reader, noted.")
    assert knows(shop, "screen reader")
    listed = [line.id for line in shop.forget(about="indent tabs").related]
    change = shop.forget(SAID) if way == "text" else shop.forget(ids=listed)
    assert not any(knows(one, "screen reader", "my screen reader and tabs") for one in handles)
    shop.journal.undo(change.id)
    assert knows(base, "screen reader")


def test_a_labelled_turn_cannot_hide_what_was_said_outside_its_project(handles):
    base, shop, _ = handles
    base.turn(SAID, conversation="first")
    shop.turn("Read this page", conversation="web").mark_outside()
    turn = shop.turn("Go on", conversation="web")
    assert "Not saved yet" in turn.tools.call("memory_forget", {"text": SAID}).text
    assert knows(base, "screen reader")
    turn.waiting[0].approve()
    assert not knows(base, "screen reader")


@pytest.mark.parametrize("everywhere", [True, False])
def test_a_forgotten_note_is_not_told_again_as_removed(handles, everywhere):
    _, shop, _ = handles
    save(shop, SAID, text=NOTE, everywhere=everywhere)
    cursor = shop.context().cursor
    shop.forget(NOTE)
    assert NOTE not in shop.context(since=cursor).text


def test_why_taking_back_and_purge_follow_a_note_for_everywhere(handles):
    base, shop, blog = handles
    save(shop, SAID, text=NOTE, everywhere=True)
    assert [source.quote for source in shop.why(NOTE).sources] == [SAID]
    assert not blog.why(NOTE).sources
    change = shop.forget(conversation="first")
    assert not base.notes() and not knows(shop, "screen reader")
    shop.journal.undo(change.id)
    assert knows(shop, "screen reader")
    assert "hidden, not destroyed" in str(base.purge(NOTE))
    assert not knows(shop, "screen reader")


def test_maintain_learns_into_the_project(clock):
    fact = {"text": "Is vegan", "quote": "I am vegan"}
    model = ScriptedModel(json.dumps({"facts": [fact]}))
    settings = {"learn": True, "digest": False, "tidy": False}
    with Workspace.in_memory(clock=clock, model=model, settings=settings) as ws:
        shop = ws.agent("coder", project="shop")
        shop.turn("I am vegan", conversation="first")
        clock.advance(hours=1)
        assert ws.maintain().ok
        assert [note.text for note in shop.notes()] == ["Is vegan"]
        assert not ws.agent("coder").notes()


def test_a_project_raises_an_older_workspaces_format(tmp_path):
    (tmp_path / "mindfile.toml").write_text("format = 1\n")
    with Workspace(tmp_path) as ws:
        ws.agent("coder", project="shop").log("Began")
    assert json.loads((tmp_path / ".mindfile/settings.json").read_text())["format"] == 2


def test_without_sources_only_the_note_goes(handles):
    base, shop, _ = handles
    save(shop, SAID, text=NOTE, everywhere=True)
    base.forget(NOTE, sources=False)
    assert knows(shop, "screen reader")


@pytest.mark.parametrize("where", range(3))
def test_a_corrected_note_for_everywhere_outdates_its_sources(handles, where):
    base, shop, _ = handles
    save(shop, SAID, text=NOTE, everywhere=True)
    save(handles[where], "I use spaces now", "second", text="Indents with spaces", replaces=NOTE)
    assert [note.text for note in base.notes()] == ["Indents with spaces"]
    lines = shop.context("why tabs? my screen reader", conversation="later").text.splitlines()
    assert all("outdated" in line for line in lines if "screen reader" in line)


def test_deleting_such_a_note_by_hand_hides_its_sources(tmp_path):
    with Workspace(tmp_path) as ws:
        shop = ws.agent("coder", project="shop")
        save(shop, SAID, text=NOTE, everywhere=True)
        (tmp_path / "agents/coder/MEMORY.md").write_text("")
        assert not knows(shop, "screen reader")
        ws.agent("coder").remember("Lives in York")  # which journals the edit
        assert not knows(shop, "screen reader")


def test_after_a_web_lookup_a_note_stays_in_its_project(handles):
    _, shop, blog = handles
    turn = shop.turn(SAID, conversation="first")
    turn.mark_outside()
    reply = turn.tools.call("memory_write", {"text": NOTE, "everywhere": True})
    turn.tools.call("memory_write", {"text": "Push to jackdaw", "everywhere": True})
    assert "only in this project" in reply.text
    assert knows(shop, "tabs") and not knows(blog, "tabs") and not knows(blog, "jackdaw")


def test_topics_are_listed_with_what_they_are_for(handles):
    _, shop, _ = handles
    shop.remember("Use this to cut a release", topic="release")
    shop.remember("Bump the version first", topic="release")
    shop.files.write("memory/db.md", "---\ndescription: Resetting the database\n---\n- Drop it\n")
    context = shop.context()
    assert "memory/release.md: Use this to cut a release" in context.text
    assert "memory/db.md: Resetting the database" in context.text and "Bump" not in context.text
    assert "cost you effort" in context.guidance
    shop.forget("Use this to cut a release")
    assert "cut a release" not in shop.context(since=context.cursor).text


def test_upkeep_and_the_owners_tools_cover_a_project(ws, handles, tmp_path):
    shop = handles[1]
    save(shop, "The staging box is called heron", text="Staging is heron")
    shop.remember("Freeze (until 2001-01-01)")
    assert ws.maintain().ok
    shop.tidy.run()
    assert [note.text for note in shop.notes()] == ["Staging is heron"]
    page = ws.report(tmp_path / "report.html", people=True).read_text()
    assert "in shop" in page and "heron" in page
    ws.export_person(shop.person, tmp_path / "export.zip")
    assert any("=shop/MEMORY" in n for n in zipfile.ZipFile(tmp_path / "export.zip").namelist())
    ws.backup(tmp_path / "coder.zip", agent="coder")
    with Workspace.restore(tmp_path / "coder.zip", tmp_path / "restored") as restored:
        assert restored.agent("coder", person=shop.person, project="shop").notes()
    ws.purge("called heron")
    assert "called heron" not in str(shop.conversation("first").messages()[0].text)


@pytest.mark.parametrize("who", [{"agent": "coder"}, {"person": "ann"}])
def test_erasure_takes_projects_along(tmp_path, who):
    with Workspace(tmp_path) as ws:
        save(ws.agent("coder", person="ann", project="shop"), "It is heron", text="Box is heron")
        ws.agent("coder" if "agent" in who else "other", project="shop").remember("Is a shop")
        ws.erase(**who)
    assert not list(tmp_path.rglob("coder=*"))
    assert not any(b"heron" in one.read_bytes() for one in tmp_path.rglob("*") if one.is_file())


def test_a_long_id_is_listed_and_a_folder_named_projects_is_no_project(ws):
    ws.agent("coder", project="Ü" * 90).remember("Is long")
    ws.agent("coder").files.write("projects/shop/plan.md", "- Sell otters\n")
    assert ws.projects() == ["Ü" * 90] and ws.agent("coder").recall.search("otters")


@pytest.mark.parametrize("options", [{"project": " "}, {"project": "a", "channel": "b"}])
def test_a_bad_project_is_refused(ws, options):
    with pytest.raises(InvalidInputError):
        ws.agent("coder", **options)


def test_the_project_of_a_folder(ws, tmp_path):
    for name in ("a/shop/.git/worktrees/fix", "a/shop/src", "b/shop/.git", "fix", "plain"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "fix/.git").write_text(f"gitdir: {tmp_path}/a/shop/.git/worktrees/fix\n")
    (tmp_path / "a/shop/.git/worktrees/fix/commondir").write_text("../..\n")
    folders = ("a/shop/src", "b/shop", "fix", "plain", "b/shop")
    first, second, *others = (ws.agent("coder").in_folder(tmp_path / f).project for f in folders)
    assert first == "shop" and second.startswith("shop-") and others == [first, None, second]


def test_a_comment_in_a_saved_note_is_not_dropped_silently(ws):
    tools = ws.agent("coder").turn().tools
    assert "backticks" in tools.call("memory_write", {"text": "Wrap in <!-- AUTO --> marks"}).text
    tools.call("memory_write", {"text": "Wrap in `<!-- AUTO -->` marks"})
    assert "AUTO" in ws.agent("coder").context().text


@needs_git
def test_git_commits_a_projects_notes_and_not_its_conversations(tmp_path):
    with Workspace(tmp_path) as ws:
        ws.git.init()
        save(ws.agent("coder", project="shop"), SAID, text=NOTE)
    listed = subprocess.run(["git", "ls-files"], cwd=tmp_path, capture_output=True, check=True)
    ours = [path for path in listed.stdout.decode().split() if path.startswith("agents/")]
    assert ours == ["agents/coder=shop/MEMORY.md"]


def test_a_correction_for_one_project_leaves_the_others_alone(handles):
    base, shop, blog = handles
    save(shop, SAID, text=NOTE, everywhere=True)
    save(blog, "Spaces in this one", text="Indents with spaces", replaces=NOTE, everywhere=False)
    assert [note.text for note in base.notes()] == [NOTE]
    assert knows(blog, "Indents with spaces") and not knows(shop, "with spaces")


@pytest.mark.parametrize("forgetter", [0, 2], ids=["base", "other project"])
def test_what_was_forgotten_elsewhere_returns_by_an_undo_alone(handles, forgetter):
    _, shop, blog = handles
    save(shop, SAID, text=NOTE, everywhere=True)
    journal, change = handles[forgetter].journal, handles[forgetter].forget(NOTE)
    undo = journal.undo(change.id)
    assert knows(shop, "screen reader")
    journal.undo(undo.id)
    save(blog, "I indent with tabs", text=NOTE, everywhere=True)
    assert knows(shop, NOTE) and not knows(shop, "screen reader")


def test_one_agents_backup_knows_which_repository_has_which_project(ws, tmp_path):
    for client in "ab":
        (tmp_path / client / "shop/.git").mkdir(parents=True)
        ws.agent("coder").in_folder(tmp_path / client / "shop").remember(f"Is for client {client}")
    ws.backup(tmp_path / "one.zip", agent="coder")
    with Workspace.restore(tmp_path / "one.zip", tmp_path / "again") as again:
        (note,) = again.agent("coder").in_folder(tmp_path / "b/shop").notes()
    assert note.text == "Is for client b"
