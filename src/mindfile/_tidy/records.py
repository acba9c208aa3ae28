"""Recent logs and digests, as notes that a policy can read and name as sources."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, time
from typing import Literal

from .._errors import UnreadableError
from .._format.layout import is_markdown, stem_of
from .._memory.notes import Note
from .._text import frontmatter
from .._text.names import day_of
from .note_files import NoteFiles, StoredNote

_LOGGED_AT = re.compile(r"([01]\d|2[0-3]):([0-5]\d)\s+")


def recent(
    files: NoteFiles, kind: Literal["log", "digest"], days: int
) -> list[tuple[Note, StoredNote]]:
    """Those of the last so many days, oldest first. A file that cannot be read is skipped."""
    reading, space = files.reading, files.space
    found: list[tuple[Note, StoredNote]] = []
    for name in sorted(reading.listing(space)):
        if reading.access.kind(space, name) != kind or not is_markdown(name):
            continue
        with suppress(UnreadableError):
            written = _written(files, name, kind)
            if written and (reading.now.date() - written.date()).days < days:
                entries = files.entries(space.path(name)).values()
                found += [(_as_note(entry, name, written, kind), entry) for entry in entries]
    return sorted(found, key=lambda pair: pair[0].at or reading.now)


def _written(files: NoteFiles, name: str, kind: str) -> datetime | None:
    zone = files.reading.now.tzinfo
    if kind == "log":
        day = day_of(stem_of(name))
        return datetime.combine(day, time(), zone) if day else None
    values, _ = frontmatter.split(files.reading.text(files.space.path(name)))
    try:
        return datetime.fromisoformat(str(values.get("updated"))).astimezone(zone)
    except (ValueError, OverflowError):
        return None


def _as_note(entry: StoredNote, name: str, written: datetime, kind: str) -> Note:
    text = entry.block.text
    if kind == "log" and (logged := _LOGGED_AT.match(text)):
        written = written.replace(hour=int(logged[1]), minute=int(logged[2]))
        text = text[logged.end() :]
    return Note(
        id=entry.id,
        text=text,
        path=name,
        line=entry.block.start + 1,
        section=entry.block.section,
        at=written,
        outside=entry.outside,
    )
