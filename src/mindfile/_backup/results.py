"""What a backup and a migration report."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

import attrs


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
