"""Reading a query in the light of what is stored.

1. A header or a signature that most messages have is cut off.
2. A word that the store lacks is read as a typo of one that it has.
3. A follow-up, such as "Is she allergic?", is joined to the messages before it.
4. Each term gets the other forms of its word that the store has, and a worth: the fewer units have
   it, the more it is worth. The counts are summed over all the searched indexes, so that scores
   from different spaces can be compared.
5. The period is settled, since only the index knows when "our last conversation" was.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from math import log
from operator import methodcaller
from typing import NamedTuple

from .._format.retractions import hashed
from .._language import spelling
from .._language.detection import LATIN
from .._language.vocabulary import entries, everyday_words, rows
from .._language.words import WORD, everyday_terms, fold, is_unspaced, stem_in, stems_of, terms_of
from .._text.patterns import pattern
from .index import LENGTH, NAMED, SPEAKER, UNITS, Index, name_terms
from .indexes import Indexes
from .request import MAX_CHARS, Query, SearchRequest
from .units import MESSAGE, Stale, Unit, UnitPlace, UnitReader, use_term

# What a term counts for, where one that the query itself has counts for 1.

#: Another form of the same word, found by a stemmer that may be the wrong one.
_FORM = 0.9
#: A word that only starts alike, such as "photograph" for "photographer".
_SAME_START = 0.4
#: In a message, a speaker's name is mostly a greeting, and a date is not the message's own.
_SPEAKER_NAME, _DATE_WORD = 0.1, 0.2

_MAX_TERMS = 24
#: A store is taken to have so many units beyond its own. Otherwise no word of a store of one note
#: would count as rare.
_UNSEEN_UNITS = 30
#: A message with more unknown words than this is about something new, and not full of typos.
_MAX_TYPOS = 3
#: A message with more terms than this stands by itself, even with a pronoun in it.
_MAX_FOLLOW_UP_TERMS = 6
#: A longer reply has too many names for a pronoun to stand for them all.
_SHORT_REPLY_TERMS = 20
#: How many messages back a follow-up's subject is looked for.
_LOOK_BACK = 6
#: Words are taken to be akin if they share so many letters at the start.
_START, _MIN_STEM = 5, 3
#: How many terms with the same start are looked at, for English and for other languages.
_ENGLISH_ROWS, _OTHER_ROWS = 7, 40
#: The index's English stemmer leaves up to so many letters of another language's ending.
_ENDING = 3

#: Boilerplate is what this share of people's latest messages have, and at least three of them.
_SAMPLE, _SHARE_OF_MESSAGES, _MIN_MESSAGES = 20, 0.6, 3
#: A group in brackets, which may span lines, or else the text up to the end of a line or a bar.
_PIECE = pattern(r"\s*(?:\{(?:[^{}]|\{[^{}]*\})*\}|\[[^\[\]]*\]|[^\n|{]+\|?|\S)")


#: For each term that stands for one of the query's, that one and how much it counts.
Forms = dict[str, tuple[str, float]]


class Term(NamedTuple):
    text: str
    #: The term of the query that it is or stands for, and how far it does.
    main: str
    share: float


class Interpretation:
    """A query, with what each of its terms is worth in the indexes that were surveyed for it."""

    def __init__(self, indexes: Indexes, request: SearchRequest, query: Query) -> None:
        """`query` is the request's text as it stands. It may be changed or replaced."""
        self._reading, self._indexes, self._request = indexes.reading, indexes, request
        own = (part for part in indexes.parts if part.space == indexes.reading.access.own)
        #: The part that has the audience's own conversations.
        self._own = next((part for part in own if MESSAGE in part.kinds), None)
        self.query = query
        #: The terms of the messages' boilerplate, if this message has any.
        self.boilerplate = frozenset[str]()
        if request.is_before_turn and len(_PIECE.findall(request.text[:MAX_CHARS].strip())) > 1:
            if self._own:
                self.boilerplate = indexes.use(self._own, _boilerplate_terms)
            self.query = self._read(request.text)
        self._count()
        as_typed = self.query
        self._mend_typos()
        if request.is_before_turn and _is_follow_up(self.query):
            self._follow_up()
        if self.query is not as_typed or self.query.carried:
            self._count()
        self.query.spans = self._period()
        self._weigh()

    def is_by_another(self, unit: Unit) -> bool:
        """Return whether the question is about someone other than who said this message."""
        if self.speakers:
            return self.speakers[0] not in name_terms(unit.speaker or "")
        if self._speaker:
            return unit.speaker != self._speaker
        return self.query.role is not None and unit.role != self.query.role

    def _read(self, text: str) -> Query:
        return Query(unwrapped(text, self.boilerplate), self._reading.now)

    def _count(self) -> None:
        """Find in how many units each term is, and which terms are forms of the query's."""
        query, forms = self.query, _WordForms(self.query)
        terms = [*query.terms, *query.related, UNITS, LENGTH, SPEAKER + self._pointed_at()]
        terms += [NAMED + term for term in query.terms]
        self._counts = self._indexes.total(lambda index: forms.counts(index, terms))
        self._forms = forms.among(self._counts)

    def _mend_typos(self) -> None:
        """Replace the query by one without typos, such as with "invoice" in place of "invoce"."""
        query = self.query
        known = {term for term, share in self._forms.values() if share == _FORM} | query.dating
        known |= {term for other, (term, _) in query.related.items() if other in self._counts}
        known |= {term.removeprefix(NAMED) for term in self._counts}
        unknown = [query.words[t] for t in query.terms if t in query.words and t not in known]
        if len(unknown) > _MAX_TYPOS:
            return
        meant = {word: it for word in unknown if (it := self._correction(fold(word)))}
        if not meant:
            return

        def mend(typed: re.Match[str]) -> str:
            word = meant.get(typed[0].lower(), typed[0])
            return word[0].upper() + word[1:] if typed[0][0].isupper() else word

        self.query = mended = Query(WORD.sub(mend, query.text), self._reading.now)
        typed = {term: word for word in meant for term in terms_of(meant[word])}
        typed = {term: word for term, word in typed.items() if term not in query.terms}
        mended.words, mended.mended = mended.words | typed, frozenset(typed)
        # An embedder reads the text as typed: it copes with typos, and a mending may be wrong.
        mended.text = query.text

    def _correction(self, word: str) -> str | None:
        """Return the commonest word that is one slip away from a word that the store lacks."""
        for nearby in [] if word in everyday_words() else spelling.one_slip_away(word):
            if self.query.language in (None, "english") and (known := _not_indexed() & set(nearby)):
                return min(known)
            words = dict(zip(stems_of(nearby), nearby, strict=True))
            terms = [*words, *map(NAMED.__add__, words)]
            counts = self._indexes.total(methodcaller("counts", terms))
            for term in sorted(counts, key=lambda it: (-counts[it], it)):
                stem = term.removeprefix(NAMED)
                # A speaker's name has no other forms, but the stemmer may have taken its last "e".
                is_spelled_so = term == stem or words[stem] in (stem, stem + "e")
                if is_spelled_so and len(stem) >= spelling.MIN_LETTERS:
                    return words[stem]
        return None

    def _follow_up(self) -> None:
        """Join the query to what the person said before it, and to the agent's last reply."""
        query, (said, last_reply) = self.query, self._said_before()
        for earlier in map(self._read, said):
            if not earlier.is_small_talk and earlier.text != query.text:
                query.follow(earlier, earlier.names)
                if not _is_follow_up(earlier):
                    break
        if last_reply and not (reply := Query(last_reply, self._reading.now)).is_small_talk:
            names = reply.names if len(reply.terms) <= _SHORT_REPLY_TERMS else ()
            query.follow(reply, reply.terms if query.has_no_subject else names)

    def _said_before(self) -> tuple[list[str], str]:
        """Return the person's last messages, the latest first, and the agent's last reply."""
        if not (self._own and (name := self._request.transcript)):
            return [], ""

        def latest(index: Index) -> list[UnitPlace]:
            return index.places(index.held(name, None)[-_LOOK_BACK:], "ORDER BY id DESC")

        reader, texts = UnitReader(self._reading), dict[str, list[str]]()
        for place in self._indexes.use(self._own, latest):
            with suppress(Stale):
                message, quote = reader.message(place)
                if self._reading.disclose.may_have(quote.outside):
                    texts.setdefault(message.role, []).append(quote.text)
        return texts.get("person", []), texts.get("agent", [""])[0]

    def _period(self) -> list[tuple[float, float]]:
        """Return the times from which the query wants what was said, as pairs of timestamps."""
        request, query = self._request, self.query
        if query.is_about_last_talk:
            last_talk = methodcaller("last_talk", request.transcript)
            return self._indexes.use(self._own, last_talk) if self._own else []
        if request.is_before_turn and not query.is_about_the_past:
            return []  # "Book it for today" asks for no memory of today.
        window = request.filters.window(self._reading.now.tzinfo)
        return [window] if window and not (query.terms or query.spans) else query.spans

    def _pointed_at(self) -> str:
        """Return the speaker whom the query's "I" or "you" means, if it has either."""
        if not (self.query.role and (audience := self._reading.audience)):
            return ""
        person = self._request.asker or audience.speaker
        return (person if self.query.role == "person" else audience.agent) or ""

    def _weigh(self) -> None:
        """Give each term its worth. Of a very long query, only the rarest terms are kept."""
        query, counts, audience = self.query, self._counts, self._reading.audience
        #: How many units are searched, and how many terms they have on average.
        self.units = units = counts[UNITS]
        self.mean_length = max(counts[LENGTH] / max(units, 1), 4)
        for form, (term, share) in self._forms.items():
            if share == _FORM:  # A word is as common as all its forms together.
                counts[term] += counts[form]

        def rarity(term: str) -> float:
            """This is BM25's idf. A term that no unit has is as rare as one that one unit has."""
            count = min(counts.get(term, 1), units)
            return log(1 + (units + _UNSEEN_UNITS - count + 0.5) / (count + 0.5))

        worth = {term: share * rarity(term) for term, share in query.terms.items()}
        if len(worth) > _MAX_TERMS:
            best = sorted(worth, key=lambda term: (term in counts, worth[term]))[-_MAX_TERMS:]
            worth = {term: value for term, value in worth.items() if term in best}
        self.terms = [Term(term, term, 1.0) for term in worth]
        for term, (main, share) in (query.related | self._forms).items():
            if term in counts and main in worth:
                self.terms.append(Term(term, main, share * min(rarity(term) / rarity(main), 1)))
        #: The terms that name a speaker, in the query's order, and the same with the agent's name.
        self.speakers = [term for term in query.terms if NAMED + term in counts]
        self.people = frozenset([*self.speakers, *name_terms((audience and audience.agent) or "")])
        #: What each of the query's own terms is worth in a note, and in a message.
        self.in_notes, shares = worth, dict.fromkeys(query.dating, _DATE_WORD)
        if worth.keys() - self.speakers:
            shares |= dict.fromkeys(self.speakers, _SPEAKER_NAME)
        self.in_messages = {term: value * shares.get(term, 1) for term, value in worth.items()}
        #: The terms that few units have, and what a term is worth that only one unit has.
        self.rare = frozenset(term for term in worth if counts[term] <= 5 + units / 200)
        self.rarest = rarity("")
        speaker = self._pointed_at()
        is_one_of_several = bool(self._request.asker or (audience and audience.channel))
        #: Who "I" or "you" is, if there are several people whom it could be.
        self._speaker = speaker if SPEAKER + speaker in counts and is_one_of_several else None


def _is_follow_up(query: Query) -> bool:
    """Return whether a message leans on what was said before, as "Is she allergic?" does.

    One that names someone has a subject of its own.
    """
    has_name = bool(query.names) and query.language != "german"  # There every noun has a capital.
    is_short = sum(share == 1 for share in query.terms.values()) <= _MAX_FOLLOW_UP_TERMS
    return (query.points_back or query.has_no_subject) and is_short and not has_name


@cache
def _not_indexed() -> frozenset[str]:
    """Return the English words that a typo may stand for even though no unit has them."""
    lists = ("grammar", "framing", "weekdays", "times", "yesterday", "today", "tomorrow")
    return frozenset(names[0] for names in rows("months")).union(*map(entries, lists))


def _boilerplate_terms(index: Index) -> frozenset[str]:
    """Return the terms that most of people's latest messages have."""
    is_recent = "id IN (SELECT id FROM units ORDER BY at DESC LIMIT ?)"
    clauses = f"WHERE {is_recent} AND role = 'person' ORDER BY +at DESC, id DESC LIMIT ?"
    messages = index.select(clauses, 10 * _SAMPLE, _SAMPLE)
    counts = Counter(term for one in messages for term in {*one.said.split(), *one.asked.split()})
    least = max(_MIN_MESSAGES, _SHARE_OF_MESSAGES * len(messages))
    return frozenset(term for term, count in counts.items() if count >= least and term.isalpha())


def unwrapped(text: str, boilerplate: frozenset[str]) -> str:
    """Return a message without what a gateway or a mail program put at its start and its end."""

    def is_own(piece: str) -> bool:
        # Ids and times differ in each header, so terms with digits tell nothing either way.
        terms = [term for term in terms_of(piece) if term.isalpha()]
        if not terms:
            return any(map(str.isalpha, piece)) and not any(map(str.isdigit, piece))
        share = 1 / 3 if piece.lstrip().startswith(("{", "[")) else 5 / 8
        return sum(term in boilerplate for term in terms) / len(terms) < share

    pieces = _PIECE.findall(text) if boilerplate else []
    own = [at for at, piece in enumerate(pieces) if is_own(piece)]
    return "".join(pieces[own[0] : own[-1] + 1]).strip() if own else text


class _WordForms:
    """Finds the terms of an index that are other forms of a query's words.

    An index stems all words in Latin letters as English, since a short note does not tell its
    language. Other languages' rules are applied here, to the few terms that start like the word.
    """

    def __init__(self, query: Query) -> None:
        self._query = query
        # English does not inflect names, but many languages do.
        fixed = query.dating | query.names if query.language == "english" else query.dating
        terms = [term for term in query.terms if term in query.words and term not in fixed]
        terms = [term for term in terms if len(term) >= _MIN_STEM and not is_unspaced(term)]
        #: Each term that may have other forms, with its stem in each language that it may be in.
        self._stems = {term: self._stems_of(term) for term in terms[:_MAX_TERMS]}
        #: Other spellings, each with the query's term.
        self._spellings = {
            other: term for term in self._stems for other in spelling.with_other_prefixes(term)
        }
        #: A note that is useful for a word has only its hash.
        self._spellings |= {use_term(one): term for term in query.terms for one in hashed([term])}

    def counts(self, index: Index, more: Iterable[str]) -> dict[str, int]:
        """Return the counts of the terms that `among` may choose from, and of some more."""
        counts: dict[str, int] = {}
        language, shorter = self._query.language, list[str]()
        for term, stems in self._stems.items():
            shorter += [term[:end] for end in range(_START, len(term))]
            if language != "english":
                starts = [term, *(stem for stem in stems.values() if len(stem) >= _MIN_STEM)]
                counts |= index.counts_like(min(starts, key=len)[:_START], _OTHER_ROWS)
            if len(term) >= _START:
                counts |= index.counts_like(term, _ENGLISH_ROWS)
            if language in (None, "russian", "ukrainian") and term not in everyday_terms():
                for glob in spelling.patterns_in_other_alphabet(term):
                    others = index.counts_like(glob[0], 5 * _OTHER_ROWS, glob).keys()
                    alike = (
                        it for it in others - everyday_terms() if spelling.sound_alike(term, it)
                    )
                    self._spellings |= dict.fromkeys(alike, term)
        return counts | index.counts([*more, *shorter, *self._spellings])

    def among(self, indexed: Iterable[str]) -> Forms:
        """Return each term that stands for one of the query's, with that one and its share."""
        forms, by_start = {}, dict[str, list[str]]()
        for other in indexed:
            if other not in self._query.terms:
                by_start.setdefault(other[:_MIN_STEM], []).append(other)
                if other in self._spellings:
                    forms[other] = (self._spellings[other], _FORM)
        slack = 0 if self._query.language == "english" else _ENDING
        for term, stems in self._stems.items():
            for other in by_start.get(term[:_MIN_STEM], ()):
                shared = max(_START, min(len(term), len(other)) - slack)
                if any(stem_in(language, other) == stem for language, stem in stems.items()):
                    forms[other] = (term, _FORM)
                elif term[:shared] == other[:shared]:
                    forms.setdefault(other, (term, _SAME_START))
        return forms

    def _stems_of(self, term: str) -> dict[str, str]:
        """Return the stem of a term's word in each language that the query may be in."""
        query, languages = self._query, tuple[str, ...]()
        if query.language in LATIN:
            languages = (str(query.language),)
        elif query.language is None and term.isascii() and term not in everyday_terms():
            languages = LATIN if len(query.terms) <= 3 else ()  # A few bare words could be in any.
        return {language: fold(stem_in(language, query.words[term])) for language in languages}
