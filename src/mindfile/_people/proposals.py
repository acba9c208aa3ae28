"""`ws.proposals`, `memory.proposals` and `person.proposals`: the proposals of the queue, by id."""

from __future__ import annotations

import builtins
from typing import Literal

from .._core.changes import Change
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import InvalidInputError, NotAllowedError
from .._format.checks import checked_id
from .kinds import Proposed, kind_of, still_waiting, withdraw_stale
from .pending import Proposal, find, holds_outside, seen


class Proposals:
    """What waits for a person: agents' writes, suggested notes and settings.

    The workspace has all, a handle its audience's, and a person those of their own turns and
    channels. Deciding takes the right to write the target, and no agent has it.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def list(
        self,
        *,
        kind: Literal["change", "note", "setting"] | None = None,
        turn: str | None = None,
    ) -> builtins.list[Proposal]:
        """Those that wait, oldest first: all, or those of one kind or turn."""
        if kind not in (None, "change", "note", "setting"):
            raise InvalidInputError(f"kind must be change, note or setting, not {kind!r:.40}.")

        def look(reading: Reading) -> list[Proposal]:
            reading.allow("list")
            found = [one.proposal for one in still_waiting(reading, seen(reading))]
            wanted = (p for p in found if kind in (None, p.kind) and turn in (None, p.turn))
            reading.audit("list", proposals=True, scanned=len(found))
            return [proposal for proposal in wanted if _give(reading, proposal)]

        withdraw_stale(self._scope)
        return self._scope.read(look)

    def get(self, id: str) -> Proposal:
        """The proposal with this id, which is also that of the `Change` that came to wait."""

        def look(reading: Reading) -> Proposal:
            proposal = find(reading, _id(id)).proposal
            if not _give(reading, proposal):
                raise NotAllowedError("The proposal holds content from outside, which is withheld.")
            reading.audit("read", id=proposal.id)
            return proposal

        return self._scope.read(look)

    def diff(self, id: str | Proposal) -> str:
        """What accepting would do, as a unified diff."""
        return self.get(_id(id)).diff

    def accept(self, id: str | Proposal, *, merge: bool = False, trust: bool = False) -> Change:
        """Do what is proposed, as one change by whoever accepts.

        If the target has changed since, it raises ConflictError. `merge` keeps both edits where
        they do not overlap, as `ReviewItem.approve` always does. Other accepted proposals are
        merged without asking.

        Notes from outside keep their label, unless `trust` is given or they go to
        `SOUL.md` or `ABOUT.md`.
        """
        return self._waiting(id).commit_accepted(self._scope, merge=merge, trust=trust)

    def reject(self, id: str | Proposal) -> None:
        """Drop a proposal. A note about a person, or what tidy wanted, is not proposed again."""
        self._waiting(id).commit_rejected(self._scope)

    def _waiting(self, id_: str | Proposal) -> Proposed:
        def look(reading: Reading) -> Proposed:
            reading.refuse_agents("decide a proposal")
            return kind_of(find(reading, _id(id_)))

        return self._scope.read(look)


def _id(id_: str | Proposal) -> str:
    return id_.id if isinstance(id_, Proposal) else checked_id(id_, "proposal")


def _give(reading: Reading, proposal: Proposal) -> bool:
    reading.allow("read")
    return reading.disclose.admit(reading.actor.is_agent and holds_outside(reading, proposal))
