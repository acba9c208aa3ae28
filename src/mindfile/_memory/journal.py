"""`memory.journal` and `ws.journal`: listing the changes, and the calls that undo them.

Each space has a journal of its own, and a change to several spaces has a record with the same id
in each. Ids sort by time, so a listing merges the journals by id and joins equal ids into one
`Change`. Hand edits are journaled first, so that they are listed too.

A forget stores only hashes, so that it makes no new copy of what the person took back. To show the
owner what a change hides, `HiddenTexts` looks the sentences up in transcripts, logs and digests.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from contextlib import suppress
from datetime import date, datetime
from functools import cache, partial
from itertools import chain, groupby, islice, starmap
from operator import itemgetter
from typing import NamedTuple

import attrs

from .._core.access import SHARE
from .._core.changes import Change
from .._core.draft import Draft
from .._core.hand_edits import changed_names
from .._core.history import mentioning
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import NotFoundError, UnreadableError, logger
from .._files.documents import Document
from .._format.checks import checked_count, checked_day, checked_id, checked_moment
from .._format.layout import Space, locate
from .._format.records import Record
from .._format.retractions import (
    RECORD_KINDS,
    Sentence,
    may_have_place,
    place_of,
    sentences_of_file,
    sentences_of_message,
)
from .._format.transcripts import messages_in
from .._text.quoting import one_line
from .conversations import transcript_paths
from .notes import Note, describe, placed_notes
from .undo import (
    journal_spaces,
    retractions_changed,
    spaces_holding,
    undo,
    undo_night,
    visible_part,
)

#: The spaces of so many of a listing's newest changes are remembered, to spare an undo its search.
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
            if path is None:
                spaces = dict.fromkeys(journal_spaces(reading)) if reading.audience else last_ids
                changes = self._merged(reading, spaces, None, named[:1])
            else:
                reading.refuse_agents("use the journal")
                space, name = locate(reading.resolve(path, SHARE))
                changes = self._merged(reading, {space: None}, name, [name])
            found = (
                change
                for change in changes
                if turn in (None, change.turn) and by in (None, change.by)
                if since is None or change.at >= since
            )
            return list(islice(found, limit))

        last_ids = self._notice(path)
        return self._scope.read(look)

    def get(self, id: str) -> Change:
        """The change with this id."""
        holding = spaces_holding(self._scope, checked_id(id, "change"))

        def look(reading: Reading) -> Change:
            spaces = journal_spaces(reading) if holding is None else holding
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
        holding = spaces_holding(self._scope, checked_id(id, "change or turn"))
        return self._undo(partial(undo, id, holding, merge=merge))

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
        return self._undo(lambda draft: undo_night(draft, day, merge=merge))

    def _undo(self, take_back: Callable[[Draft], None]) -> Change:
        """Commit an undo, and quote in its summary the sentences that it hides or shows again."""

        def build(draft: Draft) -> None:
            take_back(draft)
            for effect in starmap(HiddenTexts(draft).effect, retractions_changed(draft)):
                draft.summary = "\n".join([draft.summary, *effect])

        return self._scope.change("undo", build)

    def _notice(self, path: str | None) -> dict[Space, str | None]:
        """Journal the hand edits that a call may list, and return each space's last record's id.

        The id is None if it cannot be read. Each space has a read of its own, because on a busy
        host some commit would overtake any one read of them all.
        """
        scope, last_ids = self._scope, {}

        def spaces(reading: Reading) -> list[Space]:
            if path is not None and scope.audience is None:
                return [locate(reading.resolve(path, SHARE))[0]]
            return journal_spaces(reading)

        def look(space: Space, reading: Reading) -> tuple[str | None, list[str]]:
            with suppress(UnreadableError):  # `_merged` reports it.
                return reading.history(space).last_id, changed_names(reading, space)
            return None, []

        for space in scope.read(spaces):
            last_ids[space], edited = scope.read(partial(look, space))
            if edited:
                scope.notice_hand_edits([space])
                last_ids[space] = None
        return last_ids

    def _merged(
        self,
        reading: Reading,
        spaces: Mapping[Space, str | None],
        name: str | None,
        named: list[str],
    ) -> Iterator[Change]:
        """Yield the changes of these spaces, newest first.

        `spaces` gives the id of each one's last record, where that is known without a read. `name`
        keeps only the changes to one file. A journal's part is decoded only if it mentions one of
        `named`, which makes a search for one turn or file quick.
        """
        holding, hidden = mentioning(named) if named else None, HiddenTexts(reading)

        def records(
            space: Space, last_id: str | None
        ) -> Iterator[tuple[str, Space, Record | None]]:
            try:
                # A placeholder with the last id comes first, so that the merge reads this space's
                # records only when it gets that far back.
                last_id = reading.history(space).last_id if last_id is None else last_id
                yield last_id, space, None
                for record in reading.history(space).newest_first(holding):
                    seen = visible_part(reading, space, record) if record.id <= last_id else None
                    if seen and (name is None or any(file.name == name for file in seen.files)):
                        yield seen.id, space, seen
            except UnreadableError as error:
                if name is not None or space == reading.access.own:
                    raise
                logger().warning("Some changes are not listed. %s", error)

        @cache
        def by_key() -> dict[str, Space]:
            return {space.key: space for space in reading.spaces()}

        def is_under_way(id_: str, keys: Collection[str]) -> bool:
            """Return whether a part of the change is missing because it landed during the call."""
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
                change = self._scope.describe(parts, reading.shown)
                # A forget may alter no file, so its summary quotes what it hides.
                effects = (hidden.effect(s, r.retracted, r.unretracted) for s, r in parts.items())
                yield attrs.evolve(change, summary="\n".join(chain.from_iterable(effects)))


# The words of forgotten sentences.

#: A sentence is known by the hash of its place and the hash of its text.
Key = tuple[str, str]
_MAX_QUOTED, _MAX_QUOTED_CHARS = 10, 240


class HiddenSentence(NamedTuple):
    #: The role of its message, or the kind of its file, such as "person" or "log".
    origin: str
    text: str


class HiddenTexts:
    """Looks up sentences by their keys, for the length of one call.

    A search reads all transcripts of a space. The first search therefore collects all that is
    hidden there, so that a listing of many forgets seldom needs a second one.
    """

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._searched: dict[Space, set[str]] = {}
        self._found: dict[Space, dict[Key, HiddenSentence]] = {}

    def of(self, space: Space, keys: Set[Key]) -> dict[Key, HiddenSentence]:
        """Return those of the sentences that are still stored, with the person's own first."""
        reading, searched = self._reading, self._searched.setdefault(space, set())
        known = self._found.setdefault(space, {})
        if (places := {place for place, _ in keys} - searched) and reading.access.reads_all(space):
            places |= reading.retractions(space).places - searched
            for origin, one in _sentences_at(reading, space, places):
                known |= dict.fromkeys(
                    [one.key, one.format_1_key], HiddenSentence(origin, one.text)
                )
            searched |= places
        found = (pair for pair in known.items() if pair[0] in keys)
        return dict(sorted(found, key=lambda pair: pair[1].origin != "person"))

    def effect(self, space: Space, added: Collection[str], removed: Collection[str]) -> list[str]:
        """Return lines that quote what a change of retractions hides, and what it stops hiding."""
        told = []
        for verb, lines in (("Hides", added), ("Stops hiding", removed)):
            rows = [line.split(" ") for line in lines]
            ids = {row[-1] for row in rows if row[0] == "forgotten"}
            keys = {(r[2], r[3]) for r in rows if r[0] == "sentence" and r[3:] and r[1] in ids}
            texts = [one_line(one.text) for one in self.of(space, keys).values()] if keys else []
            told += [f'{verb}: "{one[:_MAX_QUOTED_CHARS]}"' for one in texts[:_MAX_QUOTED]]
            if len(texts) > _MAX_QUOTED:
                told.append(f"{verb} {len(texts) - _MAX_QUOTED:,} more sentences.")
        return told


def _sentences_at(
    reading: Reading, space: Space, places: Set[str]
) -> Iterator[tuple[str, Sentence]]:
    """Yield the sentences at these places, each with its origin. A damaged file is skipped."""
    records = (name for name, kind in reading.kinds(space).items() if kind in RECORD_KINDS)
    for path in chain(transcript_paths(reading, space), map(space.path, records)):
        with suppress(UnreadableError):
            if (kind := reading.kind(path)) == "conversation":
                for _, _, message in messages_in(reading.view.read(path) or b""):
                    if place_of(message) in places:
                        yield from ((message.role, one) for one in sentences_of_message(message))
            elif may_have_place(name := space.name(path), text := reading.text(path), places):
                yield from ((kind, one) for one in sentences_of_file(name, text))
