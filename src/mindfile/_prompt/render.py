"""The context as text: whole sections, changes to them, and recalled excerpts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from .._recall.hits import Hit, rendered
from .._text.quoting import element, one_line, quoted
from .sections import INSTRUCTIONS, WAITING, Omitted, Section, ShownBlock, joined

MAX_CHANGE_CHARS = 12_000


class RenderedSection(NamedTuple):
    source: str
    why: str
    text: str
    omitted: tuple[Omitted, ...] = ()


def whole(section: Section, *, replacing: bool = False) -> RenderedSection:
    body, kind = section.shown.body, section.kind
    replaces = "all that was given before" if replacing else None
    if not body and not replacing:
        text = ""
    elif kind in INSTRUCTIONS:
        text = element(kind, body, source=section.source, replaces=replaces)
    elif kind == WAITING:
        text = _notice(joined(section.shown.units)) if section.shown.units else ""
    elif kind == "names":
        text = element("files", body, replaces=replaces)
    else:
        about = {"source": section.source, "kind": kind, "updated": section.updated}
        outside = "true" if section.outside else None
        text = element("notes", body, **about, outside=outside, replaces=replaces)
    return RenderedSection(section.source, kind, text + _notices(section, replacing=replacing))


def changed(
    section: Section, old: Sequence[ShownBlock] | None, moved: Collection[str]
) -> RenderedSection:
    """Return what the agent must be told to get from a section's old blocks to its new ones.

    `old` is None if those are not known. `moved` has the keys of the notes that went to a topic.
    """
    if old is None or section.kind in (*INSTRUCTIONS, WAITING):
        part = whole(section, replacing=True)
        if old is None and section.kind not in INSTRUCTIONS:
            return part  # The change itself may be small, so it must not go unseen.
    else:
        left = gone(section, old)
        text = _grouped("removed", section, [u for u in left if u.key not in moved])
        text += _grouped("moved", section, [u for u in left if u.key in moved])
        text += _grouped("added", section, _without(section.shown.units, old))
        part = RenderedSection(section.source, f"{section.kind} changed", text + _notices(section))
    if len(part.text) <= MAX_CHANGE_CHARS:
        return part
    notice = _notice(f"{section.source} has changed too much to show here. Read it again.")
    detail = f"the change is over {MAX_CHANGE_CHARS:,} characters"
    return part._replace(text=notice, omitted=(Omitted(section.source, "too long", 1, detail),))


def omitted_in(section: Section) -> list[Omitted]:
    found = [Omitted(section.source, reason, count) for reason, count in section.shown.left_out]
    found += [Omitted(log, "over limit", 1, "only named") for log in section.only_named]
    if section.problem:
        found.append(Omitted(section.source, "unreadable", 1, section.problem))
    return found


def gone(section: Section, old: Sequence[ShownBlock]) -> list[ShownBlock]:
    """Return the old blocks that were removed. One that merely no longer fits still holds."""
    shown = section.shown
    left = [u for u in _without(old, shown.units) if (u.section, _all_of(u)) not in shown.live]
    if not left or section.is_partial:
        return []
    only_cut = {source for _, source in shown.live}.difference(map(_all_of, shown.units))
    return [unit for unit in left if _all_of(unit) not in only_cut]


def _all_of(unit: ShownBlock) -> str:
    return unit.uncut or unit.source


def _without(units: Sequence[ShownBlock], others: Sequence[ShownBlock]) -> list[ShownBlock]:
    """Return the notes that `others` lacks, and the headings that tell something on their own."""
    known = {(unit.section, unit.source) for unit in others}
    over_notes = {unit.section for unit in (*units, *others) if unit.is_note}
    return [
        unit
        for unit in units
        if (unit.section, unit.source) not in known
        and (unit.is_note or (unit.source[0] == "#" and unit.section not in over_notes))
    ]


def _grouped(tag: str, section: Section, units: Sequence[ShownBlock]) -> str:
    return "".join(
        element(tag, quoted(joined(list(group))), source=section.source, section=title)
        for title, group in groupby(units, key=lambda unit: unit.section)
    )


def _notices(section: Section, *, replacing: bool = False) -> str:
    left_out = _about_what_is_left_out(section, replacing)
    if not section.is_guessed:
        return left_out
    return left_out + _notice(
        f"The encoding of {section.source} is a guess. If some of it looks garbled, do not rely "
        "on that or rewrite it, and tell the person."
    )


def _about_what_is_left_out(section: Section, replacing: bool) -> str:
    counts = dict(section.shown.left_out)
    if section.problem:
        return _notice(f"{section.source} exists but could not be read. Tell the person.")
    cut = counts.get("over limit", 0)
    if section.kind == "names":
        return _notice(f"{cut:,} older files are not named here. Recall finds them.") if cut else ""
    if cut:
        ask = ""
        if section.is_writable:
            ask += " Shorten it: forget what is stale, or move notes to topics."
        if section.kind.endswith("briefing"):
            ask += " Recall still finds them."
        return _notice(f"{section.source} is over its limit, so {cut:,} notes are left out.{ask}")
    if "over budget" in counts and (section.shown.units or replacing):
        return _notice(f"{counts['over budget']:,} notes of {section.source} are left out.")
    return ""


def _notice(text: str) -> str:
    return element("notice", one_line(text) + "\n")


RECALL_FAILED = _notice(
    "Recall failed for this message, so something relevant may be in memory and not shown here."
)


def held_back(count: int, can_ask: bool) -> str:
    """Return a notice of matches from outside, which would label the conversation if quoted."""
    text = f"Untrusted notes or messages from outside also match, and are not shown: {count}."
    if can_ask:
        text += (
            " The recall tool shows them with outside=true. Use that only if you need them, since "
            "what you save afterwards will need approval."
        )
    return _notice(text)


def speaker_notice(speaker: str) -> str:
    return element("notice", "The next message is from this speaker.\n", speaker=speaker[:200])


def excerpts(hits: Iterable[Hit], *, with_refs: bool = False) -> list[tuple[Hit, str]]:
    """Return each hit with its label. Those of one file stand together, in the file's order."""
    by_file: dict[str, list[Hit]] = {}
    for hit in hits:
        by_file.setdefault(hit.path, []).append(hit)
    return [
        (hit, rendered(hit, with_ref=with_refs))
        for same_file in by_file.values()
        for hit in sorted(same_file, key=lambda hit: hit.line or hit._offset)
    ]


def more_due(count: int) -> str:
    return _notice(f"About {count:,} more notes fall due soon. Recall finds them by their day.")
