"""The word lists. Each language has a file in `data/`, and `english.txt` explains every list.

To add a language, add its file and name it in `LANGUAGES`. Text in a language that has no file is
still searched. Its commonest words then count for little because they are common in the memory.
"""

from __future__ import annotations

import os
import re
from functools import cache

ENGLISH = "english"
#: By Snowball's names. If a text's words fit two languages equally well, the earlier one is taken.
LANGUAGES = (
    ENGLISH, "german", "spanish", "french", "italian", "portuguese", "dutch", "swedish", "danish",
    "norwegian", "finnish", "polish", "czech", "romanian", "hungarian", "turkish", "indonesian",
    "vietnamese", "russian", "ukrainian", "greek", "arabic", "persian", "hebrew", "hindi",
    "chinese", "japanese", "korean", "thai",
)  # fmt: skip
#: The languages whose entries are looked for inside a longer run of letters.
UNSPACED = ("chinese", "japanese", "korean", "thai")


def rows(name: str, language: str = ENGLISH) -> list[list[str]]:
    """Return the entries of a list line by line, for a list in which each line has a meaning."""
    return [line.split() for line in _lists(language).get(name, "").splitlines() if line]


@cache
def entries(name: str, language: str = ENGLISH) -> frozenset[str]:
    """Return the entries of one language's list, such as `entries("small talk", "german")`."""
    return frozenset(_lists(language).get(name, "").split())


@cache
def in_any_language(name: str) -> frozenset[str]:
    """Return the entries of a list in all languages together."""
    return frozenset[str]().union(*(entries(name, language) for language in LANGUAGES))


@cache
def everyday_words() -> frozenset[str]:
    """Return the English words that any text may have, and that so tell little about one."""
    return entries("everyday") | entries("small talk") | entries("framing")


@cache
def _lists(language: str) -> dict[str, str]:
    path = os.path.join(os.path.dirname(__file__), "data", f"{language}.txt")
    with open(path, encoding="utf-8") as file:
        parts = re.split(r"(?m)^\[(.+)\]$", re.sub(r"(?m)^#.*", "", file.read()))
    return dict(zip(parts[1::2], parts[2::2], strict=True))
