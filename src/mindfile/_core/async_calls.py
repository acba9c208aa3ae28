"""What a worker thread knows about the async call that it serves.

An async call, such as `await memory.aturn(...)`, runs its blocking twin on a thread. If that needs
the host's async model or embedder, the thread hands the coroutine back to the caller's event loop,
because the host's client is bound to that loop, and waits for the answer.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Awaitable
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Semaphore
    from concurrent.futures import Future


#: How long a waiting thread goes without checking that the event loop still runs.
_POLL_SECONDS = 0.2

current_call: ContextVar[AsyncCall | None] = ContextVar("mindfile.async_call", default=None)


class AsyncCall:
    """One async call. It holds one of `slots`, which limit how many calls work at once."""

    def __init__(self, loop: AbstractEventLoop, slots: Semaphore) -> None:
        self.loop = loop
        self.is_cancelled = False
        self._slots: Semaphore | None = slots
        self._waiting_for: Future[object] | None = None

    def release_slot(self) -> None:
        """Let another call begin. Call this on the event loop. A second call does nothing."""
        if self._slots is not None:
            self._slots.release()
            self._slots = None

    def cancel(self) -> None:
        """Cancel the host's coroutine that the thread is waiting for, and allow no further one."""
        self.is_cancelled = True
        if self._waiting_for:
            self._waiting_for.cancel()

    def wait_for(self, awaitable: Awaitable[object]) -> object:
        """Run the host's coroutine on the event loop, and block this thread until it ends."""
        import asyncio
        from concurrent.futures import wait

        async def outcome() -> object:
            # A slow model must not hold up other calls, and it may make such a call itself.
            self.release_slot()
            current_call.set(None)  # what the host's coroutine starts is no part of this call
            return await awaitable

        future = self._waiting_for = asyncio.run_coroutine_threadsafe(outcome(), self.loop)
        if self.is_cancelled:
            future.cancel()
        while not future.done():
            if not wait([future], _POLL_SECONDS).done and not self.loop.is_running():
                raise RuntimeError("the event loop stopped before it answered")
        return future.result()


def stop_if_cancelled() -> None:
    """Raise `CancelledError` if this thread serves an async call that has been cancelled.

    That error is no `Exception`, so it passes the code that records a model's failure and goes on.
    """
    if (call := current_call.get()) and call.is_cancelled:
        import asyncio

        raise asyncio.CancelledError


class IdleLoops:
    """The event loops on which an async model runs when the caller has none.

    They are kept from call to call, because a client's connections are bound to one loop.
    """

    def __init__(self, _store: object) -> None:
        self._idle: list[tuple[int, AbstractEventLoop]] = []
        self.close = weakref.finalize(self, _close, self._idle)

    def wait_for(self, awaitable: Awaitable[object]) -> object:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor
        from contextvars import copy_context

        try:
            asyncio.get_running_loop()
        except RuntimeError:
            if (call := current_call.get()) and call.loop.is_running():
                return call.wait_for(awaitable)
        else:  # This thread's loop is blocked by this very call, so another thread must run it.
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(copy_context().run, self._run, awaitable).result()
        return self._run(awaitable)

    def _run(self, awaitable: Awaitable[object]) -> object:
        import asyncio

        process, loop = 0, None
        with suppress(IndexError):
            process, loop = self._idle.pop()
        if loop is None or process != os.getpid():
            loop = asyncio.new_event_loop()
        try:
            return loop.run_until_complete(awaitable)
        finally:
            self._idle.append((os.getpid(), loop))


def _close(idle: list[tuple[int, AbstractEventLoop]]) -> None:
    for process, loop in idle:
        if process == os.getpid():
            loop.close()
