"""Saving what an agent edited in its working folder, as its own writes."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import attrs

from .._core.access import SHARE
from .._core.changes import Change
from .._core.draft import Draft
from .._core.layout import RULES
from .._core.scope import Scope
from .._errors import InvalidInputError, NotFoundError, Refused, UnreadableError
from .._files.documents import UNSAVED
from .._files.local import read_folder
from .._text.blocks import parse
from .._text.diffs import merge, terminated
from .._text.editing import add_source
from . import manifest
from .manifest import Pulled
from .pulling import audience_of


@attrs.frozen(kw_only=True)
class Pushed:
    """What `memory.push` did."""

    #: What `journal.undo` takes to undo all of it.
    id: str
    #: One for each edited file, applied or proposed.
    changes: tuple[Change, ...]
    #: The files that someone had saved meanwhile, to which only the new notes were added.
    appended: tuple[str, ...]
    #: The files that were not saved, with the reason.
    refused: dict[str, str]


def push(scope: Scope, folder: Path) -> Pushed:
    """`scope` acts as the agent, in a turn."""
    assert scope.actor.turn
    scope.store.check_writable()
    last = manifest.load(folder)
    if last is None:
        raise NotFoundError(f"Nothing was pulled into {folder}. Pull first.")
    if last.audience != audience_of(scope):
        raise InvalidInputError(
            f"{folder} was pulled for another agent or audience. Push it there."
        )
    has_topics = (folder / "memory").is_dir() and not (folder / "memory").is_symlink()
    found, skipped = read_folder(folder / "memory", ".md") if has_topics else ({}, {})
    refused = {f"memory/{name}": why for name, why in skipped.items()}
    changes, appended = [], set[str]()
    for name in dict.fromkeys([*last.files, *(f"memory/{name}" for name in found)]):
        base = last.files.get(name, Pulled(UNSAVED, ""))
        try:
            text = manifest.local_text(folder, name)
            if text == base.text or (text is None and not name.startswith("memory/")):
                continue
            change = scope.change("push", partial(_save, name, base, text, appended))
        except (Refused, InvalidInputError, UnreadableError) as error:
            refused[name] = str(error)
            continue
        changes += [change] if change.status != "unchanged" else []
        if text is None:
            last.files.pop(name, None)
        else:
            is_same = change.changed and name not in appended and change.files
            last.files[name] = Pulled(change.files[0].version if is_same else None, text)
        manifest.save(folder, last)
    return Pushed(
        id=scope.actor.turn,
        changes=tuple(changes),
        appended=tuple(sorted(appended)),
        refused=refused,
    )


def _save(name: str, base: Pulled, text: str | None, appended: set[str], draft: Draft) -> None:
    path = draft.resolve(f"@/{RULES}" if name == RULES else name, SHARE)
    file, merged = draft.file(path), None
    if base.version == (file.version if file else UNSAVED):
        is_whole = file is None or file.text == base.text
        if is_whole and text is None:
            draft.delete(path)
            return
        # Notes from outside were left out of the pull, and must outlast the push.
        merged = text if is_whole else merge(base.text, text or "", draft.text(path))
    appended.discard(name)
    if merged is None:
        appended.add(name)
        merged = _with_new_blocks(draft.text(path), base.text, text or "")
    if file or merged:
        draft.write(path, merged)


def _with_new_blocks(current: str, base: str, edited: str) -> str:
    known = {block.key for text in (current, base) for block in parse(text)}
    for block in parse(edited):
        if block.key not in known and block.kind != "frontmatter":
            current = add_source(current, terminated(block.source))
    return current
