"""Following a file back through its moves, to every record that holds its text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._core.access import SHARE
from .._core.hand_edits import differs
from .._core.history import mentioning
from .._core.layout import Space, locate
from .._core.reading import Reading
from .._core.records import HAND, FileRecord, Record

#: The ids of the records that go, for each name in a space.
Lives = dict[tuple[Space, str], set[str]]


def lives_of(
    reading: Reading, paths: Iterable[str], spaces: list[Space]
) -> tuple[Lives, list[FileRecord]]:
    """All records of these paths, and those of earlier names for as long as the file had them."""
    lives: Lives = {}
    found: list[FileRecord] = []
    by_key = {space.key: space for space in spaces}
    todo: list[tuple[Space, str, str | None]] = [(*locate(path), None) for path in paths]
    todo += [one for path in paths for one in _renamed_by_hand(reading, path)]
    for space, name, until in todo:
        if reading.access.right_in(space, name) < SHARE:
            continue
        has_begun = until is None
        for record, file in reading.history(space).of_file(name):
            has_begun |= record.id == until
            if not has_begun or record.id in lives.get((space, name), ()):
                continue
            lives.setdefault((space, name), set()).add(record.id)
            found.append(file)
            if file.before is None:
                others = [by_key[key] for key in record.spaces if key in by_key] or [space]
                todo += [(*old, record.id) for old in _sources(reading, others, record, file)]
                if until is not None:
                    break
    return lives, found


def _sources(
    reading: Reading, spaces: list[Space], change: Record, made: FileRecord
) -> list[tuple[Space, str]]:
    """The file that a change deleted as it made this one, if that was a move."""
    files = [
        (space, file)
        for space in spaces
        for record in reading.history(space).newest_first(mentioning([change.id]))
        if record.id == change.id
        for file in record.files
    ]
    deleted = [(space, file) for space, file in files if file.after is None]
    same = [(space, file) for space, file in deleted if file.before == made.after]
    if len(same) > 1:  # files that are alike, moved together, keep their last names
        last = made.name.rpartition("/")[2]
        same = [(s, f) for s, f in same if f.name.rpartition("/")[2] == last] or same
    if not same and (len(files) == 2 or change.by == HAND):  # a move may also edit the file
        same = [(space, file) for space, file in deleted if _is_alike(file, made)]
    return [(space, file.name) for space, file in same]


def _is_alike(one: FileRecord, other: FileRecord) -> bool:
    old, new = ({ln[1:].strip() for h in f.hunks for ln in h.lines} - {""} for f in (one, other))
    return 2 * len(old & new) >= max(len(old), len(new)) > 0


def _renamed_by_hand(reading: Reading, path: str) -> Iterator[tuple[Space, str, str]]:
    """A move that the journal has not seen yet."""
    space, name = locate(path)
    history = reading.history(space)
    if name not in history.heads and differs(reading, space, name):
        file = reading.stored(path)
        for old, head in history.heads.items():
            if file and head.version == file.version and not reading.view.stat(space.path(old)):
                yield space, old, next(history.of_file(old))[0].id
