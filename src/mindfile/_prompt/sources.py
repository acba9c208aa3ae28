"""Which files are in every turn's context, and in which order.

`gather` returns a section for each: the rules and the soul, the briefings, the context files, the
latest logs, a digest of a conversation that was cut, a count of what waits for a person, and the
names of other files. A file that does not exist gets an empty section, so that the next context can
tell when it appears or disappears.

All this runs before every turn, so nothing here reads every file of a space. What depends on all of
them is kept up to date through `Reading.derived`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import accumulate, islice
from textwrap import shorten
from typing import NamedTuple

from .._core.access import SHARE, Access
from .._core.citations import name_with_hash
from .._core.note_edits import NOTE_KINDS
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
    FileKind,
    Space,
    digest,
    digest_path,
    locate,
)
from .._format.records import File
from .._format.stored import PROPOSALS_AREA
from .._format.transcripts import latest_messages, messages_in, transcript_path
from .._memory.conversations import last_compaction
from .._memory.logs import log_paths
from .._text import frontmatter
from .._text.blocks import notes_in, squeezed
from .._text.quoting import one_line
from .sections import (
    DIGEST,
    INSTRUCTIONS,
    REQUESTS,
    Limit,
    Reason,
    Section,
    SectionBody,
    ShownBlock,
    select,
    shown_of,
)

_INSTRUCTIONS_LIMIT, _LOG_LIMIT, _DIGEST_LIMIT = Limit(64 * 1024), Limit(12_000), Limit(6000)
_MAX_LOGS_A_DAY = 4
#: Without a cursor to tell, the model is taken to have so many of its conversation's last messages.
_HELD_MESSAGES = 20
_REQUESTS_BYTES, _REQUEST_CHARS = 2500, 500
_MAX_NAMES, _NAMES_BYTES = 50, 3000
_NAMED_KINDS: tuple[FileKind, ...] = ("topic", "file", "briefing")
_HEAD_CHARS, _DESCRIPTION_CHARS = 4000, 120

#: Files by their paths, oldest first. Each has its time and its name in the space, to sort by.
_Ages = dict[str, tuple[int, str]]


def gather(reading: Reading, instructions: str | None, cut: str | None) -> list[Section]:
    """Return the sections. `cut` is the stem of the conversation, if the model lacks its start."""
    access, settings, own = reading.access, reading.settings, reading.own
    assert isinstance(access, Access) and access.home
    sections: dict[str, Section] = {}

    def add(path: str, kind: str, limit: Limit) -> None:
        if path not in sections:
            empty = Section(path, reading.shown(path), kind, limit=limit)
            sections[path] = _filled(reading, empty, instructions if kind == "soul" else None)

    budget = Limit(settings.max_bytes, settings.max_lines)
    main_file = reading.config.settings.main_file(own)
    public_briefing = own.base != access.home and access.home.path(settings.main_file)
    for path, kind, limit in (
        (RULES, "rules", _INSTRUCTIONS_LIMIT),
        (access.home.path(SOUL), "soul", _INSTRUCTIONS_LIMIT),
        (access.home.path(OWN_RULES), "rules", _INSTRUCTIONS_LIMIT),
        (SHARED.path(BRIEFING), "shared memory", budget),
        (access.about and access.about.path(ABOUT), "about the person", budget),
        (public_briefing, "public briefing", budget),
        (own.base.path(main_file), "briefing", budget),
        (own.project_folder and own.path(main_file), "project briefing", budget),
    ):
        if path and access.right(path):
            add(reading.actual(path), kind, limit)
    room = settings.context_files_bytes
    for named in settings.context_files:
        with suppress(NotAllowedError):  # Even the name of another audience's file stays unsaid.
            if (path := reading.resolve(named)) not in sections:
                add(path, "context file", Limit(max(room, 0)))
                room -= sum(len(block.source.encode()) for block in sections[path].shown.blocks)
    logs, closed, today = log_paths(reading, own), reading.closed_folders(own), reading.now.date()
    oldest = today - timedelta(min(settings.daily_log_days, today.toordinal()) - 1)
    only_named = []
    for day in sorted(day for day in logs if oldest <= day <= today):
        only_named += logs[day][_MAX_LOGS_A_DAY:]
        for path in logs[day][:_MAX_LOGS_A_DAY]:
            add(path, "log", _LOG_LIMIT)
    if settings.daily_log_days and today not in logs and not closed:
        path = own.path(f"memory/{today}.md")
        sections[path] = Section(path, reading.shown(path), "log", limit=_LOG_LIMIT)
    for path, problem in closed.items():
        sections[path] = Section(path, reading.shown(path), "folder", problem=problem)
    if cut is not None:
        parts = (_digest(reading, cut), _requests(reading, cut))
        sections.update((part.path, part) for part in parts if part)
    names = _names(reading, access.home, only_named, sections)._replace(is_partial=bool(closed))
    return [*sections.values(), _waiting(reading), names]


def _filled(reading: Reading, section: Section, fallback: str | None = None) -> Section:
    """Return an empty section with its file read into it. `fallback` stands for a missing file."""
    try:
        file = reading.file(section.path) or (File.of(fallback.encode()) if fallback else None)
    except UnreadableError as error:
        return section._replace(problem=str(error))
    if file is None:
        return section
    space, name = locate(section.path)
    is_dated = section.kind not in INSTRUCTIONS
    return section._replace(
        shown=shown_in(reading, section, file, reading.now.date()),
        version=file.version,
        is_guessed=file.raw.guessed,
        updated=_last_changed(reading, section.path, file) if is_dated else None,
        epoch=reading.history(space).epoch,
        is_writable=section.kind != "log" and reading.access.right_in(space, name) >= SHARE,
    )


def shown_in(reading: Reading, section: Section, file: File, today: date) -> SectionBody:
    """Return what a section shows of this version of its file on this day."""
    assert section.limit
    screen = reading.disclose.screen(section.path)
    if section.outside:
        screen = screen._replace(labelled=frozenset())
    key = ("shown", file.version, section.kind, section.limit, today, screen)
    shown: SectionBody | None = reading.store.cache.get(key)
    if shown is None:
        shown = select(file.text, section.kind, section.limit, today, screen)
        reading.store.cache.put(key, shown, 3 * len(file.data) + 300 * len(shown.blocks))
    return shown


def _last_changed(reading: Reading, path: str, file: File) -> date | None:
    """Return the day from the journal, or the file's own if it was edited by hand since."""
    space, name = locate(path)
    head, zone = reading.history(space).heads.get(name), reading.now.tzinfo
    try:
        if head and head.version == file.version:
            return datetime.fromisoformat(head.at).astimezone(zone).date()
        stat = reading.view.stat(path)
        return datetime.fromtimestamp(stat.modified_ns / 1e9, zone).date() if stat else None
    except (ValueError, OverflowError, OSError):
        return None


# What stands in for the start of a conversation.


def _digest(reading: Reading, stem: str) -> Section | None:
    path = digest_path(reading.own, stem)
    if not reading.view.stat(path) or not _is_cut(reading, stem):
        return None
    path = reading.actual(path)
    section = _filled(reading, Section(path, reading.shown(path), DIGEST, limit=_DIGEST_LIMIT))
    # A labelled conversation has seen the content from outside, so it may have all of its digest.
    if section.version and reading.outside_keys(path) and reading.disclose.may_have(True):
        return _filled(reading, section._replace(outside=True))
    return section


def _is_cut(reading: Reading, stem: str) -> bool:
    """Return whether a conversation was compacted, or is longer than a model is taken to have."""
    if last_compaction(reading, stem).end:
        return True
    with suppress(UnreadableError):
        latest = latest_messages(reading.view, transcript_path(reading.own, stem))
        return any(islice(latest, _HELD_MESSAGES, None))
    return True


def _requests(reading: Reading, stem: str) -> Section | None:
    """After a compaction, return the person's first message and as many of their last as fit."""
    path, (end, is_wanted) = transcript_path(reading.own, stem), last_compaction(reading, stem)
    lines = []
    with suppress(UnreadableError):
        data = reading.view.read(path, 0, end) if is_wanted else None
        for _, _, message in messages_in(data or b""):
            quote = reading.disclose.message(path, message) if message.role == "person" else None
            if quote and not quote.outside and (text := squeezed(quote.text)):
                lines.append(f"- {text[:_REQUEST_CHARS]}{'…' * (len(text) > _REQUEST_CHARS)}\n")
    if not lines:
        return None
    first, *later = lines
    sizes = accumulate(len(line.encode()) for line in (first, *reversed(later)))
    left_out = sum(size > _REQUESTS_BYTES for size in sizes)
    blocks = [ShownBlock(line, line) for line in (first, *later[left_out:])]
    shown = shown_of(blocks, REQUESTS, Counter({"over limit": left_out}))
    return Section(path, reading.shown(path), REQUESTS, shown)


# What waits for a person.


def _waiting(reading: Reading) -> Section:
    """Return a section that counts the notes and the changes that wait for the owner."""
    folder, proposals, text = reading.own.data(area=PROPOSALS_AREA), 0, ""
    if reading.children(folder):  # Most turns have no proposal, and need not load their code.
        from .._people.proposals import count_waiting

        proposals = count_waiting(reading, reading.own)
    if reading.labels(reading.own).keys and (notes := _count_outside(reading)):
        text += f"Notes from outside that are not shown until the owner approves: {notes}.\n"
    if proposals:
        text += f"Changes that are not made until the owner approves: {proposals}.\n"
    blocks = [ShownBlock(text, text)] if text else []
    shown = shown_of(blocks, "waiting", Counter({"waiting": proposals}))
    return Section(folder, "proposals", "waiting", shown)


class _OutsideNotes(NamedTuple):
    """How many notes from outside each file has, under these labels on this day."""

    labels: Labels
    #: The retractions and the journal's epoch. A labelled note waits for review once its message is
    #: hidden or purged, so if either of these changes, every file is counted again.
    raising: tuple[object, object]
    #: The sources and the day. A note stops waiting when it gains a source or expires, so if either
    #: of these changes, only the files that have waiting notes are counted again.
    lowering: tuple[object, date]
    counts: Mapping[str, int]


def _count_outside(reading: Reading) -> int:
    """Return how many notes from outside wait for review. Only what may differ is counted anew."""
    own, labels, kinds = reading.own, reading.labels(reading.own), reading.kinds(reading.own)
    raising = reading.retractions(own).data, reading.history(own).epoch
    lowering = reading.sources(own).data, reading.now.date()

    def update(last: _OutsideNotes | None, changed: set[str]) -> _OutsideNotes:
        last = last or _OutsideNotes(labels, raising, lowering, {})
        due = changed.union(() if last.raising == raising else last.counts)
        if last.lowering != lowering:
            due.update(name for name, count in last.counts.items() if count)
        # A label may come or go while its file stays as it is, as when a note is trusted.
        relabelled = labels.files_changed_since(last.labels).difference(map(digest, changed))
        due.update(filter(None, (name_with_hash(reading, own, key) for key in relabelled)))
        counts = {name: count for name, count in last.counts.items() if name not in due}
        for name in due:
            if kinds.get(name) in NOTE_KINDS and labels.keys_in(name):
                with suppress(UnreadableError):
                    counts[name] = reading.disclose.count_outside(own.path(name))
        return _OutsideNotes(labels, raising, lowering, counts)

    return sum(reading.derived(own, "outside", update).counts.values())


# The names of other files.


def _names(reading: Reading, home: Space, logs: list[str], given: Collection[str]) -> Section:
    """Return a section that names the newest topics and top-level files.

    `logs` are too many to be shown, and are named first. The files in `given` are in the context
    already, and need no name.
    """
    own, disclose, in_project = reading.own, reading.disclose, reading.own.project_folder
    spaces = [own, own.base, home] if reading.settings.public_notes else [own, own.base]
    files = {space: _nameable(reading, space) for space in dict.fromkeys(spaces)}
    only_named = [reading.shown(log) for log in logs]

    def newest_first() -> Iterator[tuple[str, str]]:
        yield from zip(logs, only_named, strict=True)
        for space, ages in files.items():
            # Only a top-level name can need more than the prefix, as a file called `shared` does.
            prefix = reading.shown(space.path(""))
            for path, (_, name) in reversed(ages.items()):
                yield path, prefix + name if "/" in name else reading.shown(path)

    total = sum(len(one) - sum(path in one for path in given) for one in (logs, *files.values()))
    left_out: Counter[Reason] = Counter()
    lines: list[ShownBlock] = []
    room = _NAMES_BYTES
    for path, name in newest_first():
        if len(lines) == _MAX_NAMES or room < 0:
            left_out["over limit"] = total - len(lines) - left_out["outside"]
            break
        if path in given:
            continue
        if disclose.trusted_names([path]):
            about = _description(reading, path) if in_project else ""
            lines.append(ShownBlock(one_line(name + about) + "\n", path))
            room -= len(lines[-1].source.encode())
        else:
            left_out["outside"] += 1
    shown = shown_of(sorted(lines), "names", left_out, *files.values())
    return Section(own.path(""), "file names", "names", shown, only_named=only_named)


def _description(reading: Reading, path: str) -> str:
    """Return what follows a topic's name in a project, so that the model knows when to read it.

    That is the `description` in its frontmatter, or else the start of its first note.
    """
    with suppress(UnreadableError):
        text = reading.disclose.trusted_text(path) if reading.kind(path) == "topic" else ""
        described = frontmatter.text_value(frontmatter.split(text)[0], "description")
        if about := described or next((note.text for note in notes_in(text[:_HEAD_CHARS])), ""):
            return ": " + shorten(about, _DESCRIPTION_CHARS, placeholder=" …")
    return ""


def _nameable(reading: Reading, space: Space) -> _Ages:
    """Return those of a space's topics and top-level files that the audience may read."""
    listing, kinds = reading.stats(space), reading.kinds(space)
    allowed = tuple(kind for kind in _NAMED_KINDS if reading.access.right_to(space, kind))

    def update(last: _Ages | None, changed: set[str]) -> _Ages:
        ages = dict(last or {}) if changed else last or {}
        newest: list[tuple[int, str]] = []
        for name in changed:
            ages.pop(space.path(name), None)
            if kinds.get(name) in allowed and (kinds[name] == "topic" or "/" not in name):
                newest.append((listing[name].modified_ns, name))
        # A changed file is usually the newest of all, so only the end of the order is sorted again.
        oldest = min(newest, default=None)
        while oldest and ages and next(reversed(ages.values())) > oldest:
            newest.append(ages.popitem()[1])
        ages.update((space.path(name), (age, name)) for age, name in sorted(newest))
        return ages

    return reading.derived(space, ("nameable", allowed), update)
