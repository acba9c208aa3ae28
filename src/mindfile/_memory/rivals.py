"""Telling the model that the note it has just saved may repeat or contradict an older one.

This is only a hint, which goes by shared words. The model decides whether the older note goes.
"""

from __future__ import annotations

from contextlib import suppress

from .._core.disclosure import current_source
from .._core.draft import Draft
from .._errors import UnreadableError
from .._language.cues import has_negation
from .._language.likeness import content_words, is_near_twin, ordered_words, with_synonyms
from .._language.words import terms_of
from .._text.blocks import Block, notes_in
from .._text.quoting import one_line
from .notes import own_words

_MAX_NAMED = 2
_MAX_CHARS = 300
#: Two notes that start with the same one of these words can seldom both be true.
_ONE_AT_A_TIME = "lives works prefers name born birthday age"


def remark_on_rivals(draft: Draft, path: str, new: Block, section: str | None) -> str:
    """Only the note's own file and the briefing are looked in, so a write opens no other topic."""
    text, found = own_words(new.text), list[str]()
    near = with_synonyms(content_words(text)) if len(text) <= _MAX_CHARS else frozenset()
    for one in dict.fromkeys([path, draft.briefing(draft.own)]) if near else ():
        with suppress(UnreadableError):
            for note in reversed(notes_in(draft.text(one))):
                # Under "Acme" and under "Birch", the same words are about different things.
                is_apart = None not in (section, note.section) and section != note.section
                if len(found) == _MAX_NAMED or is_apart or len(note.source) > _MAX_CHARS:
                    continue
                if near.isdisjoint(terms_of(note.source)) or note.key == new.key:
                    continue
                is_current = current_source(note, draft.now.date()) == note.source
                relation = is_current and _relation(own_words(note.text), text)
                if relation and draft.disclose.is_trusted(one, note):
                    found.append(f"{relation} {one_line(note.text)!r}")
    if not found:
        return ""
    return (
        f" It {' and '.join(found)}. If the older note should go, save the new one again with "
        "replaces set to the older one's text."
    )


def _relation(old: str, new: str) -> str | None:
    was, now = ordered_words(old), ordered_words(new)
    lost, gained = set(was) - with_synonyms(set(now)), set(now) - with_synonyms(set(was))
    if not (lost and gained):
        if not is_near_twin(set(was), set(now)):
            return None
        return "is much like" if has_negation(old) == has_negation(new) else "may contradict"
    has_other_figure = all(map(str.isdigit, lost | gained))
    is_single = was[0] in terms_of(_ONE_AT_A_TIME) or was[:2] == now[:2] or has_other_figure
    return "may contradict" if was[0] == now[0] and is_single and len(lost) <= 2 else None
