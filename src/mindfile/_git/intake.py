"""Putting a remote's files into a draft. Nothing here runs git, and nothing in them is trusted."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import attrs

from .._core.draft import Draft
from .._errors import InvalidInputError, NotAllowedError, UnreadableError
from .._format.identity import new_id
from .._format.labels import Edit, Labels, inherited, note_label
from .._format.layout import Space, is_markdown, locate
from .._format.records import File
from .._format.retractions import forgotten_line, sentence_line
from .._text import diffs
from .._text.blocks import parse
from .._text.conflict_markers import has_markers, without_markers
from .._text.editing import remove_blocks
from .._text.encoding import encode_like
from .._text.merge import merge_notes
from .._text.names import folded
from .tracked_paths import encode_labels


class Incoming(NamedTuple):
    """A file as both sides last shared it, and as the remote has it."""

    base: File | None
    theirs: File | None
    #: Why the remote's file cannot be a note, if it cannot.
    problem: str | None = None


class Offer(NamedTuple):
    files: Mapping[str, Incoming]
    #: The labels that this machine has not seen before. One that was trusted here stays off.
    new_labels: Mapping[Space, set[str]]
    #: Paths that a person committed with plain git, and paths that either side purged.
    by_hand: Collection[str]
    purged: Collection[str]


def label_arrivals(draft: Draft, offer: Offer) -> None:
    """Labels come with their notes. Only text that no mindfile has seen has to inherit them."""
    draft.exact_labels = True
    for space, lines in offer.new_labels.items():
        hidden = {line for line in lines if line.startswith("hidden ")}
        if unknown := lines - hidden - draft.labels(space).lines:
            draft.label(space, unknown)
        if hidden := hidden - draft.retractions(space).hidden_in_files:
            id_, rows = new_id(), (line.split(" ") for line in hidden)
            sentences = (sentence_line(id_, (place, key), file) for _, place, key, file in rows)
            draft.retracted[space] |= {forgotten_line(id_), *sentences}
    places = {path: locate(path) for path in draft.edits}
    labels = {
        space: Labels(
            space, encode_labels(draft.labels(space).lines | offer.new_labels.get(space, set()))
        )
        for space in dict(places.values())
    }
    known = frozenset[str]().union(*(one.keys for one in labels.values()))
    if not known:
        return
    keys = {
        path: draft.outside_keys(path) | labels[space].keys_in(name)
        for path, (space, name) in places.items()
    }
    typed = {path: offer.files[path] for path in offer.files.keys() & places & {*offer.by_hand}}
    edits = [
        Edit(_text_or_empty(it.base), _text_or_empty(it.theirs), keys[path])
        for path, it in typed.items()
    ]
    for path, found in zip(typed, inherited(edits, known, outside=False), strict=True):
        keys[path] |= found
    for path, (space, name) in places.items():
        ours, merged = map(_text_or_empty, draft.edits[path])
        if path not in offer.files:  # the copy of a file that clashed
            keys[path] |= _keys(merged) & known
        elif keys[path]:
            keys[path] |= _blended(
                ours, _text_or_empty(offer.files[path].theirs), merged, keys[path]
            )
        if new := {note_label(name, key) for key in keys[path]} - draft.labels(space).lines:
            draft.label(space, new)


def _blended(ours: str, theirs: str, merged: str, labelled: Collection[str]) -> set[str]:
    """The notes that the merge itself made, out of a labelled one."""
    made = _keys(merged) - _keys(ours) - _keys(theirs)
    edits = [Edit(text, merged, labelled) for text in (ours, theirs) if made]
    return {key for edit in edits for key in inherited([edit], (), outside=False)[0] & made}


def _text_or_empty(file: File | None) -> str:
    return file.text if file else ""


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
    def __init__(self, draft: Draft, offer: Offer) -> None:
        self.draft, self._offer = draft, offer
        #: Each settled path, with the file that was here before.
        self.settled: dict[str, File | None] = {}
        self.refused: dict[str, str] = {}
        self.clashes: list[Clash] = []
        self._names: dict[str, dict[str, str]] = {}
        for path, incoming in offer.files.items():
            reported = len(self.clashes)
            try:
                self._take(path, incoming)
            except (InvalidInputError, NotAllowedError, UnreadableError) as error:
                self.refused[path] = incoming.problem or str(error)
                del self.clashes[reported:]
        #: What was meant to change, before any hook had its say.
        self.planned = set(draft.edits)
        label_arrivals(draft, offer)

    def _take(self, path: str, incoming: Incoming) -> None:
        base, theirs, problem = incoming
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
        """One side deleted the file, and the other edited it."""
        text = kept.text
        if path in self._offer.purged and is_markdown(path):
            purged = {block.key for block in parse(_text(base) or "")}
            text = remove_blocks(text, [block for block in parse(text) if block.key in purged])
        self.draft.restore(path, encode_like(kept.raw, text) if text.strip() else None)
        if text.strip():
            summary = "One machine deleted the file, and the other edited it. The edits were kept."
            self._report(path, text if is_ours else None, None if is_ours else text, summary)

    def _unmarked(self, path: str, base: File | None, theirs: File) -> File | None:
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
