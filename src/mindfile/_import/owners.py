"""Which agent and which person here get the memory of each one that the source names."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from .._core.draft import Draft
from .._core.state import ids_in
from .._errors import InvalidInputError, NotFoundError
from .._format.checks import checked_id
from .._format.identity import OWNER, Audience
from .._format.layout import ABOUT, SHARED, spaces_in
from .._text.blocks import notes_in
from .._text.editing import remove_blocks
from .._text.encoding import readable
from .._text.insert import insert_notes
from .._text.merge import outline
from .merger import standing_imports
from .source import SourcePart

#: What OpenClaw calls the agent whose workspace has no name.
MAIN = "main"


Agents = dict[str | None, str]


def chosen_agents(
    given: str | Mapping[str, str] | None,
    found: Collection[str | None],
    existing: Collection[str],
    source: Path,
) -> Agents:
    """Map each wanted agent of the source to its id here. The key None is its unnamed agent."""
    names = [name for name in found if name is not None]
    own: Agents = {name: _usable(name, names, existing) for name in names}
    by_name: dict[str, str | None] = {id_: name for name, id_ in own.items()}
    by_name |= {name: name for name in names}
    if isinstance(given, Mapping):
        if None in found:
            by_name.setdefault(MAIN, None)
        if unknown := [name for name in given if name not in by_name]:
            known = ", ".join(sorted(map(repr, by_name))) or "none by name"
            raise NotFoundError(f"{source} has no agent {unknown[0]!r}. It has {known}.")
        return {by_name[name]: checked_id(agent, "agent") for name, agent in given.items()}
    if given is None:
        if None in found:
            raise InvalidInputError(f"{source} does not say whose it is. Give agent=.")
        return own
    checked_id(given, "agent")
    if given in by_name:
        return {by_name[given]: given}
    return {**own, None: given} if None in found else dict.fromkeys(own, given)


def _usable(name: str, others: Collection[str], existing: Collection[str]) -> str:
    """Claude Code names a project `-Users-ann-app`, which a command line takes for an option."""
    name = checked_id(readable(name), "agent")
    shorter = name.lstrip("-") or "root"
    return name if name in existing or shorter in others else shorter


_SECTION = "About the person"
_KEPT_APART = "kept for this agent alone, since another's may be about someone else"

Owned = tuple[Audience, SourcePart]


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
    notes = (
        note._replace(trail=(_SECTION, *note.trail), level=2) for _, note in outline(part.text)
    )
    return part._replace(role="briefing", text=insert_notes("", notes))


def _shared_earlier(draft: Draft, reason: str) -> dict[str | None, SourcePart]:
    """What earlier imports from this tool added to ABOUT.md, by the agent that they were for."""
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
