"""Contexts in LangChain's messages.

A context is stored in a message's `additional_kwargs` and unfolded only for the model. So a chat
interface never shows it, and whatever drops the message drops its context too.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from uuid import uuid4

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

_KEY = "mindfile_context"


def holding(message: AnyMessage, context: str) -> AnyMessage:
    """A copy with the same id, which replaces the message in the graph's state."""
    kept = message.additional_kwargs
    return message.model_copy(
        update={"additional_kwargs": {**kept, _KEY: _context_of(message) + context}}
    )


def storing(messages: Sequence[AnyMessage], context: str) -> list[AnyMessage | RemoveMessage]:
    """The update to the graph's messages that keeps a context with the last of them."""
    if not messages:
        return []
    last = holding(messages[-1], context) if context else messages[-1]
    if last.id:
        return [last] if context else []
    # deepagents gives no id to a message passed as a tuple, and only an id can replace one.
    last = last.model_copy(update={"id": str(uuid4())})
    return [RemoveMessage(id=REMOVE_ALL_MESSAGES), *messages[:-1], last]


def contexts_in(messages: Iterable[AnyMessage]) -> Iterator[str]:
    return filter(None, map(_context_of, messages))


def unfolded(messages: Iterable[AnyMessage]) -> Iterator[AnyMessage]:
    for message in messages:
        if not (context := _context_of(message)):
            yield message
            continue
        rest = {key: value for key, value in message.additional_kwargs.items() if key != _KEY}
        bare = message.model_copy(update={"additional_kwargs": rest})
        if isinstance(bare, HumanMessage):
            own = bare.content
            blocks = [{"type": "text", "text": own}] * bool(own) if isinstance(own, str) else own
            yield bare.model_copy(update={"content": [{"type": "text", "text": context}, *blocks]})
        else:
            yield from (bare, HumanMessage(context))


def tools_called(messages: Iterable[object]) -> Iterator[str]:
    for message in messages:
        if isinstance(message, AIMessage):
            yield from (call["name"] for call in message.tool_calls)
            blocks = message.content_blocks
            yield from (block["name"] for block in blocks if block["type"] == "server_tool_call")


def _context_of(message: AnyMessage) -> str:
    context = message.additional_kwargs.get(_KEY)
    return context if isinstance(context, str) else ""
