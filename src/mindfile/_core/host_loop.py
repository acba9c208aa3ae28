"""The event loop of the host that awaits the present call, if one does."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

host_loop: ContextVar[AbstractEventLoop | None] = ContextVar("mindfile.host_loop", default=None)
