"""The backups that `maintain()` keeps beside a workspace's folder, one for each day.

Three rules decide which of them stay:

- The newest are kept. One that is dated after today was made by a wrong clock, and goes first.
- After a purge or an erasure, all are replaced by a new one, since they hold what was removed.
- A backup of another workspace is never deleted. If the folder is lost and a host starts again
  with an empty one, the old backups are all that is left of the memory.

A workspace is known by the id of the first record in the journal of its root space.
"""

from __future__ import annotations

import re
from contextlib import ExitStack, suppress
from pathlib import Path

from .._core.draft import Draft
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import BusyError, InvalidInputError, StorageError
from .._format.identity import new_id
from .._format.layout import ROOT
from .._format.records import Record, decode_record
from .._format.stored import LIBRARY, DataKind
from ..storage import Put
from ..storage._folder.disk import unreadable
from ..storage._folder.durable import PARTIAL, give_to_owner
from ..storage._protocol import folder_of

_DAILY = re.compile(r"\d{4}-\d\d-\d\d\.zip", re.ASCII)
_OUTDATED = f"{LIBRARY}/{DataKind.BACKUPS_OUTDATED.place}"


def backups_folder(workspace: Path) -> Path:
    return Path(f"{workspace}-backups")


def mark_outdated(draft: Draft) -> None:
    """Have the next `maintain()` replace the daily backups, as they hold what the draft removes."""
    if folder_of(draft.store.backend):
        draft.keep(ROOT, Put(_OUTDATED, new_id().encode(), draft.view.read(_OUTDATED)))


def daily_backups(reading: Reading) -> tuple[list[Path], list[Path]]:
    """Return this workspace's daily backups and those of any other, each with the oldest first."""
    own: list[Path] = []
    others: list[Path] = []
    if workspace := folder_of(reading.store.backend):
        first = next(reading.history(ROOT).oldest_first(), None)
        for path in _dated_files(workspace):
            (own if _first_record_id(path) in (None, first and first.id) else others).append(path)
    return own, others


def backup_if_due(scope: Scope) -> Path | None:
    """Make today's backup and drop the old ones. Return None if no backup was due."""
    workspace = folder_of(scope.store.backend)
    if workspace is None or scope.store.read_only:
        return None

    def is_due(reading: Reading) -> bool:
        is_missing = reading.settings.backup and not _todays(reading, workspace).exists()
        return is_missing or reading.view.stat(_OUTDATED) is not None

    try:
        if not scope.read(is_due):
            return None
        with ExitStack() as stack:
            try:
                stack.enter_context(scope.store.backend.lock(["daily backup"]))
            except BusyError:  # another host is making it
                return None
            return _renew(scope, workspace) if scope.read(is_due) else None
    except OSError as error:
        raise StorageError(
            f"Cannot keep backups in {backups_folder(workspace)}: {error.strerror}. Mend that, or "
            "set backup = false."
        ) from error


def _renew(scope: Scope, workspace: Path) -> Path | None:
    from .backup import backup

    scope.change("", _begin_journal, [ROOT])
    path, settings, outdated, (own, others) = scope.read(
        lambda r: (_todays(r, workspace), r.settings, r.view.read(_OUTDATED), daily_backups(r))
    )
    if path in others:
        raise StorageError(f"{path} is a backup of another workspace. Move it elsewhere.")
    for abandoned in path.parent.glob(PARTIAL):
        abandoned.unlink(missing_ok=True)
    # Backups that were made before the setting was turned off are replaced too.
    is_wanted = settings.backup or bool(own)
    if is_wanted:
        with suppress(FileExistsError):
            path.parent.mkdir(0o700)
            give_to_owner(str(path.parent), str(workspace / LIBRARY))  # to the workspace's owner
        backup(scope, path)
    earlier, later = [one for one in own if one < path], [one for one in own if one > path]
    newest_first = [*later, *earlier][::-1]
    for old in newest_first[0 if outdated else settings.backups_kept - 1 :]:
        old.unlink(missing_ok=True)

    def clear_mark(draft: Draft) -> None:
        # An erasure that came during the backup has written another token, which must stay.
        if draft.view.read(_OUTDATED) == outdated:
            draft.keep(ROOT, Put(_OUTDATED, None, outdated))

    if outdated:
        scope.change("", clear_mark, [ROOT])
    return path if is_wanted else None


def _begin_journal(draft: Draft) -> None:
    """Give a workspace that was made by hand the first record by which its backups are known."""
    if not draft.history(ROOT).last_id:
        first = Record(new_id(), draft.now, "host", "first backup", (), base=True)
        draft.keep(ROOT, *draft.history(ROOT).append([first]))


def _todays(reading: Reading, workspace: Path) -> Path:
    return backups_folder(workspace) / f"{reading.now.date()}.zip"


def _dated_files(workspace: Path) -> list[Path]:
    try:
        return sorted(p for p in backups_folder(workspace).iterdir() if _DAILY.fullmatch(p.name))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise unreadable(str(backups_folder(workspace)), error) from error


def _first_record_id(path: Path) -> str | None:
    """Return the id by which a backup's workspace is known, or None if the backup does not tell."""
    import zipfile

    from .archive import refusing_damage

    with (
        suppress(InvalidInputError, KeyError),
        refusing_damage(str(path)),
        zipfile.ZipFile(path) as archive,
        archive.open(ROOT.data("journal/000001.jsonl")) as journal,
    ):
        return next((record.id for record in map(decode_record, journal) if record), None)
    return None
