"""How far two texts have the same words."""

from __future__ import annotations

from .._text.expiry import without_mark
from .detection import read_wording
from .words import terms_of


def content_words(text: str) -> frozenset[str]:
    """Return the terms that say what a text is about, without the grammar of its language."""
    return frozenset(terms_of(read_wording(without_mark(text)).content))
