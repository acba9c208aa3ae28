"""The write path: from a function that fills a `Draft` to one commit.

1. Lock the audience's space, and run the function on the files as they are now. The draft checks
   access to each path. If it turns out to touch more spaces, lock them all, always in the same
   order so that two writers cannot wait for each other, and run it again.
2. If the host has a `before_change` hook, let go of the locks and ask it: the host's code may be
   slow, or may itself use the workspace. Then lock and build again. The hook's answer counts only
   if the draft still adds and removes the same lines. If not, the hook is asked again.
3. If an agent is writing, apply the secrets guard and its policy. They come after the hook, so
   that no rewrite gets past them. They may refuse the change, or turn it into a proposal.
4. Work out the rest of the commit: a record of any hand edits found on the way, so that the
   journal has no gap; the change's own record; and the labels that its new notes inherit.
5. Commit it all at once. The backend checks that each file still holds the bytes that were read,
   because an editor takes no lock. If one does not, start again at step 1.

So a note is never stored without its record and its label, wherever the process is killed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._errors import BusyError, ConflictError, InvalidInputError
from .._format import feed
from .._format.identity import new_id
from .._format.labels import Edit, inherited, name_label, note_label
from .._format.layout import Space, conversation_name, is_overflow, locate, projects_over, stem_of
from .._format.records import HAND, File, FileRecord, Record
from .._format.retractions import RECORD_KINDS, added_sentences, forgotten_line, version_of_digest
from .._format.transcripts import Imported
from .._text.blocks import notes_in
from .._text.diffs import merge
from .._text.patterns import pattern
from ..storage import Put, Step
from . import policy
from .changes import ProposedChange
from .contents import StaleView
from .draft import Draft, Part
from .hand_edits import HandEdit, changed_names, hand_edits, is_scan_due
from .history import is_transcript
from .note_edits import Effects, follow, forgets_in
from .repeats import Repeats
from .state import long_id_steps, raise_format
from .store import Store

_MAX_ATTEMPTS = 50
#: The library chooses these names itself, so they never carry words from outside.
_OWN_NAME = pattern(r"memory/(?:archive|\d{4}-\d\d-\d\d)\.md")


class Waiting(NamedTuple):
    """A change that became a proposal."""

    id: str
    why: str
    edits: dict[str, tuple[File | None, File | None]]


class _Verdict(NamedTuple):
    """What the `before_change` hooks were shown, and what they made of it."""

    asked: ProposedChange
    answered: ProposedChange


def write(
    store: Store,
    new_draft: Callable[..., Draft],
    build: Callable[[Draft], object],
    reason: str,
    locks: set[Space],
) -> tuple[Draft, Commit, Waiting | None]:
    """Commit what `build` does to a draft. Return the draft, the commit, and any proposal."""
    verdict, conflict = None, None
    for _ in range(_MAX_ATTEMPTS):
        with store.backend.lock({space.lock for space in locks}) as transaction:
            try:
                draft = new_draft(view=transaction)
                build(draft)
            except StaleView:
                continue
            if not draft.touched <= locks:
                locks |= draft.touched
                continue
            has_hooks = draft.edits and store.hooks.has("before_change")
            if not has_hooks or (verdict and _follow(draft, verdict)):
                is_judged = draft.actor.is_agent and (draft.edits or draft.retracts)
                waiting = _judge(draft, reason) if is_judged else None
                _follow_edits(draft)
                _follow_under_projects(draft, reason)
                has_sources = draft.retracts or any(part.cited for part in draft.parts.values())
                if has_sources or any(space.project_folder for space in draft.touched):
                    raise_format(draft)
                if not draft.touched <= locks:
                    locks |= draft.touched
                    continue
                prepared = _prepare_commit(draft, reason)
                try:
                    transaction.commit(prepared.steps)
                except ConflictError as error:  # A file was edited by hand after it was read.
                    conflict = error
                    continue
                return draft, prepared, waiting
            asked = draft.proposed(reason)
        verdict = _Verdict(asked, store.hooks.pass_through("before_change", asked, draft))
    raise BusyError("The files keep changing. Nothing was written. Try again.") from conflict


def _follow(draft: Draft, verdict: _Verdict) -> bool:
    """Apply the hooks' answer. Return False if the change is no longer the one they saw."""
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
        policy.guard_secrets(proposed)
    if draft.edits:
        policy.check(draft, proposed)
    why = policy.reason_to_wait(draft, proposed)
    if why is None and not policy.may_retract(draft):
        why = policy.HIDES
    if why is None:
        return None
    files = [{"path": f.path, "before": f.before, "after": f.after} for f in proposed.files]
    edits, draft.edits, draft.steps = draft.edits, {}, []
    for part in draft.parts.values():
        part.labelled, part.unlabelled = set(), set()
    content = {**take_retractions(draft), "files": files}
    return Waiting(
        policy.propose(draft, draft.own, "change", reason=reason, why=why, **content), why, edits
    )


def take_retractions(draft: Draft) -> dict[str, object]:
    """Take the retractions out of the draft, and return them as a proposal stores them."""
    added, removed = set[str](), draft.parts[draft.own].unretracted
    for space, part in draft.parts.items():
        if space in (draft.own, draft.own.base):
            added |= part.retracted
        part.retracted, part.unretracted, part.dropped = set(), set(), set()
    if not added:
        return {"files": []}
    hides = draft.hidden_sentences
    return {"files": [], "retracted": sorted(added), "unretracted": sorted(removed), "hides": hides}


class Commit(NamedTuple):
    steps: list[Step]
    #: The change's record in each of its spaces, and those of the hand edits found before it.
    records: dict[Space, Record]
    noticed: dict[Space, Record]


def _prepare_commit(draft: Draft, reason: str) -> Commit:
    """Return all that must be written: the files, their records, labels and retractions."""
    files, noticed, records = _edits_by_space(draft), {}, {}
    for space in {**files, **draft.parts}:
        names = [edit.name for edit in files.get(space, ())]
        # What an undo labels is read first, since a hand edit may add labels of its own.
        distrusted = sorted(draft.parts[space].labelled) if draft.undoes else []
        if by_hand := _notice_hand_edits(draft, space, names):
            noticed[space] = by_hand
        if record := _record(draft, space, reason, names, distrusted):
            records[space] = record
    _pass_labels_on(draft)
    _hide_repeats(draft)

    # The records of one change share an id, which sorts behind all that their journals hold.
    last_ids = [draft.history(space).last_id for space in records]
    id_ = new_id(max([*last_ids, *(record.id for record in noticed.values())], default=""))
    keys = tuple(sorted(space.key for space in records)) if len(records) > 1 else ()
    records = {space: record._replace(id=id_, spaces=keys) for space, record in records.items()}

    steps: list[Step] = [
        Put(path, new.data if new else None, old.data if old else None)
        for path, (old, new) in draft.edits.items()
    ]
    steps += draft.steps
    for space, part in draft.parts.items():
        if due := [found[space] for found in (noticed, records) if space in found]:
            steps += draft.history(space).append(due)
        for stored, added, removed in (
            (draft.labels, part.labelled, part.unlabelled),
            (draft.retractions, part.retracted | part.implied, part.unretracted | part.dropped),
            (draft.sources, part.cited, set()),
        ):
            if added or removed:
                steps += stored(space).step(added, removed)
        if part.imported:
            steps.append(Imported.appended(space, (f"{one} {id_}" for one in part.imported)))
        if rewound := [name for name, _, _ in files.get(space, ()) if is_transcript(space, name)]:
            steps.append(feed.announce(draft.view, space, rewound))
    if steps and draft.audience and draft.own in draft.parts:
        steps += long_id_steps(draft, draft.own, draft.audience)
    return Commit(steps, records, noticed)


def _edits_by_space(draft: Draft) -> dict[Space, list[HandEdit]]:
    edits: dict[Space, list[HandEdit]] = {}
    for path, sides in draft.edits.items():
        space, name = locate(path)
        edits.setdefault(space, []).append(HandEdit(name, *sides))
    return edits


def _notice_hand_edits(draft: Draft, space: Space, names: list[str]) -> Record | None:
    """Return a record of the files that were edited by hand since the space's last one, if any.

    `names` are the files that the change itself edits. Those are always compared with the journal.
    """
    part = draft.parts[space]
    if part.scans or (names and is_scan_due(draft, space)):
        names = [*names, *changed_names(draft, space)]
    if not (edits := hand_edits(draft, space, names)):
        return None
    _label_hand_edits(draft, space, edits)
    history, effects = draft.history(space), follow(draft, space, edits)
    effects.retracted.difference_update(draft.retractions(space).lines)
    _imply(part, effects)
    return Record(
        new_id(history.last_id),
        draft.now,
        HAND,
        "edited outside mindfile",
        tuple(history.file_record(*edit, by_hand=True) for edit in edits),
        retracted=tuple(sorted(effects.retracted)),
        unretracted=tuple(sorted(effects.unretracted)),
    )


def _imply(part: Part, effects: Effects) -> None:
    """Commit these effects with the change, but keep them out of its journal record.

    For example, a hand edit that removed a note hides the message that it came from. Undoing the
    change that happened to notice that edit must not bring the message back.
    """
    part.implied |= effects.retracted
    part.dropped |= effects.unretracted
    part.cited |= effects.cited


def _follow_edits(draft: Draft) -> None:
    """Have the sources of the notes that the change rewords or removes follow them."""
    edits = _edits_by_space(draft) if draft.follows_edits and not draft.undoes else {}
    for space, inside in edits.items():
        # A change of several spaces may have moved a note from one to another.
        effects = follow(draft, space, inside, hides=draft.by != "tidy" and len(edits) == 1)
        part = draft.parts[space]
        part.retracted |= effects.retracted
        part.unretracted |= effects.unretracted
        part.cited |= effects.cited


def _follow_under_projects(draft: Draft, reason: str) -> None:
    """Do the same as `_follow_edits` for sources that lie in another space than their note.

    For example, the person says "I use tabs" in the project `shop`, and the note is saved for all
    projects. If it is later forgotten from the project `blog`, that message in `shop` must be
    hidden too. The caller may have no access to `shop`, so its journal gets no record of this. An
    undo therefore comes through here as well, and shows the message again.
    """
    own, files = draft.access.own, _edits_by_space(draft)
    for base in [space for space in draft.touched if space == space.base]:
        if not (base in files or draft.parts[base].scans):
            continue
        said_in = projects_over(draft.view, base)
        said_in += [own] if own and own.base == base and own not in (base, *said_in) else []
        if not said_in:
            continue
        parts = dict(draft.parts)
        is_from_project = own in said_in or any(parts[s].retracted for s in said_in if s in parts)
        if is_from_project and not draft.follows_edits:
            # A forget or a correction has already dealt with the sources in its own project.
            said_in = [base, *(space for space in said_in if space != own)]
        elif draft.undoes:
            said_in.append(base)
        # An undo or a forget that hides nothing in its own space, as with `sources=False`, must
        # hide nothing in the others either.
        is_bare = not draft.retracts and (draft.undoes or reason.startswith("forget"))
        by_hand = hand_edits(draft, base, changed_names(draft, base))
        forget = min(forgets_in(part.retracted for part in parts.values()), default=None)
        undone = set(map(forgotten_line, forgets_in(part.unretracted for part in parts.values())))
        for space in said_in:
            if standing := undone & draft.stored_retractions(space).lines:
                draft.parts[space].dropped |= standing
            project = None if space == base else space
            for edits, hides, id_ in (
                (by_hand, True, None),
                (files.get(base, []), draft.by != "tidy" and not is_bare, forget),
            ):
                effects = follow(draft, base, edits, hides=hides, said_in=project, forget=id_)
                if any(effects):  # Otherwise that space need not be locked.
                    _imply(draft.parts[space], effects)


def _label_hand_edits(draft: Draft, space: Space, edits: list[HandEdit]) -> None:
    labels = draft.labels(space)
    if labels.keys:
        texts = [
            Edit(old.text if old else "", new.text if new else "", labels.keys_in(name))
            for name, old, new in edits
        ]
        for edit, keys in zip(edits, inherited(texts, labels.keys, outside=False), strict=True):
            draft.label(space, (note_label(edit.name, key) for key in keys))


def _pass_labels_on(draft: Draft) -> None:
    """Label the new notes and file names that are from outside, or continue such a note."""
    if draft.exact_labels or not draft.edits:
        return
    outside = draft.from_outside or draft.is_outside
    places = [locate(path) for path in draft.edits]
    if not outside and not any(draft.labels(space).data for space, _ in places):
        return
    known = frozenset[str]().union(*(draft.labels(space).keys for space in dict(places)))
    edits = [
        Edit(old.text if old else "", new.text if new else "", draft.outside_keys(path))
        for path, (old, new) in draft.edits.items()
    ]
    carried = {stem_of(path) for path in draft.edits if draft.is_outside_name(path)}
    for (space, name), keys in zip(places, inherited(edits, known, outside=outside), strict=True):
        draft.label(space, (note_label(name, key) for key in keys))
        is_new = draft.edits[space.path(name)][0] is None
        is_own = (
            is_overflow(name)
            or _OWN_NAME.fullmatch(name)
            or draft.kind(space.path(name)) in ("briefing", "digest")
        )
        if is_new and not is_own and (outside or stem_of(name) in carried):
            draft.label(space, [name_label(name)])


def _hide_repeats(draft: Draft) -> None:
    """Hide what a model adds to a log or a digest if it repeats a fact that was forgotten."""
    if draft.undoes or not (draft.actor.is_agent or draft.by == "digest"):
        return
    for path, (old, new) in draft.edits.items():
        space, name = locate(path)
        if not (new and draft.kind(path) in RECORD_KINDS and draft.retractions(space).fates):
            continue
        is_log = draft.kind(path) == "log"
        sentences = added_sentences(name, old.text if old and is_log else "", new.text)
        # A digest is written from what is not hidden. A sentence that was hidden with the last
        # one, and now stands at the same place again, is therefore free.
        for one in () if is_log else (*sentences, version_of_digest(name, new.version)):
            if id_ := draft.retractions(space).id_of(one):
                draft.parts[space].dropped.add(one.line(id_))
        stem = conversation_name(draft.actor.conversation) if is_log else stem_of(name)
        if Repeats(draft, space, stem).in_text(sentences, draft.turn, draft.now) and is_log:
            draft.summary += " But it may tell of what was forgotten, so it is hidden from you."
        draft.parts[space].dropped -= draft.parts[space].implied


def _record(
    draft: Draft, space: Space, reason: str, names: list[str], distrusted: list[str]
) -> Record | None:
    """Return the change's record for one space, still without its id, or None if it needs none."""
    part, own = draft.parts[space], draft.access.own
    # The record holds only what really changes, since an undo reverses all that it holds. A label
    # that a hand edit has just passed on counts as stored.
    trusted = part.unlabelled and part.unlabelled & (draft.labels(space).lines | part.labelled)
    retracted = part.retracted and part.retracted - draft.retractions(space).lines
    unretracted = part.unretracted and part.unretracted & draft.retractions(space).lines
    if not (names or trusted or distrusted or retracted or unretracted) and part.imported is None:
        return None
    return Record(
        "",
        draft.now,
        draft.by,
        reason,
        tuple(_file_record(draft, space, name) for name in names),
        turn=draft.turn,
        origin=own.key if own and own != space and draft.turn else None,
        undoes=draft.undoes,
        outside=draft.from_outside or draft.is_outside,
        trusted=tuple(sorted(trusted)),
        distrusted=tuple(distrusted),
        retracted=tuple(sorted(retracted)),
        unretracted=tuple(sorted(unretracted)),
        imports=part.imported is not None,
    )


def _file_record(draft: Draft, space: Space, name: str) -> FileRecord:
    path = space.path(name)
    record = draft.history(space).file_record(name, *draft.edits[path])
    written, zone = draft.written.get(path), draft.now.tzinfo
    if written is None:
        return record
    keys = (note.key for note in notes_in(record.added)) if draft.dates else ()
    dates = ((key, draft.dates[key]) for key in keys if draft.dates.get(key, written) < written)
    record = record._replace(dates=tuple((k, at.astimezone(zone).isoformat()) for k, at in dates))
    if written < draft.now or record.dates:
        return record._replace(written=min(written, draft.now).astimezone(zone).isoformat())
    return record
