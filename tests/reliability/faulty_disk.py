"""A real folder whose writes can fail, die, be overtaken, or be forgotten as in a power cut."""

import errno
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from mindfile.storage._folder import durable, system as calls

STEPS = ("open", "write", "fsync", "replace", "rename", "link", "unlink", "ftruncate", "mkdir")
NOT_DATA = ("locks", "cache", "audit")


class Killed(BaseException):
    """From here on the process does nothing to the disk, not even its own clean-up."""


def sharing_violation():
    error = PermissionError(errno.EACCES, "The file is being used by another process")
    error.winerror = 32
    return error


@contextmanager
def faulty(root, at, fault, system="linux", before=None):
    with pytest.MonkeyPatch.context() as patch:
        disk = FaultyDisk(root, at, fault, system, before)
        patch.setattr(durable, "os", disk)
        patch.setattr(durable, "system", disk)
        if system == "macos":
            patch.setattr(durable, "fcntl", SimpleNamespace(F_FULLFSYNC=51, fcntl=disk.full_sync))
        yield disk


class FaultyDisk:
    """Stands in for the system's calls in the one module that changes files.

    `fault` is what happens at step number `at`: "kill", "error" (that step alone fails), "errors"
    (that step and all later ones fail) or "in use" (Windows refuses that call three times).
    `before` has functions to call just before the steps of their numbers.

    On the `system` "macos", only F_FULLFSYNC makes anything last. On "plain", as on Windows and
    NFS, two files cannot trade names.
    """

    def __init__(self, root, at=None, fault="kill", system="linux", before=None):
        self.root, self.at, self.fault = Path(root), at, fault
        self.steps = self.refusals = 0
        self._system, self._before, self._refused = system, before or {}, None
        # A second link keeps each file reachable, and its inode from being used again.
        self._kept = self.root.with_name(self.root.name + "-inodes")
        shutil.rmtree(self._kept, ignore_errors=True)
        self._kept.mkdir()
        self._places, self._synced_data, self._synced_names = {}, {}, {}
        for folder, _, names in os.walk(root):
            self._sync(folder)
            for name in names:
                self._sync(os.path.join(folder, name))

    @property
    def struck(self):
        return self.at is not None and self.steps > self.at

    def __getattr__(self, name):
        real = getattr(os, name)
        return (lambda *arguments: self._step(name, real, arguments)) if name in STEPS else real

    def exchange(self, *places):
        return self._system != "plain" and self._step("exchange", calls.exchange, places)

    def rename_exclusively(self, *places):
        return self._system != "plain" and self._step("rename", calls.rename_exclusively, places)

    def full_sync(self, descriptor, command):
        self._step("full sync", None, (descriptor,))

    def _step(self, name, real, arguments):
        place = self._places.get(arguments[0], arguments[0])
        is_step = not set(Path(place).relative_to(self.root).parts) & set(NOT_DATA)
        if is_step and not (name == "open" and arguments[1] == os.O_RDONLY):
            if action := self._before.get(self.steps):
                action()
            self.steps += 1
            self._strike(name, real, arguments)
        if name in ("fsync", "full sync"):
            is_lasting = name == "full sync" or self._system != "macos"
            return self._sync(place) if is_lasting else None
        result = real(*arguments)
        if name == "open":
            self._places[result] = place
        return result

    def _strike(self, name, real, arguments):
        is_first = self.steps - 1 == self.at
        if self.fault == "in use":
            if is_first and isinstance(arguments[0], str):  # an open file is never refused
                self._refused = (name, arguments)
            if self._refused == (name, arguments) and self.refusals < 3:
                self.refusals += 1
                raise sharing_violation()
        elif is_first or (self.struck and self.fault != "error"):
            if is_first and name == "write":
                real(arguments[0], arguments[1][: len(arguments[1]) // 2])
            raise Killed if self.fault == "kill" else OSError(errno.EIO, "Input/output error")

    def _sync(self, place):
        if os.path.isdir(place):
            self._synced_names[Path(place)] = self._names(place)
        else:
            self._synced_data[self._keep(place)] = Path(place).read_bytes()

    def _names(self, folder):
        """Each file's inode, and "folder" for a folder."""
        entries = os.scandir(folder) if os.path.isdir(folder) else ()
        return {e.name: "folder" if e.is_dir() else self._keep(e.path) for e in entries}

    def _keep(self, place):
        inode = os.stat(place).st_ino
        if not (self._kept / str(inode)).exists():
            os.link(place, self._kept / str(inode))
        return inode

    def after_power_cut(self, target, survives):
        """Copy the folder. Each name and content that was not synced stays if `survives()`."""

        def copy(folder, to):
            to.mkdir()
            synced, now = self._synced_names.get(folder, {}), self._names(folder)
            for name in sorted({*synced, *now}):
                entry = (now if survives() else synced).get(name)
                if entry == "folder":
                    copy(folder / name, to / name)
                elif entry:
                    old = self._synced_data.get(entry, b"")
                    new = (self._kept / str(entry)).read_bytes()
                    # The length may have reached the disk without the data.
                    lost = old.ljust(len(new), b"\0") if survives() else old
                    (to / name).write_bytes(new if survives() else lost)

        copy(self.root, Path(target))
