"""The daily backup that `maintain()` keeps beside a workspace's folder."""

from __future__ import annotations

import re
from contextlib import ExitStack
from pathlib import Path

from .._core.scope import Scope
from .._errors import BusyError, StorageError

_DAILY = re.compile(r"\d{4}-\d\d-\d\d\.zip", re.ASCII)


def backup_if_due(scope: Scope) -> Path | None:
    """Make today's backup and drop the oldest. None if it is made already, or none is wanted."""
    store = scope.store
    workspace = getattr(store.backend, "path", None)
    if workspace is None or store.read_only:
        return None
    settings, today = scope.read(lambda r: (r.config.settings.workspace, r.now.date()))
    path = Path(f"{workspace}-backups", f"{today}.zip")
    try:
        if not settings.backup or path.exists():
            return None
        with ExitStack() as stack:
            try:
                stack.enter_context(store.backend.lock(["daily backup"]))
            except BusyError:  # another host is making it
                return None
            return None if path.exists() else _make(scope, path, settings.backups_kept)
    except OSError as error:
        raise StorageError(
            f"Cannot keep backups in {path.parent}: {error.strerror}. Mend that, or set "
            "backup = false."
        ) from error


def _make(scope: Scope, path: Path, kept: int) -> Path:
    from .packing import PARTIAL, backup

    path.parent.mkdir(0o700, exist_ok=True)
    for abandoned in path.parent.glob(f".mindfile-*{PARTIAL}"):
        abandoned.unlink(missing_ok=True)
    backup(scope, path)
    # Today's stays even if a wrong clock once dated others later.
    others = [one for one in path.parent.iterdir() if _DAILY.fullmatch(one.name) and one != path]
    for old in sorted(others, reverse=True)[kept - 1 :]:
        old.unlink(missing_ok=True)
    return path
