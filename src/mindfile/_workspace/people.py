"""The calls of `Workspace` for members, proposals, the wiki and the audit log."""

from __future__ import annotations

from .base import WorkspaceBase


class PeopleCalls(WorkspaceBase):
    pass
