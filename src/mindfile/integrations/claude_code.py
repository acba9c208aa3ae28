"""Memory for Claude Code and the Claude Agent SDK, through their hooks and an MCP server.

A hook is never given the history, and each call of `mindfile hook` is a new process. So what other
adapters read from the history is kept in a `_SessionValues`, under these names:

- `cursor`: what the session's model has been given, so that the next context has only what is new.
- `turn`: the id of the turn that the session's last prompt began.
- `project`: the project of the folder in which that turn began.
- `outside`: the session has seen untrusted content.
- `ignored`: the last prompt was mindfile's own, so nothing of this turn is recorded.
- `scheduled`: the model has scheduled this prompt, so it is not the person's when it arrives.
- `call`: which session is making this tool call. An MCP server is not told that, but the hook that
  runs before each call is. With it, the call joins that session's turn and has its label.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import mindfile
from mindfile import AgentMemory, InvalidInputError, MindfileError, Turn, in_thread

from ._options import (
    TurnOptions,
    audience_of,
    checked_memory,
    checked_options,
    matches,
    needs_extra,
)
from ._runs import Adapter, announce

if TYPE_CHECKING:
    from claude_agent_sdk import ClaudeAgentOptions

__all__ = ["ClaudeMemory"]

_Options = TypeVar("_Options", bound="ClaudeAgentOptions")

_SERVER = "mindfile"
_WEB_TOOLS = frozenset({"WebFetch", "WebSearch"})
#: The tools that reach an MCP server, and those of them that are mindfile's.
_MCP_TOOLS = ("mcp__*", "*McpResource*")
_OUR_TOOLS = f"mcp__*{_SERVER}__*"
#: A tool call in Claude Code's transcript. The same words inside a text have escaped quotes.
_CALL = re.compile(rb'"type":"tool_use","id":"[^"]*","name":"([\w.-]+)"')
#: Of a context over 10,000 characters, the model gets only a short preview.
_MAX_CHARS = 9_900
#: The tools with which the model has a prompt sent to itself later.
_SCHEDULERS = ("CronCreate", "ScheduleWakeup")
#: The SDK's types omit SessionStart, but it calls that hook after a compaction, even within a turn.
_SDK_EVENTS = (
    "SessionStart", "UserPromptSubmit", "SubagentStart", "PreToolUse", "PreCompact", "Stop"
)  # fmt: skip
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
        projects: Give each session the project of the git repository that it works in, as
            `mindfile hook` does.
    """

    def __init__(
        self,
        memory: AgentMemory,
        *,
        trusted: Iterable[str] = (),
        untrusted: Iterable[str] | None = None,
        turn_options: TurnOptions | None = None,
        state_folder: str | os.PathLike[str] | None = None,
        projects: bool = False,
    ) -> None:
        self._memory, self._has_projects = checked_memory(memory), projects
        self._options = checked_options(turn_options)
        self._adapter = Adapter[None](memory, trusted, untrusted, self._options)
        if "count_tokens" in self._options or "message_id" in self._options:
            raise InvalidInputError(
                "Leave count_tokens and message_id out of turn_options: Claude Code's limit is in "
                "characters, and these options serve every message."
            )
        self._state = _SessionValues(state_folder, audience_of(memory))

    def handle(self, event: Mapping[str, Any]) -> dict[str, Any]:
        """Answer one hook's input with its output. It blocks, and never raises.

        A failure becomes a `systemMessage` for the person, and the session goes on.
        """
        try:
            context = self._handle(event)
        except Exception as error:
            if not isinstance(error, MindfileError):
                import logging

                logging.getLogger("mindfile").exception("A hook of Claude Code failed.")
            return {"systemMessage": f"mindfile: {error}"}
        if not context:
            return {}
        name = event["hook_event_name"]
        return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}}

    def turn_id(self, session_id: str) -> str | None:
        """What `journal.undo` takes to undo all that a session wrote since its last prompt."""
        return self._state.get("turn", session_id)

    def waiting(self, session_id: str) -> list[mindfile.ReviewItem]:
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
        instance = self.create_server(options.cwd or ".")
        server: Any = {"type": "sdk", "name": _SERVER, "instance": instance}
        return dataclasses.replace(
            options,
            hooks=hooks,
            mcp_servers={**options.mcp_servers, _SERVER: server},
            allowed_tools=[*options.allowed_tools, f"mcp__{_SERVER}__*"],
        )

    def create_server(self, folder: str | os.PathLike[str] = ".") -> Any:
        """An `mcp.server.Server` with the agent's tools. Give it the name `mindfile`.

        With `projects=True`, they are the tools of a session that works in `folder`.
        """
        from .mcp import tool_server

        def schemas() -> list[dict[str, Any]]:
            return self._memory_in(os.fspath(folder)).turn().tools.schemas()

        return tool_server(schemas, lambda _, name, arguments: [self._call(name, arguments)])

    def serve(self) -> None:
        """Serve the tools over stdin and stdout until Claude Code closes them."""
        from .mcp import run_on_stdio

        run_on_stdio(self.create_server())

    def _handle(self, event: Mapping[str, Any]) -> str:
        """Act on one event, and return the context to add for the model, if any."""
        if not isinstance(event, Mapping):
            raise InvalidInputError("A hook's input must be a JSON object.")
        name, session = _text(event, "hook_event_name"), _text(event, "session_id")
        if name == "UserPromptSubmit":
            return self._hear(session, event)
        if self._state.get("ignored", session) and name in ("Stop", "PreCompact"):
            return ""
        match name:
            case "SessionStart":  # also after a compaction
                if event.get("source") != "resume":  # A resumed history holds what it was given.
                    self._state.drop("cursor", session)
                self._state.forget_old_sessions()
                self._enter(session, event)
                return self._next_context(session)
            case "SubagentStart":  # It has a history of its own, and so no cursor.
                return self._context(session, None)[1]
            case "PreToolUse" | "PostToolUse" | "PostToolUseFailure":
                self._see_tool(session, event)
            case "PreCompact":
                self._state.drop("cursor", session)
                options = self._adapter.options_for(None, {"conversation": session})
                if options.get("record", True):
                    conversation = options["conversation"]
                    self._memory_of(session).before_compaction(conversation, keep_requests=True)
            case "Stop":
                if self._has_inherited_label(event):
                    self._state.put("outside", session, "yes")
                jobs = event.get("session_crons")
                for job in jobs if isinstance(jobs, list) else ():
                    self._note_scheduled(session, job)
                answer = event.get("last_assistant_message")
                if isinstance(answer, str) and answer.strip():
                    self._resumed(session).reply(answer)
        return ""

    def _hear(self, session: str, event: Mapping[str, Any]) -> str:
        """Begin the session's next turn. Only what the person typed is recorded as theirs."""
        prompt, state = _text(event, "prompt").strip(), self._state
        scheduled = state.get("scheduled", session + prompt) or state.get("scheduled", prompt)
        origin, typed, foreign = mindfile.read_claude_prompt(
            prompt, source=event.get("source"), scheduled=[prompt] if scheduled else []
        )
        state.drop("turn", session)  # if what follows fails, no write may join the last turn
        if origin == "mindfile":
            state.put("ignored", session, "yes")
            return ""
        state.drop("ignored", session)
        self._enter(session, event)
        is_outside = origin in ("person", "outside") or scheduled == "outside"
        others: dict[str, Any] = {"role": "outside" if is_outside else "other_agent"}
        if state.get("outside", session):  # Another agent may be passing on what a page said.
            others["outside"] = True
        if foreign and is_outside:
            state.put("outside", session, "yes")
        if foreign and not typed:
            return self._next_context(session, foreign, **others)
        context = self._next_context(session, typed)
        if foreign:  # What was pasted joins the same turn, as a message of its own.
            self._turn(session, foreign, self.turn_id(session), **others, budget=0)
        return context

    def _note_scheduled(self, session: str, job: object) -> None:
        """Remember a prompt that the model has scheduled. It will arrive just like a typed one."""
        if isinstance(job, Mapping) and isinstance(prompt := job.get("prompt"), str):
            # A durable job outlives its session, so it takes that session's label along.
            key = ("" if job.get("durable") else session) + prompt.strip()
            is_labelled = job.get("durable") and self._state.get("outside", session)
            self._state.put("scheduled", key, "outside" if is_labelled else "yes")

    def _next_context(self, session: str, message: str | None = None, **options: Any) -> str:
        """Return what the session's model has yet to be given. A message begins a turn."""
        since = self._state.get("cursor", session)
        turn, text = self._context(session, message or None, since=since, **options)
        if message is not None:
            announce(turn)
            self._state.put("turn", session, turn.id)
        self._state.put("cursor", session, turn.context.cursor)
        return text

    def _context(self, session: str, message: str | None, **options: Any) -> tuple[Turn, str]:
        """Begin a turn, and return it with its context, which fits Claude Code's limit."""
        room = _MAX_CHARS - _length(self._memory_of(session).context(budget=0).guidance + "\n\n")
        budget = min(self._options.get("budget") or room, room)
        if self._state.get("outside", session):  # The session may have moved to another project.
            self._resumed(session)
        turn = self._turn(session, message, **options, budget=budget, count_tokens=_length)
        context = turn.context
        return turn, f"{context.guidance}\n\n{context.text}" if context.full else context.text

    def _see_tool(self, session: str, event: Mapping[str, Any]) -> None:
        """Act on a tool's call or its result."""
        tool, name = _text(event, "tool_name"), event["hook_event_name"]
        is_ours = fnmatchcase(tool, _OUR_TOOLS)
        if self._is_outside(tool) or (is_ours and self._has_inherited_label(event)):
            self._state.put("outside", session, "yes")  # it counts even if storage is down
            self._resumed(session)  # which labels the conversation
        if tool in _SCHEDULERS:
            self._note_scheduled(session, event.get("tool_input"))
        if name == "PreToolUse" and is_ours:
            call = _call_key(tool.rpartition("__")[2], event.get("tool_input"))
            self._state.put("call", call, session)
            self._state.put("call", "latest", session)

    def _is_outside(self, tool: str) -> bool:
        """Return whether a call to this tool brings in untrusted content."""
        if matches(tool, _MCP_TOOLS) and not fnmatchcase(tool, _OUR_TOOLS):
            return self._adapter.trust.is_outside(tool)
        return tool in _WEB_TOOLS or matches(tool, self._adapter.trust.untrusted)

    def _has_inherited_label(self, event: Mapping[str, Any]) -> bool:
        """Return whether the session's transcript calls a tool that brings content from outside.

        A fork has a new id, and no hook ran for the calls that it inherited.
        """
        try:
            transcript = Path(event["transcript_path"]).read_bytes()
        except (KeyError, TypeError, ValueError, OSError):
            return False
        return any(self._is_outside(name.decode()) for name in set(_CALL.findall(transcript)))

    def _call(self, name: str, arguments: Mapping[str, Any]) -> mindfile.ToolResult:
        """Run a memory tool for the MCP server, in the turn of the calling session."""
        call = _call_key(name, arguments)
        try:
            # Another hook may have rewritten the arguments since ours saw them.
            session = self._state.get("call", call) or self._state.get("call", "latest")
            if session is None or os.environ.get("MINDFILE_MODEL_CALL"):
                raise InvalidInputError(
                    "Nothing was done: the hook PreToolUse of mindfile has not run. "
                    "Tell the person to check Claude Code's settings."
                )
            self._state.drop("call", call)
            if self._state.get("ignored", session):
                raise InvalidInputError("Nothing was done: answer this prompt without any tool.")
            return self._resumed(session).tools.call(name, arguments)
        except (MindfileError, OSError) as error:
            return mindfile.ToolResult(str(error), is_error=True)

    def _resumed(self, session: str) -> Turn:
        """Return the turn that the session's last prompt began, labelled if the session is."""
        turn = self._turn(session, None, self.turn_id(session))
        if self._state.get("outside", session):
            turn.mark_outside()
        return turn

    def _turn(
        self, session: str, message: str | None, resume: str | None = None, **given: Any
    ) -> Turn:
        """Return a turn of the session. What is `given` overrides the host's `turn_options`."""
        options: Any = self._adapter.options_for(None, {"conversation": session, "resume": resume})
        return self._memory_of(session).turn(message, **options | given)

    def _enter(self, session: str, event: Mapping[str, Any]) -> None:
        """Note the working folder as a turn begins. A `cd` within the turn moves no write."""
        folder = event.get("cwd")
        if self._has_projects and isinstance(folder, str) and os.path.isabs(folder):
            self._state.put("project", session, self._memory_in(folder).project or "")

    def _memory_in(self, folder: str) -> AgentMemory:
        return self._memory.in_folder(folder) if self._has_projects else self._memory

    def _memory_of(self, session: str) -> AgentMemory:
        project = self._state.get("project", session) if self._has_projects else None
        return self._memory.in_project(project) if project else self._memory


class _SessionValues:
    """Short values by kind and key.

    Hooks run side by side, so each value has a file of its own, which is replaced in one step. The
    file's name holds only a hash of the key, which may be a prompt. Without a folder, the values
    are kept in memory.
    """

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
        partial = self._folder / f"{os.urandom(8).hex()}.partial"
        partial.write_bytes(value.encode())
        partial.replace(self._folder / name)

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
    """Return a text that is the same for the hook and for the server if they see the same call."""
    return json.dumps([name, arguments or {}], sort_keys=True)


def _length(text: str) -> int:
    """Return the length as JavaScript counts it, where an emoji is two characters."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
