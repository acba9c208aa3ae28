"""Writing a backup."""

from __future__ import annotations

import hashlib
import logging
import re
import tempfile
import time
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from stat import S_IFREG
from typing import IO, Any, NamedTuple

from .._core.scope import Scope
from .._core.store import Progress
from .._errors import ConflictError, InvalidInputError, NotFoundError, SettingsError, StorageError
from .._format.checks import checked_id, read_json
from .._format.config import ACCEPTED_FILE, MEMBERS_FILE, Roster, decode_accepted, decode_roster
from .._format.identity import new_id
from .._format.layout import ROOT, SETTINGS_FILE, Space, home_of, space_of, spaces_in
from .._format.records import File, FileRecord, Record, decode_record, to_json
from .._format.settings import FORMAT
from .._format.stored import AREAS, LIBRARY, LOCAL, DataKind, data_kind
from .._text.encoding import text_of
from .._text.names import name_of_id
from ..storage import Stat, View
from ..storage._folder.durable import make_folder, whole_file
from ..storage._protocol import folder_of
from . import encryption
from .archive import Listed, Manifest
from .files import (
    MANIFEST,
    Backup,
    LeftOut,
    StreamedFile,
    Tally,
    checked_progress,
    is_credential,
    local_path,
    objection_to,
    pieces_of,
)

_ZIP_SECONDS = (315_619_200, 4_354_646_400)  # a zip's dates run from 1980 to 2107


def backup(
    scope: Scope,
    to: object,
    agent: str | None = None,
    passphrase: str | None = None,
    progress: Progress | None = None,
) -> Backup:
    store, path = scope.store, local_path(to, "The backup's name")
    progress = checked_progress(progress) or store.progress
    if agent is not None:
        checked_id(agent, "agent")
    if passphrase is not None:
        encryption.check_passphrase(passphrase)
    now = scope.read(lambda reading: reading.now)
    try:
        _check_place(path, folder_of(store.backend))
        with store.backend.snapshot() as view:
            items, left_out = one_agent(view, agent, now) if agent else whole_workspace(view)
            make_folder(str(path.parent))
            with whole_file(str(path), replace=True) as file:
                if passphrase is None:
                    manifest = _pack(file, items, now, agent, progress)
                else:
                    with tempfile.TemporaryFile() as plain:
                        manifest = _pack(plain, items, now, agent, progress)
                        encryption.seal(plain, file, passphrase, progress)
    except OSError as error:
        raise StorageError(
            f"Cannot write the backup {path}: {error.strerror or error}. Mend that and retry."
        ) from error
    return Backup(
        path=path,
        at=now,
        agent=agent,
        sealed=passphrase is not None,
        files=len(manifest.files),
        size=manifest.size,
        left_out=left_out,
    )


def _check_place(path: Path, workspace: Path | None) -> None:
    if workspace and path.is_relative_to(workspace):
        raise InvalidInputError(f"{path} is inside the workspace. Keep a backup outside it.")
    if path.is_dir():
        raise InvalidInputError(f"{path} is a folder. Name a file in it, such as all.zip.")
    if path.exists() and not _may_be_replaced(path):
        raise ConflictError(f"{path} exists and is not a backup. Choose another name.", str(path))


def _may_be_replaced(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        if not file.read(1) or encryption.is_sealed(file):
            return True
        with suppress(zipfile.BadZipFile, ValueError, NotImplementedError):
            return MANIFEST in zipfile.ZipFile(file).namelist()
    return False


def _pack(
    file: IO[bytes],
    items: Sequence[StreamedFile],
    now: datetime,
    agent: str | None,
    progress: Progress | None,
) -> Manifest:
    manifest = Manifest(now, agent, {})
    tally = Tally(progress, "backup", sum(item.size for item in items))
    with zipfile.ZipFile(file, "w") as archive:
        for item in items:
            digest, entry = hashlib.sha256(), _entry(item.path, item.modified_ns // 10**9)
            entry.file_size = item.size  # from which zipfile knows whether it needs zip64
            with archive.open(entry, "w") as inside:
                for piece in tally.counting(item.pieces()):
                    digest.update(piece)
                    inside.write(piece)
            manifest.files[item.path] = Listed(
                entry.file_size, digest.hexdigest(), item.modified_ns
            )
        with archive.open(_entry(MANIFEST, now.timestamp()), "w") as inside:
            inside.writelines(manifest.lines())
    tally.finish()
    return manifest


def _entry(path: str, seconds: float) -> zipfile.ZipInfo:
    first, last = _ZIP_SECONDS
    entry = zipfile.ZipInfo(path, time.localtime(min(max(seconds, first), last))[:6])
    entry.compress_type = zipfile.ZIP_DEFLATED
    entry.external_attr = (S_IFREG | 0o644) << 16
    return entry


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
