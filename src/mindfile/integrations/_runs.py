"""What every adapter does around a framework's run.

An adapter only translates between its framework and this module. It keeps one `Adapter`, which
holds the host's arguments, and makes one `Run` for each run of an agent:

    when a run starts        run = Run(adapter, ...)
                             run.context goes before the message, and stays in the history
    once guardrails pass it  run.accept(the message, as they left it)
    before each request      run.guidance goes after the system text, run.schemas after the tools
                             run.lend_model(a plain call of the run's model)
                             run.check_tools(the host's tools)
                             contexts that fail run.owns(context) are left out
                             run.restore(the contexts that the model still has)
    as text is streamed      run.show(text)
    after each response      run.notice(the tools that it calls)
    for one of our tools     run.call(name, arguments)
    for one of the host's    with run.calling(): ...
    before a compaction      run.compacting()
    when the run ends        run.reply(the answer), or if it was dropped, run.break_off()

All but `check_tools`, `lend_model`, `owns`, `show` and `calling` block, so an async adapter calls
them with `in_thread`.

A context variable, `tool_scope`, says which turn the running code belongs to. The frameworks and
`in_thread` carry it to their threads and tasks. That is how a tool of the host's finds its turn,
and how a sub-agent's run finds its parent.
"""

from __future__ import annotations

import dataclasses
import inspect
import json
import logging
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Generic, TypeVar, get_args

import mindfile
from mindfile import (
    OWNER,
    AgentMemory,
    InvalidInputError,
    ReadOnlyError,
    StorageError,
    Turn,
    in_thread,
)

from ._messages import MARK, reader_of
from ._options import (
    MemorySource,
    OnStorageError,
    OptionsSource,
    ToolTrust,
    TurnOptions,
    checked_memory,
    checked_options,
)


@dataclass
class ToolScope:
    """The time for which a tool of the host's runs, and the turn that called the tool."""

    adapter: Adapter[Any]
    #: None if the run has no memory.
    turn: Turn | None
    #: A task that the tool left behind, such as a queue's worker, still has this object when the
    #: tool is over. The runs that it begins then are not the tool's.
    is_open: bool = True


tool_scope = ContextVar[ToolScope | None]("mindfile.tool_scope", default=None)
_captures = ContextVar[tuple[list[Turn], ...]]("mindfile.captures", default=())


def current_turn() -> Turn | None:
    """Inside a tool of yours, the turn of the run that called it.

    It is None anywhere else, and in a run that goes on without memory. Writes through
    `current_turn().memory` are the agent's, and are undone with the rest of its turn.
    """
    scope = tool_scope.get()
    return scope.turn if scope and scope.is_open else None


@contextmanager
def capture_turns() -> Iterator[list[Turn]]:
    """Collect the turns of the runs that begin inside, in order, even if a run then fails."""
    turns: list[Turn] = []
    token = _captures.set((*_captures.get(), turns))
    try:
        yield turns
    finally:
        _captures.reset(token)


def is_in_run_without_memory() -> bool:
    """Return whether this code is inside a tool of a run that goes on while storage is down."""
    scope = tool_scope.get()
    return scope is not None and scope.is_open and scope.turn is None


def announce(turn: Turn) -> None:
    """Add a turn that has just begun to the list of every `capture_turns` that is open."""
    for turns in _captures.get():
        turns.append(turn)


_T = TypeVar("_T")
_log = logging.getLogger("mindfile")

_UNAVAILABLE = "(Your memory cannot be reached for this message. Say so if it matters.)"
UNREACHABLE = "Memory cannot be reached, so nothing was read or saved."
#: Tools that bring in nothing, unless the host has one of the same name. Another agent on the same
#: history may have called a memory tool that this one lacks. The providers' tool searches read only
#: the definitions of other tools.
_HARMLESS = frozenset({
    "memory_write", "memory_read", "memory_forget", "recall", "log",
    "tool_search", "tool_search_tool_regex", "tool_search_tool_bm25",
})  # fmt: skip

#: The guidance and the tools that each agent last had, by the kind of audience. They depend on
#: stored settings, and a provider may refuse a conversation in which they change, so a run that
#: cannot read the settings uses these.
_last_offered: dict[tuple[object, ...], tuple[str, list[dict[str, Any]]]] = {}


class Adapter(Generic[_T]):
    """The host's arguments, which have the same names and the same order in every adapter.

    `_T` is what the framework knows about a run, such as LangChain's `Runtime`. The host may give
    functions of it in place of a fixed handle and fixed options.
    """

    def __init__(
        self,
        memory: MemorySource[_T],
        trusted: Iterable[str] = (),
        untrusted: Iterable[str] | None = None,
        turn_options: OptionsSource[_T] = None,
        on_storage_error: OnStorageError = "raise",
    ) -> None:
        if on_storage_error not in get_args(OnStorageError):
            raise InvalidInputError(
                f"on_storage_error must be 'raise' or 'continue', not {on_storage_error!r:.40}."
            )
        for function, job in ((turn_options, "gives turn_options"), (memory, "picks a handle")):
            if inspect.iscoroutinefunction(function):
                raise InvalidInputError(f"The function that {job} runs on a thread. Drop `async`.")
        self.memory = memory if callable(memory) else checked_memory(memory)
        self.trust = ToolTrust(trusted, untrusted)
        self.on_storage_error = on_storage_error
        self._options = turn_options if callable(turn_options) else checked_options(turn_options)

    def memory_for(self, source: _T) -> AgentMemory:
        """Return the handle for one run."""
        return checked_memory(self.memory(source)) if callable(self.memory) else self.memory

    def turn_in_tool(self) -> Turn | None:
        """Return `current_turn()`, but only if the run that called the tool is this adapter's."""
        scope = tool_scope.get()
        return current_turn() if scope and scope.adapter is self else None

    def options_for(self, source: _T, defaults: TurnOptions) -> TurnOptions:
        """Return the turn's options for one run.

        `defaults` are what the framework knows, such as the conversation. The host's options win
        over them. A run that begins inside a tool of another run is that run's child.
        """
        given = checked_options(self._options(source)) if callable(self._options) else self._options
        options: TurnOptions = {"parent": current_turn(), **defaults, **given}
        if options["parent"]:
            # These describe the person's message, whereas a child's message is its parent's.
            options.pop("speaker", None)
            options.pop("message_id", None)
            options.pop("resume", None)
            if getattr(options["parent"], "incognito", False):
                options["record"] = False
        elif is_in_run_without_memory():
            # There is no parent turn to ask whether it was labelled or incognito, so store nothing.
            options["record"] = False
        return options


class Run:
    """One run of one agent: its turn, with the guidance, tools and context already read."""

    def __init__(
        self,
        adapter: Adapter[Any],
        memory: AgentMemory,
        options: TurnOptions,
        said: Iterable[str],
        *,
        contexts: Iterable[str] = (),
        called: Iterable[str] = (),
        built_in: Container[str] = (),
        has_history: bool = False,
    ) -> None:
        """Begin the turn. Neither the message nor a reply is recorded until `accept` is called.

        Args:
            said: The person's new messages. There are none if the run goes on from an earlier one.
            contexts: The contexts that the model still has, so none from before a compaction.
                Those of other agents are ignored.
            called: The names of the tools that the history calls, before a compaction too.
            built_in: Those of the names that are the framework's own, as for `notice`.
            has_history: Whether anything was said before this message.
        """
        self._adapter, self.memory, self.options = adapter, memory, options
        self.said = _distinct(said)
        self.reader = reader_of(memory)
        self._is_accepted = not self.said
        self._is_marked = False
        #: The names of the host's tools, once they are known.
        self._host_tools: set[str] | None = None
        #: The names of the tools that were called, other than the framework's own.
        self._called: set[str] = set()
        #: The pieces of the latest response that were streamed to the person.
        self._shown: list[str] = []
        #: None if storage is down, and the host chose to go on.
        self.turn: Turn | None = None
        #: What to put before the message. It is empty if nothing is new.
        self.context = _UNAVAILABLE
        since = mindfile.find_cursor(filter(self.owns, contexts))
        #: The cursors of the contexts that are up to date. A run with no message of its own goes on
        #: from an earlier run, so that run's context is still good.
        self._cursors = {since} if since and not self.said else set()
        kind = (memory.agent, memory.person is OWNER, memory.channel is None)
        self.guidance, self.schemas = _last_offered.get(kind, ("", []))
        with self._using_storage():
            turn = memory.turn("\n".join(self.said) or None, since=since, defer=True, **options)
            self.guidance, self.schemas = turn.context.guidance, turn.tools.schemas()
            self.turn, self.context = turn, self._signed(turn.context)
            _last_offered[kind] = self.guidance, self.schemas
            announce(turn)
        self.notice(called, built_in)
        if has_history and since is None:
            self.compacting()

    @property
    def names(self) -> frozenset[str]:
        """The names of the memory tools that this run offers."""
        return frozenset(schema["name"] for schema in self.schemas)

    def owns(self, context: str) -> bool:
        """Return whether a context of the history may be sent to this run's model."""
        mark = MARK.search(context)
        return mark is None or self.reader.startswith(mark[1])

    def accept(self, said: Iterable[str] | None = None) -> None:
        """Record the message. A second call does nothing.

        `said` is what the guardrails left of it, if they may have changed it.
        """
        if self._is_accepted:
            return
        if said is not None:
            self.said = _distinct(said)
        if self.turn and self.said:
            with self._using_storage():
                self.turn.accept(*self.said)
        self._is_accepted = True

    def check_tools(self, host_tools: Iterable[object], elsewhere: Iterable[str] = ()) -> None:
        """Refuse a tool of the host's that has the name of a memory tool.

        The first call also warns of a misspelt name in `untrusted`.

        Args:
            host_tools: The names of this agent's own tools.
            elsewhere: The names of the tools of other agents in the run.
        """
        names = {name for name in host_tools if isinstance(name, str)}
        # With storage down, the schemas are only those of an earlier run, so a clash with them
        # drops our tool and does not end the run.
        if self.turn is None:
            self.schemas = [schema for schema in self.schemas if schema["name"] not in names]
        # If two tools had one name, a call could reach the wrong one.
        if clashes := sorted(self.names & names):
            raise InvalidInputError(
                f"The agent already has tools named {', '.join(clashes)}. Rename them, or leave "
                "out mindfile's with ws.agent(..., tools=[...]) or the setting deny."
            )
        if self._host_tools is None:
            self._adapter.trust.warn_of_misspelling(names := names.union(elsewhere))
        self._host_tools = names.union(self._host_tools or ())

    def notice(self, called: Iterable[str], built_in: Container[str] = ()) -> None:
        """Mark the turn if any of these tools brings content from outside. Do it before they run.

        `built_in` names the framework's own tools that read nothing from outside.
        """
        for name in called:
            if name not in built_in:
                self._called.add(name)
            elif self._adapter.trust.is_outside(name, is_built_in=True):
                self.mark_outside()
        if self._has_called_outside():
            self.mark_outside()

    def _has_called_outside(self) -> bool:
        """Return whether any tool that was called so far brings content from outside.

        Earlier calls are judged again each time. A call to `recall` looks harmless when the run
        begins, but `check_tools` may then show that the host has its own tool of that name.
        """
        trust = self._adapter.trust
        return any(
            trust.is_outside(name, is_built_in=self._is_built_in(name))
            for name in self._called.copy()
        )

    def _is_built_in(self, name: str) -> bool:
        return name in self.names or (name in _HARMLESS and name not in (self._host_tools or ()))

    def mark_outside(self) -> None:
        """Label the turn as one that has seen content from outside."""
        if self.turn and not self._is_marked:
            with self._using_storage():
                self.turn.mark_outside()
                self._is_marked = True

    def is_outside(self) -> bool:
        """Return whether the run has seen content from outside, even if storage is down."""
        if self.turn:
            with self._using_storage():
                return self.turn.outside
        return self._is_marked or self._has_called_outside()

    def pass_label_to(self, response_id: str | None) -> None:
        """Keep the run's label under the id of a response, if the provider keeps the history.

        The next run then knows only this id. The label is stored as that of an empty conversation,
        so that another process finds it.
        """
        if self.turn and response_id and self.is_outside():
            with self._using_storage(), suppress(ReadOnlyError):
                self.turn.memory.conversation(response_id).mark_outside()

    def take_label_from(self, response_id: object) -> None:
        """Label the run if it goes on from a response that `pass_label_to` has labelled."""
        if self.turn and response_id and isinstance(response_id, str):
            with self._using_storage():
                if self.turn.memory.conversation(response_id).outside:
                    self.mark_outside()

    def restore(self, contexts: Iterable[str]) -> str:
        """Return the full context if the model has lost any of it, or else an empty string.

        `contexts` are those that are left in the history after it was trimmed or summarised.
        """
        if self.turn is None or mindfile.find_cursor(filter(self.owns, contexts)) in self._cursors:
            return ""
        self.compacting()
        with self._using_storage():
            return self._signed(context_in(self.turn, "\n".join(self.said) or None, self.options))
        return ""

    def compacting(self) -> None:
        """Report that the history is being compacted or cut. Reporting it twice is harmless.

        An incognito run reports nothing, because the report is stored and may start learning.
        """
        if self.turn and not self.turn.incognito:
            _log.debug("The history of %r is cut, in %r.", self.memory, self.turn)
            self.memory.before_compaction(self.turn.conversation)

    def lend_model(self, model: Callable[[str], object]) -> None:
        """Lend the run's own model, as a plain call with no tools and no history.

        Where the workspace has none, it is asked whether the person wants a note forgotten.
        """
        if self.turn:
            self.turn.lend_model(model)

    def call(self, name: str, arguments: Mapping[str, Any] | str | None) -> mindfile.ToolResult:
        """Run one of mindfile's tools."""
        if self.turn is None:
            return mindfile.ToolResult(UNREACHABLE, is_error=True)
        return self.turn.tools.call(name, arguments)

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Wrap a tool of the host's, so that it sees the turn and any run it begins is a child."""
        token = tool_scope.set(scope := ToolScope(self._adapter, self.turn))
        try:
            yield
        finally:
            scope.is_open = False
            tool_scope.reset(token)

    def show(self, text: str) -> None:
        """Note that a piece of a response was streamed to the person."""
        self._shown.append(text)

    def next_response(self) -> None:
        """Drop what was streamed so far. It led up to a tool call, and is not the answer."""
        self._shown.clear()

    def reply(self, text: str, *, finished: bool = True) -> None:
        """Record the answer, unless it is blank or the guardrails never passed the message."""
        self._shown.clear()
        if self.turn and self._is_accepted and text.strip():
            with self._using_storage():
                self.turn.reply(text, finished=finished)

    def break_off(self) -> str:
        """Record what the person saw of an answer that was not finished, and return it."""
        seen = "".join(self._shown)
        self.reply(seen, finished=False)
        return seen

    def _signed(self, context: mindfile.Context) -> str:
        """Count a context as up to date, and return its text with the mark of this reader."""
        self._cursors.add(context.cursor)
        return context.text and f"{context.text}(For reader {self.reader[:8]}.)"

    @contextmanager
    def _using_storage(self) -> Iterator[None]:
        """Around a use of storage, log its failure and go on, if the host has asked for that."""
        try:
            yield
        except StorageError as error:
            if self._adapter.on_storage_error == "raise":
                raise
            _log.error("The run goes on without memory: %s", error)


def context_in(
    turn: Turn, message: str | None, options: TurnOptions, since: str | None = None
) -> mindfile.Context:
    """Build another context for a turn that is under way, with the options that it began with."""
    chosen: Any = {name: options.get(name) for name in ("speaker", "budget", "count_tokens")}
    return turn.memory.context(message, conversation=turn.conversation, since=since, **chosen)


async def even_if_cancelled(work: Callable[[], object]) -> None:
    """Clean up on a thread, although a server cancels every `await` once its client has left."""
    import asyncio  # Claude Code's hook loads this module, and must start quickly.

    await asyncio.shield(in_thread(work))


def conversation_under(conversation: str | None) -> str | None:
    """Name the conversation of a sub-agent that has none, to keep it out of the person's."""
    return conversation and f"{conversation}/subagents"


def _distinct(said: Iterable[str]) -> list[str]:
    """Drop blanks and repeats: a history may hold a failed run's message before its retry."""
    return [text for text, _ in groupby(said) if text.strip()]


def with_guidance(instructions: str | None, guidance: str) -> str:
    """Return the host's system text with mindfile's guidance after it."""
    return "\n\n".join(filter(None, (instructions, guidance)))


def output_text(output: object) -> str:
    """Return a run's result as the text of a message.

    A structured result becomes JSON, in which a file's bytes are replaced by their number. A
    Pydantic model is written as Pydantic writes it, with no spaces.
    """
    if output is None or isinstance(output, str):
        return output or ""
    separators = (",", ":") if hasattr(output, "model_dump") else None
    return json.dumps(
        output, default=_as_json, ensure_ascii=False, skipkeys=True, separators=separators
    )


def _as_json(value: object) -> object:
    """Convert a value that `json` does not know into one that it does.

    Containers are opened one level at a time, so that any bytes inside come back here.
    """
    import pydantic_core  # Each framework that has structured results depends on it.

    if isinstance(value, bytes | bytearray):
        return f"({len(value)} bytes)"
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {one.name: getattr(value, one.name) for one in dataclasses.fields(value)}
    if isinstance(value, set | frozenset):
        return list(value)
    return pydantic_core.to_jsonable_python(value, bytes_mode="base64", fallback=str)
