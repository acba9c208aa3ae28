"""A space's journal: every change to its files, from which any earlier text can be rebuilt.

The rules:

1. The files are the truth, and the journal only explains them. It may be behind, after a hand
   edit, or damaged, and neither stops a file from being read or written.
2. Records are only appended, in the same commit as the files that they describe. The exceptions
   are purge, erasure and retention, which write the whole past anew.
3. A rebuilt text is returned only if it has the hash that was asked for. So damage can cost an
   old version, but can never pass off a wrong text as one.

A record is one line of JSON. For each file it has the hashes ("versions") before and after, and
the changed lines, which replay in both directions. That keeps it small, and lets `rebuild` start
from the newest text and walk backwards, so recent versions are cheap. Once a file's records
outweigh the file, the next one carries its whole text too, so that no replay is long.

A file's "head" is the version that its last record left. A file that differs from its head was
edited by hand (see `hand_edits`). Every write needs the heads, so they are cached in memory with
the journal's length, and a later call reads only what was appended since.

    journal/000001.jsonl   records, oldest first; a segment is left alone once it is full
    journal/heads.json     the heads at the start of the last segment, for a process that has none
    journal/epoch          changes when the past is rewritten, which tells every process, and git,
                           that what they remember of the journal is void

Nothing here writes. `append` and `rewrite` return steps, for a commit under the space's lock.
"""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from .._format.checks import on_new_line, read_json
from .._format.layout import Space
from .._format.records import File, FileRecord, Record, decode_record, to_json
from .._lru import Lru
from .._text.blocks import BULLET, Block, squeezed
from .._text.diffs import replay, split_lines
from .._text.encoding import from_bytes, readable, to_bytes
from .._text.patterns import pattern
from ..storage import Append, Put, Step, View

SEGMENT_BYTES = 256 * 1024
_SEGMENT = pattern(r"(\d{6,12})\.jsonl", re.ASCII)
_TAIL_BYTES = 4096
#: A turn's records are taken to lie in the segment in which it began, or in the next two.
_SEGMENTS_OF_A_TURN = 3
_FEW = 8
_PLAIN_WORD = pattern(r"[A-Za-z0-9]+")
#: An added line in a record's JSON. No text can look like one, as its quotes are escaped.
_ADDED = pattern(rb'[\[,] ?"\+([^"\\]*(?:\\.[^"\\]*)*)')
_SHORT_REPLAY = 32 * 1024
LinePlace = tuple[str, int]  # a file's name and a block's first line


class Head(NamedTuple):
    """A file as the journal last saw it."""

    version: str
    at: str  # ISO 8601
    weight: int  # This is roughly how many bytes must be replayed since its last whole text.


class _Tip(NamedTuple):
    """How far the journal has been read, and the heads at that point."""

    epoch: bytes
    segment: int
    size: int
    tail: bytes  # The segment's last bytes are kept, to notice if it has been replaced.
    last_id: str
    heads: dict[str, Head]


def is_transcript(space: Space, name: str) -> bool:
    """Return whether a name is that of a transcript.

    Messages are not journaled, so a transcript has no head. Only a rewind leaves a record.
    """
    return space.is_memory and name[:14].lower() == "conversations/"


class History:
    """The journal as one view sees it."""

    def __init__(self, view: View, space: Space, cache: Lru, code_page: str | None = None) -> None:
        self.space, self.code_page = space, code_page
        self._view, self._cache = view, cache
        self._numbers: list[int] | None = None
        self._folder = space.data("journal")
        epoch = view.read(f"{self._folder}/epoch") or b""
        known: _Tip | None = cache.get(("history", space))
        state = self._caught_up(known) if known and known.epoch == epoch else None
        self._state = state or self._loaded(epoch)
        if self._state is not known:
            cache.put(("history", space), self._state, _TAIL_BYTES + 250 * len(self.heads))

    @property
    def heads(self) -> Mapping[str, Head]:
        """The files that exist as far as the journal knows."""
        return self._state.heads

    @property
    def last_id(self) -> str:
        return self._state.last_id

    @property
    def epoch(self) -> bytes:
        return self._state.epoch

    def newest_first(self, holding: Callable[[bytes], bool] | None = None) -> Iterator[Record]:
        """Yield the records, starting with the newest.

        `holding` is a quick test of the raw bytes of a segment or a line. What fails it is not
        decoded.
        """
        for number in reversed(self._segments()):
            data = self._view.read(self._path(number)) or b""
            if holding is None or holding(data):
                lines = filter(holding, reversed(data.split(b"\n")))
                yield from filter(None, map(decode_record, lines))

    def oldest_first(self) -> Iterator[Record]:
        for number in self._segments():
            yield from _records(self._view.read(self._path(number)) or b"")

    def of_file(self, name: str) -> Iterator[tuple[Record, FileRecord]]:
        """Yield the records that changed a file, newest first, each with that file's part."""
        for record in self.newest_first(mentioning([name])):
            yield from ((record, file) for file in record.files if file.name == name)

    def of_turns(self, turns: Collection[str]) -> Iterator[Record]:
        """Yield these turns' records. Ids sort by time, so it reads only near their starts."""
        segments, wanted = self._segments(), set[int]()

        @cache
        def first_id(number: int) -> str:
            return (self._view.read(self._path(number), 7, 20) or b"").decode("ascii", "replace")

        for turn in turns:
            at = max(bisect_right(segments, turn[1:], key=first_id) - 1, 0)
            wanted.update(segments[at : at + _SEGMENTS_OF_A_TURN])
        holding = mentioning(turns if len(turns) <= _FEW else ["turn"])
        for number in sorted(wanted):
            lines = filter(holding, (self._view.read(self._path(number)) or b"").split(b"\n"))
            yield from (one for one in map(decode_record, lines) if one and one.turn in turns)

    def file_record(
        self, name: str, old: File | None, new: File | None, by_hand: bool = False
    ) -> FileRecord:
        """Return the record of one file's change, with its whole text if that is due."""
        record, head = FileRecord.between(name, old, new), self.heads.get(name)
        if head and not old and by_hand:
            # The journal is damaged and has lost the old text. An undo must not take this for
            # the file's creation.
            return record._replace(before=head.version, text=new.raw.text if new else None)
        if head and old and new and head.weight > max(2 * len(new.data), _SHORT_REPLAY):
            return record._replace(text=new.raw.text)
        return record

    def append(self, records: Sequence[Record]) -> list[Step]:
        """Return the steps that add these records, starting a new segment if the last is full."""
        state, data = self._state, b"".join(record.encode() for record in records)
        if state.size < SEGMENT_BYTES:
            return [Append(self._path(state.segment), on_new_line(state.tail, data))]
        checkpoint = self._checkpoint(state.segment + 1, state.last_id, state.heads)
        return [Append(self._path(state.segment + 1), data), checkpoint]

    def rewrite(self, records: Iterable[Record]) -> list[Step]:
        """Return the steps that replace the whole past by these records, which are oldest first."""
        heads: dict[str, Head] = {}
        segments = [bytearray()]
        checkpoint = self._checkpoint(1, "", heads)
        for record in records:
            if len(segments[-1]) >= SEGMENT_BYTES:
                segments.append(bytearray())
                checkpoint = self._checkpoint(len(segments), self.last_id, heads)
            segments[-1] += record.encode()
            self._apply(heads, record)
        files: dict[str, bytes | None] = {self._path(old): None for old in self._segments()}
        files |= {self._path(new): bytes(data) for new, data in enumerate(segments, 1)}
        files[f"{self._folder}/epoch"] = os.urandom(8).hex().encode()
        puts = [Put(path, data, self._view.read(path)) for path, data in files.items()]
        return [put for put in (*puts, checkpoint) if put.data != put.old]

    def _path(self, segment: int) -> str:
        return f"{self._folder}/{segment:06}.jsonl"

    def _segments(self) -> list[int]:
        if self._numbers is None:
            found = map(_SEGMENT.fullmatch, self._view.children(self._folder))
            self._numbers = sorted(int(match[1]) for match in found if match)
        return self._numbers

    def _checkpoint(self, segment: int, last_id: str, heads: Mapping[str, Head]) -> Put:
        path = f"{self._folder}/heads.json"
        data = to_json({"segment": segment, "last_id": last_id, "heads": heads})
        return Put(path, data, self._view.read(path))

    def _loaded(self, epoch: bytes) -> _Tip:
        """Replay from the checkpoint, or from the start if that is missing or damaged."""
        segments, start = self._segments(), _Tip(epoch, 1, 0, b"", "", {})

        def decode(stored: Any) -> tuple[_Tip, int]:
            heads = {
                name: Head(str(version), str(at), int(weight))
                for name, (version, at, weight) in stored["heads"].items()
            }
            last_id = f"{int(stored['last_id'], 16):020x}"[:20] if stored["last_id"] else ""
            return start._replace(last_id=last_id, heads=heads), segments.index(stored["segment"])

        checkpoint = self._view.read(f"{self._folder}/heads.json")
        state, first = read_json(checkpoint, decode) or (start, 0)
        for number in segments[first:]:
            state = self._extended(state, self._view.read(self._path(number)) or b"", number)
        return state

    def _caught_up(self, state: _Tip) -> _Tip | None:
        """Return the state with what was appended since, or None if the past was replaced."""
        data = self._view.read(self._path(state.segment), state.size - len(state.tail)) or b""
        if not state.size or not data.startswith(state.tail):
            return None
        if len(data) > len(state.tail):
            state = self._extended(state, data[len(state.tail) :], state.segment)
        while state.size >= SEGMENT_BYTES:
            if not (data := self._view.read(self._path(state.segment + 1)) or b""):
                break
            state = self._extended(state, data, state.segment + 1)
        return state

    def _extended(self, state: _Tip, data: bytes, segment: int) -> _Tip:
        heads, last_id = dict(state.heads), state.last_id
        for record in _records(data):
            self._apply(heads, record)
            last_id = max(last_id, record.id)
        size, tail = (state.size, state.tail) if segment == state.segment else (0, b"")
        tail = (tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return _Tip(state.epoch, segment, size + len(data), tail, last_id, heads)

    def _apply(self, heads: dict[str, Head], record: Record) -> None:
        at = record.at.isoformat()
        for file in record.files:
            old = heads.pop(file.name, None)
            if file.after is not None and not is_transcript(self.space, file.name):
                weight = 0 if file.stands_alone or not old else old.weight + file.weight
                # Old notes that join a file do not make the rest of it older.
                changed = max(file.written, old.at if old else "") if file.written else at
                heads[file.name] = Head(file.after, changed, weight)


def mentioning(values: Collection[str]) -> Callable[[bytes], bool]:
    """Return a test for `newest_first` that passes bytes with any of these names or ids."""
    needles = [to_json(value) for value in values]
    return lambda data: any(needle in data for needle in needles)


def _records(data: bytes) -> Iterator[Record]:
    return filter(None, map(decode_record, filter(None, data.split(b"\n"))))


def replayed(
    start: File | None, record: FileRecord, code_page: str | None = None, *, backwards: bool = False
) -> File | None:
    """Return the file after a record, given the file before it, or the other way round.

    The result is None if there was no file on that side, or if the record does not fit `start`.
    """
    if record.text is not None and not backwards:
        text = _ReplayedText.after(record)
    else:
        text = _ReplayedText.of(start)
        text.replay(record, backwards=backwards)
    version = record.before if backwards else record.after
    return text.verified(version, code_page) if version else None


def rebuild(history: History, name: str, version: str, newest: File | None) -> File | None:
    """Return the file at a version, or None if the journal no longer leads to that version.

    It replays the records backwards, from `newest` or from any whole text on the way. Where a
    damaged line breaks that chain, it comes forward from an older whole text instead. Only the
    final text is hashed, to prove that it is the right one.
    """
    text, at = _ReplayedText.of(newest), newest.version if newest else None
    # The record that made the version and those before it, if going back has not reached it.
    forward: list[FileRecord] = []
    for _, file in history.of_file(name):
        if forward and forward[-1].before != file.after:
            forward = []
        if forward or (file.after or "").startswith(version):
            forward.append(file)
        if file.stands_alone:
            text, at = _ReplayedText.after(file), file.after
        if at != file.after:
            continue
        if forward:
            for later in reversed(forward[:-1]):
                text.replay(later)
            if found := text.verified(version, history.code_page):
                return found
            text, at, forward = _ReplayedText.of(None), "", []
            continue
        text.replay(file, backwards=True)
        at = file.before
        is_wanted = at and at.startswith(version)
        if is_wanted and (found := text.verified(version, history.code_page)):
            return found
    return None


class _ReplayedText:
    """A file's lines while records are replayed on them, and the encoding of those lines."""

    def __init__(self, text: str, encoding: str) -> None:
        self._lines, self._encoding = split_lines(text), encoding

    @classmethod
    def of(cls, file: File | None) -> _ReplayedText:
        return cls(file.raw.text, file.raw.encoding) if file else cls("", "utf-8")

    @classmethod
    def after(cls, record: FileRecord) -> _ReplayedText:
        """Return the text after a record that has it whole, or that created the file."""
        text = cls(record.text or "", record.encodings[1])
        if record.before is None and record.text is None:
            text.replay(record)
        return text

    def replay(self, record: FileRecord, *, backwards: bool = False) -> None:
        start, end = reversed(record.encodings) if backwards else record.encodings
        # If the setting `encoding` has changed, the record's lines were read in another way.
        if start != self._encoding and (raw := from_bytes(self._bytes() or b"", start)):
            self._lines = split_lines(raw.text)
        replay(self._lines, record.hunks, backwards=backwards)
        self._encoding = end

    def verified(self, version: str, code_page: str | None) -> File | None:
        file = None if (data := self._bytes()) is None else File.of(data, code_page)
        return file if file and file.version.startswith(version) else None

    def _bytes(self) -> bytes | None:
        try:
            return to_bytes("".join(self._lines), self._encoding)
        except (LookupError, ValueError):  # The record is damaged.
            return None


def blame(
    history: History,
    blocks: Mapping[str, Sequence[Block]],
    counts: Callable[[Record], bool] | None = None,
) -> dict[LinePlace, Record]:
    """Return the record that wrote each block. A move or an undo does not count as writing.

    It goes back through the journal until it has found the record that added each block's lines. If
    that record also removed the same line from another file, the note was only moved, and the
    search goes on in that file. For blocks of an earlier version, `counts` picks the records to
    look at.
    """
    wanted: dict[str, dict[str, list[LinePlace]]] = {}
    for name, inside in blocks.items():
        for block in inside:
            for line in _lines_of(block.source):
                wanted.setdefault(name, {}).setdefault(line, []).append((name, block.start))
    found: dict[LinePlace, Record] = {}
    restored: dict[LinePlace, Record] = {}
    total = sum(map(len, blocks.values()))
    lines = [line for inside in wanted.values() for line in inside]
    words = list(map(_plain_word, lines)) if len(lines) <= _FEW else []

    def may_matter(data: bytes) -> bool:
        # Most records that have a word have it in a line that only stands next to their change.
        needles = [word.encode() for word in words if word.encode() in data]
        if (words and not needles) or not mentioning(wanted)(data):
            return False
        is_segment = b"\n" in data
        return (
            is_segment or not words or any(one in b"".join(_ADDED.findall(data)) for one in needles)
        )

    for record in filter(counts, history.newest_first(may_matter if len(wanted) <= _FEW else None)):
        files = [file for file in record.files if file.name in wanted]
        older = [file for file in record.files if file.before] if files else []
        removed = {line: file.name for file in older for line in _lines(file, "-", words)}
        for file in files:
            for line in _lines(file, "+", words) & wanted.get(file.name, {}).keys():
                if record.undoes and line not in removed:
                    restored |= dict.fromkeys(wanted[file.name][line], record)
                    continue
                places = wanted[file.name].pop(line)
                if line in removed:
                    wanted.setdefault(removed[line], {}).setdefault(line, []).extend(places)
                else:
                    dated = record._replace(at=record.written(file, line))
                    found |= {place: dated for place in places if place not in found}
        if len(found) == total:
            break
    return restored | found


def _plain_word(line: str) -> str:
    """Return a line's longest word of ASCII letters and digits, which JSON does not escape."""
    return max(_PLAIN_WORD.findall(line), key=len, default="")


def _lines_of(source: str) -> Iterator[str]:
    return filter(None, map(_words, source.split("\n")))


def _lines(file: FileRecord, mark: str, words: Collection[str] = ()) -> set[str]:
    """Return the lines with this mark. If `words` are given, a line must have one of them."""
    lines = [line for hunk in file.hunks for line in hunk.lines if line[0] == mark]
    if words:
        lines = [line for line in lines if any(word in line for word in words)]
    return {_words(line[1:]) for line in lines}


def _words(line: str) -> str:
    line = squeezed(readable(line))
    bullet = BULLET.match(line)
    return line[bullet.end() :] if bullet else line
