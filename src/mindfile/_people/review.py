"""One queue of all that waits for a person: proposals, and notes from outside."""

from __future__ import annotations

from collections import Counter, defaultdict
from datetime import datetime
from functools import partial
from typing import Literal

import attrs

from .._core.changes import Change
from .._core.history import blame
from .._core.reading import Reading
from .._core.scope import Scope
from .._format.layout import Space
from .._public import public
from .._text.blocks import Block, notes_in
from .._text.quoting import one_line
from . import outside_notes
from .outside_notes import OutsideNote
from .pending import Proposal, seen
from .proposals import Proposals

_WHY_OUTSIDE = "it was written after content from outside, so it is kept out of the context"


@public
@attrs.frozen(kw_only=True)
class ReviewItem:
    """One thing that waits for a person, as `review()` lists it. `str()` gives it in a line."""

    id: str
    #: A proposal's kind, or "outside" for a note or a page that is saved but not trusted.
    kind: Literal["change", "note", "setting", "outside"]
    #: The files that it is about, as the caller names them.
    paths: tuple[str, ...]
    #: Who wrote or proposed it and when, as far as the journal knows.
    by: str | None
    at: datetime | None
    #: Why it waits.
    why: str
    #: Whether content from outside may have steered it.
    outside: bool
    _subject: Proposal | OutsideNote = attrs.field(repr=False, eq=False)
    _scope: Scope = attrs.field(repr=False, eq=False)

    @property
    def diff(self) -> str:
        """What approving would do to what the agent is told, as a unified diff."""
        subject = self._subject
        return subject.diff if isinstance(subject, Proposal) else subject.diff(self.paths[0])

    def approve(self, *, merge: bool = False) -> Change:
        """Do what `diff` shows, and trust its words. The journal can undo it.

        Args:
            merge: If a proposal's file has changed since, keep both edits where they do not
                overlap.

        Raises:
            NotFoundError: It was decided or edited meanwhile.
            ConflictError: A proposal's file has changed since. It still waits.
            NotAllowedError: The caller may not write its file.
        """
        subject = self._subject
        if isinstance(subject, Proposal):
            return Proposals(self._scope).accept(subject, merge=merge, trust=True)
        return self._scope.change("trust", lambda d: outside_notes.trust(d, subject.path, self.id))

    def reject(self) -> None:
        """Drop a proposal, or remove a note from outside. The journal can bring the note back.

        Raises:
            NotFoundError: It was decided or edited meanwhile.
            NotAllowedError: The caller may not write its file.
        """
        subject = self._subject
        if isinstance(subject, Proposal):
            Proposals(self._scope).reject(subject)
        else:
            self._scope.change("reject", lambda d: outside_notes.remove(d, subject.path, self.id))

    def __str__(self) -> str:
        subject = self._subject
        if isinstance(subject, Proposal):
            return str(subject)
        what = f"the name of {self.paths[0]}"
        if subject.blocks:
            words = (subject.notes or subject.blocks)[0].text
            what = f"{words[:100]!r} in {self.paths[0]}"
        return one_line(f"{what} is not trusted yet")


def review(scope: Scope) -> list[ReviewItem]:
    def proposed(reading: Reading) -> tuple[list[ReviewItem], list[Space]]:
        reading.refuse_agents("review what waits")
        reading.audit("list", review=True)
        items = [_of_proposal(scope, reading, one.proposal) for one in seen(reading)]
        return items, reading.spaces()

    items, spaces = scope.read(proposed)
    for space in spaces:  # a read for each, so that a write to one does not start them all again
        items += scope.read(partial(_of_notes, scope, space))
    return items


def left_by_turn(scope: Scope, turn: str) -> list[ReviewItem]:
    """Return the items of the queue that one turn has added."""

    def look(reading: Reading) -> list[ReviewItem]:
        proposals = (one.proposal for one in seen(reading))
        items = [_of_proposal(scope, reading, one) for one in proposals if one.turn == turn]
        records = (one for one in reading.history(reading.own).of_turns([turn]) if one.outside)
        files = (
            f
            for one in records
            for f in one.files
            if reading.access.kind(reading.own, f.name) != "log"
        )
        if keys := {note.key for file in files for note in notes_in(file.added)}:
            for item in _of_notes(scope, reading.own, reading):
                assert isinstance(item._subject, OutsideNote)
                items += [item] if any(note.key in keys for note in item._subject.notes) else []
        return items

    return scope.read(look)


def waiting_by_file(scope: Scope) -> Counter[str]:
    """How many items of the queue are about each file. One about no file counts for its folder."""

    counts = scope.read(proposed_by_file)
    for space in scope.read(Reading.spaces):
        counts.update(scope.read(partial(labelled_by_file, space)))
    return counts


def proposed_by_file(reading: Reading) -> Counter[str]:
    proposals = (one.proposal for one in seen(reading))
    return Counter(place for one in proposals for place in _paths(reading, one) or [one.source])


def labelled_by_file(space: Space, reading: Reading) -> Counter[str]:
    return Counter(reading.shown(one.path) for one in outside_notes.outside_notes(reading, space))


def _paths(reading: Reading, proposal: Proposal) -> tuple[str, ...]:
    return tuple(map(reading.shown, proposal.paths))


def _of_proposal(scope: Scope, reading: Reading, proposal: Proposal) -> ReviewItem:
    return ReviewItem(
        id=proposal.id,
        kind=proposal.kind,
        paths=_paths(reading, proposal),
        by=proposal.by or None,
        at=proposal.at,
        why=proposal.problem or proposal.why or proposal.reason,
        outside=proposal.outside,
        subject=proposal,
        scope=scope,
    )


def _of_notes(scope: Scope, space: Space, reading: Reading) -> list[ReviewItem]:
    found = list(outside_notes.outside_notes(reading, space))
    if not found:
        return []
    notes: defaultdict[str, list[Block]] = defaultdict(list)
    for one in found:
        notes[space.name(one.path)] += one.notes[:1]
    authors = blame(reading.history(space), notes)
    items = []
    for one in found:
        record = authors.get((space.name(one.path), one.notes[0].start)) if one.notes else None
        items.append(
            ReviewItem(
                id=one.id,
                kind="outside",
                paths=(reading.shown(one.path),),
                by=record.by if record else None,
                at=record.at if record else None,
                why=_WHY_OUTSIDE,
                outside=True,
                subject=one,
                scope=scope,
            )
        )
    return items
