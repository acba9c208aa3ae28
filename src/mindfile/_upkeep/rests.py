"""Which spaces `maintain` may pass over: nothing was due there, and nothing has happened since.

It matters to a host that has many people and calls `maintain` every few minutes. Work falls due
through a commit, a change of settings or the clock, and each of those ends a rest. What leaves no
such sign, as a hand edit or a growing audit log, is seen to when the hour changes. A small
workspace, and one that is no folder, has no rests.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from .._core.reading import Reading
from .._core.store import Store
from .._errors import UnreadableError
from .._format.layout import Space, all_spaces
from .._learn.background import idle_timeout_of
from .._learn.messages import last_message
from .._memory.conversations import transcript_paths
from ..storage import FolderBackend
from ..storage._folder.locks import LOCKS, commit_stamps

_MANY_SPACES = 100
#: A new space shows as a new name in one of these, at the latest with its first commit.
_PARENTS = (LOCKS, "agents", "people", "channels")


class Rest(NamedTuple):
    """What the last look at a space found, and for how long that holds."""

    stamp: int
    until: datetime
    digests_waiting: int
    learning_waiting: int
    to_review: Mapping[str, int]


class Survey(NamedTuple):
    spaces: list[Space]
    #: For each space, a number that its next commit will change. Empty if there are no rests.
    stamps: dict[Space, int]
    #: The rests that go on. The caller adds those that begin.
    rests: dict[Space, Rest]
    #: What must stay as it is for rests to go on, and the same for `spaces` to be all.
    period: object
    parents: tuple[int | None, ...]


class Rests:
    def __init__(self, store: Store) -> None:
        self.last: Survey | None = None

    def survey(self, reading: Reading) -> Survey:
        backend, now = reading.store.backend, reading.now
        if not isinstance(backend, FolderBackend):
            return Survey(all_spaces(reading.view), {}, {}, None, ())
        period = (reading.config.sources, now.date(), now.hour)
        last = self.last if self.last and self.last.period == period else None
        parents = tuple(map(reading.view.folder_stamp, _PARENTS))
        has_same_spaces = last and last.stamps and last.parents == parents and None not in parents
        spaces = last.spaces if last and has_same_spaces else all_spaces(reading.view)
        if len(spaces) < _MANY_SPACES:
            return Survey(spaces, {}, {}, None, ())
        found = commit_stamps(str(backend.path), (space.lock for space in spaces))
        stamps = dict(zip(spaces, found, strict=True))
        rests = {
            space: rest
            for space, rest in (last.rests if last else {}).items()
            if rest.stamp == stamps.get(space) and now < rest.until
        }
        return Survey(spaces, stamps, rests, period, parents)


def rest_ends(reading: Reading, space: Space, began: datetime) -> datetime:
    """When the tidy window opens or a conversation falls idle, counting from when a look began."""
    settings = reading.settings_for(space)
    hour, minute = map(int, settings.tidy_window[:5].split(":"))
    opens = began.replace(hour=hour, minute=minute, second=0, microsecond=0)
    ends = began + timedelta(hours=1)
    if began < opens < ends:
        ends = opens
    timeout = idle_timeout_of(settings) if settings.learn else settings.idle_timeout
    if not space.is_memory or timeout is None:
        return ends
    for path in transcript_paths(reading, space):
        with suppress(UnreadableError):
            if last := last_message(reading, path):
                seconds = (reading.now - began).total_seconds() + timeout - last.idle_seconds
                if 0 < seconds < (ends - began).total_seconds():
                    ends = began + timedelta(seconds=seconds)
    return ends
