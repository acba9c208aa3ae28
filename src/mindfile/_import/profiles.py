"""Deciding where each agent's USER.md goes.

`shared/ABOUT.md` is read by every agent, and two agents of another tool may each serve another
person. So a profile is shared only while nothing suggests that. Otherwise it is put in its own
agent's briefing, and a profile that an earlier import shared is moved to its agent's briefing too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._core.draft import Draft
from .._core.state import ids_in
from .._format.identity import OWNER, Audience
from .._format.layout import ABOUT, SHARED, spaces_in
from .._text.blocks import notes_in
from .._text.editing import remove_blocks
from .._text.insert import insert_notes
from .._text.merge import outline
from .merger import Owned, standing_imports
from .source import SourcePart

_SECTION = "About the person"
_KEPT_APART = "kept for this agent alone, since another's may be about someone else"


def settled(draft: Draft, owned: Sequence[Owned], reason: str) -> list[Owned]:
    """Return the parts, with each profile assigned to ABOUT.md or to its agent's briefing."""
    owners = [(who, part) for who, part in owned if who.person is OWNER and who.agent]
    profiles = {who.agent: part for who, part in owners if part.role == "profile"}
    agents = {who.agent for who, _ in owners}
    earlier = _shared_earlier(draft, reason) if profiles else {}
    is_shared = (
        # An OpenClaw agent that has no profile yet may serve someone else too.
        (profiles.keys() == agents or not reason.endswith("openclaw"))
        and len({part.text for part in profiles.values()}) == 1
        and any(part.agent is None for part in profiles.values())
        and earlier.keys() <= agents
    )
    first: list[Owned] = []
    rest: list[Owned] = []
    if not is_shared:
        first += _taken_back(draft, earlier, [part.text for part in profiles.values()])
    for who, part in owned:
        if part.role != "profile":
            rest.append((who, part))
        elif is_shared or who.person is not OWNER:
            rest.append((who._replace(agent=None), part._replace(role="about")))
        else:  # ahead of the briefing's other notes, so that it is not what overflows
            first.append((who, _for_briefing(part).remarking(_KEPT_APART)))
    return first + rest


def _for_briefing(part: SourcePart) -> SourcePart:
    """Turn a profile into notes for the briefing, under the heading "About the person"."""
    notes = (
        note._replace(trail=(_SECTION, *note.trail), level=2) for _, note in outline(part.text)
    )
    return part._replace(role="briefing", text=insert_notes("", notes))


def _shared_earlier(draft: Draft, reason: str) -> dict[str | None, SourcePart]:
    """Return what earlier imports from this tool added to ABOUT.md, by the agent it was for."""
    homes = {space.key: space for space in spaces_in(draft.view, "agents")}
    found: dict[str | None, SourcePart] = {}
    for record in standing_imports(draft, SHARED):
        for file in record.files:
            if record.reason != reason or draft.access.kind(SHARED, file.name) != "about":
                continue
            lines = (line[1:] for hunk in file.hunks for line in hunk.lines if line[0] == "+")
            added, at = "".join(lines), record.written(file)
            for agent in ids_in(draft, (homes[key] for key in record.spaces if key in homes), -1):
                newer = found[agent].text if agent in found else ""
                found[agent] = SourcePart(SHARED.path(ABOUT), "profile", added + newer, at=at)
    return found


def _taken_back(
    draft: Draft, earlier: Mapping[str | None, SourcePart], new: Sequence[str]
) -> list[Owned]:
    """Move shared profiles from ABOUT.md to their own agents, since a different one has come."""
    path = draft.actual(SHARED.path(ABOUT))
    notes, moved, gone = notes_in(draft.text(path)), [], set()
    for agent, part in earlier.items():
        keys = {note.key for note in notes_in(part.text)}
        if all(keys == {note.key for note in notes_in(text)} for text in new):
            continue  # the very same profile
        if own := [note for note in notes if note.key in keys]:
            text = remove_blocks(draft.text(path), [note for note in notes if note not in own])
            text = insert_notes("", (note for (_, key), note in outline(text) if key))
            kept = _for_briefing(part._replace(text=text)).remarking(_KEPT_APART)
            moved.append((Audience(agent, OWNER), kept))
            gone.update(own)
    if gone:
        draft.write(path, remove_blocks(draft.text(path), sorted(gone, key=lambda n: n.start)))
    return moved
