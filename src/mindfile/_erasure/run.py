"""The steps that every purge and erasure shares.

The caller gives `carry_out` a plan: a function that sets an `ErasureRule` and sweeps the spaces
with it. All that the plan finds is removed in one commit. Then the caches and the search indexes
are renewed, and the result lists the places that may still hold a copy.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from .._backup.daily import backups_folder, daily_backups, mark_outdated
from .._core.draft import Draft
from .._core.scope import Scope
from .._errors import InvalidInputError, UnreadableError
from .._format.identity import OWNER, new_id
from .._format.layout import ROOT, Space
from .._format.records import Record
from .._format.stored import DataKind, Treatment, data_kind, is_data, owner_of
from .._recall.indexes import forget_spaces
from ..storage import Backend, MemoryBackend, Put, Stat, Step
from ..storage._protocol import folder_of
from .holdings import Holdings
from .results import Erasure, Remnant, RemnantKind

_GIT = "Git keeps what was committed, here and in every clone. Rewrite or delete that history."
_ASK_THE_OWNER = {
    "backup": "The workspace's daily backups may hold it. Ask its owner to run maintain().",
    "git": "The workspace's git history may hold it. Ask its owner to rewrite that.",
}
_MAX_AUDIT_TRIES = 12


class ErasureRule:
    """Says what a purge or an erasure takes out. This base class takes out nothing.

    Names are those in the space; paths are layout paths.
    """

    #: The text that is purged, if the rule has one. Watches that hold its words go with it.
    purged_text = ""
    #: True if messages go only for their age. What was forgotten in them is then still watched.
    is_retention = False

    def drops(self, space: Space, name: str) -> bool:
        """Whether the file goes altogether."""
        return False

    def concerns(self, space: Space, name: str) -> bool:
        """Whether `text` may change any version of this file."""
        return False

    def text(self, space: Space, name: str, text: str) -> str:
        """Return the text without what must go. It is called for every version of the file."""
        return text

    def name(self, space: Space, name: str) -> str:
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
    """What one attempt has found. Paths are layout paths."""

    def __init__(self, draft: Draft, reason: str) -> None:
        self.draft, self.reason = draft, reason
        #: What goes. The plan sets it before it adds any step.
        self.rule = ErasureRule()
        self.changed: list[str] = []
        self.removed: list[str] = []
        self.renamed: dict[str, str] = {}
        self.records = 0
        self.remnants: dict[Remnant, None] = {}
        self.entries: dict[Space, Record] = {}
        #: Spaces whose search index is renewed, and folders that go if they are empty.
        self.indexes: set[Space] = set()
        self.folders: set[str] = set()
        #: Links to remove after the commit, since a step would delete what they lead to.
        self.links: dict[str, Path] = {}
        #: Whether the daily backups must be replaced if anything goes.
        self.reaches_backups = True
        #: Also the indexes of spaces that were deleted by hand and have left no other trace.
        self.all_indexes = False
        self._id = new_id()

    def read(self, path: str, stat: Stat) -> bytes | None:
        """None for a file that is gone, or that cannot be read, which the result then says."""
        try:
            if not stat.problem:
                return self.draft.view.read(path)
        except UnreadableError:
            pass
        self.leaves("unreadable", path, "It cannot be read. Mend that and run this again.")
        return None

    def can_sweep(self, space: Space, held: Holdings) -> bool:
        """False if the library's data about the space cannot be read, which the result says."""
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
        shown = path if path is None or is_data(path) else self.draft.shown(path)
        self.remnants[Remnant(kind, shown, advice)] = None

    def note_repositories(self, held: Iterable[Holdings]) -> None:
        for path in (path for one in held for path in one.repositories if path != ".git"):
            self.leaves("git", path, _GIT)

    def record_in(self, space: Space) -> Record:
        """A journal record that says that a purge or an erasure happened, but not of what."""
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
    attempts: list[ErasureRun] = []
    audit_sizes: dict[str, set[int]] = {}

    def build(draft: Draft) -> None:
        draft.refuse_agents(reason)
        work = ErasureRun(draft, reason)
        attempts[:] = [work]
        plan(work)
        _settle_busy_logs(work, audit_sizes)
        if work.entries and work.reaches_backups:
            mark_outdated(draft)
        if work.entries:
            draft.audit("write", **{reason: True}, id=next(iter(work.entries.values())).id)

    if dry_run:
        scope.preview(build)
    else:
        scope.change(reason, build, [ROOT, scope.own or ROOT, *spaces])
        _clear_up(scope, attempts[0])
    return _result(scope, attempts[0], dry_run)


def _settle_busy_logs(work: ErasureRun, sizes: dict[str, set[int]]) -> None:
    """Give up on an audit log that keeps growing, so that the rest can be committed.

    Readers append to it without a lock, and each new line makes the commit start again. `sizes`
    holds the sizes at which earlier attempts saw each log.
    """
    steps: list[Step] = []
    for step in work.draft.steps:
        if not isinstance(step, Put) or data_kind(step.path) is not DataKind.AUDIT:
            steps.append(step)
            continue
        sizes.setdefault(step.path, set()).add(len(step.old or b""))
        if len(sizes[step.path]) <= _MAX_AUDIT_TRIES:
            steps.append(_caught_up(work, step))
        else:
            advice = "Readers keep adding to this log of paths and ids. Run this again later."
            work.leaves("audit", step.path if work.draft.audience is None else None, advice)
    work.draft.steps = steps


def _caught_up(work: ErasureRun, step: Put) -> Put:
    """Extend a step by the lines that readers added during the search, to avoid a retry."""
    old = step.old or b""
    if not (added := work.draft.view.read(step.path, len(old))):
        return step
    text = work.rule.data(owner_of(step.path), step.path, added.decode("utf-8", "replace")) or ""
    return Put(step.path, None if step.data is None else step.data + text.encode(), old + added)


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
    forget_spaces(store, work.indexes | work.entries.keys(), mend=True, every=work.all_indexes)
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
        remaining=(*work.remnants, *_copies_elsewhere_for(scope, work)),
        dry_run=dry_run,
    )


def _copies_elsewhere_for(scope: Scope, work: ErasureRun) -> Iterable[Remnant]:
    """A member's result may be shown to them, and the server's paths are not theirs to know."""
    replaced: list[Path] = []
    if work.entries and work.reaches_backups:
        with suppress(UnreadableError):  # the removal is done, and must be reported
            replaced, _ = scope.read(daily_backups)
    remnants = _copies_elsewhere(scope.store.backend, replaced)
    if scope.actor.kind != "person" or (scope.audience and scope.audience.person is OWNER):
        return remnants
    return dict.fromkeys(
        Remnant(one.kind, None, _ASK_THE_OWNER[one.kind]) if one.path else one for one in remnants
    )


def _copies_elsewhere(backend: Backend, replaced: list[Path]) -> Iterator[Remnant]:
    """Yield the places beyond the workspace that may still hold it."""
    if folder := folder_of(backend):
        try:
            for backup in sorted(backups_folder(folder).iterdir()):
                advice = "The next maintain() replaces it." if backup in replaced else "Delete it."
                yield Remnant("backup", str(backup), f"This backup may hold it. {advice}")
        except (OSError, ValueError):
            pass
        repositories = (parent / ".git" for parent in (folder, *folder.parents))
        yield from (Remnant("git", str(git), _GIT) for git in repositories if _exists(git))
    elif not isinstance(backend, MemoryBackend):
        advice = "The database's own logs, dead rows, replicas and dumps keep it until they expire."
        yield Remnant("database", None, advice)
    yield Remnant("backup", None, "Backups, exports and synced copies that are kept elsewhere.")
    yield Remnant(
        "host",
        None,
        "Your own logs and chat histories, a model's provider, running processes and "
        "the freed blocks of a disk.",
    )


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return False
