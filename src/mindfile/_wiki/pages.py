"""What the wiki returns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

import attrs

from .._core.changes import Change
from .._recall.hits import Hit, Hits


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
