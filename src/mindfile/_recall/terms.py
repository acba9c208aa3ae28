"""From text to the terms that it is found by, in any script. Texts and queries are cut alike."""

from __future__ import annotations

import enum
import re
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from .._text.normal_forms import normalized
from .._text.patterns import pattern
from . import lexicon
from .stems import stem

if TYPE_CHECKING:
    import regex

#: A text of more terms is cut into passages, with this between them.
LONG = 40
PASSAGE_BREAK = "|"
_PASSAGE_TERMS = 15
_MAX_TERM_CHARS = 64
#: A longer run without a space is read in pieces, as the work on one grows with its square.
_MAX_CHUNK_CHARS = 1000
_MAX_REMEMBERED = 60_000


class Trait(enum.IntEnum):
    """Bits that tell what sort of statement a text is."""

    TIME = 1
    NUMBER = 2
    CORRECTION = 4
    NAME = 8
    QUESTION = 16
    #: A note in a list of separate facts, which those around it do not explain.
    SEPARATE = 32
    #: A note whose time is only that of its file's last change, unlike one in a log or a digest.
    UNDATED = 64


# On the way, a text is a string of terms and marks: these, "^" for a capital, and "." or "?".
_MARKS = (("@", Trait.TIME.value), ("#", Trait.NUMBER.value), ("~", Trait.CORRECTION.value))
_MARKS_OF = dict.fromkeys(lexicon.TIME_WORDS, "@ ") | dict.fromkeys(lexicon.NUMBERS, "# ")
_MARKS_OF |= dict.fromkeys(lexicon.CORRECTIONS, "~ ")
_NAME, _QUESTION = Trait.NAME.value, Trait.QUESTION.value
_INNER_CAPITAL = pattern(r" \^(?<![.?] \^)")
_PLAIN = {ord(a): b for a, b in zip("’‘ʼ。؟।łøđıё–—", "'''.?.lodiе  ", strict=True)}
_PLAIN |= {ord("æ"): "ae", ord("œ"): "oe", 0xAD: "", 0x200C: "", 0x200D: "", 0xFEFF: ""}
_ENDINGS = {",": "", ".": ". ", "!": ". ", "?": "? "}
_ASCII_WORD = pattern(r"[a-z0-9]+")
_ASCII, _NOT_ASCII = pattern(r"[\0-\x7f]+"), pattern(r"[^\0-\x7f]+")
_CONTRACTION = pattern(r"\b\w+n't\b|(?<=\w)'(?:s|m|d|re|ve|ll)\b")
_COMPOUND = pattern(r"(?<![a-z0-9])[a-z0-9]+(?:[-_.'][a-z0-9]+)+")
#: Where the words of an identifier meet: refresh|Access|Token, HTTP|Server, 50|mg.
_JOINT = pattern(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})|(?<=\d)(?=[a-z]{2,4}\b)")
_ORDINALS = ("st", "nd", "rd", "th")
_LANGUAGE = pattern(r"\b([cf])(\+\+|#)")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


class Analysis(NamedTuple):
    #: Terms with spaces between them, from statements and from questions.
    said: str
    asked: str
    length: int
    traits: int


def analyse(text: str) -> Analysis:
    marked = _marked(text)
    traits = _NAME if _INNER_CAPITAL.search(marked) else 0
    for mark, bit in _MARKS:
        if mark in marked:
            traits |= bit
    asked: list[str] = []
    if "?" in marked:
        traits |= _QUESTION
        *questions, last = marked.split("?")
        parts = [question.rpartition(".") for question in questions]
        asked = _bare("".join(question for _, _, question in parts))
        marked = ".".join([*(statements for statements, _, _ in parts), last])
    said = _bare(marked)
    joined = " ".join(said) if len(said) <= LONG else _in_passages(marked)
    return Analysis(joined, " ".join(asked), len(said) + len(asked), traits)


def terms_of(text: str) -> list[str]:
    return _bare(_marked(text))


def fold(text: str) -> str:
    """The text without case, width, and those accents that people leave out when they type."""
    if text.isascii():
        return text.lower()
    text = normalized("NFKC", text).casefold().translate(_PLAIN)
    if text.isascii():
        return text
    apart = normalized("NFD", text)
    accents = "(?<!и)[\u0300-\u036f]|[\u0591-\u05bd\u0640\u064b-\u0652\u093c\ufe00-\ufe0f]"
    return normalized("NFC", re.sub(accents, "", apart)).translate(_PLAIN)


def is_unspaced(term: str) -> bool:
    """Whether a term is one or two letters of a script that does not mark its words."""
    return term[0] >= "\u0e00" and bool(_patterns()[1].match(term))


def forget_words() -> None:
    _chunks.clear()


class _Chunks(dict[str, str]):
    """What each run of characters between spaces comes to. Most runs have been seen before."""

    def __missing__(self, chunk: str) -> str:
        if len(self) > _MAX_REMEMBERED:
            self.clear()
        if len(chunk) > _MAX_CHUNK_CHARS:
            starts = range(0, len(chunk), _MAX_CHUNK_CHARS)
            marked = "".join(_marked_chunk(chunk[at : at + _MAX_CHUNK_CHARS]) for at in starts)
        elif chunk[-1] in ",.!?" and (word := chunk[:-1]).isalpha():
            marked = self[word] + _ENDINGS[chunk[-1]]
        else:
            marked = _marked_chunk(chunk)
        if len(chunk) <= 32:
            self[chunk] = marked
        return marked


_chunks = _Chunks()


def _marked(text: str) -> str:
    return "".join(map(_chunks.__getitem__, text.replace("\n", " . ").split()))


def _bare(marked: str) -> list[str]:
    return marked.encode().translate(None, b"@#~^.?").decode().split()


def _in_passages(marked: str) -> str:
    passages: list[list[str]] = [[]]
    for sentence in map(_bare, marked.split(".")):
        for at in range(0, len(sentence), _PASSAGE_TERMS):
            piece = sentence[at : at + _PASSAGE_TERMS]
            if len(passages[-1]) + len(piece) // 2 >= _PASSAGE_TERMS:
                passages.append([])
            passages[-1] += piece
    return f" {PASSAGE_BREAK} ".join(map(" ".join, passages))


def _marked_chunk(chunk: str) -> str:
    if chunk.isascii() and chunk.isalpha() and chunk.islower():  # most are, and need no cutting
        return _MARKS_OF.get(chunk, "") + ("" if chunk in lexicon.STOP else _term(chunk) + " ")
    text = fold(chunk)
    if not text.isascii() and not any(map(str.isalnum, _ASCII.sub("", text))):
        text = _NOT_ASCII.sub(" ", text)  # quotation marks and emoji need no Unicode tables
    end = text.rstrip("\"')]*_”» ")[-2:]
    if end in ("?!", "?.") or end.endswith("?"):
        ending = "? "
    else:
        ending = ". " if end.endswith((".", "!")) else ""
    if text.isascii() and text.isalpha():
        words = [text]
    else:
        text = _CONTRACTION.sub("", text) if "'" in text else text
        text = _LANGUAGE.sub(lambda it: it[1] + ("sharp" if it[2] == "#" else "pp"), text)
        words = (_ASCII_WORD if text.isascii() else _patterns()[0]).findall(text)
        if len(words) > 1:
            words += ["".join(_ASCII_WORD.findall(whole)) for whole in _COMPOUND.findall(text)]
    if len(pieces := _JOINT.split(chunk)) > 1:
        inner = _ASCII_WORD.findall(" ".join(pieces).lower()) if chunk.isascii() else []
        words += [word for word in inner if word not in words and word not in _ORDINALS]
    has_capital = chunk.lstrip("\"'([*_“")[:1].isupper()
    marked = []
    for word in words:
        marked.append("# " if word[0].isdigit() else _MARKS_OF.get(word, ""))
        # With its accents, "thé" is tea and "mẹ" is a mother.
        if word in lexicon.STOP and (chunk.isascii() or word in chunk.lower()):
            is_acronym = word.upper() in chunk and word in ("it", "us", "who")
            if not (is_acronym or (has_capital and word in lexicon.ALSO_NAMES)):
                continue
        if is_unspaced(word):
            marked += [gram + " " for gram in _grams(word)]
        else:
            marked.append(f"^{_term(word)} " if has_capital else _term(word) + " ")
    return "".join(marked) + ending


def _term(word: str) -> str:
    return stem(lexicon.IRREGULAR.get(word, word)[:_MAX_TERM_CHARS])


def _grams(run: str) -> list[str]:
    """Pairs of letters stand in for words. One letter can be a word in Chinese and Korean."""
    letters: list[str] = _patterns()[2].findall(run)
    grams = []
    for letter, following in pairwise([*letters, ""]):
        if letter >= "\u3400" or len(letters) == 1:
            grams.append(letter)
        if following:
            grams.append(letter + following)
    return grams


@cache
def _patterns() -> tuple[regex.Pattern[str], regex.Pattern[str], regex.Pattern[str]]:
    """A word, a letter of a script with no spaces, and any letter with its marks."""
    import regex

    letter = r"[\p{L}\p{N}\p{M}]"
    word = rf"(?V1)[{letter}&&[{_UNSPACED}]]+|[\p{{L}}\p{{N}}][{letter}--[{_UNSPACED}]]*"
    return regex.compile(word), regex.compile(f"[{_UNSPACED}]"), regex.compile(r".\p{M}{0,4}")
