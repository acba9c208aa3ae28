"""Restoring and migrating."""

from __future__ import annotations

from .._core.scope import Scope
from .._core.store import Progress
from .._errors import InvalidInputError
from ..storage import Backend
from .cargo import checked_progress
from .filling import fill
from .results import Backup, Migration
from .selecting import whole_workspace
from .unpacking import opened


def verify(
    source: object, passphrase: str | None, max_bytes: int, progress: Progress | None
) -> Backup:
    with opened(source, passphrase, max_bytes, progress) as archive:
        archive.check_hashes(progress)
        return archive.summary


def restore(
    source: object,
    target: Backend,
    passphrase: str | None,
    max_bytes: int,
    progress: Progress | None,
) -> None:
    with opened(source, passphrase, max_bytes, progress) as archive:
        fill(target, archive.items, "restore", progress, lambda: archive.check_hashes(progress))


def migrate(scope: Scope, target: Backend, progress: Progress | None) -> Migration:
    store = scope.store
    store.check_open()
    progress = checked_progress(progress) or store.progress
    here, there = (getattr(backend, "path", None) for backend in (store.backend, target))
    if target is store.backend or (here and there and there.is_relative_to(here)):
        raise InvalidInputError("The target is this workspace, or inside it. Give another place.")
    scope.read(lambda reading: None)  # the settings say which links to follow
    with store.backend.snapshot() as view:
        items, left_out = whole_workspace(view)
        size = fill(target, items, "migrate", progress)
    return Migration(files=len(items), size=size, left_out=left_out)
