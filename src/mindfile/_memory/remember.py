"""Adding, replacing and forgetting notes."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date

import attrs

from .._core.changes import Change
from .._core.draft import Draft
from .._core.scope import Scope
from .._core.withdrawn import end_watches
from .._errors import InvalidInputError, LimitError, Refused
from .._format.checks import (
    MAX_NOTE_BYTES,
    MAX_TITLE_BYTES,
    checked_day,
    checked_list,
    checked_text,
)
from .._format.identity import Actor
from .._format.layout import Space, locate
from .._text import expiry, frontmatter
from .._text.blocks import Block, key_of, lead_ins, notes_in, parse, squeezed, without_bullet
from .._text.diffs import split_lines, terminated
from .._text.editing import as_item, remove_blocks, replace_note, same_title
from .._text.encoding import with_lf
from .._text.insert import add_note
from .._text.names import folded
from .._text.pins import is_pinned, without_pin
from .budget import measure
from .notes import QUOTATION, QUOTATIONS_SECTION, Note, Placed, find_note, own_words, remove_notes
from .rivals import remark_on_rivals
from .topic_names import next_overflow, overflow_paths, topic_name, topic_path

_OVERFLOW_BYTES = 256 * 1024
_MAX_DISPLACED = 20
_OUTSIDE = (
    "This conversation holds content from outside, so your own wording is kept out of later "
    "contexts until a person trusts it, with `mindfile review`."
)


def note_text(text: object, until: date | str | None) -> str:
    """What the caller's words become as a note."""
    words = with_lf(checked_text(text, "The note", MAX_NOTE_BYTES)).strip()
    is_one_item = words[:2] in ("- ", "* ") and len(parse(words)) == 1
    words = without_bullet(words) if is_one_item and without_bullet(words) else words
    if until is None:
        return words
    mark = f"(until {checked_day(until, 'until')})"
    first, newline, rest = words.partition("\n")
    return _with_mark(expiry.without_mark(first) + newline + rest, mark)


def section_title(section: object) -> str | None:
    if section is None:
        return None
    title = squeezed(checked_text(section, "The section", MAX_TITLE_BYTES))
    title = parse(title if title.startswith(("# ", "##")) else f"## {title}")[0].text
    if not title.strip("#"):
        raise InvalidInputError(f"The section {section!r} has no title. Give one, or none.")
    return title


def remember(
    scope: Scope,
    text: str,
    topic: str | None = None,
    section: str | None = None,
    until: date | str | None = None,
    replaces: str | Note | None = None,
    pinned: bool = False,
    tags: Iterable[str] = (),
) -> Change:
    new_tags = [checked_text(tag, "A tag", MAX_TITLE_BYTES) for tag in checked_list(tags, "tags")]
    if new_tags and topic is None:
        raise InvalidInputError("Tags are a topic's. Give a topic too, or no tags.")
    words, title = note_text(text, until), section_title(section)
    if not isinstance(pinned, bool):
        raise InvalidInputError(f"pinned must be True or False, not {pinned!r:.40}.")
    if pinned and topic is not None:
        raise InvalidInputError("A pinned note stays in the briefing. Give no topic with pinned.")
    if pinned and not is_pinned(parse(as_item(words))[0]):
        words = _with_mark(words, "(pinned)")
    is_outside = False

    def build(draft: Draft) -> None:
        nonlocal is_outside
        is_outside = draft.is_outside
        _remember(draft, words, topic, title, replaces, pinned)
        if new_tags:
            _tag(draft, topic_path(draft, topic), new_tags)

    change = scope.change("remember", build)
    if not is_outside:
        return change
    summary = [change.summary, _keep_own_words(scope, words)]
    if change.changed:
        summary.insert(1, _OUTSIDE)
    return attrs.evolve(change, summary=" ".join(summary))


def forget(
    scope: Scope, note: str | Note, topic: str | None, section: str | None, sources: bool
) -> Change:
    from .forget import forget_note

    title = section_title(section)
    return scope.change("forget", lambda d: forget_note(d, note, topic, title, sources=sources))


def _with_mark(words: str, mark: str) -> str:
    first, newline, rest = words.partition("\n")
    if first.startswith(("```", "~~~", "|")):
        return f"{mark}\n\n{words}"
    return f"{first} {mark}{newline}{rest}".lstrip()


def _remember(
    draft: Draft,
    words: str,
    topic: str | None,
    section: str | None,
    replaces: str | Note | None,
    pinned: bool,
) -> None:
    draft.allow("write")
    path = draft.briefing(draft.own) if topic is None else topic_path(draft, topic)
    item = parse(as_item(words))[0]
    if replaces is not None:
        named = [path] if topic is not None and _holds(draft, path, replaces) else []
        old = find_note(draft, replaces, named)
        if topic is None and not pinned:
            path = old[0].path
        was_pinned = without_pin(old[0].block.text) != old[0].block.text
        if was_pinned and draft.actor.is_agent and path == old[0].path and not is_pinned(item):
            words = _with_mark(words, "(pinned)")  # a model that corrects a fact seldom pins again
        correct(draft, old, path, words, section, topic)
    elif pinned and (old := _unpinned_twins(draft, words, section)):
        _supersede(draft, old, path, words, section, topic)
        draft.summary = f"Pinned in {draft.shown(path)}."
    elif (saved_in := add(draft, path, words, section, topic)) and draft.actor.is_agent:
        draft.summary += remark_on_rivals(draft, saved_in, item, section)
    last_day = expiry.until(item)
    if last_day and last_day < draft.now.date():
        draft.summary += f" But today is {draft.now.date()}, so it has expired and is hidden."
    if not draft.is_outside:
        end_watches(draft, draft.own, [own_words(words)])
    if not draft.actor.is_agent:  # these are now the host's own words
        for one in {path, *draft.edits}:
            if item.key in draft.labels(draft.own).keys or replaces is not None:
                draft.trust(one, [item.key])


def _tag(draft: Draft, path: str, tags: list[str]) -> None:
    """Add to a topic's tags."""
    text = draft.text(path)
    old = frontmatter.tags_of(frontmatter.split(text)[0])
    by_fold: dict[str, str] = {}
    for tag in (*old, *frontmatter.tags_of({"tags": list(map(squeezed, tags))})):
        by_fold.setdefault(folded(tag), tag)
    if len(by_fold) == len(set(map(folded, old))):
        return
    if draft.is_outside and draft.exists(path):  # it would label the topic's whole frontmatter
        draft.summary += " Its tags stay as they are, since this conversation is untrusted."
        return
    draft.write(path, frontmatter.update(text, {"tags": list(by_fold.values())}))
    draft.summary += " The topic is tagged."


def _keep_own_words(scope: Scope, words: str) -> str:
    """Save the person's sentences that state a labelled turn's note, and say what came of it."""
    from .quotations import quotations_for, quoted_in

    # Code has chosen these words from the transcript, so this change is no labelled turn's.
    unlabelled = scope.acting_as(Actor("agent", scope.actor.by, turn=scope.actor.turn))
    quotations = scope.read(lambda reading: quotations_for(reading, own_words(words)))
    if not quotations:
        return "If the person told you this, save it again in their exact words: those are kept."

    def build(draft: Draft) -> None:
        path = draft.briefing(draft.own)
        labelled = draft.outside_keys(path)
        notes = (note for note in notes_in(draft.text(path)) if note.key not in labelled)
        held = {quoted_in(note) or note.text for note in notes}
        for quotation in quotations:
            if own_words(quotation) in held or own_words(words) in held:
                continue
            if saved_in := add(draft, path, quotation, QUOTATIONS_SECTION):
                draft.trust(saved_in, [key_of(quotation), key_of(QUOTATIONS_SECTION)])

    try:
        change = unlabelled.change("quote the person", build)
    except (Refused, LimitError) as error:
        return f"The person's own words could not be kept: {error}"
    if change.status == "proposed":
        return "The person's own words wait for approval too."
    if change.overflowed:
        return "But the person's own words are kept, and recall finds them."
    return "But the person's own words are kept in the briefing, so nothing more is needed."


def _unpinned_twins(draft: Draft, words: str, section: str | None) -> list[Placed]:
    paths = [draft.briefing(draft.own), *overflow_paths(draft)]
    for path in paths:
        twin = _twin(notes_in(draft.text(path)), without_pin(words), section)
        if twin and not is_pinned(twin) and twin.key not in draft.disclose.withheld_keys(path):
            return [Placed(path, twin, "")]
    return []


def correct(
    draft: Draft, old: list[Placed], path: str, words: str, section: str | None, topic: str | None
) -> None:
    from .forget import supersede_sources
    from .mentions import facts_of

    (fact,) = facts_of(draft, old[0].path, [old[0].block])
    _supersede(draft, old, path, words, section, topic)
    if draft.edits:
        supersede_sources(draft, old[0], fact, path, parse(as_item(words))[0])


def _holds(draft: Draft, path: str, note: str | Note) -> bool:
    try:
        return bool(find_note(draft, note, [path]))
    except LookupError:
        return False


def _supersede(
    draft: Draft, old: list[Placed], path: str, words: str, section: str | None, topic: str | None
) -> None:
    first, before = old[0], draft.text(old[0].path)
    section = section or (first.block.section if first.path == path else None)
    twin = _twin(notes_in(before), words, section)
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
    if _twin(notes_in(before), words, section):
        draft.summary = f"Already in {draft.disclose.name_for(path)}, so not added again."
        return None
    if topic is not None and draft.file(path) is None:
        before = titled("", topic, topic_name(draft.own.name(path)))
    after = _with_note(before, words, section)
    is_pin = is_pinned(parse(as_item(words))[0]) and not draft.is_outside
    if is_pin and not fits(draft, path, before, after) and _make_room(draft, path, before, after):
        return path
    if fits(draft, path, before, after):
        draft.write(path, after)
        draft.summary = f"Saved in {draft.disclose.name_for(path)}."
        return path
    paths = overflow_paths(draft)
    target = next((one for one in paths if _twin(notes_in(draft.text(one)), words, section)), None)
    is_new = target is None
    if target is None:
        target = overflow_with_room(draft, draft.own)
        draft.write(target, add_note(draft.text(target), words, section))
    draft.overflowed = True
    draft.summary = (
        f"{draft.shown(path)} is full ({measure(before, draft.settings)}), so the note is kept in "
        f"the overflow topic {draft.shown(target)}, where recall finds it. If you must "
        "know it in every turn, save it again with pinned."
    )
    return target if is_new else None


def _with_note(text: str, words: str, section: str | None) -> str:
    """A note with no section goes last, but for the quotations: it was not "said once"."""
    blocks = parse(text)
    if section is not None or not blocks or blocks[-1].section != QUOTATIONS_SECTION:
        return add_note(text, words, section)
    heading = next(block for block in reversed(blocks) if block.level)
    lines = split_lines(text)
    above = terminated("".join(lines[: heading.start]).rstrip("\n"))
    return add_note(above, words) + "\n" + "".join(lines[heading.start :])


def _make_room(draft: Draft, path: str, before: str, after: str) -> bool:
    """Save `after` without its last plain list items, which go to the overflow topic."""
    blocks = parse(after)
    in_lists = lead_ins(blocks)
    spare = [
        block
        for block in blocks
        if block.kind == "note" and block.source[:2] in ("- ", "* ", "+ ")
        if not (is_pinned(block) or block.start in in_lists or QUOTATION.fullmatch(block.text))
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


def _twin(notes: Iterable[Block], words: str, section: str | None) -> Block | None:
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
