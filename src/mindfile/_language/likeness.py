"""How far two texts have the same words.

These functions find candidates. Words cannot tell "Mira manages Tobias" from "Tobias manages Mira",
so what is found here is put to the judge, or shown to the model, or hidden in a way that is
reported and can be undone. Nothing is destroyed or refused because of it.

A cue is a word that suggests what kind of note a text is, such as a rule or a fact about health. It
too is only a hint. If one is missed, the note may leave a full briefing sooner, and recall still
finds it. If one is wrong, the note keeps its place, or its replacement waits for a person.
"""

from __future__ import annotations

import re
from collections.abc import Sequence, Set
from functools import cache
from typing import Literal

from .._text.editing import without_pin
from .._text.encoding import normalized
from .._text.expiry import without_mark
from .._text.patterns import pattern
from .detection import Wording
from .sentences import is_question, sentences_in
from .vocabulary import entries, in_any_language
from .words import WORD, everyday_terms, fold, is_unspaced, terms_of, written_words

Cue = Literal["rules", "possible rules", "vital", "lasting"]


def has_cue(text: str, *cues: Cue) -> bool:
    """Return whether the text has an entry of one of these lists, in any language."""
    plain = normalized("NFC", text).replace("’", "'").lower().strip("*_ ")
    return bool(_pattern(cues).search(plain))


def is_negation(word: str) -> bool:
    """Return whether a word is one such as "not" or "never", in any language."""
    return word.casefold() in in_any_language("negations") or word.casefold().endswith("n't")


def has_negation(text: str) -> bool:
    """Return whether any word of the text is a negation."""
    text = normalized("NFC", text).replace("’", "'")
    runs = [] if text.isascii() else list(filter(is_unspaced, WORD.findall(text)))
    inside_a_run = (one in run for run in runs for one in in_any_language("negations"))
    return any(map(is_negation, written_words(text))) or any(inside_a_run)


@cache
def _pattern(cues: tuple[Cue, ...]) -> re.Pattern[str]:
    at_word_start, anywhere = [], []
    for entry in sorted(entry for cue in cues for entry in in_any_language(cue)):
        if entry.startswith("*") or is_unspaced(entry):
            anywhere.append(entry.strip("*"))
        else:
            at_word_start.append(entry[:-1] if entry.endswith("*") else rf"{entry}\b")
    # One test for a word's start serves all the words, which is many times faster than one each.
    forms = [rf"\b(?:{'|'.join(at_word_start)})", *anywhere]
    return re.compile("|".join(forms).replace("_", " "))


_CLAUSE_BREAK = pattern(r"[,;:] |[，、；]| (?:but|so|-|–|—) ")
_SAYS_I = pattern(r"(?i)\b(?:I|im|ive|we)\b")
_POLITE = pattern(r"(?i)\W*\b(?:please|pls|plz|thanks|ok|okay|oh|and|also|just)\b\W*")


def ordered_words(text: str) -> list[str]:
    """Return the terms that say what a text is about, without the grammar of its language."""
    return terms_of(Wording(without_pin(without_mark(text))).content)


def content_words(text: str) -> frozenset[str]:
    """Return the same as a set. "She is moving to Łódź" has "move" and "lodz"."""
    return frozenset(ordered_words(text))


def distinctive(words: Set[str]) -> frozenset[str]:
    """Return those of the terms that are not everyday English, as "lodz" is and "move" is not."""
    return frozenset(words) - everyday_terms()


def with_synonyms(words: Set[str]) -> frozenset[str]:
    """Return the terms, and those that may stand for them: "mum" also gives "mother"."""
    return frozenset(words).union(*(group for group in _groups("synonyms") if group & words))


def with_changes(words: Set[str]) -> frozenset[str]:
    """Like `with_synonyms`, and also with the states that they end: "retire" gives "work"."""
    return with_synonyms(words).union(*(group for group in _groups("changes") if group & words))


def has_same_words(one: str, other: str) -> bool:
    """Return whether two texts differ only in case, spacing and punctuation between words."""

    def words(text: str) -> list[str]:
        return [word.strip(".,;!") for word in fold(without_pin(text)).split()]

    return words(one) == words(other)


def only_adds(old: str, new: str) -> bool:
    """Return whether a new wording keeps the old one whole, as "Has a dog called Rex" does."""
    start = re.escape(fold(without_pin(without_mark(old))).rstrip("."))
    return bool(re.match(rf"{start}(?!\w)", fold(new))) and has_negation(old) == has_negation(new)


def is_near_twin(note: Set[str], other: Set[str]) -> bool:
    """Return whether a note with these terms may already say what one with the others does."""
    shared = other & with_synonyms(note)
    has_all_of_note = note <= with_synonyms(other) and len(other) <= len(note) + 2
    return bool(shared) and (2 * len(shared) > len(other) or has_all_of_note)


def restates(sentence: str, fact: str, words: Set[str], *, by_person: bool) -> bool:
    """Return whether a sentence plainly has these words of a fact.

    It needs most of them, or half of them with all the distinctive ones. A person may be speaking
    of someone else, so their sentence must also start with one of the words or have an "I": "My
    sister lives in York" does not restate "Lives in York". Of a fact that is a single word, such
    as "Is vegan", their sentence may have no other distinctive word.
    """
    if not has_half(set(terms_of(sentence)), words):  # This is quick, and true of few.
        return False
    own = ordered_words(sentence)
    shared = words & set(own)
    is_plain = distinctive(words) <= shared and has_half(shared, words)
    if not (is_plain or has_most(sentence, fact, words)):
        return False
    if by_person and len(words) == 1:
        return distinctive(set(own)) <= words
    return not by_person or own[0] in words or bool(_SAYS_I.search(sentence))


def has_most(text: str, fact: str, words: Set[str], share: float = 0.6) -> bool:
    """Return whether a text has this share of a fact's words, and at least three.

    Having another name or number where the fact has one makes it a different fact, as "The door
    code at work is 9020" is beside "The door code at work is 4471".
    """
    own = set(terms_of(text))
    if len(words & own) < max(3, share * len(words)):
        return False
    return not ((_particulars(fact) & words) - own and _particulars(text) - set(terms_of(fact)))


def _particulars(text: str) -> frozenset[str]:
    names = (names_in(sentence) for sentence in sentences_in(text))
    return frozenset(term for term in terms_of(text) if not term.isalpha()).union(*names)


def has_half(words: Set[str], fact: Set[str]) -> bool:
    """Return whether the words hold half of a fact's, and at least two if it has that many."""
    return bool(fact) and len(words & fact) >= max(len(fact) / 2, min(len(fact), 2))


def covering(fact: Set[str], sentences: Sequence[tuple[Set[str], int]]) -> list[int]:
    """Return the places of the sentences that together have most of a fact's words, best first.

    Each sentence is given as its terms, and how many of the fact's words it must add in order to
    count. Of two that are equally good, the later one is taken.
    """
    left, chosen = set(fact), list[int]()
    while True:
        gains = ((len(left & words), at, least) for at, (words, least) in enumerate(sentences))
        best = max(((gain, at) for gain, at, least in gains if gain >= least), default=None)
        if best is None:
            return chosen
        chosen.append(best[1])
        left -= sentences[best[1]][0]


def without_question(sentence: str) -> str:
    """Return what a sentence tells. Of "I am vegan, can you find a cafe?" that is "I am vegan"."""
    return " ".join(_CLAUSE_BREAK.split(sentence)[:-1]) if is_question(sentence) else sentence


def names_in(text: str) -> frozenset[str]:
    """Return the terms of the words that have a capital, other than the first word."""
    return frozenset(terms_of(" ".join(w for w in written_words(text)[1:] if w[0].isupper())))


def only_asks_to_forget(message: str, fact: Set[str]) -> bool:
    """Return whether a message is nothing but "forget" and some of a fact's words.

    "Please forget that I am pregnant" is such a message for "Is pregnant, due in June". "Don't
    forget that I am pregnant" is not, and nor is "Forget it, I am pregnant".
    """
    request = _POLITE.sub(" ", message).strip(" .!")
    verb, _, rest = request.partition(" ")
    if verb.lower() not in in_any_language("forget") or re.search(r"[.,;:!?\n–—]| - ", rest):
        return False
    return frozenset() < content_words(rest) <= fact


@cache
def _groups(name: str) -> list[frozenset[str]]:
    return [frozenset(terms_of(group.replace("/", " "))) for group in entries(name)]
