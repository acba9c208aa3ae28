"""The calls of `Workspace` for backup, restore, import and migration."""

from __future__ import annotations

from .base import WorkspaceBase


class TransferCalls(WorkspaceBase):
    pass
