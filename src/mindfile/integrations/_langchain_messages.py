"""Contexts in LangChain's messages.

A context is stored in a message's `additional_kwargs` and unfolded only for the model. So a chat
interface never shows it, and whatever drops the message drops its context too. The agents of a
graph share their messages, so a message holds a context for each reader. An empty one says that the
reader's run began with this message.

What a run learned about a response is kept in that message's `response_metadata`, for later runs
and for the other agents.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import takewhile
from typing import Any
from uuid import uuid4

from langchain.agents.middleware.types import ModelRequest
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from mindfile import find_cursor

from ._messages import field, is_compaction, parts_of, place_of, with_context
from ._runs import Run

_KEY = "mindfile_context"
#: Beside the readers under `_KEY`: the id of the turn that began with the message.
_TURN = "turn"
#: In `response_metadata`: whether the run had seen content from outside, this response included.
OUTSIDE = "mindfile_outside"
#: In `response_metadata`: the model was sent a trimmed history, so it needs a full context again.
TRIMMED = "mindfile_trimmed"


def asked(messages: Sequence[AnyMessage], reader: str) -> list[HumanMessage]:
    """Return the person's latest messages that this reader has not begun a run with yet.

    Other agents may have answered them already. If nobody has, the last one is always included,
    because the run may be a retry.
    """
    found: list[HumanMessage] = []
    may_be_retry = not is_answered(messages)
    for message in reversed(messages):
        if isinstance(message, HumanMessage):
            if (found or not may_be_retry) and _is_earlier(message, reader):
                break
            found.insert(0, message)
        elif found and not isinstance(message, SystemMessage):
            break
    return found


def turn_under_way(messages: Sequence[AnyMessage]) -> str | None:
    """Return the id of the turn in which another agent has responded to the latest message."""
    latest = next((one for one in reversed(messages) if isinstance(one, HumanMessage)), None)
    return _held(latest).get(_TURN) if latest and is_answered(messages) else None


def is_answered(messages: Sequence[AnyMessage]) -> bool:
    """Return whether an agent or a tool has added anything since the person's latest message."""
    kinds = [message.type for message in messages if message.type != "system"]
    return kinds[-1:] != ["human"]


def text_in(message: AnyMessage) -> str:
    """The message's text, with a line break between its parts, which `message.text` leaves out.

    Citations split a sentence into several parts, so an answer that has any is left as it is.
    """
    parts = parts_of(message)
    if not parts or any(field(part, "citations") or field(part, "annotations") for part in parts):
        return str(message.text)
    texts = (message.model_copy(update={"content": [part]}).text for part in parts)
    return "\n".join(filter(None, texts))


def answer_in(messages: Sequence[AnyMessage]) -> str:
    """Return the run's answer, which is the text of its last message.

    If tools with `return_direct` ended the run, their results together are the answer.
    """
    if messages and isinstance(messages[-1], AIMessage):
        return text_in(messages[-1])
    results = takewhile(lambda message: isinstance(message, ToolMessage), reversed(messages))
    return "\n".join(reversed([text_in(result) for result in results]))


def holding(message: AnyMessage, run: Run, context: str) -> AnyMessage:
    """Return a copy of the message that also holds this context for the run's reader.

    The copy has the same id, so in the graph's state it replaces the original.
    """
    held = {**_held(message), run.reader: _context_of(message, run.reader) + context}
    if run.turn:
        held[_TURN] = run.turn.id
    kwargs = {**message.additional_kwargs, _KEY: held}
    return message.model_copy(update={"additional_kwargs": kwargs})


def with_ids(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Give each message an id, which replacing it needs. deepagents gives none to a tuple."""
    return [one if one.id else one.model_copy(update={"id": str(uuid4())}) for one in messages]


def replacing(
    before: Sequence[AnyMessage], after: Sequence[AnyMessage]
) -> list[AnyMessage | RemoveMessage]:
    """Return the update that turns the graph's messages from `before` into `after`.

    LangGraph replaces a message by its id. If one had no id, the whole list must be replaced.
    """
    if all(message.id for message in before):
        return [new for old, new in zip(before, after, strict=True) if new is not old]
    return [RemoveMessage(id=REMOVE_ALL_MESSAGES), *after]


def contexts_in(messages: Iterable[AnyMessage], reader: str) -> list[str]:
    """The contexts that the model still has. A provider reads nothing before its last summary."""
    contexts: list[str] = []
    for message in messages:
        if message.response_metadata.get(TRIMMED) or any(map(_is_compaction, parts_of(message))):
            contexts.clear()
        if context := _context_of(message, reader):
            contexts.append(context)
    return contexts


def unfolded(messages: Iterable[AnyMessage], reader: str) -> Iterator[AnyMessage]:
    """Yield the messages as this reader's model is to get them: with its contexts and no other's.

    A context goes before the text of a person's message. After any other kind of message, it is a
    message of its own.
    """
    for message in messages:
        if _KEY not in message.additional_kwargs:
            yield message
            continue
        context = _context_of(message, reader)
        rest = {key: value for key, value in message.additional_kwargs.items() if key != _KEY}
        bare = message.model_copy(update={"additional_kwargs": rest})
        if not context:
            yield bare
        elif isinstance(bare, HumanMessage):
            own = {"content": bare.content or []}
            yield bare.model_copy(update=with_context(own, context, "text"))
        else:
            yield from (bare, HumanMessage(context))


def tools_called(messages: Iterable[object]) -> Iterator[str]:
    """Yield the names of the tools that the messages call, including the provider's own."""
    for message in messages:
        if isinstance(message, AIMessage):
            yield from (call["name"] for call in message.tool_calls)
            blocks = message.content_blocks
            yield from (block["name"] for block in blocks if block["type"] == "server_tool_call")


def _is_earlier(message: HumanMessage, reader: str) -> bool:
    """Return whether the message is a summary, or this reader has already begun a run with it."""
    is_summary = message.additional_kwargs.get("lc_source") == "summarization"
    return is_summary or not {reader, ""}.isdisjoint(_held(message))


def _is_compaction(block: object) -> bool:
    """In LangChain's standard form, a provider's own block is wrapped."""
    if isinstance(block, dict) and block.get("type") == "non_standard":
        block = block.get("value")
    return is_compaction(block)


def _context_of(message: AnyMessage, reader: str) -> str:
    held = _held(message)
    return str(held.get(reader, held.get("", "")))


def _held(message: AnyMessage) -> dict[str, Any]:
    """Return the contexts that the message holds, by reader.

    A stored history may hold a plain string, which names no reader. That is given the key "".
    """
    held = message.additional_kwargs.get(_KEY, {})
    return held if isinstance(held, dict) else {"": held}


class Briefing:
    """The contexts that the model needs: the last full one, and those that build on it."""

    def __init__(self, contexts: list[str]) -> None:
        full = [index for index, context in enumerate(contexts) if find_cursor(context)]
        self._contexts = contexts[full[-1] :] if full else []
        self.was_trimmed = False

    def kept_in(self, messages: list[AnyMessage]) -> list[AnyMessage]:
        """These messages, with each missing context put back after the one that it builds on."""
        texts = [str(message.text) for message in messages]
        index = len(list(takewhile(lambda message: message.type == "system", messages)))
        for context in self._contexts:
            if (place := place_of(context, texts)) is None:
                place, self.was_trimmed = index, True
                messages = [*messages[:place], HumanMessage(context), *messages[place:]]
                texts.insert(place, context)
            index = place + 1
        return messages


@dataclass(init=False)
class BriefedRequest(ModelRequest[Any]):
    """A model request that keeps its briefing when later middleware trims the messages.

    LangChain has no hook between the last middleware and the model. But each middleware makes its
    request from the one that it was given, which keeps the class, and the model gets that request's
    `messages`. So this class puts back the contexts that were dropped whenever they are read.
    """

    _: KW_ONLY
    briefing: Briefing

    def __init__(self, *, briefing: Briefing, **fields: Any) -> None:
        object.__setattr__(self, "briefing", briefing)  # the base class warns of an assignment
        super().__init__(**fields)

    @property  # type: ignore[misc]
    def messages(self) -> list[AnyMessage]:
        return self.briefing.kept_in(vars(self)["messages"])

    @messages.setter
    def messages(self, messages: list[AnyMessage]) -> None:
        vars(self)["messages"] = messages
