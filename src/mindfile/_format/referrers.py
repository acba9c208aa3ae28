"""The people in whose own spaces the library has written another person's id.

Erasing someone reads those spaces, and can leave all other people's unread. Two things put an id
there: a path in the audit log, such as one that was refused, and an author in the reason of a sync.

Each line is the key of a person's space, and is stored no later than what it stands for. The line
`complete` says that none is missing. A file without it was begun after the workspace was.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from .._text.names import id_of_name
from .layout import Space
from .line_set import LineSet

COMPLETE = "complete"


class Referrers(LineSet):
    """It is kept with the root space."""

    FILE = "referrers"

    @property
    def keys(self) -> set[str]:
        return {line for line in self.lines if re.fullmatch(r"[0-9a-f]{16}", line)}

    @property
    def is_complete(self) -> bool:
        """False too if a line is damaged, since that may have been a key."""
        return self.lines - self.keys == {COMPLETE}


def person_behind(space: Space) -> Space | None:
    """The space of the person whose own this one is, if it is anyone's but the owner's."""
    if space.kind == "private":
        return Space("person", space.root.rsplit("/", 2)[0])
    return space if space.kind == "person" else None


def keys_of(spaces: Iterable[Space]) -> set[str]:
    return {person.key for person in map(person_behind, spaces) if person}


def log_names_another(space: Space, lines: bytes) -> bool:
    """Whether lines of a person's audit log have a path that erasing someone else would strike."""
    if not (person := person_behind(space)):
        return False
    own = person.root.encode("utf-8", "replace")
    if lines.count(b"people/") == lines.count(b'"' + own + b"/"):
        return False
    # Further down a path, an id is recognised only if it cannot be the name of a folder.
    return any(
        found != own if before == b'"' else id_of_name(name.decode("utf-8", "replace")) is None
        for before, found, name in re.findall(rb'(["/])(?=(people/([^/"]*)))', lines)
    )


def reason_names_a_person(reason: str) -> bool:
    return "person:" in reason
