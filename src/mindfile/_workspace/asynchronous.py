"""The calls of `Workspace` for async forms."""

from __future__ import annotations

from .base import WorkspaceBase


class AsyncCalls(WorkspaceBase):
    pass
