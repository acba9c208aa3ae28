"""`ws.git`."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .._core.hand_edits import changed_names
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import GitError, InvalidInputError, UnreadableError
from .._format.checks import MAX_NAME_BYTES, checked_list, checked_text
from . import commits
from .command import without_credentials
from .commit_plan import CommitPlan
from .remotes import Remote, checked_remote, url_of
from .repository import Repository
from .results import GitStatus, SyncResult
from .start import start
from .state import is_on, load, locked, turn_off
from .sync import Syncer
from .tracked_paths import OPTIONAL, TrackedPaths


class Git:
    """A folder's notes, wiki and labels as git commits, and their exchange with a remote."""

    def __init__(self, scope: Scope, folder: Path | None) -> None:
        self._scope = scope
        self._folder = folder

    @property
    def enabled(self) -> bool:
        """Whether `init` was called for this folder, by any process."""
        return self._folder is not None and is_on(self._folder)

    def init(
        self,
        remote: str | os.PathLike[str] | None = None,
        *,
        branch: str | None = None,
        include: Iterable[str] | None = None,
        auto_commit: bool | None = None,
    ) -> GitStatus:
        """Turn git on for the folder, for every process, and commit what is there.

        `remote` is a URL, a folder or the name of one of the repository's remotes, and `branch`
        is the remote's. `include` adds any of "digests", "channels" and "people". With
        `auto_commit=False`, changes get their commits at `commit` or `sync` and not as they are
        written. It uses no network, and a second call changes only what it is given.
        """
        address = None if remote is None else checked_remote(remote)
        if branch is not None:
            checked_text(branch, "The branch", MAX_NAME_BYTES)
        extra = None if include is None else sorted({*map(str, checked_list(include, "include"))})
        if not set(extra or ()) <= OPTIONAL.keys():
            raise InvalidInputError(f"include takes any of {', '.join(OPTIONAL)}, not {extra}.")
        if not isinstance(auto_commit, bool | None):
            raise InvalidInputError(f"auto_commit must be True or False, not {auto_commit!r:.40}.")
        with self._repository() as repository:
            start(self._scope, repository, address, branch, extra, auto_commit)
        return self.status()

    def disable(self) -> None:
        """Make no more commits. The repository and its history stay."""
        with self._repository() as repository:
            if self.enabled:
                with locked(repository.folder):
                    turn_off(repository.folder)

    def commit(self) -> list[str]:
        """Commit each change that has no commit yet, hand edits too. Returns the commits' ids."""
        with self._repository() as repository:
            made = self._commit(repository)
            _pack(repository)
            return made

    def sync(self, *, timeout: float = 120) -> SyncResult:
        """Commit, take in what the remote has, and give it what it lacks.

        `timeout` is the seconds that each call to the remote may take. If the remote cannot be
        reached, it raises GitError, and all is kept for the next sync.
        """
        if type(timeout) not in (int, float) or not 0 < timeout < math.inf:
            raise InvalidInputError(f"timeout must be a number of seconds, not {timeout!r:.40}.")
        with self._repository() as repository:
            self._commit(repository)
            name = load(repository.folder).remote
            if name is None:
                raise GitError("There is no remote to sync with. Call ws.git.init(remote).")
            result = Syncer(self._scope, repository, Remote(repository, name, timeout)).run()
            _pack(repository)
            return result

    def status(self) -> GitStatus:
        """What is set, and what is still to be committed or pushed. It changes nothing."""
        with self._repository(writing=False) as repository:
            state = load(repository.folder)
            tip, selection = repository.tip(state.branch), TrackedPaths(state.include)
            tree = repository.tree(tip)
            plan, (edited, unusable) = self._scope.read(
                lambda r: (CommitPlan(r, repository, state, tree, None), _unjournaled(r, selection))
            )
            plan.unrecorded |= dict.fromkeys(edited - state.not_checked_out.keys())
            skipped = dict.fromkeys(unusable, "It is not text, is over 4 MiB or cannot be read.")
            skipped |= commits.leave_out(repository, state, plan, tree)
            skipped |= {
                path: why for path, (_, why) in state.not_checked_out.items() if selection.has(path)
            }
            url = url_of(repository, state.remote) if state.remote else ""
            return GitStatus(
                remote=without_credentials(url, url) or None,
                branch=state.remote_branch or state.branch,
                include=tuple(state.include),
                auto_commit=state.auto_commit,
                uncommitted=tuple(sorted({path for files in plan.batches() for path in files})),
                ahead=repository.count(tip, state.synced),
                skipped=dict(sorted(skipped.items())),
            )

    def _commit(self, repository: Repository) -> list[str]:
        load(repository.folder)  # it says so if git is off
        with locked(repository.folder):
            self._scope.notice_hand_edits()
            return commits.commit(self._scope, repository, load(repository.folder))

    @contextmanager
    def _repository(self, *, writing: bool = True) -> Iterator[Repository]:
        store = self._scope.store
        if writing:
            store.check_writable()
        else:
            store.check_open()
        if self._folder is None:
            raise GitError("Git needs a workspace in a folder. Migrate this one to a folder first.")
        try:
            yield Repository(self._folder)
        except OSError as error:
            raise GitError(f"Cannot keep git's files: {error}. Mend that and try again.") from error


def _unjournaled(reading: Reading, selection: TrackedPaths) -> tuple[set[str], set[str]]:
    """The paths that were edited by hand, and those that the journal cannot keep."""
    edited, unusable = set[str](), set[str]()
    for space in filter(selection.has_space, reading.spaces()):
        changed = changed_names(reading, space)
        edited.update(filter(selection.has, map(space.path, changed)))
        try:
            unknown = reading.listing(space).keys() - {*reading.history(space).heads, *changed}
        except UnreadableError:
            unusable.add(space.root)
        else:
            unusable.update(filter(selection.has, map(space.path, unknown)))
    return edited, unusable


def _pack(repository: Repository) -> None:
    """Plumbing never packs its objects, as `git commit` does now and then."""
    repository.run("-c", "gc.autoDetach=false", "gc", "--auto", "--quiet", fine=[1, 128, 255])
