"""Filling an empty workspace from a backup or from another workspace.

The files are too many for one commit. So the first commit puts a placeholder in `mindfile.toml`,
which makes every call on the workspace fail, and stores the list of the paths that are to come.
Then the files are copied and read back, and a last commit exchanges the placeholder for the real
file. Nobody sees half a workspace, and the next attempt can clear up after one that was killed.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import filterfalse, islice
from pathlib import Path

from .._core.scope import Scope
from .._core.store import Progress
from .._errors import ConflictError, InvalidInputError, LimitError, MindfileError, StorageError
from .._format.checks import MAX_FILE_BYTES, checked_function, read_json
from .._format.config import (
    ACCEPTED_FILE,
    MEMBERS_FILE,
    NEW_SETTINGS,
    decode_accepted,
    decode_roster,
    toml_layer,
)
from .._format.layout import ROOT, SETTINGS_FILE, folders_of
from .._format.records import decode_record, to_json
from .._format.settings import checked_layer
from .._format.stored import CLEARED, LIBRARY, DataKind, data_kind
from .._text.names import folded, is_portable
from ..storage import Append, Backend, FolderBackend, Put, Step, View
from ..storage._folder import durable
from ..storage._folder.disk import cannot_write
from ..storage._protocol import folder_of
from .archive import opened
from .backup import whole_workspace
from .files import (
    PIECE_BYTES,
    UNFINISHED,
    Backup,
    FileList,
    Migration,
    StreamedFile,
    copy_files,
    first_altered,
    objection_to,
    pieces_of,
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
    with (
        opened(source, passphrase, max_bytes, progress) as archive,
        _sink_for(target, archive.items) as sink,
    ):
        archive.check_hashes(progress)  # This is slow, so the target is checked first.
        _fill(sink, archive.items, "restore", progress)


def migrate(scope: Scope, target: Backend, progress: Progress | None) -> Migration:
    store = scope.store
    store.check_open()
    progress = checked_function(progress, "progress") or store.progress
    here, there = folder_of(store.backend), folder_of(target)
    if target is store.backend or (here and there and there.is_relative_to(here)):
        raise InvalidInputError("The target is this workspace, or inside it. Give another place.")
    scope.read(lambda reading: None)  # loads the settings, which say what links to follow
    with store.backend.snapshot() as view:
        items, left_out = whole_workspace(view)
        with _sink_for(target, items) as sink:
            size = _fill(sink, items, "migrate", progress)
    return Migration(files=len(items), size=size, left_out=left_out)


@contextmanager
def _sink_for(backend: Backend, items: Sequence[StreamedFile]) -> Iterator[Sink]:
    """Check that the target is empty and has room for the files, and yield a `Sink` for it."""
    try:
        # A wrapper around a folder may mirror or check commits, so only a real `FolderBackend` is
        # written to directly.
        sink = FolderSink(backend) if isinstance(backend, FolderBackend) else Sink(backend)
        _, leftovers = _inspect(backend)
        if not leftovers:  # Deleting those frees an unknown amount of room.
            sink.check_room(items)
        yield sink
    except OSError as error:
        raise cannot_write(f"to {_named(backend)}", error) from error


def _fill(sink: Sink, items: Sequence[StreamedFile], stage: str, progress: Progress | None) -> int:
    """Copy the files and read them back, or leave all as it was. Return the bytes copied."""
    settings = _checked_settings(items)
    items = [item for item in items if item.path != SETTINGS_FILE]
    marks = {SETTINGS_FILE: PLACEHOLDER, UNFINISHED: to_json([item.path for item in items])}
    with closing(sink), sink.backend.lock(["restore"]):
        own, leftovers = _inspect(sink.backend)  # Another restore may have come in between.
        sink.remove(leftovers)
        sink.exchange(own, marks)
        try:
            written = copy_files(items, sink.write, stage, progress)
            sink.flush()
            _read_back(sink.backend, written, progress)
            sink.exchange(marks, {} if settings is None else {SETTINGS_FILE: settings})
        except BaseException:
            # If this fails too, the placeholder stays and the next attempt clears up.
            with suppress(MindfileError, OSError):
                _take_back(sink, own, marks)
            raise
    for path, data in own.items():  # The target's own audit lines follow the restored ones.
        if data_kind(path) is DataKind.AUDIT:
            with suppress(StorageError):
                sink.backend.jot(path, data)
    return sum(file.size for file in written.values()) + len(settings or b"")


def _take_back(sink: Sink, before: Mapping[str, bytes], marks: Mapping[str, bytes]) -> None:
    """Return the target to the state that it had before a failed attempt."""
    with sink.backend.view() as view:
        if view.read(SETTINGS_FILE) != PLACEHOLDER:  # the last commit did go through
            return
    sink.remove(sink.made)
    sink.exchange(marks, {} if UNFINISHED in before else before)
    sink.backend.scrub(())


def _read_back(backend: Backend, written: FileList, progress: Progress | None) -> None:
    with backend.view() as view:
        missing = next(filterfalse(view.stat, written), None)
        if path := missing or first_altered(partial(pieces_of, view), written, "verify", progress):
            raise StorageError(
                f"{path} reads back from {_named(backend)} with other bytes than were written. "
                "Nothing was kept. Check that storage."
            )


def _checked_settings(items: Iterable[StreamedFile]) -> bytes | None:
    """Raise if the copied workspace could not be opened. Return the bytes of `mindfile.toml`."""
    files = {}
    for item in items:
        if item.path in (SETTINGS_FILE, ACCEPTED_FILE, MEMBERS_FILE):
            if item.size > _MAX_SETTINGS_BYTES:
                raise LimitError(f"{item.path} is far too large for settings. Use another source.")
            files[item.path] = b"".join(item.pieces())
    toml_layer(files.get(SETTINGS_FILE))
    checked_layer(decode_accepted(files.get(ACCEPTED_FILE)), ACCEPTED_FILE)
    decode_roster(files.get(MEMBERS_FILE))
    return files.get(SETTINGS_FILE)


def _inspect(backend: Backend) -> tuple[dict[str, bytes], list[str]]:
    """Raise ConflictError unless the workspace counts as empty.

    Return the files that the library wrote just by opening and reading it, with their bytes, and
    the paths of the files that a killed attempt has left.
    """
    own, leftovers = {}, []
    with backend.view() as view:
        is_unfinished = view.read(SETTINGS_FILE, 0, 1000) == PLACEHOLDER
        announced = read_json(view.read(UNFINISHED), frozenset) if is_unfinished else None
        for path in _present(view):
            if announced and path in announced and not objection_to(path):
                leftovers.append(path)
            elif (is_unfinished and path in (SETTINGS_FILE, UNFINISHED)) or _is_own(view, path):
                own[path] = view.read(path) or b""
            else:
                raise ConflictError(
                    f"{_named(backend)} is not empty: it holds {path!r}. Nothing was written. "
                    "Give a new folder or an empty workspace.",
                    path,
                )
    return own, leftovers


def _present(view: View) -> Iterator[str]:
    """Yield the target's files one by one, so that a wrong target is refused without a long walk.

    A hidden folder at the top, such as `.git/`, is yielded itself.
    """
    for name in sorted(view.children("")):
        if name[-1] == "/" and name[0] != ".":
            yield from _files_under(view, name)
        elif name not in (f"{LIBRARY}/", _FINDER_FILE):
            yield name
    yield from (f"{LIBRARY}/{name}" for name in view.list(LIBRARY, CLEARED))


def _files_under(view: View, folder: str) -> Iterator[str]:
    for name in sorted(view.children(folder[:-1]), key=lambda name: name[-1] == "/"):
        yield from _files_under(view, folder + name) if name[-1] == "/" else [folder + name]


def _is_own(view: View, path: str) -> bool:
    """Return whether the library writes this file even in a workspace that nobody has used."""
    if path == SETTINGS_FILE:
        return view.read(path, 0, 1000) == NEW_SETTINGS
    if path == _NEW_JOURNAL:
        record = decode_record(view.read(path, 0, 10_000) or b"")
        return bool(record and record.base and [f.name for f in record.files] == [SETTINGS_FILE])
    return data_kind(path) in (DataKind.AUDIT, DataKind.ERASED, DataKind.REFERRERS)


def _named(backend: Backend) -> str:
    return str(folder_of(backend) or repr(backend))


#: A commit is made once so many pieces' bytes, or so many files, are waiting.
_BATCH_PIECES = 8
_BATCH_FILES = 500


class Sink:
    """Writes the files of a restore to any backend, in commits of a bounded size."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        #: The files that this sink has made, whole or not.
        self.made: list[str] = []
        self._steps: list[Step] = []
        self._size = 0

    def check_room(self, items: Sequence[StreamedFile]) -> None:
        """Raise if the files are known not to fit. Only a folder can tell."""

    def write(self, item: StreamedFile, pieces: Iterator[bytes]) -> None:
        """Write one file. A large one is begun in one commit, and appended to in further ones."""
        self._add(Put(item.path, b"".join(islice(pieces, _BATCH_PIECES)), None))
        while more := b"".join(islice(pieces, _BATCH_PIECES)):
            self.flush()
            self._add(Append(item.path, more))

    def exchange(self, old: Mapping[str, bytes], new: Mapping[str, bytes]) -> None:
        """Replace one set of files with another in a single commit."""
        self._commit([Put(path, new.get(path), old.get(path)) for path in {**old, **new}])

    def flush(self) -> None:
        """Commit the steps that are waiting."""
        steps, self._steps, self._size = self._steps, [], 0
        self._commit(steps)
        self.made += [step.path for step in steps if isinstance(step, Put) and step.old is None]

    def remove(self, paths: Collection[str]) -> None:
        """Delete these files, and drop the writes that are still waiting."""
        self._steps, self._size = [], 0
        for path in paths:
            with self.backend.view() as view:
                data = view.read(path)
            if data is not None:
                self._add(Put(path, None, data))
        self.flush()

    def close(self) -> None:
        """Remove the folders that were made only for the locks, if the attempt has failed.

        Call it once no lock is held.
        """

    def _commit(self, steps: Sequence[Step]) -> None:
        if steps:
            with self.backend.lock([ROOT.lock]) as transaction:
                transaction.commit(steps)

    def _add(self, step: Step) -> None:
        self._steps.append(step)
        self._size += sum(len(part) for part in step if isinstance(part, bytes))
        if self._size >= _BATCH_PIECES * PIECE_BYTES or len(self._steps) >= _BATCH_FILES:
            self.flush()


class FolderSink(Sink):
    """Writes the files straight into a folder.

    A commit would write each byte twice, lose the files' dates, and need room to be undone.
    """

    def __init__(self, backend: FolderBackend) -> None:
        super().__init__(backend)
        self._root = backend.path
        data = self._root / LIBRARY
        self._new_folders = [folder for folder in (data, *data.parents) if not folder.exists()]
        self._folders: set[str] = set()

    def check_room(self, items: Sequence[StreamedFile]) -> None:
        for path in (item.path for item in items):
            if os.name == "nt" and not all(map(is_portable, path.split("/"))):
                raise InvalidInputError(
                    f"This system cannot hold {path!r}. Rename it at its source."
                )
        existing = self._new_folders[-1].parent if self._new_folders else self._root
        needed, free = sum(item.size for item in items), shutil.disk_usage(existing).free
        if needed > free:
            raise StorageError(
                f"{self._root} needs {needed:,} bytes, and its disk has {free:,}. Free some space."
            )

    def write(self, item: StreamedFile, pieces: Iterator[bytes]) -> None:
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
            durable.give_to_owner(file.fileno(), str(place))
            file.writelines(pieces)
            file.flush()
            with suppress(OSError, OverflowError):  # a date that the disk cannot hold
                os.utime(place, ns=(item.modified_ns, item.modified_ns))
            os.fsync(file.fileno())

    def flush(self) -> None:
        for folder in ("", *self._folders):
            durable.sync_folder(str(self._root / folder))

    def remove(self, paths: Collection[str]) -> None:
        for path in paths:
            durable.remove(str(self._root / path))
        folders = {*self._folders, *(folder for path in paths for folder in folders_of(path))}
        self._folders.clear()
        _remove_if_empty(self._root / folder for folder in sorted(folders, reverse=True))

    def close(self) -> None:
        data = self._root / LIBRARY
        with suppress(OSError):
            is_unused = os.listdir(self._root) == [LIBRARY]
            if self._new_folders and is_unused and set(os.listdir(data)) <= {"locks", "pending"}:
                shutil.rmtree(data)
        _remove_if_empty(self._new_folders)

    def _make_folder(self, folder: str) -> None:
        try:
            os.mkdir(place := str(self._root / folder))
            durable.give_to_owner(place, place)
        except FileExistsError:
            self._refuse_twins(folder)
        self._folders.add(folder)

    def _refuse_twins(self, path: str) -> None:
        """Raise if a name is taken by a file or folder whose name differs from it only in case."""
        for other in (*self.made, *self._folders):
            if other != path and folded(other) == folded(path):
                raise InvalidInputError(
                    f"The disk of {self._root} takes {other!r} and {path!r} for one name. Nothing "
                    "was written. Use a disk that tells case apart, or rename one of them."
                )


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
