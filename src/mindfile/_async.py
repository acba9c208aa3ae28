"""For code that runs on an event loop: async forms of blocking methods, and `AsyncTurn`.

The whole call runs on one worker thread, so no lock is ever held across an `await`, and
cancelling the caller cannot stop a change half-way.

The thread is never one of the event loop's default executor. A call may wait for the host's async
model, and that model needs the default executor, for example to resolve a host name. If waiting
calls filled the executor, they would wait for ever.
"""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Generator, Mapping
from contextlib import suppress
from contextvars import copy_context
from copy import deepcopy
from functools import wraps
from typing import Any, ParamSpec, TypeVar
from weakref import WeakValueDictionary

import mindfile

from ._core.async_calls import AsyncCall, current_call

_P = ParamSpec("_P")
_R = TypeVar("_R")

#: How many calls of one event loop may work at once. The others wait without a thread.
_MAX_WORKING = 16
#: The semaphore of each event loop. It lives for as long as some call uses it.
_slots: WeakValueDictionary[object, Any] = WeakValueDictionary()


async def in_thread(function: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
    """Await any blocking call of mindfile's, as in `await in_thread(memory.files.read, path)`.

    Unlike `asyncio.to_thread`, it leaves the loop's default executor free, runs an async model or
    embedder on the caller's loop, and stops calling them when it is cancelled.
    """
    import asyncio  # slow to import, and a host with no event loop never needs it
    from concurrent.futures import ThreadPoolExecutor

    def work() -> _R:
        current_call.set(call)  # in the thread's own copy of the context
        return function(*args, **kwargs)

    async def outlast_thread() -> None:
        """`asyncio.run` waits for this task, so it returns only when no change is under way."""
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        future.exception()  # asyncio would log an error that a cancelled caller never saw

    loop = asyncio.get_running_loop()
    slots = _slots.setdefault(loop, asyncio.Semaphore(_MAX_WORKING))
    await slots.acquire()
    call = AsyncCall(loop, slots)
    try:
        thread = ThreadPoolExecutor(1, "mindfile")
        future = loop.run_in_executor(thread, copy_context().run, work)
        thread.shutdown(wait=False)  # the thread ends with its one job
        await asyncio.shield(loop.create_task(outlast_thread()))
    except asyncio.CancelledError:
        call.cancel()
        raise
    finally:
        call.release_slot()
    return future.result()


def async_form(method: Callable[_P, _R]) -> Callable[_P, Coroutine[Any, Any, _R]]:
    """A method with the same signature and documentation that does not block the event loop."""
    name = method.__name__

    @wraps(method)
    async def awaited(self: object, /, *args: Any, **kwargs: Any) -> Any:
        return await in_thread(getattr(self, name), *args, **kwargs)

    awaited.__name__ = awaited.__qualname__ = f"a{name}"
    return awaited  # type: ignore[return-value]


class AsyncTools:
    """The tools of an `AsyncTurn`."""

    def __init__(self, tools: mindfile.Tools) -> None:
        self._tools = tools
        self._schemas = tools.schemas()

    def names(self) -> list[str]:
        """The tools that this turn may use."""
        return [schema["name"] for schema in self._schemas]

    def schemas(self) -> list[dict[str, Any]]:
        """For each tool: `name`, `description`, and `parameters` as JSON Schema."""
        return deepcopy(self._schemas)

    async def acall(
        self, name: str, arguments: Mapping[str, Any] | str | None = None
    ) -> mindfile.ToolResult:
        """Run a tool on arguments, or their JSON. A failure is text that says how to succeed."""
        return await in_thread(self._tools.call, name, arguments)


class AsyncTurn:
    """Made by `memory.aturn`. Its context and its tools' schemas were read when it began."""

    def __init__(self, turn: mindfile.Turn) -> None:
        #: The same turn with blocking calls, for code on a worker thread.
        self.sync: mindfile.Turn = turn
        #: What `journal.undo` takes to undo all that the turn wrote.
        self.id: str = turn.id
        self.conversation: str | None = turn.conversation
        #: Whether it stores nothing, because it or its parent was begun with `record=False`.
        self.incognito: bool = turn.incognito
        #: What to tell the model.
        self.context: mindfile.Context = turn.context
        #: The tools that the agent may call in this turn.
        self.tools = AsyncTools(turn.tools)
        #: The handle as the agent has it, for tools of your own: its policy and labels apply.
        self.memory: mindfile.AgentMemory = turn.memory

    def __repr__(self) -> str:
        return f"Async{self.sync!r}"

    @property
    def waiting(self) -> list[mindfile.ReviewItem]:
        """What this turn has left for a person to decide. It may read storage: see `awaiting`."""
        return self.sync.waiting

    async def awaiting(self) -> list[mindfile.ReviewItem]:
        """`waiting`, without blocking the event loop."""
        return await in_thread(lambda: self.sync.waiting)

    async def aaccept(self, *texts: str) -> None:
        """Record the message of a turn begun with `defer=True`."""
        await in_thread(self.sync.accept, *texts)

    async def areply(
        self, text: str, *, message_id: str | None = None, finished: bool = True
    ) -> mindfile.Message:
        """Record what the agent said."""
        return await in_thread(self.sync.reply, text, message_id=message_id, finished=finished)

    async def amark_outside(self) -> None:
        """Say that the agent has been given untrusted content, such as a web page."""
        await in_thread(self.sync.mark_outside)

    async def aoutside(self) -> bool:
        """Whether this turn, or its conversation, has seen content from outside."""
        return await in_thread(lambda: self.sync.outside)


class PendingTurn(Coroutine[Any, Any, AsyncTurn]):
    """For `async with` or `await`. It is a coroutine, so that a task can be made of it too."""

    def __init__(self, begin: Callable[[], mindfile.Turn]) -> None:
        self._beginning = in_thread(lambda: AsyncTurn(begin()))

    def __await__(self) -> Generator[Any, None, AsyncTurn]:
        return self._beginning.__await__()

    def send(self, value: Any, /) -> Any:
        return self._beginning.send(value)

    def throw(self, *error: Any) -> Any:
        return self._beginning.throw(*error)

    def close(self) -> None:
        self._beginning.close()

    async def __aenter__(self) -> AsyncTurn:
        return await self._beginning

    async def __aexit__(self, *error: object) -> None:
        """Every write is durable when it is made, so an exception keeps them all."""
