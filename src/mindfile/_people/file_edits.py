"""Making the edits of an accepted proposal, in files that may have changed since it was made."""

from __future__ import annotations

from .._core.changes import ProposedFile
from .._core.draft import Draft
from .._core.note_edits import NOTE_KINDS
from .._errors import ConflictError
from .._forget.provenance import ACCEPTED
from .._format.labels import name_label
from .._format.layout import Space, is_markdown, locate
from .._format.settings import Settings
from .._memory.remember import overflow_with_room
from .._memory.stats import measure
from .._memory.topic_names import overflow_paths
from .._text import diffs
from .._text.blocks import notes_in, parse
from .._text.editing import remove_blocks
from .._text.insert import NewNote, insert_notes
from .._text.merge import PlacedKey, additions, held_keys, merge_strictly, outline
from .pending import Proposal


def edit_file(draft: Draft, proposal: Proposal, file: ProposedFile, *, merge: bool) -> None:
    path = draft.actual(file.path)
    if merge and proposal.reason in ("forget", "remember") and file.before != draft.text(path):
        file = _following_tidy(draft, proposal, path, file)
    text = _text_to_save(draft, proposal, path, file, merge)
    if text is None:
        draft.delete(path)
    elif notes := _without_room(draft, proposal, path, file, text):
        _overflow(draft, locate(path)[0], notes)
    else:
        draft.write(path, text)


def _following_tidy(
    draft: Draft, proposal: Proposal, path: str, file: ProposedFile
) -> ProposedFile:
    """Remove the proposal's notes where tidy has moved them since, and return the rest of its edit.

    Otherwise a note that the person asked to forget would live on in its new topic.
    """
    (space, name), before = locate(path), notes_in(file.before or "")
    staying = {note.key for note in notes_in(file.after or "")}
    going = {note.key for note in before} - staying - {n.key for n in notes_in(draft.text(path))}
    moved: set[str] = set()
    for record, _ in draft.history(space).of_file(name) if going else ():
        if record.id < proposal.id:
            break
        for target in record.files if record.by == "tidy" else ():
            keys = going & {note.key for note in notes_in(target.added)}
            if keys and draft.kind(place := space.path(target.name)) in NOTE_KINDS:
                notes = [note for note in notes_in(draft.text(place)) if note.key in keys]
                if notes:
                    draft.write(place, remove_blocks(draft.text(place), notes))
                    moved.update(note.key for note in notes)
    rest = remove_blocks(file.before or "", [note for note in before if note.key in moved])
    return ProposedFile(file.path, rest, file.after) if moved else file


def finish(draft: Draft, proposal: Proposal, *, trust: bool) -> None:
    """Settle the labels of what the draft adds, and say what was done."""
    notices = []
    if draft.overflowed:
        notices.append("The briefing is full, so it is kept where recall finds it.")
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
) -> list[tuple[PlacedKey, NewNote]]:
    """Return the notes that had room in the briefing when they were proposed, and have none now."""
    if draft.kind(path) != "briefing" or text == draft.text(path):
        return []
    is_over = measure(text, _settings(draft, proposal, locate(path)[0])).over
    return _remembered(proposal, file) if is_over else []


def _overflow(draft: Draft, space: Space, notes: list[tuple[PlacedKey, NewNote]]) -> None:
    """Each note goes under its nearest heading alone, as `remember` would have put it there."""
    draft.overflowed = True
    held = held_keys(map(draft.text, overflow_paths(draft, space)))
    for (trail, key), note in notes:
        if (trail[-1:], key) not in held:
            path = overflow_with_room(draft, space)
            moved = NewNote(note.source, note.trail[-1:], note.lead)
            draft.write(path, insert_notes(draft.text(path), [moved]))


def _text_to_save(
    draft: Draft, proposal: Proposal, path: str, file: ProposedFile, merge: bool
) -> str | None:
    current = draft.file(path)
    text, version = (current.text, current.version) if current else (None, None)
    if text in (file.before, file.after):
        return file.after
    merged = _merged(draft, proposal, path, file, text)
    if merged is not None and (
        merge or _only_accepted_since(draft, path, file.before, proposal.id)
    ):
        return merged
    shown = draft.shown(path)
    advice = "The two cannot be merged." if merged is None else "Pass merge=True to keep both."
    raise ConflictError(f"{shown} has changed since the proposal. {advice}", shown, version)


def _merged(
    draft: Draft, proposal: Proposal, path: str, file: ProposedFile, text: str | None
) -> str | None:
    """Return the file with both the proposal's edit and the later ones, or None if they overlap."""
    if notes := _remembered(proposal, file):
        held = held_keys([text or ""])
        return insert_notes(text or "", (note for key, note in notes if key not in held))
    if file.after is None or text is None:
        return None
    if file.before is None and draft.kind(path) not in ("briefing", "topic", "log"):
        return None  # two new files of one name are not two lists of notes
    merge = merge_strictly if is_markdown(path) else diffs.merge
    return merge(file.before or "", file.after, text)


def _remembered(proposal: Proposal, file: ProposedFile) -> list[tuple[PlacedKey, NewNote]]:
    """The notes that a `remember` adds to this file, unless it replaces one there."""
    before, after = file.before or "", file.after or ""
    if proposal.reason != "remember" or additions(after, before):
        return []
    had = {key for key, _ in outline(before)}
    return [(key, note) for key, note in outline(after) if key not in had]


def _only_accepted_since(draft: Draft, path: str, before: str | None, id_: str) -> bool:
    """Whether accepted proposals alone lead from `before` to the file as it is now."""
    space, name = locate(path)
    version = current.version if (current := draft.file(path)) else None
    for record, file in draft.history(space).of_file(name):
        if record.reason != ACCEPTED or file.after != version or record.id < id_:
            return False
        version = file.before
        if version is None:
            return before is None
        if (earlier := draft.earlier(path, version)) and earlier.text == before:
            return True
    return False
