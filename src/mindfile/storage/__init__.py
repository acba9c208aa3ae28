"""Backends: where a workspace's bytes live."""

from typing import TYPE_CHECKING

from .._errors import StorageError as _StorageError
from .._public import publish as _publish
from ._folder import FolderBackend
from ._memory import MemoryBackend
from ._protocol import Append, Backend, Put, Stat, Step, Transaction, View

# PostgresBackend is left out, so that `import *` works without its extra.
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
_publish(__name__, *(globals()[name] for name in __all__))

if TYPE_CHECKING:
    from ._postgres import PostgresBackend as PostgresBackend
else:

    def __getattr__(name: str) -> object:
        if name != "PostgresBackend":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            from ._postgres import PostgresBackend
        except ImportError as error:
            raise _StorageError(
                f"PostgreSQL needs psycopg and its pool ({error}). "
                "They are in the extra mindfile[postgres]. "
                "In a checkout of mindfile, run: pip install '.[postgres]'"
            ) from error
        _publish(__name__, PostgresBackend)
        return PostgresBackend
