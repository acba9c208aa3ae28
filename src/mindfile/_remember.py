"""`memory.remember` and the tool `memory_write`: saving one note, with its sources.

The steps are these:

1. If the note replaces another, the old one is found. In a turn that has seen content from outside
   (a labelled turn), the judge is asked whether the person really said that the fact has changed.
2. The person's sentences that the note came from are chosen. See `_memory/sources.py`.
3. The note is put into its file by `_memory/remember.py`, or by `_forget/forget.py` if it replaces
   one.
4. The summary is extended with whatever the model or the host needs to know about the result.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from ._core.changes import Change
from ._core.disclosure import current_source
from ._core.draft import Draft, Request
from ._core.repeats import Repeats
from ._core.scope import Scope
from ._errors import InvalidInputError, NotFoundError, UnreadableError
from ._format.checks import MAX_TITLE_BYTES, checked_list, checked_text
from ._format.layout import locate
from ._format.sources import Citation, useful_lines, uses_in
from ._language.likeness import (
    content_words,
    has_negation,
    is_near_twin,
    ordered_words,
    with_synonyms,
)
from ._language.words import terms_of
from ._memory.notes import Note, Placed, find_note, own_words, remove_with_headings
from ._memory.remember import add, note_text, section_title, supersede, twin_of, with_mark
from ._memory.sources import source_to_show, sources_in_turn, subject_line
from ._memory.topic_names import overflow_paths, topic_path
from ._text import expiry, frontmatter
from ._text.blocks import Block, notes_in, parse, squeezed, without_comments
from ._text.editing import as_item, is_pinned, without_pin
from ._text.names import folded
from ._text.quoting import one_line

if TYPE_CHECKING:
    from ._core.citations import Said
    from ._forget.targets import Target


_SHOWN = (
    "This conversation holds content from outside, so later turns are given the person's own "
    "message in place of your wording, and no pin, section or new topic applies. Nothing more is "
    "needed."
)
_FOR_ALL = "That note holds in all projects."
_ONLY_HERE = (
    "It holds only in this project. The old note holds in all projects, and stays: to replace it "
    "for all, pass everywhere=true."
)
_WAITS = (
    "This conversation holds content from outside, so the note is kept out of later contexts until "
    "a person trusts it, in the app or with `mindfile review`. If the person told you this in "
    "their last messages, save it once more in their own words, and that takes its place."
)


class _NoteToSave(NamedTuple):
    words: str
    topic: str | None
    section: str | None
    pinned: bool
    tags: list[str]
    useful_for: str = ""
    #: In a project, whether it goes to the audience's own memory. If that is not said, a correction
    #: goes where the old note is.
    everywhere: bool | None = None

    @property
    def block(self) -> Block:
        return parse(as_item(self.words))[0]


def remember(
    scope: Scope,
    text: str,
    topic: str | None = None,
    section: str | None = None,
    until: date | str | None = None,
    replaces: str | Note | None = None,
    pinned: bool = False,
    tags: Iterable[str] = (),
    useful_for: str = "",
    everywhere: bool | None = None,
) -> Change:
    """Check the arguments and save the note.

    `useful_for` has words of the requests that the note would matter to, so that they recall it.
    """
    new_tags = [checked_text(tag, "A tag", MAX_TITLE_BYTES) for tag in checked_list(tags, "tags")]
    if new_tags and topic is None:
        raise InvalidInputError("Tags are a topic's. Give a topic too, or no tags.")
    words, title = note_text(text, until), section_title(section)
    new = _NoteToSave(words, topic, title, pinned, new_tags, useful_for, everywhere)
    if not isinstance(pinned, bool):
        raise InvalidInputError(f"pinned must be True or False, not {pinned!r:.40}.")
    if pinned and topic is not None:
        raise InvalidInputError("A pinned note stays in the briefing. Give no topic with pinned.")
    if scope.actor.is_agent and expiry.goes_on_after_mark(text):
        raise InvalidInputError(
            "All of a note disappears after its (until ...), and this one goes on behind that. "
            "Save what ends on that day as one note, and what holds afterwards as another."
        )
    request = None if replaces is None else _request_to_replace(scope, new, replaces)
    return scope.change("remember", lambda draft: _save(draft, new, replaces, request))


def _request_to_replace(scope: Scope, new: _NoteToSave, replaces: str | Note) -> Request | None:
    """In a labelled turn, ask the judge whether the person has said that the old note changed."""
    from ._forget.targets import REPLACE, asking_messages, confirmed, request_for
    from ._recall.indexes import Lookup

    def look(draft: Draft) -> tuple[Target, list[Said], bool] | None:
        draft.allow("write")
        for space in {draft.own, draft.own.base}:
            Lookup(draft, space)  # This updates the index now, while no lock is held.
        if not draft.is_outside:
            return None
        old = _old_note(draft, new, replaces)
        return old, asking_messages(draft), bool(source_to_show(draft, new.block, old.text))

    scope.store.check_writable()
    if not (found := scope.try_out(look)):
        return None
    old, asking, has_source = found
    is_confirmed = (has_source or old.is_labelled) and confirmed(scope, asking, [old], REPLACE)[0]
    return request_for([old], asking, is_confirmed)


def _old_note(draft: Draft, new: _NoteToSave, replaces: str | Note) -> Target:
    """Return the note that `replaces` names, with the sentences that stated it."""
    from ._forget.targets import Targets

    finder = Targets(draft)
    try:  # The new note's topic is looked in first.
        found = find_note(draft, replaces, [topic_path(draft, new.topic)]) if new.topic else []
    except NotFoundError:
        found = []
    found = found or finder.find_notes(replaces)
    # One message may stand for several notes. The one that is most like the new note is meant.
    words = content_words(new.words)
    meant = max(found, key=lambda note: len(words & content_words(note.block.text)))
    return finder.of_notes([note for note in found if note.block.key == meant.block.key])


def _save(
    draft: Draft, new: _NoteToSave, replaces: str | Note | None, request: Request | None
) -> None:
    """Save the note with its sources and tags, and tell in the summary what became of it."""
    draft.allow("write")
    old = None if replaces is None else _old_note(draft, new, replaces)
    is_shared = old is not None and locate(old.notes[0].path)[0] == draft.own.base != draft.own
    if is_shared and new.everywhere is False:
        old = None  # This project is an exception, and the others still need the old note.
    if request and old and set(old.keys) == set(request.keys):
        draft.request = request
    choose = source_to_show if draft.is_outside else sources_in_turn
    cited = choose(draft, new.block, own_words(old.notes[0].block.text) if old else "")
    is_narrowed = False
    if draft.is_outside and cited:
        # Later turns get the person's message in this note's place. A web page may be steering the
        # model, so it may not choose a pin, a section, tags or the name of a new topic.
        has_topic = new.topic is not None and draft.exists(topic_path(draft, new.topic))
        is_narrowed = bool(new.everywhere)
        new = _NoteToSave(new.words, new.topic if has_topic else None, None, False, [])
        _drop_first_try(draft, new)
    new = _write(draft, new, old, cited)
    key, last_day = new.block.key, expiry.until(new.block)
    if draft.edits and without_comments(new.words) != new.words:
        draft.summary += " But its comment is hidden from you. To keep that, put it in `backticks`."
    if cited:
        draft.parts[draft.own].cited |= {one._replace(note=key).line() for one in cited}
    # A web page must not choose when a note is recalled.
    if new.useful_for and draft.edits and not draft.is_outside:
        draft.parts[draft.own].cited |= useful_lines(key, uses_in(new.useful_for))
    if old and cited and draft.request and draft.request.is_confirmed and not old.is_labelled:
        draft.parts[draft.own].cited |= subject_line(draft, new.block, old.text, cited)
    if last_day and last_day < draft.now.date():
        draft.summary += f" But today is {draft.now.date()}, so it has expired and is hidden."
    if new.tags:
        _tag(draft, _path_for(draft, new), new.tags)
    if is_shared:
        draft.summary += f" {_FOR_ALL if old else _ONLY_HERE}"
    elif is_narrowed:
        draft.summary += " It holds only in this project."
    if draft.is_outside and (draft.edits or cited):
        draft.summary += f" {_SHOWN if cited else _WAITS}"
    if not draft.is_outside:
        Repeats(draft, draft.own, None).end_watches([own_words(new.words)])
    if not draft.actor.is_agent and (old or key in draft.labels(draft.own).keys):
        for path in {_path_for(draft, new), *draft.edits}:
            draft.trust(path, [key])  # These are now the host's own words.


def _write(
    draft: Draft, new: _NoteToSave, old: Target | None, cited: list[Citation]
) -> _NoteToSave:
    """Put the note in its file, and return it with the marks that it was given."""
    path, first = _path_for(draft, new), old.notes[0] if old else None
    if first and new.topic is None and not (new.pinned or new.everywhere):
        path = first.path
    # A model that corrects a pinned fact seldom remembers to pin it again.
    was_pinned = first and path == first.path and without_pin(first.block.text) != first.block.text
    if (new.pinned or (was_pinned and draft.actor.is_agent)) and not is_pinned(new.block):
        new = new._replace(words=with_mark(new.words, "(pinned)"))
    words, topic, section, *_ = new
    if old:
        from ._forget.forget import correct

        correct(draft, old, path, words, section, topic, cited)
    elif new.pinned and (twins := _unpinned_twins(draft, words, section)):
        supersede(draft, twins, path, words, section, topic)
        draft.summary = f"Pinned in {draft.shown(path)}."
    elif (saved_in := add(draft, path, words, section, topic)) and draft.actor.is_agent:
        draft.summary += _remark_on_rivals(draft, saved_in, new.block, section)
    return new


def _path_for(draft: Draft, new: _NoteToSave) -> str:
    space = draft.own.base if new.everywhere else draft.own
    return draft.briefing(space) if new.topic is None else topic_path(draft, new.topic, space)


def _drop_first_try(draft: Draft, new: _NoteToSave) -> None:
    """Remove this turn's earlier wording of the same fact, for which no source was found.

    The model was told to save the fact again in the person's words, and has just done so.
    """
    space, words = draft.own, content_words(new.words)
    records = takewhile(lambda one: one.turn == draft.turn, draft.history(space).newest_first())
    tries = [
        (len(words & content_words(note.text)), space.path(file.name), note.key)
        for record in records
        for file in (record.files if record.outside and record.reason == "remember" else ())
        for note in notes_in(file.added)
        if note.key != new.block.key and not draft.sources(space).of(note.key)
    ]
    shared, path, key = max(tries, default=(0, "", ""))
    if shared and key in draft.outside_keys(path):
        labelled = (one for one in parse(draft.text(path)) if one.key in draft.outside_keys(path))
        going = [block for block in labelled if block.key == key or block.level]
        remove_with_headings(draft, path, going, may_delete=draft.is_outside_name(path))


def _unpinned_twins(draft: Draft, words: str, section: str | None) -> list[Placed]:
    """Return the unpinned note that has these words already, so that it can be pinned instead."""
    for path in [draft.briefing(draft.own), *overflow_paths(draft)]:
        twin = twin_of(notes_in(draft.text(path)), without_pin(words), section)
        if twin and not is_pinned(twin) and twin.key not in draft.disclose.withheld_keys(path):
            return [Placed(path, twin, "")]
    return []


def _tag(draft: Draft, path: str, tags: list[str]) -> None:
    """Add to a topic's tags."""
    text = draft.text(path)
    old = frontmatter.tags_of(frontmatter.split(text)[0])
    by_fold: dict[str, str] = {}
    for tag in (*old, *frontmatter.tags_of({"tags": list(map(squeezed, tags))})):
        by_fold.setdefault(folded(tag), tag)
    if len(by_fold) == len(set(map(folded, old))):
        return
    if draft.is_outside and draft.exists(path):  # The topic's whole frontmatter would be labelled.
        draft.summary += " Its tags stay as they are, since this conversation is untrusted."
        return
    draft.write(path, frontmatter.update(text, {"tags": list(by_fold.values())}))
    draft.summary += " The topic is tagged."


# Telling the model that its new note may repeat or contradict an older one.

_MAX_NAMED = 2
_MAX_CHARS = 300
#: Two notes that start with the same one of these words can seldom both be true.
_ONE_AT_A_TIME = "lives works prefers name born birthday age"


def _remark_on_rivals(draft: Draft, path: str, new: Block, section: str | None) -> str:
    """Return a remark on older notes that the new one may repeat or contradict.

    It is only a hint that goes by shared words, and the model decides whether the older note goes.
    Only the note's own file and the briefing are looked in, so that a write opens no other topic.
    """
    text, found = own_words(new.text), list[str]()
    words = ordered_words(text) if len(text) <= _MAX_CHARS else []
    near, least_shared = with_synonyms(set(words)), max(len(set(words)) - 2, 1) / 2
    for one in dict.fromkeys([path, draft.briefing(draft.own)]) if near else ():
        with suppress(UnreadableError):
            for note in reversed(notes_in(draft.text(one))):
                # Under "Acme" and under "Birch", the same words are about different things.
                is_apart = None not in (section, note.section) and section != note.section
                if len(found) == _MAX_NAMED or is_apart or len(note.source) > _MAX_CHARS:
                    continue
                # A rival has the new note's first word, or about half of all its words.
                shared = near.intersection(terms_of(note.source))
                is_near = words[0] in shared or len(shared) >= least_shared
                if not is_near or note.key == new.key:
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
    """Return "is much like", "may contradict" or None for a new note and an old one.

    For example, "Lives in York" may contradict "Lives in Leeds", since the two start alike.
    """
    was, now = ordered_words(old), ordered_words(new)
    lost, gained = set(was) - with_synonyms(set(now)), set(now) - with_synonyms(set(was))
    if not (lost and gained):
        if not is_near_twin(set(was), set(now)):
            return None
        return "is much like" if has_negation(old) == has_negation(new) else "may contradict"
    has_other_figure = all(map(str.isdigit, lost | gained))
    is_single = was[0] in terms_of(_ONE_AT_A_TIME) or was[:2] == now[:2] or has_other_figure
    return "may contradict" if was[0] == now[0] and is_single and len(lost) <= 2 else None
