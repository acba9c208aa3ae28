"""What an agent may change at once, what must wait for a person, and what it never may."""

from __future__ import annotations

from .._errors import NotAllowedError
from .._text.blocks import Block, notes_in, parse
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
        labelled, before, after = draft.outside_keys(file.path), file.before or "", file.after or ""
        trusted = [block for block in parse(before) if block.key not in labelled]
        if any(map(can_be_labelled, trusted)):
            # What gets no label must stay just as it is: padding would push notes over the limit.
            keys = {block.key for block in trusted}
            kept = [b for b in parse(after) if b.key in keys or not can_be_labelled(b)]
            if _as_placed(kept) != _as_placed(trusted) or _padding(after) > _padding(before):
                return True
    return False


def _as_placed(blocks: list[Block]) -> list[tuple[str, tuple[str, ...]]]:
    return [(block.source.rstrip("\n"), block.headings) for block in blocks]


def _padding(text: str) -> int:
    """How many blank lines there are beyond two between any two blocks."""
    blocks = parse(text)
    ends, starts = [0, *(b.end for b in blocks)], [*(b.start for b in blocks), text.count("\n")]
    return sum(max(start - end - 2, 0) for end, start in zip(ends, starts, strict=True))


def _has_other_readers(draft: Draft) -> bool:
    members = draft.config.members
    folders = (*draft.children("people"), *draft.children("channels"))
    is_alone = draft.own.kind == "home" and not any(name[-1] == "/" for name in folders)
    return bool(members.roles or members.channels) or not is_alone
