"""From a row of the index to a hit. All that is shown is read from the file, here."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from .._core.blame import blame
from .._core.layout import Space
from .._core.reading import Reading
from .._core.transcripts import Message, decode_message
from .._errors import UnreadableError
from .._memory.conversations import conversation_id
from .._text import expiry
from .._text.blocks import Block, key_of, parse, without_bullet
from .excerpts import ending, excerpt
from .hits import Hit
from .ranking import Candidate
from .syncing import file_time
from .terms import Trait, terms_of
from .units import Unit, description, digest_of, wording

_BEFORE_BYTES = 240
_SHORT_REPLY_TERMS = 8
_BULK = 50
_LOG_TIME = re.compile(r"([01]\d|2[0-3]):([0-5]\d)\s")


class Stale(Exception):
    """The file no longer has what the index says."""


class Place(NamedTuple):
    space: Space
    name: str
    kind: str
    unit: Unit

    @property
    def path(self) -> str:
        return self.space.path(self.name)


class Shower:
    def __init__(self, reading: Reading, worth: Mapping[str, float]) -> None:
        """`worth` has the terms that an excerpt should show."""
        self._reading, self._worth = reading, worth
        self._blocks: dict[str, dict[int, Block]] = {}
        self._labelled: dict[str, frozenset[str]] = {}

    def source(self, place: Place) -> Message | Block:
        reading, unit = self._reading, place.unit
        found: Message | Block | None
        try:
            if place.kind == "message":
                line = reading.view.read(place.path, unit.start, unit.end - unit.start)
                found = decode_message(line or b"")
            else:
                if place.path not in self._blocks:
                    blocks = parse(reading.text(place.path))
                    self._blocks[place.path] = {block.start: block for block in blocks}
                found = self._blocks[place.path].get(unit.start)
        except (UnreadableError, TypeError, ValueError, OverflowError) as error:
            raise Stale from error  # junk for offsets is no different
        if found is None or digest_of(wording(found, place.name)) != unit.digest:
            raise Stale
        return found

    def message(self, place: Place, previous: Unit | None, score: float, limit: int) -> Hit:
        """`previous` is the message before, if it should be shown."""
        reading, message = self._reading, self.source(place)
        assert isinstance(message, Message)
        outside = message.outside or reading.is_outside_name(place.path)
        before = None
        if previous and limit >= 2 * _BEFORE_BYTES:
            earlier = self.source(place._replace(unit=previous))
            assert isinstance(earlier, Message)
            if earlier.text.strip() and not (earlier.outside and reading.withholds):
                before, outside = ending(earlier.text, _BEFORE_BYTES), outside or earlier.outside
        return Hit(
            text=excerpt(message.text, self._worth, limit - len((before or "").encode()))[0],
            path=reading.shown(place.path),
            kind=place.kind,
            message_id=message.id,
            conversation=conversation_id(reading, place.path),
            speaker=message.speaker,
            role=message.role,
            at=message.at,
            score=score,
            outside=outside,
            before=before,
            keys=(key_of(message.text),),
        )

    def note(self, place: Place, score: float, limit: int) -> Hit | None:
        """None if what matched has expired. The hit has no time yet: see `time_of`."""
        reading, block = self._reading, self.source(place)
        assert isinstance(block, Block)
        if (live := expiry.unexpired(block, reading.now.date())) is None:
            return None
        text = description(block) if block.kind == "frontmatter" else block.text
        if live != block.source:
            had, text = self._worth.keys() & terms_of(text), without_bullet(live)
            if had and had.isdisjoint(terms_of(text)):
                return None
        text, lines_before = excerpt(text, self._worth, limit)
        return Hit(
            text=text,
            path=reading.shown(place.path),
            kind=place.kind,
            line=block.start + 1 + lines_before,
            headings=tuple(heading[:200] for heading in block.headings),
            conversation=conversation_id(reading, place.path) if place.kind == "digest" else None,
            score=score,
            outside=self._is_outside(place.path, block),
            keys=(block.key,),
        )

    def time_of(self, place: Place) -> datetime | None:
        """When a note was written: by its log, else by the journal, else by its file."""
        reading, (space, name, kind, unit) = self._reading, place
        block, file = self._blocks[place.path][unit.start], reading.existing(place.path)
        changed = file_time(reading, space, name, kind, file.version)
        if kind == "log":
            hour, minute = map(int, at.groups()) if (at := _LOG_TIME.match(block.text)) else (0, 0)
            return changed and changed.replace(hour=hour, minute=minute)
        history = reading.history(space)
        if not (head := history.heads.get(name)):
            return changed
        if not head.weight and sum(one.at == head.at for one in history.heads.values()) > _BULK:
            return changed  # made with many others, as by an import: that record is slow to read
        key = ("note times", place.path, file.version, head, history.epoch)
        times: dict[int, datetime] | None = reading.store.cache.get(key)
        if times is None:
            notes = [one for one in self._blocks[place.path].values() if one.kind == "note"]
            times = {line: record.at for (_, line), record in blame(history, {name: notes}).items()}
            reading.store.cache.put(key, times, 100 * len(times))
        written = times.get(block.start)
        return written.astimezone(reading.now.tzinfo) if written else changed

    def _is_outside(self, path: str, block: Block) -> bool:
        if path not in self._labelled:
            self._labelled[path] = self._reading.outside_keys(path)
        shown = (block.key, *map(key_of, block.headings)) if self._labelled[path] else ()
        return not self._labelled[path].isdisjoint(shown) or self._reading.is_outside_name(path)


def may_lean_on_previous(found: Candidate) -> bool:
    return found.unit.length <= _SHORT_REPLY_TERMS or len(found.own) < len(found.near)


def leans_on(found: Candidate, previous: Unit) -> bool:
    """Whether such a message makes little sense without the one before it."""
    return bool(previous.traits & Trait.QUESTION or (found.near and not found.own))
