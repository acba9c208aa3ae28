"""What all handles of one workspace share: the backend, the host's functions and a cache."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn, TypeVar

from .. import _lru
from .._errors import ReadOnlyError, StorageError
from .._format import config
from .._format.checks import checked_moment, read_json
from .._format.config import Config
from .._format.layout import Space
from .._format.records import to_json
from .._format.settings import Layer
from .._format.stored import LIBRARY
from .._lru import Lru
from ..storage import Backend, View
from ..storage._folder import durable
from ..storage._protocol import folder_of, follow_links
from .hooks import Hooks

T = TypeVar("T")

#: Called during long work with what is being done, how much is done, and of how much.
Progress = Callable[[str, int, int], None]

_CACHE_BYTES = 32 * 1024 * 1024


class Store:
    incognito = False

    def __init__(
        self,
        backend: Backend,
        *,
        clock: Callable[[], datetime] | None,
        hooks: Hooks,
        settings: Layer,
        read_only: bool,
        model: Callable[[str], Any] | None = None,
        judge: Callable[..., Any] | None = None,
        embedder: Callable[..., Any] | None = None,
        reranker: Callable[..., Any] | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.backend = backend
        self.hooks = hooks
        self.read_only = read_only
        self.model = model
        self.judge = judge
        self.embedder = embedder
        self.reranker = reranker
        self.progress = progress
        #: It holds only what can be read from the backend again. Each key starts with its kind.
        self.cache = Lru(_CACHE_BYTES)
        self.clock = clock or (lambda: datetime.now().astimezone())
        #: Called after each write, to make a git commit. No lock is held, and it never raises.
        self.after_write: Callable[[Collection[Space]], None] | None = None
        self._settings = settings
        self._config: Config | None = None
        self._services: dict[object, Any] = {}
        self._closed = False
        self._folder = folder_of(backend)
        #: Whether a call has seen the workspace's files, so that they must still be there.
        self._has_existed = False
        self.after_fork()
        _lru.reset_after_fork(self)

    def __reduce__(self) -> NoReturn:
        # Every handle leads here, so this is the message for all of them.
        raise TypeError(
            "A Workspace, and a handle or a turn made from it, cannot be pickled or deep-copied: "
            "it holds locks and open files. Open the workspace again where it is needed. Threads "
            "may share one as it is."
        )

    def after_fork(self) -> None:
        """Make a new lock, since a thread of the parent process may have held the old one."""
        self._lock = threading.RLock()

    def config(self, view: View) -> tuple[Config, bool]:
        """Load the settings, and say whether the view is stale.

        It is stale if the setting `linked_folders` has changed, because the view still follows the
        old links. The caller must then open a new one.
        """
        last = self._config
        found = config.load(view, self._settings, last)
        # `mindfile.toml` is optional, but without the library's records too, all has been lost.
        if found.has_settings_file or view.children(f"{LIBRARY}/spaces"):
            self._has_existed = True
        elif self._has_existed:
            raise self._lost()
        self._config = found
        if last and last.settings.workspace.encoding != found.settings.workspace.encoding:
            self.cache.clear()  # The same bytes now read as other text.
        links = found.settings.workspace.linked_folders
        is_stale = links != (last.settings.workspace.linked_folders if last else ())
        if is_stale:
            follow_links(self.backend, links)
        return found, is_stale

    def now(self, settings: Config) -> datetime:
        moment = checked_moment(self.clock(), "The clock's result")
        return moment.astimezone(settings.zone) if settings.zone else moment

    def service(self, make: Callable[[Store], T]) -> T:
        """Return a feature's state for this workspace, which `make` builds on first use.

        If that object has a `close` method, it is called when the workspace is closed.
        """
        with self._lock:
            if make not in self._services:
                self._services[make] = make(self)
            service: T = self._services[make]
            return service

    def load_hint(self, name: str, decode: Callable[[Any], T]) -> T | None:
        """Return what an earlier process has saved under this name, or None if it is unusable."""
        if folder := self.backend.cache_dir:
            with suppress(OSError):
                return read_json((folder / f"{name}.json").read_bytes(), decode)
        return None

    def save_hint(self, name: str, value: object) -> None:
        """Keep in the cache folder what the next process would otherwise have to work out again.

        A hint may be missing, stale or damaged, so its reader checks it against the files. No purge
        reaches it, so it may hold only hashes, times and counts.
        """
        if (folder := self.backend.cache_dir) and not self.read_only:
            # Two writers at once can leave a broken file, which costs the next reader only time.
            with suppress(OSError):
                durable.prepare(os.fspath(place := folder / f"{name}.json"))
                folder.mkdir(parents=True, exist_ok=True)
                place.write_bytes(to_json(value))

    def check_open(self) -> None:
        if self._closed:
            raise StorageError("The workspace is closed. Open it again.")

    def check_writable(self) -> None:
        self.check_open()
        if self.read_only:
            raise ReadOnlyError("The workspace is read-only. Open it without read_only to write.")
        if self._has_existed and self._folder and not os.path.isdir(self._folder):
            raise self._lost()  # Taking a lock would make the folder anew, so check before that.

    def _lost(self) -> StorageError:
        return StorageError(
            f"The workspace {self._folder or self.backend} has lost its settings and its "
            f"{LIBRARY} folder since it was opened. It may have been moved, deleted or unmounted. "
            "Put it back, or restore a backup. To start with an empty one, open it again."
        )

    def close(self) -> None:
        with self._lock:
            self._closed = True
            services, self._services = self._services, {}
        for service in services.values():
            getattr(service, "close", lambda: None)()
        self.cache.clear()


class IncognitoStore(Store):
    """The workspace as an incognito turn has it. It is read-only, and shares all else."""

    incognito = True

    def __init__(self, store: Store) -> None:
        self._shared = store
        self.read_only = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._shared, name)

    def config(self, view: View) -> tuple[Config, bool]:
        return self._shared.config(view)

    def service(self, make: Callable[[Store], T]) -> T:
        return self._shared.service(make)

    def check_writable(self) -> None:
        self.check_open()
        raise ReadOnlyError(
            "Nothing was changed: this turn is incognito, so memory can only be read. "
            "Tell the person to ask again in an ordinary chat."
        )
