"""Keeping links whole when files change their places."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Mapping
from urllib.parse import quote

from ..._core.layout import is_markdown, stem_of
from ..._text.links import _LINK, Link, _link, _prose, _without_code, joined
from ..._text.names import folded

_TARGET = {"wiki": re.compile(r"(?:(?!\\\|)[^#|])*"), "markdown": re.compile(r"<?([^#?>]*)")}


def retargeted(text: str, new_target: Callable[[Link], str | None]) -> str:
    """The text with other targets for its links. Labels, anchors, titles and code stay."""
    if not any(mark in text for mark in ("[[", "](", "]:")):
        return text
    pieces, at = [], 0
    for start, prose in _prose(text):
        for match in _LINK.finditer(_without_code(prose)):
            link = _link(match, prose, 0)
            if link is None or (target := new_target(link)) in (None, link.target):
                continue
            group = next(name for name in ("wiki", "to", "defined") if match[name])
            typed = _TARGET[link.kind].match(prose, *match.span(group))
            assert typed and target
            first, end = typed.span(typed.lastindex or 0)
            if link.kind == "markdown":
                target = re.sub(r"[\s%()<>#?]", lambda char: quote(char[0]), target)
            pieces += [text[at : start + first], target]
            at = start + end
    return "".join(pieces) + text[at:]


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
