"""Memory as middleware for LangChain's `create_agent`, which runs on LangGraph."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NotRequired

from mindfile import Turn, in_thread

from ._current import current_turn
from ._extras import needs_extra
from ._messages import tool_name
from ._options import MemorySource, OnStorageError, OptionsSource, TurnOptions
from ._runs import Adapter, Run, conversation_under, even_if_cancelled, output_text

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState
    from langchain.agents.middleware.types import (
        ExtendedModelResponse,
        ModelRequest,
        ModelResponse,
        OmitFromInput,
        PrivateStateAttr,
        ToolCallRequest,
    )
    from langchain_core.messages import AnyMessage, HumanMessage, SystemMessage, ToolMessage
    from langchain_core.tools import BaseTool, ToolException
    from langgraph.channels import UntrackedValue
    from langgraph.config import get_config
    from langgraph.runtime import Runtime, get_runtime
    from langgraph.types import Command
    from pydantic import PrivateAttr

    from ._langchain_graph import showing, when_graph_ends
    from ._langchain_messages import (
        answer_in,
        asked,
        contexts_in,
        holding,
        replacing,
        tools_called,
        unfolded,
        with_ids,
    )

__all__ = ["MindfileMiddleware"]

#: The tool by which deepagents starts a subagent.
_SUBAGENT_TOOL = "task"
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_Response = ModelResponse[Any] | ExtendedModelResponse[Any]
_ToolAnswer = ToolMessage | Command[Any]


class _State(AgentState[Any]):
    #: What `journal.undo` takes to undo all that the run wrote. None if it had no memory.
    mindfile_turn: NotRequired[Annotated[str | None, OmitFromInput]]
    #: Never in a checkpoint. After an interrupt, it is made again from the turn's id.
    mindfile_run: NotRequired[Annotated[Any, UntrackedValue, PrivateStateAttr]]


@dataclass
class _Begun:
    run: Run
    #: The ids of the person's new messages.
    asked: list[str | None]


class MindfileMiddleware(AgentMiddleware[_State, Any, Any]):
    """Adds context and the memory tools to each run, and records its messages as one turn.

    The conversation is the run's `thread_id`, and the result's `mindfile_turn` is the turn's id.
    """

    state_schema = _State

    def __init__(
        self,
        memory: MemorySource[Runtime[Any]],
        *,
        untrusted: Iterable[str] = (),
        turn_options: OptionsSource[Runtime[Any]] = None,
        on_storage_error: OnStorageError = "raise",
    ) -> None:
        """One middleware serves every run.

        Args:
            memory: A handle, or a function that picks one, say by `runtime.context`.
            untrusted: A call to a tool of one of these names marks the turn as outside.
            turn_options: The options of each turn, or a function that gives them from the runtime.
            on_storage_error: "continue" answers without memory when storage is down.
        """
        self._adapter = Adapter(
            memory,
            untrusted=untrusted,
            turn_options=turn_options,
            on_storage_error=on_storage_error,
        )
        self.memory = self._adapter.memory
        self._in_tool = ContextVar[Run | None]("mindfile.langchain", default=None)

    @property
    def turn(self) -> Turn | None:
        """Inside a tool, the turn of the run that called it. Anywhere else, None."""
        run = self._in_tool.get()
        return run.turn if run else None

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        messages = with_ids(state["messages"])
        begun = self._begin(messages, runtime, None)
        if messages:
            at = [m.id for m in messages].index(begun.asked[-1]) if begun.asked else -1
            messages[at] = holding(messages[at], begun.run.context)
        turn = begun.run.turn
        return {
            "mindfile_run": begun,
            "mindfile_turn": turn.id if turn else None,
            "messages": replacing(state["messages"], messages),
        }

    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        return await in_thread(self.before_agent, state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> _Response:
        run, request, command = self._prepare(request)
        with showing(run) as is_streamed:
            try:
                response = handler(request)
            except BaseException:
                run.break_off()
                raise
        self._notice(run, response, is_streamed)
        return ExtendedModelResponse(response, command) if command else response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> _Response:
        run, request, command = await in_thread(self._prepare, request)
        with showing(run) as is_streamed:
            try:
                response = await handler(request)
                await in_thread(self._notice, run, response, is_streamed)
            except BaseException:
                await even_if_cancelled(run.break_off)
                raise
        return ExtendedModelResponse(response, command) if command else response

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolAnswer]
    ) -> _ToolAnswer:
        with self._calling(self._begun(request.state).run, request) as routed:
            return handler(routed)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolAnswer]]
    ) -> _ToolAnswer:
        begun = await in_thread(self._begun, request.state)
        with self._calling(begun.run, request) as routed:
            return await handler(routed)

    def after_agent(self, state: _State, runtime: Runtime[Any]) -> None:
        record = partial(_record_answer, self._begun(state).run, state)
        if not when_graph_ends(record):
            record(state)

    async def aafter_agent(self, state: _State, runtime: Runtime[Any]) -> None:
        await in_thread(self.after_agent, state, runtime)

    def _begin(
        self, messages: list[AnyMessage], runtime: Runtime[Any], resume: str | None
    ) -> _Begun:
        new = asked(messages)
        defaults: TurnOptions = {"conversation": _conversation(), "resume": resume}
        if new and new[-1].id and not _UUID.fullmatch(new[-1].id):
            defaults["message_id"] = _message_id(new[-1])
        run = self._adapter.begin(
            runtime,
            [str(message.text) for message in new],
            contexts=contexts_in(messages),
            called=self._called(messages),
            has_history=any(message.type == "ai" for message in messages),
            defer=True,
            defaults=defaults,
        )
        return _Begun(run, [message.id for message in new])

    def _begun(self, state: Any) -> _Begun:
        if isinstance(begun := state.get("mindfile_run"), _Begun):
            return begun
        return self._begin(state["messages"], get_runtime(), state.get("mindfile_turn"))

    def _called(self, messages: Iterable[object]) -> set[str]:
        """What a subagent calls is out of sight here, and may be any of the untrusted tools."""
        called = set(tools_called(messages))
        return called | self._adapter.untrusted if _SUBAGENT_TOOL in called else called

    def _notice(self, run: Run, response: ModelResponse[Any], is_streamed: bool) -> None:
        run.notice(self._called(response.result))
        if any(getattr(message, "tool_calls", None) for message in response.result):
            run.next_response()
        elif is_streamed:
            when_graph_ends(partial(_record_if_dropped, run))

    def _prepare(
        self, request: ModelRequest[Any]
    ) -> tuple[Run, ModelRequest[Any], Command[Any] | None]:
        begun, messages = self._begun(request.state), list(request.messages)
        run = begun.run
        run.check_tools(t.name if isinstance(t, BaseTool) else tool_name(t) for t in request.tools)
        # Other middleware has by now passed the message, perhaps redacted or under another id.
        passed = [message for message in messages if message.id in begun.asked]
        run.accept(str(message.text) for message in passed or asked(messages)[-1:])
        update: dict[str, Any] = {}
        if request.state.get("mindfile_run") is not begun:
            update["mindfile_run"] = begun
        if messages and (context := run.restore(contexts_in(messages))):
            stored = (m for m in request.state["messages"] if m.id and m.id == messages[-1].id)
            update["messages"] = [holding(message, context) for message in stored]
            messages[-1] = holding(messages[-1], context)
        request = request.override(
            messages=list(unfolded(messages)),
            system_message=_with_guidance(request.system_message, run.guidance),
            tools=[*request.tools, *(_Tool.of(run, schema) for schema in run.schemas)],
        )
        return run, request, Command(update=update) if update else None

    @contextmanager
    def _calling(self, run: Run, request: ToolCallRequest) -> Iterator[ToolCallRequest]:
        """Which tools there are depends on the audience, so the graph does not know them."""
        for schema in run.schemas:
            if request.tool is None and schema["name"] == request.tool_call["name"]:
                request = request.override(tool=_Tool.of(run, schema))
        token = self._in_tool.set(run)
        try:
            with run.calling():
                yield request
        finally:
            self._in_tool.reset(token)


class _Tool(BaseTool):
    _call: Callable[[dict[str, Any]], Any] = PrivateAttr()

    @classmethod
    def of(cls, run: Run, schema: dict[str, Any]) -> "_Tool":
        tool = cls(
            name=schema["name"],
            description=schema["description"],
            args_schema=schema["parameters"],
            handle_tool_error=True,
        )
        tool._call = partial(run.call, schema["name"])
        return tool

    def _run(self, /, **arguments: Any) -> str:
        result = self._call(arguments)
        if result.is_error:
            raise ToolException(result.text)
        return str(result.text)

    async def _arun(self, /, **arguments: Any) -> str:
        return await in_thread(lambda: self._run(**arguments))


def _record_answer(run: Run, state: Mapping[str, Any], ending: object) -> None:
    """`ending` is the graph's output, or the error that ended it."""
    if isinstance(ending, BaseException):
        _record_if_dropped(run, ending)
        return
    if isinstance(ending, Mapping) and "messages" in ending:
        state = ending
    messages, structured = state["messages"], state.get("structured_response")
    if structured is not None and messages and isinstance(messages[-1], ToolMessage):
        run.reply(output_text(structured))
    else:
        run.reply(answer_in(messages) or output_text(structured))


def _record_if_dropped(run: Run, ending: object) -> None:
    """Any other error may be a guardrail's, which blocks the answer."""
    if isinstance(ending, GeneratorExit | asyncio.CancelledError):
        run.break_off()


def _conversation() -> str | None:
    """A subagent inherits its caller's thread."""
    thread = get_config().get("configurable", {}).get("thread_id")
    conversation = None if thread is None else str(thread)
    parent = current_turn()
    is_inherited = parent is not None and parent.conversation == conversation
    return conversation_under(conversation) if is_inherited else conversation


def _message_id(message: HumanMessage) -> str:
    """For an id that the host gave. LangGraph makes up a new UUID for each attempt.

    A retry has the same one. A message that was edited under its old id has another.
    """
    return hashlib.sha256(ascii((message.id, message.text)).encode()).hexdigest()[:20]


def _with_guidance(system: SystemMessage | None, guidance: str) -> SystemMessage | None:
    if not guidance:
        return system
    if system is None or not system.content:
        return SystemMessage(guidance)
    if isinstance(system.content, str):
        return system.model_copy(update={"content": f"{system.content}\n\n{guidance}"})
    block = {"type": "text", "text": f"\n\n{guidance}"}
    return system.model_copy(update={"content": [*system.content, block]})
