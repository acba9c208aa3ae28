"""Keeping a git branch up to date with the journal.

Each change in the journal becomes one commit, with the change's author, time and reason. For each
space, a cursor says how far its journal has been committed. `CommitPlan` works out what is due
beyond the cursors, and `Branch.commit` writes it. Every text comes from the files or the journal as
they are at that moment, so text that has been purged never enters a commit.

The cursors and the options of `init` make up the `GitState`. It is kept in `.git/mindfile/`, where
no commit, backup or remote can hold or set it. One lock there guards both the state and the branch.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import attrs
from attrs.validators import instance_of, optional
from filelock import BaseFileLock, FileLock, Timeout

from .._core.history import replayed
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import BusyError, GitError, MindfileError, logger
from .._format.checks import read_json
from .._format.layout import Space, all_spaces, space_of
from .._format.records import FileRecord, Record
from .._text.quoting import one_line
from .._text.secrets import mask_secrets
from .repository import NewCommit, Repository, Tree, git_folder
from .tracked_paths import (
    TrackedPaths,
    decode_labels,
    encode_labels,
    is_barred,
    labels_of_files,
    names_by_space,
)

#: Every commit made here has a line that starts like this, and a person's commit has none.
TRAILER = "Mindfile-"
#: Marks a commit that no change accounts for. What it deletes was purged or erased.
UNRECORDED = f"{TRAILER}Kind: snapshot"

_MAX_ATTEMPTS = 10
_WAIT_SECONDS = 2
#: The file that a write leaves if it could not be committed, so that the next looks at every space.
_BEHIND = "behind"

#: The files that one commit changes, each with its new bytes, or None if it is deleted.
Files = dict[str, bytes | None]


class JournalPosition(NamedTuple):
    """How far a space's journal goes: its last change, and its epoch in hex."""

    last_id: str = ""
    epoch: str = ""

    def is_rewrite_of(self, earlier: JournalPosition) -> bool:
        """Return whether the journal got here by a purge or an erasure, and not by growing."""
        return self.epoch != earlier.epoch or self.last_id < earlier.last_id


class Skipped(NamedTuple):
    """Why a file that git has was not written to the folder."""

    #: The blob that the folder and the branch last shared, to merge from later; "" for none.
    base: str
    reason: str


@attrs.define
class GitState:
    """What this machine remembers about its repository."""

    #: The branch here, and the remote's once that is known.
    branch: str = attrs.field(validator=instance_of(str))
    remote_branch: str | None = attrs.field(default=None, validator=optional(instance_of(str)))
    remote: str | None = attrs.field(default=None, validator=optional(instance_of(str)))
    include: list[str] = attrs.field(factory=list, validator=instance_of(list))
    auto_commit: bool = True
    #: How far each space's journal has been committed, by the space's key.
    cursors: dict[str, JournalPosition] = attrs.Factory(dict)
    #: Files in git that were not written to the folder, such as pictures. An ordinary commit
    #: must skip them, or it would record them as deleted.
    not_checked_out: dict[str, Skipped] = attrs.Factory(dict)
    #: Paths at which the index may be behind the branch.
    unstaged: list[str] = attrs.field(factory=list, validator=instance_of(list))
    #: The remote's commit at the last sync.
    synced: str | None = attrs.field(default=None, validator=optional(instance_of(str)))

    @property
    def tracked(self) -> TrackedPaths:
        return TrackedPaths(self.include)

    def differs_on_purpose(self, path: str) -> bool:
        """Return whether the branch's file at this path is not meant to equal the folder's."""
        return path in self.not_checked_out or self.tracked.withholds(path)


def own_folder(folder: Path) -> Path:
    return git_folder(folder) / "mindfile"


def state_file(folder: Path) -> Path:
    """Return where the state is kept. Git is on for as long as this file exists."""
    return own_folder(folder) / "state.json"


def is_on(folder: Path) -> bool:
    try:
        return state_file(folder).exists()
    except OSError:
        return False


def load(folder: Path) -> GitState:
    place = state_file(folder)
    try:
        state = read_json(place.read_bytes(), _decode)
    except (FileNotFoundError, NotADirectoryError):
        raise GitError(f"Git is not turned on in {folder}. Call ws.git.init() first.") from None
    if state is None:
        raise GitError(f"{place} is damaged. Delete it and call ws.git.init() again.")
    return state


def _decode(stored: Any) -> GitState:
    cursors = {key: JournalPosition(*at) for key, at in stored.pop("cursors", {}).items()}
    skipped = {path: Skipped(*why) for path, why in stored.pop("apart", {}).items()}
    return GitState(**stored, cursors=cursors, not_checked_out=skipped)


def _lock_of(folder: Path) -> BaseFileLock:
    """Return the folder's lock, whose `is_locked` tells whether this very thread holds it.

    That is so when a sync runs a hook, and the hook writes or calls `ws.git`.
    """
    return FileLock(own_folder(folder) / "lock", is_singleton=True)


def locked(folder: Path, timeout: float = 60) -> AbstractContextManager[object]:
    """Lock the branch and its state. The lock guards no note, and no network call holds it."""
    lock = _lock_of(folder)
    if lock.is_locked:
        raise BusyError("A hook cannot use ws.git during a sync. Call it once the sync has ended.")
    try:
        return lock.acquire(timeout, poll_interval=0.005)
    except Timeout:
        raise BusyError(f"Another process is committing in {folder}. Try again.") from None


class Branch:
    """The branch and its state. Whoever changes either must hold the lock: see `locked`."""

    def __init__(self, scope: Scope, repository: Repository, state: GitState | None = None) -> None:
        """Without a `state`, load the saved one. That raises GitError if git is off."""
        self.scope, self.repository = scope, repository
        self.state = state or load(repository.folder)

    @contextmanager
    def locked(self, timeout: float = 60) -> Iterator[GitState]:
        """Take the lock, and load the state again, since others may have committed meanwhile."""
        with locked(self.repository.folder, timeout):
            self.state = load(self.repository.folder)
            yield self.state

    def tip(self) -> str | None:
        return self.repository.tip(self.state.branch)

    def save(self) -> None:
        place, fields = state_file(self.repository.folder), attrs.asdict(self.state, recurse=False)
        fields["apart"] = fields.pop("not_checked_out")
        with open(f"{place}.new", "w", encoding="ascii") as file:
            file.write(json.dumps(fields))
            file.flush()
            os.fsync(file.fileno())
        os.replace(f"{place}.new", place)

    def commit(self, spaces: Collection[Space] | None = None) -> list[str]:
        """Commit what is due in these spaces, or in all of them. Return the new commits."""
        state = self.state
        for _ in range(_MAX_ATTEMPTS):
            tip = self.tip()
            plan = self.scope.read(partial(CommitPlan, self, self.repository.tree(tip), spaces))
            plan.leave_out()
            commits = plan.commits()
            if len(commits) > 0 and self.scope.read(plan.is_overtaken):
                continue
            made = self.repository.write(commits, [tip] if tip else []) if commits else []
            if made:
                self.advance(tip, made[-1])
            state.cursors |= {space.key: cursor for space, cursor in plan.cursors.items()}
            state.cursors = {key: cursor for key, cursor in state.cursors.items() if any(cursor)}
            if state.unstaged:
                self._stage(made[-1] if made else tip)
            self.save()
            return made
        raise BusyError("The journal keeps being rewritten, so nothing was committed. Try again.")

    def commit_all(self) -> list[str]:
        """Take the lock, journal the hand edits, and commit all that is due."""
        with self.locked():
            self.scope.notice_hand_edits()
            return self.commit()

    def advance(self, old: str | None, new: str) -> None:
        """Move the branch. Git's index follows in the next `commit`, even after a crash."""
        changed = dict(self.repository.tree(old).items() ^ self.repository.tree(new).items())
        self.state.unstaged = sorted({*changed, *self.state.unstaged})
        self.save()
        self.repository.move(self.state.branch, old, new)

    def is_due(self, spaces: Collection[Space]) -> bool:
        """Return whether the journal of one of these spaces has gone beyond its cursor."""
        included = list(filter(self.state.tracked.has_space, spaces))
        known = [self.state.cursors.get(space.key, JournalPosition()) for space in included]
        return self.scope.read(lambda r: [cursor_of(r, space) for space in included]) != known

    def _stage(self, tip: str | None) -> None:
        state, tree = self.state, self.repository.tree(tip)
        entries = {path: tree.get(path) for path in state.unstaged}
        # Git is told to overlook these, or a person's `git add -A` would commit the difference.
        unwatched = list(filter(state.differs_on_purpose, entries.keys() & tree.keys()))
        try:
            self.repository.stage(entries, unwatched)
        except GitError as error:  # Most likely another git has the index. The next commit retries.
            logger().warning("Git's index is behind its branch: %s", error)
        else:
            state.unstaged = []


def follow(scope: Scope, folder: Path, spaces: Collection[Space]) -> None:
    """Commit after a write to these spaces. It never raises, since the write has succeeded."""
    try:
        if not is_on(folder) or _lock_of(folder).is_locked:
            return
        branch = Branch(scope, Repository(folder))
        if not branch.state.auto_commit or not branch.is_due(spaces):
            return
        with branch.locked(_WAIT_SECONDS):
            marker = own_folder(folder) / _BEHIND
            if marker.exists():
                marker.unlink()
                branch.commit()
            elif branch.is_due(spaces):  # The lock's last holder may have committed it.
                branch.commit(spaces)
    except Exception as error:
        with suppress(OSError):
            (own_folder(folder) / _BEHIND).touch()
        logger().warning(
            "A change is saved, but not committed to git yet: %s",
            error,
            exc_info=not isinstance(error, MindfileError),
        )


def cursor_of(reading: Reading, space: Space) -> JournalPosition:
    history = reading.history(space)
    return JournalPosition(history.last_id, history.epoch.hex())


class CommitPlan:
    """The commits that are due on top of `tree`, from the journals of `spaces`.

    If `spaces` is None, it looks at all spaces, and also compares every file with the tree's.
    """

    def __init__(
        self, branch: Branch, tree: Tree, spaces: Collection[Space] | None, reading: Reading
    ) -> None:
        #: Differences that no change accounts for, such as a purge. They are committed first.
        self.unrecorded: Files = {}
        #: Where each space's cursor will stand once the commits are made.
        self.cursors: dict[Space, JournalPosition] = {}
        self._changes: dict[str, tuple[Record, Files]] = {}
        self._labels: dict[Space, frozenset[str]] = {}
        self._repository, self._state, self._tree = branch.repository, branch.state, tree
        self._reading, self._now, self._is_whole = reading, reading.now, spaces is None
        self._tracked = branch.state.tracked
        if spaces is None:  # A remote's paths may name folders that no disk can hold.
            has = self._tracked.has
            known = (s for s, names in self._in_tree.items() if any(map(has, map(s.path, names))))
            spaces = {*all_spaces(reading.view), *known}
        for space in filter(self._tracked.has_space, spaces):
            self._add_space(space)

    def batches(self) -> list[Files]:
        """Return the files of each commit, oldest first."""
        return [self.unrecorded, *(self._changes[id_][1] for id_ in sorted(self._changes))]

    def leave_out(self) -> dict[str, str]:
        """Take out the new files that must not go into git, and return each with the reason."""
        new = {path for files in self.batches() for path in files if path not in self._tree}
        reasons = self._repository.left_out(new)
        for other in self._state.not_checked_out.keys() & self._tree.keys():
            blocked = (p for p in new if p.startswith(other + "/") or other.startswith(p + "/"))
            reasons |= dict.fromkeys(blocked, f"The remote has {other!r} in its way.")
        for files in self.batches():
            for path in reasons.keys() & files.keys():
                del files[path]
        return reasons

    def commits(self) -> list[NewCommit]:
        """Return the commits. The first also drops private files that plain git has committed."""
        first, last = self.unrecorded, Files()
        if self._is_whole:
            first |= dict.fromkeys(filter(is_barred, self._tree.keys() - first.keys()))
        self._add_labels([*self.batches(), last])
        changes, now = (self._changes[id_] for id_ in sorted(self._changes)), self._now
        commits = [
            NewCommit(now, f"Record the files as they are\n\n{UNRECORDED}\n", first),
            *(_commit_of(record, files) for record, files in changes),
            NewCommit(now, f"Label what is from outside\n\n{TRAILER}Kind: labels\n", last),
        ]
        return [one for one in commits if one.files]

    def is_overtaken(self, reading: Reading) -> bool:
        """Return whether a purge or an erasure has rewritten a journal since the plan was made."""
        return any(cursor_of(reading, s).is_rewrite_of(then) for s, then in self.cursors.items())

    @cached_property
    def _in_tree(self) -> Mapping[Space, set[str]]:
        return names_by_space(self._tree)

    def _add_space(self, space: Space) -> None:
        history = self._reading.history(space)
        self.cursors[space] = now = cursor_of(self._reading, space)
        hidden = self._reading.stored_retractions(space).hidden_in_files
        self._labels[space] = self._reading.labels(space).lines | hidden
        committed = self._state.cursors.get(space.key, JournalPosition())
        due: dict[str, list[tuple[Record, FileRecord]]] = {}
        for record in takewhile(lambda it: it.id > committed.last_id, history.newest_first()):
            for file in () if record.base else record.files:
                due.setdefault(file.name, []).append((record, file))
        names = set(due)
        if self._is_whole or not committed.last_id or now.is_rewrite_of(committed):
            names.update(history.heads, self._in_tree.get(space, ()))
        for name in sorted(names):
            path, head = space.path(name), history.heads.get(name)
            if path not in self._state.not_checked_out and self._tracked.has(path):
                self._add_file(path, head.version if head else None, due.get(name, []))

    def _add_file(self, path: str, head: str | None, due: list[tuple[Record, FileRecord]]) -> None:
        """Add a file's versions to the commits of its changes. `head` is its latest version."""
        entry, cache = self._tree.get(path), self._reading.store.cache
        if not due and head and entry and cache.get(("git", head)) == entry.id:
            return
        if not due and not head:
            # A file that is unreadable, or is not text, is missing from the journal but not gone.
            if entry and entry.is_file and not self._reading.view.stat(path):
                self.unrecorded[path] = None
            return
        if not (versions := list(self._versions(path, head, due))[::-1]):
            return
        ids = [None if data is None else self._repository.entry(data).id for _, data in versions]
        if head and ids[-1]:
            cache.put(("git", head), ids[-1], 0)
        committed, start = entry.id if entry else None, 0
        if committed not in ids:
            self.unrecorded[path] = versions[0][1]
        elif committed != ids[0]:  # A sync, or a person, has committed some of the changes already.
            start = max(at for at, id_ in enumerate(ids) if id_ == committed)
        for at in range(start + 1, len(versions)):
            record, data = versions[at]
            if record and ids[at] != ids[at - 1]:
                self._changes.setdefault(record.id, (record, {}))[1][path] = data

    def _versions(
        self, path: str, head: str | None, due: list[tuple[Record, FileRecord]]
    ) -> Iterator[tuple[Record | None, bytes | None]]:
        """Yield the file's bytes after each change, newest first, as far as the journal leads.

        The last is the version that the changes start from, and comes without a change.
        """
        file = self._reading.earlier(path, head) if head else None
        if head and not file:
            return
        for record, change in due:
            if change.after != (file.version if file else None):
                break
            yield record, file.data if file else None
            # One step at a time: rebuilding each version from the newest would take quadratic time.
            file = replayed(file, change, backwards=True)
            if change.before and not file:
                file = self._reading.earlier(path, change.before)
                if not file:
                    return
        yield None, file.data if file else None

    def _add_labels(self, batches: list[Files]) -> None:
        """Put a space's labels into the first commit that touches it, so no note lacks them."""
        tree = self._tree
        spaces = [s for s, lines in self._labels.items() if any(lines) or s.data("labels") in tree]
        if not spaces:
            return
        exists = dict.fromkeys(tree, True)
        for files in batches:
            exists |= {path: data is not None for path, data in files.items()}
        # All paths count, since a note can be labelled without a change to its file.
        ever = names_by_space(exists)
        entries = {space: tree.get(space.data("labels")) for space in spaces}
        stored = self._repository.blobs(it.id for it in entries.values() if it and it.is_file)
        for space, entry in entries.items():
            touching = [files for files in batches if space in map(space_of, files)]
            known = decode_labels(stored.get(entry.id) if entry else None)
            if not any(exists[space.path(name)] for name in ever.get(space, ())):
                # Its last file is gone. The labels go too, as their path names the space's owner.
                if entry:
                    (touching or batches)[-1][space.data("labels")] = None
            elif new := labels_of_files(self._labels[space], ever[space]) - known:
                files = touching[0] if touching else batches[-1]
                files[space.data("labels")] = encode_labels(known | new)


def _commit_of(record: Record, files: Files) -> NewCommit:
    """Return a change's commit. Its subject is the reason, which must not pass for a trailer."""
    subject = mask_secrets(one_line(record.reason)) or "change"
    if subject.startswith(TRAILER):
        subject = f'"{subject}"'
    details = {"Change": record.id, "Turn": record.turn, "Undoes": record.undoes}
    lines = (f"{TRAILER}{key}: {one_line(value)}\n" for key, value in details.items() if value)
    return NewCommit(record.at, f"{subject}\n\n{''.join(lines)}", files, record.by)
