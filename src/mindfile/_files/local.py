"""Reading files and folders of the host's own disk, and bringing them into a workspace."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

import attrs

from .._core import state
from .._core.access import SHARE
from .._core.changes import Change
from .._core.draft import Draft
from .._core.scope import Scope
from .._errors import InvalidInputError, NotAllowedError, NotFoundError, UnreadableError
from .._format.checks import MAX_FILE_BYTES
from .._format.layout import checked_path, digest, is_hidden, locate, space_of_folder
from .._format.records import File
from .._text.names import folded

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


@attrs.frozen(kw_only=True)
class Synced:
    """What `files.sync` did, or in a dry run, would do."""

    added: tuple[str, ...]
    updated: tuple[str, ...]
    deleted: tuple[str, ...]
    unchanged: tuple[str, ...]
    #: What was left alone, with the reason.
    skipped: dict[str, str]
    diff: str = attrs.field(repr=False)
    #: The one change that undoes it all; None in a dry run.
    change: Change | None = attrs.field(repr=False)


def sync(
    scope: Scope, source: LocalPath, to: str, *, delete: bool, dry_run: bool, outside: bool
) -> Synced:
    scope.read(lambda reading: reading.refuse_agents("bring in files"))
    folder = checked_path(to)
    files, unread = read_folder(local_path(source))
    results: list[Synced] = []

    def build(draft: Draft) -> None:
        draft.from_outside = bool(outside)
        top = draft.resolve(f"{folder}/x.md", SHARE).rpartition("/")[0]
        skipped = dict(unread)
        brought = _bring(draft, folder, files, skipped)
        if delete:
            _delete_others(draft, top, brought, skipped)
        # Their source is the truth, so tidy leaves them alone. Hashes stand for their names.
        space = locate(f"{top}/x.md")[0]
        marks = state.load(draft, space, "synced")
        gone = {digest(space.name(path)) for path, (_, new) in draft.edits.items() if not new}
        marks |= {digest(space.name(path)): 1 for path in brought if draft.kind(path) == "topic"}
        state.save(draft, space, "synced", {key: 1 for key in marks if key not in gone})
        results.append(_result(draft, brought, skipped))

    change = None if dry_run else scope.change("sync", build)
    if dry_run:
        scope.preview(build)
    return attrs.evolve(results[-1], change=change)


def _bring(
    draft: Draft, folder: str, files: Mapping[str, File], skipped: dict[str, str]
) -> list[str]:
    paths: dict[str, str] = {}
    for name, file in files.items():
        try:
            path = draft.resolve(f"{folder}/{name}", SHARE)
            if folded(path) in paths:
                raise InvalidInputError("its name differs from another's only in case")
            draft.restore(path, file.data)
            paths[folded(path)] = path
        except (InvalidInputError, NotAllowedError, UnreadableError) as error:
            skipped[name] = str(error)
    return list(paths.values())


def _delete_others(draft: Draft, top: str, brought: list[str], skipped: dict[str, str]) -> None:
    # What could not be read at the source is still there, so its copy stays.
    kept = {folded(path) for path in (*brought, *(f"{top}/{name}" for name in skipped))}
    space = space_of_folder(top)
    assert space is not None
    for path in map(space.path, draft.readable(space)):
        parts = folded(path).split("/")
        is_kept = any("/".join(parts[: end + 1]) in kept for end in range(len(parts)))
        if path.startswith(top + "/") and not is_kept and not is_hidden(path):
            try:
                draft.delete(path)
            except (NotAllowedError, UnreadableError) as error:
                skipped[path[len(top) + 1 :]] = str(error)


def _result(draft: Draft, brought: list[str], skipped: dict[str, str]) -> Synced:
    edits = {draft.shown(path): sides for path, sides in draft.edits.items()}
    shown = (attrs.evolve(file, path=draft.shown(file.path)) for file in draft.proposed("").files)
    return Synced(
        added=tuple(path for path, (old, _) in edits.items() if not old),
        updated=tuple(path for path, (old, new) in edits.items() if old and new),
        deleted=tuple(path for path, (_, new) in edits.items() if not new),
        unchanged=tuple(draft.shown(path) for path in brought if path not in draft.edits),
        skipped=skipped,
        diff="".join(file.diff for file in shown),
        change=None,
    )
