"""What LangChain's middleware is not told: what was streamed, and how the graph's run ended.

Another middleware's `after_agent` may still replace or block the answer after ours has run, and no
middleware runs at all once the reader of a stream has left. Callbacks do see both. They are added
to the one run that needs them, so other chains in the process are not affected.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from langchain_core.callbacks import AsyncParentRunManager, BaseCallbackHandler
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM

from ._runs import Run, even_if_cancelled

#: Gets the graph's output, or the error that ended it.
Ending = Callable[[object], None]


class _EndHandler(BaseCallbackHandler):
    raise_error = True

    def __init__(self, ending: Callable[[object], Any]) -> None:
        self._ending = ending

    def on_chain_end(self, outputs: object, **details: Any) -> Any:
        self._ending(outputs)

    def on_chain_error(self, error: BaseException, **details: Any) -> Any:
        self._ending(error)


class _AsyncEndHandler(_EndHandler):
    async def on_chain_end(self, outputs: object, **details: Any) -> None:
        await even_if_cancelled(partial(self._ending, outputs))

    async def on_chain_error(self, error: BaseException, **details: Any) -> None:
        await self.on_chain_end(error)


class _TokenHandler(BaseCallbackHandler):
    raise_error = run_inline = ignore_chain = ignore_chat_model = True

    def __init__(self, run: Run) -> None:
        self._run = run

    def on_llm_new_token(
        self, token: object, *, chunk: Any = None, tags: list[str] | None = None, **_: Any
    ) -> None:
        if chunk is not None and TAG_NOSTREAM not in (tags or ()):
            self._run.show(chunk.text)


def when_graph_ends(ending: Ending) -> bool:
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
def showing(run: Run) -> Iterator[bool]:
    """Around a model call, tell the run what is streamed. It yields whether anyone reads that."""
    callbacks: Any = get_config().get("callbacks")  # the node's own, which the model inherits
    run.next_response()
    if not any(hasattr(one, "tap_output_iter") for one in getattr(callbacks, "handlers", ())):
        yield False
        return
    callbacks.add_handler(handler := _TokenHandler(run))
    try:
        yield True
    finally:
        callbacks.remove_handler(handler)
