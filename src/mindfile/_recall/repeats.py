"""Folding what was said many times, such as a nightly job's line in each log, into one hit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime

import attrs

from .._text.blocks import key_of
from .._text.patterns import pattern
from .hits import Hit
from .indexer import MESSAGE
from .ranking import Scored
from .terms import Trait
from .updates import Shown

#: Lines that differ only in their numbers are different facts, unless there are more than so many.
_MAX_VARIANTS = 5
_STAMP = pattern(r"\A(?:[\[(*_]*(?:\d{4}-\d\d-\d\d|\d\d?:\d\d(?::\d\d)?)[\])*_:,T\s–—-]*)+")
_NUMBER = pattern(r"\d+(?:[.,:]\d+)*")


def signature(one: Scored) -> Hashable:
    """The same for all units that may be repeats. It needs no look at their files."""
    unit = one.found.unit
    words = f"{unit.said} {unit.asked}"
    if unit.traits & Trait.NUMBER:
        words = " ".join(filter(str.isalpha, words.split()))
    return words.strip(), unit.speaker, unit.role, frozenset(one.found.own)


def are_routine(scored: Sequence[Scored]) -> list[bool]:
    """For each unit, whether many of the others may be repeats of it."""
    signatures = list(map(signature, scored))
    counts = Counter(signatures)
    return [counts[one] > _MAX_VARIANTS for one in signatures]


def repeat_keys(hit: Hit) -> tuple[str, str]:
    """What a folded hit is known by: without its time, and without any of its numbers."""
    text = _STAMP.sub("", hit.text)
    return key_of(f"repeat {text}"), key_of(f"routine {_NUMBER.sub('0', text)}")


def folded(alike: Sequence[Shown], time_of: Callable[[Shown], datetime | None]) -> list[Shown]:
    """Hits of one signature, best first, with the latest of each text standing for the rest."""
    if len(alike) == 1:
        return list(alike)
    keys = [repeat_keys(one.hit) for one in alike]
    groups: dict[tuple[str, Hashable], list[Shown]] = {}
    for one, (exact, routine) in zip(alike, keys, strict=True):
        variants = {other for other, its_routine in keys if its_routine == routine}
        is_routine = len(variants) > _MAX_VARIANTS and one.hit.kind in ("log", MESSAGE)
        # A topic's "Port 22" under one server is no repeat of that under another.
        subject = one.hit.headings if one.hit.kind not in ("log", "digest") else ()
        context = (one.hit.outside, one.hit.before, subject)
        groups.setdefault((routine if is_routine else exact, context), []).append(one)
    result = []
    for (key, _), group in groups.items():
        if len(group) == 1:
            result += group
            continue
        scored, hit = max(group, key=lambda it: at.timestamp() if (at := time_of(it)) else 0)
        keys_known = (*hit._keys, key)
        hit = attrs.evolve(hit, times=len(group), score=group[0].hit.score, keys=keys_known)
        result.append(Shown(scored, hit))
    return result
