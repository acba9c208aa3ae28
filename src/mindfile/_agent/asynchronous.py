"""The calls of `AgentMemory` for async forms."""

from __future__ import annotations

from .base import AgentBase


class AsyncCalls(AgentBase):
    pass
