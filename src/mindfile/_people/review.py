"""The one queue of all that waits for a person, as `review()` lists it.

It has two parts. Proposals are changes that were not made yet, and `proposals.py` has their four
kinds. Notes from outside are saved already, but are kept out of the context until a person trusts
them. Nothing is stored for those: they are found through their labels each time.

Every kind can describe itself (`action`, `if_rejected`, `diff`) and carry out a decision
(`decide`), so `ReviewItem` does not have to tell them apart.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, Literal

import attrs

from .._core.access import SHARE
from .._core.changes import Change, ProposedFile
from .._core.draft import Draft
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import InvalidInputError, NotFoundError, UnreadableError
from .._format.labels import name_label
from .._format.layout import Space, digest, locate
from .._memory.notes import Placed, describe, remove_with_headings
from .._memory.pending import Shown, in_quotes, seen
from .._text import expiry
from .._text.blocks import Block, notes_in, parse
from .._text.editing import remove_blocks
from .._text.quoting import one_line
from .proposals import Proposed, still_waiting, withdraw_stale

_WHY_OUTSIDE = "it was written after content from outside, so it is kept out of the context"
#: Logs and digests are a record of what happened, and nobody is asked to vouch for those.
_REVIEWED_KINDS = ("briefing", "topic", "wiki", "about", "soul", "rules")
_ONLY_NAME = "Only the name is from outside, so it cannot be rejected. Approve it, or rename it."


class OutsideNote:
    """A labelled note or wiki page. If a file has neither, its labelled headings or its name.

    A person decides on a note, but a labelled turn also words the headings above it, the file's
    frontmatter and its name. Those are shown with the note and decided with it, so that nothing is
    trusted unseen and nothing is left over to be asked about by itself.
    """

    def __init__(self, reading: Reading, path: str, shown: Sequence[Block], keys: Set[str]) -> None:
        """`shown` are the note and the blocks above it. `keys` are those of labelled blocks."""
        self.space, self.paths, self._path = locate(path)[0], (path,), path
        self._name, self._text = reading.shown(path), reading.text(path)
        # The id changes with any word that approving would trust.
        self.id = digest("\n".join([path, *sorted({block.key for block in shown})]))[:10]
        self.blocks = [block for block in shown if block.key in keys]
        self.notes = [block for block in self.blocks if block.kind == "note"]
        self.if_rejected = "Rejecting removes it from the file." if self.blocks else _ONLY_NAME
        self.impossible = None if self.blocks else "reject"

    def action(self, shown: Shown) -> str:
        words = in_quotes([block.text for block in self.notes or self.blocks])
        what = f"{words} in" if words else "the name of"
        return f"Trust {what} {self._name}, which came from outside."

    def diff(self) -> str:
        if not self.blocks:
            return ProposedFile("trusted names", "", f"{self._name}\n").diff
        return ProposedFile(self._name, remove_blocks(self._text, self.blocks), self._text).diff

    def decide(self, scope: Scope, *, accepted: bool, **_: bool) -> Change:
        """Trust it or remove it, as one change by the caller."""

        def build(draft: Draft) -> None:
            draft.require(self._path, SHARE)
            for found in _in_file(draft, self._path):
                if found.id == self.id:
                    return found._trust(draft) if accepted else found._remove(draft)
            raise NotFoundError(
                f"That no longer waits in {self._name}: it was decided or edited meanwhile."
            )

        return scope.change("trust" if accepted else "reject", build)

    def _trust(self, draft: Draft) -> None:
        draft.trust(self._path, (block.key for block in self.blocks))
        draft.unlabel(self.space, [name_label(self.space.name(self._path))])
        draft.parts[self.space].scans = True  # This settles a label inherited through a hand edit.
        draft.summary = f"Trusted in {self._name}."

    def _remove(self, draft: Draft) -> None:
        path = self._path
        if set(parse(self._text)) <= set(self.blocks) and draft.kind(path) != "briefing":
            draft.delete(path)
        elif self.notes:  # A heading goes with the note, unless another note stands under it.
            headings = [block for block in self.blocks if block.level]
            remove_with_headings(draft, path, self.notes + headings, may_delete=False)
        elif self.blocks:
            draft.write(path, remove_blocks(self._text, self.blocks))
        else:
            raise InvalidInputError(f"{self._name}: {_ONLY_NAME}")
        draft.summary = f"Removed from {self._name}."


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
    _subject: Proposed | OutsideNote = attrs.field(repr=False, eq=False)
    _scope: Scope = attrs.field(repr=False, eq=False)

    @property
    def diff(self) -> str:
        """What approving would do to what the agent is told, as a unified diff."""
        return self._subject.diff()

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
        return self._subject.decide(self._scope, accepted=True, merge=merge, trust=True)

    def reject(self) -> None:
        """Drop a proposal, or remove a note from outside. The journal can bring the note back.

        Raises:
            NotFoundError: It was decided, withdrawn or edited meanwhile.
            NotAllowedError: The caller may not write its file.
        """
        self._subject.decide(self._scope, accepted=False)

    def __str__(self) -> str:
        return self.action


def review(scope: Scope) -> list[ReviewItem]:
    """Return all that waits within the caller's reach, and withdraw what is out of date."""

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
        return _of_notes(scope, reading, list(_outside_notes(reading, space)))

    items = scope.read(lambda r: [_of_proposal(scope, r, one) for one in still_waiting(r, seen(r))])
    for space in spaces:  # Each has its own read, so a write to one does not restart them all.
        items += scope.read(partial(of_notes, space))
    return items


def left_by_turn(scope: Scope, turn: str) -> list[ReviewItem]:
    """Return the items of the queue that one turn has added."""

    def look(reading: Reading) -> list[ReviewItem]:
        own = reading.own
        proposed = still_waiting(reading, (p for p in seen(reading) if p.turn == turn))
        records = reading.history(own).of_turns([turn])
        files = (file for record in records if record.outside for file in record.files)
        added = (file.added for file in files if reading.access.kind(own, file.name) != "log")
        keys = {note.key for text in added for note in notes_in(text)}
        every = _outside_notes(reading, own) if keys else ()
        notes = [one for one in every if any(note.key in keys for note in one.notes)]
        items = [_of_proposal(scope, reading, one) for one in proposed]
        return items + _of_notes(scope, reading, notes)

    return scope.read(look)


def count_by_file(items: Iterable[ReviewItem]) -> Counter[str]:
    """Return how many items are about each file. One about no file counts for its folder."""
    return Counter(place for one in items for place in one.paths or [one._subject.space.root])


def proposed_by_file(scope: Scope) -> Counter[str]:
    """Withdraw the proposals that can no longer apply, and count the others in the same way."""
    waiting = withdraw_stale(scope)
    return Counter(place for one in waiting for place in one.paths or [one.space.root])


def labelled_by_file(space: Space, reading: Reading) -> Counter[str]:
    """Return how many notes from outside wait in each file of a space."""
    return Counter(one.paths[0] for one in _outside_notes(reading, space))


def _of_proposal(scope: Scope, reading: Reading, waiting: Proposed) -> ReviewItem:
    one = waiting.proposal
    why = one.problem or one.why or one.reason
    about = {"by": one.by or None, "at": one.at, "why": why, "outside": one.outside}
    return _item(scope, reading, waiting, kind=one.kind, **about)


def _of_notes(scope: Scope, reading: Reading, found: Sequence[OutsideNote]) -> list[ReviewItem]:
    """Return the items for notes of one space. One pass over the journal finds all authors."""
    placed = [Placed(one.paths[0], one.notes[0], one.id) for one in found if one.notes]
    authors, items = {note.id: (note.by, note.at) for note in describe(reading, placed)}, []
    for one in found:
        by, at = authors.get(one.id, (None, None))
        about = {"by": by, "at": at, "why": _WHY_OUTSIDE, "outside": True}
        items.append(_item(scope, reading, one, kind="outside", **about))
    return items


def _item(
    scope: Scope, reading: Reading, waiting: Proposed | OutsideNote, **about: Any
) -> ReviewItem:
    return ReviewItem(
        id=waiting.id,
        paths=tuple(map(reading.shown, waiting.paths)),
        action=one_line(waiting.action(reading.shown)),
        if_rejected=waiting.if_rejected,
        subject=waiting,
        scope=scope,
        **about,
    )


def _outside_notes(reading: Reading, space: Space) -> Iterator[OutsideNote]:
    """Yield a space's notes that the caller may decide on. Files with no label are not opened."""
    try:
        labels = reading.labels(space)
        if not (labels.keys or any(line.startswith("name ") for line in labels.lines)):
            return
        heads, names = reading.history(space).heads, sorted(reading.readable(space))
    except UnreadableError:  # `check` reports that.
        return
    for name in names:
        path = space.path(name)
        # A file that was renamed by hand has its labels only once the journal has noticed.
        may_have = labels.keys_in(name) or reading.is_outside_name(path) or name not in heads
        if (
            may_have
            and reading.kind(path) in _REVIEWED_KINDS
            and reading.access.right(path) >= SHARE
        ):
            with suppress(UnreadableError):  # `check` reports that too.
                yield from _in_file(reading, path)


def _in_file(reading: Reading, path: str) -> Iterator[OutsideNote]:
    """Yield what waits in one file. A page waits whole, and any other file note by note."""
    keys, has_outside_name = reading.outside_keys(path), reading.is_outside_name(path)
    if not (keys or has_outside_name) or not reading.exists(path):
        return
    blocks = parse(reading.text(path))
    labelled = [block for block in blocks if block.key in keys]
    if reading.kind(path) == "wiki" or not any(block.kind == "note" for block in labelled):
        if labelled or has_outside_name:
            yield OutsideNote(reading, path, labelled, keys)
        return
    said = reading.disclose.stand_ins(path)  # The person's message is given in place of these.
    by_note: dict[str, list[Block]] = {}
    for note, above in _with_what_is_above(blocks):
        if note.key in keys and note.key not in said and expiry.unexpired(note, reading.now.date()):
            by_note.setdefault(note.key, []).extend([*above, note])
    for shown in by_note.values():
        yield OutsideNote(reading, path, sorted(set(shown), key=lambda block: block.start), keys)


def _with_what_is_above(blocks: Sequence[Block]) -> Iterator[tuple[Block, list[Block]]]:
    """Yield each note with the frontmatter and the headings that it stands under."""
    above: list[Block] = []
    for block in blocks:
        if block.kind == "note":
            yield block, above
        elif block.kind == "frontmatter":
            above = [block]
        elif block.kind == "heading":
            above = [*(one for one in above if one.level < block.level), block]
