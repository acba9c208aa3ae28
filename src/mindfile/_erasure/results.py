"""What a purge or an erasure did, and what it could not do."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import attrs

from .._text.quoting import one_line

RemnantKind = Literal[
    "backup", "git", "channel", "copy", "out_of_reach", "unreadable", "id", "audit", "database",
    "host", "source",
]  # fmt: skip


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
