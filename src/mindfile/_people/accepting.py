"""Making a proposed change to files that may have moved on since."""

from __future__ import annotations

from collections import Counter

from .._core.changes import ProposedFile
from .._core.draft import Draft
from .._core.labels import name_label
from .._core.layout import Space, locate
from .._core.settings import Settings
from .._errors import ConflictError
from .._memory.budget import measure
from .._memory.remembering import overflow_with_room
from .._memory.topic_names import overflow_paths
from .._text import diffs
from .._text.blocks import Block, notes_in, parse
from .._text.editing import add_note, same_title
from .pending import Proposal

#: The journal's reason for every accepted proposal.
ACCEPTED = "accept proposal"


def apply_change(draft: Draft, proposal: Proposal, *, merge: bool, trust: bool) -> None:
    for file in proposal.files:
        path = draft.actual(file.path)
        text = _text_to_save(draft, path, file, proposal.id, merge)
        if text is None:
            draft.delete(path)
        elif notes := _without_room(draft, proposal, path, file, text):
            _overflow(draft, locate(path)[0], notes)
        else:
            draft.write(path, text)
    finish(draft, proposal, trust=trust)


def finish(draft: Draft, proposal: Proposal, *, trust: bool) -> None:
    """Settle the labels of what the draft adds, and say what was done."""
    notices = ["The briefing is full, so it is kept where recall finds it."] * draft.overflowed
    for path, (old, new) in draft.edits.items():
        space, name = locate(path)
        if new is None:
            continue
        # A labelled note never reaches the context, and these two files serve nothing else.
        if trust or draft.kind(path) in ("soul", "about"):
            had = {block.key for block in parse(old.text if old else "")}
            draft.trust(path, {block.key for block in parse(new.text)} - had)
            draft.unlabel(space, [] if old else [name_label(name)])
        elif proposal.outside and not draft.from_outside:
            draft.from_outside = True
            notices.append("What it adds is labelled as from outside.")
        meter = measure(new.text, _settings(draft, proposal, space))
        if draft.kind(path) in ("briefing", "about") and meter.over:
            notices.append(f"{draft.shown(path)} now has {meter}. Shorten it.")
    names = ", ".join(draft.shown(path) for path in list(draft.edits)[:5])
    done = f"Accepted in {names}." if names else "Accepted. It was already so."
    draft.summary = " ".join([done, *notices])


def _settings(draft: Draft, proposal: Proposal, space: Space) -> Settings:
    """A channel has no settings of its own, so its budget is that of the agent that writes."""
    if space.kind == "channel":
        return draft.config.settings.of_agent(proposal.by.removeprefix("agent:"))
    return draft.config.settings.of_space(space)


def _without_room(
    draft: Draft, proposal: Proposal, path: str, file: ProposedFile, text: str
) -> list[Block]:
    """The remembered notes that had room in the briefing when proposed, and have none now."""
    if proposal.reason != "remember" or draft.kind(path) != "briefing" or text == draft.text(path):
        return []
    is_over = measure(text, _settings(draft, proposal, locate(path)[0])).over
    return _appended(file) if is_over else []


def _overflow(draft: Draft, space: Space, notes: list[Block]) -> None:
    draft.overflowed = True
    for note in notes:
        if not any(_has(draft.text(path), note) for path in overflow_paths(draft, space)):
            path = overflow_with_room(draft, space)
            draft.write(path, add_note(draft.text(path), note.text, note.section))


def _has(text: str, note: Block) -> bool:
    twins = (other for other in notes_in(text) if other.key == note.key)
    return any(not note.section or same_title(twin.section, note.section) for twin in twins)


def _text_to_save(draft: Draft, path: str, file: ProposedFile, id_: str, merge: bool) -> str | None:
    current = draft.file(path)
    text, version = (current.text, current.version) if current else (None, None)
    if text in (file.before, file.after):
        return file.after
    merged = None if text is None else _merged(draft, path, file, text)
    if merged is not None and (merge or _only_accepted_since(draft, path, file.before, id_)):
        return merged
    advice = (
        "The two cannot be merged: edit the file yourself, and reject the proposal."
        if merged is None
        else "Pass merge=True to keep both."
    )
    shown = draft.shown(path)
    problem = f"{shown} has changed since the proposal, which still waits."
    raise ConflictError(f"{problem} {advice}", shown, version)


def _merged(draft: Draft, path: str, file: ProposedFile, text: str) -> str | None:
    if file.after is None:
        return None
    if draft.kind(path) in ("briefing", "topic", "log") and (notes := _appended(file)):
        # Note by note, so that two proposals which each start a section share its heading.
        for note in notes:
            if not _has(text, note):
                text = add_note(text, note.text, note.section)
        return text
    return None if file.before is None else diffs.merge(file.before, file.after, text)


def _appended(file: ProposedFile) -> list[Block]:
    """The notes that it adds, if adding those to the ends of their sections is all that it does."""
    after = file.after or ""
    had = Counter((note.section, note.key) for note in notes_in(file.before or ""))
    added = []
    for note in notes_in(after):
        had[note.section, note.key] -= 1
        if had[note.section, note.key] < 0:
            added.append(note)
    if not added:
        return []
    top = "".join(diffs.split_lines(after)[: added[0].start]).rstrip("\n")
    text = diffs.terminated(top) if file.before is None else file.before
    for note in added:
        text = add_note(text, note.text, note.section)
    return added if text.split() == after.split() else []


def _only_accepted_since(draft: Draft, path: str, before: str | None, id_: str) -> bool:
    """Whether accepted proposals alone lead from `before` to the file as it is now."""
    space, name = locate(path)
    version: str | None = draft.existing(path).version
    for record, file in draft.history(space).of_file(name):
        if record.reason != ACCEPTED or file.after != version or record.id < id_:
            return False
        version = file.before
        if version is None:
            return before is None
        if (earlier := draft.earlier(path, version)) and earlier.text == before:
            return True
    return False
