"""The days that a question names, such as "in May 2023" or "last Tuesday"."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from .._text.patterns import pattern
from . import lexicon

Days = tuple[date, date]  # the first and the last

_YEARS_BACK = 12
_HALF_A_YEAR = timedelta(183)
_MONTHS = [name[:3] for name in lexicon.MONTHS.split()]
#: Each month as it stands after a day's number in other languages, without accents.
_MONTHS_ELSEWHERE = {
    name: number
    for number, names in enumerate(
        (
            "januar januari enero janvier gennaio janeiro ocak stycznia января",
            "februar februari febrero fevrier febbraio fevereiro subat lutego февраля",
            "marz maerz maart marzo mars marco mart marts marca марта",
            "abril avril aprile nisan kwietnia апреля",
            "mai mei maj mayo maggio maio mayis maja мая",
            "juni junio juin giugno junho haziran czerwca июня",
            "juli julio juillet luglio julho temmuz lipca июля",
            "augustus augusti agosto aout agustos sierpnia августа",
            "septiembre septembre settembre setembro eylul wrzesnia сентября",
            "oktober octubre octobre ottobre outubro ekim pazdziernika октября",
            "noviembre novembre novembro kasim listopada ноября",
            "dezember diciembre decembre dicembre dezembro aralik grudnia декабря",
        ),
        1,
    )
    for name in names.split()
}
_YESTERDAY = (
    "yesterday|last night|gestern|gisteren|igar|ayer|ieri|ontem|dun|wczoraj|вчера|вчора|χθες|أمس"
    "|昨天|昨日|어제|เมื่อวาน"
)
_WEEKDAYS = lexicon.WEEKDAYS.split()
_COUNTS = {"a": 1, "an": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6}
_COUNTS |= {"seven": 7, "eight": 8, "nine": 9, "ten": 10, "couple of": 2, "few": 3}
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_PARTS = {"first week": (1, 7), "second week": (8, 14), "third week": (15, 21), "early": (1, 10)}
_PARTS |= {"beginning": (1, 10), "start": (1, 10), "mid": (10, 20), "middle": (10, 20)}
_PARTS |= {"last week": (23, 31), "late": (20, 31), "end": (20, 31), "first weekend": (1, 8)}

_MONTH = f"(?P<month>{lexicon.MONTHS.replace(' ', '|')}|sept|{'|'.join(_MONTHS)})\\b\\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_ANY_YEAR = rf"(?:,? ?(?:of |de )?{_YEAR})?"
_COUNT = rf"(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)})"
_UNIT = "(?P<unit>day|week|month|year)s?"
#: Most messages name no period, and this spares them the longer patterns.
_HINT = pattern(
    rf"\d|day|week|month|year|night|morning|noon|evening|{_YESTERDAY}"
    rf"|\b(?:{'|'.join([*_MONTHS, *_SEASONS])})"
)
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
        """Whether it is over. Without a year: whether its last time is nearer than its next."""
        ends = [last for _, last in self.spans if last < today]
        if len(self.spans) > 2:
            return bool(ends) and today - max(ends) < _HALF_A_YEAR
        return bool(ends)


def period_in(text: str, today: date, language: str | None = None) -> Period | None:
    """`text` is folded, with single spaces."""
    if language == "french":  # in German, "hier" is "here"
        text = re.sub(r"\bhier\b", "ieri", text)
    for form, read in _FORMS if _HINT.search(text) else ():
        if match := re.search(rf"(?<!{_LETTER})(?:{form})(?!{_LETTER})", text):
            with suppress(ValueError, OverflowError):
                if spans := read(match.groupdict(""), today):
                    if _BEFORE.search(text, 0, match.start()):
                        spans = [(first - timedelta(7), last) for first, last in spans]
                    return Period(spans, *match.span())
    return None


def _calendar(found: dict[str, str], today: date) -> list[Days]:
    from calendar import monthrange  # only now, as it is slow to import

    named = found["month"]
    if named.isdigit():
        month = int(named)
    else:
        month = _MONTHS_ELSEWHERE.get(named) or _MONTHS.index(named[:3]) + 1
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
    return [today.year - back for back in range(_YEARS_BACK)]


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


def _this_or_last(found: dict[str, str], today: date) -> list[Days]:
    def start(day: date) -> date:
        if found["unit"] == "week":
            return day - timedelta(day.weekday())
        return day.replace(month=1 if found["unit"] == "year" else day.month, day=1)

    if found["which"] == "this":
        return [(start(today), today)]
    last = start(today) - timedelta(1)
    return [(start(last), last)]


def _weekday(found: dict[str, str], today: date) -> list[Days]:
    is_weekend = found["name"] == "weekend"
    number = 6 if is_weekend else _WEEKDAYS.index(found["name"])
    day = today - timedelta((today.weekday() - number) % 7 or 7)
    return [(day - timedelta(is_weekend), day)]


def _days_back(count: int) -> Callable[[dict[str, str], date], list[Days]]:
    return lambda _, today: [(today - timedelta(count), today - timedelta(count))]


#: The first form that fits is taken.
_FORMS: list[tuple[str, Callable[[dict[str, str], date], list[Days]]]] = [
    (rf"{_YEAR}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)", _calendar),
    (rf"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?{_YEAR}", _calendar),
    (rf"(?P<day>\d\d?)/(?P<month>\d\d?)/{_YEAR}", _either_order),
    (
        rf"(?:{_YEAR} ?[年년] ?)?(?P<month>\d\d?) ?[月월](?: ?(?P<day>\d\d?) ?[日号號일])?",
        _calendar,
    ),
    (rf"{_DAY}\.? ?(?:of )?{_MONTH}{_ANY_YEAR}", _calendar),
    (rf"{_DAY}(?:\.|er)? (?:de )?(?P<month>{'|'.join(_MONTHS_ELSEWHERE)}){_ANY_YEAR}", _calendar),
    (rf"{_MONTH} (?:the )?{_DAY}\b{_ANY_YEAR}", _calendar),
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
    (rf"(?:last|past|on|over the) (?P<name>weekend|{'|'.join(_WEEKDAYS)})", _weekday),
    (
        rf"(?:past|the last|last(?= {_COUNT.replace('?P<count>', '')} )) (?:{_COUNT} )?{_UNIT}",
        _past,
    ),
    ("(?P<which>this|last) (?P<unit>week|month|year)", _this_or_last),
    ("today|this (?:morning|afternoon|evening)", _days_back(0)),
]
