"""`memory.files` and `ws.files`: files by path, with a search and a copy from the host's disk.

Each write is one change, which the journal can undo. The pattern of a search may come from a model,
so it is checked before it is compiled, and run with the `regex` package, which can time out.
"""

from __future__ import annotations

import builtins
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, overload

import attrs

from .._core import state
from .._core.access import SHARE
from .._core.changes import Change
from .._core.draft import Draft
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import (
    ConflictError,
    InvalidInputError,
    LimitError,
    NotAllowedError,
    NotFoundError,
    UnreadableError,
)
from .._format.checks import MAX_FILE_BYTES, checked_count, checked_text, local_path
from .._format.layout import checked_path, digest, is_hidden, locate
from .._format.records import File
from .._text.diffs import terminated
from .._text.encoding import with_lf
from .._text.names import folded
from .documents import (
    UNSAVED,
    Document,
    FileInfo,
    LocalPath,
    check_nothing_withheld,
    check_version,
    find,
    list_files,
    read_folder,
    read_local,
)

if TYPE_CHECKING:
    import regex

MAX_PATTERN_BYTES = 1000
_MAX_REPEATS = 20_000
_SHOWN_CHARS = 400
_REPEAT = re.compile(r"\{[\s,]*(\d+)")
#: A pattern that is only words, phrases and choices between them, such as `tea|green tea`. No space
#: in it follows a digit, so it cannot match across the end of a sentence, a bullet or a time. If it
#: does not match a file, it will not match once the forgotten sentences are cut out either, and
#: that slow step can be skipped.
_ONLY_WORDS = re.compile(r"(?:[^\W_]|\||(?<=[^\W\d_])\\? )+")


@attrs.frozen
class Match:
    """A line that matches."""

    path: str
    #: Counted from 1.
    line: int
    #: The line, or the part of a long one around the match.
    text: str
    outside: bool = False


@attrs.frozen
class Matches(Sequence[Match]):
    """The matching lines, newest file first, and what the search did not cover."""

    _matches: tuple[Match, ...]
    #: How many files were searched.
    scanned: int
    #: Each file that could not be read, with the reason.
    skipped: dict[str, str]
    #: Whether the search stopped at its limit.
    truncated: bool = False
    #: How many matches the setting `withhold_outside` left out.
    withheld: int = 0

    @overload
    def __getitem__(self, index: int) -> Match: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Match]: ...
    def __getitem__(self, index: int | slice) -> Match | Sequence[Match]:
        return self._matches[index]

    def __len__(self) -> int:
        return len(self._matches)


@attrs.frozen(kw_only=True)
class Synced:
    """What `files.sync` did, or in a dry run, would do."""

    added: tuple[str, ...]
    updated: tuple[str, ...]
    deleted: tuple[str, ...]
    unchanged: tuple[str, ...]
    #: What was left alone, with the reason.
    skipped: dict[str, str]
    diff: str = attrs.field(repr=False)
    #: The one change that undoes it all; None in a dry run.
    change: Change | None = attrs.field(repr=False)


class Files:
    """Text files by path: from the audience's own space on a handle, in the layout on `ws.files`.

    Every write returns a `Change` that the journal can undo. `reason` is what the journal shows.
    """

    def __init__(self, scope: Scope, instructions: str | None = None) -> None:
        self._scope = scope
        self._instructions = instructions

    def read(self, path: str) -> Document:
        """The file's text and version."""
        return self._scope.read(lambda reading: self._document(reading, reading.resolve(path)))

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
                old = self._unsaved_soul(draft, path) or draft.text(path)
                draft.write(path, terminated(old) + terminated(text))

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
            soul, shown = self._unsaved_soul(draft, path), draft.shown(path)
            text = draft.existing(path).text if soul is None else soul
            check_version(draft, path, version)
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
        self._scope.read(lambda reading: reading.refuse_agents("bring in files"))
        folder = checked_path(to)
        files, unread = read_folder(local_path(source))

        def build(draft: Draft) -> Synced:
            draft.from_outside = bool(outside)
            return _sync(draft, folder, files, dict(unread), delete=delete)

        if dry_run:
            return self._scope.try_out(build)
        change, synced = self._scope.change_with_result("sync", build)
        return attrs.evolve(synced, change=change)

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
        expression = _compiled(pattern, literal=literal, ignore_case=ignore_case)
        checked_count(limit, "limit", 1)
        if not isinstance(timeout, int | float) or not 0 < timeout <= 3600:
            raise InvalidInputError(f"timeout must be seconds, up to an hour, not {timeout!r}.")
        look = partial(_search, expression, glob, limit, timeout)
        return self._scope.read(look, audited=False)

    def _change(
        self, reason: str, path: str, build: Callable[[Draft, str], None], done: str = "Saved {}."
    ) -> Change:
        """Make one change to a path. `done` is its summary, with {} in place of the path."""

        def resolved(draft: Draft) -> None:
            found = draft.resolve(path, SHARE)
            build(draft, found)
            summary = done if draft.edits else "Nothing changed: {} is already so."
            draft.summary = summary.replace("{}", draft.shown(found), 1)

        return self._scope.change(reason, resolved)

    def _document(self, reading: Reading, path: str) -> Document:
        """Return a file as the caller may see it."""
        text, outside, withheld = reading.disclose.file(path)
        if (soul := self._unsaved_soul(reading, path)) is not None:
            return Document(reading.shown(path), soul, UNSAVED)
        file, shown = reading.existing(path), reading.shown(path)
        _, encoding, guessed = file.raw
        return Document(shown, text, file.version, encoding, guessed, outside, withheld)

    def _unsaved_soul(self, reading: Reading, path: str) -> str | None:
        """Return the host's instructions if this is the audience's soul and no file is there."""
        is_own_soul = not reading.shown(path).startswith("@/") and reading.kind(path) == "soul"
        return self._instructions if is_own_soul and reading.file(path) is None else None


def _files_at(reading: Reading, path: str) -> list[str]:
    """Return the file itself, or else the files in the folder of that name."""
    space, name = locate(path)
    if reading.file(path) is None:
        inside = [n for n in reading.readable(space) if n.startswith(name + "/") and "/." not in n]
        if inside:
            return [space.path(one) for one in sorted(inside)]
        reading.existing(path)
    return [path]


def _compiled(pattern: str, *, literal: bool, ignore_case: bool) -> regex.Pattern[str]:
    """Check a pattern and compile it."""
    import regex

    if not checked_text(pattern, "The pattern", MAX_PATTERN_BYTES, may_be_blank=True):
        raise InvalidInputError("The pattern is empty. Give some text.")
    if literal:
        pattern = regex.escape(pattern)
    else:
        _check_repeats(pattern)
    flags = regex.MULTILINE | (regex.IGNORECASE | regex.FULLCASE if ignore_case else 0)
    try:
        return regex.compile(pattern, flags, cache_pattern=False)
    except (regex.error, ValueError, LookupError, OverflowError, RuntimeError) as error:
        raise InvalidInputError(
            f"The pattern is not a valid regular expression: {error}. "
            "Escape its special characters, or search for it literally."
        ) from None


def _check_repeats(pattern: str) -> None:
    """Refuse a pattern such as `(a{999}){999}`.

    Compiling has no deadline, and the memory that it takes grows with the product of nested counts.
    """
    if re.search(r"\(\?[\w^-]*x", pattern):  # spaces and comments could hide a count
        raise InvalidInputError("The pattern uses the flag x, which is not supported. Remove it.")
    product = 1
    for count in _REPEAT.finditer(pattern):
        product *= max(int(count[1]), 1)
    if product * 2 ** max(pattern.count(")+") - 4, 0) > _MAX_REPEATS:
        raise LimitError("The pattern repeats too much. Use smaller counts, or * in their place.")


def _search(
    pattern: regex.Pattern[str], glob: str, limit: int, timeout: float, reading: Reading
) -> Matches:
    disclose = reading.disclose
    disclose.search()
    found: list[Match] = []
    skipped: dict[str, str] = {}
    scanned = withheld = 0
    deadline = time.monotonic() + timeout
    is_words = _ONLY_WORDS.fullmatch(pattern.pattern)

    def may_match(text: str) -> bool:
        return not is_words or any(_matching_lines(pattern, text, deadline, timeout))

    for path, stat in find(reading, glob).items():
        try:
            if stat.problem:  # a folder or a pipe reads as no file
                raise UnreadableError(f"Cannot read {reading.shown(path)}: {stat.problem}.")
            text = disclose.searchable_lines(path, may_match)
        except UnreadableError as error:
            if disclose.name(path):
                skipped[reading.shown(path)] = str(error)
            continue
        scanned += 1
        for line, shown in _matching_lines(pattern, text, deadline, timeout):
            if len(found) == limit:
                return Matches(tuple(found), scanned, skipped, True, withheld)
            outside = disclose.line(path, line)
            if outside is None or not disclose.name(path):
                withheld += 1
            else:
                found.append(Match(reading.shown(path), line + 1, shown, outside))
    return Matches(tuple(found), scanned, skipped, False, withheld)


def _matching_lines(
    pattern: regex.Pattern[str], text: str, deadline: float, timeout: float
) -> Iterator[tuple[int, str]]:
    """Yield each matching line's index from 0, with the part of it around the match."""
    at = line = 0
    while at < len(text):
        try:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            match = pattern.search(text, at, timeout=left)
        except (TimeoutError, MemoryError):
            raise LimitError(
                f"The search took over {timeout:g} seconds. Simplify the pattern or the glob."
            ) from None
        if match is None or (match.start() == len(text) and text.endswith("\n")):
            return
        start = text.rfind("\n", 0, match.start()) + 1
        end = text.find("\n", match.start())
        end = len(text) if end < 0 else end
        line += text.count("\n", at, start)
        first = max(start, min(match.start() - _SHOWN_CHARS // 4, end - _SHOWN_CHARS))
        yield line, text[first : min(end, first + _SHOWN_CHARS)]
        at, line = end + 1, line + 1


def _sync(
    draft: Draft, folder: str, files: Mapping[str, File], skipped: dict[str, str], *, delete: bool
) -> Synced:
    """Put a folder's files into the draft. Each that cannot be stored is added to `skipped`."""
    top = draft.resolve(f"{folder}/x.md", SHARE).rpartition("/")[0]
    space, brought = locate(f"{top}/x.md")[0], dict[str, str]()
    for name, file in files.items():
        try:
            path = draft.resolve(f"{folder}/{name}", SHARE)
            if folded(path) in brought:
                raise InvalidInputError("its name differs from another's only in case")
            draft.restore(path, file.data)
            brought[folded(path)] = path
        except (InvalidInputError, NotAllowedError, UnreadableError) as error:
            skipped[name] = str(error)
    if delete:
        _delete_others(draft, top, set(brought), skipped)
    # The source is the truth for these topics, so they are marked for tidy to leave alone. The
    # marks are hashes of their names.
    topics = {digest(space.name(path)) for path in brought.values() if draft.kind(path) == "topic"}
    gone = {digest(space.name(path)) for path, (_, new) in draft.edits.items() if not new}
    marks = [*state.load(draft, space, "synced"), *sorted(topics)]
    state.save(draft, space, "synced", {key: 1 for key in marks if key not in gone})
    edits = {draft.shown(path): sides for path, sides in draft.edits.items()}
    shown = (attrs.evolve(file, path=draft.shown(file.path)) for file in draft.proposed("").files)
    return Synced(
        added=tuple(path for path, (old, _) in edits.items() if not old),
        updated=tuple(path for path, (old, new) in edits.items() if old and new),
        deleted=tuple(path for path, (_, new) in edits.items() if not new),
        unchanged=tuple(draft.shown(path) for path in brought.values() if path not in draft.edits),
        skipped=skipped,
        diff="".join(file.diff for file in shown),
        change=None,
    )


def _delete_others(draft: Draft, top: str, kept: set[str], skipped: dict[str, str]) -> None:
    """Delete the files under `top` that the source does not have."""
    # What could not be read at the source is still there, so its copy stays.
    kept |= {folded(f"{top}/{name}") for name in skipped}
    space = locate(f"{top}/x.md")[0]
    for path in map(space.path, draft.readable(space)):
        parts = folded(path).split("/")
        is_kept = any("/".join(parts[: end + 1]) in kept for end in range(len(parts)))
        if path.startswith(top + "/") and not is_kept and not is_hidden(path):
            try:
                draft.delete(path)
            except (NotAllowedError, UnreadableError) as error:
                skipped[path[len(top) + 1 :]] = str(error)
