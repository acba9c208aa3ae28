"""The steps that every purge and erasure shares.

The caller gives `carry_out` a plan: a function that sets an `ErasureRule` and sweeps the spaces
with it. All that the plan finds is removed in one commit. Then the caches and the search indexes
are renewed, and the result lists the places that may still hold a copy.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

import attrs

from .._backup.daily import backups_folder, daily_backups, mark_outdated
from .._core.draft import Draft
from .._core.scope import Scope
from .._errors import InvalidInputError, UnreadableError
from .._format.identity import OWNER, new_id
from .._format.layout import ROOT, Space
from .._format.records import Record
from .._format.stored import DataKind, Treatment, data_kind, is_data, owner_of
from .._recall.indexes import forget_spaces
from .._text.encoding import text_of
from .._text.quoting import one_line
from ..storage import MemoryBackend, Put, Stat
from ..storage._protocol import folder_of
from .holdings import Holdings

RemnantKind = Literal[
    "backup", "git", "channel", "copy", "out_of_reach", "unreadable", "id", "audit", "database",
    "host", "source",
]  # fmt: skip


_GIT = "Git keeps what was committed, here and in every clone. Rewrite or delete that history."
_ASK_THE_OWNER = {
    "backup": "The workspace's daily backups may hold it. Ask its owner to run maintain().",
    "git": "The workspace's git history may hold it. Ask its owner to rewrite that.",
}
_MAX_AUDIT_TRIES = 12


@attrs.frozen
class Remnant:
    """A place that may still hold a copy."""

    #: Such as "backup", "git" or "channel". docs/erasure.md explains each.
    kind: RemnantKind
    #: A file or folder, if one can be named.
    path: str | None
    #: Why, and what to do about it.
    advice: str

    def __str__(self) -> str:
        return f"{one_line(self.path)}: {self.advice}" if self.path else self.advice


@attrs.frozen(kw_only=True)
class Erasure:
    """The result of `purge` or `erase`. After a dry run, it says what would happen."""

    #: The id of its entry in the journal; None for a dry run, or if nothing was found.
    id: str | None
    #: Whether there was anything to take out.
    found: bool
    #: Files that stay, with something taken out.
    changed: tuple[str, ...] = ()
    #: Files that are gone.
    removed: tuple[str, ...] = ()
    #: The new names of files whose names held the text, by their old ones.
    renamed: Mapping[str, str] = attrs.field(factory=dict, hash=False)
    #: How many records of history were rewritten or dropped.
    records: int = 0
    #: What may still hold a copy.
    remaining: tuple[Remnant, ...] = ()
    dry_run: bool = False

    def __str__(self) -> str:
        counts = (
            f"files removed: {len(self.removed)}, changed: {len(self.changed)}, "
            f"renamed: {len(self.renamed)}; records of history: {self.records}"
        )
        done = f"{'Would erase' if self.dry_run else 'Erased for good'} ({counts})."
        lines = [done if self.found else "Nothing was found to erase.", "May still hold a copy:"]
        return "\n".join([*lines, *(f"- {remnant}" for remnant in self.remaining)])


class ErasureRule:
    """Says what a purge or an erasure takes out. This base class takes out nothing.

    A sweep asks the rule about each file, each journal record and each file of the library's own. A
    `name` is relative to its space, and a `path` to the workspace.
    """

    #: The text that is purged, if the rule has one. Watches that hold its words go with it.
    purged_text = ""
    #: True if messages go only for their age. What was forgotten in them is then still watched.
    is_retention = False

    def drops(self, space: Space, name: str) -> bool:
        """Return whether the file is deleted."""
        return False

    def concerns(self, space: Space, name: str) -> bool:
        """Return whether `text` may change any version of this file."""
        return False

    def text(self, space: Space, name: str, text: str) -> str:
        """Return the text without what must go. It is called for every version of the file."""
        return text

    def name(self, space: Space, name: str) -> str:
        """Return the file's name without what must go."""
        return name

    def record(self, space: Space, record: Record) -> Record:
        """Return a journal record with its author, reason and list of files cleaned.

        The texts of the files that stay are cleaned afterwards, by `text`.
        """
        return record

    def data(self, space: Space, path: str, text: str) -> str | None:
        """Return the new text of a file under `.mindfile/`, or None to delete the file."""
        return text

    def treatment(self, kind: DataKind) -> Treatment:
        """Return what the table in `_format/stored.py` says to do with this kind of file."""
        return kind.purge

    def is_in_damaged(self, space: Space, line: str) -> bool:
        """Return whether a damaged line of the journal may hold what must go."""
        return False


class ErasureRun:
    """What one attempt at a purge or an erasure has found. Paths are relative to the workspace."""

    def __init__(self, draft: Draft, reason: str) -> None:
        self.draft, self.reason = draft, reason
        #: What goes. The plan sets it before it adds any step.
        self.rule = ErasureRule()
        self.changed: list[str] = []
        self.removed: list[str] = []
        self.renamed: dict[str, str] = {}
        #: How many records of history are rewritten or dropped.
        self.records = 0
        self.remnants: dict[Remnant, None] = {}
        #: For each space that changes, the journal record which says that this has happened.
        self.entries: dict[Space, Record] = {}
        #: The spaces whose search index is renewed, even if nothing is found in them.
        self.indexes: set[Space] = set()
        #: The folders that are removed if they are empty afterwards.
        self.folders: set[str] = set()
        #: Links to remove after the commit, since a step would delete what they lead to.
        self.links: dict[str, Path] = {}
        self._id = new_id()

    def read(self, path: str, stat: Stat) -> bytes | None:
        """Return a file's bytes, or None if it is gone. One that cannot be read is reported."""
        try:
            if not stat.problem:
                return self.draft.view.read(path)
        except UnreadableError:
            pass
        self.leaves("unreadable", path, "It cannot be read. Mend that and run this again.")
        return None

    def text(self, path: str, stat: Stat) -> str:
        """Return a file's text, which is empty if the file is not text or cannot be read."""
        return text_of(self.read(path, stat), self.draft.code_page)

    def can_sweep(self, space: Space, held: Holdings) -> bool:
        """Return whether the library's data about a space can be read. If not, report that."""
        try:
            self.draft.history(space)
            self.draft.labels(space)
            for path in held.data:
                if data_kind(path) in (DataKind.JOURNAL, DataKind.RETRACTIONS):
                    self.draft.view.read(path, 0, 1)
        except UnreadableError as error:
            self.leaves("unreadable", space.data(), f"Its space was left as it is. {error}")
            return False
        return True

    def leaves(self, kind: RemnantKind, path: str | None, advice: str) -> None:
        """Add a place that may still hold a copy to the result."""
        shown = path if path is None or is_data(path) else self.draft.shown(path)
        self.remnants[Remnant(kind, shown, advice)] = None

    def note_repositories(self, held: Iterable[Holdings]) -> None:
        """Report the git repositories in these spaces. The workspace's own is reported later."""
        for path in (path for one in held for path in one.repositories if path != ".git"):
            self.leaves("git", path, _GIT)

    def record_in(self, space: Space) -> Record:
        """Return a journal record that says that something was removed, but not what."""
        last = self.draft.history(space).last_id
        id_ = self._id if self._id > last else new_id(last)
        self.entries[space] = Record(id_, self.draft.now, self.draft.by, self.reason, ())
        return self.entries[space]


def carry_out(
    scope: Scope,
    reason: str,
    plan: Callable[[ErasureRun], None],
    dry_run: bool,
    spaces: Iterable[Space] = (),
) -> Erasure:
    """Run the plan and commit what it finds, or with `dry_run`, only report that.

    `spaces` are locked from the start. If the plan changes any other, it has to be run again.
    """
    if not isinstance(dry_run, bool):
        raise InvalidInputError(f"dry_run must be True or False, not {dry_run!r:.40}.")
    audit_sizes: dict[str, set[int]] = {}

    def build(draft: Draft) -> ErasureRun:
        draft.refuse_agents(reason)
        work = ErasureRun(draft, reason)
        plan(work)
        _settle_busy_logs(work, audit_sizes)
        if work.entries:
            if not work.rule.is_retention:  # That runs daily, so only one backup would be left.
                mark_outdated(draft)
            draft.audit("write", **{reason: True}, id=next(iter(work.entries.values())).id)
        return work

    if dry_run:
        return _result(scope, scope.try_out(build), dry_run)
    _, work = scope.change_with_result(reason, build, [ROOT, scope.own or ROOT, *spaces])
    _clear_up(scope, work)
    return _result(scope, work, dry_run)


def _settle_busy_logs(work: ErasureRun, sizes: dict[str, set[int]]) -> None:
    """Keep an audit log that is still growing from holding up the commit.

    Readers append to it without a lock, and each new line makes the commit start again. So a step
    takes in the lines that were added during the search. If a log has grown in too many attempts,
    it is left as it is, and the result says so. `sizes` holds the sizes at which the attempts saw
    each log.
    """
    steps, work.draft.steps = work.draft.steps, []
    for step in steps:
        if isinstance(step, Put) and data_kind(step.path) is DataKind.AUDIT:
            path, old = step.path, step.old or b""
            sizes.setdefault(path, set()).add(len(old))
            if len(sizes[path]) > _MAX_AUDIT_TRIES:
                advice = "Readers keep adding to this log of paths and ids. Run this again later."
                work.leaves("audit", path if work.draft.audience is None else None, advice)
                continue
            if added := work.draft.view.read(path, len(old)):
                text = work.rule.data(owner_of(path), path, added.decode("utf-8", "replace")) or ""
                new = None if step.data is None else step.data + text.encode()
                step = Put(path, new, old + added)
        work.draft.steps.append(step)


def _clear_up(scope: Scope, work: ErasureRun) -> None:
    """Remove links, caches and empty folders after the commit.

    This runs even if nothing was found, because an earlier attempt may have died at this point.
    """
    store = scope.store
    for path, link in work.links.items():
        try:
            link.unlink(missing_ok=True)
        except OSError as error:
            work.removed.remove(path)
            work.leaves("unreadable", path, f"Cannot remove this link: {error.strerror}.")
    store.cache.clear()
    # A space that was deleted by hand may have left a text nowhere but in its index.
    every = bool(work.rule.purged_text) and scope.audience is None
    forget_spaces(store, work.indexes | work.entries.keys(), mend=True, every=every)
    gone = (step.path for step in work.draft.steps if isinstance(step, Put) and step.data is None)
    store.backend.scrub(sorted(work.folders | {p.rpartition("/")[0] for p in gone} - {""}))
    if work.entries and store.hooks.has("after_change"):
        store.hooks.notify("after_change", scope.describe(work.entries), scope)


def _result(scope: Scope, work: ErasureRun, dry_run: bool) -> Erasure:
    shown = work.draft.shown
    if scope.audience:
        advice = "Memory that this handle may not write was not searched. Use ws.purge for all."
        work.leaves("out_of_reach", None, advice)
    return Erasure(
        id=None if dry_run else next((entry.id for entry in work.entries.values()), None),
        found=bool(work.entries),
        changed=tuple(sorted(map(shown, work.changed))),
        removed=tuple(sorted(map(shown, work.removed))),
        renamed={shown(old): shown(new) for old, new in sorted(work.renamed.items())},
        records=work.records,
        remaining=(*work.remnants, *_copies_elsewhere(scope, work)),
        dry_run=dry_run,
    )


def _copies_elsewhere(scope: Scope, work: ErasureRun) -> Iterator[Remnant]:
    """Yield the places beyond the workspace that may still hold a copy."""
    if folder := folder_of(scope.store.backend):
        found = list(_copies_on_disk(scope, work, folder))
        if scope.actor.kind == "person" and not (scope.audience and scope.audience.person is OWNER):
            # A member's result may be shown to them, and the server's paths are not theirs to know.
            kinds = dict.fromkeys(one.kind for one in found)
            found = [Remnant(kind, None, _ASK_THE_OWNER[kind]) for kind in kinds]
        yield from found
    elif not isinstance(scope.store.backend, MemoryBackend):
        advice = "The database's own logs, dead rows, replicas and dumps keep it until they expire."
        yield Remnant("database", None, advice)
    yield Remnant("backup", None, "Backups, exports and synced copies that are kept elsewhere.")
    advice = "Your own logs and chat histories, a model's provider, running processes and "
    yield Remnant("host", None, advice + "the freed blocks of a disk.")


def _copies_on_disk(scope: Scope, work: ErasureRun, folder: Path) -> Iterator[Remnant]:
    """Yield the backups beside the workspace's folder, and the git repositories around it."""
    replaced: list[Path] = []
    if work.entries and not work.rule.is_retention:
        with suppress(UnreadableError):  # The removal is done, and must be reported.
            replaced, _ = scope.read(daily_backups)
    with suppress(OSError, ValueError):
        for backup in sorted(backups_folder(folder).iterdir()):
            advice = "The next maintain() replaces it." if backup in replaced else "Delete it."
            yield Remnant("backup", str(backup), f"This backup may hold it. {advice}")
    repositories = (parent / ".git" for parent in (folder, *folder.parents))
    yield from (Remnant("git", str(git), _GIT) for git in repositories if os.path.exists(git))
