"""The calls of `Workspace` for git."""

from __future__ import annotations

import os
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from .._core.layout import Space
from .._core.scope import Scope
from .base import WorkspaceBase

if TYPE_CHECKING:
    from .._git.git import Git


class GitCalls(WorkspaceBase):
    @property
    def git(self) -> Git:
        """The folder as a git repository: a commit for each change, and sync with a remote."""
        from .._git.git import Git

        return Git(self._scope, self.path)

    def _open(self) -> None:
        super()._open()
        if self.path:
            self._store.after_write = partial(_commit_if_on, self._scope, self.path)


def _commit_if_on(scope: Scope, folder: Path, spaces: Collection[Space]) -> None:
    # Each write looks, because another process may have turned git on since this one started.
    if os.path.lexists(f"{folder}/.git"):
        from .._git.following import follow

        follow(scope, folder, spaces)
