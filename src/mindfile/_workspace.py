"""`Workspace`. Its methods import their features on first use, which halves the time to start."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from types import EllipsisType
from typing import Any, Self, TypedDict, Unpack

import mindfile

from ._agent import AgentMemory
from ._async import async_form, in_thread
from ._core.audit import Action
from ._core.draft import Draft
from ._core.hooks import AnyHook, Hooks
from ._core.reading import Reading
from ._core.scope import Scope
from ._core.state import ids_in, project_id
from ._core.store import Progress, Store
from ._errors import InvalidInputError, NotFoundError
from ._format.checks import (
    MAX_FILE_BYTES,
    checked_function,
    checked_id,
    checked_list,
    checked_person,
    checked_text,
)
from ._format.config import NEW_SETTINGS
from ._format.identity import OWNER, Audience, Owner, new_id
from ._format.layout import (
    ANOTHER_TOOL,
    ROOT,
    SETTINGS_FILE,
    Space,
    all_spaces,
    signs_of_another_tool,
    spaces_in,
)
from ._format.records import File, FileRecord, Record
from ._format.settings import TOOL_GROUPS, Settings, ToolGroup, checked_layer
from ._handle import HostHandle
from ._text.patterns import pattern
from .storage import Backend, FolderBackend, MemoryBackend, Put
from .storage._protocol import folder_of, recover

_Policy = Callable[["mindfile.TidyView"], Iterable["mindfile.Operation"]]

Source = str | os.PathLike[str] | Backend

_MAX_UNPACKED_BYTES = 16 * 1024**3
#: libpq's keywords, the like from .NET, or a URL that `Path` has taken a slash from.
_MEANT_FOR_POSTGRES = pattern(
    r"\s*(?:(?:host|hostaddr|port|dbname|database|server|user|password|service|sslmode)\s*="
    r"|(?:\w+\s*=\s*\S+\s+)+(?:host|dbname)\s*=|postgres(?:ql)?:[/\\])",
    re.IGNORECASE,
)


class RestoreOptions(TypedDict, total=False):
    """The options of `Workspace`, except for `progress`, which `restore` has as its own."""

    clock: Callable[[], datetime] | None
    hooks: Iterable[AnyHook] | AnyHook
    model: Callable[[str], Any] | None
    judge: Callable[..., Any] | None
    read_only: bool
    settings: Mapping[str, Any] | None
    embedder: Callable[..., Any] | None
    reranker: Callable[..., Any] | None


class WorkspaceOptions(RestoreOptions, total=False):
    """The options of `Workspace`, for the calls that hand them on."""

    progress: Progress | None


class Workspace(HostHandle):
    """The memory of any number of agents: a folder of Markdown files, or another backend.

    It starts no thread, and may be shared between threads. Any number of processes may open the
    same workspace.
    """

    def __init__(
        self,
        source: Source,
        *,
        clock: Callable[[], datetime] | None = None,
        hooks: Iterable[AnyHook] | AnyHook = (),
        model: Callable[[str], Any] | None = None,
        judge: Callable[..., Any] | None = None,
        read_only: bool = False,
        settings: Mapping[str, Any] | None = None,
        embedder: Callable[..., Any] | None = None,
        reranker: Callable[..., Any] | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Open a folder (made if missing), a `postgresql://` address or a backend.

        >>> with Workspace("my-memory", settings={"timezone": "UTC"}) as ws:
        ...     ws.agent("support").remember("Prefers email").paths
        ('MEMORY.md',)

        Args:
            clock: Returns the time, as a datetime with a time zone.
            hooks: Objects with any of the methods of `Hook`, called in this order.
            model: Takes a prompt and returns text. Learning, digests and tidy call it.
            judge: Takes a list of `(evidence, claim)` pairs of text, and returns for each whether
                the evidence states the claim. By default, `model` is asked.
            read_only: Refuse every write. A turn still works, and records nothing.
            settings: Override `mindfile.toml`, for this object alone.
            embedder: Turns texts into vectors, so that recall also matches by meaning.
            reranker: Scores recall's best matches again.
            progress: Called as `progress(what, done, total)` during long work.

        Raises:
            InvalidInputError: The source is no path, address or backend, or an option is of
                the wrong kind.
            SettingsError: A setting is invalid, or a newer release wrote the workspace.
            NotFoundError: With `read_only`, the folder does not exist.
            StorageError: The folder cannot be made, or the database cannot be reached.
        """
        functions: dict[str, Any] = {"clock": clock, "model": model, "judge": judge}
        functions |= {"embedder": embedder, "reranker": reranker, "progress": progress}
        for name, function in functions.items():
            checked_function(function, name)
        given, all_hooks = checked_layer(settings or {}, "settings="), Hooks(hooks)
        self._owns_backend = isinstance(source, str | os.PathLike)
        self._store = Store(
            backend_for(source), hooks=all_hooks, settings=given, read_only=read_only, **functions
        )
        self._scope = Scope(self._store)
        try:
            self._open()
            if self.path:
                self._store.after_write = partial(_commit_if_on, self._scope, self.path)
        except BaseException:
            self.close()
            raise

    @classmethod
    def in_memory(cls, **options: Unpack[WorkspaceOptions]) -> Self:
        """A workspace that touches no disk. It takes the same options."""
        return cls(MemoryBackend(), **options)

    def __repr__(self) -> str:
        return f"Workspace({self.backend!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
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
        return folder_of(self.backend)

    def agent(
        self,
        id: str,
        *,
        person: str | Owner | EllipsisType = ...,
        channel: str | EllipsisType = ...,
        project: str | None = None,
        instructions: str | None = None,
        tools: Iterable[ToolGroup] | None = None,
    ) -> AgentMemory:
        """An agent's memory for one audience: the owner, one `person`, or a `channel`.

        >>> _ = ws.agent("support", person="u-1").remember("Is vegan")
        >>> ws.agent("support", person="u-2").notes()
        []

        Args:
            id: The agent's name. Nothing is stored for it until something is written.
            person: Whose private memory this is. In a channel, who is speaking.
            channel: The id of a group chat, whose people share one memory.
            project: A memory of its own for one piece of work, such as a repository. Turns get the
                audience's memory too, but they write here, and reach no other project.
            instructions: The soul, until `SOUL.md` is saved.
            tools: The groups of tools to offer, such as `["memory", "files"]`, in place of the
                setting.

        Raises:
            InvalidInputError: An id is None or blank, so that a missing id never falls back to
                the owner's memory; a group of tools is unknown; a channel is given a project; or
                the setting `require_audience` is on and neither `person` nor `channel` is given.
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
        memory = AgentMemory(Scope(self._store, audience), instructions, groups)
        return memory if project is None else memory.in_project(project)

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

    def projects(self) -> list[str]:
        """The projects in which anything is kept, by any agent and for anyone."""
        return self._scope.read(
            lambda r: sorted({id_ for space in all_spaces(r.view) if (id_ := project_id(r, space))})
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
        """Store settings that override `mindfile.toml`. A value of None drops the override.

        >>> ws.configure("support", approve_writes=True).approve_writes
        True
        >>> ws.settings().approve_writes
        False

        Args:
            agent: The one agent that they are for. Without it they are for the whole workspace.
            values: Fields of `Settings`.

        Raises:
            SettingsError: A name is unknown, or its value is invalid. Nothing is stored.
        """
        from ._core.state import configure

        if agent is not None:
            checked_id(agent, "agent")
        self._scope.change("configure", lambda draft: configure(draft, agent, values), [ROOT])
        return self.settings(agent)

    @property
    def files(self) -> mindfile.Files:
        """Every file, by its path in the layout."""
        from ._files.files import Files

        return Files(self._scope)

    @property
    def members(self) -> mindfile.Members:
        """The admins and the members."""
        from ._people.members import Members

        return Members(self._scope)

    def channel(self, id: str) -> mindfile.Channel:
        """A channel's list of people and agents."""
        from ._people.members import Channel

        return Channel(self._scope, id)

    def person(self, id: str | Owner) -> mindfile.Person:
        """A person's own handle, for a screen of theirs. The host must know that it is them.

        >>> _ = ws.agent("support", person="u-1").suggest("Prefers short answers")
        >>> len(ws.person("u-1").proposals.list())
        1

        Args:
            id: The id that `agent` takes as `person`, or `OWNER`.

        Raises:
            InvalidInputError: The id is None or blank.
        """
        from ._person import Person

        return Person(self._store, checked_person(id))

    def audit(
        self,
        *,
        person: str | Owner | EllipsisType = ...,
        channel: str | EllipsisType = ...,
        by: str | None = None,
        action: Action | None = None,
        path: str | None = None,
        turn: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> list[mindfile.AuditEntry]:
        """Who read, listed, wrote, proposed or was refused what, newest first.

        `person` or `channel` picks one audience's log. `by` is such as "agent:support", and `path`
        a file or a folder of the layout. `since` is included and `until` is not.
        """
        from ._people.audit_log import entries, folders_of

        folders = folders_of(person, channel)
        return entries(self._scope, folders, by, action, path, turn, since, until, limit)

    def maintain(
        self, *, policy: _Policy | Sequence[_Policy] | None = None
    ) -> mindfile.Maintenance:
        """Do whatever is due: the backup, the nightly tidy, learning, digests and retention.

        Call it every few minutes, from any number of hosts. A task that fails raises nothing and
        stops no other: it is in the report's `failures`.

        >>> report = ws.maintain()
        >>> report.ok, report.failures
        (True, ())

        Args:
            policy: A tidy policy, or a list to ask in turn, in place of `policies.default`.

        Raises:
            InvalidInputError: A policy is not callable.
            ReadOnlyError: The workspace is read-only.
        """
        from ._upkeep.maintain import maintain

        return maintain(self._scope, policy)

    def report(
        self, path: str | os.PathLike[str], *, people: bool = False, only: AgentMemory | None = None
    ) -> Path:
        """Write an HTML file: what each agent is told, what waits, what changed and is hidden.

        The file needs no server and fetches nothing. Only its owner may read it.

        Args:
            people: Include the memory of members, guests and channels.
            only: A handle. The page then shows its memory and nothing else.

        Raises:
            InvalidInputError: The name does not end in `.html`.
            StorageError: The file cannot be written.
        """
        from ._report.page import write_report

        if not isinstance(only, AgentMemory | None):
            raise InvalidInputError(f"only must be a handle from ws.agent(), not {only!r:.60}.")
        return write_report(self._scope, path, people=people, only=only._scope if only else None)

    def erase(
        self,
        *,
        person: str | EllipsisType = ...,
        agent: str | EllipsisType = ...,
        dry_run: bool = False,
    ) -> mindfile.Erasure:
        """Remove a person or an agent for good: their memory, messages in channels and id.

        It cannot be undone. A turn of theirs that is under way stores nothing more, and the next
        `maintain()` replaces the daily backups. The result's `remaining` names what may still hold
        something.

        >>> _ = ws.agent("support", person="u-1").remember("Is vegan")
        >>> _ = ws.erase(person="u-1")
        >>> ws.people()
        []

        Args:
            dry_run: Report what would go, and change nothing.

        Raises:
            InvalidInputError: Both or neither of `person` and `agent` are given, the id is None
                or blank, or the person is the owner.
        """
        from ._erasure.erase import Subject, erase

        given: object = person
        if given is OWNER:
            raise InvalidInputError("The owner cannot be erased. Erase agents, or the workspace.")
        if (person is ...) == (agent is ...):
            raise InvalidInputError("Give either person= or agent= to erase.")
        if person is ...:
            who = Subject("agent", checked_id(agent, "agent"))
        else:
            who = Subject("person", checked_id(person, "person"))
        return erase(self._scope, who, dry_run=dry_run)

    def export_person(
        self, person: str | Owner, to: str | os.PathLike[str] | None = None
    ) -> mindfile.PersonExport:
        """All that is kept about a person. With `to`, it is also saved there as a zip archive."""
        from ._erasure.export import export_person

        return export_person(self._scope, person, to)

    def backup(
        self,
        path: str | os.PathLike[str],
        *,
        agent: str | None = None,
        passphrase: str | None = None,
        progress: Progress | None = None,
    ) -> mindfile.Backup:
        """Write the workspace, or one agent's homes, to a zip, with history. Others may write on.

        >>> _ = memory.remember("Prefers email")
        >>> _ = ws.backup("all.zip")
        >>> with Workspace.restore("all.zip", "restored") as restored:
        ...     restored.agent("support").notes()[0].text
        'Prefers email'

        Args:
            path: The file to write. An earlier backup there is replaced once the new one is whole.
            agent: The one agent to back up.
            passphrase: Seals the zip in the age format. It needs `mindfile[encrypt]`.
            progress: Called as `progress(what, done, total)`.

        Raises:
            InvalidInputError: The path is a folder, or is inside the workspace.
            ConflictError: A file that is not a backup is at the path.
            NotFoundError: There is no such agent.
            StorageError: The file cannot be written.
        """
        from ._backup.backup import backup

        return backup(self._scope, path, agent, passphrase, progress)

    @classmethod
    def restore(
        cls,
        backup: str | os.PathLike[str],
        target: Source | Workspace,
        *,
        passphrase: str | None = None,
        max_bytes: int = _MAX_UNPACKED_BYTES,
        progress: Progress | None = None,
        **options: Unpack[RestoreOptions],
    ) -> Self:
        """Check a backup, unpack it into an empty workspace, and open that with these options.

        On a refusal or a failure nothing is kept. `max_bytes` limits the unpacked size.
        """
        from ._backup.restore import restore

        cls.in_memory(progress=progress, **options).close()  # a bad option must not wait till last
        with _backend_of(target) as backend:
            restore(backup, backend, passphrase, max_bytes, progress)
        source = target.backend if isinstance(target, Workspace) else target
        return cls(source, progress=progress, **options)

    @staticmethod
    def verify_backup(
        backup: str | os.PathLike[str],
        *,
        passphrase: str | None = None,
        max_bytes: int = _MAX_UNPACKED_BYTES,
        progress: Progress | None = None,
    ) -> mindfile.Backup:
        """Check every name, size and hash of a backup without restoring it. Raises if one fails."""
        from ._backup.restore import verify

        return verify(backup, passphrase, max_bytes, progress)

    def migrate(
        self, target: Source | Workspace, *, progress: Progress | None = None
    ) -> mindfile.Migration:
        """Copy this workspace, with history, into an empty one on any backend, and verify it.

        This one stays as it is. What is written to it after the copy starts does not go along.
        """
        from ._backup.restore import migrate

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
        conversations: bool = False,
        encoding: str | None = None,
        senders: Mapping[str, str | Owner] | None = None,
        progress: Progress | None = None,
    ) -> mindfile.ImportReport:
        """Bring in another tool's memory, or a folder of Markdown, as one change.

        `agent` gets it; a source that names its agents needs none. With `person` it goes to that
        person's private memory. Nothing is overwritten, and what an earlier import brought is not
        brought again, even if it has been deleted since, unless `again` is set.

        Args:
            conversations: Also bring the transcripts of OpenClaw, Claude Code or a ChatGPT export.
                An undo of the import removes their messages too.
            encoding: That of the files which are not UTF-8, such as "cp1251" or "gbk".
            senders: Who the senders of OpenClaw's chats are, by their ids or names, as in
                `{"77": mindfile.OWNER, "Piet": "piet"}`. Any other sender is kept apart, as a
                person of their own.

        Raises:
            NotFoundError: The path does not exist, holds nothing to import, or lacks a sender.
            InvalidInputError: The source does not say whose it is, the format or the encoding is
                unknown, or the source is a mindfile workspace.
        """
        from ._import.importer import Importer, ImportRequest

        whose = checked_person(person)
        request = ImportRequest(
            path, agent, whose, format, dry_run, again, conversations, encoding, senders
        )
        return Importer(self._scope, request, progress).run()

    def link_folder(
        self, path: str | os.PathLike[str], *, agent: str, format: str | None = None
    ) -> dict[str, Path]:
        """Use another tool's folder in place, as an agent's memory. Both may go on writing to it.

        It puts symbolic links in the agent's home, and returns each one's path and target. To
        stop, delete those links.

        Raises:
            ConflictError: The agent already has a file of a name that needs a link.
            InvalidInputError: The folder is that of several agents, or the workspace is no folder.
            NotFoundError: The folder does not exist or holds no notes.
            StorageError: The system does not allow links.
        """
        from ._import.in_place import link_folder

        return link_folder(self._scope, path, agent, format)

    @property
    def git(self) -> mindfile.Git:
        """The folder as a git repository: a commit for each change, and sync with a remote."""
        from ._git.git import Git

        return Git(self._scope, self.path)

    amaintain = async_form(maintain)
    aerase = async_form(erase)
    aclose = async_form(close)

    @classmethod
    async def aopen(cls, source: Source, **options: Unpack[WorkspaceOptions]) -> Self:
        """Open a workspace. It takes the arguments of `Workspace`."""
        return await in_thread(lambda: cls(source, **options))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def _open(self) -> None:
        top = self._scope.read(lambda reading: reading.children(""))
        if SETTINGS_FILE not in top and (signs := signs_of_another_tool(top)):
            warnings.warn(
                f"{self.path or 'The workspace'} has {signs[0]}. {ANOTHER_TOOL}", stacklevel=3
            )
        if self._store.read_only:
            if self.path and not self.path.is_dir():
                raise NotFoundError(f"There is no workspace at {self.path}. Check the path.")
            return
        recover(self.backend)
        if not top:
            self._scope.change("", _write_settings_file, [ROOT])


def backend_for(source: Source) -> Backend:
    if isinstance(source, str) and source.startswith(("postgresql://", "postgres://")):
        from . import storage

        backend: Backend = storage.PostgresBackend(source)
        return backend
    if isinstance(source, str) and "://" in source:
        scheme = source.partition("://")[0][:30]  # the rest may hold a password
        raise InvalidInputError(f"No backend serves {scheme}://. Give a folder or postgresql://.")
    if isinstance(source, str | os.PathLike):
        if _MEANT_FOR_POSTGRES.match(os.fsdecode(source)) and not os.path.isdir(source):
            raise InvalidInputError(  # it may hold a password, so it is not repeated
                "That looks like the address of a database. Give it as a string of the form "
                "postgresql://user:password@host/database. For a folder, start its name with ./."
            )
        return FolderBackend(source)
    if isinstance(source, type) or not all(hasattr(source, name) for name in ("view", "lock")):
        raise InvalidInputError(f"A workspace needs a path or a backend, not {source!r:.80}.")
    return source


def _write_settings_file(draft: Draft) -> None:
    if draft.view.stat(SETTINGS_FILE) is None:
        draft.write_unjournaled(ROOT, Put(SETTINGS_FILE, NEW_SETTINGS, None))
        draft.keep(ROOT, *draft.history(ROOT).append([_base(draft, NEW_SETTINGS)]))


def _base(draft: Draft, data: bytes) -> Record:
    """So that the journal knows the file, and does not take it for a hand edit."""
    file = FileRecord.between(SETTINGS_FILE, None, File.of(data))
    return Record(new_id(), draft.now, "host", "new workspace", (file,), base=True)


@contextmanager
def _backend_of(target: Source | Workspace) -> Iterator[Backend]:
    if isinstance(target, Workspace):
        target._store.check_writable()
        yield target.backend
    elif isinstance(target, str | os.PathLike):
        with closing(backend_for(target)) as backend:
            yield backend
    else:
        yield backend_for(target)


def _commit_if_on(scope: Scope, folder: Path, spaces: Collection[Space]) -> None:
    # Each write looks, because another process may have turned git on since this one started.
    if os.path.lexists(f"{folder}/.git"):
        from ._git.branch import follow

        follow(scope, folder, spaces)
