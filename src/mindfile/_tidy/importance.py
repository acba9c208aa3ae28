"""How much a note needs a place in the briefing.

Age is no measure: who the person is and their rules are the oldest notes. Dates, a note's place
and how many notes resemble it tell in any language. The word lists only add to that.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta
from enum import IntEnum
from statistics import median_low

from .._language.cues import Cue, has_cue, has_negation
from .._language.dates import days_in
from .._language.words import terms_of
from .._memory.notes import Note, own_words
from .._text.expiry import without_mark

_YEAR = re.compile(r"(?<![\d.,:$€£#-])20\d\d(?![\d.,:]?\d)")
_SOON = timedelta(days=14)
#: A date before this is part of a biography, and no event that has passed.
_LONG_AGO = timedelta(days=5 * 365)
#: So many notes with mostly the same words are a list, whether or not they stand together.
_CROWD = 10
_READ_CHARS = 1000
_BINDING: tuple[Cue, ...] = ("rules", "possible rules", "vital")


class Importance(IntEnum):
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


class Crowds:
    """How many notes each note resembles."""

    def __init__(self, notes: Iterable[Note]) -> None:
        self._words = {note.id: _telling_words(note.text) for note in notes}
        self._counts = Counter(word for words in self._words.values() for word in words)

    def size(self, note: Note) -> int:
        """How many notes have its words, or 0 if they are too few to be a list."""
        size = median_low([self._counts[word] for word in self._words[note.id]] or [0])
        return size if size >= _CROWD else 0


def importance(
    note: Note, today: date, *, above: Iterable[str] = (), is_top: bool = False, crowd: int = 0
) -> Importance:
    """`above` has the headings and the lead-in that speak for the note."""
    if note.outside or note.expired:
        return Importance.UNSEEN
    if note.pinned:
        return Importance.PINNED
    texts = [_plain(one) for one in (own_words(note.text), *above)]
    days = _days(texts[0], today, note.at.date() if note.at else today)
    days += [note.until] if note.until else []
    if any(today <= day <= today + _SOON for day in days):
        return Importance.ESSENTIAL
    if any(has_cue(text, *_BINDING) for text in texts):
        return Importance.LASTING if crowd else Importance.ESSENTIAL
    is_lasting = not crowd and (
        _is_negated(note.text) or any(has_cue(text, "lasting") for text in texts)
    )
    if days and today - _LONG_AGO < max(days) < today and not is_lasting:
        return Importance.PAST
    if is_top and not crowd:
        return Importance.TOP
    if is_lasting or any(day > today for day in days):
        return Importance.LASTING
    return Importance.ORDINARY


def may_be_binding(texts: Iterable[str]) -> bool:
    """Whether a note or what it stands under may be a rule or a vital fact."""
    return any(_is_negated(text) or has_cue(_plain(text), *_BINDING) for text in texts)


def _plain(text: str) -> str:
    return without_mark(text[:_READ_CHARS])


def _is_negated(text: str) -> bool:
    return has_negation(text[:_READ_CHARS])


def _telling_words(text: str) -> set[str]:
    words = terms_of(_plain(text))
    return {word for word in words if word.isalpha() or not any(map(str.isdigit, word))}


def _days(text: str, today: date, written: date) -> list[date]:
    """Return the days that a text names, or else the last day of each past year that it names."""
    years = (year for year in map(int, _YEAR.findall(text)) if year < today.year)
    return days_in(text, written) or [date(year, 12, 31) for year in years]
