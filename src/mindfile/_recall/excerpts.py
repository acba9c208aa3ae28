"""Excerpts: the hits that a search returns, and how they are read, cut to fit, and shown.

`Hit` and `Hits` are the results, and `rendered` is a hit as a model sees it. `HitBuilder` reads a
hit from its file. It cuts a long one down to the part that matches, and widens a short note with
the notes around it. `surroundings` reads what comes before and after a hit, for the `recall` tool.

All the text that recall shows is read here, and passes through `Disclosure`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from itertools import chain, groupby, zip_longest
from typing import NamedTuple, overload

import attrs

from .._core.disclosure import Quote
from .._core.reading import Reading
from .._core.remarks import without_outdated
from .._core.state import conversation_id
from .._errors import NotFoundError
from .._format.layout import checked_path, locate
from .._format.transcripts import Message, around, messages_in
from .._language.words import terms_of
from .._text.blocks import Block, is_lead_in, key_of, lead_ins, parse, without_bullet
from .._text.patterns import pattern
from .._text.quoting import one_line, quoted
from .indexer import log_time
from .indexes import parts
from .interpretation import Interpretation, unwrapped
from .request import KINDS
from .units import MESSAGE, Unit, UnitPlace, UnitReader, day_term, day_terms, is_separate, words_of

#: A value in a label can neither end its quotation marks nor open a tag.
_ESCAPES = {ord("<"): "&lt;", ord('"'): "&quot;", 0xFF1C: "&lt;"}
_PLAIN = pattern(r"[\w./:#-]+")
_MAX_SPEAKER_CHARS, _MAX_SECTION_CHARS = 80, 120


@attrs.frozen(kw_only=True)
class Hit:
    """An excerpt of a message, a note, or a passage of several notes."""

    text: str
    path: str
    #: "message", or the kind of the file, such as "topic", "log" or "briefing".
    kind: str
    #: Counted from 1.
    line: int | None = None
    headings: tuple[str, ...] = ()
    message_id: str | None = None
    conversation: str | None = None
    speaker: str | None = None
    role: str | None = None
    at: datetime | None = None
    score: float = 0.0
    outside: bool = False
    #: What it makes little sense without: the message before, or the line that introduces a list.
    before: str | None = None
    #: How often it was found, at least, where repeats are folded. The latest is the one shown.
    times: int = 1
    #: Why it was chosen, in words for a person.
    why: str = attrs.field(default="", eq=False)
    #: The `key_of` of each note or message in it, by which a context avoids repeats.
    _keys: tuple[str, ...] = attrs.field(default=(), repr=False, eq=False)
    #: For a message, the byte of its transcript at which it starts.
    _offset: int = attrs.field(default=0, repr=False, eq=False)


@attrs.frozen
class Hits(Sequence[Hit]):
    """Hits, best first, and what the search did not cover."""

    _hits: tuple[Hit, ...] = ()
    #: How many files were searched.
    covered: int = 0
    #: Each file that could not be read, with the reason.
    skipped: dict[str, str] = attrs.field(factory=dict)
    #: How many hits the setting `withhold_outside` left out.
    withheld: int = 0
    #: Before a turn, how many good hits did not fit `recall_bytes`.
    cut: int = 0
    #: What went wrong without stopping the search.
    notices: tuple[str, ...] = ()
    #: If there are no hits, why not, in words for a person.
    why: str = attrs.field(default="", kw_only=True, eq=False)
    #: Before a turn: whether the search itself broke down. `notices` then says how.
    _failed: bool = attrs.field(default=False, repr=False)
    #: Before a turn: the notes that name one of the next few days, and how many more there are.
    _due: tuple[Hit, ...] = attrs.field(default=(), repr=False)
    _more_due: int = attrs.field(default=0, repr=False)
    #: How many notes and messages have no vector yet. `notices` then ends with a line that says so.
    _not_embedded: int = attrs.field(default=0, repr=False)

    @property
    def _failures(self) -> tuple[str, ...]:
        return self.notices[:-1] if self._not_embedded else self.notices

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Hit]: ...
    def __getitem__(self, index: int | slice) -> Hit | Sequence[Hit]:
        return self._hits[index]

    def __len__(self) -> int:
        return len(self._hits)


def reference(hit: Hit) -> str:
    """Return how the model names a hit, to read around it."""
    if hit.kind == "message":
        return f"{hit.path}#{hit.message_id}" if hit.message_id else hit.path
    return f"{hit.path}:{hit.line}"


def rendered(hit: Hit, *, with_ref: bool) -> str:
    """Return a hit as a model is shown it: a label on a line of its own, and then the quoted text.

        [2030-01-03 "Sam"]
        >> What breed is your dog?
        > A whippet

    Every line of stored text starts with ">", so none can pass for a label. In the label, all that
    comes from a file stands between quotation marks. The other words are our own.
    """
    label = [hit.at.date().isoformat()] if hit.at else []
    if hit.kind == "message":
        label += [] if hit.role == "person" and hit.speaker else [str(hit.role)]
        label += [_value(hit.speaker[:_MAX_SPEAKER_CHARS])] if hit.speaker else []
    else:
        label.append(f"source={_value(hit.path)}")
    if hit.headings:
        label.append(f"section={_value(' > '.join(hit.headings)[-_MAX_SECTION_CHARS:])}")
    if hit.outside:
        label.append('outside="true"')
    if hit.times > 1:
        label.append(f'times="{hit.times}"')
    if with_ref:
        label.append(f"ref={_value(reference(hit))}")
    before = [f">{line}" for line in quoted(hit.before).splitlines(True)] if hit.before else []
    return f"[{' '.join(label)}]\n{''.join(before)}{quoted(hit.text)}"


def _value(text: str) -> str:
    return f'"{text if _PLAIN.fullmatch(text) else one_line(text).translate(_ESCAPES)}"'


MIN_EXCERPT_BYTES = 60
_BEFORE_BYTES = 240
#: When reading around a hit: the bytes for the hit itself, and for all that is on each side of it.
_OWN_BYTES, _SIDE_BYTES = 12_000, 3000
_SIDE_MESSAGES = 6
#: How much of a transcript is decoded on each side. A line may be blank or damaged.
_SIDE_LINES = 200
_CUT = "…"
#: A text is cut only between these pieces. Each is a sentence or a line, or else some words of a
#: very long one, or some letters if it has no spaces.
_PIECE = r"(?s).{1,%d}?(?:[.!?؟।]\s+|[。！？\n]\s*|\Z)|.{1,%d}\s|.{1,%d}"
#: The first line of a table, or of an item with a list under it.
_HEAD_LINE = pattern(r"(.{1,200})\n\s*(?:[-*+] |\d+[.)] |\|? ?:?--)")
_REFERENCE = pattern(r"(?s)(?P<transcript>.+?\.jsonl)#(?P<id>.+)|(?P<file>.+):(?P<line>\d{1,9})")


class HitBuilder:
    """A hit starts as one whole note or message, and is then trimmed or widened to its room."""

    def __init__(self, reading: Reading, asked: Interpretation) -> None:
        self._reading, self._boilerplate = reading, asked.boilerplate
        self._disclose, self.reader = reading.disclose, UnitReader(reading)
        #: The terms that an excerpt should show, with what each is worth.
        self.worth = {term.text: term.share * asked.in_notes[term.main] for term in asked.terms}
        self._days = [(day_term(first), day_term(last)) for first, last in asked.query.days]
        self._conversation_of = cache(partial(conversation_id, reading))

    def from_message(
        self, place: UnitPlace, message: Message, previous: Unit | None, score: float, why: str
    ) -> Hit | None:
        """Return None if what matched is hidden. `previous` is the message to show before it."""
        path = self.reader.file(place).path
        quote = self._disclose.message(path, message)
        if not self._still_matches(place.unit, message.text, quote.text, message.at):
            return None
        if self._boilerplate:
            quote = quote._replace(text=unwrapped(quote.text, self._boilerplate))
        hit = _message_hit(
            message, quote, self._conversation_of(path), place.unit.start, score, why
        )
        if previous is None:
            return hit
        earlier = self.reader.message(UnitPlace(place.part, place.name, previous))[1]
        return self._after(hit, unwrapped(earlier.text, self._boilerplate), earlier.outside)

    def from_note(self, place: UnitPlace, block: Block, score: float, why: str) -> Hit | None:
        """Return None if what matched has expired or is hidden."""
        path, kind, _, leads = self.reader.file(place)
        quote, text, at = self._disclose.block(path, block), words_of(block), None
        if kind == "log":
            at = log_time(place.name, text, self._reading)
        elif place.unit.at is not None:
            with suppress(ValueError, OverflowError, OSError):  # The index may be damaged.
                at = datetime.fromtimestamp(place.unit.at, self._reading.now.tzinfo)
        if quote.text != block.source:
            whole, text = text, without_bullet(quote.text)
            if not self._still_matches(place.unit, whole, text, at):
                return None
        hit = Hit(
            text=text,
            path=quote.path,
            kind=kind,
            line=block.start + 1,
            headings=tuple([heading[:200] for heading in quote.headings]),
            conversation=self._conversation_of(path) if kind == "digest" else None,
            at=at,
            score=score,
            outside=quote.outside,
            why=why,
            keys=(block.key,),
        )
        if (lead_in := leads.get(block.start, block)) is block:
            return hit
        lead = self._disclose.block(path, lead_in)
        return self._after(hit, lead.text.strip(), lead.outside)

    def trimmed(self, hit: Hit, unit: Unit, limit: int) -> Hit:
        """Return the hit with at most `limit` bytes of text, including what stands before it."""
        if size(hit.text) + size(hit.before) <= limit:
            return hit
        worth, terms = self._sought(unit, hit.at)
        before = hit.before and ending(hit.before, max(limit - size(hit.text), limit // 2))
        text, lines_before = excerpt(hit.text, worth, limit - size(before), terms)
        head = _HEAD_LINE.match(hit.text) if hit.line and lines_before and not before else None
        if head and 2 * size(head[1]) < limit:  # A row means little without its columns' names.
            before = head[1]
            text, lines_before = excerpt(hit.text, worth, limit - size(before), terms)
        line = hit.line and hit.line + lines_before
        return attrs.evolve(hit, text=text, before=before, line=line)

    def widened(
        self, place: UnitPlace, hit: Hit, limit: int, is_given: Callable[[str], bool]
    ) -> Hit:
        """Return a note with as many of those around it in its section as fit in `limit` bytes."""
        path, kind, blocks, leads = file = self.reader.file(place)
        at = file.number_of(place.unit)
        block, lead_in = blocks[at], leads.get(place.unit.start)
        if block.kind != "note" or is_separate(block, kind, lead_in):
            return hit
        own = self._disclose.block(path, block)
        room = limit - size(own.text) - size(hit.before)

        def neighbours(step: int) -> Iterator[tuple[Block, str]]:
            """Yield the notes on one side, nearest first, up to one that cannot be included."""
            nonlocal room
            for index in range(at + step, len(blocks) if step > 0 else -1, step):
                other, its_lead_in = blocks[index], leads.get(blocks[index].start)
                if other.kind != "note" or is_separate(other, kind, its_lead_in):
                    return
                if step < 0 and its_lead_in is not lead_in:
                    return  # The end of a list would be shown without what introduces it.
                quote = self._disclose.block(path, other)
                if quote.outside != own.outside or is_given(other.key):
                    return
                if not self._disclose.may_have(quote.outside):
                    return
                if quote.text.strip():
                    if size(quote.text) >= room:
                        return
                    room -= size(quote.text) + 1
                    yield other, quote.text
                elif its_lead_in is other:
                    return

        # The sides take turns, and what follows a note comes first.
        by_turns = chain.from_iterable(zip_longest(neighbours(1), neighbours(-1)))
        passage = [(block, own.text), *filter(None, by_turns)]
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

    def _after(self, hit: Hit, before: str, outside: bool) -> Hit:
        """Return the hit with the end of the text that leads up to it, if that may be shown."""
        if not before.strip() or not self._disclose.may_have(outside):
            return hit
        before = ending(before, _BEFORE_BYTES)
        return attrs.evolve(hit, before=before, outside=hit.outside or outside)

    def _sought(
        self, unit: Unit, written: datetime | None
    ) -> tuple[Mapping[str, float], Callable[[str], list[str]]]:
        """Return the terms that were looked for in a unit, and a function that finds them.

        The days that the query names count too, so that the right row of a timetable is shown.
        """
        days = [day for day in unit.implied.split() if any(a <= day <= b for a, b in self._days)]
        if not days:
            return self.worth, terms_of
        worth = self.worth | dict.fromkeys(days, sum(self.worth.values()) + 1)
        return worth, lambda text: terms_of(text) + day_terms(text, written)

    def _still_matches(self, unit: Unit, whole: str, left: str, written: datetime | None) -> bool:
        """Return whether what is left of a text, without its hidden parts, is worth showing."""
        if left == whole:
            return True
        worth, terms = self._sought(unit, written)
        had = worth.keys() & terms(whole)
        return bool(left) and not (had and had.isdisjoint(terms(left)))


def _message_hit(
    message: Message, quote: Quote, talk: str | None, offset: int, score: float = 0, why: str = ""
) -> Hit:
    """Return the hit for a message that starts at this byte of the conversation `talk`."""
    return Hit(
        text=quote.text,
        path=quote.path,
        kind=MESSAGE,
        message_id=message.id,
        conversation=talk,
        speaker=message.speaker,
        role=message.role,
        at=message.at,
        score=score,
        outside=quote.outside,
        why=why,
        keys=(key_of(message.text),),
        offset=offset,
    )


def _joined(passage: Sequence[tuple[Block, str]]) -> str:
    """Return the blocks' Markdown, with a blank line where the file has one."""
    lines, end = [], passage[0][0].start
    for block, text in passage:
        if block.start > end:
            lines.append("")
        lines.append(text.rstrip("\n"))
        end = block.end
    return "\n".join(lines)


def size(text: str | None) -> int:
    """Return how many bytes a text takes."""
    return len(text.encode()) if text else 0


def excerpt(
    text: str, worth: Mapping[str, float], limit: int, terms: Callable[[str], list[str]] = terms_of
) -> tuple[str, int]:
    """Cut a text to the `limit` bytes around the terms that are worth most.

    Returns the piece, and the number of lines that are left out before it.
    """
    if len(text) <= limit and len(text.encode()) <= limit:
        return text, 0
    text = without_outdated(text)
    room = limit - 2 * len(_CUT.encode())
    chars = min(max(room // 6, 10), 150)  # A character may take four bytes.
    pieces = re.findall(_PIECE % (chars, chars, chars // 2), text)
    sizes = [len(piece.encode()) for piece in pieces]
    found = [worth.keys() & terms(piece) for piece in pieces]
    start, end, best = 0, 0, 0.0
    for first in (at for at, some in enumerate(found) if some):
        size, seen = 0, set[str]()
        for last in range(first, len(pieces)):
            if (size := size + sizes[last]) > room:
                break
            seen |= found[last]
            if (value := sum(worth[term] for term in seen)) > best + 1e-9:
                start, end, best = first, last + 1, value
    room -= sum(sizes[start:end])
    while True:  # What follows a match tells more than what leads up to it, so it comes first.
        before = (start, end)
        if end < len(pieces) and sizes[end] <= room:
            room, end = room - sizes[end], end + 1
        if start and sizes[start - 1] <= room:
            room, start = room - sizes[start - 1], start - 1
        if (start, end) == before:
            break
    head, tail = _CUT if start else "", _CUT if end < len(pieces) else ""
    kept = head + "".join(pieces[start:end]).strip() + tail
    return kept, sum(piece.count("\n") for piece in pieces[:start])


def ending(text: str, limit: int) -> str:
    """Return the end of a text, in at most `limit` bytes."""
    data = text.encode()
    if len(data) <= limit:
        return text
    tail = data[len(_CUT.encode()) - limit :].decode("utf-8", "ignore")
    return _CUT + re.sub(r"\A\S{0,20}\s+", "", tail)


class Surroundings(NamedTuple):
    """What the `recall` tool gives for `around=`."""

    #: In the order of the file.
    hits: list[Hit]
    withheld: int
    #: The references of what comes next on each side, if anything does.
    earlier: str | None
    later: str | None


def surroundings(reading: Reading, ref: str, *, outside: bool) -> Surroundings:
    """Return the notes or messages around a hit, and those from outside only if they are wanted.

    A bare path stands for the start of a file, or for the end of a conversation.
    """
    reading.disclose.search(outside=outside)
    parsed = _REFERENCE.fullmatch(ref)
    named = (parsed["transcript"] or parsed["file"]) if parsed else ref
    path, kind = _searched_file(reading, named)
    reading.disclose.file_by_parts(path)
    if kind == MESSAGE:
        hits, at = _messages(reading, path, parsed and parsed["id"])
    else:
        hits, at = _notes(reading, path, kind, int(parsed["line"] or 1) if parsed else 1)
    count = _SIDE_MESSAGES if kind == MESSAGE else len(hits)
    earlier, later = hits[:at][::-1], hits[at + 1 :]
    before, after = _within(earlier[:count]), _within(later[:count])
    near = [*reversed(before), *(_cut(hit, _OWN_BYTES) for hit in hits[at : at + 1]), *after]
    given = [hit for hit in near if reading.disclose.admit(hit.outside)]
    return Surroundings(
        given if kind == MESSAGE else _by_section(given),
        withheld=len(near) - len(given),
        earlier=_next_reference(earlier[len(before) :]),
        later=_next_reference(later[len(after) :]),
    )


def _searched_file(reading: Reading, named: str) -> tuple[str, str]:
    """Return the path and the kind of a file, provided that the caller's searches cover it."""
    path = reading.access.in_layout(checked_path(named))
    for part in parts(reading, KINDS, False):
        if path.startswith(part.space.path("")) and locate(path)[0] == part.space:
            kind = part.kind_of(reading, part.space.name(path))
            if kind and reading.view.stat(path):
                return path, kind
    raise NotFoundError(f"There is nothing to read at {named!r:.200}. Give the ref of an excerpt.")


def _messages(reading: Reading, path: str, id_: str | None) -> tuple[list[Hit], int]:
    """Return the messages that still say anything, and the place of the one with this id."""
    data = around(reading.view.read(path) or b"", id_, _SIDE_LINES)
    stored = [message for _, _, message in messages_in(data)]
    at = next((at for at, one in enumerate(stored) if one.id == id_), None) if id_ else len(stored)
    if at is None:
        raise NotFoundError(f"That conversation has no message {id_!r:.80} any more.")
    hits: list[Hit] = []
    conversation, place = conversation_id(reading, path), 0
    first = max(at - 4 * _SIDE_MESSAGES, 0)  # Some of them may be hidden.
    for number, message in enumerate(stored[first : at + 4 * _SIDE_MESSAGES], first):
        quote = reading.disclose.message(path, message)
        if quote.text.strip():
            place = len(hits) if number <= at else place
            hits.append(_message_hit(message, quote, conversation, 0))
    return hits, place


def _notes(reading: Reading, path: str, kind: str, line: int) -> tuple[list[Hit], int]:
    """Return the notes that still say anything, and the place of the one at this line."""
    hits: list[Hit] = []
    blocks, place = parse(reading.disclose.searchable(path)), 0
    leads = lead_ins(blocks)
    for block in blocks:
        quote = reading.disclose.block(path, block)
        if block.kind != "note" or not quote.text.strip():
            continue
        place = len(hits) if block.start < line else place
        before = None
        if (lead_in := leads.get(block.start, block)) is not block:
            lead = reading.disclose.block(path, lead_in)
            before = lead.text.strip() if lead.outside <= quote.outside else None
        hits.append(
            Hit(
                text=quote.text.rstrip(),
                path=quote.path,
                kind=kind,
                line=block.start + 1,
                headings=quote.headings,
                outside=quote.outside,
                before=before or None,
            )
        )
    return hits, place


def _within(nearest_first: Sequence[Hit]) -> list[Hit]:
    """Return as many of these hits as fit on one side. The first is cut if it is too long."""
    kept: list[Hit] = []
    room = _SIDE_BYTES
    for hit in nearest_first:
        if kept and size(hit.text) > room:
            break
        kept.append(_cut(hit, room))
        room -= size(kept[-1].text)
    return kept


def _next_reference(rest: Sequence[Hit]) -> str | None:
    """Return the reference of the first of these hits.

    A message from outside is passed over, because whoever wrote it may have chosen its id too.
    """
    return next((reference(hit) for hit in rest if not (hit.outside and hit.message_id)), None)


def _cut(hit: Hit, limit: int) -> Hit:
    return attrs.evolve(hit, text=excerpt(hit.text, {}, max(limit, MIN_EXCERPT_BYTES))[0])


def _by_section(notes: Sequence[Hit]) -> list[Hit]:
    """Return one hit for each run of notes that have the same headings and the same trust."""
    runs = (list(run) for _, run in groupby(notes, lambda hit: (hit.headings, hit.outside)))
    return [attrs.evolve(run[0], text="\n".join(hit.text for hit in run)) for run in runs]
