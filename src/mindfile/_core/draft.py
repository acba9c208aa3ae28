"""A change being put together. Nothing here writes: `Scope.change` commits the result."""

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


class Draft(Reading):
    def __init__(self, store: Store, view: View, audience: Audience | None, actor: Actor) -> None:
        super().__init__(store, view, audience, actor)
        #: Each changed file as it was and as it will be.
        self.edits: dict[str, tuple[File | None, File | None]] = {}
        #: For files whose new notes are older than the change, when those were written.
        self.written: dict[str, datetime] = {}
        #: The same for single notes, by their keys.
        self.dates: dict[str, datetime] = {}
        self.steps: list[Step] = []
        self.needs: set[Space] = set()
        self.labelled: dict[Space, set[str]] = {}
        self.unlabelled: dict[Space, set[str]] = {}
        #: Lines to add to each space's retractions, and to take out. An undo reverses these.
        self.retracted: defaultdict[Space, set[str]] = defaultdict(set)
        self.unretracted: defaultdict[Space, set[str]] = defaultdict(set)
        #: The same for what follows from an earlier retraction, and is undone with that one.
        self.echoes: defaultdict[Space, set[str]] = defaultdict(set)
        self.lapsed: defaultdict[Space, set[str]] = defaultdict(set)
        #: Lines to add to each space's sources. They are kept even if the change has to wait.
        self.cited: defaultdict[Space, set[str]] = defaultdict(set)
        #: False if the change itself settles what becomes of the sources of notes that it removes.
        self.follows_edits = True
        #: For a labelled turn that forgets or replaces: what the person asked. See `policy.py`.
        self.request: Request | None = None
        #: The words of what it retracts, to show if it must wait for a person.
        self.hidden_sentences: list[str] = []
        #: Spaces to search for hand edits whether or not the change touches them.
        self.noticing: set[Space] = set()
        #: Spaces to which an import is about to bring messages. Each gets a record of the change.
        self.importing: set[Space] = set()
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
        """Return those that are stored. A commit adds those of the hand edits that it notices."""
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
        """Set a file's very bytes, or delete it."""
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
        """The bare edit, for the library's own files. The caller has checked access."""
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
        self.needs.add(space)
        self.steps += steps

    def label(self, space: Space, labels: Iterable[str]) -> None:
        self.labelled.setdefault(space, set()).update(labels)

    def unlabel(self, space: Space, labels: Iterable[str]) -> None:
        self.unlabelled.setdefault(space, set()).update(labels)

    def trust(self, path: str, keys: Iterable[str]) -> None:
        """Take the label off these notes, and let them inherit none in this change."""
        space, name = locate(path)
        keys = set(keys)
        self.unlabel(space, {note_label(name, key) for key in keys})
        self.unlabel(space, self.labels(space).of_keys(keys))

    @property
    def touched(self) -> set[Space]:
        """The spaces whose locks the commit needs."""
        edited = {locate(path)[0] for path in self.edits} | self.importing
        retracting = (self.retracted, self.unretracted, self.echoes, self.lapsed, self.cited)
        return edited.union(self.needs, self.labelled, self.unlabelled, self.noticing, *retracting)

    def proposed(self, reason: str) -> mindfile.ProposedChange:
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
