"""`ws.proposals`, `memory.proposals` and `person.proposals`, and applying an accepted change."""

from __future__ import annotations

import builtins
from typing import Literal

import attrs

from .._core.changes import Change, ProposedFile
from .._core.draft import Draft
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.withdrawn import hide_repeats_since
from .._errors import (
    ConflictError,
    InvalidInputError,
    NotAllowedError,
    NotFoundError,
    UnreadableError,
)
from .._forget.provenance import ACCEPTED
from .._format.checks import checked_id
from .._format.labels import name_label
from .._format.layout import Space, is_markdown, locate
from .._format.settings import Settings
from .._memory.budget import measure
from .._memory.remember import overflow_with_room
from .._memory.topic_names import overflow_paths
from .._public import public
from .._text import diffs
from .._text.blocks import parse
from .._text.insert import NewNote, insert_notes
from .._text.merge import PlacedKey, additions, held_keys, merge_strictly, outline
from ..storage import Put
from . import suggestions
from .pending import Pending, Proposal, about_space, holds_outside, may_decide, seen
from .suggestions import apply_setting


@public
class Proposals:
    """What waits for a person: agents' writes, suggested notes and settings.

    The workspace has all, a handle its audience's, and a person those of their own turns and
    channels. Deciding takes the right to write the target, and no agent has it.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def list(
        self,
        *,
        kind: Literal["change", "note", "setting"] | None = None,
        turn: str | None = None,
    ) -> builtins.list[Proposal]:
        """Those that wait, oldest first: all, or those of one kind or turn."""
        if kind not in (None, "change", "note", "setting"):
            raise InvalidInputError(f"kind must be change, note or setting, not {kind!r:.40}.")

        def look(reading: Reading) -> list[Proposal]:
            reading.allow("list")
            found = [one.proposal for one in seen(reading)]
            wanted = (p for p in found if kind in (None, p.kind) and turn in (None, p.turn))
            reading.audit("list", proposals=True, scanned=len(found))
            return [proposal for proposal in wanted if _give(reading, proposal)]

        return self._scope.read(look)

    def get(self, id: str) -> Proposal:
        """The proposal with this id, which is also that of the `Change` that came to wait."""

        def look(reading: Reading) -> Proposal:
            proposal = _find(reading, id).proposal
            if not _give(reading, proposal):
                raise NotAllowedError("The proposal holds content from outside, which is withheld.")
            reading.audit("read", id=proposal.id)
            return proposal

        return self._scope.read(look)

    def diff(self, id: str | Proposal) -> str:
        """What accepting would do, as a unified diff."""
        return self.get(_id(id)).diff

    def accept(self, id: str | Proposal, *, merge: bool = False, trust: bool = False) -> Change:
        """Do what is proposed, as one change by whoever accepts.

        If the target has changed since, it raises ConflictError and the proposal still waits;
        `merge` keeps both where they do not overlap. Other accepted proposals are merged without
        asking. Notes from outside keep their label, unless `trust` is given or they go to
        `SOUL.md` or `ABOUT.md`.
        """
        scope, kind = self._deciding(id)

        def build(draft: Draft) -> None:
            proposal, space, *_ = _take(draft, id, "accepted")
            if proposal.problem:
                raise UnreadableError(proposal.problem)
            if proposal.kind == "setting":
                apply_setting(draft, proposal, merge=merge)
            elif proposal.text is not None:
                suggestions.keep(draft, about_space(space), proposal.text)
                finish(draft, proposal, trust=True)
            elif proposal._operations:
                from .._tidy.waiting import accept  # slow to import, and seldom needed

                accept(draft, space, proposal._operations, trust=trust)
            else:
                apply_change(draft, proposal, merge=merge, trust=trust)
                if proposal._retracted:
                    _retract(draft, space, proposal)

        change = scope.change(ACCEPTED, build)
        return attrs.evolve(change, status="applied") if kind == "setting" else change

    def reject(self, id: str | Proposal) -> None:
        """Drop a proposal. A note about a person, or what tidy wanted, is not proposed again."""

        def build(draft: Draft) -> None:
            proposal, space, *_ = _take(draft, id, "rejected")
            if proposal.text is not None:
                suggestions.dismiss(draft, about_space(space), proposal.text)
            elif proposal._operations:
                from .._tidy.waiting import dismiss

                dismiss(draft, space, proposal._operations)

        self._deciding(id)[0].change("reject proposal", build)

    def _deciding(self, id_: str | Proposal) -> tuple[Scope, str]:
        """On a handle the host decides a note for its person, who alone may write ABOUT.md."""

        def look(reading: Reading) -> str:
            reading.refuse_agents("decide a proposal")
            return _find(reading, id_).proposal.kind

        scope = self._scope
        kind = scope.read(look)
        if kind == "note" and scope.audience:
            return Scope(scope.store, scope.audience._replace(agent=None), scope.actor), kind
        return scope, kind


def _id(id_: str | Proposal) -> str:
    return id_.id if isinstance(id_, Proposal) else checked_id(id_, "proposal")


def _find(reading: Reading, id_: str | Proposal) -> Pending:
    for one in seen(reading, _id(id_)):
        return one
    raise NotFoundError(
        f"No proposal with the id {_id(id_)!r:.60} waits here. It may have been decided already."
    )


def _give(reading: Reading, proposal: Proposal) -> bool:
    reading.allow("read")
    return reading.disclose.admit(reading.actor.is_agent and holds_outside(reading, proposal))


def _take(draft: Draft, id_: str | Proposal, decision: str) -> Pending:
    """Remove a proposal, in the same commit as whatever is done about it."""
    found = _find(draft, id_)
    if not may_decide(draft, found.proposal):
        raise NotAllowedError(
            "Only someone who may write its target can decide this proposal. Use their handle, "
            "or ws.proposals."
        )
    draft.keep(found.space, Put(found.path, None, found.data))
    draft.audit("write", proposal=found.proposal.id, decision=decision)
    return found


def apply_change(draft: Draft, proposal: Proposal, *, merge: bool, trust: bool) -> None:
    for file in proposal.files:
        path = draft.actual(file.path)
        text = _text_to_save(draft, proposal, path, file, merge)
        if text is None:
            draft.delete(path)
        elif notes := _without_room(draft, proposal, path, file, text):
            _overflow(draft, locate(path)[0], notes)
        else:
            draft.write(path, text)
    finish(draft, proposal, trust=trust)


def _retract(draft: Draft, space: Space, proposal: Proposal) -> None:
    draft.follows_edits = False
    draft.retracted[space].update(proposal._retracted)
    draft.unretracted[space].update(proposal._unretracted)
    hide_repeats_since(draft, space, proposal._retracted)
    if not draft.edits:
        draft.summary = "Accepted. What stated it is hidden."


def finish(draft: Draft, proposal: Proposal, *, trust: bool) -> None:
    """Settle the labels of what the draft adds, and say what was done."""
    notices = []
    if draft.overflowed:
        notices.append("The briefing is full, so it is kept where recall finds it.")
    for path, (old, new) in draft.edits.items():
        space, name = locate(path)
        if new is None:
            continue
        # A labelled note never reaches the context, and these two files serve nothing else.
        if trust or draft.kind(path) in ("soul", "about"):
            had = {block.key for block in parse(old.text if old else "")}
            draft.trust(path, {block.key for block in parse(new.text)} - had)
            draft.unlabel(space, [] if old else [name_label(name)])
        elif proposal.outside and not draft.from_outside:
            draft.from_outside = True
            notices.append("What it adds is labelled as from outside.")
        meter = measure(new.text, _settings(draft, proposal, space))
        if draft.kind(path) in ("briefing", "about") and meter.over:
            notices.append(f"{draft.shown(path)} now has {meter}. Shorten it.")
    names = ", ".join(draft.shown(path) for path in list(draft.edits)[:5])
    done = f"Accepted in {names}." if names else "Accepted. It was already so."
    draft.summary = " ".join([done, *notices])


def _settings(draft: Draft, proposal: Proposal, space: Space) -> Settings:
    """A channel has no settings of its own, so its budget is that of the agent that writes."""
    if space.kind == "channel":
        return draft.config.settings.of_agent(proposal.by.removeprefix("agent:"))
    return draft.config.settings.of_space(space)


def _without_room(
    draft: Draft, proposal: Proposal, path: str, file: ProposedFile, text: str
) -> list[tuple[PlacedKey, NewNote]]:
    """The remembered notes that had room in the briefing when proposed, and have none now."""
    if draft.kind(path) != "briefing" or text == draft.text(path):
        return []
    is_over = measure(text, _settings(draft, proposal, locate(path)[0])).over
    return _remembered(proposal, file) if is_over else []


def _overflow(draft: Draft, space: Space, notes: list[tuple[PlacedKey, NewNote]]) -> None:
    """Each note goes under its nearest heading alone, as `remember` would have put it there."""
    draft.overflowed = True
    held = held_keys(map(draft.text, overflow_paths(draft, space)))
    for (trail, key), note in notes:
        if (trail[-1:], key) not in held:
            path = overflow_with_room(draft, space)
            moved = NewNote(note.source, note.trail[-1:], note.lead)
            draft.write(path, insert_notes(draft.text(path), [moved]))


def _text_to_save(
    draft: Draft, proposal: Proposal, path: str, file: ProposedFile, merge: bool
) -> str | None:
    current = draft.file(path)
    text, version = (current.text, current.version) if current else (None, None)
    if text in (file.before, file.after):
        return file.after
    merged = None if text is None else _merged(draft, proposal, path, file, text)
    if merged is not None and (
        merge or _only_accepted_since(draft, path, file.before, proposal.id)
    ):
        return merged
    advice = (
        "The two cannot be merged: edit the file yourself, and reject the proposal."
        if merged is None
        else "Pass merge=True to keep both."
    )
    shown = draft.shown(path)
    problem = f"{shown} has changed since the proposal, which still waits."
    raise ConflictError(f"{problem} {advice}", shown, version)


def _merged(
    draft: Draft, proposal: Proposal, path: str, file: ProposedFile, text: str
) -> str | None:
    if file.after is None:
        return None
    if notes := _remembered(proposal, file):
        held = held_keys([text])
        return insert_notes(text, (note for key, note in notes if key not in held))
    if file.before is None and draft.kind(path) not in ("briefing", "topic", "log"):
        return None  # two new files of one name are not two lists of notes
    merge = merge_strictly if is_markdown(path) else diffs.merge
    return merge(file.before or "", file.after, text)


def _remembered(proposal: Proposal, file: ProposedFile) -> list[tuple[PlacedKey, NewNote]]:
    """The notes that a `remember` adds to this file, unless it replaces one there."""
    before, after = file.before or "", file.after or ""
    if proposal.reason != "remember" or additions(after, before):
        return []
    had = {key for key, _ in outline(before)}
    return [(key, note) for key, note in outline(after) if key not in had]


def _only_accepted_since(draft: Draft, path: str, before: str | None, id_: str) -> bool:
    """Whether accepted proposals alone lead from `before` to the file as it is now."""
    space, name = locate(path)
    version: str | None = draft.existing(path).version
    for record, file in draft.history(space).of_file(name):
        if record.reason != ACCEPTED or file.after != version or record.id < id_:
            return False
        version = file.before
        if version is None:
            return before is None
        if (earlier := draft.earlier(path, version)) and earlier.text == before:
            return True
    return False
