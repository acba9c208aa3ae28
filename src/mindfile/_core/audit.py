"""Writing the audit log, which has one file a day for each space.

A line says who read, listed or wrote which paths. It holds ids and counts, but never text.
"""

from __future__ import annotations

from datetime import datetime
from typing import Literal, NamedTuple

from .._errors import StorageError, logger
from .._format.identity import Actor
from .._format.layout import Space
from .._format.records import to_json
from .._text.secrets import mask_secrets
from .store import Store

Action = Literal["read", "list", "write", "propose", "refuse"]
_MAX_PATHS = 50


class Event(NamedTuple):
    #: The space whose log it goes into. That is the caller's own, or for the host, the file's.
    space: Space
    action: Action
    paths: tuple[str, ...] = ()
    #: Only ids, tags and counts.
    details: dict[str, object] | None = None


def record(store: Store, actor: Actor, now: datetime, event: Event) -> None:
    paths = [mask_secrets(path) for path in event.paths[:_MAX_PATHS]]
    entry = {"at": now.isoformat(), "by": actor.by, "action": event.action, "paths": paths}
    entry |= {"turn": actor.turn} if actor.turn else {}
    line = to_json({**entry, **(event.details or {})}) + b"\n"
    path = event.space.data(f"{now.date()}.jsonl", "audit")
    try:
        store.backend.jot(path, line)
    except StorageError as error:  # Reads must work on a folder that cannot be written.
        if not store.cache.get(("audit failed", path)):  # Warn once a day, not at every call.
            store.cache.put(("audit failed", path), True, len(path))
            cause = str(error).partition(" Nothing was changed.")[0]
            logger().warning("The audit log is losing lines. %s", cause)
