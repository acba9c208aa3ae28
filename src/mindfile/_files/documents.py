"""Finding and reading files, in a workspace and on the host's own disk.

A file that is read comes with a version, which is a hash of its bytes. A caller passes that back
when it overwrites the file, and `check_version` refuses the write if someone else was quicker.

These are plain functions over a reading or a draft, so that topics, the wiki and working folders
can use them inside changes of their own. `files` builds the public class on them.
"""

from __future__ import annotations

import os
from datetime import UTC, datetime
from pathlib import Path

import attrs

from .._core.draft import Draft
from .._core.reading import Reading
from .._errors import ConflictError, NotAllowedError, NotFoundError, UnreadableError
from .._format.checks import MAX_FILE_BYTES, MAX_PATH_BYTES, checked_text
from .._format.layout import CONVERSATIONS, ROOT, FileKind, Space
from .._format.records import File
from .._text.names import matches
from ..storage import Stat

#: The version of a soul that is not saved yet.
UNSAVED = "0"
LocalPath = str | os.PathLike[str]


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


def check_version(draft: Draft, path: str, version: str | None, *, required: bool = False) -> None:
    """Raise ConflictError unless the file is at this version.

    No version at all is fine, unless it is `required` and the file exists.
    """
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
    """Refuse to replace or delete a file if that would destroy notes the agent cannot see."""
    if draft.disclose.withheld_keys(path) and draft.disclose.peek(path).withheld:
        raise NotAllowedError(
            f"{draft.shown(path)} holds notes that are withheld from this agent, so it cannot be "
            "replaced or deleted as a whole. Edit a part of it instead.",
            path,
        )


def list_files(reading: Reading, glob: str, limit: int | None = None) -> tuple[list[FileInfo], int]:
    """Return the newest files that match, and how many more there are."""
    found = find(reading, glob)
    named = reading.disclose.names(list(found), scanned=len(found))
    files = [_file_info(reading, path, found[path]) for path in named[:limit]]
    return files, len(named) - len(files)


def _file_info(reading: Reading, path: str, stat: Stat) -> FileInfo:
    try:
        modified = datetime.fromtimestamp(stat.modified_ns / 1e9, reading.now.tzinfo)
    except (OverflowError, ValueError, OSError):
        modified = datetime.fromtimestamp(0, UTC)
    return FileInfo(reading.shown(path), reading.kind(path), stat.size, modified, stat.problem)


def find(reading: Reading, glob: str) -> dict[str, Stat]:
    """Return the layout paths that match a glob, newest first.

    On a handle, a glob leaves the audience's own space only if it starts with `@/`. A folder that
    cannot be listed is returned too if it might hold a match, so that the caller can say so.
    """
    glob = checked_text(glob, "The glob", MAX_PATH_BYTES).removeprefix("./")
    if glob.startswith("/") or ".." in glob.split("/"):
        raise NotAllowedError(f"The glob {glob!r} is not allowed. Give one such as memory/*.md.")
    is_host = reading.audience is None
    in_layout = is_host or glob.startswith("@/")
    pattern = glob.removeprefix("@/") or "**"
    found = {}
    for space in reading.spaces():
        if in_layout and not _may_be_inside(pattern, space.root):
            continue
        if not in_layout and space.kind != "home" and space != reading.own:
            continue
        for name, stat in _files_of(reading, space).items():
            path = space.path(name)
            shown = path if in_layout else reading.shown(path)
            is_hidden = name.rpartition("/")[2].startswith(".") or shown.startswith("@/")
            is_closed = stat.problem and "." not in name and _may_be_inside(pattern, shown)
            if not is_hidden and (pattern == "**" or is_closed or matches(pattern, shown)):
                found[path] = stat
    return dict(sorted(found.items(), key=lambda item: (-item[1].modified_ns, item[0])))


def _files_of(reading: Reading, space: Space) -> dict[str, Stat]:
    """Return the files of a space by their names. The host gets the transcripts too.

    Another space that cannot be read is listed as a folder with a problem.
    """
    stats: dict[str, Stat] = {}
    folder = ""
    try:
        if found := reading.readable(space):
            reading.labels(space)  # without them, none of its files may be named
        stats |= found
        if reading.audience is None and space.is_memory:
            folder = CONVERSATIONS
            transcripts = reading.view.list(space.path(CONVERSATIONS))
            stats |= {f"{CONVERSATIONS}/{name}": stat for name, stat in transcripts.items()}
    except UnreadableError as error:
        if space in (ROOT, reading.access.own):
            raise
        stats[folder] = Stat(0, 0, None, getattr(error.__cause__, "strerror", None) or str(error))
    return stats


def _may_be_inside(pattern: str, folder: str) -> bool:
    """Return False if the glob's first folders show that nothing in this folder can match."""
    for wanted, name in zip(pattern.split("/")[:-1], folder.split("/"), strict=False):
        if set(wanted) & set("*?["):
            break
        if wanted.lower() != name.lower():
            return False
    return True


def read_local(path: Path) -> File:
    """Read a text file of at most 4 MiB from the host's disk."""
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
    """Return the text files under a folder by path, and why others were skipped.

    Links are not followed, and names that start with a dot are passed over in silence.
    """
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
