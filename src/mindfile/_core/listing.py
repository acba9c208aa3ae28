"""The ids behind the folders of a workspace."""

from __future__ import annotations

import json
from collections.abc import Iterable

from .._text.names import id_of_name, is_hashed, name_of_id
from ..storage import Put
from .identity import Audience
from .layout import Space
from .reading import Reading
from .records import to_json


def ids_in(reading: Reading, spaces: Iterable[Space], depth: int) -> set[str]:
    """The ids of the folders at this place in the spaces' roots: 1 is the first id, -1 the last."""
    found: dict[str, str | None] = {}
    for space in spaces:
        name = space.root.split("/")[depth]
        found[name] = found.get(name) or id_of_name(name) or _long_id(reading, space, name)
    return set(filter(None, found.values()))


def long_id_steps(reading: Reading, space: Space, audience: Audience) -> list[Put]:
    """A folder named by a hash cannot be listed as its id, unless the id is written down."""
    if not is_hashed(space.root) or reading.view.stat(space.data("ids.json")):
        return []
    named = [audience.channel] if audience.channel else [audience.agent, audience.person]
    return [Put(space.data("ids.json"), to_json([i for i in named if isinstance(i, str)]), None)]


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
