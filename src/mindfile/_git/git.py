"""`ws.git`: turning git on and off, and the calls that commit, sync and report.

The methods here check their arguments and take the lock. `branch` makes the commits, `sync` talks
to the remote, and `receive` merges what it sends. `repository` is the only module that runs git.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs

from .._core.draft import Draft
from .._core.hand_edits import changed_names
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import GitError, InvalidInputError, UnreadableError
from .._format.checks import MAX_NAME_BYTES, checked_list, checked_text
from .._format.layout import locate
from .._format.stored import LIBRARY
from .._text.merge import without_markers
from .branch import (
    TRAILER,
    Branch,
    CommitPlan,
    GitState,
    Skipped,
    cursor_of,
    is_on,
    locked,
    own_folder,
    state_file,
)
from .repository import NewCommit, Repository, without_credentials
from .sync import Syncer, SyncResult, checked_remote, choose_remote
from .tracked_paths import NEVER, OPTIONAL, TrackedPaths

_DEFAULT_BRANCH = "main"
_BEGIN, _END = "# mindfile: begin", "# mindfile: end"
_BLOCK = re.compile(rf"(?ms)^{_BEGIN}\r?$.*?^{_END}\r?\n?")
#: With these, a person's merge with plain git also leaves no marker and converts no line end.
_ATTRIBUTES = [f"{files} -text merge=union" for files in ("*.md", "*.markdown", f"/{LIBRARY}/**")]


@attrs.frozen
class GitStatus:
    """Where the workspace stands, as far as is known without asking the remote."""

    #: The remote's address without any credential; None if there is no remote.
    remote: str | None
    #: The branch that is synced.
    branch: str
    #: What goes in besides notes, wiki and labels.
    include: tuple[str, ...]
    #: Whether each write is committed at once.
    auto_commit: bool
    #: The files whose changes are in no commit yet.
    uncommitted: tuple[str, ...]
    #: How many commits the remote did not have at the last sync.
    ahead: int
    #: Files that do not travel although their place does, each with the reason.
    skipped: Mapping[str, str]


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
            folder, current = repository.folder, _checked_out_branch(repository, branch)
            own_folder(folder).mkdir(exist_ok=True)
            self._scope.notice_hand_edits()
            with locked(folder):
                ours = Branch(self._scope, repository, None if self.enabled else GitState(current))
                state = ours.state
                had = state.tracked if self.enabled else None
                if address is not None or state.remote is None:
                    name = choose_remote(repository, address, current)
                    state.remote_branch = state.remote_branch if name == state.remote else None
                    state.remote, state.synced = name, None
                if branch not in (None, state.remote_branch) or current != state.branch:
                    state.branch, state.remote_branch, state.synced = current, branch, None
                state.include = state.include if extra is None else extra
                state.auto_commit = state.auto_commit if auto_commit is None else auto_commit
                _begin_tracking(ours, had)
        return self.status()

    def disable(self) -> None:
        """Make no more commits. The repository and its history stay."""
        with self._repository() as repository:
            if self.enabled:
                with locked(repository.folder):
                    state_file(repository.folder).unlink(missing_ok=True)

    def commit(self) -> list[str]:
        """Commit each change that has no commit yet, hand edits too. Returns the commits' ids."""
        with self._repository() as repository:
            made = Branch(self._scope, repository).commit_all()
            repository.pack()
            return made

    def sync(self, *, timeout: float = 120) -> SyncResult:
        """Commit, take in what the remote has, and give it what it lacks.

        `timeout` is the seconds that each call to the remote may take. If the remote cannot be
        reached, it raises GitError, and all is kept for the next sync.
        """
        if type(timeout) not in (int, float) or not 0 < timeout < math.inf:
            raise InvalidInputError(f"timeout must be a number of seconds, not {timeout!r:.40}.")
        with self._repository() as repository:
            branch = Branch(self._scope, repository)
            branch.commit_all()
            result = Syncer(branch, timeout).run()
            repository.pack()
            return result

    def status(self) -> GitStatus:
        """What is set, and what is still to be committed or pushed. It changes nothing."""
        with self._repository(writing=False) as repository:
            branch = Branch(self._scope, repository)
            state, tip = branch.state, branch.tip()
            tree = repository.tree(tip)
            plan, (edited, unusable) = self._scope.read(
                lambda r: (CommitPlan(branch, tree, None, r), _unjournaled(r, state.tracked))
            )
            plan.unrecorded |= dict.fromkeys(edited - state.not_checked_out.keys())
            skipped = dict.fromkeys(unusable, "It is not text, is over 4 MiB or cannot be read.")
            skipped |= plan.leave_out()
            for path in filter(state.tracked.has, state.not_checked_out):
                skipped[path] = state.not_checked_out[path].reason
            url = repository.url_of(state.remote) if state.remote else ""
            return GitStatus(
                remote=without_credentials(url, url) or None,
                branch=state.remote_branch or state.branch,
                include=tuple(state.include),
                auto_commit=state.auto_commit,
                uncommitted=tuple(sorted({path for files in plan.batches() for path in files})),
                ahead=repository.count(tip, state.synced),
                skipped=dict(sorted(skipped.items())),
            )

    @contextmanager
    def _repository(self, *, writing: bool = True) -> Iterator[Repository]:
        """Give the folder's repository, and turn a failure of the system into a GitError."""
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
            raise GitError(f"Cannot use git: {error}. Mend that and try again.") from error


def _unjournaled(reading: Reading, tracked: TrackedPaths) -> tuple[set[str], set[str]]:
    """Return the paths that were edited by hand, and those that the journal cannot keep."""
    edited, unusable = set[str](), set[str]()
    for space in filter(tracked.has_space, reading.spaces()):
        changed = changed_names(reading, space)
        edited.update(filter(tracked.has, map(space.path, changed)))
        try:
            unknown = reading.listing(space).keys() - {*reading.history(space).heads, *changed}
        except UnreadableError:
            unusable.add(space.root)
        else:
            unusable.update(filter(tracked.has, map(space.path, unknown)))
    return edited, unusable


def _checked_out_branch(repository: Repository, wanted: str | None) -> str:
    """Return the name of the branch that is checked out, making the repository if there is none."""
    if wanted is not None:
        name = f"refs/heads/{wanted}"
        is_valid = repository.text("check-ref-format", "--normalize", name, fine=[1]) == name
        if not is_valid or wanted[0] == "-" or wanted == "HEAD":
            raise InvalidInputError(
                f"{wanted!r:.60} cannot name a branch. Give one such as 'main'."
            )
    if not os.path.lexists(repository.folder / ".git"):
        repository.run("init", "--quiet", f"--initial-branch={wanted or _DEFAULT_BRANCH}")
    current, _ = repository.head()
    if current is None:
        raise GitError(
            f"No branch is checked out in {repository.folder}. Switch to one, and try again."
        )
    return current


def _begin_tracking(branch: Branch, had: TrackedPaths | None) -> None:
    """Tell git what is included, and commit it. `had` is what was included, if git was on."""
    repository, state, tip = branch.repository, branch.state, branch.tip()

    def skip_the_past(reading: Reading) -> None:
        # A newly included space is committed as it is. Its earlier texts stay out of git.
        for space in reading.spaces():
            if had is None or not had.has_space(space):
                state.cursors[space.key] = cursor_of(reading, space)

    _set_block(repository, "info/exclude", state.tracked.ignored())
    _set_block(repository, "info/attributes", _ATTRIBUTES)
    branch.scope.read(skip_the_past)
    if had is None:
        _adopt(branch, tip)
    # `include` may have changed. Staging the optional files again makes git watch those that are
    # included, and overlook the others.
    state.unstaged += filter(TrackedPaths(include=()).withholds, repository.tree(tip))
    branch.commit()


def _set_block(repository: Repository, name: str, lines: Sequence[str]) -> None:
    """Set our lines in one of git's own files, between two marks, and leave the owner's lines."""
    place = repository.folder / Path(repository.text("rev-parse", "--git-path", name))
    place.parent.mkdir(exist_ok=True)
    theirs = _BLOCK.sub("", place.read_bytes().decode("latin-1")) if place.exists() else ""
    kept = [theirs.rstrip("\n")] if theirs.strip() else []
    place.write_bytes("\n".join([*kept, _BEGIN, *lines, _END, ""]).encode("latin-1"))


def _adopt(branch: Branch, tip: str | None) -> None:
    """Take over what the repository held before, which may be nothing."""
    scope, repository, state = branch.scope, branch.repository, branch.state
    tree = repository.tree(tip)
    notes = [path for path, entry in tree.items() if entry.is_file and state.tracked.has(path)]

    def never_here(reading: Reading) -> list[str]:
        missing = (path for path in notes if reading.view.stat(path) is None)
        places = {path: locate(path) for path in missing}
        return [p for p, (s, name) in places.items() if not any(reading.history(s).of_file(name))]

    def unmark(draft: Draft) -> None:
        for path in notes:
            with suppress(UnreadableError):
                text = draft.text(path)
                if (cleaned := without_markers(text, in_code=False)) != text:
                    draft.write(path, cleaned)

    # Git may have files that the folder never had, as after a sparse clone. Committing them as
    # deleted would delete them on every machine.
    state.not_checked_out = {
        path: Skipped("", "It is not checked out.") for path in scope.read(never_here)
    }
    if notes:
        scope.change("take out conflict markers", unmark)
    ignore = repository.folder / ".gitignore"
    # A committed `.gitignore` keeps private data out even in a clone that never ran `init`.
    if ".gitignore" not in tree and not os.path.lexists(ignore):
        data = "".join(f"{pattern}\n" for pattern in NEVER).encode()
        ignore.write_bytes(data)
        message = f"Keep mindfile's own data out of git\n\n{TRAILER}Kind: start\n"
        first = NewCommit(scope.read(lambda r: r.now), message, {".gitignore": data})
        branch.advance(tip, *repository.write([first], [tip] if tip else []))
