"""What a policy sees of a memory: its notes, its budget, and its recent logs and digests.

A `TidyView` never changes. `view.after(operations)` makes another by trying the operations on the
files, which is how one policy of a chain sees what those before it leave. All the views of one run
share a `TidyRun`, which has what was read at the start and what the model has been asked since.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time
from functools import cached_property
from operator import attrgetter, is_not
from typing import Literal, TypeAlias

import attrs

from .._core import state
from .._core.model import Model, ask, described
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import InvalidInputError, MindfileError, UnreadableError
from .._format.checks import MAX_NOTE_BYTES, checked_count, checked_text, read_moment
from .._format.layout import Space, is_markdown, stem_of
from .._format.settings import Settings
from .._memory import recall_counts
from .._memory.notes import Note, Placed, describe, own_words
from .._memory.stats import Meter, measure
from .._memory.topic_names import topic_name
from .._text import frontmatter
from .._text.blocks import without_bullet
from .._text.names import day_of
from .note_files import NoteFiles, StoredNote
from .operations import Operation, PolicyError, details_of, id_of, identity, operation_of
from .outcome import Outcome

_MAX_OPERATIONS = 10_000
_LOGGED_AT = re.compile(r"([01]\d|2[0-3]):([0-5]\d)\s+")


class TidyRun:
    """What the views and the plans of one run share."""

    def __init__(self, scope: Scope, space: Space, reading: Reading) -> None:
        self.scope, self.space = scope, space
        self.files = files = NoteFiles(reading, space)
        self.remarks = [f"Skipped a topic. {error}" for error in files.show_all()]
        #: The `identity` of each operation that a model proposed, with any reason to reject it.
        self.from_model: dict[object, str | None] = {}
        topics = [space.name(path) for path in files.topic_paths]
        #: The `path` of each topic by its name, as far as it has been looked up.
        self.topic_paths = {topic_name(name): name for name in topics}
        #: The keys of the notes that the model has looked at, before this run and in it.
        self.reviewed = set(str(state.load(reading, space, "reviewed").get("keys", "")).split())
        self.has_asked = False
        # In `people/ann/agents/support`, these are "ann" and "support".
        outer_id, inner_id = (min(state.ids_in(reading, [space], n), default=None) for n in (1, -1))
        placed = [Placed(entry.path, entry.block, entry.id) for entry in files.shown.values()]
        #: By id, each note that a policy was shown, and each such line of a log or a digest.
        self.notes: dict[str, Note] = {}
        for note in describe(reading, placed):
            # A pin from outside does not count, and the host too gets paths within the space.
            if note.pinned or reading.audience is None:
                entry = files.shown[note.id]
                note = attrs.evolve(note, pinned=entry.pinned, path=entry.name)
            self.notes[note.id] = note
        labelled = {entry.path for entry in files.shown.values() if entry.outside}
        #: By a labelled note's key, the person's message that turns are given in its place.
        self.said = {k: v for path in labelled for k, v in reading.disclose.stand_ins(path).items()}
        self.view = TidyView(
            notes=tuple(self.notes.values()),
            today=reading.now.date(),
            meter=measure(reading.text(files.briefing), files.settings),
            briefing=space.name(files.briefing),
            topics=tuple(map(topic_name, topics)),
            outside_paths=frozenset(n for n in topics if reading.is_outside_name(space.path(n))),
            settings=files.settings,
            has_model=scope.store.model is not None,
            agent=None if space.kind == "channel" else inner_id,
            person=outer_id if space.kind == "private" else None,
            channel=outer_id if space.kind == "channel" else None,
            session=self,
        )

    def outcome(self, reading: Reading, operations: Iterable[Operation]) -> Outcome:
        """Work out what these operations would do to the files as this reading finds them."""
        return Outcome(NoteFiles(reading, self.space, self.files), operations, self.from_model)

    def recent(self, kind: Literal["log", "digest"], days: int) -> tuple[Note, ...]:
        """Return the lines of the last days' logs or digests. From then on they can be sources."""
        checked_count(days, "days", 1)
        lines = self.scope.read(lambda reading: _recent(NoteFiles(reading, self.space), kind, days))
        notes = []
        for written, entry in lines:
            text = entry.block.text
            if kind == "log" and (logged := _LOGGED_AT.match(text)):
                written = written.replace(hour=int(logged[1]), minute=int(logged[2]))
                text = text[logged.end() :]
            note = Note(
                id=entry.id,
                text=text,
                path=entry.name,
                line=entry.block.start + 1,
                section=entry.block.section,
                at=written,
                outside=entry.outside,
            )
            self.notes[note.id], self.files.shown[note.id] = note, entry
            notes.append(note)
        return tuple(sorted(notes, key=attrgetter("at")))

    @cached_property
    def counts(self) -> dict[str, recall_counts.Count]:
        path = self.space.data(recall_counts.NAME)
        return recall_counts.decode(self.scope.read(lambda reading: reading.view.read(path)))


@attrs.frozen(kw_only=True, eq=False)
class TidyView:
    """One memory's briefing and topics, as they were when the plan began."""

    #: The briefing's notes in order, then each topic's. Pinned and expired ones are among them.
    notes: tuple[Note, ...] = attrs.field(repr=lambda notes: f"<{len(notes)} notes>")
    #: In the workspace's time zone.
    today: date
    #: The briefing against its budget.
    meter: Meter
    #: The `path` of the briefing's notes.
    briefing: str
    #: The names of the topics.
    topics: tuple[str, ...]
    #: Whose memory it is. A home has only an agent, a person's private one also that person,
    #: and a channel's only the channel.
    agent: str | None = None
    person: str | None = None
    channel: str | None = None
    #: The paths of the topics whose names came from outside.
    outside_paths: frozenset[str] = attrs.field(default=frozenset(), repr=False)
    #: Those of the agent whose memory this is.
    settings: Settings = attrs.field(factory=Settings, repr=False)
    #: Whether the workspace has a model for `ask`.
    has_model: bool = False
    _session: TidyRun = attrs.field(repr=False)
    _earlier: tuple[Operation, ...] = attrs.field(default=(), repr=False)

    def age(self, note: Note) -> int | None:
        """Whole days since the note was written, or None if the journal does not know."""
        return (self.today - note.at.date()).days if note.at else None

    def logs(self, days: int = 30) -> tuple[Note, ...]:
        """The lines that were logged in the last so many days, today included, oldest first.

        Nothing that was forgotten is in them. They can be the sources of an `Add`.
        """
        return self._session.recent("log", days)

    def digests(self, days: int = 30) -> tuple[Note, ...]:
        """Like `logs`, for the lines of the digests that were written in those days."""
        return self._session.recent("digest", days)

    def times_recalled(self, note: Note) -> int:
        """How many turns were given these words by recall. Searches do not count."""
        count = self._session.counts.get(self._entry(note).key)
        return count.times if count else 0

    def last_recalled(self, note: Note) -> date | None:
        """The day of the last such turn, or None if there was none."""
        count = self._session.counts.get(self._entry(note).key)
        return count.last if count else None

    def headings(self, note: Note, *, trusted: bool = False) -> tuple[str, ...]:
        """The headings above a note, outermost first, without the file's title.

        With `trusted`, also without those that came from outside.
        """
        entry = self._entry(note)
        return tuple(one for one in entry.trail if not (trusted and one in entry.outside_titles))

    def lead_in(self, note: Note) -> Note | None:
        """The line such as `Never do these:` that a note stands under, or that it is."""
        return self._session.notes.get(self._entry(note).lead_id)

    def said(self, note: Note) -> str | None:
        """The person's words that turns are given in place of a labelled note, if there are any."""
        said = self._session.said.get(self._entry(note).key) if note.outside else None
        return said and own_words(without_bullet(said))

    def source(self, note: Note) -> str:
        """A note's Markdown as it is written, with its bullet."""
        return self._entry(note).block.source

    def is_in_sequence(self, note: Note) -> bool:
        """Whether it means something only where it stands: a step, a table, code or a lead-in."""
        return self._entry(note).is_in_sequence

    def topic_path(self, topic: str) -> str:
        """The `path` that the notes of this topic have, or would have."""
        session = self._session
        if topic not in session.topic_paths:
            path = session.scope.read(
                lambda reading: NoteFiles(reading, session.space).topic(topic)
            )
            session.topic_paths[topic] = session.space.name(path)
        return session.topic_paths[topic]

    def after(self, operations: Iterable[Operation]) -> TidyView:
        """The view without the notes that these operations take, with the meter as they leave it.

        Operations that the rules would reject make no difference.
        """
        if not (more := tuple(operations)):
            return self
        session, every = self._session, self._earlier + more
        outcome = session.scope.read(lambda reading: session.outcome(reading, every))
        taken = {entry.id for step in outcome.steps for entry in step.taken}
        notes = tuple(note for note in self.notes if note.id not in taken)
        return attrs.evolve(self, notes=notes, meter=outcome.after, earlier=every)

    def ask(self, prompt: str, *, model: Model | None = None, about: Iterable[Note] = ()) -> str:
        """Call a model, by default the workspace's, within its budget and in sight of hooks.

        Once the plan is applied, later runs know the notes that it was `about`.
        """
        session = self._session
        reply = ask(session.scope.store, session.space, "tidy", prompt, model)
        if keys := {self._entry(note).key for note in about}:
            session.reviewed |= keys
            session.has_asked = True
        return reply

    def was_asked_about(self, note: Note) -> bool:
        """Whether a model has been asked about a note with these words, or has written it."""
        return self._entry(note).key in self._session.reviewed

    def from_model(
        self, operations: Iterable[Operation], *, shown: Iterable[Note] | None = None
    ) -> list[Operation]:
        """Mark operations as a model's, and return them. Those that code cannot verify will wait.

        One that names a note which the model was not `shown` is rejected.
        """
        ids, marked = None if shown is None else {note.id for note in shown}, list(operations)
        for operation in marked:
            is_stray = ids is not None and not ids.issuperset(map(id_of, operation.notes))
            problem = "it names a note that the model was not shown" if is_stray else None
            self._session.from_model.setdefault(identity(operation), problem)
        return marked

    def remark(self, text: str) -> None:
        """Add a line to the plan's and the diary's `remarks`."""
        self._session.remarks.append(checked_text(text, "The remark", MAX_NOTE_BYTES))

    def _entry(self, note: Note) -> StoredNote:
        if entry := self._session.files.shown.get(note.id):
            return entry
        raise InvalidInputError(f"No note of this view has the id {note.id!r}.")


Policy: TypeAlias = Callable[[TidyView], Iterable[Operation]]


def proposals(policy: Policy, view: TidyView) -> list[Operation]:
    """Run a policy, and return its operations with each note named by the view's own `Note`.

    The policy may be the host's code, so whatever goes wrong in it becomes a `PolicyError`.
    """
    name = getattr(policy, "__name__", type(policy).__name__)
    limit = _MAX_OPERATIONS + 10 * len(view.notes)
    found: list[Operation] = []
    try:
        for operation in policy(view) or ():
            if not isinstance(operation, Operation):
                raise PolicyError(
                    f"The policy {name} gave a {type(operation).__name__}. "
                    "It must give Archive, Merge, Reword, Move, Promote, Expire or Add."
                )
            if len(found) == limit:
                raise PolicyError(f"The policy {name} gave over {limit:,} operations. Make it end.")
            named = [view._session.notes.get(id_of(note), note) for note in operation.notes]
            if any(map(is_not, named, operation.notes)):
                operation = operation_of(type(operation), named, details_of(operation))
            found.append(operation)
    except MindfileError:
        raise
    except Exception as error:
        problem = f"The policy {name} failed ({described(error)}). Nothing was changed."
        raise PolicyError(problem) from error
    return found


def _recent(files: NoteFiles, kind: str, days: int) -> list[tuple[datetime, StoredNote]]:
    """Return the lines of the last days, each with its file's date. Unreadable files are skipped.

    A log has the date that it is named after, and a digest that of its last update.
    """
    reading, space, found = files.reading, files.space, []
    for name in sorted(filter(is_markdown, reading.listing(space))):
        if reading.kind(path := space.path(name)) != kind:
            continue
        with suppress(UnreadableError):
            if kind == "log":
                day = day_of(stem_of(name))
                written = datetime.combine(day, time(), reading.now.tzinfo) if day else None
            else:
                updated = read_moment(frontmatter.split(reading.text(path))[0].get("updated"))
                written = updated and updated.astimezone(reading.now.tzinfo)
            if written and (reading.now.date() - written.date()).days < days:
                found += [(written, entry) for entry in files.entries(path).values()]
    return found
