"""Learning: the host's model finds lasting facts in a conversation, and each one is checked.

1. The messages that no run has read are cut into pieces. What is labelled or retracted is left out.
2. The model is asked once for each piece in which a person speaks. Code finds each fact's quote in
   the person's messages, and the judge decides whether the message states the fact (`facts.py`).
3. The facts of all pieces are compared with the notes, and saved as one change (`saving.py`). The
   same commit moves the mark of what was read, and adds to the diary (`progress.py`).

It writes as an agent does, so the agent's policy and the secrets guard apply.
"""

from __future__ import annotations

from contextlib import suppress
from functools import partial

import attrs

from .._core.changes import Change
from .._core.citations import Said
from .._core.draft import Draft
from .._core.model import ModelBudgetError, ModelError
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
from .facts import FactFinder, GroundedFact
from .messages import Piece, excerpt, mark_of, pieces
from .progress import Bookmark, Learned, LearningDiary, add_diary, load_progress, save_progress
from .saving import Saving

_PIECE_CHARS = 12_000
#: The agent's replies are cut short, since they only help to understand what the person answers.
_REPLY_CHARS = 400
_MAX_ATTEMPTS = 3
DENIED = "the agent's policy denies writing"


def is_denied(settings: Settings) -> bool:
    """Return whether the agent's policy forbids the writes that learning makes."""
    return not {"write", "memory_write"}.isdisjoint(settings.deny)


def learn(scope: Scope, stem: str, instructions: str | None = None) -> Learned:
    """Learn from a conversation's unread messages. It starts again if they change meanwhile."""
    if instructions is not None:
        checked_text(instructions, "instructions", MAX_NOTE_BYTES, may_be_blank=True)
    scope.store.check_writable()
    for _ in range(_MAX_ATTEMPTS):
        run = scope.read(lambda reading: _LearningRun(scope, reading, stem, instructions))
        with suppress(_Overtaken):
            return run.carry_out()
    raise ConflictError("The messages keep changing while the model reads them. Try again later.")


class _Overtaken(Exception):
    """The messages were rewound or purged meanwhile, or another host has read them."""


class _LearningRun:
    """One run over a conversation's unread messages. It reads all that it needs when it is made."""

    def __init__(self, scope: Scope, reading: Reading, stem: str, instructions: str | None) -> None:
        reading.refuse_agents("start a run of learning")
        if is_denied(reading.settings):
            raise NotAllowedError(f"Nothing can be learned: {DENIED}. See the setting deny.")
        self._scope = scope.acting_as(Actor("agent", LEARN))
        self._space, self._stem = reading.own, stem
        self._path = transcript_path(reading.own, stem)
        self._transcript = reading.view.read(self._path) or b""
        self._start = load_progress(reading, reading.own, stem)
        unread = self._start.unread(reading, self._path)
        self._pieces = list(pieces(unread, partial(self._excerpt, reading), _PIECE_CHARS))
        self._conversation, self._now = conversation_id(reading, self._path), reading.now
        said = [one for piece in self._pieces for one in _persons_messages(piece)]
        if said:
            reading.audit("read", self._path, learn=True)
        self._finder = FactFinder(self._scope, reading, said, instructions)

    def carry_out(self) -> Learned:
        """Ask the model about each piece, and save the facts that pass the checks."""
        if not self._pieces:
            nothing = Change(id=new_id(), at=self._now, by=LEARN, reason=LEARN, status="unchanged")
            nothing = attrs.evolve(nothing, summary="No new message.")
            return Learned(at=self._now, conversation=self._conversation, change=nothing)
        for done, piece in enumerate(self._pieces):
            try:
                self._finder.find(_persons_messages(piece), piece.values())
            except ModelError as error:
                if not any(map(_persons_messages, self._pieces[:done])):
                    raise
                # Keep what the earlier calls found, so that they need not be paid for again.
                learned = self._save(done)
                if isinstance(error, ModelBudgetError):
                    return learned
                raise ModelError(
                    f"{str(error).removesuffix(' Nothing was changed.')} What was learned from "
                    f"earlier messages is saved, and {learned.unread} are left for the next run."
                ) from error
        return self._save(len(self._pieces))

    def _excerpt(self, reading: Reading, message: Message) -> str:
        quote = reading.disclose.message(self._path, message)
        if quote.outside or message.role not in ("person", "agent"):
            return ""
        limit = _PIECE_CHARS if message.role == "person" else _REPLY_CHARS
        return excerpt(reading, message, quote.text, limit)

    def _save(self, done: int) -> Learned:
        """Save the facts of the first `done` pieces, and move the mark to the end of those."""
        try:
            return self._commit(done)
        except Refused:
            # One fact that a hook will never let through must not hold up the rest for ever.
            passed = [fact for fact in self._finder.facts if self._passes_hooks(fact)]
            if passed == self._finder.facts:
                raise
            self._finder.facts = passed
            return self._commit(done)

    def _passes_hooks(self, fact: GroundedFact) -> bool:
        """Return whether the host's hooks allow this fact by itself. If not, note its refusal."""
        scope = self._scope
        draft = scope.preview(lambda draft: Saving(draft, self._finder.notes, [fact]))
        try:
            if draft.edits:
                scope.store.hooks.pass_through("before_change", draft.proposed(LEARN), scope)
        except Refused as error:
            self._finder.refused.append(fact.told(str(error)))
            return False
        return True

    def _commit(self, done: int) -> Learned:
        build = partial(self._build, list(self._pieces[done - 1])[-1])
        change, (diary, proposals) = self._scope.change_with_result(LEARN, build)
        if proposals and not change.changed:
            change = attrs.evolve(change, id=proposals[0], status="proposed")
        unread = sum(map(len, self._pieces[done:]))
        return Learned(**attrs.asdict(diary, recurse=False), change=change, unread=unread)

    def _build(self, last: Said, draft: Draft) -> tuple[LearningDiary, list[str]]:
        """Save the facts, the diary and the bookmark. Return the diary and the proposals' ids."""
        space, stem = self._space, self._stem
        is_same = draft.view.read(self._path, 0, len(self._transcript)) == self._transcript
        if not is_same or load_progress(draft, space, stem).through != self._start.through:
            raise _Overtaken
        saving = Saving(draft, self._finder.notes, self._finder.facts)
        diary = LearningDiary(
            at=draft.now,
            conversation=self._conversation,
            kept=tuple(saving.kept),
            waiting=tuple(saving.waiting),
            refused=(*self._finder.refused, *saving.refused),
        )
        if self._finder.facts or self._finder.refused:
            add_diary(draft, space, stem, diary)
        save_progress(draft, space, stem, Bookmark(digest(mark_of(last)), last.message.at))
        draft.summary = _summary(diary, is_full=draft.overflowed)
        return diary, saving.proposals


def _persons_messages(piece: Piece) -> list[Said]:
    """Return the people's messages that the model is shown. Only these can be a source."""
    return [said for said, shown in piece.items() if shown and said.is_the_persons]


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
