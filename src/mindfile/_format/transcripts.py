"""How conversations are stored, which is one JSON object on each line.

JSON escapes line breaks, so no text in a message can pass for another message. People may write or
edit a transcript by hand, so reading accepts other encodings, missing fields and damaged lines.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import get_args

import attrs

from .._text.diffs import split_lines
from .._text.encoding import from_bytes, readable
from .._text.quoting import without_context
from ..storage import Append, View
from .checks import DAMAGE, MAX_MESSAGE_BYTES, checked_text, on_new_line, read_moment
from .layout import CONVERSATIONS, Space
from .line_set import LineSet
from .records import to_json
from .settings import Role

ROLES: tuple[Role, ...] = get_args(Role)
#: What chat APIs call the roles, as someone who writes a transcript by hand may too.
_ROLE_NAMES: dict[str, Role] = {
    **{role: role for role in ROLES},
    **dict.fromkeys(("user", "human"), "person"),
    **dict.fromkeys(("assistant", "ai", "model"), "agent"),
}
_TEXT_KEYS = ("speaker", "id", "turn", "person", "title", "imported")
_FIRST_READ_BYTES = 4096
_WIDE_STARTS = {c.encode(codec): codec for codec in ("utf-16-le", "utf-16-be") for c in "\ufeff{"}


@attrs.frozen
class Message:
    """One message of a conversation. When it is added, a missing time or id is supplied."""

    text: str
    speaker: str | None = None
    #: "person", "agent", "other_agent", or "outside" for a webhook or forwarded content.
    role: Role = "person"
    at: datetime | None = None
    id: str | None = None
    #: Whether its words may come from outside, whatever its role.
    outside: bool = False
    #: The turn that recorded it.
    turn: str | None = None
    #: In a channel, the id of the person who said it, if `speaker` is anything else, such as a
    #: display name. Export and erasure find their messages by it.
    person: str | None = None
    #: The title that the conversation had in another tool. Only its first message carries it.
    title: str | None = None
    #: The id of the import that brought it. An undo of that import removes it.
    imported: str | None = None


class Imported(LineSet):
    """The messages and notes that imports have brought into a space, so that none comes twice.

    A line holds the hashes by which one of them is known, and then the id of its import. The line
    stays when the text is purged, rewound or trimmed, so a later import does not bring it back.
    """

    FILE = "imported"

    def hashes(self) -> set[str]:
        return {word for line in self.lines for word in line.split()}

    @classmethod
    def appended(cls, space: Space, lines: Iterable[str]) -> Append:
        """Return the step that adds lines without reading the file, which keeps imports linear."""
        return Append(space.data(cls.FILE), "".join(f"\n{line}" for line in lines).encode())


def transcript_name(stem: str) -> str:
    """Return a transcript's name within its space, such as `conversations/t-42.jsonl`."""
    return f"{CONVERSATIONS}/{stem}.jsonl"


def transcript_path(space: Space, stem: str) -> str:
    return space.path(transcript_name(stem))


def message_text(text: object) -> str:
    """Return a message as it is stored. Odd characters are replaced, and never refused."""
    if isinstance(text, str):
        text = without_context(readable(text).replace("\0", "\N{REPLACEMENT CHARACTER}"))
    return checked_text(text, "The message", MAX_MESSAGE_BYTES, may_be_blank=True)


def encode_message(message: Message) -> bytes:
    assert message.at is not None
    stored: dict[str, object] = {"id": message.id, "at": message.at.isoformat()}
    stored |= {"role": message.role, "speaker": message.speaker, "text": message.text}
    for key in ("outside", "turn", "person", "title", "imported"):
        if value := getattr(message, key):
            stored[key] = value
    return to_json(stored) + b"\n"


def decode_message(line: bytes) -> Message | None:
    """Return None for a blank or damaged line. One written by hand needs only `text`."""
    try:
        try:
            stored = json.loads(line.decode(_wide_codec(line) or "utf-8").lstrip("\ufeff"))
        except UnicodeDecodeError:
            stored = json.loads(raw.text if (raw := from_bytes(line)) else "")
        text, given = stored["text"], stored.get("role", "person")
    except DAMAGE:
        return None
    if not isinstance(text, str):
        return None
    role = _ROLE_NAMES.get(str(given).strip().lower(), "outside")
    speaker, id_, *rest = map(_as_text, map(stored.get, _TEXT_KEYS))
    outside = role == "outside" or bool(stored.get("outside"))
    at = read_moment(stored.get("at"))
    return Message(readable(text), speaker, role, at, id_, outside, *rest)


def messages_in(data: bytes, start: int = 0) -> Iterator[tuple[int, int, Message]]:
    """Yield each message with the start and the end of its line, counted from `start`."""
    codec = _wide_codec(data)
    for line in _wide_lines(data, codec) if codec else data.splitlines(keepends=True):
        if message := decode_message(line):
            end = start + len(line)
            if not codec and not line.endswith((b"\r", b"\n")):
                end += 1  # counts the line break that the next append will add
            yield start, end, message
        start += len(line)


def latest_messages(
    view: View, path: str, end: int | None = None
) -> Iterator[tuple[int, int, Message]]:
    """Yield the same as `messages_in`, but newest first, from the line that ends at `end`.

    It reads only as far back as the caller goes, since one conversation may run for years.
    """
    if end is None:
        end = found.size if (found := view.stat(path)) else 0
    length = _FIRST_READ_BYTES
    while end:
        start = max(end - length, 0)
        data = view.read(path, start, end - start) or b""
        # The first line may be cut. UTF-16, which has zeros, can be read only from its start.
        cut = data.find(b"\n") + 1 if start else 0
        if start and (not cut or b"\0" in data):
            length *= 8
            continue
        yield from reversed(list(messages_in(data[cut:], start + cut)))
        end, length = start + cut, length * 2


def around(data: bytes, id_: str | None, count: int) -> bytes:
    """Return `count` lines on each side of a message, or with no id, the last lines.

    If the message is not found, return all lines.
    """
    if _wide_codec(data):
        return data
    start = end = data.find(b'{"id":%b,' % to_json(id_)) if id_ else len(data)
    if start < 0:  # it may have been written by hand, with other spacing
        return data
    for _ in range(count + 1):
        start, end = max(data.rfind(b"\n", 0, start), 0), data.find(b"\n", end) + 1 or len(data)
    return data[start:end]


def as_continuation(lines: bytes, head: bytes, tail: bytes) -> bytes:
    """Return new lines as they must be added to a transcript with this start and end."""
    if codec := _wide_codec(head):
        text = lines.decode()
        if tail != "\n".encode(codec):
            text = "\n" + text
        return text.encode(codec)
    return on_new_line(tail, lines)


def _wide_codec(data: bytes) -> str | None:
    """Return the codec of a transcript in UTF-16, which is how some Windows tools save it."""
    return _WIDE_STARTS.get(data[:2])


def _wide_lines(data: bytes, codec: str) -> Iterator[bytes]:
    text = data[: len(data) // 2 * 2].decode(codec, "surrogatepass")
    return (line.encode(codec, "surrogatepass") for line in split_lines(text))


def _as_text(value: object) -> str | None:
    return readable(str(value)) if isinstance(value, str | int) else None
