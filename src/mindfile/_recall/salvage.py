"""Destroying indexes after a purge, and saving the work that went into files which it left alone.

An index may hold words of any earlier version of a file, and SQLite's full-text search keeps even
those of deleted rows. So no database is ever mended. Each is copied to memory and destroyed, and a
new one gets those rows that the files, read again, still bear out. A crash or a failure at any
point costs only the work: what is on disk is either the old database, which running the purge
again destroys, or holds nothing that the files do not.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from zlib import crc32

from .._core.history import History
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.store import Store
from .._errors import UnreadableError
from .._format.layout import Space
from .databases import Databases, forget_spaces
from .index import Index, IndexedFile
from .indexer import IndexPart
from .indexes import Indexes, part_named, version_of_index
from .meaning import Vectors
from .units import Unit

#: A space with fewer bytes of databases is quick to index again, and may never be searched.
_WORTH_SAVING = 128 * 1024


def renew_spaces(
    store: Store, spaces: Collection[Space], pasts: Mapping[Space, History], *, every: bool
) -> None:
    """Leave nothing in the cache that these spaces' files no longer say.

    `pasts` has the journals that were rewritten, as they were. With `every`, the databases of all
    other spaces go too. Call it after the commit, and outside any read or change.
    """
    cache = store.service(Databases)
    large = {space for space in spaces if sum(cache.files_of(space).values()) > _WORTH_SAVING}
    try:
        forget_spaces(store, set(spaces) - large)
        if every:
            cache.forget(None, but={space.key for space in large})
        for space in list(large):
            if _salvage(store, space, pasts.get(space)):
                large.remove(space)
    finally:
        if large:
            forget_spaces(store, large)


def _salvage(store: Store, space: Space, past: History | None) -> bool:
    """False if anything went wrong. Junk in a row can surface as any exception."""
    scope, paths = Scope(store), store.service(Databases).files_of(space)
    try:
        versions = scope.read(partial(_versions, space, past))
        with ExitStack() as stack:
            indexes: dict[IndexPart, Index] = {}
            vectors: dict[IndexPart, Vectors] = {}
            for path in paths:
                name, version = _named(path)
                if version in versions:
                    index = stack.enter_context(closing(Index(None, path)))
                    indexes[part_named(space, name)] = index
                elif name.endswith("-vectors") and version == "1":
                    part = part_named(space, name.removesuffix("-vectors"))
                    vectors[part] = stack.enter_context(closing(Vectors(None, path)))
            forget_spaces(store, [space])
            new = Indexes(store)
            for part, index in indexes.items():
                scope.read(partial(_keep_units, new, part, index, past))
            for part, old in vectors.items():
                scope.read(partial(_keep_vectors, new, part, old))
    except Exception as error:
        # The message may quote a row.
        logging.getLogger("mindfile").info("An index will be rebuilt: %s.", type(error).__name__)
        return False
    return True


def _named(path: Path) -> tuple[str, str]:
    name, _, version = path.stem.partition(".")
    return name, version


def _versions(space: Space, past: History | None, reading: Reading) -> set[str]:
    histories = filter(None, [past, reading.history(space)])
    return {version_of_index(history.epoch, reading.code_page) for history in histories}


def _keep_units(
    indexes: Indexes, part: IndexPart, old: Index, past: History | None, reading: Reading
) -> None:
    def fill(index: Index) -> None:
        indexes.check_not_overtaken()
        with index.writing():
            index.refresh()
            for name, entry in [] if index.files else kept:  # or a search has come first
                new = entry._replace(id=index.new_id(), units=0)
                index.put(name, new, _renumbered(old, entry, new.first_unit))

    indexes.begin(reading)
    old.refresh()
    now = reading.history(part.space)
    kept = [
        (name, entry)
        for name, entry in sorted(old.files.items(), key=lambda item: item[1].id)
        if _changed_at(now, name) == _changed_at(past or now, name)
        and _is_still_there(reading, part.space.path(name), entry)
    ]
    if kept:
        indexes.use_as_it_is(reading, part, fill)


def _renumbered(old: Index, entry: IndexedFile, first_id: int) -> list[Unit]:
    sql = "SELECT * FROM units WHERE id >= ? AND id < ? ORDER BY id"
    rows = old.db.execute(sql, (entry.first_unit, entry.first_unit + entry.units))
    ids = range(first_id, first_id + entry.units)
    return [Unit(id_, *row[1:]) for id_, row in zip(ids, rows, strict=True)]


def _changed_at(history: History, name: str) -> str | None:
    """Notes are indexed with this time, and a purge may drop the change that it is from."""
    return head.at if (head := history.heads.get(name)) else None


def _is_still_there(reading: Reading, path: str, entry: IndexedFile) -> bool:
    """Whether the file has the bytes that were indexed, with at most some lines added."""
    data = None
    with suppress(UnreadableError):
        data = reading.view.read(path, 0, entry.size + 1)
    if data is None or len(data) < entry.size or crc32(data[: entry.size]) != entry.checksum:
        return False
    return len(data) == entry.size or data[: entry.size].endswith(b"\n")


def _keep_vectors(indexes: Indexes, part: IndexPart, old: Vectors, reading: Reading) -> None:
    """They are kept by content, so those of the other notes in a changed file stay too."""

    def fill(vectors: Vectors) -> None:
        indexes.check_not_overtaken()
        vectors.adopt(old, digests)

    def in_use(index: Index) -> set[int]:
        return {digest for entry in index.files.values() for *_, digest in index.marks(entry, 0)}

    indexes.begin(reading)
    if indexes.has_files(reading, part):
        digests = indexes.use(reading, part, in_use)
        indexes.use_beside(reading, part, Vectors, fill)
