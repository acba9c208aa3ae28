"""Merging a remote's commit: one change to the folder, and then one commit that records it.

The rules:

1. Git never writes a note. The remote's files come in through `Scope.change`, as any write does,
   so a sync is locked, journaled, shown to hooks and can be undone.
2. The remote is not trusted. It cannot write settings, conversations or links, and it can add
   labels but never take one off.
3. A sync does not stop for a conflict. Where both sides edited a note, both texts are kept.
4. What this machine does not take, it must not delete for the others.

The caller holds the repository's lock and has committed all that was due, so our commit stands for
the folder. The paths to settle are those at which the remote differs both from us and from the
last commit in common, and those that earlier syncs skipped. `Receiver.run` then goes in steps:

- Each space's labels become the union of both sides'.
- A path that may never be in git, such as `mindfile.toml`, is dropped from the tree. One that only
  this machine does not take, such as a picture or a folder that it does not include, stays in the
  tree and is listed in `GitState.not_checked_out`, which ordinary commits leave alone (rule 4).
- The other files go to `Intake`, which merges them with the folder's in one change. Writers are not
  held up before that, so a file may have changed since our commit. The caller then commits it and
  tries again; the last try merges it as it is, so that a busy writer cannot starve a sync.
- The branch moves to the resulting tree: to the remote's own commit if that continues ours and has
  this tree, and otherwise to a new one. The folder is written first, so after a crash in between,
  the next sync commits the folder and merges the same remote again.
"""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

import attrs

from .._core.changes import Change
from .._core.draft import Draft
from .._errors import GitError, InvalidInputError, NotAllowedError, UnreadableError
from .._format.checks import MAX_FILE_BYTES
from .._format.identity import Actor, new_id
from .._format.labels import Edit, Labels, inherited, note_label
from .._format.layout import ROOT, Space, folders_of, is_markdown, locate
from .._format.records import File
from .._format.retractions import forgotten_line, sentence_line
from .._text import diffs
from .._text.blocks import parse
from .._text.editing import remove_blocks
from .._text.encoding import encode_like
from .._text.merge import has_markers, merge_notes, without_markers
from .._text.names import folded
from .._text.quoting import one_line
from .branch import TRAILER, UNRECORDED, Branch, Skipped
from .repository import MAX_OUTPUT_BYTES, NewCommit, TreeEntry
from .tracked_paths import decode_labels, encode_labels, is_barred, labelled_space, names_by_space

_NOT_TEXT = "The remote's file is not text."
_BATCH_BYTES = 32 * 1024 * 1024


class UncommittedWrite(Exception):
    """A file to be merged was written since the last commit. That write needs its own commit."""


class Arrivals(NamedTuple):
    """What a sync has taken in so far, in one merge or in several. See `SyncResult`."""

    changes: list[Change]
    clashes: list[Clash]
    skipped: dict[str, str]


class Receiver:
    """One merge of the remote's commit `theirs`. The module's docstring gives the steps."""

    def __init__(self, branch: Branch, theirs: str, arrivals: Arrivals) -> None:
        self._changes, self._clashes, self._skipped = arrivals
        repository, state = branch.repository, branch.state
        self._branch, self._repository, self._state = branch, repository, state
        self._ours, self._theirs = branch.tip(), theirs
        self._base = repository.base_of(self._ours, theirs)
        self._old, self._remote = repository.tree(self._ours), repository.tree(theirs)
        base = repository.tree(self._base)
        #: The paths that the remote has changed, to something other than what we have.
        self._changed = {
            path
            for path in {*base, *self._remote}
            if self._remote.get(path) not in (base.get(path), self._old.get(path))
        }
        #: For each path to settle, the blob that the folder last shared with the remote.
        self._bases = {path: base[path].id if path in base else "" for path in self._changed}
        self._bases |= {path: skipped.base for path, skipped in state.not_checked_out.items()}
        #: The tree afterwards. It starts with the remote's side of all that is to be settled.
        self._tree = {path: it for path, it in self._old.items() if path not in self._changed}
        self._tree |= {path: self._remote[path] for path in self._changed & self._remote.keys()}
        self._written: dict[str, bytes] = {}
        self._not_checked_out: dict[str, Skipped] = {}

    def run(self, *, commit_first: bool) -> None:
        """With `commit_first`, raise UncommittedWrite rather than merge a write with no commit."""
        paths, new_labels = [], self._unite_labels()
        for path in sorted(self._bases):
            if is_barred(path):
                if self._tree.pop(path, None):
                    self._skipped[path] = self._state.tracked.why_not(path) or "Its path is unsafe."
            elif labelled_space(path):
                continue
            elif why := self._state.tracked.why_not(path):
                self._skip(path, why)
            else:
                paths.append(path)
        checked_out = self._old.keys() - self._state.not_checked_out.keys()
        left_out = self._repository.left_out(set(paths) - checked_out)
        for path, why in left_out.items():
            self._skip(path, why)
        offer = self._offer([path for path in paths if path not in left_out])
        if offer or new_labels:
            self._apply(offer, new_labels, commit_first)
        self._resolve_name_clashes()
        self._drop_unused_labels()
        self._record()

    def _skip(self, path: str, why: str) -> None:
        """Keep the path in the tree but out of the folder. Report it if the remote changed it."""
        base = self._bases.get(path, "")
        if base or path in self._tree:
            self._not_checked_out[path] = Skipped(base, why)
        if path in self._changed and path in self._tree:
            self._skipped[path] = why

    def _unite_labels(self) -> NewLabels:
        """Put the union of both sides' labels in the tree, and return those that are new here."""
        new, in_use = {}, names_by_space(self._tree)
        for path in self._bases:
            if not (space := labelled_space(path)):
                continue
            entries = (self._old.get(path), self._tree.pop(path, None))
            ids = [it.id if it and it.is_file and it.size <= _BATCH_BYTES else "" for it in entries]
            # If the space was not included before, the folder has seen only the labels up to then.
            seen_id = self._bases[path] if path in self._state.not_checked_out else ids[0]
            stored = self._repository.blobs(filter(None, [*ids, seen_id]))
            ours, theirs, seen = (decode_labels(stored.get(id_)) for id_ in (*ids, seen_id))
            if ours | theirs:
                self._put(path, encode_labels(ours | theirs))
            if not self._state.tracked.has_space(space):
                self._not_checked_out[path] = Skipped(seen_id, "Not included.")
            elif space in in_use and (lines := (ours | theirs) - seen):
                new[space] = lines
        return new

    def _offer(self, paths: list[str]) -> Offer:
        """Read the remote's and the common version of each path. Refuse too much in all."""
        problems = {path: self._problem(path) if path in self._tree else None for path in paths}
        wanted = [self._tree[path] for path in paths if path in self._tree and not problems[path]]
        if sum(entry.size for entry in wanted) > 4 * MAX_OUTPUT_BYTES:
            raise _too_much()
        base = self._repository.tree(self._base)
        sizes = {entry.id: entry.size for entry in [*base.values(), *wanted] if entry.is_file}
        ids = {entry.id for entry in wanted} | {self._bases[p] for p in paths if not problems[p]}
        texts = dict(self._texts({id_: sizes.get(id_, MAX_FILE_BYTES) for id_ in ids if id_}))
        changed, purged = self._repository.paths_changed, set[str]()
        by_hand = changed(self._theirs, self._ours, "--invert-grep", f"--grep=^{TRAILER}")
        if any(path not in self._old or path not in self._tree for path in paths):
            for side, tree in ((self._ours, self._old), (self._theirs, self._remote)):
                purged |= changed(side, self._base, f"--grep=^{UNRECORDED}$") - tree.keys()
        offer = {}
        for path, problem in problems.items():
            common, entry = texts.get(self._bases[path]), self._tree.get(path)
            theirs = texts.get(entry.id) if entry and not problem else None
            why = (problem or _NOT_TEXT) if entry and not theirs else None
            offer[path] = Incoming(common, theirs, why, path in by_hand, path in purged)
        if sum(len(it.theirs.data) for it in offer.values() if it.theirs) > MAX_OUTPUT_BYTES:
            raise _too_much()
        return offer

    def _problem(self, path: str) -> str | None:
        """Return why the remote's file cannot be a note, as far as is known without reading it."""
        entry = self._tree[path]
        if not entry.is_file:
            return "The remote has a link or a submodule there."
        if entry.size > MAX_FILE_BYTES:
            return "The remote's file is over 4 MiB."
        earlier = None if path in self._changed else self._state.not_checked_out[path].reason
        return _NOT_TEXT if earlier == _NOT_TEXT else None

    def _texts(self, sizes: Mapping[str, int]) -> Iterator[tuple[str, File]]:
        """Yield the blobs that are text. Reading in batches keeps pictures from filling memory."""
        small = {id_: size for id_, size in sizes.items() if size <= MAX_FILE_BYTES}
        batches: dict[int, list[str]] = {}
        for id_, total in zip(small, accumulate(small.values()), strict=True):
            batches.setdefault(total // _BATCH_BYTES, []).append(id_)
        code_page = self._branch.scope.read(lambda reading: reading.code_page)
        for ids in batches.values():
            for id_, data in self._repository.blobs(ids).items():
                if len(data) <= MAX_FILE_BYTES and (file := File.of(data, code_page)):
                    yield id_, file

    def _apply(self, offer: Offer, new_labels: NewLabels, commit_first: bool) -> None:
        """Write the offer into the folder as one change, and put the outcome into the tree."""

        def build(draft: Draft) -> Intake:
            intake = Intake(draft, offer, new_labels)
            for path, file in intake.settled.items() if commit_first else ():
                entry = self._old.get(path)
                now = self._repository.entry(file.data, entry) if file else None
                if now != entry and path not in self._state.not_checked_out:
                    raise UncommittedWrite
            return intake

        remote = one_line(self._state.remote or "")
        scope = self._branch.scope.acting_as(Actor(by=f"git:{remote}"))
        spaces = {locate(path)[0] for path in offer} | new_labels.keys()
        change, intake = scope.change_with_result(self._reason(), build, spaces or [ROOT])
        self._changes += [change] if change.files else []
        dropped = intake.planned - intake.draft.edits.keys()
        refused = intake.refused | dict.fromkeys(dropped, "A hook kept it out.")
        self._clashes += [clash for clash in intake.clashes if clash.path not in refused]
        for path, why in refused.items():
            self._skip(path, why)
        for path in intake.settled.keys() - dropped:
            self._skipped.pop(path, None)  # An earlier merge of this sync may have skipped it.
            if file := intake.draft.edits.get(path, (None, intake.settled[path]))[1]:
                self._put(path, file.data)
            else:
                self._tree.pop(path, None)

    def _reason(self) -> str:
        authors = self._repository.authors(self._theirs, self._ours)
        by = textwrap.shorten(", ".join(one_line(name)[:40] for name in authors), 200)
        origin = one_line(f"{self._state.remote}/{self._state.remote_branch}")[:200]
        return f"sync from {origin} at {self._theirs[:10]}" + (f", by {by}" if by else "")

    def _put(self, path: str, data: bytes) -> None:
        self._tree[path] = self._repository.entry(data, self._tree.get(path))
        if self._tree[path] not in (self._old.get(path), self._remote.get(path)):
            self._written[path] = data

    def _resolve_name_clashes(self) -> None:
        """Where one side has a file and the other a folder of that name, keep ours only on disk."""
        for path in list(self._tree):
            for folder in folders_of(path):
                if folder in self._tree and path in self._tree:
                    ours = folder if path in self._remote else path
                    del self._tree[ours]
                    why = "The remote has a file or a folder in its way."
                    self._not_checked_out[ours] = Skipped("", why)

    def _drop_unused_labels(self) -> None:
        """Drop the labels of spaces without files, since their paths may name an erased person."""
        in_use = names_by_space(self._tree)
        for path in self._bases:
            if (space := labelled_space(path)) and space not in in_use:
                self._tree.pop(path, None)
                self._not_checked_out.pop(path, None)

    def _record(self) -> None:
        """Commit the resulting tree if no commit has it yet, and move the branch there."""
        repository, state, ours, theirs = self._repository, self._state, self._ours, self._theirs
        parents = [one for one in (ours, theirs) if one and one != self._base] or [theirs]
        tip = parents[0]
        if len(parents) > 1 or self._tree != repository.tree(tip):
            files: dict[str, bytes | TreeEntry] = {**self._tree}
            files |= {path: data for path, data in self._written.items() if path in files}
            now = self._branch.scope.read(lambda reading: reading.now)
            message = f"Merge with the remote by note\n\n{TRAILER}Kind: merge\n"
            merge = NewCommit(now, message, files)
            (tip,) = repository.write([merge], parents, whole=True)
        state.unstaged += state.not_checked_out.keys() ^ self._not_checked_out.keys()
        if tip != ours:
            # Saved before the branch moves, so that after a crash none of these looks deleted.
            state.not_checked_out |= self._not_checked_out
            self._branch.advance(ours, tip)
        state.not_checked_out = self._not_checked_out
        self._branch.save()


def _too_much() -> GitError:
    return GitError(
        f"The remote has over {MAX_OUTPUT_BYTES >> 20} MiB of new files where notes are kept, so "
        "nothing was taken. Take the bulk out of the repository."
    )


class Incoming(NamedTuple):
    """A file as both sides last shared it, and as the remote has it."""

    base: File | None
    theirs: File | None
    #: Why the remote's file cannot be a note, if it cannot.
    problem: str | None
    #: Whether a person committed it with plain git, and whether either side has purged it.
    is_by_hand: bool
    is_purged: bool


#: The remote's files, by their paths.
Offer = dict[str, Incoming]
#: The labels that this machine has not seen before. One that was trusted here stays off.
NewLabels = dict[Space, set[str]]


def label_arrivals(draft: Draft, offer: Offer, new_labels: NewLabels) -> None:
    """Label the notes that arrive as their own machine did.

    Text that no mindfile has labelled yet inherits the labels of the notes that it was made from.
    That is a person's edit with plain git, or a note that the merge has blended from two.
    """
    draft.exact_labels = True
    for space, lines in new_labels.items():
        hidden = {line for line in lines if line.startswith("hidden ")}
        if unknown := lines - hidden - draft.labels(space).lines:
            draft.label(space, unknown)
        if hidden := hidden - draft.retractions(space).hidden_in_files:
            id_, rows = new_id(), (line.split(" ") for line in hidden)
            sentences = (sentence_line(id_, (place, key), file) for _, place, key, file in rows)
            draft.parts[space].retracted |= {forgotten_line(id_), *sentences}
    places = {path: locate(path) for path in draft.edits}
    labels = {}
    for space in dict(places.values()):
        stored = draft.labels(space).lines
        labels[space] = Labels(space, encode_labels(stored.union(new_labels.get(space, ()))))
    known = frozenset[str]().union(*(one.keys for one in labels.values()))
    if not known:
        return
    keys = {
        path: draft.outside_keys(path) | labels[space].keys_in(name)
        for path, (space, name) in places.items()
    }
    typed = {path: it for path, it in offer.items() if it.is_by_hand and path in places}
    edits = [
        Edit(_text(it.base) or "", _text(it.theirs) or "", keys[path]) for path, it in typed.items()
    ]
    for path, found in zip(typed, inherited(edits, known, outside=False), strict=True):
        keys[path] |= found
    for path, (space, name) in places.items():
        ours, merged = (_text(file) or "" for file in draft.edits[path])
        if path not in offer:  # the copy of a file that clashed
            keys[path] |= _keys(merged) & known
        elif keys[path]:
            keys[path] |= _blended(ours, _text(offer[path].theirs) or "", merged, keys[path])
        if new := {note_label(name, key) for key in keys[path]} - draft.labels(space).lines:
            draft.label(space, new)


def _blended(ours: str, theirs: str, merged: str, labelled: Collection[str]) -> set[str]:
    """Return the keys of the notes that the merge itself made out of a labelled one."""
    made = _keys(merged) - _keys(ours) - _keys(theirs)
    edits = [Edit(text, merged, labelled) for text in (ours, theirs) if made]
    return {key for edit in edits for key in inherited([edit], (), outside=False)[0] & made}


def _keys(text: str) -> set[str]:
    return {block.key for block in parse(text)}


@attrs.frozen
class Clash:
    """Two machines changed the same thing in different ways. What either wrote was kept."""

    #: The file, by its path in the layout.
    path: str
    #: The text as this machine had it; None if it was deleted here.
    ours: str | None
    #: The text as the remote had it; None if it was deleted there.
    theirs: str | None
    #: What happened, as a sentence for a person.
    summary: str

    def __str__(self) -> str:
        return f"{self.path}: {self.summary}"


_IN_CONTEXT = ("briefing", "soul", "rules", "about", "log")


class Intake:
    """Merges an offer into a draft. It runs no git, and trusts nothing in the remote's files."""

    def __init__(self, draft: Draft, offer: Offer, new_labels: NewLabels) -> None:
        self.draft, self._offer = draft, offer
        #: Each settled path, with the file that was here before.
        self.settled: dict[str, File | None] = {}
        self.refused: dict[str, str] = {}
        self.clashes: list[Clash] = []
        self._names: dict[str, dict[str, str]] = {}
        for path, incoming in offer.items():
            try:
                self._take(path, incoming)
            except (InvalidInputError, NotAllowedError, UnreadableError) as error:
                self.refused[path] = incoming.problem or str(error)
        #: What was meant to change, before any hook had its say.
        self.planned = set(draft.edits)
        label_arrivals(draft, offer, new_labels)

    def _take(self, path: str, incoming: Incoming) -> None:
        """Settle one path: take the remote's file, keep ours, or merge the two."""
        base, theirs, problem, *_ = incoming
        ours = self.draft.stored(path)
        if problem and not ours:
            raise UnreadableError(problem)
        if theirs and not ours:
            self._claim_name(path)
        if theirs and has_markers(theirs.text):
            theirs = self._unmarked(path, base, theirs)
        if problem and ours:
            self._report(path, ours.text, None, f"{problem} The file here was kept in its place.")
        elif _text(ours) == _text(base) or (ours and _text(ours) == _text(theirs)):
            self.draft.restore(path, theirs.data if theirs else None)
        elif ours and theirs:
            self._merge(path, base, ours, theirs)
        elif (kept := ours or theirs) and _text(theirs) != _text(base):
            self._keep_edited(path, base, kept, is_ours=kept is ours)
        self.settled[path] = ours

    def _merge(self, path: str, base: File | None, ours: File, theirs: File) -> None:
        if is_markdown(path):
            text, clashes = merge_notes(_text(base) or "", ours.text, theirs.text)
            self.draft.write(path, text)
            for mine, other in clashes:
                both = "Both machines edited a note, and both versions were kept."
                one = "One machine removed a note that the other edited. The edit was kept."
                self._report(path, mine, other, both if mine and other else one)
        elif base and (merged := diffs.merge(base.text, ours.text, theirs.text)) is not None:
            self.draft.write(path, merged)
        else:
            # Both versions in one file could break its format, so theirs goes beside it.
            folder, _, name = path.rpartition("/")
            stem, dot, suffix = name.partition(".")
            copy = f"{folder}/{stem[:60]}.clash-{theirs.version[:8]}{dot}{suffix[-20:]}"
            before = self.draft.stored(copy)
            if not before:
                self.draft.restore(copy, theirs.data)
            elif before.data != theirs.data:
                raise InvalidInputError(f"Both machines changed it, and {copy} is taken.")
            self.settled[copy] = before
            summary = f"Both machines changed the file. The remote's version is in {copy}."
            self._report(path, ours.text, theirs.text, summary)

    def _keep_edited(self, path: str, base: File | None, kept: File, *, is_ours: bool) -> None:
        """Keep a file that one side edited and the other deleted, without any purged notes."""
        text = kept.text
        if self._offer[path].is_purged and is_markdown(path):
            purged = {block.key for block in parse(_text(base) or "")}
            text = remove_blocks(text, [block for block in parse(text) if block.key in purged])
        self.draft.restore(path, encode_like(kept.raw, text) if text.strip() else None)
        if text.strip():
            summary = "One machine deleted the file, and the other edited it. The edits were kept."
            self._report(path, text if is_ours else None, None if is_ours else text, summary)

    def _unmarked(self, path: str, base: File | None, theirs: File) -> File | None:
        """Return the remote's file without the conflict markers that a person committed in it."""
        in_code = self.draft.kind(path) in _IN_CONTEXT and not has_markers(_text(base) or "")
        text = without_markers(theirs.text, in_code=in_code)
        if text == theirs.text:
            return theirs
        summary = "The remote's file held conflict markers. Both sides were kept, without them."
        self._report(path, _text(self.draft.stored(path)), text, summary)
        return File.of(encode_like(theirs.raw, text), self.draft.code_page)

    def _claim_name(self, path: str) -> None:
        """Refuse a new file that a disk which ignores case would take for another."""
        folder = ""
        for part in path.split("/"):
            present = self.draft.children(folder)
            if folder not in self._names:
                self._names[folder] = {folded(n.rstrip("/")): n.rstrip("/") for n in present}
            known = self._names[folder].setdefault(folded(part), part)
            if known != part and part + "/" not in present:
                raise InvalidInputError(
                    f"Its name differs from {known!r} only in case. Rename one."
                )
            folder = f"{folder}/{part}".lstrip("/")

    def _report(self, path: str, ours: str | None, theirs: str | None, summary: str) -> None:
        self.clashes.append(Clash(path, ours, theirs, summary))


def _text(file: File | None) -> str | None:
    return file.text if file else None
