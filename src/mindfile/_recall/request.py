"""What a search is asked: the caller's request, and what its text asks for.

`SearchRequest` and `Filters` hold the caller's arguments. `Query` reads the text. For
example, "What did I cook yesterday?" has the term "cook", names yesterday as its period, and is
about the words of the person. That step reads only the text. `interpretation.py` then reads the
query in the light of what is stored.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Mapping
from datetime import date, datetime, time, timedelta, tzinfo
from functools import cache
from typing import NamedTuple, get_args

from .._errors import InvalidInputError
from .._format.checks import MAX_ID_BYTES, checked_day, checked_list, checked_moment, checked_text
from .._format.layout import conversation_name, stem_of
from .._format.settings import RecallKind
from .._format.transcripts import ROLES, transcript_name
from .._language.dates import period_in
from .._language.detection import Wording
from .._language.vocabulary import entries
from .._language.words import everyday_terms, fold, is_unspaced, listed_terms, terms_of, words_in
from .._text.names import folded
from .._text.patterns import pattern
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
        """Return the filters for a caller's arguments, or raise `InvalidInputError`."""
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
        """Return the files of an index that have the wanted kind, tag and conversation."""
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
    """All that is asked of one search."""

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


#: Of a longer text, only the start and the end are searched for, since that is where people ask.
MAX_CHARS = 4000

# What a term counts for, where one that the query itself has counts for 1.

#: A synonym, such as "bike" for "bicycle". No two words mean quite the same.
_SYNONYM = 0.5
#: A member of a kind, such as "dog" for "pet".
_MEMBER = 0.4
#: In a follow-up, a word of the message before. It tells the subject, but is not what is asked.
_CARRIED = 0.3
#: One letter of a longer Chinese or Korean run, which says little by itself.
_LETTER = 0.3

_POLITE = pattern(
    r"\b(?:(?:can|could|would|will) you|do you (?:know|remember|recall)|(?:tell|remind|show|give"
    r"|help) me|thank you|i (?:wonder|was wondering|forgot|forget))\b"
)
_PRONOUN = pattern(r"\b(?:(i|my|me|mine)|you|your)\b")
_PAST = pattern(r"\b(?:did|was|were|had|said|told|went|have (?:i|we|you)|\w{3,}ed)\b")
_ASKS = pattern(r"\b(?:what|where|which|who|when)\b")
_PERSONAL = pattern(r"\b(?:my|our|we|(?:did|do|have|had|am|was|should) i)\b")
_ASKS_FOR_A_FACT = pattern(r"\b(?:who|when|where|why|which|did|was|were)\b")
_CONTINUES = pattern(r"(?:and|also|what about|how about)\b")
_LAST_TALK = pattern(
    r"\b(?:(?:last|previous) (?:conversation|chat|session)|(?:leave|left) off"
    r"|(?<!the )(?<!'s )last time(?! (?:i|he|she|they|it)\b))\b"
)
_CLAUSE_BREAK = pattern(r"[.!?,;:]\s| (?:and also|but|because) |[。！？，]")
_NAME_LIKE = pattern(r"(?<=[^.!?\s] )[A-ZА-Я][^\s,.?!]+|\b(?=[\w-]*\d)[a-zA-Z][\w-]+")
_UNSPACED_DATE = pattern(r"(\d ?[日号號일])")


class Query:
    """What a text asks for, as far as the text itself tells."""

    def __init__(self, text: str, now: datetime) -> None:
        """`now` gives the days that words such as "yesterday" mean."""
        if len(text) > MAX_CHARS:
            text = f"{text[: MAX_CHARS // 2]} {text[-MAX_CHARS // 2 :]}"
        self.text = " ".join(text.split())
        lower, wording = fold(self.text), Wording(self.text)
        #: Snowball's name for its language, or None if its words do not tell.
        self.language = wording.language
        pronoun = _PRONOUN.search(_POLITE.sub("", lower))
        #: Whose words "I" or "you" point to.
        self.role = ("person" if pronoun[1] else "agent") if pronoun else None
        #: Whether it speaks of the person, as "my" and "did I" do.
        self.is_personal = wording.has("possessives") or bool(_PERSONAL.search(lower))
        #: Whether it asks who, when, where, why or what was.
        self.asks_for_a_fact = bool(_ASKS_FOR_A_FACT.search(lower))
        #: Whether it has a pronoun such as "she", or starts with "and".
        self.points_back = wording.has("pronouns") or bool(_CONTINUES.match(lower))
        #: The terms of words whose spelling was mended. `words` has them as they were typed.
        self.mended = frozenset[str]()
        #: The terms that a follow-up has taken over from the messages before it.
        self.carried = frozenset[str]()
        self._read_period(lower, now)
        self._read_terms(lower, wording, now.date())

    def _read_period(self, lower: str, now: datetime) -> None:
        today, period = now.date(), period_in(lower, now.date(), self.language)
        is_past = bool(_PAST.search(lower) or (period and period.looks_back(today)))
        days = [(a, b) for a, b in period.spans if a.year > 1 and b.year < 9999] if period else []
        #: The days that it names. Without a verb in the past, "on Friday" is the coming one.
        self.days = days if is_past else sorted(span for span in days if span[1] >= today)
        #: The same days as pairs of timestamps, if it asks for what was said or written on them.
        self.spans = [_timestamps(first, last, now) for first, last in self.days]
        #: The words that name the period.
        self._period = lower[period.start : period.end] if period and self.days else ""
        if last_talk := None if self.days else _LAST_TALK.search(lower):
            self._period, is_past = last_talk[0], True
        self.is_about_the_past = is_past
        #: Whether its period is that of the conversation before, which only the index knows.
        self.is_about_last_talk = bool(last_talk)
        #: The terms that only name the period, such as "march" in "What did I buy in March?".
        self.dating = frozenset(terms_of(self._period))
        if not is_past:  # "Swimming on Fridays" answers a question about the coming Friday.
            self.dating -= listed_terms("weekdays")

    def _read_terms(self, lower: str, wording: Wording, today: date) -> None:
        text, dating = self.text, self.dating
        content = _UNSPACED_DATE.sub(r"\1 ", wording.content)
        every = list(dict.fromkeys(terms_of(content) or terms_of(text)))
        framing, small_talk = listed_terms("framing"), listed_terms("small talk")
        filler = listed_terms("chat filler").union(*map(terms_of, wording.pleasantries)) - dating
        names = frozenset(terms_of(" ".join(_NAME_LIKE.findall(text)))) - dating
        kept = [term for term in every if term not in framing or term in names]
        kept = [term for term in kept if term not in filler] or kept
        if not kept and not self.days:
            kept = every
        letters = {one for term in every if len(term) > 1 and is_unspaced(term) for one in term}
        #: Each term with how much it counts, in the order of the text.
        self.terms = {term: _LETTER if term in letters else 1.0 for term in kept}
        #: The word, in lower case, that each term comes from. Numbers and letter pairs have none.
        self.words = _words_by_term(content)
        #: Terms that may stand for one of those, each with that one and how much it counts.
        self.related = {
            other: (term, share)
            for term in self.terms
            for other, share in _related().get(term, {}).items()
            if other not in self.terms and term not in names | dating
        }
        #: The terms that are written like a name or an identifier.
        self.names = names - small_talk - filler
        #: The terms of its words of small talk, such as "thanks".
        self.chatter = small_talk.intersection(every)
        topical, clauses = frozenset(kept) - small_talk - filler - dating, _CLAUSE_BREAK.split(text)
        #: If the text has several clauses, the terms of each, without small talk and dates.
        self.clauses = [topical.intersection(terms_of(one)) for one in clauses if len(clauses) > 1]
        # Common words can make a real question: "Where do I work?" or "What is on tomorrow?".
        is_question = bool(_ASKS.search(lower) and every and (self.is_personal or self._period))
        if self._period and (self.is_about_the_past or ("?" in lower and self.days[0][1] > today)):
            is_question |= self.chatter <= dating
        self.is_small_talk = (wording.is_small_talk() or topical <= framing) and not is_question

    @property
    def has_no_subject(self) -> bool:
        """Whether it is a question in everyday words alone, such as "Which would you choose?"."""
        is_general = everyday_terms().issuperset(self.terms.keys() - self.carried)
        return is_general and "?" in self.text and not (self.is_personal or self.dating)

    def without(self, terms: Iterable[str]) -> str:
        """Return the text without these terms and the period's, if that leaves anything."""
        gone = self.dating.union(terms)
        kept = [word for word in self.text.split() if gone.isdisjoint(terms_of(word))]
        return " ".join(kept) if self.terms.keys() - gone else self.text

    def follow(self, earlier: Query, subject: Container[str]) -> None:
        """Make this query a follow-up to an earlier message.

        `subject` has the earlier terms that count in full, such as the names that "she" may mean.
        """
        new = earlier.terms.keys() - self.terms.keys() - earlier.chatter - earlier.dating
        for term, share in earlier.terms.items():
            if term in new:
                self.terms[term] = share if term in subject else share * _CARRIED
        self.words = earlier.words | self.words
        self.names |= {name for name in earlier.names & new if name in subject}
        self.carried |= new


def _words_by_term(text: str) -> dict[str, str]:
    words = {}
    for word in words_in(text):
        if len(terms := terms_of(word)) == 1:
            words[terms[0]] = word.replace("İ", "i").lower()
    return words


def _timestamps(first: date, last: date, now: datetime) -> tuple[float, float]:
    start = datetime.combine(first, time.min, now.tzinfo)
    end = datetime.combine(last + timedelta(1), time.min, now.tzinfo)
    return start.timestamp(), end.timestamp()


@cache
def _related() -> Mapping[str, Mapping[str, float]]:
    """Return the English synonyms of each term, and the members of each kind, with shares."""
    related: dict[str, dict[str, float]] = {}
    for group in sorted(entries("kinds") | entries("changes")):
        kind, *members = terms_of(group.replace("/", " "))
        related.setdefault(kind, {}).update(dict.fromkeys(members, _MEMBER))
    for group in sorted(entries("synonyms")):
        terms = terms_of(group.replace("/", " "))
        for term in terms:
            related.setdefault(term, {}).update(dict.fromkeys(terms, _SYNONYM))
    return related
