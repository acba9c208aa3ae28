"""Memory as a Pydantic AI capability.

For each run, `Mindfile.for_run` begins a turn and returns two capabilities. The first is a copy of
the `Mindfile` that wraps all others, so that it records the message and the answer as guardrails
leave them. The second comes after all others, and sends the briefing again if they have trimmed it.
A turn's context is a part of the request, so it stays in the history that the host stores.
"""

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
class _Progress:
    """One run, and how far its message has got on the way past the guardrails."""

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
        """Record the person's message, if it has reached the model and nothing has blocked it."""
        if self.passed is not None and not self.is_blocked:
            self.run.accept(self.passed)

    def break_off(self) -> None:
        """Record the message, and the text of a response that was not finished."""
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

    def __post_init__(self) -> None:
        #: Only the copy that `for_run` makes has this. Pydantic AI calls the hooks on that copy.
        self._progress: _Progress
        self._adapter = Adapter(
            self.memory, self.trusted, self.untrusted, self.turn_options, self.on_storage_error
        )

    @classmethod
    def get_serialization_name(cls) -> None:
        """Return None, because a handle cannot be written in an agent's spec."""

    def get_ordering(self) -> CapabilityOrdering:
        """Go around guardrails, so that the answer is recorded as they leave it."""
        return CapabilityOrdering(position="outermost")

    async def for_run(self, ctx: RunContext[_Deps]) -> AbstractCapability[_Deps]:
        """Begin the turn, and return the capabilities that serve this one run."""
        bound = copy(self)
        bound._progress = _Progress(await in_thread(self._begin, ctx))
        # Pydantic AI refuses two positions inside one wrapper, such as that of `prefix_tools`.
        listed = getattr(ctx.agent and ctx.agent.root_capability, "capabilities", ())
        is_listed = any(capability is self for capability in listed)
        ordering = CapabilityOrdering(position="innermost" if is_listed else None)
        return CombinedCapability([bound, _Restorer(bound._progress, ordering)])

    def get_instructions(self) -> str | None:
        return (self._progress.run.guidance or None) if hasattr(self, "_progress") else None

    def get_toolset(self) -> FunctionToolset[_Deps] | None:
        if not hasattr(self, "_progress"):
            return None
        run = self._progress.run
        return FunctionToolset([_tool(run, schema) for schema in run.schemas], id=self.id)

    async def wrap_run(
        self, ctx: RunContext[_Deps], *, handler: Callable[[], Awaitable[AgentRunResult[Any]]]
    ) -> AgentRunResult[Any]:
        """Record the answer, or what the person saw of it if the stream broke off."""
        try:
            result = await handler()
        except (ModelAPIError, OSError, asyncio.CancelledError):
            await even_if_cancelled(self._progress.break_off)
            raise
        except Exception:  # A guardrail may have raised it to block the answer, so record none.
            await even_if_cancelled(self._progress.accept)
            raise
        if _unfinished_text(self._progress.history):
            await in_thread(self._progress.break_off)
        elif not isinstance(result.output, DeferredToolRequests):
            await in_thread(self._progress.run.reply, _answer(result))
        return result

    async def wrap_model_request(
        self,
        ctx: RunContext[_Deps],
        *,
        request_context: ModelRequestContext,
        handler: Callable[[ModelRequestContext], Awaitable[ModelResponse]],
    ) -> ModelResponse:
        """Record the person's message once the model has responded.

        A guardrail may run beside the model and block the message late. So an error that is not the
        model's own counts as a block.
        """
        self._progress.history, self._progress.is_blocked = ctx.messages, False
        try:
            response = await handler(request_context)
        except Exception as error:
            self._progress.is_blocked = error is not self._progress.model_error
            raise
        await in_thread(self._progress.accept)
        return response

    async def on_model_request_error(
        self, ctx: RunContext[_Deps], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        self._progress.model_error = error
        raise error

    async def process_history(
        self, ctx: RunContext[_Deps], messages: list[ModelMessage]
    ) -> list[ModelMessage]:
        """Put the turn's id in the history, for `turn_id` and for a run that is resumed."""
        return [*messages[:-1], self._stamped(messages[-1])]

    async def before_model_request(
        self, ctx: RunContext[_Deps], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Before the run's first request, put the turn's context in front of the prompt."""
        if self._progress.asked is None:
            run = self._progress.run
            self._progress.asked = _prompts(request_context.messages)[-len(run.said) :]
            if run.context:
                ctx.enqueue(_part(run.context), placement="before_prompt")
        return request_context

    async def prepare_model_request(
        self, ctx: RunContext[_Deps], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Read the message as history processors left it, and drop other agents' contexts."""
        progress, messages = self._progress, request_context.messages
        parameters = request_context.model_request_parameters
        own = {tool.name for tool in parameters.function_tools} - progress.run.names
        progress.run.check_tools(own, (tool.kind for tool in parameters.native_tools))
        progress.run.lend_model(partial(_ask, request_context.model))
        if progress.passed is None:
            progress.passed = _passed(progress.asked or [], messages)
            previous = (request_context.model_settings or {}).get("openai_previous_response_id")
            await in_thread(progress.run.take_label_from, previous)
        return replace(
            request_context, messages=[_for_reader(one, progress.run) for one in messages]
        )

    async def compact_history(self, ctx: RunContext[_Deps], request: CompactionRequest) -> None:
        """Keep the briefing through a compaction that another capability carries out.

        Only the last request is sure to be kept, so the briefing must be in that one.
        """
        await in_thread(self._progress.run.compacting)
        await _restore(self._progress.run, ctx, request.messages, request.messages[-1:])

    async def after_model_request(
        self,
        ctx: RunContext[_Deps],
        *,
        request_context: ModelRequestContext,
        response: ModelResponse,
    ) -> ModelResponse:
        """Label the turn if the response calls a tool that brings content from outside."""
        await in_thread(self._progress.run.notice, _called([response]), _built_in([response]))
        return self._stamped(response)  # a history processor may have made the request anew

    async def wrap_tool_execute(
        self, ctx: RunContext[_Deps], *, args: Any, handler: WrapToolExecuteHandler, **call: Any
    ) -> Any:
        with self._progress.run.calling():
            return await handler(args)

    async def after_run(
        self, ctx: RunContext[_Deps], *, result: AgentRunResult[Any]
    ) -> AgentRunResult[Any]:
        responses = (m for m in reversed(self._progress.history) if isinstance(m, ModelResponse))
        last = next(responses, None)
        # With OpenAI's Responses API, the next run may be given only this id and no history.
        if last and (last.provider_response_id or "").startswith("resp_"):
            await in_thread(self._progress.run.pass_label_to, last.provider_response_id)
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
        """Return the message with the turn's id in its metadata."""
        if (turn := self._progress.run.turn) is None:
            return message
        return replace(message, metadata={**(message.metadata or {}), _TURN_KEY: turn.id})


@dataclass
class _Restorer(AbstractCapability[Any]):
    """Comes after every other capability, and sends the briefing again if they have trimmed it."""

    progress: _Progress
    ordering: CapabilityOrdering

    def get_ordering(self) -> CapabilityOrdering:
        return self.ordering

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        messages = request_context.messages
        # If `passed` is unset, a `Mindfile` that was given to the run has replaced this one's.
        if self.progress.passed is not None:
            await _restore(self.progress.run, ctx, messages, post_compaction_window(messages))
        return request_context


async def _restore(
    run: Run, ctx: RunContext[Any], sent: list[ModelMessage], window: list[ModelMessage]
) -> None:
    """Send the full context again if `window`, the part of the history in use, has lost it.

    It goes into the request that is about to be sent, and into the history that the run keeps.
    """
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
    """Return the id of the turn of the last run in this history, if that run had one."""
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
    """Return the request with this context before its prompt, in place of any that it had."""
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
    """Return the texts of the person's prompts as other capabilities have left them.

    A capability may have edited prompts or added some. An edited one is known by its timestamp. If
    none is left with its timestamp, they were made anew, and are the first of the last request.
    """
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
    """Return the text of the last response if it broke off, or else an empty string."""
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
