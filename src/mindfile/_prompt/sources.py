"""Which files are in every turn's context, in their fixed order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import accumulate, islice
from typing import NamedTuple

from .._core.access import SHARE, Access
from .._core.compactions import last_compaction
from .._core.reading import Reading
from .._errors import NotAllowedError, UnreadableError
from .._format.labels import Labels
from .._format.layout import (
    ABOUT,
    BRIEFING,
    OWN_RULES,
    RULES,
    SHARED,
    SOUL,
    digest,
    digest_path,
    locate,
)
from .._format.records import File
from .._format.stored import PROPOSALS_AREA
from .._format.transcripts import latest_messages, messages_in, transcript_path
from .._memory.logs import log_paths
from .._text.blocks import notes_in, squeezed
from .file_names import NAMES_LIMIT, names_section
from .sections import (
    DIGEST,
    REQUESTS,
    WAITING,
    Limit,
    Reason,
    Section,
    Shown,
    ShownBlock,
    select,
    shown_of,
)

INSTRUCTIONS_LIMIT = Limit(64 * 1024)
LOG_LIMIT = Limit(12_000, from_end=True)
DIGEST_LIMIT = Limit(6000)
REQUESTS_LIMIT, _REQUEST_CHARS = Limit(2500), 500
#: Without a cursor to tell, the model is taken to have so many of its conversation's last messages.
HELD_MESSAGES = 20
MAX_LOGS_A_DAY = 4


class _OutsideNotes(NamedTuple):
    """How many notes from outside each file has, under these labels on this day."""

    labels: Labels
    #: The retractions and the journal's epoch. A labelled note waits for review once its message is
    #: hidden or purged, so if either of these changes, every file is counted again.
    raising: tuple[object, object]
    #: The sources and the day. A note stops waiting when it gains a source or expires, so if either
    #: of these changes, only the files that have waiting notes are counted again.
    lowering: tuple[object, date]
    #: The briefing and the topics, by the digests under which labels know them.
    names: Mapping[str, str]
    counts: Mapping[str, int]


def gather(reading: Reading, instructions: str | None, cut: str | None) -> list[Section]:
    """`cut` is the stem of the conversation, if the model no longer has its start."""
    access, settings, own = reading.access, reading.settings, reading.own
    assert isinstance(access, Access) and access.home
    budget = Limit(settings.max_bytes, settings.max_lines)
    wanted = [
        (RULES, "rules", INSTRUCTIONS_LIMIT),
        (access.home.path(SOUL), "soul", INSTRUCTIONS_LIMIT),
        (access.home.path(OWN_RULES), "rules", INSTRUCTIONS_LIMIT),
    ]
    wanted.append((SHARED.path(BRIEFING), "shared memory", budget))
    if access.about:
        wanted.append((access.about.path(ABOUT), "about the person", budget))
    if own.base != access.home:
        wanted.append((access.home.path(settings.main_file), "public briefing", budget))
    wanted.append((reading.briefing(own.base), "briefing", budget))
    if own.project_folder:
        wanted.append((reading.briefing(own), "project briefing", budget))
    sections = {
        path: _section(reading, path, kind, limit, instructions if kind == "soul" else None)
        for named, kind, limit in wanted
        if access.right(named) and (path := reading.actual(named))
    }
    room = settings.context_files_bytes
    for path in _context_files(reading):
        if path not in sections:
            sections[path] = _section(reading, path, "context file", Limit(room))
            room = max(room - sum(len(u.source.encode()) for u in sections[path].shown.units), 0)
    logs, closed = log_paths(reading, own), reading.closed_folders(own)
    today = reading.now.date()
    oldest = today - timedelta(min(settings.daily_log_days, today.toordinal()) - 1)
    unshown = []
    for day in sorted(day for day in logs if oldest <= day <= today):
        unshown += logs[day][MAX_LOGS_A_DAY:]
        for path in logs[day][:MAX_LOGS_A_DAY]:
            sections.setdefault(path, _section(reading, path, "log", LOG_LIMIT))
    if settings.daily_log_days:  # so that its deletion shows as a change
        path = own.path(f"memory/{today}.md")
        if today not in logs and not closed:
            sections[path] = Section(path, reading.shown(path), "log", LOG_LIMIT, _NOTHING)
    for path, problem in closed.items():
        sections[path] = Section(
            path, reading.shown(path), "folder", LOG_LIMIT, _NOTHING, problem=problem
        )
    if cut is not None:
        parts = (_digest(reading, cut), _requests(reading, cut))
        sections.update((part.path, part) for part in parts if part)
    names = names_section(reading, unshown, sections, is_partial=bool(closed))
    return [*sections.values(), _waiting(reading), names]


def logs_rolled_out(reading: Reading, since: date) -> set[str]:
    """The paths of the logs that may have been in the context of that day, and are too old now."""
    days, logs = reading.settings.daily_log_days, log_paths(reading, reading.own)
    last = min(reading.now.date().toordinal() - days, since.toordinal())
    dates = map(date.fromordinal, range(max(since.toordinal() - days, 0) + 1, last + 1))
    plain = {day: reading.own.path(f"memory/{day}.md") for day in dates}
    return {path for day in plain for path in (plain[day], *logs.get(day, ()))}


def keys_moved_to_topics(reading: Reading, path: str, version: str) -> set[str]:
    """The notes of the topics that changed together with this file since it had this version."""
    space, name = locate(path)
    others: set[str] = set()
    for record, file in reading.history(space).of_file(name):
        if (file.after or "").startswith(version):
            break
        others.update(space.path(one.name) for one in record.files if one.name != name)
    keys: set[str] = set()
    for other in others:
        if reading.kind(other) == "topic" and reading.access.right(other):
            with suppress(UnreadableError):
                keys.update(block.key for block in notes_in(reading.disclose.peek(other).text))
    return keys


def shown_in(reading: Reading, section: Section, file: File, today: date) -> Shown:
    """What a section shows of this version of its file on this day."""
    screen = reading.disclose.screen(section.path)
    if section.outside:
        screen = screen._replace(labelled=frozenset())
    key = ("shown", file.version, section.kind, section.limit, today, screen)
    shown: Shown | None = reading.store.cache.get(key)
    if shown is None:
        shown = select(file.text, section.kind, section.limit, today, screen)
        reading.store.cache.put(key, shown, 3 * len(file.data) + 300 * len(shown.units))
    return shown


_NOTHING = shown_of([], "", frozenset(), Counter())


def _section(
    reading: Reading, path: str, kind: str, limit: Limit, fallback: str | None = None
) -> Section:
    section = Section(path, reading.shown(path), kind, limit, _NOTHING)
    try:
        file = reading.file(path) or (File.of(fallback.encode()) if fallback else None)
    except UnreadableError as error:
        return section._replace(problem=str(error))
    space, name = locate(path)
    history = reading.history(space)
    if file is None:
        return section._replace(epoch=history.epoch)
    return section._replace(
        shown=shown_in(reading, section, file, reading.now.date()),
        version=file.version,
        is_guessed=file.raw.guessed,
        updated=None if kind in ("rules", "soul") else last_changed(reading, path, file),
        epoch=history.epoch,
        is_writable=kind != "log" and reading.access.right_in(space, name) >= SHARE,
    )


def _digest(reading: Reading, stem: str) -> Section | None:
    path = digest_path(reading.own, stem)
    if not reading.view.stat(path) or not _is_cut(reading, stem):
        return None
    section = _section(reading, reading.actual(path), DIGEST, DIGEST_LIMIT)
    file = None if section.problem else reading.stored(section.path)
    if file and reading.outside_keys(section.path) and reading.disclose.may_have(True):
        section = section._replace(outside=True)
        section = section._replace(shown=shown_in(reading, section, file, reading.now.date()))
    return section


def _requests(reading: Reading, stem: str) -> Section | None:
    """After a compaction, return the person's first message and as many of their last as fit."""
    path, (end, is_wanted) = transcript_path(reading.own, stem), last_compaction(reading, stem)
    texts: list[str] = []
    with suppress(UnreadableError):
        for _, _, message in (
            messages_in(reading.view.read(path, 0, end) or b"") if is_wanted else ()
        ):
            quote = reading.disclose.message(path, message) if message.role == "person" else None
            if quote and quote.text.strip() and not quote.outside:
                texts.append(squeezed(quote.text))
    lines = [f"- {text[:_REQUEST_CHARS]}{'…' * (len(text) > _REQUEST_CHARS)}\n" for text in texts]
    sizes = accumulate(len(line.encode()) for line in (*lines[:1], *lines[:0:-1]))
    left_out = sum(size > REQUESTS_LIMIT.bytes for size in sizes)
    units = [ShownBlock(line) for line in (*lines[:1], *lines[1 + left_out :])]
    shown = shown_of(units, REQUESTS, frozenset(), Counter({"over limit": left_out}))
    return Section(path, reading.shown(path), REQUESTS, REQUESTS_LIMIT, shown) if units else None


def _is_cut(reading: Reading, stem: str) -> bool:
    """Whether a conversation was compacted, or is longer than a model is always taken to have."""
    if last_compaction(reading, stem).end:
        return True
    with suppress(UnreadableError):
        latest = latest_messages(reading.view, transcript_path(reading.own, stem))
        return next(islice(latest, HELD_MESSAGES, None), None) is not None
    return True


def _waiting(reading: Reading) -> Section:
    """How much the agent is not shown until a person has looked at it."""
    own, lines = reading.own, []
    if notes := _count_outside(reading):
        lines.append(f"Notes from outside that are not shown until the owner approves: {notes}.\n")
    if proposals := _count_proposals(reading):
        lines.append(f"Changes that are not made until the owner approves: {proposals}.\n")
    left_out: Counter[Reason] = Counter({"waiting": proposals})
    shown = shown_of([ShownBlock("".join(lines))] if lines else [], WAITING, frozenset(), left_out)
    return Section(own.data(area=PROPOSALS_AREA), "proposals", WAITING, NAMES_LIMIT, shown)


def _count_proposals(reading: Reading) -> int:
    """Return how many proposals wait, without those that can no longer apply."""
    if not reading.children(reading.own.data(area=PROPOSALS_AREA)):
        return 0
    from .._people.kinds import count_waiting  # Most turns have none, and need not load this.

    return count_waiting(reading, reading.own)


def _count_outside(reading: Reading) -> int:
    own, today = reading.own, reading.now.date()
    labels, listing = reading.labels(own), reading.stats(own)

    def update(last: _OutsideNotes | None, changed: set[str]) -> _OutsideNotes:
        raising = reading.retractions(own).data, reading.history(own).epoch
        lowering = reading.sources(own).data, today
        last = last or _OutsideNotes(labels, raising, lowering, {}, {})
        is_as_before = (last.raising, last.lowering) == (raising, lowering)
        if not changed and last.labels is labels and is_as_before:
            return last
        notes = (
            name for name in changed if reading.access.kind(own, name) in ("briefing", "topic")
        )
        names = {**last.names, **{digest(name): name for name in notes}}
        due = changed.union(() if last.raising == raising else last.counts)
        if last.lowering != lowering:
            due.update(name for name, count in last.counts.items() if count)
        due.update(names[key] for key in labels.files_changed_since(last.labels) if key in names)
        counts = dict(last.counts)
        for name in due:
            counts.pop(name, None)
            if name not in listing:
                names.pop(digest(name), None)
            elif labels.keys_in(name) and digest(name) in names:
                with suppress(UnreadableError):
                    counts[name] = reading.disclose.count_outside(own.path(name))
        return _OutsideNotes(labels, raising, lowering, names, counts)

    return sum(reading.derived(own, "outside", update).counts.values()) if labels.keys else 0


def last_changed(reading: Reading, path: str, file: File) -> date | None:
    space, name = locate(path)
    head, zone = reading.history(space).heads.get(name), reading.now.tzinfo
    try:
        if head and head.version == file.version:
            return datetime.fromisoformat(head.at).astimezone(zone).date()
        stat = reading.view.stat(path)
        return datetime.fromtimestamp(stat.modified_ns / 1e9, zone).date() if stat else None
    except (ValueError, OverflowError, OSError):
        return None


def _context_files(reading: Reading) -> Iterator[str]:
    for named in reading.settings.context_files:
        try:
            yield reading.resolve(named)
        except NotAllowedError:
            continue  # another audience's file: not even its name is this one's business
