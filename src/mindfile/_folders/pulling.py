"""Writing the soul, the rules and an audience's own notes into a working folder."""

from __future__ import annotations

from pathlib import Path

from .._core.giving import trusted_text
from .._core.hand_edits import is_hidden
from .._core.layout import RULES, SOUL, digest
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import ConflictError, InvalidInputError, UnreadableError
from .._files.documents import UNSAVED
from . import manifest
from .manifest import Manifest, Pulled


def audience_of(scope: Scope) -> str:
    return digest(repr((scope.own and scope.own.root, scope.audience and scope.audience.agent)))


def pull(scope: Scope, folder: Path, instructions: str, *, force: bool) -> list[str]:
    home: Path | None = getattr(scope.store.backend, "path", None)
    if home and folder.resolve().is_relative_to(home):
        raise InvalidInputError(f"{folder} is inside the workspace. Pull into another folder.")
    files = scope.read(lambda reading: _gather(reading, instructions))
    last = manifest.load(folder)
    known = last.files if last else {}
    for name in () if force else {**known, **files}:
        text = manifest.local_text(folder, name)
        if text not in [None, *(side[name].text for side in (known, files) if name in side)]:
            raise ConflictError(
                f"{folder / name} has text that a pull would overwrite. Push first, or force it.",
                name,
            )
    for name in known.keys() - files.keys():
        manifest.write(folder, name, None)
    for name, pulled in files.items():
        manifest.write(folder, name, pulled.text.encode())
    manifest.save(folder, Manifest(audience_of(scope), files))
    return list(files)


def _gather(reading: Reading, instructions: str) -> dict[str, Pulled]:
    reading.refuse_agents("pull")
    own = reading.own
    paths = {SOUL: reading.resolve(SOUL), RULES: reading.actual(RULES)}
    paths[own.name(reading.briefing(own))] = reading.briefing(own)
    files = {name: _pulled(reading, path) for name, path in paths.items()}
    if files[SOUL].version == UNSAVED:
        files[SOUL] = Pulled(UNSAVED, instructions)
    if files[RULES].version == UNSAVED:
        del files[RULES]
    for name in sorted(reading.listing(own)):
        path = own.path(name)
        if reading.kind(path) in ("topic", "log") and not (
            is_hidden(name) or reading.is_outside_name(path)
        ):
            try:
                files[name], paths[name] = _pulled(reading, path), path
            except UnreadableError:
                continue  # it is not in the result, and a push leaves it alone
    reading.audit("read", *paths.values())
    return files


def _pulled(reading: Reading, path: str) -> Pulled:
    """The agent reads these files as its standing memory, so notes from outside stay out."""
    file = reading.file(path)
    return Pulled(file.version if file else UNSAVED, trusted_text(reading, path))
