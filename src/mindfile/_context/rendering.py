"""The context as text: whole sections, changes to them, and recalled excerpts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from .._text.quoting import element, one_line, quoted
from .sections import INSTRUCTIONS, Section, Unit
from .values import Omitted

if TYPE_CHECKING:
    from .._recall import Hit

MAX_CHANGE_CHARS = 12_000


class Part(NamedTuple):
    source: str
    why: str
    text: str
    omitted: tuple[Omitted, ...] = ()


def whole(section: Section, *, replacing: bool = False) -> Part:
    body, kind = section.shown.body, section.kind
    replaces = "all that was given before" if replacing else None
    if not body and not replacing:
        text = ""
    elif kind in INSTRUCTIONS:
        text = element(kind, body, source=section.source, replaces=replaces)
    elif kind == "names":
        text = element("files", body, replaces=replaces)
    else:
        source, updated = section.source, section.updated
        text = element("notes", body, source=source, kind=kind, updated=updated, replaces=replaces)
    return Part(section.source, kind, text + _notices(section))


def changed(section: Section, old: Sequence[Unit] | None) -> Part:
    """What the agent needs to get from the old blocks, None if they are not known, to the new."""
    if old is None or section.kind in INSTRUCTIONS:
        part = whole(section, replacing=True)
        if old is None and section.kind not in INSTRUCTIONS:
            return part  # the change itself may be small, so it must not go unseen
    else:
        gone = [u for u in _without(old, section.shown.units) if _is_gone(section, u)]
        added = _without(section.shown.units, old)
        text = _grouped("removed", section, gone) + _grouped("added", section, added)
        part = Part(section.source, f"{section.kind} changed", text + _notices(section))
    if len(part.text) <= MAX_CHANGE_CHARS:
        return part
    notice = _notice(f"{section.source} has changed too much to show here. Read it again.")
    detail = f"the change is over {MAX_CHANGE_CHARS:,} characters"
    return part._replace(text=notice, omitted=(Omitted(section.source, "too long", 1, detail),))


def excerpts(hits: Iterable[Hit]) -> str:
    """Recalled text, each piece quoted with where, when and whose words."""
    return "".join(
        element(
            "excerpt",
            quoted(hit.text)
            if hit.before is None
            else element("before", quoted(hit.before)) + quoted(hit.text),
            source=hit.path if hit.kind != "message" else None,
            section=" > ".join(hit.headings) or None,
            conversation=hit.conversation,
            date=hit.at.date() if hit.at else None,
            speaker=hit.speaker,
            role=hit.role,
            outside="true" if hit.outside else None,
        )
        for hit in hits
    )


def omitted_in(section: Section) -> list[Omitted]:
    found = [Omitted(section.source, reason, count) for reason, count in section.shown.left_out]
    return found + [Omitted(section.source, "unreadable", 1, section.problem or "")] * bool(
        section.problem
    )


def _without(units: Sequence[Unit], others: Sequence[Unit]) -> list[Unit]:
    spare = Counter((unit.section, unit.source) for unit in others)
    found = []
    for unit in units:
        spare[unit.section, unit.source] -= 1
        if unit.is_note and spare[unit.section, unit.source] < 0:
            found.append(unit)
    return found


def _is_gone(section: Section, unit: Unit) -> bool:
    """A note that no longer fits is still true. One under another heading is shown anew."""
    is_moved = any(unit.source == one.source for one in section.shown.units)
    return is_moved or (unit.source not in section.shown.live and not unit.source.endswith("…\n"))


def _grouped(tag: str, section: Section, units: Sequence[Unit]) -> str:
    return "".join(
        element(tag, quoted("".join(u.source for u in group)), source=section.source, section=title)
        for title, group in groupby(units, key=lambda unit: unit.section)
    )


def _notices(section: Section) -> str:
    counts = dict(section.shown.left_out)
    if section.problem:
        return _notice(f"{section.source} exists but could not be read. Tell the person.")
    cut = counts.get("over limit", 0)
    if section.kind == "names":
        return _notice(f"{cut:,} older files are not named here. Recall finds them.") if cut else ""
    if cut:
        ask = " Shorten it: forget what is stale, or move notes to topics." * section.is_writable
        return _notice(f"{section.source} is over its limit, so {cut:,} notes are left out.{ask}")
    if "over budget" in counts and section.shown.units:
        return _notice(f"{counts['over budget']:,} notes of {section.source} are left out.")
    return ""


def _notice(text: str) -> str:
    return element("notice", one_line(text) + "\n")
