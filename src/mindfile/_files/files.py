"""`memory.files` and `ws.files`."""

from __future__ import annotations

import builtins
from collections.abc import Callable

from .._core.access import SHARE
from .._core.changes import Change
from .._core.draft import Draft
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import ConflictError, InvalidInputError, LimitError, NotFoundError
from .._format.checks import MAX_FILE_BYTES, checked_count, checked_text
from .._format.layout import checked_path, locate
from .._text.diffs import terminated
from .._text.encoding import with_lf
from .._text.names import folded
from . import grep
from .documents import (
    Document,
    FileInfo,
    check_nothing_withheld,
    check_version,
    is_unsaved_soul,
    list_files,
    read_document,
)
from .grep import Matches
from .local import LocalPath, Synced, local_path, read_local, sync


class Files:
    """Text files by path: from the audience's own space on a handle, in the layout on `ws.files`.

    Every write returns a `Change` that the journal can undo. `reason` is what the journal shows.
    """

    def __init__(self, scope: Scope, instructions: str | None = None) -> None:
        self._scope = scope
        self._instructions = instructions

    def read(self, path: str) -> Document:
        """The file's text and version."""
        return self._scope.read(lambda r: read_document(r, r.resolve(path), self._instructions))

    def exists(self, path: str) -> bool:
        """Whether there is such a file."""
        return self._scope.read(lambda reading: reading.disclose.existence(reading.resolve(path)))

    def write(
        self, path: str, text: str, *, version: str | None = None, reason: str = "write"
    ) -> Change:
        """Make a file, or replace one by naming the `version` that was read."""

        def build(draft: Draft, path: str) -> None:
            check_version(draft, path, version, required=True)
            check_nothing_withheld(draft, path)
            draft.write(path, text)

        return self._change(reason, path, build)

    def append(self, path: str, text: str, *, reason: str = "append") -> Change:
        """Add lines to the end of a file, made if missing. It never conflicts."""
        checked_text(text, "The text", MAX_FILE_BYTES, may_be_blank=True)

        def build(draft: Draft, path: str) -> None:
            if text:
                draft.write(path, terminated(self._text(draft, path)) + terminated(text))

        return self._change(reason, path, build)

    def edit(
        self,
        path: str,
        old: str,
        new: str,
        *,
        all: bool = False,
        version: str | None = None,
        reason: str = "edit",
    ) -> Change:
        """Replace text that occurs exactly once, or with `all`, wherever it occurs."""
        old, new = (
            with_lf(checked_text(text, f"The {which} text", MAX_FILE_BYTES, may_be_blank=True))
            for which, text in (("old", old), ("new", new))
        )
        if not old:
            raise InvalidInputError("The old text is empty. Name what to replace, or append.")

        def build(draft: Draft, path: str) -> None:
            if not self._is_unsaved(draft, path):
                draft.existing(path)
            check_version(draft, path, version)
            text, shown = self._text(draft, path), draft.shown(path)
            seen = draft.disclose.peek(path).text if draft.file(path) else text
            if old not in seen:
                raise NotFoundError(f"The old text is not in {shown}. Read it and copy it exactly.")
            if not all and text.find(old) != text.rfind(old):
                raise InvalidInputError(
                    f"The old text occurs {max(text.count(old), 2)} times in {shown}. "
                    "Give more of the text around it, or replace all."
                )
            if len(text) + text.count(old) * (len(new) - len(old)) > MAX_FILE_BYTES:
                raise LimitError(f"{shown} would be over the limit of 4 MiB. Split it.")
            if old != new:
                draft.write(path, text.replace(old, new))

        return self._change(reason, path, build)

    def move(self, path: str, to: str, *, reason: str = "move") -> Change:
        """Move a file, or a folder with all that is in it. It never overwrites."""

        def build(draft: Draft, path: str) -> None:
            target = draft.resolve(to, SHARE)
            if folded(target + "/").startswith(folded(path + "/")):
                raise InvalidInputError(f"Cannot move {draft.shown(path)} onto or into itself.")
            for source in _files_at(draft, path):
                new_path = draft.actual(target + source[len(path) :])
                draft.require(new_path, SHARE)
                if taken := draft.file(new_path):
                    shown = draft.shown(new_path)
                    raise ConflictError(
                        f"{shown} exists. Choose another name.", shown, taken.version
                    )
                draft.restore(new_path, draft.existing(source).data)
                draft.delete(source)

        return self._change(reason, path, build, f"Moved {{}} to {checked_path(to)}.")

    def delete(
        self,
        path: str,
        *,
        version: str | None = None,
        recursive: bool = False,
        reason: str = "delete",
    ) -> Change:
        """Delete a file, or with `recursive`, a folder's files. The journal can bring them back."""

        def build(draft: Draft, path: str) -> None:
            paths = _files_at(draft, path)
            if paths != [path] and not recursive:
                raise InvalidInputError(f"{draft.shown(path)} is a folder. Name a file in it.")
            check_version(draft, path, version)
            for one in paths:
                check_nothing_withheld(draft, one)
                draft.delete(one)

        return self._change(reason, path, build, "Deleted {}.")

    def put(
        self,
        source: LocalPath,
        path: str | None = None,
        *,
        version: str | None = None,
        outside: bool = False,
    ) -> Change:
        """Copy a text file from this machine to `path`, by default its own name, replacing it.

        `outside` labels what it brings as untrusted.
        """
        self._scope.read(lambda reading: reading.refuse_agents("bring in files"))
        file = read_local(local := local_path(source))

        def build(draft: Draft, path: str) -> None:
            check_version(draft, path, version)
            draft.from_outside = bool(outside)
            draft.restore(path, file.data)

        return self._change("put", local.name if path is None else path, build)

    def sync(
        self,
        source: LocalPath,
        to: str,
        *,
        delete: bool = False,
        dry_run: bool = False,
        outside: bool = False,
    ) -> Synced:
        """Copy what differs from a folder of this machine into the folder `to`, as one change.

        With `delete`, files there that the source lacks are deleted.
        """
        return sync(self._scope, source, to, delete=delete, dry_run=dry_run, outside=outside)

    def list(self, glob: str = "**") -> builtins.list[FileInfo]:
        """The files that match, newest first.

        `*` stays within a folder and `**` crosses them; a glob with no `/` matches names at any
        depth. On a handle, `@/**` lists all that the audience may read.
        """

        return self._scope.read(lambda reading: list_files(reading, glob)[0])

    def search(
        self,
        pattern: str,
        glob: str = "**",
        *,
        literal: bool = False,
        ignore_case: bool = False,
        limit: int = 200,
        timeout: float = 2.0,
    ) -> Matches:
        """The lines that match a regular expression. Past `timeout` seconds, a LimitError."""
        expression = grep.compiled(pattern, literal=literal, ignore_case=ignore_case)
        checked_count(limit, "limit", 1)
        if not isinstance(timeout, int | float) or not 0 < timeout <= 3600:
            raise InvalidInputError(f"timeout must be seconds, up to an hour, not {timeout!r}.")
        return self._scope.read(
            lambda reading: grep.search(reading, expression, glob, limit, timeout),
            audited=False,
        )

    def _change(
        self, reason: str, path: str, build: Callable[[Draft, str], None], done: str = "Saved {}."
    ) -> Change:
        def resolved(draft: Draft) -> None:
            found = draft.resolve(path, SHARE)
            build(draft, found)
            summary = done if draft.edits else "Nothing changed: {} is already so."
            draft.summary = summary.replace("{}", draft.shown(found), 1)

        return self._scope.change(reason, resolved)

    def _is_unsaved(self, reading: Reading, path: str) -> bool:
        return self._instructions is not None and is_unsaved_soul(reading, path)

    def _text(self, reading: Reading, path: str) -> str:
        return self._instructions or "" if self._is_unsaved(reading, path) else reading.text(path)


def _files_at(reading: Reading, path: str) -> list[str]:
    """The file itself, or the files of the folder of that name."""
    space, name = locate(path)
    if reading.file(path) is None:
        inside = [n for n in reading.readable(space) if n.startswith(name + "/") and "/." not in n]
        if inside:
            return [space.path(one) for one in sorted(inside)]
        reading.existing(path)
    return [path]
