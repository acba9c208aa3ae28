"""Which files a glob names."""

from __future__ import annotations

from .._core.limits import MAX_PATH_BYTES, checked_text
from .._core.reading import Reading
from .._core.transcripts import FOLDER
from .._errors import NotAllowedError
from .._text.globs import matches
from ..storage import Stat


def find(reading: Reading, glob: str) -> dict[str, Stat]:
    """Layout paths, newest first. A handle's glob leaves its space only if it starts with `@/`."""
    glob = checked_text(glob, "The glob", MAX_PATH_BYTES).removeprefix("./")
    if glob.startswith("/") or ".." in glob.split("/"):
        raise NotAllowedError(f"The glob {glob!r} is not allowed. Give one such as memory/*.md.")
    is_host = reading.audience is None
    in_layout = is_host or glob.startswith("@/")
    pattern = glob.removeprefix("@/") or "**"
    found = {}
    for space in reading.spaces():
        if in_layout and not _may_be_inside(pattern, space.root):
            continue
        if not in_layout and space.kind != "home" and space != reading.own:
            continue
        stats = dict(reading.readable(space))
        if is_host and space.is_memory:
            transcripts = reading.view.list(space.path(FOLDER))
            stats |= {f"{FOLDER}/{name}": stat for name, stat in transcripts.items()}
        for name, stat in stats.items():
            path = space.path(name)
            shown = path if in_layout else reading.shown(path)
            is_hidden = name.rpartition("/")[2].startswith(".") or shown.startswith("@/")
            if is_hidden:
                continue
            is_closed = stat.problem and "." not in name and _may_be_inside(pattern, shown)
            if pattern == "**" or is_closed or matches(pattern, shown):
                found[path] = stat
    return dict(sorted(found.items(), key=lambda item: (-item[1].modified_ns, item[0])))


def _may_be_inside(pattern: str, folder: str) -> bool:
    for wanted, name in zip(pattern.split("/")[:-1], folder.split("/"), strict=False):
        if set(wanted) & set("*?["):
            break
        if wanted.lower() != name.lower():
            return False
    return True
