"""`ws.maintain()`: doing the upkeep that is due, in one space after another.

The backup and the git commit come first. Each memory then gets its nightly tidy, learning, digests
and retention. A task that fails is reported and stops no other. In a large workspace, the spaces in
which nothing has happened are skipped: see `idle_spaces.py`.

A space is tidied once a night, however many hosts ask. A night is named by the date on which its
window opens by the wall clock, so there is one tidy even when daylight saving skips or repeats an
hour. A host claims the night in the space's `night.json` before it begins.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from functools import partial
from pathlib import Path
from typing import Literal

import attrs

from .._backup.daily import backup_if_due
from .._core import state
from .._core.draft import Draft
from .._core.model import ModelBudgetError, ModelError, described
from .._core.reading import Reading
from .._core.scope import Scope
from .._erasure.old_messages import remove_old_messages
from .._errors import MindfileError, logger
from .._format.layout import Space
from .._format.transcripts import transcript_path
from .._git.git import Git
from .._learn.background import digest_once, due_stems, learn_once
from .._learn.digests import idle_stems
from .._learn.progress import Learned, trim_diaries
from .._people.review import labelled_by_file, proposed_by_file
from .._tidy import diary
from .._tidy.diary import Diary
from .._tidy.tidy import Policies, Tidy, as_one
from .._tidy.view import Policy
from ..storage._protocol import folder_of
from .idle_spaces import IdleSpaces, Rest, Survey, rest_ends
from .retention import audited_spaces, clean_logs, is_history_due, trim_days, trim_history

Retained = Literal["logs", "messages", "history", "diaries", "audit"]
Task = Literal["tidy", "learn", "digest", Retained, "backup", "git", "review", "embed"]
#: After so many failures in a row the model is taken to be down, and what needs it waits.
_MAX_MODEL_FAILURES = 3
_DAY = timedelta(days=1)
#: After this long, a run that never ended is taken to have died with its host.
_LEASE = timedelta(hours=6)


@attrs.frozen
class Failure:
    """A piece of upkeep that could not be done. All the rest still was."""

    task: Task
    #: A folder such as `agents/support`; empty for the workspace itself.
    space: str
    message: str

    def __str__(self) -> str:
        return f"{self.task} of {self.space or 'the workspace'} failed: {self.message}"


@attrs.frozen
class Trimmed:
    """What retention dropped."""

    what: Retained
    space: str
    #: Files of logs, messages, changes of history, or bytes of diaries and audit.
    amount: int

    def __str__(self) -> str:
        units = {"logs": "files", "messages": "messages", "history": "changes"}
        unit = units.get(self.what, "bytes")
        return f"{self.what} of {self.space or 'the workspace'}: dropped {self.amount:,} {unit}"


@attrs.frozen(kw_only=True)
class Maintenance:
    """What one call of `maintain` did. `str()` gives a line for each thing."""

    #: The diary of each memory that was tidied, by its folder.
    tidied: dict[str, Diary]
    #: The paths of the digests that were written.
    digested: tuple[str, ...]
    #: How many more are due, and wait for the model or for its budget.
    digests_waiting: int
    trimmed: tuple[Trimmed, ...]
    #: Today's backup, if this call made it.
    backup: Path | None
    failures: tuple[Failure, ...]
    #: What was learned from each conversation, by the path of its transcript.
    learned: dict[str, Learned] = attrs.field(factory=dict)
    #: How many more conversations are due for that, and wait for the model or for its budget.
    learning_waiting: int = 0
    #: How many notes and proposals wait for a person, by the path of their file. See `ws.review`.
    to_review: dict[str, int] = attrs.field(factory=dict)

    @property
    def ok(self) -> bool:
        return not self.failures

    def __str__(self) -> str:
        lines = [
            f"tidy of {at}: {d.status}" for at, d in self.tidied.items() if d.status != "failed"
        ]
        lines += [f"learned from {path}. {one.change}" for path, one in self.learned.items()]
        if self.learning_waiting:
            lines.append(f"conversations waiting to be learned from: {self.learning_waiting}")
        lines += [f"wrote {path}" for path in self.digested]
        if self.digests_waiting:
            lines.append(f"digests waiting: {self.digests_waiting}")
        lines += map(str, self.trimmed)
        if self.backup:
            lines.append(f"backed up to {self.backup}")
        lines += map(str, self.failures)
        lines = lines or ["Nothing was due."]
        lines += [
            f"{n} waiting in {path}: see `mindfile review`" for path, n in self.to_review.items()
        ]
        return "\n".join(lines)


def maintain(scope: Scope, policy: Policies) -> Maintenance:
    scope.store.check_writable()
    return _MaintenanceRun(scope, policy).run()


class _MaintenanceRun:
    """One call of `maintain`, which collects what it has done and what has failed."""

    def __init__(self, scope: Scope, policy: Policies) -> None:
        self._scope, self._policy = scope, as_one(policy)
        self._tidied: dict[str, Diary] = {}
        self._digested: list[str] = []
        self._trimmed: list[Trimmed] = []
        self._failures: list[Failure] = []
        self._learned: dict[str, Learned] = {}
        self._waiting: Counter[Task] = Counter()
        self._to_review: Counter[str] = Counter()
        self._model_tries = _MAX_MODEL_FAILURES if scope.store.model is not None else 0

    def run(self) -> Maintenance:
        scope, backup = self._scope, None
        idle = scope.store.service(IdleSpaces)
        survey = scope.read(idle.survey)
        with self._task("backup", None):  # It is first, so it has what later tasks remove.
            backup = backup_if_due(scope)
        with self._task("git", None):  # Git must see the history before retention drops any.
            if (git := Git(scope, folder_of(scope.store.backend))).enabled:
                git.commit()
        is_whole_round = not survey.rests
        for done, space in enumerate(survey.spaces, 1):
            if rest := survey.rests.get(space):
                self._waiting["digest"] += rest.digests_waiting
                self._waiting["learn"] += rest.learning_waiting
                if rest.to_review:
                    self._to_review.update(rest.to_review)
            else:
                self._visit(space, survey)
            if scope.store.progress:
                scope.store.progress("maintain", done, len(survey.spaces))
        idle.keep(survey)
        if is_whole_round:
            with self._task("audit", None):
                for space in sorted(scope.read(audited_spaces)):
                    self._trim("audit", space, _trim_audit)
        with self._task("review", None):
            self._to_review.update(proposed_by_file(scope))
        return Maintenance(
            tidied=self._tidied,
            digested=tuple(self._digested),
            digests_waiting=self._waiting["digest"],
            learned=self._learned,
            learning_waiting=self._waiting["learn"],
            trimmed=tuple(self._trimmed),
            backup=backup,
            failures=tuple(self._failures),
            to_review=dict(sorted(self._to_review.items())),
        )

    def _visit(self, space: Space, survey: Survey) -> None:
        """Do what is due in a space, and let it rest if nothing is left to try again."""
        scope, waiting, failures = self._scope, self._waiting.copy(), len(self._failures)
        began = scope.read(lambda reading: reading.now) if survey.stamps else None
        if space.is_memory:
            self._look_after(space)
        self._trim("history", space, trim_history, is_history_due)
        if scope.store.embedder:
            from .._recall.meaning import embed_the_rest

            with self._task("embed", space):
                embed_the_rest(scope, space)
        with self._task("review", space):
            self._to_review.update(labelled := scope.read(partial(labelled_by_file, space)))
            waiting = self._waiting - waiting
            will_retry = len(self._failures) > failures or (waiting and scope.store.model)
            if began and not will_retry:
                until = scope.read(lambda reading: rest_ends(reading, space, began))
                survey.rests[space] = Rest(
                    survey.stamps[space], until, waiting["digest"], waiting["learn"], labelled
                )

    def _look_after(self, space: Space) -> None:
        """Do the tasks that only a memory has, as opposed to a wiki or a person's shared files."""
        scope = self._scope
        settings = scope.read(lambda reading: reading.config.settings.of_space(space))
        with self._task("tidy", space):
            if entry := _tidy_if_due(scope, space, self._policy):
                self._tidied[space.root] = entry
                if entry.status == "failed":
                    self._failures.append(Failure("tidy", space.root, entry.problem or ""))
        with self._task("learn", space):
            for stem in scope.read(lambda reading: due_stems(reading, space)):
                self._with_model("learn", space, partial(self._learn, space, stem))
        with self._task("digest", space):
            for stem in scope.read(lambda reading: list(idle_stems(reading, space))):
                self._with_model("digest", space, partial(self._digest, space, stem))
        if settings.keep_days:
            self._trim("logs", space, partial(clean_logs, keep_days=settings.keep_days))
        if settings.message_days:  # This follows the digests, which are made of the messages.
            with self._task("messages", space):
                self._remove_messages(space, settings.message_days)
        self._trim("diaries", space, _trim_diaries)

    def _with_model(self, task: Task, space: Space, work: Callable[[], None]) -> None:
        """Do work that calls the model, or count it as waiting if the model cannot be used."""
        if not self._model_tries:
            self._waiting[task] += 1
            return
        with self._task(task, space):
            try:
                work()
            except ModelBudgetError:
                self._waiting[task] += 1
                self._model_tries = 0
            except ModelError:
                self._model_tries -= 1
                raise
            else:
                self._model_tries = _MAX_MODEL_FAILURES

    def _learn(self, space: Space, stem: str) -> None:
        if learned := learn_once(self._scope, space, stem):
            self._learned[transcript_path(space, stem)] = learned
            if learned.unread:
                self._waiting["learn"] += 1

    def _digest(self, space: Space, stem: str) -> None:
        if change := digest_once(self._scope, space, stem):
            self._digested += change.paths

    def _trim(
        self,
        what: Retained,
        space: Space,
        trim: Callable[[Draft, Space], int],
        is_due: Callable[[Draft, Space], bool] | None = None,
    ) -> None:
        """Commit what `trim` drops, and note the amount that it returns.

        There is seldom anything to drop, so that is found out first, without a lock. `is_due`
        tells it, or else a trial of `trim` itself.
        """

        def build(draft: Draft) -> int:
            draft.by = "retention"
            return trim(draft, space)

        with self._task(what, space):
            if self._scope.try_out(lambda draft: (is_due or trim)(draft, space)):
                reason = "clean logs" if what == "logs" else "retention"
                self._note(what, space, self._scope.change_with_result(reason, build, [space])[1])

    def _remove_messages(self, space: Space, days: int) -> None:
        count, unreadable = remove_old_messages(self._scope, space, days)
        self._note("messages", space, count)
        for path in unreadable:
            problem = f"{path} cannot be read as text, so its messages stay. Mend or purge it."
            self._failures.append(Failure("messages", space.root, problem))

    def _note(self, what: Retained, space: Space, amount: int) -> None:
        if amount:
            self._trimmed.append(Trimmed(what, space.root, amount))

    @contextmanager
    def _task(self, task: Task, space: Space | None) -> Iterator[None]:
        """Turn an error in the block into a `Failure`, so that the other tasks go on."""
        try:
            yield
        except Exception as error:  # a host's hook may raise anything
            failure = Failure(task, space.root if space else "", described(error))
            self._failures.append(failure)
            if not isinstance(error, MindfileError):
                logger().exception("%s", failure)


def _trim_diaries(draft: Draft, space: Space) -> int:
    settings, folder = draft.config.settings.of_space(space), space.data(diary.FOLDER)
    of_tidy = trim_days(draft, space, folder, settings.diary_days, settings.diary_bytes)
    return of_tidy + trim_diaries(draft, space)


def _trim_audit(draft: Draft, space: Space) -> int:
    settings, folder = draft.settings, space.data(area="audit")
    return trim_days(draft, space, folder, settings.audit_days, settings.audit_bytes)


def _tidy_if_due(scope: Scope, space: Space, policy: Policy) -> Diary | None:
    """Tidy a space and return the diary, unless this night's tidy is done or under way."""

    def look(reading: Reading) -> tuple[date | None, bool]:
        is_new = not reading.history(space).last_id and bool(reading.listing(space))
        return _due_night(reading, space), is_new

    def claim(draft: Draft) -> date | None:
        if night := _due_night(draft, space):
            state.save(draft, space, "night", {"night": str(night), "began": draft.now.isoformat()})
        return night

    def finish(draft: Draft) -> None:
        if state.load(draft, space, "night").get("night") == str(night):
            state.save(draft, space, "night", {"night": str(night)})

    due, is_new = scope.read(look)
    if is_new:
        # A folder made by hand has no history. Its first record dates it, so that a later call
        # can tell whether it was there during a night that was missed.
        scope.notice_hand_edits([space])
    night = scope.change_with_result("tidy", claim, [space])[1] if due else None
    if night is None:
        return None
    diary = Tidy(scope, space).run(policy)
    scope.change("tidy", finish, [space])
    return diary


def _last_window(now: datetime, window: str) -> tuple[date, datetime]:
    """Return the latest night that has begun, and the wall-clock time when its window closes."""
    opens, closes = map(time.fromisoformat, window.split("-"))
    night = now.date() if now.time() >= opens else now.date() - _DAY
    return night, datetime.combine(night if closes > opens else night + _DAY, closes)


def _due_night(reading: Reading, space: Space) -> date | None:
    """Return the night whose tidy is due in this space, or None if there is none."""
    settings, now = reading.settings_for(space), reading.now
    if not settings.tidy or reading.is_erased(space):
        return None
    night, closes = _last_window(now, settings.tidy_window)
    last = state.load(reading, space, "night")
    try:
        done = date.fromisoformat(str(last.get("night")))
    except ValueError:
        # It was never tidied. It has missed the night only if it was there by then.
        first = next(reading.history(space).oldest_first(), None)
        made = (first.at.astimezone(now.tzinfo) if first else now).replace(tzinfo=None)
        return night if min(made, now.replace(tzinfo=None)) < closes else None
    has_died = "began" in last and not state.is_recent(last["began"], now, _LEASE)
    was_set_back = done > night + 2 * _DAY  # the clock was far ahead at the last run
    return night if done < night or has_died or was_set_back else None
