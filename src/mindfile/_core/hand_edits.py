"""Noticing the files that were edited, added or deleted outside the library.

The journal knows the version that it last saw of each file, which is called its head. A file whose
bytes have another version was edited by hand. The next write records that as a change of its own,
so that it can be seen and undone like any other.

Comparing means reading, so the last comparison is kept, and only the files whose size or time has
changed since are read again.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple
from zlib import crc32

from .._errors import UnreadableError
from .._format.checks import MAX_FILE_BYTES
from .._format.layout import Space, is_hidden
from .._format.records import File
from .._text.encoding import from_bytes, version_of
from .contents import Contents
from .history import Head, is_transcript

_SMALL_SPACE = 50
#: Once so many files were read to compare them, the result is kept for the next process.
_MANY_FILES = 200
_RESCAN_SECONDS = 1.0


class HandEdit(NamedTuple):
    name: str
    old: File | None  # It is also None if the journal is damaged and has lost it.
    new: File | None


class _Comparison(NamedTuple):
    heads: Mapping[str, Head]
    #: The files that differ from those heads, with their versions. None is for one that is gone.
    differing: Mapping[str, str | None]


def changed_names(reading: Contents, space: Space) -> list[str]:
    """Return the names of the files in a space that are not as the journal last saw them."""
    try:
        listing = reading.stats(space)
    except UnreadableError:
        return []
    heads = reading.history(space).heads

    def update(last: _Comparison | None, changed: set[str]) -> _Comparison:
        if last is None:
            known = _known_as_unedited(reading, space)
            last, changed = _Comparison({name: heads[name] for name in known}, {}), changed - known
        elif last.heads is heads and not changed:
            return last
        journaled = {name for name, _ in last.heads.items() ^ heads.items()}
        differing, unread = dict(last.differing), set()
        for name in changed | journaled:
            version, head = differing.pop(name, None), heads.get(name)
            if name in listing:
                if name in changed or version is None:
                    version = _version(reading, space, name)
                if version is None:
                    unread.add(name)
                elif head is None or head.version != version:
                    differing[name] = version
            elif head:
                differing[name] = None
        if len(changed) > _MANY_FILES:
            _note_as_unedited(reading, space, heads.keys() - differing.keys() - unread)
        return _Comparison(heads, differing)

    differing = reading.derived(space, "hand edits", update).differing
    reading.store.cache.put(("scanned", space), time.monotonic(), 0)
    # What is in a folder that cannot be read has not been deleted.
    closed = tuple(name + "/" for name in reading.problems(space)) if differing else ()
    return sorted(name for name in differing if not name.startswith(closed))


def _known_as_unedited(reading: Contents, space: Space) -> set[str]:
    """Return the files that an earlier process found unedited, and that are unchanged since."""
    if len(reading.stats(space)) <= _MANY_FILES:
        return set()
    known = reading.store.load_hint(f"unedited-{space.key}", frozenset) or ()
    return {name for name, mark in _marks(reading, space) if mark in known}


def _note_as_unedited(reading: Contents, space: Space, names: Collection[str]) -> None:
    marks = [mark for name, mark in _marks(reading, space) if name in names]
    reading.store.save_hint(f"unedited-{space.key}", marks)


def _marks(reading: Contents, space: Space) -> Iterator[tuple[str, int]]:
    """Yield each file's name with a number that changes when its stamp or its head does."""
    heads = reading.history(space).heads
    for name, stat in reading.stats(space).items():
        if stat.stamp is not None and (head := heads.get(name)):
            yield name, stat.stamp ^ crc32(f"{name} {head.version}".encode("utf-8", "replace"))


def is_scan_due(reading: Contents, space: Space) -> bool:
    """Return whether a write should look for hand edits in the whole space.

    In a large space that is done at most once a second, so that a burst of writes stays quick.
    """
    last = reading.store.cache.get(("scanned", space))
    is_small = len(reading.history(space).heads) <= _SMALL_SPACE
    return is_small or last is None or time.monotonic() - last > _RESCAN_SECONDS


def differs(reading: Contents, space: Space, name: str) -> bool:
    """Return whether one file is not as the journal last saw it."""
    head = reading.history(space).heads.get(name)
    try:
        reading.disregard_twin(space.path(name))
        file = reading.stored(space.path(name))
    except UnreadableError:
        return False
    return (head and head.version) != (file and file.version) and not is_transcript(space, name)


def hand_edits(reading: Contents, space: Space, names: Iterable[str]) -> list[HandEdit]:
    """Return the old and the new content of those of the files that were edited by hand."""
    edits = []
    for name in dict.fromkeys(names):
        if differs(reading, space, name):
            path, head = space.path(name), reading.history(space).heads.get(name)
            old = reading.earlier(path, head.version) if head else None
            edits.append(HandEdit(name, old, reading.stored(path)))
    return edits


def _version(reading: Contents, space: Space, name: str) -> str | None:
    """Return a listed file's version, or None if the journal does not follow that file."""
    stat = reading.stats(space)[name]
    if stat.problem or stat.size > MAX_FILE_BYTES or is_hidden(name) or is_transcript(space, name):
        return None
    try:
        # Not `reading.stored`: what that has read may be older than the listing.
        data = reading.view.read(space.path(name), 0, MAX_FILE_BYTES)
    except UnreadableError:
        return None
    return version_of(data) if data is not None and from_bytes(data) else None
