"""What earlier imports brought, according to the journal. One that was undone does not count."""

from __future__ import annotations

from ..._core.draft import Draft
from ..._core.layout import Space

REASON = "import from "


class EarlierImports:
    def __init__(self, draft: Draft, space: Space, *, ignored: bool) -> None:
        self._draft = draft
        self._versions: dict[str, list[str]] = {}
        undone = set()
        for record in () if ignored else draft.history(space).newest_first(_may_matter):
            if record.id in undone:
                continue
            if record.undoes:
                undone.add(record.undoes)
            elif record.reason.startswith(REASON) and record.by == "host":
                for file in record.files:
                    if file.after:
                        self._versions.setdefault(space.path(file.name), []).append(file.after)
        self.paths = self._versions.keys()

    def texts(self, path: str) -> list[str]:
        """The file as each import left it, newest first."""
        files = (self._draft.earlier(path, version) for version in self._versions.get(path, ()))
        return [file.text for file in files if file]


def _may_matter(data: bytes) -> bool:
    return b'"undoes":' in data or b'"reason":"' + REASON.encode() in data
