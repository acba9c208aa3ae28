"""Messages as OpenAI's and Anthropic's APIs shape them: a role, and text or a list of parts.

A context is always the first of several parts of a user's message. Nothing else is taken for
one, so a block that a person pastes or a tool returns cannot stand in for the briefing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from mindfile import InvalidInputError, strip_context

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
    if hasattr(value, "to_dict"):
        return value.to_dict(mode="json", exclude_none=True)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def field(item: object, name: str) -> Any:
    """Read a field of a dictionary or of an SDK's object, since a history may mix the two."""
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def parts_of(message: object) -> list[Any]:
    content = field(message, "content")
    return list(content) if isinstance(content, list | tuple) else []


def text_of(message: object) -> str:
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
    content = message["content"]
    is_text = isinstance(content, str)
    parts = [{"type": text_type, "text": content}] if is_text else list(content)
    if context:
        return {**message, "content": [{"type": text_type, "text": context}, *parts]}
    if context_of(message):  # the person's own part, which must not pass for ours
        parts[0] = {**parts[0], "text": strip_context(field(parts[0], "text")) or "(removed)"}
    return {**message, "content": content if is_text else parts}


def context_message(context: str, text_type: str) -> dict[str, Any]:
    """Make a message for a context, where there is no message of the person's to put it in."""
    return with_context(user_message(_NO_MESSAGE), context, text_type)


def context_of(message: object) -> str:
    parts = parts_of(message)
    if field(message, "role") != "user" or len(parts) < 2 or not _is_text(parts[0]):
        return ""
    text: str = field(parts[0], "text")
    if not text.startswith("<memory "):
        return ""
    return "" if strip_context(text) else text


def without_context(message: Any) -> Any:
    return {**plain(message), "content": parts_of(message)[1:]} if context_of(message) else message


def with_own_contexts(history: Iterable[Any], owns: Callable[[str], bool]) -> list[Any]:
    """The history without the contexts that were meant for other agents."""
    return [one if owns(context_of(one)) else without_context(one) for one in history]


def contexts_in(history: Sequence[object]) -> list[str]:
    """The contexts that the model still has. A provider reads nothing before its last summary."""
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
    """The name that calls to this tool have. A provider's own tool may have only a type."""
    inner = field(definition, "function") or field(definition, "custom") or definition
    return field(inner, "name") or str(field(definition, "type")).partition("_preview")[0]


def tools_called(history: Iterable[object]) -> Iterator[str]:
    """The tools' names, the provider's own included: `web_search_call` counts as `web_search`."""
    for message in history:
        for call in field(message, "tool_calls") or ():
            yield field(field(call, "function") or field(call, "custom"), "name") or ""
        for item in (message, *parts_of(message)):
            kind = field(item, "type") or ""
            if kind.endswith(("_call", "tool_use")):
                yield field(item, "name") or kind.removesuffix("_call")


def _is_text(part: object) -> bool:
    return field(part, "type") in _TEXT_TYPES and isinstance(field(part, "text"), str)
