"""Memory as middleware for LangChain's `create_agent`, which runs on LangGraph.

`before_agent` begins the turn and stores its context in the person's message. `wrap_model_call`
adds the contexts, the guidance and the memory tools to each request, and looks at which tools the
response calls. `wrap_tool_call` tells a tool which turn it belongs to.

Two things are hidden from middleware. Another middleware's `after_agent` may still replace or block
the answer after ours has run, and no middleware runs at all once the reader of a stream has left.
LangChain's callbacks do see both, so they record the answer. They are added only to the one run
that needs them, and other chains in the process are not affected.
"""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from typing import Annotated, Any, NotRequired

from mindfile import ToolResult, Turn, in_thread

from ._messages import field, reader_of, tool_name
from ._options import MemorySource, OnStorageError, OptionsSource, TurnOptions, needs_extra
from ._runs import Adapter, Run, conversation_under, current_turn, even_if_cancelled, output_text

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
    from langchain_core.callbacks import AsyncParentRunManager, BaseCallbackHandler
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import (
        AIMessage,
        AnyMessage,
        BaseMessage,
        HumanMessage,
        SystemMessage,
        ToolMessage,
    )
    from langchain_core.tools import BaseTool, ToolException
    from langgraph.channels import UntrackedValue
    from langgraph.config import get_config
    from langgraph.constants import TAG_NOSTREAM
    from langgraph.runtime import Runtime, get_runtime
    from langgraph.types import Command
    from pydantic import PrivateAttr

    from ._langchain_messages import (
        OUTSIDE,
        TRIMMED,
        BriefedRequest,
        Briefing,
        answer_in,
        asked,
        contexts_in,
        holding,
        is_answered,
        replacing,
        text_in,
        tools_called,
        turn_under_way,
        unfolded,
        with_ids,
    )

__all__ = ["MindfileMiddleware"]

#: The tool by which deepagents starts a subagent.
_SUBAGENT_TOOL = "task"
#: The modules whose tools work only on the agent's own files, shell, plan and history.
_LOCAL_TOOLS = (
    "deepagents.middleware.filesystem",
    "deepagents.middleware.summarization",
    "langchain.agents.middleware.",
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_Response = ModelResponse[Any] | ExtendedModelResponse[Any]
_ToolAnswer = ToolMessage | Command[Any]


class _MemoryState(AgentState[Any]):
    """What the middleware adds to the graph's state."""

    #: What `journal.undo` takes to undo all that the run wrote. None if it had no memory.
    mindfile_turn: NotRequired[Annotated[str | None, OmitFromInput]]
    #: Never in a checkpoint. After an interrupt, it is made again from the turn's id.
    mindfile_run: NotRequired[Annotated[Any, UntrackedValue, PrivateStateAttr]]


class _LiveRun(str):
    """The run that is under way, as the graph's state holds it.

    A stream hands the state to the host, which may copy it or send it on as JSON. So this is a
    string, the turn's id, with the run as an attribute. Any copy is a plain string without the run.
    """

    run: Run
    #: The ids of the person's new messages.
    asked: list[str | None]

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


class MindfileMiddleware(AgentMiddleware[_MemoryState, Any, Any]):
    """Adds context and the memory tools to each run, and records its messages as one turn.

    The conversation is the run's `thread_id`, and the result's `mindfile_turn` is the turn's id.
    """

    state_schema = _MemoryState

    def __init__(
        self,
        memory: MemorySource[Runtime[Any]],
        *,
        trusted: Iterable[str] = (),
        untrusted: Iterable[str] | None = None,
        turn_options: OptionsSource[Runtime[Any]] = None,
        on_storage_error: OnStorageError = "raise",
    ) -> None:
        """One middleware serves every run.

        Args:
            memory: A handle, or a function that picks one, say by `runtime.context`.
            trusted: Your tools that bring in nothing from outside, or "*" for all. A call to any
                other tool marks the turn as outside.
            untrusted: In place of `trusted`, the only tools that mark the turn.
            turn_options: The options of each turn, or a function that gives them from the runtime.
            on_storage_error: "continue" answers without memory when storage is down.
        """
        self._adapter = Adapter(memory, trusted, untrusted, turn_options, on_storage_error)
        self.memory = self._adapter.memory

    @property
    def turn(self) -> Turn | None:
        """Inside a tool, the turn of the run that called it. Anywhere else, None.

        It is also None if that run is a sub-agent's that has another middleware.
        """
        return self._adapter.turn_in_tool()

    def before_agent(self, state: _MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        messages = with_ids(state["messages"])
        begun = self._begin(messages, runtime, None)
        if messages:
            at = [m.id for m in messages].index(begun.asked[-1]) if begun.asked else -1
            messages[at] = holding(messages[at], begun.run, begun.run.context)
        turn = begun.run.turn
        return {
            "mindfile_run": begun,
            "mindfile_turn": turn.id if turn else None,
            "messages": replacing(state["messages"], messages),
        }

    async def abefore_agent(self, state: _MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        return await in_thread(self.before_agent, state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> _Response:
        run, request, command = self._prepare(request)
        run.lend_model(partial(_ask, request.model))
        with _showing(run):
            try:
                response = handler(request)
            except BaseException:
                run.break_off()
                raise
        self._notice(run, request, response)
        return ExtendedModelResponse(response, command) if command else response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> _Response:
        run, request, command = await in_thread(self._prepare, request)
        run.lend_model(partial(_aask, request.model))
        with _showing(run):
            try:
                response = await handler(request)
                await in_thread(self._notice, run, request, response)
            except BaseException:
                await even_if_cancelled(run.break_off)
                raise
        return ExtendedModelResponse(response, command) if command else response

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolAnswer]
    ) -> _ToolAnswer:
        run = self._begun(request.state).run
        with run.calling():
            return handler(_routed(request, run))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolAnswer]]
    ) -> _ToolAnswer:
        begun = await in_thread(self._begun, request.state)
        with begun.run.calling():
            return await handler(_routed(request, begun.run))

    def after_agent(self, state: _MemoryState, runtime: Runtime[Any]) -> None:
        record = partial(_record_answer, self._begun(state).run, state)
        if not _when_graph_ends(record):
            record(state)

    async def aafter_agent(self, state: _MemoryState, runtime: Runtime[Any]) -> None:
        await in_thread(self.after_agent, state, runtime)

    def _begin(
        self, messages: list[AnyMessage], runtime: Runtime[Any], resume: str | None
    ) -> _LiveRun:
        """Begin a run on these messages. `resume` is the id of a turn that was interrupted."""
        memory = self._adapter.memory_for(runtime)
        reader = reader_of(memory)
        new = [] if resume and is_answered(messages) else asked(messages, reader)
        defaults: TurnOptions = {
            "conversation": _conversation(),
            "resume": resume or turn_under_way(messages),
        }
        # LangGraph makes up a new UUID for each attempt, so only another id can identify a retry.
        if new and new[-1].id and not _UUID.fullmatch(new[-1].id):
            defaults["message_id"] = _message_id(new[-1])
        # The run that made a response has judged its calls, and it knew which tools were which.
        judged = [message for message in messages if OUTSIDE in message.response_metadata]
        run = Run(
            self._adapter,
            memory,
            self._adapter.options_for(runtime, defaults),
            [text_in(message) for message in new],
            contexts=contexts_in(messages, reader),
            called=self._called(one for one in messages if OUTSIDE not in one.response_metadata),
            has_history=any(message.type == "ai" for message in messages),
        )
        run.notice(called := self._called(judged), built_in=called)
        if any(message.response_metadata[OUTSIDE] for message in judged):
            run.mark_outside()
        begun = _LiveRun(run.turn.id if run.turn else "")
        begun.run, begun.asked = run, [message.id for message in new]
        return begun

    def _begun(self, state: Any) -> _LiveRun:
        """Return the state's run. After an interrupt it has none, so begin again in that turn."""
        if isinstance(begun := state.get("mindfile_run"), _LiveRun):
            return begun
        return self._begin(state["messages"], get_runtime(), state.get("mindfile_turn"))

    def _called(self, messages: Iterable[object]) -> set[str]:
        """Return the names of the tools that the messages call.

        A subagent's calls cannot be seen, so starting one counts as calling every untrusted tool.
        """
        called = set(tools_called(messages))
        return called | self._adapter.trust.untrusted if _SUBAGENT_TOOL in called else called

    def _notice(self, run: Run, request: BriefedRequest, response: ModelResponse[Any]) -> None:
        """Label the turn by the tools that the response calls.

        The response keeps the result in its metadata, with whether the request was trimmed, so that
        later runs and other agents know of both.
        """
        built_in = {field(tool, "name") for tool in request.tools if _is_local(tool)}
        # The only calls that have their results already are those that give a structured answer.
        built_in |= {one.name for one in response.result if isinstance(one, ToolMessage)}
        run.notice(called := self._called(response.result), built_in)
        learned = {TRIMMED: True} if request.briefing.was_trimmed else {}
        if (is_outside := run.is_outside()) or called:
            learned[OUTSIDE] = is_outside
        response.result = [_noting(message, learned) for message in response.result]
        if any(getattr(message, "tool_calls", None) for message in response.result):
            run.next_response()
        else:
            _when_graph_ends(partial(_record_if_dropped, run))

    def _prepare(
        self, request: ModelRequest[Any]
    ) -> tuple[Run, BriefedRequest, Command[Any] | None]:
        """Record the person's message, and add memory to a request.

        Returns the run, the request to send, and the update of the graph's state if it needs one.
        """
        begun, messages = self._begun(request.state), list(request.messages)
        run = begun.run
        run.check_tools(t.name if isinstance(t, BaseTool) else tool_name(t) for t in request.tools)
        # Other middleware has by now passed the message, perhaps redacted or under another id.
        passed = [message for message in messages if message.id in begun.asked]
        run.accept(map(text_in, passed or asked(messages, run.reader)[-1:]))
        update: dict[str, Any] = {}
        if request.state.get("mindfile_run") is not begun:
            update["mindfile_run"] = begun
        if messages and (context := run.restore(contexts_in(messages, run.reader))):
            stored = (m for m in request.state["messages"] if m.id and m.id == messages[-1].id)
            update["messages"] = [holding(message, run, context) for message in stored]
            messages[-1] = holding(messages[-1], run, context)
        request = request.override(
            messages=list(unfolded(messages, run.reader)),
            system_message=_with_guidance(request.system_message, run.guidance),
            tools=[*request.tools, *(_LangChainTool(run, schema) for schema in run.schemas)],
        )
        given = {one.name: getattr(request, one.name) for one in fields(ModelRequest)}
        briefed = BriefedRequest(briefing=Briefing(contexts_in(messages, run.reader)), **given)
        return run, briefed, Command(update=update) if update else None


def _routed(request: ToolCallRequest, run: Run) -> ToolCallRequest:
    """Give a call to a memory tool its tool. The graph lacks them, since they vary by audience."""
    for schema in run.schemas:
        if request.tool is None and schema["name"] == request.tool_call["name"]:
            return request.override(tool=_LangChainTool(run, schema))
    return request


class _LangChainTool(BaseTool):
    """One of a run's memory tools.

    LangChain's `StructuredTool` will not do: it fails if the model passes an argument named `self`.
    """

    _call: Callable[[dict[str, Any]], ToolResult] = PrivateAttr()

    def __init__(self, run: Run, schema: dict[str, Any]) -> None:
        super().__init__(
            name=schema["name"],
            description=schema["description"],
            args_schema=schema["parameters"],
            handle_tool_error=True,
        )
        self._call = partial(run.call, schema["name"])

    def _run(self, /, **arguments: Any) -> str:
        result = self._call(arguments)
        if result.is_error:
            raise ToolException(result.text)
        return result.text

    async def _arun(self, /, **arguments: Any) -> str:
        return await in_thread(self._run, **arguments)


def _ask(model: BaseChatModel, prompt: str) -> str:
    """Ask the model one question. The tag keeps its answer out of the stream that is being read."""
    return str(model.invoke(prompt, {"tags": [TAG_NOSTREAM]}).text)


async def _aask(model: BaseChatModel, prompt: str) -> str:
    return str((await model.ainvoke(prompt, {"tags": [TAG_NOSTREAM]})).text)


def _is_local(tool: object) -> bool:
    """Return whether this is one of the framework's tools that read nothing from outside."""
    return str(field(field(tool, "func"), "__module__")).startswith(_LOCAL_TOOLS)


def _noting(message: BaseMessage, learned: dict[str, bool]) -> BaseMessage:
    """Return the message with these keys in its metadata, if it is a response of the model."""
    if not learned or not isinstance(message, AIMessage):
        return message
    return message.model_copy(update={"response_metadata": message.response_metadata | learned})


def _record_answer(run: Run, state: Mapping[str, Any], ending: object) -> None:
    """Record the run's answer. `ending` is the graph's output, or the error that ended it.

    `state` is the graph's state as this middleware last saw it, for an output with no messages.
    """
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
    """Record what was shown if the reader left. Any other error may be a guardrail's block."""
    if isinstance(ending, GeneratorExit | asyncio.CancelledError):
        run.break_off()


def thread_id() -> str | None:
    """Return the id of the thread that the current run of a graph belongs to, if it has one."""
    thread = get_config().get("configurable", {}).get("thread_id")
    return None if thread is None else str(thread)


def _conversation() -> str | None:
    """Return the run's conversation. A subagent has its caller's thread, so it needs another."""
    thread, parent = thread_id(), current_turn()
    return conversation_under(thread) if parent and parent.conversation == thread else thread


def _message_id(message: HumanMessage) -> str:
    """Return the id under which to record a message whose id the host gave.

    A retry gets the same id, so it is recorded once. A message that was edited under its old id
    gets another.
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


class _EndHandler(BaseCallbackHandler):
    """Calls a function with the graph's output, or with the error that ended it."""

    raise_error = True

    def __init__(self, ending: Callable[[object], Any]) -> None:
        self._ending = ending

    def on_chain_end(self, outputs: object, **details: Any) -> Any:
        self._ending(outputs)

    def on_chain_error(self, error: BaseException, **details: Any) -> Any:
        self._ending(error)


class _AsyncEndHandler(_EndHandler):
    """The same on an event loop, where the run may have been cancelled."""

    async def on_chain_end(self, outputs: object, **details: Any) -> None:
        await even_if_cancelled(partial(self._ending, outputs))

    async def on_chain_error(self, error: BaseException, **details: Any) -> None:
        await self.on_chain_end(error)


class _TokenHandler(BaseCallbackHandler):
    """Tells the run about each piece of text that the model streams to the person."""

    raise_error = run_inline = ignore_chain = ignore_chat_model = True

    def __init__(self, run: Run) -> None:
        self._run = run

    def on_llm_new_token(
        self, token: object, *, chunk: Any = None, tags: list[str] | None = None, **_: Any
    ) -> None:
        if chunk is not None and TAG_NOSTREAM not in (tags or ()):
            self._run.show(chunk.text)


def _when_graph_ends(ending: Callable[[object], None]) -> bool:
    """From inside a node, have `ending` called when the graph's run ends, in place of any other.

    Returns False if that cannot be arranged. LangGraph has no public way from a node to the
    callbacks of its graph's run, so this goes through the loop that schedules the node.
    """
    try:
        call = get_config()["configurable"]["__pregel_call"]
        manager = call.keywords["schedule_task"].__self__.manager
        others = [handler for handler in manager.handlers if not isinstance(handler, _EndHandler)]
    except (LookupError, AttributeError):
        return False
    kind = _AsyncEndHandler if isinstance(manager, AsyncParentRunManager) else _EndHandler
    manager.handlers = [*others, kind(ending)]
    return True


@contextmanager
def _showing(run: Run) -> Iterator[None]:
    """Around a model call, tell the run what is streamed, if anyone reads the stream."""
    # These are the callbacks of the graph's node, and the model call inherits them.
    callbacks: Any = get_config().get("callbacks")
    run.next_response()
    if not any(hasattr(one, "tap_output_iter") for one in getattr(callbacks, "handlers", ())):
        yield
        return
    callbacks.add_handler(handler := _TokenHandler(run))
    try:
        yield
    finally:
        callbacks.remove_handler(handler)
