"""What is stored of the learning from one conversation: how far it has got, and its diary.

They are two files beside each other, named after the conversation, so that a purge of it takes
both along. An erasure deletes a diary that has the person's facts, and leaves the mark.

What a run of learning returns, and what its diary keeps.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import attrs

from .._core.changes import Change
from .._core.draft import Draft
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.state import conversation_id
from .._format.checks import read_json
from .._format.layout import CONVERSATIONS, Space, digest, stem_of
from .._format.records import Record, to_json
from .._format.transcripts import Message, transcript_path
from .._memory.undo import runs_of
from .._text.blocks import squeezed
from .._text.quoting import one_line
from .._text.secrets import mask_secrets
from ..storage import Put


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


class Progress(NamedTuple):
    #: The digest of the last message's mark, and that message's time.
    through: str | None = None
    at: datetime | None = None
    #: How often in a row `maintain` has failed to go on from there, and when it last did.
    failures: int = 0
    failed_at: datetime | None = None

    def is_at(self, mark: str, message: Message) -> bool:
        """Whether this surely is the last message read. A hand edit may repeat an id."""
        return self.at is not None and (digest(mark), message.at) == (self.through, self.at)

    def count_read(self, messages: Sequence[tuple[str, Message]]) -> int:
        """How many of these messages, each with its mark, were read already."""
        for count, (mark, _) in enumerate(messages, 1):
            if digest(mark) == self.through:
                return count
        # That message was rewound, purged or dropped for its age. Those before it were read.
        older = (n for n, (_, m) in enumerate(messages, 1) if m.at and self.at and m.at < self.at)
        return max(older, default=0)

    def is_pausing(self, now: datetime) -> bool:
        """A conversation that the model fails on must not use up the day's calls."""
        if self.failures < 2 or self.failed_at is None:
            return False
        pause = _FIRST_PAUSE * 2 ** min(self.failures - 2, _MAX_DOUBLINGS)
        return bool(abs(now - self.failed_at) < pause)


def load_progress(reading: Reading, space: Space, stem: str) -> Progress:
    def decode(stored: Any) -> Progress:
        at, failed_at = (_moment(stored[key]) for key in ("at", "failed_at"))
        return Progress(stored["through"], at, int(stored["failures"]), failed_at)

    return read_json(reading.view.read(_path(space, stem, "learned")), decode) or Progress()


def save_progress(draft: Draft, space: Space, stem: str, progress: Progress) -> None:
    stored = {
        k: v.isoformat() if isinstance(v, datetime) else v for k, v in progress._asdict().items()
    }
    _put(draft, space, _path(space, stem, "learned"), stored)


def add_diary(draft: Draft, space: Space, stem: str, diary: LearningDiary) -> None:
    runs = [*diaries_of(draft, space, stem), diary][-_MAX_RUNS:]
    _put(draft, space, _path(space, stem, "diary"), [*map(_encoded, runs)])


def diaries_of(reading: Reading, space: Space, stem: str) -> list[LearningDiary]:
    """Oldest first."""
    conversation = conversation_id(reading, transcript_path(space, stem))

    def decode(stored: Any) -> list[LearningDiary]:
        return [
            LearningDiary(
                at=_moment(run["at"]) or reading.now,
                conversation=conversation,
                kept=tuple(map(_decoded_fact, run["kept"])),
                waiting=tuple(map(_decoded_fact, run["waiting"])),
                refused=tuple(map(_decoded_fact, run["refused"])),
            )
            for run in stored
        ]

    return read_json(reading.view.read(_path(space, stem, "diary")), decode) or []


def diaries(reading: Reading, limit: int | None) -> list[LearningDiary]:
    """Those of the caller's own memory, newest first."""
    reading.refuse_agents("read the diaries")
    reading.audit("list", diaries=True)
    return diaries_in(reading, reading.own, limit)


def diaries_in(reading: Reading, space: Space, limit: int | None) -> list[LearningDiary]:
    """Return the latest diaries, newest first, each with its change and whether that is undone."""
    found = [one for stem in _stems(reading, space) for one in diaries_of(reading, space, stem)]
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


def trim_diaries(scope: Scope, space: Space) -> int:
    """Drop the runs that are older than `diary_days`. Returns how many bytes that frees."""
    freed: dict[str, int] = {}

    def trimmed(reading: Reading) -> dict[str, list[LearningDiary]]:
        found = {}
        for stem in _stems(reading, space):
            runs = diaries_of(reading, space, stem)
            young = [r for r in runs if (reading.now - r.at).days < reading.settings.diary_days]
            if young != runs:
                found[_path(space, stem, "diary")] = young
        return found

    def build(draft: Draft) -> None:
        for path, runs in trimmed(draft).items():
            freed[path] = _put(draft, space, path, [*map(_encoded, runs)])

    if scope.read(trimmed):
        scope.change("retention", build, [space])
    return sum(freed.values())


def _stems(reading: Reading, space: Space) -> Iterator[str]:
    names = reading.children(space.data(CONVERSATIONS))
    return (stem_of(name) for name in sorted(names) if name.endswith(".diary"))


def _path(space: Space, stem: str, suffix: str) -> str:
    return space.data(f"{CONVERSATIONS}/{stem}.{suffix}")


def _put(draft: Draft, space: Space, path: str, value: object) -> int:
    """Returns by how many bytes the file shrinks. An empty value deletes it."""
    old, new = draft.view.read(path), to_json(value) + b"\n" if value else None
    draft.keep(space, Put(path, new, old))
    return len(old or b"") - len(new or b"")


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


def _moment(stored: Any) -> datetime | None:
    at = datetime.fromisoformat(stored) if stored else None
    return at if at and at.tzinfo else None
