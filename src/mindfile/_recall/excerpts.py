"""From a row of the index to a hit. All that is shown is read from the file, here."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import attrs

from .._core.disclosure import Quote
from .._core.history import written_at
from .._core.reading import Reading
from .._core.state import conversation_id
from .._errors import UnreadableError
from .._format.layout import Space
from .._format.transcripts import Message, decode_message
from .._language.words import terms_of
from .._text.blocks import Block, is_lead_in, key_of, lead_ins, parse, without_bullet
from .._text.patterns import pattern
from .boilerplate import unwrapped
from .hits import Hit
from .index import Unit, description, digest_of, is_separate, wording
from .indexer import MESSAGE, file_time
from .ranking import Candidate
from .terms import Trait
from .trimming import ending, excerpt, size

_BEFORE_BYTES = 240
_SHORT_REPLY_TERMS = 8
_LOG_TIME = pattern(r"([01]\d|2[0-3]):([0-5]\d)\s")
#: The first line of a table, or of an item with a list under it.
_HEAD_LINE = pattern(r"(.{1,200})\n\s*(?:[-*+] |\d+[.)] |\|? ?:?--)")


class Stale(Exception):
    """The file no longer has what the index says."""


class UnitPlace(NamedTuple):
    space: Space
    name: str
    kind: str
    unit: Unit

    @property
    def path(self) -> str:
        return self.space.path(self.name)


class Outline(NamedTuple):
    """A Markdown file's blocks. The two mappings are by a block's first line."""

    blocks: Sequence[Block]
    places: dict[int, int]
    lead_ins: dict[int, Block]


class UnitReader:
    """Reads units from their files. Raises Stale for one that is not there any more."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._outlines: dict[str, Outline] = {}

    def outline(self, path: str) -> Outline:
        if path not in self._outlines:
            blocks = parse(self._reading.disclose.searchable(path))
            places = {block.start: at for at, block in enumerate(blocks)}
            self._outlines[path] = Outline(blocks, places, lead_ins(blocks))
        return self._outlines[path]

    def source(self, place: UnitPlace) -> Message | Block:
        """As it is stored, and so not yet fit to be shown."""
        unit = place.unit
        found: Message | Block | None
        try:
            if place.kind == MESSAGE:
                line = self._reading.view.read(place.path, unit.start, unit.end - unit.start)
                found = decode_message(line or b"")
            else:
                blocks, places, _ = self.outline(place.path)
                found = blocks[places[unit.start]] if unit.start in places else None
        except (UnreadableError, TypeError, ValueError, OverflowError) as error:
            raise Stale from error  # junk for offsets is no different
        if found is None or digest_of(wording(found, place.name)) != unit.digest:
            raise Stale
        return found

    def message(self, place: UnitPlace) -> tuple[Message, Quote]:
        message = self.source(place)
        assert isinstance(message, Message)
        return message, self._reading.disclose.message(place.path, message)

    def block(self, place: UnitPlace) -> tuple[Block, Quote]:
        block = self.source(place)
        assert isinstance(block, Block)
        return block, self._reading.disclose.block(place.path, block)


class HitBuilder:
    """A hit starts as one whole note or message, and is then trimmed or widened to its room."""

    def __init__(
        self, reading: Reading, worth: Mapping[str, float], boilerplate: frozenset[str]
    ) -> None:
        """`worth` has the terms that an excerpt should show."""
        self._reading, self._worth, self._boilerplate = reading, worth, boilerplate
        self._reader = UnitReader(reading)

    def from_message(self, place: UnitPlace, previous: Unit | None, score: float) -> Hit | None:
        """`previous` is the message before, if it should be shown. None if the match is gone."""
        message, quote = self._reader.message(place)
        if not self._still_matches(message.text, quote.text):
            return None
        hit = Hit(
            text=unwrapped(quote.text, self._boilerplate),
            path=quote.path,
            kind=place.kind,
            message_id=message.id,
            conversation=conversation_id(self._reading, place.path),
            speaker=message.speaker,
            role=message.role,
            at=message.at,
            score=score,
            outside=quote.outside,
            keys=(key_of(message.text),),
            offset=place.unit.start,
        )
        if previous is None:
            return hit
        earlier = self._reader.message(place._replace(unit=previous))[1]
        return self._after(hit, unwrapped(earlier.text, self._boilerplate), earlier.outside)

    def from_note(self, place: UnitPlace, score: float) -> Hit | None:
        """None if what matched no longer holds. The hit has no time yet: see `time_of`."""
        reading, (block, quote) = self._reading, self._reader.block(place)
        text = description(block) if block.kind == "frontmatter" else block.text
        if quote.text != block.source:
            whole, text = text, without_bullet(quote.text)
            if not self._still_matches(whole, text):
                return None
        hit = Hit(
            text=text,
            path=quote.path,
            kind=place.kind,
            line=block.start + 1,
            headings=tuple(heading[:200] for heading in quote.headings),
            conversation=conversation_id(reading, place.path) if place.kind == "digest" else None,
            score=score,
            outside=quote.outside,
            keys=(block.key,),
        )
        lead_in = self._reader.outline(place.path).lead_ins.get(block.start, block)
        if lead_in is block:
            return hit
        lead = reading.disclose.block(place.path, lead_in)
        return self._after(hit, lead.text.strip(), lead.outside)

    def key_of(self, place: UnitPlace) -> str:
        """That of a note, at far less cost than its hit."""
        block = self._reader.source(place)
        assert isinstance(block, Block)
        return block.key

    def trimmed(self, hit: Hit, limit: int) -> Hit:
        """The hit in at most `limit` bytes, with what stands before it."""
        if size(hit.text) + size(hit.before) <= limit:
            return hit
        before = hit.before and ending(hit.before, max(limit - size(hit.text), limit // 2))
        text, lines_before = excerpt(hit.text, self._worth, limit - size(before))
        head = _HEAD_LINE.match(hit.text) if hit.line and lines_before and not before else None
        if head and 2 * size(head[1]) < limit:  # a row means little without its columns' names
            before = head[1]
            text, lines_before = excerpt(hit.text, self._worth, limit - size(before))
        line = hit.line and hit.line + lines_before
        return attrs.evolve(hit, text=text, before=before, line=line)

    def widened(
        self, place: UnitPlace, hit: Hit, limit: int, is_given: Callable[[str], bool]
    ) -> Hit:
        """A note with as many of those around it in its section as fit in `limit` bytes."""
        blocks, places, leads = self._reader.outline(place.path)
        at = places[place.unit.start]
        block, lead_in = blocks[at], leads.get(place.unit.start)
        own = self._reading.disclose.block(place.path, block)
        if block.kind != "note" or is_separate(block, place.kind, lead_in):
            return hit

        def neighbours(step: int) -> Iterator[tuple[Block, str]]:
            """A passage has no gaps, other than for what no longer holds."""
            for index in range(at + step, len(blocks) if step > 0 else -1, step):
                other, its_lead_in = blocks[index], leads.get(blocks[index].start)
                if other.kind != "note" or is_separate(other, place.kind, its_lead_in):
                    return
                if step < 0 and its_lead_in is not lead_in:
                    return  # the end of a list would be shown without what introduces it
                quote = self._reading.disclose.block(place.path, other)
                if quote.outside != own.outside or is_given(other.key):
                    return
                if not self._reading.disclose.may_have(quote.outside):
                    return
                if quote.text.strip():
                    yield other, quote.text
                elif its_lead_in is other:
                    return

        passage = [(block, own.text)]
        room = limit - size(own.text) - size(hit.before)
        sides = [neighbours(1), neighbours(-1)]
        while sides:  # they take turns, and what follows a note comes first
            side = sides.pop(0)
            if (found := next(side, None)) and (room_left := room - size(found[1]) - 1) >= 0:
                passage.append(found)
                sides.append(side)
                room = room_left
        passage.sort(key=lambda it: it[0].start)
        while passage[-1][0] is not block and is_lead_in(passage[-1][0]):
            passage.pop()
        if len(passage) == 1:
            return hit
        return attrs.evolve(
            hit,
            text=_joined(passage),
            line=passage[0][0].start + 1,
            before=None if passage[0][0] is lead_in else hit.before,
            keys=(*hit._keys, *(other.key for other, _ in passage if other is not block)),
        )

    def time_of(self, place: UnitPlace) -> datetime | None:
        """When a note was written: by its log, else by the journal, else by its file."""
        reading, (space, name, kind, unit) = self._reading, place
        blocks, places, _ = self._reader.outline(place.path)
        block, file = blocks[places[unit.start]], reading.stored(place.path)
        assert file
        changed = file_time(reading, space, name, kind, file.version)
        if kind == "log":
            hour, minute = map(int, at.groups()) if (at := _LOG_TIME.match(block.text)) else (0, 0)
            return changed and changed.replace(hour=hour, minute=minute)
        history, written = reading.history(space), None
        if name in history.heads and block.kind == "note":
            written = written_at(history, name, blocks, block, reading.store.cache)
        return written.astimezone(reading.now.tzinfo) if written else changed

    def _after(self, hit: Hit, before: str, outside: bool) -> Hit:
        if not before.strip() or not self._reading.disclose.may_have(outside):
            return hit
        before = ending(before, _BEFORE_BYTES)
        return attrs.evolve(hit, before=before, outside=hit.outside or outside)

    def _still_matches(self, whole: str, left: str) -> bool:
        """Whether what is left of a text, without its hidden parts, is still worth showing."""
        if left == whole:
            return True
        had = self._worth.keys() & terms_of(whole)
        return bool(left) and not (had and had.isdisjoint(terms_of(left)))


def _joined(passage: Sequence[tuple[Block, str]]) -> str:
    """The blocks' Markdown, with a blank line where the file has one."""
    lines, end = [], passage[0][0].start
    for block, text in passage:
        if block.start > end:
            lines.append("")
        lines.append(text.rstrip("\n"))
        end = block.end
    return "\n".join(lines)


def may_lean_on_previous(found: Candidate) -> bool:
    return found.unit.length <= _SHORT_REPLY_TERMS or len(found.own) < len(found.near)


def leans_on(found: Candidate, previous: Unit) -> bool:
    """Whether such a message makes little sense without the one before it."""
    return bool(previous.traits & Trait.QUESTION or (found.near and not found.own))
