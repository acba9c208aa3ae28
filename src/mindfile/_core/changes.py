"""A change as hooks see it beforehand, and as callers and the journal see it afterwards."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Literal

import attrs

from .._errors import InvalidInputError, MindfileError
from .._public import LazyModule
from .._text.diffs import Hunk, changed_ranges, make_hunks, split_lines, terminated, unified
from .._text.encoding import readable, with_lf

if TYPE_CHECKING:
    from unidiff import patch
else:
    patch = LazyModule("unidiff.patch")


@attrs.frozen
class ProposedFile:
    """What a change would do to one file."""

    #: The path in the layout, such as `agents/support/MEMORY.md`.
    path: str
    #: The text now; None if the file does not exist.
    before: str | None
    #: The text afterwards; None if the file is deleted.
    after: str | None

    @property
    def added(self) -> str:
        """The lines that would be added."""
        return self._marked("+")

    @property
    def removed(self) -> str:
        """The lines that would be removed."""
        return self._marked("-")

    @property
    def diff(self) -> str:
        """A unified diff."""
        created, deleted = self.before is None, self.after is None
        return unified(self.path, self._hunks(), created=created, deleted=deleted)

    def _hunks(self) -> list[Hunk]:
        return make_hunks(self.before or "", self.after or "")

    def _marked(self, mark: str) -> str:
        # A last line that only gains its line end is neither added nor removed.
        old, new = terminated(self.before or ""), terminated(self.after or "")
        lines = (line for hunk in make_hunks(old, new) for line in hunk.lines)
        return "".join(line[1:] for line in lines if line[0] == mark)


@attrs.frozen
class ProposedChange:
    """A change that is about to be made, as `before_change` gets it."""

    files: tuple[ProposedFile, ...]
    #: "host", "agent:<id>", "person:<id>" or "owner".
    by: str
    reason: str
    turn: str | None = None
    #: Whether it comes from a turn that has seen content from outside.
    outside: bool = False

    @property
    def added(self) -> str:
        """The lines that would be added, in all files."""
        return "".join(file.added for file in self.files)

    @property
    def removed(self) -> str:
        """The lines that would be removed, in all files."""
        return "".join(file.removed for file in self.files)

    @property
    def diff(self) -> str:
        """A unified diff."""
        return "".join(file.diff for file in self.files)

    def with_text(self, path: str, text: str) -> ProposedChange:
        """The same change, but leaving this text in one of its files."""
        if all(file.path != path for file in self.files):
            paths = ", ".join(file.path for file in self.files)
            raise InvalidInputError(f"{path} is not in this change, which has {paths}.")
        files = (attrs.evolve(f, after=text) if f.path == path else f for f in self.files)
        return attrs.evolve(self, files=tuple(files))

    def rewritten(self, rewrite: Callable[[str], str]) -> ProposedChange:
        """The same change with each added line passed through a function, and no other."""
        change = self
        for file in self.files:
            if file.after is not None:
                lines = split_lines(file.after)
                kept = {line.rstrip("\n") for line in split_lines(file.before or "")}
                for _, _, start, end in changed_ranges(split_lines(file.before or ""), lines):
                    added = lines[start:end]
                    lines[start:end] = [a if a.rstrip("\n") in kept else rewrite(a) for a in added]
                change = change.with_text(file.path, "".join(lines))
        return change


@attrs.frozen
class FileChange:
    """What a change did to one file."""

    path: str
    #: The versions before and after; None where the file did not exist.
    old_version: str | None
    version: str | None
    _hunks: list[Hunk] = attrs.field(repr=False, eq=False)
    _text_at: Callable[[str], str] = attrs.field(repr=False, eq=False)

    @property
    def before(self) -> str | None:
        """The whole text before; None if the file did not exist."""
        return self._text_at(self.old_version) if self.old_version else None

    @property
    def after(self) -> str | None:
        """The whole text afterwards; None if the file was deleted."""
        return self._text_at(self.version) if self.version else None

    @property
    def diff(self) -> str:
        """A unified diff."""
        hunks = [
            hunk._replace(lines=[with_lf(line) if "\n" in line else line for line in hunk.lines])
            for hunk in self._hunks
        ]
        created, deleted = self.old_version is None, self.version is None
        return readable(unified(self.path, hunks, created=created, deleted=deleted))

    @property
    def hunks(self) -> list[patch.Hunk]:
        """The diff's hunks as objects."""
        return [hunk for file in patch.PatchSet(self.diff) for hunk in file]

    def __reduce__(self) -> tuple[object, ...]:
        """A copy cannot reach the journal, so it takes both texts along."""
        texts: dict[str, str | MindfileError] = {}
        for version in filter(None, (self.old_version, self.version)):
            try:
                texts[version] = self._text_at(version)
            except MindfileError as error:  # the diff and the other text are still of use
                texts[version] = error
        text_at = partial(_copied_text, texts)
        return FileChange, (self.path, self.old_version, self.version, self._hunks, text_at)


def _copied_text(texts: dict[str, str | MindfileError], version: str) -> str:
    text = texts[version]
    if isinstance(text, MindfileError):
        raise text
    return text


RelatedKind = Literal["person", "agent", "note", "log", "digest"]


@attrs.frozen(kw_only=True)
class RelatedLine:
    """A line that a forget has left, and that may tell of the same thing."""

    #: What `memory.forget(ids=)` takes. It stays valid in later turns.
    id: str
    at: datetime
    #: A sentence of the person's, a reply of the agent's, a note, a log line or part of a digest.
    kind: RelatedKind
    #: Its first 240 characters.
    text: str

    def __str__(self) -> str:
        return f"[{self.id}] {self.at.date()} {self.kind}: {self.text}"


@attrs.frozen(kw_only=True)
class Change:
    """The result of a write, and an entry of the journal."""

    #: What `journal.undo` takes. For a change that waits, the id of its proposal.
    id: str
    at: datetime
    #: "host", "agent:<id>", "person:<id>", "owner", "hand" for an outside edit, or a part of the
    #: library: "tidy", "digest", "retention", "git".
    by: str
    reason: str
    files: tuple[FileChange, ...] = ()
    status: Literal["applied", "unchanged", "proposed"] = "applied"
    turn: str | None = None
    #: The id of the change or the turn that this one took back.
    undoes: str | None = None
    #: Whether it came from a turn that had seen content from outside.
    outside: bool = False
    #: Whether the briefing was full, so that the note went to the overflow topic.
    overflowed: bool = False
    #: The result in a sentence.
    summary: str = ""
    #: After a forget, the lines that may tell of the same thing. `summary` lists them too.
    related: tuple[RelatedLine, ...] = ()

    @property
    def changed(self) -> bool:
        """False if there was nothing to do, or if the change waits as a proposal."""
        return self.status == "applied"

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(file.path for file in self.files)

    @property
    def diff(self) -> str:
        """A unified diff of all files."""
        return "".join(file.diff for file in self.files)

    @property
    def hunks(self) -> list[patch.Hunk]:
        """The diff's hunks as objects."""
        return [hunk for file in self.files for hunk in file.hunks]

    def __str__(self) -> str:
        return self.summary or f"{self.reason} by {self.by}: {', '.join(self.paths)}"
