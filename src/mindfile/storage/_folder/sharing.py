"""Waiting for other programs that have a file open.

Windows refuses to replace or delete a file while anyone has it open, and to open one while it is
being replaced. Readers, editors, virus scanners and sync tools all cause that, mostly for a few
milliseconds. Other systems refuse nothing, but a program that has a replaced file open goes on
writing to a file that no longer has a name.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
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
