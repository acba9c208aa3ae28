"""Bounding the diaries and the audit log, which both have one file of lines for each day."""

from __future__ import annotations

from collections.abc import Iterator

from .._core.draft import Draft
from .._core.layout import ROOT, Space, space_of
from .._core.reading import Reading
from .._core.scope import Scope
from .._text.names import day_of
from ..storage import Put

_AUDIT = ".mindfile/audit"


def audited_spaces(reading: Reading) -> set[Space]:
    """Someone who was only ever read to has an audit log and no other file."""
    found = (space_of(name) for name in reading.view.list(_AUDIT))
    return {ROOT, *filter(None, found)}


def trim(scope: Scope, space: Space, folder: str, days: int, limit: int) -> int:
    """Drop the oldest lines, and return how many bytes they were. The newest may stay over size."""
    freed = []

    def build(draft: Draft) -> None:
        steps = []
        for path, room in _excess(draft, folder, days, limit):
            if (old := draft.view.read(path)) is not None:
                steps.append(Put(path, _last_lines(old, room) if room else None, old))
        draft.keep(space, *(step for step in steps if step.data != step.old))
        freed.append(sum(len(step.old or b"") - len(step.data or b"") for step in steps))

    if not scope.read(lambda reading: any(_excess(reading, folder, days, limit))):
        return 0
    scope.change("retention", build, [space])
    return freed[-1]


def _excess(reading: Reading, folder: str, days: int, limit: int) -> Iterator[tuple[str, int]]:
    """Each file that is too old or too much, with how many of its bytes may stay."""
    today, room = reading.now.date(), limit
    for name in sorted(reading.children(folder), reverse=True):
        day = day_of(name.removesuffix(".jsonl")) if name.endswith(".jsonl") else None
        if day and (stat := reading.view.stat(path := f"{folder}/{name}")):
            if (today - day).days > days:
                yield path, 0
            elif stat.size > room:
                yield path, limit if room == limit else 0
            room -= stat.size


def _last_lines(data: bytes, room: int) -> bytes:
    last = data.rfind(b"\n", 0, len(data) - 1) + 1
    start = data.find(b"\n", len(data) - room - 1) + 1 if len(data) > room else 0
    return data[min(start, last) :]
