"""Notes marked `(until YYYY-MM-DD)`, which stop being true the day after."""

from __future__ import annotations

import re
from datetime import date

from .blocks import BULLET, Block
from .diffs import split_lines
from .patterns import pattern

_NOT_AS_CODE = r"(?!(?<=`\()[^)\n]{0,30}\)`)"  # in backticks, it is an example of a mark
UNTIL = pattern(
    rf"\({_NOT_AS_CODE}" r"\s{0,3}until:?\s{1,3}(\d{4})-(\d\d?)-(\d\d?)\s{0,3}\)", re.IGNORECASE
)
_FENCE = ("```", "~~~")


def last_day(text: str) -> date | None:
    """Return the latest valid date that the text is marked with."""
    days = []
    for match in UNTIL.finditer(text):
        try:
            days.append(date(*map(int, match.groups())))
        except ValueError:
            continue
    return max(days, default=None)


def without_mark(text: str) -> str:
    return UNTIL.sub("", text).strip()


def goes_on_after_mark(text: str) -> bool:
    """Return whether words follow a mark on its line, as in "900 (until 2031-05-31), then 950"."""
    rests = (text[mark.end() :].partition("\n")[0] for mark in UNTIL.finditer(text))
    return any(re.search(r"\w", re.sub(r"\(.*?\)|<!--.*?-->", "", rest[:200])) for rest in rests)


def until(block: Block) -> date | None:
    """Return the last day of a whole note. A mark on a nested item or a row is only theirs."""
    parts = _parts(block)
    return last_day(parts[0][1]) if parts else None


def unexpired(block: Block, today: date) -> str | None:
    """Return a block without its expired items and rows, or None if all of it has expired."""
    parts = _parts(block)
    if not parts:
        return block.source
    kept, hidden_under = [], None
    for indent, source in parts:
        if hidden_under is not None and indent > hidden_under:
            continue
        day = None if source.lstrip().startswith(_FENCE) else last_day(source)
        hidden_under = indent if day and day < today else None
        if hidden_under is None:
            kept.append(source)
    return "".join(kept) or None


def _parts(block: Block) -> list[tuple[int, str]]:
    """Cut a marked note into its own words and each item, row or fence, with their indents."""
    source = block.source
    if block.kind != "note" or not UNTIL.search(source) or source.lstrip().startswith(_FENCE):
        return []
    lines = split_lines(source)
    is_table = len(lines) > 1 and "|" in lines[1] and not lines[1].strip("|:- \t\n")
    parts, in_fence = [(-1, [lines[0]])], False
    for line in lines[1:]:
        bare = line.lstrip()
        is_fence = bare.startswith(_FENCE)
        if not in_fence and (is_table or is_fence or BULLET.match(bare)):
            parts.append((0 if is_table else len(line) - len(bare), []))
        parts[-1][1].append(line)
        in_fence ^= is_fence
    return [(indent, "".join(part)) for indent, part in parts]
