"""Which links of a file lead nowhere."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from .._core.layout import Space, is_markdown, locate, space_of
from .._core.reading import Reading
from .._errors import MindfileError
from .._text.links import Link, joined, links_in
from .._wiki.linking import destination
from .._wiki.site import Site, page_path


class DeadLinks:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._site = Site(reading, None)
        self._names: dict[Space, set[str]] = {}

    def of(self, path: str) -> Iterator[Link]:
        for link in links_in(self._reading.text(path)):
            if not self._is_alive(path, link):
                yield link

    def _is_alive(self, source: str, link: Link) -> bool:
        space, _ = locate(source)
        with suppress(MindfileError):
            if destination(self._site, self._site.index, source, link):
                return True
        if link.kind == "wiki":
            is_page = self._reading.kind(source) == "wiki" and not link.embedded
            return not is_page and page_path(link.target) in self._names_in(space)
        # An agent writes a link as it would name the file to a tool: from the top of its space.
        places = (joined(source, link.target), joined(space.path("x"), link.target))
        return any(self._may_exist(place) for place in places if place) or places[0] is None

    def _may_exist(self, path: str) -> bool:
        """What the caller may not read is not looked up, so a check never tells that it exists."""
        reading = self._reading
        if reading.audience and not reading.access.right(path):
            return space_of(path) is not None
        with suppress(MindfileError):
            names = [path] if is_markdown(path) else [path, path + ".md"]
            found = (reading.actual(name) if space_of(name) else name for name in names)
            return any(reading.view.stat(one) or reading.children(one) for one in found)
        return False

    def _names_in(self, space: Space) -> set[str]:
        """`[[acme]]` may name a file by any tail of its path."""
        if space not in self._names:
            paths = (page_path(name).split("/") for name in self._reading.readable(space))
            self._names[space] = {"/".join(p[at:]) for p in paths for at in range(len(p))}
        return self._names[space]
