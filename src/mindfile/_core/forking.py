"""A forked child inherits locks whose threads are gone, so their holders start afresh."""

from __future__ import annotations

import os
import weakref
from typing import Protocol


class ForkAware(Protocol):
    def after_fork(self) -> None: ...


_holders: weakref.WeakSet[ForkAware] = weakref.WeakSet()
register = _holders.add


def _in_child() -> None:
    for holder in list(_holders):
        holder.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
