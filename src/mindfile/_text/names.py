"""Ids and titles as file names that are safe on any disk, and globs over such names."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Collection
from datetime import date
from fnmatch import fnmatchcase
from urllib.parse import unquote

from .encoding import normalized
from .patterns import pattern

_MAX_NAME_BYTES = 100
_DEVICE = pattern(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|\Z)", re.IGNORECASE)
_UNSAFE_IN_ID = pattern(r"[^a-z0-9_@.-]|\A[.@]|\.\Z")
_UNPORTABLE = pattern(r'[<>:"|?*]|[. ]\Z|~\d')
_DATED = pattern(r"(\d{4})-(\d\d)-(\d\d)(?:[-_ T].*)?", re.ASCII)


def name_of_id(id_: str, reserved: str = "") -> str:
    """Return a name for an id, one to one even where case is ignored. Plain ids stay as they are.

    `Ann` is `+ann`, other characters are percent-encoded, and a long id ends in `~` and a hash.
    """
    name = _UNSAFE_IN_ID.sub(lambda match: _escaped(match[0]), id_)
    if name == reserved or _DEVICE.match(name):
        name = _escaped(name[0]) + name[1:]
    return name if len(name) <= _MAX_NAME_BYTES else f"{name[:60]}~h{_digest(id_, 32)}"


def id_of_name(name: str, reserved: str = "") -> str | None:
    """Return the id that has this name; None if none has, or if the name holds only its hash."""
    id_ = unquote(re.sub(r"\+([a-z])", lambda match: match[1].upper(), name))
    return id_ if name_of_id(id_, reserved) == name else None


def is_hashed(name: str) -> bool:
    return "~h" in name


def slug(title: str) -> str:
    """Return a readable file name for a title. Titles differing in case or spacing share one."""
    spaced = loosened(title)
    name = "".join(char if _fits_a_slug(char) else "-" for char in spaced).strip(".-")
    if name == spaced and len(name.encode()) <= _MAX_NAME_BYTES and not _DEVICE.match(name):
        return name
    short = re.sub(r"[-.]+", "-", name).encode()[:70].decode("utf-8", "ignore").strip("-")
    return f"{short or 'topic'}-{_digest(spaced, 8)}"


def folded(name: str) -> str:
    """Return the name as a disk that ignores case and Unicode composition sees it."""
    return name.lower() if name.isascii() else normalized("NFC", name.casefold())


def containing(names: Collection[str], part: str) -> list[str]:
    """Return the names that have this part, ignoring case and spacing. It scales to thousands."""
    joined, part = "\0".join(names), loosened(part)
    whole = loosened(joined)
    if part not in whole:
        return []
    originals = joined.split("\0")
    found, number, start = [], 0, 0
    while (at := whole.find(part, start)) >= 0:
        number += whole.count("\0", start, at)
        found.append(originals[number])
        if not (start := whole.find("\0", at) + 1):
            break
        number += 1
    return found


def loosened(name: str) -> str:
    """Return a name in which neither case nor spacing counts."""
    return "-".join(folded(name).split())


def is_portable(name: str) -> bool:
    """Return whether Windows too would store a file under exactly this name."""
    return not (_UNPORTABLE.search(name) or _DEVICE.match(name))


def day_of(stem: str) -> date | None:
    """Return the day of a log named `2030-03-10` or `2030-03-10-pier`."""
    match = _DATED.fullmatch(stem) if stem[:1].isdigit() else None
    try:
        return date(*map(int, match.groups())) if match else None
    except ValueError:
        return None


def _escaped(char: str) -> str:
    if "A" <= char <= "Z":
        return "+" + char.lower()
    return "".join(f"%{byte:02x}" for byte in char.encode("utf-8", "surrogatepass"))


def _fits_a_slug(char: str) -> bool:
    return char in "-_." or unicodedata.category(char)[0] in "LMN"


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:length]


def matches(pattern: str, path: str) -> bool:
    """Return whether a path fits a glob, in which `*` stays in a folder and `**` crosses them.

    A pattern with no `/` matches a name at any depth.
    """
    parts = folded(path).split("/")
    wanted = folded(pattern + "**" if pattern.endswith("/") else pattern).split("/")
    if len(wanted) == 1:
        wanted.insert(0, "**")
    reached = {0}
    for piece in wanted:
        if piece == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {
                at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], piece)
            }
        if not reached:
            return False
    return len(parts) in reached
