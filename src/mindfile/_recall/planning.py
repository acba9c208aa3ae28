"""Which files an index must look at again, found with as few looks as possible."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import NamedTuple

from .._core import feed
from .._core.hand_edits import is_hidden
from .._core.layout import Space, is_markdown
from .._core.reading import Reading
from .._core.transcripts import FOLDER
from .._errors import UnreadableError
from ..storage import Stat
from .index import Index

MESSAGE = "message"
_PREFIX = FOLDER + "/"
#: Up to so many transcripts, every call looks at each. With more, it does so now and then.
_FEW_TRANSCRIPTS = 40
_SWEEP_SECONDS_EACH = 0.01


class Part(NamedTuple):
    """The files of some kinds in one space. Each part has an index of its own, so that what a
    caller may not read cannot even sway a score."""

    space: Space
    kinds: frozenset[str]
    name: str


class Plan(NamedTuple):
    #: The files to look at; None for one that is gone.
    files: dict[str, Stat | None]
    position: feed.Position | None
    transcripts: set[str]
    folder_stamp: int | None
    swept: bool


def is_transcript_name(name: str) -> bool:
    rest = name.removeprefix(_PREFIX)
    return rest != name and rest.endswith(".jsonl") and "/" not in rest and rest[0] != "."


def kind_in(reading: Reading, part: Part, name: str) -> str | None:
    """The kind of a note file, if it belongs to the part."""
    if is_hidden(name) or not is_markdown(name):
        return None
    kind = reading.access.kind(part.space, name)
    return kind if kind in part.kinds else None


class Planner:
    def __init__(self, reading: Reading, part: Part, index: Index) -> None:
        self._reading, self._part, self._index = reading, part, index
        self._view, self._space = reading.view, part.space

    def plan(self) -> Plan:
        plan = (
            self._transcripts() if MESSAGE in self._part.kinds else Plan({}, None, set(), 0, False)
        )
        reading, index, progress = self._reading, self._index, self._index.progress
        listing = reading.listing(self._space)
        main_file = reading.config.settings.main_file(self._space)
        if listing != progress.listing or main_file != progress.notes_key:
            known = progress.notes if main_file == progress.notes_key else {}
            progress.notes_key, progress.listing = main_file, None
            progress.notes = notes = {
                name: kind
                for name, stat in listing.items()
                if (kind := known.get(name) or self._kind(name, stat))
            }
            for name, kind in notes.items():
                entry, stat = index.files.get(name), listing[name]
                if (
                    not entry
                    or stat.stamp is None
                    or (entry.stamp, entry.kind) != (stat.stamp, kind)
                ):
                    plan.files[name] = stat
            for name in index.files.keys() - notes.keys() - plan.transcripts:
                plan.files[name] = None
        for name in progress.unsure:
            if name not in plan.files:
                is_there = name in plan.transcripts or name in progress.notes
                plan.files[name] = (listing.get(name) or self._stat(name)) if is_there else None
        return plan

    def _kind(self, name: str, stat: Stat) -> str | None:
        """A folder that cannot be read counts as one of the files that it may hold."""
        inside = stat.problem and "." not in name.rpartition("/")[2]
        return kind_in(self._reading, self._part, f"{name}/a.md" if inside else name)

    def _stat(self, name: str) -> Stat | None:
        return self._view.stat(self._space.path(name))

    def _transcripts(self) -> Plan:
        index, progress, folder = self._index, self._index.progress, self._space.path(FOLDER)
        changed, position = feed.changed_since(self._view, self._space, index.position)
        stamp, names = self._view.folder_stamp(folder), progress.transcripts
        waited = time.monotonic() - (progress.swept_at or 0)
        sweeps = (
            changed is None
            or progress.swept_at is None
            or len(names) <= _FEW_TRANSCRIPTS
            or waited > len(names) * _SWEEP_SECONDS_EACH
            or stamp not in (None, progress.folder_stamp)
        )
        announced = set(filter(is_transcript_name, changed or ()))
        files: dict[str, Stat | None] = {}
        progress.problems.pop(FOLDER, None)
        try:
            if sweeps:
                listing: Mapping[str, Stat] = self._view.list(folder)
                stats = {n: s for k, s in listing.items() if is_transcript_name(n := _PREFIX + k)}
                for name, stat in stats.items():
                    entry = index.files.get(name)
                    if entry is None or stat.stamp is None or entry.stamp != stat.stamp:
                        files[name] = stat
                names = set(stats)
            elif (must_list := stamp is None or progress.listing is None) or announced - names:
                listed = self._view.children(folder) if must_list else ()
                found = {_PREFIX + name for name in listed} if must_list else names | announced
                new = set(filter(is_transcript_name, found - names))
                names = (names & found) | new
                files = {name: self._stat(name) for name in new}
        except UnreadableError as error:
            progress.problems[FOLDER], names, stamp = cause_of(error), set(), None
        if names is not progress.transcripts:
            files |= dict.fromkeys(progress.transcripts - names)
        for name in announced & names - files.keys():
            # The feed may be a moment ahead of the file, so its stamp is not trusted this time.
            found_now = self._stat(name)
            is_same = (
                found_now and (entry := index.files.get(name)) and entry.stamp == found_now.stamp
            )
            files[name] = found_now._replace(stamp=None) if found_now and is_same else found_now
        return Plan(files, position, names, stamp, sweeps)


def cause_of(error: UnreadableError) -> str:
    """The message without the path, which each audience names in its own way."""
    return str(error).rpartition(": ")[2]
