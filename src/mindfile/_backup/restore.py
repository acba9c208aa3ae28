"""Filling an empty workspace from a backup or from another workspace.

The files are too many for one commit. So the first commit puts a placeholder in `mindfile.toml`,
which makes every call on the workspace fail, and the last one exchanges it for the real file.
Nobody sees half a workspace, and what a killed attempt left is cleared by the next.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .._core.scope import Scope
from .._core.store import Progress
from .._errors import ConflictError, InvalidInputError, LimitError, MindfileError, StorageError
from .._format.checks import MAX_FILE_BYTES, read_json
from .._format.config import (
    ACCEPTED_FILE,
    MEMBERS_FILE,
    NEW_SETTINGS,
    decode_accepted,
    decode_roster,
    toml_layer,
)
from .._format.layout import ROOT, SETTINGS_FILE
from .._format.records import decode_record, to_json
from .._format.settings import checked_layer
from .._format.stored import CLEARED, LIBRARY, DataKind, data_kind
from ..storage import Append, Backend, FolderBackend, Put, Step, View
from ..storage._folder.durable import give_to_owner, sync_folder
from ..storage._protocol import folder_of
from .archive import opened
from .backup import whole_workspace
from .files import (
    PIECE_BYTES,
    UNFINISHED,
    Backup,
    Migration,
    StreamedFile,
    Tally,
    case_twins,
    checked_progress,
    folders_of,
    objection_to,
    pieces_of,
    unfit_for_this_system,
)

PLACEHOLDER = (
    b"# A restore or migration is under way here, or was cut short. If so, run it again.\n"
    b"unfinished_restore = true\n"
)
_NEW_JOURNAL = ROOT.data("journal/000001.jsonl")
_FINDER_FILE = ".DS_Store"
_MAX_SETTINGS_BYTES = 16 * MAX_FILE_BYTES


def verify(
    source: object, passphrase: str | None, max_bytes: int, progress: Progress | None
) -> Backup:
    with opened(source, passphrase, max_bytes, progress) as archive:
        archive.check_hashes(progress)
        return archive.summary


def restore(
    source: object,
    target: Backend,
    passphrase: str | None,
    max_bytes: int,
    progress: Progress | None,
) -> None:
    with opened(source, passphrase, max_bytes, progress) as archive:
        fill(target, archive.items, "restore", progress, lambda: archive.check_hashes(progress))


def migrate(scope: Scope, target: Backend, progress: Progress | None) -> Migration:
    store = scope.store
    store.check_open()
    progress = checked_progress(progress) or store.progress
    here, there = folder_of(store.backend), folder_of(target)
    if target is store.backend or (here and there and there.is_relative_to(here)):
        raise InvalidInputError("The target is this workspace, or inside it. Give another place.")
    scope.read(lambda reading: None)  # loads the settings, which say what links to follow
    with store.backend.snapshot() as view:
        items, left_out = whole_workspace(view)
        size = fill(target, items, "migrate", progress)
    return Migration(files=len(items), size=size, left_out=left_out)


class _Found(NamedTuple):
    """What an empty workspace holds."""

    #: What opening it and looking at it wrote.
    own: dict[str, bytes]
    #: What a killed attempt left.
    leftovers: list[str]


def fill(
    backend: Backend,
    items: Sequence[StreamedFile],
    stage: str,
    progress: Progress | None,
    check_source: Callable[[], None] = lambda: None,
) -> int:
    """Copy the items and read them back, or leave all as it was. Returns the bytes copied."""
    try:
        sink = sink_for(backend)
        if not _inspect(backend).leftovers:
            sink.check_room(items)
        check_source()
        settings = _checked_settings(items)
        try:
            with backend.lock(["restore"]):
                return _fill(sink, items, settings, stage, progress)
        except BaseException:
            sink.clear_traces()
            raise
    except OSError as error:
        cause = error.strerror or error
        raise StorageError(
            f"Cannot write to {_named(backend)}: {cause}. Nothing was kept. Mend that and retry."
        ) from error


def _fill(
    sink: Sink,
    items: Sequence[StreamedFile],
    settings: bytes | None,
    stage: str,
    progress: Progress | None,
) -> int:
    items = [item for item in items if item.path != SETTINGS_FILE]
    found = _inspect(sink.backend)
    sink.remove(found.leftovers)
    marks = {SETTINGS_FILE: PLACEHOLDER, UNFINISHED: to_json([item.path for item in items])}
    _exchange(sink, found.own, marks)
    try:
        hashes, size = _copy(sink, items, stage, progress)
        _verify(sink.backend, hashes, Tally(progress, "verify", size))
        _exchange(sink, marks, {} if settings is None else {SETTINGS_FILE: settings})
    except BaseException:
        # If this fails too, the placeholder stays and the next attempt clears up.
        with suppress(MindfileError, OSError):
            _take_back(sink, found.own, marks)
        raise
    for path, data in found.own.items():
        if data_kind(path) is DataKind.AUDIT:
            with suppress(StorageError):
                sink.backend.jot(path, data)
    return size + len(settings or b"")


def _take_back(sink: Sink, before: Mapping[str, bytes], marks: Mapping[str, bytes]) -> None:
    with sink.backend.view() as view:
        if view.read(SETTINGS_FILE) != PLACEHOLDER:  # the last commit did go through
            return
    sink.remove(sink.made)
    _exchange(sink, marks, {} if UNFINISHED in before else before)
    sink.backend.scrub(())


def _exchange(sink: Sink, old: Mapping[str, bytes], new: Mapping[str, bytes]) -> None:
    sink.commit([Put(path, new.get(path), old.get(path)) for path in {**old, **new}])


def _copy(
    sink: Sink, items: Sequence[StreamedFile], stage: str, progress: Progress | None
) -> tuple[dict[str, bytes], int]:
    tally = Tally(progress, stage, sum(item.size for item in items))
    hashes, size = {}, 0

    def hashing(item: StreamedFile) -> Iterator[bytes]:
        nonlocal size
        digest = hashlib.sha256()
        for piece in tally.counting(item.pieces()):
            digest.update(piece)
            size += len(piece)
            yield piece
        hashes[item.path] = digest.digest()

    for item in items:
        sink.write(item, hashing(item))
    sink.flush()
    tally.finish()
    return hashes, size


def _verify(backend: Backend, hashes: Mapping[str, bytes], tally: Tally) -> None:
    with backend.view() as view:
        for path, expected in hashes.items():
            digest, is_there = hashlib.sha256(), False
            for piece in tally.counting(pieces_of(view, path)):
                digest.update(piece)
                is_there = True
            if digest.digest() != expected or not (is_there or view.stat(path)):
                raise StorageError(
                    f"{path} reads back from {_named(backend)} with other bytes than were "
                    "written. Nothing was kept. Check that storage."
                )
    tally.finish()


def _checked_settings(items: Iterable[StreamedFile]) -> bytes | None:
    """The bytes of `mindfile.toml`, once it is known that the result could be opened."""
    files = {}
    for item in items:
        if item.path in (SETTINGS_FILE, ACCEPTED_FILE, MEMBERS_FILE):
            if item.size > _MAX_SETTINGS_BYTES:
                raise LimitError(f"{item.path} is far too large for settings. Use another source.")
            files[item.path] = item.whole()
    toml_layer(files.get(SETTINGS_FILE))
    checked_layer(decode_accepted(files.get(ACCEPTED_FILE)), ACCEPTED_FILE)
    decode_roster(files.get(MEMBERS_FILE))
    return files.get(SETTINGS_FILE)


def _inspect(backend: Backend) -> _Found:
    found = _Found({}, [])
    with backend.view() as view:
        is_unfinished = view.read(SETTINGS_FILE, 0, 1000) == PLACEHOLDER
        announced = _announced(view) if is_unfinished else set()
        for path in _present(view, deep=is_unfinished):
            if path in announced:
                found.leftovers.append(path)
            elif (is_unfinished and path in (SETTINGS_FILE, UNFINISHED)) or _is_own(view, path):
                found.own[path] = view.read(path) or b""
            else:
                raise ConflictError(
                    f"{_named(backend)} is not empty: it holds {path!r}. Nothing was written. "
                    "Give a new folder or an empty workspace.",
                    path,
                )
    return found


def _present(view: View, *, deep: bool) -> Iterator[str]:
    """Yield what the target holds, from the top down, so that a wrong one is refused early."""
    for name in sorted(view.children("")):
        if name[-1] == "/" and deep and name[0] != ".":
            yield from (name + inner for inner in view.list(name[:-1]))
        elif name[-1] == "/" and name[0] != ".":
            if _holds_a_file(view, name[:-1]):
                yield name
        elif name not in (f"{LIBRARY}/", _FINDER_FILE):
            yield name
    yield from (f"{LIBRARY}/{name}" for name in view.list(LIBRARY, CLEARED))


def _holds_a_file(view: View, folder: str) -> bool:
    names = sorted(view.children(folder), key=lambda name: name[-1] == "/")
    return any(name[-1] != "/" or _holds_a_file(view, f"{folder}/{name[:-1]}") for name in names)


def _is_own(view: View, path: str) -> bool:
    if path == SETTINGS_FILE:
        return view.read(path, 0, 1000) == NEW_SETTINGS
    if path == _NEW_JOURNAL:
        record = decode_record(view.read(path, 0, 10_000) or b"")
        return bool(record and record.base and [f.name for f in record.files] == [SETTINGS_FILE])
    return data_kind(path) in (DataKind.AUDIT, DataKind.ERASED, DataKind.REFERRERS)


def _announced(view: View) -> set[str]:
    """The paths that a killed attempt said it would write."""

    def allowed(paths: Iterable[str]) -> set[str]:
        return {path for path in paths if not objection_to(path)}

    return read_json(view.read(UNFINISHED), allowed) or set()


def _named(backend: Backend) -> str:
    return str(folder_of(backend) or repr(backend))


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
