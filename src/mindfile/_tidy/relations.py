"""Whether a new wording says of each name and number what the old ones said."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import regex

from .wording import CLAUSE, COMMON, COUNTS, DAYS, FILLERS, WORD, bare, is_name, is_negation, stem

_TOKEN = regex.compile(rf"\d++(?:[-.,:/]\d++)*+|{WORD.pattern}", regex.V1)
_PART = regex.compile(r"[,，()]|\b(?:and|because|so|since|while|whereas)\b")
_OPPOSITES = (
    "before after,least most,more less,more fewer,over under,above below,min max,minimum maximum,"
    "earliest latest,left right,true false,enabled disabled,always sometimes,must may"
)
#: The kind of thing in a place, and what stands beside it.
_Place = tuple[str, ...]


def distortion(new: str, olds: Sequence[str]) -> str | None:
    old = "\n".join(olds)
    return _negation(new, olds) or _opposite(new, old) or _swap(new, old)


def _negation(new: str, olds: Sequence[str]) -> str | None:
    before, after = [scope for old in olds for scope in _negated(old)], list(_negated(new))
    if word := _unmatched(before, after):
        return f"it drops the negation {word!r}"
    if word := _unmatched(after, before):
        return f"it adds the negation {word!r}"
    said, says = _claims(olds), _claims([new])
    for claim, ways in says.items():
        if claim in said and ways.keys().isdisjoint(said[claim]):
            return (
                f"it {'adds' if True in ways else 'drops'} the negation of {max(ways.values())!r}"
            )
    return None


def _negated(text: str) -> Iterator[tuple[str, set[str]]]:
    """Each negation, with the stems of the words after it in its clause."""
    for clause in CLAUSE.split(text):
        words = WORD.findall(clause)
        for at, word in enumerate(words):
            if is_negation(word):
                yield (
                    word,
                    {stem(one) for one in words[at + 1 : at + 12] if bare(one) not in COMMON},
                )


def _unmatched(these: list[tuple[str, set[str]]], those: list[tuple[str, set[str]]]) -> str | None:
    covered = set[str]().union(*(stems for _, stems in those))
    for word, stems in these:
        if not those or (stems and stems.isdisjoint(covered)):
            return word
    return None


def _claims(texts: Sequence[str]) -> dict[tuple[str, str], dict[bool, str]]:
    """Whether each word is denied, affirmed or both: at all, and of the name that it follows."""
    claims: dict[tuple[str, str], dict[bool, str]] = defaultdict(dict)
    for clause in (clause for text in texts for clause in CLAUSE.split(text)):
        subject, is_denied = "", False
        for words in filter(None, map(WORD.findall, _PART.split(clause))):
            start = next((at + 1 for at, word in enumerate(words) if is_negation(word)), 0)
            goes_on = len(words) == 1 or "or" in words  # no meat, fish or eggs
            is_denied = bool(start) or (is_denied and goes_on)
            if is_name(words[0], 0) and not (goes_on and not start):
                subject, start = bare(words[0]), start or 1
            for word in words[start:]:
                if bare(word) not in COMMON:
                    for about in ("", subject):
                        claims[about, stem(word)][is_denied] = word
    return claims


def _opposite(new: str, old: str) -> str | None:
    had, has = (set(WORD.findall(text.casefold())) for text in (old, new))
    for pair in map(str.split, _OPPOSITES.split(",")):
        for one, other in (pair, pair[::-1]):
            if one in had - has and other in has - had:
                return f"it turns {one!r} into {other!r}"
    return None


def _swap(new: str, old: str) -> str | None:
    """Two names or numbers, each of which stands where only another stood before."""
    names = {bare(word) for word in WORD.findall(old) if is_name(word, 0)}
    held: dict[_Place, set[str]] = defaultdict(set)
    for thing, place in _places(old, names):
        held[place].add(thing)
    taken = [(t, p) for t, p in _places(new, names) if p in held and t not in held[p]]
    astray = {thing for thing, _ in taken}
    for place, thing in {place: thing for thing, place in taken}.items():
        if others := held[place] & astray:
            return f"it swaps {thing!r} and {min(others)!r}"
    return None


def _places(text: str, names: set[str]) -> Iterator[tuple[str, _Place]]:
    for clause in CLAUSE.split(text):
        name = ""
        for part in _PART.split(regex.sub(r"(?<=\d),(?=\d)", "", clause)):
            words = [word for word in map(bare, _TOKEN.findall(part)) if word not in FILLERS]
            for at, word in enumerate(words):
                if word[0].isdigit() or word in COUNTS:
                    kind = "number"
                elif word.removesuffix("s") in DAYS:
                    kind = "day"
                elif word in names:
                    kind, name = "name", word
                else:
                    continue
                if name and kind != "name":
                    yield word, (kind, "of", name)
                for reach in (1, 2):
                    if at >= reach:
                        yield word, (kind, "after", *map(stem, words[at - reach : at]))
                    if at + reach < len(words):
                        yield word, (kind, "before", *map(stem, words[at + 1 : at + 1 + reach]))
