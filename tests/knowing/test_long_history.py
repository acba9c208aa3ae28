"""Forgetting, where the fact's words have been used many times for other things."""

import pytest

from mindfile.testing import ScriptedModel, fact
from support import forget, write

NOTE = "Loves painting at the harbour"


@pytest.fixture
def chatter(memory):
    """One conversation, which sorts first, in which the person says each sentence sixty times."""

    def say(*sentences):
        talk = memory.conversation("a")
        for count in range(60):
            talk.add(" ".join(one.format(count) for one in sentences))

    return say


def test_everyday_words_hide_as_much_as_rare_ones(chatter, chat, told):
    chatter("I love tune {}.", "Painting wall {} now.", "Boat {} left the harbour.")
    chat("I love painting at the harbour.", reply="So you paint at the harbour, and love it.")
    chat("Note that hobby", write(NOTE), reply="Enjoy the harbour, painter.")
    chat("Forget that hobby", forget(NOTE))
    after = told("Do I love painting at the harbour?")
    assert "painting at the harbour" not in after and "paint at the harbour" not in after
    assert "left the harbour" in told("Which boat left the harbour?")


def test_a_fact_of_one_word_is_hidden_however_often_it_was_said(chatter, chat, told):
    chatter("I am vegan.")
    chat("Note my diet", write("Is vegan"))
    chat("Forget my diet", forget("Is vegan"))
    assert "vegan" not in told("Am I vegan?")


def test_the_source_of_a_learned_note_is_hidden_though_it_shares_one_word(
    open_ws, chatter, chat, told
):
    chatter("Boat {} left the harbour.")
    said = "My easel lives at the harbour"
    chat(f"{said}.", conversation="z")
    assert (
        open_ws(model=ScriptedModel([fact(NOTE, said)]))
        .agent("support", person="ann")
        .learn("z")
        .kept
    )
    chat("Forget that hobby", forget(NOTE))
    assert "My easel" not in told("Where does the easel live?")
