"""The policy `fit_budget`, which gives the briefing's places to the notes that matter most.

Each note of the briefing and of the overflow gets an importance. Its age plays no part, since who
the person is and their rules tend to be the oldest notes. Its dates, its position and its
similarity to other notes work in every language, and word lists only add to those.

Notes that belong together, such as numbered steps, form a group. The groups are sorted from the
least important to the most, and a search finds how few of the first must leave for the briefing to
fit. Those move to topics, and the overflow's groups among the rest come back.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from enum import IntEnum
from itertools import accumulate, count, filterfalse, groupby
from statistics import median_low
from typing import NamedTuple

from .._format.layout import is_overflow
from .._language.dates import days_in
from .._language.likeness import has_cue, has_negation
from .._language.words import terms_of
from .._memory.notes import Note, own_words
from .._text.expiry import without_mark
from .._text.insert import folded_trail
from .note_files import GENERAL, POINTER
from .operations import Merge, Move, Operation, Promote
from .rules import BINDING, READ_CHARS
from .view import TidyView

_YEAR = re.compile(r"(?<![\d.,:$€£#-])20\d\d(?![\d.,:]?\d)")
_SOON = timedelta(days=14)
#: A date longer ago than this is part of a biography, and not an event that has passed.
_LONG_AGO = timedelta(days=5 * 365)
#: So many notes with mostly the same words are a list, whether or not they stand together.
_CROWD = 10
#: Shares of the budget: when a briefing counts as full, and what it is brought down to.
_FULL, _ROOMY = 0.9, 0.8
#: Pointers take at most this share of the budget, and a section that takes more is long.
_PART = 0.25
#: The top of the briefing or of a section, as a share of the budget's lines.
_TOP = 0.1
_AIMED_TRIALS = 5
_POINTER_BYTES = 80
_TOPIC_CHARS = 256 * 1024
_STEP = re.compile(r" {0,3}\d+[.)]\s")


class _Importance(IntEnum):
    """How much a note needs a place in the briefing."""

    #: From outside or expired, so the agent is not shown it.
    UNSEEN = 0
    PAST = 1
    ORDINARY = 2
    #: It looks like a standing fact, or its day is still far off.
    LASTING = 3
    #: Among the first notes of the briefing.
    TOP = 4
    #: A rule, a vital fact, or due soon.
    ESSENTIAL = 5
    PINNED = 6


class _Group(NamedTuple):
    """Notes that stay or move together."""

    notes: list[Note]
    importance: _Importance
    #: Among groups of one importance, the lowest leaves first.
    order: tuple[int, ...]
    is_in_briefing: bool


def fit_budget(view: TidyView) -> Iterator[Operation]:
    """Keep what matters most in the briefing, and a fifth of the budget free for new notes.

    When the briefing is nine tenths full, what matters least moves to topics, with a pointer to
    each. Notes come back from the overflow when there is room, and essential ones in any case.
    """
    if view.meter.share <= _FULL and not any(is_overflow(note.path) for note in view.notes):
        return
    yield from (repeats := list(_repeats_in_overflow(view)))
    view = view.after(repeats)
    groups = _groups(view)
    returning = [group.importance for group in groups if not group.is_in_briefing]
    if view.meter.share > _FULL or any(one >= _Importance.ESSENTIAL for one in returning):
        yield from (operations := _selection(view, groups))
        if not returning:
            return
        view = view.after(operations)
        groups = _groups(view)
    # What room is left goes to the overflow, or the next run would find something to do.
    yield from _selection(view, [group for group in groups if not group.is_in_briefing])


def _selection(view: TidyView, groups: list[_Group]) -> list[Operation]:
    """Return the operations that leave only the most important of these groups in the briefing."""
    topics = _TopicChooser(view)
    exits = [[topics.operation_for(n) for n in g.notes if g.is_in_briefing] for g in groups]
    sizes = [_share(view, group.notes) for group in reversed(groups)]
    kept = [*reversed(list(accumulate(sizes))), 0.0]

    def without_first(number: int) -> list[Operation]:
        back = [note for one in groups[number:] if not one.is_in_briefing for note in one.notes]
        back.sort(key=lambda note: (note.path, note.line))
        returns = [Promote(note, "back from the overflow") for note in back]
        return [one for some in exits[:number] for one in some] + returns

    def fewest_to_leave(share: float, low: int, high: int) -> int:
        """Return how few groups, from `low` to `high`, must leave to come within this share.

        Only a trial tells how much room headings and pointers take. Trials are slow, so the first
        few are aimed by the notes' own sizes, and only then does the search go on by halving.
        """
        overhead, trials = 0.0, 0
        while low < high:
            number = (low + high) // 2
            if trials < _AIMED_TRIALS:
                number = next(
                    (n for n in range(low, high) if kept[n] + overhead <= share), high - 1
                )
            measured = view.after(without_first(number)).meter.share
            overhead, trials = measured - kept[number], trials + 1
            if measured <= share:
                high = number
            else:
                low = number + 1
        return low

    lesser = sum(group.importance < _Importance.ESSENTIAL for group in groups)
    cut = fewest_to_leave(_ROOMY, 0, lesser)
    if cut == lesser:  # Only essential groups may use up the room that is kept for new notes.
        cut = fewest_to_leave(1, lesser, len(groups))
    return without_first(cut)


def _repeats_in_overflow(view: TidyView) -> Iterator[Operation]:
    """Drop each note of the overflow that was saved again later, or both would be shown."""
    if not any(is_overflow(path) for path in {note.path for note in view.notes}):
        return
    kept: dict[object, Note] = {}
    notes = [note for note in view.notes if note.path == view.briefing or is_overflow(note.path)]
    for note in sorted(notes, key=lambda note: (note.path != view.briefing, not note.section)):
        if note.outside or note.pinned or view.is_in_sequence(note) or view.lead_in(note):
            continue
        key = view._entry(note).gist, folded_trail(view.headings(note)[-1:])
        if key in kept and note.path != view.briefing:
            yield Merge([kept[key], note], kept[key].text, "duplicate")
        else:
            kept[key] = note
            kept.setdefault((key[0], ()), note)  # A note with no section repeats one in any.


def _groups(view: TidyView) -> list[_Group]:
    """Return the groups that may leave the briefing or come back, the least important first."""
    notes = [note for note in view.notes if note.path == view.briefing or is_overflow(note.path)]
    staying = {n for n in notes if _is_pointer(n) or (n.pinned and n.path == view.briefing)}
    # The lead-in of a pinned note stays, and so the rest of its list leaves last of its kind.
    bound = {view.lead_in(note) for note in staying} - {None}
    crowds, top = _crowds(view.notes, notes), max(3, _TOP * view.meter.max_lines)
    places = {note.id: at for at, note in enumerate(filterfalse(_is_pointer, notes))}
    sections: dict[tuple[str, ...], list[Note]] = {}
    for note in notes:
        if note not in staying and note not in bound:
            sections.setdefault(folded_trail(view.headings(note)[:1]), []).append(note)

    groups = []
    for title, inside in sections.items():
        weights = {}
        for at, note in enumerate(inside):
            is_top = note.path == view.briefing and places[note.id] < top
            weights[note.id] = _importance(view, note, crowds[note.id], at < top, is_top)
        is_long = not title or _share(view, inside) > _PART
        for run in _runs(view, inside, weights, is_long=is_long):
            weight, is_in_briefing = max(weights[n.id] for n in run), run[0].path == view.briefing
            is_large = _share(view, run) > _PART
            if not is_in_briefing and (
                weight <= _Importance.PAST or is_large or any(note.outside for note in run)
            ):
                continue
            is_bulky = view.lead_in(run[0]) in bound or (is_large and len(run) > 1)
            crowd = min(crowds[note.id] for note in run).bit_length()
            order: tuple[int, ...] = (-crowd, -places[run[0].id])
            # A section's length changes as notes leave it. If that ordered the essential ones,
            # they would swap places every night.
            if weight < _Importance.ESSENTIAL:
                order = (is_bulky, not is_long, *order)
            groups.append(_Group(run, weight, order, is_in_briefing))
    return sorted(groups, key=lambda group: (group.importance, group.order))


def _runs(
    view: TidyView, section: list[Note], weights: dict[str, _Importance], *, is_long: bool
) -> Iterator[list[Note]]:
    """Cut a section into the runs of notes that stay or move together.

    A list stays with its lead-in, and a step with the other steps. In a short section, so do
    neighbours of the same importance.
    """

    def bond(note: Note) -> object:
        if lead := view.lead_in(note):
            return note.path, "list", lead.id
        if _STEP.match(view.source(note)):
            return note.path, "steps", view.headings(note)
        if is_long or note.path != view.briefing or weights[note.id] >= _Importance.ESSENTIAL:
            return note.id
        return weights[note.id]

    return (list(run) for _, run in groupby(section, key=bond))


def _share(view: TidyView, notes: list[Note]) -> float:
    """Return the share of the briefing's budget that these notes take."""
    text = "".join(map(view.source, notes))
    return max(text.count("\n") / view.meter.max_lines, len(text.encode()) / view.meter.max_bytes)


def _is_pointer(note: Note) -> bool:
    return POINTER.fullmatch(note.text) is not None


class _TopicChooser:
    """Chooses the topic of each note that leaves the briefing."""

    def __init__(self, view: TidyView) -> None:
        self._view = view
        self._pointers = [n.text for n in view.notes if n.path == view.briefing and _is_pointer(n)]
        most = _PART * min(view.meter.max_lines, view.meter.max_bytes / _POINTER_BYTES)
        #: How many more pointers the briefing may get.
        self._room = most - 1 - len(self._pointers)
        #: The titles that get a topic of their own.
        self._titles = {GENERAL}
        self._sizes: Counter[str] = Counter()
        self._notes: dict[object, Note] = {}
        for note in view.notes:
            if note.path != view.briefing:
                self._sizes[note.path] += len(note.text)
                if not note.pinned and not view.is_in_sequence(note):
                    self._notes[self._place(note.path, note)] = note

    def operation_for(self, note: Note) -> Operation:
        """Return the move of a note to its topic, or a merge if the topic has it already."""
        topic, path = self._topic(self._title(note)[:200].strip() or GENERAL)
        twin = self._notes.get(self._place(path, note))
        if twin and not self._view.is_in_sequence(note):
            return Merge([twin, note], twin.text, "duplicate")
        self._sizes[path] += len(note.text)
        return Move(note, topic, "to fit the briefing's budget", pointer=True)

    def _title(self, note: Note) -> str:
        """Return a note's outermost heading, or else its lead-in, unless that is from outside."""
        headings, lead = self._view.headings(note), self._view.lead_in(note)
        if headings:
            return headings[0] if headings[0] in self._view.headings(note, trusted=True) else ""
        return lead.text.strip("*_:") if lead and not lead.outside else ""

    def _topic(self, title: str) -> tuple[str, str]:
        """Return the name and the path of the topic for a title.

        It is the general topic if there is no room for one more pointer. After a full topic "acme"
        comes "acme 2".
        """
        if title not in self._titles:
            has_pointer = any(f"[{title}]" in one for one in self._pointers)
            is_taken = (path := self._view.topic_path(title)) == self._view.briefing
            if is_taken or is_overflow(path) or (self._room < 1 and not has_pointer):
                return self._topic(GENERAL)
            self._room -= 1
            self._titles.add(title)
        topic, numbers = title, count(2)
        while True:
            path = self._view.topic_path(topic)
            if self._sizes[path] < _TOPIC_CHARS and path not in self._view.outside_paths:
                return topic, path
            topic = f"{title} {next(numbers)}"

    def _place(self, path: str, note: Note) -> object:
        entry = self._view._entry(note)
        return path, entry.setting, entry.gist, entry.outside


def _crowds(every: Iterable[Note], wanted: Iterable[Note]) -> dict[str, int]:
    """Return how many notes each wanted one resembles, or 0 if they are too few to be a list.

    For example, each of the hundred lines of a list of orders has a crowd of about 100.
    """
    words = {note.id: _telling_words(note.text) for note in every}
    counts = Counter(word for some in words.values() for word in some)
    sizes = {n.id: median_low([counts[word] for word in words[n.id]] or [0]) for n in wanted}
    return {id_: size if size >= _CROWD else 0 for id_, size in sizes.items()}


def _importance(view: TidyView, note: Note, crowd: int, leads: bool, is_top: bool) -> _Importance:
    """Return how much it matters that a note stays in the briefing.

    `crowd` is how many notes resemble it. `leads` says that it is among the first notes of its
    section, and `is_top` that it is among the first of the whole briefing.
    """
    # An allergy is no less vital for having been told after a web lookup.
    if has_cue(view.said(note) or "", "vital", "rules") and not (note.until or crowd):
        return _Importance.ESSENTIAL
    if note.outside or note.expired:
        return _Importance.UNSEEN
    if note.pinned:
        return _Importance.PINNED
    # New notes land under the last heading whatever it says. So a heading such as "Rules" counts
    # only for the first notes under it.
    above = [*view.headings(note, trusted=True)] if leads else []
    if leads and (lead := view.lead_in(note)) and not lead.outside:
        above.append(lead.text)
    texts, today = [_plain(one) for one in (own_words(note.text), *above)], view.today
    days = _days(texts[0], today, note.at.date() if note.at else today)
    days += [note.until] if note.until else []
    if any(today <= day <= today + _SOON for day in days):
        return _Importance.ESSENTIAL
    if any(has_cue(text, *BINDING) for text in texts):
        return _Importance.LASTING if crowd else _Importance.ESSENTIAL
    is_lasting = not crowd and (
        has_negation(note.text[:READ_CHARS]) or any(has_cue(text, "lasting") for text in texts)
    )
    if days and today - _LONG_AGO < max(days) < today and not is_lasting:
        return _Importance.PAST
    if is_top and not crowd:
        return _Importance.TOP
    if is_lasting or any(day > today for day in days):
        return _Importance.LASTING
    return _Importance.ORDINARY


def _plain(text: str) -> str:
    return without_mark(text[:READ_CHARS])


def _telling_words(text: str) -> set[str]:
    words = terms_of(_plain(text))
    return {word for word in words if word.isalpha() or not any(map(str.isdigit, word))}


def _days(text: str, today: date, written: date) -> list[date]:
    """Return the days that a text names, or else the last day of each past year that it names."""
    years = (year for year in map(int, _YEAR.findall(text)) if year < today.year)
    return days_in(text, written) or [date(year, 12, 31) for year in years]
