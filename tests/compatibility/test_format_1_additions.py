"""What was added to format 1: retractions, sources, counts, diaries, imports and referrers.

Every later release must open these samples whole. Never write them again.
"""

from pathlib import Path

import pytest

from support import by_hand, texts

STORED = Path(__file__).parent / "format_1_additions"


@pytest.fixture
def old(open_sample):
    with open_sample(STORED) as ws:
        yield ws


def test_what_was_forgotten_and_corrected_still_is(old):
    memory = old.agent("support")
    assert not memory.recall.search("Quillon") and memory.recall.search("bike")
    assert "Friday" in memory.recall.search("Thursday", kind="message")[0].text
    (forgetting,) = (change for change in memory.journal.entries() if change.reason == "forget")
    memory.journal.undo(forgetting.id, merge=True)
    assert "I owe Quillon 900 euros." in " ".join(texts(memory.recall.search("Quillon")))


def test_what_was_learned_has_its_source_and_is_not_read_again(old):
    memory = old.agent("support")
    why = memory.why("Lives in York")
    assert (why.replaced, why.sources[0].quote) == ("Lives in Leeds", "I moved to York")
    (diary,) = memory.learning_diaries()
    assert (texts(diary.kept), texts(diary.refused)) == (["Lives in York"], ["Has 3 children"])
    assert not memory.learn("move").kept  # the model has no reply, so a call would raise


def test_pins_quotations_counts_and_settings(old):
    memory, view = old.agent("support"), old.agent("support").tidy.view()
    assert '"I am allergic to penicillin"' in memory.context().text
    assert [note.text for note in memory.notes() if note.pinned] == ["Is deaf (pinned)"]
    assert [view.times_recalled(note) for note in view.notes if "kiln" in note.text] == [1]
    assert (old.settings("support").learn, old.settings("support").message_days) == (True, 400)


def test_what_waits_can_still_be_accepted(old):
    memory = old.agent("support")
    for proposal in old.proposals.list():
        old.proposals.accept(proposal)
    assert "Likes tea early" in texts(memory.notes()) and not memory.recall.search("driving")


def test_an_import_has_its_rules_dates_and_messages(old):
    memory = old.agent("claw")
    assert "Never delete a database" in memory.context().text
    assert [note.at.year for note in memory.notes()] == [2029]
    assert texts(memory.recall.search("adopted")) == ["We adopted a tortoise"]


def test_an_erasure_among_many_still_finds_whose_log_names_the_person(open_sample):
    with open_sample(STORED / "people") as ws:
        for number in range(21):
            by_hand(ws, f"people/p{number}/ABOUT.md", "- Likes tea\n")
        (log,) = ws.path.glob(".mindfile/audit/people/bob/**/*.jsonl")
        assert b"quillon" in log.read_bytes()
        ws.erase(person="quillon")
        assert not (ws.path / ".mindfile/spaces/workspace/referrers").exists()
        assert b"quillon" not in log.read_bytes()
