"""What digests and learning both need of a transcript: marks, its last message, and excerpts."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._core.reading import Reading
from .._format.transcripts import Message, latest_messages
from .._language.dates import weekday_of
from .._text.quoting import element, quoted
from .._text.secrets import mask_secrets

MAX_ID_CHARS = 1000


class LastMessage(NamedTuple):
    mark: str
    idle_seconds: float


def mark_of(message: Message, offset: int) -> str:
    """Its id; for a message that was written by hand and has none, its place."""
    id_ = (message.id or "").strip()
    return id_ if 0 < len(id_) <= MAX_ID_CHARS else f"byte {offset}"


def last_message(reading: Reading, path: str) -> LastMessage | None:
    """Reads only the end of the transcript, since this runs for each at every `maintain`."""
    if not (stat := reading.view.stat(path)):
        return None
    for offset, _, last in latest_messages(reading.view, path, stat.size):
        at = last.at.timestamp() if last.at else stat.modified_ns / 1e9
        # A message that a wrong clock has dated in the future must not hold up its conversation.
        return LastMessage(mark_of(last, offset), abs(reading.now.timestamp() - at))
    return None


def messages_from(
    reading: Reading, path: str, is_first: Callable[[str, Message], bool]
) -> list[tuple[int, int, Message]]:
    """With their offsets, from the last one that `is_first` accepts with its mark, or else all."""
    found = []
    for start, end, message in latest_messages(reading.view, path):
        found.append((start, end, message))
        if is_first(mark_of(message, start), message):
            break
    return found[::-1]


def excerpt(reading: Reading, message: Message, text: str, max_chars: int) -> str:
    """A message in a prompt. Its weekday is spelled out, as models work one out badly."""
    text, half = mask_secrets(text), max_chars // 2  # before a cut can leave half of a secret
    if len(text) > max_chars:
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
    at = message.at and message.at.astimezone(reading.now.tzinfo)
    return element(
        "excerpt",
        quoted(text),
        role=message.role,
        speaker=message.speaker and message.speaker[:100],
        outside="true" if message.outside and message.role != "agent" else None,
        at=at and f"{weekday_of(at)} {at:%Y-%m-%d %H:%M}",
    )
