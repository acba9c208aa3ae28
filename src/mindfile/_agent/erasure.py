"""The calls of `AgentMemory` for purging."""

from __future__ import annotations

from .base import AgentBase


class ErasureCalls(AgentBase):
    pass
