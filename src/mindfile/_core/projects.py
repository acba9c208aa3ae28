"""Which project a working folder belongs to.

A project is named after the folder of its git repository, such as `shop`. If another repository has
taken that name already, it gets a suffix from its path, such as `shop-3f9a1c`. The workspace keeps
which repository has which name, as hashes, so that the answer never changes.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from .._format.layout import ROOT, digest
from .._text.encoding import readable
from . import state
from .draft import Draft
from .reading import Reading
from .scope import Scope

_CLAIMS = "repositories"


def repository_of(folder: Path) -> Path | None:
    """Return the main folder of the git repository that holds this folder, without starting git.

    A repository at the top of the user's home holds their settings, and is no project.
    """
    folder, home = Path(os.path.realpath(folder)), Path(os.path.realpath(os.path.expanduser("~")))
    for top in (folder, *folder.parents):
        if top != home and os.path.exists(top / ".git"):
            # In a worktree, `.git` is a file that leads to the repository which all of them share.
            with suppress(OSError, ValueError):
                own = top / os.fsdecode((top / ".git").read_bytes()).removeprefix("gitdir:").strip()
                common = (own / os.fsdecode((own / "commondir").read_bytes()).strip()).resolve()
                return common.parent if common.name.startswith(".") else common
            return top
    return None


def project_of(scope: Scope, repository: Path, *, claim: bool = True) -> str:
    """Return the project's id. With `claim`, a name that is still free goes to this repository."""
    name = readable(repository.name).removesuffix(".git").strip() or "repository"
    key, ours = digest(name), digest(os.path.normcase(repository))

    def holder(reading: Reading) -> object:
        return state.load(reading, ROOT, _CLAIMS).get(key)

    def take(draft: Draft) -> None:
        state.save(draft, ROOT, _CLAIMS, {key: ours} | state.load(draft, ROOT, _CLAIMS))

    host = Scope(scope.store)
    if claim and not scope.store.read_only and host.read(holder) is None:
        host.change("", take, [ROOT])
    return name if host.read(holder) in (ours, None) else f"{name}-{ours[:6]}"
