"""The write path.

A write is a function that fills a `Draft`, which checks access. It runs under the locks. If the
host has hooks, the locks are let go while they judge the result, and the function then runs again
on what is there now. Last come the guards and the agent's policy, and one commit of files, journal
and labels.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from .._errors import BusyError, ConflictError, InvalidInputError
from .._text.diffs import merge
from . import commit, policy
from .changes import ProposedChange
from .draft import Draft
from .guards import SecretGuard
from .layout import Space
from .proposals import propose
from .reading import StaleView
from .records import File
from .store import Store

_MAX_ATTEMPTS = 50


class Waiting(NamedTuple):
    """A change that became a proposal."""

    id: str
    why: str
    edits: dict[str, tuple[File | None, File | None]]


class _Verdict(NamedTuple):
    asked: ProposedChange
    answered: ProposedChange


def lock_names(spaces: Iterable[Space]) -> set[str]:
    return {space.root or "workspace" for space in spaces}


def write(
    store: Store,
    new_draft: Callable[..., Draft],
    build: Callable[[Draft], object],
    reason: str,
    locks: set[Space],
) -> tuple[Draft, commit.Commit, Waiting | None]:
    verdict, conflict = None, None
    for _ in range(_MAX_ATTEMPTS):
        with store.backend.lock(lock_names(locks)) as transaction:
            try:
                draft = new_draft(view=transaction)
            except StaleView:
                continue
            build(draft)
            if not draft.touched <= locks:
                locks |= draft.touched
                continue
            has_hooks = draft.edits and store.hooks.has("before_change")
            if not has_hooks or (verdict and _follow(draft, verdict)):
                waiting = _judge(draft, reason) if draft.actor.is_agent and draft.edits else None
                if not draft.touched <= locks:
                    locks |= draft.touched
                    continue
                prepared = commit.prepare(draft, reason)
                try:
                    transaction.commit(prepared.steps)
                except ConflictError as error:  # a hand edit slipped in
                    conflict = error
                    continue
                return draft, prepared, waiting
            asked = draft.proposed(reason)
        verdict = _Verdict(asked, store.hooks.pass_through("before_change", asked))
    raise BusyError("The files keep changing. Nothing was written. Try again.") from conflict


def _follow(draft: Draft, verdict: _Verdict) -> bool:
    """Do as the hooks said. False if the change is no longer the one that they saw."""
    now, (asked, answered) = draft.proposed(""), verdict
    if _essence(now) != _essence(asked):
        return False
    if answered == asked:
        return True
    wanted = {file.path: file.after for file in answered.files}
    if not wanted.keys() <= draft.edits.keys():
        raise InvalidInputError("A hook may rewrite or drop the files of a change, not add any.")
    for file, seen in zip(now.files, asked.files, strict=True):
        after = wanted.get(file.path, seen.before)
        if after == seen.after:
            continue
        if file.before != seen.before:
            after = None if after is None else merge(seen.before or "", after, file.before or "")
            if after is None:
                return False
        if after is None:
            draft.delete(file.path)
        else:
            draft.write(file.path, after)
    return True


def _essence(change: ProposedChange) -> list[object]:
    return [(f.path, f.after is None, f.added, f.removed) for f in change.files]


def _judge(draft: Draft, reason: str) -> Waiting | None:
    """Apply the guards and the policy to an agent's change, which may turn it into a proposal."""
    proposed = draft.proposed(reason)
    if draft.settings.guard_secrets:
        SecretGuard().before_change(proposed)
    policy.check(draft, proposed)
    why = policy.reason_to_wait(draft, proposed)
    if why is None:
        return None
    files = [{"path": f.path, "before": f.before, "after": f.after} for f in proposed.files]
    edits, draft.edits, draft.steps, draft.labelled, draft.unlabelled = draft.edits, {}, [], {}, {}
    id_ = propose(draft, draft.own, "change", reason=reason, why=why, files=files)
    return Waiting(id_, why, edits)
