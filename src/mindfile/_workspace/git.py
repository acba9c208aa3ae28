"""The calls of `Workspace` for git."""

from __future__ import annotations

from .base import WorkspaceBase


class GitCalls(WorkspaceBase):
    pass
