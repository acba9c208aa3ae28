"""An agent's proposal to change one of its own settings."""

from __future__ import annotations

from .._core.access import Access
from .._core.changes import Change
from .._core.configuring import configure
from .._core.draft import Draft
from .._core.guards import refuse_secrets
from .._core.limits import MAX_TITLE_BYTES, checked_text
from .._core.proposals import propose
from .._core.scope import Scope
from .._core.settings import checked_layer
from .._errors import ConflictError, NotAllowedError
from .about import as_proposed
from .pending import Proposal, pending_in

#: None of these widens what an agent reaches or may do, and none deletes anything for good.
PROPOSABLE = (
    "tidy", "digest", "recall", "recall_limit", "recall_bytes", "daily_log_days", "max_lines",
    "max_bytes",
)  # fmt: skip


def propose_setting(scope: Scope, name: str, value: object, reason: str) -> Change:
    checked_text(reason, "The reason", MAX_TITLE_BYTES, may_be_blank=True)
    id_: str | None = None

    def build(draft: Draft) -> None:
        nonlocal id_
        id_ = _propose(draft, name, value, reason)

    return as_proposed(scope.change("propose setting", build), id_)


def apply_setting(draft: Draft, proposal: Proposal, *, merge: bool) -> None:
    name = _proposable(proposal.setting)
    current = getattr(draft.config.settings.of_agent(proposal.agent), name)
    if current not in (proposal.old_value, proposal.value) and not merge:
        raise ConflictError(
            f"{name} has changed to {current} since the proposal, which still waits. "
            "Pass merge=True to set it all the same."
        )
    configure(draft, proposal.agent, {name: proposal.value})
    draft.summary = f"Set {name} to {proposal.value} for {proposal.agent}."


def _propose(draft: Draft, name: str, value: object, reason: str) -> str | None:
    draft.allow("suggest")
    assert draft.audience and isinstance(draft.access, Access)
    if draft.own != draft.access.home:
        raise NotAllowedError("A setting can be proposed only in the owner's turn.")
    checked_layer({_proposable(name): value}, "the proposal")
    if draft.settings.guard_secrets:
        refuse_secrets(reason)
    old = getattr(draft.settings, name)
    if old == value:
        draft.summary = f"Nothing to propose: {name} is already so."
        return None
    draft.summary = "Proposed. Nothing changes unless the owner accepts it."
    for one, *_ in pending_in(draft, draft.own.root):
        if (one.setting, one.old_value, one.value) == (name, old, value):
            return one.id
    content = {"agent": draft.audience.agent, "setting": name, "old_value": old, "value": value}
    why = "only the owner changes settings"
    id_ = propose(draft, draft.own, "setting", reason=reason, why=why, **content)
    draft.audit("propose", id=id_, settings=[name])
    return id_


def _proposable(name: object) -> str:
    if name not in PROPOSABLE:
        raise NotAllowedError(
            f"{name!r:.40} is not a setting that an agent may propose. "
            f"Those are {', '.join(PROPOSABLE)}."
        )
    return str(name)
