"""The vectors of one part, kept by content and model. They need numpy."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .databases import Contradiction, Database
from .index import FILE_SHIFT, Index, digest_of
from .weights import MEANING_AROUND

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Matrix = NDArray[Any]

_FileKey = tuple[int, int, int]  # its id, checksum and count of units
#: In a small store the average cosine says little, so so many unrelated texts are taken to exist.
_UNRELATED, _UNRELATED_COSINE = 10, 0.1


class Changes(NamedTuple):
    files: list[_FileKey]
    #: For each file that is new: whether it holds messages, and its units' ids and digests.
    units: dict[_FileKey, tuple[bool, list[tuple[int, int]]]]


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
            self._matrix: Matrix = np.zeros((64, width), np.float32)  # row 0 is for "none yet"
            self._rows: dict[int, int] = {}
            self._files: dict[_FileKey, tuple[bool, list[tuple[int, int]]]] = {}
            self._layout: tuple[Matrix, Matrix, Matrix] | None = None
            self._is_pruned = False
            #: The digests that have no vector, each with a unit that has it.
            self.missing: dict[int, int] = {}

    def changes_in(self, index: Index) -> Changes:
        files = {(one.id, one.checksum, one.units): one for one in index.files.values()}
        sql = "SELECT id, digest FROM units WHERE id BETWEEN ? AND ?"
        units = {
            key: (
                files[key].kind == "message",
                index.db.execute(
                    sql, (key[0] << FILE_SHIFT, (key[0] + 1 << FILE_SHIFT) - 1)
                ).fetchall(),
            )
            for key in files.keys() - self._files.keys()
        }
        return Changes(list(files), units)

    def take(self, changes: Changes) -> None:
        """Follow the index: load the vectors of its new units, and note which there are none of."""
        import numpy as np

        if not changes.units and len(changes.files) == len(self._files):
            return
        self._files = {key: changes.units.get(key) or self._files[key] for key in changes.files}
        self._layout = None
        used = {digest: id_ for _, units in self._files.values() for id_, digest in units}
        self.missing = {}
        sql = "SELECT vector FROM vectors WHERE model = ? AND digest = ?"
        with self.transaction():
            for digest, id_ in used.items():
                if digest in self._rows:
                    continue
                if isinstance(data := self.value(sql, self._model, digest), bytes):
                    self._keep(digest, np.frombuffer(data, "<f2"))
                else:
                    self.missing[digest] = id_
        if not self._is_pruned:  # the vectors of text that is gone
            self._is_pruned = True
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
            del self.missing[digest]
        self._layout = None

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

        if self._layout is None:
            table = [
                (id_, self._rows.get(digest, 0), is_talk)
                for is_talk, units in self._files.values()
                for id_, digest in units
            ]
            columns = np.array(table, np.int64).reshape(-1, 3).T
            self._layout = (columns[0], columns[1], columns[2] > 0)
        ids, rows, is_talk = self._layout
        if not len(ids):
            return {}, set()
        cosines = (self._matrix[: len(self._rows) + 1] @ query)[rows]
        mean = (cosines.sum() + _UNRELATED * min(_UNRELATED_COSINE, cosines.mean())) / (
            len(ids) + _UNRELATED
        )
        own = np.where(rows > 0, cosines - mean, 0)
        total = own.copy()
        for step, share in MEANING_AROUND:
            is_neighbour = is_talk & (np.roll(ids, -step) == ids + step)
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
        row = self._rows.setdefault(digest, len(self._rows) + 1)
        if row >= len(self._matrix):
            self._matrix = np.concatenate([self._matrix, np.zeros_like(self._matrix[: row // 2])])
        self._matrix[row] = vector
