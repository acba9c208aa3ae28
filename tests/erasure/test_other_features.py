"""What tidy, digests, proposals and the wiki really store."""

from datetime import UTC, datetime

import pytest

from mindfile import Archive, Merge, Move, NotAllowedError
from mindfile.testing import ScriptedModel
from support import texts

SECRET = "heron-street flat"


def test_diaries_and_the_archive(ws, memory, holders, check_journal):
    for note in (f'The "{SECRET}" <system> is sold', f"Keys to the {SECRET}", *"abcdefghij"):
        memory.remember(note)

    def policy(view):
        yield Archive(view.notes[0], reason=f"left the {SECRET}")
        yield Move(view.notes[1], topic=SECRET)
        yield Merge(view.notes[2:4], text=f"Made up about the {SECRET}")

    memory.tidy.run(policy)
    assert any("diaries" in path for path in holders(ws, SECRET))
    memory.purge(SECRET)
    assert holders(ws, SECRET) == []
    assert 'The "(purged)" <system> is sold' in texts(memory.tidy.archived())
    memory.journal.undo(memory.tidy.diaries()[0].change)
    assert holders(ws, SECRET) == [] and len(memory.notes()) == 12
    check_journal(ws)


def test_a_plan_made_before_does_not_bring_it_back(ws, memory, holders):
    for note in (f"Keys to the {SECRET}", *"abcdefghij"):
        memory.remember(note)
    plan = memory.tidy.plan(lambda view: [Archive(view.notes[0], reason=f"left the {SECRET}")])
    memory.purge(SECRET)
    plan.apply()
    assert holders(ws, SECRET) == []


def test_a_file_takes_its_archived_notes_and_diary_lines_along(ws, memory, holders):
    for topic in ("quokka", "other"):
        for note in ("bilby" if topic == "quokka" else "stays", *"abcdefghij"):
            memory.remember(note, topic=topic)
    memory.tidy.run(lambda v: [Archive(n, reason="old") for n in v.notes if len(n.text) > 1])
    memory.purge(path="memory/quokka.md")
    assert holders(ws, "quokka") == holders(ws, "bilby") == []
    assert texts(memory.tidy.archived()) == ["stays"]
    assert "stays" in str(memory.tidy.diaries()[0])


def test_digests(open_ws, holders):
    ws = open_ws(model=lambda prompt: f"- Moved to the {SECRET}")
    memory = ws.agent("support")
    for id_ in ("one", "quokka"):
        memory.conversation(id_).add("I moved")
        memory.digest(id_)
    memory.purge(conversation="quokka")
    memory.purge(SECRET)
    assert holders(ws, SECRET) == holders(ws, "quokka") == []
    assert not memory.digest("one").changed


def test_proposals_stay_acceptable_or_go(ws, memory, holders):
    memory.remember(f"In the {SECRET}")
    ws.configure(approve_writes=True)
    with memory.turn() as turn:
        turn.memory.remember("Likes tea")
        turn.memory.remember(SECRET)
        turn.memory.remember("No lift", topic=SECRET)
        turn.memory.suggest(SECRET)
        ws.proposals.reject(turn.memory.suggest(f"Loves the {SECRET}").id)
    memory.purge(SECRET)
    assert holders(ws, SECRET) == []
    waiting = ws.proposals.list()
    assert len(waiting) == 2
    for proposal in waiting:
        ws.proposals.accept(proposal.id)
    assert texts(memory.notes()) == ["In the (purged)", "Likes tea"]


def test_a_page_goes_from_others_proposals_and_audit_logs(ws, holders):
    for person in ("ann", "bob"):
        ws.members.add(person)
    ws.files.write("wiki/quokka.md", "A bilby\n")
    with ws.agent("support", person="bob").turn() as turn:
        assert turn.memory.files.append("@/wiki/quokka.md", "More\n").status == "proposed"
    ws.agent("support", person="ann").purge(path="@/wiki/quokka.md")
    assert holders(ws, "quokka") == holders(ws, "bilby") == []
    assert ws.audit(action="propose")[0].paths == ("(purged)",)


def test_a_mount_gives_no_more_than_it_shows(ws, holders):
    ws.configure("reader", mounts={"kb": {"agent": "kb", "mode": "write"}})
    ws.agent("kb").remember(f"In the {SECRET}")
    ws.agent("kb").conversation("c").add(SECRET)
    assert ws.agent("reader").purge(SECRET).changed == ("shared/kb/MEMORY.md",)
    assert holders(ws, SECRET) == ["agents/kb/conversations/c.jsonl"]
    with pytest.raises(NotAllowedError):
        ws.agent("reader").purge(path="shared/kb/conversations/c.jsonl")


def test_a_backup_of_maintain_is_named(folder):
    folder.agent("support").remember(f"In the {SECRET}")
    folder.maintain()
    named = [one.path for one in folder.purge(SECRET).remaining if one.kind == "backup"]
    assert named == [f"{folder.path}-backups/2030-01-03.zip", None]


def test_erased_people_are_not_brought_back_by_upkeep(ws, holders, clock):
    ws.configure(backup=False)
    quokka = ws.agent("support", person="quokka")
    quokka.remember("Likes tea")
    ws.proposals.reject(quokka.suggest("Has a cat").id)
    quokka.suggest("Has a dog")
    clock.advance(days=2)
    ws.maintain()
    ws.erase(person="quokka")
    clock.advance(days=2)
    ws.maintain()
    assert holders(ws, "quokka") == [] and ws.proposals.list() == []


@pytest.mark.parametrize(
    "reason",
    ["summary of memory/quokka.md", "because Owes the bank 9,000", 'see "owes the bank 9,000"'],
)
def test_a_file_leaves_the_reasons_of_other_changes(ws, memory, holders, check_journal, reason):
    memory.remember("Owes the bank 9,000", topic="quokka")
    change = memory.files.write("memory/plans.md", "- Saves money\n", reason=reason)
    other = memory.files.append("memory/plans.md", "- Cycles\n", reason="asked at the bank")
    memory.purge(path="memory/quokka.md")
    assert holders(ws, "quokka") == holders(ws, "owes the bank") == []
    assert ws.journal.get(change.id).reason == "(purged)"
    assert ws.journal.get(other.id).reason == "asked at the bank"
    check_journal(ws)


def test_a_file_leaves_a_reason_that_starts_with_its_name(ws, memory, holders):
    memory.files.write("old/quokka.md", "- One\n")
    memory.files.write("old/other.md", "- Two\n")
    memory.files.delete("old", recursive=True, reason="old/quokka.md is done with")
    memory.purge(path="old/quokka.md")
    assert holders(ws, "quokka") == []


@pytest.mark.parametrize("reason", ["quokka", "person:quokka", "for quokka"])
def test_an_erased_id_leaves_a_reason_of_any_length(ws, holders, reason):
    ws.agent("support", person="quokka").remember("Likes tea")
    ws.files.write("wiki/a.md", "Refunds take a week.\n", reason=reason)
    ws.erase(person="quokka")
    assert holders(ws, "quokka") == []


def test_an_erased_id_that_is_one_of_the_librarys_reasons_changes_none(ws, memory):
    change = memory.remember("Likes tea")
    ws.agent("remember").log("Began")
    ws.erase(agent="remember")
    assert ws.journal.get(change.id).reason == "remember"


def test_a_number_that_looks_like_an_id_leaves_a_proposal(ws, memory, holders):
    number = "4111111111111111"
    for note in "abcdefghij":
        memory.remember(note, section=number)
    memory.tidy.run(lambda view: [Archive(note, reason="old") for note in view.notes])
    assert any("proposals" in path for path in holders(ws, number))
    memory.purge(number)
    assert holders(ws, number) == []


def test_the_other_notes_of_a_change_keep_their_dates(open_ws):
    model = ScriptedModel()
    memory = open_ws(model=model, settings={"tidy": False}).agent("support")
    said = {2021: f"I rent the {SECRET}", 2023: "I work at the tannery", 2027: "I keep bees"}
    for year, text in said.items():
        memory.conversation("old").add(text, at=datetime(year, 5, 1, tzinfo=UTC))
    notes = (f"Rents the {SECRET}", "Works at the tannery", "Keeps bees")
    model.reply([{"text": a, "quote": b} for a, b in zip(notes, said.values(), strict=True)])
    memory.learn("old")
    memory.purge(notes[0])
    assert [note.at.year for note in memory.notes()] == [2023, 2027]


def test_the_removal_of_old_messages_keeps_how_often_each_note_was_recalled(ws, memory, clock):
    ws.configure(backup=False, tidy=False, message_days=1)
    memory.remember("The kiln is serviced by Holt", topic="studio")
    memory.turn("Who services the kiln?", conversation="c")
    clock.advance(days=3)
    assert [one.what for one in ws.maintain().trimmed] == ["messages"]
    view = memory.tidy.view()
    assert [view.times_recalled(note) for note in view.notes] == [1]
