"""`memory.tidy`."""

from __future__ import annotations

from collections.abc import Sequence

from .._core.changes import Change
from .._core.model import described
from .._core.reading import Reading
from .._core.scope import Scope
from .._format.checks import checked_count
from .._format.layout import Space
from . import archive, diary
from .archive import Archived
from .diary import Diary
from .plan import Plan
from .policies import chain, default
from .view import Policy, TidyRun, TidyView

Policies = Policy | Sequence[Policy] | None


class Tidy:
    """Keeps one audience's briefing and topics short, and loses nothing."""

    def __init__(self, scope: Scope, space: Space | None = None) -> None:
        own = space or scope.own
        assert own is not None
        self._scope, self._space = scope, own

    def view(self) -> TidyView:
        """What a policy would be given now."""
        self._scope.read(_for_hosts)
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
        self._scope.read(_for_hosts)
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
            _for_hosts(reading)
            reading.audit("list", diaries=True)
            return diary.diaries(reading, self._space, limit)

        return self._scope.read(look)

    def archived(self) -> list[Archived]:
        """The notes in the archive, newest first."""

        def look(reading: Reading) -> list[Archived]:
            _for_hosts(reading)
            reading.audit("list", archive=True)
            return archive.archived(reading, self._space)

        return self._scope.read(look)

    def restore(self, note: str | Archived) -> Change:
        """Put an archived note back in its file and section, by its id or its whole text."""
        return self._scope.change(
            "restore", lambda draft: archive.restore(draft, self._space, note), [self._space]
        )


def as_one(policy: Policies) -> Policy:
    if isinstance(policy, Sequence) and not isinstance(policy, str):
        return chain(*policy)
    return chain(default if policy is None else policy)


def _for_hosts(reading: Reading) -> None:
    reading.refuse_agents("tidy")
