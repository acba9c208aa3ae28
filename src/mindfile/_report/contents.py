"""Gathering what a report shows of each space. `page` lays it out.

Nothing is worked out in a way of the report's own. The context is built as a turn builds it, the
findings are those of `check`, and each undo is tried on a draft that is thrown away. A file that
cannot be read is left out here, and appears among the findings.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from contextlib import suppress
from datetime import date
from functools import partial
from typing import NamedTuple

import attrs

from .._core.changes import Change
from .._core.hand_edits import changed_names
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.state import ids_in
from .._errors import MindfileError, UnreadableError
from .._forget.provenance import Tracer, Written
from .._format.identity import OWNER, Actor, Audience
from .._format.layout import ROOT, Space, all_spaces, spaces_in
from .._format.records import Record
from .._format.retractions import RECORD_KINDS, forgotten_line
from .._learn.progress import LearningDiary, diaries_in
from .._memory.audiences import audience_of
from .._memory.journal import HiddenSentence, HiddenTexts
from .._memory.notes import Note, Placed, describe, placed_notes
from .._memory.stats import Meter, measure
from .._memory.undo import spaces_holding, undo
from .._people.review import ReviewItem, queue
from .._prompt import ContextRequest, sources
from .._prompt.context import Context, build_context
from .._text.blocks import Block
from .._tidy.diary import Diary, diaries
from .._upkeep.check import Finding, findings_in

_CHANGES = 50
_DIARIES = 14
#: The kinds of file that hold notes, each with its place on the page.
_ORDER = {"briefing": 0, "soul": 1, "rules": 2, "about": 3, "topic": 4, "wiki": 5}


class ReportedNote(NamedTuple):
    """A note, with what the page says about it."""

    note: Note
    block: Block
    #: The kind of its file.
    kind: str
    #: The words of the messages that it came from.
    quotes: list[str]


@attrs.define
class SpaceReport:
    """All that the page shows of one space. Lists of changes and diaries have the newest first."""

    space: Space
    title: str
    audience: Audience | None
    waiting: list[ReviewItem]
    findings: list[Finding]
    #: What a turn is told before anything is recalled, and the keys of the notes in that.
    context: Context | None = None
    given: frozenset[str] = frozenset()
    meter: Meter | None = None
    #: The notes of each file, by its name, in the order of `_ORDER`.
    files: dict[str, list[ReportedNote]] = attrs.Factory(dict)
    #: The text of each log, digest and archive, by its name.
    records: dict[str, str] = attrs.Factory(dict)
    changes: list[Change] = attrs.Factory(list)
    diaries: list[Diary] = attrs.Factory(list)
    learning: list[LearningDiary] = attrs.Factory(list)
    #: The hidden sentences, each group with the change that hid it if the journal still has that.
    forgotten: list[tuple[Change | None, list[HiddenSentence]]] = attrs.Factory(list)
    #: The lines of its notes at the end of each day on which they changed, oldest first.
    growth: list[tuple[date, int]] = attrs.Factory(list)


def gather(scope: Scope, *, people: bool, only: Scope | None) -> list[SpaceReport]:
    """Return a report for each space that holds anything, or for the one memory of `only`."""
    own, audience = (only.own, only.audience) if only else (None, None)
    spaces = [own] if own else scope.read(lambda reading: all_spaces(reading.view))
    spaces = [space for space in spaces if people or own or not _is_of_others(space)]
    # Journaling takes a lock, so it is done only where there is something to journal.
    scope.notice_hand_edits(s for s in spaces if scope.read(partial(_has_hand_edits, s)))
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
        draft = scope.preview(partial(undo, id_, spaces_holding(scope, id_), merge=True))
    except MindfileError as error:
        return str(error).replace(", so nothing was undone", "")
    does_anything = (
        draft.summary
        or draft.steps
        or any(one.labelled or one.unlabelled for one in draft.parts.values())
    )
    return None if does_anything else "Nothing of it is left to undo."


def _is_of_others(space: Space) -> bool:
    return space.kind == "channel" or space.root.startswith("people/")


def _has_hand_edits(space: Space, reading: Reading) -> bool:
    with suppress(UnreadableError):  # The page lists an unreadable journal among its findings.
        return bool(changed_names(reading, space))
    return False


def _report(
    scope: Scope, space: Space, only: Audience | None, waiting: list[ReviewItem], reading: Reading
) -> SpaceReport:
    audience = only or (_audience(reading, space) if space.is_memory else None)
    title = _title(reading, space, audience)
    report = SpaceReport(space, title, audience, waiting, findings_in(space, reading))
    with suppress(UnreadableError):  # It is among the findings.
        records = list(reading.history(space).newest_first())
        _add_changes(scope, reading, report, [record for record in records if not record.base])
        _add_files(reading, report)
        if space.is_memory:
            report.diaries = diaries(reading, space, _DIARIES)
            report.learning = diaries_in(reading, space, _DIARIES)
            report.growth = _growth(reading, space, records)
            briefing = reading.text(reading.briefing(space))
            report.meter = measure(briefing, reading.settings_for(space))
    reading.audit("read", *map(space.path, [*report.files, *report.records]), report=True)
    return report


def _audience(reading: Reading, space: Space) -> Audience | None:
    """Return as whom to show a memory. A channel is shown as its last writer would get it."""
    speakers = []
    if space.kind == "channel":
        with suppress(UnreadableError):
            authors = (record.by for record in reading.history(space).oldest_first())
            speakers = [by.removeprefix("agent:") for by in authors if by.startswith("agent:")]
        homes = spaces_in(reading.view, "agents")
        speakers.insert(0, min(ids_in(reading, homes, -1), default="default"))
    return audience_of(reading, space, speakers)


def _title(reading: Reading, space: Space, audience: Audience | None) -> str:
    if audience and audience.channel:
        return f"Channel {audience.channel}, with {audience.agent}"
    if audience:
        person = "" if audience.person is OWNER else f", for {audience.person}"
        project = f", in {audience.project}" if audience.project else ""
        return f"{audience.agent}{person}{project}"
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
    """Add the notes of each file with their authors and sources, and the text of each log."""
    space, kinds, placed = report.space, reading.kinds(report.space), list[Placed]()
    for name, kind in sorted(kinds.items(), key=lambda item: (_ORDER.get(item[1], 0), item[0])):
        with suppress(UnreadableError):
            if kind in RECORD_KINDS:
                report.records[name] = reading.text(space.path(name))
            elif kind in _ORDER:
                placed += placed_notes(reading, space.path(name))
                report.files[name] = []
    for (path, block, _), note in zip(placed, describe(reading, placed), strict=True):
        name = space.name(path)
        report.files[name].append(ReportedNote(note, block, kinds[name], []))
    tracer = Tracer(reading, space)
    for name, notes in report.files.items() if space.is_memory else ():
        # A note with no stored source is traced through the journal. Naming them all first lets
        # the tracer read the journal once for the file, and not once for each note.
        stored = reading.sources(space).of
        said = [n for n in notes if stored(n.block.key) or n.note.by not in ("host", "hand")]
        tracer.written(name, [one.block for one in said if not stored(one.block.key)])
        for _, block, _, quotes in said:
            quotes += (source.quote for source in tracer.sources(Written(name, block, None)))


def _add_changes(scope: Scope, reading: Reading, report: SpaceReport, past: list[Record]) -> None:
    """Add the latest changes, and all that is hidden however long ago it was forgotten."""
    space, texts = report.space, HiddenTexts(reading)
    # The page tries each undo before it offers one. Telling the scope which space has the change
    # spares that trial a search of everyone's journal.
    for at, record in enumerate(past):
        is_shown = at < _CHANGES or record.retracted or record.by in ("tidy", "learn")
        if is_shown and not record.spaces:
            scope.note_spaces(record.id, [space])
    for record in past[:_CHANGES]:
        effect = "\n".join(texts.effect(space, record.retracted, record.unretracted))
        report.changes.append(attrs.evolve(scope.describe({space: record}), summary=effect))
    if not space.is_memory:
        return
    retractions = reading.retractions(space)
    keys = {key for key, id_ in retractions.ids.items() if not retractions.fates[id_]}
    by_line: defaultdict[str, list[HiddenSentence]] = defaultdict(list)
    for key, sentence in texts.of(space, keys).items():
        by_line[forgotten_line(retractions.ids[key])].append(sentence)
    for record in past:
        if hidden := [one for line in record.retracted for one in by_line.pop(line, ())]:
            report.forgotten.append((scope.describe({space: record}), hidden))
    report.forgotten += ((None, hidden) for hidden in by_line.values())


def _growth(reading: Reading, space: Space, records: list[Record]) -> list[tuple[date, int]]:
    """Return how many lines of notes there were at the end of each day with a change."""
    added: Counter[date] = Counter()
    for record in records:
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
