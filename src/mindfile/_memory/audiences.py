"""Whose memory a folder stands for, in work that does not start from a handle.

`audience_of` answers that for a space of the workspace, and `project_of` for a working folder.

A project is named after the folder of its git repository, such as `shop`. If another repository has
taken that name already, it gets a suffix from its path, such as `shop-3f9a1c`. The workspace keeps
which repository has which name, as hashes, so that the answer never changes.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .._core import state
from .._core.draft import Draft
from .._core.reading import Reading
from .._core.scope import Scope
from .._format.identity import OWNER, Audience
from .._format.layout import ROOT, Space, digest
from .._text.encoding import readable


def audience_of(reading: Reading, space: Space, speakers: Sequence[str]) -> Audience | None:
    """Return the audience of a memory, or None if no handle reaches it.

    A channel's memory belongs to no one agent. Its agent is the last of `speakers` that the channel
    admits, or else the last of its list of members.
    """
    first, last = (min(state.ids_in(reading, [space], depth), default=None) for depth in (1, -1))
    if first is None or last is None:
        return None
    if space.kind != "channel":
        person = OWNER if space.kind == "home" else first
        return Audience(last, person, project=state.project_id(reading, space))
    if listed := reading.config.members.channels.get(first):
        speakers = [*listed.agents, *(one for one in speakers if one in listed.agents)]
    return Audience(speakers[-1], None, first) if speakers else None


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
