"""Committing to a folder. The caller holds the locks."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from ..._errors import ConflictError, MindfileError
from ..._text.names import folded
from .._protocol import Append, Put, Step
from . import durable as durable
from .disk import Disk, cannot_write, may_write, read_file
from .system import LONG_WAIT, SHORT_WAIT, is_in_use, patiently, wait_for_writers
from .view import PENDING, Intent, Planned, State, encode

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


def settle(disk: Disk, intent: Intent, *, undo: bool = False) -> None:
    """Leave the files as readers have been seeing them, and remove the intent."""
    if intent.problem:
        raise intent.problem
    replacements = {}
    for index, step in enumerate(intent.plan):
        if not step.appends:
            with suppress(MindfileError):  # it has become a link, and is left alone
                replacements[step] = Replacement.of(disk, intent.name, index, step.path)
                replacements[step].keep_late_edit(step.old, step.new)
    _remove_staged(disk, intent)
    forward, steps = intent.outcome
    if undo:
        forward = False
        steps = steps + [(step, "new") for step in _appended_to(disk, intent)]
    # Deletions come before new files, whose names may differ from theirs only in case.
    for step, state in sorted(steps, key=lambda pair: _wanted(pair[0], forward) is not None):
        if step.appends:
            _settle_append(disk, step, state, forward)
        elif state != ("new" if forward else "old"):
            _settle_put(disk, step, state, _wanted(step, forward), replacements[step])
        durable.sync_folder(os.path.dirname(disk.locate(step.path)))
    durable.remove(intent.place)
    durable.sync_folder(os.path.dirname(intent.place))


def _wanted(step: Planned, forward: bool) -> bytes | None:
    return step.new if forward else step.old


def _appended_to(disk: Disk, intent: Intent) -> list[Planned]:
    """The steps that were done, and whose files have since had lines appended by hand."""
    return [
        step
        for step, state in intent.states
        if state == "edited new" and not step.appends and step.new is not None
        if (disk.read(step.path) or b"").startswith(step.new)
    ]


def _settle_append(disk: Disk, step: Planned, state: State, forward: bool) -> None:
    place = disk.locate(step.path)
    if forward and state == "new":
        durable.append(place, b"")  # the dead writer may not have synced it
        return
    if state != "old":
        if step.size is None and not forward:
            durable.remove(place)
        else:
            durable.truncate(place, step.size or 0)
    if forward:
        durable.append(place, step.new or b"")


def _settle_put(
    disk: Disk, step: Planned, state: State, wanted: bytes | None, replacement: Replacement
) -> None:
    now = disk.read(step.path) if state == "torn" else _wanted(step, state == "new")
    if step.in_place:
        durable.overwrite(replacement.place, now or b"", wanted or b"")
        return
    # Lines that were appended since go with the bytes, so that a crash here cannot lose them.
    if now is not None and (found := disk.read(step.path) or b"").startswith(now) and found != now:
        now, wanted = found, (wanted or b"") + found[len(now) :]
    replacement.put(now, wanted)


def _remove_staged(disk: Disk, intent: Intent) -> None:
    folders = {os.path.dirname(intent.place)}
    for path in intent.paths:
        with suppress(MindfileError):
            folders.add(durable.nearest_folder(disk.locate(path))[0])
    for folder in folders:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            for name in os.listdir(folder):
                if name.startswith(f".{intent.name}."):
                    durable.remove(f"{folder}/{name}")


class Replacement:
    """The temporary files of one step. Their names start with a dot and the intent's name."""

    def __init__(self, place: str, stem: str) -> None:
        self.place = place
        self._stem = stem
        self._staged = f"{stem}.tmp"
        self._aside = f"{stem}-aside.tmp"

    @classmethod
    def of(cls, disk: Disk, intent: str, index: int, path: str) -> Replacement:
        """Beside the intent, or near a file on another disk, as no rename can cross disks."""
        place, pending = disk.locate(path), f"{disk.root}/{PENDING}"
        folder, found = durable.nearest_folder(place)
        is_same_disk = found.st_dev == os.stat(pending).st_dev
        return cls(place, f"{pending if is_same_disk else folder}/.{intent}.{index}")

    def stage(self, data: bytes) -> None:
        durable.create(self._staged, data, to_become=self.place)

    def install(self, old: bytes | None, new: bytes | None) -> None:
        """Raises FileExistsError or FileNotFoundError if a file was made or deleted meanwhile."""
        if old is None:
            durable.rename_new(self._staged, self.place)
        elif new is None:
            durable.rename(self.place, self._aside)
        else:
            durable.exchange(self._staged, self.place, self._aside)

    def keep_late_edit(self, old: bytes | None, new: bytes | None) -> bool:
        """Call it after `install`. False if the edit has taken the place of `new`."""
        late = self._replaced_bytes()
        if late is None or late in (old, new):
            return True
        is_append = new is not None and late.startswith(old or b"")
        if is_append:
            self._append(late[len(old or b"") :], starts_a_line=(old or b"").endswith(b"\n"))
        else:
            self.put(new, late, source=self._aside)
            durable.sync_folder(os.path.dirname(self.place))
        durable.remove(self._aside)  # a crash just before this repeats the lines, and loses none
        return is_append

    def put(self, old: bytes | None, new: bytes | None, source: str | None = None) -> None:
        """All three steps, under other temporary names than this object's own.

        `source` is a file that holds `new`. It is used itself, as an editor may still be writing.
        """
        other = Replacement(self.place, f"{self._stem}-{os.urandom(4).hex()}")
        if new is not None and not (source and durable.link(source, other._staged)):
            other.stage(new)
        with suppress(FileNotFoundError):  # deleted by hand, which stands
            try:
                patiently(lambda: other.install(old, new))
            except FileExistsError:  # made by hand, so it counts as appended
                patiently(lambda: other.install(b"", new))
        other.keep_late_edit(old, new)
        other.clear()

    def clear(self) -> None:
        """What cannot be removed yet is removed by a later writer."""
        for place in (self._staged, self._aside):
            if os.path.lexists(place):
                with suppress(PermissionError):
                    durable.remove(place)

    def _append(self, data: bytes, *, starts_a_line: bool) -> None:
        now = read_file(self.place)
        if starts_a_line and now and not now.endswith(b"\n"):
            data = b"\n" + data
        durable.append(self.place, data)

    def _replaced_bytes(self) -> bytes | None:
        aside, current = durable.lstat(self._aside), durable.lstat(self.place)
        if aside is None or (current and current.st_ino and os.path.samestat(aside, current)):
            return None  # nothing was replaced yet
        wait_for_writers(self._aside, SHORT_WAIT)  # one may have opened it before the rename
        return read_file(self._aside)
