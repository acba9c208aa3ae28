"""Merging two edits of a Markdown text, note by note.

Whatever either side added is added once, under its own heading. Words that are in a text only once
are the same note wherever they move; repeated words are told apart by their headings and lead-in.
A reworded note is a removal and an addition. Callers differ in their rule for removals:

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
from collections.abc import Collection, Iterable, Iterator
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any, NamedTuple

from . import diffs, frontmatter
from .blocks import BULLET, Block, is_lead_in, lead_ins, parse
from .diffs import split_lines
from .editing import as_item, is_unclosed
from .frontmatter import header_length
from .insert import NewNote, Trail, folded_trail, is_generic
from .patterns import pattern

#: A block's key; and where that does not tell it apart, what it is under and its number there.
Id = tuple[str, tuple[str, ...], int]
#: A folded trail, and the key of a note with its lead-in; "" stands for the heading itself.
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


class _Side:
    """One of the three texts of a merge, as blocks with ids that are the same on each side."""

    def __init__(
        self, text: str, body: list[Block], keys: list[str], unique: Collection[str]
    ) -> None:
        self.blocks: dict[Id, Block] = {}
        #: The blank lines between each two neighbours.
        self.gaps: dict[tuple[Id, Id], str] = {}
        #: The headings above each block, outermost first, and the lead-in above those under one.
        self.headings: dict[Id, tuple[Id, ...]] = {}
        self.lead: dict[Id, Id] = {}
        leads = lead_ins(body)
        above: tuple[Id, ...] = ()
        lines, seen = diffs.split_lines(text), Counter[tuple[str, Trail]]()
        last = last_lead = _START
        end = text.count("\n", 0, header_length(text))
        for block, key in zip(body, keys, strict=True):
            lead = leads.get(block.start)
            id_: Id = (key, (), 0)
            if key not in unique:
                place = (key, folded_trail(block.headings) + ((lead.key,) if lead else ()))
                id_ = (*place, seen[place])
                seen[place] += 1
            self.blocks[id_] = block
            self.gaps[last, id_] = "".join(lines[end : block.start])
            last, end = id_, block.end
            if block.level:
                above = (*above[: len(block.headings) - 1], id_)
            self.headings[id_] = above[:-1] if block.level else above
            if lead == block:
                last_lead = id_
            elif lead:
                self.lead[id_] = last_lead

    def source(self, id_: Id) -> str | None:
        block = self.blocks.get(id_)
        return block.source if block else None

    def over(self, id_: Id) -> tuple[Id, ...]:
        """Return the headings and the lead-in that a block stands under."""
        headings = self.headings.get(id_, ())
        return (*headings, self.lead[id_]) if id_ in self.lead else headings

    def nearest_heading(self, id_: Id) -> Id:
        return self.headings[id_][-1] if self.headings[id_] else _START


class _Rewording(NamedTuple):
    #: What each block that a side reworded became.
    became: dict[Id, Id]
    #: Every block that is gone from where a new one stands, however unlike the two are.
    replaced: set[Id]


def merge_notes(base: str, ours: str, theirs: str) -> Merged:
    """Return both sides' edits to `base` in one text, and the notes that both sides changed."""
    if ours in (base, theirs):
        return Merged(theirs, [])
    if theirs == base:
        return Merged(ours, [])
    header, header_clashes = _merge_header(*_headers(base, ours, theirs))
    merge = _NoteMerge(*_sides(base, ours, theirs))
    return Merged(merge.text(header), [*header_clashes, *merge.clashes])


def merge_strictly(base: str, ours: str, theirs: str) -> str | None:
    """Return both sides' edits in full, or None if they overlap."""
    by_lines = diffs.merge(base, ours, theirs)
    header = diffs.merge(*_headers(base, ours, theirs))
    if header is None or header_length(header) != len(header):
        return None
    merge = _NoteMerge(*_sides(base, ours, theirs))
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
    has_run_together = len(_body(by_notes)) != len(merge.sources)
    return None if merge.overlaps or has_run_together else by_notes


def additions(base: str, ours: str, theirs: str = "") -> list[NewNote]:
    """Return what our side added, and theirs does not have in that place."""
    old, mine, other = _sides(base, ours, theirs)
    new = (id_ for id_ in mine.blocks if id_ not in old.blocks and id_ not in other.blocks)
    starts = {mine.blocks[id_].start for id_ in new}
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
    for block in _body(text):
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


class _NoteMerge:
    """A merge by note: it works out which blocks the result has, and then their order."""

    def __init__(self, base: _Side, ours: _Side, theirs: _Side) -> None:
        self.base, self.ours, self.theirs = base, ours, theirs
        self.clashes: list[tuple[str | None, str | None]] = []
        #: Whether both sides may have changed one block. Every clash is such a case.
        self.overlaps = False
        #: The Markdown of each block of the result.
        self.sources: dict[Id, str] = {}
        for id_ in {**theirs.blocks, **ours.blocks}:
            old, mine, other = base.source(id_), ours.source(id_), theirs.source(id_)
            if old is None or (mine and other):
                self.sources[id_] = (mine if other in (old, None) else other) or ""
                self.overlaps |= old is not None and len({old, mine, other}) == 3
        #: Whether our side, and whether theirs, moved notes about.
        self.moves = (_has_moved(base, ours), _has_moved(base, theirs))
        # The side that moved notes gives the order, and the other's notes are put into it.
        self.first, self.second = (ours, theirs) if self.moves == (True, False) else (theirs, ours)
        self.first_edits, replaced = _rewording(base, self.first)
        self.second_edits, also_replaced = _rewording(base, self.second)
        #: The first side's new wording of blocks that the second still has.
        self.reworded_by_first = {
            new for old, new in self.first_edits.items() if old in self.second.blocks
        }
        self._settle_edits(replaced | also_replaced)
        self._keep_headings(self.first, self.first_edits, {*self.second.blocks, *self.second_edits})
        self._keep_headings(self.second, self.second_edits, {*self.first.blocks, *self.first_edits})

    def text(self, header: str) -> str:
        out = [header]
        for before, id_ in pairwise([_START, *self._order()]):
            source, pair = self.sources[id_], (before, id_)
            gap, ours = self.theirs.gaps.get(pair), self.ours.gaps.get(pair)
            if ours is not None and gap in (None, self.base.gaps.get(pair)):
                gap = ours
            if gap is None:
                in_list = BULLET.match(out[-1]) and BULLET.match(source)
                gap = "" if in_list or before == _START else "\n"
            out += [gap, source]
        return "".join(out)

    def _settle_edits(self, replaced: set[Id]) -> None:
        """Blend two edits to different lines of one block. Any others are a clash."""
        for id_, block in self.base.blocks.items():
            if id_ in self.first.blocks or id_ in self.second.blocks:
                continue
            one, two = self.first_edits.get(id_), self.second_edits.get(id_)
            if one in self.second.blocks or two in self.first.blocks:
                continue  # both made the same edit
            if one and two:
                blend = diffs.merge(block.source, self.sources[two], self.sources[one])
                if blend and len(parse(blend)) == 1:
                    self.sources[one] = blend
                    del self.sources[two]
                    continue
            self.overlaps |= id_ in replaced
            if one or two:
                first = self.first.blocks[one].text if one else None
                second = self.second.blocks[two].text if two else None
                self.clashes.append((first, second) if self.first is self.ours else (second, first))

    def _keep_headings(self, side: _Side, edits: dict[Id, Id], kept_by_other: set[Id]) -> None:
        """Bring back the headings and lead-ins that this side put notes under.

        That is only for those which the other side removed with all that they held. If it kept
        some of that, it meant to be rid of the heading itself.
        """
        removed = side.blocks.keys() - self.sources.keys() - kept_by_other
        if not any(side.blocks[id_].level or is_lead_in(side.blocks[id_]) for id_ in removed):
            return
        was = {new: old for old, new in edits.items()}
        needed, unwanted = set[Id](), set[Id]()
        for id_ in side.blocks:
            old = was.get(id_, id_)
            for above in removed.intersection(side.over(id_)):
                if old in kept_by_other and above in self.base.over(old):
                    unwanted.add(above)
                elif id_ in self.sources:
                    needed.add(above)
        self.sources.update((id_, side.blocks[id_].source) for id_ in needed - unwanted)

    def _order(self) -> list[Id]:
        """Return the first side's order, with the second side's blocks behind their neighbours."""
        reworded = {
            old: new for old, new in self.second_edits.items() if new not in self.first.blocks
        }
        ids = [new for id_ in self.first.blocks if (new := reworded.get(id_, id_)) in self.sources]
        following: dict[Id, Id | None] = dict(zip([_START, *ids], [*ids, None], strict=True))
        was = {new: old for old, new in self.second_edits.items()}
        at = _START
        for id_, block in self.second.blocks.items():
            old_id = was.get(id_, id_)
            twin = id_ if id_ in following else self.first_edits.get(old_id)
            if twin and twin in following and not self._has_left_section(id_, old_id):
                at = twin
            if id_ in following or id_ not in self.sources:
                continue
            while id_ not in was and (after := following[at]) and self._passes(block, after):
                at = after
            following[id_], following[at], at = following[at], id_, id_
        order, at = [], _START
        while after := following[at]:
            order.append(at := after)
        return order

    def _has_left_section(self, id_: Id, old_id: Id) -> bool:
        """Return whether the first side moved this note away, so new notes must not follow it."""
        if old_id not in self.first.blocks or self.second.blocks[id_].level:
            return False
        here, there = self.second.nearest_heading(id_), self.first.nearest_heading(old_id)
        if here == there:
            return False
        return there in self.second.blocks if here == _START else here in self.first.blocks

    def _passes(self, block: Block, id_: Id) -> bool:
        """Return whether a new block must go behind this one to keep its section, list and time."""
        there = self.first.blocks.get(id_)
        if there is None or id_ in self.second.blocks or id_ in self.reworded_by_first:
            return False
        if there.level:
            return 0 < block.level < there.level
        if is_lead_in(there):
            return bool(block.level) or is_lead_in(block)
        mine, other = _TIME.match(block.source), _TIME.match(there.source)
        return not (mine and other and mine[1] < other[1])


def _body(text: str) -> list[Block]:
    return [block for block in parse(text) if block.kind != "frontmatter"]


def _headers(*texts: str) -> list[str]:
    return [diffs.terminated(text[: header_length(text)]) for text in texts]


def _sides(*texts: str) -> list[_Side]:
    """Return each text as a side of a merge. The first must be the base."""
    whole = [diffs.terminated(text) for text in texts]
    bodies = [_body(text) for text in whole]
    # Most blocks are on every side, so each is hashed only once.
    distinct = {block.source: block for body in bodies for block in body}
    key_by_source = {source: block.key for source, block in distinct.items()}
    keys = [[key_by_source[block.source] for block in body] for body in bodies]
    repeated = {key for some in keys for key, count in Counter(some).items() if count > 1}
    unique = set(keys[0]) - repeated
    return [_Side(*side, unique) for side in zip(whole, bodies, keys, strict=True)]


def _has_moved(base: _Side, side: _Side) -> bool:
    kept = [id_ for id_ in base.blocks if id_ in side.blocks]
    return kept != [id_ for id_ in side.blocks if id_ in base.blocks]


def _rewording(base: _Side, side: _Side) -> _Rewording:
    """Pair the blocks that a side removed with the ones that it put in their place."""
    old, new = list(base.blocks), list(side.blocks)
    found: dict[Id, Id] = {}
    replaced: set[Id] = set()
    for start, end, new_start, new_end in diffs.changed_ranges(old, new):
        gone = [id_ for id_ in old[start:end] if id_ not in side.blocks]
        come = [id_ for id_ in new[new_start:new_end] if id_ not in base.blocks]
        if come:
            replaced.update(gone)
        pairs = list(zip(gone, come, strict=True)) if len(gone) == len(come) else []
        if not pairs and len(gone) * len(come) <= _MAX_COMPARISONS:
            scores = [(_likeness(base.blocks[a], side.blocks[b]), a, b) for a in gone for b in come]
            pairs = [(a, b) for score, a, b in sorted(scores, key=lambda it: -it[0]) if score > 0.5]
        taken = set()
        for a, b in pairs:
            if a not in found and b not in taken and base.blocks[a].kind == side.blocks[b].kind:
                found[a] = b
                taken.add(b)
    return _Rewording(found, replaced)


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
        if merged and frontmatter.header_length(merged) == len(merged):
            return merged, []
    values, clashes = {}, []
    seen = {*diffs.split_lines(base), *diffs.split_lines(theirs)}
    comments = [line for line in diffs.split_lines(ours) if line[0] == "#" and line not in seen]
    for key, value in changed.items():
        if value == other.get(key):
            continue
        if (settled := _settled(key, old.get(key), value, other.get(key))) is not None:
            values[key] = settled
        else:
            clashes.append((_line(key, value), _line(key, other.get(key))))
            comments.append(f"# {_line(key, value)}\n")
    *lines, fence = diffs.split_lines(frontmatter.update(theirs, values))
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
