"""What a search returns."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import overload

import attrs

from .._public import public


@public
@attrs.frozen(kw_only=True)
class Hit:
    """An excerpt of a message, a note, or a passage of several notes."""

    text: str
    path: str
    #: "message", or the kind of the file, such as "topic", "log" or "briefing".
    kind: str
    #: Counted from 1.
    line: int | None = None
    headings: tuple[str, ...] = ()
    message_id: str | None = None
    conversation: str | None = None
    speaker: str | None = None
    role: str | None = None
    at: datetime | None = None
    score: float = 0.0
    outside: bool = False
    #: What it makes little sense without: the message before, or the line that introduces a list.
    before: str | None = None
    #: How often it was found, at least, where repeats are folded. The latest is the one shown.
    times: int = 1
    #: Why it was chosen, in words for a person.
    why: str = attrs.field(default="", eq=False)
    #: The `key_of` of each note or message in it, by which a context avoids repeats.
    _keys: tuple[str, ...] = attrs.field(default=(), repr=False, eq=False)
    #: For a message, the byte of its transcript at which it starts.
    _offset: int = attrs.field(default=0, repr=False, eq=False)


@public
@attrs.frozen
class Hits(Sequence[Hit]):
    """Hits, best first, and what the search did not cover."""

    _hits: tuple[Hit, ...] = ()
    #: How many files were searched.
    covered: int = 0
    #: Each file that could not be read, with the reason.
    skipped: dict[str, str] = attrs.field(factory=dict)
    #: How many hits the setting `withhold_outside` left out.
    withheld: int = 0
    #: Before a turn, how many good hits did not fit `recall_bytes`.
    cut: int = 0
    #: What went wrong without stopping the search.
    notices: tuple[str, ...] = ()
    #: If there are no hits, why not, in words for a person.
    why: str = attrs.field(default="", kw_only=True, eq=False)
    #: Before a turn: whether the search itself broke down. `notices` then says how.
    _failed: bool = attrs.field(default=False, repr=False)

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Hit]: ...
    def __getitem__(self, index: int | slice) -> Hit | Sequence[Hit]:
        return self._hits[index]

    def __len__(self) -> int:
        return len(self._hits)


def reference(hit: Hit) -> str:
    """How the model names a hit, to read around it."""
    if hit.kind == "message":
        return f"{hit.path}#{hit.message_id}" if hit.message_id else hit.path
    return f"{hit.path}:{hit.line}"
