"""Waiting for other programs that have a file open.

Windows refuses to replace or delete a file while anyone has it open, and to open one while it is
being replaced. Readers, editors, virus scanners and sync tools all cause that, mostly for a few
milliseconds. Other systems refuse nothing, but a program that has a replaced file open goes on
writing to a file that no longer has a name.
"""

from __future__ import annotations

import errno
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

#: Seconds to wait where giving up fails a write, and where it costs less than that.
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
    """Do something, and again for a while if it is refused because a file is in use."""
    pauses = _pauses(seconds)
    while True:
        try:
            return action()
        except OSError as error:
            if not (is_in_use(error) and next(pauses, False)):
                raise


def wait_for_writers(place: str, seconds: float) -> bool:
    """False if a program still has the file open for writing after so long. Only Linux tells."""
    return not _has_writer(place) or any(not _has_writer(place) for _ in _pauses(seconds))


def _pauses(seconds: float) -> Iterator[bool]:
    deadline, pause = time.monotonic() + seconds, 0.001
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
        yield True


def _has_writer(place: str) -> bool:
    """The kernel grants a read lease only on a file that nobody has open for writing."""
    if sys.platform != "linux":
        return False
    import fcntl
    import signal

    try:
        descriptor = os.open(place, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        # A writer that comes during the lease sends us a signal. The usual one would end the
        # process; this one is ignored unless the host asks for it.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return not _is_remote(os.fstat(descriptor).st_dev)
    except OSError:  # the file is another user's, or its file system has no leases
        return False
    else:
        return False
    finally:
        os.close(descriptor)


def _is_remote(device: int) -> bool:
    """NFS and SMB refuse a lease in the same way when no one has the file open."""
    number = f"{os.major(device)}:{os.minor(device)}".encode()
    try:
        with open("/proc/self/mountinfo", "rb") as mounts:
            kinds = [line.partition(b" - ")[2] for line in mounts if line.split()[2] == number]
    except OSError:
        return True
    return any(kind.startswith((b"nfs", b"cifs", b"smb")) for kind in kinds)


_AT_FDCWD = -100
#: RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS.
_EXCHANGE = 2
#: RENAME_NOREPLACE on Linux, RENAME_EXCL on macOS.
_EXCLUSIVE = 4 if sys.platform == "darwin" else 1
#: From a file system, a kernel or a sandbox that lacks the call.
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EPERM)


def exchange(one: str, other: str) -> bool:
    """Let two files trade names in one step. False if that cannot be done here."""
    return _rename(one, other, _EXCHANGE)


def rename_exclusively(source: str, target: str) -> bool:
    """Raises FileExistsError rather than replace a file. False if that cannot be done here."""
    return _rename(source, target, _EXCLUSIVE)


def _rename(source: str, target: str, flag: int) -> bool:
    call = _system_call()
    code = call(os.fsencode(source), os.fsencode(target), flag) if call else errno.ENOSYS
    if code and code not in _UNSUPPORTED:
        raise OSError(code, os.strerror(code), target)
    return not code


@cache
def _system_call() -> Callable[[bytes, bytes, int], int] | None:
    """The C library's function, as one that returns 0 or the number of an error."""
    if os.name == "nt":
        return None
    try:
        import ctypes

        library = ctypes.CDLL(None, use_errno=True)
        function = library.renamex_np if sys.platform == "darwin" else library.renameat2
    except (ImportError, OSError, AttributeError):
        return None

    def call(source: bytes, target: bytes, flag: int) -> int:
        if sys.platform == "darwin":
            failed = function(source, target, flag)
        else:
            failed = function(_AT_FDCWD, source, _AT_FDCWD, target, flag)
        return ctypes.get_errno() if failed else 0

    return call


#: File systems that only this kernel writes to. Network and shared mounts are not among them.
_LOCAL = frozenset(
    {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"}
)


class Mounts:
    """What is mounted where, at this moment. Raises OSError where there is no `/proc`."""

    def __init__(self) -> None:
        self._kinds = {}
        for line in Path("/proc/self/mountinfo").read_bytes().split(b"\n"):
            before, _, after = line.partition(b" - ")
            if after:
                point = re.sub(rb"\\([0-7]{3})", _unescaped, before.split(b" ")[4])
                self._kinds[os.fsdecode(point)] = os.fsdecode(after.partition(b" ")[0])

    def __contains__(self, place: str) -> bool:
        return place in self._kinds

    def is_local(self, place: str) -> bool:
        points = map(str, (place, *Path(place).parents))
        return next((self._kinds[one] for one in points if one in self._kinds), None) in _LOCAL


def local_device(folder: Path) -> int | None:
    """The number of the disk that has this folder, or would have it, if that is a local one."""
    if sys.platform != "linux":
        return None
    try:
        existing = next(one for one in (folder, *folder.parents) if one.exists())
        return existing.stat().st_dev if Mounts().is_local(str(existing)) else None
    except OSError:
        return None


def _unescaped(code: re.Match[bytes]) -> bytes:
    return bytes([int(code[1], 8)])
