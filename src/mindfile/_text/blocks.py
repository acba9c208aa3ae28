"""Cutting a Markdown text into blocks: notes, headings, rules and frontmatter.

A note is a paragraph, a top-level list item with all that is nested in it, a table or a fenced
block. It is known by its key, which is a hash of its words, so it keeps its labels and its sources
when it is moved or wrapped differently.

markdown-it-py decides where blocks start, but it is too slow to parse a whole file after each small
change. So the text is first cut at lines that can only start a new block, and the result for each
piece is cached. So is the result for each stretch of about 2,000 characters.

Comments and code spans are no part of the prose. A comment is written `<!-- like this -->` or, as
Obsidian has it, `%% like this %%`.
"""

from __future__ import annotations

import hashlib
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple

from .diffs import split_lines
from .encoding import normalized
from .frontmatter import header_length
from .patterns import pattern

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

Kind = Literal["note", "heading", "frontmatter", "rule"]

BULLET = pattern(r" {0,3}(?:[-*+]|\d{1,9}[.)])(?:[ \t\xa0]+|(?=\n)|\Z)")
#: Markdown's way to end a list before an indented block. It is no note.
SEPARATOR = "<!-- -->\n"
_PASTED_SPACE = pattern(r"(?m)^( *(?:[-*+]|\d{1,9}[.)]|#{1,6}))\xa0")  # as web pages have it
_INTERRUPTS = pattern(r"[-*+] +\S|#{1,6} ")
_FRESH_START = pattern(r"\n(?=[-*+] +\S|#{1,6} )|\n\n(?=\S)")
#: A paragraph, a list item that is no rule, or a heading.
_ONE_LINE = pattern(r"(?:[^\W\d_]|[-*+] [-* ]*+[^\s]|(#{1,6}) )[^\n]*\n*")
_CACHED_CHARS = 100_000
_SHORT_CHARS = 2000
_LINE_MARKS = pattern(r"^[ \t>*+\d.)-]*", re.MULTILINE)
_MAX_QUOTE_CHANGES = 40
_STRETCH_CHARS = 2000
_LEAD_IN = pattern(r"[^\n]*[:?\N{FULLWIDTH COLON}][*_]*|(\*\*|__)[^\n*_]+\1")


class Block(NamedTuple):
    kind: Kind
    start: int  # zero-based lines, the end exclusive
    end: int
    source: str
    headings: tuple[str, ...] = ()  # outermost first; a heading's own title comes last
    level: int = 0

    @property
    def section(self) -> str | None:
        return self.headings[-1] if self.headings else None

    @property
    def text(self) -> str:
        """The block without its bullet, or a heading without its marks."""
        return self.headings[-1] if self.kind == "heading" else without_bullet(self.source)

    @property
    def key(self) -> str:
        if self.kind == "heading" or len(self.source) > _SHORT_CHARS:
            return key_of(self.text)
        return _key_of_source(self.source)


class _Place(NamedTuple):
    """A line, and the headings above it with their levels."""

    line: int
    levels: tuple[int, ...] = ()
    headings: tuple[str, ...] = ()


def without_bullet(source: str) -> str:
    bullet = BULLET.match(source)
    if not bullet:
        return source.strip("\n").rstrip()
    text = source[bullet.end() :]
    if "\n" in text.rstrip():
        text = re.sub(rf"\n {{1,{bullet.end()}}}", "\n", text)
    return text.strip()


def squeezed(text: str) -> str:
    """Return the text without the differences that wrapping or Unicode composition make."""
    return " ".join(normalized("NFC", text).split())


def key_of(text: str) -> str:
    """Return the hash that identifies a note wherever it is moved, and whatever its bullet."""
    return hashlib.sha256(squeezed(text).encode("utf-8", "replace")).hexdigest()[:16]


@lru_cache(maxsize=4096)
def _key_of_source(source: str) -> str:
    return key_of(without_bullet(source))


def parse(text: str) -> tuple[Block, ...]:
    """Return the blocks of a text, in order. Each line that is not blank is in exactly one."""
    return _parse_cached(text) if len(text) <= _CACHED_CHARS else _parse_long(text)


def body_of(text: str) -> list[Block]:
    """Return all blocks but the frontmatter."""
    return [block for block in parse(text) if block.kind != "frontmatter"]


def notes_in(text: str) -> list[Block]:
    return [block for block in parse(text) if block.kind == "note"]


def stay_apart(above: str, gap: str, below: str) -> bool:
    """Return whether two pieces of Markdown keep their blocks with only this gap between them."""
    if _INTERRUPTS.match(below) and "<" not in above:
        return True

    def sources(piece: str) -> list[str]:
        return [span.source for span in _spans(piece)[0] if span.source != SEPARATOR]

    return sources(above + gap + below) == sources(above) + sources(below)


def _parse(text: str) -> tuple[Block, ...]:
    at = header_length(text)
    place, reach = _Place(text.count("\n", 0, at)), _STRETCH_CHARS
    blocks = [Block("frontmatter", 0, len(split_lines(text[:at])), text[:at])] if at else []
    while at < len(text):
        cut = _FRESH_START.search(text, at + reach)
        end = cut.end() if cut else len(text)
        read = _stretch_cached if end - at < 4 * _STRETCH_CHARS else _stretch
        found, after, unclosed = read(text[at:end], place)
        if unclosed and end < len(text):
            reach = 2 * (end - at)
        else:
            blocks += found
            at, place, reach = end, after, _STRETCH_CHARS
    return tuple(blocks)


def _stretch(text: str, place: _Place) -> tuple[list[Block], _Place, bool]:
    """Return a stretch's blocks, the place after it, and whether its last block is unclosed."""
    cuts = [0, *(match.end() for match in _FRESH_START.finditer(text)), len(text)]
    line, levels, headings = place
    blocks, unclosed = [], False
    index, last = 0, len(cuts) - 1
    while index < last:
        reach = 1
        while True:  # a fence or an HTML block may run past a cut
            stop = min(index + reach, last)
            piece = text[cuts[index] : cuts[stop]]
            spans, unclosed = _spans_cached(piece) if len(piece) < _SHORT_CHARS else _spans(piece)
            if not unclosed or stop == last:
                break
            reach *= 2
        for kind, start, end, source, own_title, level in spans:
            if level:
                levels = (*(outer for outer in levels if outer < level), level)
                headings = headings[: len(levels) - 1] + own_title
            blocks.append(Block(kind, line + start, line + end, source, headings, level))
        line += piece.count("\n")
        index = stop
    return blocks, _Place(line, levels, headings), unclosed


def _spans(piece: str) -> tuple[list[Block], bool]:
    """Return the blocks of a piece, and whether the last one may go on after it.

    The result must hold wherever the piece stands. So its lines are counted from the piece's start,
    and only a heading has `headings`, which are its own title.
    """
    if simple := _ONE_LINE.fullmatch(piece):
        source = piece[: piece.find("\n") + 1] or piece
        if not simple[1]:
            return [Block("note", 0, 1, source)], False
        if not source.rstrip().endswith("#"):
            title = source.lstrip("#").strip()
            return [Block("heading", 0, 1, source, (title,), len(simple[1]))], False
    lines = split_lines(piece)
    parser = block_parser(quotes=not _has_too_many_quotes(piece))
    tokens = parser.parse(_PASTED_SPACE.sub(r"\1 ", piece.replace("\r", " ")))
    starts: dict[int, tuple[Kind, tuple[str, ...], int]] = {}
    unclosed = False
    for index, token in enumerate(tokens):
        is_item = token.type == "list_item_open" and token.level == 1
        is_block = token.level == 0 and not token.type.endswith("list_open")
        if token.map is None or not (is_item or is_block):
            continue
        unclosed = token.type in ("fence", "html_block") and token.map[1] >= len(lines)
        if token.type == "heading_open":
            title = " ".join(tokens[index + 1].content.split())
            starts[token.map[0]] = ("heading", (title,), int(token.tag[1]))
        else:
            is_rule = token.type == "hr" or lines[token.map[0]].rstrip() == SEPARATOR.rstrip()
            starts[token.map[0]] = ("rule" if is_rule else "note", (), 0)
    spans = []
    for start, end in pairwise([*starts, len(lines)]):
        kind, own_title, level = starts[start]
        while end > start + 1 and not lines[end - 1].strip():
            end -= 1
        source = "".join(lines[start:end])
        if source.strip():
            spans.append(Block(kind, start, end, source, own_title, level))
    return spans, unclosed


def _has_too_many_quotes(piece: str) -> bool:
    """Return whether quotations would make markdown-it slow.

    For each one it reads on to the next blank line, which takes quadratic time.
    """
    if piece.count(">") <= _MAX_QUOTE_CHANGES // 2:
        return False
    depths = (marks.count(">") for marks in _LINE_MARKS.findall(piece))
    return sum(1 for _ in groupby(depths)) > _MAX_QUOTE_CHANGES


@cache
def block_parser(*, quotes: bool = True) -> MarkdownIt:
    from markdown_it import MarkdownIt

    # Without the reference rule, a link definition is a paragraph and so a note like any other.
    parser = MarkdownIt("commonmark").enable("table").disable(["inline", "text_join", "reference"])
    return parser if quotes else parser.disable("blockquote")


_parse_cached = lru_cache(maxsize=64)(_parse)
_parse_long = lru_cache(maxsize=2)(_parse)
_stretch_cached = lru_cache(maxsize=1024)(_stretch)
_spans_cached = lru_cache(maxsize=4096)(_spans)


def is_lead_in(block: Block) -> bool:
    """Return whether a block introduces what follows, as the paragraph "Never do:" does."""
    is_paragraph = block.kind == "note" and not BULLET.match(block.source)
    return is_paragraph and _LEAD_IN.fullmatch(block.text) is not None


def lead_ins(blocks: Sequence[Block]) -> dict[int, Block]:
    """Return the lead-in that each block is or stands under, by the block's first line.

    A lead-in holds for the block after it, and for the list items that follow that block.
    """
    found = {}
    lead, is_first = None, False
    for block in blocks:
        if lead is None and block.source.startswith("- "):
            continue  # most blocks, and the quickest test
        if is_lead_in(block):
            lead, is_first = block, True
        elif block.kind == "note" and lead and (is_first or BULLET.match(block.source)):
            is_first = False
        else:
            lead = None
        if lead:
            found[block.start] = lead
    return found


#: Percent signs that touch a word or a quote, as in `50%%`, `%%i` or `'%%a%%'`, are only text.
_OPENING, _CLOSING = r"(?<![^\s.,;:!?)])%%", r"%%(?![\w%'])"
PERCENT_COMMENT = rf"{_OPENING}(?P<comment>(?:(?!%%).)+){_CLOSING}"
_OPENER = pattern(rf"\\[\\`<]|`+|<!--|{_OPENING}")
_CLOSER = pattern(rf"`+|-->|{_CLOSING}")


def blotted(prose: str) -> str:
    """Return the text with its code spans and comments overwritten, at the same length."""
    pieces, at = [], 0
    for start, end in _code_and_comments(prose):
        pieces += [prose[at:start], "x" * (end - start)]
        at = end
    return "".join(pieces) + prose[at:]


def without_comments(source: str) -> str:
    """Return a block as a Markdown viewer shows it. A mere comment gives an empty string."""
    if "<!--" not in source and "%%" not in source:
        return source
    if source.startswith(("    ", "\t")) or "~~~" in source:
        return source  # in code, a comment is an example of one
    pieces, at = [], 0
    for start, end in _code_and_comments(source):
        if source[start] != "`":
            pieces.append(source[at:start].rstrip(" "))
            at = end
    left = "".join(pieces) + source[at:]
    return left if without_bullet(left) else ""


def _code_and_comments(prose: str) -> Iterator[tuple[int, int]]:
    """Yield where each starts and ends. One that is never closed is plain text."""
    closers: dict[str, list[int]] = {}
    for closer in _CLOSER.finditer(prose):
        closers.setdefault(closer[0], []).append(closer.end())
    at = 0
    for opener in _OPENER.finditer(prose):
        ends = closers.get("-->" if opener[0] == "<!--" else opener[0], [])
        closing = bisect_right(ends, opener.end())
        if opener.start() >= at and closing < len(ends):
            at = ends[closing]
            yield opener.start(), at
