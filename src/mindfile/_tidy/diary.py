"""The diary of each run of tidy: what it changed, what it refused, and why.

A space has a file of diaries for each day, with one JSON object on each line. A diary is committed
together with its run's change, which has no id until then. So it stores the id of the change before
it, and `diaries` finds its own in the journal later.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, Literal, get_args

import attrs

from .._core.draft import Draft
from .._core.reading import Reading
from .._format.checks import on_new_line, read_json
from .._format.layout import Space
from .._format.records import to_json
from .._memory.stats import Meter
from .._memory.undo import runs_of
from .._text.encoding import readable
from .._text.quoting import one_line
from .._text.secrets import mask_secrets
from ..storage import Append
from .operations import Rejected, id_of
from .outcome import Outcome
from .rules import CHANGED

FOLDER = "diaries"
Status = Literal["applied", "unchanged", "held", "failed"]
_MAX_LINES = 500
_LISTS = ("changes", "refused", "remarks", "waiting", "proposals")


@attrs.frozen(kw_only=True)
class Diary:
    """One run of tidy. `str()` gives it as Markdown."""

    at: datetime
    status: Status
    #: The briefing's meter; None if the run failed before it could be read.
    before: Meter | None = None
    after: Meter | None = None
    #: A line for each operation that was applied or is held, and for each that was refused.
    changes: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()
    #: Why the run was held or failed.
    problem: str | None = None
    #: What the run did not cover, such as a topic that could not be read.
    remarks: tuple[str, ...] = ()
    #: The id of the run's change, which `journal.undo` takes, for as long as the journal has it.
    change: str | None = None
    #: A line for each of a model's operations that waits for a person.
    waiting: tuple[str, ...] = ()
    #: What `ws.proposals.accept` takes: the id of the held plan, then of each waiting operation.
    proposals: tuple[str, ...] = ()
    #: Whether the run's change has been taken back since.
    undone: bool = False

    def __str__(self) -> str:
        state = "undone" if self.undone else self.status
        parts = [f"# Tidy of {self.at:%Y-%m-%d %H:%M %Z}: {state}", self.problem or ""]
        if self.before:
            parts.append(f"Briefing before: {self.before}\nBriefing after: {self.after}")
        title = {"held": "Proposed", "undone": "Changed, and undone since"}.get(state, "Changed")
        lists = {
            title: self.changes,
            "Waiting for a person": self.waiting,
            "Refused": self.refused,
            "Remarks": self.remarks,
        }
        for title, lines in lists.items():
            if lines:
                parts.append(f"## {title}\n\n" + "\n".join(f"- {line}" for line in lines))
        if self.proposals:
            parts.append(f"Accept or reject the proposals {', '.join(self.proposals)}.")
        if self.change and not self.undone:
            parts.append(f"Undo it with the id {self.change}.")
        return "\n\n".join(filter(None, parts)) + "\n"


def of_outcome(
    outcome: Outcome, status: Status, remarks: Sequence[str], proposals: Sequence[str]
) -> Diary:
    """Return the diary of a run that got as far as a plan."""
    return Diary(
        at=outcome.files.reading.now,
        status=status,
        before=outcome.before,
        after=outcome.after if status == "applied" else outcome.before,
        changes=_lines([step.operation for step in outcome.steps]),
        refused=_lines([_refusal(outcome, one) for one in outcome.rejected]),
        problem=f"Held for review: {outcome.held}." if status == "held" else None,
        remarks=_lines(remarks),
        waiting=_lines([f"{step.operation}: {step.doubt}" for step in outcome.waiting]),
        proposals=tuple(dict.fromkeys(proposals)),
    )


def keep(draft: Draft, space: Space, diary: Diary) -> None:
    """Add a diary to the day's file, unless the space has been erased in the meantime."""
    if draft.is_erased(space):
        return
    stored = {**attrs.asdict(diary), "at": diary.at.isoformat()}
    # The change has no id yet. It is the first by tidy after this one.
    stored["follows"] = draft.history(space).last_id
    del stored["change"], stored["undone"]
    path = space.data(f"{FOLDER}/{diary.at.date()}.jsonl")
    found = draft.view.stat(path)
    tail = draft.view.read(path, found.size - 1) if found and found.size else None
    draft.keep(space, Append(path, on_new_line(tail, to_json(stored) + b"\n")))


def newest_first(reading: Reading, space: Space) -> Iterator[tuple[Diary, str]]:
    """Yield each diary, with the id of the last change before its run."""
    folder = space.data(FOLDER)
    for name in sorted(reading.children(folder), reverse=True):
        data = reading.view.read(f"{folder}/{name}") if name.endswith(".jsonl") else None
        lines = reversed((data or b"").split(b"\n"))
        yield from filter(None, (read_json(line, _decoded) for line in lines))


def diaries(reading: Reading, space: Space, limit: int | None) -> list[Diary]:
    """Return the latest diaries, newest first, each with its change and whether that is undone."""
    found = list(islice(newest_first(reading, space), limit))
    oldest = min((after for diary, after in found if diary.status == "applied"), default=None)
    runs: dict[datetime, list[tuple[str, bool]]] = {}
    for record, is_undone in runs_of(reading, space, "tidy") if oldest is not None else ():
        if record.id <= (oldest or ""):
            break
        runs.setdefault(record.at, []).append((record.id, is_undone))
    completed = []
    for diary, after in found:
        later = [run for run in runs.get(diary.at, ()) if run[0] > after]
        change, undone = min(later) if later and diary.status == "applied" else (None, False)
        at = diary.at.astimezone(reading.now.tzinfo)
        completed.append(attrs.evolve(diary, at=at, change=change, undone=undone))
    return completed


def _decoded(stored: Any) -> tuple[Diary, str] | None:
    before, after = (Meter(**stored[key]) if stored[key] else None for key in ("before", "after"))
    lists: dict[str, Any] = {name: tuple(map(str, stored.get(name, ()))) for name in _LISTS}
    at, problem = datetime.fromisoformat(stored["at"]), stored["problem"] and str(stored["problem"])
    diary = Diary(
        at=at, status=stored["status"], before=before, after=after, problem=problem or None, **lists
    )
    return (diary, str(stored["follows"])) if diary.status in get_args(Status) else None


def _refusal(outcome: Outcome, rejected: Rejected) -> str:
    operation = rejected.operation
    ids = [id_of(note) for note in operation.notes]
    if ids and all(map(outcome.files.find, ids)):
        return f"{operation}: {rejected.reason}"
    # A note that is gone may have been purged, and then its words must not be stored again.
    is_gone = any(id_ in outcome.files.shown and not outcome.files.find(id_) for id_ in ids)
    named = ", ".join(id_[:10] for id_ in ids)
    return f"{type(operation).__name__} {named}: {CHANGED if is_gone else rejected.reason}"


def _lines(items: Sequence[object]) -> tuple[str, ...]:
    """Return a line that is safe to store for each of the first items, and count the rest."""
    more = [f"... and {len(items) - _MAX_LINES:,} more"] if len(items) > _MAX_LINES else []
    return tuple(one_line(mask_secrets(readable(str(one)))) for one in (*items[:_MAX_LINES], *more))
