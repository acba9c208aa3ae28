"""The one queue of all that waits for a person. `waiting.py` says what its kinds are."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any, Literal

import attrs

from .._core.changes import Change
from .._core.history import blame
from .._core.reading import Reading
from .._core.scope import Scope
from .._format.layout import Space
from .._text.blocks import Block, notes_in
from .._text.quoting import one_line
from .kinds import Proposed, still_waiting, withdraw_stale
from .outside_notes import OutsideNote, outside_notes
from .pending import seen
from .waiting import Waiting

_WHY_OUTSIDE = "it was written after content from outside, so it is kept out of the context"


@attrs.frozen(kw_only=True)
class ReviewItem:
    """One thing that waits for a person, as `review()` lists it. `str()` gives its `action`."""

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
    #: What approving does, in a sentence such as `Replace "Desk 2" with "Desk 4" in MEMORY.md.`
    action: str = ""
    #: What rejecting does, in a sentence.
    if_rejected: str = ""
    _subject: Waiting = attrs.field(repr=False, eq=False)
    _scope: Scope = attrs.field(repr=False, eq=False)

    @property
    def diff(self) -> str:
        """What approving would do to what the agent is told, as a unified diff."""
        return self._subject.diff(
            dict(zip(self._subject.paths, self.paths, strict=True)).__getitem__
        )

    def approve(self, *, merge: bool = False) -> Change:
        """Do what `diff` shows, and trust its words. The journal can undo it.

        If a file has changed since, both edits are kept where they do not overlap.

        Args:
            merge: Store a setting even if someone has changed it since.

        Raises:
            NotFoundError: It was decided, withdrawn or edited meanwhile.
            ConflictError: An edit that overlaps it was made since it was listed.
            NotAllowedError: The caller may not write its file.
        """
        merge = merge or self.kind != "setting"
        return self._subject.commit_accepted(self._scope, merge=merge, trust=True)

    def reject(self) -> None:
        """Drop a proposal, or remove a note from outside. The journal can bring the note back.

        Raises:
            NotFoundError: It was decided, withdrawn or edited meanwhile.
            NotAllowedError: The caller may not write its file.
        """
        self._subject.commit_rejected(self._scope)

    def __str__(self) -> str:
        return self.action


def review(scope: Scope) -> list[ReviewItem]:
    def look(reading: Reading) -> list[Space]:
        reading.refuse_agents("review what waits")
        reading.audit("list", review=True)
        return reading.spaces()

    spaces = scope.read(look)
    withdraw_stale(scope)
    return queue(scope, spaces)


def queue(scope: Scope, spaces: Iterable[Space]) -> list[ReviewItem]:
    """Return the proposals that the caller sees, and then these spaces' notes from outside."""

    def of_notes(space: Space, reading: Reading) -> list[ReviewItem]:
        return _of_notes(scope, reading, space, list(outside_notes(reading, space)))

    items = scope.read(lambda r: [_of_proposal(scope, r, one) for one in still_waiting(r, seen(r))])
    for space in spaces:  # Each has its own read, so a write to one does not restart them all.
        items += scope.read(partial(of_notes, space))
    return items


def left_by_turn(scope: Scope, turn: str) -> list[ReviewItem]:
    """Return the items of the queue that one turn has added."""

    def look(reading: Reading) -> list[ReviewItem]:
        own = reading.own
        proposed = still_waiting(reading, (p for p in seen(reading) if p.proposal.turn == turn))
        files = (
            f for one in reading.history(own).of_turns([turn]) if one.outside for f in one.files
        )
        added = (file.added for file in files if reading.access.kind(own, file.name) != "log")
        keys = {note.key for text in added for note in notes_in(text)}
        every = outside_notes(reading, own) if keys else ()
        notes = [one for one in every if any(note.key in keys for note in one.notes)]
        items = [_of_proposal(scope, reading, one) for one in proposed]
        return items + _of_notes(scope, reading, own, notes)

    return scope.read(look)


def count_by_file(items: Iterable[ReviewItem]) -> Counter[str]:
    """Return how many items are about each file. One about no file counts for its folder."""
    return Counter(place for one in items for place in one.paths or [one._subject.space.root])


def proposed_by_file(scope: Scope) -> Counter[str]:
    """Withdraw the proposals that can no longer apply, and count the others in the same way."""
    return Counter(
        place for one in withdraw_stale(scope) for place in one.paths or [one.space.root]
    )


def labelled_by_file(space: Space, reading: Reading) -> Counter[str]:
    return Counter(one.paths[0] for one in outside_notes(reading, space))


def _of_proposal(scope: Scope, reading: Reading, waiting: Proposed) -> ReviewItem:
    one = waiting.proposal
    why = one.problem or one.why or one.reason
    about = {"by": one.by or None, "at": one.at, "why": why, "outside": one.outside}
    return _item(scope, reading, waiting, kind=one.kind, **about)


def _of_notes(
    scope: Scope, reading: Reading, space: Space, found: list[OutsideNote]
) -> list[ReviewItem]:
    notes: defaultdict[str, list[Block]] = defaultdict(list)
    for one in found:
        notes[space.name(one.paths[0])] += one.notes[:1]
    authors, items = blame(reading.history(space), notes) if found else {}, []
    for one in found:
        record = authors.get((space.name(one.paths[0]), one.notes[0].start)) if one.notes else None
        about = {"by": record and record.by, "at": record and record.at, "why": _WHY_OUTSIDE}
        items.append(_item(scope, reading, one, kind="outside", outside=True, **about))
    return items


def _item(scope: Scope, reading: Reading, waiting: Waiting, **about: Any) -> ReviewItem:
    return ReviewItem(
        id=waiting.id,
        paths=tuple(map(reading.shown, waiting.paths)),
        action=one_line(waiting.action(reading.shown)),
        if_rejected=waiting.if_rejected,
        subject=waiting,
        scope=scope,
        **about,
    )
