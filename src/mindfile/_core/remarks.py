"""Remarks that are shown behind a note or a sentence, for what its own text does not tell.

    - Works at the tannery [said on 2023-05-01]
    - Is pregnant [On 2030-01-03 the person said: "drop that". A change waits for approval.]
    I live in Leeds. [outdated, replaced by: Lives in York]

The first is for a note that was learned long after its message, which would otherwise look like
news. The second is for a note or a message that a labelled turn has asked to forget or to replace.
Until a person decides, the model gets both the note and what the person said. If those words are
themselves forgotten, the remark says only that there was a request.

The third is for a sentence whose fact was corrected. It is never shown without the correction, so
it is left out if the new note has gone. `_format/retractions.py` says how such sentences are
stored, and `_forget` chooses them.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .._errors import UnreadableError
from .._format.checks import read_json
from .._format.layout import Space, digest
from .._format.retractions import Replacement, Sentence, rewritten_lines
from .._format.sources import Citation, citation_in
from .._format.stored import PROPOSALS_AREA
from .._language.sentences import sentence_spans
from .._text.blocks import Block, notes_in, squeezed, without_bullet, without_comments
from .._text.patterns import pattern
from .citations import cited_message, day_said, quotation, source_in_place_of
from .contents import Contents, once_per_call

#: A model that copies a note's text may copy its remark too.
REMARK = pattern(r"(?s) \[(?:said on|On) \d{4}-\d\d-\d\d.*\]\Z")
_MAX_CHARS = 300
_OUTDATED = "[outdated, replaced by: "


@once_per_call
def remarks_on_notes(reading: Contents, space: Space) -> Mapping[str, str]:
    """Return the remark for each of a space's notes and sentences that has one, by its key."""
    if not reading.access.reads_all(space):
        return {}
    remarks = {key: f" [said on {day}]" for key, day in reading.sources(space).said_on.items()}
    for name in sorted(reading.children(space.data(area=PROPOSALS_AREA))):
        keys, citation = _request_in(reading, space, name) if name.endswith(".json") else ([], None)
        if citation and (said := cited_message(reading, space, citation)) and said.is_the_persons:
            hidden = reading.retractions(space).id_of
            words = " ".join(one.text for one in said.own_sentences if not hidden(one))
            asked = quotation(reading, space, said.message, words[:_MAX_CHARS])
            if not words:
                asked = f"On {day_said(reading, said.message)} this was part of a request to forget"
            remarks |= dict.fromkeys(keys, f" [{asked}. A change waits for approval.]")
    return remarks


def _request_in(reading: Contents, space: Space, name: str) -> tuple[list[str], Citation | None]:
    """Return which notes a proposal is about, and its message. Only a purge changes a proposal."""

    def decode(stored: Any) -> tuple[list[str], Citation | None]:
        return [*map(str, stored["keys"])], citation_in(str(stored["message"]))

    key = ("request", space, name, reading.history(space).epoch)
    found: tuple[list[str], Citation | None] | None = reading.store.cache.get(key)
    if found is None:
        found = read_json(reading.view.read(space.data(name, PROPOSALS_AREA)), decode) or ([], None)
        reading.store.cache.put(key, found, 300)
    return found


def shown_instead(reading: Contents, space: Space, sentence: Sentence) -> str | None:
    """Return None for a sentence that holds, and "" for one that was forgotten.

    One that was replaced is returned together with the note that replaced it.
    """
    retractions = reading.retractions(space)
    if (id_ := retractions.id_of(sentence)) is None:
        return None
    replacement = retractions.fates[id_]
    newer = _newer_text(reading, space, replacement) if replacement else None
    return f"{sentence.text} {_OUTDATED}{newer[:_MAX_CHARS]}]" if newer else ""


def without_outdated(text: str) -> str:
    """Keep only the replacements of outdated sentences, so that no cut can leave one alone."""
    *pieces, last = text.split(f" {_OUTDATED}")
    for at, piece in enumerate(pieces):
        own_start = piece.find("]") + 1 if at else 0  # This is behind the replacement before.
        start = own_start + sentence_spans(piece[own_start:])[-1][0]
        pieces[at] = piece[:start] + "[since changed to: "
    return "".join(pieces) + last


def _newer_text(reading: Contents, space: Space, replacement: Replacement) -> str | None:
    """Return None if the note is gone. It may have expired, or moved to the archive."""
    places = dict.fromkeys([space, space.base])
    if not (found := next(filter(None, (_find(reading, s, replacement) for s in places)), None)):
        return None
    path, block = found
    if not reading.access.right(path):
        return None
    if block.key in reading.outside_keys(path):
        return source_in_place_of(reading, space, block)
    retractions = reading.retractions(space)

    def unless_retracted(sentence: Sentence) -> str | None:
        return "" if retractions.id_of(sentence) else None

    lines = rewritten_lines(path, without_comments(block.source), unless_retracted)
    return squeezed(without_bullet("".join(lines)))


def _find(reading: Contents, space: Space, wanted: Replacement) -> tuple[str, Block] | None:
    cache, key = reading.store.cache, ("replacement", space, wanted)
    last_change = reading.history(space).last_id
    path, looked_at = cache.get(key) or (None, None)
    if path and (block := _note_in(reading, path, wanted.key)):
        return path, block
    if path is None and looked_at == last_change:
        return None  # Every file was searched, and the library has changed none since.
    names = [
        name
        for name in reading.stats(space)
        if reading.access.kind(space, name) in ("briefing", "topic", "archive")
    ]
    for name in sorted(names, key=lambda name: digest(name) != wanted.name_digest):
        if block := _note_in(reading, space.path(name), wanted.key):
            cache.put(key, (space.path(name), last_change), 200)
            return space.path(name), block
    cache.put(key, (None, last_change), 200)
    return None


def _note_in(reading: Contents, path: str, key: str) -> Block | None:
    with suppress(UnreadableError):
        if file := reading.stored(path):
            return next((note for note in notes_in(file.text) if note.key == key), None)
    return None
