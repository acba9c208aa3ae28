"""Which part of the history a caller sees: that of the files which it may write."""

from __future__ import annotations

from .._core.access import SHARE
from .._core.layout import Space
from .._core.reading import Reading
from .._core.records import Record

_ONE_OF_EACH_RIGHT = ("MEMORY.md", "SOUL.md", "ABOUT.md", "AGENTS.md")


def journal_spaces(reading: Reading) -> list[Space]:
    reading.refuse_agents("use the journal")
    right_in = reading.access.right_in
    return [s for s in reading.spaces() if any(right_in(s, n) >= SHARE for n in _ONE_OF_EACH_RIGHT)]


def visible_part(reading: Reading, space: Space, record: Record) -> Record | None:
    right_in = reading.access.right_in
    files = tuple(file for file in record.files if right_in(space, file.name) >= SHARE)
    is_seen = bool(files) if record.files else right_in(space, "MEMORY.md") >= SHARE
    return record._replace(files=files) if is_seen and not record.base else None
