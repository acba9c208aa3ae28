"""What format 2 added: sources, listed lines, keys, projects and more about a message.

The sample is what a workspace of that format stored. Never write it again.
"""

from pathlib import Path

import pytest

from support import texts

STORED = Path(__file__).parent / "format_2"


@pytest.fixture
def old(open_sample):
    with open_sample(STORED) as ws:
        yield ws


@pytest.fixture
def memory(old):
    return old.agent("support")


def found(memory, query):
    return " ".join(texts(memory.recall.search(query)))


def test_what_was_forgotten_stays_forgotten_until_it_is_undone(memory):
    assert not found(memory, "Brindlewick luck badly big") and found(memory, "teal")
    memory.journal.undo(next(e for e in memory.journal.entries() if "pay badly" in e.summary).id)
    assert "They pay badly" in found(memory, "badly") and not found(memory, "Brindlewick")


def test_a_repeat_of_a_forgotten_fact_is_hidden(memory):
    memory.turn("Any news?", conversation="job").reply("You interviewed at Brindlewick. It rained.")
    assert not found(memory, "Brindlewick") and found(memory, "rained")


def test_a_note_has_its_source_which_a_forget_hides(memory):
    assert memory.why("Is allergic to cashews").sources[0].quote == "Cashews make me ill"
    memory.forget("Is allergic to cashews")
    assert not found(memory, "cashews")


def test_a_listed_line_keeps_its_id(memory):
    memory.forget(ids=["mnkcgm"])
    assert not found(memory, "teal")


def test_what_was_corrected_comes_with_its_correction(memory):
    assert "[outdated, replaced by: Goes with plan C]" in found(memory, "Saltmarsh")


def test_a_note_is_found_by_what_it_is_useful_for(memory):
    assert "cashews" in memory.context("Suggest a snack").text


def test_what_was_said_after_a_lookup_is_given_in_the_persons_words(memory):
    text = memory.context().text
    assert '"75 now" (a correction about: daily, levothyroxine, takes)' in text
    assert "btw I am allergic to penicillin" in text and "zzpage" not in text


def test_a_forget_that_waits_can_be_approved(memory):
    assert "drop the sport stuff" in memory.context().text
    (item,) = memory.review()
    item.approve()
    assert not found(memory, "Oyelaran")


def test_a_project_keeps_its_notes(old, memory):
    assert "glaze" in old.agent("support", project="kiln").context().text
    assert "glaze" not in memory.context().text


def test_an_imported_chat_is_found_by_its_title(memory):
    assert "tram" in found(memory, "Lisbon")


def test_a_message_is_erased_by_its_senders_id(old):
    room = old.agent("support", channel="team")
    assert found(room, "Thurlow")
    old.erase(person="ann")
    assert not found(room, "Thurlow")
