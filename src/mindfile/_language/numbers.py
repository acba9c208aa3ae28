"""The numbers in a text, whether they are figures or are spelled out.

Code can prove that a number was never said, so learning refuses such a fact without asking the
judge. Dates and times of day are left out of this, because "yesterday" may rightly become
"2030-04-13", and "3pm" may become "15:00".
"""

from __future__ import annotations

from functools import cache

from .._text.patterns import pattern
from .dates import without_dates
from .detection import Wording
from .vocabulary import ENGLISH, rows
from .words import WORD, fold

_FIGURE = pattern(r"\d+(?:[.,'  ]\d{3}(?!\d))*(?:[.,]\d+)?")
_TOKEN = pattern(rf"{_FIGURE.pattern}|{WORD.pattern}")


def unsaid_numbers(claim: str, evidence: str) -> set[int]:
    """Return the numbers of a claim that the evidence surely lacks.

    "Keeps 13 goats" has none for the evidence "I keep thirteen goats", and 13 for "I keep goats".
    The number 1 is never counted, since "a goat" gives it too.
    """
    claimed = _numbers(without_dates(claim), _spelled(ENGLISH, "numbers"), every_part=False)
    if not (claimed := claimed - {1}):
        return set()
    spelled = _spelled(ENGLISH, "numbers") | _spelled(ENGLISH, "implied numbers")
    text, language = fold(evidence), Wording(evidence).language
    if language != ENGLISH and not (language is None and text.isascii()):
        # Other languages join and inflect their number words, as in "fünfundzwanzig", and not
        # every language has a list. Where a number may be spelled out, the judge must tell.
        starts = tuple(w[:5] for w, n in _spelled(language or ENGLISH, "numbers").items() if n > 1)
        if not (language and starts) or any(w.startswith(starts) for w in WORD.findall(text)):
            return set()
    return claimed - _numbers(text, spelled, every_part=True)


def _numbers(text: str, spelled: dict[str, int], *, every_part: bool) -> set[int]:
    """Return a figure counts by its digits, so that "1,200" is "1200" and "2.5" is "2,5".

    Number words in a row are added up. With `every_part`, "twenty-five" gives 20 and 5 too.
    """
    found, total, group = set[int](), 0, 0
    for token in [*_TOKEN.findall(text), ""]:
        is_figure = token[:1].isdigit()
        value = int("".join(filter(str.isdecimal, token))[:30] or 0) if is_figure else None
        value = spelled.get(token, value)
        if token == "and" and (total or group >= 100):
            continue
        if (value is None or is_figure) and total + group:
            found.add(total + group)
            total = group = 0
        if value is None:
            continue
        if is_figure or value < 100:
            group += value
        elif value == 100:
            group = max(group, 1) * 100
        else:
            total, group = total + max(group, 1) * value, 0
        if every_part:
            parts = "".join(one if one.isdecimal() else " " for one in token[:30]).split()
            found |= {value, total + group, *map(int, parts)}
    return found


@cache
def _spelled(language: str, name: str) -> dict[str, int]:
    return {fold(word): int(value) for value, *words in rows(name, language) for word in words}
