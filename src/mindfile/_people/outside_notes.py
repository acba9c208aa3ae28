"""Notes from outside that wait for a person: finding them, and trusting or removing one.

A person decides on a note, but a labelled turn also words the headings above it, the file's
frontmatter and its name. Those are shown with the note and decided with it, so that nothing is
trusted unseen and nothing is left over to be asked about by itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from .._core.access import SHARE
from .._core.changes import ProposedFile
from .._core.draft import Draft
from .._core.reading import Reading
from .._errors import InvalidInputError, NotFoundError, UnreadableError
from .._format.labels import name_label
from .._format.layout import Space, digest, locate
from .._text import expiry
from .._text.blocks import Block, parse
from .._text.editing import remove_blocks

#: Logs and digests are a record of what happened, and nobody is asked to vouch for those.
_KINDS = ("briefing", "topic", "wiki", "about", "soul", "rules")


class OutsideNote(NamedTuple):
    """A note, a page, or what is left from outside in a file that has no such note."""

    #: It changes with any word that approving would trust.
    id: str
    path: str
    #: The whole file, and those of its blocks that are from outside and belong to this note.
    text: str
    blocks: tuple[Block, ...]

    @property
    def notes(self) -> list[Block]:
        return [block for block in self.blocks if block.kind == "note"]

    def diff(self, shown: str) -> str:
        if not self.blocks:
            return ProposedFile("trusted names", "", f"{shown}\n").diff
        return ProposedFile(shown, remove_blocks(self.text, self.blocks), self.text).diff


def outside_notes(reading: Reading, space: Space) -> Iterator[OutsideNote]:
    """Those of a space that the caller may decide on. Files with no label are not opened."""
    try:
        labels = reading.labels(space)
        if not (labels.keys or any(line.startswith("name ") for line in labels.lines)):
            return
        heads, names = reading.history(space).heads, sorted(reading.readable(space))
    except UnreadableError:  # `check` has a finding for that
        return
    for name in names:
        path = space.path(name)
        # A file that was renamed by hand has its labels only once the journal has noticed.
        may_have = labels.keys_in(name) or reading.is_outside_name(path) or name not in heads
        if may_have and reading.kind(path) in _KINDS and reading.access.right(path) >= SHARE:
            with suppress(UnreadableError):  # `check` has a finding of its own for that
                yield from _in_file(reading, path)


def trust(draft: Draft, path: str, id_: str) -> None:
    found = _find(draft, path, id_)
    space, name = locate(path)
    draft.trust(path, (block.key for block in found.blocks))
    draft.unlabel(space, [name_label(name)])
    draft.noticing.add(space)  # a label inherited through a hand edit is settled now
    draft.summary = f"Trusted in {draft.shown(path)}."


def remove(draft: Draft, path: str, id_: str) -> None:
    found, shown = _find(draft, path, id_), draft.shown(path)
    blocks = parse(found.text)
    staying = [block for block in blocks if block.kind == "note" and block not in found.blocks]
    if all(block in found.blocks for block in blocks) and draft.kind(path) != "briefing":
        draft.delete(path)
    elif not found.blocks:
        raise InvalidInputError(
            f"Only the name of {shown} is from outside. Approve it, or rename the file."
        )
    elif found.notes:
        needed = {heading for note in staying for heading in note.headings}
        emptied = [b for b in found.blocks if b.kind == "heading" and b.text not in needed]
        draft.write(path, remove_blocks(found.text, [*found.notes, *emptied]))
    else:
        draft.write(path, remove_blocks(found.text, found.blocks))
    draft.summary = f"Removed from {shown}."


def _find(draft: Draft, path: str, id_: str) -> OutsideNote:
    draft.require(path, SHARE)
    for found in _in_file(draft, path):
        if found.id == id_:
            return found
    raise NotFoundError(
        f"That no longer waits in {draft.shown(path)}: it was decided or edited meanwhile."
    )


def _in_file(reading: Reading, path: str) -> Iterator[OutsideNote]:
    keys, has_outside_name = reading.outside_keys(path), reading.is_outside_name(path)
    if not (keys or has_outside_name) or not reading.exists(path):
        return
    text = reading.text(path)
    blocks = parse(text)

    def of(shown: Sequence[Block]) -> OutsideNote:
        id_ = digest("\n".join([path, *sorted({block.key for block in shown})]))[:10]
        labelled = tuple(block for block in shown if block.key in keys)
        return OutsideNote(id_, path, text, labelled)

    labelled = [block for block in blocks if block.key in keys]
    if reading.kind(path) == "wiki" or not any(block.kind == "note" for block in labelled):
        if labelled or has_outside_name:
            yield of(labelled)
        return
    said = reading.disclose.stand_ins(path)  # The person's message is given in place of these.
    by_note: dict[str, list[Block]] = {}
    for note, above in _with_what_is_above(blocks):
        if note.key in keys and note.key not in said and expiry.unexpired(note, reading.now.date()):
            by_note.setdefault(note.key, []).extend([*above, note])
    for shown in by_note.values():
        yield of(sorted(set(shown), key=lambda block: block.start))


def _with_what_is_above(blocks: Sequence[Block]) -> Iterator[tuple[Block, list[Block]]]:
    """Each note with the frontmatter and the headings that it stands under."""
    above: list[Block] = []
    for block in blocks:
        if block.kind == "note":
            yield block, above
        elif block.kind == "frontmatter":
            above = [block]
        elif block.kind == "heading":
            above = [*(one for one in above if one.level < block.level), block]
