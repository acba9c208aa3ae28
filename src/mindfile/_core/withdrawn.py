"""What is shown in place of a sentence that was forgotten or replaced, and catching its echoes.

`_format/retractions.py` says how they are stored, and `_memory/mentions.py` finds them.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from .._errors import UnreadableError
from .._format.layout import Space, digest
from .._format.retractions import Replacement, Sentence, hashed, rewritten_lines, sentence_line
from .._text.blocks import Block, notes_in, squeezed, without_bullet
from .._text.comments import without_comments
from .._text.statements import is_question, restates, sentence_spans, statement_of

if TYPE_CHECKING:
    from .draft import Draft
    from .reading import Reading

_MAX_CHARS = 300
_OUTDATED = "[outdated, replaced by: "


def shown_instead(reading: Reading, space: Space, sentence: Sentence) -> str | None:
    """None for a sentence that holds. One that was replaced is shown only with what replaced it."""
    retractions = reading.retractions(space)
    if sentence.place not in retractions.places or sentence.key not in retractions.ids:
        return None
    replacement = retractions.fates[retractions.ids[sentence.key]]
    newer = _newer_text(reading, space, replacement) if replacement else None
    return f"{sentence.text} {_OUTDATED}{newer[:_MAX_CHARS]}]" if newer else ""


def without_outdated(text: str) -> str:
    """Only the replacements of outdated sentences, so that no cut can leave one of those alone."""
    *pieces, last = text.split(f" {_OUTDATED}")
    for at, piece in enumerate(pieces):
        own_start = piece.find("]") + 1 if at else 0  # behind the replacement before
        start = own_start + sentence_spans(piece[own_start:])[-1][0]
        pieces[at] = piece[:start] + "[since changed to: "
    return "".join(pieces) + last


def retract_echoes(
    draft: Draft, space: Space, sentences: Iterable[Sentence], turn: str | None = None
) -> None:
    """Hide those of a model's new sentences that repeat a forgotten fact."""
    retractions = draft.retractions(space)
    for sentence in sentences if retractions.lines else ():
        if id_ := retractions.watch_on(sentence.text, turn or draft.turn):
            draft.echoes[space].add(sentence_line(id_, sentence.key))
        elif id_ := retractions.ids.get(sentence.key):
            # The same words stood at this place before, as in a digest that is written anew.
            draft.lapsed[space].add(sentence_line(id_, sentence.key))


def end_watches(draft: Draft, space: Space, sentences: Iterable[str]) -> None:
    """A forgotten fact that is stated again is a new one, and may be repeated freely.

    So may a name of it that is used again, since the name is then known from something else.
    """
    retractions = draft.retractions(space)
    if not retractions.watched:
        return
    stated = [hashed(statement_of(text)) for text in sentences if not is_question(text)]
    for watch in retractions.watches_near(frozenset().union(*(said.words for said in stated))):
        names = watch.fact.names.difference(*(said.words for said in stated))
        if any(restates(said, watch.fact) for said in stated):
            draft.lapsed[space].add(watch.line)
        elif names != watch.fact.names:
            draft.lapsed[space].add(watch.line)
            draft.echoes[space].add(watch._replace(fact=watch.fact._replace(names=names)).line)


def _newer_text(reading: Reading, space: Space, replacement: Replacement) -> str | None:
    """The note may have expired, or been moved or archived. If it is gone, or outside, None."""
    if not (found := _find(reading, space, replacement)):
        return None
    path, block = found
    if block.key in reading.outside_keys(path) or not reading.access.right(path):
        return None
    retractions = reading.retractions(space)

    def unless_retracted(sentence: Sentence) -> str | None:
        return "" if sentence.key in retractions.ids else None

    lines = rewritten_lines(path, without_comments(block.source), unless_retracted)
    return squeezed(without_bullet("".join(lines)))


def _find(reading: Reading, space: Space, wanted: Replacement) -> tuple[str, Block] | None:
    cache, key = reading.store.cache, ("replacement", space, wanted)
    last_change = reading.history(space).last_id
    path, looked_at = cache.get(key) or (None, None)
    if path and (block := _note_in(reading, path, wanted.key)):
        return path, block
    if path is None and looked_at == last_change:
        return None  # every file was searched, and none has been changed through the library since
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


def _note_in(reading: Reading, path: str, key: str) -> Block | None:
    with suppress(UnreadableError):
        if file := reading.stored(path):
            return next((note for note in notes_in(file.text) if note.key == key), None)
    return None
