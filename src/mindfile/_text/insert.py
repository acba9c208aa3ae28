"""Putting notes under their headings. No line that is there changes.

`add_note` adds one note to a section named by its title. `insert_notes` adds many in one pass,
each under its whole trail of headings and its lead-in. Both choose a *position*, which is the
number of blocks that stay above the new ones, and leave the blank lines to `_spliced`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from .blocks import BULLET, Block, lead_ins, parse, squeezed
from .diffs import split_lines, terminated
from .editing import as_item, barrier, is_unclosed, same_title

#: The titles of the headings above a block, outermost first.
Trail = tuple[str, ...]

#: A title that only says what kind of file this is, and so nothing about a note.
_GENERIC_TITLE = re.compile(r"(?:long.term )?(?:memory|user|about|notes)(?: index|\.md\b.*)?")
_DEEPEST = 6


class NewNote(NamedTuple):
    """A block of Markdown and its place. With no `source`, only the place is made."""

    source: str
    trail: Trail = ()
    #: The source of the lead-in that it stands under, such as `Never do:`.
    lead: str = ""
    #: The level that the first heading of its trail had where it came from.
    level: int = 2


class _SectionSpan(NamedTuple):
    level: int
    #: Its blocks are `blocks[start:end]`, without subsections or a closing rule.
    start: int
    end: int


def add_note(text: str, note: str, section: str | None = None) -> str:
    """Add a list item at the end of a section, made if missing, or of the whole text."""
    blocks = parse(text)
    position = _end_of_titled(blocks, section) if section else len(blocks)
    if section and not position:
        return add_source(text, f"## {squeezed(section)}\n\n{as_item(note)}")
    above = blocks[position - 1].source if position else ""
    bullet = above[:2] if above[:2] in ("* ", "+ ") else "- "
    if position == len(blocks) and above[:2] == bullet and text.endswith(above):
        return terminated(text) + as_item(note, bullet)  # the usual case: the last list grows
    return _spliced(text, {position: [as_item(note, bullet)]})


def add_source(text: str, source: str) -> str:
    """Add Markdown at the end."""
    return _spliced(text, {len(parse(text)): [source]})


def insert_notes(text: str, notes: Iterable[NewNote]) -> str:
    """Add each note at the end of its section, which is made if it is missing."""
    blocks = parse(text)
    sections, outer_ends = _sections(blocks)
    leads = lead_ins(blocks)
    inserted: dict[int, list[str]] = {}
    missing = []
    for key, group in _by_section(notes).items():
        if key not in sections:
            missing.append((key, group))
            continue
        _, start, end = sections[key]
        lead = leads.get(blocks[end - 1].start) if end else None
        loose, rest = _arranged(group, lead, is_bare=bool(lead) and lead == blocks[end - 1])
        if loose:
            first_lead = next(at for at in range(start, end) if blocks[at].start in leads)
            inserted.setdefault(first_lead, []).extend(loose)
        inserted.setdefault(end, []).extend(rest)

    # A new section goes behind all that is under the nearest of its headings that exists.
    # Where several such headings end at one position, the innermost is served first.
    top = 1 if not title_depth(blocks) and any(block.level == 1 for block in blocks) else 2
    last: Trail = ()
    for key, group in sorted(missing, key=lambda pair: -_known_depth(pair[0], sections)):
        depth = _known_depth(key, sections)
        if not depth:
            top = min(top, group[0].level)
        level = sections[key[:depth]].level + 1 if depth else top
        sources = inserted.setdefault(outer_ends[key[:depth]] if depth else len(blocks), [])
        for at, title in enumerate(group[0].trail[depth:], depth):
            if key[: at + 1] != last[: at + 1]:
                sources.append(_heading(title, level + at - depth))
        sources += _arranged(group, None, is_bare=False)[1]
        last = key
    return _spliced(text, inserted)


def folded_trail(trail: Trail) -> Trail:
    return tuple(squeezed(title).casefold() for title in trail)


def title_depth(blocks: Sequence[Block]) -> int:
    """Return 1 if the first heading is the file's title, being alone at its level, else 0."""
    levels = [block.level for block in blocks if block.level]
    return int(levels[:1] == [1] and levels.count(1) == 1)


def is_generic(title: str) -> bool:
    return _GENERIC_TITLE.fullmatch(title.casefold()) is not None


def _end_of_titled(blocks: Sequence[Block], title: str) -> int:
    """Return the position at the end of the first section with this title, or else 0."""
    end = 0
    for position, block in enumerate(blocks, 1):
        if end and block.level:
            break
        is_start = block.level and same_title(block.section, title)
        if is_start or (end and block.kind != "rule"):
            end = position
    return end


def _sections(blocks: Sequence[Block]) -> tuple[dict[Trail, _SectionSpan], dict[Trail, int]]:
    """Return two tables by folded trail: each section, and where it ends with its subsections."""
    sections: dict[Trail, _SectionSpan] = {(): _SectionSpan(0, 0, 0)}
    outer_ends: dict[Trail, int] = {}
    has_title, is_under_generic = title_depth(blocks), False
    starts = [at for at, block in enumerate(blocks) if block.level or at == 0]
    for start, end in pairwise([*starts, len(blocks)]):
        first = blocks[start]
        while end > start and blocks[end - 1].kind == "rule":
            end -= 1
        if first.level == 1:
            is_under_generic = is_generic(first.text)
        keys = [folded_trail(first.headings)]
        if is_under_generic or (has_title and first.level > 1):  # a trail may leave out the title
            keys.append(keys[0][1:])
        for key in keys:
            sections[key] = _SectionSpan(first.level, start, end)
            outer_ends.update((key[:depth], end) for depth in range(1, len(key) + 1))
    return sections, outer_ends


def _by_section(notes: Iterable[NewNote]) -> dict[Trail, list[NewNote]]:
    """Group notes by folded trail, in their order, with subsections behind their section."""
    groups: dict[Trail, list[NewNote]] = {}
    for trail, run in groupby(notes, lambda note: note.trail):
        groups.setdefault(folded_trail(trail), []).extend(run)
    ranks: dict[Trail, int] = {}

    def place(key: Trail) -> list[int]:
        return [ranks.setdefault(key[: at + 1], len(ranks)) for at in range(len(key))]

    return {key: groups[key] for key in sorted(groups, key=place)}


def _known_depth(key: Trail, sections: Mapping[Trail, _SectionSpan]) -> int:
    """Return how many of a trail's headings exist and leave enough levels for the rest."""
    for depth in range(len(key) - 1, 0, -1):
        if (outer := sections.get(key[:depth])) and outer.level + len(key) - depth <= _DEEPEST:
            return depth
    return 0


def _heading(title: str, level: int) -> str:
    closing = " #" if title.endswith("#") else ""  # or the title's own would be taken for it
    return f"{'#' * min(level, _DEEPEST)} {title}{closing}\n"


def _arranged(
    notes: Iterable[NewNote], old_lead: Block | None, *, is_bare: bool
) -> tuple[list[str], list[str]]:
    """Return the sources to go above a section's first lead-in, and those to go at its end.

    Each note must end up under its own lead-in and no other. `old_lead` is the one that holds at
    the section's end, and `is_bare` says that nothing stands under it yet.
    """
    lead = terminated(old_lead.source) if old_lead else ""
    loose: list[str] = []
    rest: list[str] = []
    first_lead = None
    for note in notes:
        would_join = is_bare or not note.source or BULLET.match(note.source)
        if note.lead and not (note.lead == lead and would_join):
            first_lead = len(rest) if first_lead is None else first_lead
            rest.append(note.lead)
            lead, is_bare = note.lead, True
        if not note.source:
            continue
        if lead and would_join and not note.lead:
            loose.append(note.source)
        else:
            rest.append(note.source)
            lead, is_bare = note.lead, False
    if old_lead:
        return loose, rest
    at = first_lead or 0
    return [], [*rest[:at], *loose, *rest[at:]]


def _spliced(text: str, inserted: Mapping[int, list[str]]) -> str:
    """Return the text with these sources at these positions, each as a block of its own."""
    blocks, lines = parse(text), split_lines(text)
    out: list[str] = []
    done = 0
    for position, sources in sorted(inserted.items()):
        if not sources:
            continue
        if position == len(blocks) and blocks and is_unclosed(blocks[-1].source):
            position -= 1  # behind it, they would become a part of it
            line = blocks[position].start
        elif position:
            line = blocks[position - 1].end
        else:
            line = 0 if blocks else len(lines)
        out += lines[done:line]
        done = line
        if out:
            out[-1] = terminated(out[-1])
        above = out[-1] if out else ""
        if above.strip() and position and above == terminated(lines[line - 1]):
            above = terminated(blocks[position - 1].source)
        for source in map(terminated, sources):
            gap = _gap(above, source)
            if source[0] in " \t":
                gap += barrier(above, gap, source)
            out += [gap, source]
            above = source
        if position < len(blocks):
            below = blocks[position]
            gap = "" if line < below.start else _gap(above, below.source)
            closing = gap + barrier(above, gap + "".join(lines[line : below.start]), below.source)
            out += split_lines(closing)
    return "".join(out + lines[done:])


def _gap(above: str, below: str) -> str:
    is_one_list = BULLET.match(above) and BULLET.match(below)
    return "" if is_one_list or not above.strip() else "\n"
