"""Conversations on the backend: one JSON object a line, so that no text can forge a message."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal, get_args

import attrs

from .._text.encoding import from_bytes, readable
from .layout import Space
from .records import to_json

Role = Literal["person", "agent", "other_agent", "outside"]
ROLES: tuple[Role, ...] = get_args(Role)
FOLDER = "conversations"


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


def transcript_path(space: Space, stem: str) -> str:
    return space.path(f"{FOLDER}/{stem}.jsonl")


def encode_message(message: Message) -> bytes:
    assert message.at is not None
    stored: dict[str, object] = {"id": message.id, "at": message.at.isoformat()}
    stored |= {"role": message.role, "speaker": message.speaker, "text": message.text}
    stored |= {"outside": True} if message.outside else {}
    stored |= {"turn": message.turn} if message.turn else {}
    return to_json(stored) + b"\n"


def decode_message(line: bytes) -> Message | None:
    """None for a line that is blank or damaged. Only `text` is needed of one written by hand."""
    try:
        try:
            stored = json.loads(line.decode("utf-8-sig"))
        except UnicodeDecodeError:
            stored = json.loads(raw.text if (raw := from_bytes(line)) else "")
        text, given = stored["text"], stored.get("role", "person")
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    if not isinstance(text, str):
        return None
    role: Role = next((known for known in ROLES if known == given), "outside")
    speaker, id_, turn = (_as_text(stored.get(key)) for key in ("speaker", "id", "turn"))
    outside = role == "outside" or bool(stored.get("outside"))
    return Message(readable(text), speaker, role, _moment(stored.get("at")), id_, outside, turn)


def messages_in(data: bytes, start: int = 0) -> Iterator[tuple[int, int, Message]]:
    """Each message with the offsets of its line, counted from `start`."""
    for line in data.split(b"\n"):
        if line and (message := decode_message(line)):
            yield start, start + len(line) + 1, message
        start += len(line) + 1


def _as_text(value: object) -> str | None:
    return readable(str(value)) if isinstance(value, str | int) else None


def _moment(value: object) -> datetime | None:
    try:
        at = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    return None if not 1 < at.year < 9999 else at if at.tzinfo else at.replace(tzinfo=UTC)
