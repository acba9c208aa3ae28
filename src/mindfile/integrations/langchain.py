"""Memory as middleware for LangChain's `create_agent`, which runs on LangGraph."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields
from functools import partial
from typing import Annotated, Any, NotRequired

from mindfile import Turn, in_thread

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

    from ._langchain_graph import showing, when_graph_ends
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


class _State(AgentState[Any]):
    #: What `journal.undo` takes to undo all that the run wrote. None if it had no memory.
    mindfile_turn: NotRequired[Annotated[str | None, OmitFromInput]]
    #: Never in a checkpoint. After an interrupt, it is made again from the turn's id.
    mindfile_run: NotRequired[Annotated[Any, UntrackedValue, PrivateStateAttr]]


class _Begun(str):
    """The live run, as the graph's state holds it.

    A stream hands the state to the host, which may copy it or send it on. So this is a string, the
    turn's id, and any copy of it is a plain string without the run.
    """

    run: Run
    #: The ids of the person's new messages.
    asked: list[str | None]

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


class MindfileMiddleware(AgentMiddleware[_State, Any, Any]):
    """Adds context and the memory tools to each run, and records its messages as one turn.

    The conversation is the run's `thread_id`, and the result's `mindfile_turn` is the turn's id.
    """

    state_schema = _State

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
            messages[at] = holding(messages[at], begun.run, begun.run.context)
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
        run.lend_model(partial(_ask, request.model))
        with showing(run) as is_streamed:
            try:
                response = handler(request)
            except BaseException:
                run.break_off()
                raise
        self._notice(run, request, response, is_streamed)
        return ExtendedModelResponse(response, command) if command else response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> _Response:
        run, request, command = await in_thread(self._prepare, request)
        run.lend_model(partial(_aask, request.model))
        with showing(run) as is_streamed:
            try:
                response = await handler(request)
                await in_thread(self._notice, run, request, response, is_streamed)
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
        memory = self._adapter.memory_for(runtime)
        reader = reader_of(memory)
        new = [] if resume and is_answered(messages) else asked(messages, reader)
        defaults: TurnOptions = {
            "conversation": _conversation(),
            "resume": resume or turn_under_way(messages),
        }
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
        begun = _Begun(run.turn.id if run.turn else "")
        begun.run, begun.asked = run, [message.id for message in new]
        return begun

    def _begun(self, state: Any) -> _Begun:
        if isinstance(begun := state.get("mindfile_run"), _Begun):
            return begun
        return self._begin(state["messages"], get_runtime(), state.get("mindfile_turn"))

    def _called(self, messages: Iterable[object]) -> set[str]:
        """The tools called. A subagent's calls cannot be seen, so it counts as untrusted."""
        called = set(tools_called(messages))
        return called | self._adapter.trust.untrusted if _SUBAGENT_TOOL in called else called

    def _notice(
        self, run: Run, request: BriefedRequest, response: ModelResponse[Any], is_streamed: bool
    ) -> None:
        """Label the turn by the tools that the response calls, and note in it what we learned."""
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
        elif is_streamed:
            when_graph_ends(partial(_record_if_dropped, run))

    def _prepare(
        self, request: ModelRequest[Any]
    ) -> tuple[Run, BriefedRequest, Command[Any] | None]:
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
            tools=[*request.tools, *(_Tool.of(run, schema) for schema in run.schemas)],
        )
        given = {one.name: getattr(request, one.name) for one in fields(ModelRequest)}
        briefed = BriefedRequest(briefing=Briefing(contexts_in(messages, run.reader)), **given)
        return run, briefed, Command(update=update) if update else None

    @contextmanager
    def _calling(self, run: Run, request: ToolCallRequest) -> Iterator[ToolCallRequest]:
        """Supply a memory tool for its call. The graph lacks them, as they vary by audience."""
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


def _ask(model: BaseChatModel, prompt: str) -> str:
    """The tag keeps the answer out of the stream that the person reads."""
    return str(model.invoke(prompt, {"tags": [TAG_NOSTREAM]}).text)


async def _aask(model: BaseChatModel, prompt: str) -> str:
    return str((await model.ainvoke(prompt, {"tags": [TAG_NOSTREAM]})).text)


def _is_local(tool: object) -> bool:
    return str(field(field(tool, "func"), "__module__")).startswith(_LOCAL_TOOLS)


def _noting(message: BaseMessage, learned: dict[str, bool]) -> BaseMessage:
    if not learned or not isinstance(message, AIMessage):
        return message
    return message.model_copy(update={"response_metadata": message.response_metadata | learned})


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
