"""Reading a conversation for the model, as both digests and learning do.

Each of the two remembers the last message that it has read by that message's *mark*, which is
usually its id. A later run goes back through the transcript as far as that mark, and cuts what
follows into pieces that are small enough for one call of the model.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from .._core.citations import Said
from .._core.reading import Reading
from .._errors import UnreadableError
from .._format.layout import Space, locate, stem_of
from .._format.transcripts import Message, latest_messages
from .._language.dates import weekday_of
from .._memory.conversations import transcript_paths
from .._text.quoting import element, quoted
from .._text.secrets import mask_secrets

MAX_ID_CHARS = 1000
#: The messages that one call of the model reads, in order, each with its excerpt for the prompt.
Piece = dict[Said, str]


def mark_of(said: Said) -> str:
    """Return a message's id. One that was written by hand may have none, and goes by its offset."""
    id_ = (said.message.id or "").strip()
    return id_ if 0 < len(id_) <= MAX_ID_CHARS else f"byte {said.offset}"


def last_messages(reading: Reading, space: Space) -> Iterator[tuple[str, str | None, float]]:
    """Yield each conversation's stem, its last message's mark, and how many seconds ago that was.

    Only the end of each transcript is read, since `maintain` calls this often. A transcript that
    cannot be read has no mark, and counts as idle for ever.
    """
    for path in transcript_paths(reading, space):
        try:
            stat = reading.view.stat(path)
            if stat and (line := next(latest_messages(reading.view, path, stat.size), None)):
                last = Said(space.name(path), line[0], line[2])
                at = last.message.at.timestamp() if last.message.at else stat.modified_ns / 1e9
                # A message that a wrong clock dated in the future must not hold up the work.
                yield stem_of(path), mark_of(last), abs(reading.now.timestamp() - at)
        except UnreadableError:
            yield stem_of(path), None, math.inf


def messages_from(reading: Reading, path: str, is_first: Callable[[Said], bool]) -> list[Said]:
    """Return a transcript's messages from the last one that `is_first` accepts, or else all."""
    found, name = [], locate(path)[1]
    for offset, _, message in latest_messages(reading.view, path):
        found.append(Said(name, offset, message))
        if is_first(found[-1]):
            break
    return found[::-1]


def pieces(messages: list[Said], show: Callable[[Message], str], max_chars: int) -> Iterator[Piece]:
    """Cut messages into pieces of about `max_chars`.

    `show` returns a message's excerpt, or "" if the model is not to see it. Such a message still
    belongs to a piece, so that the mark moves past it.
    """
    piece: Piece = {}
    size = 0
    for said in messages:
        shown = show(said.message)
        if size and shown and size + len(shown) > max_chars:
            yield piece
            piece, size = {}, 0
        piece[said] = shown
        size += len(shown)
    if piece:
        yield piece


def excerpt(reading: Reading, message: Message, text: str, max_chars: int) -> str:
    """Return a message as a prompt quotes it. Of a long one, that is its start and its end.

    The weekday is spelled out, because models are bad at working it out from a date.
    """
    if not text.strip():
        return ""
    text, half = mask_secrets(text), max_chars // 2  # Mask first, or a cut may leave half a secret.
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
