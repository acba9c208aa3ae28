"""The list of an archive's files, with their sizes and hashes."""

from __future__ import annotations

import copy
import hashlib
import json
import os
import stat
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from .._core.store import Progress
from .._errors import InvalidInputError, LimitError, NotFoundError, SettingsError, StorageError
from .._format.checks import DAMAGE, MAX_ID_BYTES, checked_count
from .._format.records import to_json
from .._format.stored import LIBRARY
from . import encryption
from .files import (
    MANIFEST,
    PIECE_BYTES,
    Backup,
    StreamedFile,
    Tally,
    checked_progress,
    folders_of,
    local_path,
    objection_to,
)

_KIND = "mindfile-backup"
_VERSION = 1


class Listed(NamedTuple):
    size: int
    sha256: str
    modified_ns: int


class Manifest(NamedTuple):
    at: datetime
    agent: str | None
    files: dict[str, Listed]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def lines(self) -> Iterator[bytes]:
        """As JSON with a line for each file, so that it is never held whole."""
        head = {"format": _KIND, "version": _VERSION, "at": self.at.isoformat()}
        yield to_json({**head, "agent": self.agent})[:-1] + b',"files":{'
        for at, (path, file) in enumerate(self.files.items()):
            yield b"%s\n%s:%s" % (b"," if at else b"", to_json(path), to_json(file._asdict()))
        yield b"\n}}\n"


def decode_manifest(data: bytes) -> Manifest | None:
    """None if it is damaged."""
    try:
        stored = json.loads(data)
        kind, version = stored["format"], stored["version"]
        if kind != _KIND or type(version) is not int:
            return None
        if version > _VERSION:
            raise SettingsError(
                f"The backup is in format {version}, and this release reads up to format "
                f"{_VERSION}. Upgrade mindfile."
            )
        files = {
            path: Listed(file["size"], file["sha256"], file["modified_ns"])
            for path, file in stored["files"].items()
        }
        manifest = Manifest(datetime.fromisoformat(stored["at"]), stored["agent"], files)
    except SettingsError:
        raise
    except DAMAGE:
        return None
    is_typed = all(tuple(map(type, file)) == (int, str, int) for file in files.values())
    return manifest if is_typed and isinstance(manifest.agent, str | None) else None


# zipfile lets all of these out for a damaged archive.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, OverflowError,
    RuntimeError, OSError,
)  # fmt: skip


class BackupReader:
    """A backup whose entries agree with its manifest in name and size."""

    def __init__(self, path: Path, file: IO[bytes], *, sealed: bool, max_bytes: int) -> None:
        self._name = str(path)
        with refusing_damage(self._name):
            self._zip = zipfile.ZipFile(file)
        self._entries = self._checked_entries(file.seek(0, os.SEEK_END))
        self._manifest = manifest = self._checked_manifest()
        if manifest.size > max_bytes:
            raise LimitError(
                f"{path} unpacks to {manifest.size:,} bytes, over the limit of {max_bytes:,}. "
                "If you trust it, pass a higher max_bytes."
            )
        self.items = [
            StreamedFile(name, listed.size, listed.modified_ns, partial(self._pieces, name))
            for name, listed in manifest.files.items()
        ]
        self.summary = Backup(
            path=path,
            at=manifest.at,
            agent=manifest.agent,
            sealed=sealed,
            files=len(self.items),
            size=manifest.size,
        )

    def check_hashes(self, progress: Progress | None) -> None:
        tally = Tally(progress, "check", self.summary.size)
        for item in self.items:
            for _ in tally.counting(item.pieces()):
                pass
        tally.finish()

    def _pieces(self, path: str) -> Iterator[bytes]:
        digest = hashlib.sha256()
        for piece in unpacked(self._zip, self._entries[path], self._name):
            digest.update(piece)
            yield piece
        if digest.hexdigest() != self._manifest.files[path].sha256:
            raise self._refusal(path, "was altered: its hash is not the manifest's")

    def _checked_entries(self, archive_size: int) -> dict[str, zipfile.ZipInfo]:
        entries: dict[str, zipfile.ZipInfo] = {}
        for entry in self._zip.infolist():
            path = entry.orig_filename
            if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
                raise self._refusal(path, "is a link or a device")
            if path in entries:
                raise self._refusal(path, "is in it twice")
            is_folder = path.endswith("/")  # other tools list folders; none is made from that
            why = objection_to(path.removesuffix("/"))
            if why and path not in (MANIFEST, f"{LIBRARY}/"):
                raise self._refusal(path, f"has no place in a backup, as {why}")
            if not is_folder:
                entries[path] = entry
        if sum(entry.compress_size for entry in entries.values()) > archive_size:
            raise refusal(self._name, "its entries overlap, or state false sizes")
        if both := entries.keys() & {folder for path in entries for folder in folders_of(path)}:
            raise self._refusal(min(both), "is both a file and a folder")
        return entries

    def _checked_manifest(self) -> Manifest:
        entry = self._entries.pop(MANIFEST, None)
        if entry is None:
            raise refusal(self._name, f"it has no {MANIFEST}, so it is not a mindfile backup")
        most = 7 * MAX_ID_BYTES + sum(300 + 12 * len(path) for path in self._entries)
        data = b"".join(unpacked(self._zip, entry, self._name)) if entry.file_size <= most else b""
        if (manifest := decode_manifest(data)) is None:
            raise refusal(self._name, "its manifest is damaged")
        if odd := manifest.files.keys() ^ self._entries.keys():
            path = min(odd)
            raise self._refusal(path, "is missing" if path in manifest.files else "was added to it")
        for path, listed in manifest.files.items():
            if listed.size != self._entries[path].file_size:
                raise self._refusal(path, "was altered: its size is not the manifest's")
        return manifest

    def _refusal(self, path: str, cause: str) -> InvalidInputError:
        return refusal(self._name, f"{path!r:.200} {cause}")


@contextmanager
def opened(
    source: object, passphrase: str | None, max_bytes: int, progress: Progress | None
) -> Iterator[BackupReader]:
    path = local_path(source, "The backup's name")
    checked_count(max_bytes, "max_bytes")
    checked_progress(progress)
    if passphrase is not None:
        encryption.check_passphrase(passphrase)
    if not os.path.isfile(path):
        raise NotFoundError(f"There is no backup file at {path}. Check the path.")
    with ExitStack() as stack:
        try:
            file: IO[bytes] = stack.enter_context(path.open("rb"))
            sealed = encryption.is_sealed(file)
            if sealed and passphrase is None:
                raise InvalidInputError(f"{path} is sealed. Give its passphrase.")
            if passphrase is not None:
                if not sealed:  # or a forged plain archive could stand in for a sealed one
                    raise InvalidInputError(
                        f"{path} is not sealed, or is damaged. If you expected a plain backup, "
                        "leave the passphrase out."
                    )
                plain = stack.enter_context(tempfile.TemporaryFile())
                encryption.unseal(file, plain, passphrase, str(path), progress)
                file = plain
            archive = BackupReader(path, file, sealed=sealed, max_bytes=max_bytes)
        except OSError as error:
            cause = error.strerror or error
            raise StorageError(f"Cannot open {path}: {cause}. Mend that and retry.") from error
        yield archive


def refusal(name: str, cause: str) -> InvalidInputError:
    return InvalidInputError(f"{name} cannot be used: {cause}. Nothing was written. Use another.")


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except InvalidInputError:
        raise
    except _DAMAGE as error:
        raise refusal(name, f"it is not a zip, or is cut short or altered ({error})") from error


def unpacked(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, name: str) -> Iterator[bytes]:
    """An entry's bytes, which are exactly as many as it states."""
    shown = f"{entry.filename!r:.200}"
    # With other methods zipfile unpacks a whole block at once, however large it turns out.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
        raise refusal(name, f"{shown} is encrypted, or packed by another method than deflate")
    roomier = copy.copy(entry)
    # zipfile silently stops at the stated size. One more byte shows an entry that is longer.
    roomier.file_size += 1
    size = 0
    with refusing_damage(name), archive.open(roomier) as inside:
        while piece := inside.read(PIECE_BYTES):
            size += len(piece)
            if size > entry.file_size:
                raise refusal(name, f"{shown} unpacks past its stated size")
            yield piece
    if size < entry.file_size:
        raise refusal(name, f"{shown} is shorter than its stated size")
