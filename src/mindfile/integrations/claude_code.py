"""Memory for Claude Code and the Claude Agent SDK, through their hooks and an MCP server.

A hook is never given the history, and each call of `mindfile hook` is a new process. So what other
adapters read from the history is kept here by the session's id: the cursor, and the turn's id.

An MCP server is not told which session calls it. The hook that runs before each tool call is, and
it leaves word, so that the call joins that session's turn and has its label.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import logging
import os
import re
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from mindfile import (
    AgentMemory,
    InvalidInputError,
    MindfileError,
    ReviewItem,
    ToolResult,
    Turn,
    __version__,
    in_thread,
)

from ._current import announce, current_turn
from ._extras import needs_extra
from ._options import TurnOptions, audience_of, checked_memory, checked_options
from ._runs import history_cut
from ._trust import ToolTrust, matches

if TYPE_CHECKING:
    from claude_agent_sdk import ClaudeAgentOptions

__all__ = ["ClaudeMemory"]

_Options = TypeVar("_Options", bound="ClaudeAgentOptions")
_log = logging.getLogger("mindfile")

_SERVER = "mindfile"
_WEB_TOOLS = frozenset({"WebFetch", "WebSearch"})
#: The tools that reach an MCP server, and those of them that are mindfile's.
_MCP_TOOLS = ("mcp__*", "*McpResource*")
_OUR_TOOLS = f"mcp__*{_SERVER}__*"
#: A tool call in Claude Code's transcript. The same words inside a text have escaped quotes.
_CALL = re.compile(rb'"type":"tool_use","id":"[^"]*","name":"([\w.-]+)"')
#: Of a context over 10,000 characters, the model gets only a short preview.
_MAX_CHARS = 9_900
#: The `source` of a prompt that Claude Code sends to itself.
_NOT_TYPED = ("system", "loop_wakeup", "schedule_wakeup")
_SDK_EVENTS = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "PreCompact", "Stop")
#: In place of a cursor. Like any that is not valid, it gets a full context.
_COMPACTED = "compacted"
_KEPT_SECONDS = 30 * 24 * 3600


class ClaudeMemory:
    """One audience's memory, for any number of sessions. Each session is a conversation.

    Args:
        trusted: The tools of MCP servers that bring in nothing from outside, or "*" for all. A name
            may hold `*`, as in `mcp__calendar__*`. A call to any other server's tool marks the
            session as outside, as WebFetch and WebSearch always do. Claude Code's local tools,
            such as Read and Bash, are trusted.
        untrusted: In place of `trusted`, the only tools besides those two web tools that mark it.
        turn_options: Arguments for each `memory.turn`, such as `{"record": False}`.
        state_folder: Where to keep each session's cursor and turn, if more than one process
            serves it. It holds ids and hashes, and no text.
    """

    def __init__(
        self,
        memory: AgentMemory,
        *,
        trusted: Iterable[str] = (),
        untrusted: Iterable[str] | None = None,
        turn_options: TurnOptions | None = None,
        state_folder: str | os.PathLike[str] | None = None,
    ) -> None:
        self._memory = checked_memory(memory)
        self._trust = ToolTrust(trusted, untrusted)
        self._options = checked_options(turn_options)
        if "count_tokens" in self._options or "message_id" in self._options:
            raise InvalidInputError(
                "Leave count_tokens and message_id out of turn_options: Claude Code's limit is in "
                "characters, and these options serve every message."
            )
        self._state = _State(state_folder, audience_of(memory))

    def handle(self, event: Mapping[str, Any]) -> dict[str, Any]:
        """Answer one hook's input with its output. It blocks, and never raises.

        A failure becomes a `systemMessage` for the person, and the session goes on.
        """
        try:
            context = self._handle(event)
        except Exception as error:
            if not isinstance(error, MindfileError):
                _log.exception("A hook of Claude Code failed.")
            return {"systemMessage": f"mindfile: {error}"}
        if not context:
            return {}
        name = event["hook_event_name"]
        return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}}

    def turn_id(self, session_id: str) -> str | None:
        """What `journal.undo` takes to undo all that a session wrote since its last prompt."""
        return self._state.get("turn", session_id)

    def waiting(self, session_id: str) -> list[ReviewItem]:
        """What a session has left for a person to decide since its last prompt. It blocks."""
        return self._resumed(session_id).waiting

    def add_to(self, options: _Options) -> _Options:
        """A copy of the Agent SDK's options, with the hooks and the tools, which are allowed."""
        with needs_extra("claude-agent-sdk"):
            from claude_agent_sdk import HookMatcher

        if not isinstance(options.mcp_servers, dict) or _SERVER in options.mcp_servers:
            raise InvalidInputError(
                f"mcp_servers must be a dictionary, with no server named {_SERVER} so far."
            )

        async def hook(event: Any, tool_use_id: str | None, context: object) -> Any:
            return await in_thread(self.handle, event)

        hooks: dict[Any, list[HookMatcher]] = dict(options.hooks or {})
        for name in _SDK_EVENTS:
            hooks[name] = [*hooks.get(name, ()), HookMatcher(hooks=[hook])]
        server: Any = {"type": "sdk", "name": _SERVER, "instance": self.create_server()}
        return dataclasses.replace(
            options,
            hooks=hooks,
            mcp_servers={**options.mcp_servers, _SERVER: server},
            allowed_tools=[*options.allowed_tools, f"mcp__{_SERVER}__*"],
        )

    def create_server(self) -> Any:
        """An `mcp.server.Server` with the agent's tools. Give it the name `mindfile`."""
        from .mcp import as_mcp_tool  # first, as it says which extra is missing

        # isort: split
        from mcp import types
        from mcp.server import Server

        async def list_tools(context: object, params: object) -> types.ListToolsResult:
            schemas = await in_thread(lambda: self._memory.turn().tools.schemas())
            return types.ListToolsResult(tools=[as_mcp_tool(schema) for schema in schemas])

        async def call_tool(
            context: object, params: types.CallToolRequestParams
        ) -> types.CallToolResult:
            result = await in_thread(self._call, params.name, params.arguments or {})
            content = types.TextContent(type="text", text=result.text)
            return types.CallToolResult(content=[content], is_error=result.is_error)

        return Server(
            _SERVER, version=__version__, on_list_tools=list_tools, on_call_tool=call_tool
        )

    def serve(self) -> None:
        """Serve the tools over stdin and stdout until Claude Code closes them."""
        from .mcp import run_on_stdio

        run_on_stdio(self.create_server())

    def _handle(self, event: Mapping[str, Any]) -> str:
        """Returns the context to add, if any."""
        if not isinstance(event, Mapping):
            raise InvalidInputError("A hook's input must be a JSON object.")
        name, session = _text(event, "hook_event_name"), _text(event, "session_id")
        match name:
            case "SessionStart":  # also after a compaction
                self._state.drop("cursor", session)
                self._state.forget_old_sessions()
                return self._context(session)
            case "UserPromptSubmit":
                prompt = _text(event, "prompt")
                is_typed = event.get("source") not in _NOT_TYPED
                if prompt.startswith("<task-notification>"):  # a background agent's report
                    is_typed = False
                return self._context(session, prompt, is_typed)
            case "PreToolUse" | "PostToolUse" | "PostToolUseFailure":
                return self._see_tool(session, event)
            case "PreCompact":
                self._state.put("cursor", session, _COMPACTED)
                history_cut(self._memory, self._resumed(session))
            case "Stop":
                if self._has_inherited_label(event):
                    self._state.put("outside", session, "yes")
                answer = event.get("last_assistant_message")
                if isinstance(answer, str) and answer.strip():
                    self._resumed(session).reply(answer)
        return ""

    def _context(self, session: str, prompt: str | None = None, is_typed: bool = True) -> str:
        """With a prompt, this begins the session's next turn."""
        guidance = self._memory.context(budget=0).guidance + "\n\n"
        room = _MAX_CHARS - _length(guidance)
        options = self._options_for(session)
        options["budget"] = min(options.get("budget") or room, room)
        options["count_tokens"] = _length
        since = self._state.get("cursor", session)
        if prompt is None:
            turn = self._resumed(session, options)
        else:
            self._state.drop("turn", session)  # if this fails, no write may join the last turn
            if not is_typed:
                options["role"] = "other_agent"
            turn = self._memory.turn(prompt if prompt.strip() else None, since=since, **options)
            announce(turn)
            self._state.put("turn", session, turn.id)
        context = turn.context
        self._state.put("cursor", session, context.cursor)
        return guidance + context.text if context.full else context.text

    def _see_tool(self, session: str, event: Mapping[str, Any]) -> str:
        tool, name = _text(event, "tool_name"), event["hook_event_name"]
        is_ours = fnmatchcase(tool, _OUR_TOOLS)
        if self._is_outside(tool) or (is_ours and self._has_inherited_label(event)):
            self._state.put("outside", session, "yes")  # it counts even if storage is down
            self._resumed(session)  # which labels the conversation
        if name == "PreToolUse" and is_ours:
            call = _call_key(tool.rpartition("__")[2], event.get("tool_input"))
            self._state.put("call", call, session)
            self._state.put("call", "latest", session)
        # The SDK has no event for the end of a compaction. A sub-agent has a history of its own.
        is_main_result = name == "PostToolUse" and "agent_id" not in event
        if is_main_result and self._state.get("cursor", session) == _COMPACTED:
            return self._context(session)
        return ""

    def _is_outside(self, tool: str) -> bool:
        if matches(tool, _MCP_TOOLS) and not fnmatchcase(tool, _OUR_TOOLS):
            return self._trust.is_outside(tool)
        return tool in _WEB_TOOLS or matches(tool, self._trust.untrusted)

    def _has_inherited_label(self, event: Mapping[str, Any]) -> bool:
        """Return whether the session's transcript calls a tool that brings content from outside.

        A fork has a new id, and no hook ran for the calls that it inherited.
        """
        try:
            transcript = Path(event["transcript_path"]).read_bytes()
        except (KeyError, TypeError, ValueError, OSError):
            return False
        return any(self._is_outside(name.decode()) for name in set(_CALL.findall(transcript)))

    def _call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        call = _call_key(name, arguments)
        try:
            # Another hook may have rewritten the arguments since ours saw them.
            session = self._state.get("call", call) or self._state.get("call", "latest")
            if session is None:
                raise InvalidInputError(
                    "Nothing was done: the hook PreToolUse of mindfile has not run. "
                    "Tell the person to check Claude Code's settings."
                )
            self._state.drop("call", call)
            return self._resumed(session).tools.call(name, arguments)
        except (MindfileError, OSError) as error:
            return ToolResult(str(error), is_error=True)

    def _resumed(self, session: str, options: TurnOptions | None = None) -> Turn:
        """The turn that the session's last prompt began."""
        options = options or self._options_for(session)
        if options["parent"] is None:
            options["resume"] = self._state.get("turn", session)
        turn = self._memory.turn(**options)
        if self._state.get("outside", session):
            turn.mark_outside()
        return turn

    def _options_for(self, session: str) -> TurnOptions:
        options: TurnOptions = {"conversation": session, "parent": current_turn()}
        options.update(self._options)
        return options


class _State:
    """Short values by kind and key: a file each, since hooks run side by side, or in memory."""

    def __init__(self, folder: str | os.PathLike[str] | None, audience: object) -> None:
        self._folder = None if folder is None else Path(folder)
        self._audience = audience
        self._values: dict[str, str] = {}

    def get(self, kind: str, key: str) -> str | None:
        name = self._name(kind, key)
        if self._folder is None:
            return self._values.get(name)
        try:
            return (self._folder / name).read_text("utf-8", "replace") or None
        except FileNotFoundError:
            return None

    def put(self, kind: str, key: str, value: str) -> None:
        name = self._name(kind, key)
        if self._folder is None:
            self._values[name] = value
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self._folder, suffix=".partial", delete=False) as file:
            file.write(value.encode())
        os.replace(file.name, self._folder / name)

    def drop(self, kind: str, key: str) -> None:
        name = self._name(kind, key)
        self._values.pop(name, None)
        if self._folder:
            (self._folder / name).unlink(missing_ok=True)

    def forget_old_sessions(self) -> None:
        for path in self._folder.glob("*.mindfile") if self._folder else ():
            with suppress(FileNotFoundError):  # another session was quicker
                if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                    path.unlink()

    def _name(self, kind: str, key: str) -> str:
        digest = hashlib.sha256(ascii((self._audience, key)).encode()).hexdigest()
        return f"{digest[:32]}.{kind}.mindfile"


def _text(event: Mapping[str, Any], field: str) -> str:
    if not isinstance(value := event.get(field), str):
        raise InvalidInputError(f"The hook's input has no text as its {field}.")
    return value


def _call_key(name: str, arguments: object) -> str:
    return json.dumps([name, arguments or {}], sort_keys=True)


def _length(text: str) -> int:
    """As JavaScript counts, where an emoji is two characters."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
