"""Which language a text is in, and so which of its words are only grammar or small talk.

The language is the one whose lists have most of the text's words. For "Wo ist mein Schlüssel?"
that is German, and only "Schlüssel" is left as its content.
"""

from __future__ import annotations

import re
from functools import cache
from typing import Literal, NamedTuple

from .._text.patterns import pattern
from .sentences import is_question, sentences_in
from .vocabulary import ENGLISH, LANGUAGES, UNSPACED, entries
from .words import WORD, fold, words_in

#: Those of Snowball's languages whose stems the index cannot hold, since they share an alphabet.
LATIN = (
    "german", "spanish", "french", "italian", "portuguese", "dutch", "swedish", "danish",
    "norwegian", "finnish", "polish", "czech", "romanian", "hungarian", "turkish", "indonesian",
    "catalan", "basque", "irish", "lithuanian", "estonian", "serbian",
)  # fmt: skip

#: A word, or a code such as "A4Z", whose letters are not words of any language.
_WORD_OR_CODE = pattern(rf"(?a:\b(?=[a-zA-Z]*[0-9])[a-zA-Z0-9]+)|{WORD.pattern}")
_ASCII_WORD_OR_CODE = pattern(r"\b(?=[a-zA-Z]*[0-9])[a-zA-Z0-9]+|[a-zA-Z]+")
#: The place between two clauses. A request such as "can you" starts one even without a comma.
_CLAUSE_START = pattern(
    r"(?i)(?<=[,;:—–،]) |(?<=[，；、])| - | (?=¿|(?:can|could|would) you |because |since )"
    r"| (?:so|but|and) (?=(?:what|where|when|which|why|how|can|could|should) )"
)
_TAG_BYTES = 12
_OPENER = pattern(r"(?i)\s*(?:(?:so|but|and|also) )?(¿|[a-z]+(?:n't)?)")


class _Lists(NamedTuple):
    grammar: frozenset[str]
    small_talk: frozenset[str]
    pronouns: frozenset[str]
    possessives: frozenset[str]


_ENGLISH = _Lists(frozenset(), frozenset(), entries("pronouns"), frozenset())


class Wording:
    """What the words of grammar and of small talk tell about a text."""

    def __init__(self, text: str) -> None:
        word_or_code = _ASCII_WORD_OR_CODE if text.isascii() else _WORD_OR_CODE
        self._words = [_plain(word) for word in word_or_code.findall(text) if not word.isdigit()]
        #: Snowball's name for its language, or None if no word tells.
        self.language = language = _likeliest(self._words)
        lists = _lists()[language] if language and language != ENGLISH else _ENGLISH
        self._text, self._lists = text, lists

        def unless_grammar(word: re.Match[str]) -> str:
            is_acronym = len(word[0]) > 1 and word[0].isupper() and not text.isupper()
            return " " if _plain(word[0]) in lists.grammar and not is_acronym else word[0]

        content = word_or_code.sub(unless_grammar, text) if lists.grammar else text
        #: The text without the words of grammar. English ones are left to `terms_of`.
        self.content = _without_phrases(content, "grammar")
        #: The words of small talk in it, such as "bitte", in lower case, unless they are English.
        self.pleasantries = lists.small_talk.intersection(self._words)

    def has(self, name: Literal["pronouns", "possessives"]) -> bool:
        """Return whether the text has a word such as "she", or else one such as "mein"."""
        listed = self._lists.pronouns if name == "pronouns" else self._lists.possessives
        has_phrase = _without_phrases(self._text, name) != self._text
        return has_phrase or not listed.isdisjoint(self._words)

    def is_small_talk(self) -> bool:
        """Return whether the text has nothing but grammar and small talk."""
        rest = words_in(_without_phrases(self._text, "grammar", "small talk"))
        left = set(map(_plain, rest)) - self._lists.grammar - self._lists.small_talk
        return not left and not any(map(str.isdigit, self._text))


def statements_and_questions(text: str) -> tuple[str, str]:
    """Return what a text states, and apart from that what it asks.

    People often state a fact inside a request. Of "My kiln fires at 1240, can you suggest a
    glaze?", only the last clause is a question.
    """
    if "?" not in text and "？" not in text and "؟" not in text:
        return text, ""
    stated: list[str] = []
    asked: list[str] = []
    for sentence in sentences_in(text):
        clauses, first, end = [sentence], 0, 0
        if is_question(sentence):
            clauses = _CLAUSE_START.split(sentence)
            first, end = _question_among(clauses)
        stated.append(" ".join(clauses[:first] + clauses[end:]))
        asked.append(" ".join(clauses[first:end]))
    return "\n".join(stated), "\n".join(asked)


def _question_among(clauses: list[str]) -> tuple[int, int]:
    """Return the number of the question's first clause, and of the clause after its last."""
    openers = [found[1].lower() if (found := _OPENER.match(one)) else "" for one in clauses]
    starts = entries("question starts") | {"¿"}
    first = next((at for at, word in enumerate(openers) if word in starts), None)
    if first is None:  # The question is then the last clause, unless that is a tag such as "right?"
        first = len(clauses) - 1 if len(clauses[-1].encode()) > _TAG_BYTES else 0
    later = range(first + 1, len(clauses))
    ends = (at for at in later if openers[at] in entries("statement starts"))
    return first, next(ends, len(clauses))


def _plain(word: str) -> str:
    return word.replace("İ", "i").lower().replace("ё", "е")


def _likeliest(words: list[str]) -> str | None:
    """Return the language whose lists have most of the words. English wins a tie."""
    most = sum(word in entries("grammar") or word in entries("small talk") for word in words)
    likeliest = ENGLISH if most else None
    if 2 * most > len(words):
        return likeliest
    for language, lists in _lists().items():
        found = [word for word in words if word in lists.grammar or word in lists.small_talk]
        # One plain word is no proof: "Ben's birthday" is not Dutch, nor "LA trip" Spanish.
        is_proof = len(found) > 1 or not "".join(words).isascii() or lists.small_talk >= set(words)
        if len(found) > most and is_proof:
            likeliest, most = language, len(found)
    return likeliest


@cache
def _lists() -> dict[str, _Lists]:
    found = {}
    for language in (one for one in LANGUAGES if one != ENGLISH and one not in UNSPACED):
        names = ("grammar", "small talk", "pronouns", "possessives")
        lists = [entries(name, language) for name in names]
        if language in LATIN:  # People leave out accents. In Vietnamese that makes other words.
            lists = [words.union(map(fold, words)) for words in lists]
        grammar, small_talk, pronouns, possessives = lists
        found[language] = _Lists(grammar | pronouns, small_talk, pronouns, possessives)
    return found


def _without_phrases(text: str, *names: str) -> str:
    return text if text.isascii() else _phrases(*names).sub(" ", text)


@cache
def _phrases(*names: str) -> re.Pattern[str]:
    """Return a pattern for these lists' entries in the languages that are written unspaced."""
    phrases = {phrase for name in names for one in UNSPACED for phrase in entries(name, one)}
    return re.compile("|".join(sorted(phrases, key=lambda phrase: (-len(phrase), phrase))))
