"""Notes: listing those of a file, finding the one that a caller means, and trusting one.

A note is a Markdown block, and nothing else is stored with it. Inside the library it is a `Placed`:
the block, its file and an id that is worked out from both. `describe` turns that into the public
`Note`, with its author from the journal. `past_notes` does the same for an earlier version of the
file, which it rebuilds from the journal.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, time
from functools import cache
from typing import NamedTuple

import attrs

from .._core.access import SHARE
from .._core.draft import Draft
from .._core.history import blame
from .._core.reading import Reading
from .._errors import InvalidInputError, NotFoundError, UnreadableError
from .._format.checks import MAX_FILE_BYTES, checked_day, checked_moment, checked_text
from .._format.labels import name_label
from .._format.layout import digest, locate
from .._text import expiry
from .._text.blocks import Block, notes_in, parse, squeezed, without_bullet, without_comments
from .._text.editing import is_pinned, remove_blocks, same_title, without_pin
from .._text.encoding import with_lf
from .._text.patterns import pattern
from .._text.quoting import one_line
from .topic_names import existing_topic, overflow_paths, topic_path, topic_paths

#: A person's own words with their day, such as `On 2030-01-05 Ann said: "I am vegan"`. The model is
#: shown this in place of a labelled note, and workspaces of format 1 have it stored as a note.
QUOTATION = pattern(r'On \d{4}-\d\d-\d\d [^\n]{1,60}? said: "([^\n]+)"(?: \(a corr[^\n]*\))?')
_ID = pattern(r"[0-9a-f]{10}")


@attrs.frozen(kw_only=True)
class Note:
    """One Markdown block: a list item with its children, a paragraph, a table or a fence."""

    #: The same for as long as the note keeps its words, its file and its section.
    id: str
    #: Without its bullet.
    text: str
    path: str
    #: Its first line, counted from 1.
    line: int
    #: The title of the nearest heading above it.
    section: str | None = None
    #: When it was written and by whom, as far as the journal knows.
    at: datetime | None = None
    by: str | None = None
    #: Whether it came from outside, and no person has trusted it since.
    outside: bool = False
    #: Marked `(pinned)`, or under a heading "Pinned". Tidy heeds no mark that came from outside.
    pinned: bool = False
    #: The last day on which it holds.
    until: date | None = None
    expired: bool = False


class Placed(NamedTuple):
    """A note with the layout path of its file, and its id."""

    path: str
    block: Block
    id: str


def placed_notes(reading: Reading, path: str, text: str | None = None) -> list[Placed]:
    """Return the notes of a file, or those of `text` if an earlier version of it is given."""
    seen: Counter[tuple[str, ...]] = Counter()
    placed = []
    for block in notes_in(reading.text(path) if text is None else text):
        identity = (*block.headings, block.key)
        seen[identity] += 1
        placed.append(Placed(path, block, note_id(path, block.headings, block.key, seen[identity])))
    return placed


def note_id(path: str, headings: tuple[str, ...], key: str, copy: int = 1) -> str:
    """Return a note's id. `copy` tells apart equal notes under the same heading."""
    return digest("\n".join((path, *headings, key, str(copy))))[:10]


def own_words(note: str) -> str:
    """Return what a note says, without its pin or comments. Of a quotation, return the words."""
    quotation = QUOTATION.fullmatch(note)
    return quotation[1] if quotation else without_pin(without_comments(note))


def describe(
    reading: Reading, placed: Sequence[Placed], as_of: datetime | None = None
) -> list[Note]:
    """Return notes of one space as the public `Note`, with authors and labels, now or at `as_of`.

    This withholds nothing and labels no turn, so the caller must see to that for an agent.
    """
    if not placed:
        return []
    space = locate(placed[0].path)[0]
    blocks: dict[str, list[Block]] = {}
    for path, block, _ in placed:
        blocks.setdefault(space.name(path), []).append(block)
    authors = blame(reading.history(space), blocks, lambda one: as_of is None or one.at <= as_of)
    shown, notes = cache(reading.shown), []
    for path, block, id_ in placed:
        name = space.name(path)
        author, until = authors.get((name, block.start)), expiry.until(block)
        labelled = reading.labels(space).keys_in(name) if as_of else reading.outside_keys(path)
        notes.append(
            Note(
                id=id_,
                text=block.text,
                path=shown(path),
                line=block.start + 1,
                section=block.section,
                at=author.at if author else None,
                by=author.by if author else None,
                outside=bool(labelled) and block.key in labelled,
                pinned=is_pinned(block),
                until=until,
                expired=until is not None and until < (as_of or reading.now).date(),
            )
        )
    return notes


def list_notes(reading: Reading, topic: str | None, path: str | None) -> list[Note]:
    """Return the notes of a topic, of the file at a caller's path, or else of the briefing."""
    reading.allow("read")  # An agent that may not read must not learn whether the file exists.
    found = briefing = reading.briefing(reading.own)
    if topic is not None:
        found = existing_topic(reading, topic)
    elif path is not None:
        found = reading.resolve(path)
        if found != briefing:  # A briefing that was never written is merely empty.
            reading.existing(found)
    given = {block.start: block for block in reading.disclose.notes(found)}
    return [
        attrs.evolve(note, text=block.text, section=block.section)
        for note in describe(reading, placed_notes(reading, found))
        if (block := given.get(note.line - 1))
    ]


def find_note(
    reading: Reading,
    wanted: object,
    paths: Iterable[str] = (),
    section: str | None = None,
    topics: Iterable[str] | None = None,
) -> list[Placed]:
    """Return the note with this id or this whole text, and its copies in the same section.

    It never guesses: a text that fits no note, or notes in several places, is an error. Without
    `paths` it looks in the briefing, then in the overflow, and then in the other topics, or only in
    those among `topics`.
    """
    if isinstance(wanted, Note):
        paths, wanted = [reading.resolve(wanted.path)], wanted.id
    text = with_lf(checked_text(wanted, "The note", MAX_FILE_BYTES)).strip()
    near: list[Placed] = []
    for group in [list(paths)] if paths else _usual_places(reading, topics):
        notes = [
            note
            for path in group
            for note in _reachable(reading, path, is_named=len(group) == 1)
            if section is None or same_title(note.block.section, section)
        ]
        if found := _matching(notes, text):
            if len({(note.path, note.block.headings, note.block.key) for note in found}) > 1:
                raise _ambiguity(reading, found)
            return found
        near += notes
    raise NotFoundError(
        f"No note has the text {one_line(text)[:80]!r}. {_hint(reading, text, near)}"
    )


def remove_with_headings(
    draft: Draft, path: str, blocks: Collection[Block], *, may_delete: bool
) -> None:
    """Take notes and headings out of a file. A heading stays if a note is left under it.

    With `may_delete`, a file in which no note is left is deleted.
    """
    text, going = draft.text(path), set(blocks)
    left = [note for note in notes_in(text) if note not in going]
    if may_delete and not left:
        draft.delete(path)
        return
    needed = {note.headings[: depth + 1] for note in left for depth in range(len(note.headings))}
    going -= {block for block in blocks if block.level and block.headings in needed}
    draft.write(path, remove_blocks(text, going))


def _usual_places(reading: Reading, topics: Iterable[str] | None) -> Iterator[list[str]]:
    """Yield the groups of files to look in. The topics are listed only if it comes to them."""
    yield [reading.briefing(reading.own)]
    yield (overflow := overflow_paths(reading))
    others = topic_paths(reading) if topics is None else topics
    yield [path for path in others if path not in overflow]


def _reachable(reading: Reading, path: str, *, is_named: bool) -> list[Placed]:
    """Return the notes that the caller may see. A damaged file is skipped unless it was named."""
    try:
        notes = placed_notes(reading, path)
    except UnreadableError:
        if is_named:
            raise
        return []
    hidden = reading.disclose.withheld_keys(path)
    return [note for note in notes if note.block.key not in hidden] if hidden else notes


def _matching(notes: list[Placed], wanted: str) -> list[Placed]:
    """Return the notes with this id or text. The strictest comparison that finds any is used.

    The later ones ignore case, an `(until ...)`, a full stop and a pin.
    """
    if _ID.fullmatch(wanted) and (by_id := [note for note in notes if note.id == wanted]):
        return by_id
    # The context shows a note with its bullet and behind a quote mark, and a model may copy both.
    bare = without_bullet(re.sub(r"(?m)^> ?", "", wanted))
    escaped = "\\" + wanted  # `as_item` may have added a backslash.
    for form in (squeezed, _folded, _unmarked, one_line, _said):
        texts = [form(note.block.text) for note in notes]
        for one in map(form, (wanted, bare, escaped)):
            if one and one in texts:
                return [note for note, text in zip(notes, texts, strict=True) if text == one]
    return []


def _folded(text: str) -> str:
    return squeezed(text).casefold()


def _unmarked(text: str) -> str:
    return _folded(expiry.without_mark(text)).removesuffix(".")


def _said(text: str) -> str:
    return _unmarked(own_words(text))


def _ambiguity(reading: Reading, found: list[Placed]) -> InvalidInputError:
    """Return the error for a text that several notes have. It gives each one's id and place."""
    places = []
    for path, block, id_ in found[:10]:
        name = reading.disclose.name_for(path) if reading.permits("read") else "a topic"
        places.append(f"{id_} ({name}, line {block.start + 1})")
    return InvalidInputError(f"Several notes have this text. Give one's id: {', '.join(places)}.")


def _hint(reading: Reading, wanted: str, notes: list[Placed]) -> str:
    """Return advice for a text that fits no note, with up to three notes that are close to it."""
    words = set(_folded(wanted).split())

    def likeness(note: Placed) -> float:
        text = _folded(note.block.text)
        return max(len(words & set(text.split())) / len(words), _folded(wanted) in text)

    close = [
        repr(one_line(note.block.text)[:300])
        for note in sorted(notes, key=likeness, reverse=True)[:3]
        if likeness(note) >= 0.5 and reading.disclose.is_trusted(note.path, note.block)
    ]
    if not close:
        return "Give a note's whole text."
    return f"Give a note's whole text. The closest: {'; '.join(close)}."


def trust(draft: Draft, note: str | Note | None, path: str | None) -> None:
    """Take the label off one note and the headings above it, or else off a file and its name."""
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
    # A hand edit may have passed a label on, so it is journaled first.
    draft.parts[locate(found)[0]].scans = True
    if labelled or (note is None and draft.is_outside_name(found)):
        draft.summary = f"Trusted in {draft.shown(found)}."


def past_notes(
    reading: Reading, topic: str | None, path: str | None, as_of: date | datetime | str
) -> list[Note]:
    """Return the notes as `list_notes` would have at a time, or at the end of a day."""
    reading.refuse_agents("read notes as they were")  # It would be told what was forgotten.
    zone = reading.now.tzinfo
    if isinstance(as_of, datetime):
        moment = checked_moment(as_of, "as_of").astimezone(zone)
    else:
        moment = datetime.combine(checked_day(as_of, "as_of"), time.max, zone)
    found = reading.briefing(reading.own)
    if topic is not None:
        found = topic_path(reading, topic)
    elif path is not None:
        found = reading.resolve(path, SHARE)
    reading.audit("read", found, as_of=moment.isoformat())
    return describe(reading, placed_notes(reading, found, _text_at(reading, found, moment)), moment)


def _text_at(reading: Reading, path: str, moment: datetime) -> str:
    """Return the text that a file had at a time, which is empty if it did not exist then."""
    space, name = locate(path)
    history, shown = reading.history(space), reading.shown(path)
    files = [(record.at, file.after) for record, file in history.of_file(name)]
    if not files and path != reading.briefing(reading.own):
        reading.existing(path)
    earlier = [version for at, version in files if at <= moment]
    if not earlier:
        trimmed = (record for record in history.oldest_first() if record.base)
        if not any(record.at > moment for record in trimmed):
            return ""
    elif earlier[0] is None:
        return ""
    elif file := reading.earlier(path, earlier[0]):
        return file.text
    raise NotFoundError(
        f"The journal no longer holds {shown} as it was on {moment.date()}. Give a later day."
    )
