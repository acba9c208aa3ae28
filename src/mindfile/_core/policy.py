"""What an agent may change at once, what must wait for a person, and what it never may."""

from __future__ import annotations

from .._errors import NotAllowedError
from .._text.blocks import notes_in, parse
from .._text.names import day_of
from .access import SHARE
from .changes import ProposedChange
from .draft import Draft
from .labels import can_be_labelled
from .layout import stem_of


def check(draft: Draft, proposed: ProposedChange) -> None:
    """Raise NotAllowedError for what no person is even asked about."""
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
    """Why the change must become a proposal, if it must."""
    if draft.settings.approve_writes:
        return "every write of this agent needs approval"
    if proposed.outside and _alters_trusted(draft, proposed):
        return "this conversation holds content from outside, and the change alters trusted notes"
    is_shared = any(draft.access.right(file.path) == SHARE for file in proposed.files)
    if is_shared and not draft.settings.allow_shared_writes and _has_other_readers(draft):
        return "people outside this conversation will read it"
    return None


def _alters_trusted(draft: Draft, proposed: ProposedChange) -> bool:
    for file in proposed.files:
        if draft.kind(file.path) == "soul":
            return True
        labelled = draft.outside_keys(file.path)
        old = [block for block in parse(file.before or "") if can_be_labelled(block)]
        # In order, and with their headings: a note moved under another heading is altered too.
        new = iter([(block.key, block.headings) for block in parse(file.after or "")])
        if not all((b.key, b.headings) in new for b in old if b.key not in labelled):
            return True
    return False


def _has_other_readers(draft: Draft) -> bool:
    members = draft.config.members
    folders = (*draft.children("people"), *draft.children("channels"))
    is_alone = draft.own.kind == "home" and not any(name[-1] == "/" for name in folders)
    return bool(members.roles or members.channels) or not is_alone
