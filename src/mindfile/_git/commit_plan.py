"""From the journal to commits: one for each change that the branch does not have yet.

Every text comes from the files or the journal as they are now, so none that was purged.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from .._core.history import replayed
from .._core.reading import Reading
from .._format.layout import Space, all_spaces
from .._format.records import FileRecord, Record
from .incoming import names_by_space
from .repository import Repository, Tree
from .state import JournalPosition, State
from .tracked_paths import TrackedPaths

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
