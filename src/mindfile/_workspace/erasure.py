"""The calls of `Workspace` for purging, erasing and exporting."""

from __future__ import annotations

from .base import WorkspaceBase


class ErasureCalls(WorkspaceBase):
    pass
