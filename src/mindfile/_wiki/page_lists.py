"""Pages as a list, as a tree and as the hits of a search."""

from __future__ import annotations

from itertools import groupby
from typing import Any

import attrs

from .._core.reading import Reading
from .._core.scope import Scope
from .._recall.recall import Recall
from .pages import PageHit, PageHits, PageInfo, PageNode
from .site import Site, split_file, title_from

_HITS_A_PAGE = 4


def pages_of(site: Site, under: object, titled: int | None = None) -> list[PageInfo]:
    """With `titled`, only the first so many are opened for their titles."""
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


def tree_of(pages: list[PageInfo], depth: int = 1) -> list[PageNode]:
    """`pages` are sorted as `pages_of` sorts them."""
    nodes = []
    for (channel, parts), group in groupby(pages, lambda p: (p.channel, p.path.split("/")[:depth])):
        path, inside = "/".join(parts), list(group)
        children = tuple(tree_of([page for page in inside if page.path != path], depth + 1))
        here: list[PageInfo | None] = [page for page in inside if page.path == path]
        for page in here or [None]:
            title = page.title if page else title_from(path)
            nodes.append(
                PageNode(path=path, title=title, channel=channel, page=page, children=children)
            )
            children = ()
    return nodes


def search(scope: Scope, channel: str | None, query: str, limit: int) -> PageHits:
    def check(reading: Reading) -> None:
        Site(reading, channel).check_reach()

    def best_of_each(reading: Reading) -> list[PageHit]:
        site, best = Site(reading, channel), dict[str, PageHit]()
        for hit in hits:
            file = reading.access.in_layout(hit.path)
            is_wanted = len(best) < limit and file not in best
            if is_wanted and split_file(file)[0] in site.spaces and (page := site.give(file)):
                best[file] = PageHit(**fields_of(hit), page=page)
        return list(best.values())

    scope.read(check, audited=False)
    wanted = limit * _HITS_A_PAGE
    while True:  # a long page may have every one of the first hits
        hits = Recall(scope).search(query, kind="wiki", limit=wanted, people=not scope.audience)
        found = scope.read(best_of_each, audited=False)
        if len(found) == limit or len(hits) < wanted:
            return PageHits(**{**fields_of(hits), "hits": tuple(found)})
        wanted *= _HITS_A_PAGE


def fields_of(value: Any) -> dict[str, Any]:
    """The arguments that would make this value again."""
    return {field.alias: getattr(value, field.name) for field in attrs.fields(type(value))}
