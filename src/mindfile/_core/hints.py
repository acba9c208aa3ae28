"""What one process has worked out about many spaces, kept for the next in the cache folder.

A hint may be missing, stale or damaged, so its reader checks it against the files. No purge
reaches it, so it holds only hashes, times and counts.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from zlib import crc32

from .._format.checks import read_json
from .._format.records import to_json
from ..storage._folder import durable
from .store import Store

T = TypeVar("T")
_HEAD_BYTES = len("[4294967295,")


def load(store: Store, name: str, decode: Callable[[Any], T]) -> T | None:
    data = store.cache.get(("hints", name))
    if folder := store.backend.cache_dir:
        with suppress(OSError):
            data = data or (folder / f"{name}.json").read_bytes()
    value = (data or b"")[_HEAD_BYTES:-1]
    return read_json(value, decode) if data == _with_checksum(value) else None


def save(store: Store, name: str, value: object) -> None:
    data = _with_checksum(to_json(value))
    store.cache.put(("hints", name), data, len(data))
    if (folder := store.backend.cache_dir) and not store.read_only:
        # Two writers at once can leave a broken file, which costs the next reader only time.
        with suppress(OSError):
            durable.prepare(os.fspath(place := folder / f"{name}.json"))
            folder.mkdir(parents=True, exist_ok=True)
            place.write_bytes(data)


def _with_checksum(value: bytes) -> bytes:
    """Damage may leave valid JSON, and a wrong id or time in it would be believed."""
    return b"[%10d,%b]" % (crc32(value), value)
