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

from collections.abc import Callable, Collection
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
from .draft import Draft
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
                is_judged = draft.actor.is_agent and (draft.edits or draft.retracted)
                waiting = _judge(draft, reason) if is_judged else None
                _follow_edits(draft)
                _follow_under_projects(draft, reason)
                if draft.cited or draft.retracted or any(s.project_folder for s in draft.touched):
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
    edits, draft.edits, draft.steps, draft.labelled, draft.unlabelled = draft.edits, {}, [], {}, {}
    content = {**take_retractions(draft), "files": files}
    return Waiting(
        policy.propose(draft, draft.own, "change", reason=reason, why=why, **content), why, edits
    )


def take_retractions(draft: Draft) -> dict[str, object]:
    """Take the retractions out of the draft, and return them as a proposal stores them."""
    added = {line for s in (draft.own, draft.own.base) for line in draft.retracted.get(s, ())}
    removed = draft.unretracted.get(draft.own, ())
    for lines in (draft.retracted, draft.unretracted, draft.retractions_to_drop):
        lines.clear()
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
    files: dict[Space, list[str]] = {}
    for path in draft.edits:
        space, name = locate(path)
        files.setdefault(space, []).append(name)
    restored = {space: set(lines) for space, lines in draft.labelled.items() if draft.undoes}
    noticed = _notice_hand_edits(draft, files)
    trusted = {space: _held(draft, space, lines) for space, lines in draft.unlabelled.items()}
    _pass_labels_on(draft)
    _hide_repeats(draft)
    records = _records(draft, reason, files, noticed, trusted, restored)
    steps: list[Step] = [
        Put(path, new.data if new else None, old.data if old else None)
        for path, (old, new) in draft.edits.items()
    ]
    steps += draft.steps
    for space in draft.touched:
        if due := [found[space] for found in (noticed, records) if space in found]:
            steps += draft.history(space).append(due)
        added, removed = draft.labelled.get(space, set()), draft.unlabelled.get(space, set())
        if added or removed:
            steps += draft.labels(space).step(added, removed)
        added = draft.retracted.get(space, set()) | draft.implied_retractions.get(space, set())
        removed = draft.unretracted.get(space, set()) | draft.retractions_to_drop.get(space, set())
        if added or removed:
            steps += draft.retractions(space).step(added, removed)
        if lines := draft.cited.get(space):
            steps += draft.sources(space).step(lines, ())
        if hashes := draft.importing.get(space):
            steps.append(Imported.appended(space, (f"{one} {records[space].id}" for one in hashes)))
        if rewound := [name for name in files.get(space, ()) if is_transcript(space, name)]:
            steps.append(feed.announce(draft.view, space, rewound))
    if steps and draft.audience and draft.own in draft.touched:
        steps += long_id_steps(draft, draft.own, draft.audience)
    return Commit(steps, records, noticed)


def _notice_hand_edits(draft: Draft, files: dict[Space, list[str]]) -> dict[Space, Record]:
    """Return a record for each space in which files were edited by hand since the last one."""
    noticed = {}
    for space in draft.noticing.union(files):
        scans = space in draft.noticing or is_scan_due(draft, space)
        names = [*files.get(space, ()), *(changed_names(draft, space) if scans else ())]
        if edits := hand_edits(draft, space, names):
            _label_hand_edits(draft, space, edits)
            history = draft.history(space)
            records = tuple(history.file_record(*edit, by_hand=True) for edit in edits)
            id_ = new_id(history.last_id)
            added, removed, cited = follow(draft, space, edits)
            added -= draft.retractions(space).lines
            draft.implied_retractions[space] |= added
            draft.retractions_to_drop[space] |= removed
            draft.cited[space] |= cited
            noticed[space] = Record(
                id_,
                draft.now,
                HAND,
                "edited outside mindfile",
                records,
                retracted=tuple(sorted(added)),
                unretracted=tuple(sorted(removed)),
            )
    return noticed


def _follow_edits(draft: Draft) -> None:
    """Have the sources of the notes that the change rewords or removes follow them."""
    edits: dict[Space, list[HandEdit]] = {}
    for path, sides in draft.edits.items() if draft.follows_edits and not draft.undoes else ():
        space, name = locate(path)
        edits.setdefault(space, []).append(HandEdit(name, *sides))
    for space, inside in edits.items():
        # A change of several spaces may have moved a note from one to another.
        effects = follow(draft, space, inside, hides=draft.by != "tidy" and len(edits) == 1)
        _add_effects(space, effects, draft.retracted, draft.unretracted, draft.cited)


def _add_effects(space: Space, effects: Effects, *stores: dict[Space, set[str]]) -> None:
    """Add each of the three sets of lines to its store. An empty set must not touch the space."""
    for store, lines in zip(stores, effects, strict=True):
        if lines:
            store[space] |= lines


def _follow_under_projects(draft: Draft, reason: str) -> None:
    """Do the same as `_follow_edits` for sources that lie in another space than their note.

    For example, the person says "I use tabs" in the project `shop`, and the note is saved for all
    projects. If it is later forgotten from the project `blog`, that message in `shop` must be
    hidden too. The caller may have no access to `shop`, so its journal gets no record of this. An
    undo therefore comes through here as well, and shows the message again.
    """
    own = draft.access.own
    for base in [space for space in draft.touched if space == space.base]:
        edits = [HandEdit(base.name(p), *e) for p, e in draft.edits.items() if locate(p)[0] == base]
        if not (edits or base in draft.noticing):
            continue
        said_in = projects_over(draft.view, base)
        said_in += [own] if own and own.base == base and own not in (base, *said_in) else []
        if not said_in:
            continue
        is_from_project = own in said_in or not draft.retracted.keys().isdisjoint(said_in)
        if is_from_project and not draft.follows_edits:
            # A forget or a correction has already dealt with the sources in its own project.
            said_in = [base, *(space for space in said_in if space != own)]
        elif draft.undoes:
            said_in.append(base)
        # An undo or a forget that hides nothing in its own space, as with `sources=False`, must
        # hide nothing in the others either.
        hides_nothing = not any(draft.retracted.values())
        is_bare = hides_nothing and (draft.undoes or reason.startswith("forget"))
        by_hand = hand_edits(draft, base, changed_names(draft, base))
        forget = min(forgets_in(draft.retracted.values()), default=None)
        undone = set(map(forgotten_line, forgets_in(draft.unretracted.values())))
        for space in said_in:
            standing = undone & draft.stored_retractions(space).lines
            if ended := standing.difference(draft.unretracted.get(space, ())):
                draft.retractions_to_drop[space] |= ended
            project = None if space == base else space
            for some, hides, id_ in (
                (by_hand, True, None),
                (edits, draft.by != "tidy" and not is_bare, forget),
            ):
                effects = follow(draft, base, some, hides=hides, said_in=project, forget=id_)
                _add_effects(
                    space,
                    effects,
                    draft.implied_retractions,
                    draft.retractions_to_drop,
                    draft.cited,
                )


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
                draft.retractions_to_drop[space].add(one.line(id_))
        stem = conversation_name(draft.actor.conversation) if is_log else stem_of(name)
        if Repeats(draft, space, stem).in_text(sentences, draft.turn, draft.now) and is_log:
            draft.summary += " But it may tell of what was forgotten, so it is hidden from you."
        draft.retractions_to_drop[space] -= draft.implied_retractions[space]


def _records(
    draft: Draft,
    reason: str,
    files: dict[Space, list[str]],
    noticed: dict[Space, Record],
    trusted: dict[Space, tuple[str, ...]],
    restored: dict[Space, set[str]],
) -> dict[Space, Record]:
    """Return the change's record for each space that it alters. They all have one id."""
    retracted = {s: new - draft.retractions(s).lines for s, new in draft.retracted.items()}
    unretracted = {s: old & draft.retractions(s).lines for s, old in draft.unretracted.items()}
    changed = {*files, *draft.importing}
    for by_space in (trusted, restored, retracted, unretracted):
        changed.update(space for space, lines in by_space.items() if lines)
    spaces = sorted(changed, key=lambda space: space not in files)
    last_ids = [draft.history(space).last_id for space in spaces]
    id_ = new_id(max([*last_ids, *(record.id for record in noticed.values())], default=""))
    own = draft.access.own
    return {
        space: Record(
            id_,
            draft.now,
            draft.by,
            reason,
            tuple(_file_record(draft, space, name) for name in files.get(space, ())),
            turn=draft.turn,
            origin=own.key if own and own != space and draft.turn else None,
            spaces=tuple(sorted(one.key for one in spaces)) if len(spaces) > 1 else (),
            undoes=draft.undoes,
            outside=draft.from_outside or draft.is_outside,
            trusted=trusted.get(space, ()),
            distrusted=tuple(sorted(restored.get(space, ()))),
            retracted=tuple(sorted(retracted.get(space, ()))),
            unretracted=tuple(sorted(unretracted.get(space, ()))),
            imports=space in draft.importing,
        )
        for space in spaces
    }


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


def _held(draft: Draft, space: Space, lines: Collection[str]) -> tuple[str, ...]:
    """Return those of the labels that are stored, or were just inherited through a hand edit."""
    held = draft.labels(space).lines.union(draft.labelled.get(space, ()))
    return tuple(sorted(held.intersection(lines)))
