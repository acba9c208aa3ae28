"""Keeping links whole when files change their places."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping

from ..._core.layout import is_markdown, stem_of
from ..._text.links import Link, joined, retargeted
from ..._text.names import folded


def without_targets(text: str) -> str:
    """The same for a file wherever it and the files that it links to were put."""
    return retargeted(text, lambda link: "x")


class Moves:
    """Where the files of a source went in one space."""

    def __init__(self, places: Mapping[str, str]) -> None:
        self._places = {folded(source): path for source, path in places.items()} | dict(places)
        by_stem: dict[str, set[str]] = {}
        for source, path in places.items():
            by_stem.setdefault(folded(stem_of(source)), set()).add(stem_of(path))
        self._stems = {old: min(new) for old, new in by_stem.items() if old not in map(folded, new)}

    def applied(self, text: str, source: str, path: str) -> str:
        """The text of the file `source`, as it must read at `path`."""
        return retargeted(text, lambda link: self._target(link, source, path))

    def _target(self, link: Link, source: str, path: str) -> str | None:
        if link.kind == "wiki":
            folder, slash, name = link.target.rpartition("/")
            stem = stem_of(name) if is_markdown(name) else name
            new = self._stems.get(folded(stem))
            return new and folder + slash + new + name[len(stem) :]
        old = joined(source, link.target) or ""
        known = (self._places.get(one) for one in (old, folded(old), folded(old) + ".md"))
        place = next(filter(None, known), None)
        if place is None or joined(path, link.target) in (place, place.removesuffix(".md")):
            return None
        return posixpath.relpath("/" + place, "/" + posixpath.dirname(path))
