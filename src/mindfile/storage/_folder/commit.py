"""Committing to a folder. The caller holds the locks."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Collection, Sequence

from ..._errors import ConflictError, MindfileError
from ..._text.names import folded
from .._protocol import Append, Put, Step
from . import durable as durable
from .disk import Disk, cannot_write, may_write
from .intent import PENDING, Intent, Planned, encode
from .recovery import settle
from .replacement import Replacement
from .sharing import LONG_WAIT, SHORT_WAIT, is_in_use, patiently, wait_for_writers

#: A program that has a file open for writing for longer than this is taken to keep it open.
_SAVE_SECONDS = 0.2


class _KeptOpen(Exception):
    """Windows does not let this file be replaced, because another program keeps it open."""

    def __init__(self, path: str) -> None:
        self.path = path


def commit(
    disk: Disk, locks: Sequence[str], steps: Sequence[Step], must_wait: Callable[[bool], bool]
) -> None:
    """`must_wait(block)` says whether a snapshot has paused writers; with True it waits first."""
    kept_open: set[str] = set()
    while True:
        try:
            return _commit(disk, locks, _plan(disk, steps, kept_open), must_wait)
        except _KeptOpen as refusal:
            kept_open.add(refusal.path)
        except OSError as error:
            raise cannot_write(_named(steps), error) from error


def _plan(disk: Disk, steps: Sequence[Step], kept_open: Collection[str]) -> list[Planned]:
    deleted = {folded(step.path) for step in steps if step.data is None}
    plan = []
    for step in steps:
        found = durable.lstat(place := disk.locate(step.path))
        if found and not may_write(place):
            raise cannot_write(step.path, OSError(errno.EROFS, "it is write-protected"))
        if isinstance(step, Append):
            plan.append(Planned(step.path, None, step.data, True, found.st_size if found else None))
        elif step.old is None and step.data is not None and folded(step.path) in deleted:
            # Where case is ignored, the file that is there is the one that goes first.
            plan.append(Planned(step.path, None, step.data))
        else:
            in_place = _is_replaced(step) and (
                step.path in kept_open or not wait_for_writers(place, _SAVE_SECONDS)
            )
            if (now := disk.read(step.path)) != step.old and not _has_only_gained_notes(step, now):
                raise _changed(step.path)
            if step.data != step.old:
                plan.append(Planned(step.path, step.old, step.data, in_place=in_place))
    return plan


def _has_only_gained_notes(step: Put, now: bytes | None) -> bool:
    """A shell may append faster than a change can be built again. Its lines are carried over."""
    if not (now and step.old and step.data is not None and step.path.lower().endswith(".md")):
        return False
    return step.old.endswith(b"\n") and now.startswith(step.old)


def _is_replaced(step: Put) -> bool:
    return step.old is not None and step.data is not None


def _commit(
    disk: Disk, locks: Sequence[str], plan: Sequence[Planned], must_wait: Callable[[bool], bool]
) -> None:
    name = f"{locks[0]}-{os.urandom(8).hex()}.intent"
    place = f"{disk.root}/{PENDING}/{name}"
    record = encode(locks, plan)
    try:
        durable.create(place, record)
        # A writer makes its intent and then looks for a pause. A snapshot announces its pause and
        # then looks for intents. So if both start at once, at least one of them sees the other.
        while must_wait(False):
            durable.remove(place)
            must_wait(True)
            durable.create(place, record)
        durable.sync_folder(os.path.dirname(place))
        _apply(disk, name, plan)
        durable.remove(place)
        durable.sync_folder(os.path.dirname(place))
    except BaseException as error:
        try:
            if not os.path.exists(place) and any(step.state(disk) == "new" for step in plan):
                durable.create(place, record)
            settle(disk, Intent(disk, name), undo=True)
        except (OSError, MindfileError):  # the next writer undoes it
            if isinstance(error, _KeptOpen):
                raise  # another attempt now would build on this one's files
        raise


def _apply(disk: Disk, name: str, plan: Sequence[Planned]) -> None:
    # Staging and appending come first. If the disk fills then, undoing them needs no free space.
    replacements = {}
    for index, step in enumerate(plan):
        if not step.appends and not step.in_place:
            replacements[step] = Replacement.of(disk, name, index, step.path)
            if step.new is not None:
                replacements[step].stage(step.new)
    # Deletions come before new files, whose names may differ from theirs only in case.
    for step in sorted(plan, key=lambda step: (not step.appends, step.new is not None)):
        if step.appends:
            durable.append(disk.locate(step.path), step.new or b"")
        elif step.in_place:
            _check_unchanged(disk, step)
            durable.overwrite(disk.locate(step.path), step.old or b"", step.new or b"")
        else:
            _install(disk, step, replacements[step])
    renamed = [step.path for step in plan if step.size is None and not step.in_place]
    for folder in sorted({os.path.dirname(disk.locate(path)) for path in renamed}):
        durable.sync_folder(folder)
    for step, replacement in replacements.items():
        if not replacement.keep_late_edit(step.old, step.new):
            raise _changed(step.path)
        replacement.clear()


def _install(disk: Disk, step: Planned, replacement: Replacement) -> None:
    def attempt() -> None:
        _check_unchanged(disk, step)
        replacement.install(step.old, step.new)

    can_overwrite = step.old is not None and step.new is not None
    try:
        patiently(attempt, SHORT_WAIT if can_overwrite else LONG_WAIT)
    except (FileExistsError, FileNotFoundError):
        _check_unchanged(disk, step)
        raise
    except OSError as error:
        if can_overwrite and is_in_use(error):
            raise _KeptOpen(step.path) from error
        raise


def _check_unchanged(disk: Disk, step: Planned) -> None:
    """What was appended since the plan was made is no conflict, as it is carried over."""
    now = disk.read(step.path)
    if now is None or step.old is None or step.new is None:
        is_unchanged = now == step.old
    else:
        is_unchanged = now.startswith(step.old)
    if not is_unchanged:
        raise _changed(step.path)


def _changed(path: str) -> ConflictError:
    return ConflictError(f"{path} changed meanwhile. Read it again and retry.", path)


def _named(steps: Sequence[Step]) -> str:
    """The path to name in an error: one of the user's files, if any, rather than the library's."""
    paths = sorted((step.path for step in steps), key=lambda path: path.startswith("."))
    return paths[0]
