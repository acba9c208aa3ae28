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
from .._text.blocks import key_of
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


def add_proposals(draft: Draft, outcome: Outcome, *, is_held: bool) -> list[str | None]:
    """Propose a held plan as a whole, and then each of a model's operations that must wait.

    Return the id of each one's proposal, or None for one that found no room in the queue.

    The model may word the same wish differently each night, and those must not pile up. So an
    operation is not proposed if one about the same note waits already, and a plan replaces earlier
    plans about its notes. Nor is a plan proposed if a person has rejected all of its removals.
    """
    space, batches = outcome.files.space, [[step] for step in outcome.waiting]
    removals = (step for step in outcome.steps if step.lost)
    if is_held and not all(outcome.files.is_dismissed(s.operation, s.named) for s in removals):
        batches.insert(0, outcome.steps)
    waiting = {one: keys for one in pending_in(draft, space.root) if (keys := _keys(one))}
    every = draft.children(space.data(area=PROPOSALS_AREA))
    room = min(_MAX_WAITING - len(waiting), MAX_PENDING - len(every))
    ids: list[str | None] = []
    for steps in batches:
        is_plan, named = steps is outcome.steps, {note.key for s in steps for note in s.named}
        found = None
        for one, keys in waiting.items():
            if not keys & named or (one.reason == _PLAN) != is_plan:
                continue
            if is_plan and one._operations != tuple(map(_encoded, steps)):
                draft.keep(space, one._deletion)
                room += 1
            else:
                found = found or one.id
        if not found and room > 0:
            room -= 1
            found = propose(
                draft,
                space,
                "change",
                reason=_PLAN if is_plan else f"tidy: {steps[0].operation.reason}",
                why=outcome.held if is_plan else steps[0].doubt,
                outside=any(step.outside or step.exposed for step in steps),
                files=_excerpts(steps),
                operations=[_encoded(step) for step in steps],
                is_plan=is_plan,
            )
        ids.append(found)
    return ids


def accept(draft: Draft, space: Space, operations: Sequence[Stored], *, trust: bool) -> None:
    """Apply those of a proposal's operations whose notes are still there."""
    files = NoteFiles(draft, space)
    files.show_all()
    by_key: dict[str, list[StoredNote]] = {}
    for note in files.shown.values():
        by_key.setdefault(note.key, []).append(note)

    def current_id(stored: Stored) -> str:
        """Return a note's present id, also if the budget has moved it. Raise if it is gone."""
        id_, path = stored["id"], stored["path"]
        if files.is_record(path):
            files.shown[id_] = files.entries(path)[id_]
        if id_ in files.shown:
            return str(id_)
        same = (n for n in by_key[key_of(stored["text"])] if list(n.trail) == stored["headings"])
        (moved,) = (note for note in same if files.was_moved_by_budget(path, note))
        return moved.id

    found = []
    for stored in operations:
        with suppress(UnreadableError, *DAMAGE):
            ids = [current_id(note) for note in stored["notes"]]
            found.append(operation_of(_KINDS[stored["op"]], ids, stored))
    outcome = Outcome(files, found, from_model={}, is_approved=True)
    if not outcome.steps:
        problem = outcome.rejected[0].reason if found else "its notes have changed or are gone"
        raise ConflictError(
            f"The proposal cannot be applied: {problem}.", draft.shown(files.briefing)
        )
    outcome.write(draft)
    for step in outcome.steps:
        if trust and step.source and step.outside:
            path, key = step.arrival
            draft.trust(path, [key])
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
