"""What a new wording must keep. Where it cannot tell a fact from a word, it takes it for a fact."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

import regex

from .._text.blocks import squeezed
from .._text.expiry import UNTIL


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_NEGATIONS = _set(
    "no not never none nobody nothing nowhere neither nor cannot without except unless avoid "
    "avoids dont doesnt cant wont isnt non nicht nie niemals kein keine keinen keinem keiner ohne "
    "pas jamais sans aucun aucune ni nunca sin não nem sem senza niet geen nooit zonder inte "
    "ikke aldrig ej bez değil yok asla không tidak bukan jangan не нет ни никогда нельзя без ні "
    "δεν μην όχι"
)
_COUNTS = _set(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety "
    "hundred thousand million billion dozen half once twice first second third fourth fifth"
)
_DAYS = _set(
    "monday tuesday wednesday thursday friday saturday sunday january february march april june "
    "july august september october november december today tomorrow yesterday tonight noon "
    "midnight daily weekly monthly yearly weekday weekend"
)
#: Words that are capitalised only because a sentence starts with them.
_COMMON = _set(
    "a an the this that these those it its he she they we you i his her their our your my there "
    "here is are was were be been has have had do does did and or but so also then if when while "
    "as at by for from in of on to with about after before because please note remember reminder "
    "user always usually often sometimes really very just actually apparently basically currently "
    "generally prefer prefers like likes want wants need needs use uses make keep all any some "
    "each every what which who how should must can could would longer more ever"
)
_UNITS = (
    "[ap]\\.?m|[kmcµn]?[gmlsw]|[kmgt]i?b|k?wh|[kmg]?hz|mcg|h|hrs?|mins?|secs?|lbs?|oz|ft|mi|k|"
    "(?:second|minute|hour|day|week|month|year|mile|metre|meter|euro|dollar|pound|cent)s?|"
    "percent|usd|eur|gbp|°[cf]?"
)
_UNSPACED = r"\p{Han}\p{Katakana}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
_ALNUM = rf"[[\p{{L}}\p{{M}}\p{{N}}_]--[{_UNSPACED}]]"
_WORD = regex.compile(rf"{_LETTER}+(?:'{_LETTER}+)?|[{_UNSPACED}]", regex.V1)
_CLAUSE = regex.compile(r"[.;!?\n](?=\s|\Z)|\n|\bbut\b")
_LITERAL = regex.compile(
    rf"""`(?P<code>[^`\n]+)`
    |(?P<url>\b(?:[a-z][a-z0-9+]{{1,20}}://|www\.)[^\s<>"`]*[^\s<>"`.,;:!?)\]*'])
    |(?P<box>\[[\ xX]\])
    |(?P<token>(?:(?<![\w)])(?:--?|[~.]{{0,2}}/|[+−<>≤≥.@\#])|\p{{Sc}})?
        {_ALNUM}++(?:(?:[-./:@+=\\]{{1,3}}|(?<=\d),(?=\d)){_ALNUM}++)*+(?:[%\p{{Sc}}\#]|\+\+?)?)""",
    regex.V1 | regex.VERBOSE,
)
_PLAIN = regex.compile(r"[\p{L}\p{M}]+(?:-[\p{L}\p{M}]+)?")
_MEASURE = regex.compile(rf"(?<![\w.,])(\d[\d.,:]*+) ?({_UNITS}|[%\p{{Sc}}])(?!\w)", regex.I)
_STREET = regex.compile(
    r"\b\d+\w? (?:[\p{L}'-]+ ){1,3}(?:street|st|road|rd|avenue|ave|lane|ln|drive|square|close)\b",
    regex.I,
)
_ENUMERATOR = regex.compile(r"(?m)^\s*[-*+] ")


def problem_with(text: str, originals: Sequence[str]) -> str | None:
    """Why `text` cannot stand for these notes, or None if it can."""
    new, olds = _normal(text), [_normal(original) for original in originals]
    literals, words = _literals(new), set(map(_bare, _WORD.findall(new)))
    known: Counter[str] = Counter()
    for old in olds:
        known |= (had := _literals(old))
        lost = [fact for fact, count in had.items() if literals[fact] < _needed(fact, count)]
        lost += [word for word in _marked_words(old) if _bare(word) not in words]
        if lost:
            return f"it drops {_listed(lost)}"
    if invented := [fact for fact in literals if fact not in known]:
        return f"it adds {_listed(invented)}, which no note says"
    before, after = [scope for old in olds for scope in _negated(old)], list(_negated(new))
    if word := _unmatched(before, after):
        return f"it drops the negation {word!r}"
    if word := _unmatched(after, before):
        return f"it adds the negation {word!r}"
    return None


def gist(text: str) -> str:
    """The same for two notes that differ only in case, spacing, punctuation and articles."""
    if "`" in text or "|" in text:
        return text  # in code and tables, every character counts
    words = _normal(text).replace("can't", "can not").replace("n't", " not").split()
    kept = []
    for at, word in enumerate(words):
        core = word[2:-2] if word[:2] == word[-2:] == "**" else word
        core = core.removesuffix(".") if core.strip(".") else core
        if core.rstrip(",;:!").isalpha() and core.rstrip(",;:!").casefold() not in _NEGATIONS:
            core = core.rstrip(",;:!")
        follows_number = at > 0 and words[at - 1][-1].isdigit()  # 5 Mb is not 5 mb
        if core.isalpha() and core.istitle() and not follows_number and (len(core) > 1 or not at):
            core = core.lower()
        is_article = core in ("a", "an", "the") and (word.islower() or word == "The")
        if not is_article or follows_number or at == len(words) - 1 or not word.isalpha():
            kept.append(core)
    return " ".join(kept)


def _normal(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("’", "'")


def _literals(text: str) -> Counter[str]:
    """What must be kept to the letter: numbers, dates, addresses, URLs, identifiers and marks."""
    found = Counter(squeezed(match[0]).lower() for match in UNTIL.finditer(text))
    text = squeezed(_ENUMERATOR.sub("", UNTIL.sub(" ", text)))
    found.update(match[0].lower() for match in _STREET.finditer(text))
    found.update(f"{number} {unit}" for number, unit in _MEASURE.findall(text))
    for match in _LITERAL.finditer(_MEASURE.sub(r"\1 \2", text)):
        token = match["code"] or match[0]
        if not match["token"] or not _PLAIN.fullmatch(token):
            found[token.lower() if match["box"] else token] += 1
    return found


def _needed(fact: str, count: int) -> int:
    """`2 cats and 2 dogs` needs both numbers; an address need not be said twice."""
    return count if fact.isdigit() else 1


def _marked_words(text: str) -> Iterator[str]:
    """Names, days and numbers in words. In a script without capitals, any word may be a name."""
    for clause in _CLAUSE.split(UNTIL.sub(" ", text)):
        for at, word in enumerate(_WORD.findall(clause)):
            bare = _bare(word)
            is_common = bare in _COMMON and (at == 0 or bare == "i") and not word[1:].isupper()
            is_name = not (word.islower() or is_common or _is_negation(word))
            if is_name or bare in _COUNTS or bare.removesuffix("s") in _DAYS:
                yield word


def _bare(word: str) -> str:
    return word.casefold().removesuffix("'s")


def _is_negation(word: str) -> bool:
    return word.casefold() in _NEGATIONS or word.casefold().endswith("n't")


def _negated(text: str) -> Iterator[tuple[str, set[str]]]:
    """Each negation, with the stems of the words after it in its clause."""
    for clause in _CLAUSE.split(text):
        words = _WORD.findall(clause)
        for at, word in enumerate(words):
            if _is_negation(word):
                after = (one.casefold() for one in words[at + 1 : at + 12])
                yield word, {one[:4] for one in after if one not in _COMMON}


def _unmatched(these: list[tuple[str, set[str]]], those: list[tuple[str, set[str]]]) -> str | None:
    covered = set[str]().union(*(stems for _, stems in those))
    for word, stems in these:
        if not those or (stems and stems.isdisjoint(covered)):
            return word
    return None


def _listed(facts: list[str]) -> str:
    return ", ".join(map(repr, list(dict.fromkeys(facts))[:8]))
