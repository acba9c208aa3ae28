"""What a search returns, and how a model is shown it."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import overload

import attrs

from .._text.patterns import pattern
from .._text.quoting import one_line, quoted

#: A value in a label can neither end its quotation marks nor open a tag.
_ESCAPES = {ord("<"): "&lt;", ord('"'): "&quot;", 0xFF1C: "&lt;"}
_PLAIN = pattern(r"[\w./:#-]+")
_MAX_SPEAKER_CHARS, _MAX_SECTION_CHARS = 80, 120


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
    #: Before a turn: the notes that name one of the next few days, and how many more there are.
    _due: tuple[Hit, ...] = attrs.field(default=(), repr=False)
    _more_due: int = attrs.field(default=0, repr=False)
    #: How many notes and messages have no vector yet. `notices` then ends with a line that says so.
    _not_embedded: int = attrs.field(default=0, repr=False)

    @property
    def _failures(self) -> tuple[str, ...]:
        return self.notices[:-1] if self._not_embedded else self.notices

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Hit]: ...
    def __getitem__(self, index: int | slice) -> Hit | Sequence[Hit]:
        return self._hits[index]

    def __len__(self) -> int:
        return len(self._hits)


def reference(hit: Hit) -> str:
    """Return how the model names a hit, to read around it."""
    if hit.kind == "message":
        return f"{hit.path}#{hit.message_id}" if hit.message_id else hit.path
    return f"{hit.path}:{hit.line}"


def rendered(hit: Hit, *, with_ref: bool) -> str:
    """Return a hit as a model is shown it: a label on a line of its own, and then the quoted text.

        [2030-01-03 "Sam"]
        >> What breed is your dog?
        > A whippet

    Every line of stored text starts with ">", so none can pass for a label. In the label, all that
    comes from a file stands between quotation marks. The other words are our own.
    """
    label = [hit.at.date().isoformat()] if hit.at else []
    if hit.kind == "message":
        label += [] if hit.role == "person" and hit.speaker else [str(hit.role)]
        label += [_value(hit.speaker[:_MAX_SPEAKER_CHARS])] if hit.speaker else []
    else:
        label.append(f"source={_value(hit.path)}")
    if hit.headings:
        label.append(f"section={_value(' > '.join(hit.headings)[-_MAX_SECTION_CHARS:])}")
    if hit.outside:
        label.append('outside="true"')
    if hit.times > 1:
        label.append(f'times="{hit.times}"')
    if with_ref:
        label.append(f"ref={_value(reference(hit))}")
    before = [f">{line}" for line in quoted(hit.before).splitlines(True)] if hit.before else []
    return f"[{' '.join(label)}]\n{''.join(before)}{quoted(hit.text)}"


def _value(text: str) -> str:
    return f'"{text if _PLAIN.fullmatch(text) else one_line(text).translate(_ESCAPES)}"'
