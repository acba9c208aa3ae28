"""The host's models: an embedder, which finds units by their meaning, and a reranker.

Both are the host's code, so they are called between reads and never inside one. If either fails,
the search goes on without it and says so.

`SemanticSearch` embeds the query, and any units that have no vector yet. `Vectors` keeps the
vectors in a database beside each index, and in memory as one numpy matrix. It knows each by the
hash of its text, so a note that moves, or whose index is built again, is not embedded again.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from math import exp, isfinite
from operator import methodcaller
from struct import Struct
from typing import TYPE_CHECKING, Any, TypeVar

from .._core.model import awaited
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.store import Store
from .._errors import MindfileError, logger
from .._format.layout import Space
from .databases import Contradiction, Database
from .excerpts import Hit
from .index import Index, IndexedFile
from .indexes import Indexes, part_named, parts
from .interpretation import Interpretation
from .ranking import Closeness
from .request import Query, SearchRequest
from .units import MESSAGE, IndexPart, Stale, UnitReader, hash_of, wording

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Matrix = NDArray[Any]

T = TypeVar("T")

#: The embedder gets so many texts at a time. A search embeds one batch, and `maintain` the rest.
_BATCH = 256
_MAX_CHARS = 2000
#: A unit stands out if its cosine is so many deviations above the mean, or the store is small.
_DEVIATIONS, _FEW_UNITS = 2.0, 100
#: In a small store the average cosine says little, so this many unrelated texts are taken to exist.
_UNRELATED, _UNRELATED_COSINE = 10, 0.1
#: A message's meaning is mostly its own, and the rest is that of the messages at these distances.
_AROUND = ((-2, 0.075), (-1, 0.2), (1, 0.075), (2, 0.075))
#: A unit's id, its hash, that hash's row of the matrix, and 1 for a message.
_UNIT = Struct("4q")
#: The logarithm of how much a reranker's best is favoured over its worst, whatever its scale.
_RERANKER_SAY = 1.5


class _Failed(MindfileError):
    """The embedder raised, or returned something other than vectors."""


class SemanticSearch:
    """Calls the embedder, stores its vectors, and tells which units are close to one query."""

    def __init__(self, scope: Scope, indexes: Indexes) -> None:
        assert scope.store.embedder
        self._scope, self._indexes = scope, indexes
        self._embedder: Callable[..., Any] = scope.store.embedder
        self._query: Matrix | None = None
        #: How many numbers a vector has, once the embedder has made one.
        self._width = 0
        #: How many units have no vector yet.
        self.waiting = 0

    def prepare(self, request: SearchRequest) -> tuple[str, ...]:
        """Embed the query and the newest units, and return any notices. Call it outside a read."""
        text = self._scope.read(partial(self._query_text, request), audited=False)
        try:
            if text.strip() and self._indexes.parts:
                query = self.embed_query(text)
                self.catch_up(only_newest=True)
                self._query = query
        except _Failed as failure:
            return (_failure_notice("embedder", str(failure)),)
        notice = (
            f"{self.waiting:,} older notes and messages are not embedded yet, so they were "
            "searched by their words alone. maintain() embeds them."
        )
        return (notice,) if self.waiting else ()

    def closest(self, part: IndexPart, count: int) -> dict[int, Closeness]:
        """Return the units of a part that are closest to the query, by their ids."""
        if (query := self._query) is None:
            return {}
        return self._use(part, lambda vectors: vectors.closest(query, count))

    def embed_query(self, text: str) -> Matrix:
        """Return a query's vector. This comes first, since it tells how wide the model is."""
        embed = getattr(self._embedder, "embed_queries", None) or self._embedder
        vector: Matrix = self._embed([text], embed)[0]
        self._width = len(vector)
        return vector

    def catch_up(self, *, only_newest: bool) -> None:
        """Embed the units of the surveyed parts that have no vector, newest first."""
        made: dict[int, Matrix] = {}
        progress, tried = self._scope.store.progress, set[int]()
        while True:
            step = partial(self._step, made, tried, 0 if only_newest and tried else _BATCH)
            texts, left = self._scope.read(step, audited=False)
            if progress and not only_newest and len(tried) + left > _BATCH:
                progress("embed", len(tried), len(tried) + left)
            if not texts:
                self.waiting = left
                return
            tried.update(texts)
            wanted = {hashed: text for hashed, text in texts.items() if text}
            vectors = self._embed(list(wanted.values()), self._embedder) if wanted else ()
            made = dict(zip(wanted, vectors, strict=True))

    def _query_text(self, request: SearchRequest, reading: Reading) -> str:
        """Return the question without its speakers and dates, which ranking uses in other ways."""
        self._indexes.begin(reading)
        self._indexes.survey(parts(reading, request.filters.kinds, request.people))
        asked = Interpretation(self._indexes, request, Query(request.text, reading.now))
        query = asked.query
        subject = sorted((query.carried & query.names).difference(asked.speakers))
        words = (query.words.get(term, term) for term in subject)
        return " ".join([query.without(asked.speakers), *words])

    def _step(
        self, made: Mapping[int, Matrix], tried: set[int], count: int, reading: Reading
    ) -> tuple[dict[int, str], int]:
        """Store the last batch. Return the texts of the next, and how many have no vector yet.

        The texts are by their hashes. That of a unit which cannot be read is empty.
        """

        def store(vectors: Vectors) -> list[int]:
            if made:
                with vectors.transaction("IMMEDIATE"):
                    self._indexes.check_not_overtaken()
                    vectors.add(made)
            return [id_ for hashed, id_ in vectors.missing.items() if hashed not in tried]

        self._indexes.begin(reading)
        places, left = [], 0
        for part in self._indexes.parts:
            missing = self._use(part, store)
            left += len(missing)
            if missing and count:
                newest = f"ORDER BY +at DESC, id DESC LIMIT {count}"
                places += self._indexes.use(part, methodcaller("places", missing, newest))
        reader, texts = UnitReader(reading), {}
        for place in sorted(places, key=lambda it: -(it.unit.at or 0))[:count]:
            texts[place.unit.hash] = ""
            with suppress(Stale):
                texts[place.unit.hash] = wording(reader.source(place), place.name)[:_MAX_CHARS]
        return texts, left

    def _use(self, part: IndexPart, work: Callable[[Vectors], T]) -> T:
        """Run `work` on the vectors of a part, once they have followed its index."""

        def run(vectors: Vectors) -> T:
            vectors.choose(_model_key(self._embedder, self._width), self._width)
            self._indexes.use(part, vectors.follow)
            if not vectors.is_loaded:
                vectors.load()
            return work(vectors)

        return self._indexes.use_beside(part, Vectors, run)

    def _embed(self, texts: list[str], embed: Callable[..., Any]) -> Matrix:
        try:
            return _as_matrix(awaited(self._scope.store, embed(texts)), len(texts), self._width)
        except Exception as error:
            raise _Failed(f"{type(error).__name__}: {error}") from error


def embed_the_rest(scope: Scope, space: Space) -> None:
    """Embed all the notes and messages of a space that have no vector yet."""
    indexes = Indexes(scope.store)

    def survey(reading: Reading) -> None:
        indexes.begin(reading)
        indexes.survey([part_named(space, "all")])

    scope.read(survey, audited=False)
    if indexes.parts:
        search = SemanticSearch(scope, indexes)
        search.embed_query("a")
        search.catch_up(only_newest=False)


def rerank_factors(
    store: Store, query: str, hits: Sequence[Hit]
) -> tuple[dict[str, float], tuple[str, ...]]:
    """Return what to multiply each hit's score by, by its key, or else what went wrong."""
    if store.reranker is None or len(hits) < 2:
        return {}, ()
    leads = (hit.speaker or " > ".join(hit.headings) for hit in hits)
    texts = [
        " ".join(filter(None, [hit.before, lead and f"{lead}:", hit.text]))
        for hit, lead in zip(hits, leads, strict=True)
    ]
    try:
        scores = [float(score) for score in awaited(store, store.reranker(query, texts))]
        if len(scores) != len(hits) or not all(map(isfinite, scores)):
            raise ValueError(f"it must return one finite number for each of {len(hits)} texts")
    except Exception as error:
        return {}, (_failure_notice("reranker", f"{type(error).__name__}: {error}"),)
    best, spread = max(scores), max(scores) - min(scores) or 1
    pairs = zip(hits, scores, strict=True)
    return {hit._keys[0]: exp(_RERANKER_SAY * (score - best) / spread) for hit, score in pairs}, ()


def _failure_notice(model: str, cause: str) -> str:
    notice = f"The {model} failed, so recall went on without it: {cause}"
    logger().warning("%s", notice)
    return notice


def _model_key(embedder: object, width: int) -> int:
    """Return a number for an embedder's model. It goes by its `name`, or else by its own name."""
    named = embedder if hasattr(embedder, "__qualname__") else type(embedder)
    name = getattr(embedder, "name", None) or f"{named.__module__}.{named.__qualname__}"
    return hash_of(f"{name} {width}")


def _as_matrix(result: Any, count: int, width: int) -> Matrix:
    """Return what an embedder gave, as rows of length one. A `width` of 0 allows any."""
    try:
        import numpy as np
    except ImportError:
        raise ImportError("it needs numpy. Run: pip install numpy") from None
    matrix: Matrix = np.array(list(result), dtype=np.float32)
    is_shaped = matrix.ndim == 2 and len(matrix) == count and matrix.size
    if not is_shaped or width not in (0, matrix.shape[1]) or not np.isfinite(matrix).all():
        raise ValueError(f"it must return {count} vectors of finite numbers, all of one length.")
    matrix /= np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)
    return matrix


class Vectors(Database):
    """The vectors of one part, which are kept by the hash of their text and by their model."""

    SCHEMA = (
        "CREATE TABLE IF NOT EXISTS vectors(model, digest, vector)",
        "CREATE UNIQUE INDEX IF NOT EXISTS by_content ON vectors(model, digest)",
    )

    _model: int | None = None

    def choose(self, model: int, width: int) -> None:
        """Say which model's vectors are wanted. For another than the last, all starts afresh."""
        import numpy as np

        if model != self._model:
            self._model = model
            #: A hash gets its row when it is first seen, so that its units need no second visit.
            self._rows: dict[int, int] = {}
            self._matrix: Matrix = np.zeros((0, width), np.float32)
            self._is_filled: Matrix = np.zeros(0, bool)
            self._files: dict[str, IndexedFile] = {}
            self._numbering: object = None
            #: Each file's units as bytes, which join many times faster than arrays do.
            self._packed: dict[str, bytes] = {}
            self._columns: Matrix = np.zeros((4, 0), np.int64)
            self._is_pruned = False
            #: False from when `follow` finds a change until `load` has run.
            self.is_loaded = True
            #: The hashes that have no vector, each with a unit that has it.
            self.missing: dict[int, int] = {}

    def follow(self, index: Index) -> None:
        """Take in the index's new and changed files."""
        # A transcript keeps its id only while it just grows. But a new index, a rollback (both
        # bring a new `scan`) or another connection may give that id to other text.
        numbering, has_changed = (index.scan, index.value("PRAGMA data_version")), False
        for name, new in index.files.items() - self._files.items():
            old, kept = self._files.get(name), 0
            if old and old.id == new.id:
                if (old.checksum, old.units) == (new.checksum, new.units):
                    continue
                if new.kind == MESSAGE and numbering == self._numbering:
                    kept = old.units
            rows, marks = self._rows, index.marks(new, kept)
            self._packed[name] = self._packed.get(name, b"")[: kept * _UNIT.size] + b"".join(
                _UNIT.pack(id_, hashed, rows.setdefault(hashed, len(rows)), new.kind == MESSAGE)
                for id_, (_, _, hashed, _) in enumerate(marks, new.first_unit + kept)
            )
            has_changed = True
        if has_changed or len(index.files) != len(self._files):
            self._files, self._numbering, self.is_loaded = index.files.copy(), numbering, False

    def load(self) -> None:
        """Load the vectors of the units that `follow` took in, and note which have none."""
        import numpy as np

        files = self._files
        self._packed = dict(zip(files, map(self._packed.__getitem__, files), strict=True))
        self._columns = np.frombuffer(b"".join(self._packed.values()), np.int64).reshape(-1, 4).T
        if len(self._rows) > len(self._matrix):
            more = len(self._rows) * 5 // 4 - len(self._matrix)
            self._matrix = np.pad(self._matrix, ((0, more), (0, 0)))
            self._is_filled = np.pad(self._is_filled, (0, more))
        ids, hashes, rows, _ = self._columns
        lacks = ~self._is_filled[rows]
        self.missing = dict(zip(hashes[lacks].tolist(), ids[lacks].tolist(), strict=True))
        sql = "SELECT vector FROM vectors WHERE model = ? AND digest = ?"
        with self.transaction():
            for hashed in list(self.missing):
                if isinstance(data := self.value(sql, self._model, hashed), bytes):
                    self._keep(hashed, np.frombuffer(data, "<f2"))
        self.is_loaded = True
        if not self._is_pruned:  # Once, drop the vectors of text that is gone.
            self._is_pruned = True
            used = set(hashes.tolist())
            stored = self.db.execute("SELECT rowid, digest FROM vectors").fetchall()
            if gone := [(row,) for row, hashed in stored if hashed not in used]:
                with self.transaction("IMMEDIATE"):
                    self.db.executemany("DELETE FROM vectors WHERE rowid = ?", gone)

    def add(self, made: Mapping[int, Matrix]) -> None:
        """Store new vectors, within a transaction. Those of text that has gone are dropped."""
        wanted = {hashed: made[hashed].astype("<f2") for hashed in made.keys() & self.missing}
        rows = [(self._model, hashed, vector.tobytes()) for hashed, vector in wanted.items()]
        self.db.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", rows)
        for hashed, vector in wanted.items():
            self._keep(hashed, vector)

    def closest(self, query: Matrix, count: int) -> dict[int, Closeness]:
        """Return the units that are closest to the query, by their ids."""
        import numpy as np

        ids, _, rows, is_talk = self._columns[:, self._is_filled[self._columns[2]]]
        if not len(ids):
            return {}
        cosines = (self._matrix[: len(self._rows)] @ query)[rows]
        unrelated = _UNRELATED * min(_UNRELATED_COSINE, cosines.mean())
        own = cosines - (cosines.sum() + unrelated) / (len(ids) + _UNRELATED)
        total = own.copy()
        for step, share in _AROUND:
            is_neighbour = (is_talk > 0) & (np.roll(ids, -step) == ids + step)
            total += share * np.roll(own, -step) * is_neighbour
        best = np.argpartition(-total, min(count, len(ids) - 1))[:count]
        best = best[total[best] > 0]
        stands_out = (own > _DEVIATIONS * cosines.std()) | (len(ids) < _FEW_UNITS)
        columns = (column[best].tolist() for column in (ids, cosines, total, stands_out))
        return {id_: Closeness(*values) for id_, *values in zip(*columns, strict=True)}

    def _keep(self, hashed: int, vector: Matrix) -> None:
        """Put a vector into the matrix."""
        import numpy as np

        if not np.abs(vector).max() <= 1:
            raise Contradiction("A stored vector is longer than 1.")
        row = self._rows[hashed]
        self._matrix[row], self._is_filled[row] = vector, True
        del self.missing[hashed]
