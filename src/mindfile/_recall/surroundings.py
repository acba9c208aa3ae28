"""Reading around a hit: the notes or messages before and after it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import attrs

from .._core.reading import Reading
from .._core.state import conversation_id
from .._errors import NotFoundError
from .._format.layout import checked_path, locate
from .._format.transcripts import around, messages_in
from .._text.blocks import lead_ins, parse
from .._text.patterns import pattern
from .filters import KINDS
from .hits import Hit, reference
from .indexer import MESSAGE, is_transcript_name, kind_in
from .indexes import parts
from .trimming import excerpt, size

#: For the hit itself, and for all that is on each side of it.
_OWN_BYTES, _SIDE_BYTES = 12_000, 3000
_SIDE_MESSAGES = 6
#: How much of a transcript is decoded on each side. A line may be blank or damaged.
_SIDE_LINES = 200
_REFERENCE = pattern(r"(?s)(?P<transcript>.+?\.jsonl)#(?P<id>.+)|(?P<file>.+):(?P<line>\d{1,9})")


class Surroundings(NamedTuple):
    #: In the order of the file.
    hits: list[Hit]
    withheld: int
    #: The references of what comes next on each side, if anything does.
    earlier: str | None
    later: str | None


def surroundings(reading: Reading, ref: str) -> Surroundings:
    """A bare path stands for the start of a file, or the end of a conversation."""
    reading.disclose.search()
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
    """The path and kind of a file, provided that the caller's searches cover it."""
    path = reading.access.in_layout(checked_path(named))
    for part in parts(reading, KINDS, False):
        if path.startswith(part.space.path("")) and locate(path)[0] == part.space:
            name = part.space.name(path)
            kind = MESSAGE if is_transcript_name(name) else kind_in(reading, part, name)
            if kind in part.kinds and reading.view.stat(path):
                return path, kind
    raise NotFoundError(f"There is nothing to read at {named!r:.200}. Give the ref of an excerpt.")


def _messages(reading: Reading, path: str, id_: str | None) -> tuple[list[Hit], int]:
    """Those that still say anything, and the place of the one with this id."""
    data = around(reading.view.read(path) or b"", id_, _SIDE_LINES)
    stored = [message for _, _, message in messages_in(data)]
    at = next((at for at, one in enumerate(stored) if one.id == id_), None) if id_ else len(stored)
    if at is None:
        raise NotFoundError(f"That conversation has no message {id_!r:.80} any more.")
    hits: list[Hit] = []
    conversation, place = conversation_id(reading, path), 0
    first = max(at - 4 * _SIDE_MESSAGES, 0)  # more than are shown, since some may be hidden
    for number, message in enumerate(stored[first : at + 4 * _SIDE_MESSAGES], first):
        quote = reading.disclose.message(path, message)
        if quote.text.strip():
            place = len(hits) if number <= at else place
            hits.append(
                Hit(
                    text=quote.text,
                    path=quote.path,
                    kind=MESSAGE,
                    message_id=message.id,
                    conversation=conversation,
                    speaker=message.speaker,
                    role=message.role,
                    at=message.at,
                    outside=quote.outside,
                )
            )
    return hits, place


def _notes(reading: Reading, path: str, kind: str, line: int) -> tuple[list[Hit], int]:
    """Those that still say anything, and the place of the one at this line."""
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
    kept: list[Hit] = []
    room = _SIDE_BYTES
    for hit in nearest_first:
        if kept and size(hit.text) > room:
            break
        kept.append(_cut(hit, room))
        room -= size(kept[-1].text)
    return kept


def _next_reference(rest: Sequence[Hit]) -> str | None:
    """Not that of a message from outside, whose id may be outside text too."""
    return next((reference(hit) for hit in rest if not (hit.outside and hit.message_id)), None)


def _cut(hit: Hit, limit: int) -> Hit:
    return attrs.evolve(hit, text=excerpt(hit.text, {}, max(limit, 60))[0])


def _by_section(notes: Sequence[Hit]) -> list[Hit]:
    """One hit for each run of notes that have the same headings and the same trust."""
    runs = (list(run) for _, run in groupby(notes, lambda hit: (hit.headings, hit.outside)))
    return [attrs.evolve(run[0], text="\n".join(hit.text for hit in run)) for run in runs]
