"""Where each imported file goes, given earlier imports, and how its links follow it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Literal, NamedTuple

from .._backup.paths import folders_of
from .._core.draft import Draft
from .._errors import InvalidInputError, UnreadableError
from .._format.layout import Space, checked_path, is_markdown, is_overflow, kind_of_folder, stem_of
from .._format.records import Record
from .._text.encoding import readable
from .._text.links import Link, joined, retargeted
from .._text.merge import held_keys, outline
from .._text.names import folded, is_portable, slug
from .._text.secrets import mask_secrets
from .source import Unusable

REASON = "import from "
_ODD = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\\]")
_LONGEST_NAME_BYTES = 230  # leaves room for a suffix


class EarlierImports:
    """The files that earlier imports wrote in a space, as far as the journal still has them."""

    def __init__(self, draft: Draft, space: Space, *, ignored: bool) -> None:
        self._draft = draft
        self._versions: dict[str, list[str]] = {}
        for record in () if ignored else standing_imports(draft, space):
            for file in record.files:
                if file.after:
                    self._versions.setdefault(space.path(file.name), []).append(file.after)
        self.paths = self._versions.keys()

    def texts(self, path: str) -> list[str]:
        """The file as each import left it, newest first."""
        files = (self._draft.earlier(path, version) for version in self._versions.get(path, ()))
        return [file.text for file in files if file]


def standing_imports(draft: Draft, space: Space) -> Iterator[Record]:
    """The imports into a space that have not been undone, newest first."""
    undone = set()
    for record in draft.history(space).newest_first(_may_matter):
        if record.id in undone:
            continue
        if record.undoes:
            undone.add(record.undoes)
        elif record.reason.startswith(REASON) and record.by == "host":
            yield record


def _may_matter(data: bytes) -> bool:
    return b'"undoes":' in data or b'"reason":"' + REASON.encode() in data


def without_targets(text: str) -> str:
    """Blank out the targets of links, so that a file compares equal wherever it was put."""
    return retargeted(text, lambda link: "x")


class Moves:
    """Where the files of a source went in one space."""

    def __init__(self, places: Mapping[str, str], elsewhere: Mapping[str, str]) -> None:
        """`elsewhere` has the files that went to another space, where no `[[link]]` reaches."""
        every = {**elsewhere, **places}
        self._places = {folded(source): path for source, path in every.items()} | every
        by_stem: dict[str, set[str]] = {}
        for source, path in places.items():
            by_stem.setdefault(folded(stem_of(source)), set()).add(stem_of(path))
        self._stems = {old: min(new) for old, new in by_stem.items() if old not in map(folded, new)}

    def applied(self, text: str, source: str, path: str) -> str:
        """Return the text of the file `source`, with its links changed to work from `path`."""
        return retargeted(text, lambda link: self._target(link, source, path))

    def _target(self, link: Link, source: str, path: str) -> str | None:
        if link.kind == "wiki":
            folder, slash, name = link.target.rpartition("/")
            stem = stem_of(name) if is_markdown(name) else name
            new = self._stems.get(folded(stem))
            return new and folder + slash + new + name[len(stem) :]
        # An agent often writes a path from the top of its workspace, and not from the file.
        starts = (source, *(f"{folder}/" for folder in ("", *folders_of(source))))
        olds = (joined(start.lstrip("/"), link.target) or "" for start in starts)
        forms = (form for old in olds for form in (old, folded(old), folded(old) + ".md"))
        known = map(self._places.get, forms)
        place = next(filter(None, known), None)
        if place is None or joined(path, link.target) in (place, place.removesuffix(".md")):
            return None
        return posixpath.relpath("/" + place, "/" + posixpath.dirname(path))


class Placement(NamedTuple):
    path: str
    #: Whether the name is free, holds this text, or holds an import of an older version of it.
    holds: Literal["nothing", "the same", "an older version"]


class Placer:
    """Finds a name for each imported file. If `acme.md` is taken, it tries `acme-imported.md`."""

    def __init__(self, draft: Draft, space: Space, earlier: EarlierImports) -> None:
        self._draft, self._space, self._earlier = draft, space, earlier
        self._taken: set[str] = set()
        self._folders: dict[str, str] = {}

    def place(self, name: str, text: str, outdated: str = "") -> Placement:
        """`name` is a path under `memory/`. A file with the text `outdated` is replaced."""
        places = (self._try(path, text, outdated) for path in self._candidates(name))
        found = next(filter(None, places))
        self._taken.add(folded(found.path))
        return found

    def _try(self, path: str, text: str, outdated: str) -> Placement | None:
        draft = self._draft
        folder, _, name = path.rpartition("/")
        is_for_notes = draft.kind(path) in ("topic", "log")
        is_reserved = is_overflow(self._space.name(path)) or not is_for_notes
        is_folder = f"{name}/" in draft.children(folder) or folded(path) in self._folders
        if is_reserved or is_folder or folded(path) in self._taken:
            return None
        try:
            file = draft.file(path)
        except UnreadableError:
            return None
        if file is None and path not in self._earlier.paths:
            return Placement(path, "nothing")
        if file and file.text == text:
            return Placement(path, "the same")
        plain = without_targets(text)
        if file and without_targets(file.text) == plain:
            return Placement(path, "the same")
        if file and outdated and without_targets(file.text) == without_targets(outdated):
            return Placement(path, "nothing")
        past = [without_targets(version) for version in self._earlier.texts(path)]
        if plain in past:
            return Placement(path, "the same")
        if past:  # it counts as the same file if half of the notes are the same
            ours = {key for key, _ in outline(plain)}
            if 2 * len(ours & held_keys(past)) >= min(len(ours), len(outline(past[-1]))) > 0:
                return Placement(path, "an older version")
        return None if file else Placement(path, "nothing")

    def _candidates(self, name: str) -> Iterator[str]:
        *folders, file = mask_secrets(readable(name)).split("/")
        stem, _, extension = file.rpartition(".")
        folder = self._draft.actual(self._space.path("memory"))
        for inner in folders:
            folder = self._folder(folder, _portable(inner, ""))
        for suffix in _suffixes():
            try:
                path = checked_path(f"{folder}/{_portable(stem, '.md')}{suffix}.{extension}")
            except InvalidInputError:
                raise Unusable("its path is too long or too deep") from None
            yield self._draft.actual(path)

    def _folder(self, parent: str, name: str) -> str:
        def is_usable(path: str) -> bool:
            is_file = folded(path) in self._taken or self._draft.view.stat(path)
            return not is_file and kind_of_folder(self._space, self._space.name(path)) == "topic"

        paths = (self._draft.actual(f"{parent}/{name}{suffix}") for suffix in _suffixes())
        path = next(filter(is_usable, paths))
        return self._folders.setdefault(folded(path), path)


def _suffixes() -> Iterator[str]:
    yield from ("", "-imported")
    yield from (f"-imported-{number}" for number in count(2))


def _portable(name: str, extension: str) -> str:
    is_fine = is_portable(name + extension) and not _ODD.search(name)
    return name if is_fine and len(name.encode()) <= _LONGEST_NAME_BYTES else slug(name)
