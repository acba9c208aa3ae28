"""`ws.wiki`, `memory.wiki` and `person.wiki`."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import TypeVar

import mindfile

from .._core.access import SHARE
from .._core.changes import Change
from .._core.disclosure import Given
from .._core.draft import Draft
from .._core.scope import Scope
from .._files.documents import check_nothing_withheld, check_version
from .._format.checks import (
    MAX_FILE_BYTES,
    MAX_TITLE_BYTES,
    checked_count,
    checked_id,
    checked_text,
)
from .._memory.journal import Journal
from .._text import frontmatter
from .._text.encoding import with_lf
from . import page_edits, page_links, page_lists
from .page_lists import fields_of
from .pages import Page, PageHits, PageInfo, PageLink, PageMove, PageNode
from .site import Site

T = TypeVar("T")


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
        self._purge = purge  # that of the handle which made this one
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
        return self._read(lambda site: page_lists.pages_of(site, under))

    def tree(self) -> builtins.list[PageNode]:
        """The pages, nested by their paths."""
        return page_lists.tree_of(self.list())

    def search(self, query: str, *, limit: int = 10) -> PageHits:
        """The pages that answer a query, best first, each with a snippet."""
        return page_lists.search(
            self._scope, self._channel, query, checked_count(limit, "limit", 1)
        )

    def links(self, page: str | PageInfo) -> builtins.list[PageLink]:
        """The links in a page, in order, those that lead nowhere too."""

        def look(site: Site) -> list[PageLink]:
            site.reading.allow("read")
            site.reading.existing(file := site.existing(page, anywhere=True))
            site.disclose.file_by_parts(file)
            found = (
                page_links.give_link(
                    site, file, to, page_links.destination(site, site.index, file, to)
                )
                for to in page_links.links_of(site, file)
            )
            return [link for link in found if link]

        return self._read(look)

    def backlinks(self, page: str | PageInfo) -> builtins.list[PageInfo]:
        """The other pages that link to a page."""
        return self._read(lambda site: page_links.backlinks(site, page))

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
        return self._change(
            "write page", lambda d, s: page_edits.put(d, s, page, body, named, version)
        )

    def rename(self, page: str | PageInfo, title: str, *, version: str | None = None) -> Change:
        """Change a page's title. Its path, and so every link to it, stays."""
        named = _title(title)

        def build(draft: Draft, site: Site) -> None:
            file = _to_change(draft, site, page, version)
            page_edits.save(draft, site, file, draft.text(file), named)

        return self._change("rename page", build)

    def move(self, page: str | PageInfo, to: str) -> PageMove:
        """Move a page with all under it. Links stay as they are; `broken` has those it breaks.

        The pages stay in their wiki, unless `to` names another, as `@/wiki/plans` does.
        """
        broken: list[PageLink] = []

        def build(draft: Draft, site: Site) -> None:
            broken[:] = page_edits.move(draft, site, page, to)

        return PageMove(**fields_of(self._change("move page", build)), broken=tuple(broken))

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
    reading = site.reading
    reading.allow("read")
    file = site.existing(page, anywhere=True)
    return _page(site, file, reading.disclose.file(file), reading.existing(file).version)


def _page(site: Site, file: str, given: Given, version: str) -> Page:
    values, body = frontmatter.split(given.text)
    return Page(
        **fields_of(site.info(file, frontmatter.text_value(values, "title"))),
        text=body,
        version=version,
        metadata=values,
        outside=given.outside,
        withheld=given.withheld,
    )


def _to_change(draft: Draft, site: Site, page: object, version: str | None) -> str:
    draft.require(file := site.find(page, anywhere=version is not None), SHARE)
    if not site.exists(file):
        raise site.missing(file)
    check_version(draft, file, version)
    return file


def _title(title: object) -> str:
    return " ".join(checked_text(title, "The title", MAX_TITLE_BYTES).split())
