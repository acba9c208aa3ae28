"""Checks of what comes in: a caller's arguments, and stored data that may be damaged.

Each `checked_` function returns its argument, or raises an error that names it and says what to
give instead. `read_json` reads what a crash, a bad disk or an editor may have damaged.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, TypeVar

from .._errors import InvalidInputError, LimitError
from .identity import OWNER, Owner

MAX_FILE_BYTES = 4 * 1024 * 1024
MAX_MESSAGE_BYTES = 1024 * 1024
MAX_NOTE_BYTES = 64 * 1024
MAX_ID_BYTES = 16 * 1024
MAX_TITLE_BYTES = 2000
MAX_PATH_BYTES = 1024
MAX_NAME_BYTES = 255
MAX_PATH_DEPTH = 20


def checked_text(value: object, what: str, limit: int, *, may_be_blank: bool = False) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"{what} must be text, not {type(value).__name__}.")
    if not may_be_blank and not value.strip():
        raise InvalidInputError(f"{what} is empty. Give some text.")
    if "\0" in value:
        raise InvalidInputError(f"{what} holds a NUL character, so it is not text. Remove it.")
    try:
        size = len(value) if len(value) > limit else len(value.encode())
    except UnicodeEncodeError:
        raise InvalidInputError(f"{what} holds half of a surrogate pair. Remove it.") from None
    if size > limit:
        raise LimitError(f"{what} is over the limit of {limit:,} bytes. Shorten or split it.")
    return value


def checked_id(value: object, what: str) -> str:
    if value is None or (isinstance(value, str) and not value.strip()):
        raise InvalidInputError(f"The id of the {what} is missing (got {value!r}). Give one.")
    return checked_text(value, f"The id of the {what}", MAX_ID_BYTES)


def checked_person(value: object) -> str | Owner:
    return OWNER if value is OWNER else checked_id(value, "person")


def checked_function(value: T, what: str) -> T:
    """Check a function that the host may give. None, which stands for no function, passes."""
    if value is not None and not callable(value):
        raise InvalidInputError(f"{what} must be callable, not {type(value).__name__}.")
    return value


def local_path(value: object, what: str = "A place on this machine") -> Path:
    """Check a path on the host's disk, and expand `~` in it. `what` names it in the error."""
    text = os.fsdecode(value) if isinstance(value, str | os.PathLike) else ""
    if not text.strip() or "\0" in text:
        raise InvalidInputError(f"{what} must be a path, not {value!r:.80}.")
    return Path(os.path.expanduser(text))


def real_path(value: object, what: str) -> Path:
    """Check a path that the caller gave, and follow its links. `what` names it in the error."""
    return Path(os.path.realpath(local_path(value, what)))


def checked_day(value: object, what: str) -> date:
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    try:
        return date.fromisoformat(str(value).strip())
    except ValueError:
        shown = repr(value)[:40]
        raise InvalidInputError(f"{what} must be a date such as 2030-01-31, not {shown}.") from None


def fits_every_zone(moment: datetime) -> bool:
    """Return False at the very ends of the calendar, where `astimezone` overflows."""
    return 1 < moment.year < 9999


def checked_moment(value: object, what: str) -> datetime:
    if isinstance(value, datetime) and value.utcoffset() is not None:
        if not fits_every_zone(value):
            raise InvalidInputError(f"{what} must be in the years 2 to 9998, not {value.year}.")
        return value
    raise InvalidInputError(f"{what} must be a datetime with a time zone, not {value!r:.80}.")


def checked_count(value: object, what: str, least: int = 0) -> int:
    if isinstance(value, int) and not isinstance(value, bool) and value >= least:
        return min(value, sys.maxsize)
    raise InvalidInputError(f"{what} must be a whole number from {least} up, not {value!r:.40}.")


def checked_list(values: object, what: str) -> list[object]:
    """Return the values as a list. A string is refused, or it would be read by its letters."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidInputError(f"{what} must be a list, not {type(values).__name__}.")
    return list(values)


T = TypeVar("T")

#: What is raised by parsing text that is not JSON, or by using JSON of an unexpected shape.
#: Catch it directly where the damage is to be reported, and use `read_json` elsewhere.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


def read_json(data: bytes | str | None, decode: Callable[[Any], T]) -> T | None:
    """Return what `decode` makes of the JSON, or None if it is missing or damaged.

    `decode` may assume the right shape, since the errors of a wrong one count as damage.
    """
    if not data:
        return None
    try:
        return decode(json.loads(data))
    except DAMAGE:
        return None


def read_moment(value: object) -> datetime | None:
    """Return a stored time, or None if it is missing or damaged. With no zone, it is in UTC."""
    try:
        at = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    if not fits_every_zone(at):
        return None
    return at if at.tzinfo else at.replace(tzinfo=UTC)


def on_new_line(tail: bytes | None, lines: bytes) -> bytes:
    """Return what to append to a file that ends in `tail`, so that `lines` start a new line.

    A crash can leave half a line at the end. Whatever was joined to it would be lost with it.
    """
    if tail and not tail.endswith(b"\n"):
        return b"\n" + lines
    return lines
