"""Taking a change out of Markdown that was edited since, without harm to the later notes."""

from __future__ import annotations

from collections import Counter

from .._text import diffs
from .._text.blocks import Block, parse
from .._text.editing import remove_blocks


def without_change(after: str, before: str, current: str) -> str | None:
    """`current` without what turned `before` into `after`; None if later edits overlap that."""
    merged = diffs.merge(after, before, current)
    old, new, now = map(_counted, (before, after, current))
    if merged is None or old - new or Counter(_outline(before)) - Counter(_outline(after)):
        return merged
    # The change only added blocks. Going by lines alone could take a heading from over later
    # notes, or hand the lines that a note has gained to its neighbour.
    added = new - old
    if added - now:
        return None if _counted(merged) - now else merged
    blocks = parse(current)
    dropped = _dropped(blocks, current, merged, added)
    if not before:  # a new topic's title is the later notes' too
        dropped = {block for block in dropped if block.kind != "frontmatter"}
    by_blocks = remove_blocks(current, _removable(blocks, dropped))
    return merged if _outline(merged) == _outline(by_blocks) else by_blocks


def _dropped(
    blocks: tuple[Block, ...], current: str, merged: str, added: Counter[tuple[str, str]]
) -> set[Block]:
    """Which blocks the added ones are now. Their words may occur elsewhere too."""
    ranges = diffs.changed_ranges(
        *(diffs.split_lines(diffs.terminated(t)) for t in (current, merged))
    )
    lines = {line for start, end, _, _ in ranges for line in range(start, end)}
    left, found = added.copy(), set()
    for block in sorted(blocks, key=lambda block: (block.start not in lines, -block.start)):
        if left[_identity(block)] > 0:
            left[_identity(block)] -= 1
            found.add(block)
    return found


def _removable(blocks: tuple[Block, ...], added: set[Block]) -> list[Block]:
    """The added blocks, but for the headings that later notes are under."""
    gone = []
    needed: set[tuple[str, ...]] = set()
    for block in reversed(blocks):
        is_needed = block.kind == "heading" and block.headings in needed
        if block in added and not is_needed:
            gone.append(block)
        else:
            needed.update(block.headings[:depth] for depth in range(len(block.headings) + 1))
    return gone


def _identity(block: Block) -> tuple[str, str]:
    return block.kind, block.source.rstrip("\n")


def _counted(text: str) -> Counter[tuple[str, str]]:
    return Counter(map(_identity, parse(text)))


def _outline(text: str) -> list[tuple[str, tuple[str, ...]]]:
    return [(block.key, block.headings) for block in parse(text)]
