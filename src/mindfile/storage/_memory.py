"""A backend that lives and dies with the process.

The files are a tree that is never changed. A commit copies the folders on the way to each file that
it writes, and then replaces the root. So a view is a snapshot just by holding on to the old root.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from .._errors import BusyError, StorageError
from ._protocol import Append, Stat, Step, Transaction, View, changed_meanwhile, stamp_of_names


class _Leaf(NamedTuple):
    """A file of the tree."""

    data: bytes
    stat: Stat


class _Branch(dict[str, "_Leaf | _Branch"]):
    """A folder of the tree. The names of its subfolders end in `/`, as in `View.children`."""

    @cached_property
    def stamp(self) -> int:
        return stamp_of_names(self)


class LocalLocks:
    """Named locks between the threads of one process. A thread takes all it needs at once."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._held: set[str] = set()
        self._guard = threading.Condition()

    @contextmanager
    def holding(self, names: Collection[str]) -> Iterator[None]:
        with self._guard:
            if not self._guard.wait_for(lambda: self._held.isdisjoint(names), self._timeout):
                raise busy(names)
            self._held.update(names)
        try:
            yield
        finally:
            with self._guard:
                self._held.difference_update(names)
                self._guard.notify_all()


def busy(names: Collection[str]) -> BusyError:
    """Return the error for a writer that has waited too long for these locks."""
    shown = ", ".join(sorted(names)[:5])
    return BusyError(f"Another writer still holds {shown}. Nothing was changed. Try again.")


class MemoryBackend:
    """Keeps everything in memory. Several workspaces in one process may share it."""

    def __init__(self, *, lock_timeout: float = 60) -> None:
        self._root = _Branch()
        self._tick = 0
        self._guard = threading.Lock()
        self._locks = LocalLocks(lock_timeout)

    def __repr__(self) -> str:
        return "MemoryBackend()"

    @property
    def cache_dir(self) -> Path | None:
        return None

    @contextmanager
    def view(self) -> Iterator[View]:
        yield _MemoryView(self)

    snapshot = view

    @contextmanager
    def lock(self, names: Collection[str]) -> Iterator[Transaction]:
        with self._locks.holding(names):
            yield _MemoryView(self)

    def jot(self, path: str, data: bytes) -> None:
        self._commit([Append(path, data)])

    def scrub(self, folders: Collection[str]) -> None:
        """Do nothing, since memory keeps no deleted bytes and no empty folders."""

    def close(self) -> None:
        """There is nothing to release."""

    def _commit(self, steps: Sequence[Step]) -> None:
        with self._guard:
            self._tick = max(self._tick + 1, time.time_ns())
            root = self._root
            for step in steps:
                found = _file(root, step.path)
                old = found.data if found else None
                if isinstance(step, Append):
                    data: bytes | None = (old or b"") + step.data
                elif step.old == old:
                    data = step.data
                else:
                    raise changed_meanwhile(step.path)
                if data is not None:
                    leaf = _Leaf(data, Stat(len(data), self._tick, self._tick))
                    root = _with(root, step.path, leaf, step.path)
                elif found:
                    root = _with(root, step.path, None, step.path)
            self._root = root


def _with(folder: _Branch, path: str, leaf: _Leaf | None, whole: str) -> _Branch:
    """Return a copy of the folder with the file written, or deleted if `leaf` is None.

    `path` leads from this folder to the file, and `whole` from the root.
    """
    name, slash, rest = path.partition("/")
    if (name if slash else name + "/") in folder:
        raise StorageError(f"Cannot write {whole}: {name} would be both a file and a folder.")
    entry = _with(_folder(folder, name), rest, leaf, whole) if slash else leaf
    copy = _Branch(folder)
    if entry:
        copy[name + slash] = entry
    else:
        del copy[name + slash]
    return copy


def _folder(top: _Branch, path: str) -> _Branch:
    """Return the folder at a path, which is empty if it is missing."""
    for name in path.split("/") if path else ():
        inner = top.get(name + "/")
        top = inner if isinstance(inner, _Branch) else _Branch()
    return top


def _file(top: _Branch, path: str) -> _Leaf | None:
    parent, _, name = path.rpartition("/")
    found = _folder(top, parent).get(name)
    return found if isinstance(found, _Leaf) else None


class _MemoryView:
    def __init__(self, backend: MemoryBackend) -> None:
        self._root = backend._root
        self.commit = backend._commit

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes | None:
        found = _file(self._root, path)
        end = None if size is None else start + size
        return found.data[start:end] if found else None

    def stat(self, path: str) -> Stat | None:
        found = _file(self._root, path)
        return found.stat if found else None

    def list(self, folder: str, skip: Collection[str] = ()) -> Mapping[str, Stat]:
        stats = {}
        todo = [("", _folder(self._root, folder))]
        for prefix, inner in todo:
            for name, found in inner.items():
                if isinstance(found, _Leaf):
                    stats[prefix + name] = found.stat
                elif not name.startswith(".") and prefix + name[:-1] not in skip:
                    todo.append((prefix + name, found))
        return stats

    def children(self, folder: str) -> Collection[str]:
        return _folder(self._root, folder).keys()

    def folder_stamp(self, folder: str) -> int | None:
        return _folder(self._root, folder).stamp

    def is_whole(self) -> bool:
        return True
