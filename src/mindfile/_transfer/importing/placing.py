"""Finding a name for a file that is kept whole. The same source always finds the same one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count
from typing import Literal, NamedTuple

from ..._core.draft import Draft
from ..._core.layout import Space, checked_path
from ..._errors import InvalidInputError, UnreadableError
from ..._text.encoding import readable
from ..._text.names import folded, is_portable, slug
from ..._text.secrets import mask_secrets
from .earlier import EarlierImports
from .outline import entries_in, keys_in
from .relinking import without_targets
from .source import Unusable

_OVERFLOW = re.compile(r"memory/overflow(?:-\d+)?\.md", re.IGNORECASE)
_ODD = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\\]")
_LONGEST_NAME_BYTES = 230  # leaves room for a suffix


class Place(NamedTuple):
    path: str
    #: Whether the name is free, holds this text, or holds an import of an older version of it.
    holds: Literal["nothing", "the same", "an older version"]


class Placer:
    def __init__(self, draft: Draft, space: Space, earlier: EarlierImports) -> None:
        self._draft, self._space, self._earlier = draft, space, earlier
        self._taken: set[str] = set()
        self._folders: dict[str, str] = {}

    def place(self, name: str, text: str) -> Place:
        """`name` is the wanted path under `memory/`."""
        places = (self._try(path, text) for path in self._candidates(name))
        found = next(filter(None, places))
        self._taken.add(folded(found.path))
        return found

    def _try(self, path: str, text: str) -> Place | None:
        draft = self._draft
        folder, _, name = path.rpartition("/")
        is_reserved = _OVERFLOW.fullmatch(self._space.name(path)) or draft.kind(path) not in (
            "topic",
            "log",
        )
        is_folder = f"{name}/" in draft.children(folder) or folded(path) in self._folders
        if is_reserved or is_folder or folded(path) in self._taken:
            return None
        try:
            file = draft.file(path)
        except UnreadableError:
            return None
        if file is None and path not in self._earlier.paths:
            return Place(path, "nothing")
        if file and file.text == text:
            return Place(path, "the same")
        plain = without_targets(text)
        if file and without_targets(file.text) == plain:
            return Place(path, "the same")
        past = [without_targets(version) for version in self._earlier.texts(path)]
        if plain in past:
            return Place(path, "the same")
        if past:
            ours = {entry.key for entry in entries_in(plain) if not entry.is_frontmatter}
            theirs = [entry for entry in entries_in(past[-1]) if not entry.is_frontmatter]
            if 2 * len(ours & keys_in(past)) >= min(len(ours), len(theirs)) > 0:
                return Place(path, "an older version")
        return None if file else Place(path, "nothing")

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
            return not is_file and self._draft.kind(f"{path}/a.md") == "topic"

        paths = (self._draft.actual(f"{parent}/{name}{suffix}") for suffix in _suffixes())
        path = next(filter(is_usable, paths))
        return self._folders.setdefault(folded(path), path)


def _suffixes() -> Iterator[str]:
    yield from ("", "-imported")
    yield from (f"-imported-{number}" for number in count(2))


def _portable(name: str, extension: str) -> str:
    is_fine = is_portable(name + extension) and not _ODD.search(name)
    return name if is_fine and len(name.encode()) <= _LONGEST_NAME_BYTES else slug(name)
