"""Notes from outside that wait for a person: finding them, and trusting or removing one.

A person decides on a note, but a labelled turn also words the headings above it, the file's
frontmatter and its name. Those are shown with the note and decided with it, so that nothing is
trusted unseen and nothing is left over to be asked about by itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from contextlib import suppress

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
from .waiting import Shown, Waiting, in_quotes

#: Logs and digests are a record of what happened, and nobody is asked to vouch for those.
_KINDS = ("briefing", "topic", "wiki", "about", "soul", "rules")
_ONLY_NAME = "Only the name is from outside, so it cannot be rejected. Approve it, or rename it."


class OutsideNote(Waiting):
    """A note, a page, or what is left from outside in a file that has no such note."""

    reasons = ("trust", "reject")

    def __init__(self, path: str, text: str, shown: Sequence[Block], keys: Set[str]) -> None:
        """`shown` are the note and the blocks above it. `keys` are those of labelled blocks."""
        self.space, self.paths, self._path, self._text = locate(path)[0], (path,), path, text
        # The id changes with any word that approving would trust.
        self.id = digest("\n".join([path, *sorted({block.key for block in shown})]))[:10]
        self.blocks = [block for block in shown if block.key in keys]
        self.notes = [block for block in self.blocks if block.kind == "note"]
        self.if_rejected = "Rejecting removes it from the file." if self.blocks else _ONLY_NAME
        self.impossible = None if self.blocks else "reject"

    def action(self, shown: Shown) -> str:
        words = in_quotes([block.text for block in self.notes or self.blocks])
        what = f"{words} in" if words else "the name of"
        return f"Trust {what} {shown(self._path)}, which came from outside."

    def diff(self, shown: Shown) -> str:
        name = shown(self._path)
        if not self.blocks:
            return ProposedFile("trusted names", "", f"{name}\n").diff
        return ProposedFile(name, remove_blocks(self._text, self.blocks), self._text).diff

    def take(self, draft: Draft, decision: str) -> Waiting:
        draft.require(self._path, SHARE)
        for found in _in_file(draft, self._path):
            if found.id == self.id:
                return found
        raise NotFoundError(
            f"That no longer waits in {draft.shown(self._path)}: "
            "it was decided or edited meanwhile."
        )

    def accept(self, draft: Draft, *, merge: bool, trust: bool) -> None:
        draft.trust(self._path, (block.key for block in self.blocks))
        draft.unlabel(self.space, [name_label(self.space.name(self._path))])
        draft.noticing.add(self.space)  # This settles a label inherited through a hand edit.
        draft.summary = f"Trusted in {draft.shown(self._path)}."

    def reject(self, draft: Draft) -> None:
        path, going = self._path, self.blocks
        staying = [block for block in parse(self._text) if block not in going]
        if not staying and draft.kind(path) != "briefing":
            draft.delete(path)
        elif not going:
            raise InvalidInputError(f"{draft.shown(path)}: {_ONLY_NAME}")
        else:
            if self.notes:  # A heading goes with the note, unless another note stands under it.
                needed = {title for b in staying if b.kind == "note" for title in b.headings}
                going = self.notes + [b for b in going if b.level and b.text not in needed]
            draft.write(path, remove_blocks(self._text, going))
        draft.summary = f"Removed from {draft.shown(path)}."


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


def _in_file(reading: Reading, path: str) -> Iterator[OutsideNote]:
    keys, has_outside_name = reading.outside_keys(path), reading.is_outside_name(path)
    if not (keys or has_outside_name) or not reading.exists(path):
        return
    text = reading.text(path)
    blocks = parse(text)
    labelled = [block for block in blocks if block.key in keys]
    if reading.kind(path) == "wiki" or not any(block.kind == "note" for block in labelled):
        if labelled or has_outside_name:
            yield OutsideNote(path, text, labelled, keys)
        return
    said = reading.disclose.stand_ins(path)  # The person's message is given in place of these.
    by_note: dict[str, list[Block]] = {}
    for note, above in _with_what_is_above(blocks):
        if note.key in keys and note.key not in said and expiry.unexpired(note, reading.now.date()):
            by_note.setdefault(note.key, []).extend([*above, note])
    for shown in by_note.values():
        yield OutsideNote(path, text, sorted(set(shown), key=lambda block: block.start), keys)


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
