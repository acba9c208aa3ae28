"""The contents of the workspace as one call sees them.

A `Contents` finds and reads files, listings, journals, labels and sources. It remembers each for
the length of the call, so a feature may ask as often as it likes. Features get its subclass
`Reading`, which can also hand text to the caller.

All paths here are layout paths, such as `agents/support/MEMORY.md`. A path from a caller must go
through `resolve` first, which checks access. `shown` turns a layout path back into the caller's.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property, wraps
from typing import Any, TypeVar

from .._errors import NotAllowedError, UnreadableError
from .._format.checks import MAX_FILE_BYTES
from .._format.identity import Actor, Audience
from .._format.labels import Edit, Labels, conversation_label, inherited, name_label
from .._format.layout import (
    ROOT,
    FileKind,
    Space,
    all_spaces,
    checked_path,
    conversation_name,
    is_hidden,
    kind_of,
    locate,
    space_of,
    spelled,
)
from .._format.records import File
from .._format.retractions import Retractions
from .._format.settings import Settings
from .._format.sources import Sources
from .._text.encoding import code_page_named, normalized
from .._text.names import containing, folded
from ..storage import Stat, View
from ..storage._protocol import changed_between
from .access import READ, Access, HostAccess, Right
from .audit import Action, Event
from .history import History, rebuild
from .store import Store

T = TypeVar("T")
K = TypeVar("K")
C = TypeVar("C", bound="Contents")

#: All that is derived from one very large space must fit in the cache, or each call starts afresh.
_MAX_DERIVED_WEIGHT = 2 * 1024 * 1024


class StaleView(Exception):
    """The settings changed how the backend reads, so the call starts again."""


class Ledger:
    """What one call has opened and listed, and how much of that came through `Disclosure`."""

    def __init__(self) -> None:
        self.opened: set[str] = set()
        self.listed: set[Space] = set()
        #: The files that `Disclosure` has dealt with.
        self.settled: set[str] = set()
        self.names_are_settled = False
        #: Whether the caller was handed content from outside, so that its turn must be labelled.
        self.gave_outside = False
        self.is_before_turn = False
        self.declines_outside = False


def once_per_call(function: Callable[[C, K], T]) -> Callable[[C, K], T]:
    """Have a function of a `Contents` and one argument work out each of its results only once."""
    name = function.__name__

    @wraps(function)
    def remembered(contents: C, key: K) -> T:
        known: dict[K, T] = contents.known[name]
        if key not in known:
            known[key] = function(contents, key)
        return known[key]

    return remembered


class Contents:
    def __init__(self, store: Store, view: View, audience: Audience | None, actor: Actor) -> None:
        self.store, self.view, self.audience, self.actor = store, view, audience, actor
        self.config, is_stale = store.config(view)
        if is_stale:
            raise StaleView
        self.access = Access(self.config, audience) if audience else HostAccess(self.config)
        self.settings = self.config.settings.of_agent(audience.agent if audience else None)
        self.shown = self.access.shown
        self.ledger = Ledger()
        self.events: list[Event] = []
        self._files: dict[str, File | None] = {}
        #: What each method that is marked `once_per_call` has returned, by its argument.
        self.known: defaultdict[str, dict[Any, Any]] = defaultdict(dict)

    @cached_property
    def now(self) -> datetime:
        """The time of this call, in the workspace's time zone."""
        return self.store.now(self.config)

    @cached_property
    def code_page(self) -> str | None:
        """The code page in which to read the user's files that are not Unicode."""
        name = self.config.settings.workspace.encoding
        return code_page_named(name) if name else None

    @property
    def own(self) -> Space:
        """The audience's own space. The host has none."""
        assert self.access.own is not None
        return self.access.own

    def spaces(self) -> list[Space]:
        """Return the spaces in which the caller may read something. `readable` gives the files."""
        access = self.access
        if not isinstance(access, Access):
            return all_spaces(self.view)
        if access.home:
            return access.spaces()
        every = dict.fromkeys([*access.spaces(), *all_spaces(self.view)])
        return [s for s in every if s == ROOT or access.best_right(s)]

    def settings_for(self, space: Space) -> Settings:
        """Return the caller's settings. For the host, return those of the space's agent."""
        return self.settings if self.audience else self.config.settings.of_space(space)

    def is_erased(self, space: Space) -> bool:
        """Return whether the space has gone, so that slow work does not bring it back."""
        return not self.children(space.root) and not self.children(space.data())

    def spaces_read(self) -> set[Space]:
        """Return the spaces that this call has looked at so far."""
        opened = (locate(path)[0] for path in self._files)
        return {*self.known["stats"], *self.known["history"], *opened}

    def resolve(self, path: object, right: Right = READ) -> str:
        """Return the layout path for a caller's path, after checking the caller's right to it."""
        named = checked_path(path)
        found = self.access.in_layout(named)
        if self.audience is None:
            locate(found)
        self.require(found, right, named)
        return self.actual(found)

    def require(self, path: str, right: Right, named: str | None = None) -> None:
        """Raise `NotAllowedError` unless the caller has this right to a layout path."""
        has, named = self.access.right(path), named or self.shown(path)
        if has and self.kind(path) == "conversation" and (self.audience or right > READ):
            problem = "conversations are kept by the library. Use recall to search them"
        elif has >= right:
            return
        else:
            problem = "it can be read here, but not changed" if has else "it is not this audience's"
        raise NotAllowedError(f"{named} is not allowed: {problem}.", path)

    def permits(self, action: str) -> bool:
        """Return False if the caller is an agent whose setting `deny` has this action."""
        return not (self.actor.is_agent and action in self.settings.deny)

    def allow(self, action: str) -> None:
        if not self.permits(action):
            raise NotAllowedError(f"This agent's policy denies {action}. Tell the person instead.")

    def refuse_agents(self, what: str) -> None:
        if self.actor.is_agent:
            raise NotAllowedError(f"An agent cannot {what}. Ask a person to.")

    def actual(self, path: str) -> str:
        """Return the path of the existing file that differs from this one only in case.

        For example, `memory/Acme.md` gives `memory/acme.md` if that exists. This way a workspace
        behaves alike on Linux, and on disks that ignore case.
        """
        space, name = locate(path)
        found = ""
        for part in name.split("/"):
            names = self.children(space.path(found).rstrip("/"))
            if part not in names and part + "/" not in names:
                alike = containing(names, part)
                same = [n.rstrip("/") for n in alike if folded(n.rstrip("/")) == folded(part)]
                own = spelled(found + part)[len(found) :] if space.kind != "wiki" else part
                part = min(same, default=normalized("NFC", own))  # A Mac will list it so.
            found += part + "/"
        return space.path(found[:-1])

    def disregard_twin(self, path: str) -> None:
        """Treat a path from the journal as missing if only another spelling of it exists.

        A disk that ignores case would otherwise open that other file. A caller's path does not need
        this, since `resolve` gives it the spelling that is on the disk.
        """
        with suppress(UnreadableError):
            if (twin := self.actual(path)) != path and self.view.stat(twin):
                self._files[path] = None

    def briefing(self, space: Space) -> str:
        return self.actual(space.path(self.config.settings.main_file(space)))

    @once_per_call
    def kind(self, path: str) -> FileKind:
        return self.access.kind(*locate(path))

    @once_per_call
    def children(self, folder: str) -> Collection[str]:
        return self.view.children(folder)

    def listing(self, space: Space) -> Mapping[str, Stat]:
        """Return `stats`, and note that the names may reach the caller. See `Disclosure.settle`."""
        self.ledger.listed.add(space)
        return self.stats(space)

    @once_per_call
    def stats(self, space: Space) -> Mapping[str, Stat]:
        """Return all files of a space by name, except transcripts. Access is not checked."""
        if space == ROOT:
            skip = [name[:-1] for name in self.children("") if name.endswith("/")]
        elif space.is_memory:
            skip = ["conversations"]  # The feed tells which transcripts have changed.
        else:
            # Each folder under a person's `agents` is a space of its own.
            skip = ["agents"] if space.kind == "person" else []
        return self.view.list(space.root, skip)

    def derived(self, space: Space, key: Hashable, update: Callable[[T | None, set[str]], T]) -> T:
        """Return a value that is worked out from a space's files and kept from call to call.

        `update` gets the last value, or None, and the names of the files that were added, changed
        or removed since then. So a call pays only for what changed, however many files there are.
        `update` must not alter the last value, because other threads may be using it.
        """
        listing, cache = self.stats(space), self.store.cache
        key = (key, space, self.config.settings.main_file(space))  # That decides the kinds of file.
        seen, last = cache.get(key) or ({}, None)
        value = update(last, changed_between(seen, listing))
        if seen is not listing or value is not last:
            cache.put(key, (listing, value), min(250 * len(listing), _MAX_DERIVED_WEIGHT))
        return value

    @once_per_call
    def kinds(self, space: Space) -> Mapping[str, FileKind]:
        """Return the kind of each file of `stats`, leaving out hidden files."""
        listing, main_file = self.stats(space), self.config.settings.main_file(space)

        def update(last: dict[str, FileKind] | None, changed: set[str]) -> dict[str, FileKind]:
            last = last or {}
            moved = [name for name in changed if (name in listing) != (name in last)]
            found = last.copy() if moved else last
            for name in moved:
                if not found.pop(name, None) and not is_hidden(name):
                    found[name] = kind_of(space, name, main_file)
            return found

        return self.derived(space, "kinds", update)

    def problems(self, space: Space) -> Mapping[str, str]:
        """Return the files and folders of `stats` that cannot be read, each with the reason."""
        listing = self.stats(space)

        def update(last: Mapping[str, str] | None, changed: set[str]) -> Mapping[str, str]:
            stats = ((name, listing.get(name)) for name in sorted(changed.union(last or ())))
            return {name: stat.problem for name, stat in stats if stat and stat.problem}

        return self.derived(space, "problems", update)

    def closed_folders(self, space: Space) -> dict[str, str]:
        """Return the folders of topics and logs that cannot be listed, each with a message."""
        return {
            space.path(name): f"Cannot read {self.shown(space.path(name))}: {problem}."
            for name, problem in self.problems(space).items()
            if "." not in name and folded(name).partition("/")[0] == "memory"
        }

    def readable(self, space: Space) -> Mapping[str, Stat]:
        """Return the files of `listing` that the caller may read, including dot files."""
        access = self.access
        if access.reads_all(space):
            return self.listing(space)
        if space.kind == "home" and not access.right_to(space, "topic"):
            soul = self.actual(space.path("SOUL.md"))  # This spares listing the whole home.
            found = self.view.stat(soul) if access.right(soul) else None
            return {space.name(soul): found} if found else {}
        return {n: stat for n, stat in self.listing(space).items() if access.right_in(space, n)}

    def stored(self, path: str) -> File | None:
        """Return the file as the backend has it. Raise `UnreadableError` if it is not text."""
        if path not in self._files:
            try:
                data = self.view.read(path, 0, MAX_FILE_BYTES + 1)
            except UnreadableError as error:
                # The cause may be a folder on the way, which the message then names instead.
                cause = str(error).partition(": ")[2]
                raise UnreadableError(f"Cannot read {self.shown(path)}: {cause}") from error
            is_huge = data is not None and len(data) > MAX_FILE_BYTES
            file = None if data is None or is_huge else File.of(data, self.code_page)
            if data is not None and file is None:
                cause = "it is over 4 MiB. Split it" if is_huge else "it is not text"
                raise UnreadableError(f"Cannot read {self.shown(path)}: {cause}.")
            self._files[path] = file
        return self._files[path]

    def file(self, path: str) -> File | None:
        """Return `stored`, and note that the text may reach the caller. See `Disclosure.settle`.

        In a draft, this returns the file with the draft's own edits.
        """
        if file := self.stored(path):
            self.ledger.opened.add(path)
        return file

    def exists(self, path: str) -> bool:
        return self.stored(path) is not None

    def text(self, path: str) -> str:
        """Return the text of `file`, which is empty if there is no such file."""
        file = self.file(path)
        return file.text if file else ""

    @once_per_call
    def history(self, space: Space) -> History:
        return History(self.view, space, self.store.cache, self.code_page)

    def earlier(self, path: str, version: str) -> File | None:
        """Return the file as it was at a version, or None if the journal no longer has that.

        The start of a version is enough to name it.
        """
        space, name = locate(path)
        history = self.history(space)
        head = history.heads.get(name)
        try:
            newest = self.stored(path)
        except UnreadableError:
            newest = None
        if newest and newest.version.startswith(version):
            return newest
        if head and (newest is None or newest.version != head.version):
            newest = rebuild(history, name, head.version, None)
            if newest and newest.version.startswith(version):
                return newest
        return rebuild(history, name, version, newest)

    @once_per_call
    def labels(self, space: Space) -> Labels:
        return Labels.load(self.view, space, self.store.cache)

    @once_per_call
    def sources(self, space: Space) -> Sources:
        return Sources.load(self.view, space, self.store.cache)

    @once_per_call
    def stored_retractions(self, space: Space) -> Retractions:
        return Retractions.load(self.view, space, self.store.cache)

    def retractions(self, space: Space) -> Retractions:
        """Return what is hidden in a space. A `Reading` adds what hand edits have just hidden."""
        return self.stored_retractions(space)

    @once_per_call
    def outside_keys(self, path: str) -> frozenset[str]:
        """Return the keys of a stored file's blocks that came from outside.

        This includes the blocks that have inherited a label through a hand edit which the journal
        has not seen yet, so that rewording a note in an editor does not make it trusted.
        """
        space, name = locate(path)
        labels = self.labels(space)
        if not labels.keys or not (file := self.stored(path)):
            return frozenset()
        keys, head = labels.keys_in(name), self.history(space).heads.get(name)
        if head and head.version == file.version:
            return keys
        old = self.earlier(path, head.version) if head else None
        edit = Edit(old.text if old else "", file.text, keys)
        return keys | inherited([edit, *self._vanished(space)], labels.keys, outside=False)[0]

    @once_per_call
    def _vanished(self, space: Space) -> list[Edit]:
        """Return the labelled files that were deleted or renamed by hand and not yet journaled."""
        heads = self.history(space).heads
        return [
            Edit(old.text, "", keys)
            for name in heads.keys() - self.stats(space).keys()
            if (keys := self.labels(space).keys_in(name))
            and (old := self.earlier(space.path(name), heads[name].version))
        ]

    def is_outside_name(self, path: str) -> bool:
        """Return whether a turn that had seen content from outside chose the file's name."""
        space, name = locate(path)
        if not name:  # It is the space's own folder.
            return False
        labels = self.labels(space)
        return bool(labels.data) and name_label(name) in labels.lines

    def is_outside_conversation(self, space: Space, stem: str) -> bool:
        return conversation_label(stem) in self.labels(space).lines

    @property
    def is_outside(self) -> bool:
        """Whether the caller is an agent whose turn or conversation has seen outside content."""
        actor = self.actor
        if not actor.is_agent or actor.outside or actor.conversation is None:
            return actor.outside
        return self.is_outside_conversation(self.own, conversation_name(actor.conversation))

    def audit(self, action: Action, *paths: str, **details: object) -> None:
        """Have this logged once the call has succeeded. Details must never hold text."""
        by_space: dict[Space, list[str]] = {}
        for path in paths:
            by_space.setdefault(self.access.own or space_of(path) or ROOT, []).append(path)
        for space, inside in (by_space or {self.access.own or ROOT: []}).items():
            self.events.append(Event(space, action, tuple(inside), details))
