"""Commit, fetch, merge and push, until the remote takes the push."""

from __future__ import annotations

import random
import time
from contextlib import suppress

from .._core.changes import Change
from .._core.scope import Scope
from .._errors import GitError
from .commits import commit
from .receive import Receiver, UncommittedWrite
from .remotes import Remote
from .repository import Repository
from .results import Clash, SyncResult
from .state import State, load, locked, save
from .tracked_paths import is_barred

_PUSH_ATTEMPTS = 12
_MERGE_RETRIES = 2


class Syncer:
    def __init__(self, scope: Scope, repository: Repository, remote: Remote) -> None:
        self._scope, self._repository, self._remote = scope, repository, remote
        self._folder = repository.folder
        self._changes: list[Change] = []
        self._clashes: list[Clash] = []
        self._skipped: dict[str, str] = {}

    def run(self) -> SyncResult:
        try:
            sent = self._exchange()
        except GitError as error:
            # The clashes are merged by now, so no later sync would report them.
            if self._clashes:
                paths = ", ".join(sorted({clash.path for clash in self._clashes}))
                raise GitError(f"{error} Before that, clashes were merged in {paths}.") from None
            raise
        return SyncResult(tuple(self._changes), sent, tuple(self._clashes), self._skipped)

    def _exchange(self) -> int:
        state = load(self._folder)
        branch = state.remote_branch or self._remote.main_branch(state.branch)
        refused_at: list[str | None] = []
        for attempt in range(_PUSH_ATTEMPTS):
            self._report("fetching", 0)
            theirs = self._remote.fetch(branch)
            self._check_continues(state.synced, theirs)
            self._report("merging", 1)
            ours = self._merge(branch, theirs)
            if ours is None or ours == theirs:
                self._report("synced", 3)
                return 0
            self._check_outgoing(ours, theirs)
            self._report("pushing", 2)
            answer = self._remote.push(ours, branch)
            if answer.ok:
                with locked(self._folder):
                    state = load(self._folder)
                    state.synced = ours
                    save(self._folder, state)
                self._report("synced", 3)
                return self._repository.count(ours, theirs)
            if "rejected]" not in answer.text or refused_at.count(theirs) > 1:
                break  # the cause is not another machine's push, so a retry would fail too
            refused_at.append(theirs)
            time.sleep(random.uniform(0, 0.05 * (attempt + 1)))
        raise self._remote.failure("push to", answer)

    def _merge(self, branch: str, theirs: str | None) -> str | None:
        with locked(self._folder):
            state = load(self._folder)
            state.remote_branch, state.synced = branch, theirs
            is_new = self._repository.base_of(self._repository.tip(state.branch), theirs) != theirs
            if theirs and (is_new or state.not_checked_out):
                arrived = self._receive(state, theirs)
                files = arrived.change.files if arrived.change else ()
                if arrived.skipped and any(file.version is None for file in files):
                    waiting = set(state.not_checked_out)
                    self._receive(state, theirs)  # a deletion may have freed a name
                    for path in waiting - state.not_checked_out.keys():
                        self._skipped.pop(path, None)
            commit(self._scope, self._repository, state)
            return self._repository.tip(state.branch)

    def _receive(self, state: State, theirs: str) -> Receiver:
        for attempt in range(_MERGE_RETRIES + 1):
            receiver = Receiver(self._scope, self._repository, state, theirs)
            with suppress(UncommittedWrite):
                receiver.run(commit_first=attempt < _MERGE_RETRIES)
                break
            self._scope.notice_hand_edits()
            commit(self._scope, self._repository, state)
        if receiver.change:
            self._changes.append(receiver.change)
        self._clashes += receiver.clashes
        self._skipped |= receiver.skipped
        return receiver

    def _check_continues(self, synced: str | None, theirs: str | None) -> None:
        """History may have been rewritten to be rid of something, which a push would restore."""
        if synced and self._repository.base_of(synced, theirs) != synced:
            raise GitError(
                f"The history at {self._remote} was rewritten or removed since the last sync, so "
                "nothing was synced. To drop the old history here too, delete the folder's .git. "
                "Then call ws.git.init(remote), which keeps the notes, and sync again."
            )

    def _check_outgoing(self, ours: str, theirs: str | None) -> None:
        added = self._repository.paths_changed(ours, theirs, deleted=False)
        if barred := sorted(filter(is_barred, added)):
            raise GitError(
                f"A commit made with plain git holds {barred[0]!r}, which must stay on this "
                "machine, so nothing was pushed. Take it out of the history, or delete the "
                "folder's .git and call ws.git.init(remote), which keeps the notes."
            )

    def _report(self, step: str, done: int) -> None:
        if self._scope.store.progress:
            self._scope.store.progress(f"git: {step}", done, 3)
