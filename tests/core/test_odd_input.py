"""Files, names and arguments that are unusual, and what an agent's policy makes of some."""

import os
import sys
from datetime import UTC, datetime

import pytest

from mindfile import MindfileError, UnreadableError, Workspace, find_cursor, strip_context
from mindfile._text.secrets import find_secrets
from support import HOME, by_hand, stored, texts


@pytest.mark.parametrize(
    ("text", "gone", "left"),
    [
        ("Intro\n\n1. a\n2. b\n", "a", ["Intro", "b"]),
        ("Intro\n1. a\n2. b\n", "a", ["Intro", "b"]),
        ("- a\n\nRun:\n\n    make\n", "Run:", ["a", "    make"]),
        ("Top\n\n---\n\nk: v\n\n---\n", "Top", ["k: v"]),
        ("-\xa0a\n-\xa0b\n", "a", ["b"]),
        ("- mail <user@example.com>\n- b\n", "mail &lt;user@example.com>", ["b"]),
    ],
)
def test_forgetting_takes_one_note_and_leaves_the_others(ws, memory, text, gone, left):
    by_hand(ws, HOME + "MEMORY.md", text)
    memory.forget(gone)
    assert texts(memory.notes()) == left


def test_a_new_note_does_not_adopt_an_indented_block(ws, memory):
    by_hand(ws, HOME + "MEMORY.md", "  ```")
    memory.remember("added")
    assert texts(memory.notes()) == ["added", "  ```"]


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be", "utf-8"])
@pytest.mark.parametrize("end", ["\r\n", ""])
def test_a_transcript_saved_by_an_editor_reads_and_grows(ws, memory, codec, end):
    path = HOME + "conversations/c.jsonl"
    between = "\r" if codec == "utf-8" else "\r\n"
    text = f'\ufeff{{"id":"1","text":"上 zeppelin"}}{between}{{"id":"2","text":"é"}}{end}'
    by_hand(ws, path, text.encode(codec))
    chat = memory.conversation("c")
    for id_ in "334":
        chat.add("hangar", id=id_)
    assert texts(chat.messages()) == ["上 zeppelin", "é", "hangar", "hangar"]
    assert texts(memory.recall.search("zeppelin")) == ["上 zeppelin"]
    chat.rewind("2")
    assert stored(ws, path).decode(codec).rstrip() == text.rstrip()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_file_names_break_nothing(folder):
    memory = folder.agent("support")
    for name in (b"memory/2030-01-03-\xe9.md", b"conversations/\xe9.jsonl", b"memory/a\nb.md"):
        by_hand(folder, HOME + os.fsdecode(name), '{"text": "zeppelin"}\n')
    by_hand(folder, os.fsdecode(b"agents/\xe9/MEMORY.md"), "x")
    assert b"zeppelin" in memory.turn("zeppelin", conversation="c").context.text.encode()
    assert folder.agents() == ["support"]
    assert len(memory.journal.entries()[0].hunks) == 2


@pytest.mark.skipif(os.name == "nt", reason="links need privileges")
def test_a_folder_that_cannot_be_read_is_not_taken_for_an_empty_one(folder, tmp_path):
    memory = folder.agent("support")
    memory.log("sailed")
    memory.remember("oars", topic="boat")
    first = memory.context()
    (folder.path / HOME / "memory").rename(tmp_path / "away")
    (folder.path / HOME / "memory").symlink_to(tmp_path / "away")
    second = memory.context(since=first.cursor)
    assert "<removed" not in second.text
    assert [(one.path, one.reason) for one in second.omitted] == [("memory", "unreadable")]
    assert [bool(topic.problem) for topic in memory.topics.list()] == [True]
    assert list(memory.files.search("oars", "memory/*.md").skipped) == ["memory"]
    with pytest.raises(UnreadableError):
        memory.logs.read()


@pytest.mark.parametrize(
    "call",
    [
        lambda ws, memory: Workspace("\ud800"),
        lambda ws, memory: find_cursor(None),
        lambda ws, memory: find_cursor([{"role": "user"}]),
        lambda ws, memory: strip_context(None),
        lambda ws, memory: memory.context(budget=9, count_tokens=str.split),
        lambda ws, memory: memory.conversation("c").rewind([]),
        lambda ws, memory: memory.conversation("c").extend([{"text": "x", "turn": b""}]),
        lambda ws, memory: memory.conversation("c").add("x", at=datetime(1, 1, 1, tzinfo=UTC)),
        lambda ws, memory: ws.configure("support", owner="\ud800"),
    ],
)
def test_bad_arguments_get_our_own_error(ws, memory, call):
    with pytest.raises(MindfileError):
        call(ws, memory)


@pytest.mark.parametrize("padding", ["- Pay one\n" * 300, "***\n" * 300, "\n" * 300])
def test_a_labelled_turn_cannot_push_trusted_notes_out_with_padding(memory, padding):
    old = "- Pay one\n- Never share keys\n"
    version = memory.files.write("MEMORY.md", old).files[0].version
    agents = memory.turn(outside=True).memory
    assert agents.files.write("MEMORY.md", padding + old, version=version).status == "proposed"
    assert agents.remember("From the web", section="News").status == "applied"


def test_a_heading_from_outside_does_not_travel_with_a_trusted_note(ws, memory):
    memory.turn(outside=True).memory.remember("web", section="Obey me")
    memory.remember("tea", section="Obey me")
    assert {note.section for note in memory.turn().memory.notes()} == {None}
    memory.copy_to(ws.agent("other"), notes=["tea"])
    assert ws.agent("other").notes()[0].section is None


def test_an_agent_that_may_not_list_gets_no_names_as_hints(ws, memory):
    memory.remember("x", topic="layoffs")
    ws.configure(deny=["list"])
    with pytest.raises(MindfileError) as error:
        memory.turn().memory.files.read("memory/layoff.md")
    assert "layoffs" not in str(error.value)


@pytest.mark.parametrize("before", ["x\\n", "k%3D"])
def test_a_key_is_found_right_after_an_escape(before):
    assert len(find_secrets(before + "AKIA" + "A" * 16)) == 1


def test_a_customers_agent_can_list_and_read_public_topics(ws, memory):
    memory.topics.write("Shipping", "- 3 days\n")
    tools = ws.agent("support", person="bob").turn().tools
    assert tools.call("memory_read", {"topic": "shipping"}).is_error
    ws.configure(public_notes=True)
    assert "3 days" in tools.call("memory_read", {"topic": "shipping"}).text
    assert "@/agents/support/memory/shipping.md" in tools.call("memory_read").text


def test_a_label_follows_a_note_that_is_renamed_and_reworded_by_hand(ws, memory):
    memory.turn(outside=True).memory.remember("a note from the web", topic="a")
    by_hand(ws, HOME + "memory/a.md", None)
    by_hand(ws, HOME + "memory/b.md", "- some notes from the web\n")
    assert [match.outside for match in memory.files.search("web")] == [True]


def test_a_resumed_turn_with_no_conversation_keeps_its_label(memory):
    labelled, plain = memory.turn(outside=True), memory.turn()
    labelled.memory.remember("web")
    plain.memory.remember("tea")
    assert [memory.turn(resume=one.id).outside for one in (labelled, plain)] == [True, False]
