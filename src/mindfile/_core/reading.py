"""The workspace as one call sees it.

Paths here are layout paths. A path from a caller goes through `resolve` first, which is where
access is checked; `shown` turns one back.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import TypeVar

from .._errors import NotAllowedError, NotFoundError, UnreadableError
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
from .._text.encoding import code_page_named
from .._text.names import containing, folded
from .._text.normal_forms import normalized
from ..storage import Stat, View
from ..storage._listing import changed_between
from .access import READ, Access, HostAccess, Right
from .audit import Action, Event
from .disclosure import Disclosure, Ledger
from .hand_edits import changed_names, hand_edits
from .history import History, rebuild
from .note_edits import follow
from .store import Store

T = TypeVar("T")

#: All that is derived from one very large space must fit in the cache, or each call starts afresh.
_MAX_DERIVED_WEIGHT = 2 * 1024 * 1024


class StaleView(Exception):
    """The settings changed how the backend reads, so the call starts again."""


class Reading:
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
        self._children: dict[str, Collection[str]] = {}
        self._listings: dict[Space, Mapping[str, Stat]] = {}
        self._kinds: dict[Space, Mapping[str, FileKind]] = {}
        self._histories: dict[Space, History] = {}
        self._labels: dict[Space, Labels] = {}
        self._retractions: dict[Space, Retractions] = {}
        self._stored_retractions: dict[Space, Retractions] = {}
        self._sources: dict[Space, Sources] = {}
        self._outside_keys: dict[str, frozenset[str]] = {}
        self._deletions: dict[Space, list[Edit]] = {}

    @cached_property
    def now(self) -> datetime:
        """In the workspace's time zone."""
        return self.store.now(self.config)

    @cached_property
    def code_page(self) -> str | None:
        """How to read the user's files that are not Unicode."""
        name = self.config.settings.workspace.encoding
        return code_page_named(name) if name else None

    @property
    def own(self) -> Space:
        """The audience's own space. The host has none."""
        assert self.access.own is not None
        return self.access.own

    @property
    def disclose(self) -> Disclosure:
        """The way for any text or name to reach the caller."""
        return Disclosure(self)

    def spaces(self) -> list[Space]:
        """The spaces in which something may be read. `readable` says what."""
        access = self.access
        if not isinstance(access, Access):
            return all_spaces(self.view)
        if access.home:
            return access.spaces()
        every = dict.fromkeys([*access.spaces(), *all_spaces(self.view)])
        return [s for s in every if s == ROOT or access.best_right(s)]

    def settings_for(self, space: Space) -> Settings:
        """The caller's settings, or for the host, those of the agent whose space this is."""
        return self.settings if self.audience else self.config.settings.of_space(space)

    def is_erased(self, space: Space) -> bool:
        """Work that ends after its space was erased must not bring the space back."""
        return not self.children(space.root) and not self.children(space.data())

    def spaces_read(self) -> set[Space]:
        return {*self._listings, *self._histories, *(locate(path)[0] for path in self._files)}

    def resolve(self, path: object, right: Right = READ) -> str:
        """The layout path of a caller's path, if the caller has that right to it."""
        named = checked_path(path)
        found = self.access.in_layout(named)
        if self.audience is None:
            locate(found)
        self.require(found, right, named)
        return self.actual(found)

    def require(self, path: str, right: Right, named: str | None = None) -> None:
        has, named = self.access.right(path), named or self.shown(path)
        if has and self.kind(path) == "conversation" and (self.audience or right > READ):
            problem = "conversations are kept by the library. Use recall to search them"
        elif has >= right:
            return
        else:
            problem = "it can be read here, but not changed" if has else "it is not this audience's"
        raise NotAllowedError(f"{named} is not allowed: {problem}.", path)

    def permits(self, action: str) -> bool:
        """False for an action that an agent's policy denies."""
        return not (self.actor.is_agent and action in self.settings.deny)

    def allow(self, action: str) -> None:
        if not self.permits(action):
            raise NotAllowedError(f"This agent's policy denies {action}. Tell the person instead.")

    def refuse_agents(self, what: str) -> None:
        if self.actor.is_agent:
            raise NotAllowedError(f"An agent cannot {what}. Ask a person to.")

    def actual(self, path: str) -> str:
        """The path of the file that a disk which ignores case would take this one for."""
        space, name = locate(path)
        found = ""
        for part in name.split("/"):
            names = self.children(space.path(found).rstrip("/"))
            if part not in names and part + "/" not in names:
                alike = containing(names, part)
                same = [n.rstrip("/") for n in alike if folded(n.rstrip("/")) == folded(part)]
                own = spelled(found + part)[len(found) :] if space.kind != "wiki" else part
                part = min(same, default=normalized("NFC", own))  # as a Mac will list it
            found += part + "/"
        return space.path(found[:-1])

    def disregard_twin(self, path: str) -> None:
        """Take a path from the journal for missing if only another spelling of it is there.

        A disk that ignores case would open that other file. A caller's path needs none of this,
        since `resolve` gives it the spelling that is on the disk.
        """
        with suppress(UnreadableError):
            if (twin := self.actual(path)) != path and self.view.stat(twin):
                self._files[path] = None

    def briefing(self, space: Space) -> str:
        return self.actual(space.path(self.config.settings.main_file(space)))

    def kind(self, path: str) -> FileKind:
        return self.access.kind(*locate(path))

    def children(self, folder: str) -> Collection[str]:
        if folder not in self._children:
            self._children[folder] = self.view.children(folder)
        return self._children[folder]

    def listing(self, space: Space) -> Mapping[str, Stat]:
        """Like `stats`, for names that may reach the caller. See `Disclosure.settle`."""
        self.ledger.listed.add(space)
        return self.stats(space)

    def stats(self, space: Space) -> Mapping[str, Stat]:
        """Every file of a space by its name there, but for transcripts. No access is checked."""
        if space not in self._listings:
            if space == ROOT:
                skip = [name[:-1] for name in self.children("") if name.endswith("/")]
            elif space.is_memory:
                skip = ["conversations"]  # transcripts are followed through the feed
            elif space.kind == "person":
                skip = ["agents"]  # each of those homes is a space of its own
            else:
                skip = []
            self._listings[space] = self.view.list(space.root, skip)
        return self._listings[space]

    def derived(self, space: Space, key: Hashable, update: Callable[[T | None, set[str]], T]) -> T:
        """Something that is worked out from a space's files, and kept from call to call.

        `update` gets the last value, or None, and the names of the files that were added, changed
        or removed since. It must not alter the last value, which other threads may hold.
        So a call pays for what changed, however many files there are.
        """
        listing, cache = self.stats(space), self.store.cache
        key = (key, space, self.config.settings.main_file(space))  # kinds of file depend on that
        seen, last = cache.get(key) or ({}, None)
        value = update(last, changed_between(seen, listing))
        if seen is not listing or value is not last:
            cache.put(key, (listing, value), min(250 * len(listing), _MAX_DERIVED_WEIGHT))
        return value

    def kinds(self, space: Space) -> Mapping[str, FileKind]:
        """What each file of `stats` is, but for hidden ones."""
        if space not in self._kinds:
            listing, main_file = self.stats(space), self.config.settings.main_file(space)

            def update(last: dict[str, FileKind] | None, changed: set[str]) -> dict[str, FileKind]:
                last = last or {}
                moved = [name for name in changed if (name in listing) != (name in last)]
                found = last.copy() if moved else last
                for name in moved:
                    if not found.pop(name, None) and not is_hidden(name):
                        found[name] = kind_of(space, name, main_file)
                return found

            self._kinds[space] = self.derived(space, "kinds", update)
        return self._kinds[space]

    def problems(self, space: Space) -> Mapping[str, str]:
        """Why each file or folder of `stats` that cannot be read cannot."""
        listing = self.stats(space)

        def update(last: Mapping[str, str] | None, changed: set[str]) -> Mapping[str, str]:
            stats = ((name, listing.get(name)) for name in sorted(changed.union(last or ())))
            return {name: stat.problem for name, stat in stats if stat and stat.problem}

        return self.derived(space, "problems", update)

    def closed_folders(self, space: Space) -> dict[str, str]:
        """The folders of topics and logs that `listing` could not look into, each with why."""
        return {
            space.path(name): f"Cannot read {self.shown(space.path(name))}: {problem}."
            for name, problem in self.problems(space).items()
            if "." not in name and folded(name).partition("/")[0] == "memory"
        }

    def readable(self, space: Space) -> Mapping[str, Stat]:
        """The files of `listing` that the caller may read, dot files included."""
        access = self.access
        if access.reads_all(space):
            return self.listing(space)
        if space.kind == "home" and not access.right_to(space, "topic"):
            soul = self.actual(space.path("SOUL.md"))  # spares a listing of the whole home
            found = self.view.stat(soul) if access.right(soul) else None
            return {space.name(soul): found} if found else {}
        return {n: stat for n, stat in self.listing(space).items() if access.right_in(space, n)}

    def stored(self, path: str) -> File | None:
        """The file as the backend has it. Raises UnreadableError for what is not text."""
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
        """Like `stored`; in a draft, with the draft's own writes. See `Disclosure.settle`."""
        if file := self.stored(path):
            self.ledger.opened.add(path)
        return file

    def exists(self, path: str) -> bool:
        return self.stored(path) is not None

    def text(self, path: str) -> str:
        """Empty for a missing file."""
        file = self.file(path)
        return file.text if file else ""

    def existing(self, path: str) -> File:
        if file := self.file(path):
            return file
        raise NotFoundError(f"{self.shown(path)} does not exist. {self.suggestion(path)}")

    def suggestion(self, path: str) -> str:
        from difflib import get_close_matches

        if not self.permits("list"):
            return "Check the path."
        space, name = locate(path)
        known = list(self.readable(space))
        ranked = get_close_matches(name, known, len(known) + 1, 0.8)
        close = [self.shown(one) for one in self.disclose.hints(map(space.path, ranked))[:3]]
        return f"Did you mean {' or '.join(close)}?" if close else "List the files to see which do."

    def history(self, space: Space) -> History:
        if space not in self._histories:
            self._histories[space] = History(self.view, space, self.store.cache, self.code_page)
        return self._histories[space]

    def earlier(self, path: str, version: str) -> File | None:
        """The file at a version, or a prefix of one; None if that is no longer known."""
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

    def labels(self, space: Space) -> Labels:
        if space not in self._labels:
            self._labels[space] = Labels.load(self.view, space, self.store.cache)
        return self._labels[space]

    def sources(self, space: Space) -> Sources:
        if space not in self._sources:
            self._sources[space] = Sources.load(self.view, space, self.store.cache)
        return self._sources[space]

    def stored_retractions(self, space: Space) -> Retractions:
        if space not in self._stored_retractions:
            self._stored_retractions[space] = Retractions.load(self.view, space, self.store.cache)
        return self._stored_retractions[space]

    def retractions(self, space: Space) -> Retractions:
        """Return those that are stored, and those of hand edits that are not journaled yet."""
        if space not in self._retractions:
            found = self.stored_retractions(space)
            names = changed_names(self, space) if self.sources(space).lines else ()
            if names and (found.fates or not self.history(space).heads.keys().isdisjoint(names)):
                added, removed, _ = follow(self, space, hand_edits(self, space, names))
                found = found.changed(space, added, removed)
            if space.project_folder and (names := changed_names(self, space.base)):
                edits = hand_edits(self, space.base, names)
                added, removed, _ = follow(self, space.base, edits, said_in=space)
                found = found.changed(space, added, removed)
            self._retractions[space] = found
        return self._retractions[space]

    def outside_keys(self, path: str) -> frozenset[str]:
        """The keys of the stored file's labelled blocks, through hand edits not yet journaled."""
        if path not in self._outside_keys:
            self._outside_keys[path] = self._find_outside_keys(path)
        return self._outside_keys[path]

    def _find_outside_keys(self, path: str) -> frozenset[str]:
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

    def _vanished(self, space: Space) -> list[Edit]:
        """The labelled files that were deleted or renamed by hand, and not yet journaled."""
        if space not in self._deletions:
            heads = self.history(space).heads
            self._deletions[space] = [
                Edit(old.text, "", keys)
                for name in heads.keys() - self.stats(space).keys()
                if (keys := self.labels(space).keys_in(name))
                and (old := self.earlier(space.path(name), heads[name].version))
            ]
        return self._deletions[space]

    def is_outside_name(self, path: str) -> bool:
        space, name = locate(path)
        if not name:  # the space's own folder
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
        """Log this once the call has succeeded. Details are ids, tags and counts, never text."""
        by_space: dict[Space, list[str]] = {}
        for path in paths:
            by_space.setdefault(self.access.own or space_of(path) or ROOT, []).append(path)
        for space, inside in (by_space or {self.access.own or ROOT: []}).items():
            self.events.append(Event(space, action, tuple(inside), details))
