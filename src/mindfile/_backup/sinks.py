"""Where the files of a restore go: straight into a folder, or to a backend in batches."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from .._errors import InvalidInputError, StorageError
from .._format.layout import ROOT
from .._format.stored import LIBRARY
from ..storage import Append, Backend, FolderBackend, Put, Step
from ..storage._folder.durable import give_to_owner, sync_folder
from .paths import case_twins, folders_of, unfit_for_this_system
from .streams import PIECE_BYTES, StreamedFile

_BATCH_BYTES = 8 * PIECE_BYTES
_BATCH_FILES = 500


class Sink:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        #: The files that this sink has made, whole or not.
        self.made: list[str] = []
        self._steps: list[Step] = []
        self._size = 0

    def check_room(self, items: Sequence[StreamedFile]) -> None:
        """Refuse what is known not to fit, writing nothing."""

    def write(self, item: StreamedFile, pieces: Iterable[bytes]) -> None:
        held, is_new = bytearray(), True
        for piece in pieces:
            if self._size + len(held) >= _BATCH_BYTES:
                self._add(item.path, bytes(held), is_new)
                self.flush()
                held, is_new = bytearray(), False
            held += piece
        self._add(item.path, bytes(held), is_new)
        if len(self._steps) >= _BATCH_FILES:
            self.flush()

    def flush(self) -> None:
        self.made += [step.path for step in self._commit_batch() if isinstance(step, Put)]

    def remove(self, paths: Collection[str]) -> None:
        self._steps, self._size = [], 0
        for path in paths:
            with self.backend.view() as view:
                data = view.read(path)
            if data is not None:
                self._steps.append(Put(path, None, data))
                self._size += len(data)
            if self._size >= _BATCH_BYTES or len(self._steps) >= _BATCH_FILES:
                self._commit_batch()
        self._commit_batch()

    def commit(self, steps: Sequence[Step]) -> None:
        if steps:
            with self.backend.lock([ROOT.lock]) as transaction:
                transaction.commit(steps)

    def clear_traces(self) -> None:
        """Remove the folders that a failed attempt made. Call it once no lock is held."""

    def _commit_batch(self) -> list[Step]:
        steps, self._steps, self._size = self._steps, [], 0
        self.commit(steps)
        return steps

    def _add(self, path: str, data: bytes, is_new: bool) -> None:
        self._steps.append(Put(path, data, None) if is_new else Append(path, data))
        self._size += len(data)


class FolderSink(Sink):
    """Writes the files directly.

    A commit would write each byte twice, lose the files' dates, and need room to be undone.
    """

    def __init__(self, backend: FolderBackend) -> None:
        super().__init__(backend)
        self._root = backend.path
        data = self._root / LIBRARY
        self._new_folders = [folder for folder in (data, *data.parents) if not folder.exists()]
        self._folders: set[str] = set()

    def check_room(self, items: Sequence[StreamedFile]) -> None:
        if path := unfit_for_this_system([item.path for item in items]):
            raise InvalidInputError(f"This system cannot hold {path!r}. Rename it at its source.")
        existing = self._new_folders[-1].parent if self._new_folders else self._root
        needed, free = sum(item.size for item in items), shutil.disk_usage(existing).free
        if needed > free:
            raise StorageError(
                f"{self._root} needs {needed:,} bytes, and its disk has {free:,}. Free some space."
            )

    def write(self, item: StreamedFile, pieces: Iterable[bytes]) -> None:
        place = self._root / item.path
        for folder in reversed([one for one in folders_of(item.path) if one not in self._folders]):
            self._make_folder(folder)
        try:
            file = place.open("xb")
        except FileExistsError:
            self._refuse_twins(item.path)
            raise
        self.made.append(item.path)
        with file:
            give_to_owner(file.fileno(), str(place))
            file.writelines(pieces)
            file.flush()
            with suppress(OSError, OverflowError):  # a date that the disk cannot hold
                os.utime(place, ns=(item.modified_ns, item.modified_ns))
            os.fsync(file.fileno())

    def flush(self) -> None:
        for folder in ("", *self._folders):
            sync_folder(str(self._root / folder))

    def remove(self, paths: Collection[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError, NotADirectoryError):
                os.unlink(self._root / path)
        folders = {*self._folders, *(folder for path in paths for folder in folders_of(path))}
        self._folders.clear()
        _remove_if_empty(self._root / folder for folder in sorted(folders, reverse=True))

    def clear_traces(self) -> None:
        data = self._root / LIBRARY
        with suppress(OSError):
            is_unused = os.listdir(self._root) == [LIBRARY]
            if self._new_folders and is_unused and set(os.listdir(data)) <= {"locks", "pending"}:
                shutil.rmtree(data)
        _remove_if_empty(self._new_folders)

    def _make_folder(self, folder: str) -> None:
        try:
            os.mkdir(place := str(self._root / folder))
            give_to_owner(place, place)
        except FileExistsError:
            self._refuse_twins(folder)
        self._folders.add(folder)

    def _refuse_twins(self, path: str) -> None:
        twins = case_twins([*self.made, path])
        if twins and path in twins:
            raise InvalidInputError(
                f"The disk of {self._root} takes {twins[0]!r} and {twins[1]!r} for one name. "
                "Nothing was written. Use a disk that tells case apart, or rename one of them."
            )


def sink_for(backend: Backend) -> Sink:
    # Not `folder_of`: a wrapper around a folder may mirror or check commits, so it gets them all.
    return FolderSink(backend) if isinstance(backend, FolderBackend) else Sink(backend)


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
