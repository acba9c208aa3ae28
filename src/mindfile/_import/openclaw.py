"""Taking out of OpenClaw's notes what is not memory.

That is its "dreams", which are its own working notes, the parts of its templates that nobody has
filled in, and directives that are marked as superseded. The last go to the archive.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from .._text.blocks import Block, parse
from .._text.comments import without_comments
from .._text.diffs import split_lines, terminated
from .._text.editing import remove_blocks
from .._text.merge import outline
from .parts import SourcePart
from .source import Unusable

_DREAMING = re.compile(
    r"<!--\s*openclaw:dreaming:(light|rem):start\s*-->"
    r"(?:(?!<!--\s*openclaw:dreaming:).)*+"
    r"<!--\s*openclaw:dreaming:\1:end\s*-->[ \t]*\n?",
    re.DOTALL,
)
#: How the paragraphs begin with which the templates of USER.md and IDENTITY.md explain themselves.
_INSTRUCTIONS = (
    "Learn about the person you're helping",
    "The more you know, the better you can help",
    "Store stable user preferences and profile facts",
    "Use one directive per entry",
    "Begin each directive with an imperative",
    "Record the observation date and either",
    "When a preference changes, mark the old entry",
    "Keep stable communication style, relationships",
    "Replace the example below with a real directive",
    "Fill this in during your first conversation",
    "This isn't just metadata",
    "Save this file at the workspace root",
    "For avatars, use a workspace-relative path",
    "Fields are parsed as",
    "The form above has no",
    "The gateway reads this file every turn",
    "[Agent workspace](/concepts/",
)
#: People fill a field in inside the brackets too, so a hint must ask a question or be a known one.
_HINT = (
    r"[_*]?[(\uff08](?:optional|pick something|your signature|workspace-relative"
    r"|[^\n?\uff1f]*[?\uff1f])"
    r"[^\n]*[)\uff09][_*]?"
)
#: A label with no value, such as `**Name:**`, a hint, or both.
_UNFILLED = re.compile(rf"(?:[^\n:\uff1a]{{1,40}}[:\uff1a][*_]*)?\s*(?:{_HINT})?")
_PLACEHOLDER = re.compile(r"(?:Prefer|Always|Never) ?(?:\.\.\.|\u2026)")
_STATUS = re.compile(r"(?<![`\w])status[*_]*:[*_]* *(active|superseded)\b", re.IGNORECASE)


def without_dreams(part: SourcePart) -> Iterator[SourcePart]:
    text, count = _DREAMING.subn("", part.text)
    yield part._replace(text=text).remarking("without its dreaming blocks") if count else part


def briefing(part: SourcePart) -> Iterator[SourcePart]:
    for awake in without_dreams(part):
        yield from _by_status(awake)


def form(part: SourcePart) -> Iterator[SourcePart]:
    """Yield USER.md or IDENTITY.md without the template's instructions and empty fields."""
    current, *superseded = _by_status(part)
    blocks = parse(current.text)
    unfilled = _unfilled(blocks)
    filled = (block for block in blocks if block.kind == "note" and block not in unfilled)
    if not unfilled:
        yield current
    elif any(without_comments(block.source) for block in filled):
        text = remove_blocks(current.text, [block for block in blocks if block in unfilled])
        yield current._replace(text=_without_empty_sections(text))
    elif not superseded:
        raise Unusable("it is a template that nobody has filled in")
    yield from superseded


def _unfilled(blocks: Sequence[Block]) -> set[Block]:
    found: set[Block] = set()
    below: Block | None = None
    for block in reversed(blocks):
        words = without_comments(block.text).strip()
        plain = words.lstrip("_*").replace("\u2019", "'")
        is_template = (
            (plain.startswith(_INSTRUCTIONS) and "\n" not in words)
            or ("observed: YYYY-MM-DD" in block.source and (not words or block.source[0] in "` "))
            or _PLACEHOLDER.fullmatch(words)
            or (words and _UNFILLED.fullmatch(words) and not _leads_in(block, below))
        )
        if block.kind == "note" and is_template:
            found.add(block)
        below = block if block.kind == "note" and not is_template else None
    return found


def _leads_in(block: Block, below: Block | None) -> bool:
    """Whether a bare label such as `Allergies:` has its value in the note below."""
    if below is None:
        return False
    is_next_field = block.source[:2] == below.source[:2] and ":" in below.text.partition("\n")[0]
    return block.text.rstrip("*_").endswith((":", "\uff1a")) and not is_next_field


def _without_empty_sections(text: str) -> str:
    empty: list[Block] = []
    # Going upwards, a heading has a note under it only if its level is less than this.
    deepest = 0
    for block in reversed(parse(text)):
        if block.kind == "note":
            deepest = 7  # any heading will do
        elif block.kind == "heading" and block.level < deepest:
            deepest = block.level
        elif block.kind == "heading" or (block.kind == "rule" and not deepest):
            empty.append(block)
    return remove_blocks(text, empty[::-1])


def _by_status(part: SourcePart) -> Iterator[SourcePart]:
    """Yield the part without its superseded directives, then a part that archives those."""
    if not _STATUS.search(part.text):
        yield part
        return
    text = _marks_on_their_notes(part.text)
    blocks = parse(text)
    # A status that stands alone, or in a heading, is that of its whole section.
    sections = {
        block.headings
        for block in blocks
        if _statuses(block.text) == {"superseded"} and block.headings
        if block.kind == "heading" or _STATUS.fullmatch(block.text.strip("*_. "))
    }
    lines, old = split_lines(text), []
    for block in reversed(blocks):
        own = lines[block.start : block.end]
        if block.kind == "frontmatter" or block.source.startswith(("```", "~~~")):
            continue
        if _statuses(block.source) == {"active", "superseded"}:  # a list inside one item
            gone = [line for line in own if _statuses(line) == {"superseded"}]
            old += [line.lstrip() for line in reversed(gone)]
            lines[block.start : block.end] = [line for line in own if line not in gone]
        elif _statuses(block.source) == {"superseded"} or block.headings in sections:
            del lines[block.start : block.end]
            if block.kind == "note":
                old.append(terminated(block.source))
    current = re.sub(r"\n{3,}", "\n\n", "".join(lines)) if old else text
    archived = "\n".join(reversed(old))
    # An earlier import may have brought them while they were active.
    outdated = re.sub(r"(?i)(status[*_]*:[*_]* *)superseded", r"\1active", archived)
    yield part._replace(text=current, outdated=outdated)
    if outline(archived):
        remarked = part.remarking("its superseded notes")
        yield remarked._replace(role="archive", text=archived)


def _statuses(text: str) -> set[str]:
    return {status.lower() for status in _STATUS.findall(text)}


def _marks_on_their_notes(text: str) -> str:
    """A status is a comment above its note. Put it on the note's line, so that they stay one."""
    lines, blocks = split_lines(text), parse(text)
    for mark, note in reversed(list(pairwise(blocks))):
        is_mark = mark.source.startswith("<!--") and not without_comments(mark.source)
        if is_mark and _STATUS.search(mark.source) and note.kind in ("note", "heading"):
            if "YYYY" in mark.source or note.source.startswith(("<!--", "```", "~~~", "|")):
                continue
            lines[note.start] = f"{lines[note.start].rstrip()} {' '.join(mark.source.split())}\n"
            del lines[mark.start : note.start]
    return "".join(lines)
