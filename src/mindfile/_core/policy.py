"""What an agent may change at once, what must wait for a person, and what it may never change.

The write path asks these questions about every change of an agent's, in this order:

1. `guard_secrets`: does it hold a key or a password? Then it is refused.
2. `check`: does it touch what the library keeps, or does the setting `deny` forbid it? Then it is
   refused too.
3. `reason_to_wait` and `may_retract`: must a person approve it? Then `propose` stores it as a
   proposal. For example, a turn that has read a web page may add a note, which gets a label, but
   it may not reword a trusted one.
"""

from __future__ import annotations

from typing import Literal

from .._errors import LimitError, NotAllowedError, Refused
from .._format.identity import new_id
from .._format.labels import can_be_labelled
from .._format.layout import Space, digest, stem_of
from .._format.records import to_json
from .._format.stored import PROPOSALS_AREA
from .._text.blocks import Block, notes_in, parse
from .._text.names import day_of
from .._text.secrets import find_secrets
from ..storage import Put
from .access import SHARE
from .changes import ProposedChange
from .draft import Draft

MAX_PENDING = 100
ALL_WRITES_WAIT = "every write of this agent needs approval"
HIDES = "this conversation holds content from outside, and the change hides what was said"
HOW_TO_APPROVE = (
    "Tell the person: it is approved in the app, or by the owner with `mindfile review`. "
    "Do not try again."
)


def check(draft: Draft, proposed: ProposedChange) -> None:
    """Raise `NotAllowedError` for a change that not even a person's approval would allow."""
    for file in proposed.files:
        kind, shown = draft.kind(file.path), draft.shown(file.path)
        if kind in ("archive", "digest", "conversation"):
            raise NotAllowedError(f"{shown} is kept by the library. Write to a topic instead.")
        is_today = day_of(stem_of(file.path)) == draft.now.date()
        if kind == "log" and (file.removed or file.after is None or not is_today):
            raise NotAllowedError(f"{shown} is a daily log: an agent may only add to today's.")
    if not draft.settings.deny:
        return
    if proposed.added or any(file.before is None for file in proposed.files):
        draft.allow("write")
    before = [note for file in proposed.files for note in notes_in(file.before or "")]
    after = [note for file in proposed.files for note in notes_in(file.after or "")]
    net_files = sum((file.before is None) - (file.after is None) for file in proposed.files)
    if len(after) < len(before) or net_files < 0 or (proposed.removed and not proposed.added):
        draft.allow("forget")
    elif not proposed.added:
        draft.allow("write")


def reason_to_wait(draft: Draft, proposed: ProposedChange) -> str | None:
    """Return why the change must become a proposal, or None if it may be made at once."""
    if draft.settings.approve_writes:
        return ALL_WRITES_WAIT
    if proposed.outside and not _is_confirmed(draft) and _alters_trusted(draft, proposed):
        return "this conversation holds content from outside, and the change alters trusted notes"
    is_shared = any(draft.access.right(file.path) == SHARE for file in proposed.files)
    if is_shared and not draft.settings.allow_shared_writes and _has_other_readers(draft):
        return "people outside this conversation will read it"
    return None


def may_retract(draft: Draft) -> bool:
    """Return whether the change may hide sentences at once.

    A web page must not be able to hide what the person said. So in a labelled turn, the person must
    have asked for it.
    """
    return not (draft.is_outside and draft.retracts) or _is_confirmed(draft)


def _is_confirmed(draft: Draft) -> bool:
    return draft.request is not None and draft.request.is_confirmed


def _alters_trusted(draft: Draft, proposed: ProposedChange) -> bool:
    """Return whether the change removes, rewords or moves anything that is trusted."""
    for file in proposed.files:
        if draft.kind(file.path) == "soul":
            return True
        # A labelled note that stands for the person's own message is protected like a trusted one.
        labelled = draft.outside_keys(file.path) - draft.disclose.stand_ins(file.path).keys()
        before, after = file.before or "", file.after or ""
        trusted = [block for block in parse(before) if block.key not in labelled]
        if any(map(can_be_labelled, trusted)):
            # Rules and blank lines get no label, so they must stay as they are too. Otherwise a
            # web page could add enough of them to push trusted notes out of the budget.
            keys = {block.key for block in trusted}
            kept = [b for b in parse(after) if b.key in keys or not can_be_labelled(b)]
            if _as_placed(kept) != _as_placed(trusted) or _padding(after) > _padding(before):
                return True
    return False


def _as_placed(blocks: list[Block]) -> list[tuple[str, tuple[str, ...]]]:
    return [(block.source.rstrip("\n"), block.headings) for block in blocks]


def _padding(text: str) -> int:
    """Return how many blank lines there are beyond two between any two blocks."""
    blocks = parse(text)
    ends, starts = [0, *(b.end for b in blocks)], [*(b.start for b in blocks), text.count("\n")]
    return sum(max(start - end - 2, 0) for end, start in zip(ends, starts, strict=True))


def _has_other_readers(draft: Draft) -> bool:
    """Return False if the owner is the only person who uses this workspace."""
    members = draft.config.members
    folders = (*draft.children("people"), *draft.children("channels"))
    is_alone = draft.own.kind == "home" and not any(name[-1] == "/" for name in folders)
    return bool(members.roles or members.channels) or not is_alone


def guard_secrets(proposed: ProposedChange) -> None:
    """Raise `Refused` if a change adds a key or a token, in a text, a name or its reason."""
    refuse_secrets(proposed.reason)
    for file in proposed.files:
        refuse_secrets(file.added, already_in=file.before or "")
        if file.before is None:
            refuse_secrets(file.path)


def refuse_secrets(text: str, already_in: str = "") -> None:
    """Raise `Refused` if the text has a secret that is not in the older text already."""
    for secret in find_secrets(text):
        if secret.text not in already_in:
            raise Refused(
                f"Not saved: the text holds what looks like a secret ({secret.kind}). "
                "Say where the secret is kept instead."
            )


def propose(
    draft: Draft, space: Space, kind: Literal["change", "note", "setting"], **content: object
) -> str:
    """Add a proposal to the draft and return its id. If the same one waits, return that id."""
    identity: object = content
    if draft.request:
        identity = [content.get("reason"), draft.request.keys]
        content |= {"keys": draft.request.keys, "message": draft.request.message}
    fingerprint = digest(to_json([kind, draft.by, identity]).decode())
    waiting = [
        name for name in draft.children(space.data(area=PROPOSALS_AREA)) if name.endswith(".json")
    ]
    for name in waiting:
        if name.endswith(f"-{fingerprint}.json"):
            return name.partition("-")[0]
    if len(waiting) >= MAX_PENDING:
        raise LimitError(f"{MAX_PENDING} proposals are waiting. Ask a person to review them first.")
    id_ = new_id()
    stored = {
        "id": id_,
        "kind": kind,
        "at": draft.now.isoformat(),
        "by": draft.by,
        "turn": draft.turn,
        "outside": draft.is_outside,
        **content,
    }
    draft.keep(
        space, Put(space.data(f"{id_}-{fingerprint}.json", PROPOSALS_AREA), to_json(stored), None)
    )
    return id_
