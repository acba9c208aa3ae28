"""What a forget or a correction names, and whether the person has asked for it.

A `Target` is a note or a listed line, with the sentences that state it. Those are found through
recorded sources and the search index, so the cost is the same in a large memory as in a small one.

In a turn that has seen content from outside, a target also needs the person's consent. A web page
can make the model call `memory_forget`, but it cannot change what the person typed. So the judge is
shown only the person's message and the old text, and is asked whether the one asks to be rid of the
other. If so, the change applies at once. If not, or if there is no judge, it waits for a person.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import attrs

from .._core.citations import (
    Said,
    cited_message,
    is_of_this_turn,
    latest_in_conversation,
    logged_in,
    name_with_hash,
)
from .._core.draft import Request
from .._core.judge import Pair, has_judge, verdicts
from .._core.model import ModelError
from .._core.note_edits import NOTE_KINDS
from .._core.reading import Reading
from .._core.remarks import REMARK
from .._core.scope import Scope
from .._errors import NotFoundError, UnreadableError
from .._format.layout import Space, locate
from .._format.retractions import RECORD_KINDS, Sentence, sentences_of_file
from .._format.sources import BLOCK, Citation
from .._format.transcripts import Message
from .._language.likeness import (
    content_words,
    covering,
    distinctive,
    has_most,
    has_same_words,
    only_asks_to_forget,
    ordered_words,
    restates,
)
from .._language.sentences import sentences_in
from .._language.words import terms_of
from .._memory.notes import QUOTATION, Placed, find_note, own_words, placed_notes
from .._memory.topic_names import topic_paths
from .._recall.indexes import Lookup, Occurrence
from .._text.blocks import Block, squeezed, without_bullet, without_comments
from .._text.editing import is_pinned
from .provenance import Tracer

_KINDS = ("message", *RECORD_KINDS, *NOTE_KINDS)
#: A word is looked up by itself only if it is in at most so many notes and messages.
_RARE = 50
_MAX_QUERIES = 5
#: The questions for the judge.
FORGET = "The person asks the assistant to forget this, or the subject that it is about: {}"
REPLACE = "The person says that this has changed, or no longer holds: {}"
_MAX_JUDGED_CHARS = 2000
#: The turn's own message is among this many latest ones, even in a busy channel.
_REACH = 20


@attrs.define
class Target:
    """One thing to forget or to correct."""

    #: Its words. If the person's message is shown in a note's place, these are that message's.
    text: str
    #: The notes to remove.
    notes: list[Placed] = attrs.Factory(list)
    #: The recorded sources of those notes.
    citations: list[Citation] = attrs.Factory(list)
    #: Other sentences that state it: those of messages, and those of logs, digests and the archive.
    said: list[tuple[Said, Sentence]] = attrs.Factory(list)
    recorded: list[Sentence] = attrs.Factory(list)
    #: Whether a labelled turn worded it. Such text is never put to the judge.
    is_labelled: bool = False
    #: In a project, the sentences that state it in the audience's own memory.
    under: Target | None = None

    @property
    def keys(self) -> list[str]:
        """Return the hashes that identify it, so that a repeated request makes one proposal."""
        sentences = [*(sentence for _, sentence in self.said), *self.recorded]
        keys = [note.block.key for note in self.notes] or [one.key[1] for one in sentences[:1]]
        return keys or (self.under.keys if self.under else [])


class Targets:
    """Finds targets in the caller's own memory, for the length of one read or change."""

    def __init__(self, reading: Reading, space: Space | None = None) -> None:
        self._reading, self._space = reading, space or reading.own
        self._tracer = Tracer(reading, self._space)
        self._under = Targets(reading, self._space.base) if self._space.project_folder else None

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self._reading, self._space)

    def find_notes(
        self, wanted: object, paths: Sequence[str] = (), section: str | None = None
    ) -> list[Placed]:
        """Like `find_note`, but it opens only the topics that have the words.

        The model knows some labelled notes only by the message that is shown in their place, so
        that finds them too.
        """
        reading = self._reading
        text = REMARK.sub("", wanted.strip()) if isinstance(wanted, str) else ""
        try:
            return find_note(reading, text or wanted, paths, section, self._topics_with(text))
        except NotFoundError:
            if found := self._shown_as(own_words(without_bullet(text.lstrip("> "))), paths):
                return found
            if self._under and not paths:  # It may have been saved for everywhere.
                with suppress(NotFoundError):
                    under = [reading.briefing(self._space.base), *self._under._topics_with(text)]
                    return find_note(reading, text or wanted, under, section)
            raise

    def of_notes(self, notes: Sequence[Placed], *, sources: bool = True) -> Target:
        """Return the target for a note and its copies."""
        reading, (path, block, _) = self._reading, notes[0]
        space, is_labelled = locate(path)[0], block.key in reading.outside_keys(path)
        shown = reading.disclose.stand_ins(path).get(block.key) if is_labelled else None
        text = own_words(without_bullet(shown) if shown else block.text)
        target = Target(text, list(notes), is_labelled=is_labelled and not shown)
        # Sources are left alone in two cases. If the note is in a memory that is only mounted here,
        # its conversations belong to someone else. And if a labelled turn removes a labelled note,
        # a web page may have chosen its words, so they must not decide which messages are hidden.
        is_reachable = (
            space in (self._space, self._space.base)
            and reading.access.reads_all(space)
            and space.is_memory
        )
        if sources and is_reachable and not (target.is_labelled and reading.is_outside):
            for note in {note.block.key: note for note in notes}.values():
                self._add_sources(target, space.name(note.path), note.block)
            self._add_restating(target, own_words(block.text))
        return target

    def of_topic(self, path: str, *, sources: bool) -> list[Target]:
        """Return a target for each note of a topic."""
        notes, (space, name) = placed_notes(self._reading, path), locate(path)
        if sources and space == self._space:  # One pass over the journal serves for all of them.
            self._tracer.written(name, [note.block for note in notes])
        return [self.of_notes([note], sources=sources) for note in notes]

    def _add_sources(self, target: Target, name: str, block: Block) -> None:
        """Add a note's recorded sources to the target."""
        reading, space = self._reading, self._space
        target.citations += (citations := self._tracer.citations_of(name, block))
        if not all(cited_message(reading, space, one) for one in citations):
            # A message has expired or was rewound, but the journal still knows the note's turn.
            wordings = self._tracer.first_wordings(self._tracer.written(name, [block])[0])
            turns = (one.record.turn for one in wordings if one.record)
            target.recorded += logged_in(reading, space, turns)

    def of_text(self, text: str) -> Target | None:
        """Return the target for something that was only said or logged, or None if nothing was."""
        bare = " ".join(one.text for one in sentences_of_file("", text))  # without a log's time
        target = Target(own_words(bare))
        self._add_restating(target, target.text)
        earlier = [said for said, _ in target.said if not is_of_this_turn(self._reading, said)]
        return target if earlier or target.recorded or target.notes or target.under else None

    def of_id(self, id_: str) -> Target:
        """Return the target for an id that an earlier forget has listed."""
        reading, space = self._reading, self._space
        for citation in reading.sources(space).of(id_) if len(id_) < 16 else ():
            if citation.place == BLOCK:
                if target := self._of_block(citation):
                    return target
            elif said := cited_message(reading, space, citation):
                is_reply = said.message.role == "agent"  # A reply is listed whole.
                sentences = said.sentences if is_reply else said.cited_in([citation])
                text = " ".join(one.text for one in sentences)
                pairs = [(said, one) for one in sentences]
                return Target(text, said=pairs, is_labelled=said.message.outside)
        if self._under:
            found = self._under.of_id(id_)
            wrapped = Target(found.text, is_labelled=found.is_labelled, under=found)
            return self.of_notes(found.notes) if found.notes else wrapped
        raise NotFoundError(f"No listed line has the id {id_!r:.20}, or that line is gone.")

    def _of_block(self, citation: Citation) -> Target | None:
        """Return the target for a listed note, log line or part of a digest, if it is left."""
        reading, space = self._reading, self._space
        if not (name := name_with_hash(reading, space, citation.file)):
            return None
        path = space.path(name)
        notes = [one for one in placed_notes(reading, path) if one.block.key == citation.sentence]
        if not notes or reading.kind(path) in NOTE_KINDS:
            return self.of_notes(notes) if notes else None
        block, labelled = notes[0].block, reading.outside_keys(path)
        sentences = sentences_of_file(name, block.source)
        return Target(block.text, recorded=sentences, is_labelled=block.key in labelled)

    def _topics_with(self, text: str) -> Iterator[str]:
        """Yield the topics that may hold a note of this text. For an id, that is all of them."""
        terms = terms_of(own_words(without_bullet(text.lstrip("> ")).lower()))
        if not terms or (len(terms) == 1 and any(map(str.isdigit, text))):
            yield from topic_paths(self._reading, self._space)
            return
        # If none has all words, those with the longest let the error name the closest notes.
        for wanted in (content_words(own_words(text).lower()) or terms, [max(terms, key=len)]):
            if names := {match.name for match in self._lookup.having(wanted, ["topic"])}:
                yield from map(self._space.path, sorted(names))
                return

    def _shown_as(self, text: str, paths: Sequence[str]) -> list[Placed]:
        """Return the labelled notes in whose place the model is shown this message."""
        reading, space = self._reading, self._space
        labels, found = reading.labels(space), list[Placed]()
        labelled = (space.path(n) for n in reading.kinds(space) if labels.keys_in(n))
        for path in paths or (labelled if labels.keys and text else ()):
            with suppress(UnreadableError):
                shown = reading.disclose.stand_ins(path) if reading.kind(path) in NOTE_KINDS else {}
                keys = {k for k in shown if has_same_words(own_words(shown[k][2:-1]), text)}
                found += [one for one in placed_notes(reading, path) if one.block.key in keys]
        return found

    def _add_restating(self, target: Target, text: str) -> None:
        """Add the sentences that plainly restate the text, or any one sentence of it."""
        if self._under:
            self._under._add_restating(under := Target(text), text)
            target.under = under if under.said or under.recorded else None
            target.notes += [note for note in under.notes if note not in target.notes]
        parts = [without_bullet(one) for one in sentences_in(text) if not one.endswith(":")]
        speaker = self._reading.audience and self._reading.audience.speaker
        for fact in dict.fromkeys([text, *(one for one in parts if " " in one)]):
            words = content_words(fact) - content_words(f"user {speaker or ''}")
            earlier = []
            for name, kind, start, content in self._candidates(fact, words):
                if isinstance(content, Message):
                    said = Said(name, start, content)
                    target.said += [(said, one) for one in _restating_by(said, fact, words)]
                    if said.is_the_persons and not is_of_this_turn(self._reading, said):
                        earlier.append(said)
                elif kind in RECORD_KINDS:
                    target.recorded += _restating_in(name, content, fact, words)
                elif _quotes_it(content, fact, words):
                    notes = placed_notes(self._reading, self._space.path(name))
                    new = (note for note in notes if note not in target.notes)
                    target.notes += [note for note in new if note.block == content]
            if earlier and not target.citations:
                target.said += _likeliest_source(earlier, fact, words)

    def _candidates(self, fact: str, words: frozenset[str]) -> Iterable[Occurrence]:
        """Return the notes and messages with all of the fact's distinctive words, or a rare one."""
        # A note may start with the speaker's name, which their own sentence has as "I".
        sure = distinctive(words - set(ordered_words(fact)[:1])) or distinctive(words) or words
        counts = self._lookup.counts(words) if len(words) > 3 else {}
        rarest = sorted((w for w in counts if counts[w] <= _RARE), key=lambda w: (counts[w], w))
        queries = [sure, *([word] for word in rarest[: min(len(words) // 2 + 1, _MAX_QUERIES)])]
        found = (one for terms in queries for one in self._lookup.having(terms, _KINDS))
        return {(one.name, one.start): one for one in found}.values()


def _likeliest_source(
    messages: Sequence[Said], fact: str, words: frozenset[str]
) -> list[tuple[Said, Sentence]]:
    """Guess the source of a note that has none recorded, such as one that the host saved.

    That is the message with most of the fact's words, if it has at least half of them.
    """
    best = max(messages, key=lambda one: len(words.intersection(terms_of(one.message.text))))
    if not has_most(best.message.text, fact, words, share=0.5):
        return []
    terms = [(set(terms_of(sentence.text)), 1) for sentence in best.sentences]
    return [(best, best.sentences[at]) for at in covering(words, terms)]


def _quotes_it(note: Block, fact: str, words: frozenset[str]) -> bool:
    """Return whether a note is a quotation, as format 1 saved them, that states the fact."""
    quoted = QUOTATION.fullmatch(note.text)
    return quoted is not None and restates(quoted[1], fact, words, by_person=True)


def _restating_by(said: Said, fact: str, words: frozenset[str]) -> Iterator[Sentence]:
    """Yield the sentences of a message that state the fact."""
    by_person = said.message.role != "agent"
    words = words - content_words(said.message.speaker or "") if by_person else words
    for one in said.sentences:
        if has_same_words(one.text, fact) or restates(one.text, fact, words, by_person=by_person):
            yield one


def _restating_in(name: str, block: Block, fact: str, words: frozenset[str]) -> list[Sentence]:
    """Return the sentences of a log's or a digest's block that state the fact.

    A sentence may be wrapped over several lines. It is judged whole, and hidden line by line.
    """
    wholes = sentences_in(squeezed(without_comments(block.text)))
    stating = [whole for whole in wholes if restates(whole, fact, words, by_person=False)]
    pieces = sentences_of_file(name, block.source) if stating else []
    return [one for one in pieces if any(squeezed(one.text) in whole for whole in stating)]


def asking_messages(reading: Reading) -> list[Said]:
    """Return the person's messages of the caller's turn."""
    latest = latest_in_conversation(reading, _REACH) if reading.actor.turn else []
    return [one for one in latest if is_of_this_turn(reading, one) and one.is_the_persons]


def confirmed(
    scope: Scope, asking: Sequence[Said], targets: Sequence[Target], claim: str
) -> list[bool]:
    """Return for each target whether the person's message asks for its removal.

    `claim` is `FORGET` or `REPLACE`. A message such as "Forget that I am vegan" needs no judge, and
    a pinned note always waits for a person.
    """
    message = " ".join(one.text for said in asking for one in said.own_sentences)
    # What a labelled turn has worded, another may remove without asking anyone.
    answers = [target.is_labelled for target in targets]
    doubtful = []
    for at, target in enumerate(targets):
        if answers[at] or not message or any(is_pinned(note.block) for note in target.notes):
            continue
        answers[at] = claim == FORGET and only_asks_to_forget(message, content_words(target.text))
        doubtful += [] if answers[at] else [at]
    evidence = f"The person's message: {message}"
    # A line such as "how does a debt plan work" belongs to a subject only in the light of others.
    # So what the judge refuses is asked once more, beside what it has agreed to.
    for _ in range(2 if has_judge(scope) and len(message) <= _MAX_JUDGED_CHARS else 0):
        assert scope.own
        claims = (claim.format(targets[at].text[:_MAX_JUDGED_CHARS]) for at in doubtful)
        with suppress(ModelError):  # The change then waits, and its reply says so.
            found = verdicts(scope, scope.own, [Pair(evidence, one, "request") for one in claims])
            for at, verdict in zip(doubtful, found, strict=True):
                answers[at] = verdict
        if not (agreed := [targets[at].text for at in doubtful if answers[at]]):
            break
        doubtful = [at for at in doubtful if not answers[at]]
        evidence += (
            "\nThe subject that they mean includes: " + " | ".join(agreed)[:_MAX_JUDGED_CHARS]
        )
    return answers


def request_for(targets: Sequence[Target], asking: Sequence[Said], is_confirmed: bool) -> Request:
    """Return what the write path needs in order to apply the change, or to make it wait."""
    keys = tuple(sorted({key for target in targets for key in target.keys}))
    return Request(is_confirmed, keys, asking[-1].cited_by("-").line() if asking else None)
