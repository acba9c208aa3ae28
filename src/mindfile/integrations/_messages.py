"""Reading and building messages in the shapes of OpenAI's and Anthropic's APIs.

A message has a role, and either text or a list of parts. A context, which is the block of memory
for one turn, is always the first of several parts of a user's message. Nothing else is taken for
one, so a block that a person pastes or a tool returns cannot stand in for the briefing.

Agents with different memories may share one history. So each context ends with a mark that names
its reader, such as `(For reader 3fa85c01.)`, and an agent's model is sent only the contexts that
have its mark. A context with no mark is sent to any agent.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import mindfile
from mindfile import AgentMemory, InvalidInputError

Content = str | Iterable[Mapping[str, Any]]

_TEXT_TYPES = ("text", "input_text", "output_text")
_NO_MESSAGE = "(This is your memory, not a new message. Go on.)"


def plain(value: Any) -> Any:
    """Convert an SDK's object to the JSON that the SDK would send, without fields it added."""
    if hasattr(value, "model_dump"):
        own = getattr(value, "__api_exclude__", None)
        return value.model_dump(
            mode="json", by_alias=True, exclude_unset=True, exclude=own, warnings=False
        )
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def field(item: object, name: str) -> Any:
    """Read a field of a dictionary or of an SDK's object, since a history may mix the two."""
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def parts_of(message: object) -> list[Any]:
    """Return a message's content parts. A message whose content is plain text has none."""
    content = field(message, "content")
    return list(content) if isinstance(content, list | tuple) else []


def text_of(message: object) -> str:
    """Return a message's text, with a line break between its parts."""
    content = field(message, "content")
    if isinstance(content, str):
        return content
    return "\n".join(field(part, "text") for part in parts_of(message) if _is_text(part))


def user_message(content: Content) -> dict[str, Any]:
    if isinstance(content, str):
        return {"role": "user", "content": content}
    parts = plain(content)
    if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        raise InvalidInputError(
            f"A message must be text or a list of content parts, not {content!r:.80}."
        )
    return {"role": "user", "content": parts}


def with_context(message: Mapping[str, Any], context: str, text_type: str) -> dict[str, Any]:
    """Return the message with a context as its first part.

    If there is no context to add, and the person's own first part looks like one, that part is
    blanked out. Otherwise a later turn would take it for mindfile's.
    """
    content = message["content"]
    parts = [{"type": text_type, "text": content}] if isinstance(content, str) else list(content)
    if context:
        content = [{"type": text_type, "text": context}, *parts]
    elif context_of(message):
        content = [{**parts[0], "text": "(removed)"}, *parts[1:]]
    return {**message, "content": content}


def context_message(context: str, text_type: str) -> dict[str, Any]:
    """Make a message for a context, where there is no message of the person's to put it in."""
    return with_context(user_message(_NO_MESSAGE), context, text_type)


def context_of(message: object) -> str:
    """Return the context that a message holds, or an empty string."""
    parts = parts_of(message)
    if field(message, "role") != "user" or len(parts) < 2 or not _is_text(parts[0]):
        return ""
    text: str = field(parts[0], "text")
    if not text.startswith("<memory "):
        return ""
    return "" if mindfile.strip_context(text) else text


def without_context(message: Any) -> Any:
    return {**plain(message), "content": parts_of(message)[1:]} if context_of(message) else message


def with_own_contexts(history: Iterable[Any], owns: Callable[[str], bool]) -> list[Any]:
    """Return the history without the contexts that were meant for other agents."""
    return [one if owns(context_of(one)) else without_context(one) for one in history]


def contexts_in(history: Sequence[object]) -> list[str]:
    """Return the contexts that the model still has, which are those after the last summary."""
    contexts: list[str] = []
    for message in history:
        if any(map(is_compaction, (message, *parts_of(message)))):
            contexts.clear()
        elif context := context_of(message):
            contexts.append(context)
    return contexts


def is_compaction(item: object) -> bool:
    """Return whether this is a provider's summary. The provider ignores an empty one."""
    has_summary = field(item, "content") or field(item, "encrypted_content")
    return field(item, "type") == "compaction" and bool(has_summary)


def tool_name(definition: object) -> str:
    """Return the name that calls to this tool have. A provider's own tool may have only a type."""
    inner = field(definition, "function") or field(definition, "custom") or definition
    return field(inner, "name") or str(field(definition, "type")).partition("_preview")[0]


def tools_called(history: Iterable[object]) -> Iterator[str]:
    """Yield the names of the tools that the history calls, including the provider's own.

    Those may have no name but their type, so an item `web_search_call` gives `web_search`.
    """
    for message in history:
        for call in field(message, "tool_calls") or ():
            yield field(field(call, "function") or field(call, "custom"), "name") or ""
        for item in (message, *parts_of(message)):
            kind = field(item, "type") or ""
            if kind.endswith(("_call", "tool_use")):
                yield field(item, "name") or kind.removesuffix("_call")


def _is_text(part: object) -> bool:
    return field(part, "type") in _TEXT_TYPES and isinstance(field(part, "text"), str)


MARK = re.compile(r"\(For reader ([0-9a-f]{8})\.\)\Z")
_CURSOR = re.compile(r'cursor="[\w-]+"')


def reader_of(memory: AgentMemory) -> str:
    """Return a hash of the handle's agent and audience, which identifies its contexts.

    All the speakers of a channel count as one reader, because they share its history.
    """
    person = memory.person if memory.channel is None else None
    reader = (memory.agent, person, memory.channel, *filter(None, [memory.project]))
    return hashlib.sha256(ascii(reader).encode()).hexdigest()[:16]


def place_of(context: str, texts: Iterable[str]) -> int | None:
    """The index of the first text that holds this context, or None if it has been trimmed away.

    A context is known by its cursor, so it is still found after a guardrail has redacted it.
    """
    cursor = _CURSOR.search(context)
    wanted = cursor[0] if cursor else context
    return next((index for index, text in enumerate(texts) if wanted in text), None)


#: The content blocks of Anthropic's and OpenAI's APIs, each with the fields that hold its content.
_MEDIA_BLOCKS = {
    "image": {"source"},
    "document": {"source"},
    "search_result": {"source"},
    "tool_reference": {"tool_name"},
    "image_url": {"image_url"},
    "file": {"file"},
    "input_audio": {"input_audio"},
    "input_image": {"image_url", "file_id"},
    "input_file": {"file_data", "file_id", "file_url"},
}
_TEXT_FIELDS = {"type", "text", "cache_control", "citations"}


class CallResult(NamedTuple):
    """What a tool returned, in a form that a chat API takes."""

    #: Text, or a list of content blocks.
    content: str | list[dict[str, Any]]
    is_error: bool = False

    @property
    def marked(self) -> str | list[dict[str, Any]]:
        """The content, for an API that has no flag for a failed call."""
        return f"Error: {self.content}" if self.is_error else self.content


def answer_from(result: object, block_types: tuple[str, ...]) -> CallResult:
    """Convert what a tool of the host's returned into a result for the model.

    Text and content blocks are passed on as they are, and anything else becomes JSON.

    Args:
        block_types: The kinds of content block that this API takes. Any other is an error.
    """
    if isinstance(result, mindfile.ToolResult):
        return CallResult(result.text, result.is_error)
    if isinstance(result, str):
        return CallResult(result)
    value = plain(result)
    blocks = value if isinstance(value, list) else [value]
    if not any(map(_is_media, blocks)) and not (blocks and all(map(_is_text_block, blocks))):
        text = json.dumps(value, default=_as_text, ensure_ascii=False)
        # A lone surrogate cannot be sent as UTF-8, so it is written as an escape.
        return CallResult(text.encode(errors="backslashreplace").decode())
    for block in blocks:
        if (kind := _type_of(block)) not in block_types:
            _refuse(f"a block of type {kind}" if kind else "content blocks mixed with other values")
    return CallResult(blocks)


def _type_of(block: object) -> str | None:
    kind = block.get("type") if isinstance(block, dict) else None
    return kind if isinstance(kind, str) else None


def _is_media(block: Any) -> bool:
    """Return whether this is a content block that holds an image, a file or the like.

    The type alone does not say so: `{"type": "image", "name": "a.png"}` is only a row of data.
    """
    fields = _MEDIA_BLOCKS.get(_type_of(block) or "")
    return fields is not None and not fields.isdisjoint(block)


def _is_text_block(block: Any) -> bool:
    is_text = _type_of(block) in ("text", "input_text")
    return is_text and "text" in block and _TEXT_FIELDS.issuperset(block)


def _as_text(value: object) -> str:
    if isinstance(value, bytes | bytearray):
        _refuse("bytes")
    return str(value)


def _refuse(what: str) -> NoReturn:
    raise InvalidInputError(
        f"run_tool returned {what}, which this API does not take as a tool's result. "
        "Return text, a JSON value, or content blocks in this API's own shape."
    )
