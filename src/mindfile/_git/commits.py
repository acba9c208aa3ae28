"""Bringing the branch up to date with the journal. The caller holds the repository's lock."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from .._core.history import replayed
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import BusyError, GitError, MindfileError
from .._format.layout import Space, all_spaces, space_of
from .._format.records import FileRecord, Record
from .._text.quoting import one_line
from .._text.secrets import mask_secrets
from .repository import NewCommit, Repository, Tree
from .state import JournalPosition, State, is_held, is_on, load, locked, own_folder, save
from .tracked_paths import (
    TrackedPaths,
    decode_labels,
    encode_labels,
    is_barred,
    labelled_space,
    labels_of_files,
    names_by_space,
)

Files = dict[str, bytes | None]


class _FileState(NamedTuple):
    #: The change that made it; None for the one that the changes start from.
    record: Record | None
    data: bytes | None


def cursor_of(reading: Reading, space: Space) -> JournalPosition:
    history = reading.history(space)
    return JournalPosition(history.last_id, history.epoch.hex())


class CommitPlan:
    """The commits that are due in `spaces`.

    With None it looks at all spaces, and also compares every file with the branch's.
    """

    def __init__(
        self,
        reading: Reading,
        repository: Repository,
        state: State,
        tree: Tree,
        spaces: Collection[Space] | None,
    ) -> None:
        #: Differences that no change accounts for, such as a purge. They are committed first.
        self.unrecorded: Files = {}
        self.changes: dict[str, tuple[Record, Files]] = {}
        self.cursors: dict[Space, JournalPosition] = {}
        self.labels: dict[Space, frozenset[str]] = {}
        self._reading, self._repository, self._state, self._tree = reading, repository, state, tree
        self._selection = TrackedPaths(state.include)
        whole = spaces is None
        if spaces is None:  # a remote's paths may name folders that no disk can hold
            has = self._selection.has
            known = (s for s, names in self._in_tree.items() if any(map(has, map(s.path, names))))
            spaces = {*all_spaces(reading.view), *known}
        for space in filter(self._selection.has_space, spaces):
            self._add_space(space, whole=whole)

    def batches(self) -> list[Files]:
        return [self.unrecorded, *(files for _, files in self.changes.values())]

    @cached_property
    def _in_tree(self) -> Mapping[Space, set[str]]:
        return names_by_space(self._tree)

    def _add_space(self, space: Space, *, whole: bool) -> None:
        history = self._reading.history(space)
        self.cursors[space] = now = cursor_of(self._reading, space)
        hidden = self._reading.stored_retractions(space).hidden_in_files
        self.labels[space] = self._reading.labels(space).lines | hidden
        last_id, epoch = self._state.cursors.get(space.key) or ("", now.epoch)
        is_rewritten = epoch != now.epoch or last_id > now.last_id
        due: dict[str, list[tuple[Record, FileRecord]]] = {}
        for record in takewhile(lambda it: it.id > last_id, history.newest_first()):
            for file in () if record.base else record.files:
                due.setdefault(file.name, []).append((record, file))
        names = set(due)
        if whole or is_rewritten or not last_id:
            names.update(history.heads, self._in_tree.get(space, ()))
        for name in sorted(names):
            path, head = space.path(name), history.heads.get(name)
            if path not in self._state.not_checked_out and self._selection.has(path):
                self._add_file(path, head.version if head else None, due.get(name, []))

    def _add_file(self, path: str, head: str | None, due: list[tuple[Record, FileRecord]]) -> None:
        entry, cache = self._tree.get(path), self._reading.store.cache
        if not due and head and entry and cache.get(("git", head)) == entry.id:
            return
        if not due and not head and not (entry and entry.is_file and self._is_gone(path)):
            return
        versions = list(self._versions(path, head, due))[::-1]
        ids = [None if it.data is None else self._repository.entry(it.data).id for it in versions]
        if not versions:
            return
        if head and ids[-1]:
            cache.put(("git", head), ids[-1], 0)
        committed = entry.id if entry else None
        if committed not in ids:
            self.unrecorded[path], start = versions[0].data, 0
        elif committed == ids[0]:
            start = 0
        else:  # a sync, or a person, has committed some of the changes already
            start = max(at for at, id_ in enumerate(ids) if id_ == committed)
        for at in range(start + 1, len(versions)):
            record, data = versions[at]
            if record and ids[at] != ids[at - 1]:
                self.changes.setdefault(record.id, (record, {}))[1][path] = data

    def _versions(
        self, path: str, head: str | None, due: list[tuple[Record, FileRecord]]
    ) -> Iterator[_FileState]:
        """Newest first, for as far back as the journal leads."""
        file = self._reading.earlier(path, head) if head else None
        if head and not file:
            return
        for record, change in due:
            if change.after != (file.version if file else None):
                break
            yield _FileState(record, file.data if file else None)
            # One step at a time: rebuilding each version from the newest would take quadratic time.
            file = replayed(file, change, backwards=True)
            if change.before and not file:
                file = self._reading.earlier(path, change.before)
                if not file:
                    return
        yield _FileState(None, file.data if file else None)

    def _is_gone(self, path: str) -> bool:
        """What cannot be read, or is not text, is missing from the journal but not deleted."""
        return self._reading.view.stat(path) is None


#: Every commit made here has a line that starts so, and a person's has none.
TRAILER = "Mindfile-"
#: Marks a commit that no change accounts for. What it deletes was purged or erased.
UNRECORDED = f"{TRAILER}Kind: snapshot"

_MAX_ATTEMPTS = 10
_WAIT_SECONDS = 2
#: Left by a write that could not be committed, so that the next one looks at every space.
_BEHIND = "behind"


def commit(
    scope: Scope, repository: Repository, state: State, spaces: Collection[Space] | None = None
) -> list[str]:
    """Commit what is due in these spaces, or in all. Returns the new commits."""
    for _ in range(_MAX_ATTEMPTS):
        tip = repository.tip(state.branch)
        tree = repository.tree(tip)
        plan, now = _planned(scope, repository, state, tree, spaces)
        commits = _commits(repository, plan, tree, now, whole=spaces is None)
        if commits and _was_rewritten(scope, plan):
            continue
        made = repository.write(commits, [tip] if tip else []) if commits else []
        if made:
            advance(repository, state, tip, made[-1])
        for space, cursor in plan.cursors.items():
            state.cursors[space.key] = cursor
        state.cursors = {key: cursor for key, cursor in state.cursors.items() if any(cursor)}
        _stage(repository, state, made[-1] if made else tip)
        save(repository.folder, state)
        return made
    raise BusyError("The journal keeps being rewritten, so nothing was committed. Try again.")


def advance(repository: Repository, state: State, old: str | None, new: str) -> None:
    """Move the branch. The index follows at the end of `commit`, even after a crash."""
    changed = dict(repository.tree(old).items() ^ repository.tree(new).items())
    state.unstaged = sorted({*changed, *state.unstaged})
    save(repository.folder, state)
    repository.move(state.branch, old, new)


def leave_out(repository: Repository, state: State, plan: CommitPlan, tree: Tree) -> dict[str, str]:
    """Take the new files that must not go in out of a plan, and say why."""
    new = {path for files in plan.batches() for path in files if path not in tree}
    reasons = repository.left_out(new)
    for other in (path for path in state.not_checked_out if path in tree):
        blocked = (p for p in new if p.startswith(other + "/") or other.startswith(p + "/"))
        reasons |= dict.fromkeys(blocked, f"The remote has {other!r} in its way.")
    for files in plan.batches():
        for path in reasons.keys() & files.keys():
            del files[path]
    return reasons


def _planned(
    scope: Scope,
    repository: Repository,
    state: State,
    tree: Tree,
    spaces: Collection[Space] | None,
) -> tuple[CommitPlan, datetime]:
    plan, now = scope.read(lambda r: (CommitPlan(r, repository, state, tree, spaces), r.now))
    leave_out(repository, state, plan, tree)
    return plan, now


def _was_rewritten(scope: Scope, plan: CommitPlan) -> bool:
    """Whether a purge or an erasure has overtaken the plan."""
    now = scope.read(lambda reading: {space: cursor_of(reading, space) for space in plan.cursors})
    return any(
        now[space].epoch != then.epoch or now[space].last_id < then.last_id
        for space, then in plan.cursors.items()
    )


def _commits(
    repository: Repository, plan: CommitPlan, tree: Tree, now: datetime, *, whole: bool
) -> list[NewCommit]:
    first: Files = {path: None for path in tree if is_barred(path)} if whole else {}
    first |= plan.unrecorded
    last: Files = {}
    changes = [plan.changes[id_] for id_ in sorted(plan.changes)]
    _add_labels(repository, plan, tree, [first, *(files for _, files in changes), last])
    commits = [
        NewCommit("mindfile", now, f"Record the files as they are\n\n{UNRECORDED}\n", first),
        *(NewCommit(record.by, record.at, _message(record), files) for record, files in changes),
        NewCommit("mindfile", now, f"Label what is from outside\n\n{TRAILER}Kind: labels\n", last),
    ]
    return [one for one in commits if one.files]


def _add_labels(repository: Repository, plan: CommitPlan, tree: Tree, batches: list[Files]) -> None:
    """Put a space's labels into the first commit that touches it, so no note is ever without."""
    spaces = [s for s, lines in plan.labels.items() if any(lines) or s.data("labels") in tree]
    if not spaces:
        return
    exists = dict.fromkeys(tree, True)
    for files in batches:
        exists |= {path: data is not None for path, data in files.items()}
    # Not only the due paths: a note can be labelled without a change to its file.
    ever = names_by_space(exists)
    entries = {space: tree.get(space.data("labels")) for space in spaces}
    stored = repository.blobs(entry.id for entry in entries.values() if entry and entry.is_file)
    for space, entry in entries.items():
        touching = [files for files in batches if any(space_of(path) == space for path in files)]
        known = decode_labels(stored.get(entry.id) if entry else None)
        if not any(exists[space.path(name)] for name in ever.get(space, ())):
            # Its last file is gone. The labels go too, as their path names the space's owner.
            if entry:
                (touching or batches)[-1][space.data("labels")] = None
        elif new := labels_of_files(plan.labels[space], ever[space]) - known:
            files = touching[0] if touching else batches[-1]
            files[space.data("labels")] = encode_labels(known | new)


def _message(record: Record) -> str:
    subject = mask_secrets(one_line(record.reason)) or "change"
    if subject.startswith(TRAILER):
        subject = f'"{subject}"'
    details: Mapping[str, str | None] = {
        "Change": record.id,
        "Turn": record.turn,
        "Undoes": record.undoes,
    }
    lines = (f"{TRAILER}{key}: {one_line(value)}\n" for key, value in details.items() if value)
    return f"{subject}\n\n{''.join(lines)}"


def _stage(repository: Repository, state: State, tip: str | None) -> None:
    if not state.unstaged:
        return
    tree = repository.tree(tip)
    entries = {path: tree.get(path) for path in state.unstaged}
    # Files that the branch and the folder differ in on purpose. Git is told to overlook them, or
    # a person's `git add -A` would commit the difference.
    withholds = TrackedPaths(state.include).withholds
    unwatched = [
        path
        for path in entries.keys() & tree.keys()
        if path in state.not_checked_out or labelled_space(path) or withholds(path)
    ]
    try:
        repository.stage(entries, unwatched)
    except GitError as error:  # most likely another git has the index; the next commit does it
        logging.getLogger("mindfile").warning("Git's index is behind its branch: %s", error)
    else:
        state.unstaged = []


def follow(scope: Scope, folder: Path, spaces: Collection[Space]) -> None:
    """Commit after a write. It never raises, since the write itself has succeeded."""
    if not is_on(folder) or is_held(folder):
        return
    try:
        state = load(folder)
        if not state.auto_commit or not _is_due(scope, state, spaces):
            return
        with locked(folder, _WAIT_SECONDS):
            state, marker = load(folder), own_folder(folder) / _BEHIND
            if marker.exists():
                marker.unlink()
                commit(scope, Repository(folder), state)
            elif _is_due(scope, state, spaces):  # the lock's last holder may have committed it
                commit(scope, Repository(folder), state, spaces)
    except Exception as error:
        with suppress(OSError):
            (own_folder(folder) / _BEHIND).touch()
        logging.getLogger("mindfile").warning(
            "A change is saved, but not committed to git yet: %s",
            error,
            exc_info=not isinstance(error, MindfileError),
        )


def _is_due(scope: Scope, state: State, spaces: Collection[Space]) -> bool:
    included = list(filter(TrackedPaths(state.include).has_space, spaces))
    known = [state.cursors.get(space.key, JournalPosition()) for space in included]
    return bool(included) and scope.read(lambda r: [cursor_of(r, s) for s in included]) != known
