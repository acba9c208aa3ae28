"""Counting how often recall gives each note to a turn, so that tidy can tell which are in use.

A space has one file with lines of `<key of the note> <date> <count>`. Turns append to it, so a
note may have many lines, which add up.

`tally` works out the new lines within the turn's read, and `save_tally` appends them afterwards.
That takes no lock and no disk sync, so a crash may lose the last few counts.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from functools import partial
from typing import NamedTuple

from .._core.draft import Draft
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import MindfileError
from .._format.layout import Space, locate
from ..storage import Put

NAME = "recalled"


class Count(NamedTuple):
    last: date
    times: int


def decode(data: bytes | None) -> dict[str, Count]:
    """By the key of the note. A line that a crash has damaged is skipped."""
    counts: dict[str, Count] = {}
    for line in (data or b"").decode("ascii", "ignore").splitlines():
        with suppress(ValueError):
            key, day, times = line.split(" ")
            new, old = Count(date.fromisoformat(day), int(times)), counts.get(key)
            counts[key] = Count(max(old.last, new.last), old.times + new.times) if old else new
    return counts


def encode(counts: Mapping[str, Count]) -> bytes:
    return "".join(f"{key} {last} {times}\n" for key, (last, times) in counts.items()).encode()


#: At this size the file is summed up, and keeps the notes that were recalled last.
_MAX_BYTES = 256 * 1024
_MAX_NOTES = 5000


#: For each space, the lines to add to its file of counts, and whether that file is full.
Tally = list[tuple[Space, bytes, bool]]


def tally(reading: Reading, recalled: Iterable[tuple[str, Iterable[str]]]) -> Tally:
    """Return the lines to add for excerpts, each given as its shown path and its notes' keys."""
    counts: dict[Space, dict[str, Count]] = {}
    for path, keys in recalled:
        with suppress(MindfileError):
            if (space := locate(reading.access.in_layout(path))[0]).is_memory:
                once = dict.fromkeys(keys, Count(reading.now.date(), 1))
                counts.setdefault(space, {}).update(once)
    return [(space, encode(one), _is_full(reading, space)) for space, one in counts.items()]


def save_tally(scope: Scope, counted: Tally) -> None:
    if scope.store.read_only:
        return
    with suppress(MindfileError):  # A count is not worth the failure of a turn.
        for space, lines, is_full in counted:
            if is_full:
                Scope(scope.store).change("", partial(_sum_up, space), [space])
            scope.store.backend.jot(space.data(NAME), lines)


def _is_full(reading: Reading, space: Space) -> bool:
    with suppress(MindfileError):
        found = reading.view.stat(space.data(NAME))
        return found is not None and found.size >= _MAX_BYTES
    return False


def _sum_up(space: Space, draft: Draft) -> None:
    """Rewrite the file with one line for each note, keeping the notes that were recalled last."""
    if old := draft.view.read(space.data(NAME)):
        latest = sorted(decode(old).items(), key=lambda pair: pair[1])[-_MAX_NOTES:]
        draft.keep(space, Put(space.data(NAME), encode(dict(latest)), old))
