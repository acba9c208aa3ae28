"""A tidy's edits to one file, made in linear time and checked to have harmed no other block."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

import attrs

from .._text.blocks import BULLET, Block, parse
from .._text.diffs import split_lines, terminated
from .._text.editing import is_unclosed, remove_blocks, replace_note
from .._text.insert import NewNote, insert_notes, title_depth


@attrs.define
class Edits:
    removed: list[Block] = attrs.Factory(list)
    #: Of the removed, those that take along the headings and rules which they leave bare.
    vacating: list[Block] = attrs.Factory(list)
    replaced: list[tuple[Block, str]] = attrs.Factory(list)
    #: Their trails leave out the file's title.
    added: list[NewNote] = attrs.Factory(list)


def source_for(block: Block, words: str) -> str:
    """The Markdown of a note with these words in the place of this one."""
    return replace_note(block.source, block._replace(start=0, end=block.end - block.start), words)


def spliced(text: str, edits: Edits) -> str | None:
    """None if any block would run into another, or be read differently than before."""
    blocks = parse(text)
    removed = [*edits.removed, *_emptied_headings(blocks, edits), *_spare_rules(blocks, edits)]
    gone = {block.start for block in removed}
    sources = {block.start: source for block, source in edits.replaced}
    expected = [terminated(sources.get(b.start, b.source)) for b in blocks if b.start not in gone]
    if removed or sources:
        text = _cut(text, removed, edits.replaced)
        if _sources(text) != expected:
            return None
    return _extended(text, edits.added) if edits.added else text


def _extended(text: str, notes: list[NewNote]) -> str | None:
    blocks = parse(text)
    title = next(block.headings for block in blocks if block.level) if title_depth(blocks) else ()
    extended = insert_notes(text, (note._replace(trail=title + note.trail) for note in notes))
    is_open = blocks and is_unclosed(blocks[-1].source)
    if is_open and parse(extended)[-1].headings != blocks[-1].headings:
        return None  # a new heading went above it, and so took it out of its section
    expected = _sources(text) + [terminated(note.source) for note in notes if note.source]
    return None if Counter(expected) - Counter(_sources(extended)) else extended


def _sources(text: str) -> list[str]:
    return [terminated(block.source) for block in parse(text)]


def _emptied_headings(blocks: Sequence[Block], edits: Edits) -> list[Block]:
    if not edits.vacating:
        return []
    gone, vacating = ({block.start for block in some} for some in (edits.removed, edits.vacating))
    above: list[Block] = []
    left, needed = set[Block](), set[Block]()
    depth = title_depth(blocks)
    for block in blocks:
        if block.level:
            above = [outer for outer in above if outer.level < block.level] + [block]
        elif block.start in vacating:
            left.update(above[depth:])
        elif block.start not in gone and block.kind != "rule":
            needed.update(above)
    for block in blocks:  # a heading that stays keeps those above it
        if block.level:
            above = [outer for outer in above if outer.level < block.level] + [block]
            needed.update(() if block in left else above)
    return list(left - needed)


def _spare_rules(blocks: Sequence[Block], edits: Edits) -> Iterator[Block]:
    """Each horizontal rule that closed off notes which have all left."""
    gone, vacating = ({block.start for block in some} for some in (edits.removed, edits.vacating))
    above: list[int] = []
    for block in blocks if vacating else ():
        if block.kind == "rule":
            if gone.issuperset(above) and not vacating.isdisjoint(above):
                yield block
            above = []
        elif block.kind == "note":
            above.append(block.start)


def _cut(text: str, removed: list[Block], replaced: list[tuple[Block, str]]) -> str:
    lines, out, at = split_lines(text), [], 0
    starts, growth = [], []
    for block, source in sorted(replaced, key=lambda pair: pair[0].start):
        if not BULLET.match(source) or not BULLET.match(block.source):
            if block.start and lines[block.start - 1].strip():
                source = "\n" + source
            if block.end < len(lines) and lines[block.end].strip():
                source += "\n"
        out += [*lines[at : block.start], source]
        at = block.end
        starts.append(block.start)
        growth.append(source.count("\n") - (block.end - block.start))
    shifts = [0, *accumulate(growth)]
    shifted = []
    for block in removed:
        if shift := shifts[bisect_left(starts, block.start)]:
            block = block._replace(start=block.start + shift, end=block.end + shift)
        shifted.append(block)
    return remove_blocks("".join(out + lines[at:]), shifted)
