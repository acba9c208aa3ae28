"""The few ways in which a folder is changed, each made to survive a power cut.

Every system call of a commit that changes a file is made here. The crash tests rely on that: they
replace this module's `os` with one that fails or stops at each call in turn.

What root makes here is given to the owner of its folder. Otherwise one command under `sudo` would
leave files that the service cannot write.
"""

from __future__ import annotations

import errno
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, TypeVar

from . import system as system
from .system import patiently

if sys.platform != "win32":
    import fcntl

T = TypeVar("T")

#: The name of a file that `whole_file` is still writing, as a glob.
PARTIAL = ".mindfile-*.partial"

_BINARY = getattr(os, "O_BINARY", 0)
#: The flag with which the C library of Windows opens a folder.
_O_OBTAIN_DIR = 0x2000
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY)


def create(place: str, data: bytes, *, to_become: str | None = None) -> None:
    """Write a new file and sync it.

    If it is later to be renamed to `to_become`, it gets the mode and owner of the file there.
    """
    like = lstat(to_become) if to_become else None
    mode = stat.S_IMODE(like.st_mode) if like else 0o666
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with _Descriptor(in_folder(place, lambda: _open(place, flags, mode))) as descriptor:
        if like and os.name != "nt":
            with suppress(OSError):  # some file systems have no modes, and only root may chown
                os.fchmod(descriptor, mode)
                os.fchown(descriptor, like.st_uid, like.st_gid)
        else:
            give_to_owner(descriptor, to_become or place)
        _write(descriptor, data)
        sync_file(descriptor)


@contextmanager
def whole_file(place: str, *, replace: bool) -> Iterator[IO[bytes]]:
    """Write a file for the user, such as a backup, so that it appears whole or not at all.

    The bytes go to a temporary file beside it, which gets the name only when the block has ended
    without an error. Only its owner can read it. Without `replace`, a file that is already there
    stays, and FileExistsError is raised.
    """
    if not replace and os.path.lexists(place):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    folder = os.path.dirname(os.path.abspath(place))
    partial = os.path.join(folder, PARTIAL.replace("*", os.urandom(8).hex()))
    try:
        with open(_open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            give_to_owner(file.fileno(), place)
            yield file
            file.flush()
            sync_file(file.fileno())
        patiently(lambda: (rename if replace else rename_new)(partial, place))
    finally:
        remove(partial)
    sync_folder(folder)


def append(place: str, data: bytes, *, sync: bool = True) -> None:
    """Add to the end of a file. The file and its folders are made if they are missing."""
    flags = os.O_WRONLY | os.O_APPEND
    try:
        opened = _open(place, flags)
    except FileNotFoundError:
        try:
            opened = _open_new(place, flags)
        except FileExistsError:
            opened = _open(place, flags)
    with _Descriptor(opened) as descriptor:
        _write(descriptor, data)
        if sync:
            sync_file(descriptor)


def prepare(place: str) -> None:
    """As root, make an empty file that belongs to its folder's owner, unless the file exists.

    Call it before SQLite or filelock opens the file, since they would make it as root's own.
    """
    if _is_root() and not os.path.lexists(place):
        with suppress(FileExistsError):
            os.close(_open_new(place, os.O_WRONLY, 0o644))


def truncate(place: str, size: int) -> None:
    with _Descriptor(_open(place, os.O_WRONLY)) as descriptor:
        os.ftruncate(descriptor, size)
        sync_file(descriptor)


def overwrite(place: str, old: bytes, new: bytes) -> None:
    """Write `new` over `old`, with which the file starts, without replacing the file.

    What other programs have appended after `old`, or append meanwhile, ends up after `new`.
    """
    with _Descriptor(_open(place, os.O_RDWR)) as descriptor:
        if len(new) >= len(old):
            # The file is lengthened by an append, because that cannot overwrite what another
            # program appends at the same moment.
            room = new[len(old) :]
            with _Descriptor(_open(place, os.O_WRONLY | os.O_APPEND)) as appender:
                _write(appender, room)
                room_at = os.lseek(appender, 0, os.SEEK_CUR) - len(room)
            between = _read(descriptor, len(old), room_at)
            if between or not new.startswith(old):
                _write_at(descriptor, 0, new + between)
        else:
            _write_at(descriptor, 0, new)
            rest = _read(descriptor, len(old), os.fstat(descriptor).st_size)
            _write_at(descriptor, len(new), rest)
            os.ftruncate(descriptor, len(new) + len(rest))
        sync_file(descriptor)


def exchange(staged: str, place: str, aside: str) -> None:
    """Replace the file at `place` with `staged`, and keep the replaced file at `aside`.

    A disk that has neither swaps nor hard links cannot keep it. Wherever a crash comes, `aside` is
    missing, or is the whole staged file, or is the file from `place`.
    """
    if os.name != "nt":
        os.replace(staged, aside)
        if system.exchange(aside, place):
            return
        patiently(lambda: os.replace(aside, staged))
    remove(aside)
    link(place, aside)
    os.replace(staged, place)


def rename_new(staged: str, place: str) -> None:
    """Rename a file to a name that should be free, and make the folders on the way.

    Raise FileExistsError if a file has that name, provided that the disk can tell in one step.
    """

    def rename() -> None:
        if not system.rename_exclusively(staged, place):
            os.rename(staged, place)  # which on Windows never replaces

    if os.path.isdir(place):
        remove_empty_folders(place)
    in_folder(place, rename)


def rename(place: str, to: str) -> None:
    os.replace(place, to)


def link(place: str, to: str) -> bool:
    """Give a file a second name. Return False if the disk cannot, as with FAT."""
    try:
        os.link(place, to)
    except OSError:
        return False
    return True


def remove(place: str) -> None:
    """Delete a file, unless it is gone already."""
    with suppress(FileNotFoundError, NotADirectoryError):
        patiently(lambda: os.unlink(place))


def remove_empty_folders(top: str) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)


def sync_file(descriptor: int) -> None:
    """Make a file's content survive a power cut.

    On macOS that takes F_FULLFSYNC, because `fsync` only hands the data to the drive, which may
    lose or reorder it.
    """
    if os.name != "nt" and (full_sync := getattr(fcntl, "F_FULLFSYNC", None)):
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(descriptor)


def sync_folder(folder: str) -> None:
    """Make the names in a folder survive a power cut. Syncing a file saves only its content."""
    flags = os.O_RDWR | _O_OBTAIN_DIR if os.name == "nt" else os.O_RDONLY
    try:
        with _Descriptor(os.open(folder, flags)) as descriptor:
            sync_file(descriptor)
    except OSError as error:
        # Some file systems cannot sync a folder. Those of Windows have no common way to say so.
        if os.name != "nt" and error.errno not in (errno.ENOENT, errno.ENOTDIR, *_UNSUPPORTED):
            raise


def in_folder(place: str, action: Callable[[], T]) -> T:
    """Do something at a path, making its folders first if that turns out to be needed."""
    for _ in range(3):  # a scrub may remove an empty folder just after it was made
        try:
            return action()
        except FileNotFoundError:
            make_folder(os.path.dirname(place))
    return action()


def make_folder(folder: str, mode: int = 0o777) -> None:
    with suppress(FileExistsError):
        in_folder(folder, lambda: patiently(lambda: os.mkdir(folder, mode)))
        give_to_owner(folder, folder)
    sync_folder(os.path.dirname(folder))


def make_private_folder(folder: str) -> None:
    """Make a folder that only its owner can enter.

    An empty folder that a plain `mkdir` has made is closed too. One that has any other mode, or
    that holds files, stays as its owner set it up.
    """
    make_folder(folder, 0o700)
    with suppress(OSError):  # only its owner may change its mode
        if stat.S_IMODE(os.stat(folder).st_mode) == 0o755 and not os.listdir(folder):
            os.chmod(folder, 0o700)


def give_to_owner(made: int | str, place: str) -> None:
    """As root, give a new file to the owner of the nearest folder above `place`.

    `made` is the file's descriptor or its path, and `place` is where it is going to be.
    """
    if _is_root():
        _, folder = nearest_folder(place)
        with suppress(OSError):  # some file systems have no owners
            if isinstance(made, str):
                os.lchown(made, folder.st_uid, folder.st_gid)
            else:
                os.fchown(made, folder.st_uid, folder.st_gid)


def nearest_folder(place: str) -> tuple[str, os.stat_result]:
    """Return the closest folder above a path that exists, and its status."""
    folder = os.path.dirname(os.path.abspath(place))
    while not os.path.isdir(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return folder, os.stat(folder)


def lstat(place: str) -> os.stat_result | None:
    """Return the status of a path without following a link, or None if it cannot be had."""
    try:
        return patiently(lambda: os.lstat(place))
    except OSError:
        return None


def _is_root() -> bool:
    return os.name != "nt" and os.geteuid() == 0


def _open(place: str, flags: int, mode: int = 0o666) -> int:
    return patiently(lambda: os.open(place, flags | _BINARY, mode))


def _open_new(place: str, flags: int, mode: int = 0o666) -> int:
    descriptor = in_folder(place, lambda: _open(place, flags | os.O_CREAT | os.O_EXCL, mode))
    give_to_owner(descriptor, place)
    return descriptor


class _Descriptor(int):
    """An open file, which `with` closes."""

    def __enter__(self) -> int:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self)


def _read(descriptor: int, start: int, end: int) -> bytes:
    os.lseek(descriptor, start, os.SEEK_SET)
    return os.read(descriptor, max(end - start, 0))


def _write_at(descriptor: int, offset: int, data: bytes) -> None:
    os.lseek(descriptor, offset, os.SEEK_SET)
    _write(descriptor, data)


def _write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
