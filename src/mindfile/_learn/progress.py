"""The results of learning, and what is stored of it: each conversation's progress and its diary.

`<conversation>.learned` says which message was read last, and `<conversation>.diary` holds what the
latest runs kept and refused. Both are named after the conversation, so that a purge of it takes
them along. An erasure deletes a diary that has the person's facts, and leaves the progress.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import attrs

from .._core import state
from .._core.changes import Change
from .._core.citations import Said
from .._core.draft import Draft
from .._core.reading import Reading
from .._format.checks import read_json, read_moment
from .._format.layout import CONVERSATIONS, Space, digest, stem_of
from .._format.records import Record
from .._format.transcripts import transcript_path
from .._memory.undo import runs_of
from .._text.blocks import squeezed
from .._text.quoting import one_line
from .._text.secrets import mask_secrets
from .messages import mark_of, messages_from


@attrs.frozen(kw_only=True)
class LearnedFact:
    """A fact that the model found, and what became of it."""

    text: str
    #: The person's words that state it. A diary keeps none; `memory.why` finds them.
    quote: str | None = None
    speaker: str | None = None
    #: The text of the note that it replaced, or would replace.
    replaces: str | None = None
    #: Why it waits or was refused.
    reason: str | None = None

    def __str__(self) -> str:
        replaces = f' (in place of "{self.replaces}")' if self.replaces else ""
        return one_line(f"{self.text}{replaces}" + (f": {self.reason}" if self.reason else ""))


@attrs.frozen(kw_only=True)
class LearningDiary:
    """One run of learning. `str()` gives a line for each fact."""

    at: datetime
    #: None for the agent's own conversation.
    conversation: str | None
    kept: tuple[LearnedFact, ...] = ()
    #: Each of these is a proposal. See `review`.
    waiting: tuple[LearnedFact, ...] = ()
    refused: tuple[LearnedFact, ...] = ()
    #: In `learning_diaries`, the id by which `journal.undo` takes back what was kept.
    change_id: str | None = attrs.field(default=None, eq=False)
    #: Whether that change has been taken back since.
    undone: bool = False

    def __str__(self) -> str:
        lists = {
            "Undone" if self.undone else "Kept": self.kept,
            "Waits": self.waiting,
            "Refused": self.refused,
        }
        lines = [f"{title}: {fact}" for title, facts in lists.items() for fact in facts]
        return "\n".join(lines) or "Nothing was learned."


@attrs.frozen(kw_only=True)
class Learned(LearningDiary):
    """What `memory.learn` did."""

    #: The one change that saved all that was kept. `journal.undo` takes its id.
    change: Change
    #: How many messages are left for the next run, because the day's model calls ran out.
    unread: int = 0


_MAX_RUNS = 50
_FIRST_PAUSE = timedelta(minutes=10)
_MAX_DOUBLINGS = 7
_LISTS = ("kept", "waiting", "refused")


class Bookmark(NamedTuple):
    """How far learning has read in one conversation."""

    #: The hash of the last message's mark, and that message's time.
    through: str | None = None
    at: datetime | None = None
    #: How often in a row `maintain` has failed to go on from there, and when it last did.
    failures: int = 0
    failed_at: datetime | None = None

    def unread(self, reading: Reading, path: str) -> list[Said]:
        """Return the messages of a transcript that come after this point."""

        def is_last_read(one: Said) -> bool:
            # The time must match too, because a hand edit may repeat an id.
            is_same_time = self.at is not None and one.message.at == self.at
            return is_same_time and digest(mark_of(one)) == self.through

        latest = messages_from(reading, path, is_last_read)
        read = 0
        for count, one in enumerate(latest, 1):
            if digest(mark_of(one)) == self.through:
                return latest[count:]
            # If that message was rewound, purged or dropped for its age, older ones count as read.
            if one.message.at and self.at and one.message.at < self.at:
                read = count
        return latest[read:]

    def is_pausing(self, now: datetime) -> bool:
        """Return whether it is too soon to try again. The pause doubles with each failure.

        Otherwise one conversation that the model always fails on would use up the day's calls.
        """
        if self.failures < 2 or self.failed_at is None:
            return False
        pause = _FIRST_PAUSE * 2 ** min(self.failures - 2, _MAX_DOUBLINGS)
        return bool(abs(now - self.failed_at) < pause)


def load_progress(reading: Reading, space: Space, stem: str) -> Bookmark:
    def decode(stored: Any) -> Bookmark:
        at, failed_at = (read_moment(stored[key]) for key in ("at", "failed_at"))
        return Bookmark(stored["through"], at, int(stored["failures"]), failed_at)

    return read_json(reading.view.read(_path(space, stem, "learned")), decode) or Bookmark()


def save_progress(draft: Draft, space: Space, stem: str, progress: Bookmark) -> None:
    times = {k: v.isoformat() for k, v in progress._asdict().items() if isinstance(v, datetime)}
    state.put(draft, space, _path(space, stem, "learned"), progress._asdict() | times)


def add_diary(draft: Draft, space: Space, stem: str, diary: LearningDiary) -> None:
    """Add a run to its conversation's diary, which keeps only the latest ones."""
    runs = [*_diaries_of(draft, space, stem), diary][-_MAX_RUNS:]
    state.put(draft, space, _path(space, stem, "diary"), [*map(_encoded, runs)])


def _diaries_of(reading: Reading, space: Space, stem: str) -> list[LearningDiary]:
    """Return the diaries of one conversation, oldest first."""
    conversation = state.conversation_id(reading, transcript_path(space, stem))

    def decode(run: Any) -> LearningDiary:
        lists: dict[str, Any] = {name: tuple(map(_decoded_fact, run[name])) for name in _LISTS}
        at = read_moment(run["at"]) or reading.now
        return LearningDiary(at=at, conversation=conversation, **lists)

    data = reading.view.read(_path(space, stem, "diary"))
    return read_json(data, lambda runs: [*map(decode, runs)]) or []


def diaries(reading: Reading, limit: int | None) -> list[LearningDiary]:
    """Return the latest diaries of the caller's own memory, newest first."""
    reading.refuse_agents("read the diaries")
    reading.audit("list", diaries=True)
    return diaries_in(reading, reading.own, limit)


def diaries_in(reading: Reading, space: Space, limit: int | None) -> list[LearningDiary]:
    """Return the latest diaries, newest first, each with its change and whether that is undone."""
    found = [one for stem in _stems(reading, space) for one in _diaries_of(reading, space, stem)]
    runs: dict[datetime, list[tuple[Record, bool]]] = {}
    for run in runs_of(reading, space, "learn") if found else ():
        runs.setdefault(run[0].at, []).append(run)

    def completed(diary: LearningDiary) -> LearningDiary:
        diary = attrs.evolve(diary, at=diary.at.astimezone(reading.now.tzinfo))
        # Several conversations may be learned from at one moment, so the facts must match too.
        for record, is_undone in runs.get(diary.at, ()):
            added = squeezed(mask_secrets("".join(file.added for file in record.files)))
            if diary.kept and all(squeezed(fact.text) in added for fact in diary.kept):
                return attrs.evolve(diary, change_id=record.id, undone=is_undone)
        return diary

    return [*map(completed, sorted(found, key=lambda one: one.at)[::-1][:limit])]


def trim_diaries(draft: Draft, space: Space) -> int:
    """Drop the runs that are older than `diary_days`, and return how many bytes that frees."""
    freed = 0
    for stem in _stems(draft, space):
        runs = _diaries_of(draft, space, stem)
        young = [run for run in runs if (draft.now - run.at).days < draft.settings.diary_days]
        if young != runs:
            freed += state.put(draft, space, _path(space, stem, "diary"), [*map(_encoded, young)])
    return freed


def _stems(reading: Reading, space: Space) -> Iterator[str]:
    names = reading.children(space.data(CONVERSATIONS))
    return (stem_of(name) for name in sorted(names) if name.endswith(".diary"))


def _path(space: Space, stem: str, suffix: str) -> str:
    return space.data(f"{CONVERSATIONS}/{stem}.{suffix}")


def _encoded(diary: LearningDiary) -> dict[str, object]:
    def fact(one: LearnedFact) -> dict[str, str]:
        # The speaker is stored as "person", the key under which erasure looks for ids.
        fields = {"text": one.text, "person": one.speaker, "replaces": one.replaces}
        return {k: mask_secrets(v) for k, v in {**fields, "reason": one.reason}.items() if v}

    lists = {name: [*map(fact, getattr(diary, name))] for name in _LISTS}
    return {"at": diary.at.isoformat(), **lists}


def _decoded_fact(stored: Any) -> LearnedFact:
    return LearnedFact(
        text=stored.get("text", ""),
        speaker=stored.get("person"),
        replaces=stored.get("replaces"),
        reason=stored.get("reason"),
    )
