"""Reading a folder as it is now, without being led out of it by a link."""

from __future__ import annotations

import errno
import os
import stat
import time
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from ..._errors import InvalidInputError, StorageError, UnreadableError
from ..._text.names import is_portable
from .._protocol import Stat
from .system import SHORT_WAIT, is_in_use, patiently

# Two writes within one tick of the file system's clock get the same time, and a tick can be two
# seconds. So a file that changed more recently than this has no stamp.
SETTLE_NS = 2_000_000_000
# A local disk of Linux that keeps fractions of a second has ticks of 10 ms at most.
_LOCAL_SETTLE_NS = 100_000_000
# Opening a named pipe would otherwise wait for ever.
_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
#: ERROR_INVALID_NAME, which may also mean that a name on the way is a file's.
_INVALID_NAME = 123
#: IO_REPARSE_TAG_MOUNT_POINT and IO_REPARSE_TAG_SYMLINK. Synced files have other tags.
_WINDOWS_LINKS = (0xA0000003, 0xA000000C)
_LINK_PROBLEM = "it is a link to a folder that the setting linked_folders does not list"


def fingerprint(found: os.stat_result) -> int:
    return hash((found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino))


def unreadable(path: str, cause: object) -> UnreadableError:
    cause = getattr(cause, "strerror", None) or cause
    return UnreadableError(f"Cannot read {path}: {cause}. Nothing was changed; mend it and retry.")


def cannot_write(what: str, error: OSError) -> StorageError:
    cause = error.strerror or error
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        advice = "Free some space"
    elif is_in_use(error):
        advice = "Close any program that has it open, or mend its permissions,"
    else:
        advice = "Mend that"
    return StorageError(f"Cannot write {what}: {cause}. Nothing was changed. {advice} and retry.")


def may_write(place: str | os.PathLike[str]) -> bool:
    return os.access(place, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def read_file(place: str, start: int = 0, size: int | None = None) -> bytes | None:
    """None if no regular file is there."""

    def read() -> bytes | None:
        if os.name == "nt" and os.path.isdir(place):  # to open one is an error there
            return None
        descriptor = os.open(place, _READ)
        try:
            found = os.fstat(descriptor)
            if not stat.S_ISREG(found.st_mode):
                return None
            if start:
                os.lseek(descriptor, start, os.SEEK_SET)
            pieces, left = [], found.st_size - start
            left = left if size is None else min(left, size)
            while left > 0 and (piece := os.read(descriptor, left)):
                pieces.append(piece)
                left -= len(piece)
            return b"".join(pieces)
        finally:
            os.close(descriptor)

    try:
        return patiently(read, SHORT_WAIT)
    except OSError as error:
        if _is_missing(error):
            return None
        raise


class Disk:
    """A plain view of a folder. It remembers which names it has checked, so use it once."""

    def __init__(
        self, root: str, linked: tuple[str, ...] = (), local_device: int | None = None
    ) -> None:
        self.root = root
        self.linked = linked
        self._folders = {"": root}
        self._files: dict[str, str] = {}
        self._local_device = local_device
        self._now = time.time_ns()

    def locate(self, path: str) -> str:
        """Where the file really is."""
        return self._folders.get(path) or self._files.get(path) or self._find(path)[0]

    def _find(self, path: str) -> tuple[str, os.stat_result | FileNotFoundError | None]:
        """Where the file is, and its status or its absence if that was seen on the way."""
        parent, _, name = path.rpartition("/")
        if name in ("", ".", "..") or "\0" in name or (os.name == "nt" and "\\" in name):
            raise InvalidInputError(f"{path!r} is not a path inside the workspace.")
        folder = self._folders[parent] = self.locate(parent)
        # Windows takes "a.md." and "LONGNA~1.MD" for other files, and "nul.md" for a device.
        if os.name == "nt" and not is_portable(name) and name not in _names_in(folder):
            raise FileNotFoundError(errno.ENOENT, f"Windows cannot hold the name {name!r}")
        place = folder + os.sep + name
        try:
            found = os.lstat(place)
        except FileNotFoundError as error:
            return place, error.with_traceback(None)
        except OSError:
            return place, None
        if not _is_link(found):
            self._files[path] = place
            return place, found
        self._files.pop(path, None)
        target = os.path.realpath(place)
        if not any((target + os.sep).startswith(allowed + os.sep) for allowed in self.linked):
            raise unreadable(path, _LINK_PROBLEM)
        return target, None

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes | None:
        try:
            return read_file(self.locate(path), start, size)
        except OSError as error:
            if _is_missing(error) or os.path.isdir(self.locate(path)):
                return None
            raise unreadable(path, error) from error

    def is_spelled(self, path: str) -> bool:
        """Whether the file's name has this very case. Most disks of Macs and Windows ignore it."""
        parent, _, name = path.rpartition("/")
        return _composed(name) in map(_composed, self.children(parent))

    def stat(self, path: str) -> Stat | None:
        try:
            found = self._status(path)
        except UnreadableError:
            return Stat(0, 0, None, _LINK_PROBLEM)
        except OSError as error:
            return None if _is_missing(error) else Stat(0, 0, None, error.strerror)
        return None if stat.S_ISDIR(found.st_mode) else self.described(found)

    def list(self, folder: str, skip: Collection[str] = ()) -> Mapping[str, Stat]:
        stats: dict[str, Stat] = {}
        base = folder + "/" if folder else ""
        todo: list[tuple[str, tuple[str, ...]]] = [("", ())]
        for prefix, above in todo:
            try:
                place = self.locate((base + prefix).rstrip("/"))
                if place not in above:  # a link to a parent would never end
                    inner = self._scan(place, base, prefix, stats)
                    inner = [name for name in inner if not is_skipped(name, skip)]
                    todo += [(name + "/", (*above, place)) for name in inner]
            except OSError as error:
                if _is_missing(error):
                    continue
                if not prefix:
                    raise unreadable(folder, error) from error
                stats[prefix[:-1]] = Stat(0, 0, None, error.strerror)
        return stats

    def children(self, folder: str) -> Collection[str]:
        try:
            with os.scandir(self.locate(folder)) as entries:
                return [
                    _name(one) + "/" if _leads_to_folder(one) else _name(one) for one in entries
                ]
        except OSError as error:
            if _is_missing(error):
                return []
            raise unreadable(folder, error) from error

    def folder_stamp(self, folder: str) -> int | None:
        try:
            return self.described(self._status(folder)).stamp
        except OSError as error:
            return 0 if _is_missing(error) else None

    def is_whole(self) -> bool:
        return True

    def _status(self, path: str) -> os.stat_result:
        place, found = (self._folders[path], None) if path in self._folders else self._find(path)
        if isinstance(found, FileNotFoundError):
            raise FileNotFoundError(*found.args)
        return found or _stat_of(place)

    def _scan(self, place: str, base: str, prefix: str, stats: dict[str, Stat]) -> Collection[str]:
        """Add one folder's files to `stats`, and return its subfolders."""
        folders = []
        with os.scandir(place) as entries:
            for entry in entries:
                name = prefix + _name(entry)
                if entry.is_file(follow_symlinks=False):
                    try:
                        # What Windows lists of a file has no inode, and may be out of date.
                        stats[name] = self.described(
                            _stat_of(entry.path) if os.name == "nt" else entry.stat()
                        )
                    except FileNotFoundError:
                        continue
                    except OSError as error:
                        stats[name] = Stat(0, 0, None, error.strerror)
                elif not _is_plain_folder(entry) and (found := self.stat(base + name)):
                    stats[name] = found
                elif not entry.name.startswith("."):
                    folders.append(name)
        return folders

    def described(self, found: os.stat_result) -> Stat:
        if not found.st_mode & (stat.S_IFREG | stat.S_IFDIR):
            return Stat(0, 0, None, "it is not a regular file")
        # A modification time can be set at will, but on Windows ctime is the time of creation.
        changed = found.st_mtime_ns if os.name == "nt" else found.st_ctime_ns
        age = self._now - changed
        is_settled = age > SETTLE_NS or (
            age > _LOCAL_SETTLE_NS and found.st_dev == self._local_device and changed % 10**9 != 0
        )
        stamp = fingerprint(found) if is_settled else None
        return Stat(found.st_size, found.st_mtime_ns, stamp)


def is_skipped(folder: str, skip: Collection[str]) -> bool:
    depth = folder.count("/")
    if not depth:
        return folder in skip
    return any(one.count("/") == depth and fnmatchcase(folder, one) for one in skip)


def links_under(place: Path) -> Iterator[Path]:
    """Yield the links in a folder at any depth, or the folder itself if it is a link."""
    with suppress(OSError):
        if _is_link(os.lstat(place)):
            yield place
        else:
            for inner in place.iterdir():
                yield from links_under(inner)


def _is_missing(error: OSError) -> bool:
    is_invalid = getattr(error, "winerror", None) == _INVALID_NAME
    return is_invalid or isinstance(error, FileNotFoundError | NotADirectoryError)


def _stat_of(place: str) -> os.stat_result:
    try:
        return os.stat(place)
    except PermissionError:  # on Windows, also while the file is being replaced
        return patiently(lambda: os.stat(place), SHORT_WAIT)


def _is_link(found: os.stat_result) -> bool:
    """A junction of Windows counts, as it leads elsewhere just as a link does."""
    return stat.S_ISLNK(found.st_mode) or getattr(found, "st_reparse_tag", 0) in _WINDOWS_LINKS


def _leads_to_folder(entry: os.DirEntry[str]) -> bool:
    """A link that leads through a file, or in a circle, must not spoil the list of the others."""
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()


def _is_plain_folder(entry: os.DirEntry[str]) -> bool:
    is_folder = entry.is_dir(follow_symlinks=False)
    return is_folder and not (os.name == "nt" and _is_link(entry.stat(follow_symlinks=False)))


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _name(entry: os.DirEntry[str]) -> str:
    """HFS+ stores "é" as "e" and an accent. A name is listed as typed, if that reaches the file."""
    name = entry.name
    if name.isascii() or (composed := _composed(name)) == name:
        return name
    try:
        other = os.lstat(os.path.join(os.path.dirname(entry.path), composed))
        return composed if os.path.samestat(other, os.lstat(entry.path)) else name
    except OSError:
        return name


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
