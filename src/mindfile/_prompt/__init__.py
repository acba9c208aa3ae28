"""What the model is told before each turn, and the tools that it may call.

    guidance.py   the fixed text for the system prompt, and which tools are offered
    sources.py    which files are in every context
    sections.py   what is shown of one such file, and its text
    cursor.py     what a conversation has been given so far
    context.py    the whole context: the sections or their changes, and what recall finds
    tools.py      how a tool is defined and called; the tools are in the files `*_tools.py`

This file imports none of them, so that a turn which only records a message stays quick to start.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple


class ContextRequest(NamedTuple):
    """The arguments of `memory.turn` that shape its context, with two of the handle's own."""

    message: str
    conversation: str | None
    since: str | None
    instructions: str | None
    tools: tuple[str, ...] | None
    budget: int | None = None
    count_tokens: Callable[[str], int] | None = None
    speaker: str | None = None
