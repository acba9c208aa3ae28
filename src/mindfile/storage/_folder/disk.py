"""Reading a folder as it is now, without being led out of it by a link.

In this package a *path* is relative to the workspace, as in `agents/a/MEMORY.md`, and a *place* is
where that file is on the disk. `Disk.locate` turns one into the other, and checks each name on the
way. A link is followed only if it leads into a folder that the setting `linked_folders` lists.
"""

from __future__ import annotations

import errno
import os
import stat
import sys
import time
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ..._errors import InvalidInputError, StorageError, UnreadableError
from ..._text.names import is_portable
from .._protocol import Stat
from .system import SHORT_WAIT, is_in_use, patiently

# Two writes within one tick of the file system's clock get the same time, and a tick can be two
# seconds. So a file that changed more recently than this has no stamp.
SETTLE_NS = 2_000_000_000
# Without O_NONBLOCK, opening a named pipe would wait for ever.
_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
#: ERROR_INVALID_NAME, which may also mean that a name on the way is a file's.
_INVALID_NAME = 123
#: IO_REPARSE_TAG_MOUNT_POINT and IO_REPARSE_TAG_SYMLINK. Synced files have other tags.
_WINDOWS_LINKS = (0xA0000003, 0xA000000C)
_LINK_PROBLEM = "it is a link to a folder that the setting linked_folders does not list"


def fingerprint(found: os.stat_result) -> int:
    """Return a number that changes whenever the file is written or replaced."""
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
    """Return the bytes of a file from an offset, or None if no regular file is there."""

    def read() -> bytes | None:
        if os.name == "nt" and os.path.isdir(place):  # Windows refuses to open a folder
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
    """A `View` of the files just as they are, including those of a commit that is under way.

    It remembers the names that it has checked, so make a new one for each call. `linked` are the
    folders that links may lead into.
    """

    def __init__(self, root: str, linked: tuple[str, ...] = ()) -> None:
        self.root = root
        self.linked = linked
        #: Where each path that has been checked really is.
        self._places = {"": root}
        self._now = time.time_ns()

    def locate(self, path: str) -> str:
        """Return where a path of the workspace is on the disk, whether or not a file is there.

        Raise UnreadableError if a link on the way leads anywhere but into a linked folder.
        """
        if place := self._places.get(path):
            return place
        place = self._in_parent(path)
        try:
            found = os.lstat(place)
        except OSError:
            return place
        return self._follow(path, place, found)

    def _in_parent(self, path: str) -> str:
        """Locate the folder of a path, and add the last name without looking at it."""
        parent, _, name = path.rpartition("/")
        if name in ("", ".", "..") or "\0" in name or (os.name == "nt" and "\\" in name):
            raise InvalidInputError(f"{path!r} is not a path inside the workspace.")
        folder = self._places[parent] = self.locate(parent)
        # Windows takes "a.md." and "LONGNA~1.MD" for other files, and "nul.md" for a device.
        if os.name == "nt" and not is_portable(name) and name not in _names_in(folder):
            raise FileNotFoundError(errno.ENOENT, f"Windows cannot hold the name {name!r}")
        return folder + os.sep + name

    def _follow(self, path: str, place: str, found: os.stat_result) -> str:
        """Return `place`, or its target if it is a link that may be followed."""
        if not _is_link(found):
            self._places[path] = place
            return place
        self._places.pop(path, None)
        target = os.path.realpath(place)
        if not any((target + os.sep).startswith(allowed + os.sep) for allowed in self.linked):
            raise unreadable(path, _LINK_PROBLEM)
        return target

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes | None:
        try:
            return read_file(self.locate(path), start, size)
        except OSError as error:
            if _is_missing(error) or os.path.isdir(self.locate(path)):
                return None
            raise unreadable(path, error) from error

    def is_spelled(self, path: str) -> bool:
        """Return whether the file's name on the disk has exactly this case.

        Most disks of Macs and Windows would open `Tea.md` when asked for `tea.md`.
        """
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
                    todo += [(name + "/", (*above, place)) for name in inner if name not in skip]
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
                return [_name(one) + ("/" if _leads_to_folder(one) else "") for one in entries]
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
        """Return the present status of a file or folder. Unless it is a link, one call tells."""
        place = self._in_parent(path) if path else self.root
        found = _stat_of(place, follow_symlinks=not path)
        target = self._follow(path, place, found)
        return _stat_of(target) if _is_link(found) else found

    def _scan(self, place: str, base: str, prefix: str, stats: dict[str, Stat]) -> Collection[str]:
        """Add one folder's files to `stats`, and return its subfolders."""
        folders = []
        with os.scandir(place) as entries:
            for entry in entries:
                name = prefix + _name(entry)
                if entry.is_file(follow_symlinks=False):
                    try:
                        # The status that Windows lists has no inode, and may be out of date.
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
        """Turn a status into a `Stat`, which gets a stamp only if the last write is old enough."""
        if not found.st_mode & (stat.S_IFREG | stat.S_IFDIR):
            return Stat(0, 0, None, "it is not a regular file")
        # ctime is used because any program can set the modification time. On Windows, however,
        # ctime is the time of creation.
        changed = found.st_mtime_ns if os.name == "nt" else found.st_ctime_ns
        stamp = fingerprint(found) if self._now - changed > SETTLE_NS else None
        return Stat(found.st_size, found.st_mtime_ns, stamp)


def links_under(place: Path) -> Iterator[Path]:
    """Yield the links in a folder at any depth, or the folder itself if it is a link."""
    with suppress(OSError):
        if _is_link(os.lstat(place)):
            yield place
        else:
            for inner in place.iterdir():
                yield from links_under(inner)


def _is_missing(error: OSError) -> bool:
    if isinstance(error, (FileNotFoundError, NotADirectoryError)):
        return True
    return getattr(error, "winerror", None) == _INVALID_NAME


def _stat_of(place: str, *, follow_symlinks: bool = True) -> os.stat_result:
    """Return a file's status, waiting if Windows refuses because the file is being replaced."""
    return patiently(lambda: os.stat(place, follow_symlinks=follow_symlinks), SHORT_WAIT)


def _is_link(found: os.stat_result) -> bool:
    """Return whether it is a symbolic link or a junction, which Windows follows likewise."""
    is_junction = sys.platform == "win32" and found.st_reparse_tag in _WINDOWS_LINKS
    return is_junction or stat.S_ISLNK(found.st_mode)


def _leads_to_folder(entry: os.DirEntry[str]) -> bool:
    """Return whether it is a folder or a link to one. A broken link raises no error."""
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
    """Return an entry's name in the form in which it was most likely typed.

    HFS+ stores "é" as "e" and an accent. The composed form is used if it reaches the same file.
    """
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
