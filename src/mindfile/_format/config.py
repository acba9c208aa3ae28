"""Loading settings and members. Every call looks, so that an edit takes effect at once."""

from __future__ import annotations

import json
from datetime import UTC, tzinfo
from typing import Any, NamedTuple

from .._errors import SettingsError
from .._text.encoding import clean, from_bytes
from ..storage import View
from .checks import MAX_FILE_BYTES
from .damage import DAMAGE
from .layout import SETTINGS_FILE
from .roster import MEMBERS_FILE, Roster, decode_roster
from .settings import FORMAT, AllSettings, Layer, checked_layer

ACCEPTED_FILE = ".mindfile/settings.json"
NEW_SETTINGS = b"format = %d\n" % FORMAT
_SOURCES = (SETTINGS_FILE, ACCEPTED_FILE, MEMBERS_FILE)


class Config(NamedTuple):
    settings: AllSettings
    members: Roster
    zone: tzinfo | None
    stamps: tuple[int | None, ...]
    sources: tuple[bytes | None, ...]

    @property
    def has_settings_file(self) -> bool:
        return self.sources[0] is not None


def load(view: View, given: Layer, last: Config | None) -> Config:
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
    if not data or data == NEW_SETTINGS:  # which spares loading the parser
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
    if name is None or name == "UTC":  # UTC needs no zone database, which Windows lacks
        return UTC if name else None
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)
