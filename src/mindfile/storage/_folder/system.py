"""What differs between operating systems: files in use, special renames, and mounts.

**Files in use.** Windows refuses to replace or delete a file while anyone has it open, and to open
one while it is being replaced. Readers, editors, virus scanners and sync tools all cause that,
mostly for a few milliseconds, so `patiently` tries again. Other systems refuse nothing, but a
program that has a replaced file open goes on writing to a file without a name. `wait_for_writers`
looks for such a program.

**Renames.** Linux and macOS can swap two files, and can rename a file without replacing another.
Python's `os` offers neither, so they are called through ctypes.

**Mounts.** Change notices can be trusted only on a local disk of Linux.
"""

from __future__ import annotations

import errno
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

#: Seconds to wait for a file that is in use. The long wait is for when giving up would fail a
#: write, and the short one for when there is another way, or only a read is at stake.
LONG_WAIT = 5.0
SHORT_WAIT = 1.0
#: ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION and ERROR_LOCK_VIOLATION.
_IN_USE = (5, 32, 33)


def is_in_use(error: BaseException) -> bool:
    """Whether Windows may have refused because another program has the file open."""
    if code := getattr(error, "winerror", None):
        return code in _IN_USE
    return os.name == "nt" and isinstance(error, PermissionError)  # `open` gives no such code


def patiently(action: Callable[[], T], seconds: float = LONG_WAIT) -> T:
    """Run the action, and retry it for so many seconds while Windows says that a file is in use."""
    pauses = None
    while True:
        try:
            return action()
        except OSError as error:
            pauses = pauses or _pauses(seconds)
            if not (is_in_use(error) and next(pauses, False)):
                raise


def wait_for_writers(place: str, seconds: float) -> bool:
    """Wait until no program has the file open for writing, and return False if one still has.

    Only Linux can tell. On other systems the answer is always True.
    """
    return not _has_writer(place) or any(not _has_writer(place) for _ in _pauses(seconds))


def _pauses(seconds: float) -> Iterator[bool]:
    """Sleep before each item, a little longer each time, until the seconds have passed."""
    deadline, pause = time.monotonic() + seconds, 0.001
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
        yield True


def _has_writer(place: str) -> bool:
    """Ask Linux for a read lease, which it grants only if nobody has the file open for writing."""
    if sys.platform != "linux":
        return False
    import fcntl
    import signal

    # Any other error means that the file is gone, is another user's, or can have no lease.
    with suppress(OSError):
        descriptor = os.open(place, os.O_RDONLY | os.O_NONBLOCK)
        try:
            # If a writer comes during the lease, the kernel sends us a signal. The default one
            # would end the process, whereas SIGURG is ignored unless the host has asked for it.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except BlockingIOError:
            # NFS and SMB refuse a lease in the same way even if nobody has the file open.
            return not Mounts().file_system(place).startswith(("nfs", "cifs", "smb"))
        finally:
            os.close(descriptor)
    return False


_AT_FDCWD = -100
#: RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS.
_EXCHANGE = 2
#: RENAME_NOREPLACE on Linux, RENAME_EXCL on macOS.
_EXCLUSIVE = 4 if sys.platform == "darwin" else 1
#: The errors by which a file system, a kernel or a sandbox says that it lacks these renames.
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EPERM)


def exchange(one: str, other: str) -> bool:
    """Swap two files in one step. Return False if this system or disk cannot."""
    return _rename(one, other, _EXCHANGE)


def rename_exclusively(source: str, target: str) -> bool:
    """Rename a file, and raise FileExistsError if the target exists.

    Return False if this system or disk cannot do that in one step.
    """
    return _rename(source, target, _EXCLUSIVE)


def _rename(source: str, target: str, flag: int) -> bool:
    if not (function := _rename_function()):
        return False
    from ctypes import get_errno

    old, new = os.fsencode(source), os.fsencode(target)
    if sys.platform == "darwin":
        failed = function(old, new, flag)
    else:
        failed = function(_AT_FDCWD, old, _AT_FDCWD, new, flag)
    if failed and (code := get_errno()) not in _UNSUPPORTED:
        raise OSError(code, os.strerror(code), target)
    return not failed


@cache
def _rename_function() -> Callable[..., int] | None:
    """Return the C library's rename that takes flags, or None if this system has none."""
    if os.name != "nt":
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            library = ctypes.CDLL(None, use_errno=True)
            return library.renamex_np if sys.platform == "darwin" else library.renameat2
    return None


#: File systems that only this kernel writes to. Network and shared mounts are not among them.
_LOCAL = frozenset(
    {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"}
)


class Mounts(dict[str, str]):
    """The type of the file system at each mount point, as in `{"/": "ext4"}`.

    It is read from `/proc` when it is made, and raises OSError if there is none.
    """

    def __init__(self) -> None:
        for line in Path("/proc/self/mountinfo").read_bytes().split(b"\n"):
            before, _, after = line.partition(b" - ")
            if after:
                # A space in a name is written as \040.
                escaped = before.split(b" ")[4]
                point = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped)
                self[os.fsdecode(point)] = os.fsdecode(after.partition(b" ")[0])

    def file_system(self, place: str) -> str:
        """Return the type of the file system that holds a path, which must have no link in it."""
        points = map(str, (place, *Path(place).parents))
        return next((self[point] for point in points if point in self), "")

    def is_local(self, place: str) -> bool:
        """Return whether this kernel sees every write to the path, which a network mount hides."""
        return self.file_system(place) in _LOCAL
