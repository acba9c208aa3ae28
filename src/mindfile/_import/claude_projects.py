"""Which project here gets each folder of `~/.claude/projects`.

Claude Code names such a folder after a working folder, with a dash for each character that is no
letter or digit: `/home/ann/my.shop` becomes `-home-ann-my-shop`. That cannot be read backwards, so
the path is taken from a session, or else looked for on this machine.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from .._core.projects import project_of, repository_of
from .._core.scope import Scope
from .chats import entries_in

_ENCODED_PATH = re.compile(r"(?:([A-Za-z])-)?-([A-Za-z0-9-]*)")


def projects_of(
    scope: Scope, top: Path, names: Collection[str], *, claim: bool, only_here: bool
) -> dict[str, str | None]:
    """Return the project for each of these folders. It is None for work outside any repository.

    A working folder that is not on this machine gets a project of its name, which the first
    repository of that name will then have. If it is the only one, there is nothing to keep it apart
    from, and nothing shows that it was a repository, so it gets none.
    """
    projects: dict[str, str | None] = {}
    elsewhere: dict[str, str] = {}
    for name in sorted(filter(_ENCODED_PATH.fullmatch, names)):
        worked_in = _in_sessions(top, name)
        if found := next(_on_this_machine(name, worked_in), None):
            repository = repository_of(found)
            projects[name] = project_of(scope, repository, claim=claim) if repository else None
        else:
            own = Path(worked_in.replace("\\", "/")).name if worked_in else name.rpartition("-")[2]
            elsewhere[name] = project_of(scope, Path(name, own), claim=False)
    if only_here or len(names) == 1:
        return projects
    taken = Counter([*projects.values(), *elsewhere.values()])
    return projects | {n: one if taken[one] == 1 else n.strip("-") for n, one in elsewhere.items()}


def _encoded(path: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", path)


def _in_sessions(top: Path, name: str) -> str | None:
    """Return the working folder that one of the folder's sessions names."""
    for folder in (top / "projects" / name, top / name, top, top.parent):
        for path in islice(folder.glob("*.jsonl"), 5):
            with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
                for entry in islice(entries_in(file, Counter()), 50):
                    cwd = entry.get("cwd")
                    # Claude Code cuts a name at 200 characters, and adds a hash.
                    if isinstance(cwd, str) and _encoded(cwd)[:200] == name[:200]:
                        return cwd
    return None


def _on_this_machine(name: str, worked_in: str | None) -> Iterator[Path]:
    def below(folder: Path, rest: str) -> Iterator[Path]:
        with suppress(OSError, ValueError):
            if not rest and folder.is_dir():
                yield folder
            for child in sorted(folder.iterdir()) if rest else ():
                if f"{rest}-".startswith(part := _encoded(child.name) + "-"):
                    yield from below(child, rest[len(part) :])

    if worked_in:
        # A worktree that Claude Code made, and has removed since, was inside its repository.
        folder = Path(worked_in.partition("/.claude/worktrees/")[0])
        yield from below(folder, "") if folder.is_absolute() else ()
    elif match := _ENCODED_PATH.fullmatch(name):
        yield from below(Path(f"{match[1]}:/" if match[1] else "/"), match[2])
