"""Filling an empty workspace from a backup or from another workspace.

The files are too many for one commit. So the first commit puts a placeholder in `mindfile.toml`,
which makes every call on the workspace fail, and the last one exchanges it for the real file.
Nobody sees half a workspace, and what a killed attempt left is cleared by the next.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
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
from ..storage import Backend, Put, View
from ..storage._protocol import folder_of
from .contents import whole_workspace
from .paths import UNFINISHED, objection_to
from .results import Backup, Migration
from .sinks import Sink, sink_for
from .streams import StreamedFile, Tally, checked_progress, pieces_of
from .zip_reader import opened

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
