"""Reading files and folders of the host's own disk, outside any workspace."""

from __future__ import annotations

import os
from pathlib import Path

from .._core.limits import MAX_FILE_BYTES
from .._core.records import File
from .._errors import InvalidInputError, NotFoundError, UnreadableError

LocalPath = str | os.PathLike[str]


def local_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise InvalidInputError(f"{value!r:.80} is not a path on this machine.")
    return Path(os.path.expanduser(os.fsdecode(value)))


def read_local(path: Path) -> File:
    try:
        if not path.is_file():
            raise NotFoundError(f"There is no file at {path}. Check the path.")
        with path.open("rb") as opened:
            data = opened.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UnreadableError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_FILE_BYTES:
        raise UnreadableError(f"Cannot read {path}: it is over 4 MiB. Split it.")
    if file := File.of(data):
        return file
    raise UnreadableError(f"Cannot read {path}: it is not text.")


def read_folder(top: Path, suffix: str = "") -> tuple[dict[str, File], dict[str, str]]:
    """The text files by their path from `top`, and why others were skipped. No dot files."""
    files, skipped = {}, {}

    def unlisted(error: OSError) -> None:
        if Path(error.filename) == top:
            raise NotFoundError(f"Cannot list the folder {top}: {error.strerror}.") from error
        skipped[Path(error.filename).relative_to(top).as_posix()] = str(error.strerror)

    for folder, folders, names in os.walk(top, onerror=unlisted):
        folders[:] = sorted(name for name in folders if name[0] != ".")
        for name in sorted(name for name in names + folders if name[0] != "."):
            path = Path(folder, name)
            relative = path.relative_to(top).as_posix()
            if path.is_symlink():
                skipped[relative] = "it is a link"
            elif name in names and name.lower().endswith(suffix):
                try:
                    files[relative] = read_local(path)
                except (UnreadableError, NotFoundError) as error:
                    skipped[relative] = str(error)
    return files, skipped
