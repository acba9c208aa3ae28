"""What a search is asked to do, and what it is narrowed to."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple, get_args

from .._errors import InvalidInputError
from .._format.checks import MAX_ID_BYTES, checked_day, checked_list, checked_moment, checked_text
from .._format.choices import RecallKind
from .._format.layout import conversation_name, stem_of
from .._format.transcripts import ROLES, transcript_name
from .._text.names import folded
from .index import Index, IndexedFile
from .units import FILE_SHIFT, MESSAGE, IndexPart

KINDS: tuple[str, ...] = get_args(RecallKind)

Moment = datetime | date | str | None
Names = str | Iterable[str] | None


class Filters(NamedTuple):
    """What a search is narrowed to."""

    kinds: frozenset[str] = frozenset(KINDS) - {"archive"}
    since: date | None = None
    until: date | None = None
    #: These three are folded, and are empty if any will do.
    speakers: frozenset[str] = frozenset()
    roles: frozenset[str] = frozenset()
    tags: frozenset[str] = frozenset()
    #: The stems of transcripts and digests. Empty for any file.
    conversations: frozenset[str] = frozenset()

    @classmethod
    def checked(
        cls, kind: Names, since: Moment, until: Moment, speaker: Names, role: Names, tag: Names,
        archive: bool, conversation: Names = None,
    ) -> Filters:  # fmt: skip
        if not isinstance(archive, bool):
            raise InvalidInputError(f"archive must be True or False, not {archive!r:.40}.")
        kinds = _names(kind, "kind", KINDS) or cls().kinds
        speakers, roles = _names(speaker, "speaker"), _names(role, "role", ROLES)
        tags = frozenset(name.lstrip("#") for name in _names(tag, "tag"))
        stems = frozenset(map(conversation_name, _listed(conversation, "conversation")))
        if archive:
            kinds |= {"archive"}
        if stems:
            kinds &= {MESSAGE, "digest"}
        if speakers or roles:
            kinds &= {MESSAGE}
        first, last = _moment(since, "since"), _moment(until, "until")
        return cls(kinds, first, last, speakers, roles, tags, stems)

    def window(self, zone: tzinfo | None) -> tuple[float, float] | None:
        """Return the first and the last timestamp. A day counts whole."""
        if self.since is None and self.until is None:
            return None
        first = _timestamp(self.since, time.min, zone) if self.since else -1e15
        last = _timestamp(self.until, time.max, zone) if self.until else 1e15
        if first > last:
            problem = f"since ({self.since}) is after until ({self.until})"
            raise InvalidInputError(f"{problem}. Swap them.")
        return first, last

    def narrows(self, part: IndexPart) -> bool:
        """Return whether it leaves out any files of a part."""
        return bool(self.tags or self.conversations) or not self.kinds.issuperset(part.kinds)

    def admitted(self, index: Index) -> list[IndexedFile]:
        return [
            entry
            for name, entry in index.files.items()
            if entry.kind in self.kinds
            and (not self.tags or any(f"\n{tag}\n" in entry.tags for tag in self.tags))
            and (not self.conversations or stem_of(name) in self.conversations)
        ]

    def admits_speaker(self, speaker: str | None, role: str | None) -> bool:
        is_named = not self.speakers or folded(speaker or "") in self.speakers
        return is_named and (not self.roles or role in self.roles)

    def condition(self, index: Index, zone: tzinfo | None) -> str:
        """Return a condition in SQL on `units`, which holds nothing but numbers and our own words.

        The index has a log's lines at noon, so notes get some slack here, and are checked later.
        """
        parts = []
        if self.narrows(index.part):
            ids = ",".join(str(int(one.id)) for one in self.admitted(index))
            parts.append(f"id >> {FILE_SHIFT} IN ({ids})")
        if window := self.window(zone):
            slack = f"{timedelta(2).total_seconds()} * (role IS NULL)"
            parts.append(f"at BETWEEN {window[0]!r} - {slack} AND {window[1]!r} + {slack}")
        if self.speakers or self.roles:
            index.db.create_function("admits", 2, self.admits_speaker)
            parts.append("admits(speaker, role)")
        return " AND ".join(parts)


class SearchRequest(NamedTuple):
    text: str
    limit: int
    filters: Filters = Filters()
    people: bool = False
    #: If the hits are for a model to read, the bytes that they may take as it is shown them. Notes
    #: then come as passages, repeats are folded into one, and the weakest matches are left out.
    max_bytes: int | None = None
    #: Whether hits from outside are given. If not, they are only counted.
    outside: bool = True
    #: The name of the model's conversation, whose last messages it has and need not be given.
    conversation: str | None = None
    #: The offset in that transcript from which the model has the messages, if that is known.
    held_from: int | None = None
    #: Whether nobody asked for this search. The fields below are only for such a one.
    is_before_turn: bool = False
    #: Whether the agent has a note or message already, by its key.
    is_known: Callable[[str], bool] = lambda key: False
    #: Who speaks, if the host has said so.
    asker: str | None = None
    #: Whether to look for the notes that fall due in the next few days, too.
    wants_due: bool = False

    @property
    def transcript(self) -> str:
        """The name of the file of the model's conversation, or an empty string."""
        return transcript_name(self.conversation) if self.conversation else ""


def limit_for(max_bytes: int) -> int:
    """Return how many hits a model may be given in so many bytes, if no limit is set."""
    return max(max_bytes // 80, 8)


def _listed(value: Names, what: str) -> list[str]:
    if value is None:
        return []
    given = [value] if isinstance(value, str) else checked_list(value, what)
    if not given:
        raise InvalidInputError(f"{what} is an empty list. Name one, or leave it out.")
    return [checked_text(one, what, MAX_ID_BYTES) for one in given]


def _names(value: Names, what: str, choices: Collection[str] = ()) -> frozenset[str]:
    names = frozenset(map(folded, _listed(value, what)))
    if choices and (unknown := names.difference(choices)):
        raise InvalidInputError(f"{what} takes {', '.join(choices)}, not {min(unknown)!r:.40}.")
    return names


def _moment(value: Moment, what: str) -> date | None:
    if isinstance(value, datetime):
        return checked_moment(value, what)
    return None if value is None else checked_day(value, what)


def _timestamp(moment: date, hour: time, zone: tzinfo | None) -> float:
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, hour, zone)
    return exact.timestamp()
