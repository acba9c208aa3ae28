"""What a source is read into: pieces of Markdown, each with its role, its owner and its date."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from datetime import datetime, time
from typing import Any, Literal, NamedTuple

from .._format.checks import fits_every_zone
from .._format.layout import stem_of
from .._text import frontmatter
from .._text.names import day_of

#: "file" is a topic or a log that is kept whole, as a "soul" is. The others are merged by note:
#:
#: briefing, shared   into MEMORY.md of the agent, or of all agents
#: profile            what one agent knows of its person; `profiles.py` decides where it goes
#: about              into ABOUT.md
#: rules              into the agent's own rules
#: notes, archive     into a topic, or the archive
Role = Literal[
    "briefing", "shared", "profile", "about", "rules", "soul", "notes", "archive", "file"
]

#: Keys of frontmatter that date a file, without `_` and `-`. The most telling come first.
_DATE_KEYS = (
    "modified", "updated", "updatedat", "lastupdated", "lastmodified", "lastmod", "modifiedat",
    "datemodified", "date", "created", "createdat", "datecreated",
)  # fmt: skip
_DAY = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
#: A day at the start of a file's name, year first. Its parts may be folders, as in `2030/03/09.md`.
_DAY_IN_NAME = re.compile(
    r"(?<![^/])((?:19|20)\d\d)(?:[-_. /](\d\d?)[-_. /](\d\d?)|(\d\d)(\d\d))"
    r"(?=(?:[-_ ][^/]*)?\.\w+\Z)"
)


class SourcePart(NamedTuple):
    """Markdown from one file of the source, and whose it is."""

    source: str
    role: Role
    text: str = ""
    #: For a topic, its path under `memory/`.
    name: str = ""
    #: Their names in the source. None stands for its unnamed agent, and for its owner.
    agent: str | None = None
    person: str | None = None
    #: When it was last written, if that is known.
    at: datetime | None = None
    #: Notes that an earlier import of this file may have brought, and that must go.
    outdated: str = ""
    #: The encoding, if it had to be guessed.
    guessed: str | None = None
    remarks: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()

    def remarking(self, remark: str) -> SourcePart:
        return self._replace(remarks=(*self.remarks, remark))


def with_iso_day(name: str) -> str:
    """Spell the day in a file's name as a log's is: `2030_03_09.md` becomes `2030-03-09.md`."""

    def spelled(found: re.Match[str]) -> str:
        day = "-".join(part.zfill(2) for part in found.groups() if part)
        return day if day_of(day) else found[0]

    return _DAY_IN_NAME.sub(spelled, name)


def written_at(name: str, text: str, saved: datetime | None, now: datetime) -> datetime | None:
    """Date a file by its name, its frontmatter or its last save, ignoring times in the future."""
    day = day_of(stem_of(name))
    stated = (moment_of(value, now) for value in _dates_in(frontmatter.split(text)[0]))
    moments = (moment_of(str(day), now), *stated, saved)
    return next((moment for moment in moments if moment and moment <= now), None)


def moment_of(value: object, now: datetime) -> datetime | None:
    """Read an ISO time, a day, or a count of seconds or milliseconds since 1970.

    A time that names no zone is taken to be in that of `now`.
    """
    typed = str(value).strip()
    try:
        if re.fullmatch(r"\d{9,13}(?:\.\d*)?", typed):
            seconds = float(typed)
            return datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, now.tzinfo)
        try:
            moment = datetime.fromisoformat(typed)
        except ValueError:
            if not (day := _DAY.match(typed)):
                return None
            moment = datetime(int(day[1]), int(day[2]), int(day[3]))
    except (ValueError, OverflowError, OSError):
        return None
    if moment.tzinfo is None:
        if moment.time() == time() and moment.date() < now.date():
            moment = moment.replace(hour=12)  # so that it is the same day in other zones
        moment = moment.replace(tzinfo=now.tzinfo)
    return moment if fits_every_zone(moment) else None


def _dates_in(values: Mapping[str, Any]) -> Iterator[object]:
    nested = values.get("metadata")
    pairs = [*values.items(), *(nested.items() if isinstance(nested, Mapping) else ())]
    by_key = {re.sub(r"[-_ ]", "", str(key)).lower(): value for key, value in pairs}
    return (by_key[key] for key in _DATE_KEYS if key in by_key)
