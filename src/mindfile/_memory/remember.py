"""Putting a note into its file, or into the overflow topic if the briefing is full.

Telling the model that the note it has just saved may repeat or contradict an older one.

This is only a hint, which goes by shared words. The model decides whether the older note goes.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from datetime import date

from .._core.disclosure import current_source
from .._core.draft import Draft
from .._errors import InvalidInputError, UnreadableError
from .._format.checks import (
    MAX_NOTE_BYTES,
    MAX_TITLE_BYTES,
    checked_day,
    checked_text,
)
from .._format.layout import Space, locate
from .._language.cues import has_negation
from .._language.likeness import content_words, is_near_twin, ordered_words, with_synonyms
from .._language.words import terms_of
from .._text import expiry, frontmatter
from .._text.blocks import Block, lead_ins, notes_in, parse, squeezed, without_bullet
from .._text.editing import as_item, is_pinned, remove_blocks, replace_note, same_title, without_pin
from .._text.encoding import with_lf
from .._text.insert import add_note
from .._text.quoting import one_line
from .budget import measure
from .notes import Placed, own_words, remove_notes
from .topic_names import next_overflow, overflow_paths, topic_name

_OVERFLOW_BYTES = 256 * 1024
_MAX_DISPLACED = 20


def note_text(text: object, until: date | str | None) -> str:
    """What the caller's words become as a note."""
    words = with_lf(checked_text(text, "The note", MAX_NOTE_BYTES)).strip()
    is_one_item = words[:2] in ("- ", "* ") and len(parse(words)) == 1
    words = without_bullet(words) if is_one_item and without_bullet(words) else words
    if until is None:
        return words
    mark = f"(until {checked_day(until, 'until')})"
    first, newline, rest = words.partition("\n")
    return with_mark(expiry.without_mark(first) + newline + rest, mark)


def section_title(section: object) -> str | None:
    if section is None:
        return None
    title = squeezed(checked_text(section, "The section", MAX_TITLE_BYTES))
    title = parse(title if title.startswith(("# ", "##")) else f"## {title}")[0].text
    if not title.strip("#"):
        raise InvalidInputError(f"The section {section!r} has no title. Give one, or none.")
    return title


def with_mark(words: str, mark: str) -> str:
    first, newline, rest = words.partition("\n")
    if first.startswith(("```", "~~~", "|")):
        return f"{mark}\n\n{words}"
    return f"{first} {mark}{newline}{rest}".lstrip()


def supersede(
    draft: Draft, old: list[Placed], path: str, words: str, section: str | None, topic: str | None
) -> None:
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
    remove_notes(draft, old)
    add(draft, path, words, section, topic)
    draft.summary = f"Removed the old note. {draft.summary}"


def add(
    draft: Draft, path: str, words: str, section: str | None, topic: str | None = None
) -> str | None:
    """Add a note unless it is there, and return the path of the file that got it."""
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
    target = next(
        (one for one in paths if twin_of(notes_in(draft.text(one)), words, section)), None
    )
    is_new = target is None
    if target is None:
        target = overflow_with_room(draft, locate(path)[0])
        draft.write(target, add_note(draft.text(target), words, section))
    draft.overflowed = True
    draft.summary = (
        f"{draft.shown(path)} is full ({measure(before, draft.settings)}), so the note is kept in "
        f"the overflow topic {draft.shown(target)}, where recall finds it. If you must "
        "know it in every turn, save it again with pinned."
    )
    return target if is_new else None


def _make_room(draft: Draft, path: str, before: str, after: str) -> bool:
    """Save `after` without its last plain list items, which go to the overflow topic."""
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
    paths = overflow_paths(draft, space)
    has_room = paths and len(draft.text(paths[-1]).encode()) < _OVERFLOW_BYTES
    return paths[-1] if has_room else next_overflow(draft, space)


def titled(text: str, title: str, name: str) -> str:
    """A new topic keeps its title in frontmatter, where its file's name cannot."""
    is_plain = title.strip() in (name, f"{name}.md", f"memory/{name}.md")
    has_title = frontmatter.text_value(frontmatter.split(text)[0], "title")
    return text if is_plain or has_title else frontmatter.update(text, {"title": title.strip()})


def twin_of(notes: Iterable[Block], words: str, section: str | None) -> Block | None:
    wanted = squeezed(parse(as_item(words))[0].text)
    # Most notes lack one of its words, which is far quicker to see than that they differ.
    for word in sorted(wanted.split(), key=len, reverse=True)[:4] if wanted.isascii() else ():
        notes = [block for block in notes if word in block.source]
    for block in notes:
        is_same = wanted in map(squeezed, (block.text, without_pin(block.text)))
        if is_same and (section is None or same_title(block.section, section)):
            return block
    return None


def fits(draft: Draft, path: str, before: str, after: str) -> bool:
    if draft.kind(path) != "briefing":
        return True
    settings = draft.settings_for(locate(path)[0])
    # Notes from outside are not shown, so they must not take the place of one that would be.
    unshown = frozenset() if draft.is_outside else draft.outside_keys(path)
    old, new = (measure(_without(text, unshown), settings) for text in (before, after))
    return new.lines <= max(new.max_lines, old.lines) and new.bytes <= max(new.max_bytes, old.bytes)


def _without(text: str, keys: frozenset[str]) -> str:
    return (
        remove_blocks(text, [block for block in parse(text) if block.key in keys]) if keys else text
    )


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
