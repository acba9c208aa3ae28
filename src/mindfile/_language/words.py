"""Cutting text into words, in any script, and reducing each word to the term that it is known by.

A term is a word without its case, its accents and its ending. English words of grammar have none:

    "She is moving to Łódź"  ->  move, lodz

Chinese, Japanese, Korean and Thai do not mark where a word ends, so there each pair of letters is
a term. The search index holds terms, so a change here needs a new version of the index.
"""

from __future__ import annotations

import re
from functools import cache
from itertools import pairwise
from unicodedata import category

from Stemmer import Stemmer

from .._text.encoding import normalized
from .._text.patterns import pattern
from .vocabulary import entries, everyday_words, in_any_language

_MAX_TERM_CHARS = 64
#: A longer run without a space is read in pieces, as the work on one grows with its square.
_MAX_CHUNK_CHARS = 1000
_MAX_REMEMBERED = 60_000

#: The letters of the scripts that put no space between words, for use in a character class.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u3007\u3040-\u30fa\u30fc-\u30ff"
    "\u3130-\u318f\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
)
#: What `\w` leaves out of words: accents, and the vowel signs of Hebrew, Arabic and Indic scripts.
_SIGNS = (
    "\u0300-\u036f\u0483-\u0489\u0591-\u05bd\u05c1\u05c2\u05c7\u0610-\u061a\u064b-\u065f\u0670"
    "\u0900-\u0963\u0971-\u0dff\u0f71-\u0fbc"
)
_LETTERS = rf"[^\W\d_{UNSPACED}](?:[^\W\d_{UNSPACED}]|[{_SIGNS}])*"
#: A word as it is written, or a run of letters in a script without spaces.
WORD = pattern(rf"{_LETTERS}|[{UNSPACED}]+")
_WRITTEN = pattern(rf"{_LETTERS}(?:'{_LETTERS})?|[{UNSPACED}]")
_WORD_OR_FIGURE = pattern(rf"(?:{_LETTERS}|\d)+|[{UNSPACED}]+")
#: The same for ASCII text, which it reads several times as fast.
_ASCII_WORD = pattern(r"[a-z0-9]+")
_ASCII_LETTERS = pattern(r"[a-zA-Z]+")
_IS_UNSPACED = pattern(f"[{UNSPACED}]")

_PLAIN = {ord(a): b for a, b in zip("’‘ʼ。؟।łøđıё–—", "'''.?.lodiе  ", strict=True)}
_PLAIN |= {ord("æ"): "ae", ord("œ"): "oe", 0xAD: "", 0x200C: "", 0x200D: "", 0xFEFF: ""}
_ASCII, _NOT_ASCII = pattern(r"[\0-\x7f]+"), pattern(r"[^\0-\x7f]+")
_CONTRACTION = pattern(r"\b\w+n't\b|(?<=\w)'(?:s|m|d|re|ve|ll)\b")
_COMPOUND = pattern(r"(?<![a-z0-9])[a-z0-9]+(?:[-_.'][a-z0-9]+)+")
#: Where the words of an identifier meet: refresh|Access|Token, HTTP|Server, 50|mg.
_JOINT = pattern(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})|(?<=\d)(?=[a-z]{2,4}\b)")
_ORDINALS = ("st", "nd", "rd", "th")
_PROGRAMMING_LANGUAGE = pattern(r"\b([cf])(\+\+|#)")

_GRAMMAR = entries("grammar")
#: The base of each English word that a stemmer cannot reach, such as "go" for "went".
IRREGULAR = {
    form: group.split("/")[0] for group in entries("irregular") for form in group.split("/")[1:]
}
#: The first and last letter of each script that tells which of Snowball's stemmers to use.
_SCRIPTS = (
    ("\u0370", "\u03ff", "greek"),
    ("\u0400", "\u04ff", "russian"),
    ("\u0530", "\u058f", "armenian"),
    ("\u0600", "\u06ff", "arabic"),
    ("\u0900", "\u097f", "hindi"),
    ("\u0b80", "\u0bff", "tamil"),
)


def terms_of(text: str) -> list[str]:
    """Return a text's terms, in its order."""
    return unmarked(marked_terms(text))


@cache
def listed_terms(name: str) -> frozenset[str]:
    """Return the terms of an English list, such as "small talk"."""
    return frozenset(terms_of(" ".join(entries(name))))


@cache
def everyday_terms() -> frozenset[str]:
    """Return the terms that any English text may have, and that so tell little about one."""
    return frozenset(terms_of(" ".join(everyday_words())))


def words_in(text: str) -> list[str]:
    """Return all that `WORD` matches. A process that sees only ASCII never has to compile that."""
    return (_ASCII_LETTERS if text.isascii() else WORD).findall(text)


def written_words(text: str) -> list[str]:
    """Return a text's words as they are written, such as "Don't" and "Ann's", without its figures.

    In a script without spaces, each letter counts as a word.
    """
    return _WRITTEN.findall(text)


def fold(text: str) -> str:
    """Return the text without case, width, and the accents that people leave out when typing."""
    if text.isascii():
        return text.lower()
    text = normalized("NFKC", text).casefold().translate(_PLAIN)
    if text.isascii():
        return text
    apart = normalized("NFD", text)
    accents = "(?<!и)[\u0300-\u036f]|[\u0591-\u05bd\u0640\u064b-\u0652\u093c\ufe00-\ufe0f]"
    return normalized("NFC", re.sub(accents, "", apart)).translate(_PLAIN)


def stem(word: str) -> str:
    """Return a folded word without its ending. All words in Latin letters are read as English.

    A short note does not tell its language, and a word must have the same stem wherever it stands.
    """
    word = IRREGULAR.get(word, word)[:_MAX_TERM_CHARS]
    if word.startswith("وال") and len(word) > 5:
        word = word[1:]  # This is "and the", which Snowball's Arabic leaves on the word.
    language = _stemmer_for(word)
    return stem_in(language, word) if language else word


def stems_of(words: list[str]) -> list[str]:
    """Return the stems of many words of one script, at less cost than `stem` has for each."""
    language, bases = _stemmer_for(words[0]), [IRREGULAR.get(word, word) for word in words]
    return Stemmer(language, maxCacheSize=0).stemWords(bases) if language else bases


def stem_in(language: str, word: str) -> str:
    """Return a word's stem by the rules of a language, given by Snowball's name for it."""
    # A stemmer is cheap to make and may not be shared by threads. Its cache would outlive a purge.
    stemmed: str = Stemmer(language, maxCacheSize=0).stemWord(word)
    return stemmed or word


def is_unspaced(term: str) -> bool:
    """Return whether a term is one or two letters of a script that does not mark its words."""
    return term[0] >= "\u0e00" and bool(_IS_UNSPACED.match(term))


def marked_terms(text: str) -> str:
    """Return a text's terms in one string, with marks that the search index reads.

    "." stands at the end of a sentence. "~" marks a word of correction, "@" a word for the speaker
    such as "I", and "!" a word of a standing wish. For example, "I never moved." gives
    "@ ! never ~ move . ".
    """
    return "".join(map(_chunks.__getitem__, text.replace("\n", " . ").split()))


def unmarked(marked: str) -> list[str]:
    """Return the terms in a result of `marked_terms`."""
    return marked.encode().translate(None, b"@!~.").decode().split()


def forget_words() -> None:
    """Drop the words that this process has seen, so that a purged one is not kept in memory."""
    _chunks.clear()


class _Chunks(dict[str, str]):
    """The marked terms of each run of characters between spaces. Most were seen before."""

    def __missing__(self, chunk: str) -> str:
        if len(self) > _MAX_REMEMBERED:
            self.clear()
        if len(chunk) > _MAX_CHUNK_CHARS:
            starts = range(0, len(chunk), _MAX_CHUNK_CHARS)
            marked = "".join(_marked_chunk(chunk[at : at + _MAX_CHUNK_CHARS]) for at in starts)
        elif chunk[-1] in ",.!?" and (word := chunk[:-1]).isalpha():
            marked = self[word] + ("" if chunk[-1] == "," else ". ")
        else:
            marked = _marked_chunk(chunk)
        if len(chunk) <= 32:
            self[chunk] = marked
        return marked


_chunks = _Chunks()


@cache
def _marks() -> dict[str, str]:
    marks = dict.fromkeys(map(fold, in_any_language("standing")), "! ")
    marks |= dict.fromkeys(
        map(fold, in_any_language("self") | in_any_language("possessives")), "@ "
    )
    return marks | dict.fromkeys(in_any_language("corrections"), "~ ")


def _marked_chunk(chunk: str) -> str:
    marks = _marks()
    if chunk.isascii() and chunk.isalpha() and chunk.islower():  # Most are, and need no cutting.
        return marks.get(chunk, "") + ("" if chunk in _GRAMMAR else stem(chunk) + " ")
    text = fold(chunk)
    if not text.isascii() and not any(map(str.isalnum, _ASCII.sub("", text))):
        text = _NOT_ASCII.sub(" ", text)  # Quotation marks and emoji need no slower pattern.
    ending = ". " if text.rstrip("\"')]*_”» ").endswith((".", "!", "?")) else ""
    has_capital = chunk.lstrip("\"'([*_“")[:1].isupper()
    marked = [marks.get(text, "")] if "'" in text else []  # Cutting loses "don't".
    for word in _cut(chunk, text):
        marked.append(marks.get(word, ""))
        # With its accents, "thé" is tea and "mẹ" is a mother.
        if word in _GRAMMAR and (chunk.isascii() or word in chunk.lower()):
            is_acronym = word.upper() in chunk and word in ("it", "us", "who")
            if not (is_acronym or (has_capital and word in entries("also names"))):
                continue
        if is_unspaced(word):
            marked += [pair + " " for pair in _letter_pairs(word)]
        else:
            marked.append(stem(word) + " ")
    return "".join(marked) + ending


def _cut(chunk: str, folded: str) -> list[str]:
    """Return the words of a chunk. "e-mail" gives "e", "mail" and "email", so that any finds it."""
    text = _CONTRACTION.sub("", folded) if "'" in folded else folded
    text = _PROGRAMMING_LANGUAGE.sub(lambda m: m[1] + ("sharp" if m[2] == "#" else "pp"), text)
    words = (_ASCII_WORD if text.isascii() else _WORD_OR_FIGURE).findall(text)
    if len(words) > 1:
        words += ["".join(_ASCII_WORD.findall(whole)) for whole in _COMPOUND.findall(text)]
    if len(pieces := _JOINT.split(chunk)) > 1:
        inner = _ASCII_WORD.findall(" ".join(pieces).lower()) if chunk.isascii() else []
        words += [word for word in inner if word not in words and word not in _ORDINALS]
    return words


def _letter_pairs(run: str) -> list[str]:
    """Return each pair of letters. In Chinese and Korean one letter can be a word, so those too."""
    letters: list[str] = []
    for character in run:
        if letters and len(letters[-1]) < 5 and category(character)[0] == "M":
            letters[-1] += character  # A vowel sign or a tone mark belongs to its letter.
        else:
            letters.append(character)
    pairs = []
    for letter, following in pairwise([*letters, ""]):
        if letter >= "\u3400" or len(letters) == 1:
            pairs.append(letter)
        if following:
            pairs.append(letter + following)
    return pairs


def _stemmer_for(word: str) -> str | None:
    if word.isascii():
        return "english" if word.isalpha() else None
    return next((language for first, last, language in _SCRIPTS if first <= word[-1] <= last), None)
