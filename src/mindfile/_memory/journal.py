"""`memory.journal` and `ws.journal`."""

from __future__ import annotations

import heapq
import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from functools import cache
from itertools import groupby, islice, starmap
from operator import itemgetter

import attrs

from .._core.access import SHARE
from .._core.changes import Change
from .._core.hand_edits import changed_names
from .._core.history import mentioning
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import NotFoundError, UnreadableError
from .._files.documents import Document
from .._format.checks import checked_count, checked_day, checked_id, checked_moment
from .._format.layout import Space, locate
from .._format.records import Record
from . import crowd
from .hidden import HiddenTexts
from .notes import Note, describe, placed_notes
from .undo import journal_spaces, spaces_holding, undo, undo_night, visible_part

_NOTED_CHANGES = 100


class Journal:
    """Every change to the files that the caller may write, hand edits included."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def entries(
        self,
        *,
        path: str | None = None,
        turn: str | None = None,
        by: str | None = None,
        since: datetime | None = None,
        limit: int | None = None,
    ) -> list[Change]:
        """Changes, newest first: all, or those of one file, turn or author, or from a time on.

        >>> _ = memory.remember("Is vegan")
        >>> _ = memory.forget("Is vegan")
        >>> [(change.reason, change.by) for change in memory.journal.entries(path="MEMORY.md")]
        [('forget', 'host'), ('remember', 'host')]

        Args:
            turn: A turn's id.
            by: An author as `Change.by` names it, such as "agent:support" or "hand".
            since: A datetime with a time zone. It is included.

        Raises:
            InvalidInputError: `since` has no time zone, or `limit` is negative.
            NotAllowedError: The file is not this audience's to write, or the handle is a
                `turn.memory`.
        """
        if limit is not None:
            limit = checked_count(limit, "limit")
        if since is not None:
            checked_moment(since, "since")
        named = [checked_id(id_, "turn or author") for id_ in (turn, by) if id_ is not None]

        def look(reading: Reading) -> list[Change]:
            reading.audit("list", journal=True)
            found = (
                change
                for change in self._changes(reading, path, named[:1], last_ids)
                if turn in (None, change.turn) and by in (None, change.by)
                if since is None or change.at >= since
            )
            return list(islice(found, limit))

        last_ids = self._notice(path)
        return self._scope.read(look)

    def get(self, id: str) -> Change:
        """The change with this id."""
        checked_id(id, "change")

        def look(reading: Reading) -> Change:
            spaces = spaces_holding(reading, id)
            for change in self._merged(reading, dict.fromkeys(spaces), None, [id]):
                if change.id == id:
                    reading.audit("read", id=id)
                    return change
            raise NotFoundError(f"No change has the id {id!r:.60} here. See journal.entries().")

        return self._scope.read(look)

    def history(self, path: str) -> list[Change]:
        """The changes to one file, newest first."""
        return self.entries(path=path)

    def read(self, path: str, version: str) -> Document:
        """A file as it was at any version that its history names."""
        checked_id(version, "version")

        def look(reading: Reading) -> Document:
            reading.refuse_agents("use the journal")
            found = reading.resolve(path, SHARE)
            if file := reading.earlier(found, version):
                reading.audit("read", found, version=file.version)
                _, encoding, guessed = file.raw
                return Document(reading.shown(found), file.text, file.version, encoding, guessed)
            raise NotFoundError(f"The journal holds no version {version!r:.40} of {path}.")

        return self._scope.read(look)

    def blame(self, path: str) -> list[Note]:
        """A file's notes, each with who wrote it and when."""

        def look(reading: Reading) -> list[Note]:
            reading.refuse_agents("use the journal")
            reading.existing(found := reading.resolve(path, SHARE))
            reading.audit("read", found)
            return describe(reading, placed_notes(reading, found))

        self._notice(path)
        return self._scope.read(look)

    def undo(self, id: str, *, merge: bool = False) -> Change:
        """Take back a change, or all that a turn wrote, as a new change that can be undone too.

        >>> change = memory.remember("Is vegan")
        >>> memory.journal.undo(change.id).undoes == change.id
        True
        >>> memory.notes()
        []

        Args:
            id: The id of a `Change` or of a `Turn`.
            merge: Keep later edits that do not overlap. Without it, every file must be exactly
                as the change left it.

        Raises:
            ConflictError: A file has changed since, or the change is final, as a purge is.
                Nothing is undone.
            NotFoundError: Nothing has this id. A turn that wrote nothing is not in the journal.
            NotAllowedError: A part of the change is not this audience's to write.
        """
        checked_id(id, "change or turn")
        return self._scope.change("undo", lambda draft: undo(draft, id, merge=merge))

    def undo_night(self, night: date | str | None = None, *, merge: bool = False) -> Change:
        """Take back the tidies of one night, of every agent within reach, as one change.

        Args:
            night: The day on which its `tidy_window` opened; it lasts until the next one opens.
                By default it is the last night in which a tidy changed something.
            merge: As in `undo`.

        Raises:
            ConflictError: A file has changed since. Nothing is undone.
            NotFoundError: No tidy of that night is left to undo.
        """
        day = None if night is None else checked_day(night, "The night")
        return self._scope.change("undo", lambda draft: undo_night(draft, day, merge=merge))

    def _notice(self, path: str | None) -> dict[Space, str] | None:
        """Journal the hand edits that a call may list. Returns `crowd.last_ids`, if it asked."""
        scope = self._scope
        is_for_all = scope.audience is None and path is None
        last_ids = crowd.last_ids(scope) if is_for_all else None

        def is_edited(reading: Reading, space: Space) -> bool:
            with suppress(UnreadableError):  # `_merged` reports it
                return bool(changed_names(reading, space))
            return False

        def edited(reading: Reading) -> list[Space]:
            if path is not None and scope.audience is None:
                spaces = [locate(reading.resolve(path, SHARE))[0]]
            else:
                spaces = journal_spaces(reading, people=last_ids is None)
            return [space for space in spaces if is_edited(reading, space)]

        scope.notice_hand_edits(scope.read(edited))
        return last_ids

    def _changes(
        self,
        reading: Reading,
        path: str | None,
        named: list[str],
        people: Mapping[Space, str] | None,
    ) -> Iterator[Change]:
        if path is not None:
            reading.refuse_agents("use the journal")
            space, name = locate(reading.resolve(path, SHARE))
            return self._merged(reading, {space: None}, name, [name])
        spaces = dict.fromkeys(journal_spaces(reading, people=people is None))
        return self._merged(reading, {**spaces, **(people or {})}, None, named)

    def _merged(
        self,
        reading: Reading,
        spaces: Mapping[Space, str | None],
        name: str | None,
        named: list[str],
    ) -> Iterator[Change]:
        """`spaces` has the id of each one's last record, where that is known without a read."""
        holding, hidden = mentioning(named) if named else None, HiddenTexts(reading)

        def records(
            space: Space, last_id: str | None
        ) -> Iterator[tuple[str, Space, Record | None]]:
            try:
                # This holds the space's place, so its records are read only if they are reached.
                last_id = reading.history(space).last_id if last_id is None else last_id
                yield last_id, space, None
                for record in reading.history(space).newest_first(holding):
                    seen = visible_part(reading, space, record) if record.id <= last_id else None
                    if seen and (name is None or any(file.name == name for file in seen.files)):
                        yield seen.id, space, seen
            except UnreadableError as error:
                if name is not None or space == reading.access.own:
                    raise
                logging.getLogger("mindfile").warning("Some changes are not listed. %s", error)

        @cache
        def by_key() -> dict[str, Space]:
            return {space.key: space for space in reading.spaces()}

        def is_under_way(id_: str, keys: Collection[str]) -> bool:
            """Whether the change came after one of its spaces was looked at, and so is in part."""
            for space in filter(None, map(by_key().get, keys)) if any(spaces.values()) else ():
                last_id = spaces.get(space, "")
                if last_id is not None and last_id < id_ <= reading.history(space).last_id:
                    return True
            return False

        merged = heapq.merge(*starmap(records, spaces.items()), key=itemgetter(0), reverse=True)
        for count, (id_, group) in enumerate(groupby(merged, key=itemgetter(0))):
            parts = {space: record for _, space, record in group if record}
            keys = {key for record in parts.values() for key in record.spaces}
            if parts and not (len(keys) > len(parts) and is_under_way(id_, keys)):
                if count < _NOTED_CHANGES and reading.audience is None and name is None:
                    self._scope.note_spaces(id_, parts)
                yield _with_hidden(self._scope.describe(parts, reading.shown), parts, hidden)


def _with_hidden(change: Change, parts: Mapping[Space, Record], hidden: HiddenTexts) -> Change:
    """A forget may change no file, so its summary quotes the sentences that it hides."""
    told = [line for s, r in parts.items() for line in hidden.effect(s, r.retracted, r.unretracted)]
    return attrs.evolve(change, summary="\n".join(told)) if told else change
