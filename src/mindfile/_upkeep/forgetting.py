"""Bounding a space's history by age and size.

The oldest records give way to the whole texts that they led to, from which the rest replay. So that
this is not done every night, age is given some slack, and size is cut to well under its limit.

A turn or a change may have parts that are younger, or in other spaces. None of those is lost: the
rest of a turn become changes of their own, and the rest of a change leaves the list of entries.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta

from .._core.draft import Draft
from .._core.history import is_transcript, mentioning
from .._core.layout import Space, all_spaces
from .._core.reading import Reading
from .._core.records import FileRecord, Record
from .._core.scope import Scope

_SLACK = 8  # an eighth of history_days
_CUT_TO = 0.75
_TURN_MAY_GO_ON = timedelta(hours=1)


def trim_history(scope: Scope, space: Space) -> int:
    """Returns how many changes were dropped."""
    dropped = []

    def build(draft: Draft) -> None:
        dropped.append(_trim(draft, space) if _is_due(draft, space) else 0)

    if not scope.read(lambda reading: _is_due(reading, space)):
        return 0
    scope.change("retention", build, [space])
    return dropped[-1]


def _is_due(reading: Reading, space: Space) -> bool:
    settings = reading.config.settings.workspace
    journal = reading.view.list(space.data("journal"))
    size = sum(stat.size for name, stat in journal.items() if name.endswith(".jsonl"))
    days = settings.history_days
    if days is None and size <= settings.history_bytes:
        return False
    for record in reading.history(space).oldest_first():
        if not record.base:
            is_old = days is not None and _age(reading, record) > days + max(days // _SLACK, 1)
            return is_old or size > settings.history_bytes
        size -= len(record.encode())  # what the files hold now is not their past
    return False


def _trim(draft: Draft, space: Space) -> int:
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
    draft.keep(space, *draft.history(space).rewrite(kept))
    return len(dropped)


def _cut(reading: Reading, records: Sequence[Record]) -> int:
    """How many of the oldest records go."""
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
    """A record for each file that exists after these, dated as its last change was."""
    last = {file.name: (record, file) for record in records for file in record.files}
    for record, file in sorted(last.values(), key=lambda pair: pair[0].id):
        if file.after is None or is_transcript(space, file.name):
            continue
        text, encoding = file.text, file.encodings[1]
        if text is None and (found := reading.earlier(space.path(file.name), file.after)):
            text, encoding = found.raw.text, found.raw.encoding
        whole = FileRecord(file.name, None, file.after, [], ("utf-8", encoding), text)
        yield Record(record.id, record.at, "host", "retention", (whole,), base=True)


def _sharing(reading: Reading, space: Space, dropped: Sequence[Record]) -> Iterator[Space]:
    """The other spaces that may hold a part of these turns and changes."""
    named = {key for r in dropped for key in (*r.spaces, r.origin) if key}
    origins = {record.origin or space.key for record in dropped if record.turn}
    for other in all_spaces(reading.view) if named or origins else ():
        is_shared = origins and other.kind != "private"  # no turn writes to another's private home
        if other != space and (
            other.key in named
            or (is_shared and any(reading.history(other).newest_first(mentioning(origins))))
        ):
            yield other


def _detached(
    records: Sequence[Record], turns: Collection[str], changes: Collection[str]
) -> list[Record]:
    """The records, such that no id undoes half of a turn or of a change that lost a part."""
    return [
        record._replace(base=True, turn=None, origin=None, spaces=())
        if record.id in changes
        else record._replace(turn=None, origin=None)
        if record.turn in turns
        else record
        for record in records
    ]
