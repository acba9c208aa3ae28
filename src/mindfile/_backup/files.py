"""What backups, restores and migrations share.

- `objection_to` decides which paths a backup may hold. A restore accepts no others.
- `copy_files` moves files into a zip or a workspace, and `first_altered` checks them there. Both
  read a piece at a time, so that a large file needs little memory.
- `Backup`, `Migration` and `LeftOut` are the public results.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import attrs

from .._core.store import Progress
from .._format.stored import LIBRARY, LOCAL, DataKind
from .._text.names import folded
from ..storage import View

MANIFEST = f"{LIBRARY}/{DataKind.MANIFEST.place}"
UNFINISHED = f"{LIBRARY}/{DataKind.UNFINISHED.place}"

_CREDENTIAL = re.compile(
    r".*\.(?:env|pem|key|p12|pfx|jks|keystore|kdbx|ppk)|id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?"
    r"|credentials|_netrc|(?:credentials?|secrets?|tokens?|auth|client_secret.*|service.account.*)"
    r"\.(?:json|toml|ya?ml|ini)",
    re.IGNORECASE,
)
_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udfff]")
_MAX_NAME_BYTES = 255
_MAX_PATH_BYTES = 3000
_MAX_DEPTH = 100


def is_credential(path: str) -> bool:
    """Return whether the file is named like a key or a token, as `id_rsa` and `prod.env` are."""
    return bool(_CREDENTIAL.fullmatch(path.rpartition("/")[2]))


def objection_to(path: str) -> str | None:
    """Return why a file at this path is not copied, or None if it may be."""
    parts = path.split("/")
    if {"", ".", ".."} & set(parts) or re.match(r"[A-Za-z]:/", path):
        return "it leads out of the workspace"
    if _UNWRITABLE.search(path):
        return "its name holds a backslash, a control character or bytes that are not UTF-8"
    longest = max(len(part.encode()) for part in parts)
    if longest > _MAX_NAME_BYTES or len(path.encode()) > _MAX_PATH_BYTES or len(parts) > _MAX_DEPTH:
        return "its name is too long"
    if parts[0] == LIBRARY and len(parts) > 1:
        parts = parts[1:]
        if folded(parts[0]).rstrip(". ") in LOCAL:
            return "it belongs to one host alone"
    if any(part[0] == "." for part in parts):
        return "it is hidden"
    return "it looks like a credential" if is_credential(path) else None


PIECE_BYTES = 1024 * 1024


class StreamedFile(NamedTuple):
    """A file on its way from a snapshot or an archive. Each call of `pieces` reads it anew."""

    path: str
    #: An estimate, for progress. The pieces may add up to another size.
    size: int
    modified_ns: int
    pieces: Callable[[], Iterable[bytes]]


class Listed(NamedTuple):
    """A file as it was copied. The manifest of a backup has one of these for each file."""

    size: int
    sha256: str
    modified_ns: int


#: Files by their paths.
FileList = dict[str, Listed]


def pieces_of(view: View, path: str) -> Iterator[bytes]:
    at = 0
    while piece := view.read(path, at, PIECE_BYTES):
        yield piece
        if len(piece) < PIECE_BYTES:
            return
        at += len(piece)


def copy_files(
    items: Sequence[StreamedFile],
    write: Callable[[StreamedFile, Iterator[bytes]], object],
    stage: str,
    progress: Progress | None,
) -> FileList:
    """Give each file with its pieces to `write`, and return the size and hash of what it got."""
    tally, listed = Tally(progress, stage, sum(item.size for item in items)), {}
    for item in items:
        digest, start = hashlib.sha256(), tally.done
        write(item, _hashed(tally.counting(item.pieces()), digest))
        listed[item.path] = Listed(tally.done - start, digest.hexdigest(), item.modified_ns)
    tally.finish()
    return listed


def first_altered(
    read: Callable[[str], Iterable[bytes]], listed: FileList, stage: str, progress: Progress | None
) -> str | None:
    """Return the first listed path for which `read` gives other bytes than the list says."""
    tally = Tally(progress, stage, sum(file.size for file in listed.values()))
    for path, file in listed.items():
        digest = hashlib.sha256()
        size = sum(map(len, _hashed(tally.counting(read(path)), digest)))
        if (size, digest.hexdigest()) != (file.size, file.sha256):
            return path
    tally.finish()
    return None


def _hashed(pieces: Iterable[bytes], digest: hashlib._Hash) -> Iterator[bytes]:
    """Yield the pieces, and add each of them to the hash."""
    for piece in pieces:
        digest.update(piece)
        yield piece


class Tally:
    """Tells the host how many bytes of one stage are done, about once for each mebibyte."""

    def __init__(self, progress: Progress | None, stage: str, total: int) -> None:
        self._progress, self._stage, self._total = progress, stage, total
        self.done = 0
        self._tell(0)

    def counting(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            yield piece
            self.done += len(piece)
            if self._told + PIECE_BYTES <= self.done < self._total:
                self._tell(self.done)

    def finish(self) -> None:
        self._tell(self._total)

    def _tell(self, done: int) -> None:
        self._told = done
        if self._progress:
            self._progress(self._stage, done, self._total)


@attrs.frozen
class LeftOut:
    """A file of the workspace that was not copied."""

    #: Its path in the layout.
    path: str
    reason: str


@attrs.frozen(kw_only=True)
class Backup:
    """An archive that was written or checked. It can be used as its path."""

    path: Path
    #: When it was made, by the workspace's clock.
    at: datetime
    #: The agent whose memory it holds; None for a whole workspace.
    agent: str | None
    #: Whether it needs a passphrase.
    sealed: bool
    #: How many files it holds, history included, and their bytes when unpacked.
    files: int
    size: int
    #: Known only when the backup is made.
    left_out: tuple[LeftOut, ...] = ()

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return f"{self.path} holds {_counted(self.files, self.size, self.left_out)}"


@attrs.frozen(kw_only=True)
class Migration:
    """A workspace that was copied to another backend, and read back from there."""

    #: How many files were copied, history included, and their bytes.
    files: int
    size: int
    left_out: tuple[LeftOut, ...] = ()

    def __str__(self) -> str:
        return f"Copied and verified {_counted(self.files, self.size, self.left_out)}"


def _counted(files: int, size: int, left_out: tuple[LeftOut, ...]) -> str:
    rest = f" {len(left_out):,} left out." if left_out else ""
    return f"{files:,} files, {size:,} bytes.{rest}"
