"""Opening a workspace, and getting handles from it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from types import EllipsisType, TracebackType
from typing import TYPE_CHECKING, Any, Self

from .._agent import AgentMemory
from .._core.draft import Draft
from .._core.hooks import Hooks
from .._core.identity import OWNER, Audience, Owner, new_id
from .._core.layout import ROOT, SETTINGS_FILE, spaces_in
from .._core.limits import MAX_FILE_BYTES, checked_id, checked_list, checked_text
from .._core.listing import ids_in
from .._core.reading import Reading
from .._core.records import File, FileRecord, Record
from .._core.scope import Scope
from .._core.settings import FORMAT, TOOL_GROUPS, Settings, checked_layer
from .._core.store import Progress, Store
from .._errors import InvalidInputError, NotFoundError
from ..storage import Backend, FolderBackend, MemoryBackend, Put

if TYPE_CHECKING:
    from .._files.files import Files
    from .._journal.journal import Journal
    from .._recall import Recall

Source = str | os.PathLike[str] | Backend


class WorkspaceBase:
    def __init__(
        self,
        source: Source,
        *,
        clock: Callable[[], datetime] | None = None,
        hooks: Iterable[object] = (),
        model: Callable[[str], Any] | None = None,
        read_only: bool = False,
        settings: Mapping[str, Any] | None = None,
        embedder: Callable[..., Any] | None = None,
        reranker: Callable[..., Any] | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Open a folder (made if missing), a `postgresql://` address or a backend.

        `clock` returns an aware datetime. `model` takes a prompt and returns text, for tidy and
        digests. `settings` override `mindfile.toml` for this object alone. `embedder` and
        `reranker` add to recall. `progress(what, done, total)` is called during long work.
        """
        functions = {"clock": clock, "model": model, "embedder": embedder, "reranker": reranker}
        for name, function in {**functions, "progress": progress}.items():
            if function is not None and not callable(function):
                raise InvalidInputError(f"{name} must be callable, not {type(function).__name__}.")
        given, all_hooks = checked_layer(settings or {}, "settings="), Hooks(hooks)
        self._owns_backend = isinstance(source, str | os.PathLike)
        self._store = Store(
            backend_for(source),
            clock=clock,
            hooks=all_hooks,
            settings=given,
            read_only=read_only,
            model=model,
            embedder=embedder,
            reranker=reranker,
            progress=progress,
        )
        self._scope = Scope(self._store)
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    @classmethod
    def in_memory(cls, **options: Any) -> Self:
        """A workspace that touches no disk. It takes the same options."""
        return cls(MemoryBackend(), **options)

    def __repr__(self) -> str:
        return f"Workspace({self.backend!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def close(self) -> None:
        """Release files and connections. A backend that was passed in stays open."""
        self._store.close()
        if self._owns_backend:
            self.backend.close()

    @property
    def backend(self) -> Backend:
        """Where the bytes live."""
        return self._store.backend

    @property
    def path(self) -> Path | None:
        """The folder, if the workspace is one."""
        return getattr(self.backend, "path", None)

    def agent(
        self,
        id: str,
        *,
        person: str | Owner | EllipsisType = ...,
        channel: str | EllipsisType = ...,
        instructions: str | None = None,
        tools: Iterable[str] | None = None,
    ) -> AgentMemory:
        """An agent's memory for one audience: the owner, one `person`, or a `channel`.

        In a channel, `person` names who is speaking. None or "" for either is an error, so that a
        missing id never falls back to the owner's memory. `instructions` is the soul until
        `SOUL.md` is saved. `tools` names the groups to offer, in place of the setting.
        """
        checked_id(id, "agent")
        room = None if isinstance(channel, EllipsisType) else checked_id(channel, "channel")
        if not isinstance(person, EllipsisType):
            audience = Audience(id, checked_person(person), room)
        elif room is None and self.settings().require_audience:
            raise InvalidInputError(
                "The setting require_audience is on. Give person= (mindfile.OWNER for the owner) "
                "or channel=."
            )
        else:
            audience = Audience(id, None if room else OWNER, room)
        if instructions is not None:
            checked_text(instructions, "instructions", MAX_FILE_BYTES, may_be_blank=True)
        groups = None if tools is None else tuple(map(str, checked_list(tools, "tools")))
        if not set(groups or ()) <= set(TOOL_GROUPS):
            raise InvalidInputError(
                f"tools takes groups from {', '.join(TOOL_GROUPS)}, not {groups}."
            )
        return AgentMemory(Scope(self._store, audience), instructions, groups)

    def agents(self) -> list[str]:
        """The agents that have a home, for the owner or for anyone, or settings of their own."""

        def look(reading: Reading) -> list[str]:
            view = reading.view
            homes = [
                s for top in ("agents", "people") for s in spaces_in(view, top) if s.agent_folder
            ]
            return sorted(ids_in(reading, homes, -1).union(reading.config.settings.agents))

        return self._scope.read(look)

    def people(self) -> list[str]:
        """The members, and the guests about whom anything is kept."""
        return self._scope.read(
            lambda r: sorted(
                ids_in(r, spaces_in(r.view, "people"), 1).union(r.config.members.roles)
            )
        )

    def channels(self) -> list[str]:
        """The channels that have files or a member list."""
        return self._scope.read(
            lambda r: sorted(
                ids_in(r, spaces_in(r.view, "channels"), 1).union(r.config.members.channels)
            )
        )

    def now(self) -> datetime:
        """The clock's time, in the workspace's time zone."""
        return self._scope.read(lambda reading: reading.now)

    def settings(self, agent: str | None = None) -> Settings:
        """The settings in force for the workspace, or for one agent."""
        if agent is not None:
            checked_id(agent, "agent")
        return self._scope.read(lambda reading: reading.config.settings.of_agent(agent))

    def configure(self, agent: str | None = None, **values: Any) -> Settings:
        """Store settings that override `mindfile.toml`. A value of None drops the override."""
        from .._core.configuring import configure

        if agent is not None:
            checked_id(agent, "agent")
        self._scope.change("configure", lambda draft: configure(draft, agent, values), [ROOT])
        return self.settings(agent)

    @property
    def files(self) -> Files:
        """Every file, by its path in the layout."""
        from .._files.files import Files

        return Files(self._scope)

    @property
    def journal(self) -> Journal:
        """The changes to every file, and undo."""
        from .._journal.journal import Journal

        return Journal(self._scope)

    @property
    def recall(self) -> Recall:
        """The owner's search, across every agent's home and the shared files."""
        from .._recall import Recall

        return Recall(self._scope)

    def _open(self) -> None:
        is_empty = self._scope.read(lambda reading: not reading.children(""))
        if self._store.read_only:
            if self.path and not self.path.is_dir():
                raise NotFoundError(f"There is no workspace at {self.path}. Check the path.")
            return
        getattr(self.backend, "recover", lambda: None)()
        if is_empty:
            self._scope.change("", _write_settings_file, [ROOT])


def backend_for(source: Source) -> Backend:
    if isinstance(source, str) and source.startswith(("postgresql://", "postgres://")):
        from .. import storage

        backend: Backend = storage.PostgresBackend(source)
        return backend
    if isinstance(source, str) and "://" in source:
        scheme = source.partition("://")[0][:30]  # the rest may hold a password
        raise InvalidInputError(f"No backend serves {scheme}://. Give a folder or postgresql://.")
    if isinstance(source, str | os.PathLike):
        return FolderBackend(source)
    if isinstance(source, type) or not all(hasattr(source, name) for name in ("view", "lock")):
        raise InvalidInputError(f"A workspace needs a path or a backend, not {source!r:.80}.")
    return source


def checked_person(person: object) -> str | Owner:
    return OWNER if person is OWNER else checked_id(person, "person")


def _write_settings_file(draft: Draft) -> None:
    import tomli_w

    if draft.view.stat(SETTINGS_FILE) is None:
        data = tomli_w.dumps({"format": FORMAT}).encode()
        draft.keep(
            ROOT, Put(SETTINGS_FILE, data, None), *draft.history(ROOT).append([_base(draft, data)])
        )


def _base(draft: Draft, data: bytes) -> Record:
    """So that the journal knows the file, and does not take it for a hand edit."""
    file = FileRecord.between(SETTINGS_FILE, None, File.of(data))
    return Record(new_id(), draft.now, "host", "new workspace", (file,), base=True)
