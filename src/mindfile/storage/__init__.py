"""Backends: where a workspace's bytes live."""

from ._folder import FolderBackend
from ._memory import MemoryBackend
from ._protocol import Append, Backend, Put, Stat, Step, Transaction, View

__all__ = [
    "Append",
    "Backend",
    "FolderBackend",
    "MemoryBackend",
    "Put",
    "Stat",
    "Step",
    "Transaction",
    "View",
]
