"""Learning: the host's model finds lasting facts in a conversation, and each one is checked.

1. The messages that no run has read are cut into pieces. What is labelled or retracted is left out.
2. The model is asked once for each piece in which a person speaks (`prompt.py`).
3. Code finds each fact's quote in the person's messages, and the judge decides whether the message
   states the fact (`facts.py`).
4. The facts of all pieces are compared with the notes, and saved as one change (`saving.py`). The
   same commit moves the mark of what was read, and adds to the diary (`progress.py`).

It writes as an agent does, so the agent's policy and the secrets guard apply.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import attrs

from .._core.changes import Change
from .._core.citations import Said
from .._core.draft import Draft
from .._core.model import ModelBudgetError, ModelError, ask
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.state import conversation_id
from .._errors import ConflictError, NotAllowedError, Refused
from .._forget.provenance import LEARN
from .._format.checks import MAX_NOTE_BYTES, checked_text
from .._format.identity import Actor, new_id
from .._format.layout import digest
from .._format.settings import Settings
from .._format.transcripts import Message, transcript_path
from .._memory.topic_names import topic_name, topic_paths
from .facts import FactChecker, GroundedFact
from .messages import excerpt, mark_of, messages_from
from .progress import (
    Learned,
    LearnedFact,
    LearningDiary,
    Progress,
    add_diary,
    load_progress,
    save_progress,
)
from .prompt import KnownNote, known_notes, nearest, prompt_for, read_reply, removed_notes
from .saving import Saving

_PIECE_CHARS = 12_000
#: A reply is shown only so that the person's answer to it makes sense.
_REPLY_CHARS = 400
_MAX_FACTS = 40
_MAX_TOPICS = 30
_MAX_ATTEMPTS = 3
DENIED = "the agent's policy denies writing"


class _Piece(NamedTuple):
    """What one call reads."""

    excerpts: str
    #: The people's messages in it.
    messages: list[Said]
    #: The mark once it is read, and how many messages follow.
    progress: Progress
    unread: int


def is_denied(settings: Settings) -> bool:
    return not {"write", "memory_write"}.isdisjoint(settings.deny)


def learn(scope: Scope, stem: str, instructions: str | None = None) -> Learned:
    if instructions is not None:
        checked_text(instructions, "instructions", MAX_NOTE_BYTES, may_be_blank=True)
    scope.store.check_writable()
    for _ in range(_MAX_ATTEMPTS):
        run = scope.read(lambda reading: _Run(scope, reading, stem, instructions))
        try:
            return run.carry_out()
        except _Overtaken:
            continue
    raise ConflictError("The messages keep changing while the model reads them. Try again later.")


class _Overtaken(Exception):
    """The messages were rewound or purged meanwhile, or another host has read them."""


class _Run:
    def __init__(self, scope: Scope, reading: Reading, stem: str, instructions: str | None) -> None:
        reading.refuse_agents("start a run of learning")
        if is_denied(reading.settings):
            raise NotAllowedError(f"Nothing can be learned: {DENIED}. See the setting deny.")
        self._scope, self._space, self._stem = scope, reading.own, stem
        self._path = transcript_path(reading.own, stem)
        self._transcript = reading.view.read(self._path) or b""
        self._start = load_progress(reading, reading.own, stem)
        self._pieces = list(self._unread_pieces(reading))
        self._conversation, self._now = conversation_id(reading, self._path), reading.now
        self._instructions = reading.settings.learn_instructions or ""
        if instructions is not None:
            self._instructions = instructions
        self._retractions = reading.retractions(reading.own)
        self._notes: list[KnownNote] = []
        self._topics: list[str] = []
        if any(piece.messages for piece in self._pieces):
            reading.audit("read", self._path, learn=True)
            times = [s.message.at for one in self._pieces for s in one.messages if s.message.at]
            self._notes = [*known_notes(reading), *removed_notes(reading, min(times, default=None))]
            paths = reading.disclose.trusted_names(topic_paths(reading))[:_MAX_TOPICS]
            self._topics = [topic_name(reading.own.name(path)) for path in paths]
        self._facts: list[GroundedFact] = []
        self._refused: list[LearnedFact] = []

    def carry_out(self) -> Learned:
        if not self._pieces:
            nothing = Change(id=new_id(), at=self._now, by=LEARN, reason=LEARN, status="unchanged")
            nothing = attrs.evolve(nothing, summary="No new message.")
            return Learned(at=self._now, conversation=self._conversation, change=nothing)
        for done, piece in enumerate(self._pieces):
            try:
                self._ask_about(piece)
            except ModelError as error:
                if not any(one.messages for one in self._pieces[:done]):
                    raise
                # Keep what the earlier calls found, so that they need not be paid for again.
                learned = self._save(self._pieces[done - 1])
                if isinstance(error, ModelBudgetError):
                    return learned
                raise ModelError(
                    f"{str(error).removesuffix(' Nothing was changed.')} What was learned from "
                    f"earlier messages is saved, and {learned.unread} are left for the next run."
                ) from error
        return self._save(self._pieces[-1])

    def _unread_pieces(self, reading: Reading) -> Iterator[_Piece]:
        latest = messages_from(reading, self._path, self._start.is_at)
        marked = [(mark_of(message, at), message) for at, _, message in latest]
        unread = latest[self._start.count_read(marked) :]
        excerpts, said, previous = "", list[Said](), None
        for done, (offset, _, message) in enumerate(unread, 1):
            mark = mark_of(message, offset)
            shown = self._excerpt(reading, message)
            if previous and said and len(excerpts) + len(shown) > _PIECE_CHARS:
                yield previous
                excerpts, said = "", []
            elif len(excerpts) > _PIECE_CHARS:
                excerpts = ""  # it holds only the agent's messages, which are never a source
            excerpts += shown
            if shown and message.role == "person":
                said = [*said, Said(self._space.name(self._path), offset, message)]
            previous = _Piece(
                excerpts, said, Progress(digest(mark), message.at), len(unread) - done
            )
        if previous:
            yield previous

    def _excerpt(self, reading: Reading, message: Message) -> str:
        quote = reading.disclose.message(self._path, message)
        if quote.outside or message.role not in ("person", "agent") or not quote.text.strip():
            return ""
        limit = _PIECE_CHARS if message.role == "person" else _REPLY_CHARS
        return excerpt(reading, message, quote.text, limit)

    def _ask_about(self, piece: _Piece) -> None:
        if not piece.messages:
            return
        is_channel = self._space.kind == "channel"
        # A later piece may repeat or correct a fact of an earlier one.
        known = [KnownNote.of_fact(one.text, one.topic) for one in self._facts if not one.twin]
        known += self._notes
        notes = nearest(known, (said.message.text for said in piece.messages))
        prompt = prompt_for(
            piece.excerpts, notes, self._topics, self._instructions, is_channel=is_channel
        )
        candidates = read_reply(ask(self._scope.store, self._space, "learn", prompt))
        checker = FactChecker(
            self._scope, self._space, self._now, piece.messages, self._retractions, notes, known
        )
        checked = checker.check(list(dict.fromkeys(candidates[:_MAX_FACTS])))
        if (extra := len(candidates) - _MAX_FACTS) > 0:
            reason = f"one reply may give at most {_MAX_FACTS} facts"
            self._refused.append(LearnedFact(text=f"{extra} more facts", reason=reason))
        self._facts += [one for one in checked if isinstance(one, GroundedFact)]
        self._refused += [one for one in checked if isinstance(one, LearnedFact)]

    def _save(self, last: _Piece) -> Learned:
        try:
            return self._commit(last)
        except Refused:
            # One fact that a hook will never let through must not hold up the rest for ever.
            passed = [fact for fact in self._facts if self._passes_hooks(fact)]
            if passed == self._facts:
                raise
            self._facts = passed
            return self._commit(last)

    def _passes_hooks(self, fact: GroundedFact) -> bool:
        scope = self._as_agent()
        draft = scope.preview(lambda draft: Saving(draft, self._notes).add(fact))
        try:
            if draft.edits:
                scope.store.hooks.pass_through("before_change", draft.proposed(LEARN), scope)
        except Refused as error:
            self._refused.append(fact.told(str(error)))
            return False
        return True

    def _as_agent(self) -> Scope:
        return self._scope.acting_as(Actor("agent", LEARN))

    def _commit(self, last: _Piece) -> Learned:
        results: list[tuple[LearningDiary, list[str]]] = []

        def build(draft: Draft) -> None:
            space, stem = self._space, self._stem
            is_same = draft.view.read(self._path, 0, len(self._transcript)) == self._transcript
            if not is_same or load_progress(draft, space, stem).through != self._start.through:
                raise _Overtaken
            saving = Saving(draft, self._notes)
            for fact in self._facts:
                saving.add(fact)
            saving.finish()
            diary = LearningDiary(
                at=draft.now,
                conversation=self._conversation,
                kept=tuple(saving.kept),
                waiting=tuple(saving.waiting),
                refused=(*self._refused, *saving.refused),
            )
            if self._facts or self._refused:
                add_diary(draft, space, stem, diary)
            save_progress(draft, space, stem, last.progress)
            draft.summary = _summary(diary, is_full=draft.overflowed)
            results.append((diary, saving.proposals))

        change = self._as_agent().change(LEARN, build)
        diary, proposals = results[-1]
        if proposals and not change.changed:
            change = attrs.evolve(change, id=proposals[0], status="proposed")
        return Learned(**attrs.asdict(diary, recurse=False), change=change, unread=last.unread)


def _summary(diary: LearningDiary, *, is_full: bool) -> str:
    counts = {
        "kept": diary.kept,
        "waiting for `mindfile review`": diary.waiting,
        "refused": diary.refused,
    }
    parts = [f"{len(facts)} {fate}" for fate, facts in counts.items() if facts]
    if not parts:
        return "No lasting fact was found."
    full = " The briefing is full, so some went to the overflow topic." if is_full else ""
    return f"Facts: {', '.join(parts)}.{full}"
