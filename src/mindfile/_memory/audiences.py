"""Whose memory a space is, for work that starts from a folder and not from a handle."""

from __future__ import annotations

from collections.abc import Sequence

from .._core.reading import Reading
from .._core.state import ids_in, project_id
from .._format.identity import OWNER, Audience
from .._format.layout import Space


def audience_of(reading: Reading, space: Space, speakers: Sequence[str]) -> Audience | None:
    """Return the audience of a memory, or None if no handle reaches it.

    A channel's memory belongs to no one agent. Its agent is the last of `speakers` that the channel
    admits, or else the last of its list of members.
    """
    first, last = (min(ids_in(reading, [space], depth), default=None) for depth in (1, -1))
    if first is None or last is None:
        return None
    if space.kind != "channel":
        person = OWNER if space.kind == "home" else first
        return Audience(last, person, project=project_id(reading, space))
    if listed := reading.config.members.channels.get(first):
        speakers = [*listed.agents, *(one for one in speakers if one in listed.agents)]
    return Audience(speakers[-1], None, first) if speakers else None
