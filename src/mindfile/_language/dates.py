"""Reading dates, such as "2030-03-05", "5 March", "in May 2023" or "last Tuesday".

`period_in` reads the period that a question asks about, and `days_in` the days that a note names.
Dates in figures are read in any language, and the names of months where `data/` has them. Phrases
such as "two weeks ago" are read in English only.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from .._text.patterns import pattern
from .vocabulary import ENGLISH, LANGUAGES, entries, in_any_language, rows
from .words import fold, words_in

Days = tuple[date, date]  # the first and the last

_YEARS_BACK = 12
_HALF_A_YEAR = timedelta(183)
#: The number of each month, by each of its folded names in any language.
_MONTHS = {
    fold(name): number
    for language in LANGUAGES
    for number, names in enumerate(rows("months", language), 1)
    for name in names
}
#: In German "hier" means "here", so it counts only in a text that is known to be French.
_YESTERDAY = "|".join(sorted(map(fold, in_any_language("yesterday") - {"hier"}))).replace("_", " ")
_TODAY = "|".join(sorted(map(fold, in_any_language("today"))))
_SOON = "|".join([_TODAY, *sorted(map(fold, in_any_language("tomorrow")))])
#: The German and Spanish words for "tomorrow" also mean "morning", as in "guten Morgen".
_TOMORROW = "(?<!guten )(?<!heute )(?<!am )(?<!jeden )(?<!la )(?<!esta )"
_TOMORROW += f"(?:{'|'.join(sorted(map(fold, in_any_language('tomorrow'))))})"
_TOMORROW_HINT = pattern("|".join(sorted(in_any_language("tomorrow"))))
(_WEEKDAYS,) = rows("weekdays")
_COUNTS = {word: int(value) for value, word, *_ in rows("numbers")[1:13]}
_COUNTS |= {"a": 1, "an": 1, "couple of": 2, "few": 3}
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_PARTS = {"first week": (1, 7), "second week": (8, 14), "third week": (15, 21), "early": (1, 10)}
_PARTS |= {"beginning": (1, 10), "start": (1, 10), "mid": (10, 20), "middle": (10, 20)}
_PARTS |= {"last week": (23, 31), "late": (20, 31), "end": (20, 31), "first weekend": (1, 8)}

_MONTH = rf"(?P<month>{'|'.join(sorted(entries('months', ENGLISH)))})\b\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_ANY_YEAR = rf"(?:,? ?(?:of |de )?{_YEAR})?"
_COUNT = rf"(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)})"
_CLOCK = r"\d\d?(?::\d\d)+(?: ?[ap]\.?m)?|\d\d?(?:\.\d\d)? ?(?:[ap]\.?m|o'clock|uhr)"
_UNIT = "(?P<unit>day|week|month|year)s?"
#: Most messages name no period, and this spares them the longer patterns.
_HINT = pattern(
    rf"\d|day|week|month|year|night|morning|noon|evening|{_YESTERDAY}|{_SOON}"
    rf"|\b(?:{'|'.join([*(names[-1][:3] for names in rows('months')), *_SEASONS])})"
)
_IN_FIGURES = pattern(r"\d[-/.] ?\d\d?[-/.]|\d ?[月월]")
_DIGIT = pattern(r"\d")
#: `\b` would not do at a form's ends, since Chinese has no spaces.
_LETTER = "[0-9a-z\u0370-\u06ff]"
_BEFORE = pattern(r"\b(?:before|prior to|by|as of) (?:the )?$")


class Period(NamedTuple):
    #: More than one where the year is not given.
    spans: list[Days]
    #: Where in the text it is named.
    start: int
    end: int

    def looks_back(self, today: date) -> bool:
        """Return whether it is over. With no year, it is if it last came within half a year."""
        ends = [last for _, last in self.spans if last < today]
        if len(self.spans) > 2:
            return bool(ends) and today - max(ends) < _HALF_A_YEAR
        return len(ends) == len(self.spans)


def period_in(text: str, today: date, language: str | None = None) -> Period | None:
    """Return the first period that a folded text with single spaces names.

    Where it could be past or to come, as "on Friday" or "3 May" could, it has a span for each.
    """
    if language == "french":
        text = re.sub(r"\bhier\b", "ieri", text)
    if not _HINT.search(text):
        return None
    for form, read in _DAY_FORMS + _FORMS if _may_have_a_date(text) else _FORMS:
        if match := re.search(_whole(form), text):
            with suppress(ValueError, OverflowError):
                if spans := read(match.groupdict(""), today):
                    if _BEFORE.search(text, 0, match.start()):
                        spans = [(first - timedelta(7), last) for first, last in spans]
                    return Period(spans, *match.span())
    return None


def days_in(text: str, written: date) -> list[date]:
    """Return the days that a note names, given the day on which it was written.

    "3 January" in a note of December is in the next year. "3/4/2030" gives both of its readings.
    "Today" and "tomorrow" both give the day after the note, by which either is over.
    """
    text = " ".join(fold(text).split())
    days = [written + timedelta(1)] if re.search(_whole(_SOON), text) else []
    return days + _calendar_days(text, written)


def days_told_of(text: str, written: date) -> list[date]:
    """Return the days that a text tells of: like `days_in`, but "today" adds no day.

    This runs on every note and message that is indexed, so it is quick where there is no date.
    """
    if not (_DIGIT.search(text) or _TOMORROW_HINT.search(text.lower())):
        return []
    text = " ".join(fold(text).split())
    days = [written + timedelta(1)] if re.search(_whole(_TOMORROW), text) else []
    return days + _calendar_days(text, written)


def without_dates(text: str) -> str:
    """Return a text folded, and without the days, years and times of day that it names."""
    text = " ".join(fold(text).split())
    for form in (*(form for form, _ in _DAY_FORMS), _CLOCK, _YEAR, r"\d\d?(?:st|nd|rd|th)"):
        text = re.sub(_whole(form), " ", text)
    return text


def weekday_of(day: date) -> str:
    """Return a day's weekday in English, as prompts give it. `strftime` follows the locale."""
    return _WEEKDAYS[day.weekday()].capitalize()


def _may_have_a_date(text: str) -> bool:
    """Return False for most texts, which are then spared the long patterns of `_DAY_FORMS`."""
    if not _DIGIT.search(text):
        return False
    return bool(_IN_FIGURES.search(text)) or not _MONTHS.keys().isdisjoint(words_in(text))


def _calendar_days(text: str, written: date) -> list[date]:
    days = []
    for form, read in _DAY_FORMS if _may_have_a_date(text) else ():
        for match in re.finditer(_whole(form), text):
            found = match.groupdict("")
            with suppress(ValueError, OverflowError, StopIteration):  # Such as 31 February.
                named = [day for day, _ in read(found, written)] if found["day"] else []
                if found.get("year"):
                    days += named
                else:  # The first such day from half a year before on.
                    days.append(next(d for d in reversed(named) if d >= written - _HALF_A_YEAR))
        text = re.sub(_whole(form), " ", text)  # A later form must not read a part of it again.
    return days


def _whole(form: str) -> str:
    return rf"(?<!{_LETTER})(?:{form})(?!{_LETTER})"


def _calendar(found: dict[str, str], today: date) -> list[Days]:
    from calendar import monthrange  # only now, as it is slow to import

    month = _MONTHS.get(found["month"]) or int(found["month"])
    first, last = _PARTS.get(found.get("part", ""), (1, 31))
    if found.get("day"):
        first = last = int(found["day"])
    spans = []
    for year in _years(found, today):
        with suppress(ValueError):
            end = min(last, monthrange(year, month)[1])
            spans.append((date(year, month, first), date(year, month, end)))
    return spans


def _either_order(found: dict[str, str], today: date) -> list[Days]:
    """5/3/2030 is in March or in May, depending on who writes it."""
    swapped = found | {"day": found["month"], "month": found["day"]}
    return _calendar(found, today) + _calendar(swapped, today)


def _season(found: dict[str, str], today: date) -> list[Days]:
    starts = [date(year, _SEASONS[found["season"]], 1) for year in _years(found, today)]
    spans = [(start, start + timedelta(91)) for start in starts]
    return spans if found["year"] else [span for span in spans if span[1] < today][:1]


def _years(found: dict[str, str], today: date) -> list[int]:
    if found.get("year"):
        return [int(found["year"])]
    return [today.year - back for back in range(-1, _YEARS_BACK)]


def _year(found: dict[str, str], today: date) -> list[Days]:
    return [(date(int(found["year"]), 1, 1), date(int(found["year"]), 12, 31))]


def _ago(found: dict[str, str], today: date) -> list[Days]:
    unit = _UNIT_DAYS[found["unit"]]
    day = today - timedelta(unit * (_COUNTS.get(found["count"]) or int(found["count"])))
    slack = timedelta(unit if found["count"] in ("few", "couple of") else unit // 2)
    return [(day - slack, day + slack)]


def _past(found: dict[str, str], today: date) -> list[Days]:
    count = _COUNTS.get(found["count"]) or int(found["count"] or 1)
    return [(today - timedelta(count * _UNIT_DAYS[found["unit"]]), today)]


def _ahead(found: dict[str, str], today: date) -> list[Days]:
    count = _COUNTS.get(found["count"]) or int(found["count"])
    unit = _UNIT_DAYS[found["unit"]]
    day, slack = today + timedelta(count * unit), timedelta(unit // 2)
    return [(day - slack, day + slack)] if found["how"] == "in" else [(today, day)]


def _this_last_or_next(found: dict[str, str], today: date) -> list[Days]:
    def span_of(day: date) -> Days:
        if found["unit"] == "week":
            return day - timedelta(day.weekday()), day + timedelta(6 - day.weekday())
        if found["unit"] == "year":
            return date(day.year, 1, 1), date(day.year, 12, 31)
        first = day.replace(day=1)
        return first, (first + timedelta(31)).replace(day=1) - timedelta(1)

    first, last = span_of(today)
    inside = {"this": today, "last": first - timedelta(1), "next": last + timedelta(1)}
    return [span_of(inside[found["which"]])]


def _weekday(found: dict[str, str], today: date) -> list[Days]:
    is_weekend = found["name"] == "weekend"
    number = 6 if is_weekend else _WEEKDAYS.index(found["name"])
    before = today - timedelta((today.weekday() - number) % 7 or 7)
    after = before + timedelta(7)
    # People disagree on whether "next Friday" is the coming one, or the one after that.
    days = {"last": [before], "past": [before], "next": [after, after + timedelta(7)]}
    return [(day - timedelta(is_weekend), day) for day in days.get(found["how"], [before, after])]


def _days_back(count: int) -> Callable[[dict[str, str], date], list[Days]]:
    return lambda _, today: [(today - timedelta(count), today - timedelta(count))]


#: A pattern, and the function that turns the groups of its match and today's date into days.
_Form = tuple[str, Callable[[dict[str, str], date], list[Days]]]
_DAY_FORMS: list[_Form] = [
    (rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?:t[\d:]+z?)?", _calendar),
    (rf"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?{_YEAR}", _calendar),
    (rf"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/]{_YEAR}", _either_order),
    (
        rf"(?:{_YEAR} ?[年년] ?)?(?P<month>\d\d?) ?[月월](?: ?(?P<day>\d\d?) ?[日号號일])?",
        _calendar,
    ),
    (rf"{_DAY}\.? ?(?:of )?{_MONTH}{_ANY_YEAR}", _calendar),
    (rf"{_DAY}(?:\.|er)? (?:de )?(?P<month>{'|'.join(_MONTHS)}){_ANY_YEAR}", _calendar),
    (rf"{_MONTH} (?:the )?{_DAY}\b{_ANY_YEAR}", _calendar),
]
#: Longer periods, and those that count from today. The first form that fits is taken.
_FORMS: list[_Form] = [
    (rf"(?P<part>{'|'.join(_PARTS)})[ -](?:of )?{_MONTH}{_ANY_YEAR}", _calendar),
    (rf"{_MONTH},? (?:of )?{_YEAR}", _calendar),
    (rf"(?:in|during|of|last|this) {_MONTH}", _calendar),
    (
        rf"(?=last |[a-z]+ (?:of )?\d)(?:last )?(?P<season>{'|'.join(_SEASONS)}){_ANY_YEAR}",
        _season,
    ),
    (rf"(?:in|during|of|year) {_YEAR}", _year),
    ("day before yesterday", _days_back(2)),
    (_YESTERDAY, _days_back(1)),
    (rf"{_COUNT} {_UNIT} (?:ago|back)", _ago),
    ("day after tomorrow", _days_back(-2)),
    (_TOMORROW, _days_back(-1)),
    (rf"(?P<how>in|next) {_COUNT} {_UNIT}", _ahead),
    (
        rf"(?P<how>last|past|next|this|on|over the) (?P<name>weekend|{'|'.join(_WEEKDAYS)})",
        _weekday,
    ),
    (
        rf"(?:past|the last|last(?= {_COUNT.replace('?P<count>', '')} )) (?:{_COUNT} )?{_UNIT}",
        _past,
    ),
    ("(?P<which>this|last|next) (?P<unit>week|month|year)", _this_last_or_next),
    (f"{_TODAY}|this (?:morning|afternoon|evening)", _days_back(0)),
]
