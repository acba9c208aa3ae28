"""The marks that keep a note in the briefing."""

from __future__ import annotations

import re
from functools import lru_cache

from .blocks import Block
from .editing import same_title
from .patterns import pattern

_PIN = pattern(r"\(\s{0,3}pinned\s{0,3}\)|<!--\s{0,3}pin(?:ned)?\s{0,3}-->|\N{PUSHPIN}", re.I)


def without_pin(note: str) -> str:
    may_have_one = "(" in note or "<" in note or "\N{PUSHPIN}" in note  # far quicker to see
    return (_PIN.sub("", note) if may_have_one else note).strip()


def is_pinned(block: Block) -> bool:
    return any(map(_pins_its_notes, block.headings)) or _PIN.search(block.source) is not None


@lru_cache(maxsize=8)  # One long heading may stand over very many notes.
def _pins_its_notes(heading: str) -> bool:
    return same_title(heading, "pinned") or _PIN.search(heading) is not None
