"""Which notes, file names and conversations hold content from outside.

"Outside" means untrusted: a web page, a forwarded mail, a webhook. A model that has read such
text may have been steered by it, and so may all that it writes afterwards. A note that it saved
would be served in every later turn. So the library keeps track of where such words may be:

1. The host marks a turn that is given such content. Its conversation is labelled for good, since
   the content stays in the model's history.
2. Each note, file name and reply that a labelled turn writes is labelled.
3. A turn that is handed something labelled is labelled too (see `_core/disclosure.py`).
4. Only a person takes a label off, with `trust`.

The notes stay plain Markdown, so the labels are in a file of each space, one on a line:

    note <key of the note> <hash of the file's name>
    name <hash of the file's name>
    conversation <hash of the transcript's stem>

They are hashes, so the file holds no text, and two copies of it merge by union. A label outlives
its note, so that a note which an undo brings back still has it.

A key changes with the note's words, so an edit could wash a label off. `inherited` prevents that:
a new note is labelled if it copies a labelled one, stands where one stood, or shares half of its
words with one that the same change removed.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from .._text.blocks import Block, parse
from .._text.diffs import changed_ranges
from .._text.names import day_of
from .._text.patterns import pattern
from .layout import digest
from .line_set import LineSet

_WORD = pattern(r"\w+")
_MAX_COMPARISONS = 100_000


def note_label(name: str, key: str) -> str:
    return f"note {key} {digest(name)}"


def name_label(name: str) -> str:
    return f"name {digest(name)}"


def conversation_label(stem: str) -> str:
    return f"conversation {digest(stem)}"


class Labels(LineSet):
    FILE = "labels"

    def _interpret(self, added: frozenset[str], known: Labels | None) -> None:
        new: dict[str, set[str]] = {}
        for kind, *fields in (line.split(" ") for line in added):
            if kind == "note" and len(fields) == 2:
                new.setdefault(fields[1], set()).add(fields[0])
        self._by_file: dict[str, frozenset[str]] = dict(known._by_file) if known else {}
        for name, keys in new.items():
            self._by_file[name] = self._by_file.get(name, frozenset()) | keys
        #: The key of every labelled note, in whatever file.
        self.keys: frozenset[str] = (known.keys if known else frozenset()).union(*new.values())

    def keys_in(self, name: str) -> frozenset[str]:
        return self._by_file.get(digest(name), frozenset()) if self._by_file else frozenset()

    def files_changed_since(self, earlier: Labels) -> set[str]:
        """Return the hashed names of the files whose notes have gained or lost a label."""
        lines = () if earlier is self else self.lines ^ earlier.lines
        return {line.rpartition(" ")[2] for line in lines if line.startswith("note ")}

    def of_keys(self, keys: Collection[str]) -> set[str]:
        """Return every label of these notes, in whatever file."""
        if self.keys.isdisjoint(keys):
            return set()
        return {line for line in self.lines if line[:5] == "note " and line[5:21] in keys}


def can_be_labelled(block: Block) -> bool:
    """Return False for a horizontal rule and a log's date heading, which carry no content."""
    if block.kind == "heading" and len(block.text) == 10 and day_of(block.text):
        return False
    return block.kind != "rule"


class Edit(NamedTuple):
    """One file of a change, with the keys that were labelled in it before."""

    before: str
    after: str
    labelled: Collection[str]


def inherited(edits: Sequence[Edit], known: Collection[str], *, outside: bool) -> list[set[str]]:
    """Return, for each file of a change, the keys of the new notes that are from outside.

    Those are the copies of `known` notes, and the notes that continue a labelled note which the
    change removes. If the writer is `outside`, all new notes are. A trusted note that only moves
    stays trusted.
    """
    sides = [(_keyed(edit.before), _keyed(edit.after)) for edit in edits]
    trusted: set[str] = set()
    gone: list[set[str]] = []
    for edit, (old, new) in zip(edits, sides, strict=True):
        trusted |= old.keys() - edit.labelled
        gone += [_words(old[key]) for key in old.keys() - new.keys() if key in edit.labelled]
    carried = {key for edit in edits for key in edit.labelled}
    found = []
    for edit, (old, new) in zip(edits, sides, strict=True):
        added = new.keys() - old.keys() - (trusted - carried)
        if outside or len(added) * len(gone) > _MAX_COMPARISONS:
            found.append(added)
            continue
        replacing = _in_place_of(list(old), list(new), set(edit.labelled) - new.keys())
        found.append(
            {
                key
                for key in added
                if key in known or key in carried or key in replacing or _continues(new[key], gone)
            }
        )
    return found


def _keyed(text: str) -> dict[str, Block]:
    return {block.key: block for block in parse(text) if can_be_labelled(block)}


def _in_place_of(old: list[str], new: list[str], labelled: set[str]) -> set[str]:
    """Return the new keys that stand, one for one, where labelled ones stood."""
    return {
        key
        for start, end, new_start, new_end in (changed_ranges(old, new) if labelled else ())
        if end - start == new_end - new_start
        for was, key in zip(old[start:end], new[new_start:new_end], strict=True)
        if was in labelled
    }


def _continues(block: Block, gone: list[set[str]]) -> bool:
    """Return whether a block shares half of its words with a labelled note that has gone."""
    words = _words(block) if gone else set()
    return any(2 * len(words & old) >= min(len(words), len(old)) > 0 for old in gone)


def _words(block: Block) -> set[str]:
    """Return a block's words. In other scripts, pairs of letters stand in for them."""
    words = _WORD.findall(block.text.casefold())
    long = [word for word in words if not word.isascii()]
    pairs = {word[at : at + 2] for word in long for at in range(len(word))}
    return {word for word in words if word.isascii() and not word.isdigit()} | pairs
