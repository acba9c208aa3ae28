"""A record of the journal, which is one line of JSON that says what a change did in one space.

It has each file's changed lines, so it can be replayed in both directions. `_core/history.py`
explains how records are kept and used.
"""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any, NamedTuple

from .._text.blocks import key_of
from .._text.diffs import Hunk, make_hunks
from .._text.encoding import Raw, clean, from_bytes, version_of
from .._text.patterns import pattern
from .checks import fits_every_zone, read_json

HAND = "hand"
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_OPTIONAL_KEYS = ("before", "after", "text", "written")
_ID = pattern(r"[0-9a-f]{20}")


class File(NamedTuple):
    """A text file's content."""

    data: bytes
    raw: Raw
    text: str  # with LF line ends, however it was saved
    version: str

    @classmethod
    def of(cls, data: bytes, code_page: str | None = None) -> File | None:
        """Return the file with these bytes, or None if they are not text."""
        raw = from_bytes(data, code_page)
        return cls(data, raw, clean(raw), version_of(data)) if raw else None


class FileRecord(NamedTuple):
    """What a change did to one file."""

    name: str
    before: str | None  # versions; None where the file did not exist
    after: str | None
    hunks: list[Hunk]  # over `Raw.text`
    encodings: tuple[str, str] = ("utf-8", "utf-8")
    #: The whole text afterwards. Stored at intervals, so that a replay can start nearby.
    text: str | None = None
    #: When its new notes were written, in ISO 8601, if that was before the change: in another tool.
    written: str | None = None
    #: The same for single notes that are older still, each with the hash of its first line.
    dates: tuple[tuple[str, str], ...] = ()

    @classmethod
    def between(cls, name: str, old: File | None, new: File | None) -> FileRecord:
        one, other = (file.raw if file else Raw("", "utf-8") for file in (old, new))
        versions = (old.version if old else None, new.version if new else None)
        hunks = make_hunks(one.text, other.text)
        return cls(name, *versions, hunks, (one.encoding, other.encoding))

    @property
    def added(self) -> str:
        """The lines that the change added."""
        return "".join(line[1:] for hunk in self.hunks for line in hunk.lines if line[0] == "+")

    @property
    def weight(self) -> int:
        """Roughly how many bytes the record takes."""
        return 100 + sum(len(line) for hunk in self.hunks for line in hunk.lines)

    @property
    def stands_alone(self) -> bool:
        """Whether the text afterwards can be had from this record alone."""
        return self.before is None or self.after is None or self.text is not None


class Record(NamedTuple):
    id: str
    at: datetime
    by: str
    reason: str
    files: tuple[FileRecord, ...]
    turn: str | None = None
    #: The key of the space that the turn belongs to, if that is not this one.
    origin: str | None = None
    #: The keys of all spaces of the change, if there are several. Each has a record of this id.
    spaces: tuple[str, ...] = ()
    undoes: str | None = None
    outside: bool = False
    #: Labels that the change took off, and labels that an undo put back.
    trusted: tuple[str, ...] = ()
    distrusted: tuple[str, ...] = ()
    #: Lines that the change added to the space's retractions, and lines that it took out.
    retracted: tuple[str, ...] = ()
    unretracted: tuple[str, ...] = ()
    #: True if this is no change, but holds whole texts from which later records are replayed.
    base: bool = False
    #: True for an import that brings messages to the space. Each of them carries this record's id.
    imports: bool = False

    def written(self, file: FileRecord, line: str = "") -> datetime:
        """Return when the notes that the change added to a file were written, or this line."""
        moment = dict(file.dates).get(key_of(line), file.written) if file.dates else file.written
        return datetime.fromisoformat(moment) if moment else self.at

    def encode(self) -> bytes:
        files = [_without_defaults(file) for file in self.files]
        return (
            to_json({**_without_defaults(self), "at": self.at.isoformat(), "files": files}) + b"\n"
        )


def to_json(value: object) -> bytes:
    # A stray byte of a damaged file is a lone surrogate, and its backslash form is valid JSON.
    return _ENCODER.encode(value).encode("utf-8", "backslashreplace")


def decode_record(line: bytes) -> Record | None:
    """Return None for a damaged line, so that the lines around it can still be read."""
    return read_json(line, _decode_record)


def _decode_record(stored: Any) -> Record:
    if not _ID.fullmatch(stored["id"]):
        raise ValueError(stored["id"])
    rest: dict[str, Any] = {}
    for key, default in Record._field_defaults.items():
        if key in stored:  # The type of a field's default tells how to read it.
            read = {bool: bool, tuple: _texts}.get(type(default), _optional)
            rest[key] = read(stored[key])
    by, reason, files = _text(stored["by"]), _text(stored["reason"]), stored["files"]
    at = _moment(stored["at"])
    return Record(stored["id"], at, by, reason, tuple(map(_decode_file, files)), **rest)


def _decode_file(stored: Any) -> FileRecord:
    hunks = [Hunk(int(old), int(new), list(lines)) for old, new, lines in stored["hunks"]]
    name = _text(stored["name"])
    marks = {line[0] for hunk in hunks for line in map(_text, hunk.lines)}
    if not marks <= {" ", "-", "+"} or any(part[0] == "." for part in name.split("/")):
        raise ValueError(name)
    old, new = _texts(stored.get("encodings", ("utf-8", "utf-8")))
    before, after, text, written = map(_optional, map(stored.get, _OPTIONAL_KEYS))
    dates = tuple((_text(key), _text(moment)) for key, moment in stored.get("dates", ()))
    for moment in filter(None, (written, *dict(dates).values())):
        _moment(moment)
    return FileRecord(name, before, after, hunks, (old, new), text, written, dates)


def _moment(text: str) -> datetime:
    at = datetime.fromisoformat(text)
    if at.utcoffset() is None or not fits_every_zone(at):
        raise ValueError(text)
    return at


def _without_defaults(value: Record | FileRecord) -> dict[str, object]:
    defaults = value._field_defaults
    return {k: v for k, v in value._asdict().items() if k not in defaults or v != defaults[k]}


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(map(_text, values))


def _optional(value: object) -> str | None:
    return None if value is None else _text(value)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return value
