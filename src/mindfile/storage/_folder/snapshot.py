"""A copy of a folder as it was at one moment, for backups and migrations.

The files are first copied to the temporary folder while writers go on. Then the writers are paused,
and only the files that have changed meanwhile are copied again, so the pause is short.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ..._errors import BusyError, StorageError, UnreadableError
from .._protocol import Stat, View
from .disk import Disk, unreadable
from .view import FolderView

_PIECE = 1 << 20
_PREFIX = "mindfile-snapshot-"
#: The folders in `.mindfile` that belong to one host, and are not copied.
_LOCAL = ("cache", "pending", "locks")


class _Copy(Disk):
    """The copied files, with the times and the problems of the originals."""

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self.stats: dict[str, Stat] = {}

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes | None:
        if path in self.stats and self.stats[path].problem:
            raise unreadable(path, self.stats[path].problem)
        return super().read(path, start, size)

    def stat(self, path: str) -> Stat | None:
        return self.stats.get(path)

    def list(self, folder: str, skip: Collection[str] = ()) -> Mapping[str, Stat]:
        base = folder + "/" if folder else ""
        return {name: self.stats[base + name] for name in super().list(folder, skip)}

    def top_up(self, source: View) -> None:
        """Make the copy equal to the source, copying only the files that may have changed."""
        stats = dict(source.list(""))
        for name, stat in source.list(".mindfile", _LOCAL).items():
            stats[f".mindfile/{name}"] = stat
        for path in self.stats.keys() - stats.keys():
            os.unlink(self.locate(path))
            del self.stats[path]
        for path, stat in stats.items():
            if stat.stamp is None or stat != self.stats.get(path):
                self.stats[path] = self._copy(source, path, stat)

    def _copy(self, source: View, path: str, stat: Stat) -> Stat:
        place = self.locate(path)
        if os.path.isdir(place):
            shutil.rmtree(place)
        os.makedirs(os.path.dirname(place), exist_ok=True)
        with open(place, "wb") as file:
            try:
                while not stat.problem and (piece := source.read(path, file.tell(), _PIECE)):
                    file.write(piece)
            except UnreadableError as error:
                cause = getattr(error.__cause__, "strerror", None)
                return Stat(0, stat.modified_ns, None, cause or str(error))
            return stat._replace(size=file.tell())


@contextmanager
def copy_of(
    disk: Callable[[], Disk], paused: Callable[[], AbstractContextManager[None]]
) -> Iterator[View]:
    """Yield a view of a new copy, and delete the copy afterwards.

    `disk` returns a fresh view of the folder, and `paused` keeps its writers waiting.
    """
    _remove_abandoned_copies()
    # Another process may look at the lock just as this folder is removed.
    temporary = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
    with temporary as top, ExitStack() as in_use:
        copy = _Copy(root := os.path.join(top, "files"))
        try:
            in_use.enter_context(FileLock(os.path.join(top, "lock")))
            os.mkdir(root)
            in_use.callback(shutil.rmtree, root, ignore_errors=True)  # while it is still locked
            copy.top_up(disk())
            with ExitStack() as stack:
                try:
                    stack.enter_context(paused())
                except OSError:
                    _top_up_until_whole(copy, disk)  # the folder is read-only
                else:
                    copy.top_up(disk())
        except OSError as error:
            problem = f"Cannot copy the workspace to {root}: {error.strerror}. Set TMPDIR."
            raise StorageError(problem) from error
        yield copy


def _remove_abandoned_copies() -> None:
    """Delete the copies that killed processes have left, since no erasure would reach them.

    A copy that is in use is locked, and it gets its folder `files` only once the lock is held.
    """
    for top in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # a lock that is held raises a TimeoutError
            is_own = not top.is_symlink() and (os.name == "nt" or top.stat().st_uid == os.geteuid())
            if is_own and (top / "files").is_dir():
                with FileLock(top / "lock", timeout=0):
                    shutil.rmtree(top / "files")
                shutil.rmtree(top)


def _top_up_until_whole(copy: _Copy, disk: Callable[[], Disk]) -> None:
    """Do without a pause: copy the changes until no commit has overlapped the copying."""
    for _ in range(20):
        view = FolderView(disk())
        copy.top_up(view)
        if view.is_whole():
            return
    raise BusyError("The folder keeps changing, and without write access writers cannot be paused.")
