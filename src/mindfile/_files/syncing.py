"""Bringing a folder of the host's disk into a workspace."""

from __future__ import annotations

from collections.abc import Mapping

import attrs

from .._core.access import SHARE
from .._core.changes import Change
from .._core.draft import Draft
from .._core.hand_edits import is_hidden
from .._core.layout import checked_path, locate
from .._core.records import File
from .._core.scope import Scope
from .._errors import InvalidInputError, NotAllowedError, UnreadableError
from .._text.names import folded
from .local import LocalPath, local_path, read_folder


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
    space = locate(f"{top}/x.md")[0]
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
