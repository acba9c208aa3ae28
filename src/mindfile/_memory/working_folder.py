"""`memory.pull` and `memory.push`, for agents that work on plain files in a folder of their own.

A pull copies the memory into the folder, and keeps each file's text and version in a manifest
there. A push compares the folder with that manifest and saves each edited file. If someone else
has saved the file meanwhile, only the agent's new notes are added to it, so nobody's edit is lost.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import attrs

from .._core.access import SHARE
from .._core.changes import Change
from .._core.draft import Draft
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import (
    ConflictError,
    InvalidInputError,
    MindfileError,
    NotFoundError,
    Refused,
    StorageError,
    UnreadableError,
)
from .._files.documents import UNSAVED, read_folder, read_local
from .._format.checks import DAMAGE
from .._format.layout import OWN_RULES, RULES, SOUL, checked_path, digest, home_of, is_hidden
from .._format.records import to_json
from .._text.insert import insert_notes
from .._text.merge import additions, merge_strictly
from ..storage._protocol import folder_of

_MANIFEST = ".mindfile-pull.json"


class Pulled(NamedTuple):
    """A file as the folder had it after the last pull or push."""

    #: The workspace's version that `text` stands for. It is None if the last push was merged with
    #: other edits or only proposed, so that no version has this text.
    version: str | None
    text: str


def _load_manifest(folder: Path) -> tuple[str | None, dict[str, Pulled]]:
    """Return the audience for which the folder was pulled, or None, and the files that it got."""
    try:
        stored = json.loads((folder / _MANIFEST).read_bytes())
        files = {}
        for name, (version, text) in stored["files"].items():
            if not isinstance(text, str):
                raise TypeError(name)
            files[checked_path(name)] = Pulled(str(version) if version else None, text)
        return str(stored["audience"]), files
    except (FileNotFoundError, NotADirectoryError):
        return None, {}
    except (OSError, MindfileError, *DAMAGE):
        problem = f"{folder / _MANIFEST} is damaged. Delete it and pull again."
        raise UnreadableError(problem) from None


def _save_manifest(folder: Path, scope: Scope, files: dict[str, Pulled]) -> None:
    _write_local(folder, _MANIFEST, to_json({"audience": _audience_hash(scope), "files": files}))


def _local_path(folder: Path, name: str) -> Path:
    """Return a path in the folder. The agent controls that, so a link in it is refused."""
    if Path(os.path.realpath(folder / name)) != Path(os.path.realpath(folder), name):
        raise UnreadableError(f"{folder / name} is a link, or under one. Remove the link.")
    return folder / name


def _local_text(folder: Path, name: str) -> str | None:
    return read_local(folder / name).text if _local_path(folder, name).exists() else None


def _write_local(folder: Path, name: str, data: bytes | None) -> None:
    """Replace a file in the folder in one step, or delete it if `data` is None."""
    path = _local_path(folder, name)
    staged = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        if data is None:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        staged.write_bytes(data)
        staged.replace(path)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from error


def _audience_hash(scope: Scope) -> str:
    return digest(repr((scope.own and scope.own.root, scope.audience and scope.audience.agent)))


def pull(scope: Scope, folder: Path, instructions: str, *, force: bool) -> list[str]:
    """Write the memory into the folder, and return the names of the files."""
    home = folder_of(scope.store.backend)
    if home and folder.resolve().is_relative_to(home):
        raise InvalidInputError(f"{folder} is inside the workspace. Pull into another folder.")
    files = scope.read(lambda reading: _gather(reading, instructions))
    _, known = _load_manifest(folder)
    for name in () if force else {**known, **files}:
        text = _local_text(folder, name)
        if text not in [None, *(side[name].text for side in (known, files) if name in side)]:
            raise ConflictError(
                f"{folder / name} has text that a pull would overwrite. Push first, or force it.",
                name,
            )
    for name in known.keys() - files.keys():
        _write_local(folder, name, None)
    for name, pulled in files.items():
        _write_local(folder, name, pulled.text.encode())
    _save_manifest(folder, scope, files)
    return list(files)


def _gather(reading: Reading, instructions: str) -> dict[str, Pulled]:
    """Return the soul, the rules, the briefing, topics and logs, by their local names."""
    reading.refuse_agents("pull")
    own = reading.own
    paths = {SOUL: reading.resolve(SOUL), RULES: reading.actual(RULES)}
    paths[OWN_RULES] = reading.resolve(_as_named(reading, OWN_RULES))
    paths[own.name(reading.briefing(own))] = reading.briefing(own)
    files = {name: _pulled(reading, path) for name, path in paths.items()}
    if files[SOUL].version == UNSAVED:
        files[SOUL] = Pulled(UNSAVED, instructions)
    for name in (RULES, OWN_RULES):
        if files[name].version == UNSAVED:
            del files[name]
    for name in sorted(reading.listing(own)):
        path = own.path(name)
        is_wanted = reading.kind(path) in ("topic", "log") and not is_hidden(name)
        if is_wanted and not reading.is_outside_name(path):
            with suppress(UnreadableError):  # It is not in the result, and a push leaves it alone.
                files[name], paths[name] = _pulled(reading, path), path
    reading.audit("read", *paths.values())
    return files


def _as_named(reading: Reading, name: str) -> str:
    """Return the audience's path for a name in the folder. The rules are in other spaces."""
    assert reading.audience and reading.audience.agent
    if name == OWN_RULES:
        return "@/" + home_of(reading.audience.agent).path(name)
    return f"@/{name}" if name == RULES else name


def _pulled(reading: Reading, path: str) -> Pulled:
    """Return a file without its notes from outside, since the agent relies on what it pulls."""
    file = reading.file(path)
    return Pulled(file.version if file else UNSAVED, reading.disclose.trusted_text(path))


@attrs.frozen(kw_only=True)
class Pushed:
    """What `memory.push` did."""

    #: What `journal.undo` takes to undo all of it.
    id: str
    #: One for each edited file, applied or proposed.
    changes: tuple[Change, ...]
    #: The files that someone had saved meanwhile, to which only the new notes were added.
    appended: tuple[str, ...]
    #: The files that were not saved, with the reason.
    refused: dict[str, str]


def push(scope: Scope, folder: Path) -> Pushed:
    """Save each edited file as a change of its own. `scope` acts as the agent, in a turn."""
    assert scope.actor.turn
    scope.store.check_writable()
    audience, known = _load_manifest(folder)
    if audience is None:
        raise NotFoundError(f"Nothing was pulled into {folder}. Pull first.")
    if audience != _audience_hash(scope):
        raise InvalidInputError(
            f"{folder} was pulled for another agent or audience. Push it there."
        )
    has_topics = (folder / "memory").is_dir() and not (folder / "memory").is_symlink()
    found, skipped = read_folder(folder / "memory", ".md") if has_topics else ({}, {})
    refused = {f"memory/{name}": why for name, why in skipped.items()}
    changes, appended = [], set[str]()
    for name in dict.fromkeys([*known, *(f"memory/{name}" for name in found)]):
        base = known.get(name, Pulled(UNSAVED, ""))
        try:
            text = _local_text(folder, name)
            if text == base.text or (text is None and not name.startswith("memory/")):
                continue
            change = scope.change("push", partial(_save, name, base, text, appended))
        except (Refused, InvalidInputError, UnreadableError) as error:
            refused[name] = str(error)
            continue
        if change.status != "unchanged":
            changes.append(change)
        if text is None:
            known.pop(name, None)
        else:
            is_same = change.changed and name not in appended and change.files
            known[name] = Pulled(change.files[0].version if is_same else None, text)
        _save_manifest(folder, scope, known)
    return Pushed(
        id=scope.actor.turn,
        changes=tuple(changes),
        appended=tuple(sorted(appended)),
        refused=refused,
    )


def _save(name: str, base: Pulled, text: str | None, appended: set[str], draft: Draft) -> None:
    """Save or delete one file. If only its new notes can be saved, put its name in `appended`."""
    path = draft.resolve(_as_named(draft, name), SHARE)
    file, merged = draft.file(path), None
    if base.version == (file.version if file else UNSAVED):
        is_whole = file is None or file.text == base.text
        if is_whole and text is None:
            draft.delete(path)
            return
        # Notes from outside were left out of the pull, and must outlast the push.
        merged = text if is_whole else merge_strictly(base.text, text or "", draft.text(path))
    appended.discard(name)
    if merged is None:
        appended.add(name)
        current = draft.text(path)
        merged = insert_notes(current, additions(base.text, text or "", current))
    if file or merged:
        draft.write(path, merged)
