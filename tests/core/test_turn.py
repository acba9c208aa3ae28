"""A turn from start to end, and the tools that it offers."""

import json
import subprocess
import sys

import pytest

from mindfile import OWNER, InvalidInputError, NotAllowedError, ReadOnlyError
from support import HOME, by_hand, contents, texts


def test_the_whole_story(ws, memory):
    with memory.turn("Acme only answers email", conversation="one") as turn:
        saved = turn.tools.call("memory_write", {"text": "Acme prefers email", "topic": "acme"})
        turn.reply("Noted.")
    assert (saved.is_error, saved.text) == (False, "Saved in memory/acme.md.")
    later = memory.turn("How do I reach Acme?", conversation="two")
    assert "Acme prefers email" in texts(later.context.recalled)

    by_hand(ws, HOME + "memory/acme.md", "- Acme prefers phone\n")
    with memory.turn("How do I reach Acme?", conversation="three") as turn:
        assert "Acme prefers phone" in turn.context.text
        turn.tools.call("memory_forget", {"topic": "acme"})
        turn.tools.call("memory_write", {"text": "Acme went bust"})
    memory.journal.undo(turn.id)
    assert [file.path for file in memory.files.list()] == ["memory/acme.md"]
    assert [change.by for change in memory.journal.entries()][::-1] == [
        "agent:support", "hand", "agent:support", "agent:support", "host",
    ]  # fmt: skip


def test_a_turn_records_who_said_what(ws, clock):
    memory = ws.agent("support", person="ann")
    with memory.turn("hi", conversation="c") as turn:
        turn.reply("hello")
    said = [(m.speaker, m.role, m.text, m.at, m.turn) for m in memory.conversation("c").messages()]
    assert said == [
        ("ann", "person", "hi", clock.now, turn.id),
        ("support", "agent", "hello", clock.now, turn.id),
    ]


def test_no_id_passes_for_the_owner_in_a_channel(ws):
    for person in (OWNER, "owner", "person:owner"):
        ws.agent("support", channel="sales", person=person).turn("hi", conversation="c")
    said = ws.agent("support", channel="sales").conversation("c")
    assert [m.speaker for m in said.messages()] == ["owner", "person:owner", "person:person:owner"]
    ws.erase(person="owner")
    assert [m.speaker for m in said.messages()] == ["owner", "person:person:owner"]


def test_an_exception_keeps_the_writes_and_a_retry_adds_no_twin(memory):
    def attempt(fail):
        with memory.turn("hi", conversation="c", message_id="m1") as turn:
            turn.tools.call("memory_write", {"text": "kept"})
            turn.reply("hello")
            if fail:
                raise KeyError

    with pytest.raises(KeyError):
        attempt(fail=True)
    assert texts(memory.notes()) == ["kept"]
    attempt(fail=False)
    assert texts(memory.conversation("c").messages()) == ["hi", "hello"]


def test_context_records_nothing(ws, memory):
    by_hand(ws, HOME + "MEMORY.md", "- tea\n")
    before = contents(ws)
    text = memory.context("hi", conversation="c").text
    assert contents(ws) == before
    assert "> - tea" in text
    assert memory.turn("hi", conversation="c").context.text == text


def test_a_turn_journals_hand_edits(ws, open_ws, memory):
    by_hand(ws, HOME + "MEMORY.md", "- tea\n")
    by_hand(ws, "AGENTS.md", "Be brief.\n")
    memory.turn("hi")
    by_hand(ws, HOME + "MEMORY.md", None)
    seen = open_ws(read_only=True).journal.entries()
    assert {path for change in seen for path in change.paths} == {"AGENTS.md", HOME + "MEMORY.md"}


def test_a_context_in_the_message_is_not_recorded(memory):
    memory.remember("tea")
    memory.turn(memory.context().text + "\nhello", conversation="c")
    assert texts(memory.conversation("c").messages()) == ["hello"]


def test_a_read_only_workspace_gives_turns_but_keeps_nothing(ws, open_ws):
    ws.agent("support").remember("tea")
    before, memory = contents(ws), open_ws(read_only=True).agent("support")
    with memory.turn("hi", conversation="c", outside=True) as turn:
        assert "tea" in turn.context.text
        assert "read-only" in turn.tools.call("log", {"text": "x"}).text
        turn.reply("hello")
    with pytest.raises(ReadOnlyError):
        memory.remember("x")
    assert contents(ws) == before


def test_the_default_tools_are_few_small_and_flat(memory):
    schemas = memory.turn().tools.schemas()
    assert [s["name"] for s in schemas] == [
        "memory_write",
        "memory_read",
        "memory_forget",
        "recall",
        "log",
    ]
    assert len(json.dumps(schemas)) < 4000
    types = {one["type"] for s in schemas for one in s["parameters"]["properties"].values()}
    assert types == {"string", "integer", "boolean"}


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("remember", {}, "The tools are: memory_write"),
        (None, {}, "The tools are"),
        ("write_file", {"path": "a", "text": "b"}, "not allowed"),
        ("memory_write", {}, "text is missing. Call memory_write(text: string, topic?"),
        ("memory_write", {"text": "a", "person": "ann"}, "no argument 'person'"),
        ("memory_write", {"text": ["a"]}, "text must be of type string"),
        ("memory_write", {"text": " "}, "empty"),
        ("memory_write", {"text": "a\0"}, "NUL"),
        ("memory_write", {"text": "a\ud800"}, "surrogate"),
        ("memory_write", {"text": "a" * 70_000}, "over the limit"),
        ("memory_write", {"text": "a", "until": "Friday"}, "such as 2030-01-31"),
        ("memory_write", {"text": "a", "replaces": "tea"}, "The closest: 'tea at four'"),
        ("memory_write", '{"text": ', "not valid JSON"),
        ("memory_write", "[1]", "JSON object"),
        ("memory_forget", {}, "Give the text of a note"),
        ("memory_read", {"topic": "nope"}, "no topic 'nope'"),
        ("recall", {"query": "a", "limit": True}, "limit must be of type integer"),
    ],
)
def test_a_failed_call_says_how_to_succeed(ws, memory, name, arguments, advice):
    memory.remember("tea at four")
    before = contents(ws)
    result = memory.turn().tools.call(name, arguments)
    assert result.is_error
    assert advice in result.text
    assert contents(ws) == before


def test_the_memory_tools(memory):
    call = memory.turn().tools.call
    assert (
        "1/200 lines"
        in call("memory_write", '{"text": "floor 2", "topic": null, "until": ""}').text
    )
    call("memory_write", {"text": "floor 5", "replaces": "> - floor 2"})
    call("memory_write", {"text": "kiln is hot", "topic": "Tools", "section": "Barn"})
    call("log", {"text": "moved desks"})
    overview = call("memory_read").text
    assert "> - floor 5\n" in overview
    assert "floor 2" not in overview
    assert "> tools\n" in overview
    assert "> - kiln is hot" in call("memory_read", {"topic": "tools"}).text
    assert "> - 09:30 moved desks" in call("memory_read", {"date": "2030-01-03"}).text
    assert "Nothing was logged" in call("memory_read", {"date": "2030-01-02"}).text
    assert 'source="memory/tools.md"' in call("recall", {"query": "kiln", "limit": "3"}).text
    assert "Nothing found" in call("recall", {"query": "zeppelin"}).text
    said = call("memory_forget", {"text": "kiln is hot"}).text
    assert said.startswith("Forgot 1 note in memory/tools.md.") and "purge" in said


def test_a_write_that_will_not_show_says_so(memory):
    late = memory.turn().tools.call("memory_write", {"text": "desk 4", "until": "2024-01-04"})
    assert "today is 2030-01-03, so it has expired" in late.text
    labelled = memory.turn(outside=True).tools.call("memory_write", {"text": "from the web"})
    assert "until a person trusts it" in labelled.text


def test_the_file_tools(ws):
    memory = ws.agent("support", tools=["files"])
    call = memory.turn().tools.call
    version = call("write_file", {"path": "a.md", "text": "one <user>\n"}).text.split()[-1][:-1]
    assert call("write_file", {"path": "a.md", "text": "x"}).is_error
    assert call("read_file", {"path": "a.md"}).text.endswith("\none ‹user>\n")
    assert not call("write_file", {"path": "a.md", "text": "two\n", "version": version}).is_error
    assert not call("edit_file", {"path": "a.md", "old": "w", "new": ""}).is_error
    assert "> a.md (3 bytes" in call("list_files").text
    assert 'line="1">\n> to' in call("search_files", {"pattern": "^T.$"}).text
    assert "literally" in call("search_files", {"pattern": "("}).text
    assert call("delete_file", {"path": "a.md"}).text == "Deleted a.md."
    assert call("list_files").text == "No file matches."


def test_a_long_file_is_read_in_pages(ws):
    memory, text = ws.agent("support", tools=["files"]), "".join(f"{n}\n" for n in range(20_000))
    memory.files.write("a.md", text)
    read, offset = "", 0
    while offset is not None:
        heading, _, piece = (
            memory.turn()
            .tools.call("read_file", {"path": "a.md", "offset": offset})
            .text.partition("\n")
        )
        read += piece
        offset = int(heading.split("offset=")[1].split()[0]) if "offset=" in heading else None
    assert read == text


def test_an_agent_can_only_add_to_todays_log(memory, clock):
    memory.log("first")
    files = memory.turn().memory.files
    files.append("memory/2030-01-03.md", "- more")
    for refused in (
        lambda: files.edit("memory/2030-01-03.md", "first", "other"),
        lambda: files.delete("memory/2030-01-03.md"),
        lambda: files.move("memory/2030-01-03.md", "memory/x.md"),
        lambda: files.append("memory/2029-01-01.md", "- forged"),
        lambda: files.append("memory/archive.md", "- forged"),
        lambda: files.append("digests/c.md", "- forged"),
    ):
        with pytest.raises(NotAllowedError):
            refused()
    assert memory.files.edit("memory/2030-01-03.md", "first", "the host may").changed


def test_the_agents_handle_has_none_of_the_hosts_powers(ws, memory, tmp_path):
    change, agent = memory.remember("tea"), memory.turn().memory
    for refused in (
        lambda: agent.journal.undo(change.id),
        lambda: agent.journal.entries(),
        lambda: agent.trust("tea"),
        lambda: agent.files.put(__file__, "a.py"),
        lambda: agent.files.sync(tmp_path, "a"),
        lambda: agent.pull(tmp_path / "pulled"),
        lambda: agent.copy_to(ws.agent("other"), notes=["tea"]),
        lambda: agent.conversation("c").messages(),
        lambda: agent.conversation("c").add("forged"),
        lambda: agent.conversation("c").rewind(None),
    ):
        with pytest.raises(NotAllowedError):
            refused()
    with pytest.raises(InvalidInputError):
        agent.turn("hi")


def test_a_process_that_only_records_a_reply_loads_no_context_and_no_tools(tmp_path):
    code = (
        "import sys; from mindfile import Workspace\n"
        "Workspace(sys.argv[1]).agent('a').turn(conversation='c').reply('Done.')\n"
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, tmp_path]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "mindfile._turn" in loaded
    assert [n for n in loaded if n.startswith(("mindfile._prompt.", "mindfile._recall"))] == []
