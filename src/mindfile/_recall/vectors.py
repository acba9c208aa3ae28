"""The vectors of one part, kept by content and model. They need numpy."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from struct import Struct
from typing import TYPE_CHECKING, Any, NamedTuple

from .databases import Contradiction, Database
from .index import FILE_SHIFT, Index, IndexedFile, digest_of
from .indexer import MESSAGE
from .weights import MEANING_AROUND

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Matrix = NDArray[Any]

#: A unit's id, its digest, that digest's row of the matrix, and 1 for a message.
_UNIT = Struct("4q")
#: In a small store the average cosine says little, so so many unrelated texts are taken to exist.
_UNRELATED, _UNRELATED_COSINE = 10, 0.1


class Changes(NamedTuple):
    files: dict[str, IndexedFile]
    #: For each new or changed file: how many of its units stay, and the others' ids and digests.
    units: dict[str, tuple[int, list[tuple[int, int]]]]
    #: It stays the same for as long as no file's id can have been given out a second time.
    numbering: object


def model_key(embedder: object, width: int) -> int:
    """An embedder says which model it is by its `name`; a plain function, by its own."""
    named = embedder if hasattr(embedder, "__qualname__") else type(embedder)
    name = getattr(embedder, "name", None) or f"{named.__module__}.{named.__qualname__}"
    return digest_of(f"{name} {width}")


def as_matrix(result: Any, count: int, width: int | None) -> Matrix:
    """What an embedder returned, as rows of length one."""
    try:
        import numpy as np
    except ImportError:
        raise ImportError("it needs numpy. Install mindfile[semantic].") from None
    matrix: Matrix = np.array(list(result), dtype=np.float32)
    is_shaped = matrix.ndim == 2 and len(matrix) == count and matrix.size
    if not is_shaped or width not in (None, matrix.shape[1]) or not np.isfinite(matrix).all():
        raise ValueError(f"it must return {count} vectors of finite numbers, all of one length.")
    matrix /= np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)
    return matrix


class Vectors(Database):
    SCHEMA = (
        "CREATE TABLE IF NOT EXISTS vectors(model, digest, vector)",
        "CREATE UNIQUE INDEX IF NOT EXISTS by_content ON vectors(model, digest)",
    )

    def __init__(self, path: Path | None, copy_of: Path | None = None) -> None:
        super().__init__(path, copy_of)
        self._model: int | None = None

    def choose(self, model: int, width: int) -> None:
        import numpy as np

        if model != self._model:
            self._model = model
            #: A digest gets its row when it is first seen, so that its units need no second visit.
            self._rows: dict[int, int] = {}
            self._matrix: Matrix = np.zeros((0, width), np.float32)
            self._is_filled: Matrix = np.zeros(0, bool)
            self._files: dict[str, IndexedFile] = {}
            self._numbering: object = None
            #: Each file's units as bytes, which join many times faster than arrays do.
            self._packed: dict[str, bytes] = {}
            self._columns: Matrix = np.zeros((4, 0), np.int64)
            self._is_pruned = False
            #: The digests that have no vector, each with a unit that has it.
            self.missing: dict[int, int] = {}

    def changes_in(self, index: Index) -> Changes:
        # A transcript keeps its id only while it just grows. But a new index, a rollback (both
        # bring a new `progress`) or another connection may give that id to other text.
        numbering = (index.progress, index.value("PRAGMA data_version"))
        sql, units = "SELECT id, digest FROM units WHERE id >= ? AND id < ?", {}
        for name in dict(index.files.items() ^ self._files.items()).keys() & index.files.keys():
            old, new, kept = self._files.get(name), index.files[name], 0
            if old and old.id == new.id:
                if (old.checksum, old.units) == (new.checksum, new.units):
                    continue
                if new.kind == MESSAGE and numbering == self._numbering:
                    kept = old.units
            rows = index.db.execute(sql, (new.first_unit + kept, new.id + 1 << FILE_SHIFT))
            units[name] = kept, rows.fetchall()
        return Changes(index.files.copy(), units, numbering)

    def take(self, changes: Changes) -> None:
        """Follow the index: load the vectors of its new units, and note which there are none of."""
        if changes.units or len(changes.files) != len(self._files):
            self._lay_out(changes)
            self._load()

    def _lay_out(self, changes: Changes) -> None:
        import numpy as np

        rows, files = self._rows, changes.files
        for name, (kept, units) in changes.units.items():
            is_talk = files[name].kind == MESSAGE
            self._packed[name] = self._packed.get(name, b"")[: kept * _UNIT.size] + b"".join(
                _UNIT.pack(id_, digest, rows.setdefault(digest, len(rows)), is_talk)
                for id_, digest in units
            )
        self._packed = dict(zip(files, map(self._packed.__getitem__, files), strict=True))
        self._columns = np.frombuffer(b"".join(self._packed.values()), np.int64).reshape(-1, 4).T
        self._files, self._numbering = files, changes.numbering
        if len(rows) > len(self._matrix):
            more = len(rows) * 5 // 4 - len(self._matrix)
            self._matrix = np.pad(self._matrix, ((0, more), (0, 0)))
            self._is_filled = np.pad(self._is_filled, (0, more))

    def _load(self) -> None:
        import numpy as np

        ids, digests, rows, _ = self._columns
        lacks = ~self._is_filled[rows]
        self.missing = dict(zip(digests[lacks].tolist(), ids[lacks].tolist(), strict=True))
        sql = "SELECT vector FROM vectors WHERE model = ? AND digest = ?"
        with self.transaction():
            for digest in list(self.missing):
                if isinstance(data := self.value(sql, self._model, digest), bytes):
                    self._keep(digest, np.frombuffer(data, "<f2"))
        if not self._is_pruned:  # the vectors of text that is gone
            self._is_pruned = True
            used = set(digests.tolist())
            stored = self.db.execute("SELECT rowid, digest FROM vectors").fetchall()
            if gone := [(row,) for row, digest in stored if digest not in used]:
                with self.transaction("IMMEDIATE"):
                    self.db.executemany("DELETE FROM vectors WHERE rowid = ?", gone)

    def add(self, made: Mapping[int, Matrix]) -> None:
        """Those of text that has gone meanwhile are dropped."""
        wanted = {digest: made[digest].astype("<f2") for digest in made.keys() & self.missing}
        with self.transaction("IMMEDIATE"):
            rows = [(self._model, digest, vector.tobytes()) for digest, vector in wanted.items()]
            self.db.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", rows)
        for digest, vector in wanted.items():
            self._keep(digest, vector)

    def adopt(self, other: Vectors, digests: Collection[int]) -> None:
        """Store the vectors that another database has for these digests, of any model."""
        rows = other.db.execute("SELECT model, digest, vector FROM vectors")
        with self.transaction("IMMEDIATE"):
            wanted = (row for row in rows if row[1] in digests)
            self.db.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", wanted)

    def closest(
        self, query: Matrix, count: int, sure_cosine: float, sure_deviations: float
    ) -> tuple[dict[int, float], set[int]]:
        """The closest units by their cosines above the mean, and those that stand out."""
        import numpy as np

        ids, _, rows, is_talk = self._columns
        if not len(ids):
            return {}, set()
        cosines = (self._matrix[: len(self._rows)] @ query)[rows]
        mean = (cosines.sum() + _UNRELATED * min(_UNRELATED_COSINE, cosines.mean())) / (
            len(ids) + _UNRELATED
        )
        own = np.where(self._is_filled[rows], cosines - mean, 0)
        total = own.copy()
        for step, share in MEANING_AROUND:
            is_neighbour = (is_talk > 0) & (np.roll(ids, -step) == ids + step)
            total += share * np.roll(own, -step) * is_neighbour
        best = np.argpartition(-total, min(count, len(ids) - 1))[:count]
        best = best[total[best] > 0]
        is_sure = (cosines > mean + sure_deviations * cosines.std()) | (len(ids) < 100)
        sure = ids[is_sure & (cosines > sure_cosine)]
        return dict(zip(ids[best].tolist(), total[best].tolist(), strict=True)), set(sure.tolist())

    def _rows_agree(self) -> bool:
        import numpy as np

        width = self._matrix.shape[1] if self._model else 0
        rows = self.db.execute("SELECT vector FROM vectors WHERE model = ?", (self._model,))
        return all(
            isinstance(data, bytes)
            and len(data) == 2 * width
            and np.abs(np.frombuffer(data, "<f2")).max() <= 1
            for (data,) in rows
        )

    def _keep(self, digest: int, vector: Matrix) -> None:
        import numpy as np

        if not np.abs(vector).max() <= 1:
            raise Contradiction("A stored vector is longer than 1.")
        row = self._rows[digest]
        self._matrix[row], self._is_filled[row] = vector, True
        del self.missing[digest]
