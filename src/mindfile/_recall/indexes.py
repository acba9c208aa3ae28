"""Which parts of which spaces a caller searches, the way to their indexes, and purging those.

After a purge, no byte of the removed text may stay in the cache. A small index is simply destroyed,
and is built again when it is next needed. A large one would take seconds to build, so it is mended:
it is brought up to date with the files, and then SQLite writes it anew without its deleted rows. If
anything goes wrong with that, it is destroyed too.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from .._core.contents import StaleView
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.store import Store
from .._errors import UnreadableError
from .._format import feed
from .._format.layout import (
    CONVERSATIONS,
    ROOT,
    SHARED,
    WIKI,
    FileKind,
    Space,
    kinds_in,
    spaces_in,
)
from .._format.transcripts import Message
from .._text.blocks import Block
from .databases import Database, DatabaseKey, Databases
from .index import VERSION, Index
from .indexer import Indexer, IndexPart, kind_in
from .units import FILE_SHIFT, MESSAGE, USE, Stale, UnitPlace, UnitReader, use_term

T = TypeVar("T")
D = TypeVar("D", bound=Database)

_MAX_SYNCS = 2
#: If a lookup has more matches than this, only those that were indexed last are returned.
_MAX_MATCHES = 2000
#: Beside the indexes of one search: those of other people's own spaces.
_SPARE_SLOTS = 16


def parts(reading: Reading, kinds: Collection[str], people: bool) -> list[IndexPart]:
    """Return the parts to search. For the host, `people` adds members, guests and channels."""
    found, access = [], reading.access
    if reading.audience or people:
        spaces = reading.spaces()
    else:
        spaces = [ROOT, SHARED, WIKI, *spaces_in(reading.view, "agents")]
    for space in spaces:
        every = readable = _kinds_of(space)
        has_archive = space.is_memory and "archive" in kinds
        if not access.reads_all(space):
            readable = frozenset(k for k in _filed_in(space) if access.right_to(space, k))
            has_archive = has_archive and bool(access.right_to(space, "archive"))
        if not readable.isdisjoint(kinds):
            name = "all" if readable == every else "-".join(sorted(readable))
            found.append(IndexPart(space, readable, name))
        if has_archive:
            found.append(IndexPart(space, frozenset({"archive"}), "archive"))
    return found


def part_named(space: Space, name: str) -> IndexPart:
    return IndexPart(space, _kinds_of(space) if name == "all" else frozenset(name.split("-")), name)


def _filed_in(space: Space) -> frozenset[FileKind]:
    """Return the kinds of a space's files that are searched as notes."""
    return kinds_in(space) - {"rules", "settings", "soul", "archive", "conversation"}


def _kinds_of(space: Space) -> frozenset[str]:
    return _filed_in(space).union([MESSAGE] if space.is_memory else [])


class Indexes:
    """The indexes as one call uses them. Make it before the read in which it is used."""

    def __init__(self, store: Store) -> None:
        self._cache = store.service(Databases)
        self._generation = self._cache.generation()
        self._current: dict[IndexPart, object] = {}

    def begin(self, reading: Reading) -> None:
        self._current.clear()
        if self._cache.has_other_hosts:
            self._cache.follow_other_hosts(reading, partial(self._follow_purge, reading))

    def has_files(self, reading: Reading, part: IndexPart) -> bool:
        """Return whether a part needs an index. Raise UnreadableError if it cannot be listed."""
        listing = reading.stats(part.space)
        if any(stat.problem or kind_in(reading, part, name) for name, stat in listing.items()):
            return True
        try:
            folder = part.space.path(CONVERSATIONS)
            if MESSAGE in part.kinds and reading.view.folder_stamp(folder) != 0:
                return True
        except UnreadableError:
            return True
        self._cache.discard(part.space, part.name)
        return False

    def use(
        self,
        reading: Reading,
        part: IndexPart,
        work: Callable[[Index], T],
        *,
        reads_rows: bool = True,
    ) -> T:
        """Run `work` on an index that is up to date, in a transaction if it `reads_rows`."""

        def run(index: Index) -> T:
            # Another call may take the index back to what its own, older view holds.
            for _ in range(_MAX_SYNCS):
                if self._current.get(part) is not index.revision:
                    Indexer(reading, part, index).run(self.check_not_overtaken)
                    self._current[part] = index.revision
                if not reads_rows:
                    return work(index)
                with index.transaction():
                    if not index.refresh():
                        return work(index)
            with index.writing():  # This time, the others have to wait.
                index.refresh()
                Indexer(reading, part, index).run(self.check_not_overtaken)
                return work(index)

        self._cache.make_room(len(self._current) + _SPARE_SLOTS)
        return self.use_as_it_is(reading, part, run)

    def use_as_it_is(self, reading: Reading, part: IndexPart, work: Callable[[Index], T]) -> T:
        return self._cache.use(self._address(reading, part), Index, work)

    def use_beside(
        self, reading: Reading, part: IndexPart, kind: type[D], work: Callable[[D], T]
    ) -> T:
        """Run `work` on the part's database of another kind, which outlives its indexes."""
        name = f"{part.name}-{kind.__name__.lower()}"
        return self._cache.use(
            DatabaseKey(part.space, name, "1", reading.settings.index == "disk"), kind, work
        )

    def advance(self, reading: Reading, part: IndexPart, allowance: int) -> tuple[int, int]:
        """Index about so many bytes. Return how many files that was, and how many are left."""
        return self.use_as_it_is(
            reading,
            part,
            lambda index: Indexer(reading, part, index).run(self.check_not_overtaken, allowance),
        )

    def distrust(self, reading: Reading, part: IndexPart, names: Collection[str]) -> None:
        """Have these files indexed again, whatever their stamps say."""

        def drop(index: Index) -> None:
            with index.writing():
                index.refresh()
                for name in names:
                    index.remove(name)
                index.progress.unsure.update(names)

        self.use_as_it_is(reading, part, drop)
        self._current.pop(part, None)

    def check_not_overtaken(self) -> None:
        """Start the read again if a purge has ended since it began, so it stores no purged text."""
        before, self._generation = self._generation, self._cache.generation()
        if before != self._generation:
            raise StaleView

    def _follow_purge(self, reading: Reading, keys: Collection[str] | None) -> None:
        self.check_not_overtaken()
        self._cache.forget(keys, lambda paths: Indexes(reading.store).mend(paths, False, reading))

    def mend(self, paths: Collection[Path], is_thorough: bool, reading: Reading) -> bool:
        """Leave nothing in a space's databases that its files no longer say, or return False.

        With `is_thorough`, each index is first checked for damage, which takes far longer.
        """
        indexes = [path for path in paths if path.name.endswith(f".{_version(reading)}.db")]
        beside = {
            path: path.with_name(f"{path.name.split('.')[0]}-vectors.1.db") for path in indexes
        }
        if not {*indexes, *beside.values()}.issuperset(paths):
            return False
        try:
            for path, vectors in beside.items():
                with closing(Index(path)) as index:
                    if not self._mend_index(reading, index, path.name.split(".")[0], is_thorough):
                        return False
                    index.db.execute("VACUUM")
                    if (
                        vectors in paths
                    ):  # They are kept by content, so unchanged notes keep theirs.
                        index.db.execute("ATTACH ? AS beside", (str(vectors),))
                        index.db.executescript(
                            "DELETE FROM vectors WHERE digest NOT IN (SELECT hash FROM units);"
                            " VACUUM beside"
                        )
        except StaleView:
            raise
        except Exception as error:  # Junk in a row can surface as any exception.
            import logging

            # The error's message may quote a row, so only its type is logged.
            logging.getLogger("mindfile").info(
                "An index will be rebuilt: %s.", type(error).__name__
            )
            return False
        return True

    def _mend_index(self, reading: Reading, index: Index, name: str, is_thorough: bool) -> bool:
        if is_thorough and not index.is_sound():
            return False
        with index.writing():  # Holding this lock, it comes after any writer with an older view.
            self.check_not_overtaken()
            index.refresh()
            if index.position is None:
                return False
            space = index.position.space
            # A purge can take a word that a note is useful for, and leave its file as it was.
            uses = {use_term(one) for some in reading.sources(space).uses.values() for one in some}
            for term in index.counts_like(USE, -1, USE + "?" * 8).keys() - uses:
                for row in index.postings([term]):
                    index.remove(index.names.get(row >> 2 >> FILE_SHIFT, ""))
            indexer = Indexer(reading, part_named(space, name), index)
            indexer.trusts_appends = False
            indexer.run(self.check_not_overtaken)
            index.scrub()
        return bool(index.files)

    def _address(self, reading: Reading, part: IndexPart) -> DatabaseKey:
        on_disk = reading.settings.index == "disk"
        return DatabaseKey(part.space, part.name, _version(reading), on_disk)


class Occurrence(NamedTuple):
    """A message or a note, in the file that has this name in its space."""

    name: str
    #: "message", or the kind of the file, such as "topic" or "log".
    kind: str
    #: The byte at which a message starts, or the line at which a note does.
    start: int
    content: Message | Block


class Lookup:
    """Finds the notes and messages of one space that have all of some terms, without ranking.

    Forgetting uses this to find a note, and the sentences that restate it, at the same cost in a
    large memory as in a small one. It serves for one read or change. What it returns is as stored,
    so it is not yet fit to be shown.
    """

    def __init__(self, reading: Reading, space: Space) -> None:
        self._reading, self._space = reading, space
        self._indexes, self._reader = Indexes(reading.store), UnitReader(reading)
        self._indexes.begin(reading)

    def counts(self, terms: Collection[str]) -> dict[str, int]:
        """Return in how many notes and messages each term is. Those in none are left out."""
        part = part_named(self._space, "all")
        with suppress(UnreadableError):
            if terms and self._indexes.has_files(self._reading, part):
                return self._indexes.use(self._reading, part, lambda index: index.counts(terms))
        return {}

    def having(self, terms: Collection[str], kinds: Collection[str]) -> Iterator[Occurrence]:
        """Yield what has every one of the terms, in the files of these kinds."""

        def find(index: Index) -> list[UnitPlace]:
            rows = index.postings(sorted(terms), _MAX_MATCHES)
            units = index.units(row >> 2 for row in rows).values()
            named = ((index.names[unit.id >> FILE_SHIFT], unit) for unit in units)
            return [UnitPlace(self._space, n, index.files[n].kind, unit) for n, unit in named]

        for name in ("all", "archive") if "archive" in kinds else ("all",):
            part, places = part_named(self._space, name), []
            with suppress(UnreadableError):  # Nothing is recalled from there either.
                if terms and self._indexes.has_files(self._reading, part):
                    places = self._indexes.use(self._reading, part, find)
            for place in places:
                if place.kind in kinds:
                    with suppress(Stale):
                        content = self._reader.source(place)
                        yield Occurrence(place.name, place.kind, place.unit.start, content)


def _version(reading: Reading) -> str:
    """Return the version of an index. The code page is part of it, since it changes the words."""
    return f"{VERSION}-{reading.code_page or 'unicode'}"


def forget_spaces(
    store: Store, spaces: Iterable[Space], *, mend: bool = False, every: bool = False
) -> None:
    """Leave nothing in any host's cache that these spaces' files no longer say.

    Call it after the commit that removed the text, and outside any read or change.

    Args:
        mend: Mend large indexes here rather than destroy them, as other hosts always do.
        every: Do the same here for all other spaces.
    """
    keys, cache, scope = (
        sorted({space.key for space in spaces}),
        store.service(Databases),
        Scope(store),
    )
    if keys and cache.has_other_hosts:
        scope.change(
            "", lambda draft: draft.keep(ROOT, feed.announce(draft.view, ROOT, keys)), [ROOT]
        )

    def mended(paths: list[Path]) -> bool:
        return scope.read(partial(Indexes(store).mend, paths, True))

    cache.forget(None if every else keys, mended if mend else None)
