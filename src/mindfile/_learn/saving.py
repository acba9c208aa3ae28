"""Putting a run's facts into one draft. Each is saved, left to wait for a person, or refused.

The facts were checked against the notes as they were before the model was asked. By now those may
have changed, and an earlier fact of the same run may say the same. So each fact is compared with
the notes once more, under the lock, in the order in which it was said.
"""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime, timedelta

from .._core.draft import Draft
from .._core.note_edits import NOTE_KINDS
from .._core.policy import ALL_WRITES_WAIT, propose
from .._core.repeats import Repeats
from .._core.write import take_retractions
from .._errors import InvalidInputError, LimitError, NotAllowedError, UnreadableError
from .._forget.forget import correct
from .._forget.provenance import Source, Tracer, Written
from .._forget.targets import Targets
from .._format.layout import stem_of
from .._format.records import HAND
from .._format.retractions import hashed
from .._format.sources import replaces_line, useful_lines, uses_in
from .._language.likeness import (
    content_words,
    distinctive,
    has_cue,
    has_same_words,
    ordered_words,
    with_changes,
)
from .._memory.notes import Placed, own_words, placed_notes
from .._memory.remember import add
from .._memory.topic_names import topic_path
from .._text.blocks import notes_in, parse
from .._text.editing import as_item, is_pinned, remove_blocks
from .facts import GroundedFact, KnownNote, starts_with_name, without_name
from .progress import LearnedFact

#: A note that is learned this long after its message is shown with the message's date.
_LONG_AFTER = timedelta(days=30)


class Saving:
    """Puts facts into a draft when it is made, and then tells what became of each."""

    def __init__(self, draft: Draft, known: list[KnownNote], facts: list[GroundedFact]) -> None:
        """`known` has the notes as they were before the model was asked."""
        self._draft, self._space, self._known = draft, draft.own, list(known)
        self._tracer = Tracer(draft, draft.own)
        self._held: list[tuple[GroundedFact, str]] = []
        self.kept: list[LearnedFact] = []
        self.waiting: list[LearnedFact] = []
        self.refused: list[LearnedFact] = []
        self.proposals: list[str] = []
        for fact in facts:
            self._add(fact)
        # The proposals come last, so that each starts from the files as this change leaves them.
        for fact, why in self._held:
            self._propose(fact, why)

    def _add(self, fact: GroundedFact) -> None:
        """Save a fact, refuse it, or hold it back to be proposed."""
        old, twin = self._place_of(fact.replaces), self._twin(fact)
        standing = self._place_of(twin)
        if old and standing and standing != old and standing.path == old.path:
            # The agent saved the new fact, and left the old note standing beside it.
            fact, twin = fact._replace(text=standing.block.text), None
        if twin and twin.removed_at:
            self.refused.append(fact.told("a note that said it was removed after the message"))
        elif twin:
            self._cite(fact, twin.key, None)
            self._drop_labelled_twins(fact)
            self.refused.append(fact.told("a note says it already"))
        elif reason := self._reason_to_refuse(fact, old):
            self.refused.append(fact.told(reason))
        elif why := self._reason_to_wait(fact, old):
            self._held.append((fact, why))
            self._known.append(KnownNote.of_fact(fact.text, fact.topic))
        elif self._tried(fact, old):
            self._write(self._draft, fact, old)
            self._cite(fact, _key(fact), old)
            self._drop_labelled_twins(fact)
            self._known.append(KnownNote.of_fact(fact.text, fact.topic))
            self.kept.append(fact.told(replaces=old and old.block.text))

    def _place_of(self, note: KnownNote | None) -> Placed | None:
        """Return where a note stands now, or None if it is gone."""
        if note is None or note.removed_at:
            return None
        for path in dict.fromkeys(filter(None, [note.path, *self._draft.edits])):
            with suppress(UnreadableError):
                if same := [n for n in placed_notes(self._draft, path) if n.block.key == note.key]:
                    return min(same, key=lambda one: one.id != note.id)
        return None

    def _twin(self, fact: GroundedFact) -> KnownNote | None:
        """Return a note with the fact's very words, or else one that the judge takes for a twin."""
        same = (note for note in self._known if has_same_words(own_words(note.text), fact.text))
        alike = [note for note in same if note.may_repeat(fact.text, fact.topic, fact.at)]
        held = {_key(one) for one, _ in self._held}
        # A twin may be a fact of this run that was refused, or that a later one has replaced.
        twins = (*alike, *fact.twins)
        there = (one for one in twins if one.removed_at or one.key in held or self._place_of(one))
        return min(there, key=lambda note: bool(note.removed_at), default=None)

    def _reason_to_refuse(self, fact: GroundedFact, old: Placed | None) -> str | None:
        if any(map(self._draft.retractions(self._space).id_of, fact.quote.sentences)):
            return "its quote was forgotten or corrected meanwhile"
        if old and is_pinned(old.block):
            return "the note that it would replace is pinned"
        if old and any(_is_later(one.at, fact) for one in self._sources_of(old)):
            return "the note that it would replace is from a later message"
        return None

    def _reason_to_wait(self, fact: GroundedFact, old: Placed | None) -> str | None:
        """Return why a person must approve the fact, or None if it can be saved at once.

        These tests go by words and may be wrong, so they only ask a person and never refuse.
        """
        if self._draft.settings.approve_writes:
            return ALL_WRITES_WAIT
        if self._may_be_forgotten(fact):
            return "it may be about something that the person asked to forget"
        if old is None:
            return None
        if any(has_cue(text, "rules") for text in (old.block.text, *old.block.headings)):
            return "it would replace a rule"
        if self._space.kind == "channel" and not self._is_of(old, fact.quote.speaker):
            return "it would replace a note that is not this speaker's"
        if not _is_about_the_same(own_words(old.block.text), fact):
            return "it would replace a note that seems to be about something else"
        record = self._tracer.first_wordings(self._written(old))[0].record
        is_dated = record is not None and record.by != HAND and not self._sources_of(old)
        if record and is_dated and _is_later(record.at, fact):
            return "it would replace a note that was written after the message"
        return None

    def _may_be_forgotten(self, fact: GroundedFact) -> bool:
        """Return whether it has a rare word of a fact that was forgotten around its time."""
        draft, said_at = self._draft, fact.at or self._draft.now
        words = hashed(distinctive(content_words(without_name(fact.text, fact.quote.speaker))))
        repeats = Repeats(draft, self._space, stem_of(fact.quote.said.name))
        return any(
            said_at.timestamp() <= watch.since + 1 or repeats.applies(watch, said_at)
            for watch in draft.retractions(self._space).watched
            if watch.since is not None and words & watch.words
        )

    def _is_of(self, note: Placed, speaker: str | None) -> bool:
        """Return whether a note of a channel is about this speaker, or came from them alone."""
        speakers = {source.speaker for source in self._sources_of(note)}
        return starts_with_name(note.block.text, speaker) or speakers == {speaker}

    def _written(self, note: Placed) -> Written:
        return self._tracer.written(self._space.name(note.path), [note.block])[0]

    def _sources_of(self, note: Placed) -> list[Source]:
        return self._tracer.sources(self._written(note))

    def _tried(self, fact: GroundedFact, old: Placed | None) -> Draft | None:
        """Return a copy of the draft with the fact saved, so that a failure leaves no half."""
        draft = self._draft
        trial = Draft(draft.store, draft.view, draft.audience, draft.actor)
        trial.edits = dict(draft.edits)
        try:
            self._write(trial, fact, old)
        except (InvalidInputError, LimitError, NotAllowedError, UnreadableError) as error:
            self.refused.append(fact.told(str(error)))
            return None
        return trial

    def _write(self, draft: Draft, fact: GroundedFact, old: Placed | None) -> None:
        key = _key(fact)
        if old:
            path = old.path
            target = Targets(draft).of_notes([old])
            correct(draft, target, path, fact.text, cited=fact.quote.cited_by(key))
        else:
            path = topic_path(draft, fact.topic) if fact.topic else ""
            if not path or draft.is_outside_name(path):
                path = draft.briefing(self._space)
            topic = None if draft.kind(path) == "briefing" else fact.topic
            path = add(draft, path, fact.text, None, topic) or path
        draft.trust(path, [key])  # A labelled turn may have saved the same words.
        if fact.at:  # The note is as old as its message, however late it is learned.
            draft.dates[key] = fact.at
            draft.written[path] = max(fact.at, draft.written.get(path, fact.at))

    def _drop_labelled_twins(self, fact: GroundedFact) -> None:
        """Remove the labelled notes that came from the fact's sentence and say much the same.

        The agent may have saved the fact in a turn that read a web page. The learned note is
        trusted, and takes that one's place.
        """
        draft, space, words = self._draft, self._space, content_words(fact.text)
        sources, labels = draft.sources(space), draft.labels(space)
        keys = {key for one in fact.quote.sentences for key in sources.notes_from(one.key)}
        keys = (keys & labels.keys) - {_key(fact)}
        for name in draft.kinds(space) if keys else ():
            if keys & labels.keys_in(name) and draft.kind(path := space.path(name)) in NOTE_KINDS:
                notes = (note for note in notes_in(draft.text(path)) if note.key in keys)
                # One sentence may tell two facts, of which only this one was learned.
                twins = [
                    n for n in notes if 2 * len(words & (own := content_words(n.text))) >= len(own)
                ]
                draft.write(path, remove_blocks(draft.text(path), twins))
                draft.follows_edits = False

    def _propose(self, fact: GroundedFact, why: str) -> None:
        draft, old = self._draft, self._place_of(fact.replaces)
        if not (trial := self._tried(fact, old)):
            return
        files = [
            {"path": path, "before": before.text if before else None, "after": new and new.text}
            for path, (_, new) in trial.edits.items()
            if (before := draft.file(path)) != new
        ]
        if not files:
            self.refused.append(fact.told("the same note waits for review already"))
            return
        content = {**take_retractions(trial), "files": files}
        try:
            id_ = propose(draft, self._space, "change", reason="remember", why=why, **content)
        except LimitError as error:
            self.refused.append(fact.told(str(error)))
        else:
            self.proposals.append(id_)
            self._cite(fact, _key(fact), old)
            self.waiting.append(fact.told(why, old and old.block.text))

    def _cite(self, fact: GroundedFact, key: str, old: Placed | None) -> None:
        """Record which sentences a note came from, what it replaced and its uses."""
        draft, lines = self._draft, self._draft.parts[self._space].cited
        lines.update(citation.line() for citation in fact.quote.cited_by(key))
        if old:
            lines.add(replaces_line(key, old.block.key))
        is_new = all(note.key != key for note in self._known if note.path)
        if is_new:
            lines.update(useful_lines(key, uses_in(fact.useful_for)))
        if is_new and fact.at and draft.now - fact.at > _LONG_AFTER:
            lines.add(f"said {key} {fact.at.astimezone(draft.now.tzinfo).date()}")


def _key(fact: GroundedFact) -> str:
    return parse(as_item(fact.text))[0].key


def _is_later(at: datetime | None, fact: GroundedFact) -> bool:
    return at is not None and fact.at is not None and at > fact.at


def _is_about_the_same(note: str, fact: GroundedFact) -> bool:
    """Return whether the fact or its quote has the word that the old note starts with.

    "Lives in York" may replace "Lives in Leeds", but not "Sister lives in Leeds". A note on health
    needs all of its words, because a second allergy does not end the first.
    """
    old = ordered_words(without_name(note, fact.quote.speaker))
    said = [fact.text, *(sentence.text for sentence in fact.quote.sentences)]
    words = with_changes(content_words("\n".join(said)))
    is_a_state = len(with_changes(set(old[:1]))) > 1 and not distinctive(set(old[:1]))
    return words.issuperset(old if has_cue(note, "vital") and not is_a_state else old[:1])
