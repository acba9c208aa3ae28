"""Archiving and deleting old daily logs."""

from __future__ import annotations

from datetime import date
from itertools import count

from .._core.draft import Draft
from .._core.labels import name_label, note_label
from .._core.layout import Space, is_markdown, stem_of
from .._core.reading import Reading
from .._errors import InvalidInputError, UnreadableError
from .._memory.logs import log_paths
from .._text.names import day_of
from .._tidy.archive import FOLDER
from .._tidy.shelf import settings_for


def archive_logs(draft: Draft, space: Space, before: date) -> None:
    draft.refuse_agents("archive logs")
    paths = _readable(draft, _logs_before(draft, space, before))
    for path in paths:
        names = (stem_of(path) + (f"-{number}" if number > 1 else "") for number in count(1))
        places = (draft.actual(space.path(f"{FOLDER}/{name}.md")) for name in names)
        target = next(one for one in places if one not in draft.edits and not draft.view.stat(one))
        name = space.name(target)
        labels = [note_label(name, key) for key in draft.outside_keys(path)]
        draft.label(space, labels + [name_label(name)] * draft.is_outside_name(path))
        draft.restore(target, draft.existing(path).data)
        draft.delete(path)
    draft.exact_labels = True
    draft.summary = f"Moved {_counted(paths)} to {FOLDER}/. {draft.summary}".strip()


def old_logs(reading: Reading, space: Space, keep_days: int) -> list[str]:
    """The logs that are over this many days old, archived ones too."""
    before = date.fromordinal(max(reading.now.date().toordinal() - keep_days, 1))
    archived = [
        space.path(name)
        for name in reading.listing(space)
        if is_markdown(name) and reading.access.kind(space, name) == "archive"
        if (day := day_of(stem_of(name))) and day < before
    ]
    return _logs_before(reading, space, before) + archived


def clean_logs(draft: Draft, space: Space, keep_days: int | None) -> None:
    draft.refuse_agents("delete logs")
    if (keep_days := keep_days or settings_for(draft, space).keep_days) is None:
        raise InvalidInputError("Give keep_days, or set it in the settings. No log was deleted.")
    paths = _readable(draft, old_logs(draft, space, keep_days))
    for path in paths:
        draft.delete(path)
    draft.summary = f"Deleted {_counted(paths)} over {keep_days} days old. {draft.summary}".strip()


def _logs_before(reading: Reading, space: Space, before: date) -> list[str]:
    by_day = log_paths(reading, space)
    return [path for day in sorted(by_day) if day < before for path in by_day[day]]


def _readable(draft: Draft, paths: list[str]) -> list[str]:
    """The journal could not bring the others back, so they stay, and the summary says so."""
    found = []
    for path in paths:
        try:
            found += [path] if draft.file(path) else []
        except UnreadableError as error:
            draft.summary += f"{error} "
    return found


def _counted(paths: list[str]) -> str:
    return f"{len(paths):,} log" + "s" * (len(paths) != 1)
