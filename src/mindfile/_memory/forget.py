"""Forgetting a fact, and correcting one, in the messages, logs and digests that state it too."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from .._core.draft import Draft
from .._errors import NotFoundError
from .._format.layout import Space, digest, locate
from .._format.retractions import (
    RECORD_KINDS,
    Retractions,
    Sentence,
    forgotten_line,
    replaced_line,
    sentence_line,
    sentences_of_file,
    sentences_of_message,
    watch_line,
)
from .._format.transcripts import messages_in
from .._text.blocks import Block, notes_in, parse, without_bullet
from .._text.editing import remove_blocks
from .._text.expiry import without_mark
from .._text.quoting import one_line
from .._text.statements import Statement, restates, sentences_in, statement_of
from .conversations import transcript_paths
from .mentions import Fact, Mention, MentionFinder, MentionKind, Mentions, facts_of
from .notes import Placed, find_note, own_words, remove_notes
from .quotations import is_stated_by, quoted_in
from .topic_names import existing_topic

_MAX_NAMED = 3
_PLACES: dict[MentionKind, str] = {
    "message": "messages",
    "reply": "replies",
    "log": "logs",
    "digest": "digests",
    "archive": "the archive",
}


def forget_note(
    draft: Draft, wanted: object, topic: str | None, section: str | None, *, sources: bool
) -> None:
    draft.allow("forget")
    paths = [] if topic is None else [existing_topic(draft, topic)]
    try:
        found = find_note(draft, wanted, paths, section)
    except NotFoundError:
        if sources and isinstance(wanted, str) and not paths and _forget_unsaved(draft, wanted):
            return
        raise
    path, block = found[0].path, found[0].block
    facts = facts_of(draft, path, [block]) if sources else []
    remove_notes(draft, found)
    draft.summary = f"Forgot 1 note in {draft.disclose.name_for(path)}."
    if sources:
        _remove_twins(draft, locate(path)[0], block)
        _remove_empty_places(draft, path, block)
        draft.summary += _retract(draft, locate(path)[0], facts)


def forget_topic(draft: Draft, path: str, *, sources: bool) -> None:
    facts = facts_of(draft, path, notes_in(draft.text(path))) if sources else []
    draft.delete(path)
    draft.summary = f"Forgot the topic {draft.shown(path)}."
    if sources:
        draft.summary += _retract(draft, locate(path)[0], facts)


def supersede_sources(draft: Draft, old: Placed, fact: Fact, path: str, new: Block) -> None:
    """Tie what stated the old note to the new one, which is saved in the file at `path`."""
    space, name = locate(path)
    if space != locate(old.path)[0] or not _has_sources(draft, space) or new.key == old.block.key:
        return
    if draft.is_outside and old.block.key in draft.outside_keys(old.path):
        return  # a page's correction of a page's note says nothing of what the person said
    for id_, fate in draft.retractions(space).fates.items():
        if fate and fate.key == old.block.key:  # what the old note replaced, the new one now does
            draft.unretracted[space].add(replaced_line(id_, *fate))
            draft.retracted[space].add(replaced_line(id_, new.key, digest(name)))
    before, now = statement_of(fact.text), statement_of(own_words(new.text))
    if _only_adds(fact.text, own_words(new.text)):
        return
    _remove_twins(draft, space, old.block, but=new)
    stale = [
        one.sentence.key
        for one in MentionFinder(draft, space, [fact]).find(fact).found
        if not _is_request(draft, one) and _is_outdated(one, before, now)
    ]
    if stale:
        id_ = _new_id(draft, space, fact)
        draft.retracted[space].add(replaced_line(id_, new.key, digest(name)))
        draft.retracted[space].update(sentence_line(id_, key) for key in stale)


def retract_echoes_since(draft: Draft, space: Space, lines: Collection[str]) -> None:
    """For a forget that had to wait: the agent has meanwhile replied, with no watch in place."""
    waited = Retractions(space, "\n".join(lines).encode())
    for sentence in _labelled_sentences(draft, space) if waited.watched else ():
        if id_ := waited.watch_on(sentence.text):
            draft.echoes[space].add(sentence_line(id_, sentence.key))


def _labelled_sentences(draft: Draft, space: Space) -> Iterator[Sentence]:
    for path in transcript_paths(draft, space):
        for _, _, message in messages_in(draft.view.read(path) or b""):
            if message.role == "agent" and message.outside:
                yield from sentences_of_message(message)
    for name in draft.stats(space):
        if draft.access.kind(space, name) in RECORD_KINDS and draft.labels(space).keys_in(name):
            labelled = draft.outside_keys(space.path(name))
            for note in notes_in(draft.text(space.path(name))):
                if note.key in labelled:
                    yield from sentences_of_file(name, note.source)


def _forget_unsaved(draft: Draft, text: str) -> bool:
    """Retract a log line, or what was only said. False if nothing states it, or a note does."""
    facts = [Fact(one.text) for one in sentences_of_file("", text)]  # without a log line's time
    finder = MentionFinder(draft, draft.own, facts)
    mentions = [finder.find(fact) for fact in facts]
    said = [one for each in mentions for one in each.found if not _is_request(draft, one)]
    is_exact = any(one.sentence.text == fact.text for one in said for fact in facts)
    if not said or (any(each.similar for each in mentions) and not is_exact):
        return False
    draft.summary = "No note has this text." + _store(draft, draft.own, facts, mentions)
    return True


def _retract(draft: Draft, space: Space, facts: Sequence[Fact]) -> str:
    if not _has_sources(draft, space):
        return ""
    facts = [*facts, *(part for fact in facts for part in _parts(fact))]
    finder = MentionFinder(draft, space, facts)
    return _store(draft, space, facts, [finder.find(fact) for fact in facts])


def _parts(fact: Fact) -> list[Fact]:
    """The sentences of a longer note, which may each have been said on another day."""
    texts = [without_bullet(one) for one in sentences_in(fact.text)]
    parts = [text for text in texts if " " in text and not text.endswith(":")]
    return [Fact(text, fact.setting) for text in parts] if len(texts) > 1 else []


def _has_sources(draft: Draft, space: Space) -> bool:
    """A mounted home's conversations are not this audience's."""
    return space.is_memory and draft.access.reads_all(space)


def _store(draft: Draft, space: Space, facts: Sequence[Fact], mentions: Sequence[Mentions]) -> str:
    """Add the retractions to the draft, and say what they hide."""
    hidden: dict[Sentence, Mention] = {}
    for fact, each in zip(facts, mentions, strict=True):
        new = [one for one in each.found if not _is_forgotten(draft, space, one)]
        wanted, id_ = statement_of(fact.text), _new_id(draft, space, fact)
        lines = [sentence_line(id_, one.sentence.key) for one in new]
        # A labelled turn may remove a labelled note by itself. A watch alone would make it wait.
        if wanted.words and (new or not draft.is_outside):
            lines.append(watch_line(id_, wanted._replace(names=each.own_names)))
            if draft.turn and each.own_words:
                lines.append(watch_line(id_, wanted._replace(names=each.own_words), draft.turn))
        if lines:
            draft.retracted[space].update([forgotten_line(id_), *lines])
        hidden |= {one.sentence: one for one in new}
    draft.hidden_sentences = [sentence.text for sentence in hidden]
    return _what_was_hidden(list(hidden.values())) + _what_stays(draft, space, mentions)


def _what_was_hidden(hidden: Sequence[Mention]) -> str:
    on_disk = " The owner can still see and undo this: only their purge destroys the text."
    counts = Counter(one.kind for one in hidden)
    if not counts:
        return f" No message, log or digest states it.{on_disk}"
    places = ", ".join(
        f"{counts[kind]} in {place}" for kind, place in _PLACES.items() if counts[kind]
    )
    return f" The sentences that state it are hidden from now on: {places}.{on_disk}"


def _what_stays(draft: Draft, space: Space, mentions: Sequence[Mentions]) -> str:
    notes = [note for each in mentions for note in each.similar]
    texts = [note.block.text for note in notes if draft.disclose.is_trusted(note.path, note.block)]
    said = (
        one.sentence.text
        for each in (mentions if draft.permits("search") else ())
        for one in each.related()
        if not (one.is_outside or _is_request(draft, one))
        if one.sentence.key not in draft.retractions(space).ids
        if one.sentence.text not in draft.hidden_sentences
    )
    named: dict[str, str] = {}
    for text in chain(texts, said):
        named[text] = repr(one_line(text)[:300])
        if len(named) == _MAX_NAMED:
            break
    listed = "; ".join(named.values())
    return f" These stay, so forget each that should go too: {listed}." if named else ""


def _remove_twins(draft: Draft, space: Space, block: Block, but: Block | None = None) -> None:
    """A labelled turn saves a fact twice, as its own note and as a quotation. They go together."""
    labels, quotation = draft.labels(space), quoted_in(block)

    def is_twin(path: str, other: Block) -> bool:
        if but and other.key == but.key:
            return False
        if words := quoted_in(other):
            return restates(statement_of(words), statement_of(own_words(block.text)))
        if quotation and other.key in draft.outside_keys(path):
            return is_stated_by(other.text, quotation)
        return False

    for name in draft.stats(space) if labels.data else ():
        path, kind = space.path(name), draft.access.kind(space, name)
        if kind == "briefing" or (kind == "topic" and labels.keys_in(name)):
            text = draft.text(path)
            if twins := [note for note in notes_in(text) if is_twin(path, note)]:
                draft.write(path, remove_blocks(text, twins))


def _remove_empty_places(draft: Draft, path: str, note: Block) -> None:
    """The note's heading or topic may tell as much as it did, so they do not stay behind alone."""
    if draft.is_outside:
        return  # to remove a trusted heading, it would have to wait
    blocks = parse(draft.text(path))
    notes = [block for block in blocks if block.kind == "note"]
    if not notes and draft.kind(path) == "topic":
        draft.delete(path)
        return
    empty = [
        heading
        for heading in blocks
        if heading.level > 1 and heading.headings == note.headings
        if not any(one.headings[: len(note.headings)] == note.headings for one in notes)
    ]
    if empty:
        draft.write(path, remove_blocks(draft.text(path), empty))


def _only_adds(old: str, new: str) -> bool:
    """As "Has a dog called Rex" does to "Has a dog". "Used to have a dog" has its words too."""
    before, now = statement_of(old), statement_of(new)
    goes_on = new.casefold().startswith(without_mark(old).casefold().rstrip("."))
    return goes_on and before.words <= now.words and len(before.negations) == len(now.negations)


def _is_outdated(one: Mention, before: Statement, now: Statement) -> bool:
    """Not if it has only the words that both notes have, nor if it tells of the change itself."""
    dropped, added = before.words - now.words, now.words - before.words
    if one.is_guess:
        return True
    if added & one.said.words and (added <= one.said.words or restates(one.said, now)):
        return False
    if not dropped and restates(one.said, before):
        return True
    is_reversed = bool(before.negations) != bool(now.negations)
    return bool(dropped & one.said.words) or (is_reversed and not restates(one.said, now))


def _is_request(draft: Draft, one: Mention) -> bool:
    return one.turn is not None and one.turn == draft.turn


def _is_forgotten(draft: Draft, space: Space, one: Mention) -> bool:
    retractions = draft.retractions(space)
    id_ = retractions.ids.get(one.sentence.key)
    return id_ is not None and retractions.fates[id_] is None


def _new_id(draft: Draft, space: Space, fact: Fact) -> str:
    """It is the same if the call is repeated, so that one proposal waits and not two."""
    last = draft.history(space).last_id
    return last[:13] + digest(f"{last}\n{fact.text}")[:7]
