"""The policy that brings a briefing back inside its budget."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator
from itertools import count, pairwise

from .._memory.notes import Note
from .facts import gist
from .operations import Merge, Move, Operation
from .outcome import GENERAL, POINTER
from .splicing import folded_trail
from .view import TidyView

#: Shares of the budget: when a briefing counts as full, and what it is brought down to.
_FULL, _ROOMY = 0.9, 0.8
#: Pointers, and a section that is moved whole, take at most this share of the budget.
_PART = 0.25
_POINTER_BYTES = 80
_TOPIC_CHARS = 256 * 1024
_REASON = "to fit the briefing's budget"


def fit_budget(view: TidyView) -> Iterator[Operation]:
    """Move sections to topics, the longest untouched first, and leave a pointer to each.

    It acts on a briefing that is over its budget, or so full that notes have overflowed, and
    leaves a fifth of the budget free. Of a long section it moves the oldest notes.
    """
    has_overflowed = any(note.path.startswith("memory/overflow") for note in view.notes)
    if not (view.meter.over or (has_overflowed and view.meter.share > _FULL)):
        return
    briefing = [note for note in view.notes if note.path == view.briefing]
    heights = {note.id: below.line - note.line for note, below in pairwise(briefing)}
    waiting, topics = deque(_batches(view, briefing)), _Topics(view, briefing)
    while waiting and view.meter.share > _ROOMY:
        lines = view.meter.lines - _ROOMY * view.meter.max_lines
        size = view.meter.bytes - _ROOMY * view.meter.max_bytes
        operations: list[Operation] = []
        while waiting and (lines > 0 or size > 0):
            for note in waiting.popleft():
                operations.append(topics.operation_for(note))
                lines -= max(heights.get(note.id, 1), note.text.count("\n") + 1)
                size -= len(note.text.encode()) + 3
        yield from operations
        view = view.after(operations)  # pointers take room too, so it may need another round


def _batches(view: TidyView, briefing: list[Note]) -> Iterator[list[Note]]:
    """What moves together, in the order of leaving."""

    def written(note: Note) -> float:
        return note.at.timestamp() if note.at else 0

    sections: dict[tuple[str, ...], list[Note]] = {}
    for note in briefing:
        if not note.pinned and not POINTER.fullmatch(note.text):
            sections.setdefault(folded_trail(view.headings(note)[:1]), []).append(note)
    batches = []
    for title, notes in sections.items():
        lines = sum(note.text.count("\n") + 1 for note in notes) / view.meter.max_lines
        size = sum(len(note.text.encode()) for note in notes) / view.meter.max_bytes
        is_whole = title and max(lines, size) <= _PART
        batches += [notes] if is_whole else [[note] for note in notes]
    # The agent is not shown notes from outside in its briefing, so they are the first to go.
    yield from sorted(
        batches, key=lambda notes: (not all(n.outside for n in notes), max(map(written, notes)))
    )


class _Topics:
    """Chooses each note's topic."""

    def __init__(self, view: TidyView, briefing: list[Note]) -> None:
        self._view, self._session = view, view._session
        self._pointers = [note.text for note in briefing if POINTER.fullmatch(note.text)]
        most = _PART * min(view.meter.max_lines, view.meter.max_bytes / _POINTER_BYTES)
        self._room = most - 1 - len(self._pointers)
        self._chosen: dict[str, tuple[str, str]] = {}
        self._sizes: Counter[str] = Counter()
        self._notes: dict[object, Note] = {}
        for note in view.notes[len(briefing) :]:
            self._sizes[note.path] += len(note.text)
            if not note.pinned:
                self._notes[self._place(note.path, note)] = note

    def operation_for(self, note: Note) -> Operation:
        entry = self._session.entries[note.id]
        title = entry.trail[0] if entry.trail and entry.trail[0] not in entry.outside_titles else ""
        topic, path = self._topic(title[:200].strip() or GENERAL)
        if twin := self._notes.get(self._place(path, note)):
            return Merge([twin, note], twin.text, "duplicate")
        self._sizes[path] += len(note.text)
        return Move(note, topic, _REASON, pointer=True)

    def _topic(self, title: str) -> tuple[str, str]:
        if title not in self._chosen and title != GENERAL:
            if self._room < 1 and not any(f"[{title}]" in one for one in self._pointers):
                return self._topic(GENERAL)
            self._room -= 1
        if title not in self._chosen or self._sizes[self._chosen[title][1]] >= _TOPIC_CHARS:
            for number in count(1):
                topic = title if number == 1 else f"{title} {number}"
                path = self._session.topic_file(topic)
                if self._sizes[path] < _TOPIC_CHARS and path not in self._session.outside_names:
                    self._chosen[title] = (topic, path)
                    break
        return self._chosen[title]

    def _place(self, path: str, note: Note) -> object:
        return path, folded_trail(self._view.headings(note)), gist(note.text), note.outside
