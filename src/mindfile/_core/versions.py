"""Rebuilding an earlier version of a file by replaying its records."""

from __future__ import annotations

from .._text.diffs import replay, split_lines
from .._text.encoding import to_bytes
from .history import History
from .records import File, FileRecord


def rebuild(history: History, name: str, version: str, newest: File | None) -> File | None:
    """The file at a version (or a prefix of one); None if the journal no longer leads to it.

    It goes back from `newest` or from any whole text on the way. Where a damaged line breaks that
    chain, it comes forward from an older whole text instead.
    """
    lines, at = (split_lines(newest.raw.text), newest.version) if newest else ([], None)
    forward: list[FileRecord] = []
    for _, file in history.of_file(name):
        if forward and forward[-1].before != file.after:
            forward = []
        if forward or (file.after or "").startswith(version):
            forward.append(file)
        if file.stands_alone:
            lines, at = _lines_after(file), file.after
        if at != file.after:
            continue
        if forward:
            for later in reversed(forward[:-1]):
                replay(lines, later.hunks)
            if found := _verified(lines, forward[0].encodings[1], version):
                return found
            lines, at, forward = [], "", []
            continue
        replay(lines, file.hunks, backwards=True)
        at = file.before
        if (
            at
            and at.startswith(version)
            and (found := _verified(lines, file.encodings[0], version))
        ):
            return found
    return None


def _lines_after(file: FileRecord) -> list[str]:
    lines = split_lines(file.text or "")
    if file.before is None and file.text is None:
        replay(lines, file.hunks)
    return lines


def _verified(lines: list[str], encoding: str, version: str) -> File | None:
    try:
        file = File.of(to_bytes("".join(lines), encoding))
    except (LookupError, ValueError):  # a damaged record
        return None
    return file if file and file.version.startswith(version) else None
