"""Words that suggest what kind of note a text is, such as a rule or a fact about health.

A cue is only a hint. If one is missed, the note may leave a full briefing sooner, and recall still
finds it. If one is wrong, the note keeps its place, or its replacement waits for a person.
"""

from __future__ import annotations

import re
from functools import cache
from typing import Literal

from .._text.normal_forms import normalized
from .vocabulary import in_any_language
from .words import WORD, is_unspaced, written_words

Cue = Literal["rules", "possible rules", "vital", "lasting"]


def has_cue(text: str, *cues: Cue) -> bool:
    """Return whether the text has an entry of one of these lists, in any language."""
    plain = normalized("NFC", text).replace("’", "'").lower().strip("*_ ")
    return bool(_pattern(cues).search(plain))


def is_negation(word: str) -> bool:
    """Return whether a word is one such as "not" or "never", in any language."""
    return word.casefold() in in_any_language("negations") or word.casefold().endswith("n't")


def has_negation(text: str) -> bool:
    """Return whether any word of the text is a negation."""
    text = normalized("NFC", text).replace("’", "'")
    runs = [] if text.isascii() else list(filter(is_unspaced, WORD.findall(text)))
    inside_a_run = (one in run for run in runs for one in in_any_language("negations"))
    return any(map(is_negation, written_words(text))) or any(inside_a_run)


@cache
def _pattern(cues: tuple[Cue, ...]) -> re.Pattern[str]:
    at_word_start, anywhere = [], []
    for entry in sorted(entry for cue in cues for entry in in_any_language(cue)):
        if entry.startswith("*") or is_unspaced(entry):
            anywhere.append(entry.strip("*"))
        else:
            at_word_start.append(entry[:-1] if entry.endswith("*") else rf"{entry}\b")
    # One test for a word's start serves all the words, which is many times faster than one each.
    forms = [rf"\b(?:{'|'.join(at_word_start)})", *anywhere]
    return re.compile("|".join(forms).replace("_", " "))
