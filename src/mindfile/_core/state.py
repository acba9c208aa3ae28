"""The library's small JSON files, which hold what upkeep has done, long ids, and settings.

`load` and `save` keep a dictionary under a name in a space, such as `night` for `night.json`. A
file that is missing or damaged reads as an empty one. Each name needs a row in `_format/stored.py`.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from .._format.checks import read_json, read_moment
from .._format.config import ACCEPTED_FILE, NEW_SETTINGS, decode_accepted
from .._format.identity import Audience
from .._format.layout import CONVERSATIONS, OWN_CONVERSATION, ROOT, Space, locate, stem_of
from .._format.records import to_json
from .._format.settings import FORMAT, checked_layer
from .._text.names import id_of_name, is_hashed, name_of_id
from ..storage import Put
from .draft import Draft
from .reading import Reading


def load(reading: Reading, space: Space, name: str) -> dict[str, Any]:
    data = reading.view.read(space.data(f"{name}.json"))
    return read_json(data, lambda values: {**values}) or {}


def save(draft: Draft, space: Space, name: str, values: Mapping[str, Any]) -> None:
    put(draft, space, space.data(f"{name}.json"), values)


def put(draft: Draft, space: Space, path: str, value: object) -> int:
    """Write a value as JSON, or delete the file for an empty one. Return by how much it shrinks."""
    data, old = to_json(value) + b"\n" if value else None, draft.view.read(path)
    if data != old:
        draft.keep(space, Put(path, data, old))
    return len(old or b"") - len(data or b"")


def is_recent(moment: object, now: datetime, span: timedelta) -> bool:
    """Return whether a stored time is within this span of now. A damaged one is not."""
    at = read_moment(moment)
    return at is not None and abs(now - at) < span


def ids_in(reading: Reading, spaces: Iterable[Space], depth: int) -> set[str]:
    """Return the ids that are named at one depth of the spaces' folders.

    For `people/u-1/agents/support`, a depth of 1 gives "u-1", and a depth of -1 gives "support".
    """
    found: dict[str, str | None] = {}
    for space in spaces:
        name = space.base.root.split("/")[depth]
        found[name] = found.get(name) or _id_of(reading, space, name)
    return set(filter(None, found.values()))


def project_id(reading: Reading, space: Space) -> str | None:
    return _id_of(reading, space, space.project_folder) if space.project_folder else None


def conversation_id(reading: Reading, path: str) -> str | None:
    """Return the id of a transcript's or digest's conversation, or None for the agent's own."""
    stem = stem_of(path)
    if is_hashed(stem) and (
        data := reading.view.read(locate(path)[0].data(f"{CONVERSATIONS}/{stem}.id"))
    ):
        return data.decode("utf-8", "replace")
    return None if stem == OWN_CONVERSATION else id_of_name(stem, OWN_CONVERSATION) or stem


def long_id_steps(reading: Reading, space: Space, audience: Audience) -> list[Put]:
    """Return the step that writes down the audience's ids, if they cannot be read otherwise.

    The folder of a long id is named by a hash, from which `ws.people()` could not tell the id.
    """
    if not is_hashed(space.root) or reading.view.stat(space.data("ids.json")):
        return []
    named = [audience.channel] if audience.channel else audience
    return [Put(space.data("ids.json"), to_json([i for i in named if isinstance(i, str)]), None)]


def _id_of(reading: Reading, space: Space, name: str) -> str | None:
    def matching(ids: Iterable[str]) -> str | None:
        return next((id_ for id_ in ids if name_of_id(id_) == name), None)

    if not is_hashed(name):
        return id_of_name(name)
    return read_json(reading.view.read(space.data("ids.json")), matching)


def raise_format(draft: Draft) -> None:
    """Note that the workspace is now in the newest format, so that an older release refuses it.

    That release would cut some sentences differently, and so show what was forgotten. It would also
    miss an agent's projects when it erases the agent. The number is stored in
    `.mindfile/settings.json`, because `mindfile.toml` is the owner's to edit.
    """
    toml, accepted, _ = draft.config.sources
    if toml != NEW_SETTINGS and decode_accepted(accepted).get("format") != FORMAT:
        _save_accepted(draft, decode_accepted(accepted) | {"format": FORMAT}, accepted)


def configure(draft: Draft, agent: str | None, values: Mapping[str, Any]) -> None:
    """Store accepted settings. A value of None drops the accepted one."""
    old = draft.view.read(ACCEPTED_FILE)
    stored = decode_accepted(old)
    table = stored if agent is None else stored.setdefault("agents", {}).setdefault(agent, {})
    for key, value in values.items():
        if value is None and key in table:
            del table[key]
        elif value is not None or key not in dir(
            draft.settings
        ):  # An unknown key must be reported.
            table[key] = value
    checked_layer(stored, "the call to configure")
    _save_accepted(draft, stored, old)
    draft.audit("write", settings=sorted(values))


def _save_accepted(draft: Draft, stored: object, old: bytes | None) -> None:
    data = json.dumps(stored, ensure_ascii=False, indent=1, default=dict).encode() + b"\n"
    draft.keep(ROOT, Put(ACCEPTED_FILE, data, old))
