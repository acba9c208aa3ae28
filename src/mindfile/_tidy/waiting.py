"""Operations that wait for a person, as ordinary proposals.

A proposal holds the operations and the words of their notes, and its `files` only the lines that
would change. So it can be accepted in any order and whatever else has happened to the files: the
notes are looked up again, and the operations pass the rules once more.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, get_args

from .._core.draft import Draft
from .._core.policy import MAX_PENDING, propose
from .._errors import ConflictError, UnreadableError
from .._format.checks import DAMAGE
from .._format.layout import Space
from .._format.stored import PROPOSALS_AREA
from .._memory.pending import Proposal, pending_in
from .._text.blocks import key_of, without_bullet
from .._text.diffs import terminated
from ..storage import Append
from .note_files import NoteFiles, StoredNote, dismissal
from .operations import Expire, Operation, details_of, operation_of
from .outcome import Outcome
from .rules import Step

#: Tidy leaves the other half of the queue to agents.
_MAX_WAITING = MAX_PENDING // 2
#: The reason of a proposal that holds a whole plan. That of a single operation says more.
_PLAN = "tidy"
#: An operation as JSON: `op`, `reason`, `notes`, and the `text`, `topic` or `until` that it has.
Stored = Mapping[str, Any]
_KINDS = {kind.__name__: kind for kind in get_args(Operation)}


class Queue:
    """Tidy's proposals in one space. A run adds to them after it has made its own edits."""

    def __init__(self, draft: Draft, space: Space) -> None:
        self._draft, self._space = draft, space
        every = draft.children(space.data(area=PROPOSALS_AREA))
        #: Each proposal of tidy's, with the keys of the notes that it names.
        self._waiting = {one: keys for one in pending_in(draft, space.root) if (keys := _keys(one))}
        self._room = min(_MAX_WAITING - len(self._waiting), MAX_PENDING - len(every))
        #: The ids of the proposals that hold this run's operations.
        self.ids: list[str] = []
        #: How many found no room.
        self.left_out = 0

    def add_single(self, step: Step) -> None:
        """Propose a model's operation, unless one about the same note waits already.

        The model may word the same wish differently each night, and those must not pile up.
        """
        if earlier := self._about([step], is_plan=False):
            self.ids.append(earlier[0].id)
        else:
            self._propose([step], step.doubt or "", is_plan=False)

    def add_plan(self, outcome: Outcome) -> None:
        """Propose a held plan, in the place of any earlier one about the same notes.

        A plan is not proposed again if a person has rejected all of its removals.
        """
        if all(outcome.files.is_dismissed(s.operation, s.named) for s in outcome.steps if s.lost):
            return
        for one in self._about(outcome.steps, is_plan=True):
            if one._operations == tuple(map(_encoded, outcome.steps)):
                self.ids.append(one.id)
                return
            self._draft.keep(self._space, one._deletion)
            self._room += 1
        self._propose(outcome.steps, outcome.held or "", is_plan=True)

    def _about(self, steps: Sequence[Step], *, is_plan: bool) -> list[Proposal]:
        """Return the plans, or else the single operations, that name a note of these steps."""
        named = {note.key for step in steps for note in step.named}
        found = (one for one, keys in self._waiting.items() if keys & named)
        return [one for one in found if (one.reason == _PLAN) == is_plan]

    def _propose(self, steps: Sequence[Step], why: str, *, is_plan: bool) -> None:
        if self._room <= 0:
            self.left_out += 1
            return
        self._room -= 1
        id_ = propose(
            self._draft,
            self._space,
            "change",
            reason=_PLAN if is_plan else f"tidy: {steps[0].operation.reason}",
            why=why,
            outside=any(step.outside or step.exposed for step in steps),
            files=_excerpts(steps),
            operations=[_encoded(step) for step in steps],
            is_plan=is_plan,
        )
        self.ids.append(id_)


def accept(draft: Draft, space: Space, operations: Sequence[Stored], *, trust: bool) -> None:
    """Apply those of a proposal's operations whose notes are still there."""
    files = NoteFiles(draft, space)
    notes, _ = files.all_notes()
    by_key: dict[str, list[StoredNote]] = {}
    for note in notes.values():
        by_key.setdefault(note.key, []).append(note)

    def current_id(stored: Stored) -> str:
        """Return a note's present id, also if the budget has moved it. Raise if it is gone."""
        id_, path = stored["id"], stored["path"]
        if files.is_record(path):
            notes[id_] = files.entries(path)[id_]
        if id_ in notes:
            return str(id_)
        same = (n for n in by_key[key_of(stored["text"])] if list(n.trail) == stored["headings"])
        (moved,) = (note for note in same if files.was_moved_by_budget(path, note))
        return moved.id

    found = []
    for stored in operations:
        with suppress(UnreadableError, *DAMAGE):
            ids = [current_id(note) for note in stored["notes"]]
            found.append(operation_of(_KINDS[stored["op"]], ids, stored))
    outcome = Outcome(files, notes, found, from_model={}, is_approved=True)
    if not outcome.steps:
        problem = outcome.rejected[0].reason if found else "its notes have changed or are gone"
        raise ConflictError(
            f"The proposal cannot be applied: {problem}.", draft.shown(files.briefing)
        )
    outcome.write(draft)
    for step in outcome.steps:
        if trust and step.source and step.outside:
            draft.trust(step.target or step.taken[0].path, [key_of(without_bullet(step.source))])
    draft.summary = (
        f"Accepted {len(outcome.steps)} of {len(operations)} operations. "
        f"The briefing is at {outcome.after}."
    )


def dismiss(draft: Draft, space: Space, operations: Sequence[Stored]) -> None:
    """Note that a person rejected these, so that they are not proposed again. It stores hashes."""
    lines = ""
    for stored in operations:
        with suppress(*DAMAGE):
            lines += dismissal(stored["op"], (note["text"] for note in stored["notes"])) + "\n"
    draft.keep(space, Append(space.data("dismissed"), lines.encode()))


def _keys(proposal: Proposal) -> set[str]:
    """Return the keys of the notes that a proposal's operations name, or none if it is damaged."""
    with suppress(*DAMAGE):
        return {key_of(note["text"]) for one in proposal._operations for note in one["notes"]}
    return set()


def _encoded(step: Step) -> Stored:
    operation = step.operation
    stored = {"op": type(operation).__name__, **details_of(operation)}
    if isinstance(operation, Expire):
        stored["until"] = str(operation.until)
    stored["notes"] = [
        {"path": note.path, "headings": list(note.trail), "id": note.id, "text": note.block.text}
        for note in step.named
    ]
    return stored


def _excerpts(steps: Iterable[Step]) -> list[dict[str, str]]:
    """Return what a reviewer is shown: the notes that would change, under their headings."""
    files: dict[str, dict[str, str]] = {}
    last: dict[str, tuple[str, ...]] = {}

    def show(path: str, trail: tuple[str, ...], before: str, after: str) -> None:
        file = files.setdefault(path, {"path": path, "before": "", "after": ""})
        heading = f"## {' > '.join(trail)}\n" if trail and last.get(path) != trail else ""
        last[path] = trail
        file["before"] += heading + terminated(before)
        file["after"] += heading + terminated(after)

    for step in steps:
        for note in step.taken:
            replacement = step.source if note is step.taken[0] else None
            show(note.path, note.trail, note.block.source, replacement or "")
        if step.target:
            show(step.target, step.trail, "", step.source or step.taken[0].block.source)
    return list(files.values())
