"""The calls of `AgentMemory` for async code. Each is its blocking twin on a worker thread."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec

from .base import AgentBase
from .threads import async_form, in_thread
from .upkeep import UpkeepCalls

if TYPE_CHECKING:
    from .._core.changes import Change
    from .._recall import Hits
    from .async_turn import BeginningTurn
    from .turn import Turn

_P = ParamSpec("_P")


def _async_turn(turn: Callable[_P, Turn]) -> Callable[_P, BeginningTurn]:
    @wraps(turn, assigned=())  # for its signature
    def aturn(self: AgentBase, /, *args: Any, **kwargs: Any) -> BeginningTurn:
        """Begin a turn with `async with` or `await`. It takes the arguments of `turn`."""
        from .async_turn import BeginningTurn

        return BeginningTurn(lambda: self.turn(*args, **kwargs))

    return aturn  # type: ignore[return-value]


class AsyncCalls(AgentBase):
    aturn = _async_turn(AgentBase.turn)
    acontext = async_form(AgentBase.context)
    aremember = async_form(AgentBase.remember)
    aforget = async_form(AgentBase.forget)
    anotes = async_form(AgentBase.notes)
    alog = async_form(AgentBase.log)
    adigest = async_form(UpkeepCalls.digest)

    async def arecall(self, query: str, **options: Any) -> Hits:
        """`recall.search`, with the same options."""
        return await in_thread(lambda: self.recall.search(query, **options))

    async def aundo(self, id: str, *, merge: bool = False) -> Change:
        """`journal.undo`: take back a change, or all that a turn wrote."""
        return await in_thread(lambda: self.journal.undo(id, merge=merge))
