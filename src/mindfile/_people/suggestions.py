"""What an agent may only suggest: a note about the person, or a change to its own settings.

`ABOUT.md` is read by all of a person's agents, so only the person writes it. An agent's suggestion
waits as a proposal. If the person rejects it, a hash of it is kept in the file `dismissed`, and no
agent can suggest it again.
"""

from __future__ import annotations

import builtins
import re
from collections.abc import Callable

import attrs

from .._core.access import WRITE, Access
from .._core.changes import Change
from .._core.draft import Draft
from .._core.note_edits import hiding
from .._core.policy import propose, refuse_secrets
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import LimitError, NotAllowedError
from .._format.checks import MAX_TITLE_BYTES, checked_text
from .._format.identity import new_id
from .._format.layout import ABOUT, SHARED, Space, digest, space_of_folder
from .._format.settings import PROPOSABLE, checked_layer
from .._memory.notes import Note, describe, find_note, placed_notes
from .._memory.pending import Proposal, homes_folder, pending_in
from .._memory.remember import note_text
from .._memory.sources import sources_in_turn
from .._text.blocks import notes_in, parse, squeezed
from .._text.editing import as_item, remove_blocks
from .._text.insert import add_note
from ..storage import Append

MAX_SUGGESTION_CHARS = 500
MAX_SUGGESTIONS = 20


class About:
    """A person's `ABOUT.md`, which every agent gets in that person's private turns."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def list(self) -> builtins.list[Note]:
        """The notes that are kept."""

        def look(reading: Reading) -> list[Note]:
            reading.audit("read", path := _path(reading, reading.own))
            return describe(reading, placed_notes(reading, path))

        return self._scope.read(look)

    def suggestions(self) -> builtins.list[Proposal]:
        """The notes that wait, oldest first. Accept one to keep it, or reject it to dismiss it."""

        def look(reading: Reading) -> list[Proposal]:
            reading.audit("list", proposals=True)
            return _suggestions(reading, reading.own)

        return self._scope.read(look)

    def add(self, text: str) -> Change:
        """Keep a note in the person's own words, even one that was dismissed before."""
        words = note_text(text, None)

        def build(draft: Draft) -> None:
            for one in _suggestions(draft, draft.own):
                if _gist(one.text or "") == _gist(words):
                    draft.keep(one._space, one._deletion)
            keep(draft, draft.own, words)

        return self._scope.change("add a note about the person", build)

    def remove(self, note: str | Note) -> Change:
        """Remove the note that has this whole text or id. No agent can suggest it again."""

        def build(draft: Draft) -> None:
            path = _path(draft, draft.own)
            wanted = note.id if isinstance(note, Note) else note
            blocks = [found.block for found in find_note(draft, wanted, [path])]
            draft.write(path, remove_blocks(draft.text(path), blocks))
            dismiss(draft, draft.own, blocks[0].text)
            _hide_sources(draft, blocks[0].key)
            draft.summary = f"Removed 1 note from {draft.shown(path)}."

        return self._scope.change("remove a note about the person", build)


def _hide_sources(draft: Draft, key: str) -> None:
    """Hide the sentences that a note was suggested from, in the person's memory with any agent."""
    folder = "agents" if draft.own == SHARED else f"{draft.own.root}/agents"
    for name in draft.children(folder):
        space = space_of_folder(f"{folder}/{name[:-1]}")
        if space and (citations := draft.sources(space).of(key)):
            draft.parts[space].retracted |= hiding(draft, space, new_id(), citations)


def suggest(scope: Scope, text: str) -> Change:
    """Propose a note for `ABOUT.md`, unless it is kept, dismissed or waiting already."""
    words = note_text(text, None)
    if len(words) > MAX_SUGGESTION_CHARS:
        raise LimitError(f"The note is over {MAX_SUGGESTION_CHARS} characters. Shorten it.")
    return _proposing(scope, "suggest", lambda draft: _suggest(draft, words))


def _proposing(scope: Scope, reason: str, build: Callable[[Draft], str | None]) -> Change:
    """Commit what `build` proposes. It returns the proposal's id, or None if it made none."""
    change, id_ = scope.change_with_result(reason, build)
    return attrs.evolve(change, id=id_, status="proposed") if id_ else change


def keep(draft: Draft, space: Space, words: str) -> None:
    """Add a note to the `ABOUT.md` in this space, unless that has it already."""
    draft.require(path := _path(draft, space), WRITE)
    if _is_kept(draft, space, words):
        draft.summary = f"Already in {draft.shown(path)}, so not added again."
    else:
        draft.write(path, add_note(draft.text(path), words))
        draft.summary = f"Saved in {draft.shown(path)}."


def dismiss(draft: Draft, space: Space, words: str) -> None:
    """Keep a note from being suggested again. Only its hash is stored, since it may be private."""
    if not _is_dismissed(draft, space, words):
        draft.keep(space, Append(space.data("dismissed"), _gist(words).encode() + b"\n"))


def _suggest(draft: Draft, words: str) -> str | None:
    draft.allow("suggest")
    assert isinstance(draft.access, Access)
    if (space := draft.access.about) is None:
        raise NotAllowedError("Notes about a person can be suggested only in their private turn.")
    if draft.settings.guard_secrets:
        refuse_secrets(words)
    draft.lock(space)  # Under this lock, all of the person's agents share one limit.
    waiting = _suggestions(draft, space)
    if _is_kept(draft, space, words):
        draft.summary = "The person already keeps this note."
    elif _is_dismissed(draft, space, words):
        draft.summary = "The person has dismissed this note. Do not suggest it again."
    elif any(_gist(one.text or "") == _gist(words) for one in waiting):
        draft.summary = "This note already waits for the person."
    elif len(waiting) >= MAX_SUGGESTIONS:
        raise LimitError(
            f"{MAX_SUGGESTIONS} suggestions are waiting. Ask the person to review them first."
        )
    else:
        why = "only the person decides what is kept about them"
        id_ = propose(draft, draft.own, "note", reason="suggest", why=why, text=words)
        note = parse(as_item(words))[0]
        if not draft.is_outside and (cited := sources_in_turn(draft, note)):
            draft.parts[draft.own].cited |= {citation.line() for citation in cited}
        draft.audit("propose", _path(draft, space), id=id_)
        draft.summary = "Suggested. It is not saved unless the person keeps it."
        return id_
    return None


def _suggestions(reading: Reading, space: Space) -> list[Proposal]:
    """Return what any agent has suggested for the person whose space this is, and is not kept."""
    notes = (one for one in pending_in(reading, homes_folder(space)) if one.kind == "note")
    return [one for one in notes if not _is_kept(reading, space, one.text or "")]


def _path(reading: Reading, space: Space) -> str:
    return reading.actual(space.path(ABOUT))


def _is_kept(reading: Reading, space: Space, words: str) -> bool:
    kept = notes_in(reading.text(_path(reading, space)))
    return _gist(words) in {_gist(note.text) for note in kept}


def _is_dismissed(reading: Reading, space: Space, words: str) -> bool:
    return _gist(words).encode() in (reading.view.read(space.data("dismissed")) or b"")


def _gist(words: str) -> str:
    """Return a hash that is the same for notes which differ only in case, spacing or end mark."""
    text = squeezed(parse(as_item(words))[0].text).casefold()
    return digest(re.sub(r"[.!。] ?\Z", "", text))


def propose_setting(scope: Scope, name: str, value: object, reason: str) -> Change:
    """Propose a new value for a setting of the agent's. Only the owner can accept it."""
    checked_text(reason, "The reason", MAX_TITLE_BYTES, may_be_blank=True)
    return _proposing(scope, "propose setting", lambda d: _propose(d, name, value, reason))


def _propose(draft: Draft, name: str, value: object, reason: str) -> str | None:
    draft.allow("suggest")
    assert draft.audience and isinstance(draft.access, Access)
    if draft.own != draft.access.home:
        raise NotAllowedError("A setting can be proposed only in the owner's turn.")
    checked_layer({proposable(name): value}, "the proposal")
    if draft.settings.guard_secrets:
        refuse_secrets(reason)
    old = getattr(draft.settings, name)
    if old == value:
        draft.summary = f"Nothing to propose: {name} is already so."
        return None
    draft.summary = "Proposed. Nothing changes unless the owner accepts it."
    for one in pending_in(draft, draft.own.root):
        if (one.setting, one.old_value, one.value) == (name, old, value):
            return one.id
    content = {"agent": draft.audience.agent, "setting": name, "old_value": old, "value": value}
    why = "only the owner changes settings"
    id_ = propose(draft, draft.own, "setting", reason=reason, why=why, **content)
    draft.audit("propose", id=id_, settings=[name])
    return id_


def proposable(name: object) -> str:
    """Return the name of a setting, or raise if an agent may not propose that one."""
    if name not in PROPOSABLE:
        raise NotAllowedError(
            f"{name!r:.40} is not a setting that an agent may propose. "
            f"Those are {', '.join(PROPOSABLE)}."
        )
    return str(name)
