"""Telling whose a context is, in a history that agents with different memories share.

Each context ends with a mark that names its reader, such as `(For reader 3fa85c01.)`. An agent's
model is sent only the contexts that have its mark. A context with no mark is sent to any agent.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable

from mindfile import AgentMemory

MARK = re.compile(r"\(For reader ([0-9a-f]{8})\.\)\Z")
_CURSOR = re.compile(r'cursor="[\w-]+"')


def reader_of(memory: AgentMemory) -> str:
    """A hash of the handle's agent and audience. All speakers of a channel are one reader."""
    person = memory.person if memory.channel is None else None
    reader = (memory.agent, person, memory.channel, *filter(None, [memory.project]))
    return hashlib.sha256(ascii(reader).encode()).hexdigest()[:16]


def signed(context: str, reader: str) -> str:
    return context and f"{context}(For reader {reader[:8]}.)"


def is_for(context: str, reader: str) -> bool:
    mark = MARK.search(context)
    return mark is None or reader.startswith(mark[1])


def place_of(context: str, texts: Iterable[str]) -> int | None:
    """The index of the first text that holds this context, or None if it has been trimmed away.

    A context is known by its cursor, so it is still found after a guardrail has redacted it.
    """
    cursor = _CURSOR.search(context)
    wanted = cursor[0] if cursor else context
    return next((index for index, text in enumerate(texts) if wanted in text), None)
