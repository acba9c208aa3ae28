"""Hooks, by which the host watches, rewrites or refuses what the library does.

A hook is any object with one or more of the methods of `Hook`. `Hooks` checks them when the
workspace is opened, so that a misspelt or async method is reported then and not silently skipped.

A hook's methods take one argument each. Whose call it is about is put in a context variable while
the hook runs, where `Origin.current()` finds it.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

import attrs

import mindfile

from .._errors import InvalidInputError, logger
from .._format.checks import checked_list
from .._format.identity import Actor, Audience, Owner
from .._format.settings import Role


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
        if (origin := _running_for.get()) is None:
            raise InvalidInputError("Origin.current() works only inside a hook's method.")
        return origin


_running_for: ContextVar[Origin | None] = ContextVar("mindfile.origin", default=None)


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


T = TypeVar("T")


class Hook:
    """The methods that a hook may have. Derive from it, and a type checker checks each one.

    No lock is held while a hook runs. An error in a `before_` method stops the write. An error
    in any other is logged, and undoes or hides nothing. `Origin.current()` tells a hook whose
    call it runs for.
    """

    def before_change(self, proposed: mindfile.ProposedChange) -> mindfile.ProposedChange | None:
        """Return the change (or None), return a rewritten one, or raise `Refused`.

        It is asked again if another writer makes the change come out differently.
        """

    def before_message(self, text: str) -> str | None:
        """Return the text to record in a conversation (or None to keep it), or raise `Refused`."""

    def after_change(self, change: mindfile.Change) -> None:
        """A change was committed, or a hand edit was noticed."""

    def on_context(self, context: mindfile.Context) -> None:
        """A `Context` was built."""

    def on_recall(self, hits: mindfile.Hits) -> None:
        """A search, or the recall before a turn, found these `Hits`."""

    def on_tool_call(self, call: mindfile.ToolCall) -> None:
        """The agent called one of `turn.tools`, with or without success."""

    def on_model_call(self, call: mindfile.ModelCall) -> None:
        """The host's model was called for a tidy, a digest or learning; this is the `ModelCall`."""


#: A hook need not derive from `Hook`, so any object may be one. `Workspace` checks it.
AnyHook = Hook | object

_NAMES = [name for name in vars(Hook) if not name.startswith("_")]


class Hooks:
    """Runs hooks in the order given."""

    def __init__(self, hooks: object) -> None:
        is_one = any(hasattr(hooks, name) for name in _NAMES)
        self._methods: dict[str, list[Callable[[Any], Any]]] = {name: [] for name in _NAMES}
        for hook in [hooks] if is_one else checked_list(hooks, "hooks"):
            own = {name: getattr(hook, name) for name in _NAMES if _implements(hook, name)}
            for warning in _misspellings(hook, own):
                warnings.warn(warning, stacklevel=3)
            if isinstance(hook, type) or not (own or isinstance(hook, Hook)):
                raise InvalidInputError(
                    f"{hook!r} is no hook. Give an instance with any of {', '.join(_NAMES)}."
                )
            for name, method in own.items():
                if inspect.iscoroutinefunction(method):
                    raise InvalidInputError(f"{name} of {hook!r} is async. Make it a plain method.")
                self._methods[name].append(method)

    def has(self, name: str) -> bool:
        return bool(self._methods[name])

    def pass_through(self, name: str, value: T, call: Call | None = None, **details: Any) -> T:
        """Give the value to each hook in turn, and return it as the last one left it.

        `details` are the fields of the `Origin` that `call` does not know.
        """
        for method in self._methods[name]:
            result = _run(method, value, call, details)
            if result is not None and not isinstance(result, type(value)):
                raise InvalidInputError(
                    f"{method!r} returned {result!r:.40}. "
                    f"Return a {type(value).__name__} or None, or raise Refused."
                )
            value = value if result is None else result
        return value

    def notify(self, name: str, value: object, call: Call | None = None) -> None:
        """Tell each hook of something that has happened. A hook's error is only logged."""
        for method in self._methods[name]:
            try:
                _run(method, value, call, {})
            except Exception:
                logger().exception("The hook %r failed.", method)


def _run(
    method: Callable[[Any], Any],
    value: object,
    call: Call | None,
    details: dict[str, Any],
) -> Any:
    token = _running_for.set(attrs.evolve(origin_of(call), **details) if call else Origin())
    try:
        return method(value)
    finally:
        _running_for.reset(token)


def _implements(hook: object, name: str) -> bool:
    if not hasattr(hook, name):
        return False
    return getattr(getattr(hook, name), "__func__", None) is not getattr(Hook, name)


def _misspellings(hook: object, implemented: Collection[str]) -> Iterator[str]:
    from difflib import get_close_matches

    for name in dir(hook):
        if name in _NAMES or name.startswith("_"):
            continue
        for meant in get_close_matches(name.lower(), _NAMES, n=1, cutoff=0.8):
            if meant not in implemented and callable(inspect.getattr_static(hook, name, None)):
                yield f"{type(hook).__name__}.{name} is never called. Did you mean {meant}?"
