"""What a backend must do, and the helpers for code that uses any backend.

A backend stores bytes at paths, and knows nothing of notes or audiences. A reader opens a `View`. A
writer takes locks, which gives it a `Transaction`, and commits `Put` and `Append` steps through it.

`changed_between` compares two listings of a folder, so that a caller need only read the files that
have changed.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from .._errors import ConflictError

#: Where a workspace that is a folder keeps its `cache_dir`.
FOLDER_CACHE = ".mindfile/cache"


class Stat(NamedTuple):
    """What is known of a file without reading it."""

    size: int
    modified_ns: int
    #: A signed 64-bit number that changes whenever the content does. None means that the backend
    #: cannot vouch for that yet, and that the caller must read the file.
    stamp: int | None
    #: Why the file, or the folder of this name, cannot be read.
    problem: str | None = None


class Put(NamedTuple):
    """Replace a file, or delete it if `data` is None, provided that it holds `old`."""

    path: str
    data: bytes | None
    #: The bytes that must be there now; None if the file must not exist.
    old: bytes | None


class Append(NamedTuple):
    """Add bytes to the end of a file, which is made if missing."""

    path: str
    data: bytes


Step = Put | Append


class View(Protocol):
    """Reads for the length of one call. Paths are relative, with `/`; the root is `""`."""

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes | None:
        """The bytes from an offset, or None if there is no such file."""

    def stat(self, path: str) -> Stat | None:
        """None if there is no such file."""

    def list(self, folder: str, skip: Collection[str] = ()) -> Mapping[str, Stat]:
        """Every file at any depth, by its path from `folder`.

        It enters neither the direct subfolders named in `skip` nor folders whose names start
        with a dot.
        """

    def children(self, folder: str) -> Collection[str]:
        """The names directly in a folder; those of folders end in `/`."""

    def folder_stamp(self, folder: str) -> int | None:
        """Like `Stat.stamp`, but for the set of names directly in a folder; 0 if it is missing."""

    def is_whole(self) -> bool:
        """False if the reads so far may have seen part of a commit. The caller starts again."""


class Transaction(View, Protocol):
    """A view that holds locks, and sees every commit made under them before."""

    def commit(self, steps: Sequence[Step]) -> None:
        """Apply all steps durably, or none. At most once, and with one step for each path.

        The locks may end with it. Raises ConflictError if a `Put` finds other bytes than it
        expects, or if the locks were lost and what was read has changed.
        """


class Backend(Protocol):
    """Where a workspace lives. It is shared between threads, and raises only MindfileError.

    Three more members are optional. They are not listed below, because a type checker would then
    require them:

    - `recover()` finishes or undoes the commits of writers that died. It is called as a workspace
      opens for writing.
    - `follow_links(folders)` is given the setting `linked_folders` whenever that changes.
    - `path` is the local folder in which the workspace's files lie as plain files. It counts only
      if `cache_dir` is `.mindfile/cache` in it, or if it is a `Path` that holds `mindfile.toml`.
    """

    @property
    def cache_dir(self) -> Path | None:
        """A local folder for derived data that may be deleted at any moment, if there is one."""

    def view(self) -> AbstractContextManager[View]:
        """Read without locking or writing. The view sees all commits acknowledged before."""

    def lock(self, names: Collection[str]) -> AbstractContextManager[Transaction]:
        """Exclude all who ask for any of these names. Raises BusyError after a long wait.

        Other names must stay free meanwhile, so one lock for everything will not do.
        """

    def snapshot(self) -> AbstractContextManager[View]:
        """A view that later commits do not change, however long it is kept."""

    def jot(self, path: str, data: bytes) -> None:
        """Append cheaply, with no lock and no promise of durability.

        It may buffer, if its own views see the bytes and `close` sends them.
        """

    def scrub(self, folders: Collection[str]) -> None:
        """Destroy what is left of deleted and replaced bytes, and these folders if empty."""

    def close(self) -> None:
        """Release connections and files."""


def changed_meanwhile(path: str) -> ConflictError:
    """Return the error for a `Put` that finds other bytes than it expects."""
    return ConflictError(f"{path} changed meanwhile. Read it again and retry.", path)


def folder_of(backend: Backend) -> Path | None:
    """The local folder that holds the workspace as plain files, if there is one.

    An attribute named `path` proves nothing, since it may name a database file or a bucket's
    prefix. Nor does the class, since a wrapper around a `FolderBackend` stands for a folder too.
    """
    path = getattr(backend, "path", None)
    if not isinstance(path, str | Path):
        return None
    folder, cache = Path(path), backend.cache_dir
    if cache and os.path.realpath(cache) == os.path.realpath(folder / FOLDER_CACHE):
        return folder
    if isinstance(path, Path) and os.path.isfile(path / "mindfile.toml"):
        return folder
    return None


def recover(backend: Backend) -> None:
    """Call the backend's optional `recover`."""
    if method := getattr(backend, "recover", None):
        method()


def follow_links(backend: Backend, folders: Iterable[str]) -> None:
    """Call the backend's optional `follow_links`."""
    if method := getattr(backend, "follow_links", None):
        method(folders)


def stamp_of_names(names: Collection[str]) -> int:
    """Return a `View.folder_stamp` for a backend that has the folder's names at hand."""
    return hash(frozenset(names)) if names else 0


class Listing(dict[str, Stat]):
    """A listing that knows which files changed between it and other listings of the same folder.

    Comparing two of them therefore takes no look at the other files. A backend returns one only if
    it hears of every change, so it can vouch that a file is unchanged even if the file is too young
    to have a stamp. Listings are shared, so nobody may change one that has been handed out.
    """

    def __init__(self, stats: Mapping[str, Stat], log: list[str]) -> None:
        super().__init__(stats)
        #: The names of the files that have changed, in order. The listings of a folder share one
        #: log, which only grows.
        self.log = log
        #: How much of the log this listing has taken in.
        self.position = len(log)


def changed_between(old: Mapping[str, Stat], new: Mapping[str, Stat]) -> set[str]:
    """Return the names of the files that were added or removed, or whose content may differ."""
    if isinstance(old, Listing) and isinstance(new, Listing) and old.log is new.log:
        start, end = sorted((old.position, new.position))
        return set(new.log[start:end])
    changed = {name for name, stat in new.items() if stat.stamp is None or stat != old.get(name)}
    return changed | (old.keys() - new.keys())
