"""Whose memory a call is about, which is its audience, and who makes it, which is its actor.

For example, in a turn of the agent `support` with the person `u-1`, the audience is that pair and
the actor is the agent. If the host calls `memory.remember` on the same handle, the audience is the
same, but the actor is the host, to which no policy applies.
"""

from __future__ import annotations

import enum
import os
import time
from collections.abc import Callable
from typing import Final, Literal, NamedTuple


class Owner(enum.Enum):
    """The type of `OWNER`. It is not a string, so no person's id can be mistaken for it."""

    OWNER = "OWNER"

    def __repr__(self) -> str:
        return "mindfile.OWNER"


OWNER: Final = Owner.OWNER


class Audience(NamedTuple):
    """An agent with one person, or with a channel, in which `person` is the one who speaks.

    With no agent, it is a person's own view of the workspace.
    """

    agent: str | None
    person: str | Owner | None
    channel: str | None = None
    project: str | None = None

    @property
    def speaker(self) -> str | None:
        return None if self.person is None else speaker_of(self.person)


def speaker_of(person: str | Owner) -> str:
    """Return a person's name in transcripts. An id that could pass for the owner is marked."""
    if person is OWNER:
        return "owner"
    return f"person:{person}" if person.rpartition(":")[2].strip().lower() == "owner" else person


class Actor:
    """Who acts. Policy applies to agents, and only an agent's turn can be `outside`."""

    def __init__(
        self,
        kind: Literal["host", "agent", "person"] = "host",
        by: str = "host",
        *,
        turn: str | None = None,
        conversation: str | None = None,
        on_outside: Callable[[], None] | None = None,
        parent: Actor | None = None,
    ) -> None:
        self.kind = kind
        self.by = by
        self.turn = turn
        self.conversation = conversation
        #: The turn that recorded this turn's message. For a retry, that is the first attempt.
        self.asked_in = turn
        #: A model that the turn has been lent, to stand in as the judge.
        self.model: Callable[[str], object] | None = None
        self._outside = False
        self._on_outside = on_outside
        self._parent = parent

    @classmethod
    def of_person(cls, person: str | Owner) -> Actor:
        return cls("person", "owner" if person is OWNER else f"person:{person}")

    @property
    def is_agent(self) -> bool:
        return self.kind == "agent"

    @property
    def outside(self) -> bool:
        """Whether this turn, or the one that it works for, has seen content from outside."""
        return self._outside or (self._parent is not None and self._parent.outside)

    def mark_outside(self, *, store: bool = True) -> None:
        """Note that the turn has seen content from outside, and label its conversation.

        A caller that labels the conversation in a commit of its own passes `store=False`.
        """
        self._outside = True
        if self._parent:  # The parent will read this turn's answer.
            self._parent.mark_outside()
        if store and self._on_outside:
            self._on_outside()


def new_id(after: str = "") -> str:
    """Return an id that sorts by time, and behind `after` even if this machine's clock is slow."""
    microseconds = max(time.time_ns() // 1000, int(after[:13] or "0", 16) + 1)
    return f"{microseconds:013x}{os.urandom(4).hex()[:7]}"
