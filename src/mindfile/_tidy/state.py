"""Small JSON files in which upkeep remembers what it has done. A damaged one counts as empty."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from .._core.draft import Draft
from .._core.layout import Space
from .._core.reading import Reading
from .._core.records import to_json
from ..storage import Put


def load(reading: Reading, space: Space, name: str) -> dict[str, Any]:
    try:
        values = json.loads(reading.view.read(space.data(f"{name}.json")) or b"{}")
    except (ValueError, RecursionError):
        return {}
    return values if isinstance(values, dict) else {}


def save(draft: Draft, space: Space, name: str, values: Mapping[str, Any]) -> None:
    path = space.data(f"{name}.json")
    data, old = to_json(values) + b"\n" if values else None, draft.view.read(path)
    if data != old:
        draft.keep(space, Put(path, data, old))


def is_recent(moment: object, now: datetime, span: timedelta) -> bool:
    """Whether a stored time is this near, so that whoever claimed work then may still be at it."""
    try:
        return abs(now - datetime.fromisoformat(str(moment))) < span
    except (ValueError, TypeError):
        return False
