"""Memory as a Pydantic AI capability."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import Any, TypeVar

from mindfile import NotFoundError, in_thread

from ._options import MemorySource, OnStorageError, OptionsSource, needs_extra
from ._runs import Adapter, Run, even_if_cancelled, output_text

with needs_extra("pydantic-ai"):
    from pydantic_ai import (
        AgentRunResult,
        BinaryContent,
        DeferredToolRequests,
        FunctionToolset,
        ModelAPIError,
        RunContext,
        Tool,
        ToolFailed,
    )
    from pydantic_ai.capabilities import (
        AbstractCapability,
        CapabilityOrdering,
        CombinedCapability,
        CompactionRequest,
        WrapToolExecuteHandler,
    )
    from pydantic_ai.direct import model_request
    from pydantic_ai.messages import (
        BaseToolCallPart,
        DataCapabilityPart,
        ModelMessage,
        ModelRequest,
        ModelResponse,
        OperatorSource,
        TextContent,
        UserPromptPart,
        post_compaction_window,
    )
    from pydantic_ai.models import Model, ModelRequestContext
    from pydantic_ai.result import StreamedRunResult

__all__ = ["Mindfile", "turn_id"]

_Deps = TypeVar("_Deps")
_Message = TypeVar("_Message", bound=ModelMessage)
_TURN_KEY = "mindfile_turn"
_BUILT_IN_KINDS = ("output", "tool-search", "capability-load")


@dataclass(kw_only=True)
class ContextPart(DataCapabilityPart[str], namespace="mindfile", name="context", tag="mindfile"):
    """A turn's context, as the history keeps it."""


@dataclass
class _Begun:
    run: Run
    #: The person's new messages as they came. None before the first request.
    asked: list[UserPromptPart] | None = None
    #: Their texts as other capabilities left them. None until the model is about to get them.
    passed: list[str] | None = None
    #: Whether a capability stopped the latest request, as a guardrail beside the model does.
    is_blocked: bool = False
    model_error: Exception | None = None
    #: The run's own list. The context that `wrap_run` gets does not have it.
    history: list[ModelMessage] = field(default_factory=list)

    def accept(self) -> None:
        if self.passed is not None and not self.is_blocked:
            self.run.accept(self.passed)

    def break_off(self) -> None:
        self.accept()
        self.run.reply(_unfinished_text(self.history), finished=False)


@dataclass
class Mindfile(AbstractCapability[_Deps]):
    """Adds context and the memory tools to each run, and records its messages as one turn."""

    #: A handle, or a function that picks one from the `RunContext`, say by `ctx.deps`.
    memory: MemorySource[RunContext[_Deps]]
    _: KW_ONLY
    #: Your tools that bring in nothing from outside, or "*" for all. A call to any other tool marks
    #: the turn as outside.
    trusted: Iterable[str] = ()
    #: In place of `trusted`, the only tools that mark the turn.
    untrusted: Iterable[str] | None = None
    #: The options of each turn, or a function that gives them from the `RunContext`.
    turn_options: OptionsSource[RunContext[_Deps]] = None
    #: "continue" answers without memory when storage is down.
    on_storage_error: OnStorageError = "raise"
    id: str | None = "mindfile"
    _begun: _Begun | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self._adapter = Adapter(
            self.memory, self.trusted, self.untrusted, self.turn_options, self.on_storage_error
        )

    @classmethod
    def get_serialization_name(cls) -> None:
        """A handle cannot be written in an agent's spec."""

    def get_ordering(self) -> CapabilityOrdering:
        """Around guardrails, so that it records the answer as they leave it."""
        return CapabilityOrdering(position="outermost")

    async def for_run(self, ctx: RunContext[_Deps]) -> AbstractCapability[_Deps]:
        bound = copy(self)
        bound._begun = _Begun(await in_thread(self._begin, ctx))
        # Pydantic AI refuses two positions inside one wrapper, such as that of `prefix_tools`.
        listed = getattr(ctx.agent and ctx.agent.root_capability, "capabilities", ())
        is_listed = any(capability is self for capability in listed)
        ordering = CapabilityOrdering(position="innermost" if is_listed else None)
        return CombinedCapability([bound, _Restorer(bound._begun, ordering)])

    def get_instructions(self) -> str | None:
        return (self._begun.run.guidance or None) if self._begun else None

    def get_toolset(self) -> FunctionToolset[_Deps] | None:
        if self._begun is None:
            return None
        run = self._begun.run
        return FunctionToolset([_tool(run, schema) for schema in run.schemas], id=self.id)

    async def wrap_run(
        self, ctx: RunContext[_Deps], *, handler: Callable[[], Awaitable[AgentRunResult[Any]]]
    ) -> AgentRunResult[Any]:
        assert self._begun
        try:
            result = await handler()
        except (ModelAPIError, OSError, asyncio.CancelledError):
            await even_if_cancelled(self._begun.break_off)
            raise
        except Exception:  # it may be a guardrail's, which blocks the answer
            await even_if_cancelled(self._begun.accept)
            raise
        if _unfinished_text(self._begun.history):
            await in_thread(self._begun.break_off)
        elif not isinstance(result.output, DeferredToolRequests):
            await in_thread(self._begun.run.reply, _answer(result))
        return result

    async def wrap_model_request(
        self,
        ctx: RunContext[_Deps],
        *,
        request_context: ModelRequestContext,
        handler: Callable[[ModelRequestContext], Awaitable[ModelResponse]],
    ) -> ModelResponse:
        assert self._begun
        self._begun.history, self._begun.is_blocked = ctx.messages, False
        try:
            response = await handler(request_context)
        except Exception as error:
            self._begun.is_blocked = error is not self._begun.model_error
            raise
        await in_thread(self._begun.accept)
        return response

    async def on_model_request_error(
        self, ctx: RunContext[_Deps], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        assert self._begun
        self._begun.model_error = error
        raise error

    async def process_history(
        self, ctx: RunContext[_Deps], messages: list[ModelMessage]
    ) -> list[ModelMessage]:
        """The history carries the turn's id, for `turn_id` and for a run that is resumed."""
        return [*messages[:-1], self._stamped(messages[-1])]

    async def before_model_request(
        self, ctx: RunContext[_Deps], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        assert self._begun
        if self._begun.asked is None:
            self._begun.asked = _prompts(request_context.messages)[-len(self._begun.run.said) :]
            if context := self._begun.run.context:
                ctx.enqueue(_part(context), placement="before_prompt")
        return request_context

    async def prepare_model_request(
        self, ctx: RunContext[_Deps], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Reads the message as history processors left it, and drops other agents' contexts."""
        assert self._begun
        begun, messages = self._begun, request_context.messages
        parameters = request_context.model_request_parameters
        own = {tool.name for tool in parameters.function_tools} - begun.run.names
        begun.run.check_tools(own, (tool.kind for tool in parameters.native_tools))
        begun.run.lend_model(partial(_ask, request_context.model))
        if begun.passed is None:
            begun.passed = _passed(begun.asked or [], messages)
            previous = (request_context.model_settings or {}).get("openai_previous_response_id")
            await in_thread(begun.run.take_label_from, previous)
        return replace(request_context, messages=[_for_reader(one, begun.run) for one in messages])

    async def compact_history(self, ctx: RunContext[_Deps], request: CompactionRequest) -> None:
        """Another capability does the work, and is sure to keep only the last request."""
        assert self._begun
        await in_thread(self._begun.run.compacting)
        await _restore(self._begun.run, ctx, request.messages, request.messages[-1:])

    async def after_model_request(
        self,
        ctx: RunContext[_Deps],
        *,
        request_context: ModelRequestContext,
        response: ModelResponse,
    ) -> ModelResponse:
        assert self._begun
        await in_thread(self._begun.run.notice, _called([response]), _built_in([response]))
        return self._stamped(response)  # a history processor may have made the request anew

    async def wrap_tool_execute(
        self, ctx: RunContext[_Deps], *, args: Any, handler: WrapToolExecuteHandler, **call: Any
    ) -> Any:
        assert self._begun
        with self._begun.run.calling():
            return await handler(args)

    async def after_run(
        self, ctx: RunContext[_Deps], *, result: AgentRunResult[Any]
    ) -> AgentRunResult[Any]:
        assert self._begun
        responses = (m for m in reversed(self._begun.history) if isinstance(m, ModelResponse))
        last = next(responses, None)
        # With OpenAI's Responses API, the next run may be given only this id and no history.
        if last and (last.provider_response_id or "").startswith("resp_"):
            await in_thread(self._begun.run.pass_label_to, last.provider_response_id)
        return result

    def _begin(self, ctx: RunContext[_Deps]) -> Run:
        history = list(ctx.messages)
        # A chat interface sends the person's messages as the end of the history.
        prompts = [ctx.prompt] if ctx.prompt is not None else [p.content for p in _prompts(history)]
        resume = None if prompts else _last_turn(history)
        return Run(
            self._adapter,
            self._adapter.memory_for(ctx),
            self._adapter.options_for(ctx, {"conversation": ctx.conversation_id, "resume": resume}),
            [_text(prompt) for prompt in prompts],
            contexts=_contexts(post_compaction_window(history)),
            called=_called(history),
            built_in=_built_in(history),
            has_history=any(isinstance(message, ModelResponse) for message in history),
        )

    def _stamped(self, message: _Message) -> _Message:
        assert self._begun
        if (turn := self._begun.run.turn) is None:
            return message
        return replace(message, metadata={**(message.metadata or {}), _TURN_KEY: turn.id})


@dataclass
class _Restorer(AbstractCapability[Any]):
    """Comes after every other capability, and sends the briefing again if they have trimmed it."""

    begun: _Begun
    ordering: CapabilityOrdering

    def get_ordering(self) -> CapabilityOrdering:
        return self.ordering

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        messages = request_context.messages
        if self.begun.passed is not None:  # else a `Mindfile` of the run's replaced the agent's
            await _restore(self.begun.run, ctx, messages, post_compaction_window(messages))
        return request_context


async def _restore(
    run: Run, ctx: RunContext[Any], sent: list[ModelMessage], window: list[ModelMessage]
) -> None:
    """If the window lacks the briefing, put it in the request that is sent and the one kept."""
    if context := await in_thread(run.restore, _contexts(window)):
        for messages in [sent] if sent is ctx.messages else [sent, ctx.messages]:
            if isinstance(last := messages[-1], ModelRequest):
                messages[-1] = _holding(last, context)


def turn_id(result: AgentRunResult[Any] | StreamedRunResult[Any, Any]) -> str:
    """What `journal.undo` takes to undo all that a run wrote."""
    if found := _last_turn(result.all_messages()):
        return found
    raise NotFoundError(
        "This run had no memory: storage was down, or the agent has no Mindfile(...) among its "
        "capabilities."
    )


def _last_turn(messages: Sequence[ModelMessage]) -> str | None:
    for message in reversed(messages):
        if message.run_id != messages[-1].run_id:
            break
        if isinstance(found := (message.metadata or {}).get(_TURN_KEY), str):
            return found
    return None


def _tool(run: Run, schema: dict[str, Any]) -> Tool[Any]:
    async def call(**arguments: Any) -> str:
        result = await in_thread(run.call, schema["name"], arguments)
        if result.is_error:
            raise ToolFailed(result.text)  # a second ModelRetry in a row would end the run
        return result.text

    return Tool.from_schema(call, schema["name"], schema["description"], schema["parameters"])


async def _ask(model: Model, prompt: str) -> str | None:
    return (await model_request(model, [ModelRequest.user_text_prompt(prompt)])).text


def _part(context: str) -> ContextPart:
    return ContextPart(content=context, source=OperatorSource())


def _holding(request: ModelRequest, context: str) -> ModelRequest:
    """With this context before the prompt, in place of any that it had."""
    parts = [part for part in request.parts if not isinstance(part, ContextPart)]
    at = next((n for n, part in enumerate(parts) if isinstance(part, UserPromptPart)), len(parts))
    return replace(request, parts=[*parts[:at], _part(context), *parts[at:]])


def _for_reader(message: ModelMessage, run: Run) -> ModelMessage:
    """The message without the contexts that were meant for other agents."""
    if isinstance(message, ModelResponse) or all(map(run.owns, _contexts([message]))):
        return message
    parts = [p for p in message.parts if not isinstance(p, ContextPart) or run.owns(p.content)]
    return replace(message, parts=parts)


def _prompts(messages: Sequence[ModelMessage]) -> list[UserPromptPart]:
    """The prompts that the model has yet to answer."""
    requests = list(takewhile(lambda m: isinstance(m, ModelRequest), reversed(messages)))
    return [p for m in reversed(requests) for p in m.parts if isinstance(p, UserPromptPart)]


def _passed(asked: list[UserPromptPart], messages: list[ModelMessage]) -> list[str]:
    """The person's texts as they are now: a capability may have edited or added prompts."""
    times = {part.timestamp for part in asked}
    parts = [part for part in _prompts(messages) if part.timestamp in times]
    return [_text(part.content) for part in parts or _prompts(messages[-1:])[: len(asked)]]


def _text(prompt: str | Sequence[object]) -> str:
    pieces = [prompt] if isinstance(prompt, str) else prompt
    texts = (piece.content if isinstance(piece, TextContent) else piece for piece in pieces)
    return "\n".join(text for text in texts if isinstance(text, str))


def _answer(result: AgentRunResult[Any]) -> str:
    if isinstance(result.output, BinaryContent):
        return f"{result.response.text or ''}\n(A file of type {result.output.media_type}.)".strip()
    return output_text(result.output)


def _unfinished_text(messages: Sequence[ModelMessage]) -> str:
    last = messages[-1] if messages else None
    if isinstance(last, ModelResponse) and last.state != "complete":
        return last.text or ""
    return ""


def _contexts(messages: Iterable[ModelMessage]) -> list[str]:
    return [p.content for message in messages for p in message.parts if isinstance(p, ContextPart)]


def _called(messages: Iterable[ModelMessage]) -> Iterator[str]:
    return (p.tool_name for m in messages for p in m.parts if isinstance(p, BaseToolCallPart))


def _built_in(messages: Iterable[ModelMessage]) -> set[str]:
    """The names of the called tools that are Pydantic AI's own, such as that of an output type."""
    calls = (p for m in messages for p in m.parts if isinstance(p, BaseToolCallPart))
    return {call.tool_name for call in calls if call.tool_kind in _BUILT_IN_KINDS}
