"""Loading the settings and the list of members.

Settings come in three layers, of which the last wins: `mindfile.toml`, the argument `settings=`,
and `.mindfile/settings.json`, which `configure` writes. `.mindfile/members.json` says who belongs
to the workspace and to its channels. Every call checks whether these files have changed, so that an
edit takes effect at once.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import UTC, tzinfo
from typing import Any, Literal, NamedTuple

from .._errors import SettingsError
from .._text.encoding import clean, from_bytes
from ..storage import View
from .checks import DAMAGE, MAX_FILE_BYTES
from .identity import OWNER, Owner
from .layout import SETTINGS_FILE
from .settings import FORMAT, AllSettings, Layer, checked_layer

MEMBERS_FILE = ".mindfile/members.json"

Role = Literal["owner", "admin", "member", "guest"]


class ChannelRoster(NamedTuple):
    """The people and the agents of a channel."""

    people: tuple[str | Owner, ...]
    agents: tuple[str, ...]

    def without(self, gone: ChannelRoster) -> ChannelRoster:
        """Return this list without the people and the agents of another."""
        people = tuple(person for person in self.people if person not in gone.people)
        return ChannelRoster(people, tuple(one for one in self.agents if one not in gone.agents))


class Roster(NamedTuple):
    """Each person's role, and each channel's people and agents. Anyone else is a guest."""

    roles: Mapping[str, Role]
    channels: Mapping[str, ChannelRoster]

    def role(self, person: str | Owner) -> Role:
        return "owner" if person is OWNER else self.roles.get(person, "guest")

    def channels_of(self, person: str | Owner, agent: str | None) -> list[str]:
        """Return the channels that list this person and, if one is given, this agent."""
        return [
            name
            for name, channel in self.channels.items()
            if person in channel.people and (agent is None or agent in channel.agents)
        ]

    def without(self, gone: ChannelRoster) -> Roster:
        """Return the roster in which these people and agents have no role and no channel."""
        roles = {person: role for person, role in self.roles.items() if person not in gone.people}
        return Roster(roles, {name: one.without(gone) for name, one in self.channels.items()})

    def encode(self) -> bytes:
        channels = {
            name: {
                "owner": OWNER in channel.people,
                "people": [person for person in channel.people if person is not OWNER],
                "agents": channel.agents,
            }
            for name, channel in self.channels.items()
        }
        stored = {"people": dict(self.roles), "channels": channels}
        return json.dumps(stored, ensure_ascii=False, indent=1).encode() + b"\n"


def decode_roster(data: bytes | None) -> Roster:
    try:
        stored = json.loads(data) if data is not None else {}
        roles = dict(stored.get("people", {}))
        if not set(roles.values()) <= {"admin", "member"}:
            raise ValueError("a role is neither admin nor member")
        channels = {}
        for name, listed in stored.get("channels", {}).items():
            people, agents = listed["people"], listed["agents"]
            if not (isinstance(people, list) and isinstance(agents, list)):
                raise ValueError("a channel's people or agents are not a list")
            if not all(isinstance(id_, str) for id_ in people + agents):
                raise ValueError("an id is not text")
            owner = (OWNER,) if listed.get("owner") is True else ()
            channels[name] = ChannelRoster((*owner, *people), tuple(agents))
    except DAMAGE as error:
        raise SettingsError(
            f"{MEMBERS_FILE} is damaged ({error}), so access cannot be decided. "
            "Restore it from a backup, or delete it and add the members again."
        ) from None
    return Roster(roles, channels)


ACCEPTED_FILE = ".mindfile/settings.json"
NEW_SETTINGS = b"format = %d\n" % FORMAT
_SOURCES = (SETTINGS_FILE, ACCEPTED_FILE, MEMBERS_FILE)


class Config(NamedTuple):
    """The settings and the members, with the stamps and bytes of the files that they are from."""

    settings: AllSettings
    members: Roster
    zone: tzinfo | None
    stamps: tuple[int | None, ...]
    sources: tuple[bytes | None, ...]

    @property
    def has_settings_file(self) -> bool:
        return self.sources[0] is not None


def load(view: View, given: Layer, last: Config | None) -> Config:
    """Return the present configuration, which is `last` if none of its files has changed."""
    stamps = tuple(found.stamp if (found := view.stat(path)) else 0 for path in _SOURCES)
    if last and stamps == last.stamps and None not in stamps:
        return last
    toml, accepted, members = sources = tuple(
        None if stamp == 0 else view.read(path)
        for path, stamp in zip(_SOURCES, stamps, strict=True)
    )
    if last and sources == last.sources:
        return last._replace(stamps=stamps)
    layers = (toml_layer(toml), given, checked_layer(decode_accepted(accepted), ACCEPTED_FILE))
    settings = AllSettings(*layers)
    return Config(settings, decode_roster(members), _zone(settings), stamps, sources)


def toml_layer(data: bytes | None) -> Layer:
    if not data or data == NEW_SETTINGS:  # This spares loading the parser.
        return Layer({}, {})
    import tomllib

    raw = from_bytes(data) if len(data) <= MAX_FILE_BYTES else None
    try:
        if raw is None:
            raise ValueError("it is not a text file of a usual size")
        values = tomllib.loads(clean(raw))
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{SETTINGS_FILE} is not valid TOML: {error}. Mend it.") from None
    if values.get("unfinished_restore"):
        raise SettingsError(
            "A restore or migration into this workspace is under way, or was cut short. "
            "Wait for it, or run it again."
        )
    return checked_layer(values, SETTINGS_FILE)


def decode_accepted(data: bytes | None) -> Any:
    try:
        return json.loads(data) if data else {}
    except DAMAGE as error:
        raise SettingsError(f"{ACCEPTED_FILE} is damaged ({error}). Mend or delete it.") from None


def _zone(settings: AllSettings) -> tzinfo | None:
    name = settings.workspace.timezone
    if name is None or name == "UTC":  # UTC needs no zone database, which Windows lacks.
        return UTC if name else None
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)
