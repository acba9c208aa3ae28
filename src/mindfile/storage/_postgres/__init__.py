"""The PostgreSQL backend.

A host keeps what it has read in a bounded cache. A view begins by asking what has changed since,
which is its one round trip when the cache is warm. A write asks the same as it takes its locks,
and then commits in a second.
"""

from .backend import PostgresBackend

__all__ = ["PostgresBackend"]
