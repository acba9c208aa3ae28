"""The cursor: what a conversation has been told so far, as a short string.

A provider caches a prompt only while its start stays the same. So earlier contexts stay in the
history as they are, and each turn adds only what is new. That needs to know what the model has
been given, and a server-side record would be wrong as soon as the host cut or forked the history.
The cursor therefore travels in the context itself, and describes it:

    a seal     ties it to one agent, audience and conversation, and catches a mangled copy
    the day    since notes expire and logs roll out by date
    outside    whether any context so far held content from outside
    held_from  where in the transcript the full context came: the model has all from there on
    slots      for each file, the start of its version and a hash of what was shown of it
    given      the starts of the keys of the last notes that were recalled

It holds no text. To tell what changed in a file, the next turn takes the old version from a cache
or from the journal, works out what would have been shown of it, and checks that against the
hash. If that fails, the file is sent whole. A cursor that is not valid is no error either: it
gets a full context. So a wrong cursor costs tokens, and never a fact.

A context that builds on another names it by the start of its cursor. `find_cursor` follows that
chain through a history, and finds nothing once the full context at its head has been cut.
"""

from __future__ import annotations

import base64
import hashlib
import struct
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from .._errors import InvalidInputError
from .._format.checks import checked_list
from .._format.layout import digest
from .._text.quoting import CONTEXT_BLOCK, without_context

#: How many recalled notes a cursor remembers.
MAX_GIVEN = 100
#: A context names the one that it builds on by so many characters of its cursor.
LINK_CHARS = 6

_HEADER = struct.Struct(">IH")
_SLOT = struct.Struct(">2s4s4s")
_SEAL_BYTES = 5
_KEY_BYTES = 4
_OFFSET = struct.Struct(">I")


class ShownFile(NamedTuple):
    """The first eight digits of a file's version, and of the hash of what was shown of it."""

    version: str
    shown: str


class Cursor(NamedTuple):
    day: date
    outside: bool
    #: What was shown of each file, by the `slot_name` of its path.
    slots: dict[str, ShownFile]
    #: The starts of recalled notes' keys, oldest first.
    given: tuple[str, ...]
    #: An offset in bytes into the transcript.
    held_from: int = 0

    def encode(self, binding: str) -> str:
        """Return the cursor as text. Only `decode_cursor` with the same `binding` accepts it."""
        stamp = self.day.toordinal() * 2 + self.outside
        payload = _HEADER.pack(stamp, len(self.slots))
        for name, slot in self.slots.items():
            payload += _SLOT.pack(*map(bytes.fromhex, (name, *slot)))
        payload += _OFFSET.pack(min(self.held_from, 2**32 - 1))
        payload += bytes.fromhex("".join(self.given[-MAX_GIVEN:]))
        return base64.urlsafe_b64encode(_seal(binding, payload) + payload).decode().rstrip("=")


def slot_name(path: str) -> str:
    return digest(path)[:4]


def short_key(key: str) -> str:
    return key[: 2 * _KEY_BYTES]


def decode_cursor(cursor: object, binding: str) -> Cursor | None:
    """Return None for anything but a cursor with this binding, which names its conversation."""
    if not isinstance(cursor, str) or len(cursor) > 100_000:
        return None
    try:
        data = base64.urlsafe_b64decode(cursor + "==")
        seal, payload = data[:_SEAL_BYTES], data[_SEAL_BYTES:]
        if seal != _seal(binding, payload):
            return None
        stamp, count = _HEADER.unpack_from(payload)
        end = _HEADER.size + count * _SLOT.size
        (held_from,), keys = _OFFSET.unpack_from(payload, end), payload[end + _OFFSET.size :]
        slots = _SLOT.iter_unpack(payload[_HEADER.size : end])
        return Cursor(
            date.fromordinal(stamp // 2),
            bool(stamp % 2),
            {name.hex(): ShownFile(version.hex(), shown.hex()) for name, version, shown in slots},
            tuple(keys.hex(" ", _KEY_BYTES).split()),
            held_from,
        )
    except (ValueError, struct.error):
        return None


def _seal(binding: str, payload: bytes) -> bytes:
    return hashlib.sha256(binding.encode() + payload).digest()[:_SEAL_BYTES]


def find_cursor(texts: Iterable[str]) -> str | None:
    """The cursor to pass as `since`, from the contexts that a history still holds, oldest first.

    None if the full context, on which the later ones build, is no longer among them.
    """
    cursor = None
    for given in [texts] if isinstance(texts, str) else checked_list(texts, "texts"):
        for link, own in CONTEXT_BLOCK.findall(_as_text(given)):
            if not link or (cursor and cursor.startswith(link)):
                cursor = own
    return cursor


def strip_context(text: str) -> str:
    """A message without the contexts that were put into it."""
    return without_context(_as_text(text))


def _as_text(value: object) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"Give a message's text, not {type(value).__name__}.")
    return value
