"""Storing what waits for a person: one JSON file each, with the space that it came from."""

from __future__ import annotations

from typing import Literal

from .._errors import LimitError
from ..storage import Put
from .draft import Draft
from .identity import new_id
from .layout import Space, digest
from .records import to_json

AREA = "proposals"
MAX_PENDING = 100


def propose(
    draft: Draft, space: Space, kind: Literal["change", "note", "setting"], **content: object
) -> str:
    """Add a proposal to the draft and return its id, or that of the same one already waiting."""
    fingerprint = digest(to_json([kind, draft.by, content]).decode())
    waiting = [name for name in draft.children(space.data(area=AREA)) if name.endswith(".json")]
    for name in waiting:
        if name.endswith(f"-{fingerprint}.json"):
            return name.partition("-")[0]
    if len(waiting) >= MAX_PENDING:
        raise LimitError(f"{MAX_PENDING} proposals are waiting. Ask a person to review them first.")
    id_ = new_id()
    stored = {
        "id": id_,
        "kind": kind,
        "at": draft.now.isoformat(),
        "by": draft.by,
        "turn": draft.turn,
        "outside": draft.is_outside,
        **content,
    }
    draft.keep(space, Put(space.data(f"{id_}-{fingerprint}.json", AREA), to_json(stored), None))
    return id_
