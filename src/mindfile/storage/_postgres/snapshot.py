"""A view that later commits do not change."""

from __future__ import annotations

from collections.abc import Sequence

from ..._errors import StorageError
from .cache import Cache, Entry, Folder
from .view import PIN, Host, PostgresView

_CACHE_BYTES = 8 * 1024 * 1024
_MAX_FOLDERS = 1000


class PostgresSnapshot(PostgresView):
    """Pinned from the start, and with a small cache of its own, so a backup evicts nothing."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._cache, self._jotted = Cache(_CACHE_BYTES), ()

    def open(self) -> None:
        self._is_holder = self._host.holders.wait()
        self._ask()

    def _entry(self, path: str) -> Entry | None:
        return self._ahead.listed.get(path) or super()._entry(path)

    def _load(self, paths: Sequence[str], name: str | None = None) -> dict[str, Folder]:
        if len(self._folders) > _MAX_FOLDERS:  # they cannot change, so need not be watched
            self._folders = {}
        return super()._load(paths, name)

    def _beginning(self) -> str:
        if hasattr(self, "_at"):
            raise StorageError("The snapshot has ended with its connection. Take a new one.")
        return PIN + "SET LOCAL idle_in_transaction_session_timeout = 0;"
