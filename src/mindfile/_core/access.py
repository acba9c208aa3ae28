"""Who may read and write which files.

The answer depends only on the path, the audience and the settings, and never on what a file says.
`Access._row` sorts a file into a row of `_TABLE`, and the kind of caller picks the column. For
example, a member's turn may read the rules, may write its own space, and cannot reach the space of
another member.

This file also translates paths. An agent says `MEMORY.md`, which is `agents/support/MEMORY.md` in
the layout: `in_layout` goes one way, and `shown` the other.
"""

from __future__ import annotations

import enum
from functools import cached_property

from .._errors import NotAllowedError
from .._format.config import Config
from .._format.identity import OWNER, Audience
from .._format.layout import (
    ROOT,
    SHARED,
    SOUL,
    WIKI,
    FileKind,
    Space,
    channel_of,
    home_of,
    kind_of,
    kinds_in,
    own_space,
    person_of,
    space_of,
)
from .._text.names import folded


class Right(enum.IntEnum):
    """What a caller may do with a file. Each right includes the lower ones."""

    NO = 0
    READ = 1
    SHARE = 2  # Others will read what is written, so an agent's write becomes a proposal.
    WRITE = 3


NO, READ, SHARE, WRITE = Right

# fmt: off
_TABLE = {
    #                   owner's  member's  turn in    a person's
    #                   turn     turn      a channel  own handle
    "own space":       (WRITE,   WRITE,    WRITE,     WRITE),
    "rules":           (READ,    READ,     READ,      READ),
    "rules, as admin": (READ,    READ,     READ,      WRITE),
    "soul":            (SHARE,   READ,     READ,      READ),
    "soul, as owner":  (SHARE,   READ,     READ,      WRITE),
    "own about":       (READ,    READ,     NO,        WRITE),
    "shared memory":   (READ,    NO,       NO,        NO),
    "public notes":    (NO,      READ,     READ,      NO),
    "listed channel":  (SHARE,   SHARE,    NO,        WRITE),
    "wiki":            (SHARE,   SHARE,    SHARE,     WRITE),
    "wiki, as guest":  (NO,      READ,     READ,      READ),
    "mount, to read":  (READ,    NO,       NO,        NO),
    "mount, to write": (WRITE,   NO,       NO,        NO),
    "anything else":   (NO,      NO,       NO,        NO),
}
# fmt: on
_NOT_MOUNTED = ("soul", "digest", "conversation")


class HostAccess:
    """The host reaches every file, by its path in the layout."""

    own: Space | None = None

    def __init__(self, config: Config) -> None:
        self._config = config

    def kind(self, space: Space, name: str) -> FileKind:
        return kind_of(space, name, self._config.settings.main_file(space))

    def right_to(self, space: Space, kind: FileKind) -> Right:
        """Return the right to every file of this kind in the space."""
        return WRITE

    def right_in(self, space: Space, name: str) -> Right:
        return self.right_to(space, self.kind(space, name))

    def best_right(self, space: Space) -> Right:
        """Return the highest right to any file that the space can hold."""
        return max(self.right_to(space, kind) for kind in kinds_in(space))

    def right(self, path: str) -> Right:
        space = space_of(path)
        return self.right_in(space, space.name(path)) if space else NO

    def reads_all(self, space: Space) -> bool:
        """Return whether every file of the space may be read, and its conversations too."""
        return True

    def in_layout(self, path: str) -> str:
        """Return the layout path for a path as this caller names it."""
        return path.removeprefix("@/")

    def shown(self, path: str) -> str:
        """Return a layout path as this caller names it."""
        return path


class Access(HostAccess):
    """What one audience may reach under the present settings."""

    own: Space

    def __init__(self, config: Config, audience: Audience) -> None:
        super().__init__(config)
        self._audience = audience
        agent, person, channel, _ = audience
        self.own = own_space(audience)
        self.home = None if agent is None else home_of(agent)
        self._settings = config.settings.of_agent(agent)
        self._column = 3 if agent is None else 2 if channel else 0 if person is OWNER else 1
        self._person = None if channel or person is None else person
        listed = config.members.channels.get(channel) if channel else None
        if listed and agent not in listed.agents:
            raise NotAllowedError(f"The agent {agent!r} is not in the channel {channel!r}.")
        if listed and person is not None and person not in listed.people:
            raise NotAllowedError(f"{person!r} is not in the channel {channel!r}.")
        people = listed.people if listed else (self._person,) if self._person else ()
        roles = {config.members.role(one) for one in people} or {"guest"}
        self._is_guest = "guest" in roles
        self._is_admin = roles <= {"owner", "admin"}

    @cached_property
    def channels(self) -> list[Space]:
        """The channels that list this person, which they may reach from their other turns too."""
        if self._person is None:
            return []
        listed = self._config.members.channels_of(self._person, self._audience.agent)
        return [channel_of(channel) for channel in listed]

    @cached_property
    def mounts(self) -> dict[str, tuple[Space, str]]:
        """The homes of other agents that the setting `mounts` opens, with the mode of each."""
        mounts = self._settings.mounts if self._column == 0 else {}
        return {name: (home_of(agent), mode) for name, (agent, mode) in mounts.items()}

    @cached_property
    def about(self) -> Space | None:
        """The space that holds the person's `ABOUT.md`. A channel has none."""
        return None if self._person is None else person_of(self._person)

    def spaces(self) -> list[Space]:
        """Return the spaces in which the audience may read something, with its own first."""
        wiki = WIKI if self.right_to(WIKI, "wiki") else None
        mounted = (space for space, _ in self.mounts.values())
        found = (
            self.own,
            self.own.base,
            ROOT,
            self.about,
            self.home,
            *self.channels,
            wiki,
            *mounted,
        )
        return [space for space in dict.fromkeys(found) if space]

    def right_to(self, space: Space, kind: FileKind) -> Right:
        return _TABLE[self._row(space, kind)][self._column]

    def reads_all(self, space: Space) -> bool:
        return self._row(space, "conversation") in ("own space", "listed channel", "wiki")

    def _row(self, space: Space, kind: FileKind) -> str:
        """Return the name of the row of `_TABLE` that applies to a file of this kind."""
        if kind == "rules" and space != ROOT and self.home not in (space, None):
            return "anything else"
        if kind == "rules":
            return "rules, as admin" if self._is_admin else "rules"
        if kind == "soul" and self.home in (space, None):
            owns = self._person in (OWNER, self._config.settings.of_space(space).owner)
            return "soul, as owner" if owns else "soul"
        if space in (self.own, self.own.base) or (self.home is None and self._is_own_home(space)):
            return "own space"
        if space == self.about:
            return "own about" if kind == "about" or space != SHARED else "shared memory"
        if space == self.home:
            is_public = self._settings.public_notes and kind in ("briefing", "topic")
            return "public notes" if is_public else "anything else"
        if space == WIKI and not self._is_guest:
            return "wiki"
        if space == WIKI and self._settings.guest_wiki:
            return "wiki, as guest"
        if space.kind == "channel" and space in self.channels:
            return "listed channel"
        modes = [mode for mounted, mode in self.mounts.values() if mounted == space]
        return f"mount, to {max(modes)}" if modes and kind not in _NOT_MOUNTED else "anything else"

    def _is_own_home(self, space: Space) -> bool:
        """Return whether an agent keeps this space for the person whose handle this is."""
        if self._person is OWNER:
            return space.kind == "home"
        return space.kind == "private" and space.root.startswith(self.own.root + "/")

    def in_layout(self, path: str) -> str:
        if path.startswith("@/"):
            return path[2:]
        if self.home is None:
            return self.own.path(path)
        first, _, rest = path.partition("/")
        if folded(path) == "soul.md":
            return self.home.path(SOUL)
        if folded(first) != "shared":
            return self.own.path(path)
        mount, slash, inner = rest.partition("/")
        if not slash:
            return SHARED.path(rest)
        if mount not in self.mounts:
            raise NotAllowedError(f"{path} is not allowed: nothing is mounted at shared/{mount}/.")
        if folded(inner).startswith("shared/"):
            raise NotAllowedError(f"{path} is not allowed: mounts do not chain.")
        space, _ = self.mounts[mount]
        return space.path(inner)

    def shown(self, path: str) -> str:
        if self.home and path == self.home.path(SOUL):
            return SOUL
        places = [("", self.own)] + [(f"shared/{m}/", to[0]) for m, to in self.mounts.items()]
        for prefix, space in places:
            if path.startswith(space.root + "/"):
                name = space.name(path)
                if folded(name.partition("/")[0]) not in ("@", "shared", "soul.md"):
                    return prefix + name
        return "@/" + path
