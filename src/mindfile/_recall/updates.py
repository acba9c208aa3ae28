"""A changed fact goes ahead of the stale one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

import attrs

from .hits import Hit
from .ranking import SHORT_FACT, Scored
from .terms import Trait

#: How many of the best are checked for a later statement about the same thing.
RIVALS = 4
#: How far down the ranking one is looked for.
_DEPTH = 60


class Shown(NamedTuple):
    scored: Scored
    hit: Hit


def with_updates(kept: list[Scored], scored: Sequence[Scored]) -> list[Scored]:
    """`kept`, with what may have replaced its best right behind that, however poorly it matches."""
    if not kept:
        return kept
    best = kept[0]
    updates = [
        one
        for one in scored[:_DEPTH]
        if one.found.unit.traits & Trait.CORRECTION
        and (one.found.unit.at or 0) >= (best.found.unit.at or 0)
        and _restates(one, best)
    ]
    if not updates:
        return kept
    latest = max(updates, key=lambda it: (it.found.unit.at or 0, it.found.unit.id))
    rest = [one for one in kept[1:] if one is not latest]
    score = max(latest.score, rest[0].score) if rest else latest.score
    return [best, latest._replace(score=score), *rest]


def updates_first(
    shown: Sequence[Shown], time_of: Callable[[Shown], datetime | None]
) -> list[Shown]:
    """Of two statements about the same thing, the later one takes the better place and score."""

    def replaces(new: Shown, old: Shown) -> bool:
        if (new.hit.outside and not old.hit.outside) or not _restates(new.scored, old.scored):
            return False
        at, before = time_of(new), time_of(old)
        if at and at == before and new.hit.path == old.hit.path:
            return new.scored.found.unit.id > old.scored.found.unit.id
        return bool(at and before and at > before)

    order = list(shown)
    for at in range(1, min(len(order), 2 * RIVALS)):
        for ahead in range(at):
            if replaces(order[at], order[ahead]):
                scored, hit = order.pop(at)
                why = "is later than a like statement"
                order.insert(ahead, Shown(scored, attrs.evolve(hit, why=why)))
                break
    return [
        one if one is was else Shown(one.scored, attrs.evolve(one.hit, score=was.hit.score))
        for one, was in zip(order, shown, strict=True)
    ]


def _restates(newer: Scored, older: Scored) -> bool:
    """Whether one says nearly what the other does, or says that it has changed."""
    new, old = newer.found, older.found
    voices = {(unit.speaker, unit.role) for unit in (new.unit, old.unit) if unit.role}
    if len(voices) > 1 or new.unit.traits & Trait.QUESTION or new.timely < old.timely:
        return False
    if new.revises == old.unit.id and newer.part == older.part:
        return new.unit.length <= 2 * SHORT_FACT
    one, other = set(new.unit.said.split()), set(old.unit.said.split())
    if not new.own or not new.own.keys() >= old.own.keys() or one == other:
        return False
    shared = len(one & other)
    if new.unit.traits & Trait.CORRECTION:
        are_short = max(new.unit.length, 2 * old.unit.length) <= 2 * SHORT_FACT
        return (are_short and bool(old.own)) or 3 * shared >= min(len(one), len(other)) > 0
    return shared >= 2 and 2 * shared >= len(one | other)
