"""A section is one file's part of the context. This module decides what it shows, and words it.

`select` takes a file's blocks, drops those that have expired or came from outside, and cuts the
rest to the file's limit. Under the host's total budget, `by_importance` and `cut_to` cut all
sections further. `whole` turns a section into text, and `changes` gives only what differs from
the blocks that the model was shown before.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Container, Iterable, Sequence
from datetime import date
from itertools import groupby
from typing import Literal, NamedTuple

import attrs

from .._core.disclosure import Screen, current_source
from .._format.layout import digest
from .._recall.excerpts import Hit, rendered
from .._text import expiry
from .._text.blocks import parse
from .._text.diffs import split_lines, terminated
from .._text.editing import is_pinned
from .._text.quoting import defused, element, one_line, quoted

Reason = Literal[
    "over limit", "over budget", "expired", "outside", "unreadable", "too long", "failed", "waiting"
]

#: Only these kinds of section are framed as instructions. All others are quoted.
INSTRUCTIONS = ("rules", "soul")
#: These two stand in for the messages that the host has cut. Only a full context has them.
DIGEST = "digest of this conversation"
REQUESTS = "what the person asked earlier in this conversation"
STAND_FOR_HISTORY = (DIGEST, REQUESTS)
BRIEFINGS = ("briefing", "public briefing", "project briefing")

#: The heading of the person's messages that are given in place of labelled notes.
_OWN_WORDS = "In their own words"
_MIN_BLOCKS_READ = 20_000
_LAST_RANK = (10**9, 0)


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


class Limit(NamedTuple):
    bytes: int
    lines: int | None = None


class ShownBlock(NamedTuple):
    """A note, a heading or a file's name, as the model is shown it."""

    source: str
    #: What identifies it when `source` varies: a block's uncut text, or a named file's path.
    whole: str
    #: The title of the heading above it.
    section: str | None = None
    #: Whether a blank line comes before it.
    gap: bool = False
    is_note: bool = True
    #: The note's key if it is shown in full, so that recall need not bring it again.
    key: str | None = None
    pinned: bool = False


class SectionBody(NamedTuple):
    """What a section shows. It is cached, so nothing may alter it."""

    blocks: Sequence[ShownBlock]
    #: A block whose `whole` is in any of these still holds, even though there is no room for it.
    #: It must not be reported as removed.
    cut: Sequence[Container[str]]
    left_out: Counter[Reason]
    #: The blocks as text that is safe in a prompt, and the hash by which a cursor knows that text.
    body: str
    hash: str
    keys: frozenset[str]


def shown_of(
    blocks: Sequence[ShownBlock], kind: str, left_out: Counter[Reason], *cut: Container[str]
) -> SectionBody:
    body = defused(_joined(blocks)) if kind in INSTRUCTIONS else quoted(_joined(blocks))
    keys = frozenset(block.key for block in blocks if block.key)
    return SectionBody(blocks, cut, +left_out, body, digest(body)[:8], keys)


def _joined(blocks: Iterable[ShownBlock]) -> str:
    return "".join("\n" + b.source if b.gap and at else b.source for at, b in enumerate(blocks))


class Section(NamedTuple):
    #: The path in the layout, and the same path as the audience names it.
    path: str
    source: str
    #: Such as "rules", "briefing" or "log". "names" lists files, and "waiting" counts what waits
    #: for a person.
    kind: str
    shown: SectionBody = shown_of((), "", Counter())
    #: None if the section is not the text of a file.
    limit: Limit | None = None
    #: Empty if there is no such file.
    version: str = ""
    updated: date | None = None
    #: The epoch of the file's journal, which a purge changes.
    epoch: bytes = b""
    #: Why the file could not be read.
    problem: str | None = None
    #: Whether the file is not Unicode, so that some of its characters may be misread.
    is_guessed: bool = False
    #: Whether the agent could shorten the file.
    is_writable: bool = False
    #: Whether it shows text from outside, as only a labelled conversation's own digest does.
    outside: bool = False
    #: For the names: whether a folder could not be listed, and the logs that are only named.
    is_partial: bool = False
    only_named: Sequence[str] = ()

    def omitted(self) -> list[Omitted]:
        found = [Omitted(self.source, why, count) for why, count in self.shown.left_out.items()]
        found += [Omitted(log, "over limit", 1, "only named") for log in self.only_named]
        if self.problem:
            found.append(Omitted(self.source, "unreadable", 1, self.problem))
        return found


# What a section shows.


def select(text: str, kind: str, limit: Limit, today: date, screen: Screen) -> SectionBody:
    """Return what is shown of a file's text today. A log keeps its end, any other its start."""
    blocks: list[ShownBlock] = []
    left_out: Counter[Reason] = Counter()
    section, end = None, 0
    rewritten, said = dict(screen.rewritten), dict(screen.stand_ins)
    messages: dict[str, str] = {}
    # A block takes at least two bytes, so those that are far past the limit are only counted.
    parsed, reach = parse(text), max(limit.bytes // 2, _MIN_BLOCKS_READ)
    step = -1 if kind == "log" else 1
    near, far = parsed[::step][:reach][::step], parsed[::step][reach:]
    for block in near:
        gap, end = block.start > end, block.end
        if kind == DIGEST and block.kind == "frontmatter":
            continue
        if block.key in said:
            messages.setdefault(said[block.key], block.key)
            continue
        if block.key in screen.labelled:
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
            line, is_note, pinned = terminated(source), block.kind == "note", is_pinned(block)
            blocks.append(ShownBlock(line, line, section, gap, is_note, block.key, pinned))
    if messages:  # They come last, so that they never take the place of a trusted note.
        heading = f"## {_OWN_WORDS}\n"
        blocks.append(ShownBlock(heading, heading, _OWN_WORDS, gap=True, is_note=False))
        blocks += [ShownBlock(text, text, _OWN_WORDS, key=key) for text, key in messages.items()]
    kept = _within(blocks[::step], limit)[::step]
    if kept != blocks or far:
        while kept and not kept[-1].is_note and kind != "log":
            kept.pop()  # A heading is of no use without its notes.
        in_full = sum(block.is_note and block.key is not None for block in kept)
        notes = sum(block.is_note for block in blocks) + sum(block.kind == "note" for block in far)
        left_out["over limit"] = max(notes - in_full, 1)
    return shown_of(kept, kind, left_out, {block.whole for block in blocks[::step][len(kept) :]})


def _within(blocks: Sequence[ShownBlock], limit: Limit) -> list[ShownBlock]:
    """Return the first blocks that fit. The limit falls between two blocks, if it can.

    A block is cut short only if it could never fit, or if no note would be shown otherwise.
    """
    max_lines = limit.lines or limit.bytes
    kept: list[ShownBlock] = []
    # The line end that `terminated` may have added is not the file's.
    bytes_left, lines_left = limit.bytes + 1, max_lines
    for block in blocks:
        size, lines = len(block.source.encode()), block.source.count("\n")
        gap = block.gap and bool(kept)
        bytes_left, lines_left = bytes_left - gap, lines_left - gap
        if size > bytes_left or lines > lines_left:
            is_giant = size > limit.bytes or lines > max_lines
            is_first = not any(one.is_note for one in kept)
            if (is_giant or is_first) and bytes_left > 8 and lines_left > 0:
                head = "".join(split_lines(block.source)[:lines_left]).encode()[: bytes_left - 6]
                start = head.decode("utf-8", "ignore").rstrip()
                source = f"{start} \N{HORIZONTAL ELLIPSIS}\n"
                kept.append(block._replace(source=source, key=None))
            break
        kept.append(block)
        bytes_left, lines_left = bytes_left - size, lines_left - lines
    return kept


def by_importance(sections: Sequence[Section]) -> list[tuple[int, int]]:
    """Return the place of every block, in the order in which blocks get room under a budget.

    A place is the number of a section and of a block in it. The rules come first, and then pinned
    notes. Next the sections with lasting notes take turns, so that a long briefing leaves room for
    the project's. The others follow in the context's order, and a log starts from its end.
    """
    take_turns = {*BRIEFINGS, *STAND_FOR_HISTORY, "shared memory", "about the person"}
    if any(section.kind == "project briefing" for section in sections):
        take_turns.add("names")  # In a project, the names say which procedures there are.
    ranked = []
    for number, section in enumerate(sections):
        # A heading, or a line such as "Never do these:", gets the best rank of the blocks under it.
        under_heading = under_lead_in = _LAST_RANK
        for at, block in reversed(list(enumerate(section.shown.blocks))):
            if section.kind in INSTRUCTIONS:
                rank = (0, 0)
            elif block.pinned:
                rank = (1, 0)
            elif section.kind in take_turns:
                rank = (2, at)
            else:
                rank = (3 + number, -at if section.kind == "log" else at)
            if not block.is_note:
                rank, under_lead_in = min(rank, under_heading), _LAST_RANK
            elif block.source.rstrip().endswith(":"):
                rank, under_lead_in = min(rank, under_lead_in), _LAST_RANK
            else:
                under_lead_in = min(rank, under_lead_in)
            is_top_heading = block.source.startswith(("# ", "## "))
            under_heading = _LAST_RANK if is_top_heading else min(rank, under_heading)
            ranked.append((rank, number, at))
    return [(number, at) for _, number, at in sorted(ranked)]


def cut_to(sections: Sequence[Section], places: Collection[tuple[int, int]]) -> list[Section]:
    """Return the sections with only the blocks at these places."""
    result = []
    for number, section in enumerate(sections):
        blocks, cut, left_out, *_ = section.shown
        kept = [block for at, block in enumerate(blocks) if (number, at) in places]
        if len(kept) < len(blocks):
            while kept and not kept[-1].is_note:
                kept.pop()
            notes = sum(block.is_note for block in blocks) - sum(block.is_note for block in kept)
            counts = left_out + Counter[Reason]({"over budget": max(notes, 1)})
            dropped = {block.whole for block in set(blocks).difference(kept)}
            section = section._replace(shown=shown_of(kept, section.kind, counts, dropped, *cut))
        result.append(section)
    return result


# A section as text.


def whole(section: Section, *, replacing: bool = False) -> str:
    """Return all of a section. With `replacing`, it says that it replaces what was given before."""
    body, kind = section.shown.body, section.kind
    replaces = "all that was given before" if replacing else None
    if kind == "waiting":
        text = "".join(notice(block.source) for block in section.shown.blocks)
    elif not body and not replacing:
        text = ""
    elif kind in INSTRUCTIONS:
        text = element(kind, body, source=section.source, replaces=replaces)
    elif kind == "names":
        text = element("files", body, replaces=replaces)
    else:
        about = {"source": section.source, "kind": kind, "updated": section.updated}
        outside = "true" if section.outside else None
        text = element("notes", body, **about, outside=outside, replaces=replaces)
    return text + _notices(section, replacing)


def changes(section: Section, old: Sequence[ShownBlock], moved: Collection[str]) -> str:
    """Return what the model must be told to get from the `old` blocks to the section's own.

    `moved` has the keys of the notes that went to a topic, and so still hold.
    """
    gone = removed(section, old)
    by_tag = {
        "removed": [block for block in gone if block.key not in moved],
        "moved": [block for block in gone if block.key in moved],
        "added": _without(section.shown.blocks, old),
    }
    text = "".join(
        element(tag, quoted(_joined(group)), source=section.source, section=title)
        for tag, blocks in by_tag.items()
        for title, group in groupby(blocks, key=lambda block: block.section)
    )
    return text + _notices(section, replacing=False)


def removed(section: Section, old: Sequence[ShownBlock]) -> list[ShownBlock]:
    """Return the old blocks that have left the section. One that merely does not fit has not."""
    if section.is_partial:
        return []
    shown = section.shown
    placed = {(block.section, block.whole) for block in shown.blocks}
    return [
        block
        for block in _without(old, shown.blocks)
        if (block.section, block.whole) not in placed
        if not any(block.whole in cut for cut in shown.cut)
    ]


def _without(blocks: Sequence[ShownBlock], others: Sequence[ShownBlock]) -> list[ShownBlock]:
    """Return the notes that `others` lacks, and such headings as have no notes under them.

    Any other heading needs no line, because a change names the heading of each of its notes.
    """
    known = {(block.section, block.source) for block in others}
    over_notes = {block.section for block in (*blocks, *others) if block.is_note}
    return [
        block
        for block in blocks
        if (block.section, block.source) not in known
        and (block.is_note or (block.source[0] == "#" and block.section not in over_notes))
    ]


def _notices(section: Section, replacing: bool) -> str:
    """Return what the model must know of a file that is unreadable, cut, or perhaps misread."""
    name, left_out, told = section.source, section.shown.left_out, ""
    over_limit, over_budget = left_out["over limit"], left_out["over budget"]
    if section.problem:
        told = f"{name} exists but could not be read. Tell the person."
    elif over_limit and section.kind == "names":
        told = f"{over_limit:,} older files are not named here. Recall finds them."
    elif over_limit:
        told = f"{name} is over its limit, so {over_limit:,} notes are left out."
        if section.is_writable:
            told += " Shorten it: forget what is stale, or move notes to topics."
        if section.kind in BRIEFINGS:
            told += " Recall still finds them."
    elif over_budget and section.kind != "names" and (section.shown.blocks or replacing):
        told = f"{over_budget:,} notes of {name} are left out."
    if not section.is_guessed:
        return notice(told)
    return notice(told) + notice(
        f"The encoding of {name} is a guess. If some of it looks garbled, do not rely "
        "on that or rewrite it, and tell the person."
    )


def notice(text: str, **attributes: str) -> str:
    """Return a remark of the library's own to the model, or nothing if there is no text."""
    return element("notice", one_line(text) + "\n", **attributes) if text else ""


def excerpts(hits: Sequence[Hit], *, with_refs: bool = False) -> list[tuple[Hit, str]]:
    """Return each hit with its text. The hits of one file stand together, in the file's order."""
    paths = [hit.path for hit in hits]
    in_order = sorted(hits, key=lambda hit: (paths.index(hit.path), hit.line or hit._offset))
    return [(hit, rendered(hit, with_ref=with_refs)) for hit in in_order]
