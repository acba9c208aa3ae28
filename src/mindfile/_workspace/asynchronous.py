"""The calls of `Workspace` for async code. Each is its blocking twin on a worker thread."""

from __future__ import annotations

from typing import Any, Self

from .._agent.threads import async_form, in_thread
from .base import Source, WorkspaceBase
from .upkeep import UpkeepCalls


class AsyncCalls(WorkspaceBase):
    amaintain = async_form(UpkeepCalls.maintain)
    aclose = async_form(WorkspaceBase.close)

    @classmethod
    async def aopen(cls, source: Source, **options: Any) -> Self:
        """Open a workspace. It takes the arguments of `Workspace`."""
        return await in_thread(cls, source, **options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()
