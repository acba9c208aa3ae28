"""Whether a new note repeats an old one, may contradict it, or is about something else.

Like `statements.py`, it goes by words alone. The lists here are English, so in another language a
repeat is found only if it has the same words.
"""

from __future__ import annotations

from functools import lru_cache

from .patterns import pattern
from .statements import Statement, restates, statement_of, words_in

#: The words of each group are taken for its first.
_SYNONYMS = (
    "lives resides based moved relocated",
    "likes loves enjoys adores fond prefers wants wishes",
    "works employed job",
    "mother mum mom",
    "father dad",
    "children kids child",
)
_FIRST = {
    stem: min(words_in([group.split()[0]])) for group in _SYNONYMS for stem in words_in([group])
}
_FILLER = words_in(["currently follows diet named called owns"])
#: Of these there is one at a time, so that a second note which has one contradicts the first.
_SINGLE = words_in(["lives works prefers name born birthday age"])
_VERBS = "is|was|has|had|does|lives|works|likes|loves|prefers|wants|needs|owns|uses|hates|eats"
_SUBJECT = pattern(rf"(?:(?i:my|our|the) )?(\w+)(?: [A-Z]\w+){{0,2}}(?:['’]s| (?:{_VERBS}))\b")
#: Words that may stand before such a verb without being whom or what the note is about, and
#: nouns that only name a side of the speaker.
_NO_SUBJECT = words_in(
    [
        "always usually often only sometimes rarely mostly generally currently recently strongly",
        "name age birthday home address job profession occupation diet favourite",
    ]
)


@lru_cache(maxsize=8192)
def meaning_of(text: str) -> Statement:
    """A statement in which synonyms are one word."""
    said = statement_of(text)

    def plain(words: frozenset[str]) -> frozenset[str]:
        return frozenset(_FIRST.get(word, word) for word in words - _FILLER)

    return Statement(
        plain(said.words), said.names, subject_of(text), tuple(map(plain, said.negations))
    )


def subject_of(text: str) -> str | None:
    """Who or what a sentence is about, unless that is its speaker: the "sister" who is vegan."""
    found = _SUBJECT.match(text.strip())
    stem = min(words_in([found[1]]) - _NO_SUBJECT, default=None) if found else None
    return _FIRST.get(stem, stem) if stem else None


def says_already(note: str, fact: str, source: str) -> bool:
    """Whether the note has all of the fact but for words that its source sentence lacks too."""
    old, new, said = meaning_of(note), meaning_of(fact), meaning_of(source).words
    if not old.words & new.words or not have_one_subject(old, new):
        return False
    if new.words <= old.words:
        return restates(old._replace(subject=None), new)
    is_reworded = old.words <= new.words | said and not (new.words - old.words) & said
    return is_reworded and len(old.negations) == len(new.negations)


def have_one_subject(one: Statement, other: Statement) -> bool:
    return one.subject in (None, *other.words) and other.subject in (None, *one.words)


def is_near_twin(note: str, other: str) -> bool:
    """Whether one of two notes says all that the other does, and little more."""
    first, second = meaning_of(note), meaning_of(other)
    fewer, more = sorted((first.words, second.words), key=len)
    is_alike = bool(fewer) and fewer <= more and len(more) <= 2 * len(fewer)
    is_alike = is_alike and len(first.negations) == len(second.negations)
    return is_alike and have_one_subject(first, second)


def may_contradict(note: str, other: str) -> bool:
    """Whether one denies the other, or they differ just where only one of them can be right."""
    first, second = meaning_of(note), meaning_of(other)
    shared = first.words & second.words
    if not shared or not have_one_subject(first, second):
        return False
    mine, theirs = first.words - shared, second.words - shared
    if bool(first.negations_of(shared)) != bool(second.negations_of(shared)):
        return not (mine and theirs)
    if not (mine and theirs) or max(len(mine), len(theirs)) > len(shared) + 1:
        return False
    is_single = bool(_SINGLE & statement_of(note).words & statement_of(other).words)
    has_other_value = mine <= first.names and theirs <= second.names
    is_one_swap = len(mine) == len(theirs) == 1 and (is_single or len(shared) >= 2)
    return is_one_swap or (has_other_value and (is_single or first.subject is not None))
