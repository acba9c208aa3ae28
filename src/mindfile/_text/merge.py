"""Merging two edits of a Markdown text, note by note.

Whatever either side added is added once, under its own heading. Words that are in a text only once
are the same note wherever they move; repeated words are told apart by their headings and lead-in.
A new note that stands where an old one has gone counts as its rewording, and goes wherever the
other side has put the old one. Callers differ in their rule for removals:

- `merge_notes` (git) applies them, and always has a result. Of two edits to one note both stay, an
  edit outlives a removal, and each such clash is reported.
- `merge_strictly` (undo, proposals) applies them, and has no result if both sides touched a note.
- `additions` (push) ignores them, and gives notes to be inserted.
- An import, or a remembered note that waited, needs no base and has no removals: it inserts those
  notes of `outline` that are not in `held_keys`.

If a person has merged with git and left its conflict markers in, `without_markers` removes them.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any, NamedTuple

from . import diffs, frontmatter
from .blocks import BULLET, Block, body_of, is_lead_in, lead_ins, parse
from .diffs import split_lines
from .editing import as_item, is_unclosed
from .frontmatter import header_length
from .insert import NewNote, Trail, folded_trail, is_generic
from .patterns import pattern

#: A block's id starts with its key. For words that are new or repeated, the headings and lead-in
#: above the block follow, and then the number of equal blocks before it in that place.
Id = tuple[str, tuple[str, ...], int]
#: The blocks of one text by their ids, in the text's order.
Blocks = dict[Id, Block]
#: A folded trail, and the key of a note with its lead-in. An empty key means the heading itself.
PlacedKey = tuple[Trail, str]

_START: Id = ("", (), -1)
_TIME = re.compile(r"- (\d\d:\d\d)\s")
_STEP = re.compile(r" {0,3}(\d+)[.)]\s")
_MAX_COMPARISONS = 2500
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?")
_STAMPS = ("updated", "modified")


class Merged(NamedTuple):
    text: str
    #: Our and their text of each note that both changed; None for the side that removed it.
    clashes: list[tuple[str | None, str | None]]


def merge_notes(base: str, ours: str, theirs: str) -> Merged:
    """Return both sides' edits to `base` in one text, and the notes that both sides changed."""
    if ours in (base, theirs):
        return Merged(theirs, [])
    if theirs == base:
        return Merged(ours, [])
    header, header_clashes = _merge_header(*_headers(base, ours, theirs))
    merge = _NoteMerge(base, ours, theirs)
    return Merged(merge.text(header), [*header_clashes, *merge.clashes])


def merge_strictly(base: str, ours: str, theirs: str) -> str | None:
    """Return both sides' edits in full, or None if they overlap."""
    by_lines = diffs.merge(base, ours, theirs)
    header = diffs.merge(*_headers(base, ours, theirs))
    if header is None or header_length(header) != len(header):
        return None
    merge = _NoteMerge(base, ours, theirs)
    by_notes = merge.text(header)
    # A merge by line keeps every blank line, and both sides' moves. It is preferred wherever it
    # gives the same notes, and unless some were moved, in the same places.
    if by_lines == by_notes:
        return by_lines
    if by_lines is not None:
        one, other = ([block.key for block in parse(text)] for text in (by_lines, by_notes))
        if one == other or (any(merge.moves) and sorted(one) == sorted(other)):
            return by_lines
    if all(merge.moves):
        return None  # a merge by note keeps the order of one side only
    has_run_together = len(body_of(by_notes)) != sum(map(len, merge.kept.values()))
    return None if merge.overlaps or has_run_together else by_notes


def additions(base: str, ours: str, theirs: str = "") -> list[NewNote]:
    """Return what our side added, and theirs does not have in that place."""
    old, mine, other = _identified(base, ours, theirs)
    starts = {block.start for id_, block in mine.items() if id_ not in old and id_ not in other}
    return [note for block, _, note in _portable(ours) if block.start in starts]


def outline(text: str) -> list[tuple[PlacedKey, NewNote]]:
    """Return the notes of a text, without a title such as `# Memory`, and without its frontmatter.

    A heading or a lead-in is listed only if nothing stands under it, when it may be a fact itself.
    """
    found, seen = [], set[PlacedKey]()
    items = list(_portable(text, with_title=False))
    for at, (block, lead, note) in enumerate(items):
        section = folded_trail(note.trail)
        below, lead_below, _ = items[at + 1] if at + 1 < len(items) else (None, None, None)
        if block.level:
            is_empty = below is None or 0 < below.level <= block.level
            if is_empty and note.trail:
                found.append(((section, ""), note))
        elif not (lead == block == lead_below):
            key = f"{lead.key}:{block.key}" if lead and lead != block else block.key
            if (section, key) in seen and (step := _STEP.match(block.source)):  # a step may recur
                key += f"#{step[1]}"
            seen.add((section, key))
            found.append(((section, key), note))
    return found


def held_keys(texts: Iterable[str]) -> set[PlacedKey]:
    """Return the keys of all that these texts hold already, also with outer headings left out."""
    keys: set[PlacedKey] = set()
    for text in texts:
        sections = set()
        for (section, key), note in outline(text):
            plain = key.partition("#")[0]
            forms = {plain, plain.rpartition(":")[2]}
            if step := _STEP.match(note.source):
                forms |= {f"{form}#{step[1]}" for form in forms}
            keys.update((section[at:], form) for at in range(len(section) + 1) for form in forms)
            sections.add(section)
        for section in sections:
            keys.update((section[at:end], "") for end in range(7) for at in range(end))
    return keys


def _portable(
    text: str, *, with_title: bool = True
) -> Iterator[tuple[Block, Block | None, NewNote]]:
    """Yield each note and heading with its lead-in, and in a form that fits any other text."""
    leads, above = lead_ins(parse(text)), list[Block]()
    place = NewNote("")
    for block in body_of(text):
        if block.level:
            above = [outer for outer in above if outer.level < block.level]
            if with_title or block.level > 1 or not is_generic(block.text):
                above.append(block)
            trail = tuple(outer.text for outer in above)
            place = NewNote("", trail, level=above[0].level if above else 2)
            yield block, None, place
        elif block.kind == "note":
            lead = leads.get(block.start)
            source = "" if block == lead else _standalone(block)
            yield block, lead, place._replace(source=source, lead=_standalone(lead) if lead else "")


def _standalone(block: Block) -> str:
    """Return the block as it can stand anywhere, without running into its neighbours."""
    source = diffs.terminated(block.source)
    is_code = source.expandtabs(4).startswith("    ")
    if is_code or is_unclosed(source):
        return as_item(source)
    indent = len(source) - len(source.lstrip(" "))  # it would join an item above it
    return re.sub(rf"(?m)^ {{1,{indent}}}", "", source) if indent else source


class _Side:
    """One of the three texts of a merge. A block that it reworded is known by its old id."""

    def __init__(self, text: str, blocks: Blocks, became: dict[Id, Id]) -> None:
        #: The new id of each block that this side reworded.
        self.became = became
        self.blocks: Blocks = {}
        #: The blank lines between each two neighbours. A reworded block has its new id here, since
        #: what kept the old words apart may not be enough for the new ones.
        self.gaps: dict[tuple[Id, Id], str] = {}
        #: The headings and the lead-in that each block stands under, and its nearest heading alone.
        self.over: dict[Id, tuple[Id, ...]] = {}
        self.heading: dict[Id, Id] = {}
        was = {new: old for old, new in became.items()}
        leads, lines = lead_ins(list(blocks.values())), split_lines(text)
        headings: tuple[Id, ...] = (_START,)
        last = lead = _START
        end = text.count("\n", 0, header_length(text))
        for new_id, block in blocks.items():
            self.gaps[last, new_id] = "".join(lines[end : block.start])
            last, end, id_ = new_id, block.end, was.get(new_id, new_id)
            if block.level:
                headings = (*headings[: len(block.headings)], id_)
            if leads.get(block.start) == block:
                lead = id_
            self.blocks[id_], self.heading[id_] = block, headings[-1]
            self.over[id_] = (*headings, lead) if block.start in leads else headings

    def source(self, id_: Id) -> str:
        return self.blocks[id_].source if id_ in self.blocks else ""


class _NoteMerge:
    """A merge by note: it works out which blocks the result has, and then their order."""

    def __init__(self, base: str, ours: str, theirs: str) -> None:
        old, mine, other = _identified(base, ours, theirs)
        my_edits, replaced = _rewording(old, mine)
        other_edits, also_replaced = _rewording(old, other)
        replaced |= also_replaced
        # If the other side has the new words too, they count as a block that both added, so that
        # the result has them once.
        for id_ in {*my_edits, *other_edits}:
            if my_edits.get(id_) in other or other_edits.get(id_) in mine:
                my_edits.pop(id_, None)
                other_edits.pop(id_, None)
                replaced.discard(id_)
        self.base = _Side(base, old, {})
        self.ours, self.theirs = _Side(ours, mine, my_edits), _Side(theirs, other, other_edits)
        #: Whether our side, and whether theirs, moved notes about.
        self.moves = (_has_moved(old, mine), _has_moved(old, other))
        self.clashes: list[tuple[str | None, str | None]] = []
        #: Whether both sides may have changed one block. Every clash is such a case.
        self.overlaps = bool(replaced.difference(self.ours.blocks, self.theirs.blocks))
        every_id = old | self.theirs.blocks | self.ours.blocks
        #: The versions of each block that the result has.
        self.kept = {id_: self._versions(id_) for id_ in every_id}
        self._keep_headings(self.theirs, self.ours)
        self._keep_headings(self.ours, self.theirs)

    def text(self, header: str) -> str:
        sources: dict[Id, str] = {}
        for id_ in self._order():
            sources |= self.kept[id_]
        out = [header]
        for pair in pairwise([_START, *sources]):
            source = sources[pair[1]]
            gap, ours = self.theirs.gaps.get(pair), self.ours.gaps.get(pair)
            if ours is not None and gap in (None, self.base.gaps.get(pair)):
                gap = ours
            if gap is None:
                in_list = BULLET.match(out[-1]) and BULLET.match(source)
                gap = "" if in_list or pair[0] == _START else "\n"
            out += [gap, source]
        return "".join(out)

    def _versions(self, id_: Id) -> dict[Id, str]:
        """Return the Markdown that a block becomes, by its new id.

        A block that was removed has no version, and one that both sides reworded may have two.
        """
        old, mine, other = self.base.source(id_), self.ours.source(id_), self.theirs.source(id_)
        if id_ not in self.ours.became and id_ not in self.theirs.became:
            if old and not (mine and other):
                return {}
            # The words are the same on both sides, but their bullet or wrapping may not be.
            self.overlaps |= bool(old) and len({old, mine, other}) == 3
            return {id_: mine if other in (old, "") else other}
        editors = [side for side in (self.theirs, self.ours) if id_ in side.became]
        if len(editors) == 2:  # They may have edited different lines of it.
            blend = diffs.merge(old, mine, other)
            if blend and len(parse(blend)) == 1:
                return {self.theirs.became[id_]: blend}
        if len(editors) == 2 or not (mine and other):
            ours, theirs = self.ours.blocks.get(id_), self.theirs.blocks.get(id_)
            self.clashes.append((ours.text if ours else None, theirs.text if theirs else None))
            self.overlaps = True
        return {side.became[id_]: side.source(id_) for side in editors}

    def _keep_headings(self, side: _Side, other: _Side) -> None:
        """Bring back the headings and lead-ins that this side put notes under.

        That is only for those which the other side removed with all that they held. If it kept
        some of that, it meant to be rid of the heading itself.
        """
        removed = {id_ for id_ in side.blocks if not self.kept[id_]}
        needed, unwanted = set[Id](), set[Id]()
        for id_ in side.blocks if removed else ():
            for above in removed.intersection(side.over[id_]):
                if id_ in other.blocks and above in self.base.over.get(id_, ()):
                    unwanted.add(above)
                elif self.kept[id_]:
                    needed.add(above)
        self.kept.update((id_, {id_: side.source(id_)}) for id_ in needed - unwanted)

    def _order(self) -> list[Id]:
        """Return the order of the side that moved notes, with the other's blocks put into it."""
        follows_ours = self.moves == (True, False)
        first, second = (self.ours, self.theirs) if follows_ours else (self.theirs, self.ours)
        ids = [id_ for id_ in first.blocks if self.kept[id_]]
        positions = {id_: at for at, id_ in enumerate(ids)}
        inserted: dict[Id, int] = {}
        at = 0
        for id_, block in second.blocks.items():
            if id_ in positions and not _has_left_section(id_, first, second):
                at = positions[id_] + 1
            elif id_ not in positions and self.kept[id_]:
                while at < len(ids) and _passes(block, ids[at], first, second):
                    at += 1
                inserted[id_] = at
        # The sort is stable, so an inserted block stays ahead of the one whose position it has.
        positions = inserted | positions
        return sorted(positions, key=positions.__getitem__)


def _has_left_section(id_: Id, first: _Side, second: _Side) -> bool:
    """Return whether the first side moved this note away, so new notes must not follow it."""
    here, there = second.heading[id_], first.heading[id_]
    # After a rewording it is only a guess that the note or the heading is the same one.
    if here == there or id_ in first.became or here in first.became or here in second.became:
        return False
    return there in second.blocks if here == _START else here in first.blocks


def _passes(block: Block, id_: Id, first: _Side, second: _Side) -> bool:
    """Return whether a block of the second side must go behind this one of the first.

    Where both sides put new blocks in one place, each must keep its section and its lead-in, and
    the lines of a log must stay in the order of their times.
    """
    there = first.blocks[id_]
    if id_ in second.blocks:
        return False
    if there.level:
        return 0 < block.level < there.level
    if is_lead_in(there):
        return bool(block.level) or is_lead_in(block)
    mine, other = _TIME.match(block.source), _TIME.match(there.source)
    return not (mine and other and mine[1] < other[1])


def _headers(*texts: str) -> list[str]:
    return [diffs.terminated(text[: header_length(text)]) for text in texts]


def _identified(*texts: str) -> Iterator[Blocks]:
    """Yield each text's blocks, with ids that are the same in all. The first text is the base."""
    bodies = [body_of(diffs.terminated(text)) for text in texts]
    # Most blocks are on every side, so each is hashed only once.
    distinct = {block.source: block for body in bodies for block in body}
    keys = {source: block.key for source, block in distinct.items()}
    counts = [Counter(keys[block.source] for block in body) for body in bodies]
    unique = counts[0].keys() - {key for count in counts for key in count if count[key] > 1}
    for body in bodies:
        blocks: Blocks = {}
        leads, seen = lead_ins(body), Counter[tuple[str, Trail]]()
        for block in body:
            if (key := keys[block.source]) in unique:
                blocks[key, (), 0] = block
                continue
            lead = leads.get(block.start)
            under = folded_trail(block.headings) + ((lead.key,) if lead else ())
            blocks[key, under, seen[key, under]] = block
            seen[key, under] += 1
        yield blocks


def _has_moved(base: Blocks, side: Blocks) -> bool:
    return [id_ for id_ in base if id_ in side] != [id_ for id_ in side if id_ in base]


def _rewording(base: Blocks, side: Blocks) -> tuple[dict[Id, Id], set[Id]]:
    """Pair the blocks that a side removed with the ones that it put in their place.

    Return the pairs, and every block that is gone from where a new one stands, paired or not.
    """
    old, new = list(base), list(side)
    found: dict[Id, Id] = {}
    replaced: set[Id] = set()
    for start, end, new_start, new_end in diffs.changed_ranges(old, new):
        gone = [id_ for id_ in old[start:end] if id_ not in side]
        come = [id_ for id_ in new[new_start:new_end] if id_ not in base]
        if come:
            replaced.update(gone)
        pairs = list(zip(gone, come, strict=True)) if len(gone) == len(come) else []
        if not pairs and len(gone) * len(come) <= _MAX_COMPARISONS:
            scores = [(_likeness(base[a], side[b]), a, b) for a in gone for b in come]
            pairs = [(a, b) for score, a, b in sorted(scores, key=lambda it: -it[0]) if score > 0.5]
        taken = set()
        for a, b in pairs:
            if a not in found and b not in taken and base[a].kind == side[b].kind:
                found[a] = b
                taken.add(b)
    return found, replaced


def _likeness(one: Block, other: Block) -> float:
    return SequenceMatcher(None, one.text[:300], other.text[:300], autojunk=False).ratio()


def _merge_header(base: str, ours: str, theirs: str) -> tuple[str, list[tuple[str, str]]]:
    """Return the merged frontmatter, and both sides' lines for each key that clashed."""
    if ours in (base, theirs):
        return theirs, []
    if theirs == base or not theirs:
        return ours, []
    if not ours:
        return theirs, []
    old, mine, other = (frontmatter.split(text)[0] for text in (base, ours, theirs))
    changed = {key: value for key, value in mine.items() if value != old.get(key)}
    if base and all(other.get(key) == old.get(key) for key in changed):
        merged = diffs.merge(base, ours, theirs)
        if merged and header_length(merged) == len(merged):
            return merged, []
    values, clashes = {}, []
    seen = {*split_lines(base), *split_lines(theirs)}
    comments = [line for line in split_lines(ours) if line[0] == "#" and line not in seen]
    for key, value in changed.items():
        if value == other.get(key):
            continue
        if (settled := _settled(key, old.get(key), value, other.get(key))) is not None:
            values[key] = settled
        else:
            clashes.append((_line(key, value), _line(key, other.get(key))))
            comments.append(f"# {_line(key, value)}\n")
    *lines, fence = split_lines(frontmatter.update(theirs, values))
    return "".join([*lines, *comments, fence]), clashes


def _settled(key: str, old: Any, mine: Any, other: Any) -> str | list[str] | None:
    """Return the value that keeps both sides' edits to a key, or None if there is none."""
    if other in (old, None):
        return mine if isinstance(mine, str) or _is_list(mine) else None
    if _is_list(mine) and _is_list(other):
        before = old if _is_list(old) else []
        both = dict.fromkeys([*other, *mine])
        return [item for item in both if item not in before or (item in mine and item in other)]
    if key.lower() in _STAMPS and _MOMENT.fullmatch(str(mine)) and _MOMENT.fullmatch(str(other)):
        return max(str(mine), str(other))
    return None


def _is_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _line(key: str, value: object) -> str:
    return f"{key}: {json.dumps(value, ensure_ascii=False)}"


_EDGE = pattern(r"^(?:<{7,}|>{7,})(?: .*)?$", re.MULTILINE)
_MIDDLE = pattern(r"={7}[ \t]*$")
_ANCESTOR = pattern(r"\|{7,}(?: .*)?$")
_FENCE = pattern(r" {0,3}(`{3,}|~{3,})")


def has_markers(text: str) -> bool:
    return bool(_EDGE.search(text))


def without_markers(text: str, *, in_code: bool) -> str:
    """Return the text with both sides of each conflict, and without git's markers.

    A fenced block may show markers on purpose, so it is left alone unless `in_code` is set.
    """
    if not has_markers(text):
        return text
    lines = split_lines(text)
    dropped: set[int] = set()
    fence, is_open = "", False
    middle = ancestor = None
    for at, line in enumerate(lines):
        if not (in_code or is_open) and (mark := _FENCE.match(line)):
            fence = "" if fence and mark[1].startswith(fence) else fence or mark[1]
        elif fence:
            continue
        elif _EDGE.match(line):
            dropped.add(at)
            is_open = line[0] == "<"
            if not is_open and middle is not None:  # also where the first marker was removed
                dropped.update(range(middle if ancestor is None else ancestor, middle + 1))
            middle = ancestor = None
        elif is_open and middle is None and _ANCESTOR.match(line):
            dropped.add(ancestor := at)
        elif _MIDDLE.match(line):
            middle = at
            if is_open:
                dropped.add(at)
    kept: list[str] = []
    for at, line in enumerate(lines):
        if at in dropped:
            continue
        follows_middle = at - 1 in dropped and _MIDDLE.match(lines[at - 1])
        if follows_middle and kept and kept[-1].strip() and line[0].isalnum():
            kept += [] if BULLET.match(line) else ["\n"]  # or two paragraphs would become one
        kept.append(line)
    return "".join(kept)
