"""Bytes as people save them, to text with LF line ends, and back again."""

from __future__ import annotations

import hashlib
import re
from typing import NamedTuple

from .diffs import changed_ranges, split_lines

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
_CRLF = re.compile(r"(?<!\r)\r+\n")


class Raw(NamedTuple):
    """Text with its own line ends, from which `to_bytes` gives back the very same bytes."""

    text: str
    encoding: str
    guessed: bool = False


def version_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def from_bytes(data: bytes) -> Raw | None:
    """Decode without loss; None for what is not text."""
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
        if not data.decode("utf-8", "ignore").isascii():  # UTF-8 with a few bytes pasted in
            return Raw(data.decode("utf-8", "surrogateescape"), "utf-8", guessed=True)
        return Raw(data.decode("latin-1").translate(_FROM_1252), "windows-1252", guessed=True)


def _strictly(data: bytes, codec: str, errors: str, name: str, *, guessed: bool) -> Raw | None:
    try:
        text = data.decode(codec, errors)
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else Raw(text, name, guessed)


def to_bytes(text: str, encoding: str) -> bytes:
    """Encode; text that Windows-1252 cannot hold becomes UTF-8 rather than lose a character."""
    if encoding == "windows-1252":
        if all(ord(char) in _TO_1252 for char in set(text)):
            data = text.translate(_TO_1252).encode("latin-1")
            reread = from_bytes(data)
            if reread and reread.text == text:
                return data
        return text.encode()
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
    """The text that every feature works on: the same however the file was saved."""
    return with_lf(readable(raw.text))


def text_of(data: bytes | None) -> str:
    """Clean text of bytes that are known to be text; empty for a missing file."""
    raw = from_bytes(data or b"")
    return clean(raw) if raw else ""


def encode_like(old: Raw | None, text: str) -> bytes:
    """Encode new text the way the old file was saved. Unchanged lines keep their bytes."""
    if old is None or not old.text:
        return to_bytes(text, old.encoding if old else "utf-8")
    if "\r\n" in text:
        text = with_lf(text)
    old_text = clean(old)
    if old_text == old.text:
        return to_bytes(text, old.encoding)
    if "\r" in old.text and "\n" not in old.text:
        return to_bytes(text.replace("\n", "\r"), old.encoding)
    newline = "\r\n" if old.text.count("\r\n") * 2 > old.text.count("\n") else "\n"
    saved, lines = split_lines(old.text), split_lines(text)
    for start, end, new_start, new_end in reversed(changed_ranges(split_lines(old_text), lines)):
        saved[start:end] = [line.replace("\n", newline) for line in lines[new_start:new_end]]
    return to_bytes("".join(saved), old.encoding)
