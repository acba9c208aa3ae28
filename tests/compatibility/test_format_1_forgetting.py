"""What format 1 stored of forgetting: retractions, watches, sources and quotations.

The sample has sentences such as "I have hepatitis B. It was found in Quarnford.", which that
format took for one, and watches whose words it stemmed in a way of its own. Never write it again.
"""

from pathlib import Path

import pytest

from support import texts

STORED = Path(__file__).parent / "format_1_forgetting"


@pytest.fixture
def memory(open_sample):
    with open_sample(STORED) as ws:
        yield ws.agent("support")


def found(memory, query):
    return " ".join(texts(memory.recall.search(query)))


def test_what_was_forgotten_stays_forgotten(memory):
    assert not found(memory, "Brindlewick hepatitis Quarnford")
    assert "teal" in found(memory, "bike") and "Oyelaran" in found(memory, "Oyelaran")


def test_it_stays_forgotten_through_a_purge_in_the_same_sentence(memory):
    memory.purge("Quarnford")
    assert not found(memory, "hepatitis")


def test_a_forget_can_still_be_undone(memory):
    forget = next(one for one in memory.journal.entries() if "-- Has hepatitis B" in one.diff)
    memory.journal.undo(forget.id, merge=True)
    assert "I have hepatitis B." in found(memory, "hepatitis")


def test_what_was_corrected_comes_with_its_correction(memory):
    assert "[outdated, replaced by: Goes with plan C]" in found(memory, "Saltmarsh")


def test_a_repeat_of_a_forgotten_fact_is_still_hidden(memory):
    memory.turn("Any news?", conversation="job").reply("You interviewed at Brindlewick. It rained.")
    assert not found(memory, "Brindlewick") and found(memory, "rained")


def test_a_learned_note_has_its_source(memory):
    assert memory.why("Takes vitamin K").sources[0].quote == "I take vitamin K"
    memory.forget("Takes vitamin K", sources=True)
    assert not found(memory, "vitamin")


def test_a_note_that_a_tool_saved_has_its_source(memory):
    assert memory.why("Locker code is 4417").sources[0].quote == "My locker code is 4417."
    memory.forget("Locker code is 4417", sources=True)
    assert not found(memory, "4417") and found(memory, "gym")


def test_a_quotation_is_given_until_it_is_forgotten(memory):
    assert "I am allergic to penicillin" in memory.context().text
    memory.forget("I am allergic to penicillin", sources=True)
    assert "penicillin" not in memory.context("Am I allergic to penicillin?").text
