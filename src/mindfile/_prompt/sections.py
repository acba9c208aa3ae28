"""One file's part of the context: its notes, without the expired and labelled, cut to a limit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from datetime import date
from typing import Literal, NamedTuple

import attrs

from .._core.disclosure import Screen, current_source
from .._format.layout import digest
from .._text import expiry
from .._text.blocks import parse
from .._text.diffs import split_lines, terminated
from .._text.editing import is_pinned
from .._text.quoting import defused, quoted

Reason = Literal[
    "over limit", "over budget", "expired", "outside", "unreadable", "too long", "failed", "waiting"
]

#: The only parts that are framed as instructions.
INSTRUCTIONS = ("rules", "soul")
#: The parts that stand in for the messages which the host has cut. Only a full context has them.
DIGEST = "digest of this conversation"
REQUESTS = "what the person asked earlier in this conversation"
STAND_FOR_HISTORY = (DIGEST, REQUESTS)
#: The part that counts what waits for a person.
WAITING = "waiting"
#: The heading of the person's messages that are given in place of labelled notes.
_OWN_WORDS = "In their own words"
_MIN_BLOCKS_READ = 20_000
_LAST = 10**9


@attrs.frozen
class Omitted:
    """Something that the context leaves out."""

    path: str
    #: "over limit" is the file's own limit, "over budget" the host's total one, "too long" a
    #: change that is named instead of shown, and "failed" recall, an embedder or a reranker.
    #: "waiting" counts proposals that a person has yet to decide.
    reason: Reason
    #: How many notes, names or excerpts.
    count: int = 1
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.path}: {self.count} left out ({self.detail or self.reason})"


class ContextRequest(NamedTuple):
    message: str
    conversation: str | None
    since: str | None
    instructions: str | None
    tools: tuple[str, ...] | None
    budget: int | None = None
    count_tokens: Callable[[str], int] | None = None
    speaker: str | None = None


class ShownBlock(NamedTuple):
    """A block as it is shown."""

    source: str
    section: str | None = None
    #: Whether a blank line comes before it.
    gap: bool = False
    is_note: bool = True
    #: The note's key, if it is shown whole, so that recall need not bring it.
    key: str | None = None
    #: All of it, if `source` is only its start.
    uncut: str | None = None
    pinned: bool = False


#: Sources with their sections.
Live = Collection[tuple[str | None, str]]


class Limit(NamedTuple):
    bytes: int
    lines: int | None = None
    #: Whether to keep the end, as in a log.
    from_end: bool = False


class Shown(NamedTuple):
    units: tuple[ShownBlock, ...]
    #: Every block that holds, cut or not: one that is merely cut has not been removed.
    live: Live
    left_out: tuple[tuple[Reason, int], ...]
    body: str
    digest: str
    keys: frozenset[str]


class Section(NamedTuple):
    #: In the layout, and as the audience names it.
    path: str
    source: str
    kind: str
    limit: Limit
    shown: Shown
    version: str = ""
    updated: date | None = None
    epoch: bytes = b""
    problem: str | None = None
    #: Whether its file is not Unicode, so that some of its characters may be misread.
    is_guessed: bool = False
    #: Whether the agent could shorten the file.
    is_writable: bool = False
    #: Whether it shows text from outside, as only a labelled conversation's own digest does.
    outside: bool = False
    #: For the names: whether a folder could not be listed, and the logs that are only named.
    is_partial: bool = False
    only_named: tuple[str, ...] = ()


def joined(units: Sequence[ShownBlock]) -> str:
    sources = (
        "\n" + unit.source if unit.gap and at else unit.source for at, unit in enumerate(units)
    )
    return "".join(sources)


def shown_of(
    units: Sequence[ShownBlock], kind: str, live: Live, left_out: Counter[Reason]
) -> Shown:
    text = joined(units)
    body = defused(text) if kind in INSTRUCTIONS else quoted(text)
    keys = frozenset(unit.key for unit in units if unit.key)
    return Shown(tuple(units), live, tuple((+left_out).items()), body, digest(body), keys)


def select(text: str, kind: str, limit: Limit, today: date, screen: Screen) -> Shown:
    units: list[ShownBlock] = []
    left_out: Counter[Reason] = Counter()
    section, end = None, 0
    labelled, rewritten, said = screen.labelled, dict(screen.rewritten), dict(screen.stand_ins)
    messages: dict[str, str] = {}
    blocks = parse(text)
    # A block takes two bytes at least. Those far past what could fit are only counted.
    reach = max(limit.bytes // 2, _MIN_BLOCKS_READ)
    near, far = (
        (blocks[-reach:], blocks[:-reach]) if limit.from_end else (blocks[:reach], blocks[reach:])
    )
    for block in near:
        gap, end = block.start > end, block.end
        if kind == DIGEST and block.kind == "frontmatter":
            continue
        if said and block.key in said:
            messages.setdefault(said[block.key], block.key)
            continue
        if labelled and block.key in labelled:
            left_out["outside" if expiry.unexpired(block, today) else "expired"] += 1
            section = None if block.kind == "heading" else section
            continue
        if expiry.unexpired(block, today) != block.source:
            left_out["expired"] += 1
        source = current_source(block, today)
        source = rewritten.get(source, source)
        if block.kind == "heading":
            section = parse(source)[0].text if source else None
        if source:
            is_note = block.kind == "note"
            units.append(
                ShownBlock(
                    terminated(source), section, gap, is_note, block.key, None, is_pinned(block)
                )
            )
    if messages:  # They come last, so that they never take the place of a trusted note.
        units.append(ShownBlock(f"## {_OWN_WORDS}\n", _OWN_WORDS, gap=True, is_note=False))
        units += [ShownBlock(text, _OWN_WORDS, key=key) for text, key in messages.items()]
    kept = _within(units[::-1], limit)[::-1] if limit.from_end else _within(units, limit)
    if kept != units or far:
        while kept and not kept[-1].is_note and not limit.from_end:
            kept.pop()
        whole = sum(unit.is_note and unit.key is not None for unit in kept)
        notes = sum(unit.is_note for unit in units) + sum(block.kind == "note" for block in far)
        left_out["over limit"] = max(notes - whole, 1)
    return shown_of(kept, kind, frozenset((u.section, u.source) for u in units), left_out)


def by_importance(sections: Sequence[Section]) -> list[tuple[int, int]]:
    """Return the place of every block, in the order in which blocks get room under a budget.

    A place is the number of a section and of a block in it. Rules come first, and then pinned
    notes. The other parts take turns, so that a long briefing leaves room for the project's.
    """
    ranked = []
    for number, section in enumerate(sections):
        units = section.shown.units
        takes_turns = section.kind.endswith("briefing") or section.kind in STAND_FOR_HISTORY
        takes_turns |= section.kind in ("shared memory", "about the person")
        takes_turns |= section.kind == "names" and any(
            s.kind == "project briefing" for s in sections
        )
        # A heading, or a line such as "Never do these:", goes with the first block that needs it.
        last = under_heading = under_lead_in = (_LAST, 0)
        for at, unit in reversed(list(enumerate(units))):
            rank = (2, at) if takes_turns else (3 + number, -at if section.limit.from_end else at)
            rank = (0, 0) if section.kind in INSTRUCTIONS else (1, 0) if unit.pinned else rank
            if not unit.is_note:
                rank, under_lead_in = min(rank, under_heading), last
            elif unit.source.rstrip().endswith(":"):
                rank, under_lead_in = min(rank, under_lead_in), last
            else:
                under_lead_in = min(rank, under_lead_in)
            under_heading = (
                last if unit.source.startswith(("# ", "## ")) else min(rank, under_heading)
            )
            ranked.append((rank, number, at))
    return [(number, at) for _, number, at in sorted(ranked)]


def cut_to(sections: Sequence[Section], places: Collection[tuple[int, int]]) -> list[Section]:
    """Return the sections with only the blocks at these places."""
    cut = []
    for number, section in enumerate(sections):
        units, live, left_out, *_ = section.shown
        kept = [unit for at, unit in enumerate(units) if (number, at) in places]
        if len(kept) < len(units):
            while kept and not kept[-1].is_note:
                kept.pop()
            counts = Counter(dict(left_out))
            notes = sum(unit.is_note for unit in units) - sum(unit.is_note for unit in kept)
            counts["over budget"] = max(notes, 1)
            section = section._replace(shown=shown_of(kept, section.kind, live, counts))
        cut.append(section)
    return cut


def _within(units: Sequence[ShownBlock], limit: Limit) -> list[ShownBlock]:
    max_lines = limit.lines or limit.bytes
    kept: list[ShownBlock] = []
    # The line end that `terminated` may have added is not the file's.
    bytes_left, lines_left = limit.bytes + 1, max_lines
    for unit in units:
        size, lines = len(unit.source.encode()), unit.source.count("\n")
        gap = unit.gap and bool(kept)
        bytes_left, lines_left = bytes_left - gap, lines_left - gap
        if size > bytes_left or lines > lines_left:
            is_giant = size > limit.bytes or lines > max_lines
            is_first = not any(one.is_note for one in kept)
            if (is_giant or is_first) and bytes_left > 8 and lines_left > 0:
                head = "".join(split_lines(unit.source)[:lines_left]).encode()[: bytes_left - 6]
                start = head.decode("utf-8", "ignore").rstrip()
                source = f"{start} \N{HORIZONTAL ELLIPSIS}\n"
                kept.append(unit._replace(source=source, key=None, uncut=unit.source))
            break
        kept.append(unit)
        bytes_left, lines_left = bytes_left - size, lines_left - lines
    return kept
