"""The operations that a policy may propose, such as `Archive(note, "expired")`.

An operation is plain data. It names a note by the `Note` itself or by its id, and nothing in it is
checked until it comes before the rules in `rules.py`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any, TypeAlias, cast

import attrs

from .._errors import MindfileError
from .._format.checks import checked_list
from .._memory.notes import Note
from .._text.quoting import one_line


class PolicyError(MindfileError):
    """A tidy policy raised an error, or gave what is no operation. Nothing was changed."""


def _several(notes: Iterable[Note | str]) -> tuple[Note | str, ...]:
    return tuple(checked_list(notes, "The notes of an operation"))  # type: ignore[arg-type]


class _Printable:
    __slots__ = ()

    def __str__(self) -> str:
        """The operation in words, such as `Archive "Desk 4" in MEMORY.md (expired)`."""
        operation = cast("Operation", self)
        names = (f'"{n.text}"' if isinstance(n, Note) else id_of(n) for n in operation.notes)
        named = " + ".join(dict.fromkeys(names))
        words = f"{type(operation).__name__} {named}"
        if isinstance(operation, Add):
            place = "the briefing" if operation.topic is None else f"the topic {operation.topic}"
            words = f'Add "{operation.text}" to {place} from {named}'
        if paths := [note.path for note in operation.notes if isinstance(note, Note)]:
            words += f" in {', '.join(dict.fromkeys(paths))}"
        if isinstance(operation, Merge | Reword):
            words += f' as "{operation.text}"'
        elif isinstance(operation, Move):
            words += f" to the topic {operation.topic}"
        elif isinstance(operation, Expire):
            words += f" after {operation.until}"
        return one_line(f"{words} ({operation.reason})")


@attrs.frozen
class _OnOneNote(_Printable):
    note: Note | str

    @property
    def notes(self) -> tuple[Note | str, ...]:
        """The notes that the operation names."""
        return (self.note,)


@attrs.frozen
class Archive(_OnOneNote):
    """Take a note out, and keep it in the archive."""

    reason: str


@attrs.frozen
class Reword(_OnOneNote):
    """Say the same in fewer words. The old words go to the archive."""

    #: Without a bullet.
    text: str
    reason: str = "reworded"


@attrs.frozen
class Move(_OnOneNote):
    """Move a note as it is to a topic, made if missing, under the same headings."""

    topic: str
    reason: str = "moved"
    #: Whether the briefing gets a link to the topic, and loses the headings that this empties.
    pointer: bool = attrs.field(default=False, kw_only=True)


@attrs.frozen
class Merge(_Printable):
    """Put one note in the place of the first of several. The old ones go to the archive.

    If `text` is that of one of the notes, that note stays as it is and where it is.
    """

    notes: tuple[Note | str, ...] = attrs.field(converter=_several)
    text: str
    reason: str = "merged"


@attrs.frozen
class Promote(_OnOneNote):
    """Move a note as it is from a topic to the briefing.

    It keeps its headings, and gets its topic's name as one unless it says that name itself.
    """

    reason: str = "promoted"


@attrs.frozen
class Expire(_OnOneNote):
    """Give a note an `(until ...)`, or another one. The old words go to the archive."""

    #: The last day on which the note holds.
    until: date | str
    reason: str = "given a last day"


@attrs.frozen
class Add(_Printable):
    """Write a new note that says what its sources say. They stay as they are.

    If one of them is from outside, so is the new note.
    """

    text: str
    #: Of the view's `notes`, `logs` or `digests`.
    sources: tuple[Note | str, ...] = attrs.field(converter=_several)
    #: None is the briefing.
    topic: str | None = None
    reason: str = "added"

    @property
    def notes(self) -> tuple[Note | str, ...]:
        """The notes that the operation names."""
        return self.sources


Operation: TypeAlias = Archive | Merge | Reword | Move | Promote | Expire | Add


@attrs.frozen
class Rejected:
    """An operation that broke a rule, or whose note changed before it could be applied."""

    operation: Operation
    reason: str

    def __str__(self) -> str:
        return f"{self.operation} rejected: {self.reason}"


def operation_of(
    kind: type[Operation], notes: Sequence[Note | str], details: Mapping[str, Any]
) -> Operation:
    """Make an operation on these notes. Of `details`, it takes the fields that its kind has."""
    fields = attrs.fields_dict(kind)
    values = {**details, "notes": notes, "sources": notes}
    if "note" in fields:
        (values["note"],) = notes
    return kind(**{name: values[name] for name in fields if name in values})


def details_of(operation: Operation) -> dict[str, Any]:
    """Return an operation's fields other than its notes, such as its `text` and its `reason`."""
    values = attrs.asdict(operation, recurse=False)
    return {name: values[name] for name in values if name not in ("note", "notes", "sources")}


def identity(operation: Operation) -> tuple[object, ...]:
    """Return a value that two operations share if they do the same, whatever their reasons."""
    details = details_of(operation) | {"reason": None}
    return type(operation), tuple(map(id_of, operation.notes)), repr(details)


def id_of(note: Note | str) -> str:
    return note.id if isinstance(note, Note) else str(note)
