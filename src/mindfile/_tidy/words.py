"""The kinds of words that tidy tells apart, and when two notes say the very same."""

from __future__ import annotations

import regex

from .._text.normal_forms import normalized
from .._text.statements import is_negation


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


COUNTS = word_set(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety "
    "hundred thousand million billion dozen half once twice first second third fourth fifth "
    "sixth seventh eighth ninth tenth zwei drei vier fünf sechs sieben acht neun zehn deux trois "
    "quatre cinq huit dix dos tres cuatro cinco seis siete ocho nueve diez два две три четыре пять"
)
DAYS = word_set(
    "monday tuesday wednesday thursday friday saturday sunday january february march april june "
    "july august september october november december today tomorrow yesterday tonight noon "
    "midnight daily weekly monthly yearly weekday weekend"
)
#: Words that a note says the same without.
FILLERS = word_set("a an the is are was were be been really very just actually also now")
#: Words that are no fact by themselves.
COMMON = FILLERS | word_set(
    "this that these those it its he she they we you i his her their our your my there "
    "here has have had do does did and or but so then if when while too per still "
    "as at by for from in of on to with about after before because please note remember reminder "
    "user always usually often sometimes apparently basically currently "
    "generally prefer prefers like likes want wants need needs use uses make keep all any some "
    "each every what which who how should must can could would longer more ever "
    "enjoys loves lives resides works owns said says mentioned told asked noted stated wishes "
    "belongs remains written seems tends important according however additionally "
    "typically normally recently "
    "der die das ein eine er sie es wir ich le la les un une il elle el los las una он она они"
)
#: Words that are capitalised only because a sentence starts with them.
_OPENERS = COMMON | word_set(
    "call send ask tell check write contact take try give get set run pay put reply answer email "
    "due work works meeting meetings customer client project favourite favorite allergic"
)
#: Words after which a plain one is an identifier, as in `the host is kestrel`.
NAMING = word_set(
    "called named nickname alias username login handle password passphrase codename hostname host "
    "branch repo repository database bucket cluster namespace variable command id"
)
UNSPACED = r"\p{Han}\p{Katakana}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]"
WORD = regex.compile(rf"{_LETTER}+(?:'{_LETTER}+)?|[{UNSPACED}]", regex.V1)
CLAUSE = regex.compile(r"[.;!?](?=\s|\Z)|[\n。；]|\bbut\b")
#: Elsewhere `a` may be a name, or a word of another language.
_BEFORE_ARTICLE = word_set(
    "is was has have had as in on at for with of to wants needs owns prefers"
)
_NOT_PLAIN = NAMING | {"the", "a", "an"}
_CHILD = regex.compile(r"\n( *)(?=[-*+] |\d+[.)] )")


def normal(text: str) -> str:
    return normalized("NFC", text).replace("’", "'")


def bare(word: str) -> str:
    return word.casefold().removesuffix("'s")


def stem(word: str) -> str:
    return bare(word).removesuffix("s")[:4]


def stems(text: str) -> set[str]:
    """What a text is about."""
    return {stem(word) for word in WORD.findall(text) if bare(word) not in COMMON}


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
            word in ("a", "an") and before in _BEFORE_ARTICLE and after not in ("few", "little")
        )
        if not is_article or is_unit or not after:
            kept.append(core + "," if divides else core)
    return " ".join(kept)
