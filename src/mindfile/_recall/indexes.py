"""Which parts of which spaces a caller searches, and the way to their indexes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypeVar

from .._core.reading import Reading, StaleView
from .._core.store import Store
from .._errors import UnreadableError
from .._format.layout import (
    CONVERSATIONS,
    ROOT,
    SHARED,
    WIKI,
    FileKind,
    Space,
    digest,
    kinds_in,
    spaces_in,
)
from .databases import Database, DatabaseKey, Databases
from .index import VERSION, Index
from .indexer import Indexer, IndexPart, kind_in
from .units import MESSAGE

T = TypeVar("T")
D = TypeVar("D", bound=Database)

_MAX_SYNCS = 2
#: Beside the indexes of one search: those of other people's own spaces.
_SPARE_SLOTS = 16


def parts(reading: Reading, kinds: Collection[str], people: bool) -> list[IndexPart]:
    """`people` adds, for the host, the spaces of members, guests and channels."""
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


def version_of_index(epoch: bytes, code_page: str | None) -> str:
    return f"{VERSION}-{digest(epoch.hex() + (code_page or ''))[:8]}"


def _filed_in(space: Space) -> frozenset[FileKind]:
    """The kinds of its files that are searched as notes."""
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
            self._cache.follow_other_hosts(reading)

    def has_files(self, reading: Reading, part: IndexPart) -> bool:
        """An empty part gets no index. Raises UnreadableError if the space cannot be listed."""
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

    def use(self, reading: Reading, part: IndexPart, work: Callable[[Index], T]) -> T:
        """Run `work` on an index that is up to date."""

        def run(index: Index) -> T:
            # Another call may take the index back to what its own, older view holds.
            for _ in range(_MAX_SYNCS):
                if self._current.get(part) is not index.revision:
                    Indexer(reading, part, index).run(self.check_not_overtaken)
                    self._current[part] = index.revision
                with index.transaction():
                    if not index.refresh():
                        return work(index)
            with index.writing():  # the others wait this time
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
        """Index about so many bytes. Returns how many files that was, and how many are left."""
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
        """Start the read again if a purge has ended since it began, lest it store purged text."""
        before, self._generation = self._generation, self._cache.generation()
        if before != self._generation:
            raise StaleView

    def _address(self, reading: Reading, part: IndexPart) -> DatabaseKey:
        version = version_of_index(reading.history(part.space).epoch, reading.code_page)
        return DatabaseKey(part.space, part.name, version, reading.settings.index == "disk")
