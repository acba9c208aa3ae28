"""Putting a note into its file, in a draft. `_remember.py` has the call that users make.

A note is added only if the file does not have it already. The briefing has a budget, so a note that
does not fit there goes to the topic `overflow`. A pinned note must stay in the briefing, so it
pushes the last plain notes out to that topic instead.
"""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date

from .._core.draft import Draft
from .._errors import InvalidInputError
from .._format.checks import MAX_NOTE_BYTES, MAX_TITLE_BYTES, checked_day, checked_text
from .._format.layout import OVERFLOW, Space, locate, overflow_number
from .._text import expiry, frontmatter
from .._text.blocks import Block, lead_ins, notes_in, parse, squeezed, without_bullet
from .._text.editing import as_item, is_pinned, remove_blocks, replace_note, same_title, without_pin
from .._text.encoding import with_lf
from .._text.insert import add_note
from .notes import Placed
from .stats import measure
from .topic_names import overflow_paths, topic_name

_OVERFLOW_BYTES = 256 * 1024
_MAX_DISPLACED = 20


def note_text(text: object, until: date | str | None) -> str:
    """Return a caller's text as a note: checked, without a bullet, and with its `(until ...)`."""
    words = with_lf(checked_text(text, "The note", MAX_NOTE_BYTES)).strip()
    is_one_item = words[:2] in ("- ", "* ") and len(parse(words)) == 1
    words = without_bullet(words) if is_one_item and without_bullet(words) else words
    if until is None:
        return words
    mark = f"(until {checked_day(until, 'until')})"
    first, newline, rest = words.partition("\n")
    return with_mark(expiry.without_mark(first) + newline + rest, mark)


def section_title(section: object) -> str | None:
    """Return the title of a caller's section, which may be given with or without its `##`."""
    if section is None:
        return None
    title = squeezed(checked_text(section, "The section", MAX_TITLE_BYTES))
    title = parse(title if title.startswith(("# ", "##")) else f"## {title}")[0].text
    if not title.strip("#"):
        raise InvalidInputError(f"The section {section!r} has no title. Give one, or none.")
    return title


def with_mark(words: str, mark: str) -> str:
    """Put a mark such as `(pinned)` at the end of the first line, or above a table or a fence."""
    first, newline, rest = words.partition("\n")
    if first.startswith(("```", "~~~", "|")):
        return f"{mark}\n\n{words}"
    return f"{first} {mark}{newline}{rest}".lstrip()


def supersede(
    draft: Draft, old: list[Placed], path: str, words: str, section: str | None, topic: str | None
) -> None:
    """Put a new note in place of old ones: on the same line if it can, or else by `add`."""
    first, before = old[0], draft.text(old[0].path)
    section = section or (first.block.section if first.path == path else None)
    twin = twin_of(notes_in(before), words, section)
    stays = first.path == path and same_title(section, first.block.section)
    if stays and twin in (None, first.block):
        rest = remove_blocks(before, [note.block for note in old[1:]])
        after = rest if twin else replace_note(rest, first.block, words)
        if fits(draft, path, before, after):
            draft.write(path, after)
            done = "Replaced a note in" if draft.edits else "Nothing changed: that is already in"
            draft.summary = f"{done} {draft.disclose.name_for(path)}."
            return
    draft.write(first.path, remove_blocks(before, [note.block for note in old]))
    add(draft, path, words, section, topic)
    draft.summary = f"Removed the old note. {draft.summary}"


def add(
    draft: Draft, path: str, words: str, section: str | None, topic: str | None = None
) -> str | None:
    """Add a note, and return the path of the file that got it, or None if it was there already."""
    before = draft.text(path)
    if twin_of(notes_in(before), words, section):
        draft.summary = f"Already in {draft.disclose.name_for(path)}, so not added again."
        return None
    if topic is not None and draft.file(path) is None:
        before = titled("", topic, topic_name(locate(path)[1]))
    after = add_note(before, words, section)
    is_pin = is_pinned(parse(as_item(words))[0]) and not draft.is_outside
    if is_pin and not fits(draft, path, before, after) and _make_room(draft, path, before, after):
        return path
    if fits(draft, path, before, after):
        draft.write(path, after)
        draft.summary = f"Saved in {draft.disclose.name_for(path)}."
        return path
    paths = overflow_paths(draft, locate(path)[0])
    has_it = [one for one in paths if twin_of(notes_in(draft.text(one)), words, section)]
    target = has_it[0] if has_it else overflow_with_room(draft, locate(path)[0])
    if not has_it:
        draft.write(target, add_note(draft.text(target), words, section))
    draft.overflowed = True
    draft.summary = (
        f"{draft.shown(path)} is full ({measure(before, draft.settings)}), so the note is kept in "
        f"the overflow topic {draft.shown(target)}, where recall finds it. If you must "
        "know it in every turn, save it again with pinned."
    )
    return None if has_it else target


def _make_room(draft: Draft, path: str, before: str, after: str) -> bool:
    """Make a pinned note fit by moving the briefing's last plain notes to the overflow topic.

    `after` is the briefing with the pinned note. Return False, and change nothing, if that fails.
    """
    blocks = parse(after)
    in_lists = lead_ins(blocks)
    spare = [
        block
        for block in blocks
        if block.kind == "note" and block.source[:2] in ("- ", "* ", "+ ")
        if not (is_pinned(block) or block.start in in_lists)
    ]
    for count in range(1, min(len(spare), _MAX_DISPLACED) + 1):
        if fits(draft, path, before, left := remove_blocks(after, spare[-count:])):
            draft.write(path, left)
            target = overflow_with_room(draft, locate(path)[0])
            for note in spare[-count:]:
                draft.write(target, add_note(draft.text(target), note.text, note.section))
            draft.summary = (
                f"Saved in {draft.shown(path)}. It was full, so its last notes ({count}) went to "
                f"{draft.shown(target)}, where recall finds them."
            )
            return True
    return False


def overflow_with_room(draft: Draft, space: Space) -> str:
    """Return the newest overflow topic, or the path of the next one if that is full."""
    paths = overflow_paths(draft, space)
    if paths and len(draft.text(paths[-1]).encode()) < _OVERFLOW_BYTES:
        return paths[-1]
    last = overflow_number(space.name(paths[-1])) if paths else None
    return draft.actual(space.path(OVERFLOW if last is None else f"memory/overflow-{last + 1}.md"))


def titled(text: str, title: str, name: str) -> str:
    """Return a new topic's text with its title in the frontmatter, unless the file's name tells it.

    For example, "Acme Ltd" is saved in `memory/acme-ltd.md`, and so needs a title.
    """
    is_plain = title.strip() in (name, f"{name}.md", f"memory/{name}.md")
    has_title = frontmatter.text_value(frontmatter.split(text)[0], "title")
    return text if is_plain or has_title else frontmatter.update(text, {"title": title.strip()})


def twin_of(notes: Iterable[Block], words: str, section: str | None) -> Block | None:
    """Return the note that has these words, pinned or not, in this section if one is given."""
    wanted = squeezed(parse(as_item(words))[0].text)
    # Looking for a few long words rules out most notes, and is far quicker than comparing them.
    for word in sorted(wanted.split(), key=len, reverse=True)[:4] if wanted.isascii() else ():
        notes = [block for block in notes if word in block.source]
    for block in notes:
        is_same = wanted in map(squeezed, (block.text, without_pin(block.text)))
        if is_same and (section is None or same_title(block.section, section)):
            return block
    return None


def fits(draft: Draft, path: str, before: str, after: str) -> bool:
    """Return whether an edit keeps a briefing within its budget, or at least no further over it."""
    if draft.kind(path) != "briefing":
        return True
    settings = draft.settings_for(locate(path)[0])
    # Notes from outside are not shown, so they must not take the place of one that would be.
    unshown = frozenset() if draft.is_outside else draft.outside_keys(path)
    if unshown:
        before = remove_blocks(before, [block for block in parse(before) if block.key in unshown])
        after = remove_blocks(after, [block for block in parse(after) if block.key in unshown])
    old, new = measure(before, settings), measure(after, settings)
    return new.lines <= max(new.max_lines, old.lines) and new.bytes <= max(new.max_bytes, old.bytes)
