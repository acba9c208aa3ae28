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
  tree and is listed in `State.not_checked_out`, which ordinary commits leave alone (rule 4).
- The other files go to `Intake`, which merges them with the folder's in one change. Writers are not
  held up before that, so a file may have changed since our commit. The caller then commits it and
  tries again; the last try merges it as it is, so that a busy writer cannot starve a sync.
- The branch moves to the resulting tree: to the remote's own commit if that continues ours and has
  this tree, and otherwise to a new one. The folder is written first, so after a crash in between,
  the next sync commits the folder and merges the same remote again.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

from .._core.changes import Change
from .._core.draft import Draft
from .._core.scope import Scope
from .._errors import GitError
from .._format.checks import MAX_FILE_BYTES
from .._format.identity import Actor
from .._format.layout import ROOT, Space, locate
from .._format.records import File
from .._text.quoting import one_line
from .commits import TRAILER, UNRECORDED, advance
from .intake import Clash, Incoming, Intake, Offer
from .repository import MAX_OUTPUT_BYTES, NewCommit, Repository, TreeEntry
from .state import Skipped, State, save
from .tracked_paths import (
    TrackedPaths,
    decode_labels,
    encode_labels,
    is_barred,
    labelled_space,
    names_by_space,
)

_NOT_TEXT = "The remote's file is not text."
_BATCH_BYTES = 32 * 1024 * 1024


class UncommittedWrite(Exception):
    """A file to be merged was written since the last commit. That write needs its own commit."""


class Receiver:
    def __init__(self, scope: Scope, repository: Repository, state: State, theirs: str) -> None:
        self.change: Change | None = None
        self.clashes: list[Clash] = []
        self.skipped: dict[str, str] = {}
        self._scope, self._repository, self._state = scope, repository, state
        self._selection = TrackedPaths(state.include)
        self._ours, self._theirs = repository.tip(state.branch), theirs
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
                    self.skipped[path] = self._selection.why_not(path) or "Its path is unsafe."
            elif labelled_space(path):
                continue
            elif why := self._selection.why_not(path):
                self._skip(path, why)
            else:
                paths.append(path)
        unseen = [
            path for path in paths if path not in self._old or path in self._state.not_checked_out
        ]
        left_out = self._repository.left_out(unseen)
        for path, why in left_out.items():
            self._skip(path, why)
        offer = self._offer([path for path in paths if path not in left_out], new_labels)
        if offer.files or offer.new_labels:
            self._apply(offer, commit_first)
        self._resolve_name_clashes()
        self._drop_unused_labels()
        self._record()

    def _skip(self, path: str, why: str) -> None:
        base = self._bases.get(path, "")
        if base or path in self._tree:
            self._not_checked_out[path] = Skipped(base, why)
        if path in self._changed and path in self._tree:
            self.skipped[path] = why

    def _unite_labels(self) -> dict[Space, set[str]]:
        """Put the union of both sides' labels in the tree, and return those that are new here."""
        new, in_use = {}, names_by_space(self._tree)
        for path in self._bases:
            if not (space := labelled_space(path)):
                continue
            # If the space was not included before, the folder has seen only the labels up to then.
            seen_id = self._bases[path] if path in self._state.not_checked_out else None
            entries = (self._old.get(path), self._tree.pop(path, None))
            ids = [it.id if it and it.is_file and it.size <= _BATCH_BYTES else "" for it in entries]
            stored = self._repository.blobs(filter(None, [*ids, seen_id]))
            ours, theirs = (decode_labels(stored.get(id_)) for id_ in ids)
            if ours | theirs:
                self._put(path, encode_labels(ours | theirs))
            if not self._selection.has_space(space):
                self._not_checked_out[path] = Skipped(
                    ids[0] if seen_id is None else seen_id, "Not included."
                )
                continue
            seen = ours if seen_id is None else decode_labels(stored.get(seen_id))
            if space in in_use and (lines := (ours | theirs) - seen):
                new[space] = lines
        return new

    def _offer(self, paths: list[str], new_labels: dict[Space, set[str]]) -> Offer:
        problems = {path: self._problem(path) for path in paths}
        wanted = [self._tree[path] for path in paths if path in self._tree and not problems[path]]
        if sum(entry.size for entry in wanted) > 4 * MAX_OUTPUT_BYTES:
            raise _too_much()
        base = self._repository.tree(self._base)
        sizes = {entry.id: entry.size for entry in [*base.values(), *wanted] if entry.is_file}
        ids = {entry.id for entry in wanted} | {self._bases[p] for p in paths if not problems[p]}
        texts = dict(self._texts({id_: sizes.get(id_, MAX_FILE_BYTES) for id_ in ids if id_}))
        files = {}
        for path in paths:
            theirs = texts.get(self._tree[path].id) if path in self._tree else None
            problem = problems[path] or (_NOT_TEXT if path in self._tree and not theirs else None)
            files[path] = Incoming(
                texts.get(self._bases[path]), None if problem else theirs, problem
            )
        if sum(len(it.theirs.data) for it in files.values() if it.theirs) > MAX_OUTPUT_BYTES:
            raise _too_much()
        changed, purged = self._repository.paths_changed, set[str]()
        by_hand = changed(self._theirs, self._ours, "--invert-grep", f"--grep=^{TRAILER}")
        if any(path not in self._old or path not in self._tree for path in files):
            for side, tree in ((self._ours, self._old), (self._theirs, self._remote)):
                purged |= changed(side, self._base, f"--grep=^{UNRECORDED}$") - tree.keys()
        return Offer(files, new_labels, by_hand, purged)

    def _problem(self, path: str) -> str | None:
        entry = self._tree.get(path)
        if entry and not entry.is_file:
            return "The remote has a link or a submodule there."
        if entry and entry.size > MAX_FILE_BYTES:
            return "The remote's file is over 4 MiB."
        is_known = (
            path not in self._changed and self._state.not_checked_out[path].reason == _NOT_TEXT
        )
        return _NOT_TEXT if entry and is_known else None

    def _texts(self, sizes: Mapping[str, int]) -> Iterator[tuple[str, File]]:
        """A batch at a time, so that pictures and the like are never all in memory."""
        small = {id_: size for id_, size in sizes.items() if size <= MAX_FILE_BYTES}
        batches: dict[int, list[str]] = {}
        for id_, total in zip(small, accumulate(small.values()), strict=True):
            batches.setdefault(total // _BATCH_BYTES, []).append(id_)
        code_page = self._scope.read(lambda reading: reading.code_page)
        for ids in batches.values():
            for id_, data in self._repository.blobs(ids).items():
                if len(data) <= MAX_FILE_BYTES and (file := File.of(data, code_page)):
                    yield id_, file

    def _apply(self, offer: Offer, commit_first: bool) -> None:
        runs: list[Intake] = []
        reason = self._reason()

        def build(draft: Draft) -> None:
            runs[:] = [Intake(draft, offer)]
            for path, file in runs[0].settled.items() if commit_first else ():
                entry = self._old.get(path)
                now = self._repository.entry(file.data, entry) if file else None
                if now != entry and path not in self._state.not_checked_out:
                    raise UncommittedWrite

        remote = one_line(self._state.remote or "")
        scope = self._scope.acting_as(Actor(by=f"git:{remote}"))
        spaces = {locate(path)[0] for path in offer.files} | offer.new_labels.keys()
        change = scope.change(reason, build, spaces or [ROOT])
        (intake,) = runs
        self.change = change if change.files else None
        dropped = intake.planned - intake.draft.edits.keys()
        self.clashes = [clash for clash in intake.clashes if clash.path not in dropped]
        for path, why in (intake.refused | dict.fromkeys(dropped, "A hook kept it out.")).items():
            self._skip(path, why)
        for path, before in intake.settled.items():
            if path in dropped:
                continue
            if file := intake.draft.edits.get(path, (None, before))[1]:
                self._put(path, file.data)
            else:
                self._tree.pop(path, None)

    def _reason(self) -> str:
        authors = self._repository.authors(self._theirs, self._ours)
        by = ", ".join(one_line(name)[:40] for name in authors[:5])
        if len(authors) > 5:
            by += ", ..."
        origin = one_line(f"{self._state.remote}/{self._state.remote_branch}")[:200]
        return f"sync from {origin} at {self._theirs[:10]}" + (f", by {by}" if by else "")

    def _put(self, path: str, data: bytes) -> None:
        self._tree[path] = self._repository.entry(data, self._tree.get(path))
        if self._tree[path] not in (self._old.get(path), self._remote.get(path)):
            self._written[path] = data

    def _resolve_name_clashes(self) -> None:
        """A tree cannot have a file and a folder of one name. Ours stays only on disk."""
        for path in list(self._tree):
            for folder in _folders(path):
                if folder in self._tree and path in self._tree:
                    ours = folder if path in self._remote else path
                    del self._tree[ours]
                    why = "The remote has a file or a folder in its way."
                    self._not_checked_out[ours] = Skipped("", why)

    def _drop_unused_labels(self) -> None:
        """A union must not bring back the labels, and so the name, of a space that was erased."""
        in_use = names_by_space(self._tree)
        for path in self._bases:
            if (space := labelled_space(path)) and space not in in_use:
                self._tree.pop(path, None)
                self._not_checked_out.pop(path, None)

    def _record(self) -> None:
        repository, state, ours, theirs = self._repository, self._state, self._ours, self._theirs
        parents = [one for one in (ours, theirs) if one and one != self._base] or [theirs]
        tip = parents[0]
        if len(parents) > 1 or self._tree != repository.tree(tip):
            files: dict[str, bytes | TreeEntry] = {**self._tree}
            files |= {path: data for path, data in self._written.items() if path in files}
            now = self._scope.read(lambda reading: reading.now)
            message = f"Merge with the remote by note\n\n{TRAILER}Kind: merge\n"
            merge = NewCommit("mindfile", now, message, files)
            (tip,) = repository.write([merge], parents, whole=True)
        state.unstaged = sorted(
            {*state.unstaged, *(state.not_checked_out.keys() ^ self._not_checked_out.keys())}
        )
        if tip != ours:
            # Saved before the branch moves, so that after a crash none of these looks deleted.
            state.not_checked_out |= self._not_checked_out
            advance(repository, state, ours, tip)
        state.not_checked_out = self._not_checked_out
        save(repository.folder, state)


def _folders(path: str) -> Iterable[str]:
    return accumulate(path.split("/")[:-1], lambda above, name: f"{above}/{name}")


def _too_much() -> GitError:
    return GitError(
        f"The remote has over {MAX_OUTPUT_BYTES >> 20} MiB of new files where notes are kept, so "
        "nothing was taken. Take the bulk out of the repository."
    )
