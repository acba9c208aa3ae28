"""The terms of an index that are other forms of a query's word, or at least start like it.

An index stems all words in Latin letters as English, since a short note does not tell its language.
Other languages' rules are applied here instead, to the few terms that start like the word.
"""

from __future__ import annotations

from collections.abc import Iterable

from .._language.detection import LATIN
from .._language.words import fold, is_unspaced, stem_in
from . import weights
from .index import Index
from .query import Query, everyday_terms

#: Words are taken to be akin if they share so many letters at the start.
_START = 5
_MIN_STEM = 3
_MAX_TERMS = 24
_ENGLISH_ROWS, _OTHER_ROWS = 7, 40


def nearby_counts(index: Index, query: Query) -> dict[str, int]:
    """The counts of the terms among which `forms_of` may choose."""
    counts: dict[str, int] = {}
    shorter = []
    for term in _inflected(query):
        shorter += [term[:end] for end in range(_START, len(term))]
        if query.language != "english":
            stems = [stem for stem in _stems(term, query).values() if len(stem) >= _MIN_STEM]
            counts |= index.counts_from(min([term, *stems], key=len)[:_START], _OTHER_ROWS)
        if len(term) >= _START:
            counts |= index.counts_from(term, _ENGLISH_ROWS)
    return counts | index.counts(shorter)


def forms_of(query: Query, indexed: Iterable[str]) -> dict[str, tuple[str, float]]:
    """Each of the terms that stands for one of the query's, with that one and how far it does."""
    by_start: dict[str, list[str]] = {}
    for other in indexed:
        if other not in query.terms:
            by_start.setdefault(other[:_MIN_STEM], []).append(other)
    forms = {}
    for term in _inflected(query):
        others = by_start.get(term[:_MIN_STEM], [])
        stems = _stems(term, query) if others else {}
        for other in others:
            if any(stem_in(language, other) == stem for language, stem in stems.items()):
                forms[other] = (term, weights.FORM)
            elif _starts_alike(term, other, query):
                forms.setdefault(other, (term, weights.SAME_START))
    return forms


def _inflected(query: Query) -> list[str]:
    """English does not inflect names, but many languages do."""
    fixed = query.dating | query.names if query.language == "english" else query.dating
    terms = (term for term in query.terms if term in query.words and term not in fixed)
    return [term for term in terms if len(term) >= _MIN_STEM and not is_unspaced(term)][:_MAX_TERMS]


def _stems(term: str, query: Query) -> dict[str, str]:
    """By language. A few bare words could be in any."""
    languages: tuple[str, ...] = ()
    if query.language in LATIN:
        languages = (str(query.language),)
    elif query.language is None and term.isascii() and term not in everyday_terms():
        languages = LATIN if len(query.terms) <= 3 else ()
    return {language: fold(stem_in(language, query.words[term])) for language in languages}


def _starts_alike(term: str, other: str, query: Query) -> bool:
    slack = 0 if query.language == "english" else 3  # letters of an ending that the stemmer left
    shared = max(_START, min(len(term), len(other)) - slack)
    return term[:shared] == other[:shared]
