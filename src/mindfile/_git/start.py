"""Turning git on in a folder, which may be a repository already, or lie inside one."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from .._core.draft import Draft
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import GitError, InvalidInputError, UnreadableError
from .._format.layout import locate
from .._format.stored import LIBRARY
from .._text.conflict_markers import without_markers
from . import remotes
from .commit_plan import cursor_of
from .commits import TRAILER, advance, commit
from .repository import NewCommit, Repository
from .state import Skipped, State, is_on, load, locked, own_folder
from .tracked_paths import NEVER, TrackedPaths, labelled_space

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
            name = remotes.choose(repository, remote, current)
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
