"""Unicode's normal forms, in time that is linear in the text."""

from __future__ import annotations

import unicodedata
from typing import Literal

from .patterns import pattern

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
