"""Taking a person or an agent out of the member list and the settings."""

from __future__ import annotations

import json
import re
import tomllib
from copy import deepcopy
from typing import Any

import tomli_w

from .._core.members import Channel, Members, decode_members
from .._text.diffs import split_lines
from .who import Who

_TABLE_START = re.compile(r"(?m)^(?=[ \t]*\[[^\n,]*\][ \t]*(?:#.*)?$)")


def from_members(who: Who, text: str) -> str:
    old = decode_members(text.encode())
    person, agent = (who.id, None) if who.kind == "person" else (None, who.id)
    new = Members(
        {id_: role for id_, role in old.roles.items() if id_ != person},
        {
            name: Channel(
                tuple(id_ for id_ in channel.people if id_ != person),
                tuple(id_ for id_ in channel.agents if id_ != agent),
            )
            for name, channel in old.channels.items()
        },
    )
    return text if new == old else new.encode().decode()


def from_accepted(who: Who, text: str) -> str:
    old = json.loads(text or "{}")
    new = _without(who, old)
    return text if new == old else json.dumps(new, ensure_ascii=False, indent=1) + "\n"


def from_toml(who: Who, text: str) -> str:
    """The file is its owner's, so its other lines and its comments stay where they can."""
    old = _parsed(text)
    if old is None or (new := _without(who, old)) == old:
        return text
    spliced = "".join(_table_without(who, table) for table in _TABLE_START.split(text))
    kept = _parsed(spliced)
    is_right = kept is not None and _without(who, kept) == kept and _bare(kept) == _bare(new)
    return spliced if is_right else tomli_w.dumps(new)


def _table_without(who: Who, table: str) -> str:
    old = _parsed(table)
    if old is None or (new := _without(who, old)) == old:
        return table
    lines = split_lines(table)
    if not _bare(new):
        end = len(lines)
        while lines[end - 1].startswith("#"):  # these are about the next table
            end -= 1
        return "".join(lines[end:])
    for at in range(len(lines)):
        if _bare(_parsed(shorter := "".join(lines[:at] + lines[at + 1 :]))) == _bare(new):
            return shorter
    return tomli_w.dumps(new) + "\n"


def _without(who: Who, settings: dict[str, Any]) -> dict[str, Any]:
    settings = deepcopy(settings)
    agents = _table(settings, "agents")
    if who.kind == "agent":
        agents.pop(who.id, None)
    for own in (_table(agents, agent) for agent in agents):
        if who.kind == "person" and own.get("owner") == who.id:
            del own["owner"]
        mounts = _table(own, "mounts")
        for name in list(mounts):
            if who.kind == "agent" and _table(mounts, name).get("agent") == who.id:
                del mounts[name]
    return settings


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    found = parent.get(key)
    return found if isinstance(found, dict) else {}


def _bare(value: Any) -> Any:
    """Without empty tables, which set nothing."""
    if not isinstance(value, dict):
        return value
    return {key: bare for key, item in value.items() if (bare := _bare(item)) != {}}


def _parsed(text: str) -> dict[str, Any] | None:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return None
