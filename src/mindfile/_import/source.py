"""Reading the files of a source, and the dated parts that they are read into.

A source is a folder, a single file or a zip. It is only read, and no link in it is followed. Hidden
files, installed packages and mindfile workspaces inside it are listed as closed, with the reason.
A file of notes is read whole, within limits. A transcript may be of any size, so it is streamed.
"""

from __future__ import annotations

import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, time
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from .._backup.archive import refusing_damage
from .._errors import InvalidInputError, LimitError, NotFoundError, UnreadableError
from .._format.checks import fits_every_zone
from .._format.layout import stem_of
from .._format.stored import LIBRARY
from .._text import frontmatter
from .._text.encoding import clean, code_page_named, from_bytes
from .._text.names import day_of
from ..storage._folder.disk import Disk

MAX_SOURCE_FILE_BYTES = 64 * 1024**2
MAX_SOURCE_BYTES = 256 * 1024**2
_PACKAGES = ("node_modules", "site-packages")
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
#: What a disk or a damaged zip may raise while a file is opened and read.
_READ_ERRORS = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


class Unusable(Exception):
    """One file cannot be imported; the rest can."""


class SourceTree:
    """The files of what is to be imported. `workspace` is the folder that it is imported into."""

    def __init__(self, path: Path, workspace: Path | None, encoding: str | None = None) -> None:
        """`encoding` is that of the files which are not UTF-8 and have no byte order mark."""
        self._encoding = code_page_named(encoding)
        if encoding is not None and not self._encoding:
            raise InvalidInputError(
                f"{encoding!r:.60} is no encoding such as cp1251 or gbk. "
                "UTF-8 and UTF-16 need none."
            )
        if not os.path.exists(path):
            raise NotFoundError(f"There is nothing to import at {path}. Check the path.")
        if workspace and path.is_relative_to(workspace):
            raise InvalidInputError(f"{path} is in this workspace already. Give another folder.")
        _refuse_labelled(path)
        self.path, self.workspace = path, workspace
        self.root = path if os.path.isdir(path) else path.parent
        #: The files that may be read, and those that may not, with the reason.
        self.names: list[str] = []
        self.closed: dict[str, str] = {}
        self._bytes_read = 0
        # A download that was cut short is known only by its name, and must be reported as damaged.
        self.is_zip = os.path.isfile(path) and (path.suffix == ".zip" or zipfile.is_zipfile(path))
        if self.is_zip:
            with refusing_damage(str(path)), zipfile.ZipFile(path) as archive:
                self.names = sorted({name for name in archive.namelist() if name[-1:] != "/"})
        elif os.path.isdir(path / LIBRARY):
            raise InvalidInputError(
                f"{path} is a mindfile workspace. Use migrate or a backup, which keep its "
                "history and who may read what."
            )
        else:
            self._list()

    def read(self, name: str) -> SourcePart:
        """Return a file's text, with LF line ends. Raise `Unusable` if it has none to give.

        If the text was read in the caller's encoding, `outdated` is how a guess would have read it.
        """
        with self._open(name) as file:
            data = file.read(MAX_SOURCE_FILE_BYTES + 1)
        if len(data) > MAX_SOURCE_FILE_BYTES:
            raise Unusable("it is over 64 MiB")
        self._bytes_read += len(data)
        if self._bytes_read > MAX_SOURCE_BYTES:
            raise LimitError(
                f"{self.path} holds over 256 MiB of notes, too much for one change. "
                "Import its folders one by one."
            )
        if (raw := from_bytes(data)) is None:
            raise Unusable("it is not text")
        part = SourcePart(name, "file", clean(raw))
        if not raw.guessed:
            return part
        if self._encoding and not raw.encoding.startswith("utf-16"):
            if (given := from_bytes(data, self._encoding)) is None or given.guessed:
                raise Unusable(f"it is neither UTF-8 nor {self._encoding}")
            return part._replace(text=clean(given), outdated=part.text)
        guess = "UTF-8 with stray bytes" if raw.encoding == "utf-8" else raw.encoding
        remark = f"read as {guess}, which is a guess. If it is wrong, give encoding="
        return part._replace(guessed=guess).remarking(remark)

    def saved_at(self, name: str) -> datetime | None:
        with suppress(OSError, ValueError, OverflowError):
            seconds = os.stat(self.path if self.is_zip else self.root / name).st_mtime
            return datetime.fromtimestamp(seconds, UTC)
        return None

    @contextmanager
    def stream(self, name: str) -> Iterator[IO[str]]:
        """Open a file of JSON for reading piece by piece, since it may be of any size."""
        with self._open(name) as file:
            encoding = json.detect_encoding(file.read(4))  # as `json.loads` would read it
            file.seek(0)
            yield io.TextIOWrapper(file, encoding, "surrogateescape")

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        """Open a file of the folder or the zip. Any failure to read it becomes `Unusable`."""
        try:
            if self.is_zip:
                with zipfile.ZipFile(self.path) as archive, archive.open(name) as file:
                    # With other methods, zipfile unpacks a whole block at once, however large.
                    if archive.getinfo(name).compress_type not in _ZIP_METHODS:
                        raise Unusable("it is packed by another method than deflate. Unpack it")
                    yield file
            else:
                with open(Disk(str(self.root)).locate(name), "rb") as file:
                    yield file
        except UnreadableError as error:  # `locate` follows no link.
            raise Unusable("it cannot be read: it has become a link") from error
        except _READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or error
            raise Unusable(f"it cannot be read: {cause}") from error

    def _list(self) -> None:
        """Fill `names` and `closed` from the disk. A folder's name ends in a slash."""
        disk = Disk(str(self.root))
        waiting = list(disk.children("")) if self.path == self.root else [self.path.name]
        for name in waiting:
            path = name.removesuffix("/")
            place, stat = self.root / path, disk.stat(path)
            if place.name.startswith("."):
                self.closed[name] = "it is hidden"
            elif stat and stat.problem:
                self.closed[path] = "it is a link" if os.path.islink(place) else stat.problem
            elif name == path:
                self.names.append(name)
            elif place.name in _PACKAGES:
                self.closed[name] = "it holds installed packages"
            elif os.path.isdir(place / LIBRARY) or place == self.workspace:
                self.closed[name] = "it is a mindfile workspace"
            else:
                try:
                    waiting += [name + inner for inner in disk.children(path)]
                except UnreadableError as error:
                    self.closed[path] = getattr(error.__cause__, "strerror", None) or str(error)
        self.names.sort()


def _refuse_labelled(path: Path) -> None:
    """Refuse a part of a workspace that has notes from outside: they would arrive trusted."""
    for root in path.parents:
        if os.path.isdir(spaces := root / LIBRARY / "spaces"):
            own = spaces / path.relative_to(root)
            above = (one / "labels" for one in own.parents if one.is_relative_to(spaces))
            if any(os.path.isfile(one) for one in (*above, *own.rglob("labels"))):
                raise InvalidInputError(
                    f"{path} is part of the mindfile workspace {root}, which knows what in it came "
                    "from outside. Use migrate or a backup, which keep that."
                )


#: "file" is a topic or a log that is kept whole, as a "soul" is. The others are merged by note:
#:
#: briefing, shared   into MEMORY.md of the agent, or of all agents
#: profile            what one agent knows of its person; `importer` decides where it goes
#: about              into ABOUT.md
#: rules              into the agent's own rules
#: notes, archive     into a topic, or the archive
Role = Literal[
    "briefing", "shared", "profile", "about", "rules", "soul", "notes", "archive", "file"
]

#: Keys of frontmatter that date a file, without `_` and `-`. The most telling come first.
_DATE_KEYS = (
    "modified", "updated", "updatedat", "lastupdated", "lastmodified", "lastmod", "modifiedat",
    "datemodified", "date", "created", "createdat", "datecreated",
)  # fmt: skip
_DAY = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
#: A day at the start of a file's name, year first. Its parts may be folders, as in `2030/03/09.md`.
_DAY_IN_NAME = re.compile(
    r"(?<![^/])((?:19|20)\d\d)(?:[-_. /](\d\d?)[-_. /](\d\d?)|(\d\d)(\d\d))"
    r"(?=(?:[-_ ][^/]*)?\.\w+\Z)"
)


class SourcePart(NamedTuple):
    """Markdown from one file of the source, and whose it is."""

    source: str
    role: Role
    text: str = ""
    #: For a topic, its path under `memory/`.
    name: str = ""
    #: Their names in the source. None stands for its unnamed agent, and for its owner.
    agent: str | None = None
    person: str | None = None
    #: When it was last written, if that is known.
    at: datetime | None = None
    #: Notes that an earlier import of this file may have brought, and that must go.
    outdated: str = ""
    #: The encoding, if it had to be guessed.
    guessed: str | None = None
    remarks: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()

    def remarking(self, remark: str) -> SourcePart:
        return self._replace(remarks=(*self.remarks, remark))


def with_iso_day(name: str) -> str:
    """Spell the day in a file's name as a log's is: `2030_03_09.md` becomes `2030-03-09.md`."""

    def spelled(found: re.Match[str]) -> str:
        day = "-".join(part.zfill(2) for part in found.groups() if part)
        return day if day_of(day) else found[0]

    return _DAY_IN_NAME.sub(spelled, name)


def written_at(name: str, text: str, saved: datetime | None, now: datetime) -> datetime | None:
    """Date a file by its name, its frontmatter or its last save, ignoring times in the future."""
    day = day_of(stem_of(name))
    stated = (moment_of(value, now) for value in _dates_in(frontmatter.split(text)[0]))
    moments = (moment_of(str(day), now), *stated, saved)
    return next((moment for moment in moments if moment and moment <= now), None)


def moment_of(value: object, now: datetime) -> datetime | None:
    """Read an ISO time, a day, or a count of seconds or milliseconds since 1970.

    A time that names no zone is taken to be in that of `now`.
    """
    typed = str(value).strip()
    try:
        if re.fullmatch(r"\d{9,13}(?:\.\d*)?", typed):
            seconds = float(typed)
            return datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, now.tzinfo)
        try:
            moment = datetime.fromisoformat(typed)
        except ValueError:
            if not (day := _DAY.match(typed)):
                return None
            moment = datetime(int(day[1]), int(day[2]), int(day[3]))
    except (ValueError, OverflowError, OSError):
        return None
    if moment.tzinfo is None:
        if moment.time() == time() and moment.date() < now.date():
            moment = moment.replace(hour=12)  # so that it is the same day in other zones
        moment = moment.replace(tzinfo=now.tzinfo)
    return moment if fits_every_zone(moment) else None


def _dates_in(values: Mapping[str, Any]) -> Iterator[object]:
    nested = values.get("metadata")
    pairs = [*values.items(), *(nested.items() if isinstance(nested, Mapping) else ())]
    by_key = {re.sub(r"[-_ ]", "", str(key)).lower(): value for key, value in pairs}
    return (by_key[key] for key in _DATE_KEYS if key in by_key)
