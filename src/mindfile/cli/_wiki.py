"""`mindfile wiki`: one command for each of the wiki's main calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from mindfile import PageNode

from . import argument, command
from ._output import ATTENTION
from ._session import Session, text_of

_PAGE = argument("page", help="its path, such as handbook/refunds")


@command("wiki list", "print the tree of pages", tool="wiki_list")
def _tree(session: Session) -> None:
    def lines(nodes: Iterable[PageNode], indent: str) -> Iterator[str]:
        for node in nodes:
            channel = f" [{node.channel}]" if node.channel else ""
            yield f"{indent}{node.title} ({node.path}){channel}"
            yield from lines(node.children, indent + "  ")

    tree = session.widest.wiki.tree()
    session.output.lines(tree, lines(tree, ""), "There are no pages.")


@command("wiki show", "print a page", tool="wiki_read")
@_PAGE
def _show(session: Session, page: str) -> None:
    found = session.widest.wiki.get(page)
    session.output.result(found, found.text)


@command("wiki search", "find pages", tool="wiki_search")
@argument("query", nargs="+", help="some words")
def _search(session: Session, query: list[str]) -> int:
    hits = session.widest.wiki.search(text_of(query))
    lines = [f"{hit.page.path}: {' '.join(hit.text.split())}" for hit in hits]
    session.output.lines(hits, lines, "Nothing found.")
    return 0 if hits else ATTENTION


@command("wiki backlinks", "list the pages that link to one", tool="wiki_read")
@_PAGE
def _backlinks(session: Session, page: str) -> None:
    pages = session.widest.wiki.backlinks(page)
    session.output.lines(pages, (one.path for one in pages), "No page links here.")


@command("wiki put", "make or replace a page", creates=True, tool="wiki_write")
@_PAGE
@argument("text", nargs="+", help="the words, or - for standard input")
@argument("--title", help="its title")
@argument("--base", metavar="VERSION", help="refuse if the page is at another version")
def _put(session: Session, page: str, text: list[str], title: str | None, base: str | None) -> int:
    change = session.widest.wiki.put(page, text_of(text), title=title, version=base)
    return session.output.change(change)


@command("wiki rename", "change a page's title", tool="wiki_write")
@_PAGE
@argument("title", help="the new one")
def _rename(session: Session, page: str, title: str) -> int:
    return session.output.change(session.widest.wiki.rename(page, title))


@command("wiki move", "move a page and those under it", tool="wiki_move")
@_PAGE
@argument("to", help="the new path")
def _move(session: Session, page: str, to: str) -> int:
    moved = session.widest.wiki.move(page, to)
    for link in moved.broken:
        session.output.warn(f"{link.source.path}:{link.line} still links to {link.target}.")
    return session.output.change(moved)


@command("wiki delete", "delete one page", tool="wiki_delete")
@_PAGE
def _delete(session: Session, page: str) -> int:
    return session.output.change(session.widest.wiki.delete(page))
