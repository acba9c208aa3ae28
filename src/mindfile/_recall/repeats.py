"""Folding what was said many times, such as a nightly job's line in each log, into one hit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime

import attrs

from .._text.blocks import key_of
from .._text.patterns import pattern
from .hits import Hit
from .index import Index
from .indexer import MESSAGE, IndexPart
from .ranking import Scored
from .terms import Trait
from .updates import Shown

#: Lines that differ only in their numbers are different facts, unless there are more than so many.
_MAX_VARIANTS = 5
#: A wider search still takes so many of a routine's best matches, and of its newest.
_SAMPLE = 12
_STAMP = pattern(r"\A(?:[\[(*_]*(?:\d{4}-\d\d-\d\d|\d\d?:\d\d(?::\d\d)?)[\])*_:,T\s–—-]*)+")
_NUMBER = pattern(r"\d+(?:[.,:]\d+)*")


class Routines:
    """What crowded a search: many units with the same words, but perhaps for their digits.

    A wider search takes only a sample of each. So finding what ranks below a line that comes every
    day costs no more after years of it.
    """

    def __init__(self) -> None:
        #: By part and by `Unit.shape`, the ids of the best matches.
        self._best: dict[IndexPart, dict[int, list[int]]] = {}
        self._sizes: dict[IndexPart, Counter[tuple[object, ...]]] = {}

    def notice(self, scored: Sequence[Scored]) -> bool:
        """Whether there is a new one in this ranking."""
        alike: dict[tuple[IndexPart, int], list[int]] = {}
        for one in scored:
            unit = one.found.unit
            if unit.shape not in self._best.get(one.part, ()):
                alike.setdefault((one.part, int(unit.shape)), []).append(unit.id)
        new = {key: ids for key, ids in alike.items() if len(ids) > _SAMPLE}
        for (part, shape), ids in new.items():
            self._best.setdefault(part, {})[shape] = ids[:_SAMPLE]
        return bool(new)

    def narrowed(self, where: str, part: IndexPart, index: Index, without: range) -> str:
        """A condition on units, with all but the samples left out too."""
        if not (best := self._best.get(part)):
            return where
        shapes, where = ",".join(map(str, best)), where or "1"
        kept = [id_ for ids in best.values() for id_ in ids]
        sizes = self._sizes[part] = Counter()
        for id_, *routine in index.newest_shapes(f"shape IN ({shapes}) AND {where}"):
            if id_ not in without:
                sizes[key := tuple(routine)] += 1
                kept += [id_] if sizes[key] <= _SAMPLE else []
        return f"{where} AND (shape NOT IN ({shapes}) OR id IN ({','.join(map(str, kept))}))"

    def times(self, group: Sequence[Shown]) -> int:
        """How many these repeats stand for. If a whole sample is among them, its routine is."""
        units = ((one.scored.part, one.scored.found.unit) for one in group)
        shown = Counter((part, (unit.shape, unit.speaker, unit.role)) for part, unit in units)
        return sum(
            max(count, self._sizes[part][key])
            if count >= _SAMPLE and part in self._sizes
            else count
            for (part, key), count in shown.items()
        )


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


def folded(
    alike: Sequence[Shown], time_of: Callable[[Shown], datetime | None], routines: Routines
) -> list[Shown]:
    """Hits of one signature, best first, with the latest of each text standing for the rest."""
    if len(alike) == 1:
        return list(alike)
    keys = [repeat_keys(one.hit) for one in alike]
    variants = Counter(routine for _, routine in set(keys))
    groups: dict[tuple[str, Hashable], list[Shown]] = {}
    for one, (exact, routine) in zip(alike, keys, strict=True):
        is_routine = variants[routine] > _MAX_VARIANTS and one.hit.kind in ("log", MESSAGE)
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
        hit = attrs.evolve(
            hit, times=routines.times(group), score=group[0].hit.score, keys=keys_known
        )
        result.append(Shown(scored, hit))
    return result
