"""Taking back a change, all the changes of a turn, or a night's tidies, as one new change.

An undo first finds the records, which may be in the journals of several spaces. It goes on only if
all of them are still kept and within the caller's reach. Each file is then put back as it was, if
it is still as the change left it. If it was edited later, `merge` keeps those edits where they do
not overlap. Any conflict raises an error, and then nothing at all is undone.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time, timedelta
from functools import partial

from .._core.access import SHARE
from .._core.draft import Draft
from .._core.history import is_transcript, mentioning, rebuild
from .._core.reading import Reading
from .._core.repeats import Repeats, hide_repeats_since
from .._core.scope import Scope
from .._errors import ConflictError, NotAllowedError, NotFoundError, UnreadableError
from .._format.labels import Edit, inherited, note_label
from .._format.layout import Space, is_markdown, space_of_folder, spaces_in, stem_of
from .._format.records import File, FileRecord, Record
from .._format.retractions import sentences_of_message
from .._format.transcripts import messages_in, transcript_path
from .._text import diffs
from .._text.blocks import parse
from .._text.frontmatter import header_length
from .._text.merge import merge_strictly
from .conversations import remove_imported

Found = list[tuple[Space, Record]]


def journal_spaces(reading: Reading) -> list[Space]:
    """Return the spaces whose journals the caller may see, which are those that it may write."""
    reading.refuse_agents("use the journal")
    return [space for space in reading.spaces() if reading.access.best_right(space) >= SHARE]


def spaces_holding(scope: Scope, id_: str) -> list[Space] | None:
    """Return the spaces that may have a record of this change or turn, or None for all in reach.

    An audience reaches only a few spaces, but the host may reach thousands. Each of those gets a
    read of its own, because on a busy host some commit would overtake any one read of them all.
    """
    if scope.audience or scope.actor.is_agent:
        return None

    def may_hold(space: Space, reading: Reading) -> bool:
        with suppress(UnreadableError):  # The caller decides whether this journal matters.
            return bool(_records_in(reading, space, id_))
        return True

    if noted := scope.store.cache.get(("spaces of", id_)):
        return list(noted)
    return [one for one in scope.read(journal_spaces) if scope.read(partial(may_hold, one))]


def visible_part(reading: Reading, space: Space, record: Record) -> Record | None:
    """Return the record with only the files that the caller may write, or None if it has none."""
    right_in = reading.access.right_in
    files = tuple(file for file in record.files if right_in(space, file.name) >= SHARE)
    is_seen = bool(files) if record.files else reading.access.right_to(space, "briefing") >= SHARE
    return record._replace(files=files) if is_seen and not record.base else None


def undo(id_: str, holding: list[Space] | None, draft: Draft, *, merge: bool) -> None:
    """Put into the draft the reverse of the change, or of all the turn's changes, with this id.

    `holding` is what `spaces_holding` has returned for the id.
    """
    spaces = journal_spaces(draft) if holding is None else holding
    found = _records_of(draft, spaces, id_)
    if not any(visible_part(draft, space, record) for space, record in found):
        raise NotFoundError(
            f"No change or turn has the id {id_!r:.60} here. It may have changed nothing, "
            "or be older than the journal keeps."
        )
    if all(record.reason in ("purge", "erase") and not record.files for _, record in found):
        raise ConflictError("A purge or an erasure is final, so it cannot be undone.")
    _take_all_back(draft, spaces, found, id_, merge)


def undo_night(draft: Draft, night: date | None, *, merge: bool) -> None:
    """Put into the draft the reverse of a night's tidies, by default the last night's."""
    spaces = journal_spaces(draft)
    nights: dict[date, Found] = {}
    for space in spaces:
        for record, is_undone in runs_of(draft, space, "tidy"):
            # The latest night is found even if it was undone, so that asking twice does not go on
            # to the night before.
            found = nights.setdefault(_night_of(draft, record), [])
            found += [] if is_undone else [(space, record)]
    night = night or max(nights, default=None)
    if night is None or not nights.get(night):
        which = f" in the night of {night}" if night else ""
        raise NotFoundError(f"No tidy{which} is left to undo.")
    _take_all_back(draft, spaces, nights[night], f"night-{night}", merge)


def runs_of(reading: Reading, space: Space, by: str) -> Iterator[tuple[Record, bool]]:
    """Yield the changes by "tidy" or by "learn", newest first, each with whether it is undone."""
    undone: set[str] = set()
    author = f'"by":"{by}"'.encode()
    for record in reading.history(space).newest_first(lambda d: author in d or b'"undoes":' in d):
        if record.undoes and record.id not in undone:
            undone.add(record.undoes)
        elif record.by == by and not record.base:
            night = f"night-{_night_of(reading, record)}" if by == "tidy" else None
            yield record, record.id in undone or night in undone


def _night_of(reading: Reading, record: Record) -> date:
    """Return the day on which the tidy window last opened before this record."""
    opens = time.fromisoformat(reading.settings.tidy_window.partition("-")[0])
    at = record.at.astimezone(reading.now.tzinfo)
    return at.date() if at.time() >= opens else at.date() - timedelta(days=1)


def _take_all_back(draft: Draft, spaces: list[Space], found: Found, id_: str, merge: bool) -> None:
    """Reverse the records, newest first: their labels, their retractions and their files."""
    _check_whole(draft, spaces, found, id_)
    draft.undoes, draft.exact_labels = id_, True
    for space, record in sorted(found, key=lambda pair: pair[1].id, reverse=True):
        if record.imports:
            remove_imported(draft, space, record.id)
        part = draft.parts[space]
        part.labelled.update(record.trusted)
        part.unlabelled.update(record.distrusted)
        part.retracted = part.retracted.difference(record.retracted).union(record.unretracted)
        part.unretracted = part.unretracted.difference(record.unretracted).union(record.retracted)
        for file in record.files:
            _take_back(draft, space, file, merge)
    for space, part in draft.parts.items():
        hide_repeats_since(draft, space, part.retracted)
    # Names that differ only in case are one file, so a restored file's name may have been taken.
    for path, (old, _) in draft.edits.items():
        if not old and (twin := draft.actual(path)) != path and draft.file(twin):
            shown = draft.shown(twin)
            raise ConflictError(f"{shown} has taken that name, so nothing was undone.", shown)
    if names := ", ".join(draft.shown(path) for path in list(draft.edits)[:5]):
        draft.summary = f"Undone in {names}."
    elif any(added or removed for _, added, removed in retractions_changed(draft)):
        draft.summary = "Undone."


def retractions_changed(draft: Draft) -> Iterator[tuple[Space, set[str], set[str]]]:
    """Yield each space with the lines that an undo really adds to its retractions, and removes."""
    for space, part in draft.parts.items():
        stored = draft.retractions(space).lines
        yield space, part.retracted - stored, part.unretracted & stored


def _records_in(reading: Reading, space: Space, id_: str) -> Found:
    records = reading.history(space).newest_first(mentioning([id_]))
    return [(space, one) for one in records if id_ in (one.id, one.turn) and not one.base]


def _records_of(draft: Draft, spaces: list[Space], id_: str) -> Found:
    """Return the records of a change or a turn in these spaces.

    A journal that cannot be read is an error only if it may hold a part of what is undone.
    """
    found: Found = []
    unread: dict[Space, UnreadableError] = {}
    for space in spaces:
        try:
            found += _records_in(draft, space, id_)
        except UnreadableError as error:
            unread[space] = error
    for space, problem in unread.items():
        if not found or any(_may_go_on_in(space, *part, id_) for part in found):
            raise problem
    return found


def _may_go_on_in(other: Space, space: Space, record: Record, id_: str) -> bool:
    """Return whether `other` may hold more of the change or turn, given its record in `space`."""
    if other.key in record.spaces or record.turn != id_:
        return other.key in record.spaces
    # A turn may write to what is shared, and to its own person's spaces, but to no other's.
    is_anothers = other.kind in ("person", "private") and (
        other.root.split("/")[:2] != space.root.split("/")[:2]
    )
    return not is_anothers or other.key == record.origin


def _check_whole(draft: Draft, spaces: list[Space], found: Found, id_: str) -> None:
    """Raise an error unless every part is still kept and is within the caller's reach."""
    keys = {space.key for space in spaces}
    needed = {key for _, record in found for key in record.spaces}
    needed |= {r.origin for _, r in found if r.origin and r.turn == id_}
    is_partial = any(visible_part(draft, space, record) != record for space, record in found)
    if draft.audience and found[0][1].turn == id_:
        left = [space for space in _other_spaces_of_a_turn(draft) if space not in spaces]
        is_partial |= any(_records_in(draft, space, id_) for space in left)
    if draft.audience and (is_partial or not needed <= keys):
        raise NotAllowedError(
            "A part of this change is not this audience's to write. Undo it with ws.journal."
        )
    kept = {(record.id, space.key) for space, record in found}
    if any((record.id, key) not in kept for _, record in found for key in record.spaces):
        raise ConflictError("A part of this change is no longer kept, so it cannot be undone.")


def _other_spaces_of_a_turn(draft: Draft) -> list[Space]:
    """Return the other spaces to which the turn or its children may have written.

    Other people's memories are left out, since there may be thousands of them.
    """
    spaces = [*spaces_in(draft.view, "channels"), *spaces_in(draft.view, "agents")]
    if draft.own.kind == "private":
        homes = draft.own.root.rpartition("/")[0]
        names = (name[:-1] for name in draft.children(homes) if name.endswith("/"))
        spaces += filter(None, (space_of_folder(f"{homes}/{name}") for name in names))
    return spaces


def _take_back(draft: Draft, space: Space, record: FileRecord, merge: bool) -> None:
    """Put one file back as it was before the record, or merge that with the later edits."""
    path = space.path(record.name)
    if is_transcript(space, record.name):
        _restore_messages(draft, space, record)
        return
    draft.require(path, SHARE)
    draft.disregard_twin(path)
    current = draft.file(path)
    before = _version(draft, path, record.before)
    version = current.version if current else None
    if version == record.after:
        if before and draft.kind(path) == "digest" and _has_forgotten(draft, space, record.name):
            return  # The old digest may tell what has been forgotten, so it must be written anew.
        draft.restore(path, before.data if before else None)
        return
    shown = draft.shown(path)
    if not merge:
        state = "is as it was before" if version == record.before else "has changed since"
        advice = "" if version == record.before else " Pass merge=True to keep the later edits."
        raise ConflictError(f"{shown} {state}, so nothing was undone.{advice}", shown, version)
    if version == record.before:
        return
    after = _version(draft, path, record.after)
    old, new, now = (file.text if file else "" for file in (before, after, current))
    if not (current and after):
        merged = None
    elif is_markdown(path):
        title = new[: header_length(new)]  # The later notes still need a new topic's title.
        merged = merge_strictly(new, old or title, now)
    else:
        merged = diffs.merge(new, old, now)
    if merged is None:
        problem = f"Later edits to {shown} overlap this change, so nothing was undone."
        raise ConflictError(f"{problem} Edit the file instead.", shown, version)
    draft.write(path, merged)
    _label_blends(draft, space, record.name, Edit(now, merged, ()), old)


def _has_forgotten(draft: Draft, space: Space, digest_name: str) -> bool:
    """Return whether a forget that stays has hidden anything in this digest's conversation."""
    undone = draft.parts[space].unretracted
    retractions = draft.retractions(space).changed(space, set(), undone)
    transcript = transcript_path(space, stem_of(digest_name))
    file = draft.edits[transcript][1] if transcript in draft.edits else None
    data = file.data if file else draft.view.read(transcript) if retractions.places else None
    messages = (message for _, _, message in messages_in(data or b""))
    return any(retractions.is_forgotten(s) for one in messages for s in sentences_of_message(one))


def _label_blends(draft: Draft, space: Space, name: str, edit: Edit, restored: str) -> None:
    """Label each note that the merge has blended from a labelled note and another version.

    Labels go by a note's words, so such a note would otherwise count as trusted.
    """
    labels, drafted = draft.labels(space), draft.parts[space].labelled
    blocks = parse(edit.before) if drafted else ()
    keys = {block.key for block in blocks if note_label(name, block.key) in drafted}
    if keys := keys | draft.outside_keys(space.path(name)):
        (new,) = inherited([edit._replace(labelled=keys)], labels.keys, outside=False)
        new -= {block.key for block in parse(restored)}
        draft.label(space, (note_label(name, key) for key in new))


def _version(draft: Draft, path: str, version: str | None) -> File | None:
    file = draft.earlier(path, version) if version else None
    if version and not file:
        shown = draft.shown(path)
        raise ConflictError(f"The journal no longer holds that version of {shown}.", shown)
    return file


def _restore_messages(draft: Draft, space: Space, record: FileRecord) -> None:
    """Undo a rewind, or the undo of one, unless messages have been added since."""
    path = space.path(record.name)
    data = draft.view.read(path)
    current = None if data is None else File.of(data)
    before = None
    is_unchanged = (current.version if current else None) == record.after
    if record.before and is_unchanged:
        before = rebuild(draft.history(space), record.name, record.before, current)
    if not is_unchanged or (record.before and not before):
        raise ConflictError("The conversation has gone on since, so nothing was undone.")
    draft.replace(path, current, before)
    restored = before.data[len(data or b"") :] if before else b""
    Repeats(draft, space, None).in_old_messages(one for _, _, one in messages_in(restored))
