"""A file as a caller reads it, and the version check that guards writing it back."""

from __future__ import annotations

from datetime import UTC, datetime

import attrs

from .._core.draft import Draft
from .._core.giving import give, visible
from .._core.layout import FileKind
from .._core.reading import Reading
from .._errors import ConflictError, NotAllowedError
from ..storage import Stat

#: The version of a soul that is not saved yet.
UNSAVED = "0"


@attrs.frozen
class Document:
    """A file's text, with LF line ends however it is saved."""

    path: str
    text: str = attrs.field(repr=False)
    #: A hash of the bytes. Pass it back to overwrite the file.
    version: str
    encoding: str = "utf-8"
    #: Whether the encoding is a guess, the file being neither UTF-8 nor marked.
    guessed: bool = False
    #: Whether any of the text came from outside.
    outside: bool = False
    #: How many notes from outside the setting `withhold_outside` left out.
    withheld: int = 0


@attrs.frozen
class FileInfo:
    """A file in a listing."""

    path: str
    kind: FileKind
    size: int
    modified: datetime
    #: Why it cannot be read, where that shows without opening it.
    problem: str | None = None


def read_document(reading: Reading, path: str, instructions: str | None = None) -> Document:
    reading.allow("read")
    reading.audit("read", path)
    if instructions is not None and is_unsaved_soul(reading, path):
        return Document(reading.shown(path), instructions, UNSAVED)
    file = reading.existing(path)
    text, outside, withheld = give(reading, path)
    _, encoding, guessed = file.raw
    return Document(reading.shown(path), text, file.version, encoding, guessed, outside, withheld)


def is_unsaved_soul(reading: Reading, path: str) -> bool:
    is_own = not reading.shown(path).startswith("@/")
    return is_own and reading.kind(path) == "soul" and reading.file(path) is None


def check_version(draft: Draft, path: str, version: str | None, *, required: bool = False) -> None:
    """With `required`, an existing file must be named by its version."""
    file, shown = draft.file(path), draft.shown(path)
    current = file.version if file else None
    if version is None and not (required and file):
        return
    if str(version) == (current or UNSAVED):
        return
    if current is None:
        problem = f"no longer exists. To make it anew, give no version. {draft.suggestion(path)}"
    elif version is None:
        problem = f"exists, at version {current}. Read it, then write with that version."
    else:
        problem = f"has changed and is now at version {current}. Read it again, then retry."
    raise ConflictError(f"{shown} {problem}", shown, current)


def check_nothing_withheld(draft: Draft, path: str) -> None:
    if draft.withholds and visible(draft, path).withheld:
        raise NotAllowedError(
            f"{draft.shown(path)} holds notes that are withheld from this agent, so it cannot be "
            "replaced or deleted as a whole. Edit a part of it instead.",
            path,
        )


def file_info(reading: Reading, path: str, stat: Stat) -> FileInfo:
    try:
        modified = datetime.fromtimestamp(stat.modified_ns / 1e9, reading.now.tzinfo)
    except (OverflowError, ValueError, OSError):
        modified = datetime.fromtimestamp(0, UTC)
    return FileInfo(reading.shown(path), reading.kind(path), stat.size, modified, stat.problem)
