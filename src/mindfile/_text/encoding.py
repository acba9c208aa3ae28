"""Turning bytes, as people save them, into text with LF line ends, and back again.

Features work on clean text. When they save a file, `encode_like` gives it its old encoding and line
ends again, so that an edit changes only the lines that it names.

`normalized` gives a text in one of Unicode's normal forms, for comparing it with another.
"""

from __future__ import annotations

import codecs
import hashlib
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

from .._errors import InvalidInputError
from .diffs import changed_ranges, split_lines
from .patterns import pattern

_BOMS = {  # UTF-32 first: its little-endian mark starts with UTF-16's
    "utf-32-le": b"\xff\xfe\x00\x00",
    "utf-32-be": b"\x00\x00\xfe\xff",
    "utf-16-le": b"\xff\xfe",
    "utf-16-be": b"\xfe\xff",
    "utf-8": b"\xef\xbb\xbf",
}
# Python's cp1252 leaves five bytes undefined; Windows maps them to the same code point.
_FROM_1252 = {byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256)}
_TO_1252 = {ord(char): byte for byte, char in _FROM_1252.items()}
_STRAY_BYTES = {0xDC00 + byte: _FROM_1252[byte] for byte in range(128, 256)}
#: The name of the guess. A code page that a setting names has Python's name for it, as "cp1252".
_GUESS = "windows-1252"
_COMMON_CODE_PAGES = (
    *(f"cp{number}" for number in (*range(1250, 1259), 437, 850, 852, 866, 874, 932, 949, 950)),
    *(f"iso8859-{number}" for number in (2, 5, 6, 7, 15)),
    *("gb18030", "euc_jp", "koi8_u", "mac_roman", "mac_cyrillic"),
)
_CRLF = pattern(r"(?<!\r)\r+\n")


class Raw(NamedTuple):
    """Text with its own line ends, from which `to_bytes` gives back the very same bytes."""

    text: str
    encoding: str
    guessed: bool = False


def version_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def code_page_named(name: object) -> str | None:
    """Return Python's name for an encoding, or None unless it leaves ASCII as it is."""
    sample = "- [a](b) +1 ~\r\n\t"
    try:
        is_code_page = isinstance(name, str) and sample.encode().decode(name) == sample
        return codecs.lookup(str(name)).name if is_code_page else None
    except (LookupError, ValueError):
        return None


def from_bytes(data: bytes, code_page: str | None = None) -> Raw | None:
    """Decode bytes so that they can be restored exactly. Return None if they are not text.

    `code_page` is for bytes that are not Unicode. It comes from `code_page_named`, or is the
    `encoding` of an earlier result.
    """
    for codec, bom in _BOMS.items():
        if data.startswith(bom):
            errors = "surrogateescape" if codec == "utf-8" else "strict"
            return _strictly(data[len(bom) :], codec, errors, f"{codec}+bom", guessed=False)
    if b"\0" in data:
        for codec, high in (("utf-16-le", data[1::2]), ("utf-16-be", data[::2])):
            if high.count(0) * 2 > len(high):
                return _strictly(data, codec, "strict", codec, guessed=True)
        return None
    try:
        return Raw(data.decode(), "utf-8")
    except UnicodeDecodeError:
        if code_page and code_page != _GUESS and (raw := _in_code_page(data, code_page)):
            return raw
        if not data.decode("utf-8", "ignore").isascii():  # UTF-8 with a few bytes pasted in
            return Raw(data.decode("utf-8", "surrogateescape"), "utf-8", guessed=True)
        return Raw(data.decode("latin-1").translate(_FROM_1252), _GUESS, guessed=True)


def _strictly(data: bytes, codec: str, errors: str, name: str, *, guessed: bool) -> Raw | None:
    try:
        text = data.decode(codec, errors)
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else Raw(text, name, guessed)


def _in_code_page(data: bytes, code_page: str) -> Raw | None:
    """Decode in a code page, but only if encoding the text gives back these very bytes."""
    try:
        text = data.decode(code_page)
        return Raw(text, code_page) if text.encode(code_page) == data else None
    except (ValueError, LookupError):
        return None


def to_bytes(text: str, encoding: str) -> bytes:
    """Undo `from_bytes`. Raise `ValueError` if the encoding cannot hold the text."""
    if encoding == _GUESS:
        return codecs.charmap_encode(text, "strict", _TO_1252)[0]
    codec, _, bom = encoding.partition("+")
    return (_BOMS[codec] if bom else b"") + text.encode(codec, "surrogateescape")


def readable(text: str) -> str:
    """Show the stray bytes of a mostly UTF-8 file as the Windows-1252 they most likely are."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.translate(_STRAY_BYTES).encode("utf-8", "replace").decode()
    return text


def with_lf(text: str) -> str:
    if "\r" not in text:
        return text
    return _CRLF.sub("\n", text) if "\n" in text else text.replace("\r", "\n")


def clean(raw: Raw) -> str:
    """Return the text that every feature works on: the same however the file was saved."""
    return with_lf(readable(raw.text))


def text_of(data: bytes | None, code_page: str | None = None) -> str:
    """Return the clean text of bytes. It is empty if there are none, or they are not text."""
    raw = from_bytes(data or b"", code_page)
    return clean(raw) if raw else ""


def encode_like(old: Raw | None, text: str) -> bytes:
    """Encode new text the way the old file was saved. Unchanged lines keep their bytes.

    If the file's code page cannot hold the text, the whole file becomes UTF-8. That is refused if
    the code page is only a guess, because a wrong guess would garble the old lines for good.
    """
    if old is None:
        return text.encode()
    saved = _saved_like(old.text, text)
    with suppress(UnicodeEncodeError):
        data = to_bytes(saved, old.encoding)
        is_code_page = not old.guessed and not old.encoding.startswith("utf-")
        # A short text in a code page may happen to be valid UTF-8, and would be read as that.
        if not is_code_page or text_of(data, old.encoding) == with_lf(saved):
            return data
    if old.guessed:
        raise InvalidInputError(
            "Nothing was changed: the file is not UTF-8, and Windows-1252, which is only a guess "
            "at its code page, cannot hold the new text. Name the code page in the setting "
            'encoding, such as encoding = "cp1251", or save the file as UTF-8.'
        )
    return to_bytes(saved, "utf-8")


def edit_in_any_code_page(data: bytes, edit: Callable[[str], str]) -> bytes:
    """Apply an edit to a file whose code page is unknown, by trying each common one in turn.

    It is for an edit that removes a given text. In a wrong code page that text is not found, so
    nothing changes. In the right one it goes, and all other bytes stay as they are.
    """
    for code_page in _COMMON_CODE_PAGES:
        with suppress(UnicodeError):
            saved = data.decode(code_page, "surrogateescape")
            text = clean(Raw(saved, code_page))
            if saved.encode(code_page, "surrogateescape") == data and (new := edit(text)) != text:
                data = _saved_like(saved, new).encode(code_page, "surrogateescape")
    return data


def _saved_like(old: str, text: str) -> str:
    """New text with the line ends and the stray bytes of the old."""
    if not old:
        return text
    if "\r\n" in text:
        text = with_lf(text)
    old_text = with_lf(readable(old))
    if old_text == old:
        return text
    if "\r" in old and "\n" not in old:
        return _saved_like(old.replace("\r", "\n"), text).replace("\n", "\r")
    newline = "\r\n" if old.count("\r\n") * 2 > old.count("\n") else "\n"
    saved, old_lines, lines = split_lines(old), split_lines(old_text), split_lines(text)
    # A line that only moves, or gains a line end, keeps its stray bytes too.
    spellings = {a.rstrip("\r\n"): b.rstrip("\r\n") for a, b in zip(old_lines, saved, strict=True)}

    def as_saved(line: str) -> str:
        words = line.rstrip("\r\n")
        return spellings.get(words, words) + line[len(words) :].replace("\n", newline)

    for start, end, new_start, new_end in reversed(changed_ranges(old_lines, lines)):
        saved[start:end] = map(as_saved, lines[new_start:new_end])
    return "".join(saved)


#: Python sorts a run of accents in quadratic time. No accent is ASCII, a space or (but for two
#: half-width Japanese signs) a letter, so this matches any run that is long enough to matter.
_LONG_RUN = pattern(r"(?:[^\w\s\x00-\x7f]|[\uff9e\uff9f]){64}")


def normalized(form: Literal["NFC", "NFD", "NFKC", "NFKD"], text: str) -> str:
    """Like `unicodedata.normalize`, but an absurdly long run of accents goes in pieces."""
    if text.isascii():
        return text
    if len(text) <= 256 or b"?" * 64 not in text.encode("ascii", "replace"):
        return unicodedata.normalize(form, text)  # all its runs of non-ASCII are short
    ends = [run.end() for run in _LONG_RUN.finditer(text)]
    pieces = (text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return "".join(unicodedata.normalize(form, piece) for piece in pieces)
