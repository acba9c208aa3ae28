"""The calls of `AgentMemory` for the wiki and proposals."""

from __future__ import annotations

from .base import AgentBase


class PeopleCalls(AgentBase):
    pass
