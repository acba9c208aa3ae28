"""One endless chat, pins, and what is in the files but not for the model."""

import pytest

from mindfile import InvalidInputError, find_cursor
from support import by_hand, log, stored, texts, write

OWN = "people/ann/agents/support/"
DEPOSIT = "The marquee deposit is 640 euros"


@pytest.fixture
def ws(open_ws):
    return open_ws(model=lambda prompt: "<think>Is it a secret?</think>\n- Ann plans a wedding.\n")


def pass_time(memory, count):
    talk = [{"text": f"Filler number {number}"} for number in range(count)]
    memory.conversation("long").extend(talk)


class TestOneEndlessChat:
    def test_its_own_past_is_recalled_once_the_history_is_cut(self, memory, chat):
        chat(DEPOSIT, conversation="long")
        pass_time(memory, 240)
        memory.digest("long")
        cut = chat("How much was the deposit?", conversation="long").context
        assert DEPOSIT in texts(cut.recalled) and "Ann plans a wedding" in cut.text
        assert "through" not in cut.text
        after = chat("Thanks", conversation="long", since=cut.cursor).context
        assert not after.full and "wedding" not in after.text

    def test_what_the_model_still_has_is_not_recalled(self, memory, chat):
        first = chat(DEPOSIT, conversation="long").context
        assert not memory.context("How much was the deposit?", conversation="long").recalled
        pass_time(memory, 240)
        memory.digest("long")
        since = find_cursor([first.text])
        assert (
            memory.context("How much was the deposit?", conversation="long", since=since).text == ""
        )

    def test_a_cursor_from_after_the_cut_leaves_no_blind_spot(self, memory, chat):
        pass_time(memory, 40)
        chat(DEPOSIT, conversation="long")
        cut = chat("Hello again", conversation="long").context
        pass_time(memory, 40)
        later = memory.context("How much was the deposit?", conversation="long", since=cut.cursor)
        assert DEPOSIT in texts(later.recalled)

    def test_a_labelled_conversation_gets_its_own_digest_and_no_other_does(self, ws, memory, chat):
        chat("Read this page", fetches=True, conversation="long")
        pass_time(memory, 30)
        memory.digest("long")
        context = memory.context("Where were we?", conversation="long")
        assert "wedding" in context.text and 'outside="true"' in context.text and context.outside
        assert "wedding" not in memory.context("Who plans a wedding?", conversation="new").text
        ws.configure("support", withhold_outside=True)
        assert "wedding" not in memory.context("Where were we?", conversation="long").text


def test_the_recall_tool_does_not_return_the_question(chat):
    turn = chat("Have I mentioned Torvald before?", ("recall", {"query": "Torvald"}))
    assert turn.results[0].text.startswith("Nothing found")


@pytest.mark.parametrize(
    "reply",
    [
        "<think>Is it a secret?</think>Done.",
        "Is it a secret?\n</think>\n\nDone.",
        "Done.<THINK>secret</THINK>",
    ],
)
def test_a_models_thoughts_are_not_kept(ws, memory, chat, reply):
    chat("What is a <think>secret</think> tag?", reply=reply, conversation="a")
    memory.digest("a")
    said = texts(memory.conversation("a").messages())
    assert said == ["What is a <think>secret</think> tag?", "Done."]
    assert b"secret" not in stored(ws, OWN + "digests/a.md")


def test_comments_stay_in_the_file_and_out_of_the_prompt(ws, memory, chat):
    text = "<!-- Rent is $700 -->\n\n- Has a flat <!-- rent $700 -->\n- Writes `<!-- tags -->`\n"
    by_hand(ws, OWN + "MEMORY.md", text)
    by_hand(ws, OWN + "memory/flat.md", "- The flat is damp\n\n<!--\nRent is $700\n\n- $700\n-->\n")
    calls = ("memory_read", {}), ("memory_read", {"topic": "flat"}), ("recall", {"query": "rent"})
    turn = chat(
        "What is the rent of the flat?", *calls, write("Has a house", replaces="Has a flat")
    )
    assert "$700" not in turn.context.text + " ".join(texts(turn.results))
    assert "`<!-- tags -->`" in turn.context.text and not turn.results[-1].is_error
    assert b"<!-- Rent is $700 -->" in stored(ws, OWN + "MEMORY.md")


def test_memory_read_hides_what_has_expired_and_opens_what_recall_names(memory, chat, clock):
    chat(
        "Hello", write("Is in Lisbon", until="2030-01-04"), log("Fired the kiln"), conversation="a"
    )
    memory.remember("The kiln is broken", topic="kiln", until="2030-01-04")
    memory.digest("a")
    clock.advance(days=9)
    sources = ("memory/2030-01-03.md", "digests/a.md", "memory/kiln.md")
    calls = [("memory_read", {"topic": topic}) for topic in (None, "kiln", *sources)]
    said = " ".join(texts(chat("Hello", *calls).results))
    assert "Lisbon" not in said and "broken" not in said
    assert "Fired the kiln" in said and "wedding" in said


def test_a_channel_is_told_who_speaks(ws):
    first = ws.agent("support", channel="ops", person="ann").turn("Hi", conversation="a").context
    bob = ws.agent("support", channel="ops", person="bob")
    second = bob.turn("Hello", conversation="a", since=first.cursor).context
    assert 'speaker="ann"' in first.text and 'speaker="bob"' in second.text


class TestPins:
    def test_a_pinned_note_gets_into_a_full_briefing(self, ws, memory, chat):
        ws.configure("support", max_lines=3)
        chat("Hi", *(write(f"Likes tea number {number}") for number in range(3)))
        turn = chat("I am deaf", write("Is deaf"), write("Is deaf", pinned=True))
        assert "pinned" in turn.results[0].text and not memory.meter().over
        assert [note.text for note in memory.notes() if note.pinned] == ["Is deaf (pinned)"]
        assert texts(memory.notes(topic="overflow")) == ["Likes tea number 2"]

    def test_a_note_is_pinned_where_it_stands_and_found_without_its_mark(self, memory, chat):
        for text in ("Is deaf", "Is tall"):
            memory.remember(text)
        memory.remember("Is deaf", pinned=True)
        assert not memory.remember("Is deaf", pinned=True).changed
        assert not memory.remember("Is deaf").changed
        assert texts(memory.notes()) == ["Is deaf (pinned)", "Is tall"]
        chat("Not quite", write("Is hard of hearing", replaces="Is deaf"))
        assert texts(memory.notes()) == ["Is hard of hearing (pinned)", "Is tall"]

    def test_a_topic_cannot_be_pinned(self, memory):
        with pytest.raises(InvalidInputError, match="briefing"):
            memory.remember("Is deaf", topic="health", pinned=True)


def test_a_retried_turn_does_not_recall_its_own_question(memory):
    memory.turn("Have I mentioned Torvald before?", conversation="a")
    retry = memory.turn("Have I mentioned Torvald before?", conversation="a")
    assert "mentioned" not in retry.tools.call("recall", {"query": "Torvald"}).text


def test_the_marks_of_a_note_are_not_among_its_words(memory):
    memory.remember("Is deaf", pinned=True)
    memory.remember("The gate is shut", until="2099-01-01")
    assert not memory.recall.search("bank pin") and not memory.recall.search("2099")
    assert memory.recall.search("deaf")[0].text == "Is deaf (pinned)"
