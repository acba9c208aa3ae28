"""The four kinds of proposal, and withdrawing one that can no longer apply.

A proposal is out of date when its note has been reworded or archived, or when someone has done the
same thing meanwhile. No kind has rules of its own for that. The proposal is accepted in a draft
that is thrown away, and it is out of date if that fails with a conflict or changes nothing. Lists
leave it out at once, and the next `review()`, `proposals.list()` or `maintain()`
deletes it.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import attrs

from .._core.access import SHARE
from .._core.changes import Change, ProposedFile
from .._core.draft import Draft
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.state import configure
from .._core.withdrawn import hide_repeats_since
from .._errors import ConflictError, MindfileError, NotAllowedError, UnreadableError
from .._forget.provenance import ACCEPTED
from .._format.checks import DAMAGE
from .._format.identity import OWNER, Actor
from .._format.layout import Space
from .._text.blocks import notes_in
from ..storage import Put
from . import suggestions
from .file_edits import edit_file, finish
from .pending import Pending, about_space, find, pending_in, seen
from .waiting import Shown, Waiting, in_quotes


class Proposed(Waiting):
    """A proposal of any kind. By itself it stands for one whose file is damaged."""

    reasons = (ACCEPTED, "reject proposal")
    if_rejected = "Rejecting drops the proposal, and leaves the memory as it is."

    def __init__(self, pending: Pending) -> None:
        self.pending, self.proposal, self.space = pending, pending.proposal, pending.space
        self.id, self.paths = self.proposal.id, self.proposal.paths
        self.impossible = "approve" if self.proposal.problem else None

    def action(self, shown: Shown) -> str:
        return str(self.proposal)

    def diff(self, shown: Shown) -> str:
        return self.proposal.diff

    def take(self, draft: Draft, decision: str) -> Waiting:
        found = kind_of(find(draft, self.id))
        if draft.audience and not found.may_decide(draft):
            raise NotAllowedError(
                "Only someone who may write its target can decide this proposal. Use their handle, "
                "or ws.proposals."
            )
        found.delete(draft, decision)
        return found

    def delete(self, draft: Draft, decision: str) -> None:
        draft.keep(self.space, Put(self.pending.path, None, self.pending.data))
        draft.audit("write", proposal=self.id, decision=decision)

    def may_decide(self, reading: Reading) -> bool:
        return all(reading.access.right(path) >= SHARE for path in self.paths)

    def accept(self, draft: Draft, *, merge: bool, trust: bool) -> None:
        raise UnreadableError(str(self.proposal))

    def reject(self, draft: Draft) -> None:
        """Most kinds leave no trace."""

    def would_change(self, trial: Draft) -> bool:
        """Accept it in a draft that is thrown away, and return whether that changes anything."""
        self.accept(trial, merge=True, trust=True)
        return bool(trial.edits)


class FileEdit(Proposed):
    """An agent's write or forget, with each file as it was then and as it would be."""

    def action(self, shown: Shown) -> str:
        steps = [_edit_in_words(file, shown(file.path)) for file in self.proposal.files]
        if self.proposal.hides:
            steps.append(f"no longer recall {in_quotes(self.proposal.hides)}")
        sentence = ", and ".join(steps) or "hide what stated a fact"
        return f"{sentence[0].upper()}{sentence[1:]}."

    def accept(self, draft: Draft, *, merge: bool, trust: bool) -> None:
        proposal = self.proposal
        for file in proposal.files:
            edit_file(draft, proposal, file, merge=merge)
        finish(draft, proposal, trust=trust)
        if proposal._retracted:
            draft.follows_edits = False
            for space in {self.space, self.space.base}:  # A project's turn forgets in both.
                draft.retracted[space].update(proposal._retracted)
            draft.unretracted[self.space].update(proposal._unretracted)
            hide_repeats_since(draft, self.space, proposal._retracted)
            if not draft.edits:
                draft.summary = "Accepted. What stated it is hidden."

    def would_change(self, trial: Draft) -> bool:
        for file in self.proposal.files:
            edit_file(trial, self.proposal, file, merge=True)
        # A forget is still worth asking about if its note has gone but the note's source has not.
        rows = (line.split(" ") for line in self.proposal._retracted)
        keys = {(row[2], row[3]) for row in rows if row[0] == "sentence" and row[3:]}
        keys -= trial.retractions(self.space).ids.keys()
        is_source = trial.sources(self.space).notes_from
        return bool(trial.edits) or any(is_source(key) or not self.paths for key in keys)


class TidyOperations(FileEdit):
    """What a tidy wanted. Its notes are looked up again, so other edits are not in its way."""

    if_rejected = "Rejecting leaves the notes as they are, and tidy does not propose this again."

    def accept(self, draft: Draft, *, merge: bool, trust: bool) -> None:
        from .._tidy.waiting import accept  # It is slow to import, and seldom needed.

        accept(draft, self.space, self.proposal._operations, trust=trust)

    def reject(self, draft: Draft) -> None:
        from .._tidy.waiting import dismiss

        dismiss(draft, self.space, self.proposal._operations)

    would_change = Proposed.would_change


class AboutNote(Proposed):
    """A note about the person, for their `ABOUT.md`."""

    if_rejected = "Rejecting drops the note, and no agent can suggest it again."

    def action(self, shown: Shown) -> str:
        note = in_quotes([self.proposal.text or ""])
        return f"Add {note} to {shown(self.paths[0])}, which the person's agents all read."

    def accept(self, draft: Draft, *, merge: bool, trust: bool) -> None:
        suggestions.keep(draft, about_space(self.space), self.proposal.text or "")
        finish(draft, self.proposal, trust=True)

    def reject(self, draft: Draft) -> None:
        suggestions.dismiss(draft, about_space(self.space), self.proposal.text or "")

    def decider(self, scope: Scope) -> Scope:
        """Only the person may write `ABOUT.md`, so on an agent's handle the host acts for them."""
        audience = scope.audience and scope.audience._replace(agent=None)
        return Scope(scope.store, audience, scope.actor)


class SettingChange(Proposed):
    """A new value for one of an agent's settings."""

    if_rejected = "Rejecting leaves the setting as it is."

    def action(self, shown: Shown) -> str:
        one = self.proposal
        old, new = ("unset" if v is None else json.dumps(v) for v in (one.old_value, one.value))
        return f"Change the setting {one.setting} of {one.agent} from {old} to {new}."

    def may_decide(self, reading: Reading) -> bool:
        return reading.audience is None or reading.audience.person is OWNER

    def accept(self, draft: Draft, *, merge: bool, trust: bool) -> None:
        one, current = self.proposal, self._current(draft)
        if current not in (one.old_value, one.value) and not merge:
            raise ConflictError(
                f"{one.setting} has changed to {current} since the proposal. "
                "Pass merge=True to set it all the same."
            )
        configure(draft, one.agent, {str(one.setting): one.value})
        draft.summary = f"Set {one.setting} to {one.value} for {one.agent}."

    def commit_accepted(self, scope: Scope, *, merge: bool, trust: bool) -> Change:
        """Settings are not in the journal, so the commit does not know that it changed any."""
        change = super().commit_accepted(scope, merge=merge, trust=trust)
        return attrs.evolve(change, status="applied")

    def would_change(self, trial: Draft) -> bool:
        return self._current(trial) == self.proposal.old_value

    def _current(self, reading: Reading) -> object:
        settings = reading.config.settings.of_agent(self.proposal.agent)
        return getattr(settings, suggestions.proposable(self.proposal.setting))


def kind_of(pending: Pending) -> Proposed:
    proposal = pending.proposal
    if proposal.problem:
        return Proposed(pending)
    edit = TidyOperations if proposal._operations else FileEdit
    return {"change": edit, "note": AboutNote, "setting": SettingChange}[proposal.kind](pending)


def still_waiting(reading: Reading, found: Iterable[Pending]) -> list[Proposed]:
    """Return those of the proposals that are not out of date."""
    return [one for one in map(kind_of, found) if _applies(reading, one)]


def count_waiting(reading: Reading, space: Space) -> int:
    return len(still_waiting(reading, pending_in(reading, space.root)))


def withdraw_stale(scope: Scope) -> list[Proposed]:
    """Delete the caller's proposals that are out of date, and return the others."""

    def withdraw(id_: str, draft: Draft) -> None:
        for one in map(kind_of, seen(draft, id_)):
            if not _applies(draft, one):
                one.delete(draft, "withdrawn")

    found = scope.read(lambda r: [(one, _applies(r, one)) for one in map(kind_of, seen(r))])
    for one, applies in found:
        if not (applies or scope.store.read_only or scope.actor.is_agent):
            scope.change("withdraw proposal", partial(withdraw, one.id), [one.space])
    return [one for one, applies in found if applies]


def _applies(reading: Reading, one: Proposed) -> bool:
    """Each turn counts its proposals, so the answer is kept until one of their files changes."""
    trial, cache = Draft(reading.store, reading.view, None, Actor()), reading.store.cache
    try:
        versions = tuple(file and file.version for file in map(trial.stored, one.paths))
        hidden = len(reading.stored_retractions(one.space).lines)
        key = ("applies", one.pending.path, versions, hidden, reading.now.date())
        if not versions or (applies := cache.get(key)) is None:
            applies = False
            with suppress(ConflictError):
                applies = one.would_change(trial)
            cache.put(key, applies, 300)
    except (MindfileError, *DAMAGE):  # A file that cannot be read now may be mended.
        return True
    return bool(applies)


def _edit_in_words(file: ProposedFile, name: str) -> str:
    if file.after is None:
        return f"delete {name}"
    old, new = ({n.key: n.text for n in notes_in(text or "")} for text in (file.before, file.after))
    removed = in_quotes([text for key, text in old.items() if key not in new])
    added = in_quotes([text for key, text in new.items() if key not in old])
    if removed:
        return (
            f"replace {removed} with {added} in {name}"
            if added
            else f"remove {removed} from {name}"
        )
    return f"add {added} to {name}" if added else f"change the headings or the layout of {name}"
