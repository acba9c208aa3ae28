"""The calls of `Workspace` for maintenance and checks."""

from __future__ import annotations

from .base import WorkspaceBase


class UpkeepCalls(WorkspaceBase):
    pass
