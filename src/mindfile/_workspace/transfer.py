"""The calls of `Workspace` for backup, restore, import and migration."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Self

from .._core.identity import OWNER, Owner
from .._core.store import Progress
from ..storage import Backend
from .base import Source, WorkspaceBase, backend_for, checked_person

if TYPE_CHECKING:
    from .._transfer.importing.report import ImportReport
    from .._transfer.results import Backup, Migration

_MAX_UNPACKED_BYTES = 16 * 1024**3


class TransferCalls(WorkspaceBase):
    def backup(
        self,
        path: str | os.PathLike[str],
        *,
        agent: str | None = None,
        passphrase: str | None = None,
        progress: Progress | None = None,
    ) -> Backup:
        """Write the workspace, or one agent's homes, to a zip, with history. Others may write on.

        With a `passphrase` the zip is sealed in the age format. An earlier backup at the same
        path is replaced once the new one is whole.
        """
        from .._transfer.packing import backup

        return backup(self._scope, path, agent, passphrase, progress)

    @classmethod
    def restore(
        cls,
        backup: str | os.PathLike[str],
        target: Source | WorkspaceBase,
        *,
        passphrase: str | None = None,
        max_bytes: int = _MAX_UNPACKED_BYTES,
        progress: Progress | None = None,
        **options: Any,
    ) -> Self:
        """Check a backup, unpack it into an empty workspace, and open that with these options.

        On a refusal or a failure nothing is kept. `max_bytes` limits the unpacked size.
        """
        from .._transfer.moving import restore

        cls.in_memory(progress=progress, **options).close()  # a bad option must not wait till last
        with _backend_of(target) as backend:
            restore(backup, backend, passphrase, max_bytes, progress)
        source = target.backend if isinstance(target, WorkspaceBase) else target
        return cls(source, progress=progress, **options)

    @staticmethod
    def verify_backup(
        backup: str | os.PathLike[str],
        *,
        passphrase: str | None = None,
        max_bytes: int = _MAX_UNPACKED_BYTES,
        progress: Progress | None = None,
    ) -> Backup:
        """Check every name, size and hash of a backup without restoring it. Raises if one fails."""
        from .._transfer.moving import verify

        return verify(backup, passphrase, max_bytes, progress)

    def migrate(
        self, target: Source | WorkspaceBase, *, progress: Progress | None = None
    ) -> Migration:
        """Copy this workspace, with history, into an empty one on any backend, and verify it.

        This one stays as it is. What is written to it after the copy starts does not go along.
        """
        from .._transfer.moving import migrate

        with _backend_of(target) as backend:
            return migrate(self._scope, backend, progress)

    def import_from(
        self,
        path: str | os.PathLike[str],
        *,
        agent: str | Mapping[str, str] | None = None,
        person: str | Owner = OWNER,
        format: str | None = None,
        dry_run: bool = False,
        again: bool = False,
        progress: Progress | None = None,
    ) -> ImportReport:
        """Bring in another tool's memory, or a folder of Markdown, as one change.

        `agent` gets it; a source that names its agents needs none. With `person` it goes to that
        person's private memory. Nothing is overwritten, and what an earlier import brought is not
        brought again, even if it has been deleted since, unless `again` is set.
        """
        from .._transfer.importing import Request, run

        request = Request(path, agent, checked_person(person), format, dry_run, again)
        return run(self._scope, request, progress)


@contextmanager
def _backend_of(target: Source | WorkspaceBase) -> Iterator[Backend]:
    if isinstance(target, WorkspaceBase):
        target._store.check_writable()
        yield target.backend
    elif isinstance(target, str | os.PathLike):
        with closing(backend_for(target)) as backend:
            yield backend
    else:
        yield backend_for(target)
