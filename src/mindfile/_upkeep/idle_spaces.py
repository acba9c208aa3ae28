"""Which spaces `maintain` may skip, because nothing was due there and nothing has happened since.

Such a space is said to rest. This keeps `maintain` cheap for a host that has many people and calls
it every few minutes. A rest ends with a commit to the space, with a change of settings, or at the
time when work falls due. A hand edit and a growing audit log leave no such sign, so all rests also
end when the hour changes.

Only a folder with many spaces uses rests. They are saved in the cache folder, because
`mindfile maintain` runs in a new process each time.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from .._core import hints
from .._core.reading import Reading
from .._core.store import Store
from .._errors import UnreadableError
from .._format.layout import Space, all_spaces, digest
from .._learn.background import idle_timeout_of
from .._learn.messages import last_message
from .._memory.conversations import transcript_paths
from ..storage import FolderBackend
from ..storage._folder import LOCKS, commit_stamps

_MANY_SPACES = 100
_HINTS = "rests"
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
    period: str
    parents: tuple[int | None, ...]


class Rests:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._last: Survey | None = None

    def keep(self, survey: Survey) -> None:
        """Call it once the rests that begin have been added."""
        last, self._last = self._last, survey
        if survey.stamps and not (last and last.rests == survey.rests):
            rests = {
                space.key: (
                    rest.stamp,
                    str(rest.until),
                    rest.digests_waiting,
                    rest.learning_waiting,
                )
                for space, rest in survey.rests.items()
                if not rest.to_review  # which has the names of files
            }
            hints.save(self._store, _HINTS, {survey.period: rests})

    def survey(self, reading: Reading) -> Survey:
        backend, now = reading.store.backend, reading.now
        if not isinstance(backend, FolderBackend):
            return Survey(all_spaces(reading.view), {}, {}, "", ())
        settings = reading.config.settings
        in_force = [settings.workspace, *map(settings.of_agent, settings.agents)]
        period = digest(
            ascii((in_force, settings.agents, not self._store.model, now.date(), now.hour))
        )
        last = self._last if self._last and self._last.period == period else None
        parents = tuple(map(reading.view.folder_stamp, _PARENTS))
        has_same_spaces = last and last.stamps and last.parents == parents and None not in parents
        spaces = last.spaces if last and has_same_spaces else all_spaces(reading.view)
        if len(spaces) < _MANY_SPACES:
            return Survey(spaces, {}, {}, "", ())
        found = commit_stamps(str(backend.path), (space.lock for space in spaces))
        stamps = dict(zip(spaces, found, strict=True))
        rests = {
            space: rest
            for space, rest in (last.rests if last else self._handed_on(period, spaces)).items()
            if rest.stamp == stamps.get(space) and now < rest.until
        }
        return Survey(spaces, stamps, rests, period, parents)

    def _handed_on(self, period: str, spaces: list[Space]) -> dict[Space, Rest]:
        def rest(stamp: int, until: str, digests: int, learning: int) -> Rest:
            ends = datetime.fromisoformat(until).astimezone()
            return Rest(int(stamp), ends, int(digests), int(learning), {})

        def decode(stored: Any) -> dict[Space, Rest]:
            rests = stored[period]
            return {space: rest(*rests[space.key]) for space in spaces if space.key in rests}

        return hints.load(self._store, _HINTS, decode) or {}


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
