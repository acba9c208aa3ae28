"""Turning what a tool of the host's returned into a result that a chat API takes."""

from __future__ import annotations

import json
from typing import Any, NamedTuple, NoReturn

from mindfile import InvalidInputError, ToolResult

from ._messages import plain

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


class Answer(NamedTuple):
    #: Text, or a list of content blocks.
    content: str | list[dict[str, Any]]
    is_error: bool = False

    @property
    def marked(self) -> str | list[dict[str, Any]]:
        """The content, for an API that has no flag for a failed call."""
        return f"Error: {self.content}" if self.is_error else self.content


def answer_from(result: object, block_types: tuple[str, ...]) -> Answer:
    """Pass on text and content blocks as they are, and anything else as JSON."""
    if isinstance(result, ToolResult):
        return Answer(result.text, result.is_error)
    if isinstance(result, str):
        return Answer(result)
    value = plain(result)
    blocks = value if isinstance(value, list) else [value]
    if not any(map(_is_media, blocks)) and not (blocks and all(map(_is_text, blocks))):
        text = json.dumps(value, default=_as_text, ensure_ascii=False)
        return Answer(text.encode(errors="backslashreplace").decode())  # for a lone surrogate
    for block in blocks:
        if (kind := _type_of(block)) not in block_types:
            _refuse(f"a block of type {kind}" if kind else "content blocks mixed with other values")
    return Answer(blocks)


def _type_of(block: object) -> str | None:
    kind = block.get("type") if isinstance(block, dict) else None
    return kind if isinstance(kind, str) else None


def _is_media(block: Any) -> bool:
    """A row of data such as `{"type": "image", "name": "a.png"}` is no block."""
    fields = _MEDIA_BLOCKS.get(_type_of(block) or "")
    return fields is not None and not fields.isdisjoint(block)


def _is_text(block: Any) -> bool:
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
