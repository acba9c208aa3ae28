"""`ws.check()` and `memory.check()`: finding what a person should look at. Nothing is written.

Each space is checked by itself. Its files are read for secrets, dead links, doubtful encodings and
what git or a sync tool leaves behind when two people have changed one file. Then its transcripts
and its journal are read for damage. A file that cannot be read is a finding like any other.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, filterfalse, islice
from typing import Literal

import attrs

from .._backup.daily import daily_backups
from .._core.contents import once_per_call
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.state import ids_in
from .._errors import MindfileError, UnreadableError
from .._format.checks import MAX_FILE_BYTES
from .._format.layout import (
    ANOTHER_TOOL,
    ROOT,
    SETTINGS_FILE,
    Space,
    is_hidden,
    is_markdown,
    locate,
    signs_of_another_tool,
    space_of,
    stem_of,
)
from .._format.records import File, decode_record
from .._format.stored import LIBRARY
from .._format.transcripts import Message, messages_in
from .._learn.background import obstacles
from .._memory.conversations import transcript_paths
from .._memory.stats import measure
from .._memory.topic_names import declared_names
from .._people.review import count_by_file, queue
from .._text.diffs import split_lines
from .._text.encoding import from_bytes, readable, text_of
from .._text.links import Link, joined, links_in
from .._text.merge import without_markers
from .._text.names import id_of_name, is_hashed, name_of_id
from .._text.quoting import one_line
from .._text.secrets import find_secrets, mask_secrets
from .._tidy import diary
from .._wiki.site import Site, page_path
from ..storage._folder.disk import may_write
from ..storage._protocol import folder_of

Kind = Literal[
    "over budget", "dead link", "unreadable", "encoding", "secret", "damaged", "unreachable",
    "tidy", "waiting", "learning", "conflict", "unwritable", "backup",
]  # fmt: skip
#: What Dropbox, Nextcloud, Obsidian, Syncthing and ownCloud add to the name of a copy.
_CONFLICT = re.compile(
    r" \([^()]*(?:conflic|conflit|konflik|конфликт|競合|冲突|충돌)[^()]*\d{4}-\d\d-\d\d[^()]*\)"
    r"| \((?:case conflict|conflict(?:ed copy)?)(?: \d+)?\)"
    r"|\.sync-conflict-\d{8}-\d{6}(?:-\w{7})?|_conflict-\d{8}-\d{6}",
    re.IGNORECASE,
)
#: iCloud adds a number, Google Drive one in brackets, and OneDrive the computer's name. People
#: name files in these ways too.
_NUMBERED = re.compile(r"(?: \d{1,2}| ?\(\d{1,2}\))\Z")
_COMPUTER = re.compile(r"-(?=[A-Z])")
#: All that older versions of iCloud leave of a file when they free its space.
_PLACEHOLDER = re.compile(r"(?:\A|/)\.[^/]+\.icloud\Z")


@attrs.frozen
class Finding:
    """Something that a person should look at. It never quotes a secret."""

    kind: Kind
    path: str
    #: What is wrong, and what to do.
    message: str
    #: Counted from 1.
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.path}:{self.line}" if self.line else self.path
        return one_line(mask_secrets(readable(f"{place}: {self.kind}: {self.message}")))


def check(scope: Scope) -> list[Finding]:
    """Return the findings of every space within reach, and then what waits or cannot run."""

    def spaces(reading: Reading) -> list[Space]:
        reading.refuse_agents("check the files")
        reading.audit("list", check=True)
        return reading.spaces()

    # A read for each space, so that a write to one does not start the whole check again.
    every = scope.read(spaces)
    found = [one for space in every for one in scope.read(partial(findings_in, space))]
    for path, count in sorted(count_by_file(queue(scope, every)).items()):
        what = "1 note or proposal waits" if count == 1 else f"{count} notes or proposals wait"
        message = f"{what} for a person. Decide with `mindfile review`."
        found.append(Finding("waiting", path, message))
    for obstacle in scope.read(lambda reading: list(obstacles(reading))):
        found.append(Finding("learning", SETTINGS_FILE, obstacle))
    return found


def findings_in(space: Space, reading: Reading) -> list[Finding]:
    """Return what is wrong in one space, as far as the caller may know."""
    found = list(_or_unreadable(space.root, _in_files(reading, space)))
    if reading.access.own in (None, space) and all(one.path != space.root for one in found):
        found += _or_unreadable(space.root, _in_records(reading, space))
    if reading.audience is None:
        found += _or_unreadable(space.root, _folder_names(reading, space))
        found += _or_unreadable(space.data(), _unwritable(reading, space))
    if reading.audience is None and space == ROOT:
        signs = signs_of_another_tool(reading.children(""))
        found += (Finding("unreachable", name, ANOTHER_TOOL) for name in signs)
        found += _or_unreadable(space.data(), _other_backups(reading))
    return [attrs.evolve(one, path=reading.shown(one.path)) for one in dict.fromkeys(found)]


def _or_unreadable(path: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Yield the findings. If something on the way cannot be read, that is the last of them."""
    try:
        yield from findings
    except UnreadableError as error:
        yield Finding("unreadable", path, str(error))


def _in_files(reading: Reading, space: Space) -> Iterator[Finding]:
    site, stats = Site(reading, None), reading.readable(space)
    for name in sorted(filterfalse(is_hidden, stats)):
        path = space.path(name)
        if problem := stats[name].problem:
            yield Finding("unreadable", path, f"Cannot read it: {problem}.")
        else:
            yield from _or_unreadable(path, _in_file(reading, space, path, site))
    yield from _copies(reading, map(space.path, stats))


def _in_records(reading: Reading, space: Space) -> Iterator[Finding]:
    """Check what the library itself writes: transcripts, the journal and tidy's last diary."""
    transcripts = transcript_paths(reading, space) if space.is_memory else []
    for path in transcripts:
        yield from _or_unreadable(path, _in_transcript(reading, path))
    yield from _copies(reading, transcripts)
    yield from _copies(reading, _data_paths(reading, space))
    for name in sorted(reading.children(space.data("journal"))):
        if name.endswith(".jsonl"):
            yield from _in_journal(reading, space.data(f"journal/{name}"))
    for last, _ in islice(diary.newest_first(reading, space), 1):
        if last.problem:
            message = f"The last tidy, on {last.at.date()}, changed nothing. {last.problem}"
            yield Finding("tidy", reading.briefing(space), message)


def _other_backups(reading: Reading) -> Iterator[Finding]:
    for path in daily_backups(reading)[1]:
        message = (
            "This is a backup of an earlier workspace in this folder. If that memory was lost, "
            "restore it. If not, delete the file: nothing else will."
        )
        yield Finding("backup", str(path), message)


def _in_file(reading: Reading, space: Space, path: str, site: Site) -> Iterator[Finding]:
    try:
        file = reading.file(path)
    except UnreadableError:
        if is_markdown(path):
            raise
        return  # an image, say
    if file is None:
        return
    if reading.kind(path) in ("briefing", "about"):
        meter = measure(file.text, reading.settings_for(space))
        if meter.over:
            advice = "Run a tidy, or shorten it" if space.is_memory else "Shorten it"
            message = f"It is at {meter}, so an agent sees only a part. {advice}."
            yield Finding("over budget", path, message)
    yield from _about_encoding(file, path)
    if marker := _marker_line(file.text):
        advice = "It holds the conflict markers of a merge. Keep what is right, and remove them."
        yield Finding("conflict", path, advice, marker)
    line, counted = 1, 0
    for secret in find_secrets(file.text):
        line, counted = line + file.text.count("\n", counted, secret.start), secret.start
        yield Finding("secret", path, _about_secret(secret.kind), line)
    if is_markdown(path) and reading.kind(path) != "archive":
        for link in filterfalse(partial(_is_alive, reading, site, path), links_in(file.text)):
            message = f"The link to {mask_secrets(link.target)!r} leads nowhere. Mend or remove it."
            yield Finding("dead link", path, message, link.line)


def _marker_line(text: str) -> int | None:
    """Return the line of the first of git's conflict markers outside blocks of code, or None."""
    mended = without_markers(text, in_code=False)
    if mended == text:
        return None
    pairs = zip(split_lines(text), [*split_lines(mended), ""], strict=False)
    return next(number for number, (line, kept) in enumerate(pairs, 1) if line != kept)


def _about_encoding(file: File, path: str) -> Iterator[Finding]:
    encoding = file.raw.encoding
    if file.raw.guessed:
        advice = "Save it as UTF-8, or name its code page in the setting encoding."
        if encoding.startswith("utf-16"):
            advice = "It may be no text at all. If it is, save it as UTF-8."
        yield Finding("encoding", path, f"Its encoding is a guess ({encoding}). {advice}")
    elif not encoding.startswith("utf-"):
        for number, line in enumerate(file.data.splitlines(), 1):
            with suppress(UnicodeDecodeError):
                if len(line) - len(line.decode()) >= 4:  # shorter ones are UTF-8 by chance
                    message = (
                        f"The file is read as {encoding}, but as UTF-8 this line says "
                        f"{mask_secrets(line.decode())!r:.200}. If that is right, type it again."
                    )
                    yield Finding("encoding", path, message, number)


def _copies(reading: Reading, paths: Iterable[str]) -> Iterator[Finding]:
    """Find what sync tools have left among these files: conflicted copies and placeholders."""
    known = set(paths)
    for path in sorted(known):
        if _PLACEHOLDER.search(path):
            advice = "iCloud has taken this file off the disk. Keep the folder downloaded."
            yield Finding("unreadable", path, advice)
        elif original := _original_of(reading, path, known):
            message = (
                f"It looks like a sync tool's conflicted copy of {reading.shown(original)}. "
                "Take what you need from it, and delete it."
            )
            yield Finding("conflict", path, message)


def _original_of(reading: Reading, path: str, paths: Collection[str]) -> str | None:
    """Return the file of which this one seems to be a sync tool's copy, or None."""
    folder, slash, name = path.rpartition("/")
    if _CONFLICT.search(name):
        return folder + slash + _CONFLICT.sub("", name)
    stem, dot, suffix = name.rpartition(".")
    for addition in (*_NUMBERED.finditer(stem), *_COMPUTER.finditer(stem)):
        other = folder + slash + stem[: addition.start()] + dot + suffix
        with suppress(UnreadableError):
            if other in paths and _are_alike(reading, path, other):
                return other
    return None


def _are_alike(reading: Reading, *paths: str) -> bool:
    """Return whether at least half of the shorter file's lines are in both files."""
    contents = (reading.view.read(path, 0, MAX_FILE_BYTES) or b"" for path in paths)
    ours, theirs = (
        {line.strip() for line in data.splitlines() if line.strip(b"- \t")} for data in contents
    )
    return bool(shared := ours & theirs) and 2 * len(shared) >= min(len(ours), len(theirs))


def _data_paths(reading: Reading, space: Space) -> list[str]:
    """Return the files that the library keeps about a space, but not about the spaces inside it."""
    inner = ["agents"] if space.kind == "person" else []
    return [space.data(name) for name in reading.view.list(space.data(), inner)]


def _unwritable(reading: Reading, space: Space) -> Iterator[Finding]:
    """Find what the library must write to and cannot, as after another user has run it."""
    root = folder_of(reading.store.backend)
    if root is None or not may_write(root / LIBRARY):
        return
    audit = space.data(area="audit")
    paths = [space.data(), space.data("journal"), audit, f"{audit}/{reading.now.date()}.jsonl"]
    paths += _data_paths(reading, space)
    for path in paths:
        if os.path.lexists(root / path) and not may_write(root / path):
            loss = "the audit log loses lines" if path.startswith(audit) else "changes may fail"
            message = f"This user cannot write it, so {loss}. Mend its owner or its permissions."
            yield Finding("unwritable", path, message)


def _in_transcript(reading: Reading, path: str) -> Iterator[Finding]:
    for number, line in enumerate(_lines_of(reading.view.read(path) or b""), 1):
        if isinstance(line, Message):
            if secrets := find_secrets(line.text):
                yield Finding("secret", path, _about_secret(secrets[0].kind), number)
        elif line.strip():
            advice = "This line is no message, and is skipped. Mend or remove it."
            yield Finding("damaged", path, advice, number)
    stem = stem_of(path)
    has_an_id = is_hashed(stem) or stem == "agent" or id_of_name(stem, "agent")
    if not has_an_id and not _CONFLICT.search(stem):
        yield Finding("unreachable", path, _about_name(stem, ".jsonl"))


def _lines_of(data: bytes) -> Iterator[Message | str]:
    """Yield each line of a transcript: its message, or its text if it holds none."""
    at = 0
    for start, end, message in chain(messages_in(data), [(len(data), len(data), None)]):
        if skipped := data[at:start]:
            yield from split_lines(text_of(skipped) if from_bytes(skipped) else "not text")
        if message:
            yield message
        at = end


def _in_journal(reading: Reading, path: str) -> Iterator[Finding]:
    for number, line in enumerate((reading.view.read(path) or b"").split(b"\n"), 1):
        if line.strip() and decode_record(line) is None:
            advice = "A line of the journal is damaged, so that change cannot be undone."
            yield Finding("damaged", path, advice, number)


def _folder_names(reading: Reading, space: Space) -> Iterator[Finding]:
    """Find a folder that was made by hand under a name which no id maps to."""
    if space.kind == "person":
        reading.children(space.path("agents"))  # raises if it hides the person's homes
    name = space.root.rpartition("/")[2]
    is_named_by_an_id = "/" in space.root and not is_hashed(name)
    if is_named_by_an_id and reading.children(space.root) and not ids_in(reading, [space], -1):
        yield Finding("unreachable", space.root, _about_name(name))


def _about_name(name: str, suffix: str = "") -> str:
    id_ = readable(name)
    return (
        f"No id maps to this name, so no handle reaches it. For the id {id_!r}, "
        f"rename it to {name_of_id(id_)}{suffix}."
    )


def _about_secret(kind: str) -> str:
    return f"This looks like a secret ({kind}). Revoke it, and purge it from the history too."


def _is_alive(reading: Reading, site: Site, source: str, link: Link) -> bool:
    """Return whether a link in the file `source` leads anywhere, or may do so."""
    space, _ = locate(source)
    with suppress(MindfileError):
        if site.destination(source, link):
            return True
    if link.kind == "wiki":
        is_page = reading.kind(source) == "wiki" and not link.embedded
        return not is_page and page_path(link.target) in _link_names(reading, space)
    # An agent writes a link as it would name the file to a tool: from the top of its space.
    from_source = joined(source, link.target)
    if from_source is None:
        return True  # it leads beyond the workspace, where nothing can be checked
    from_top = joined(space.path(""), link.target)
    return any(_may_exist(reading, place) for place in (from_source, from_top) if place)


def _may_exist(reading: Reading, path: str) -> bool:
    """Return whether a file or folder exists, or is one that the caller may not read.

    Such a path is not looked up, so that a check never gives away whether it exists.
    """
    if reading.audience and not reading.access.right(path):
        return space_of(path) is not None
    with suppress(MindfileError):
        names = [path] if is_markdown(path) else [path, path + ".md"]
        found = (reading.actual(name) if space_of(name) else name for name in names)
        return any(reading.view.stat(one) or reading.children(one) for one in found)
    return False


@once_per_call
def _link_names(reading: Reading, space: Space) -> set[str]:
    """Return the names by which a wiki link may reach the files of a space.

    `[[acme]]` may name a file by any tail of its path, or by the name that the file declares.
    """
    declared, names = declared_names(reading, space), set[str]()
    for name in reading.readable(space):
        parts = page_path(name).split("/")
        names.update("/".join(parts[at:]) for at in range(len(parts)))
        if own := declared.get(space.path(name)):
            names.add(page_path(own))
    return names
