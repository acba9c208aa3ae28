"""The ids behind the folders of a workspace."""

from __future__ import annotations

import json
from collections.abc import Iterable

from .._text.names import id_of_name, is_hashed, name_of_id
from .layout import Space
from .reading import Reading


def ids_in(reading: Reading, spaces: Iterable[Space], depth: int) -> set[str]:
    """The ids of the folders at this place in the spaces' roots: 1 is the first id, -1 the last."""
    found: dict[str, str | None] = {}
    for space in spaces:
        name = space.root.split("/")[depth]
        found[name] = found.get(name) or id_of_name(name) or _long_id(reading, space, name)
    return set(filter(None, found.values()))


def _long_id(reading: Reading, space: Space, name: str) -> str | None:
    try:
        ids = (
            json.loads(reading.view.read(space.data("ids.json")) or b"[]")
            if is_hashed(name)
            else []
        )
        return next((str(id_) for id_ in ids if name_of_id(id_) == name), None)
    except (ValueError, TypeError, RecursionError):
        return None
