"""What a report shows of each space."""

from __future__ import annotations

from collections import Counter, defaultdict
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import islice
from typing import NamedTuple

import attrs

from .._core.changes import Change
from .._core.history import mentioning
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.state import ids_in
from .._errors import MindfileError, UnreadableError
from .._forget.provenance import Tracer, Written
from .._format.identity import OWNER, Actor, Audience
from .._format.layout import ROOT, Space, all_spaces
from .._format.retractions import RECORD_KINDS, forgotten_line
from .._learn.progress import LearningDiary, diaries_in
from .._memory.audiences import audience_of
from .._memory.journal import HiddenSentence, HiddenTexts
from .._memory.notes import Note, Placed, describe, placed_notes
from .._memory.stats import Meter, measure
from .._memory.undo import undo
from .._people.review import ReviewItem, queue
from .._prompt import ContextRequest, sources
from .._prompt.context import Context, build_context
from .._tidy.diary import Diary, diaries
from .._upkeep.check import Finding, findings_in

_CHANGES = 50
_DIARIES = 14
_WITH_NOTES = ("briefing", "soul", "rules", "about", "topic", "wiki")


class ReportedNote(NamedTuple):
    note: Note
    #: The note's key, and all the headings above it.
    key: str
    headings: tuple[str, ...]
    #: The words of the messages that it came from.
    quotes: list[str]


class NoteFile(NamedTuple):
    name: str
    kind: str
    notes: list[ReportedNote]


class Forgotten(NamedTuple):
    #: The change that hid the sentences, if the journal still has it.
    change: Change | None
    sentences: list[HiddenSentence]


@attrs.define
class SpaceReport:
    """Lists of changes and diaries have the newest first."""

    space: Space
    title: str
    audience: Audience | None
    waiting: list[ReviewItem]
    findings: list[Finding]
    #: What a turn is told before anything is recalled, and the keys of the notes in that.
    context: Context | None = None
    given: frozenset[str] = frozenset()
    meter: Meter | None = None
    files: list[NoteFile] = attrs.Factory(list)
    #: The text of each log, digest and archive, by its name.
    records: dict[str, str] = attrs.Factory(dict)
    changes: list[Change] = attrs.Factory(list)
    diaries: list[Diary] = attrs.Factory(list)
    learning: list[LearningDiary] = attrs.Factory(list)
    forgotten: list[Forgotten] = attrs.Factory(list)
    #: The lines of its notes at the end of each day on which they changed, oldest first.
    growth: list[tuple[date, int]] = attrs.Factory(list)


def gather(scope: Scope, *, people: bool, only: Scope | None) -> list[SpaceReport]:
    """Return a report for each space that holds anything, or for the one memory of `only`."""
    own, audience = (only.own, only.audience) if only else (None, None)
    spaces = [own] if own else scope.read(lambda reading: all_spaces(reading.view))
    spaces = [space for space in spaces if people or own or not _is_of_others(space)]
    scope.notice_hand_edits(spaces)
    waiting: defaultdict[Space, list[ReviewItem]] = defaultdict(list)
    for item in queue(scope, spaces):
        waiting[item._subject.space].append(item)
    reports = []
    # Each space has a read of its own, so that a write to one does not restart them all.
    for space in sorted(spaces, key=lambda one: (not one.is_memory, _is_of_others(one))):
        report = scope.read(partial(_report, scope, space, audience, waiting[space]))
        if own or report.files or report.changes or report.waiting or report.findings:
            _add_context(scope, report)
            reports.append(report)
    return reports


def obstacle_to_undo(scope: Scope, id_: str) -> str | None:
    """Try an undo without writing it, and return why it cannot be done, or None if it can."""
    try:
        draft = scope.preview(lambda draft: undo(draft, id_, merge=True))
    except MindfileError as error:
        return str(error).replace(", so nothing was undone", "")
    does_anything = draft.summary or draft.steps or draft.labelled or draft.unlabelled
    return None if does_anything else "Nothing of it is left to undo."


def _is_of_others(space: Space) -> bool:
    return space.kind == "channel" or space.root.startswith("people/")


def _report(
    scope: Scope, space: Space, only: Audience | None, waiting: list[ReviewItem], reading: Reading
) -> SpaceReport:
    audience = only or (_audience(reading, space) if space.is_memory else None)
    title = _title(reading, space, audience)
    report = SpaceReport(space, title, audience, waiting, findings_in(space, reading))
    with suppress(UnreadableError):  # It is among the findings.
        texts = HiddenTexts(reading)
        report.changes = _changes(scope, reading, space, texts)
        _add_files(reading, report)
        if space.is_memory:
            report.diaries = diaries(reading, space, _DIARIES)
            report.learning = diaries_in(reading, space, _DIARIES)
            report.forgotten = _forgotten(scope, reading, space, texts)
            report.growth = _growth(reading, space)
            briefing = reading.text(reading.briefing(space))
            report.meter = measure(briefing, reading.settings_for(space))
    names = (*(file.name for file in report.files), *report.records)
    reading.audit("read", *map(space.path, names), report=True)
    return report


def _audience(reading: Reading, space: Space) -> Audience | None:
    """A channel is shown as the agent that wrote there last would get it."""
    speakers = []
    if space.kind == "channel":
        with suppress(UnreadableError):
            authors = (record.by for record in reading.history(space).oldest_first())
            speakers = [by.removeprefix("agent:") for by in authors if by.startswith("agent:")]
        homes = (one for one in all_spaces(reading.view, people=False) if one.agent_folder)
        speakers.insert(0, min(ids_in(reading, homes, -1), default="default"))
    return audience_of(reading, space, speakers)


def _title(reading: Reading, space: Space, audience: Audience | None) -> str:
    if audience and audience.channel:
        return f"Channel {audience.channel}, with {audience.agent}"
    if audience:
        person = "" if audience.person is OWNER else f", for {audience.person}"
        return f"{audience.agent}{person}" + (
            f", in {audience.project}" if audience.project else ""
        )
    if space.kind == "person":
        return f"About {min(ids_in(reading, [space], 1), default=space.root)}"
    return "Rules" if space == ROOT else space.root


def _add_context(scope: Scope, report: SpaceReport) -> None:
    """Build the context just as a turn does, so that the page cannot differ from it."""
    if audience := report.audience:
        agent = Scope(scope.store, audience, Actor("agent", f"agent:{audience.agent}"))
        with suppress(MindfileError):  # The page then says that it could not be built.
            sections = agent.read(
                lambda reading: sources.gather(reading, None, None), audited=False
            )
            own = (one for one in sections if one.path.startswith(report.space.path("")))
            report.given = frozenset(key for one in own for key in one.shown.keys)
            report.context = build_context(agent, ContextRequest("", None, None, None, None))


def _add_files(reading: Reading, report: SpaceReport) -> None:
    space, kinds, placed = report.space, {}, list[Placed]()
    for name, kind in sorted(reading.kinds(space).items()):
        with suppress(UnreadableError):  # It is among the findings.
            if kind in RECORD_KINDS:
                report.records[name] = reading.text(space.path(name))
            elif kind in _WITH_NOTES:
                placed += placed_notes(reading, space.path(name))
                kinds[name] = kind
    tracer, notes = Tracer(reading, space), defaultdict(list)
    for (path, block, _), note in zip(placed, describe(reading, placed), strict=True):
        name, quotes = space.name(path), []
        may_have_source = note.by not in ("host", "hand") or reading.sources(space).of(block.key)
        if space.is_memory and may_have_source:
            quotes = [one.quote for one in tracer.sources(Written(name, block, None))]
        notes[name].append(ReportedNote(note, block.key, block.headings, quotes))
    files = (NoteFile(name, kind, notes[name]) for name, kind in kinds.items())
    report.files = sorted(files, key=lambda file: _WITH_NOTES.index(file.kind))


def _changes(scope: Scope, reading: Reading, space: Space, texts: HiddenTexts) -> list[Change]:
    changes = []
    for record in islice(
        (r for r in reading.history(space).newest_first() if not r.base), _CHANGES
    ):
        if not record.spaces:
            scope.note_spaces(record.id, [space])  # This spares its undo a search.
        effect = texts.effect(space, record.retracted, record.unretracted)
        changes.append(attrs.evolve(scope.describe({space: record}), summary="\n".join(effect)))
    return changes


def _forgotten(scope: Scope, reading: Reading, space: Space, texts: HiddenTexts) -> list[Forgotten]:
    """Return all that is hidden now, however long ago it was forgotten."""
    retractions = reading.retractions(space)
    keys = {key for key, id_ in retractions.ids.items() if not retractions.fates[id_]}
    by_line: defaultdict[str, list[HiddenSentence]] = defaultdict(list)
    for key, sentence in texts.of(space, keys).items():
        by_line[forgotten_line(retractions.ids[key])].append(sentence)
    found = []
    for record in reading.history(space).newest_first(mentioning(by_line)) if by_line else ():
        if hidden := [one for line in record.retracted for one in by_line.pop(line, ())]:
            found.append(Forgotten(scope.describe({space: record}), hidden))
    return found + [Forgotten(None, hidden) for hidden in by_line.values()]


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
