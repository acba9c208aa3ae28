"""What a context holds, what `since` leaves out, and what a budget cuts."""

import re

import pytest

from mindfile import find_cursor, strip_context
from support import HOME, by_hand


def sources(context):
    return [part.path for part in context.included]


def lines(context, tag):
    blocks = re.findall(rf"<{tag}[^>]*>\n(.*?)</{tag}>", context.text, re.DOTALL)
    return [line[2:] for block in blocks for line in block.splitlines()]


@pytest.fixture
def filled(ws, memory, clock):
    ws.configure(context_files=["plan.txt", "missing.md"])
    for path in ("AGENTS.md", "shared/MEMORY.md", "shared/ABOUT.md"):
        ws.files.write(path, f"In {path}.\n")
    for path in ("SOUL.md", "MEMORY.md", "plan.txt", "other.md"):
        memory.files.write(path, f"In {path}.\n")
    for _ in range(3):
        clock.advance(days=1)
        memory.log("worked")
    memory.remember("The zeppelin is in hangar nine", topic="fleet")
    return memory


def test_the_order_is_fixed(filled):
    context = filled.context("Where is the zeppelin?")
    assert sources(context) == [
        "@/AGENTS.md", "SOUL.md", "@/shared/MEMORY.md", "@/shared/ABOUT.md", "MEMORY.md",
        "plan.txt", "memory/2030-01-05.md", "memory/2030-01-06.md", "file names", "memory/fleet.md",
    ]  # fmt: skip
    assert '<rules source="@/AGENTS.md">\nIn AGENTS.md.\n</rules>' in context.text
    assert lines(context, "files") == ["memory/fleet.md", "other.md"]
    assert "(until YYYY-MM-DD)" in context.guidance
    assert "webhook" in context.guidance


def test_a_member_and_a_channel_get_only_rules_and_soul_of_the_owners(ws, filled):
    for audience in ({"person": "ann"}, {"channel": "sales"}):
        assert sources(ws.agent("support", **audience).context("zeppelin")) == [
            "@/AGENTS.md",
            "SOUL.md",
        ]


def test_the_soul_is_the_hosts_instructions_until_it_is_saved(ws):
    memory = ws.agent("support", instructions="Be kind.\n")
    assert (memory.files.read("SOUL.md").text, memory.files.read("SOUL.md").version) == (
        "Be kind.\n",
        "0",
    )
    assert "Be kind." in memory.context().text
    memory.files.write("SOUL.md", "Be brief.\n", version="0")
    assert "Be kind." not in memory.context().text
    other = ws.agent("other", instructions="Be kind.\n")
    other.files.edit("SOUL.md", "kind", "bold")
    assert ws.files.read("agents/other/SOUL.md").text == "Be bold.\n"


@pytest.mark.parametrize("new_process", [False, True])
def test_since_gives_only_what_changed(ws, open_ws, memory, clock, new_process):
    for note in ("stays", "goes", "lapses (until 2030-01-03)"):
        memory.remember(note, section="Desk")
    first = memory.context(conversation="c")
    memory.forget("goes")
    by_hand(ws, HOME + "MEMORY.md", memory.files.read("MEMORY.md").text + "- comes\n")
    clock.advance(days=1)
    later = open_ws().agent("support") if new_process else memory
    second = later.context(conversation="c", since=first.cursor)
    assert lines(second, "removed") == ["- goes", "- lapses (until 2030-01-03)"]
    assert lines(second, "added") == ["- comes"]
    assert 'section="Desk"' in second.text
    assert "stays" not in second.text
    third = later.context(conversation="c", since=second.cursor)
    assert (third.text, third.cursor, third.full) == ("", second.cursor, False)


def test_new_rules_names_and_logs_come_once(ws, filled, clock):
    first = filled.context("Where is the zeppelin?", conversation="c")
    ws.files.append("AGENTS.md", "Say less.")
    filled.remember("x", topic="new")
    clock.advance(days=1)
    filled.log("rested")
    second = filled.context("Where is the zeppelin?", conversation="c", since=first.cursor)
    assert "In AGENTS.md.\nSay less.\n</rules>" in second.text
    assert lines(second, "added") == ["- 09:30 rested", "memory/new.md"]
    assert (lines(second, "removed"), second.recalled) == ([], ())


def test_a_cursor_that_does_not_fit_gets_everything(ws, memory):
    memory.remember("tea")
    cursor = memory.context(conversation="c").cursor
    assert len(cursor) < 60
    for wrong in ("", "junk", "é", cursor[:-4], cursor[::-1], 7):
        assert "tea" in memory.context(conversation="c", since=wrong).text
    assert memory.context(conversation="d", since=cursor).full
    assert ws.agent("support", person="ann").context(conversation="c", since=cursor).full


def test_the_cursor_is_found_only_while_the_history_holds_the_full_context(memory):
    history = []
    for n in range(3):
        memory.remember(f"note {n}")
        context = memory.context(conversation="c", since=find_cursor(history))
        history.append(f"{context.text}\nmessage {n}")
    assert find_cursor(history) == context.cursor
    assert find_cursor(history[1:]) is None
    assert find_cursor([history[0], history[2]]) == find_cursor(history[:1])
    assert find_cursor([history[0][:-30]]) is None
    assert strip_context(history[1]) == "message 1"


def test_a_long_change_is_named_instead_of_shown(memory):
    first = memory.context()
    memory.files.write("MEMORY.md", "".join(f"- {n} {'x' * 100}\n" for n in range(150)))
    second = memory.context(since=first.cursor)
    assert "MEMORY.md has changed too much to show" in second.text
    assert [(one.path, one.reason) for one in second.omitted] == [("MEMORY.md", "too long")]


def test_extra_files_share_one_limit_and_names_are_bounded(ws, memory):
    ws.configure("support", context_files=["a.md", "b.md"])
    for name in ("a.md", "b.md"):
        memory.files.write(name, "".join(f"- {n:04} {'x' * 92}\n" for n in range(400)))
    for n in range(70):
        by_hand(ws, f"{HOME}memory/topic-{n}.md", "x")
    context = memory.context()
    assert len(lines(context, "notes")) == 64 * 1024 // 100
    assert len(lines(context, "files")) == 50
    assert {one.path: one.count for one in context.omitted} == {"b.md": 145, "file names": 20}


def test_a_long_log_keeps_its_end(ws, memory):
    by_hand(
        ws,
        HOME + "memory/2030-01-03.md",
        "".join(f"- entry {n:04} {'x' * 86}\n" for n in range(500)),
    )
    shown = lines(memory.context(), "notes")
    assert (len(shown), shown[-1][:12]) == (120, "- entry 0499")


@pytest.mark.parametrize("counter", [None, lambda text: len(text.split())])
def test_a_total_budget_holds_and_omitted_accounts_for_the_rest(filled, counter):
    filled.files.append("MEMORY.md", "\n" + "".join(f"- fact {n}\n" for n in range(40)))
    size = counter or (lambda text: len(text.encode()))
    whole = filled.context("Where is the zeppelin?")
    for budget in range(0, size(whole.text), size(whole.text) // 25):
        context = filled.context("Where is the zeppelin?", budget=budget, count_tokens=counter)
        assert size(context.text) <= budget
        missing = 41 - context.text.count("- fact") - context.text.count("In MEMORY.md")
        assert sum(one.count for one in context.omitted if one.path == "MEMORY.md") == missing
        assert context.omitted
    assert (
        filled.context("Where is the zeppelin?", budget=size(whole.text), count_tokens=counter)
        == whole
    )


def test_recall_can_be_switched_off(ws, filled):
    ws.configure(recall=False)
    assert filled.context("Where is the zeppelin?").recalled == ()
    ws.configure("support", recall=True)
    assert len(filled.context("Where is the zeppelin?").recalled) == 1


@pytest.mark.parametrize(
    ("before", "after", "removed", "added"),
    [
        ("- tea\n- tea\n", "- tea\n", [], []),
        ("- tea\n- and so on…\n", "- tea\n", ["- and so on…"], []),
        ("# A\n- no\n# B\n- no\n- x\n", "# A\n- no\n# B\n- x\n", ["- no"], []),
        ("- tea\n", "- tea\n\nOne.\n\nTwo.\n", [], ["One.", "", "Two."]),
        ("- tea\n", "- tea\n\n## Closed on Friday\n", [], ["## Closed on Friday"]),
        ("- tea\n", "- n\n" * 200 + "- tea\n", [], ["- n"] * 200),
    ],
)
def test_removed_means_no_longer_there(ws, memory, before, after, removed, added):
    by_hand(ws, HOME + "MEMORY.md", before)
    first = memory.context()
    by_hand(ws, HOME + "MEMORY.md", after)
    second = memory.context(since=first.cursor)
    assert (lines(second, "removed"), lines(second, "added")) == (removed, added)


def test_a_note_that_was_shown_in_part_is_reported_when_it_goes(ws, memory):
    ws.configure(max_bytes=30)
    by_hand(ws, HOME + "MEMORY.md", "- " + "long " * 20)
    first = memory.context()
    by_hand(ws, HOME + "MEMORY.md", "- tea\n")
    assert lines(memory.context(since=first.cursor), "removed")[0].startswith("- long")


def test_a_note_that_goes_to_a_topic_is_not_called_removed(memory):
    for note in ("tea", "oars"):
        memory.remember(note)
    first = memory.context()
    memory.remember("oars", topic="boat", replaces="oars")
    memory.forget("tea")
    second = memory.context(since=first.cursor)
    assert (lines(second, "moved"), lines(second, "removed")) == (["- oars"], ["- tea"])


def test_a_deleted_log_makes_the_context_start_again_and_an_old_one_does_not(ws, memory, clock):
    memory.log("wrong")
    by_hand(ws, HOME + "memory/2030-01-03-pier.md", "- moored\n")
    clock.advance(days=1)
    first = memory.context()
    clock.advance(days=5)
    assert not memory.context(since=first.cursor).full
    clock.advance(days=-5)
    memory.files.delete("memory/2030-01-03.md")
    assert memory.context(since=first.cursor).full


def test_logs_that_are_only_named_count_as_omitted(ws, memory):
    for n in range(5):
        by_hand(ws, f"{HOME}memory/2030-01-03-{n}.md", "- x\n")
    assert [one.path for one in memory.context().omitted] == ["memory/2030-01-03-4.md"]


def test_a_rule_that_shows_how_to_write_a_mark_does_not_expire(ws, memory):
    ws.files.write("AGENTS.md", "End a passing fact with `(until 2020-01-31)`.\n")
    assert "passing fact" in memory.context().text


def test_a_notice_from_recall_never_pushes_the_files_out_of_a_budget(memory):
    memory.remember("Is allergic to penicillin")
    memory.turn(conversation="web", outside=True).memory.remember("Zebras hum", topic="zoo")
    assert "from outside also match" in memory.context("Do zebras hum?").text
    budget = len(memory.context().text.encode()) + 20

    context = memory.context("Do zebras hum?", budget=budget)
    assert "Is allergic to penicillin" in context.text and len(context.text.encode()) <= budget
    assert ("recall", "outside") in [(one.path, one.reason) for one in context.omitted]
