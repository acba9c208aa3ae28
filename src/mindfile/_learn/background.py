"""Learning and digests that no caller has asked for: in `maintain`, and before a compaction.

Several hosts may run `maintain` at once, and each would pay for the same call of the model. So a
host first takes a lease on the conversation, and one that finds it taken goes on to other work.

A failure of learning is counted in the conversation's progress. One that keeps failing is then
tried less and less often.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from .._core import state
from .._core.changes import Change
from .._core.draft import Draft
from .._core.model import ModelBudgetError
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import MindfileError, logger
from .._format.identity import Audience
from .._format.layout import Space, digest
from .._format.settings import Settings
from .._format.transcripts import messages_in, transcript_path
from .._memory.audiences import audience_of
from .digests import update
from .learn import DENIED, is_denied, learn
from .messages import last_messages
from .progress import Learned, load_progress, save_progress

#: How long a conversation must be idle where `idle_timeout` is not set, and the least time between
#: two runs before a compaction.
_IDLE_SECONDS = 600
#: The name of a space's file of leases, which says when work on each conversation began.
_FILE = "digesting"
#: After this long, a host that never gave its lease back is taken to have died.
_LEASE = timedelta(minutes=30)


def idle_timeout_of(settings: Settings) -> float:
    """Return how many seconds a conversation must be idle before it is learned from."""
    return _IDLE_SECONDS if settings.idle_timeout is None else settings.idle_timeout


def due_stems(reading: Reading, space: Space) -> list[str]:
    """Return the stems of the idle conversations that have messages to learn from.

    The oldest comes first, so that a later fact replaces an earlier one and not the reverse.
    """
    settings = reading.settings_for(space)
    if not settings.learn or is_denied(settings):
        return []
    idle_for = {}
    for stem, mark, idle_seconds in last_messages(reading, space):
        if mark and idle_seconds >= idle_timeout_of(settings):
            progress = load_progress(reading, space, stem)
            if digest(mark) != progress.through and not progress.is_pausing(reading.now):
                idle_for[stem] = idle_seconds
    return sorted(idle_for, key=lambda stem: -idle_for[stem])


def learn_once(scope: Scope, space: Space, stem: str) -> Learned | None:
    """Learn from a conversation. Return None if another host does, or no agent may write here."""
    audience = scope.read(lambda reading: _audience(reading, space, stem))
    return _attempt(Scope(scope.store, audience), space, stem) if audience else None


def learn_before_compaction(scope: Scope, stem: str) -> Learned | None:
    """Learn from a conversation whose history the host is about to cut, if learning is on.

    A turn is waiting for this, so a failure is only logged.
    """

    def is_due(reading: Reading) -> bool:
        reading.refuse_agents("start a run of learning")
        if not reading.settings.learn or _obstacle(reading, reading.settings):
            return False
        progress = load_progress(reading, reading.own, stem)
        # A host that keeps only the last messages compacts in every turn. Without a pause, each
        # turn would then cost a model call.
        is_recent = progress.at and (reading.now - progress.at).total_seconds() < _IDLE_SECONDS
        return not (is_recent or progress.is_pausing(reading.now) or reading.store.read_only)

    if scope.own is None or not scope.read(is_due):
        return None
    try:
        return _attempt(scope, scope.own, stem)
    except MindfileError as error:
        logger().warning("Nothing was learned before a compaction: %s", error)
        return None


def _attempt(scope: Scope, space: Space, stem: str) -> Learned | None:
    """Learn under the conversation's lease, and count a failure unless the budget was at fault."""

    def note_failure(draft: Draft) -> None:
        if draft.view.stat(transcript_path(space, stem)):
            last = load_progress(draft, space, stem)
            failed = last._replace(failures=last.failures + 1, failed_at=draft.now)
            save_progress(draft, space, stem, failed)

    with _lease(scope, space, stem) as is_ours:
        try:
            return learn(scope, stem) if is_ours else None
        except MindfileError as error:
            if not isinstance(error, ModelBudgetError):
                scope.change("learn", note_failure, [space])
            raise


def obstacles(reading: Reading) -> Iterator[str]:
    """Yield why learning cannot run, for the workspace and for each agent that has it on."""
    stack = reading.config.settings
    own = reading.audience and reading.audience.agent
    if general := None if own else _obstacle(reading, stack.workspace):
        yield f"The setting learn is on, but {general}."
    for agent in [own] if own else sorted(stack.agents):
        if (obstacle := _obstacle(reading, stack.of_agent(agent))) not in (None, general):
            yield f"The setting learn is on for the agent {agent!r}, but {obstacle}."


def _obstacle(reading: Reading, settings: Settings) -> str | None:
    if not settings.learn:
        return None
    if is_denied(settings):
        return f"{DENIED}. See the setting deny"
    if settings.model_calls_per_day == 0:
        return "model_calls_per_day is 0. Raise it"
    if reading.store.model is None:
        return "there is no model. Open the workspace with model="
    return None


def _audience(reading: Reading, space: Space, stem: str) -> Audience | None:
    """Return as whom to learn. In a channel, the policy is that of the agent that spoke last."""
    data = reading.view.read(transcript_path(space, stem)) if space.kind == "channel" else None
    messages = (message for _, _, message in messages_in(data or b""))
    spoke = [one.speaker for one in messages if one.role == "agent" and one.speaker]
    audience = audience_of(reading, space, ["learn", *spoke])
    is_allowed = audience and not is_denied(reading.config.settings.of_agent(audience.agent))
    return audience if is_allowed else None


def digest_once(scope: Scope, space: Space, stem: str) -> Change | None:
    """Bring a conversation's digest up to date. Return None if another host is at work on it."""
    with _lease(scope, space, stem) as is_ours:
        return update(scope, space, stem) if is_ours else None


@contextmanager
def _lease(scope: Scope, space: Space, stem: str) -> Iterator[bool]:
    """Hold a conversation's lease during the block, and yield whether this host has got it."""
    key = digest(stem)

    def claim(draft: Draft) -> bool:
        claims = state.load(draft, space, _FILE)
        claims = {k: at for k, at in claims.items() if state.is_recent(at, draft.now, _LEASE)}
        if is_free := key not in claims and bool(draft.view.stat(transcript_path(space, stem))):
            state.save(draft, space, _FILE, {**claims, key: draft.now.isoformat()})
        return is_free

    def release(draft: Draft) -> None:
        claims = state.load(draft, space, _FILE)
        state.save(draft, space, _FILE, {k: at for k, at in claims.items() if k != key})

    _, is_ours = scope.change_with_result("lease", claim, [space])
    try:
        yield is_ours
    finally:
        if is_ours:
            scope.change("lease", release, [space])
