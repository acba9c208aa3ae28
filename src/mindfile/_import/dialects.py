"""Converting other tools' own ways of writing notes to plain Markdown.

Each public function takes one part of a source and yields the parts that it becomes. Hermes
separates entries by `§`, and OpenBot and Bloks keep them in JSON. OpenClaw writes Markdown, but
some of it is not memory: its "dreams", which are its own working notes, the parts of its templates
that nobody has filled in, and directives that are marked as superseded, which go to the archive.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from .._errors import InvalidInputError
from .._format.checks import DAMAGE
from .._text.blocks import BULLET, PERCENT_COMMENT, Block, parse, without_comments
from .._text.diffs import split_lines, terminated
from .._text.editing import as_item, remove_blocks
from .._text.encoding import readable
from .._text.merge import outline
from .source import SourcePart, Unusable

OPENBOT_FILE = "openbot-transfer.json"
SEPARATOR = re.compile(r"^[ \t]*§[ \t]*$", re.MULTILINE)
#: A comment of Obsidian or of Logseq. Code is matched first, so that none is found inside it.
_CODE_OR_COMMENT = re.compile(
    r"^[ \t]*(?:[-*+] )?(```|~~~).*?^[ \t]*\1|`[^`\n]+`"
    rf"|{PERCENT_COMMENT}|#\+BEGIN_COMMENT\b(?P<logseq>.*?)#\+END_COMMENT",
    re.DOTALL | re.MULTILINE,
)


def with_closed_comments(text: str) -> str:
    """Make each line of a long comment a comment of its own.

    Notes are read one at a time here, so a comment that ran over several would hide none of them.
    """

    def closed(found: re.Match[str]) -> str:
        inside = found["comment"] or found["logseq"]
        if not inside or (found["comment"] and "\n" not in inside):
            return found[0]
        lines = (line.strip() for line in inside.strip().split("\n"))
        return "\n".join(line and f"%% {line} %%" for line in lines)

    return _CODE_OR_COMMENT.sub(closed, text) if "%%" in text or "#+BEGIN_" in text else text


def hermes_entries(part: SourcePart) -> Iterator[SourcePart]:
    """Make each entry one note, however long, unless it is a list or has headings."""
    text: list[str] = []
    for entry in filter(None, map(str.strip, SEPARATOR.split(part.text))):
        blocks = parse(entry + "\n")
        # An entry with an open code fence or comment would swallow the entries after it.
        is_closed = parse(entry + "\n\n- x\n")[-1].source == "- x\n"
        is_markdown = BULLET.match(entry) or any(block.kind == "heading" for block in blocks)
        text.append(f"\n{entry}\n\n" if is_markdown and is_closed else as_item(entry))
    yield part._replace(text="".join(text).replace("\n\n\n", "\n\n").strip("\n") + "\n")


def openbot_agents(part: SourcePart) -> Iterator[SourcePart]:
    """Yield each agent's essential memories as its briefing, and the others as a topic."""
    try:
        stored = json.loads(part.text)
        if stored["format"] != "openbot-instance-transfer" or stored["version"] != 1:
            raise ValueError("it is not version 1 of openbot-instance-transfer")
        for agent in stored["agents"]:
            key = agent.get("key") or agent["name"]
            if not isinstance(key, str | int):
                raise TypeError(key)
            kinds: dict[bool, list[str]] = {True: [], False: []}
            for memory in agent.get("memories") or ():
                kinds[memory.get("inclusion") == "essential"].append(list_item(memory["text"]))
            own = part._replace(agent=str(key))
            if kinds[True] or not kinds[False]:
                yield own._replace(role="briefing", text="".join(kinds[True]))
            if kinds[False]:
                yield own._replace(role="notes", name="openbot.md", text="".join(kinds[False]))
    except DAMAGE as error:
        cause = error if isinstance(error, ValueError) else "an agent or a memory lacks a field"
        raise InvalidInputError(f"Cannot import {part.source}: {cause}. Export again.") from None


def bloks_profile(part: SourcePart) -> Iterator[SourcePart]:
    """Yield the profile notes that a person has kept, without those only suggested."""
    try:
        stored = json.loads(part.text)
        notes = stored["notes"] if isinstance(stored, dict) else stored
        kept = [list_item(note["text"]) for note in notes if note.get("state") == "kept"]
    except DAMAGE:
        raise Unusable("it is not a JSON list of profile notes") from None
    waiting = len(notes) - len(kept)
    if waiting:
        part = part.remarking(f"without {waiting} that nobody has kept")
    yield part._replace(text="".join(kept))


def list_item(text: str) -> str:
    """Return the text as one item of a list, or nothing if it is blank."""
    words = readable(text).replace("\0", "").strip()
    return as_item(words) if words else ""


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


def openclaw_briefing(part: SourcePart) -> Iterator[SourcePart]:
    for awake in without_dreams(part):
        yield from _by_status(awake)


def openclaw_form(part: SourcePart) -> Iterator[SourcePart]:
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
    """Return the notes that are a template's own: instructions, examples and empty fields."""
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
    """Return whether a bare label such as `Allergies:` has its value in the note below."""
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
    """Move each status from a comment above its note onto the note's line, so they stay one."""
    lines, blocks = split_lines(text), parse(text)
    for mark, note in reversed(list(pairwise(blocks))):
        is_mark = mark.source.startswith("<!--") and not without_comments(mark.source)
        if is_mark and _STATUS.search(mark.source) and note.kind in ("note", "heading"):
            if "YYYY" in mark.source or note.source.startswith(("<!--", "```", "~~~", "|")):
                continue
            lines[note.start] = f"{lines[note.start].rstrip()} {' '.join(mark.source.split())}\n"
            del lines[mark.start : note.start]
    return "".join(lines)
