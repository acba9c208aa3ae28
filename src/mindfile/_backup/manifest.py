"""The list of an archive's files, with their sizes and hashes."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from .._errors import SettingsError
from .._format.checks import DAMAGE
from .._format.records import to_json

_KIND = "mindfile-backup"
_VERSION = 1


class Listed(NamedTuple):
    size: int
    sha256: str
    modified_ns: int


class Manifest(NamedTuple):
    at: datetime
    agent: str | None
    files: dict[str, Listed]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def lines(self) -> Iterator[bytes]:
        """As JSON with a line for each file, so that it is never held whole."""
        head = {"format": _KIND, "version": _VERSION, "at": self.at.isoformat()}
        yield to_json({**head, "agent": self.agent})[:-1] + b',"files":{'
        for at, (path, file) in enumerate(self.files.items()):
            yield b"%s\n%s:%s" % (b"," if at else b"", to_json(path), to_json(file._asdict()))
        yield b"\n}}\n"


def decode_manifest(data: bytes) -> Manifest | None:
    """None if it is damaged."""
    try:
        stored = json.loads(data)
        kind, version = stored["format"], stored["version"]
        if kind != _KIND or type(version) is not int:
            return None
        if version > _VERSION:
            raise SettingsError(
                f"The backup is in format {version}, and this release reads up to format "
                f"{_VERSION}. Upgrade mindfile."
            )
        files = {
            path: Listed(file["size"], file["sha256"], file["modified_ns"])
            for path, file in stored["files"].items()
        }
        manifest = Manifest(datetime.fromisoformat(stored["at"]), stored["agent"], files)
    except SettingsError:
        raise
    except DAMAGE:
        return None
    is_typed = all(tuple(map(type, file)) == (int, str, int) for file in files.values())
    return manifest if is_typed and isinstance(manifest.agent, str | None) else None
