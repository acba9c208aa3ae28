"""Folding what was said many times, such as a nightly job's line in each log, into one hit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from typing import NamedTuple

import attrs

from .._text.blocks import key_of
from .._text.patterns import pattern
from .hits import Hit
from .index import Index, without_stamp
from .indexer import MESSAGE, IndexPart
from .ranking import Scored
from .terms import Trait
from .updates import Shown

#: Lines that differ only in their numbers are different facts, unless there are more than so many.
_MAX_VARIANTS = 5
#: A wider search takes so many of a routine's best matches, of its newest, and from all its time.
_SAMPLE = 12
#: A run of no more repeats than this is still read whole.
_SHORT_RUN = 100
_NUMBER = pattern(r"\d+(?:[.,:]\d+)*")


class _Sample(NamedTuple):
    """Some of a run of repeats, which stand for all of it if they turn out to be alike."""

    ids: frozenset[int]
    unread: int


class Routines:
    """What crowded a search: many messages or log lines with the same words, but for their digits.

    A wider search takes only a sample of each, to find what ranks below a line that comes daily.
    """

    def __init__(self) -> None:
        #: By part and by `Unit.shape`, the ids of the best matches.
        self._best: dict[IndexPart, dict[int, list[int]]] = {}
        self._samples: dict[IndexPart, list[_Sample]] = {}

    def notice(self, scored: Sequence[Scored]) -> bool:
        """Whether there is a new one in this ranking."""
        alike: dict[tuple[IndexPart, int], list[int]] = {}
        for one in scored:
            unit = one.found.unit
            if unit.shape and unit.shape not in self._best.get(one.part, ()):
                alike.setdefault((one.part, unit.shape), []).append(unit.id)
        new = {key: ids for key, ids in alike.items() if len(ids) > _SAMPLE}
        for (part, shape), ids in new.items():
            self._best.setdefault(part, {})[shape] = ids[:_SAMPLE]
        return bool(new)

    def take_samples(self, where: str, part: IndexPart, index: Index, without: range) -> str:
        """Returns the condition on units that leaves out the rest of each routine too."""
        if not (by_shape := self._best.get(part)):
            return where
        shapes, where = ",".join(str(int(shape)) for shape in by_shape), where or "1"
        best = {id_ for ids in by_shape.values() for id_ in ids}
        rows = index.repeats(f"shape IN ({shapes}) AND {where}")
        variants = Counter(routine for _, routine in {(row[1], row[2:]) for row in rows})
        runs: dict[Hashable, list[int]] = {}
        for id_, variant, shape, speaker, role in rows:  # grouped as `folded` will group them
            routine = (shape, speaker, role)
            key = routine if variants[routine] > _MAX_VARIANTS else (routine, variant)
            if id_ not in without:
                runs.setdefault(key, []).append(id_)
        self._samples[part] = samples = []
        for run in runs.values():
            # Older ones may be forgotten or from outside, so some are taken from all its time.
            step = 1 if len(run) <= _SHORT_RUN else len(run) // _SAMPLE
            ids = frozenset([*run[:_SAMPLE], *run[::-step]])
            samples.append(_Sample(ids, len(set(run) - ids - best)))
        kept = ",".join(map(str, best.union(*(sample.ids for sample in samples))))
        return f"{where} AND (shape NOT IN ({shapes}) OR id IN ({kept}))"

    def times(self, group: Sequence[Shown]) -> int:
        """How many these repeats stand for. What is unread counts only behind a whole sample."""
        shown = {(one.scored.part, one.scored.found.unit.id) for one in group}
        return len(group) + sum(
            sample.unread
            for part, samples in self._samples.items()
            for sample in samples
            if all((part, id_) in shown for id_ in sample.ids)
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
    text = without_stamp(hit.text)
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
