"""What a remote has for this folder: its files and its labels.

In the repository labels only grow, so no remote can make a note trusted. Among them stand `hidden`
lines, one for each forgotten sentence of a log or a digest, so that it is hidden on every machine.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from .._core.draft import Draft
from .._format.identity import new_id
from .._format.labels import Edit, Labels, inherited, note_label
from .._format.layout import Space, digest, locate, space_of
from .._format.records import File
from .._format.retractions import forgotten_line, sentence_line
from .._text.blocks import parse

_LABEL = re.compile(r"(?:note [0-9a-f]{16}|name|hidden(?: [0-9a-f]{16}){2}) [0-9a-f]{16}")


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


def decode_labels(data: bytes | None) -> set[str]:
    """The labels of notes and names. Those of conversations stay where the conversations do."""
    lines = map(str.strip, (data or b"").decode("ascii", "ignore").split("\n"))
    return set(filter(_LABEL.fullmatch, lines))


def encode_labels(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in sorted(lines)).encode()


def labels_of_files(lines: Iterable[str], names: Collection[str]) -> set[str]:
    """The labels that belong to these files of a space."""
    wanted = set(map(digest, names))
    return {line for line in lines if line[-16:] in wanted and _LABEL.fullmatch(line)}


def names_by_space(paths: Iterable[str]) -> Mapping[Space, set[str]]:
    names: dict[Space, set[str]] = {}
    for path in paths:
        if space := space_of(path):
            names.setdefault(space, set()).add(space.name(path))
    return names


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
    edits = [Edit(_text(it.base), _text(it.theirs), keys[path]) for path, it in typed.items()]
    for path, found in zip(typed, inherited(edits, known, outside=False), strict=True):
        keys[path] |= found
    for path, (space, name) in places.items():
        ours, merged = map(_text, draft.edits[path])
        if path not in offer.files:  # the copy of a file that clashed
            keys[path] |= _keys(merged) & known
        elif keys[path]:
            keys[path] |= _blended(ours, _text(offer.files[path].theirs), merged, keys[path])
        if new := {note_label(name, key) for key in keys[path]} - draft.labels(space).lines:
            draft.label(space, new)


def _blended(ours: str, theirs: str, merged: str, labelled: Collection[str]) -> set[str]:
    """The notes that the merge itself made, out of a labelled one."""
    made = _keys(merged) - _keys(ours) - _keys(theirs)
    edits = [Edit(text, merged, labelled) for text in (ours, theirs) if made]
    return {key for edit in edits for key in inherited([edit], (), outside=False)[0] & made}


def _text(file: File | None) -> str:
    return file.text if file else ""


def _keys(text: str) -> set[str]:
    return {block.key for block in parse(text)}
