"""What a report shows of each space."""

from __future__ import annotations

from collections import Counter, defaultdict
from datetime import date
from functools import partial
from itertools import islice
from typing import NamedTuple

from .._core.changes import Change
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.state import ids_in, project_id
from .._errors import UnreadableError
from .._forget.provenance import Tracer
from .._format.layout import ROOT, Space, all_spaces, is_hidden, space_of_folder, stem_of
from .._format.stored import owner_of
from .._learn.progress import diaries_of
from .._learn.results import LearningDiary
from .._memory.budget import Meter, measure
from .._memory.conversations import transcript_paths
from .._memory.notes import Note, describe, placed_notes
from .._people.pending import Proposal
from .._people.review import ReviewItem, review
from .._tidy import diary
from .._tidy.diary import Diary
from .._upkeep.check import Finding, findings_in

_CHANGES = 50
_DIARIES = 14
_QUOTES = 30
_WITH_NOTES = ("rules", "soul", "briefing", "about", "topic", "wiki")


class NoteFile(NamedTuple):
    name: str
    kind: str
    notes: list[Note]


class SpaceReport(NamedTuple):
    space: Space
    title: str
    #: The command's options that name this memory; None where it has no handle.
    options: list[str] | None
    meter: Meter | None
    files: list[NoteFile]
    #: Newest first.
    changes: list[Change]
    diaries: list[Diary]
    learning: list[LearningDiary]
    #: By a note's id, the words that it came from.
    quotes: dict[str, str]
    #: The lines of its notes at the end of each day on which they changed, oldest first.
    growth: list[tuple[date, int]]
    waiting: list[ReviewItem]
    findings: list[Finding]


def gather(scope: Scope, *, people: bool) -> list[SpaceReport]:
    """Each space has a read of its own, so that a write to one does not start them all again."""
    spaces = scope.read(lambda reading: all_spaces(reading.view))
    spaces = [space for space in spaces if people or not _is_of_others(space)]
    waiting: defaultdict[Space, list[ReviewItem]] = defaultdict(list)
    for item in review(scope):
        waiting[_source_of(item)].append(item)
    scope.notice_hand_edits(spaces)
    reports = [
        scope.read(partial(_report, scope, space, waiting[space]))
        for space in sorted(spaces, key=lambda space: (space.kind != "home", _is_of_others(space)))
    ]
    return [one for one in reports if one.files or one.changes or one.waiting or one.findings]


def _is_of_others(space: Space) -> bool:
    return space.kind in ("person", "private", "channel")


def _source_of(item: ReviewItem) -> Space:
    """What Ann's agent proposes for the wiki is Ann's business until it is accepted."""
    subject = item._subject
    if isinstance(subject, Proposal):
        return space_of_folder(subject.source) or ROOT
    return owner_of(subject.path)


def _report(scope: Scope, space: Space, waiting: list[ReviewItem], reading: Reading) -> SpaceReport:
    findings = findings_in(space, reading)
    title, options = _names(reading, space)
    try:
        files, meter = _files(reading, space), _meter(reading, space)
        records = (record for record in reading.history(space).newest_first() if not record.base)
        changes = [scope.describe({space: record}) for record in islice(records, _CHANGES)]
        diaries = [entry for entry, _ in islice(diary.newest_first(reading, space), _DIARIES)]
        learning = _learning(reading, space) if space.is_memory else []
        quotes = _quotes(reading, space, files) if space.is_memory else {}
        growth = _growth(reading, space) if space.is_memory else []
    except UnreadableError:  # which is among the findings
        return SpaceReport(space, title, options, None, [], [], [], [], {}, [], waiting, findings)
    reading.audit("read", *(space.path(file.name) for file in files), report=True)
    return SpaceReport(
        space,
        title,
        options,
        meter,
        files,
        changes,
        diaries,
        learning,
        quotes,
        growth,
        waiting,
        findings,
    )


def _names(reading: Reading, space: Space) -> tuple[str, list[str] | None]:
    if space.kind in ("root", "shared", "wiki"):
        return "Rules" if space == ROOT else space.root.title(), None
    first, last = (min(ids_in(reading, [space], depth), default=None) for depth in (1, -1))
    if first is None or last is None:
        return space.root, None
    if project := project_id(reading, space):
        title, options = _names(reading, space.base)
        return f"{title}, in {project}", options and [*options, f"--project={project}"]
    if space.kind == "home":
        return first, [f"--agent={first}"]
    if space.kind == "private":
        return f"{last}, for {first}", [f"--agent={last}", f"--person={first}"]
    if space.kind == "person":
        return f"About {first}", None
    listed = reading.config.members.channels.get(first)
    agents = listed.agents[:1] if listed else ()
    return f"Channel {first}", [*(f"--agent={one}" for one in agents), f"--channel={first}"]


def _files(reading: Reading, space: Space) -> list[NoteFile]:
    kinds, placed = {}, []
    for name in sorted(reading.stats(space)):
        kind = reading.access.kind(space, name)
        if kind in _WITH_NOTES and not is_hidden(name):
            try:
                placed += placed_notes(reading, space.path(name))
            except UnreadableError:
                continue  # it is among the findings
            kinds[space.path(name)] = kind
    notes: defaultdict[str, list[Note]] = defaultdict(list)
    for note in describe(reading, placed):
        notes[note.path].append(note)
    files = [NoteFile(space.name(path), kind, notes[path]) for path, kind in kinds.items()]
    return sorted(files, key=lambda file: file.kind != "briefing")


def _learning(reading: Reading, space: Space) -> list[LearningDiary]:
    stems = map(stem_of, transcript_paths(reading, space))
    runs = [run for stem in stems for run in diaries_of(reading, space, stem)]
    return sorted(runs, key=lambda run: run.at, reverse=True)[:_DIARIES]


def _quotes(reading: Reading, space: Space, files: list[NoteFile]) -> dict[str, str]:
    """Only of the newest notes that a model wrote, since each takes a look at the transcripts."""
    written = [
        (note.at, file.name, note.id)
        for file in files
        for note in file.notes
        if note.at and note.by and note.by.startswith(("agent:", "learn"))
    ]
    tracer, quotes = Tracer(reading, space), {}
    for _, name, id_ in sorted(written)[-_QUOTES:]:
        blocks = [one.block for one in placed_notes(reading, space.path(name)) if one.id == id_]
        for source in tracer.sources(tracer.written(name, blocks)[0])[:1]:
            quotes[id_] = source.quote[:300]
    return quotes


def _meter(reading: Reading, space: Space) -> Meter | None:
    try:
        text = reading.text(reading.briefing(space)) if space.is_memory else None
    except UnreadableError:
        return None
    return None if text is None else measure(text, reading.settings_for(space))


def _growth(reading: Reading, space: Space) -> list[tuple[date, int]]:
    added: Counter[date] = Counter()
    for record in reading.history(space).oldest_first():
        day = record.at.astimezone(reading.now.tzinfo).date()
        for file in record.files:
            if reading.access.kind(space, file.name) in ("briefing", "topic"):
                marks = [line[0] for hunk in file.hunks for line in hunk.lines if line[1:].strip()]
                added[day] += marks.count("+") - marks.count("-")
    growth, total = [], 0
    for day in sorted(added):
        total = max(total + added[day], 0)
        growth.append((day, total))
    return growth
