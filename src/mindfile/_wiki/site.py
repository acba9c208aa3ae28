"""The wikis that one call sees: which file a page's path names, and where its links lead.

The workspace has one wiki, and each channel has its own. A page's path, such as `handbook/refunds`,
is the name of its file in lower case, with hyphens for spaces and without `.md`. A person may have
named the file `Handbook/Refunds.md` by hand, and it is still that page.

In this module a "file" is a layout path, a "path" is a page's path, and a "page" is whatever the
caller passed to name one. The caller may learn of a file only through `give` and `give_link`, which
leave out what is withheld from it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import attrs

from .._core.access import READ, Access
from .._core.reading import Reading
from .._core.state import ids_in
from .._errors import InvalidInputError, NotAllowedError, NotFoundError, UnreadableError
from .._format.layout import (
    WIKI,
    Space,
    channel_of,
    checked_path,
    is_hidden,
    is_markdown,
    locate,
    space_of,
    spaces_in,
    stem_of,
)
from .._text import frontmatter
from .._text.links import Link, joined, links_in
from .._text.names import folded


@attrs.frozen(kw_only=True)
class PageInfo:
    """A page without its text. Every call that takes a page's path takes this too."""

    #: In lower case and without `.md`, such as `handbook/refunds`.
    path: str
    #: From the frontmatter, or else from the path.
    title: str
    #: None for a page of the workspace.
    channel: str | None = None
    #: Names it whichever wiki is asked, such as `@/wiki/handbook/refunds.md`. `files` and
    #: `journal` take it too.
    file: str = attrs.field(repr=False)
    #: In a listing, why the file could not be read.
    problem: str | None = attrs.field(default=None, repr=False)


@attrs.frozen(kw_only=True)
class PageLink:
    """A link in a page."""

    source: PageInfo
    #: In the file, counted from 1.
    line: int
    #: As it is written, without the anchor.
    target: str
    anchor: str | None = None
    label: str | None = None
    #: Where it leads; None if there is no such page that the caller may read.
    page: PageInfo | None = None


def page_path(name: str) -> str:
    """Return a name's page path: `Handbook/Refund Policy.md` is `handbook/refund-policy`."""
    stem = name.strip().rpartition(".")[0] if is_markdown(name.strip()) else name
    return _normal(stem.strip("/"))


def _normal(path: str) -> str:
    return "/".join("-".join(part.split()) for part in folded(path).lower().split("/"))


def folder_of(space: Space) -> str:
    """Return the layout path of the folder that holds a space's wiki."""
    return WIKI.root if space == WIKI else space.path("wiki")


def split_file(file: str) -> tuple[Space, str]:
    """Return the space whose wiki a file is in, and its page's path there."""
    space, name = locate(file)
    return space, page_path(name if space == WIKI else name.partition("/")[2])


def title_from(path: str) -> str:
    """Return the title of a page that has none: `plans/june-trip` is "June trip"."""
    words = " ".join(path.rpartition("/")[2].replace("-", " ").replace("_", " ").split())
    return words[:1].upper() + words[1:] if words else path


def title_in(text: str) -> str | None:
    """Return the title in a text's frontmatter, if it has one."""
    return frontmatter.text_value(frontmatter.split(text)[0], "title")


class Site:
    """The wikis as one reading sees them.

    `home` is the wiki in which a plain path is looked up: the channel's, or else the workspace's.
    """

    def __init__(self, reading: Reading, channel: str | None) -> None:
        self.reading, self.disclose = reading, reading.disclose
        self._indexes: dict[Space, dict[str, str]] = {}
        self.channel = channel or (reading.audience.channel if reading.audience else None)
        self.home = channel_of(self.channel) if self.channel else WIKI
        if channel and not self.reaches(self.home):
            raise NotAllowedError(
                f"The channel {channel!r:.80} is not allowed: it is not this audience's.",
                folder_of(self.home),
            )

    def reaches(self, space: Space) -> bool:
        """Return whether the caller may read this space's wiki."""
        return bool(self.reading.access.right_to(space, "wiki"))

    @cached_property
    def spaces(self) -> list[Space]:
        """The spaces whose wikis the caller may read, with `home` first."""
        access, others = self.reading.access, list[Space]()
        if not self.channel:
            every = spaces_in(self.reading.view, "channels")
            others += access.channels if isinstance(access, Access) else every
        return [space for space in dict.fromkeys([self.home, WIKI, *others]) if self.reaches(space)]

    def check_reach(self) -> None:
        if not self.spaces:
            raise NotAllowedError("The wiki is not allowed: it is for members only.", WIKI.root)

    def files(self, space: Space) -> list[str]:
        """Return the files of one wiki, including those that are withheld from the caller."""
        kinds = self.reading.kinds(space)
        return sorted(space.path(name) for name, kind in kinds.items() if kind == "wiki")

    def all_files(self) -> list[str]:
        self.check_reach()
        return [file for space in self.spaces for file in self.files(space)]

    def _index(self, space: Space) -> dict[str, str]:
        """Return the file of each path in one wiki.

        Two files that were made by hand may have one path. The one with exactly that name wins.
        """
        if space not in self._indexes:
            index = self._indexes[space] = {}
            for file in self.files(space):
                path = split_file(file)[1]
                if path not in index or file == f"{folder_of(space)}/{path}.md":
                    index[path] = file
        return self._indexes[space]

    def file_in(self, space: Space, path: str) -> str:
        """Return the file that has this page, or that would have it if it were made."""
        file = checked_path(f"{folder_of(space)}/{path}.md")
        self.reading.require(file, READ, f"The page {path}")
        file = self.reading.actual(file)
        return file if self.exists(file) else min(self._named_by_hand(space, path), default=file)

    def _named_by_hand(self, space: Space, path: str) -> list[str]:
        """Return the files that have this path, however their names are spelt.

        It goes folder by folder, so that making a page does not cost a listing of the whole wiki.
        """
        *above, last = path.split("/")
        folders, children = [folder_of(space)], self.reading.children
        for part in above:
            folders = [
                f"{folder}/{name[:-1]}"
                for folder in folders
                for name in children(folder)
                if name[-1] == "/" and _normal(name[:-1]) == part
            ]
        return [
            f"{folder}/{name}"
            for folder in folders
            for name in children(folder)
            if is_markdown(name) and not is_hidden(name) and page_path(name) == last
        ]

    def find(self, page: object, *, anywhere: bool = False, home: Space | None = None) -> str:
        """Return the file of the page that a caller names, whether or not it exists.

        Args:
            anywhere: In a channel that lacks the page, fall back to the workspace's.
            home: The wiki in which to look up a plain path, in place of `self.home`.
        """
        named = checked_path(page.file if isinstance(page, PageInfo) else page)
        if named.startswith("@/"):
            file = self.reading.resolve(named if is_markdown(named) else named + ".md")
            if self.reading.kind(file) != "wiki":
                raise InvalidInputError(f"{named} is in no wiki. Give a path such as plans/june.")
            return file if self.exists(file) else self.file_in(*split_file(file))
        path = page_path(named)
        if "" in path.split("/"):
            raise InvalidInputError(f"The path {named!r} has an empty name. Remove it.")
        file = self.file_in(home or self.home, path)
        return (self._in_place_of(file) or file) if anywhere else file

    def _in_place_of(self, file: str) -> str | None:
        """Return the workspace's page with this file's path, if the channel's does not hide it.

        For an agent, a page whose name came from outside hides nothing. Otherwise untrusted
        content could take the place of a trusted page.
        """
        if self.home == WIKI or not self.reaches(WIKI):
            return None
        is_outside = self.reading.actor.is_agent and self.reading.is_outside_name(file)
        if not is_outside and self.exists(file):
            return None
        shared = self.file_in(WIKI, split_file(file)[1])
        return shared if self.exists(shared) else None

    def find_past(self, page: object, *, anywhere: bool = False) -> str:
        """Return what `find` does, but also find a deleted page, however its file was named."""
        if self.exists(file := self.find(page)):
            return file
        space, path = split_file(file)
        for record in self.reading.history(space).newest_first():
            for old in (space.path(one.name) for one in record.files):
                if self.reading.kind(old) == "wiki" and split_file(old)[1] == path:
                    return old
        return self.find(page, anywhere=anywhere)

    def exists(self, file: str) -> bool:
        return self.reading.view.stat(file) is not None

    def existing(self, page: object, *, anywhere: bool = False) -> str:
        if self.exists(file := self.find(page, anywhere=anywhere)):
            return file
        raise self.missing(file)

    def missing(self, file: str) -> NotFoundError:
        """Return the error for a page that does not exist, with the names of similar ones."""
        from difflib import get_close_matches

        known: dict[str, str] = {}
        for other in self.reading.disclose.hints(self.all_files()):
            known.setdefault(split_file(other)[1], other)
        close = get_close_matches(split_file(file)[1], known, 3, 0.75)
        names = " or ".join(self.address(known[path]) for path in close)
        hint = f"Did you mean {names}?" if close else "List the pages to see which there are."
        return NotFoundError(f"There is no page {self.address(file)}. {hint}")

    def address(self, file: str) -> str:
        """Return the shortest name by which this caller can ask for a file's page."""
        space, path = split_file(file)
        is_exact = file == f"{folder_of(space)}/{path}.md"
        if is_markdown(path) or not (is_exact or self._named_by_hand(space, path) == [file]):
            return "@/" + file
        is_plain = space == self.home and not (self.exists(file) and self._in_place_of(file))
        return path if is_plain and path[:2] != "@/" else f"@/{folder_of(space)}/{path}"

    @cached_property
    def _channel_ids(self) -> dict[Space, str | None]:
        known = [*self.reading.config.members.channels, *filter(None, [self.channel])]
        return {WIKI: None, **{channel_of(id_): id_ for id_ in known}}

    def info(self, file: str, title: str | None = None, problem: str | None = None) -> PageInfo:
        space, path = split_file(file)
        if space not in self._channel_ids:
            folder = space.root.partition("/")[2]
            self._channel_ids[space] = min(ids_in(self.reading, [space], 1), default=folder)
        return PageInfo(
            path=path,
            title=title or title_from(stem_of(file)),
            channel=self._channel_ids[space],
            file="@/" + file,
            problem=problem,
        )

    def give(self, file: str) -> PageInfo | None:
        """Return a page's path and title for the caller, or None if even its name is withheld."""
        if not self.disclose.name(file):
            return None
        try:
            return self.info(file, title_in(self.disclose.header(file)))
        except UnreadableError as error:
            return self.info(file, problem=str(error))

    def links_of(self, file: str) -> list[Link]:
        """Return a file's links to pages, not those to images. An unreadable file has none."""
        with suppress(UnreadableError):
            if found := self.reading.stored(file):
                cache, key = self.reading.store.cache, ("links", found.version)
                links: list[Link] | None = cache.get(key)
                if links is None:
                    links = [link for link in links_in(found.text) if _is_to_a_page(link)]
                    cache.put(key, links, 200 + 400 * len(links))
                return links
        return []

    def destination(self, source: str, link: Link) -> str | None:
        """Return the file that a link in `source` leads to, or None if none is within reach.

        A link such as `[[plans]]` is looked up from the top of the page's own wiki, and then of the
        workspace's. A Markdown link is relative to its file.
        """
        if link.kind == "wiki":
            wanted = page_path(link.target)
            places = [(locate(source)[0], wanted), (WIKI, wanted)]
        else:
            file = joined(source, link.target if is_markdown(link.target) else link.target + ".md")
            is_page = file and space_of(file) and self.reading.kind(file) == "wiki"
            places = [split_file(file)] if file and is_page else []
        for space, path in places:
            if self.reaches(space) and (found := self._index(space).get(path)):
                return found
        return None

    def broken_by(self, moves: dict[str, str]) -> list[PageLink]:
        """Return the links that would lead elsewhere, or nowhere, once these files have moved."""
        after = Site(self.reading, None)  # Where a link leads does not depend on `home`.
        for space in {locate(file)[0] for file in (*moves, *moves.values())}:
            staying = {path: file for path, file in self._index(space).items() if file not in moves}
            arrived = (file for file in moves.values() if locate(file)[0] == space)
            after._indexes[space] = staying | {split_file(file)[1]: file for file in arrived}
        broken = (
            self.give_link(source, link, file)
            for source, link, file in self._all_links()
            if after.destination(moves.get(source, source), link) != moves.get(file, file)
        )
        return [link for link in broken if link]

    def backlinks(self, page: object) -> list[PageInfo]:
        """Return the other pages that link to a page."""
        self.reading.allow("list")
        file = self.existing(page, anywhere=True)
        self.disclose.names([], file, backlinks=True)
        links = (self.give_link(s, link) for s, link, to in self._all_links() if to == file != s)
        return list(dict.fromkeys(link.source for link in links if link))

    def _all_links(self) -> Iterator[tuple[str, Link, str]]:
        """Yield each link that leads somewhere, between its file and its destination."""
        for source in self.all_files():
            for link in self.links_of(source):
                if file := self.destination(source, link):
                    yield source, link, file

    def give_link(self, source: str, link: Link, file: str | None = None) -> PageLink | None:
        """Return a link to `file` for the caller, or None if its line or its page is withheld."""
        if self.disclose.line(source, link.line - 1) is None or not (info := self.give(source)):
            return None
        return PageLink(
            source=info,
            line=link.line,
            target=link.target,
            anchor=link.anchor,
            label=link.label,
            page=self.give(file) if file else None,
        )


def _is_to_a_page(link: Link) -> bool:
    has_suffix = "." in link.target.rpartition("/")[2]
    return is_markdown(link.target) or not has_suffix or (link.kind == "wiki" and not link.embedded)
