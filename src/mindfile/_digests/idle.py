"""Which conversations are due for a digest, and seeing that only one host writes each."""

from __future__ import annotations

import math
from contextlib import suppress
from datetime import timedelta

from .._core.changes import Change
from .._core.draft import Draft
from .._core.layout import Space, digest, stem_of
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.transcripts import messages_in, transcript_path
from .._errors import UnreadableError
from .._memory.conversations import transcript_paths
from .._tidy import state
from .._tidy.shelf import settings_for
from .writing import covered, mark_of, update

_TAIL_BYTES = 4096
_LEASE = timedelta(minutes=30)


def idle_stems(reading: Reading, space: Space) -> list[str]:
    settings = settings_for(reading, space)
    timeout = settings.idle_timeout
    if not settings.digest or timeout is None or math.isinf(timeout):
        return []
    stems = map(stem_of, transcript_paths(reading, space))
    return [stem for stem in stems if _is_due(reading, space, stem, timeout)]


def update_once(scope: Scope, space: Space, stem: str) -> Change | None:
    """None if another host is at it."""
    key, won = digest(stem), []

    def claim(draft: Draft) -> None:
        claims = state.load(draft, space, "digesting")
        claims = {k: at for k, at in claims.items() if state.is_recent(at, draft.now, _LEASE)}
        won.append(key not in claims and bool(draft.view.stat(transcript_path(space, stem))))
        if won[-1]:
            state.save(draft, space, "digesting", {**claims, key: draft.now.isoformat()})

    def release(draft: Draft) -> None:
        claims = state.load(draft, space, "digesting")
        state.save(draft, space, "digesting", {k: at for k, at in claims.items() if k != key})

    scope.change("digest", claim, [space])
    if not won[-1]:
        return None
    try:
        return update(scope, space, stem)
    finally:
        scope.change("digest", release, [space])


def _is_due(reading: Reading, space: Space, stem: str, timeout: float) -> bool:
    """Reads only the end of the transcript, since this runs for each at every `maintain`."""
    path = transcript_path(space, stem)
    with suppress(UnreadableError):
        if not (stat := reading.view.stat(path)):
            return False
        for start in (max(stat.size - _TAIL_BYTES, 0), 0):
            if found := list(messages_in(reading.view.read(path, start) or b"", start)):
                offset, _, last = found[-1]
                at = last.at.timestamp() if last.at else stat.modified_ns / 1e9
                is_idle = reading.now.timestamp() - at >= timeout
                return is_idle and covered(reading, space, stem) != mark_of(last, offset)
        return False
    return True  # so that the attempt reports what cannot be read
