"""The archive, which keeps each note that tidy takes out, and from which it can be restored.

A note is kept as it was written, under a heading that says when, why and from where:

    ## 2030-01-05 | expired | MEMORY.md | Office

    - Desk 4 (until 2030-01-04)

New notes go to `memory/archive.md`. When that is full, its text moves to a numbered file in
`memory/archive/`. A note from outside keeps its label here, and has it again once it is restored.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

import attrs

from .._core.draft import Draft
from .._core.reading import Reading
from .._errors import ConflictError, MindfileError, NotFoundError
from .._format.checks import MAX_FILE_BYTES, checked_text
from .._format.labels import name_label, note_label
from .._format.layout import ARCHIVE, Space, checked_path, is_markdown, stem_of
from .._memory.notes import Placed, placed_notes
from .._text.blocks import Block, key_of, parse, squeezed
from .._text.diffs import terminated
from .._text.editing import is_unclosed, remove_blocks
from .._text.insert import NewNote, Trail, folded_trail
from .._text.names import day_of
from .._text.quoting import one_line
from .note_files import Edits, NoteFiles, StoredNote, spliced, write_labelled
from .rules import Step

FOLDER = "memory/archive"
_ROLL_OVER_CHARS = 128 * 1024
_ROLLED = re.compile(r"memory/archive/notes-(\d{1,9})\.md")


@attrs.frozen(kw_only=True)
class Archived:
    """A note in the archive."""

    #: What `tidy.restore` takes.
    id: str
    text: str
    #: When and why it was taken out. A note put there by hand may have neither.
    day: date | None
    reason: str
    #: The file and the section that it was in.
    path: str
    section: str | None
    outside: bool


class _Stored(NamedTuple):
    note: Archived
    placed: Placed
    trail: Trail
    #: Its heading in the archive, and whether that has no other note under it.
    heading: Block | None
    is_alone: bool


def add(draft: Draft, space: Space, notes: Sequence[tuple[StoredNote, Step]]) -> None:
    """Archive notes. Each comes with the step that takes it out."""
    if not notes:
        return
    path = draft.actual(space.path(ARCHIVE))
    keys, old = set(draft.outside_keys(path)), terminated(draft.text(path))
    # What was added behind a fence that is never closed would vanish in it, so start a new file.
    is_open = any(is_unclosed(block.source) for block in parse(old)[-1:])
    files, size = [[old]], _ROLL_OVER_CHARS if is_open else len(old)
    for entry, step in notes:
        fields = (str(draft.now.date()), one_line(step.operation.reason), entry.name, *entry.trail)
        title = " | ".join(one.replace("&#", "&#38;#").replace("|", "&#124;") for one in fields)
        if step.exposed or draft.is_outside_name(entry.path):
            keys.add(parse(f"## {title}\n")[0].key)
        if entry.outside:
            keys.add(entry.key)
        if size >= _ROLL_OVER_CHARS:
            files, size = [*files, []], 0
        gap = "\n" if size else ""
        files[-1].append(f"{gap}## {title}\n\n{terminated(entry.block.source)}")
        size += len(files[-1][-1])
    numbers = (_ROLLED.fullmatch(name.lower()) for name in draft.listing(space))
    last = max((int(match[1]) for match in numbers if match), default=0)
    for number, parts in enumerate(files, last + 1):
        rolled = draft.actual(space.path(f"{FOLDER}/notes-{number:04}.md"))
        target, text = path if parts is files[-1] else rolled, "".join(parts)
        write_labelled(draft, space, target, text, keys)
        if keys:  # words that are here both as trusted and from outside count as outside
            present = keys.intersection(block.key for block in parse(text))
            draft.label(space, (note_label(space.name(target), key) for key in present))


def restore(draft: Draft, space: Space, wanted: str | Archived) -> None:
    """Move a note back to its file and section. If it is there already, it only leaves here."""
    files = NoteFiles(draft, space)
    note, (source, block, _), trail, heading, is_alone = _find(draft, space, wanted)
    path = _home(files, note.path)
    twins = (e for e in files.entries(path).values() if e.key == block.key)
    if not any(folded_trail(twin.trail) == folded_trail(trail) for twin in twins):
        text = spliced(draft.text(path), Edits(added=[NewNote(block.source, trail)]))
        if text is None:
            raise ConflictError(
                f"The note would run into a block of {draft.shown(path)}, such as a fence that is "
                "never closed. Mend that, or copy the note from the archive by hand."
            )
        keys = {block.key} if note.outside else set()
        if heading and heading.key in draft.outside_keys(source):
            keys.update(map(key_of, trail))
            if draft.file(path) is None and path != files.briefing:
                draft.label(space, [name_label(space.name(path))])
        write_labelled(draft, space, path, text, keys)
        if note.outside:
            draft.label(space, [note_label(space.name(path), block.key)])
    gone = [block, heading] if heading and is_alone else [block]
    draft.write(source, remove_blocks(draft.text(source), gone))
    draft.summary = f"Restored 1 note to {draft.shown(path)}."


def _find(reading: Reading, space: Space, wanted: str | Archived) -> _Stored:
    named = wanted.id if isinstance(wanted, Archived) else wanted
    named = squeezed(checked_text(named, "The note", MAX_FILE_BYTES))
    for stored in newest_first(reading, space):
        if named in (stored.note.id, squeezed(stored.note.text)):
            return stored
    raise NotFoundError(
        f"The archive has no note with the id or text {named!r:.80}. See tidy.archived()."
    )


def _home(files: NoteFiles, name: str) -> str:
    """Return the file that an archived note goes back to.

    Anyone may have edited the archive's heading, so only a topic or the briefing is accepted.
    """
    try:
        path = files.reading.actual(files.space.path(checked_path(name)))
    except MindfileError:
        return files.briefing
    return path if files.reading.kind(path) == "topic" else files.briefing


def newest_first(reading: Reading, space: Space) -> Iterator[_Stored]:
    names = [
        name
        for name in reading.listing(space)
        if reading.access.kind(space, name) == "archive"
        if is_markdown(name) and "/." not in name and not day_of(stem_of(name))
    ]
    for name in sorted(names, key=lambda name: (name.lower() == ARCHIVE, name), reverse=True):
        yield from reversed(_read(reading, space, space.path(name)))


def _read(reading: Reading, space: Space, path: str) -> list[_Stored]:
    blocks, keys = parse(reading.text(path)), reading.outside_keys(path)
    placed, found, heading = iter(placed_notes(reading, path)), [], None
    briefing = space.name(reading.briefing(space))
    for at, block in enumerate(blocks):
        if block.level:
            heading = block
        elif block.kind == "note":
            fields = heading.source.strip().lstrip("# ").split(" | ") if heading else []
            fields = [one.replace("&#124;", "|").replace("&#38;", "&") for one in fields]
            day = day_of(fields[0]) if len(fields) > 2 else None
            _, reason, origin, *trail = fields if day else ("", "", briefing)
            note = Archived(
                id=(one := next(placed)).id,
                text=block.text,
                day=day,
                reason=reason,
                path=origin,
                section=trail[-1] if trail else None,
                outside=block.key in keys,
            )
            is_alone = blocks[at - 1] is heading and all(b.level for b in blocks[at + 1 : at + 2])
            found.append(_Stored(note, one, tuple(trail), heading, is_alone and bool(day)))
    return found
