"""What was pulled into a working folder, so that a push can tell the agent's edits."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import NamedTuple

from .._core.layout import checked_path
from .._core.records import to_json
from .._errors import MindfileError, StorageError, UnreadableError
from .._files.local import read_local

NAME = ".mindfile-pull.json"


class Pulled(NamedTuple):
    #: The workspace's version that `text` stands for; None if it stands for none.
    version: str | None
    text: str


class Manifest(NamedTuple):
    audience: str
    files: dict[str, Pulled]


def load(folder: Path) -> Manifest | None:
    try:
        stored = json.loads((folder / NAME).read_bytes())
        files = {
            checked_path(name): Pulled(version and str(version), text + "")
            for name, (version, text) in stored["files"].items()
        }
        return Manifest(str(stored["audience"]), files)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        MindfileError,
    ):
        raise UnreadableError(f"{folder / NAME} is damaged. Delete it and pull again.") from None


def save(folder: Path, manifest: Manifest) -> None:
    write(folder, NAME, to_json(manifest._asdict()))


def place(folder: Path, name: str) -> Path:
    """The agent controls the folder, so a link in it must not lead the host elsewhere."""
    if Path(os.path.realpath(folder / name)) != Path(os.path.realpath(folder), name):
        raise UnreadableError(f"{folder / name} is a link, or under one. Remove the link.")
    return folder / name


def local_text(folder: Path, name: str) -> str | None:
    return read_local(folder / name).text if place(folder, name).exists() else None


def write(folder: Path, name: str, data: bytes | None) -> None:
    path = place(folder, name)
    staged = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        if data is None:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        staged.write_bytes(data)
        staged.replace(path)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from error
