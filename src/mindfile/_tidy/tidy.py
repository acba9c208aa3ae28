"""`memory.tidy`, and the plans that it makes. This is the place to start reading the package.

1. A policy looks at a view of the notes and proposes operations (`view.py`, `policies.py`).
2. Each operation is checked (`rules.py`), and the files' new texts are worked out (`outcome.py`).
   The result is a `Plan`, and nothing has been written.
3. `Plan.apply` does step 2 again under the space's lock, since the notes may have changed while a
   model was thinking. It commits the edits together with the archive (`archive.py`), the proposals
   for a person (`waiting.py`) and the diary (`diary.py`).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import attrs

from .._core import state
from .._core.changes import Change, ProposedFile
from .._core.draft import Draft
from .._core.model import described
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import InvalidInputError, Refused
from .._format.checks import checked_count
from .._format.layout import Space
from .._memory.stats import Meter
from . import archive, diary
from .archive import Archived
from .diary import Diary
from .operations import Operation, Rejected, identity
from .outcome import Outcome
from .policies import chain, default
from .view import Policy, TidyRun, TidyView
from .waiting import add_proposals

Policies = Policy | Sequence[Policy] | None


class Tidy:
    """Keeps one audience's briefing and topics short, and loses nothing."""

    def __init__(self, scope: Scope, space: Space | None = None) -> None:
        own = space or scope.own
        assert own is not None
        self._scope, self._space = scope, own

    def view(self) -> TidyView:
        """What a policy would be given now."""
        self._refuse_agents()
        self._scope.notice_hand_edits([self._space])  # so that every note has an author and an age

        def look(reading: Reading) -> TidyView:
            reading.audit("read", reading.briefing(self._space), tidy=True)
            return TidyRun(self._scope, self._space, reading).view

        return self._scope.read(look)

    def plan(self, policy: Policies = None) -> Plan:
        """Ask a policy, or a list of them in turn, and check what it proposes. No note changes.

        >>> _ = memory.remember("Is in Lisbon", until="2020-01-31")
        >>> plan = memory.tidy.plan()
        >>> "-- Is in Lisbon" in plan.diff
        True
        >>> _ = plan.apply()
        >>> memory.notes()
        []

        Args:
            policy: Takes a `TidyView` and returns operations. The default is `policies.default`.

        Raises:
            PolicyError: The policy raised, or returned something other than operations.
            ModelError: The model failed, or its budget is spent.
            InvalidInputError: A policy is not callable.
            NotAllowedError: The handle is a `turn.memory`: an agent cannot tidy.
        """
        combined = as_one(policy)
        view = self.view()
        return Plan(view._session, list(combined(view)))

    def run(self, policy: Policies = None) -> Diary:
        """Plan and apply, as the nightly tidy does. The diary says if it was held or failed."""
        combined = as_one(policy)
        self._scope.store.check_writable()
        self._refuse_agents()
        try:
            return self.plan(combined)._run(reviewed=False)[1]
        except Exception as error:  # a hook may raise anything
            now = self._scope.read(lambda reading: reading.now)
            failed = Diary(at=now, status="failed", problem=described(error))
        self._scope.change("tidy", lambda d: diary.keep(d, self._space, failed), [self._space])
        return failed

    def diaries(self, *, limit: int | None = None) -> list[Diary]:
        """The diaries of past runs, newest first."""
        if limit is not None:
            checked_count(limit, "limit")

        def look(reading: Reading) -> list[Diary]:
            reading.refuse_agents("tidy")
            reading.audit("list", diaries=True)
            return diary.diaries(reading, self._space, limit)

        return self._scope.read(look)

    def archived(self) -> list[Archived]:
        """The notes in the archive, newest first."""

        def look(reading: Reading) -> list[Archived]:
            reading.refuse_agents("tidy")
            reading.audit("list", archive=True)
            return [stored.note for stored in archive.newest_first(reading, self._space)]

        return self._scope.read(look)

    def restore(self, note: str | Archived) -> Change:
        """Put an archived note back in its file and section, by its id or its whole text."""
        return self._scope.change(
            "restore", lambda draft: archive.restore(draft, self._space, note), [self._space]
        )

    def _refuse_agents(self) -> None:
        self._scope.read(lambda reading: reading.refuse_agents("tidy"))


def as_one(policy: Policies) -> Policy:
    """Return one policy for what a caller has passed: a policy, a list of them, or None."""
    if isinstance(policy, Sequence) and not isinstance(policy, str):
        return chain(*policy)
    return chain(default if policy is None else policy)


class Plan:
    """What a policy proposed and the rules let through. Nothing is written until `apply`."""

    def __init__(
        self, session: TidyRun, operations: Sequence[Operation], rejected: Sequence[Rejected] = ()
    ) -> None:
        self._session = session
        outcome = session.scope.read(lambda reading: session.outcome(reading, operations))
        #: The operations that passed the rules, in order.
        self.operations: tuple[Operation, ...] = tuple(step.operation for step in outcome.steps)
        #: A model's operations that code cannot verify. `apply` makes each a proposal.
        self.waiting: tuple[Operation, ...] = tuple(step.operation for step in outcome.waiting)
        #: The others, each with its reason.
        self.rejected: tuple[Rejected, ...] = (*rejected, *outcome.rejected)
        #: Why a person must review the plan before it is applied, or None.
        self.held: str | None = outcome.held
        #: The briefing's meter now, and as the plan would leave it.
        self.before: Meter = outcome.before
        self.after: Meter = outcome.after
        #: What the plan does not cover, such as a topic that could not be read.
        self.remarks: tuple[str, ...] = tuple(session.remarks)
        # A waiting operation comes first, since a later one may move its note.
        self._proposed = (*self.waiting, *self.operations)
        self._files = [
            ProposedFile(session.space.name(path), old.text if old else None, text)
            for path, text in outcome.texts.items()
            for old in [outcome.files.reading.file(path)]
        ]

    def __repr__(self) -> str:
        counts = [f"{len(self.operations)} operations", f"{len(self.rejected)} rejected"]
        if self.waiting:
            counts.append(f"{len(self.waiting)} waiting")
        if self.held:
            counts.append("held")
        return f"<Plan: {', '.join(counts)}>"

    @cached_property
    def diff(self) -> str:
        """A unified diff of the briefing and the topics. What leaves them goes to the archive."""
        return "".join(file.diff for file in self._files)

    @property
    def texts(self) -> Mapping[str, str]:
        """The new text of the briefing and of each topic that would change, by its path."""
        return {file.path: file.after or "" for file in self._files}

    def without(self, *operations: Operation | int) -> Plan:
        """The same plan but for these operations, or those at these places in `operations`."""
        known, dropped = set(map(identity, self._proposed)), set()
        for one in operations:
            if isinstance(one, int) and -len(self.operations) <= one < len(self.operations):
                one = self.operations[one]
            if not isinstance(one, Operation) or identity(one) not in known:
                raise InvalidInputError(
                    f"{one!r:.80} is not in this plan. Give one of plan.operations, or its index."
                )
            dropped.add(identity(one))
        kept = [one for one in self._proposed if identity(one) not in dropped]
        return Plan(self._session, kept, self.rejected)

    def apply(self, *, reviewed: bool = False) -> Change:
        """Apply the plan as one change, without the operations whose notes have changed since.

        A plan that is held raises `Refused`, unless a person has `reviewed` it. It then waits in
        `ws.proposals`, as each of `waiting` does in any case.
        """
        change, entry = self._run(reviewed)
        if entry.status == "held":
            raise Refused(
                f"{entry.problem} Nothing was changed. Read plan.diff, then drop operations with "
                "plan.without() or call plan.apply(reviewed=True)."
            )
        return change

    def _run(self, reviewed: bool) -> tuple[Change, Diary]:
        session = self._session

        def build(draft: Draft) -> Diary:
            outcome = session.outcome(draft, self._proposed)
            draft.by = "tidy"
            status: diary.Status = "applied" if outcome.steps else "unchanged"
            if outcome.held and not reviewed:
                status = "held"
            else:
                outcome.write(draft)
                self._note_reviewed(draft, outcome)
            ids = add_proposals(draft, outcome, is_held=status == "held")
            remarks = list(self.remarks)
            if None in ids:
                remarks.append(f"{ids.count(None)} more would wait, but too many proposals do.")
            outcome.rejected = [*self.rejected, *outcome.rejected]
            entry = diary.of_outcome(outcome, status, remarks, list(filter(None, ids)))
            diary.keep(draft, session.space, entry)
            if self.operations:
                counts = f"{len(outcome.steps)} of {len(self.operations)} operations"
                draft.summary = f"Applied {counts}. The briefing is at {outcome.after}."
            if outcome.waiting:
                waiting = f"Waiting for a person: {len(entry.proposals)}."
                draft.summary = f"{draft.summary} {waiting}".lstrip()
            return entry

        change, entry = session.scope.change_with_result("tidy", build, [session.space])
        return change, attrs.evolve(entry, change=change.id if change.changed else None)

    def _note_reviewed(self, draft: Draft, outcome: Outcome) -> None:
        """Store which notes the model has seen or written, so that it is not asked again."""
        session = self._session
        if session.has_asked and not draft.is_erased(session.space):
            keys = session.reviewed & {entry.key for entry in session.files.shown.values()}
            keys.update(step.arrival[1] for step in outcome.steps if step.source)
            state.save(draft, session.space, "reviewed", {"keys": " ".join(sorted(keys))})
