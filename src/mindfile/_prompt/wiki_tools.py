"""The tools that work on the wiki."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from .._core.reading import Reading
from .._errors import InvalidInputError, NotFoundError
from .._files.files import Files
from .._format.checks import checked_count, checked_id
from .._text.quoting import element, quoted
from .._wiki.site import PageInfo, Site, backlinks
from .._wiki.wiki import Wiki, pages_of, read_page
from .replies import saved, skipped_lines, withheld_line
from .stand_ins import CopiedText, read_reply
from .tools import Caller, Parameter, Tool

_MAX_LISTED = 200
_MAX_HITS = 20
_MAX_BROKEN = 20


def _wiki(call: Caller, channel: str | None) -> Wiki:
    wiki = Wiki(call.scope, None)
    return wiki if channel is None else wiki.in_channel(channel)


def _site(reading: Reading, channel: str | None) -> Site:
    return Site(reading, None if channel is None else checked_id(channel, "channel"))


def _address(site: Site, page: PageInfo) -> str:
    return site.address(page.file.removeprefix("@/"))


def _addresses(call: Caller, channel: str | None, pages: Iterable[PageInfo]) -> list[str]:
    listed = list(pages)

    def look(reading: Reading) -> list[str]:
        site = _site(reading, channel)
        return [_address(site, page) for page in listed]

    return call.scope.read(look, audited=False)


def _read(call: Caller, page: str, offset: int = 0, channel: str | None = None) -> str:
    def look(reading: Reading) -> str:
        found = read_page(site := _site(reading, channel), page)
        return read_reply(_address(site, found), found, offset, title=found.title)

    return call.scope.read(look)


def _write(
    call: Caller,
    page: str,
    text: str | None = None,
    title: str | None = None,
    version: str | None = None,
    old: str | None = None,
    channel: str | None = None,
) -> str:
    wiki = _wiki(call, channel)
    if old is not None:
        if title is not None:
            raise InvalidInputError("Give old or a title, not both. Make two calls.")
        file = call.scope.read(lambda r: _site(r, channel).existing(page, anywhere=bool(version)))
        copied = CopiedText(call.scope, path := "@/" + file)
        old, new = copied.old(old), copied.new(text or "")
        return saved(Files(call.scope).edit(path, old, new, version=version, reason="edit page"))
    if text is not None:
        if version is not None:
            with suppress(NotFoundError):  # `put` says so better
                file = call.scope.read(lambda r: _site(r, channel).existing(page, anywhere=True))
                text = CopiedText(call.scope, "@/" + file).new(text)
        return saved(wiki.put(page, text, title=title, version=version))
    if title is None:
        raise InvalidInputError("Give the page's text, or only a title to rename it.")
    return saved(wiki.rename(page, title, version=version))


def _list(
    call: Caller,
    under: str | None = None,
    linking_to: str | None = None,
    channel: str | None = None,
) -> str:
    def look(reading: Reading) -> str:
        site = _site(reading, channel)
        if linking_to is None:
            pages = pages_of(site, under, _MAX_LISTED)
        else:
            pages = backlinks(site, linking_to)
        if not pages:
            return "No page matches."
        lines = [f"{_address(site, p)}: {p.problem or p.title}" for p in pages[:_MAX_LISTED]]
        left = len(pages) - len(lines)
        more = f"And {left:,} more. Pass under to narrow the list." if left else ""
        return element("files", quoted("\n".join(lines)), kind="wiki") + more

    if under is not None and linking_to is not None:
        raise InvalidInputError("Give under or linking_to, not both.")
    return call.scope.read(look).rstrip()


def _search(call: Caller, query: str, limit: int = 5, channel: str | None = None) -> str:
    most = min(checked_count(limit, "limit", 1), _MAX_HITS)
    hits = _wiki(call, channel).search(query, limit=most)
    found = ""
    for number, address in enumerate(_addresses(call, channel, (hit.page for hit in hits))):
        hit = hits[number]
        about = {"source": address, "title": hit.page.title}
        found += element(
            "excerpt", quoted(hit.text), **about, outside="true" if hit.outside else None
        )
    found = found.rstrip() or "Nothing found in the wiki. Try other words."
    return found + withheld_line(hits.withheld) + skipped_lines(hits.skipped)


def _move(call: Caller, page: str, to: str, channel: str | None = None) -> str:
    moved = _wiki(call, channel).move(page, to)
    if not moved.broken:
        return moved.summary
    verb = "breaks" if moved.changed else "would break"
    said = f"{moved.summary} The move {verb} {len(moved.broken):,} links."
    if not call.scope.read(lambda reading: reading.permits("read") and reading.permits("list")):
        return said
    shown = moved.broken[:_MAX_BROKEN]
    sources = _addresses(call, channel, (link.source for link in shown))
    lines = (
        f"{source} links to {link.target}" for link, source in zip(shown, sources, strict=True)
    )
    return said + "\n" + quoted("\n".join(lines)).rstrip()


def _delete(call: Caller, page: str, channel: str | None = None) -> str:
    return _wiki(call, channel).delete(page).summary


_PAGE = Parameter("page", "A path such as handbook/refunds, as wiki_list gives it.", required=True)
_CHANNEL = Parameter("channel", "Only to work in the wiki of one of the person's channels.")

TOOLS = (
    Tool(
        "wiki_read",
        "Read a page of the wiki, with its title and version.",
        (_PAGE, Parameter("offset", "Where to go on in a long text.", "integer"), _CHANNEL),
        _read,
    ),
    Tool(
        "wiki_write",
        "Create, replace, edit or rename a page of the wiki, which other people read. In a "
        "channel, a new page is the channel's; start its path with @/wiki/ to make it everyone's.",
        (
            _PAGE,
            Parameter("text", "The page in Markdown. Link to another as [[handbook/refunds]]."),
            Parameter("title", "Its title. With no text, this renames the page."),
            Parameter("version", "The version from wiki_read, to replace a page."),
            Parameter("old", "To change only a part: the exact words that text replaces."),
            _CHANNEL,
        ),
        _write,
    ),
    Tool(
        "wiki_list",
        "List the pages of the wiki with their titles.",
        (
            Parameter("under", "Only this path and the pages under it."),
            Parameter("linking_to", "Only the pages that link to this one."),
            _CHANNEL,
        ),
        _list,
    ),
    Tool(
        "wiki_search",
        "Search the wiki.",
        (
            Parameter("query", "A question, or the words to look for.", required=True),
            Parameter("limit", "How many pages, 5 by default.", "integer"),
            _CHANNEL,
        ),
        _search,
    ),
    Tool(
        "wiki_move",
        "Move a page of the wiki with the pages under it. Links are not rewritten: you are told "
        "which ones break.",
        (_PAGE, Parameter("to", "Its new path.", required=True), _CHANNEL),
        _move,
    ),
    Tool(
        "wiki_delete", "Delete a page of the wiki. Those under it stay.", (_PAGE, _CHANNEL), _delete
    ),
)
