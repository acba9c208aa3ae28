"""Committing to a folder, and settling a commit that failed. The caller holds the locks.

A commit has these stages:

1. `_plan` checks that each file holds what the caller expects.
2. The intent is written and synced. See `view.py` for what it is, and for how readers use it.
3. `_apply` writes the new files under temporary names, appends, and renames the new files in.
4. The intent is removed, and the change has been made.

If a stage fails, `settle` undoes the others. If the process dies, the next writer calls `settle`.

Editors and shells take no lock, so no check before a rename can be late enough to notice their
writes. Instead a `Swap` keeps the replaced file aside, and looks at it afterwards. Lines that were
appended to it are appended to the new file. If it was saved with any other text, that save is put
back in place of the new file, and the commit fails with a conflict.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from ..._errors import MindfileError
from ..._text.names import folded
from .._protocol import Append, Put, Step, changed_meanwhile
from . import durable as durable
from .disk import Disk, cannot_write, may_write, read_file
from .system import LONG_WAIT, SHORT_WAIT, is_in_use, patiently, wait_for_writers
from .view import PAUSE, PENDING, Intent, Planned, State, encode

#: A program that has a file open for writing for longer than this is taken to keep it open.
_SAVE_SECONDS = 0.2


class _KeptOpen(Exception):
    """Windows does not let this file be replaced, because another program keeps it open."""

    def __init__(self, path: str) -> None:
        self.path = path


def commit(
    disk: Disk, locks: Sequence[str], steps: Sequence[Step], await_snapshot: Callable[[], None]
) -> None:
    """Apply all of the steps durably, or none of them.

    `await_snapshot` is called if a snapshot has paused the writers, and returns once it has ended.
    """
    kept_open: set[str] = set()
    while True:
        try:
            return _commit(disk, locks, _plan(disk, steps, kept_open), await_snapshot)
        except _KeptOpen as refusal:
            kept_open.add(refusal.path)
        except OSError as error:
            # The message names one of the user's files if it can, and not one of the library's.
            named = min((step.path for step in steps), key=lambda path: path.startswith("."))
            raise cannot_write(named, error) from error


def _plan(disk: Disk, steps: Sequence[Step], kept_open: Collection[str]) -> list[Planned]:
    """Check the steps against the files, and decide how each is written.

    A file that another program keeps open is written in place, since that program would otherwise
    go on writing to the replaced file. `kept_open` names those that Windows refused to replace.
    """
    deleted = {folded(step.path) for step in steps if step.data is None}
    plan = []
    for step in steps:
        found = durable.lstat(place := disk.locate(step.path))
        if found and not may_write(place):
            raise cannot_write(step.path, OSError(errno.EROFS, "it is write-protected"))
        if isinstance(step, Append):
            plan.append(Planned(step.path, None, step.data, True, found.st_size if found else None))
        elif step.old is None and step.data is not None and folded(step.path) in deleted:
            # This may rename tea.md to Tea.md. A disk that ignores case would show the old file
            # under the new name, so it is not checked here. It is deleted before this is made.
            plan.append(Planned(step.path, None, step.data))
        else:
            is_replaced = step.old is not None and step.data is not None
            in_place = is_replaced and (
                step.path in kept_open or not wait_for_writers(place, _SAVE_SECONDS)
            )
            if (now := disk.read(step.path)) != step.old and not _has_only_gained_notes(step, now):
                raise changed_meanwhile(step.path)
            if step.data != step.old:
                plan.append(Planned(step.path, step.old, step.data, in_place=in_place))
    return plan


def _has_only_gained_notes(step: Put, now: bytes | None) -> bool:
    """Return whether a Markdown file differs from what was expected only by appended lines.

    That is no conflict, because the lines are carried over. Otherwise a shell that appends faster
    than a change can be built would keep the change from ever being made.
    """
    if not (now and step.old and step.data is not None and step.path.lower().endswith(".md")):
        return False
    return step.old.endswith(b"\n") and now.startswith(step.old)


def _commit(
    disk: Disk, locks: Sequence[str], plan: Sequence[Planned], await_snapshot: Callable[[], None]
) -> None:
    name = f"{locks[0]}-{os.urandom(8).hex()}.intent"
    place = f"{disk.root}/{PENDING}/{name}"
    record = encode(locks, plan)
    try:
        durable.create(place, record)
        # A writer makes its intent and then looks for a pause. A snapshot announces its pause and
        # then looks for intents. So if both start at once, at least one of them sees the other.
        while os.path.exists(f"{disk.root}/{PENDING}/{PAUSE}"):
            durable.remove(place)
            await_snapshot()
            durable.create(place, record)
        durable.sync_folder(os.path.dirname(place))
        _apply(disk, name, plan)
        durable.remove(place)
        durable.sync_folder(os.path.dirname(place))
    except BaseException as error:
        try:
            # If only the last sync failed, the intent is gone, and undoing needs it back.
            if not os.path.exists(place) and any(step.state(disk) == "new" for step in plan):
                durable.create(place, record)
            settle(disk, Intent(disk, name), undo=True)
        except (OSError, MindfileError):  # the next writer undoes it
            if isinstance(error, _KeptOpen):
                raise  # another attempt now would build on this one's files
        raise


def _apply(disk: Disk, name: str, plan: Sequence[Planned]) -> None:
    # Staging and appending come first. If the disk fills then, undoing them needs no free space.
    swaps = {}
    for index, step in enumerate(plan):
        if not step.appends and not step.in_place:
            swaps[step] = Swap.of(disk, name, index, step.path)
            if step.new is not None:
                swaps[step].stage(step.new)
    # Deletions come before new files, whose names may differ from theirs only in case.
    for step in sorted(plan, key=lambda step: (not step.appends, step.new is not None)):
        if step.appends:
            durable.append(disk.locate(step.path), step.new or b"")
        elif step.in_place:
            _check_unchanged(disk, step)
            durable.overwrite(disk.locate(step.path), step.old or b"", step.new or b"")
        else:
            _install(disk, step, swaps[step])
    renamed = [step.path for step in plan if step.size is None and not step.in_place]
    for folder in sorted({os.path.dirname(disk.locate(path)) for path in renamed}):
        durable.sync_folder(folder)
    for step, swap in swaps.items():
        if not swap.keep_late_edit(step.old, step.new):
            raise changed_meanwhile(step.path)
        swap.clear()


def _install(disk: Disk, step: Planned, swap: Swap) -> None:
    """Rename one staged file into its place, waiting if Windows says that the file is in use."""

    def attempt() -> None:
        _check_unchanged(disk, step)
        swap.install(step.old, step.new)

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
    """Raise ConflictError if the file has changed since the plan, other than by an append."""
    now = disk.read(step.path)
    if now is None or step.old is None or step.new is None:
        is_unchanged = now == step.old
    else:
        is_unchanged = now.startswith(step.old)
    if not is_unchanged:
        raise changed_meanwhile(step.path)


def settle(disk: Disk, intent: Intent, *, undo: bool = False) -> None:
    """Leave the files as readers have been seeing them, and remove the intent.

    That undoes the commit, unless a hand edit builds on it. A writer whose own commit has failed
    passes `undo`, which undoes it in either case. This may be interrupted and run again.
    """
    if intent.problem:
        raise intent.problem
    swaps = {}
    for index, step in enumerate(intent.plan):
        if not step.appends:
            with suppress(MindfileError):  # it has become a link, and is left alone
                swaps[step] = Swap.of(disk, intent.name, index, step.path)
                swaps[step].keep_late_edit(step.old, step.new)
    _remove_staged(disk, intent)
    forward, steps = intent.must_finish and not undo, intent.unedited
    if undo:
        steps |= dict.fromkeys(_appended_to(disk, intent), "new")
    # Deletions come before new files, whose names may differ from theirs only in case.
    for step, state in sorted(
        steps.items(), key=lambda pair: _wanted(pair[0], forward) is not None
    ):
        if step.appends:
            _settle_append(disk, step, state, forward)
        elif state != ("new" if forward else "old"):
            _settle_put(disk, step, state, _wanted(step, forward), swaps[step])
        durable.sync_folder(os.path.dirname(disk.locate(step.path)))
    durable.remove(intent.place)
    durable.sync_folder(os.path.dirname(intent.place))


def _wanted(step: Planned, forward: bool) -> bytes | None:
    return step.new if forward else step.old


def _appended_to(disk: Disk, intent: Intent) -> list[Planned]:
    """Return the steps that were done, and whose files have since gained lines by hand."""
    return [
        step
        for step, state in intent.states.items()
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


def _settle_put(disk: Disk, step: Planned, state: State, wanted: bytes | None, swap: Swap) -> None:
    now = disk.read(step.path) if state == "torn" else _wanted(step, state == "new")
    if step.in_place:
        durable.overwrite(swap.place, now or b"", wanted or b"")
        return
    # Lines that were appended since go with the bytes, so that a crash here cannot lose them.
    if now is not None and (found := disk.read(step.path) or b"").startswith(now) and found != now:
        now, wanted = found, (wanted or b"") + found[len(now) :]
    swap.put(now, wanted)


def _remove_staged(disk: Disk, intent: Intent) -> None:
    """Delete the intent's temporary files, in the pending folder and on other disks."""
    folders = {os.path.dirname(intent.place)}
    for path in intent.paths:
        with suppress(MindfileError):
            folders.add(durable.nearest_folder(disk.locate(path))[0])
    for folder in folders:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            for name in os.listdir(folder):
                if name.startswith(f".{intent.name}."):
                    durable.remove(f"{folder}/{name}")


class Swap:
    """The replacement of one file, which keeps the old file aside in case an editor wrote to it.

    Call `stage`, `install`, `keep_late_edit` and `clear`, in that order. The names of the temporary
    files start with a dot and the intent's name, so that they can be found after a crash.
    """

    def __init__(self, place: str, stem: str) -> None:
        self.place = place
        self._stem = stem
        self._staged = f"{stem}.tmp"
        self._aside = f"{stem}-aside.tmp"

    @classmethod
    def of(cls, disk: Disk, intent: str, index: int, path: str) -> Swap:
        """Choose the temporary names for an intent's step.

        They are in the pending folder. A rename cannot cross disks, however, so for a file on
        another disk they are near that file.
        """
        place, pending = disk.locate(path), f"{disk.root}/{PENDING}"
        folder, found = durable.nearest_folder(place)
        is_same_disk = found.st_dev == os.stat(pending).st_dev
        return cls(place, f"{pending if is_same_disk else folder}/.{intent}.{index}")

    def stage(self, data: bytes) -> None:
        durable.create(self._staged, data, to_become=self.place)

    def install(self, old: bytes | None, new: bytes | None) -> None:
        """Create, delete or replace the file.

        Raise FileExistsError or FileNotFoundError if it was made or deleted by hand meanwhile.
        """
        if old is None:
            durable.rename_new(self._staged, self.place)
        elif new is None:
            durable.rename(self.place, self._aside)
        else:
            durable.exchange(self._staged, self.place, self._aside)

    def keep_late_edit(self, old: bytes | None, new: bytes | None) -> bool:
        """Rescue what an editor wrote to the old file just before or after `install`.

        Return False if that was a whole new text, which has then taken the place of `new`.
        """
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
        """Replace the file at once, through a swap of its own with other temporary names.

        `source` is a file that holds `new`. That very file is put in place if the disk allows,
        because an editor may still be writing to it.
        """
        other = Swap(self.place, f"{self._stem}-{os.urandom(4).hex()}")
        if new is not None and not (source and durable.link(source, other._staged)):
            other.stage(new)
        with suppress(FileNotFoundError):  # the file was deleted by hand, and stays deleted
            try:
                patiently(lambda: other.install(old, new))
            except FileExistsError:  # it was made by hand, so its text counts as appended
                patiently(lambda: other.install(b"", new))
        other.keep_late_edit(old, new)
        other.clear()

    def clear(self) -> None:
        """Delete the temporary files. One that is still in use is left for a later writer."""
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
