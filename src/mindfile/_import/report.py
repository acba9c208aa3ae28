"""What an import reports."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import attrs

from .._core.changes import Change, ProposedChange
from .._format.identity import OWNER, Owner
from .chats import STRANGER

Status = Literal["added", "merged", "unchanged", "skipped"]


@attrs.frozen
class ImportedFile:
    """What became of one file of the source."""

    #: Its path in the source. That of a folder which was not entered ends in `/`.
    source: str
    #: "added" as a new file, "merged" into one, "unchanged" as it is here already, or "skipped".
    status: Status
    #: Where it went, as paths in the layout. A full briefing adds its overflow topics.
    paths: tuple[str, ...] = ()
    #: Why it was skipped, or what else there is to know, such as a new name.
    reason: str = ""
    #: The kinds of key-shaped text that it holds. Each was replaced by a mark.
    secrets: tuple[str, ...] = ()
    #: Its encoding, if that had to be guessed.
    guessed: str | None = None
    #: For a transcript, how many messages it added.
    messages: int = 0

    def __str__(self) -> str:
        source = _printable(self.source)
        places = f" -> {', '.join(self.paths)}" if self.paths else ""
        removed = f"removed: {', '.join(self.secrets)}" if self.secrets else ""
        remarks = "; ".join(filter(None, (self.reason, removed)))
        return f"{self.status:<9} {source}{places}" + (f" ({remarks})" if remarks else "")


@attrs.frozen(kw_only=True)
class ImportReport:
    """What an import did or, after a dry run, would do."""

    source: Path
    #: Such as "openclaw", "claude-code", "chatgpt" or "markdown". docs/import.md has them all.
    format: str
    dry_run: bool
    #: The agents whose memory the source is for.
    agents: tuple[str, ...]
    files: tuple[ImportedFile, ...]
    #: Each sender that the chats name, such as "Piet (77)", and the person here that they became.
    senders: Mapping[str, str | Owner] = attrs.field(factory=dict, hash=False)
    #: None after a dry run, and if nothing was new. Its files and its diff show only the notes.
    change: Change | None
    _written: Change | ProposedChange = attrs.field(repr=False, eq=False)

    @property
    def id(self) -> str | None:
        """What `ws.journal.undo` takes; None if nothing was written."""
        return self.change.id if self.change else None

    @property
    def changed(self) -> bool:
        return self.change is not None

    @property
    def messages(self) -> int:
        """How many messages were, or would be, added to conversations."""
        return sum(file.messages for file in self.files)

    @property
    def diff(self) -> str:
        """A unified diff of the notes that were, or would be, written."""
        return self._written.diff

    @property
    def brought(self) -> tuple[ImportedFile, ...]:
        return tuple(file for file in self.files if file.status in ("added", "merged"))

    @property
    def skipped(self) -> tuple[ImportedFile, ...]:
        return tuple(file for file in self.files if file.status == "skipped")

    @property
    def with_secrets(self) -> tuple[ImportedFile, ...]:
        return tuple(file for file in self.files if file.secrets)

    @property
    def guessed(self) -> tuple[ImportedFile, ...]:
        """The files whose encoding is a guess, and whose text may be wrong."""
        return tuple(file for file in self.files if file.guessed)

    @property
    def summary(self) -> str:
        known = len(self.files) - len(self.brought) - len(self.skipped)
        summary = (
            f"{'Would bring' if self.dry_run else 'Brought'} {len(self.brought):,} from "
            f"{self.format}; {known:,} here already, {len(self.skipped):,} skipped, "
            f"{len(self.with_secrets):,} with key-shaped text."
        )
        if self.messages:
            summary += f" Messages: {self.messages:,}."
        if any(str(person).startswith(STRANGER) for person in self.senders.values()):
            summary += (
                " Each sender's chats are kept apart from the owner's memory. To say who they are, "
                "import with senders=, and first undo any import without it."
            )
        if self.guessed:
            summary += (
                f" The encoding of {len(self.guessed):,} is a guess. If their text is wrong, "
                "import again with encoding=."
            )
        return summary

    def __str__(self) -> str:
        senders = (
            f"{'sender':<9} {_printable(sender)} -> {'the owner' if person is OWNER else person}"
            for sender, person in self.senders.items()
        )
        return "\n".join([*map(str, self.files), *senders, self.summary])


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)
