import pytest

from mindfile import (
    Archive,
    InvalidInputError,
    Merge,
    Move,
    NotAllowedError,
    NotFoundError,
    PolicyError,
    Reword,
)
from mindfile.policies import try_out
from support import HOME, by_hand, contents, stored, texts

KEY = "ghp_" + "a1" * 18


def reword(note, text):
    return try_out(lambda view: [Reword(view.notes[0], text)], f"- {note}\n", today="2030-01-01")


@pytest.mark.parametrize(
    ("note", "text"),
    [
        ("The user really prefers to be contacted by email", "Prefers email"),
        ("Please note that Ann does not like phone calls.", "Ann: no phone calls"),
        ("It is Acme's wish to be paid $1,200.50 by Friday.", "Pay Acme $1,200.50 by Friday"),
        ("The docs are over at https://acme.test/a.", "Docs: https://acme.test/a"),
        ("Her desk is for now number 4 (until 2031-01-04)", "Desk 4 (until 2031-01-04)"),
        ("The dose to take is 5 mg", "Dose: 5mg"),
    ],
)
def test_a_reword_that_keeps_the_facts_passes(note, text):
    assert reword(note, text).texts == {"MEMORY.md": f"- {text}\n"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            "she would very much like to have her tea served hot, as she has often told us",
            "shorter",
        ),
        ("tea at 90", "adds '90'"),
        ("never hot tea", "adds the negation"),
        ("hot tea (pinned)", "pinned"),
        ("hot tea (until 2020-01-01)", "adds '(until"),
        (" ", "empty"),
        (None, "must be text"),
        ("tea\0", "NUL"),
    ],
)
def test_a_bad_reword_is_rejected(text, reason):
    (rejected,) = reword("she would very much like to have her tea served hot", text).rejected
    assert reason in rejected.reason


def test_a_reworded_paragraph_gets_no_blank_lines_around_it():
    plan = try_out(lambda v: [Reword(v.notes[0], "likes tea")], "## Ann\nreally likes tea\n- x\n")
    assert plan.texts == {"MEMORY.md": "## Ann\nlikes tea\n- x\n"}


def test_a_merge_cannot_make_a_lasting_note_expire():
    text = "tea; desk (until 2031-01-04)"
    plan = try_out(lambda v: [Merge(v.notes, text)], "- tea\n- desk (until 2031-01-04)\n")
    assert "expires" in plan.rejected[0].reason


def test_a_merge_keeps_the_name_that_a_heading_gave_a_note():
    briefing = "## Acme\n- email\n## Birch\n- phone\n"
    assert (
        "'Birch'"
        in try_out(lambda v: [Merge(v.notes, "email, phone")], briefing).rejected[0].reason
    )
    assert not try_out(lambda v: [Merge(v.notes, "email; Birch: phone")], briefing).rejected


def test_operations_that_make_no_sense_are_rejected_and_the_rest_apply():
    def policy(view):
        one, two, three = view.notes
        yield Archive(one.id, "done")
        yield Move(one, "elsewhere")
        yield Archive("0123456789", "unknown")
        yield Merge([two, two], "two")
        yield Merge([], "nothing")
        yield Move(three, "three")
        yield Archive(two, "")
        yield Archive(two, f"see {KEY}")

    plan = try_out(policy, "- one\n- two\n", topics={"three": "- three\n"})
    assert plan.texts == {"MEMORY.md": "- two\n"}
    assert len(plan.rejected) == 7 and KEY not in str([one.reason for one in plan.rejected])


def test_a_removal_that_would_join_its_neighbours_is_rejected():
    def policy(view):
        return [Archive(view.notes[1], "x"), Archive(view.notes[3], "x")]

    plan = try_out(policy, "- item\n\nbetween\n\n    code\n\n- last\n")
    assert plan.texts == {"MEMORY.md": "- item\n\nbetween\n\n    code\n"}
    assert "together" in plan.rejected[0].reason


@pytest.mark.parametrize("topic", ["archive", "2030-01-03", "../../other/MEMORY", "SOUL.md"])
def test_a_move_can_reach_only_a_topic(memory, topic):
    memory.remember("oars in shed")
    memory.tidy.plan(lambda view: [Move(view.notes[0], topic)]).apply()
    assert texts(memory.notes(topic=topic)) == ["oars in shed"]
    assert len(memory.topics.list()) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_keeps_its_encoding_and_line_ends(ws, memory, encoding):
    by_hand(ws, HOME + "MEMORY.md", "* crème\r\n* Crème.\r\n*  thé".encode(encoding))
    memory.tidy.plan().apply()
    assert stored(ws, HOME + "MEMORY.md") == "* crème\r\n*  thé".encode(encoding)


def raising(view):
    yield Archive(view.notes[0], "first")
    raise KeyError("oops")


def endless(view):
    while True:
        yield Archive(view.notes[0], "again")


@pytest.mark.parametrize("policy", [raising, endless, lambda view: ["x"], lambda view: 3])
def test_a_broken_policy_fails_the_run(memory, policy):
    memory.remember("oars in shed")
    with pytest.raises(PolicyError):
        memory.tidy.plan(policy)
    assert memory.tidy.run(policy).status == "failed"
    assert texts(memory.notes()) == ["oars in shed"]


def test_what_is_no_policy_is_refused(memory):
    async def later(view):
        return []

    for policy in ("expired", [3], later):
        with pytest.raises(InvalidInputError):
            memory.tidy.run(policy)
    with pytest.raises(InvalidInputError, match="not in this plan"):
        memory.tidy.plan().without(0)


def test_the_view_describes_the_notes(memory, clock):
    memory.remember("oars in shed", section="Boat")
    clock.advance(days=3)
    memory.remember("email", topic="acme")
    memory.log("not a note to tidy")
    view = memory.tidy.view()
    told = [(n.text, n.path, n.section, n.by, view.age(n)) for n in view.notes]
    assert told == [
        ("oars in shed", "MEMORY.md", "Boat", "host", 3),
        ("email", "memory/acme.md", None, "host", 0),
    ]
    assert (view.today, view.topics, view.meter) == (clock.now.date(), ("acme",), memory.meter())


def test_a_handle_tidies_only_its_own_space_and_an_agent_cannot(ws, memory):
    memory.remember("surprise party Friday")
    (note,) = memory.notes()
    ann = ws.agent("support", person="ann")
    assert ann.tidy.view().notes == ()
    assert ann.tidy.plan(lambda view: [Archive(note, "x")]).rejected
    tidy = memory.turn("hi").memory.tidy
    for call in (tidy.plan, tidy.run, tidy.diaries, tidy.archived, lambda: tidy.restore("x")):
        with pytest.raises(NotAllowedError):
            call()


def test_an_unreadable_topic_is_skipped_and_named(ws, memory):
    by_hand(ws, HOME + "memory/junk.md", b"\0\1\2\3\xff" * 9)
    memory.files.write("MEMORY.md", "- a\n- a\n")
    diary = memory.tidy.run()
    assert diary.status == "applied" and "memory/junk.md" in diary.remarks[0]


def test_the_diary_tells_the_run_and_undoes_it(memory):
    memory.files.write("MEMORY.md", "- Desk 4 (until 2030-01-01)\n- rent is 950\n")

    def policy(view):
        return [Archive(view.notes[0], "moved out"), Reword(view.notes[1], "rent")]

    diary = memory.tidy.run(policy)
    memory.tidy.run()
    assert memory.tidy.diaries()[1] == diary and len(memory.tidy.diaries(limit=1)) == 1
    for part in ("Desk 4", "moved out", "drops '950'", "before: 2/200", "after: 1/200"):
        assert part in str(diary)
    assert memory.journal.get(diary.change).by == "tidy"
    assert not memory.recall.search("moved desk")


def test_a_note_purged_before_the_plan_is_applied_stays_purged(ws, memory):
    memory.files.write("MEMORY.md", "- the heron-street flat is 950\n- tea\n")
    plan = memory.tidy.plan(
        lambda v: [Reword(v.notes[0], "heron-street"), Archive(v.notes[0], "x")]
    )
    ws.purge("the heron-street flat is 950")
    plan.apply()
    assert not any(b"heron" in data for data in contents(ws).values())


def test_restore_puts_a_note_back_as_it_was_written(memory):
    note = "* boat\n  - oars | paddles\n\n  ```\n  ## x\n  ```\n"
    memory.files.write("memory/sea.md", f"# Sea\n\n## A | B\n\n### C#\n\n{note}\n## Next\n\n- y\n")
    before = memory.files.read("memory/sea.md").text
    memory.tidy.run(lambda view: [Archive(view.notes[0], "sold |\n## forged")])
    (gone,) = memory.tidy.archived()
    assert (str(gone.day), gone.reason) == ("2030-01-03", "sold | ## forged")
    assert (gone.path, gone.section) == ("memory/sea.md", "C#")
    assert note in memory.files.read("memory/archive.md").text
    memory.tidy.restore(gone)
    assert memory.files.read("memory/sea.md").text == before
    assert memory.tidy.archived() == []
    with pytest.raises(NotFoundError):
        memory.tidy.restore(gone.id)


def test_an_edited_archive_cannot_restore_into_the_soul(ws, memory):
    text = "## 2030-01-01 | x | SOUL.md\n\n- one\n\n## 2030-01-01 | x | ../b/MEMORY.md\n\n- two\n"
    by_hand(ws, HOME + "memory/archive.md", text)
    memory.tidy.restore("one")
    memory.tidy.restore("two")
    assert texts(memory.notes()) == ["one", "two"]


def test_the_archive_rolls_over_and_still_restores(memory):
    memory.topics.write("big", "".join(f"- note {n} {'word ' * 400}\n" for n in range(150)))
    memory.tidy.plan(lambda view: [Archive(n, "old") for n in view.notes]).apply(reviewed=True)
    archived = memory.tidy.archived()
    assert [note.text.split()[1] for note in archived] == [str(n) for n in reversed(range(150))]
    assert memory.files.read("memory/archive/notes-0002.md").text
    memory.tidy.restore(archived[-1].id)
    assert texts(memory.notes(topic="big")) == [archived[-1].text]
