"""Which paths git carries, and the form in which it carries labels.

The path alone decides whether a file travels, and it does so the same way in both directions.

Of the library's own data only labels travel, in one file for each space. In the repository that
file only grows, so no remote can make a note trusted. It also has a `hidden` line for each
forgotten sentence of a log or a digest, so that the sentence is hidden on every machine.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping

from .._format.layout import (
    ROOT,
    SETTINGS_FILE,
    Space,
    digest,
    is_hidden,
    is_markdown,
    is_plain_path,
    kind_of_folder,
    space_of,
)
from .._format.stored import LIBRARY, data_kind, owner_of
from .._text.names import folded

#: What goes in only if asked, with the patterns that keep it from `git add` otherwise.
OPTIONAL = {
    "digests": ("/agents/*/digests/", "/channels/*/digests/", "/people/*/agents/*/digests/"),
    "channels": ("/channels/",),
    "people": ("/people/",),
}
#: What never goes in, as patterns for git.
NEVER = (
    f"/{LIBRARY}/",
    f"/{SETTINGS_FILE}",
    "/agents/*/conversations/",
    "/channels/*/conversations/",
    "/people/*/agents/*/conversations/",
)

#: The paths that `NEVER` matches.
_PRIVATE = re.compile(
    "|".join(re.escape(one.strip("/")).replace(r"\*", "[^/]+") + r"(?:/|\Z)" for one in NEVER)
)
# What git refuses to check out, on one system or another.
_UNSAFE = re.compile(
    r"(?:\A|[/\\])(?:\.\.?|(?:\.git|git~1)[. ]*(?::[^/]*)?)(?:[/\\]|\Z)|//|\A/|/\Z"
)
_NEEDS = {"channel": "channels", "person": "people", "private": "people"}


def labelled_space(path: str) -> Space | None:
    """Return the space whose labels are at this path, or None for any other path."""
    if not data_kind(path).git:
        return None
    space = owner_of(path)
    return space if space == ROOT or is_plain_path(space.root) else None


def is_barred(path: str) -> bool:
    """Return whether the path is private or unsafe, so that no commit made here may hold it."""
    name = folded(path)
    return bool(_UNSAFE.search(name) or (_PRIVATE.match(name) and not labelled_space(path)))


class TrackedPaths:
    """The paths that this machine commits and takes, given what it includes of `OPTIONAL`."""

    def __init__(self, include: Collection[str]) -> None:
        self._include = include

    def has_space(self, space: Space) -> bool:
        return space.kind not in _NEEDS or _NEEDS[space.kind] in self._include

    def has(self, path: str) -> bool:
        return self.why_not(path) is None

    def why_not(self, path: str) -> str | None:
        """Return why the path does not travel, as a sentence, or None if it does."""
        if _PRIVATE.match(folded(path)):
            return "Settings, conversations and the library's own data never travel."
        space = space_of(path) if is_plain_path(path) and not is_hidden(path) else None
        if space is None or (space.kind == "root" and not is_markdown(path)):
            return "It is not a path that notes are kept at."
        if not self.has_space(space):
            return f"This machine does not include {_NEEDS[space.kind]}."
        folder = space.name(path).rpartition("/")[0]
        if kind_of_folder(space, folder) == "digest" and "digests" not in self._include:
            return "This machine does not include digests."
        return None

    def withholds(self, path: str) -> bool:
        """Return whether git may hold the path, although it is not to follow the folder's file.

        That is so for what would be tracked if more were included, and for a file of labels, of
        whose lines git gets only some.
        """
        is_optional = not self.has(path) and TrackedPaths(OPTIONAL).has(path)
        return is_optional or labelled_space(path) is not None

    def ignored(self) -> list[str]:
        """Return the patterns that keep everything else from a person's `git add`."""
        left = [patterns for name, patterns in OPTIONAL.items() if name not in self._include]
        return [*NEVER, *(pattern for patterns in left for pattern in patterns)]


_LABEL = re.compile(r"(?:note [0-9a-f]{16}|name|hidden(?: [0-9a-f]{16}){2}) [0-9a-f]{16}")


def decode_labels(data: bytes | None) -> set[str]:
    """Return the lines of a labels file that travel. Those of conversations never do."""
    lines = map(str.strip, (data or b"").decode("ascii", "ignore").split("\n"))
    return set(filter(_LABEL.fullmatch, lines))


def encode_labels(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in sorted(lines)).encode()


def labels_of_files(lines: Iterable[str], names: Collection[str]) -> set[str]:
    """Return the labels that belong to these files of a space. Each ends in its file's hash."""
    wanted = set(map(digest, names))
    return {line for line in lines if line[-16:] in wanted and _LABEL.fullmatch(line)}


def names_by_space(paths: Iterable[str]) -> Mapping[Space, set[str]]:
    """Group paths by their space, each as its name within that space."""
    names: dict[Space, set[str]] = {}
    for path in paths:
        if space := space_of(path):
            names.setdefault(space, set()).add(space.name(path))
    return names
