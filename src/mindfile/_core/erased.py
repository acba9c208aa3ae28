"""How a turn that is under way learns that its person or its agent has been erased.

An erasure stores a mark: a file that is named by the hash of the erased space, and holds a new id.
A turn remembers the marks of its person and its agent as it first sees them. If one of them differs
later, the turn stores nothing more. A turn that begins after the erasure sees the new mark from the
start, so a person may come back.
"""

from __future__ import annotations

from .._errors import UnreadableError
from .._format.identity import Audience, new_id
from .._format.layout import ROOT, Space, home_of, person_of
from ..storage import Put, View


def new_mark(view: View, erased: Space) -> Put:
    """`erased` is the space that is named after the person or the agent."""
    return Put(_path(erased), new_id().encode(), view.read(_path(erased)))


class ErasureWatch:
    """Tells whether one turn's person or agent has been erased since the turn began."""

    def __init__(self, audience: Audience, turn: str) -> None:
        agent, person = audience.agent, audience.person
        self._paths = [_path(home_of(agent))] if agent else []
        self._paths += [_path(person_of(person))] if isinstance(person, str) else []
        self._began = turn.removeprefix("t").encode()
        self._first_seen: dict[str, bytes] = {}

    def is_erased(self, view: View) -> bool:
        for path in self._paths:
            try:
                mark = view.read(path) or b""
            except UnreadableError:  # the root space's damage must not stop every other space
                continue
            if path not in self._first_seen:
                # A turn that is resumed, or has no message, first looks long after it began. Ids
                # sort by time, so they tell whether the mark was made in between.
                is_new = self._began < mark < new_id().encode()
                self._first_seen[path] = b"" if is_new else mark
            if mark != self._first_seen[path]:
                return True
        return False


def _path(space: Space) -> str:
    return ROOT.data(f"erased/{space.key}")
