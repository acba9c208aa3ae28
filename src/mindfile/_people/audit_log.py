"""Reading the audit log, which `_core/audit.py` writes.

Each space has one file of JSON lines for each day. The days are read newest first, and reading
stops once the older ones can add nothing to the result.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any, get_args

import attrs

from .._core.audit import Action
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import InvalidInputError
from .._format.checks import checked_count, checked_id, checked_moment, read_json
from .._format.identity import OWNER
from .._format.layout import channel_of, checked_path, person_of, stem_of
from .._text.names import day_of

_TOP = ".mindfile/audit"
#: An append that was cut short has no line end, so the start of an entry also ends the one before.
_BOUNDARY = re.compile(rb'\n|(?=\{"at":")')


@attrs.frozen(kw_only=True)
class AuditEntry:
    """One thing that was done or refused. It holds ids and counts, never a note's text."""

    at: datetime
    #: "host", "agent:<id>", "person:<id>" or "owner".
    by: str
    #: "read", "list", "write", "propose" or "refuse".
    action: Action
    #: The folder of the caller's audience, such as `people/ann/agents/support`. For a call on the
    #: workspace, that of the files; "" is the top.
    space: str
    #: The first 50 files that it was about, by their paths in the layout.
    paths: tuple[str, ...] = ()
    turn: str | None = None
    #: Such as the change's `id`, a refused `tool`, or how many files were `scanned`.
    details: dict[str, Any] = attrs.field(factory=dict, hash=False)


def entries(
    scope: Scope,
    folders: list[str],
    by: str | None,
    action: Action | None,
    path: str | None,
    turn: str | None,
    since: datetime | None,
    until: datetime | None,
    limit: int | None,
) -> list[AuditEntry]:
    """Return the entries in these folders' logs that pass every filter given, newest first."""
    if action not in (None, *get_args(Action)):
        choices = ", ".join(get_args(Action))
        raise InvalidInputError(f"action must be one of {choices}, not {action!r:.40}.")
    for name, id_ in (("author", by), ("turn", turn)):
        if id_ is not None:
            checked_id(id_, name)
    for name, moment in (("since", since), ("until", until)):
        if moment is not None:
            checked_moment(moment, name)
    if limit is not None:
        checked_count(limit, "limit")
    inside = None if path is None else checked_path(path).removeprefix("@/") + "/"

    def is_wanted(entry: AuditEntry) -> bool:
        return (
            by in (None, entry.by)
            and action in (None, entry.action)
            and turn in (None, entry.turn)
            and (inside is None or any(f"{one}/".startswith(inside) for one in entry.paths))
            and (since is None or entry.at >= since)
            and (until is None or entry.at < until)
        )

    def look(reading: Reading) -> list[AuditEntry]:
        found: list[AuditEntry] = []
        for day, logs in sorted(_logs_by_day(reading, folders).items(), reverse=True):
            # A file is named by the day in the writer's time zone, which may be two days off.
            oldest = found[-1].at if found and len(found) == limit else since
            if oldest and day < oldest.toordinal() - 2:
                break
            for log in sorted(logs):
                found += filter(is_wanted, _entries_of(reading, log))
            found = sorted(found, key=lambda entry: entry.at, reverse=True)[:limit]
        return found

    return scope.read(look, audited=False)


def folders_of(person: object, channel: object) -> list[str]:
    """Return the folders whose logs to read. With neither argument given, that is all.

    As on `ws.agent`, None is a missing id and never means everyone.
    """
    if person is not ... and channel is not ...:
        raise InvalidInputError("Give a person or a channel, not both.")
    if channel is not ...:
        return [channel_of(checked_id(channel, "channel")).root]
    if person is OWNER:
        return ["agents", "shared"]
    return [""] if person is ... else [person_of(checked_id(person, "person")).root]


def _logs_by_day(reading: Reading, folders: list[str]) -> dict[int, list[str]]:
    """Return the paths of the logs under these folders, by the ordinal of their day."""
    days: dict[int, list[str]] = {}
    for top in (f"{_TOP}/{folder}".rstrip("/") for folder in folders):
        for name in reading.view.list(top):
            if name.endswith(".jsonl") and (day := day_of(stem_of(name))):
                days.setdefault(day.toordinal(), []).append(f"{top}/{name}")
    return days


def _entries_of(reading: Reading, path: str) -> Iterator[AuditEntry]:
    """Yield the entries of one file, newest first. A damaged line is skipped."""
    space = path[len(_TOP) + 1 :].rpartition("/")[0]
    decode = partial(_decoded, space="" if space == "workspace" else space)
    for line in reversed(_BOUNDARY.split(reading.view.read(path) or b"")):
        if entry := read_json(line, decode):
            yield entry


def _decoded(stored: Any, space: str) -> AuditEntry:
    at = checked_moment(datetime.fromisoformat(stored.pop("at")), "at")
    by, action, paths = stored.pop("by"), stored.pop("action"), stored.pop("paths")
    turn = stored.pop("turn", None)
    if type(paths) is not list or any(type(t) is not str for t in (by, action, turn or "", *paths)):
        raise TypeError(stored)
    return AuditEntry(
        at=at, by=by, action=action, space=space, paths=tuple(paths), turn=turn, details=stored
    )
