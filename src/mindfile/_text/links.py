"""The `[[wiki links]]` and relative Markdown links of a text. Code and comments hold none."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote

from .blocks import block_parser, blotted
from .diffs import split_lines
from .frontmatter import header_length
from .patterns import pattern

_ESCAPED = pattern(r"\\([!-/:-@\[-`{-~])")
_LINK = pattern(
    r"\\[\\\[\]!]"
    r"|(?P<bang>!?)(?:\[\[(?P<wiki>[^\[\]\n]{1,1000}+)\]\](?!\()"
    r"|\[(?P<label>(?:[^\[\]\\]|\\.|\[[^\[\]]{0,200}+\]){0,1000}+)\]\(\s{0,20}+"
    r"(?P<to><[^<>\n]{0,2000}+>|(?:[^\s()\\]|\\.|\([^\s()]{0,200}+\)){0,2000}+)"
    r"""(?:\s{1,20}+(?:"[^"]{0,500}+"|'[^']{0,500}+'|\([^()]{0,500}+\)))?\s{0,20}+\))"""
    # A definition needs a dot or a slash, so that `[todo]: later` is prose.
    r"|^ {0,3}\[(?P<name>[^\[\]\n^]{1,200}+)\]:[ \t]{0,20}+(?=\S{0,2000}[./]\w|<)"
    r"""(?P<defined><[^<>\n]{1,2000}+>|\S{1,2000}+)(?:[ \t]+["'(].*)?[ \t]*$""",
    re.MULTILINE,
)
_NOT_RELATIVE = pattern(r"[A-Za-z][A-Za-z0-9+.-]*:|/|www\.")
_TARGET = {"wiki": pattern(r"(?:(?!\\\|)[^#|])*"), "markdown": pattern(r"<?([^#?>]*)")}
#: OpenClaw's agents write these to steer its gateway, and they end up in its logs.
_GATEWAY_TAG = pattern(r"reply_to_current|audio_as_voice|(?:reply_to|/?tts) ?:.*|/?tts")
_RAW_HTML = pattern(r"\s*<(?:pre|script|style|textarea)\b", re.IGNORECASE)


class Link(NamedTuple):
    kind: Literal["wiki", "markdown"]
    #: The page or the file, without the anchor; percent-decoded in a Markdown link. Never empty.
    target: str
    #: Counted from 1.
    line: int
    #: What follows the `#`.
    anchor: str | None = None
    #: The alias of `[[page|alias]]`, or the text of `[text](file)`.
    label: str | None = None
    #: Whether it is shown in place: `![[page]]`, or an image.
    embedded: bool = False


def links_in(text: str) -> list[Link]:
    """Return the links of LF text that lead to another page or file, in order."""
    return [link for link, _, _ in _links(text)]


def retargeted(text: str, new_target: Callable[[Link], str | None]) -> str:
    """Return the text with other targets for its links. Labels, anchors, titles and code stay."""
    pieces, at = [], 0
    for link, start, match in _links(text):
        if (target := new_target(link)) in (None, link.target):
            continue
        first, end = match.span(next(name for name in ("wiki", "to", "defined") if match[name]))
        typed = _TARGET[link.kind].match(text, start + first, start + end)
        assert typed and target
        first, end = typed.span(typed.lastindex or 0)
        if link.kind == "markdown":
            target = re.sub(r"[\s%()<>#?]", lambda char: quote(char[0]), target)
        pieces += [text[at:first], target]
        at = end
    return "".join(pieces) + text[at:]


def _links(text: str) -> Iterator[tuple[Link, int, re.Match[str]]]:
    """Yield each link, the place where its paragraph starts, and its match in that paragraph."""
    if not any(mark in text for mark in ("[[", "](", "]:")):
        return
    line, counted = 1, 0
    for start, prose in _prose(text):
        for match in _LINK.finditer(blotted(prose)):
            line += text.count("\n", counted, start + match.start())
            counted = start + match.start()
            if link := _link(match, prose, line):
                yield link, start, match


def joined(source: str, target: str) -> str | None:
    """Return where a relative link in `source` leads, or None if that is above the top folder."""
    path = posixpath.normpath(posixpath.join(posixpath.dirname(source), target))
    return None if path == ".." or path.startswith("../") else path


def _link(match: re.Match[str], prose: str, line: int) -> Link | None:
    def typed(group: str) -> str:
        return prose[match.start(group) : match.end(group)] if match[group] else ""

    embedded = bool(match["bang"])
    if match["wiki"]:
        place, _, label = typed("wiki").replace("\\|", "|").partition("|")  # escaped in a table
        target, _, anchor = map(str.strip, place.partition("#"))
        if _GATEWAY_TAG.fullmatch(target):
            return None
        link = Link("wiki", target, line, anchor or None, label.strip() or None, embedded)
    else:
        place = _ESCAPED.sub(r"\1", (typed("to") or typed("defined")).strip("<>").strip())
        if _NOT_RELATIVE.match(place):
            return None
        target, _, anchor = place.partition("#")
        target, label = unquote(target.partition("?")[0]), typed("label") or typed("name")
        link = Link("markdown", target, line, unquote(anchor) or None, label or None, embedded)
    return link if link.target else None


def _prose(text: str) -> Iterator[tuple[int, str]]:
    """Yield each run of lines that a link or a code span cannot leave, with where it starts."""
    header = header_length(text)
    if header:
        yield 0, text[:header]
    starts = [header]
    for line in split_lines(text[header:]):
        starts.append(starts[-1] + len(line))
    done = 0
    for token in block_parser().parse(text[header:].replace("\r", " ")):
        is_html = token.type == "html_block" and not _RAW_HTML.match(token.content)
        if (token.type == "inline" or is_html) and token.map and token.map[0] >= done:
            first, done = token.map[0], min(token.map[1], len(starts) - 1)
            yield starts[first], text[starts[first] : starts[done]]
