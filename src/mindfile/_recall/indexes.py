"""Which parts of which spaces a caller searches, the way to their indexes, and purging those.

After a purge, no byte of the removed text may stay in the cache. A small index is simply destroyed,
and is built again when it is next needed. A large one would take seconds to build, so it is mended:
it is brought up to date with the files, and then SQLite writes it anew without its deleted rows. If
anything goes wrong with that, it is destroyed too.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from math import inf
from pathlib import Path
from typing import NamedTuple, TypeVar

from .._core.contents import StaleView
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.store import Store
from .._errors import UnreadableError, logger
from .._format import feed
from .._format.layout import CONVERSATIONS, ROOT, SHARED, WIKI, FileKind, Space, kinds_in, spaces_in
from .._format.transcripts import Message
from .._text.blocks import Block
from .databases import Database, Databases
from .index import VERSION, Index
from .indexer import Indexer
from .units import FILE_SHIFT, MESSAGE, USE, IndexPart, Stale, UnitPlace, UnitReader, use_term

T = TypeVar("T")
D = TypeVar("D", bound=Database)

_MAX_SYNCS = 2
#: If a lookup has more matches than this, only those that were indexed last are returned.
_MAX_MATCHES = 2000
#: Beside the indexes of one search: those of other people's own spaces.
_SPARE_SLOTS = 16
#: The end of the name of a part's database of vectors.
_VECTORS = "-vectors.1.db"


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
    """The indexes as one call uses them.

    Make it before the read in which it is used, so that it notices a purge that ends in between.
    In each read, call `begin` and then `survey`. A database is only ever lent to a function,
    because the function is run again on a new one if the database turns out to be damaged.
    """

    def __init__(self, store: Store) -> None:
        self._databases = store.service(Databases)
        self._generation = self._databases.generation()
        #: The parts that the last survey found files in, and why others could not be listed.
        self.parts: list[IndexPart] = []
        self.unreadable: dict[Space, str] = {}
        #: How many files have been indexed.
        self.indexed = 0

    def begin(self, reading: Reading) -> None:
        self.reading = reading
        #: The revision of each index at which it agreed with the files as this read sees them.
        self._current: dict[IndexPart, object] = {}
        if self._databases.has_other_hosts:
            self._databases.follow_other_hosts(reading, self._follow_purge)

    def survey(self, wanted: Iterable[IndexPart], allowance: float = inf) -> int:
        """Bring the indexes of these parts up to date, and keep those with any files in `parts`.

        It stops after about `allowance` bytes in one part, and returns how many files are left.
        """
        self.parts, self.unreadable = [], {}
        for part in wanted:
            try:
                if self.has_files(part):
                    if left := self._open(part, partial(self._update, allowance=allowance)):
                        return left
                    self.parts.append(part)
            except UnreadableError as error:
                self.unreadable[part.space] = str(error)
        return 0

    def has_files(self, part: IndexPart) -> bool:
        """Return whether a part needs an index. Raise UnreadableError if it cannot be listed."""
        reading, folder = self.reading, part.space.path(CONVERSATIONS)
        listing = reading.stats(part.space)
        if any(stat.problem or part.kind_of(reading, name) for name, stat in listing.items()):
            return True
        with suppress(UnreadableError):  # The indexer reports a folder that cannot be read.
            if MESSAGE not in part.kinds or reading.view.folder_stamp(folder) == 0:
                self._databases.discard(part.space, part.name)
                return False
        return True

    def use(self, part: IndexPart, work: Callable[[Index], T]) -> T:
        """Run `work` in one transaction on an index that is up to date."""

        def run(index: Index) -> T:
            # Another call may take the index back to what its own, older view holds.
            for _ in range(_MAX_SYNCS):
                self._update(index)
                with index.transaction():
                    if not index.refresh():
                        return work(index)
            with index.writing():  # This time, the others have to wait.
                self._update(index)
                return work(index)

        return self._open(part, run)

    def gather(self, find: Callable[[Index], Iterable[T]]) -> list[T]:
        """Return all that a function finds in the indexes of `parts`."""
        return [one for part in self.parts for one in self.use(part, find)]

    def total(self, count: Callable[[Index], dict[str, int]]) -> Counter[str]:
        """Return the sums of what a function counts in the indexes of `parts`."""
        total: Counter[str] = Counter()
        for part in self.parts:
            total.update(self.use(part, count))
        return total

    def use_beside(self, part: IndexPart, kind: type[D], work: Callable[[D], T]) -> T:
        """Run `work` on the part's database of vectors, which outlives its indexes."""
        return self._databases.use(self.reading, part.space, part.name + _VECTORS, kind, work)

    def distrust(self, part: IndexPart, names: Collection[str]) -> None:
        """Have these files indexed again, whatever their stamps say."""

        def drop(index: Index) -> None:
            with index.writing():
                for name in names:
                    index.remove(name)
                index.scan.pending.update(names)

        self._open(part, drop)
        self._current.pop(part, None)

    def check_not_overtaken(self) -> None:
        """Start the read again if a purge has ended since it began, so it stores no purged text."""
        before, self._generation = self._generation, self._databases.generation()
        if before != self._generation:
            raise StaleView

    def _open(self, part: IndexPart, work: Callable[[Index], T]) -> T:
        """Run `work` on a part's index as it is."""

        def run(index: Index) -> T:
            index.part = part
            return work(index)

        self._databases.make_room(len(self._current) + _SPARE_SLOTS)
        name = part.name + _ending(self.reading)
        return self._databases.use(self.reading, part.space, name, Index, run)

    def _update(self, index: Index, allowance: float = inf) -> int:
        """Index what has changed, unless this read has done so. Return how many files are left."""
        if self._current.get(index.part) is index.revision:
            return 0
        done, left = Indexer(self.reading, index).run(self.check_not_overtaken, allowance)
        self.indexed += done
        self._current[index.part] = None if left else index.revision
        return left

    def _follow_purge(self, keys: Collection[str] | None) -> None:
        self.check_not_overtaken()
        store = self.reading.store
        self._databases.forget(keys, lambda paths: Indexes(store).mend(paths, False, self.reading))

    def mend(self, paths: Collection[Path], is_thorough: bool, reading: Reading) -> bool:
        """Leave nothing in a space's databases that its files no longer say, or return False.

        With `is_thorough`, that holds even for an index with damaged rows. See `Index.scrub`.
        """
        others = set(paths)
        try:
            for path in (path for path in paths if path.name.endswith(_ending(reading))):
                name = path.name.partition(".")[0]
                vectors = path.with_name(name + _VECTORS)
                others -= {path, vectors}
                with closing(Index(path)) as index:
                    if not self._mend_index(reading, index, name, is_thorough):
                        return False
                    index.db.execute("VACUUM")
                    # Vectors are kept by their text's hash, so unchanged notes keep theirs.
                    if vectors in paths:
                        index.db.execute("ATTACH ? AS beside", (str(vectors),))
                        index.db.executescript(
                            "DELETE FROM vectors WHERE digest NOT IN (SELECT hash FROM units);"
                            " VACUUM beside"
                        )
        except StaleView:
            raise
        except Exception as error:  # Junk in a row can surface as any exception.
            # The error's message may quote a row, so only its type is logged.
            logger().info("An index will be rebuilt: %s.", type(error).__name__)
            return False
        return not others  # A database of another version cannot be mended.

    def _mend_index(self, reading: Reading, index: Index, name: str, is_thorough: bool) -> bool:
        with index.writing():  # Holding this lock, it comes after any writer with an older view.
            self.check_not_overtaken()
            if index.position is None:
                return False
            space = index.position.space
            index.part = part_named(space, name)
            # A purge can take a word that a note is useful for, and leave its file as it was.
            uses = {use_term(one) for some in reading.sources(space).uses.values() for one in some}
            for term in index.counts_like(USE, -1, USE + "?" * 8).keys() - uses:
                for row in index.postings([term]):
                    index.remove(index.names.get(row >> 2 >> FILE_SHIFT, ""))
            indexer = Indexer(reading, index)
            indexer.trusts_appends = False
            indexer.run(self.check_not_overtaken, inf)
            index.scrub(is_thorough=is_thorough)
        return bool(index.files)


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
        """Bring the space's indexes up to date, which may take long."""
        self._reader, self._indexes = UnitReader(reading), Indexes(reading.store)
        self._indexes.begin(reading)
        self._indexes.survey(part_named(space, name) for name in ("all", "archive"))

    def counts(self, terms: Collection[str]) -> dict[str, int]:
        """Return in how many notes and messages each term is, not counting the archive."""
        return self._indexes.total(lambda it: it.counts(terms) if it.part.name == "all" else {})

    def having(self, terms: Collection[str], kinds: Collection[str]) -> Iterator[Occurrence]:
        """Yield what has every one of the terms, in the files of these kinds."""

        def find(index: Index) -> list[UnitPlace]:
            rows = index.postings(sorted(terms), _MAX_MATCHES)
            places = index.places(row >> 2 for row in rows)
            return [place for place in places if index.files[place.name].kind in kinds]

        for place in self._indexes.gather(find) if terms else ():
            with suppress(Stale):
                content, file = self._reader.source(place), self._reader.file(place)
                yield Occurrence(place.name, file.kind, place.unit.start, content)


def _ending(reading: Reading) -> str:
    """Return the end of an index's file name. It has the code page, which changes the words."""
    return f".{VERSION}-{reading.code_page or 'unicode'}.db"


def forget_spaces(
    store: Store, spaces: Iterable[Space], *, mend: bool = False, every: bool = False
) -> None:
    """Leave nothing in any host's cache that these spaces' files no longer say.

    Call it after the commit that removed the text, and outside any read or change.

    Args:
        mend: Mend large indexes here rather than destroy them, as other hosts always do.
        every: Do the same here for all other spaces.
    """
    keys = sorted({space.key for space in spaces})
    databases, scope = store.service(Databases), Scope(store)
    if keys and databases.has_other_hosts:
        scope.change("", lambda it: it.keep(ROOT, feed.announce(it.view, ROOT, keys)), [ROOT])

    def mended(paths: list[Path]) -> bool:
        return scope.read(partial(Indexes(store).mend, paths, True))

    databases.forget(None if every else keys, mended if mend else None)
