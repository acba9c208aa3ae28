"""Making a backup, and choosing what goes into it.

The files come from a snapshot, so a backup shows one moment however many others are writing. Files
that are named like credentials are left out, and so is their text in the journal. A backup of one
agent also leaves out whatever would name or quote another agent's spaces.
"""

from __future__ import annotations

import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from .._core.scope import Scope
from .._core.store import Progress
from .._errors import ConflictError, InvalidInputError, NotFoundError, SettingsError, logger
from .._format.checks import checked_function, checked_id, read_json, real_path
from .._format.config import ACCEPTED_FILE, MEMBERS_FILE, Roster, decode_accepted, decode_roster
from .._format.identity import new_id
from .._format.layout import ROOT, SETTINGS_FILE, Space, home_of, space_of, spaces_in
from .._format.records import File, FileRecord, Record, decode_record, to_json
from .._format.settings import FORMAT
from .._format.stored import AREAS, LIBRARY, LOCAL, DataKind, data_kind
from .._text.encoding import text_of
from .._text.names import name_of_id
from ..storage import Stat, View
from ..storage._folder.disk import cannot_write
from ..storage._folder.durable import make_folder, whole_file
from ..storage._protocol import folder_of
from . import encryption
from .archive import Manifest, may_be_replaced, pack
from .files import Backup, LeftOut, StreamedFile, is_credential, objection_to, pieces_of


def backup(
    scope: Scope,
    to: object,
    agent: str | None = None,
    passphrase: str | None = None,
    progress: Progress | None = None,
) -> Backup:
    """Write the archive to the path `to`, where it appears whole or not at all."""
    store, path = scope.store, real_path(to, "The backup's name")
    progress = checked_function(progress, "progress") or store.progress
    if agent is not None:
        checked_id(agent, "agent")
    if passphrase is not None:
        encryption.check_passphrase(passphrase)
    now = scope.read(lambda reading: reading.now)
    manifest = Manifest(now, agent, {})
    try:
        _check_place(path, folder_of(store.backend))
        with store.backend.snapshot() as view:
            items, left_out = _one_agent(view, agent, now) if agent else whole_workspace(view)
            make_folder(str(path.parent))
            with whole_file(str(path), replace=True) as file:
                if passphrase is None:
                    pack(file, items, manifest, progress)
                else:
                    with tempfile.TemporaryFile() as plain:
                        pack(plain, items, manifest, progress)
                        encryption.seal(plain, file, passphrase, progress)
    except OSError as error:
        raise cannot_write(f"the backup {path}", error) from error
    return manifest.summary(path, sealed=passphrase is not None, left_out=left_out)


def _check_place(path: Path, workspace: Path | None) -> None:
    if workspace and path.is_relative_to(workspace):
        raise InvalidInputError(f"{path} is inside the workspace. Keep a backup outside it.")
    if path.is_dir():
        raise InvalidInputError(f"{path} is a folder. Name a file in it, such as all.zip.")
    if path.exists() and not may_be_replaced(path):
        raise ConflictError(f"{path} exists and is not a backup. Choose another name.", str(path))


_RECORDED_NAME = re.compile(rb'\{"name":"([^"]+)"')


#: The files to copy, and those that are left out with the reason for each.
_Selection = tuple[list[StreamedFile], tuple[LeftOut, ...]]


def whole_workspace(view: View) -> _Selection:
    """Select every file but those that belong to one host, such as the cache and the locks."""
    return _selected(view, {**view.list(""), **_under(view, LIBRARY, LOCAL)}, None)


def _one_agent(view: View, agent: str, now: datetime) -> _Selection:
    """Select the agent's homes with their history, and the settings and roles that concern them."""
    folder = home_of(agent).agent_folder
    every = (*spaces_in(view, "agents"), *spaces_in(view, "people"))
    homes = {space for space in every if space.agent_folder == folder}
    if not homes:
        raise NotFoundError(f"The agent {agent!r:.100} has no memory here. See ws.agents().")
    # This file says which repository has which project's name, and a restore must not change that.
    claims = ROOT.data("repositories.json")
    stats = {claims: stat} if (stat := view.stat(claims)) else {}
    for home in homes:
        stats |= _under(view, home.root)
        for area in AREAS:
            for path, stat in _under(view, home.data(area=area)).items():
                if _goes_with_homes(view, path, stat, homes):
                    stats[path] = stat
    items, left_out = _selected(view, stats, {home.key for home in homes})
    modified_ns = int(now.timestamp()) * 10**9
    for path, data in _configuration(view, agent, homes, now):
        items.append(StreamedFile(path, len(data), modified_ns, partial(iter, [data])))
    return items, left_out


def _under(view: View, folder: str, skip: Collection[str] = ()) -> dict[str, Stat]:
    """List a folder with paths from the workspace's root."""
    listed = view.list(folder, skip)
    return {f"{folder}/{name}": stat for name, stat in listed.items() if name not in skip}


def _selected(view: View, stats: Mapping[str, Stat], keys: Collection[str] | None) -> _Selection:
    """Sort the files into those to copy and those to leave out.

    `keys` are those of the spaces that are copied, or None if all are.
    """
    items, left_out = [], []
    for path, stat in sorted(stats.items()):
        if reason := objection_to(path) or stat.problem:
            left_out.append(LeftOut(path, reason))
            if reason == stat.problem:
                logger().warning("%r cannot be read, so it is not copied: %s", path, reason)
            continue
        kind = data_kind(path)
        if kind is DataKind.JOURNAL:
            pieces = partial(_journal_segment, view, path, keys)
        elif kind is DataKind.HEADS:
            pieces = partial(_heads, view, path)
        else:
            pieces = partial(pieces_of, view, path)
        items.append(StreamedFile(path, stat.size, stat.modified_ns, pieces))
    return items, tuple(left_out)


def _journal_segment(view: View, path: str, keys: Collection[str] | None) -> Iterator[bytes]:
    """Yield a journal segment without the text of credentials.

    With `keys`, its records also name no other spaces than those.
    """
    data = view.read(path) or b""
    # Most segments need no change, and a search of the bytes tells that without decoding them.
    names = {name.decode(errors="replace") for name in set(_RECORDED_NAME.findall(data))}
    has_ties = keys is not None and (b'"spaces":' in data or b'"origin":' in data)
    if has_ties or any(map(is_credential, names)):
        data = b"".join(_line(line, keys) for line in data.splitlines(keepends=True))
    yield data


def _line(line: bytes, keys: Collection[str] | None) -> bytes:
    """Return one record of such a segment, or nothing if it was only about credentials."""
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
    """Yield the journal's checkpoint without credentials' names. A damaged one is copied as is."""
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
    """Yield the workspace-wide files, cut down to what concerns this agent, with their paths."""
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
    """Return the general settings and the agent's own, without mounts and linked folders."""
    own = {k: v for k, v in values.get("agents", {}).get(agent, {}).items() if k != "mounts"}
    general = {k: v for k, v in values.items() if k not in ("agents", "linked_folders")}
    return {**general, "agents": {agent: own}} if own else general
