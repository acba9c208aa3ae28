"""How much a note needs a place in the briefing.

Age is no measure: who the person is and their rules are the oldest notes. Dates, a note's place
and how many notes resemble it tell in any language. The word lists only add to that.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from enum import IntEnum
from statistics import median_low

from .._memory.notes import QUOTATION, Note
from .._text.cues import POSSIBLE_RULE, cue_form, cue_pattern
from .._text.expiry import without_mark
from .._text.statements import has_negation, statement_of

#: Health, and who the person is.
_VITAL = cue_pattern(
    "deaf blind vegan halal kosher name_is pronouns? emergency lives_in taub gehörlos sourde? "
    "aveugle sord[oa] cieg[oa] heißt wohnt s'appelle habite se_llama vive_en зовут живёт живет",
    "allerg alerg alérg uczul diabet diabèt epilep asthma anaphyla insulin intoleran coeliac "
    "celiac gluten lactos wheelchair pregnan disabilit dyslex medicat medikament vegetar végéta "
    "vegan[aeo] аллерг алерг диабет глух слеп веган вегетариан",
    "过敏 過敏 糖尿病 失聪 素食 アレルギー 알레르기 حساسية אלרג एलर्जी",
)
#: What is said of a person for good, as opposed to what happened once.
_LASTING = cue_pattern(
    "^is ^has ^works ^takes ^uses ^needs ^wants ^cannot i_am i'm i_have speaks likes loves "
    "birthday born married wife husband partner son daughter mother father timezone time_zone "
    "^about profile ^ist ^hat mag arbeitet spricht ^est aime travaille parle trabaja habla "
    "любит работает говорит",
    "prefer préf prefier bevorzug предпочита",
    "喜欢 偏好 住在 好き 住んで",
)
_TOMORROW = cue_pattern(
    "today tonight tomorrow heute morgen demain aujourd'hui hoy mañana amanhã domani "
    "сегодня завтра",
    anywhere="今天 明天 今日 明日 오늘 내일",
)
#: The starts of each month's names.
_MONTHS = (
    "jan ene gen янв", "feb fév fev фев", "mar mär мар", "apr avr abr апр", "may mai mag мая",
    "jun juin giu июн", "jul juil lug июл", "aug aoû ago авг", "sep set сен", "oct okt ott окт",
    "nov ноя", "dec dez déc dic дек",
)  # fmt: skip
_DATES = [
    re.compile(form)
    for form in (
        r"(?<!\d)(?P<year>\d{4}) ?[-/.年년] ?(?P<month>\d\d?) ?[-/.月월] ?(?P<day>\d\d?)(?!\d)",
        r"(?<!\d)(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{4})\b",
        r"(?<!\d)(?P<month>\d\d?)/(?P<day>\d\d?)/(?P<year>\d{4})\b",
        r"(?<!\d)(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日号일]",
        r"\b(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)? (?:of |de )?(?P<month>[^\W\d]{3,10})\b"
        r"(?:,? (?:de )?(?P<year>\d{4}))?",
        r"\b(?P<month>[^\W\d]{3,10}) (?P<day>\d\d?)(?:st|nd|rd|th)?\b(?:,? (?P<year>\d{4}))?",
    )
]
_YEAR = re.compile(r"(?<![\d.,:$€£#-])20\d\d(?![\d.,:]?\d)")
_SOON = timedelta(days=14)
#: A date before this is part of a biography, and no event that has passed.
_LONG_AGO = timedelta(days=5 * 365)
#: So many notes with mostly the same words are a list, whether or not they stand together.
_CROWD = 10
_READ_CHARS = 1000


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
    #: The person's own words.
    QUOTED = 6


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
    if note.pinned or QUOTATION.fullmatch(note.text):
        return Importance.QUOTED
    texts = [_plain(one) for one in (note.text, *above)]
    days = list(_days(texts[0], today, note.at.date() if note.at else today))
    days += [note.until] if note.until else []
    if any(today <= day <= today + _SOON for day in days):
        return Importance.ESSENTIAL
    if any(POSSIBLE_RULE.search(text) or _VITAL.search(text) for text in texts):
        return Importance.LASTING if crowd else Importance.ESSENTIAL
    is_lasting = not crowd and (_is_negated(note.text) or any(map(_LASTING.search, texts)))
    if days and today - _LONG_AGO < max(days) < today and not is_lasting:
        return Importance.PAST
    if is_top and not crowd:
        return Importance.TOP
    if is_lasting or any(day > today for day in days):
        return Importance.LASTING
    return Importance.ORDINARY


def may_be_binding(texts: Iterable[str]) -> bool:
    """Whether a note or what it stands under may be a rule, a vital fact or the person's words."""
    return any(
        QUOTATION.fullmatch(text)
        or _is_negated(text)
        or POSSIBLE_RULE.search(_plain(text))
        or _VITAL.search(_plain(text))
        for text in texts
    )


def _plain(text: str) -> str:
    return cue_form(without_mark(text[:_READ_CHARS]))


def _is_negated(text: str) -> bool:
    return has_negation(text[:_READ_CHARS])


def _telling_words(text: str) -> set[str]:
    words = statement_of(text[:_READ_CHARS]).words
    return {word for word in words if word.isalpha() or not any(map(str.isdigit, word))}


def _days(text: str, today: date, written: date) -> Iterator[date]:
    """The days that a text names. Where 3/4 can be read in two ways, both."""
    if _TOMORROW.search(text):
        yield written + timedelta(days=1)
    days = []
    for match in (match for form in _DATES for match in form.finditer(text)):
        year = match.groupdict().get("year")
        with suppress(ValueError):
            day = date(int(year or written.year), _month(match["month"]), int(match["day"]))
            if not year and "年" not in text and day < written - timedelta(days=180):
                day = day.replace(year=day.year + 1)  # "3 January", written in December
            days.append(day)
    yield from days
    if not days:
        years = map(int, _YEAR.findall(text))
        yield from (date(year, 12, 31) for year in years if year < today.year)


def _month(name: str) -> int:
    """0 for a word that is no month."""
    if name.isdecimal():
        return int(name)
    found = (n for n, starts in enumerate(_MONTHS, 1) if name.startswith(tuple(starts.split())))
    return next(found, 0)
