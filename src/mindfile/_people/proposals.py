"""`ws.proposals`, `memory.proposals` and `person.proposals`."""

from __future__ import annotations

import builtins
from typing import Literal

import attrs

from .._core.changes import Change
from .._core.draft import Draft
from .._core.limits import checked_id
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import InvalidInputError, NotAllowedError, NotFoundError, UnreadableError
from ..storage import Put
from . import about
from .accepting import ACCEPTED, apply_change, finish
from .pending import Pending, Proposal, about_space, holds_outside, may_decide, seen
from .tuning import apply_setting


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
            found = [one.proposal for one in seen(reading)]
            wanted = (p for p in found if kind in (None, p.kind) and turn in (None, p.turn))
            reading.audit("list", proposals=True, scanned=len(found))
            return [proposal for proposal in wanted if _give(reading, proposal)]

        return self._scope.read(look)

    def get(self, id: str) -> Proposal:
        """The proposal with this id, which is also that of the `Change` that came to wait."""

        def look(reading: Reading) -> Proposal:
            proposal = _find(reading, id).proposal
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

        If the target has changed since, it raises ConflictError and the proposal still waits;
        `merge` keeps both where they do not overlap. Other accepted proposals are merged without
        asking. Notes from outside keep their label, unless `trust` is given or they go to
        `SOUL.md` or `ABOUT.md`.
        """
        scope, kind = self._deciding(id)

        def build(draft: Draft) -> None:
            proposal, space, *_ = _take(draft, id, "accepted")
            if proposal.problem:
                raise UnreadableError(proposal.problem)
            if proposal.kind == "setting":
                apply_setting(draft, proposal, merge=merge)
            elif proposal.text is not None:
                about.keep(draft, about_space(space), proposal.text)
                finish(draft, proposal, trust=True)
            else:
                apply_change(draft, proposal, merge=merge, trust=trust)

        change = scope.change(ACCEPTED, build)
        return attrs.evolve(change, status="applied") if kind == "setting" else change

    def reject(self, id: str | Proposal) -> None:
        """Drop a proposal. A rejected note about a person cannot be suggested again."""

        def build(draft: Draft) -> None:
            proposal, space, *_ = _take(draft, id, "rejected")
            if proposal.text is not None:
                about.dismiss(draft, about_space(space), proposal.text)

        self._deciding(id)[0].change("reject proposal", build)

    def _deciding(self, id_: str | Proposal) -> tuple[Scope, str]:
        """On a handle the host decides a note for its person, who alone may write ABOUT.md."""

        def look(reading: Reading) -> str:
            reading.refuse_agents("decide a proposal")
            return _find(reading, id_).proposal.kind

        scope = self._scope
        kind = scope.read(look)
        if kind == "note" and scope.audience:
            return Scope(scope.store, scope.audience._replace(agent=None), scope.actor), kind
        return scope, kind


def _id(id_: str | Proposal) -> str:
    return id_.id if isinstance(id_, Proposal) else checked_id(id_, "proposal")


def _find(reading: Reading, id_: str | Proposal) -> Pending:
    for one in seen(reading, _id(id_)):
        return one
    raise NotFoundError(
        f"No proposal with the id {_id(id_)!r:.60} waits here. It may have been decided already."
    )


def _give(reading: Reading, proposal: Proposal) -> bool:
    reading.allow("read")
    if not (reading.actor.is_agent and holds_outside(reading, proposal)):
        return True
    reading.gave_outside |= not reading.withholds
    return not reading.withholds


def _take(draft: Draft, id_: str | Proposal, decision: str) -> Pending:
    """Remove a proposal, in the same commit as whatever is done about it."""
    found = _find(draft, id_)
    if not may_decide(draft, found.proposal):
        raise NotAllowedError(
            "Only someone who may write its target can decide this proposal. Use their handle, "
            "or ws.proposals."
        )
    draft.keep(found.space, Put(found.path, None, found.data))
    draft.audit("write", proposal=found.proposal.id, decision=decision)
    return found
