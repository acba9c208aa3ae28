"""Which spaces `maintain` may skip, because nothing was due there and nothing has happened since.

Such a space is said to *rest*. This keeps `maintain` cheap for a host that has many people and
calls it every few minutes. A rest ends with a commit to the space, with a change of the settings,
or at the time when work falls due. A hand edit and a growing audit log leave no such sign, so all
rests also end when the hour changes.

Only a folder with many spaces uses rests. They are saved as hints in the cache folder, because
`mindfile maintain` runs in a new process each time.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, time
from typing import Any, NamedTuple

from .._core.reading import Reading
from .._core.store import Store
from .._format.layout import Space, all_spaces, digest
from .._learn.background import idle_timeout_of
from .._learn.messages import last_messages
from ..storage._folder import LOCKS, commit_stamps
from ..storage._protocol import folder_of

_MANY_SPACES = 100
_HINTS = "rests"
_LONGEST_REST_SECONDS = 3600
#: A new space shows as a new name in one of these folders, at the latest with its first commit.
_PARENTS = (LOCKS, "agents", "people", "channels")


class Rest(NamedTuple):
    """What the last visit to a space found, and for how long that holds."""

    #: The space's number in `Survey.stamps` at the time of the visit.
    stamp: int
    #: When work falls due, as a Unix time.
    until: int
    digests_waiting: int
    learning_waiting: int
    to_review: Mapping[str, int]


class Survey(NamedTuple):
    """The spaces as one call of `maintain` finds them."""

    spaces: list[Space]
    #: For each space, a number that its next commit will change. It is empty if none may rest.
    stamps: dict[Space, int]
    #: The rests that go on. The caller adds those that begin.
    rests: dict[Space, Rest]
    #: A hash of the settings and the hour. When it changes, all rests end.
    period: str = ""
    #: The stamps of `_PARENTS`. While they stay the same, the spaces need not be listed again.
    parents: tuple[int | None, ...] = ()


class IdleSpaces:
    """Keeps a workspace's survey from one call of `maintain` to the next."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._last = Survey([], {}, {})

    def survey(self, reading: Reading) -> Survey:
        """List the spaces, and find out which of them still rest."""
        now, settings, last = reading.now, reading.config.settings, self._last
        if (folder := folder_of(self._store.backend)) is None:
            return Survey(all_spaces(reading.view), {}, {})
        in_force = [settings.workspace, *map(settings.of_agent, settings.agents)]
        has_model = self._store.model is not None
        period = digest(ascii((in_force, settings.agents, has_model, now.date(), now.hour)))
        parents = tuple(map(reading.view.folder_stamp, _PARENTS))
        has_same_spaces = (last.period, last.parents) == (period, parents) and None not in parents
        spaces = last.spaces if has_same_spaces else all_spaces(reading.view)
        if len(spaces) < _MANY_SPACES:
            return Survey(spaces, {}, {})
        found = commit_stamps(str(folder), (space.lock for space in spaces))
        stamps, moment = dict(zip(spaces, found, strict=True)), now.timestamp()
        earlier = last.rests if last.period == period else self._from_hints(period, spaces)
        rests = {
            space: rest
            for space, rest in earlier.items()
            if rest.stamp == stamps.get(space) and moment < rest.until
        }
        return Survey(spaces, stamps, rests, period, parents)

    def keep(self, survey: Survey) -> None:
        """Remember a survey, once the rests that begin have been added to it."""
        last, self._last = self._last, survey
        if survey.stamps and (last.period, last.rests) != (survey.period, survey.rests):
            # What waits for review is listed by file, and a hint may hold no file's name.
            rests = {s.key: rest[:-1] for s, rest in survey.rests.items() if not rest.to_review}
            self._store.save_hint(_HINTS, {survey.period: rests})

    def _from_hints(self, period: str, spaces: list[Space]) -> dict[Space, Rest]:
        """Return the rests that another process has saved in this period."""

        def decode(stored: Any) -> dict[Space, Rest]:
            rests = stored[period]
            return {s: Rest._make([*map(int, rests[s.key]), {}]) for s in spaces if s.key in rests}

        return self._store.load_hint(_HINTS, decode) or {}


def rest_ends(reading: Reading, space: Space, began: datetime) -> int:
    """Return the Unix time at which work next falls due, for a visit that `began` then.

    That is when the tidy window opens or a conversation becomes idle, or else an hour later.
    """
    settings, start = reading.settings_for(space), began.timestamp()
    opens = time.fromisoformat(settings.tidy_window[:5])
    moments = [began.replace(hour=opens.hour, minute=opens.minute, second=0).timestamp()]
    timeout = idle_timeout_of(settings) if settings.learn else settings.idle_timeout
    if space.is_memory and timeout is not None:
        now = reading.now.timestamp()
        moments += (now + timeout - idle for _, _, idle in last_messages(reading, space))
    return int(min([start + _LONGEST_REST_SECONDS, *(one for one in moments if one > start)]))
