"""`ws.git`."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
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
from .._text.conflict_markers import without_markers
from .commits import TRAILER, CommitPlan, advance, commit, cursor_of, leave_out
from .repository import NewCommit, Repository, without_credentials
from .state import Skipped, State, is_on, load, locked, own_folder, turn_off
from .sync import Remote, Syncer, SyncResult, checked_remote, choose, url_of
from .tracked_paths import NEVER, OPTIONAL, TrackedPaths, labelled_space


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
            skipped |= leave_out(repository, state, plan, tree)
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
            return commit(self._scope, repository, load(repository.folder))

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


_DEFAULT_BRANCH = "main"
_BEGIN, _END = "# mindfile: begin", "# mindfile: end"
_BLOCK = re.compile(rf"(?ms)^{_BEGIN}\r?$.*?^{_END}\r?\n?")
# Should a person merge with plain git, that too leaves no marker and converts no line end.
_ATTRIBUTES = [f"{files} -text merge=union" for files in ("*.md", "*.markdown", f"/{LIBRARY}/**")]


def start(
    scope: Scope,
    repository: Repository,
    remote: str | None,
    branch: str | None,
    include: list[str] | None,
    auto_commit: bool | None,
) -> None:
    folder = repository.folder
    if branch is not None:
        _check_branch(repository, branch)
    if not os.path.lexists(folder / ".git"):
        repository.run("init", "--quiet", f"--initial-branch={branch or _DEFAULT_BRANCH}")
    current, tip = repository.head()
    if current is None:
        raise GitError(f"No branch is checked out in {folder}. Switch to one, and try again.")
    repository.tip(current)
    own_folder(folder).mkdir(exist_ok=True)
    scope.notice_hand_edits()
    with locked(folder):
        is_new = not is_on(folder)
        state = State(current) if is_new else load(folder)
        had = None if is_new else TrackedPaths(state.include)
        if remote is not None or state.remote is None:
            name = choose(repository, remote, current)
            state.remote_branch = state.remote_branch if name == state.remote else None
            state.remote, state.synced = name, None
        if branch not in (None, state.remote_branch) or current != state.branch:
            state.branch, state.remote_branch, state.synced = current, branch, None
        state.include = state.include if include is None else include
        state.auto_commit = state.auto_commit if auto_commit is None else auto_commit
        selection = TrackedPaths(state.include)
        _set_block(repository, "info/exclude", selection.ignored())
        _set_block(repository, "info/attributes", _ATTRIBUTES)
        scope.read(lambda reading: _skip_the_past(reading, state, had))
        if is_new:
            _adopt(scope, repository, state, tip)
        # `include` may have changed. Staging the optional files again makes git watch those that
        # are now included, and overlook the others.
        is_optional = TrackedPaths(include=()).withholds
        state.unstaged += [p for p in repository.tree(tip) if is_optional(p) or labelled_space(p)]
        commit(scope, repository, state)


def _check_branch(repository: Repository, branch: str) -> None:
    name = f"refs/heads/{branch}"
    is_valid = repository.text("check-ref-format", "--normalize", name, fine=[1]) == name
    if not is_valid or branch[0] == "-" or branch == "HEAD":
        raise InvalidInputError(f"{branch!r:.60} cannot name a branch. Give one such as 'main'.")


def _set_block(repository: Repository, name: str, lines: Sequence[str]) -> None:
    """Set our lines in one of git's own files, and leave the owner's."""
    place = repository.folder / Path(repository.text("rev-parse", "--git-path", name))
    place.parent.mkdir(exist_ok=True)
    theirs = _BLOCK.sub("", place.read_bytes().decode("latin-1")) if place.exists() else ""
    kept = [theirs.rstrip("\n")] if theirs.strip() else []
    place.write_bytes("\n".join([*kept, _BEGIN, *lines, _END, ""]).encode("latin-1"))


def _skip_the_past(reading: Reading, state: State, had: TrackedPaths | None) -> None:
    """A newly included space is committed as it is now. Its earlier texts stay out of git."""
    for space in reading.spaces():
        if had is None or not had.has_space(space):
            state.cursors[space.key] = cursor_of(reading, space)


def _adopt(scope: Scope, repository: Repository, state: State, tip: str | None) -> None:
    """Take over what the repository held before, which may be nothing."""
    tree, selection = repository.tree(tip), TrackedPaths(state.include)
    notes = [path for path, entry in tree.items() if entry.is_file and selection.has(path)]

    def never_here(reading: Reading) -> list[str]:
        missing = (path for path in notes if reading.view.stat(path) is None)
        places = {path: locate(path) for path in missing}
        return [p for p, (s, name) in places.items() if not any(reading.history(s).of_file(name))]

    def unmark(draft: Draft) -> None:
        for path in notes:
            try:
                text = draft.text(path)
            except UnreadableError:
                continue
            if (cleaned := without_markers(text, in_code=False)) != text:
                draft.write(path, cleaned)

    # Files that git has and the folder never had, as after a sparse clone. Committing them as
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
        first = NewCommit("mindfile", scope.read(lambda r: r.now), message, {".gitignore": data})
        advance(repository, state, tip, *repository.write([first], [tip] if tip else []))
