"""The format of a backup: writing the zip, and opening and checking one.

A backup is an ordinary zip of the workspace's files. Its last entry is the manifest, which lists
the size, hash and time of every other.

A zip may come from anywhere, so the names and sizes that it states are not trusted. Opening one
checks them against the manifest, and `check_hashes` then reads every entry to compare its bytes.
"""

from __future__ import annotations

import json
import os
import stat
import struct
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from .._core.store import Progress
from .._errors import InvalidInputError, LimitError, NotFoundError, SettingsError, StorageError
from .._format.checks import DAMAGE, MAX_ID_BYTES, checked_count, checked_function, real_path
from .._format.layout import folders_of
from .._format.records import to_json
from .._format.stored import LIBRARY
from . import encryption
from .files import (
    MANIFEST,
    PIECE_BYTES,
    Backup,
    LeftOut,
    Listed,
    StreamedFile,
    copy_files,
    first_altered,
    objection_to,
)

_KIND = "mindfile-backup"
_VERSION = 1
#: The dates in a zip run from 1980 to 2107.
_ZIP_SECONDS = (315_619_200, 4_354_646_400)


class Manifest(NamedTuple):
    at: datetime
    agent: str | None
    files: dict[str, Listed]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def summary(self, path: Path, *, sealed: bool, left_out: tuple[LeftOut, ...] = ()) -> Backup:
        return Backup(
            path=path,
            at=self.at,
            agent=self.agent,
            sealed=sealed,
            files=len(self.files),
            size=self.size,
            left_out=left_out,
        )

    def lines(self) -> Iterator[bytes]:
        """Yield the manifest as JSON with a line for each file, so that it need not be joined."""
        head = {"format": _KIND, "version": _VERSION, "at": self.at.isoformat()}
        yield to_json({**head, "agent": self.agent})[:-1] + b',"files":{'
        for at, (path, file) in enumerate(self.files.items()):
            yield b"%s\n%s:%s" % (b"," if at else b"", to_json(path), to_json(file._asdict()))
        yield b"\n}}\n"


def _decode_manifest(data: bytes) -> Manifest | None:
    """Return the manifest, or None if it is damaged. One from a newer release raises."""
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


#: zipfile may raise any of these for a damaged archive.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, OverflowError,
    RuntimeError, OSError,
)  # fmt: skip


def pack(
    file: IO[bytes], items: Sequence[StreamedFile], manifest: Manifest, progress: Progress | None
) -> None:
    """Write the zip. Each item is entered in the manifest, which is written last."""

    def add(item: StreamedFile, pieces: Iterator[bytes]) -> None:
        entry = _entry(item.path, item.modified_ns // 10**9)
        entry.file_size = item.size  # By this, zipfile knows whether it needs zip64.
        with archive.open(entry, "w") as inside:
            inside.writelines(pieces)

    with zipfile.ZipFile(file, "w") as archive:
        manifest.files.update(copy_files(items, add, "backup", progress))
        with archive.open(_entry(MANIFEST, manifest.at.timestamp()), "w") as inside:
            inside.writelines(manifest.lines())


def _entry(path: str, seconds: float) -> zipfile.ZipInfo:
    first, last = _ZIP_SECONDS
    entry = zipfile.ZipInfo(path, time.localtime(min(max(seconds, first), last))[:6])
    entry.compress_type = zipfile.ZIP_DEFLATED
    entry.external_attr = (stat.S_IFREG | 0o644) << 16
    return entry


def may_be_replaced(path: Path) -> bool:
    """Return whether a file is empty or is a backup, so that a new backup may take its place."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        if not file.read(1) or encryption.is_sealed(file):
            return True
        with suppress(zipfile.BadZipFile, ValueError, NotImplementedError):
            return MANIFEST in zipfile.ZipFile(file).namelist()
    return False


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
        self.summary = manifest.summary(path, sealed=sealed)

    def check_hashes(self, progress: Progress | None) -> None:
        """Read every file to its end, and raise if one differs from the manifest."""
        if path := first_altered(self._pieces, self._manifest.files, "check", progress):
            raise self._refusal(path, "was altered: its hash is not the manifest's")

    def _pieces(self, path: str) -> Iterator[bytes]:
        return unpacked(self._zip, self._entries[path], self._name)

    def _checked_entries(self, archive_size: int) -> dict[str, zipfile.ZipInfo]:
        entries: dict[str, zipfile.ZipInfo] = {}
        for entry in self._zip.infolist():
            path = entry.orig_filename
            if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
                raise self._refusal(path, "is a link or a device")
            if path in entries:
                raise self._refusal(path, "is in it twice")
            why = objection_to(path.removesuffix("/"))
            if why and path not in (MANIFEST, f"{LIBRARY}/"):
                raise self._refusal(path, f"has no place in a backup, as {why}")
            if not path.endswith("/"):  # other tools list folders, which are checked and ignored
                entries[path] = entry
        if sum(entry.compress_size for entry in entries.values()) > archive_size:
            raise _unusable(self._name, "its entries overlap, or state false sizes")
        if both := entries.keys() & {folder for path in entries for folder in folders_of(path)}:
            raise self._refusal(min(both), "is both a file and a folder")
        return entries

    def _checked_manifest(self) -> Manifest:
        entry = self._entries.pop(MANIFEST, None)
        if entry is None:
            raise _unusable(self._name, f"it has no {MANIFEST}, so it is not a mindfile backup")
        # A manifest is read into memory, so it may be no larger than these entries need.
        most = 7 * MAX_ID_BYTES + sum(300 + 12 * len(path) for path in self._entries)
        data = b"".join(unpacked(self._zip, entry, self._name)) if entry.file_size <= most else b""
        if (manifest := _decode_manifest(data)) is None:
            raise _unusable(self._name, "its manifest is damaged")
        if odd := manifest.files.keys() ^ self._entries.keys():
            path = min(odd)
            raise self._refusal(path, "is missing" if path in manifest.files else "was added to it")
        for path, listed in manifest.files.items():
            if listed.size != self._entries[path].file_size:
                raise self._refusal(path, "was altered: its size is not the manifest's")
        return manifest

    def _refusal(self, path: str, cause: str) -> InvalidInputError:
        return _unusable(self._name, f"{path!r:.200} {cause}")


@contextmanager
def opened(
    source: object, passphrase: str | None, max_bytes: int, progress: Progress | None
) -> Iterator[BackupReader]:
    """Open a backup, unsealing it into a nameless temporary file if it has a passphrase."""
    path = real_path(source, "The backup's name")
    checked_count(max_bytes, "max_bytes")
    checked_function(progress, "progress")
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
                if not sealed:  # otherwise a forged plain archive could pass for a sealed one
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


def _unusable(name: str, cause: str) -> InvalidInputError:
    return InvalidInputError(f"{name} cannot be used: {cause}. Nothing was written. Use another.")


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """Turn what zipfile raises for a damaged archive into an InvalidInputError that names it."""
    try:
        yield
    except InvalidInputError:
        raise
    except _DAMAGE as error:
        raise _unusable(name, f"it is not a zip, or is cut short or altered ({error})") from error


def unpacked(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, name: str) -> Iterator[bytes]:
    """Yield an entry's bytes. zipfile stops at the stated size, and checks their CRC there."""
    # With other methods zipfile unpacks a whole block at once, however large it turns out.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
        cause = "is encrypted, or packed by another method than deflate"
        raise _unusable(name, f"{entry.filename!r:.200} {cause}")
    with refusing_damage(name), archive.open(entry) as inside:
        yield from iter(partial(inside.read, PIECE_BYTES), b"")
