"""Lines such as `Never do these:` or `**Acme**`, which give the notes after them their meaning."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .blocks import BULLET, Block

_LEAD_IN = re.compile(r"[^\n]*[:?\N{FULLWIDTH COLON}][*_]*|(\*\*|__)[^\n*_]+\1")


def is_lead_in(block: Block) -> bool:
    is_paragraph = block.kind == "note" and not BULLET.match(block.source)
    return is_paragraph and _LEAD_IN.fullmatch(block.text) is not None


def lead_ins(blocks: Sequence[Block]) -> dict[int, Block]:
    """By a block's first line, the lead-in that it is or stands under.

    A lead-in holds for the block after it, and for the list items that follow.
    """
    found = {}
    lead, is_first = None, False
    for block in blocks:
        if is_lead_in(block):
            lead, is_first = block, True
        elif block.kind == "note" and lead and (is_first or BULLET.match(block.source)):
            is_first = False
        else:
            lead = None
        if lead:
            found[block.start] = lead
    return found
