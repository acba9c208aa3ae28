"""Listing every file that is kept for a space, so that a purge or an export misses none.

An ordinary listing leaves out hidden files, transcripts and the library's own data under
`.mindfile/`. The functions here include all of those. They also find a space whose folder was
deleted by hand, as long as any of its data is left.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import attrs

from .._core.access import SHARE
from .._core.history import is_transcript
from .._core.reading import Reading
from .._errors import UnreadableError
from .._format.layout import CONVERSATIONS, ROOT, FileKind, Space, space_of_folder
from .._format.stored import CLEARED, LIBRARY, is_data, owner_of
from .._format.transcripts import Message, messages_in
from .._memory.undo import journal_spaces
from .._text.encoding import readable
from ..storage import Stat, View

_MAX_HIDDEN_DEPTH = 8


@attrs.define
class Holdings:
    """What one space holds, by layout path. `files` are the user's, `data` is the library's."""

    files: dict[str, Stat] = attrs.Factory(dict)
    data: dict[str, Stat] = attrs.Factory(dict)
    folders: list[str] = attrs.Factory(list)
    repositories: list[str] = attrs.Factory(list)


def rewound_messages(reading: Reading, space: Space) -> Iterator[tuple[str, Message]]:
    """Yield the messages that rewinds have left in the journal, each with its transcript's name."""
    for record in reading.history(space).newest_first(lambda data: CONVERSATIONS.encode() in data):
        for file in (one for one in record.files if is_transcript(space, one.name)):
            lines = [line[1:] for hunk in file.hunks for line in hunk.lines]
            data = readable("\n".join([*lines, file.text or ""])).encode()
            yield from ((file.name, message) for _, _, message in messages_in(data))


def writes_all(reading: Reading, space: Space) -> bool:
    """Return whether the caller may write the whole space, and so purge its records too."""
    kind: FileKind = "wiki" if space.kind == "wiki" else "file"
    return reading.access.reads_all(space) and reading.access.right_to(space, kind) >= SHARE


def within_reach(reading: Reading) -> dict[Space, Holdings]:
    """Return the holdings of each space in which the caller may write something."""
    if reading.audience is None:
        return everything(reading.view)
    return of_spaces(reading.view, journal_spaces(reading))


def everything(view: View) -> dict[Space, Holdings]:
    """Return the holdings of every space in the workspace."""
    found = {ROOT: Holdings()}
    _walk(view, "", found)
    _walk(view, LIBRARY, found, CLEARED)
    return found


def of_spaces(view: View, spaces: Iterable[Space]) -> dict[Space, Holdings]:
    """Return the holdings of these spaces, without listing the others."""
    found = {space: Holdings() for space in spaces}
    wanted, inside = list(found), areas(view)
    for space in wanted:
        if space == ROOT:
            stats = {name: view.stat(name) for name in view.children("") if name[-1] != "/"}
            found[ROOT].files |= {name: stat for name, stat in stats.items() if stat}
        else:
            _walk(view, space.root, found)
        for area in inside:
            _walk(view, space.data(area=area), found)
    return {space: found[space] for space in wanted}


def areas(view: View) -> list[str]:
    """Return the folders under `.mindfile/` that have a part for each space."""
    names = (name[:-1] for name in view.children(LIBRARY) if name[-1] == "/")
    return [name for name in names if name not in CLEARED]


def _walk(view: View, top: str, found: dict[Space, Holdings], skip: tuple[str, ...] = ()) -> None:
    """Add all that is under a folder to the holdings of its space. `skip` names top folders."""

    def holdings_in(folder: str) -> Holdings:
        inner = "/".join(folder.split("/")[2:]) if is_data(folder) else folder
        return found.setdefault(space_of_folder(inner) or ROOT, Holdings())

    def add(path: str, stat: Stat) -> None:
        held = found.setdefault(owner_of(path), Holdings())
        if path.rpartition("/")[2] == ".git":  # A worktree or a submodule has such a file.
            held.repositories.append(path)
        elif is_data(path):
            held.data[path] = stat
        else:
            held.files[path] = stat

    todo = [(top, 0)]
    for folder, depth in todo:
        base = folder + "/" if folder else ""
        try:
            # A listing enters no hidden folder, so each of those gets its own.
            if folder == top or folder.rpartition("/")[2].startswith("."):
                for name, stat in view.list(folder, skip if folder == top else ()).items():
                    add(base + name, stat)
            inner = [name[:-1] for name in view.children(folder) if name[-1] == "/"]
        except UnreadableError as error:
            holdings_in(folder).files[folder] = Stat(0, 0, None, str(error))
            continue
        for name in inner:
            if name == ".git":
                holdings_in(folder).repositories.append(base + name)
            elif base + name != LIBRARY and not (folder == top and name in skip):
                holdings_in(base + name).folders.append(base + name)
                if depth < _MAX_HIDDEN_DEPTH:
                    todo.append((base + name, depth + 1))


def spaces_under(view: View, folder: str) -> list[Space]:
    """Return the spaces directly in a folder, even if only the library's data is left of one."""
    parents = [folder, *(f"{LIBRARY}/{area}/{folder}" for area in areas(view))]
    names = {name for parent in parents for name in view.children(parent) if name[-1] == "/"}
    return list(filter(None, (space_of_folder(f"{folder}/{name[:-1]}") for name in sorted(names))))
