"""Adding, replacing and removing notes by splicing lines. Nothing else in the text moves."""

from __future__ import annotations

from collections.abc import Iterable

from .blocks import BULLET, Block, parse, squeezed
from .diffs import split_lines
from .encoding import with_lf


def as_item(text: str, bullet: str = "- ") -> str:
    """Any text as exactly one list item, so that it cannot forge a heading or a second note."""
    first, *rest = with_lf(text).strip().split("\n")
    indent = " " * len(bullet)
    tail = "".join(f"{indent}{line}\n" if line.strip() else "\n" for line in rest)
    item = f"{bullet}{first}\n{tail}"
    return item if parse(item)[0].kind == "note" else f"{bullet}\\{first}\n{tail}"


def same_title(one: str | None, other: str | None) -> bool:
    return squeezed(one or "").casefold() == squeezed(other or "").casefold()


def add_note(text: str, note: str, section: str | None = None) -> str:
    """Add a list item at the end of a section, made if missing, or of the whole text."""
    blocks = parse(text)
    after = _last_of_section(blocks, section) if section else blocks[-1] if blocks else None
    if section and after is None:
        return add_source(text, f"## {squeezed(section)}\n\n{as_item(note)}")
    bullet = after.source[:2] if after and after.source[:2] in ("* ", "+ ") else "- "
    return add_source(text, as_item(note, bullet), after)


def add_source(text: str, source: str, after: Block | None = None) -> str:
    """Put Markdown after a block, by default the last, without joining it to its neighbours."""
    blocks = parse(text)
    if not blocks:
        return (text if text.endswith("\n") else "") + source
    after = after or blocks[-1]
    lines = split_lines(text)
    at, above = after.end, after.source
    if after == blocks[-1] and _swallows_what_follows(after):
        at, above = after.start, "".join(lines[max(after.start - 1, 0) : after.start])
    if at and not lines[at - 1].endswith("\n"):
        lines[at - 1] += "\n"
    if above.strip() and not (BULLET.match(above) and BULLET.match(source)):
        source = "\n" + source
    if at < len(lines) and lines[at].strip() and not BULLET.match(lines[at]):
        source += "\n"
    return "".join([*lines[:at], source, *lines[at:]])


def replace_note(text: str, block: Block, note: str) -> str:
    """Put new words in a note's place, keeping its bullet or number."""
    bullet = BULLET.match(block.source)
    lines = split_lines(text)
    source = as_item(note, bullet[0].rstrip() + " " if bullet else "- ")
    plain = [found.source for found in parse(note + "\n") if found.kind == "note"]
    if not bullet and plain == [note + "\n"] and not _swallows_what_follows(parse(note)[0]):
        source = plain[0]
    bare = "".join([*lines[: block.start], source, *lines[block.end :]])
    if not bullet and len(parse(bare)) != len(parse(text)):  # it would join a neighbour
        if block.start and lines[block.start - 1].strip():
            source = "\n" + source
        if block.end < len(lines) and lines[block.end].strip():
            source += "\n"
    lines[block.start : block.end] = [source]
    return "".join(lines)


def remove_blocks(text: str, blocks: Iterable[Block]) -> str:
    """Take blocks out, each with the blank line that only it needed."""
    lines = split_lines(text)
    out: list[str] = []
    at = 0
    for start, end in sorted({(block.start, block.end) for block in blocks}):
        out += lines[at:start]
        at = end
        blank_above = not out or not out[-1].strip()
        if end == len(lines):
            if out and blank_above:
                out.pop()
        elif not lines[end].strip():
            at += blank_above
        elif not blank_above and not (BULLET.match(lines[end]) or lines[end].startswith("#")):
            out.append("\n")  # or the neighbours would run together into one block
    return "".join(out + lines[at:])


def _last_of_section(blocks: tuple[Block, ...], section: str) -> Block | None:
    last = None
    for block in blocks:
        if block.kind == "heading" and last:
            break
        if block.kind != "rule" and (last or block.level) and same_title(block.section, section):
            last = block
    return last


def _swallows_what_follows(block: Block) -> bool:
    """Whether this is a fence or an HTML comment that was never closed."""
    opens = block.source.lstrip(" ").startswith(("```", "~~~", "<"))
    return opens and len(parse(block.source.rstrip("\n") + "\n\n- x\n")) == 1
