"""The tools that work on the wiki. Pages are shown for editing as `file_tools.py` describes."""

from contextlib import suppress
from typing import Annotated

from .._core.reading import Reading
from .._errors import InvalidInputError, NotFoundError
from .._files.files import Files
from .._format.checks import checked_count, checked_id
from .._text.quoting import element, quoted
from .._wiki.site import PageInfo, Site, backlinks
from .._wiki.wiki import Wiki, pages_of, read_page
from .file_tools import MAX_LISTED, CopiedText, Offset, excerpt, read_reply, saved
from .tools import Caller, skipped_lines, tool, withheld_line

_MAX_HITS = 20
_MAX_BROKEN = 20

_Page = Annotated[str, "A path such as handbook/refunds, as wiki_list gives it."]
_Channel = Annotated[str | None, "Only to work in the wiki of one of the person's channels."]


@tool("Read a page of the wiki, with its title and version.")
def wiki_read(call: Caller, page: _Page, offset: Offset = 0, channel: _Channel = None) -> str:
    def look(reading: Reading) -> str:
        found = read_page(site := _site(reading, channel), page)
        return read_reply(_address(site, found), found, offset, found.title)

    return call.scope.read(look)


@tool(
    "Create, replace, edit or rename a page of the wiki, which other people read. In a "
    "channel, a new page is the channel's; start its path with @/wiki/ to make it everyone's."
)
def wiki_write(
    call: Caller,
    page: _Page,
    text: Annotated[str, "The page in Markdown. Link to another as [[handbook/refunds]]."] = "",
    title: Annotated[str | None, "Its title. With no text, this renames the page."] = None,
    version: Annotated[str | None, "The version from wiki_read, to replace a page."] = None,
    old: Annotated[str, "To change only a part: the exact words that text replaces."] = "",
    channel: _Channel = None,
) -> str:
    def find_file(reading: Reading) -> str:
        return "@/" + _site(reading, channel).existing(page, anywhere=bool(version))

    wiki = _wiki(call, channel)
    if old:
        if title:
            raise InvalidInputError("Give old or a title, not both. Make two calls.")
        copied = CopiedText(call.scope, path := call.scope.read(find_file))
        old, new = copied.old(old), copied.new(text)
        return saved(Files(call.scope).edit(path, old, new, version=version, reason="edit page"))
    if text:
        if version:
            with suppress(NotFoundError):  # `put` has a better message for this.
                text = CopiedText(call.scope, call.scope.read(find_file)).new(text)
        return saved(wiki.put(page, text, title=title, version=version))
    if not title:
        raise InvalidInputError("Give the page's text, or only a title to rename it.")
    return saved(wiki.rename(page, title, version=version))


@tool("List the pages of the wiki with their titles.")
def wiki_list(
    call: Caller,
    under: Annotated[str | None, "Only this path and the pages under it."] = None,
    linking_to: Annotated[str | None, "Only the pages that link to this one."] = None,
    channel: _Channel = None,
) -> str:
    def look(reading: Reading) -> str:
        site = _site(reading, channel)
        pages = backlinks(site, linking_to) if linking_to else pages_of(site, under, MAX_LISTED)
        if not pages:
            return "No page matches."
        lines = [f"{_address(site, p)}: {p.problem or p.title}" for p in pages[:MAX_LISTED]]
        left = len(pages) - len(lines)
        more = f"And {left:,} more. Pass under to narrow the list." if left else ""
        return element("files", quoted("\n".join(lines)), kind="wiki") + more

    if under and linking_to:
        raise InvalidInputError("Give under or linking_to, not both.")
    return call.scope.read(look).rstrip()


@tool("Search the wiki.")
def wiki_search(
    call: Caller,
    query: Annotated[str, "A question, or the words to look for."],
    limit: Annotated[int, "How many pages, 5 by default."] = 5,
    channel: _Channel = None,
) -> str:
    most = min(checked_count(limit, "limit", 1), _MAX_HITS)
    hits, found = _wiki(call, channel).search(query, limit=most), ""
    for at, address in enumerate(_addresses(call, channel, [hit.page for hit in hits])):
        found += excerpt(hits[at].text, hits[at].outside, source=address, title=hits[at].page.title)
    found = found.rstrip() or "Nothing found in the wiki. Try other words."
    return found + withheld_line(hits.withheld) + skipped_lines(hits.skipped)


@tool(
    "Move a page of the wiki with the pages under it. Links are not rewritten: you are told "
    "which ones break."
)
def wiki_move(
    call: Caller, page: _Page, to: Annotated[str, "Its new path."], channel: _Channel = None
) -> str:
    moved = _wiki(call, channel).move(page, to)
    if not moved.broken:
        return moved.summary
    verb = "breaks" if moved.changed else "would break"
    said = f"{moved.summary} The move {verb} {len(moved.broken):,} links."
    if not call.scope.read(lambda reading: reading.permits("read") and reading.permits("list")):
        return said
    shown = moved.broken[:_MAX_BROKEN]
    sources = _addresses(call, channel, [link.source for link in shown])
    lines = (f"{at} links to {link.target}" for link, at in zip(shown, sources, strict=True))
    return said + "\n" + quoted("\n".join(lines)).rstrip()


@tool("Delete a page of the wiki. Those under it stay.")
def wiki_delete(call: Caller, page: _Page, channel: _Channel = None) -> str:
    return _wiki(call, channel).delete(page).summary


def _wiki(call: Caller, channel: str | None) -> Wiki:
    wiki = Wiki(call.scope, None)
    return wiki if channel is None else wiki.in_channel(channel)


def _site(reading: Reading, channel: str | None) -> Site:
    return Site(reading, None if channel is None else checked_id(channel, "channel"))


def _address(site: Site, page: PageInfo) -> str:
    return site.address(page.file.removeprefix("@/"))


def _addresses(call: Caller, channel: str | None, pages: list[PageInfo]) -> list[str]:
    """Return the shortest name by which the agent can ask for each of the pages."""

    def look(reading: Reading) -> list[str]:
        site = _site(reading, channel)
        return [_address(site, page) for page in pages]

    return call.scope.read(look, audited=False)
