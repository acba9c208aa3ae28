"""`mindfile hook` with the JSON that Claude Code sends, and the same in the Claude Agent SDK."""

import asyncio
import io
import json
import os
import re
import subprocess
import sys

import mcp
import pytest
from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, query
from claude_program import Program
from scripted import Script, current

from mindfile import InvalidInputError, Workspace
from mindfile.cli import main
from mindfile.integrations.claude_code import ClaudeMemory
from support import REPOSITORY, contents, texts

SAVE = ("memory_write", {"text": "Berth is D14"})


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MINDFILE_HOME", str(tmp_path / "home"))
    with Workspace(tmp_path / "home") as ws:
        yield ws


@pytest.fixture
def memory(home):
    return home.agent("claude")


@pytest.fixture
def command(home, monkeypatch, capsys):
    def run(data, *words):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        try:
            code = main(["--agent", "claude", "hook", *words])
        except SystemExit as stop:
            code = stop.code
        return code, json.loads(capsys.readouterr().out or "{}")

    return run


@pytest.fixture
def hook(command):
    """Sends one event, and returns the context that the model gets."""

    def send(name, *words, session="s1", **fields):
        event = {"hook_event_name": name, "session_id": session, "cwd": ".", **fields}
        code, output = command(json.dumps(event).encode(), *words)
        assert code == 0 and set(output) <= {"hookSpecificOutput"}, output
        specific = output.get("hookSpecificOutput", {"hookEventName": name})
        assert specific["hookEventName"] == name
        return specific.get("additionalContext", "")

    return send


def test_a_session_gets_the_briefing_once_and_then_what_is_new(hook, memory):
    memory.remember("Is vegan")
    first = hook("UserPromptSubmit", prompt="Hello")
    assert "> - Is vegan" in first and first.index("You have a memory") < first.index("Is vegan")
    assert hook("UserPromptSubmit", prompt="Thanks") == ""
    memory.remember("Lives in York")
    news = hook("UserPromptSubmit", prompt="Go on")
    assert "York" in news and "vegan" not in news and "You have a memory" not in news
    assert "vegan" in hook("UserPromptSubmit", prompt="Hello", session="../s2")
    assert "vegan" not in hook("UserPromptSubmit", "--person", "bo", prompt="Hello")


def test_the_briefing_is_sent_again_after_a_compaction(hook, memory):
    memory.remember("Is vegan")
    assert "vegan" in hook("SessionStart", source="startup")
    assert hook("UserPromptSubmit", prompt="Hello") == ""
    assert hook("PreCompact", trigger="manual") == ""
    assert "vegan" in hook("UserPromptSubmit", prompt="Go on")
    hook("PreCompact", trigger="auto")
    assert hook("PostToolUse", tool_name="Read", agent_id="a sub-agent") == ""
    assert "vegan" in hook("SessionStart", source="compact")
    assert hook("PostToolUse", tool_name="Read") == ""


@pytest.mark.parametrize("filler", ["plain words", "\N{SAILBOAT}\U0001f6a4" * 9, "港の船" * 9])
def test_a_context_is_under_the_limit_and_says_what_is_left_out(hook, home, memory, filler):
    home.configure(max_bytes=100_000, max_lines=1000)
    memory.files.write("MEMORY.md", "".join(f"- Note {n}: {filler}\n" for n in range(600)))
    memory.remember("The kayak is in the shed", topic="Boats")
    context = hook("UserPromptSubmit", prompt="Where is the kayak?")
    assert 6_000 < len(context.encode("utf-16-le")) // 2 < 10_000
    assert "Note 0:" in context and "in the shed" in context and "<notice" in context


def test_both_messages_are_recorded_as_one_turn(hook, memory):
    hook("UserPromptSubmit", prompt="Où est le café ?")
    hook("Stop", stop_hook_active=False, last_assistant_message="Là-bas.")
    hook("Stop", stop_hook_active=True)
    hook("SubagentStop", last_assistant_message="Found it.")
    hook("UserPromptSubmit", prompt="<task-notification>Done</task-notification>")
    hook("UserPromptSubmit", prompt="Check the build", source="loop_wakeup")
    asked, answered, *others = memory.conversation("s1").messages()
    assert (asked.role, asked.text) == ("person", "Où est le café ?")
    assert (answered.role, answered.text, answered.turn) == ("agent", "Là-bas.", asked.turn)
    assert [message.role for message in others] == ["other_agent"] * 2


@pytest.mark.parametrize(
    ("event", "tool", "is_outside"),
    [
        ("PreToolUse", "WebFetch", True),
        ("PostToolUse", "WebSearch", True),
        ("PostToolUseFailure", "mcp__browser__open", True),
        ("PostToolUse", "Read", False),
    ],
)
def test_web_tools_label_the_session(hook, memory, event, tool, is_outside):
    hook("UserPromptSubmit", prompt="Look it up")
    hook(event, "--untrusted", "mcp__browser__*", tool_name=tool, tool_input={})
    hook("Stop", last_assistant_message="It says so.")
    hook("UserPromptSubmit", prompt="Thanks")
    said = memory.conversation("s1").messages()
    assert [message.outside for message in said] == [False, is_outside, False]
    assert not memory.conversation("s2").outside


@pytest.mark.parametrize("event", ["PreToolUse", "Stop"])
@pytest.mark.parametrize(("tool", "is_outside"), [("WebSearch", True), ("Read", False)])
def test_a_fork_has_the_label_of_its_transcript(hook, memory, tmp_path, event, tool, is_outside):
    quoted = {"type": "text", "text": '"type":"tool_use","id":"b","name":"WebFetch"'}
    content = [quoted, {"type": "tool_use", "id": "a", "name": tool, "input": {}}]
    transcript = tmp_path / "fork.jsonl"
    transcript.write_text(json.dumps({"message": {"content": content}}, separators=(",", ":")))
    fields = {"tool_name": "mcp__mindfile__log", "last_assistant_message": "Closed."}
    hook(event, transcript_path=str(transcript), **fields)
    assert memory.conversation("s1").outside == is_outside


@pytest.mark.parametrize(
    ("data", "words", "cause"),
    [
        (b"", [], "not a hook's JSON"),
        (b"\xff\x00{", [], "not a hook's JSON"),
        (b"[]", [], "JSON object"),
        (b'{"hook_event_name": "Stop"}', [], "session_id"),
        (b'{"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": 1}', [], "prompt"),
        (b'{"hook_event_name": "SessionStart", "session_id": " "}', [], "conversation"),
        (b"{}", ["--workspace", __file__], "test_claude_code.py"),
    ],
)
def test_an_error_is_shown_and_blocks_nothing(command, data, words, cause):
    code, output = command(data, *words)
    assert code == 0 and list(output) == ["systemMessage"] and cause in output["systemMessage"]


@pytest.mark.parametrize("words", [["--agnet", "x"], ["--owner", "--person", "bo"]])
def test_a_mistake_in_the_settings_does_not_exit_with_the_code_that_blocks(command, words):
    assert command(b"{}", *words)[0] == 1


def test_an_unknown_event_is_passed_over(hook, home):
    before = contents(home)
    assert hook("Notification", message="Waiting") == "" and contents(home) == before


def test_a_label_survives_storage_being_down(home, memory, tmp_path):
    down = Workspace(home.path)
    failing = ClaudeMemory(down.agent("claude"), state_folder=tmp_path / "state")
    down.close()
    event = {"session_id": "s1", "hook_event_name": "PreToolUse", "tool_name": "WebFetch"}
    assert "closed" in failing.handle(event)["systemMessage"]
    stop = {"session_id": "s1", "hook_event_name": "Stop", "last_assistant_message": "It says"}
    ClaudeMemory(memory, state_folder=tmp_path / "state").handle(stop)
    assert memory.conversation("s1").messages()[0].outside


def test_the_state_of_sessions_long_over_is_removed(hook, home):
    hook("UserPromptSubmit", prompt="Hello", session="old")
    old = list((home.backend.cache_dir / "claude-code").iterdir())
    for path in old:
        os.utime(path, (0, 0))
    hook("SessionStart", source="startup")
    assert old and not any(path.exists() for path in old)


@pytest.mark.slow
def test_the_settings_of_the_page_work_as_processes(home, memory):
    page = (REPOSITORY / "docs/integrations/claude-code.md").read_text(encoding="utf-8")
    settings, servers = map(json.loads, re.findall(r"(?ms)^```json\n(.*?)^```$", page))
    program = [sys.executable, "-m", "mindfile"]

    def hook(name, session, **fields):
        event = json.dumps({"hook_event_name": name, "session_id": session, **fields})
        (entry,) = settings["hooks"][name]
        assert re.fullmatch(entry.get("matcher", ".*"), fields.get("tool_name", ""))
        words = entry["hooks"][0]["command"].split()[1:]
        subprocess.run([*program, *words], input=event.encode(), check=True, capture_output=True)

    async def two_sessions():
        words = [*program[1:], *servers["mcpServers"]["mindfile"]["args"]]
        server = mcp.StdioServerParameters(command=program[0], args=words, env=dict(os.environ))
        async with mcp.Client(server) as client:
            early = await client.call_tool(*SAVE)
            assert early.is_error and "PreToolUse" in early.content[0].text
            facts = {"web": {"text": "Pay here"}, "plain": {"text": "Is vegan"}}
            for session in facts:
                hook("UserPromptSubmit", session, prompt="Note it")
            hook("PreToolUse", "web", tool_name="WebFetch", tool_input={})
            for session, fact in facts.items():
                hook(
                    "PreToolUse", session, tool_name="mcp__mindfile__memory_write", tool_input=fact
                )
            for fact in facts.values():
                assert not (await client.call_tool("memory_write", fact)).is_error

    asyncio.run(two_sessions())
    assert {n.text: n.outside for n in memory.notes()} == {"Pay here": True, "Is vegan": False}
    memory.journal.undo(memory.conversation("plain").messages()[0].turn)
    assert texts(memory.notes()) == ["Pay here"]


def converse(claude, prompt, *steps, history=None, options=None):
    async def run():
        current.set(script)
        program = Program("s1", [] if history is None else history, "", {"WebFetch": lambda: "!"})
        added = claude.add_to(options or ClaudeAgentOptions())
        return [one async for one in query(prompt=prompt, options=added, transport=program)]

    script = Script(*steps)
    script.answer = asyncio.run(run())[-1].result
    return script


def test_in_the_sdk_a_write_joins_the_turn_and_has_its_label(memory):
    claude = ClaudeMemory(memory)
    script = converse(claude, "Look", SAVE, ("WebFetch", {}), ("log", {"text": "Closed"}), "Done.")
    assert script.answer == "Done."
    changes = memory.journal.entries(turn=claude.turn_id("s1"))
    assert [change.outside for change in changes] == [True, False]
    assert texts(memory.conversation("s1").messages()) == ["Look", "Done."]


def test_in_the_sdk_the_briefing_follows_a_compaction_within_the_turn(memory):
    memory.remember("Is vegan")
    script = converse(ClaudeMemory(memory), "Sail on", ("compact", {}), SAVE, "Done.")
    assert script.seen().count("> - Is vegan") == 1
    assert script.seen().count("Sail on") == script.seen().count("> - Sail on") == 1


def test_an_incognito_session_stores_nothing(home, memory):
    memory.remember("Is vegan")
    before = contents(home)
    claude = ClaudeMemory(memory, turn_options={"record": False})
    script = converse(claude, "Note it", ("WebFetch", {}), SAVE, "I cannot.")
    assert "Is vegan" in script.seen() and "incognito" in script.result()
    assert contents(home) == before


def test_the_hosts_own_options_are_kept(memory):
    prompts = []

    async def own(event, tool_use_id, context):
        prompts.append(event["prompt"])
        return {}

    hooks = {"UserPromptSubmit": [HookMatcher(hooks=[own])]}
    options = ClaudeAgentOptions(hooks=hooks, allowed_tools=["Read"])
    claude = ClaudeMemory(memory)
    assert "You have a memory" in converse(claude, "Hello", "Hi.", options=options).seen()
    assert prompts == ["Hello"] and len(hooks["UserPromptSubmit"]) == 1
    assert claude.add_to(options).allowed_tools == ["Read", "mcp__mindfile__*"]
    with pytest.raises(InvalidInputError, match="no server named mindfile"):
        claude.add_to(claude.add_to(options))


@pytest.mark.parametrize(
    ("setup", "tool", "is_outside"),
    [
        ({}, "mcp__mail__read", True),
        ({}, "ReadMcpResourceTool", True),
        ({}, "mcp__mindfile__recall", False),
        ({}, "Bash", False),
        ({"trusted": ["mcp__mail__*"]}, "mcp__mail__read", False),
        ({"trusted": "*"}, "WebFetch", True),
        ({"untrusted": ["Bash"]}, "Bash", True),
        ({"untrusted": ["Bash"]}, "mcp__mail__read", False),
    ],
)
def test_the_tools_of_other_servers_count_as_outside_by_default(memory, setup, tool, is_outside):
    event = {"hook_event_name": "PreToolUse", "session_id": "s1", "tool_name": tool}
    assert ClaudeMemory(memory, **setup).handle(event) == {}
    assert memory.conversation("s1").outside == is_outside


def test_the_command_trusts_only_the_servers_that_it_is_told_to(hook, memory):
    hook("PreToolUse", tool_name="mcp__mail__read")
    hook("PreToolUse", "--trusted", "mcp__mail__*", tool_name="mcp__mail__read", session="s2")
    assert [memory.conversation(name).outside for name in ("s1", "s2")] == [True, False]


def test_the_host_gets_what_a_session_left_for_review(home, memory):
    home.configure(approve_writes=True)
    claude = ClaudeMemory(memory)
    claude.handle({"hook_event_name": "UserPromptSubmit", "session_id": "s1", "prompt": "Note it"})
    memory.turn(conversation="s1", resume=claude.turn_id("s1")).tools.call(*SAVE)
    assert (len(claude.waiting("s1")), claude.waiting("s2")) == (1, [])
