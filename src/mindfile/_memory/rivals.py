"""Telling the model that the note it has just saved may repeat or contradict an older one."""

from __future__ import annotations

from contextlib import suppress

from .._core.disclosure import current_source
from .._core.draft import Draft
from .._errors import UnreadableError
from .._text.blocks import Block, notes_in
from .._text.likeness import is_near_twin, may_contradict
from .._text.quoting import one_line
from .._text.statements import may_hold, statement_of
from .notes import own_words

_MAX_NAMED = 2
_MAX_CHARS = 300


def remark_on_rivals(draft: Draft, path: str, new: Block, section: str | None) -> str:
    """Only the note's own file and the briefing are looked in, so a write opens no other topic."""
    text = own_words(new.text)
    stems = statement_of(text).words
    found: list[str] = []
    for one in dict.fromkeys([path, draft.briefing(draft.own)]) if len(text) <= _MAX_CHARS else ():
        with suppress(UnreadableError):
            for note in reversed(notes_in(draft.text(one))):
                # Under "Acme" and under "Birch", the same words are about different things.
                is_apart = None not in (section, note.section) and section != note.section
                if is_apart or not may_hold(note.source, stems) or note.key == new.key:
                    continue
                if len(found) < _MAX_NAMED and (relation := _relation(draft, one, note, text)):
                    found.append(f"{relation} {one_line(note.text)!r}")
    if not found:
        return ""
    return (
        f" It {' and '.join(found)}. If the older note should go, save the new one again with "
        "replaces set to the older one's text."
    )


def _relation(draft: Draft, path: str, note: Block, text: str) -> str | None:
    if len(note.text) > _MAX_CHARS:
        return None
    is_rival = may_contradict(words := own_words(note.text), text)
    if not (is_rival or is_near_twin(words, text)):
        return None
    is_current = current_source(note, draft.now.date()) == note.source
    if not (is_current and draft.disclose.is_trusted(path, note)):
        return None
    return "may contradict" if is_rival else "is much like"
