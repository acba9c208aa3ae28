"""What a folder's locks promise beyond the conformance suite."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock, Timeout

from mindfile import BusyError, InvalidInputError
from mindfile.storage import FolderBackend

FORKS_AND_DIES = """
import os, sys
from mindfile.storage import FolderBackend
with FolderBackend(sys.argv[1]).lock(["a"]):
    pass  # makes the lock's file
with FolderBackend(sys.argv[1]).lock(["a"]):
    if not os.fork():
        print("forked", flush=True)
        sys.stdin.read()
    os._exit(0)
"""


def lock_file(backend):
    with backend.lock(["a"]):
        (place,) = (backend.path / ".mindfile/locks").iterdir()
    return place


def test_they_exclude_those_of_the_first_release(tmp_path):
    backend = FolderBackend(tmp_path, lock_timeout=0.05)
    place = lock_file(backend)
    with backend.lock(["a"]), pytest.raises(Timeout):
        FileLock(place, timeout=0).acquire()
    with FileLock(place, timeout=0), pytest.raises(BusyError), backend.lock(["a"]):
        pass
    with backend.lock(["a"]):
        assert not list(place.parent.glob("*.waiting"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_does_not_keep_the_lock_of_its_dead_parent(tmp_path):
    command = [sys.executable, "-c", FORKS_AND_DIES, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"forked\n" and parent.wait() == 0
        with FolderBackend(tmp_path, lock_timeout=0).lock(["a"]) as transaction:
            assert transaction.read("a.md") is None


@pytest.mark.skipif(sys.platform != "linux", reason="counts open files in /proc")
def test_a_refused_writer_leaves_no_file_open(tmp_path):
    backend = FolderBackend(tmp_path, lock_timeout=0.01)
    lock_file(backend)
    with backend.lock(["b"]):
        before = os.listdir("/proc/self/fd")
        with pytest.raises(BusyError), backend.lock(["a", "b", "c"]):
            pass
        assert len(os.listdir("/proc/self/fd")) <= len(before)


def seconds_until_refused(backend, names):
    began = time.monotonic()
    with pytest.raises(BusyError), backend.lock(names):
        pass
    return time.monotonic() - began


def test_a_waiter_behind_other_waiters_gives_up_after_one_timeout(tmp_path):
    """The second thread waits for the first, then for another process's turn, then for the lock."""
    backend = FolderBackend(tmp_path, lock_timeout=2)
    place = lock_file(backend)
    with FileLock(place), FileLock(f"{place}.queue") as queue, ThreadPoolExecutor(2) as threads:
        first = threads.submit(seconds_until_refused, backend, ["a"])
        time.sleep(0.5)
        second = threads.submit(seconds_until_refused, backend, ["a"])
        time.sleep(1)
        queue.release()
        assert 2 <= first.result() < 3 and 2 <= second.result() < 3


def test_the_waits_for_several_locks_share_one_timeout(tmp_path):
    backend = FolderBackend(tmp_path, lock_timeout=2)
    with backend.lock(["a", "b"]):
        first, second = sorted((backend.path / ".mindfile/locks").iterdir())
    with FileLock(first) as held, FileLock(second), ThreadPoolExecutor(1) as thread:
        waiter = thread.submit(seconds_until_refused, backend, ["a", "b"])
        time.sleep(1.5)
        held.release()
        assert 2 <= waiter.result() < 3


def test_a_lock_timeout_that_is_no_number_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="lock_timeout must be seconds"):
        FolderBackend(tmp_path, lock_timeout=None)
