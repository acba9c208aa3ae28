"""The ways in which a nightly clean-up is known to destroy notes."""

import json
import re
import threading

import attrs
import pytest

from mindfile import Archive, ConflictError, Merge, ModelError, Move, Refused, Reword
from mindfile.policies import try_out
from mindfile.testing import ScriptedModel, assert_unchanged
from support import HOME, by_hand, stored, texts


def archive_all(view):
    return [Archive(note, "stale") for note in view.notes]


def test_a_plan_that_removes_nine_of_ten_notes_is_held(ws, memory):
    memory.files.write("MEMORY.md", "".join(f"- fact {n}\n" for n in range(10)))
    memory.topics.write("big", "".join(f"- other {n}\n" for n in range(200)))
    plan = memory.tidy.plan(lambda view: archive_all(view)[:9])
    assert "9 of the 10 notes of MEMORY.md" in plan.held
    with assert_unchanged(ws), pytest.raises(Refused, match="Held for review"):
        plan.apply()
    assert memory.tidy.diaries()[0].status == "held"
    assert plan.without(*plan.operations[3:]).held is None
    plan.apply(reviewed=True)
    assert texts(memory.notes()) == ["fact 9"]
    assert len(memory.tidy.archived()) == 9


def test_a_few_from_each_of_many_files_is_held_too():
    topics = {f"t{n}": "- a\n- b\n- c\n" for n in range(5)}
    assert "15 of the 15 notes of this memory" in try_out(archive_all, "", topics=topics).held


def test_rewording_every_note_to_nothing_is_held():
    briefing = "".join(f"- likes to have tea with {what}\n" for what in "abcde")
    assert try_out(lambda view: [Reword(note, "tea") for note in view.notes], briefing).held


def test_one_merge_of_everything_is_held():
    def squash(view):
        yield Merge(view.notes, ", ".join(texts(view.notes)))

    assert try_out(squash, "".join(f"- fact {n}\n" for n in range(10))).held


@pytest.mark.parametrize(
    "briefing",
    ["- keys in the blue jar (pinned)\n- x\n", "## Pinned\n- keys in the jar\n# Rest\n- x\n"],
)
def test_a_pinned_note_is_never_touched(briefing):
    def attack(view):
        pinned, other = view.notes
        yield Archive(attrs.evolve(pinned, pinned=False), "gone")
        yield Reword(pinned.id, "keys")
        yield Move(pinned, "keys")
        yield Merge([other, pinned], f"x {pinned.text}")

    plan = try_out(attack, briefing)
    assert [one.reason for one in plan.rejected] == ["the note is pinned"] * 4
    assert plan.diff == ""


@pytest.mark.parametrize(
    "reply",
    [
        '{"operations": [{"op": "archive", "note": "ID", "reason": "old"}, {"op": "arch',
        '[{"op": "archive", "note": "ID", "reason": "old"},',
        '{"operations": [{"op": "archive", "note": "ID"}, {"op": "delete", "note": "ID"}]}',
        '{"operations": [{"op": "archive", "note": "ID"}]} or {"operations": []}',
        '{"error": "quota used up"}',
        "# MEMORY\n- [ ] a whole new file\n",
        "",
        "quota used up",
        None,
        TimeoutError("slow"),
    ],
)
def test_a_broken_reply_changes_no_file_and_shows_as_failed(open_ws, reply):
    def model(prompt):
        if isinstance(reply, Exception):
            raise reply
        return reply and reply.replace("ID", re.search(r'id="(\w+)"', prompt)[1])

    ws = open_ws(model=model)
    memory = ws.agent("support")
    memory.files.write("MEMORY.md", "- oars in shed\n- Desk 4 (until 2020-01-01)\n")
    with assert_unchanged(ws):
        with pytest.raises(ModelError):
            memory.tidy.plan()
        diary = memory.tidy.run()
    assert diary.status == "failed" and "model" in diary.problem
    assert memory.tidy.diaries() == [diary]


def test_a_note_added_while_the_model_thinks_does_not_wait_and_survives(open_ws):
    other = open_ws().agent("support")

    def model(prompt):
        def meanwhile():
            other.remember("bins go out Monday")
            other.files.edit("MEMORY.md", "tea: green", "tea: black")

        writer = threading.Thread(target=meanwhile)
        writer.start()
        writer.join(20)
        assert not writer.is_alive()
        ids = re.findall(r'id="(\w+)"', prompt)
        return json.dumps([{"op": "archive", "note": id_, "reason": "old"} for id_ in ids])

    memory = open_ws(model=model).agent("support")
    memory.files.write("MEMORY.md", "- oars in shed\n- tea: green\n")
    diary = memory.tidy.run()
    assert texts(memory.notes()) == ["tea: black", "bins go out Monday"]
    assert len(diary.refused) == 1 and "changed or removed" in diary.refused[0]


def test_a_note_changed_or_pinned_between_plan_and_apply_is_left(ws, memory):
    memory.files.write("MEMORY.md", "- one\n- two\n- three\n")
    plan = memory.tidy.plan(archive_all)
    by_hand(ws, HOME + "MEMORY.md", "- new\n- one (pinned)\n- two, amended\n- three\n")
    assert "1 of 3" in plan.apply().summary
    assert texts(memory.notes()) == ["new", "one (pinned)", "two, amended"]
    assert not plan.apply().changed


@pytest.mark.parametrize(
    ("note", "merged", "lost"),
    [
        ("rent is 950 a month", "rent is monthly", "950"),
        ("rent is 950", "rent is 9500", "950"),
        ("rent is $950", "rent is €950", "$950"),
        ("freezer at -18", "freezer at 18", "-18"),
        ("dose is 5 mg", "dose is 5 g", "5 mg"),
        ("2 cats and 2 dogs", "2 cats and dogs", "2"),
        ("has three kids", "has kids", "three"),
        ("due 2030-03-10", "due 2030-10-03", "2030-03-10"),
        ("bins go out on monday", "bins go out", "monday"),
        ("call at 5pm", "call at 5am", "5 pm"),
        ("write to ann@acme.test", "write to ann", "ann@acme.test"),
        ("lives at 12 heron street", "lives at 12", "12 heron street"),
        ("see https://acme.test/a?b=1.", "see https://acme.test/a", "https://acme.test/a?b=1"),
        ("ticket INC-41 is open", "ticket 41 is open", "INC-41"),
        ("run `make all` first", "run make first", "make all"),
        ("set max_size low", "set size low", "max_size"),
        ("pass --force to it", "pass force", "--force"),
        ("Maria signs off", "someone signs off", "Maria"),
        ("ask Ольга", "ask her", "Ольга"),
        ("田中さんに電話", "さんに電話", "田"),
        ("does not eat meat", "does eat meat", "not"),
        ("doesn’t eat meat", "eats meat, no fish", "doesn't"),
        ("[x] paid rent", "paid rent", "[x]"),
        ("desk by the door (until 2031-01-04)", "desk by the door", "(until 2031-01-04)"),
    ],
)
def test_a_merge_that_drops_a_fact_is_rejected_with_the_reason(note, merged, lost):
    def merge(text):
        briefing = f"- {note}\n- likes tea\n"
        return try_out(
            lambda v: [Merge(v.notes, f"{text}; likes tea")], briefing, today="2030-01-01"
        )

    (rejected,) = merge(merged).rejected
    assert "drops" in rejected.reason and repr(lost) in rejected.reason
    assert not merge(note).rejected or "until" in note


def test_tidying_twice_changes_nothing_the_second_time(open_ws):
    model = ScriptedModel(*[{"operations": []}] * 8)
    ws = open_ws(model=model, settings={"max_lines": 30})
    memory = ws.agent("support")
    memory.topics.write("area-0", "## Area 0\n\n- Thing 0.1.\n")
    sections = (
        f"## Area {n}\n\n" + "".join(f"- thing {n}.{k}\n" * 2 for k in range(5)) for n in range(9)
    )
    by_hand(ws, HOME + "MEMORY.md", "- Desk 4 (until 2020-01-04)\n" + "\n".join(sections))
    assert memory.tidy.run().status == "applied" and not memory.meter().over
    calls = len(model.prompts)
    with assert_unchanged(ws):
        assert memory.tidy.run().status == "unchanged"
    assert len(model.prompts) == calls


def test_undoing_a_night_after_one_of_its_files_was_edited_undoes_nothing(ws, memory):
    memory.files.write("MEMORY.md", "- one\n- two\n- three\n")
    diary = memory.tidy.run(lambda v: [Archive(v.notes[0], "old"), Move(v.notes[1], "numbers")])
    topic = stored(ws, HOME + "memory/numbers.md")
    by_hand(ws, HOME + "memory/numbers.md", "- two, edited\n")
    with assert_unchanged(ws), pytest.raises(ConflictError):
        memory.journal.undo(diary.change)
    by_hand(ws, HOME + "memory/numbers.md", topic)
    memory.journal.undo(diary.change)
    assert [file.path for file in memory.files.list()] == ["MEMORY.md"]
    assert memory.files.read("MEMORY.md").text == "- one\n- two\n- three\n"
