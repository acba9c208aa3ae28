"""The calls of `AgentMemory` for tidy, digests and retention."""

from __future__ import annotations

from .base import AgentBase


class UpkeepCalls(AgentBase):
    pass
