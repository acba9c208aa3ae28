"""A person's word that content from outside is fine."""

from __future__ import annotations

from .._core.access import SHARE
from .._core.draft import Draft
from .._core.labels import name_label
from .._core.layout import locate
from .._text.blocks import parse
from .notes import Note, find_note


def trust(draft: Draft, note: str | Note | None, path: str | None) -> None:
    """One note with the headings above it, or with no note, a whole file and its name."""
    draft.refuse_agents("trust a note")
    named = [] if path is None else [draft.resolve(path, SHARE)]
    if note is None:
        (found,) = named
        keys = {block.key for block in parse(draft.existing(found).text)}
        space, name = locate(found)
        draft.unlabel(space, [name_label(name)])
    else:
        found, block, _ = find_note(draft, note, named)[0]
        draft.require(found, SHARE)
        headings = (one for one in parse(draft.text(found)) if one.kind == "heading")
        keys = {block.key, *(one.key for one in headings if one.text in block.headings)}
    labelled = keys & draft.outside_keys(found)
    draft.trust(found, labelled)
    draft.noticing.add(locate(found)[0])  # a label inherited through a hand edit is settled now
    if labelled or (note is None and draft.is_outside_name(found)):
        draft.summary = f"Trusted in {draft.shown(found)}."
