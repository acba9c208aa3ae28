"""`ws.proposals`, and what it means to accept or reject each of the four kinds of proposal.

A proposal is an edit of files, the operations of a tidy, a note about the person, or a setting. The
files may have changed while it waited, so an edit is merged with what has happened since.

A proposal is out of date when its note has been reworded or archived, or when someone has done the
same thing meanwhile. No kind has rules of its own for that. The proposal is accepted in a draft
that is thrown away, and it is out of date if that fails with a conflict or changes nothing. Lists
leave it out at once, and the next `review()`, `proposals.list()` or `maintain()` deletes it.
"""

from __future__ import annotations

import builtins
import json
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Literal

import attrs

from .._core.access import SHARE
from .._core.changes import Change, ProposedFile
from .._core.draft import Draft
from .._core.note_edits import NOTE_KINDS
from .._core.reading import Reading
from .._core.repeats import hide_repeats_since
from .._core.scope import Scope
from .._core.state import configure
from .._errors import (
    ConflictError,
    InvalidInputError,
    MindfileError,
    NotAllowedError,
    UnreadableError,
)
from .._forget.provenance import ACCEPTED
from .._format.checks import DAMAGE, checked_id
from .._format.identity import OWNER, Actor
from .._format.labels import name_label
from .._format.layout import Space, is_markdown, locate
from .._memory.pending import (
    Proposal,
    Shown,
    about_space,
    find,
    holds_outside,
    in_quotes,
    pending_in,
    seen,
)
from .._memory.remember import overflow_with_room
from .._memory.stats import Meter, measure
from .._memory.topic_names import overflow_paths
from .._text import diffs
from .._text.blocks import notes_in, parse
from .._text.editing import remove_blocks
from .._text.insert import NewNote, insert_notes
from .._text.merge import PlacedKey, additions, held_keys, merge_strictly, outline
from . import suggestions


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
            found = [one.proposal for one in still_waiting(reading, seen(reading))]
            wanted = (p for p in found if kind in (None, p.kind) and turn in (None, p.turn))
            reading.audit("list", proposals=True, scanned=len(found))
            return [proposal for proposal in wanted if _give(reading, proposal)]

        withdraw_stale(self._scope)
        return self._scope.read(look)

    def get(self, id: str) -> Proposal:
        """The proposal with this id, which is also that of the `Change` that came to wait."""

        def look(reading: Reading) -> Proposal:
            proposal = find(reading, _id(id))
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

        If the target has changed since, it raises ConflictError. `merge` keeps both edits where
        they do not overlap, as `ReviewItem.approve` always does. Other accepted proposals are
        merged without asking.

        Notes from outside keep their label, unless `trust` is given or they go to
        `SOUL.md` or `ABOUT.md`.
        """
        return self._waiting(id).decide(self._scope, accepted=True, merge=merge, trust=trust)

    def reject(self, id: str | Proposal) -> None:
        """Drop a proposal. A note about a person, or what tidy wanted, is not proposed again."""
        self._waiting(id).decide(self._scope, accepted=False)

    def _waiting(self, id_: str | Proposal) -> Proposed:
        def look(reading: Reading) -> Proposed:
            reading.refuse_agents("decide a proposal")
            return kind_of(find(reading, _id(id_)))

        return self._scope.read(look)


def _id(id_: str | Proposal) -> str:
    return id_.id if isinstance(id_, Proposal) else checked_id(id_, "proposal")


def _give(reading: Reading, proposal: Proposal) -> bool:
    """Return whether the caller may have a proposal. One from outside labels an agent's turn."""
    reading.allow("read")
    return reading.disclose.admit(reading.actor.is_agent and holds_outside(reading, proposal))


class Proposed:
    """What all kinds of proposal share. By itself it stands for one whose file is damaged.

    A kind words itself in `action` and `if_rejected`, and puts its effect into a draft in `accept`
    and `reject`.
    """

    if_rejected = "Rejecting drops the proposal, and leaves the memory as it is."

    def __init__(self, proposal: Proposal) -> None:
        self.proposal, self.space = proposal, proposal._space
        self.id, self.paths = proposal.id, proposal.paths
        #: The decision that cannot be carried out, if there is one.
        self.impossible = "approve" if proposal.problem else None

    def action(self, shown: Shown) -> str:
        """Return what accepting it would do, in a sentence."""
        return str(self.proposal)

    def diff(self) -> str:
        return self.proposal.diff

    def decide(self, scope: Scope, *, accepted: bool, **options: bool) -> Change:
        """Accept or reject it, as one change by the caller. The options are those of `accept`."""

        def build(draft: Draft) -> None:
            found = kind_of(find(draft, self.id))  # It may have been decided or purged meanwhile.
            if draft.audience and not found.may_decide(draft):
                raise NotAllowedError(
                    "Only someone who may write its target can decide this proposal. Use their "
                    "handle, or ws.proposals."
                )
            found.delete(draft, "accepted" if accepted else "rejected")
            if accepted:
                found.accept(draft, **options)
            else:
                found.reject(draft)

        return scope.change(ACCEPTED if accepted else "reject proposal", build)

    def delete(self, draft: Draft, decision: str) -> None:
        draft.keep(self.space, self.proposal._deletion)
        draft.audit("write", proposal=self.id, decision=decision)

    def may_decide(self, reading: Reading) -> bool:
        return all(reading.access.right(path) >= SHARE for path in self.paths)

    def accept(self, draft: Draft, *, merge: bool, trust: bool) -> None:
        raise UnreadableError(str(self.proposal))

    def reject(self, draft: Draft) -> None:
        """Do nothing more, since `decide` has deleted the proposal. Some kinds record a refusal."""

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
            _edit_file(draft, proposal, file, merge=merge)
        _finish(draft, proposal, trust=trust)
        if proposal._retracted:
            draft.follows_edits = False
            for space in {self.space, self.space.base}:  # A project's turn forgets in both.
                draft.parts[space].retracted.update(proposal._retracted)
            draft.parts[self.space].unretracted.update(proposal._unretracted)
            hide_repeats_since(draft, self.space, proposal._retracted)
            if not draft.edits:
                draft.summary = "Accepted. What stated it is hidden."

    def would_change(self, trial: Draft) -> bool:
        for file in self.proposal.files:
            _edit_file(trial, self.proposal, file, merge=True)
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
        _finish(draft, self.proposal, trust=True)

    def reject(self, draft: Draft) -> None:
        suggestions.dismiss(draft, about_space(self.space), self.proposal.text or "")

    def decide(self, scope: Scope, *, accepted: bool, **options: bool) -> Change:
        """Only the person may write `ABOUT.md`, so on an agent's handle the host acts for them."""
        person = scope.audience and scope.audience._replace(agent=None)
        return super().decide(Scope(scope.store, person, scope.actor), accepted=accepted, **options)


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

    def decide(self, scope: Scope, *, accepted: bool, **options: bool) -> Change:
        """Settings are not in the journal, so the commit does not know that it changed any."""
        return attrs.evolve(super().decide(scope, accepted=accepted, **options), status="applied")

    def would_change(self, trial: Draft) -> bool:
        return self._current(trial) == self.proposal.old_value

    def _current(self, reading: Reading) -> object:
        settings = reading.config.settings.of_agent(self.proposal.agent)
        return getattr(settings, suggestions.proposable(self.proposal.setting))


def kind_of(proposal: Proposal) -> Proposed:
    """Return the object that can describe and decide this proposal."""
    if proposal.problem:
        return Proposed(proposal)
    edit = TidyOperations if proposal._operations else FileEdit
    return {"change": edit, "note": AboutNote, "setting": SettingChange}[proposal.kind](proposal)


def still_waiting(reading: Reading, found: Iterable[Proposal]) -> list[Proposed]:
    """Return those of the proposals that are not out of date."""
    return [one for one in map(kind_of, found) if _applies(reading, one)]


def count_waiting(reading: Reading, space: Space) -> int:
    """Return how many proposals wait in a space, for the notice in a turn's context."""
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
    """Return whether a proposal is not out of date.

    Each turn counts its proposals, so the answer is cached until one of their files changes.
    """
    trial, cache = Draft(reading.store, reading.view, None, Actor()), reading.store.cache
    try:
        versions = tuple(file and file.version for file in map(trial.stored, one.paths))
        hidden = len(reading.stored_retractions(one.space).lines)
        key = ("applies", one.proposal._deletion.path, versions, hidden, reading.now.date())
        if not versions or (applies := cache.get(key)) is None:
            applies = False
            with suppress(ConflictError):
                applies = one.would_change(trial)
            cache.put(key, applies, 300)
    except (MindfileError, *DAMAGE):  # A file that cannot be read now may be mended.
        return True
    return bool(applies)


def _edit_in_words(file: ProposedFile, name: str) -> str:
    """Return one file's edit as part of a sentence, such as `add "Is vegan" to MEMORY.md`."""
    if file.after is None:
        return f"delete {name}"
    old, new = ({n.key: n.text for n in notes_in(text or "")} for text in (file.before, file.after))
    removed = in_quotes([text for key, text in old.items() if key not in new])
    added = in_quotes([text for key, text in new.items() if key not in old])
    if removed and added:
        return f"replace {removed} with {added} in {name}"
    if removed:
        return f"remove {removed} from {name}"
    return f"add {added} to {name}" if added else f"change the headings or the layout of {name}"


def _edit_file(draft: Draft, proposal: Proposal, file: ProposedFile, *, merge: bool) -> None:
    """Make one edit of an accepted proposal, in a file that may have changed since."""
    path = draft.actual(file.path)
    if merge and proposal.reason in ("forget", "remember") and file.before != draft.text(path):
        file = _following_tidy(draft, proposal, path, file)
    if (text := _text_to_save(draft, proposal, path, file, merge)) is None:
        draft.delete(path)
        return
    # A note that had room in the briefing when it was proposed may have none by now.
    is_briefing = draft.kind(path) == "briefing" and text != draft.text(path)
    is_over = is_briefing and _meter(draft, proposal, path, text).over
    if is_over and (notes := _remembered(proposal, file)):
        _overflow(draft, locate(path)[0], notes)
    else:
        draft.write(path, text)


def _following_tidy(
    draft: Draft, proposal: Proposal, path: str, file: ProposedFile
) -> ProposedFile:
    """Remove the proposal's notes where tidy has moved them since, and return the rest of its edit.

    Otherwise a note that the person asked to forget would live on in its new topic.
    """
    (space, name), before = locate(path), notes_in(file.before or "")
    staying = {note.key for note in notes_in(file.after or "")}
    going = {note.key for note in before} - staying - {n.key for n in notes_in(draft.text(path))}
    moved: set[str] = set()
    for record, _ in draft.history(space).of_file(name) if going else ():
        if record.id < proposal.id:
            break
        for target in record.files if record.by == "tidy" else ():
            keys = going & {note.key for note in notes_in(target.added)}
            if keys and draft.kind(place := space.path(target.name)) in NOTE_KINDS:
                notes = [note for note in notes_in(draft.text(place)) if note.key in keys]
                if notes:
                    draft.write(place, remove_blocks(draft.text(place), notes))
                    moved.update(note.key for note in notes)
    rest = remove_blocks(file.before or "", [note for note in before if note.key in moved])
    return ProposedFile(file.path, rest, file.after) if moved else file


def _finish(draft: Draft, proposal: Proposal, *, trust: bool) -> None:
    """Settle the labels of what the draft adds, and say what was done."""
    notices = []
    if draft.overflowed:
        notices.append("The briefing is full, so it is kept where recall finds it.")
    for path, (old, new) in draft.edits.items():
        space, name = locate(path)
        if new is None:
            continue
        # These two files exist only for the context, which a labelled note would never reach.
        if trust or draft.kind(path) in ("soul", "about"):
            had = {block.key for block in parse(old.text if old else "")}
            draft.trust(path, {block.key for block in parse(new.text)} - had)
            draft.unlabel(space, [] if old else [name_label(name)])
        elif proposal.outside and not draft.from_outside:
            draft.from_outside = True
            notices.append("What it adds is labelled as from outside.")
        meter = _meter(draft, proposal, path, new.text)
        if draft.kind(path) in ("briefing", "about") and meter.over:
            notices.append(f"{draft.shown(path)} now has {meter}. Shorten it.")
    names = ", ".join(draft.shown(path) for path in list(draft.edits)[:5])
    done = f"Accepted in {names}." if names else "Accepted. It was already so."
    draft.summary = " ".join([done, *notices])


def _meter(draft: Draft, proposal: Proposal, path: str, text: str) -> Meter:
    """Measure a file's text. A channel has no budget of its own, so it takes the proposer's."""
    space, settings = locate(path)[0], draft.config.settings
    if space.kind == "channel":
        return measure(text, settings.of_agent(proposal.by.removeprefix("agent:")))
    return measure(text, settings.of_space(space))


def _overflow(draft: Draft, space: Space, notes: list[tuple[PlacedKey, NewNote]]) -> None:
    """Save notes in the overflow, under their nearest headings, as `remember` would have."""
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
    """Return the file's new text, or None to delete it. Raise if later edits are in the way."""
    current = draft.file(path)
    text, version = (current.text, current.version) if current else (None, None)
    if text in (file.before, file.after):
        return file.after
    merged = _merged(draft, proposal, path, file, text)
    if merged is not None and (
        merge or _only_accepted_since(draft, path, file.before, proposal.id)
    ):
        return merged
    shown = draft.shown(path)
    advice = "The two cannot be merged." if merged is None else "Pass merge=True to keep both."
    raise ConflictError(f"{shown} has changed since the proposal. {advice}", shown, version)


def _merged(
    draft: Draft, proposal: Proposal, path: str, file: ProposedFile, text: str | None
) -> str | None:
    """Return the file with both the proposal's edit and the later ones, or None if they overlap."""
    if notes := _remembered(proposal, file):
        held = held_keys([text or ""])
        return insert_notes(text or "", (note for key, note in notes if key not in held))
    if file.after is None or text is None:
        return None
    if file.before is None and draft.kind(path) not in ("briefing", "topic", "log"):
        return None  # Two new files of one name can be merged only if they are lists of notes.
    merge = merge_strictly if is_markdown(path) else diffs.merge
    return merge(file.before or "", file.after, text)


def _remembered(proposal: Proposal, file: ProposedFile) -> list[tuple[PlacedKey, NewNote]]:
    """Return the notes that a `remember` adds to this file, unless it replaces one there."""
    before, after = file.before or "", file.after or ""
    if proposal.reason != "remember" or additions(after, before):
        return []
    had = {key for key, _ in outline(before)}
    return [(key, note) for key, note in outline(after) if key not in had]


def _only_accepted_since(draft: Draft, path: str, before: str | None, id_: str) -> bool:
    """Return whether accepted proposals alone lead from `before` to the file as it is."""
    space, name = locate(path)
    version = current.version if (current := draft.file(path)) else None
    for record, file in draft.history(space).of_file(name):
        if record.reason != ACCEPTED or file.after != version or record.id < id_:
            return False
        version = file.before
        if version is None:
            return before is None
        if (earlier := draft.earlier(path, version)) and earlier.text == before:
            return True
    return False
