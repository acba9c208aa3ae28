"""The briefing, topics, logs and conversations."""

from datetime import UTC, date, datetime

import pytest

from mindfile import ConflictError, InvalidInputError, Message, NotFoundError
from support import HOME, by_hand, contents, stored, texts


def test_notes_go_under_their_sections(memory):
    for text, section in [("a", "One"), ("b", "Two"), ("c", "## one"), ("a", "Two")]:
        memory.remember(text, section=section)
    assert memory.files.read("MEMORY.md").text == "## One\n\n- a\n- c\n\n## Two\n\n- b\n- a\n"
    with pytest.raises(InvalidInputError, match="Several notes"):
        memory.forget("a")
    memory.forget("a", section="two")
    memory.forget(memory.notes()[1].id)
    memory.forget(memory.notes()[0])
    assert [(note.text, note.section, note.line) for note in memory.notes()] == [("b", "Two", 5)]


def test_any_text_is_one_note(memory):
    given = ["one\n\n## not a heading\n- child", "```\nopen fence", "---", "1. x", "# x", "<!-- x"]
    for text in given:
        memory.remember(text)
    assert [note.section for note in memory.notes()] == [None] * len(given)
    for text in given:
        assert not memory.remember(text).changed
    for text in given:
        memory.forget(text)
    assert memory.notes() == []


def test_replaces_supersedes_in_place_wherever_the_note_is(memory):
    memory.files.write("memory/office.md", "1. desk on floor 2\n2. lamp\n")
    memory.remember("desk on floor 5", replaces="desk on floor 2", until=date(2031, 1, 1))
    assert memory.topics.get("office").text == "1. desk on floor 5 (until 2031-01-01)\n2. lamp\n"
    change = memory.remember("desk at home", replaces="desk on floor 5", topic="home")
    assert change.paths == ("memory/office.md", "memory/home.md")


def test_replacing_a_paragraph_touches_no_other_line(memory):
    memory.files.write("MEMORY.md", "# Desk\nFloor 2.\n# Lamp\n")
    memory.remember("Floor 5.", replaces="Floor 2.")
    assert memory.files.read("MEMORY.md").text == "# Desk\nFloor 5.\n# Lamp\n"


def test_the_line_budget_and_another_main_file(ws, memory):
    ws.configure("support", main_file="memory/INDEX.md", max_lines=2)
    changes = [memory.remember(f"note {n}") for n in range(3)]
    assert [c.paths for c in changes] == [("memory/INDEX.md",)] * 2 + [("memory/overflow.md",)]
    assert str(memory.meter()) == "2/2 lines, 18/24,000 bytes"
    assert [topic.name for topic in memory.topics.list()] == ["overflow"]
    assert not memory.remember("note zero", replaces="note 0").overflowed
    assert memory.remember("two\nlines", replaces="note 1").overflowed


def test_topics(ws, memory):
    memory.topics.write(
        "Acme Corp", "Pays late.\n", tags=["client", "a, b"], description="x: y\nz: 1"
    )
    by_hand(ws, HOME + "memory/plain.md", "Just text.")
    by_hand(ws, HOME + "memory/hand.md", "---\nTags: [Client]\n---\n")
    acme = memory.topics.get("acme corp")
    assert (acme.name, acme.title, acme.tags) == ("acme-corp", "Acme Corp", ("client", "a, b"))
    assert (acme.description, acme.text) == ("x: y\nz: 1", "Pays late.\n")
    assert [topic.title for topic in memory.topics.list()] == ["Acme Corp", "hand", "plain"]
    assert [topic.name for topic in memory.topics.list(tag="client")] == ["acme-corp", "hand"]
    with pytest.raises(ConflictError):
        memory.topics.write("Acme Corp", "Other.")
    memory.topics.forget("plain")
    assert len(memory.topics.list()) == memory.stats().topics == 2


def test_logs(memory, clock):
    memory.log("first\n## forged")
    clock.advance(days=1, minutes=5)
    memory.log("second")
    assert memory.logs.read() == "# 2030-01-04\n\n- 09:35 second\n"
    assert memory.logs.read(date(2030, 1, 3)).endswith("- 09:30 first\n  ## forged\n")
    assert memory.logs.read("2020-01-01") == ""
    assert memory.logs.days() == [date(2030, 1, 4), date(2030, 1, 3)]


def test_copying_to_another_agent(ws, memory):
    memory.remember("tea", section="Drinks")
    memory.remember("late", topic="acme")
    other = ws.agent("sales")
    change = memory.copy_to(other, topics=["acme"], notes=["tea"])
    assert change.paths == ("memory/acme.md", "MEMORY.md")
    assert [(note.text, note.section) for note in other.notes()] == [("tea", "Drinks")]
    assert not memory.copy_to(other, topics=["acme"], notes=["tea"]).changed
    other.remember("theirs", topic="acme")
    with pytest.raises(ConflictError):
        memory.copy_to(other, topics=["acme"])


def test_a_message_id_is_added_once(open_ws, memory):
    at = datetime(2029, 5, 1, tzinfo=UTC)
    first = memory.conversation("c").add("one", speaker="Sam", at=at, id="m1")
    again = open_ws().agent("support").conversation("c")
    assert again.add("other words", id="m1") == first
    again.extend(
        [{"text": "two", "id": "m2"}, Message("twin", id="m2"), {"text": '"}\n{"text": "x'}]
    )
    assert texts(memory.conversation("c").messages()) == ["one", "two", '"}\n{"text": "x']
    assert (first.speaker, first.role, first.at) == ("Sam", "person", at)


def test_a_transcript_edited_by_hand_takes_more_messages(ws, memory):
    conversation, path = memory.conversation("c"), HOME + "conversations/c.jsonl"
    conversation.add("one", id="m1")
    by_hand(ws, path, b"\xef\xbb\xbf" + b'{"text": "by hand"}\r\njunk\r\n{"text": "last"}')
    conversation.add("one", id="m1")
    assert texts(conversation.messages()) == ["by hand", "last", "one"]


def test_rewinding_drops_later_messages_and_leaves_memory(ws, memory):
    conversation = memory.conversation("c")
    conversation.extend({"text": f"said {n}", "id": f"m{n}"} for n in range(4))
    memory.remember("stays")
    whole = stored(ws, HOME + "conversations/c.jsonl")
    with pytest.raises(NotFoundError):
        conversation.rewind("m9")
    change = conversation.rewind("m1")
    assert (texts(conversation.messages()), texts(memory.notes())) == (
        ["said 0", "said 1"],
        ["stays"],
    )
    memory.journal.undo(change.id)
    assert stored(ws, HOME + "conversations/c.jsonl") == whole
    conversation.rewind(None)
    assert conversation.add("anew", id="m3").text == "anew"
    assert all(change.by == "host" for change in memory.journal.entries())


def test_any_text_is_a_conversation_id(memory):
    ids = ["agent", "A", "a", "../x", "con", "ห้อง", "x" * 500, "x" * 501]
    for id_ in [None, *ids]:
        memory.conversation(id_).add(f"in {id_}")
    assert memory.conversations() == sorted(ids)
    assert [texts(memory.conversation(id_).messages()) for id_ in ids] == [[f"in {i}"] for i in ids]


@pytest.mark.parametrize(
    "call",
    [
        lambda memory: memory.remember(None),
        lambda memory: memory.remember("\n"),
        lambda memory: memory.remember("x", topic=""),
        lambda memory: memory.remember("x", section="##"),
        lambda memory: memory.remember("x", until="2030-02-30"),
        lambda memory: memory.forget(""),
        lambda memory: memory.log(b"x"),
        lambda memory: memory.logs.read("yesterday"),
        lambda memory: memory.topics.write("t", "x", tags="abc"),
        lambda memory: memory.conversation(""),
        lambda memory: memory.conversation("c").add("x", role="user"),
        lambda memory: memory.conversation("c").add("x", at=datetime(2030, 1, 1)),
        lambda memory: memory.conversation("c").extend([{"text": "fine"}, {"words": "x"}]),
        lambda memory: memory.turn(5),
        lambda memory: memory.turn("x", conversation=""),
        lambda memory: memory.turn("x", role="agent"),
        lambda memory: memory.context("x", count_tokens=len),
        lambda memory: memory.journal.undo(None),
        lambda memory: memory.journal.entries(limit=-1),
        lambda memory: memory.files.write("a.md", b"bytes"),
        lambda memory: memory.files.write("a.md", "\0"),
        lambda memory: memory.files.write("a\n.md", "x"),
        lambda memory: memory.files.write("a?.md", "x"),
        lambda memory: memory.files.write("", "x"),
        lambda memory: memory.files.write("a.md", "x" * (4 * 1024 * 1024 + 1)),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(ws, memory, call):
    before = contents(ws)
    with pytest.raises(InvalidInputError):
        call(memory)
    assert contents(ws) == before
