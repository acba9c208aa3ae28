"""Saying which extra to install when a framework is missing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from mindfile import MindfileError


class MissingExtraError(MindfileError, ImportError):
    """The framework that an adapter needs is not installed, or is too old."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"This integration needs the extra {extra} ({error}). "
            f"Install it from your copy of the source: pip install 'path/to/mindfile[{extra}]'",
            name=error.name,
        ) from error
