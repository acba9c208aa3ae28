"""Handing stored text to a caller, which for an agent has consequences if it is from outside."""

from __future__ import annotations

from typing import NamedTuple

from .._text.blocks import parse
from .._text.editing import remove_blocks
from .reading import Reading


class Given(NamedTuple):
    text: str
    outside: bool = False
    #: How many blocks the strict setting took out.
    withheld: int = 0


def visible(reading: Reading, path: str) -> Given:
    """The text that the caller may be given. Set `gave_outside` if any of it is."""
    text, keys = reading.text(path), reading.outside_keys(path)
    labelled = [block for block in parse(text) if block.key in keys] if keys else []
    if labelled and reading.withholds:
        return Given(remove_blocks(text, labelled), withheld=len(labelled))
    return Given(text, outside=bool(labelled))


def give(reading: Reading, path: str) -> Given:
    given = visible(reading, path)
    reading.gave_outside |= given.outside
    return given


def give_name(reading: Reading, path: str) -> bool:
    """Whether a file that the caller has not named may be named to it."""
    if not reading.is_outside_name(path):
        return True
    reading.gave_outside |= not reading.withholds
    return not reading.withholds
