"""Replacing a note. What stated the old one is from then on shown only with the new one:

The dentist is on Thursday [outdated, replaced by: Dentist on Friday]
"""

from __future__ import annotations

from collections.abc import Sequence

from .._core.citations import is_of_this_turn
from .._core.draft import Draft
from .._core.note_edits import outdating, replacements_by
from .._format.identity import new_id
from .._format.layout import digest, locate
from .._format.retractions import replaced_line
from .._format.sources import Citation
from .._language.likeness import content_words, only_adds
from .._language.words import terms_of
from .._memory.notes import own_words
from .._memory.remember import supersede
from .._text.blocks import parse
from .._text.editing import as_item
from .targets import Target


def correct(
    draft: Draft,
    old: Target,
    path: str,
    words: str,
    section: str | None = None,
    topic: str | None = None,
    cited: Sequence[Citation] = (),
) -> None:
    """Save `words` in the file at `path`, in place of a note. `cited` are their own sources."""
    before, new = old.notes[0].block, parse(as_item(words))[0]
    copies = [note for note in old.notes if note.block.key == before.key]
    supersede(draft, copies, path, words, section, topic)
    draft.follows_edits = False
    space, name = locate(path)
    if not draft.edits or space != locate(old.notes[0].path)[0] or new.key == before.key:
        return
    space = draft.own if space == draft.own.base else space  # A project keeps its own messages.
    for line, id_ in replacements_by(draft, space, before.key).items():
        draft.unretracted[space].add(line)  # What the old note replaced, the new one now does.
        draft.retracted[space].add(replaced_line(id_, new.key, digest(name)))
    if only_adds(own_words(before.text), own_words(new.text)):
        if not draft.is_outside:  # For a labelled note, sources decide what is shown in its place.
            draft.cited[space] |= {one._replace(note=new.key).line() for one in old.citations}
        return
    id_, current = new_id(), {one.key for one in cited}
    stale = [one for one in old.citations if one.key not in current]
    lines = outdating(draft, space, id_, stale, before, new)
    # A sentence such as "I moved from Leeds to York" has the new words too, and still holds.
    added = content_words(new.text) - content_words(before.text)
    earlier = [one for said, one in old.said if not is_of_this_turn(draft, said)]
    for sentence in (*earlier, *old.recorded):
        if sentence.key not in current and not (added and added <= set(terms_of(sentence.text))):
            lines.add(sentence.line(id_))
    if lines:
        draft.retracted[space] |= {replaced_line(id_, new.key, digest(name)), *lines}
