"""Writing a backup."""

from __future__ import annotations

import hashlib
import stat
import tempfile
import time
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO

from .._core.scope import Scope
from .._core.store import Progress
from .._errors import ConflictError, InvalidInputError, StorageError
from .._format.checks import checked_id
from ..storage._folder.durable import make_folder, whole_file
from ..storage._protocol import folder_of
from . import encryption
from .contents import one_agent, whole_workspace
from .manifest import Listed, Manifest
from .paths import MANIFEST, local_path
from .results import Backup
from .streams import StreamedFile, Tally, checked_progress

_ZIP_SECONDS = (315_619_200, 4_354_646_400)  # a zip's dates run from 1980 to 2107


def backup(
    scope: Scope,
    to: object,
    agent: str | None = None,
    passphrase: str | None = None,
    progress: Progress | None = None,
) -> Backup:
    store, path = scope.store, local_path(to, "The backup's name")
    progress = checked_progress(progress) or store.progress
    if agent is not None:
        checked_id(agent, "agent")
    if passphrase is not None:
        encryption.check_passphrase(passphrase)
    now = scope.read(lambda reading: reading.now)
    try:
        _check_place(path, folder_of(store.backend))
        with store.backend.snapshot() as view:
            items, left_out = one_agent(view, agent, now) if agent else whole_workspace(view)
            make_folder(str(path.parent))
            with whole_file(str(path), replace=True) as file:
                if passphrase is None:
                    manifest = _pack(file, items, now, agent, progress)
                else:
                    with tempfile.TemporaryFile() as plain:
                        manifest = _pack(plain, items, now, agent, progress)
                        encryption.seal(plain, file, passphrase, progress)
    except OSError as error:
        raise StorageError(
            f"Cannot write the backup {path}: {error.strerror or error}. Mend that and retry."
        ) from error
    return Backup(
        path=path,
        at=now,
        agent=agent,
        sealed=passphrase is not None,
        files=len(manifest.files),
        size=manifest.size,
        left_out=left_out,
    )


def _check_place(path: Path, workspace: Path | None) -> None:
    if workspace and path.is_relative_to(workspace):
        raise InvalidInputError(f"{path} is inside the workspace. Keep a backup outside it.")
    if path.is_dir():
        raise InvalidInputError(f"{path} is a folder. Name a file in it, such as all.zip.")
    if path.exists() and not _may_be_replaced(path):
        raise ConflictError(f"{path} exists and is not a backup. Choose another name.", str(path))


def _may_be_replaced(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        if not file.read(1) or encryption.is_sealed(file):
            return True
        with suppress(zipfile.BadZipFile, ValueError, NotImplementedError):
            return MANIFEST in zipfile.ZipFile(file).namelist()
    return False


def _pack(
    file: IO[bytes],
    items: Sequence[StreamedFile],
    now: datetime,
    agent: str | None,
    progress: Progress | None,
) -> Manifest:
    manifest = Manifest(now, agent, {})
    tally = Tally(progress, "backup", sum(item.size for item in items))
    with zipfile.ZipFile(file, "w") as archive:
        for item in items:
            digest, entry = hashlib.sha256(), _entry(item.path, item.modified_ns // 10**9)
            entry.file_size = item.size  # from which zipfile knows whether it needs zip64
            with archive.open(entry, "w") as inside:
                for piece in tally.counting(item.pieces()):
                    digest.update(piece)
                    inside.write(piece)
            manifest.files[item.path] = Listed(
                entry.file_size, digest.hexdigest(), item.modified_ns
            )
        with archive.open(_entry(MANIFEST, now.timestamp()), "w") as inside:
            inside.writelines(manifest.lines())
    tally.finish()
    return manifest


def _entry(path: str, seconds: float) -> zipfile.ZipInfo:
    first, last = _ZIP_SECONDS
    entry = zipfile.ZipInfo(path, time.localtime(min(max(seconds, first), last))[:6])
    entry.compress_type = zipfile.ZIP_DEFLATED
    entry.external_attr = (stat.S_IFREG | 0o644) << 16
    return entry
