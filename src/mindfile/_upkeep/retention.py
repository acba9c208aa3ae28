"""Setting bounds to what grows: daily logs, history, diaries and the audit log.

History is trimmed by replacing its oldest records with *base records*, which hold each file's whole
text at that point. Later records are replayed from those. That rewrites the journal, so it should
be rare: records may outlive `history_days` a little, and the size is cut to well under its limit.

A dropped record may be part of a turn or a change whose other records are younger, or are in other
spaces. Those are kept, but must not be undone as if they were the whole. So the rest of a turn
become separate changes, and the rest of a change become base records, which are not listed.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta
from itertools import count

from .._core.draft import Draft
from .._core.history import is_transcript, mentioning
from .._core.reading import Reading
from .._errors import InvalidInputError, UnreadableError
from .._format.labels import name_label, note_label
from .._format.layout import ROOT, Space, all_spaces, is_markdown, space_of, stem_of
from .._format.records import FileRecord, Record
from .._memory.logs import log_paths
from .._text.names import day_of
from .._tidy.archive import FOLDER
from ..storage import Put

#: Trimming waits until the oldest record is past `history_days` by an eighth of them.
_SLACK_DIVISOR = 8
#: The share of `history_bytes` that is left after trimming for size.
_CUT_TO = 0.75
_TURN_MAY_GO_ON = timedelta(hours=1)
_AUDIT = ".mindfile/audit"


def archive_logs(draft: Draft, space: Space, before: date) -> None:
    """Move the logs of the days before this one to the archive's folder, with their labels."""
    draft.refuse_agents("archive logs")
    paths = _readable(draft, _logs_before(draft, space, before))
    for path in paths:
        names = (stem_of(path) + (f"-{number}" if number > 1 else "") for number in count(1))
        places = (draft.actual(space.path(f"{FOLDER}/{name}.md")) for name in names)
        target = next(one for one in places if one not in draft.edits and not draft.view.stat(one))
        name = space.name(target)
        labels = [note_label(name, key) for key in draft.outside_keys(path)]
        if draft.is_outside_name(path):
            labels.append(name_label(name))
        draft.label(space, labels)
        draft.restore(target, draft.existing(path).data)
        draft.delete(path)
    draft.exact_labels = True
    draft.summary = f"Moved {_counted(paths)} to {FOLDER}/. {draft.summary}".strip()


def clean_logs(draft: Draft, space: Space, keep_days: int | None) -> int:
    """Delete the logs that are over so many days old, archived ones too, and return how many."""
    draft.refuse_agents("delete logs")
    if (keep_days := keep_days or draft.settings_for(space).keep_days) is None:
        raise InvalidInputError("Give keep_days, or set it in the settings. No log was deleted.")
    before = date.fromordinal(max(draft.now.date().toordinal() - keep_days, 1))
    archived = [
        space.path(name)
        for name in draft.listing(space)
        if is_markdown(name) and draft.access.kind(space, name) == "archive"
        if (day := day_of(stem_of(name))) and day < before
    ]
    paths = _readable(draft, _logs_before(draft, space, before) + archived)
    for path in paths:
        draft.delete(path)
    draft.summary = f"Deleted {_counted(paths)} over {keep_days} days old. {draft.summary}".strip()
    return len(paths)


def _logs_before(reading: Reading, space: Space, before: date) -> list[str]:
    by_day = log_paths(reading, space)
    return [path for day in sorted(by_day) if day < before for path in by_day[day]]


def _readable(draft: Draft, paths: list[str]) -> list[str]:
    """Return the logs that can be read, and name the others in the summary.

    Those are left alone, because an undo could not restore them.
    """
    found = []
    for path in paths:
        try:
            if draft.file(path):
                found.append(path)
        except UnreadableError as error:
            draft.summary += f"{error} "
    return found


def _counted(paths: list[str]) -> str:
    return "1 log" if len(paths) == 1 else f"{len(paths):,} logs"


def is_history_due(reading: Reading, space: Space) -> bool:
    """Return whether a journal is too large, or its oldest change too old. It reads little."""
    settings = reading.config.settings.workspace
    journal = reading.view.list(space.data("journal"))
    size = sum(stat.size for name, stat in journal.items() if name.endswith(".jsonl"))
    days = settings.history_days
    if days is None and size <= settings.history_bytes:
        return False
    for record in reading.history(space).oldest_first():
        if not record.base:
            slack = max((days or 0) // _SLACK_DIVISOR, 1)
            is_old = days is not None and _age(reading, record) > days + slack
            return is_old or size > settings.history_bytes
        size -= len(record.encode())  # base records do not count toward the limit
    return False


def trim_history(draft: Draft, space: Space) -> int:
    """Drop the oldest changes if that is due, and return how many."""
    if not is_history_due(draft, space):
        return 0
    records = list(draft.history(space).oldest_first())
    cut = _cut(draft, records)
    dropped = [record for record in records[:cut] if not record.base]
    if not dropped:
        return 0
    turns = {record.turn for record in dropped if record.turn}
    changes = {record.id for record in dropped if record.spaces}
    for other in _sharing(draft, space, dropped):
        theirs = list(draft.history(other).oldest_first())
        if (rest := _detached(theirs, turns, changes)) != theirs:
            draft.keep(other, *draft.history(other).rewrite(rest))
    kept = [*_whole_texts(draft, space, records[:cut]), *_detached(records[cut:], turns, changes)]
    if space == ROOT and not (kept and kept[0].id == records[0].id):
        # The daily backups know their workspace by the id of this journal's first record.
        kept.insert(0, Record(records[0].id, records[0].at, "host", "retention", (), base=True))
    draft.keep(space, *draft.history(space).rewrite(kept))
    return len(dropped)


def _cut(reading: Reading, records: Sequence[Record]) -> int:
    """Return how many of the oldest records are to go.

    A turn that may still be going on is kept whole, so that it can be undone.
    """
    settings, newest = reading.config.settings.workspace, records[-1]
    days = settings.history_days
    start = next(at for at, record in enumerate(records) if not record.base)
    young = (at for at, r in enumerate(records) if days is None or _age(reading, r) <= days)
    cut = max(next(young, len(records)), start)
    sizes = [len(record.encode()) for record in records]
    if (size := sum(sizes[cut:])) > settings.history_bytes:
        while size > _CUT_TO * settings.history_bytes and cut < len(records) - 1:
            size, cut = size - sizes[cut], cut + 1
    if newest.turn and reading.now - newest.at < _TURN_MAY_GO_ON:
        cut = min(cut, next(at for at, r in enumerate(records) if r.turn == newest.turn))
    return cut


def _age(reading: Reading, record: Record) -> float:
    return (reading.now - record.at) / timedelta(days=1)


def _whole_texts(reading: Reading, space: Space, records: Sequence[Record]) -> Iterator[Record]:
    """Yield a base record for each file that exists after these, dated by its last change."""
    last = {file.name: (record, file) for record in records for file in record.files}
    for record, file in sorted(last.values(), key=lambda pair: pair[0].id):
        if file.after is None or is_transcript(space, file.name):
            continue
        text, encoding = file.text, file.encodings[1]
        if text is None and (found := reading.earlier(space.path(file.name), file.after)):
            text, encoding = found.raw.text, found.raw.encoding
        whole = FileRecord(file.name, None, file.after, [], ("utf-8", encoding), text, file.written)
        yield Record(record.id, record.at, "host", "retention", (whole,), base=True)


def _sharing(reading: Reading, space: Space, dropped: Sequence[Record]) -> Iterator[Space]:
    """Yield the other spaces that may hold a part of the dropped turns and changes."""
    named = {key for r in dropped for key in (*r.spaces, r.origin) if key}
    origins = {record.origin or space.key for record in dropped if record.turn}
    if not (named or origins):
        return
    for other in all_spaces(reading.view):
        is_shared = origins and other.kind != "private"  # no turn writes to another's private home
        if other != space and (
            other.key in named
            or (is_shared and any(reading.history(other).newest_first(mentioning(origins))))
        ):
            yield other


def _detached(
    records: Sequence[Record], turns: Collection[str], changes: Collection[str]
) -> list[Record]:
    """Return the records, changed so that no id undoes what is left of a turn or change."""
    detached = []
    for record in records:
        if record.id in changes:
            detached.append(record._replace(base=True, turn=None, origin=None, spaces=()))
        elif record.turn in turns:
            detached.append(record._replace(turn=None, origin=None))
        else:
            detached.append(record)
    return detached


def audited_spaces(reading: Reading) -> set[Space]:
    """Return the spaces that have an audit log. One that was only ever read has no other file."""
    found = (space_of(name) for name in reading.view.list(_AUDIT))
    return {ROOT, *filter(None, found)}


def trim_days(draft: Draft, space: Space, folder: str, days: int, limit: int) -> int:
    """Trim a folder with a file of JSON lines for each day, and return how many bytes that frees.

    A file goes if it is over so many `days` old, or if the newer ones leave it no room within
    `limit`. Only the newest file is cut instead, and its last line stays whatever its size.
    """
    today, room, freed = draft.now.date(), limit, 0
    for name in sorted(draft.children(folder), reverse=True):
        day = day_of(name.removesuffix(".jsonl")) if name.endswith(".jsonl") else None
        if day and (stat := draft.view.stat(path := f"{folder}/{name}")):
            is_old, is_newest = (today - day).days > days, room == limit
            if (is_old or stat.size > room) and (old := draft.view.read(path)) is not None:
                kept = _last_lines(old, limit) if limit and is_newest and not is_old else None
                draft.keep(space, Put(path, kept, old))
                freed += len(old) - len(kept or b"")
            room -= stat.size
    return freed


def _last_lines(data: bytes, room: int) -> bytes:
    """Return as many whole lines from the end as fit into `room` bytes, and at least one."""
    last = data.rfind(b"\n", 0, len(data) - 1) + 1
    start = data.find(b"\n", len(data) - room - 1) + 1 if len(data) > room else 0
    return data[min(start, last) :]
