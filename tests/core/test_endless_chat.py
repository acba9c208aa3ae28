"""One conversation that has run for years is read from its end, and only as far as needed."""

import json

import pytest
from hypothesis import given, strategies as st

from mindfile import Message, Workspace
from mindfile._format import transcripts
from support import by_hand, write

sizes = st.sampled_from([0, 1, 200, 4070, 4096, 40_000])
lines = st.one_of(
    sizes.map(lambda size: json.dumps({"text": "é" * size}, ensure_ascii=False)),
    st.sampled_from(["", "{", "\0\0\0"]),
)


@given(
    st.lists(lines, max_size=12),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_backwards_it_has_the_same_messages_however_it_was_saved(rows, newline, is_ended, codec):
    data = (newline.join(rows) + newline * is_ended).encode(codec)
    by_hand(ws := Workspace.in_memory(), "a.jsonl", data)
    with ws.backend.view() as view:
        backwards = list(transcripts.latest_messages(view, "a.jsonl"))
    assert backwards[::-1] == list(transcripts.messages_in(data))


@pytest.fixture
def decoded(monkeypatch):
    """The lines of transcripts that are decoded."""
    seen, decode = [], transcripts.decode_message
    monkeypatch.setattr(transcripts, "decode_message", lambda line: seen.append(1) or decode(line))
    return seen


def test_no_more_is_decoded_in_a_longer_one(decoded):
    def model(prompt):
        return '{"facts": []}' if '"facts"' in prompt else "- They talked.\n"

    def decoded_among(count):
        memory = Workspace.in_memory(model=model).agent("support")
        said = (Message(f"Remark {number:05}", id=f"m{number:05}") for number in range(count))
        memory.conversation("c").extend(said)
        memory.recall.search("so that the index is built")
        for text in ("Hello", "I am allergic to penicillin."):
            decoded.clear()
            turn = memory.turn(text, conversation="c", message_id=text)
            turn.mark_outside()
            saved = turn.tools.call(*write("Is allergic to penicillin"))
            turn.tools.call(*write("The shop opens at nine"))
            old = turn.tools.call("recall", {"around": "conversations/c.jsonl#m00500"})
            turn.reply("Noted.")
            assert memory.digest("c").changed and not memory.learn("c").unread
        assert "own message" in saved.text
        assert "Remark 00494" in old.text and "Remark 00506" in old.text
        return len(decoded)

    assert decoded_among(9000) < 1.05 * decoded_among(4500)
