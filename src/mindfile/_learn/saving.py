"""Putting a run's facts into one draft: each is saved, left to wait for a person, or refused."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime

from .._core.draft import Draft
from .._core.policy import ALL_WRITES_WAIT, propose
from .._core.write import take_retractions
from .._errors import InvalidInputError, LimitError, NotAllowedError, UnreadableError
from .._format.layout import digest, is_overflow, locate
from .._format.records import HAND
from .._format.sources import Citation, Sources, replaces_line
from .._language.cues import has_cue
from .._memory.notes import own_words
from .._memory.provenance import Source, Tracer, Written
from .._memory.remember import add, correct
from .._memory.topic_names import topic_path
from .._text import expiry
from .._text.blocks import parse, without_bullet
from .._text.editing import as_item
from .._text.likeness import have_one_subject, meaning_of, says_already
from .._text.pins import is_pinned
from .._text.statements import words_in
from .evidence import without_name
from .facts import GroundedFact, starts_with_name
from .known_notes import KnownNote, known_notes
from .results import LearnedFact

#: A second allergy does not end the first.
_ADDING_UP = words_in(["allergic allergy intolerant"])


class Saving:
    def __init__(self, draft: Draft, transcript: str, notes: Mapping[str, str]) -> None:
        """`notes` has the text that each note had when the model was shown it, by its id."""
        self._draft, self._space, self._shown = draft, draft.own, notes
        self._transcript = digest(draft.own.name(transcript))
        self._tracer = Tracer(draft, draft.own)
        self._lines: set[str] = set()
        self._held: list[tuple[GroundedFact, str]] = []
        #: Who said each note that this run saves, by its key.
        self._speakers: dict[str, str | None] = {}
        self.kept: list[LearnedFact] = []
        self.waiting: list[LearnedFact] = []
        self.refused: list[LearnedFact] = []
        self.proposals: list[str] = []

    def add(self, fact: GroundedFact) -> None:
        old = self._replaced(fact)
        twin = self._twin(fact, old)
        if old and twin and twin != old and twin.placed.path == old.placed.path:
            # The agent saved the new fact, and left the old note standing beside it.
            fact, twin = fact._replace(text=twin.placed.block.text), None
        if twin:
            self._cite(fact, twin.placed.block.key, None)
            self.refused.append(fact.told("a note says it already"))
        elif reason := self._reason_to_refuse(fact, old):
            self.refused.append(fact.told(reason))
        elif why := self._reason_to_wait(fact, old):
            self._held.append((fact, why))
        elif self._tried(fact, old):
            self._write(self._draft, fact, old)
            self._cite(fact, _key(fact), old)
            self._speakers[_key(fact)] = fact.quote.message.speaker
            self.kept.append(fact.told(replaces=old and old.shown.text))

    def finish(self) -> None:
        """Proposals come last, so that each starts from the files as this change leaves them."""
        draft = self._draft
        for fact, why in self._held:
            old = self._replaced(fact)
            if trial := self._tried(fact, old):
                self._propose(trial, fact, old, why)
        sources = Sources.load(draft.view, self._space, draft.store.cache)
        draft.keep(self._space, *sources.step(self._lines, ()))

    def _replaced(self, fact: GroundedFact) -> KnownNote | None:
        """A fact from an earlier piece has another id by now, so it is found by its text."""
        text = self._shown.get(fact.replaces or "")
        if text is None:
            return None
        same = [note for note in known_notes(self._draft, text) if note.shown.text == text]
        return min(same, key=lambda note: note.placed.id != fact.replaces, default=None)

    def _twin(self, fact: GroundedFact, old: KnownNote | None) -> KnownNote | None:
        """A note that says the fact already."""
        for note in known_notes(self._draft, fact.text):
            text = own_words(note.shown.text)
            if says_already(text, fact.text, self._said(fact)) and self._has_one_setting(
                note, fact
            ):
                # The note that it replaces may have a part or a last day that no longer holds.
                is_whole = (
                    meaning_of(text).words <= meaning_of(f"{fact.text} {self._said(fact)}").words
                )
                if note != old or (
                    is_whole and expiry.last_day(text) == expiry.last_day(fact.text)
                ):
                    return note
        return None

    def _said(self, fact: GroundedFact) -> str:
        quote = fact.quote
        is_channel = self._space.kind == "channel"
        return f"{quote.message.speaker}: {quote.sentences}" if is_channel else quote.sentences

    def _reason_to_refuse(self, fact: GroundedFact, old: KnownNote | None) -> str | None:
        retracted, said = self._draft.retractions(self._space).ids, self._said(fact)
        if any(sentence.key in retracted for sentence, _, _ in fact.quote.parts):
            return "its quote was forgotten or corrected meanwhile"
        if any(says_already(one.text, fact.text, said) for one, _ in self._held):
            return "the model gave it twice"
        if self._was_removed_since(fact, said):
            return "a note that said it was removed after the message"
        if old and is_pinned(old.placed.block):
            return "the note that it would replace is pinned"
        if old and any(_is_later(one.at, fact) for one in self._sources_of(old)):
            return "the note that it would replace is from a later message"
        return None

    def _has_one_setting(self, note: KnownNote, fact: GroundedFact) -> bool:
        """In a client's topic, "Prefers email" is not what it is in the briefing."""
        path, meaning = note.placed.path, meaning_of(fact.text)
        if path == self._path(fact) or is_overflow(self._space.name(path)):
            return True
        return meaning.subject is not None or len(meaning.words) > 2

    def _reason_to_wait(self, fact: GroundedFact, old: KnownNote | None) -> str | None:
        if self._draft.settings.approve_writes:
            return ALL_WRITES_WAIT
        if old is None:
            return None
        block, speaker = old.placed.block, fact.quote.message.speaker
        if any(has_cue(text, "rules") for text in (block.text, *block.headings)):
            return "it would replace a rule"
        if self._space.kind == "channel" and not self._is_of(old, speaker):
            return "it would replace a note that is not this speaker's"
        if not _is_about_the_same(own_words(old.shown.text), fact):
            return "it would replace a note that seems to be about something else"
        record = self._tracer.first_wordings(self._written(old))[0].record
        is_dated = record is not None and record.by != HAND and not self._sources_of(old)
        if record and is_dated and _is_later(record.at, fact):
            return "it would replace a note that was written after the message"
        return None

    def _is_of(self, note: KnownNote, speaker: str | None) -> bool:
        if note.placed.block.key in self._speakers:
            return self._speakers[note.placed.block.key] == speaker
        speakers = {source.speaker for source in self._sources_of(note)}
        return starts_with_name(note.shown.text, speaker) or speakers == {speaker}

    def _written(self, note: KnownNote) -> Written:
        return self._tracer.written(locate(note.placed.path)[1], [note.placed.block])[0]

    def _sources_of(self, note: KnownNote) -> list[Source]:
        return self._tracer.sources(self._written(note))

    def _was_removed_since(self, fact: GroundedFact, said: str) -> bool:
        """The owner may have deleted the agent's own note of it, or undone its turn."""
        for record in self._draft.history(self._space).newest_first():
            if not _is_later(record.at, fact):
                return False
            for file in record.files if record.by != "tidy" else ():
                if self._draft.access.kind(self._space, file.name) in ("briefing", "topic"):
                    lines = (line for hunk in file.hunks for line in hunk.lines if line[0] == "-")
                    if any(
                        says_already(without_bullet(line[1:]), fact.text, said) for line in lines
                    ):
                        return True
        return False

    def _tried(self, fact: GroundedFact, old: KnownNote | None) -> Draft | None:
        """A copy of the draft with the fact saved, so that a failure leaves no half of it."""
        draft = self._draft
        trial = Draft(draft.store, draft.view, draft.audience, draft.actor)
        trial.edits = dict(draft.edits)
        try:
            self._write(trial, fact, old)
        except (InvalidInputError, LimitError, NotAllowedError, UnreadableError) as error:
            self.refused.append(fact.told(str(error)))
            return None
        return trial

    def _write(self, draft: Draft, fact: GroundedFact, old: KnownNote | None) -> None:
        if old:
            path = old.placed.path
            correct(draft, [old.placed], path, fact.text, None, None)
        else:
            path = self._path(fact)
            topic = None if draft.kind(path) == "briefing" else fact.topic
            path = add(draft, path, fact.text, None, topic) or path
        draft.trust(path, [_key(fact)])  # a labelled turn may have saved the same words

    def _path(self, fact: GroundedFact) -> str:
        draft = self._draft
        path = topic_path(draft, fact.topic) if fact.topic else None
        return path if path and not draft.is_outside_name(path) else draft.briefing(self._space)

    def _propose(self, trial: Draft, fact: GroundedFact, old: KnownNote | None, why: str) -> None:
        draft = self._draft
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
            self.waiting.append(fact.told(why, old and old.shown.text))

    def _cite(self, fact: GroundedFact, key: str, old: KnownNote | None) -> None:
        for sentence, start, end in fact.quote.parts:
            self._lines.add(Citation(key, self._transcript, *sentence.key, start, end).line)
        if old:
            self._lines.add(replaces_line(key, old.placed.block.key))


def _key(fact: GroundedFact) -> str:
    return parse(as_item(fact.text))[0].key


def _is_later(at: datetime | None, fact: GroundedFact) -> bool:
    said_at = fact.quote.message.at
    return at is not None and said_at is not None and at > said_at


def _is_about_the_same(note: str, fact: GroundedFact) -> bool:
    speaker = fact.quote.message.speaker
    old, new = (meaning_of(without_name(text, speaker)) for text in (note, fact.text))
    words = new.words | meaning_of(fact.quote.sentences).words
    if old.words & _ADDING_UP:
        return old.words <= words and have_one_subject(old, new)
    return bool(old.words & words) and have_one_subject(old, new)
