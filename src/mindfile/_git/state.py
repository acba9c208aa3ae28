"""What this machine remembers about its repository.

It is in `.git/mindfile/`, so that no commit, backup or remote ever holds or sets it.
"""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs
from attrs.validators import instance_of, optional

from .._errors import BusyError, GitError
from .repository import git_folder

_STATE = "state.json"
_this_thread = threading.local()


@attrs.define
class State:
    #: The branch here, and the remote's once that is known.
    branch: str = attrs.field(validator=instance_of(str))
    remote_branch: str | None = attrs.field(default=None, validator=optional(instance_of(str)))
    remote: str | None = attrs.field(default=None, validator=optional(instance_of(str)))
    include: list[str] = attrs.field(factory=list, validator=instance_of(list))
    auto_commit: bool = True
    #: By the key of each space, the last change that is committed and its journal's epoch.
    cursors: dict[str, list[str]] = attrs.field(factory=dict, validator=instance_of(dict))
    #: Paths at which the branch holds something that the folder has not taken, each with the
    #: blob that both last shared ("" for none) and the reason. Only a sync may commit to them.
    apart: dict[str, list[str]] = attrs.field(factory=dict, validator=instance_of(dict))
    #: Paths at which the index may be behind the branch.
    unstaged: list[str] = attrs.field(factory=list, validator=instance_of(list))
    #: The remote's commit at the last sync.
    synced: str | None = attrs.field(default=None, validator=optional(instance_of(str)))


def own_folder(folder: Path) -> Path:
    return git_folder(folder) / "mindfile"


def is_on(folder: Path) -> bool:
    try:
        return (own_folder(folder) / _STATE).exists()
    except OSError:
        return False


def load(folder: Path) -> State:
    place = own_folder(folder) / _STATE
    try:
        return State(**json.loads(place.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        raise GitError(f"Git is not turned on in {folder}. Call ws.git.init() first.") from None
    except (ValueError, TypeError, RecursionError):
        raise GitError(f"{place} is damaged. Delete it and call ws.git.init() again.") from None


def save(folder: Path, state: State) -> None:
    place = own_folder(folder) / _STATE
    with open(f"{place}.new", "w", encoding="ascii") as file:
        file.write(json.dumps(attrs.asdict(state, recurse=False)))
        file.flush()
        os.fsync(file.fileno())
    os.replace(f"{place}.new", place)


def turn_off(folder: Path) -> None:
    (own_folder(folder) / _STATE).unlink(missing_ok=True)


def is_held(folder: Path) -> bool:
    """Whether this thread is at work on the repository, and has come here through a hook."""
    return folder in getattr(_this_thread, "held", ())


@contextmanager
def locked(folder: Path, timeout: float = 60) -> Iterator[None]:
    """One at a time moves the branch. It guards no note, and is never held over the network."""
    from filelock import FileLock, Timeout

    if is_held(folder):
        raise BusyError("A hook cannot use ws.git during a sync. Call it once the sync has ended.")
    lock = FileLock(own_folder(folder) / "lock", timeout=timeout)
    try:
        lock.acquire(poll_interval=0.005)
    except Timeout:
        raise BusyError(f"Another process is committing in {folder}. Try again.") from None
    before = getattr(_this_thread, "held", ())
    _this_thread.held = (*before, folder)
    try:
        yield
    finally:
        _this_thread.held = before
        lock.release()
