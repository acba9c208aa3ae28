"""The loop of a chat with tools, which is the same for every provider's API.

A turn adds the person's message to the history, after its context. It then asks the model, runs the
tools that the response calls, and asks again until there is an answer. `send`, `stream` and their
async forms are that whole loop. `begin`, `request` and `receive` are its steps, for a host that
runs the loop itself. The subclasses in `chat.py` know the shapes of one API each.
"""

from __future__ import annotations

import inspect
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple, Unpack

from mindfile import (
    AgentMemory,
    InvalidInputError,
    LimitError,
    NotFoundError,
    ToolResult,
    Turn,
    in_thread,
)

from ._messages import (
    CallResult,
    Content,
    answer_from,
    context_message,
    contexts_in,
    field,
    text_of,
    tool_name,
    tools_called,
    user_message,
    with_context,
    with_own_contexts,
    without_context,
)
from ._options import OnStorageError, TurnOptions, checked_memory, checked_options
from ._runs import Adapter, Run, even_if_cancelled, with_guidance

Json = dict[str, Any]

#: The options of `send` that say how to reach the model, and nothing about the conversation.
_QUESTION_OPTIONS = frozenset({
    "model", "max_tokens", "max_completion_tokens", "max_output_tokens", "store", "timeout",
    "extra_headers", "extra_query",
})  # fmt: skip


class ToolUse(NamedTuple):
    """One call of a tool, as the model asked for it."""

    id: str
    name: str
    #: A dictionary, or JSON that may be malformed.
    arguments: Any
    #: Whether it is to one of OpenAI's custom tools, which take free text.
    is_custom: bool = False


class Round(NamedTuple):
    """What one response of the model means for the loop."""

    #: The entries that the response adds to the history.
    said: list[Json]
    calls: list[ToolUse]
    #: None if the model must be asked again.
    answer: str | None
    #: Whether the provider is in the middle of a tool of its own, and takes no other message.
    is_paused: bool = False
    #: Whether it is a summary that takes the place of the whole history.
    replaces_history: bool = False
    #: If the provider stopped the response, its reason. The calls are then refused, since they may
    #: hold half of a note.
    stopped_by: str | None = None


class ChatLoop(ABC):
    """One conversation over a chat API. A subclass translates to and from that API's shapes."""

    _text_type: ClassVar[str] = "text"
    #: The content blocks that the API takes as a tool's result.
    _block_types: ClassVar[tuple[str, ...]] = ("text",)

    def __init__(
        self,
        memory: AgentMemory,
        *,
        conversation: str | None = None,
        messages: list[Any] | None = None,
        system: str | None = None,
        tools: Iterable[Mapping[str, Any]] = (),
        run_tool: Callable[[str, Json], Any] | None = None,
        trusted: Iterable[str] = (),
        untrusted: Iterable[str] | None = None,
        max_steps: int = 25,
        turn_options: TurnOptions | None = None,
        on_storage_error: OnStorageError = "raise",
    ) -> None:
        """One conversation with one audience. It takes one turn at a time.

        Args:
            messages: The history so far. It is added to in place.
            tools: Definitions of your own, in the API's shape.
            run_tool: Runs them, given a name and the arguments.
            trusted: Your tools that bring in nothing from outside, or "*" for all. A call to any
                other tool marks the turn as outside.
            untrusted: In place of `trusted`, the only tools that mark the turn.
            max_steps: How many requests one `send` may make.
            turn_options: For every turn. Give those of one message, such as its id, to `send`.
            on_storage_error: "continue" answers without memory when storage is down.
        """
        if system is not None and not isinstance(system, str):
            raise InvalidInputError(f"system must be text, not {type(system).__name__}.")
        #: The history, as plain JSON. Store it and pass it back to go on later.
        self.messages: list[Any] = [] if messages is None else messages
        #: The text of the model's last answer.
        self.reply = ""
        self._adapter = Adapter[None](memory, trusted, untrusted, on_storage_error=on_storage_error)
        self._memory = checked_memory(memory)
        self._options: TurnOptions = {"conversation": conversation, **checked_options(turn_options)}
        self._system, self._tools, self._run_tool = system, list(tools), run_tool
        self._own_names = [tool_name(tool) for tool in self._tools]
        self._max_steps = max_steps
        self._begun: Run | None = None
        #: The latest message, with the options that were given for it.
        self._asked: tuple[Json, TurnOptions] | None = None
        #: While that message has no answer, the last entry that its turn has added to the history.
        self._left_off_at: Json | None = None

    @classmethod
    def definitions(cls, schemas: Iterable[Mapping[str, Any]]) -> list[Json]:
        """Return the schemas from `turn.tools.schemas()` as tool definitions of this API."""
        return [cls._definition(schema) for schema in schemas]

    @property
    def turn(self) -> Turn:
        """The latest turn, even if it failed. Its id undoes all that it wrote.

        Raises:
            NotFoundError: Storage was down, and the chat went on without memory.
        """
        if self._run.turn is None:
            raise NotFoundError("The latest message has no turn: storage was down.")
        return self._run.turn

    def send(
        self,
        message: Content,
        create: Callable[..., Any],
        /,
        *,
        turn_options: TurnOptions | None = None,
        **options: Any,
    ) -> str:
        """Take a whole turn and return the answer. `options`, such as `model`, go to `create`.

        After an error, sending the same message again goes on with its turn.
        """
        self._start(message, turn_options, options)
        self._run.lend_model(partial(self._ask, create, options))
        for arguments in self._requests(create, options):
            response = create(**arguments)
            if not self.receive(_not_awaitable(response, "create")):
                break
        return self.reply

    async def asend(
        self,
        message: Content,
        create: Callable[..., Awaitable[Any]],
        /,
        *,
        turn_options: TurnOptions | None = None,
        **options: Any,
    ) -> str:
        """`send`, with an async client."""
        await in_thread(self._start, message, turn_options, options)
        self._run.lend_model(partial(self._aask, create, options))
        for arguments in self._requests(create, options):
            response = create(**arguments)
            if not inspect.isawaitable(response):
                raise InvalidInputError("create is not async. Use send, or the async client.")
            if not await self.areceive(await response):
                break
        return self.reply

    def stream(
        self,
        message: Content,
        open_stream: Callable[..., Any],
        /,
        *,
        turn_options: TurnOptions | None = None,
        **options: Any,
    ) -> Generator[str, None, None]:
        """`send`, yielding the text as it comes. `open_stream` is the SDK's `stream` method.

        If the generator is closed or the stream fails, what was yielded of the answer is recorded.
        """
        self._start(message, turn_options, options)
        self._run.lend_model(partial(self._ask, open_stream, options))
        for arguments in self._requests(open_stream, options):
            opened = open_stream(**arguments)
            try:
                with _as_stream(opened, "__enter__") as events:
                    yield from filter(None, map(self._shown, events))
                    response = self._final(events)
            except BaseException as error:
                self._break_off(error)
                raise
            if not self.receive(response):
                return

    async def astream(
        self,
        message: Content,
        open_stream: Callable[..., Any],
        /,
        *,
        turn_options: TurnOptions | None = None,
        **options: Any,
    ) -> AsyncGenerator[str, None]:
        """`stream`, with an async client."""
        await in_thread(self._start, message, turn_options, options)
        self._run.lend_model(partial(self._aask, open_stream, options))
        for arguments in self._requests(open_stream, options):
            opened = open_stream(**arguments)
            try:
                async with _as_stream(opened, "__aenter__") as events:
                    async for event in events:
                        if text := self._shown(event):
                            yield text
                    response = await self._final(events)
            except BaseException as error:
                await even_if_cancelled(partial(self._break_off, error))
                raise
            if not await self.areceive(response):
                return

    def begin(self, message: Content, **options: Unpack[TurnOptions]) -> Turn | None:
        """Begin a turn: add the person's message, after what is new in memory.

        It returns None only if storage is down and `on_storage_error` is "continue".
        """
        asked = user_message(message)
        if not (message.strip() if isinstance(message, str) else asked["content"]):
            raise InvalidInputError("The message is empty. Give some text or content parts.")
        history = self.messages[:]
        # A failed attempt leaves its message at the end of the history. This one replaces it.
        if history and _is_same_message(history[-1], asked):
            history.pop()
        run = Run(
            self._adapter,
            self._memory,
            self._adapter.options_for(None, self._options | checked_options(options)),
            [text_of(asked)],
            contexts=contexts_in(history),
            called=tools_called(history),
            has_history=bool(history),
        )
        run.check_tools(self._own_names)
        run.accept()
        self.messages[len(history) :] = [with_context(asked, run.context, self._text_type)]
        self._begun, self.reply = run, ""
        self._asked, self._left_off_at = (asked, options), self.messages[-1]
        return run.turn

    async def abegin(self, message: Content, **options: Unpack[TurnOptions]) -> Turn | None:
        """`begin`, without blocking the event loop."""
        return await in_thread(self.begin, message, **options)

    def request(self) -> Json:
        """The arguments for the next request: the system text, the messages and the tools."""
        return self._request_with(self.definitions(self._run.schemas))

    def receive(self, response: object) -> bool:
        """Take the model's response and run its tool calls. True if it must be asked again.

        Raises:
            ModelError: The provider says that the response failed. The history is as it was.
        """
        step = self._take(response)
        with self._run.calling():
            results = [_not_awaitable(self._call(step, call), "run_tool") for call in step.calls]
        return self._keep(step, results)

    async def areceive(self, response: object) -> bool:
        """`receive`, without blocking the event loop. `run_tool` may be async."""
        step = await in_thread(self._take, response)
        results = []
        with self._run.calling():
            for call in step.calls:
                result = await in_thread(self._call, step, call)
                results.append(await result if inspect.isawaitable(result) else result)
        return await in_thread(self._keep, step, results)

    def break_off(self, text: str) -> None:
        """End the turn with the part of an answer that the person saw before they left."""
        self._run.reply(text, finished=False)
        self._end_with(text)

    @staticmethod
    @abstractmethod
    def _definition(schema: Mapping[str, Any]) -> Json:
        """Return one tool's schema as a definition of this API."""

    @abstractmethod
    def _request(self, system: str, messages: list[Any]) -> Json:
        """Return the arguments that carry the system text and the history."""

    @abstractmethod
    def _step(self, response: object) -> Round:
        """Read a whole response, given as the SDK's object or as a dictionary."""

    @abstractmethod
    def _result(self, call: ToolUse, result: CallResult) -> Json:
        """Return what gives one call's result to the model."""

    def _entries(self, results: list[Json]) -> list[Json]:
        """Return the entries of the history for a response's results. By default each is one."""
        return results

    @abstractmethod
    def _text_in(self, event: Any) -> str:
        """What an event of the SDK's stream adds to the text."""

    @abstractmethod
    def _final(self, events: Any) -> Any:
        """The whole response of a stream that has ended. An async one gives an awaitable."""

    def _requests(self, create: object, options: Json) -> Iterable[Json]:
        """Yield the arguments of each request of a turn. The caller stops once it has an answer."""
        for step in range(self._max_steps):
            yield self._arguments(create, options, step)
        raise LimitError(
            f"The model still calls tools after {self._max_steps} requests. "
            "What it saved is kept. Raise max_steps to let it go on."
        )

    def _arguments(self, create: object, options: Json, step: int) -> Json:
        """Return the arguments for `create` in one step of a turn. The first step is 0."""
        return self.request() | options

    def _request_with(self, definitions: list[Json]) -> Json:
        """Return the next request, with these definitions of the memory tools."""
        tools = [*self._tools, *definitions]
        system = with_guidance(self._system, self._run.guidance)
        messages = with_own_contexts(self.messages, self._run.owns)
        return self._request(system, messages) | ({"tools": tools} if tools else {})

    @property
    def _run(self) -> Run:
        if self._begun is None:
            raise InvalidInputError("No turn has begun. Call send or begin first.")
        return self._begun

    def _start(self, message: Content, turn_options: TurnOptions | None, options: Json) -> None:
        """Begin a turn for `send` or `stream`, unless this call retries the one that failed.

        A retry has the same message and options, and finds the history as the failed call left it.
        """
        if own := sorted({"messages", "input", "system", "instructions", "tools"} & set(options)):
            raise InvalidInputError(
                f"{', '.join(own)} cannot be set for one request. "
                f"Give messages=, system= and tools= to {type(self).__name__}(...)."
            )
        given = checked_options(turn_options)
        is_repeat = self._asked == (user_message(message), given)
        if not (is_repeat and self.messages[-1:] == [self._left_off_at] and self._run.turn):
            self.begin(message, **given)
        self._run.take_label_from(options.get("previous_response_id"))

    def _question(self, prompt: str, options: Json) -> Json:
        """Return the arguments for one question to the model, outside the conversation."""
        kept = {name: value for name, value in options.items() if name in _QUESTION_OPTIONS}
        return self._request("", [user_message(prompt)]) | kept

    def _ask(self, create: Callable[..., Any], options: Json, prompt: str) -> str | None:
        """Ask the model one question. `create` may also be the SDK's `stream` method."""
        response = create(**self._question(prompt, options))
        if hasattr(response, "__enter__"):
            with response as events:
                response = self._final(events)
        return self._step(response).answer

    async def _aask(self, create: Callable[..., Any], options: Json, prompt: str) -> str | None:
        pending = create(**self._question(prompt, options))
        if inspect.isawaitable(pending):
            return self._step(await pending).answer
        async with pending as events:
            return self._step(await self._final(events)).answer

    def _shown(self, event: object) -> str:
        """Return the text that an event of a stream adds, and count it as seen by the person."""
        text = self._text_in(event)
        self._run.show(text)
        return text

    def _break_off(self, error: BaseException) -> None:
        """Record what the person saw of a stream that ended early.

        If they left, that text also ends the turn in the history. After an error it does not,
        because the host may send the message again.
        """
        seen = self._run.break_off()
        if not isinstance(error, Exception):  # Closing or cancelling a stream raises these.
            self._end_with(seen)

    def _end_with(self, text: str) -> None:
        if text.strip():
            self.messages.append({"role": "assistant", "content": text.rstrip()})
            self.reply, self._left_off_at = text, None

    def _take(self, response: object) -> Round:
        """Read a response, label the turn by the tools that it calls, and record any answer."""
        run = self._run
        try:
            step = self._step(response)
        except (LookupError, TypeError, AttributeError):
            raise InvalidInputError(
                f"{type(self).__name__} cannot read the response {response!r:.120}. "
                "Give a whole response of its API, not a stream."
            ) from None
        except Exception:
            run.break_off()
            raise
        run.next_response()
        run.notice(tools_called(step.said))
        if field(response, "object") == "response" and not run.options.get("conversation"):
            run.pass_label_to(field(response, "id"))
        if step.answer is not None:
            self.reply = step.answer
            run.reply(step.answer)
        return step

    def _call(self, step: Round, call: ToolUse) -> object:
        """Run one tool, ours or the host's. A mistake of the model's becomes an error result."""
        if reason := step.stopped_by:
            refusal = f"The call was not run, because your response was stopped ({reason})."
            return ToolResult(refusal, is_error=True)
        if call.name not in self._own_names:
            return self._run.call(call.name, call.arguments)
        if self._run_tool is None:
            raise InvalidInputError(f"The model called {call.name}. Give run_tool= to run it.")
        arguments = call.arguments
        try:
            arguments = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            return ToolResult("The arguments must be a JSON object.", is_error=True)
        return self._run_tool(call.name, arguments)

    def _keep(self, step: Round, results: list[Any]) -> bool:
        """Add a response and its tools' results to the history. Return True to ask the model again.

        They are added together, because an API refuses a history in which a call has no result.
        """
        answers = [answer_from(result, self._block_types) for result in results]
        answered = list(map(self._result, step.calls, answers))
        if step.replaces_history:
            self.messages.clear()
        self.messages.extend([*step.said, *(self._entries(answered) if answered else ())])
        if step.answer is not None:
            self._left_off_at = None
            return False
        if not step.is_paused and (context := self._run.restore(contexts_in(self.messages))):
            self.messages.append(context_message(context, self._text_type))
        self._left_off_at = self.messages[-1]
        return True


def _is_same_message(stored: object, asked: Json) -> bool:
    """Return whether a message of the history is this one, apart from its context."""
    if field(stored, "role") != "user":
        return False
    if isinstance(asked["content"], str):
        content = field(without_context(stored), "content")
        is_text = isinstance(content, str) or len(content or ()) == 1
        return is_text and text_of({"content": content}) == asked["content"]
    return bool(without_context(stored) == asked)


def _as_stream(opened: Any, method: str) -> Any:
    """Return what the SDK's `stream` method gave, if it is a context manager of the right kind."""
    if not hasattr(opened, method):
        if inspect.iscoroutine(opened):
            opened.close()
        raise InvalidInputError(
            "Give the SDK's stream method, such as client.messages.stream: the sync client's to "
            "stream, and the async client's to astream."
        )
    return opened


def _not_awaitable(result: object, name: str) -> object:
    if inspect.iscoroutine(result):
        result.close()
        raise InvalidInputError(f"{name} is async. Use asend or areceive.")
    return result
