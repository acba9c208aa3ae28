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
from typing import Any, NamedTuple

import attrs
from attrs.validators import instance_of, optional

from .._errors import BusyError, GitError
from .._format.checks import read_json
from .repository import git_folder

_STATE = "state.json"
#: The fields that have another name in the file.
_STORED_AS = {"not_checked_out": "apart"}
_this_thread = threading.local()


class JournalPosition(NamedTuple):
    """How far a space's journal goes: its last change, and its epoch in hex."""

    last_id: str = ""
    epoch: str = ""


class Skipped(NamedTuple):
    #: The blob that the folder and the branch last shared, to merge from later; "" for none.
    base: str
    reason: str


@attrs.define
class State:
    #: The branch here, and the remote's once that is known.
    branch: str = attrs.field(validator=instance_of(str))
    remote_branch: str | None = attrs.field(default=None, validator=optional(instance_of(str)))
    remote: str | None = attrs.field(default=None, validator=optional(instance_of(str)))
    include: list[str] = attrs.field(factory=list, validator=instance_of(list))
    auto_commit: bool = True
    #: How far each space's journal has been committed, by the space's key.
    cursors: dict[str, JournalPosition] = attrs.Factory(dict)
    #: Files in git that were not written to the folder, such as pictures. An ordinary commit
    #: must skip them, or it would record them as deleted.
    not_checked_out: dict[str, Skipped] = attrs.Factory(dict)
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
        state = read_json(place.read_bytes(), _decode)
    except (FileNotFoundError, NotADirectoryError):
        raise GitError(f"Git is not turned on in {folder}. Call ws.git.init() first.") from None
    if state is None:
        raise GitError(f"{place} is damaged. Delete it and call ws.git.init() again.")
    return state


def _decode(stored: Any) -> State:
    cursors = {key: JournalPosition(*at) for key, at in stored.pop("cursors", {}).items()}
    skipped = {path: Skipped(*why) for path, why in stored.pop("apart", {}).items()}
    return State(**stored, cursors=cursors, not_checked_out=skipped)


def save(folder: Path, state: State) -> None:
    place = own_folder(folder) / _STATE
    fields = attrs.asdict(state, recurse=False)
    with open(f"{place}.new", "w", encoding="ascii") as file:
        file.write(json.dumps({_STORED_AS.get(name, name): fields[name] for name in fields}))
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
    """The lock on the branch and this state. It guards no note, and no network call holds it."""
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
