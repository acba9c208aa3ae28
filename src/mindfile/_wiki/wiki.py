"""`ws.wiki`, `memory.wiki` and `person.wiki`, and what they return.

Each call opens one reading or one draft, and asks a `Site` which file a page's name means. A page
is an ordinary Markdown file whose title is in its frontmatter, so history, undo and search work for
it as they do for any other file.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, TypeVar, overload

import attrs

import mindfile

from .._core.access import SHARE
from .._core.changes import Change
from .._core.disclosure import Given
from .._core.draft import Draft
from .._core.policy import refuse_secrets
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import ConflictError, InvalidInputError
from .._files.documents import check_nothing_withheld, check_version
from .._format.checks import (
    MAX_FILE_BYTES,
    MAX_TITLE_BYTES,
    checked_count,
    checked_id,
    checked_text,
)
from .._format.layout import locate
from .._memory.journal import Journal
from .._recall.excerpts import Hit, Hits
from .._recall.recall import Recall
from .._text import frontmatter
from .._text.diffs import terminated
from .._text.encoding import with_lf
from .site import PageInfo, PageLink, Site, split_file, title_from, title_in

T = TypeVar("T")
_HITS_A_PAGE = 4


@attrs.frozen(kw_only=True)
class Page(PageInfo):
    """A page with its text."""

    #: The body, without the frontmatter.
    text: str = attrs.field(repr=False)
    #: A hash of the file's bytes. Pass it to `put`, so as to overwrite nobody's edit.
    version: str
    #: All of the frontmatter. Every scalar is a string, as it was typed.
    metadata: dict[str, Any] = attrs.field(factory=dict, repr=False, hash=False)
    #: Whether any of it came from outside.
    outside: bool = False
    #: How many blocks from outside the setting `withhold_outside` left out.
    withheld: int = 0


@attrs.frozen(kw_only=True)
class PageNode:
    """A place in the tree of pages."""

    path: str
    title: str
    channel: str | None = None
    #: None where there are only pages under this path.
    page: PageInfo | None = attrs.field(default=None, repr=False)
    children: tuple[PageNode, ...] = ()


@attrs.frozen(kw_only=True)
class PageMove(Change):
    """The change that moved pages."""

    #: The links that no longer lead to the page that they led to, as they were before the move.
    broken: tuple[PageLink, ...] = ()


@attrs.frozen(kw_only=True)
class PageHit(Hit):
    """A page that a search found. `text` is its best snippet."""

    page: PageInfo


@attrs.frozen
class PageHits(Hits):
    """One hit for each page, best first, and what the search did not cover."""

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, index: int) -> PageHit: ...
        @overload
        def __getitem__(self, index: slice) -> Sequence[PageHit]: ...
        def __getitem__(self, index: int | slice) -> PageHit | Sequence[PageHit]: ...
        def __iter__(self) -> Iterator[PageHit]: ...


class Wiki:
    """The pages that the caller may read: the workspace's, and those of its channels.

    A plain path such as `handbook/refunds` names a page of the workspace, or in a channel one of
    that channel. There, reading falls back to the workspace's page; to change that one, name it
    as `@/wiki/handbook/refunds` or pass the page itself.
    """

    def __init__(
        self,
        scope: Scope,
        purge: Callable[..., mindfile.Erasure] | None,
        channel: str | None = None,
    ) -> None:
        self._scope = scope
        self._purge = purge  # This is `purge` of the handle that made this wiki.
        self._channel = channel

    def in_channel(self, channel: str) -> Wiki:
        """The wiki as it is in one of the caller's channels."""
        return Wiki(self._scope, self._purge, checked_id(channel, "channel"))

    def get(self, page: str | PageInfo, *, version: str | None = None) -> Page:
        """A page as it is, or as it was at a version that its history names."""
        if version is not None:
            file = self._read(lambda site: site.find_past(page, anywhere=True))
            old = Journal(self._scope).read("@/" + file, version)
            return self._read(lambda site: _page(site, file, Given(old.text), old.version))
        return self._read(lambda site: read_page(site, page))

    def exists(self, page: str | PageInfo) -> bool:
        """Whether `get` would find a page."""
        return self._read(lambda site: site.disclose.existence(site.find(page, anywhere=True)))

    def list(self, under: str | PageInfo | None = None) -> builtins.list[PageInfo]:
        """All pages, or those at and under a path: the workspace's first, each by path."""
        return self._read(lambda site: pages_of(site, under))

    def tree(self) -> builtins.list[PageNode]:
        """The pages, nested by their paths."""
        return _tree_of(self.list())

    def search(self, query: str, *, limit: int = 10) -> PageHits:
        """The pages that answer a query, best first, each with a snippet."""
        return _search(self._scope, self._channel, query, checked_count(limit, "limit", 1))

    def links(self, page: str | PageInfo) -> builtins.list[PageLink]:
        """The links in a page, in order, those that lead nowhere too."""

        def look(site: Site) -> list[PageLink]:
            site.reading.allow("read")
            site.reading.existing(file := site.existing(page, anywhere=True))
            site.disclose.file_by_parts(file)
            links = site.links_of(file)
            found = (site.give_link(file, link, site.destination(file, link)) for link in links)
            return [link for link in found if link]

        return self._read(look)

    def backlinks(self, page: str | PageInfo) -> builtins.list[PageInfo]:
        """The other pages that link to a page."""
        return self._read(lambda site: site.backlinks(page))

    def history(self, page: str | PageInfo) -> builtins.list[Change]:
        """The changes at a page's path, newest first, even after it was deleted."""
        file = self._read(lambda site: site.find_past(page, anywhere=True))
        return Journal(self._scope).history("@/" + file)

    def put(
        self,
        page: str | PageInfo,
        text: str,
        *,
        title: str | None = None,
        version: str | None = None,
    ) -> Change:
        """Make a page or replace its text. Its title stays unless one is given.

        With the `version` that was read, it raises ConflictError if the page has changed since.
        An agent must give one to replace a page.
        """
        body = with_lf(checked_text(text, "The text", MAX_FILE_BYTES, may_be_blank=True))
        named = None if title is None else _title(title)

        def build(draft: Draft, site: Site) -> None:
            # Only a version shows that the workspace's page is meant, not a new one of the channel.
            file = site.find(page, anywhere=version is not None)
            draft.require(file, SHARE)
            if not site.exists(file):
                _check_new_path(draft, page, file)
            check_version(draft, file, version, required=draft.actor.is_agent)
            check_nothing_withheld(draft, file)
            old = draft.text(file)
            if frontmatter.header_length(body):  # New frontmatter without a title keeps the old.
                kept = None if title_in(body) else title_in(old)
                _save(draft, site, file, body, named or kept)
            else:
                header = terminated(old[: frontmatter.header_length(old)])
                _save(draft, site, file, header + body, named)

        return self._change("write page", build)

    def rename(self, page: str | PageInfo, title: str, *, version: str | None = None) -> Change:
        """Change a page's title. Its path, and so every link to it, stays."""
        named = _title(title)

        def build(draft: Draft, site: Site) -> None:
            file = _to_change(draft, site, page, version)
            _save(draft, site, file, draft.text(file), named)

        return self._change("rename page", build)

    def move(self, page: str | PageInfo, to: str) -> PageMove:
        """Move a page with all under it. Links stay as they are; `broken` has those it breaks.

        The pages stay in their wiki, unless `to` names another, as `@/wiki/plans` does.
        """

        def build(draft: Draft) -> list[PageLink]:
            return _move(draft, Site(draft, self._channel), page, to)

        change, broken = self._scope.change_with_result("move page", build)
        return PageMove(**_fields_of(change), broken=tuple(broken))

    def delete(self, page: str | PageInfo, *, version: str | None = None) -> Change:
        """Delete one page, and none under it. The journal can bring it back."""

        def build(draft: Draft, site: Site) -> None:
            draft.allow("forget")
            check_nothing_withheld(draft, file := _to_change(draft, site, page, version))
            draft.summary = f"Deleted the page {site.address(file)}."
            draft.delete(file)

        return self._change("delete page", build)

    def purge(self, page: str | PageInfo, *, dry_run: bool = False) -> mindfile.Erasure:
        """Remove one page for good with its history, even after it was deleted. No agent can."""
        assert self._purge, "only the tools' wiki has none, and no tool purges"
        file = self._read(lambda site: site.find_past(page))
        return self._purge(path="@/" + file, dry_run=dry_run)

    def _read(self, look: Callable[[Site], T]) -> T:
        return self._scope.read(lambda reading: look(Site(reading, self._channel)))

    def _change(self, reason: str, build: Callable[[Draft, Site], object]) -> Change:
        return self._scope.change(reason, lambda draft: build(draft, Site(draft, self._channel)))


def read_page(site: Site, page: object) -> Page:
    """Return a page as it is now."""
    reading = site.reading
    reading.allow("read")
    file = site.existing(page, anywhere=True)
    return _page(site, file, reading.disclose.file(file), reading.existing(file).version)


def _page(site: Site, file: str, given: Given, version: str) -> Page:
    values, body = frontmatter.split(given.text)
    return Page(
        **_fields_of(site.info(file, frontmatter.text_value(values, "title"))),
        text=body,
        version=version,
        metadata=values,
        outside=given.outside,
        withheld=given.withheld,
    )


def _to_change(draft: Draft, site: Site, page: object, version: str | None) -> str:
    """Return the file of an existing page, having checked the caller's right and the version."""
    draft.require(file := site.find(page, anywhere=version is not None), SHARE)
    if not site.exists(file):
        raise site.missing(file)
    check_version(draft, file, version)
    return file


def _title(title: object) -> str:
    return " ".join(checked_text(title, "The title", MAX_TITLE_BYTES).split())


def pages_of(site: Site, under: object, titled: int | None = None) -> list[PageInfo]:
    """Return the pages at and under a path. With `titled`, only so many are opened for titles."""
    site.reading.allow("list")
    if under is None:
        files = site.all_files()
    else:
        site.check_reach()
        space, top = split_file(site.find(under, home=site.spaces[0]))
        is_plain = isinstance(under, str) and not under.startswith("@/")
        files = site.all_files() if is_plain else site.files(space)
        files = [file for file in files if f"{split_file(file)[1]}/".startswith(f"{top}/")]
    pages = [site.info(file) for file in site.disclose.names(files, wiki=True, scanned=len(files))]
    pages.sort(key=lambda page: (page.channel or "", page.path.split("/")))
    pages[:titled] = [site.give(page.file.removeprefix("@/")) or page for page in pages[:titled]]
    return pages


def _tree_of(pages: list[PageInfo], depth: int = 1) -> list[PageNode]:
    """Nest pages by their paths. They must be sorted as `pages_of` sorts them."""
    nodes = []
    for (channel, parts), group in groupby(pages, lambda p: (p.channel, p.path.split("/")[:depth])):
        path, inside = "/".join(parts), list(group)
        children = tuple(_tree_of([page for page in inside if page.path != path], depth + 1))
        here: list[PageInfo | None] = [page for page in inside if page.path == path]
        for page in here or [None]:
            title = page.title if page else title_from(path)
            nodes.append(
                PageNode(path=path, title=title, channel=channel, page=page, children=children)
            )
            children = ()
    return nodes


def _search(scope: Scope, channel: str | None, query: str, limit: int) -> PageHits:
    """Return the best hit of each page. It asks recall for more hits until it has enough pages."""

    def best_of_each(reading: Reading) -> list[PageHit]:
        site, best = Site(reading, channel), dict[str, PageHit]()
        for hit in hits:
            file = reading.access.in_layout(hit.path)
            is_wanted = len(best) < limit and file not in best
            if is_wanted and split_file(file)[0] in site.spaces and (page := site.give(file)):
                best[file] = PageHit(**_fields_of(hit), page=page)
        return list(best.values())

    scope.read(lambda reading: Site(reading, channel).check_reach(), audited=False)
    wanted = limit * _HITS_A_PAGE
    while True:  # One long page may have all of the first hits.
        hits = Recall(scope).search(query, kind="wiki", limit=wanted, people=not scope.audience)
        found = scope.read(best_of_each, audited=False)
        if len(found) == limit or len(hits) < wanted:
            return PageHits(**{**_fields_of(hits), "hits": tuple(found)})
        wanted *= _HITS_A_PAGE


def _fields_of(value: Any) -> dict[str, Any]:
    """Return the arguments that would make this value again, so that a subclass can add more."""
    return {field.alias: getattr(value, field.name) for field in attrs.fields(type(value))}


def _save(draft: Draft, site: Site, file: str, text: str, title: str | None) -> None:
    draft.write(file, frontmatter.update(text, {"title": title} if title else {}))
    place = "" if locate(file)[0].kind == "wiki" else " for the channel"
    draft.summary = f"Saved the page {site.address(file)}{place}." if draft.edits else ""


def _move(draft: Draft, site: Site, page: object, to: object) -> list[PageLink]:
    """Move a page and those under it, and return the links that this breaks."""
    top = site.find(page)
    new_top = site.find(to, home=locate(top)[0])  # So no page leaves its channel by accident.
    (space, path), (new_space, new_path) = split_file(top), split_file(new_top)
    draft.require(top, SHARE)
    draft.require(new_top, SHARE)
    _check_new_path(draft, to, new_top)
    if space == new_space and f"{new_path}/".startswith(f"{path}/"):
        raise InvalidInputError(f"Cannot move {site.address(top)} onto or under itself.")
    moves = {
        file: site.file_in(new_space, new_path + inner[len(path) :])
        for file in site.files(space)
        if f"{(inner := split_file(file)[1])}/".startswith(f"{path}/")
    }
    if not moves:
        raise site.missing(top)
    broken = site.broken_by(moves)
    contents = {target: draft.existing(file).data for file, target in moves.items()}
    if len(contents) < len(moves):
        raise ConflictError(
            f"Two files at or under {site.address(top)} are the same page. Rename one of them."
        )
    for file in moves:
        draft.delete(file)
    for target, data in contents.items():
        if taken := draft.file(target):
            named = site.address(target if draft.disclose.name(target) else new_top)
            raise ConflictError(f"{named} exists. Choose another path.", named, taken.version)
        draft.restore(target, data)
    pages = "1 page" if len(moves) == 1 else f"{len(moves):,} pages"
    draft.summary = f"Moved {pages} from {site.address(top)} to {site.address(new_top)}."
    return broken


def _check_new_path(draft: Draft, named: object, file: str) -> None:
    """Refuse a new page's path if it holds a secret, or if no link could name it."""
    if draft.actor.is_agent and draft.settings.guard_secrets:
        refuse_secrets(str(named))  # The guard would not know the secret once it is in lower case.
    if set(path := split_file(file)[1]) & set("#[]"):
        raise InvalidInputError(f"No link could name the page {path}. Leave out # [ and ].")
