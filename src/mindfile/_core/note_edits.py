"""What becomes of a note's sources when its file is edited, by hand or with a file tool.

    The note is moved, pinned or lengthened    Its sources go with it.
    Its text is changed                        They are shown only together with the new text.
    It is deleted                              They are hidden, as if it had been forgotten.
    It returns                                 They are shown again.

The terms of the requests that it is useful for go with it as its sources do.

Tidy rewords and archives notes without the person taking anything back, so it hides nothing.

A hand edit must show in the very next call, even in one that only reads. So `Reading.retractions`
works these effects out for the edits that the journal has not seen yet, and the write path stores
them once it records the edit.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from .._errors import UnreadableError
from .._format.layout import Space, digest, is_markdown
from .._format.records import File
from .._format.retractions import Sentence, forgotten_line, replaced_line, sentence_line
from .._format.sources import Citation, useful_lines
from .._language.likeness import content_words, distinctive, only_adds
from .._language.words import terms_of
from .._text.blocks import Block, notes_in
from .citations import cited_messages, digests_of, name_with_hash, written_in_answer
from .contents import Contents

#: The kinds of file whose notes have sources.
NOTE_KINDS = ("briefing", "topic")
#: The id of an edit's retraction is this and the note's key, so that the note's return can end it.
_EDITED = "e"


class Effects(NamedTuple):
    """The lines to add to a space's retractions and to take out, and those for its sources."""

    retracted: set[str]
    unretracted: set[str]
    cited: set[str]


class _EditedNote(NamedTuple):
    name: str
    #: How many notes stand before it in its file.
    position: int
    block: Block


def follow(
    reading: Contents,
    space: Space,
    edits: Sequence[tuple[str, File | None, File | None]],
    *,
    hides: bool = True,
    said_in: Space | None = None,
    forget: str | None = None,
) -> Effects:
    """Return the effects of one change, given each of its files by name, before and after.

    A note that a project's turn saved for everywhere has its sources in that project. To get the
    effects there, name the project as `said_in`. If the change is a forget, give its id as
    `forget`: the sources then stay hidden until that is undone, even if the note is saved anew.
    """
    edited, space = space, said_in or space
    effects, sources = Effects(set(), set(), set()), reading.sources(space)
    kinds = {name: reading.access.kind(edited, name) for name, _, _ in edits}
    if not sources.lines or set(kinds.values()).isdisjoint(NOTE_KINDS):
        return effects
    hides = hides and "archive" not in kinds.values()
    edits = [edit for edit in edits if is_markdown(edit[0])]
    removed = _only_in([edit for edit in edits if kinds[edit[0]] in NOTE_KINDS])
    added = _only_in([(name, new, old) for name, old, new in edits if kinds[name] != "archive"])
    fates = reading.stored_retractions(space).fates
    for id_ in fates.keys() & {_EDITED + key for key in added}:
        fate = fates[id_]
        effects.unretracted.add(replaced_line(id_, *fate) if fate else forgotten_line(id_))
    replacing = {fate.key for fate in fates.values() if fate} if removed else ()
    gone = [n for k, n in removed.items() if k not in added and (sources.of(k) or k in replacing)]
    held = (
        _held_keys(reading, edited, gone, {name: new for name, _, new in edits}) if hides else set()
    )
    held |= _held_keys(reading, said_in, gone, {}) if said_in else set()
    successors = _Successors(note for key, note in added.items() if key not in removed)
    for old in (note for key, note in removed.items() if key in sources.uses and key not in added):
        new, words = successors.of(old), distinctive(content_words(old.block.text))
        if new and (not hides or words <= content_words(new.block.text)):
            effects.cited.update(useful_lines(new.block.key, sources.uses[old.block.key]))
    for old in (note for note in gone if note.block.key not in held):
        key, new = old.block.key, successors.of(old)
        citations, id_ = sources.of(key), _EDITED + key
        # A note that has lost a name or a number now says something else than its sources do.
        if new and (
            not hides or distinctive(content_words(old.block.text)) <= content_words(new.block.text)
        ):
            effects.cited.update(one._replace(note=new.block.key).line() for one in citations)
        if new and hides and not only_adds(old.block.text, new.block.text):
            # If the edit brings back an earlier wording, that one's own sources hold again.
            valid = {one.key for one in sources.of(new.block.key)}
            stale = [one for one in citations if one.key not in valid]
            effects.retracted.add(replaced_line(id_, new.block.key, digest(new.name)))
            effects.retracted.update(outdating(reading, space, id_, stale, old.block, new.block))
        elif hides and not new:
            effects.retracted.update(hiding(reading, space, forget or id_, citations))
        if new:
            for line, earlier in replacements_by(reading, space, key).items():
                effects.unretracted.add(line)
                if earlier != _EDITED + new.block.key:
                    effects.retracted.add(replaced_line(earlier, new.block.key, digest(new.name)))
    return effects


def forgets_in(groups: Iterable[Iterable[str]]) -> set[str]:
    """Return the ids of the forgets that these lines begin, without those of mere edits."""
    rows = (line.split(" ") for lines in groups for line in lines)
    return {row[1] for row in rows if row[0] == "forgotten" and not row[1].startswith(_EDITED)}


def hiding(reading: Contents, space: Space, id_: str, citations: Sequence[Citation]) -> set[str]:
    """Return the lines that hide these sources, what their turns wrote, and their digests."""
    others = written_in_answer(reading, space, cited_messages(reading, space, citations))
    names = (name_with_hash(reading, space, file) for file in {one.file for one in citations})
    others += digests_of(reading, space, filter(None, names))
    return {forgotten_line(id_), *_lines(id_, citations, others)}


def outdating(
    reading: Contents, space: Space, id_: str, citations: Sequence[Citation], old: Block, new: Block
) -> set[str]:
    """Return the lines that tie an old note's sources, and what echoed them, to its new text."""
    said, words = cited_messages(reading, space, citations), content_words(old.text)
    dropped = words - content_words(new.text) or words
    others = written_in_answer(reading, space, said)
    others += digests_of(reading, space, (one.name for one in said))
    echoes = (one for one in others if not dropped.isdisjoint(terms_of(one.text)))
    # Of several sources, one that has none of the dropped words still holds.
    stating = (one for message in said for one in message.cited_in(citations))
    stale = [one for one in stating if not dropped.isdisjoint(terms_of(one.text))]
    return _lines(id_, () if stale else citations, [*stale, *echoes])


def replacements_by(reading: Contents, space: Space, key: str) -> dict[str, str]:
    """Return the `replaced` lines that lead to this note, each with its id."""
    fates = reading.stored_retractions(space).fates.items()
    return {replaced_line(id_, *fate): id_ for id_, fate in fates if fate and fate.key == key}


def _lines(id_: str, citations: Iterable[Citation], others: Iterable[Sentence]) -> set[str]:
    # A source is hidden by its key, so it stays hidden even if its message is rewound just now.
    lines = {sentence_line(id_, one.key) for one in citations if one.sentence != "-"}
    return lines | {sentence.line(id_) for sentence in others}


class _Successors:
    """The notes that a change added, among which to find the new wording of one that it removed."""

    def __init__(self, added: Iterable[_EditedNote]) -> None:
        self._added = list(added)
        self._by_word: dict[str, list[int]] = {}

    def of(self, old: _EditedNote) -> _EditedNote | None:
        """Return the note with most of its words, or else the one that stands in its place."""
        for at, note in enumerate(self._added if not self._by_word else ()):
            for word in content_words(note.block.text):
                self._by_word.setdefault(word, []).append(at)
        shared = Counter(
            at for w in content_words(old.block.text) for at in self._by_word.get(w, ())
        )
        shared.update(at for at, note in enumerate(self._added) if note[:2] == old[:2])
        return self._added[shared.most_common(1)[0][0]] if shared else None


def _only_in(edits: Iterable[tuple[str, File | None, File | None]]) -> dict[str, _EditedNote]:
    """Return, by their keys, the notes that each first version has and the second lacks."""
    found = {}
    for name, one, other in edits:
        kept = {block.source for block in notes_in(other.text)} if other else ()
        for at, block in enumerate(notes_in(one.text) if one else ()):
            if block.source not in kept:
                found[block.key] = _EditedNote(name, at, block)
    return found


def _held_keys(
    reading: Contents, space: Space, notes: Sequence[_EditedNote], edited: Mapping[str, File | None]
) -> set[str]:
    """Return the keys of those notes of which the space still has a copy."""
    starts = {note.block.text.partition("\n")[0] for note in notes}

    def texts() -> Iterator[str]:
        for name, kind in reading.kinds(space).items():
            with suppress(UnreadableError):
                if kind in NOTE_KINDS:
                    file = edited[name] if name in edited else reading.stored(space.path(name))
                    yield file.text if file else ""

    likely = (t for t in texts() if len(starts) > 20 or any(start in t for start in starts))
    return {block.key for text in likely for block in notes_in(text)} if notes else set()
