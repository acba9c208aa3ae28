"""The kinds of words that tidy tells apart, and when two notes say the very same."""

from __future__ import annotations

import regex

from .._language.cues import is_negation
from .._language.vocabulary import entries, in_any_language, rows
from .._language.words import fold, stem, written_words
from .._text.normal_forms import normalized

_OPENERS = entries("fillers") | in_any_language("common") | entries("openers")
#: The words that spell a number. Those of other languages count unless they are English too.
_FOREIGN_COUNTS = in_any_language("numbers") - in_any_language("grammar") - _OPENERS
COUNTS = frozenset(filter(str.isalpha, {*entries("numbers"), *_FOREIGN_COUNTS, "half"}))
DAYS = frozenset[str]().union(
    *map(entries, ("weekdays", "yesterday", "today", "tomorrow", "recurring")),
    (names[0] for names in rows("months") if names != ["may"]),
)
FILLERS, NAMING = entries("fillers"), entries("naming")
COMMON = FILLERS | in_any_language("common")
CLAUSE = regex.compile(r"[.;!?](?=\s|\Z)|[\n。；]|\bbut\b")
#: Elsewhere `a` may be a name, or a word of another language.
_BEFORE_ARTICLE = regex.compile(
    "is|was|has|have|had|as|in|on|at|for|with|of|to|wants|needs|owns|prefers"
)
_NOT_PLAIN = NAMING | {"the", "a", "an"}
_CHILD = regex.compile(r"\n( *)(?=[-*+] |\d+[.)] )")


def normal(text: str) -> str:
    return normalized("NFC", text).replace("’", "'")


def bare(word: str) -> str:
    return word.casefold().removesuffix("'s")


def stem_of(word: str) -> str:
    """Return the stem of a word as it is written."""
    return stem(fold(bare(word)))


def stems(text: str) -> set[str]:
    """Return the stems of the words that say what a text is about."""
    return {stem_of(word) for word in written_words(text) if bare(word) not in COMMON}


def is_name(word: str, at: int) -> bool:
    """`at` is its place in its clause. In a script without capitals, any word may be a name."""
    is_common = bare(word) in _OPENERS and (at == 0 or bare(word) == "i") and not word[1:].isupper()
    return not (word.islower() or is_common or is_negation(word))


def gist(text: str) -> str:
    """The same for two notes that differ only in case, spacing, stops and articles."""
    if "`" in text or "|" in text:
        return text  # in code and tables, every character counts
    text = _CHILD.sub(lambda match: f" \0{len(match[1])} ", normal(text))
    words = text.replace("can't", "can not").replace("n't", " not").split()
    kept, is_literal = [], False
    for at, word in enumerate(words):
        if word.isalpha() and word.islower() and word not in _NOT_PLAIN:
            kept.append(word)  # most words, and nothing below would change them
            continue
        before, after = words[at - 1].lower() if at else "", "".join(words[at + 1 : at + 2])
        core = word[2:-2] if word[:2] == word[-2:] == "**" else word
        core = core.removesuffix(".") if core.strip(".") else core
        plain = core.rstrip(",;:!")
        divides = core.endswith(",") and after not in ("", "and", "or", "but")
        if plain.isalpha() and not is_negation(plain):
            core = plain
        is_unit = before[-1:].isdigit()  # 5 Mb is not 5 mb
        is_word = core.isalpha() and core.istitle() and (len(core) > 1 or not at)
        core = core.lower() if is_word and not (is_unit or is_literal) else core
        is_literal |= plain.lower() in NAMING
        is_article = word in ("the", "The") or (
            word in ("a", "an")
            and bool(_BEFORE_ARTICLE.fullmatch(before))
            and after not in ("few", "little")
        )
        if not is_article or is_unit or not after:
            kept.append(core + "," if divides else core)
    return " ".join(kept)
