"""What of a snapshot goes into a backup or a migration."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from .._errors import NotFoundError, SettingsError
from .._format.checks import read_json
from .._format.config import ACCEPTED_FILE, MEMBERS_FILE, Roster, decode_accepted, decode_roster
from .._format.identity import new_id
from .._format.layout import ROOT, SETTINGS_FILE, Space, home_of, space_of, spaces_in
from .._format.records import File, FileRecord, Record, decode_record, to_json
from .._format.settings import FORMAT
from .._format.stored import AREAS, LIBRARY, LOCAL, DataKind, data_kind
from .._text.encoding import text_of
from .._text.names import name_of_id
from ..storage import Stat, View
from .paths import is_credential, objection_to
from .results import LeftOut
from .streams import StreamedFile, pieces_of

_RECORDED_NAME = re.compile(rb'\{"name":"([^"]+)"')
_log = logging.getLogger("mindfile")


class BackupContents(NamedTuple):
    items: list[StreamedFile]
    left_out: tuple[LeftOut, ...]


def whole_workspace(view: View) -> BackupContents:
    return _selected(view, {**view.list(""), **_under(view, LIBRARY, LOCAL)}, None)


def one_agent(view: View, agent: str, now: datetime) -> BackupContents:
    """The agent's homes with their history, and the settings and roles that bear on them."""
    folder = home_of(agent).agent_folder
    every = (*spaces_in(view, "agents"), *spaces_in(view, "people"))
    homes = {space for space in every if space.agent_folder == folder}
    if not homes:
        raise NotFoundError(f"The agent {agent!r:.100} has no memory here. See ws.agents().")
    # Which repository has which project's name must not change with a restore.
    claims = ROOT.data("repositories.json")
    stats = {claims: stat} if (stat := view.stat(claims)) else {}
    for home in homes:
        stats |= _under(view, home.root)
        for area in AREAS:
            for path, stat in _under(view, home.data(area=area)).items():
                if _goes_with_homes(view, path, stat, homes):
                    stats[path] = stat
    items, left_out = _selected(view, stats, {home.key for home in homes})
    for path, data in _configuration(view, agent, homes, now):
        items.append(
            StreamedFile(path, len(data), int(now.timestamp()) * 10**9, partial(iter, [data]))
        )
    return BackupContents(items, left_out)


def _under(view: View, folder: str, skip: Collection[str] = ()) -> dict[str, Stat]:
    listed = view.list(folder, skip)
    return {f"{folder}/{name}": stat for name, stat in listed.items() if name not in skip}


def _selected(
    view: View, stats: Mapping[str, Stat], keys: Collection[str] | None
) -> BackupContents:
    items, left_out = [], []
    for path, stat in sorted(stats.items()):
        if reason := objection_to(path) or stat.problem:
            left_out.append(LeftOut(path, reason))
            if reason == stat.problem:
                _log.warning("%r cannot be read, so it is not copied: %s", path, reason)
            continue
        kind = data_kind(path)
        if kind is DataKind.JOURNAL:
            pieces = partial(_journal_segment, view, path, keys)
        elif kind is DataKind.HEADS:
            pieces = partial(_heads, view, path)
        else:
            pieces = partial(pieces_of, view, path)
        items.append(StreamedFile(path, stat.size, stat.modified_ns, pieces))
    return BackupContents(items, tuple(left_out))


def _journal_segment(view: View, path: str, keys: Collection[str] | None) -> Iterator[bytes]:
    """A journal segment without the text of credentials.

    With `keys`, the keys of the spaces that are copied, its records also name no other space.
    """
    data = view.read(path) or b""
    names = {name.decode(errors="replace") for name in set(_RECORDED_NAME.findall(data))}
    has_ties = keys is not None and (b'"spaces":' in data or b'"origin":' in data)
    if has_ties or any(map(is_credential, names)):
        data = b"".join(_line(line, keys) for line in data.splitlines(keepends=True))
    yield data


def _line(line: bytes, keys: Collection[str] | None) -> bytes:
    if (record := decode_record(line)) is None:
        return line
    kept = record._replace(files=tuple(f for f in record.files if not is_credential(f.name)))
    if keys is not None:
        spaces = tuple(key for key in record.spaces if key in keys)
        origin = record.origin if record.origin in keys else None
        kept = kept._replace(spaces=spaces if len(spaces) > 1 else (), origin=origin)
    if record.files and not kept.files and not kept.spaces:
        return b""
    return line if kept == record else kept.encode()


def _heads(view: View, path: str) -> Iterator[bytes]:
    """The journal's checkpoint without the names of credentials. A damaged one is copied as is."""
    data = view.read(path) or b""

    def without_credentials(stored: Any) -> bytes:
        heads = {name: head for name, head in stored["heads"].items() if not is_credential(name)}
        return data if heads == stored["heads"] else to_json({**stored, "heads": heads})

    yield read_json(data, without_credentials) or data


def _goes_with_homes(view: View, path: str, stat: Stat, homes: Collection[Space]) -> bool:
    """Whether a backup of one agent holds this file of the library's."""
    kind = data_kind(path)
    if kind is not DataKind.PROPOSAL or stat.problem:
        return kind.backup == "all"

    def keeps_to_homes(proposal: Any) -> bool:
        # A proposal to change another space quotes its text, which this backup must not hold.
        return all(space_of(file["path"]) in homes for file in proposal.get("files", ()))

    return bool(read_json(view.read(path), keeps_to_homes))


def _configuration(
    view: View, agent: str, homes: Collection[Space], now: datetime
) -> Iterator[tuple[str, bytes]]:
    import tomllib

    import tomli_w

    try:
        written = tomllib.loads(text_of(view.read(SETTINGS_FILE)))
    except ValueError as error:
        raise SettingsError(f"{SETTINGS_FILE} is not valid TOML: {error}. Mend it.") from None
    toml = tomli_w.dumps({"format": FORMAT, **_settings_of(written, agent)}).encode()
    yield SETTINGS_FILE, toml
    file = FileRecord.between(SETTINGS_FILE, None, File.of(toml))
    base = Record(new_id(), now, "host", "backup of one agent", (file,), base=True)
    yield ROOT.data("journal/000001.jsonl"), base.encode()
    if accepted := _settings_of(decode_accepted(view.read(ACCEPTED_FILE)), agent):
        yield ACCEPTED_FILE, to_json(accepted)
    folders = {home.root.split("/")[1] for home in homes if home.kind == "private"}
    everyone = decode_roster(view.read(MEMBERS_FILE)).roles
    if roles := {id_: role for id_, role in everyone.items() if name_of_id(id_) in folders}:
        yield MEMBERS_FILE, Roster(roles, {}).encode()


def _settings_of(values: Mapping[str, Any], agent: str) -> dict[str, Any]:
    own = {k: v for k, v in values.get("agents", {}).get(agent, {}).items() if k != "mounts"}
    general = {k: v for k, v in values.items() if k not in ("agents", "linked_folders")}
    return {**general, "agents": {agent: own}} if own else general
