"""What the calls of `ws.git` return."""

from __future__ import annotations

from collections.abc import Mapping

import attrs

from .._core.changes import Change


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


@attrs.frozen
class SyncResult:
    """What a sync did. `str()` gives it in a few lines for a person."""

    #: What arrived, oldest first, each a change in the journal. There is more than one only if
    #: the sync had to merge again.
    changes: tuple[Change, ...] = ()
    #: How many commits the remote was given.
    sent: int = 0
    clashes: tuple[Clash, ...] = ()
    #: The remote's new or changed files that were not taken, each with the reason.
    skipped: Mapping[str, str] = attrs.field(factory=dict)

    @property
    def received(self) -> tuple[str, ...]:
        """The paths of the files that the sync changed here."""
        return tuple(sorted({file.path for change in self.changes for file in change.files}))

    def __str__(self) -> str:
        lines = [f"Received {len(self.received)} file(s), sent {self.sent} commit(s)."]
        lines += [f"Clash in {clash}" for clash in self.clashes]
        lines += [f"Skipped {path!r}: {why}" for path, why in self.skipped.items()]
        return "\n".join(lines)


@attrs.frozen
class GitStatus:
    """Where the workspace stands, as far as is known without asking the remote."""

    #: The remote's address without any credential; None if there is no remote.
    remote: str | None
    #: The branch that is synced.
    branch: str
    #: What goes in besides notes, wiki and labels.
    include: tuple[str, ...]
    #: Whether each write is committed at once.
    auto_commit: bool
    #: The files whose changes are in no commit yet.
    uncommitted: tuple[str, ...]
    #: How many commits the remote did not have at the last sync.
    ahead: int
    #: Files that do not travel although their place does, each with the reason.
    skipped: Mapping[str, str]
