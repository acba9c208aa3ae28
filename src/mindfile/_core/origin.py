"""Telling a hook or a trace whose call it is about.

A hook's methods take one argument each. So the rest is put in a context variable while the hook
runs, where `Origin.current()` finds it.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any, Protocol

import attrs

from .._errors import InvalidInputError
from .._format.choices import Role
from .._format.identity import Actor, Audience, Owner


@attrs.frozen(kw_only=True)
class Origin:
    """The call that a hook runs for. Inside a hook, `Origin.current()` gives it."""

    #: The audience, as on the handle. All three are None for a call on the workspace, and in
    #: `on_model_call`, whose `space` says whose memory it is about.
    agent: str | None = None
    person: str | Owner | None = None
    channel: str | None = None
    #: The turn's id, if the call is part of one.
    turn: str | None = None
    conversation: str | None = None
    #: In `before_message`, whose words these are.
    role: Role | None = None
    speaker: str | None = None
    #: Whether the turn was begun with `record=False`.
    incognito: bool = False

    @staticmethod
    def current() -> Origin:
        """Return the origin of the call that this hook runs for.

        Raises:
            InvalidInputError: No hook is running.
        """
        if (origin := running_for.get()) is None:
            raise InvalidInputError("Origin.current() works only inside a hook's method.")
        return origin


running_for: ContextVar[Origin | None] = ContextVar("mindfile.origin", default=None)


class Call(Protocol):
    """What a `Scope` and a `Reading` both know about their call."""

    audience: Audience | None
    actor: Actor
    store: Any


def origin_of(call: Call) -> Origin:
    agent, person, channel, *_ = call.audience or (None, None, None)
    actor = call.actor
    return Origin(
        agent=agent,
        person=person,
        channel=channel,
        turn=actor.turn,
        conversation=actor.conversation,
        incognito=call.store.incognito,
    )
