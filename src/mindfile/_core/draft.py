"""A change while it is being put together.

A feature gets a `Draft` from `Scope.change`, and edits files in it. Nothing is written until the
feature's function has returned. For example:

    def add_line(draft):
        path = draft.resolve("memory/acme.md", SHARE)
        draft.write(path, draft.text(path) + "- Pays in euros\\n")

Labels, retractions and sources are collected in the draft too, so that they are committed together
with the files.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import mindfile

from .._errors import InvalidInputError, LimitError
from .._format.checks import MAX_FILE_BYTES, checked_text
from .._format.config import toml_layer
from .._format.identity import Actor, Audience
from .._format.labels import note_label
from .._format.layout import SETTINGS_FILE, Space, locate
from .._format.records import File
from .._format.retractions import Retractions
from .._format.stored import DataKind, data_kind, is_data
from .._text.encoding import encode_like, with_lf
from .._text.names import is_portable
from ..storage import Put, Step, View
from .access import SHARE
from .reading import Reading
from .store import Store


class Request(NamedTuple):
    """A labelled turn's request to forget or replace something."""

    #: Whether the person's own message asks for it. If not, it waits as a proposal.
    is_confirmed: bool
    #: The keys of the notes and sentences that it is about. A second request for them is dropped.
    keys: tuple[str, ...]
    #: The `line` of a citation of the turn's message, which is shown beside a note meanwhile.
    message: str | None


class Part:
    """What a change does to one space, beside editing its files. Each set holds stored lines."""

    def __init__(self) -> None:
        #: The labels to add, and those to take off.
        self.labelled: set[str] = set()
        self.unlabelled: set[str] = set()
        #: The retractions to add, and those to take out. An undo reverses these.
        self.retracted: set[str] = set()
        self.unretracted: set[str] = set()
        #: The same for lines that only follow from an earlier retraction, such as the one that
        #: hides a repeat. They are not journaled, since undoing that retraction ends them too.
        self.implied: set[str] = set()
        self.dropped: set[str] = set()
        #: The sources to add. They are kept even if the change has to wait.
        self.cited: set[str] = set()
        #: The hashes of the notes that an import brings here, by which a later import knows them.
        #: It is None in any other change. An empty set still gives the space a journal record, so
        #: that an undo finds the messages that the import writes afterwards.
        self.imported: set[str] | None = None
        #: Whether to look for hand edits in the whole space, even if the change edits no file here.
        self.scans = False


class Draft(Reading):
    def __init__(self, store: Store, view: View, audience: Audience | None, actor: Actor) -> None:
        super().__init__(store, view, audience, actor)
        #: Each changed file as it was and as it will be.
        self.edits: dict[str, tuple[File | None, File | None]] = {}
        #: When a file's new notes were written, if that was before this change, as in an import.
        self.written: dict[str, datetime] = {}
        #: The same for single notes, by their keys.
        self.dates: dict[str, datetime] = {}
        #: What is committed beside the files, but not journaled.
        self.steps: list[Step] = []
        #: All else that the change does, by space. A space that is looked up here gets locked.
        self.parts: defaultdict[Space, Part] = defaultdict(Part)
        #: False if the change itself settles what becomes of the sources of notes that it removes.
        self.follows_edits = True
        #: What the person asked, if a labelled turn forgets or replaces. See `policy.py`.
        self.request: Request | None = None
        #: The sentences that the change hides. They are shown if it must wait for a person.
        self.hidden_sentences: list[str] = []
        #: Whether the change names all labels itself, as an undo does, and none is inherited.
        self.exact_labels = False
        #: Whether to label all that the change adds, whoever makes it.
        self.from_outside = False
        self.by = actor.by
        self.turn = actor.turn
        self.undoes: str | None = None
        self.summary = ""
        self.overflowed = False

    def file(self, path: str) -> File | None:
        return self.edits[path][1] if path in self.edits else self.stored(path)

    def retractions(self, space: Space) -> Retractions:
        """Return the stored retractions. The commit adds those of hand edits by itself."""
        return self.stored_retractions(space)

    def write(self, path: str, text: str) -> None:
        """Set a file's text, keeping the encoding and the line ends that it was saved with."""
        self.require(path, SHARE)
        checked_text(text, f"The text of {self.shown(path)}", MAX_FILE_BYTES, may_be_blank=True)
        old = self.stored(path)
        if old and old.text == with_lf(text):
            self.edits.pop(path, None)
        else:
            self._set(path, encode_like(old.raw if old else None, text))

    def delete(self, path: str) -> None:
        self.restore(path, None)

    def restore(self, path: str, data: bytes | None) -> None:
        """Set a file's exact bytes, or delete the file if they are None."""
        self.require(path, SHARE)
        self._set(path, data)

    def _set(self, path: str, data: bytes | None) -> None:
        if data is not None and len(data) > MAX_FILE_BYTES:
            raise LimitError(f"{self.shown(path)} would be over the limit of 4 MiB. Split it.")
        old, new = self.stored(path), None if data is None else File.of(data, self.code_page)
        if data is not None and new is None:
            raise InvalidInputError(f"{self.shown(path)} would not be text. Only text is kept.")
        if old is None and new and not self.undoes:
            self._check_new_name(path)
        if path == SETTINGS_FILE:
            toml_layer(data)
        self.replace(path, old, new)

    def replace(self, path: str, old: File | None, new: File | None) -> None:
        """Record an edit with no checks. It is for the library's own files."""
        if (old and old.version) == (new and new.version):
            self.edits.pop(path, None)
        else:
            self.edits[path] = (old, new)

    def keep(self, space: Space, *steps: Step) -> None:
        """Commit the library's own data too, under this space's lock. It is not journaled."""
        for step in steps:
            # Data that is already there may be changed or deleted, but a new file needs a row.
            is_there = is_data(step.path) and isinstance(step, Put) and step.old is not None
            if not is_there and data_kind(step.path) is DataKind.UNKNOWN:
                raise ValueError(f"{step.path} is not in the table of the library's own data.")
        self.write_unjournaled(space, *steps)

    def write_unjournaled(self, space: Space, *steps: Step) -> None:
        """Commit steps on any file under this space's lock, with no record, check or undo.

        It is for what the journal must not hold: messages, and what an erasure takes out. The
        caller has checked access, and keeps the journal in step with the files.
        """
        self.lock(space)
        self.steps += steps

    def lock(self, space: Space) -> None:
        """Have the change hold this space's lock, whether or not it writes there."""
        self.parts.setdefault(space, Part())

    def label(self, space: Space, labels: Iterable[str]) -> None:
        self.parts[space].labelled.update(labels)

    def unlabel(self, space: Space, labels: Iterable[str]) -> None:
        self.parts[space].unlabelled.update(labels)

    def trust(self, path: str, keys: Iterable[str]) -> None:
        """Take the label off these notes, and let them inherit none in this change."""
        space, name = locate(path)
        keys = set(keys)
        self.unlabel(space, {note_label(name, key) for key in keys})
        self.unlabel(space, self.labels(space).of_keys(keys))

    @property
    def touched(self) -> set[Space]:
        """The spaces whose locks the commit needs."""
        return {locate(path)[0] for path in self.edits}.union(self.parts)

    @property
    def retracts(self) -> bool:
        """Whether the change hides or outdates any sentence, in any space."""
        return any(part.retracted for part in self.parts.values())

    def proposed(self, reason: str) -> mindfile.ProposedChange:
        """Return the change as hooks and the agent's policy see it."""
        from .changes import ProposedChange, ProposedFile

        files = tuple(
            ProposedFile(path, old.text if old else None, new.text if new else None)
            for path, (old, new) in self.edits.items()
        )
        return ProposedChange(
            files, self.by, reason, self.turn, self.from_outside or self.is_outside
        )

    def _check_new_name(self, path: str) -> None:
        space, name = locate(path)
        folder = space.root
        for depth, part in enumerate(parts := name.split("/"), 1):
            names, is_last = self.children(folder), depth == len(parts)
            folder = f"{folder}/{part}".lstrip("/")
            if is_last and part + "/" in names and self.view.list(folder):
                raise InvalidInputError(f"{self.shown(path)} is a folder. Name a file in it.")
            if not is_last and part in names:
                raise InvalidInputError(f"{self.shown(folder)} is a file. Choose another folder.")
            if part + "/" not in names and not is_portable(part):
                raise InvalidInputError(
                    f"Not every disk can hold a file named {part!r}. Choose a name without "
                    "< > : \" | ? *, that does not end in a dot or a space and is not a device's."
                )
