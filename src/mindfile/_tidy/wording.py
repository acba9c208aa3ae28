"""Proof that a new wording says just what the old ones did.

No word list can tell "active" turned into "off" from a synonym. So this accepts only the notes'
own words in their order, less some filler and, in a merge, an opening that two notes share.
Whatever it cannot prove, a person decides.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .._language.cues import is_negation
from .words import NAMING, normal

#: Code and quotations count to the letter, and so does the depth of a list's child.
_TOKEN = re.compile(
    r"""`{3}.*?`{3}|`[^`]+`|"[^"\n]*"|“[^”\n]*”|\n *(?=[-*+] |\d+[.)] )"""
    r"""|[^\s。，；、]+?(?=[.,;!]*(?:[\s。，；、]|\Z))|\S""",
    re.DOTALL,
)
_STOPS, _COMMAS = set(".;!。；"), set(",，、")
#: Each may go wherever it stands, except beside a negation: "not really".
_FILLERS = (
    "it should be noted that", "it is worth noting that", "it is important to note that",
    "please note that", "the", "really", "actually", "basically", "please", "wirklich", "vraiment",
    "realmente", "действительно",
)  # fmt: skip
_OPENING_FILLERS = ("note that", "remember that")
_INNER_FILLERS = ("that is", "that are", "which is", "which are")
#: After these, "a" is a name.
_LETTERED = ("vitamin", "type", "plan", "option", "grade", "group", "hepatitis", "class",
             "block", "gate", "team", "model")  # fmt: skip
_CONDITIONS = (
    "if",
    "when",
    "only",
    "until",
    "while",
    "who",
    "whose",
    "that",
    "which",
    "or",
    "either",
)
_SHORT_WORDS = 3


def says_the_same(text: str, originals: Sequence[str]) -> bool:
    """Whether `text` is provably these notes, one after another, and nothing else."""
    new = _tokens(text)
    #: For each way to match the notes so far: how far into `text` it got, and its last note.
    reached: set[tuple[int, int | None]] = {(0, None)}
    olds = [_tokens(original) for original in originals]
    for number, old in enumerate(olds):
        is_repeat = any(_is_cut_of(one, old) or _is_cut_of(old, one) for one in olds[:number])
        reached = (reached if is_repeat else set()) | {
            (end, number)
            for at, last in reached
            for start, skipped in _starts(new, at, None if last is None else olds[last], old)
            for end in _ends(new, start, old, skipped)
        }
    return any(end == len(new) for end, _ in reached)


def difference(text: str, originals: Sequence[str]) -> str:
    """What a reviewer should look at."""
    new, old = (
        dict.fromkeys(re.findall(r"[\w']+", normal(one).casefold()))
        for one in (text, "\n".join(originals))
    )
    dropped, added = [w for w in old if w not in new], [w for w in new if w not in old]
    parts = [
        f"{verb} {', '.join(map(repr, words[:8]))}"
        for verb, words in (("drops", dropped), ("adds", added))
        if words
    ]
    return " and ".join(parts) or "rearranges the words"


def _tokens(text: str) -> list[str]:
    tokens = ["." if token in _STOPS else token for token in _TOKEN.findall(normal(text).strip())]
    while tokens[-1:] == ["."]:
        tokens.pop()
    is_shouted = text.isupper() and len(tokens) > 2
    return [
        _folded(token, before, is_shouted)
        for before, token in zip(["", *tokens], tokens, strict=False)
    ]


def _folded(token: str, before: str, is_shouted: bool) -> str:
    """Case counts in `5 Mb`, `US`, `iPhone` and `branch Main`."""
    is_literal = before[-1:].isdigit() or before.lower() in NAMING
    is_word = token.replace("'", "").replace("-", "").rstrip(":").isalpha()
    if is_literal or not is_word:
        return token
    is_letter = len(token) == 1 and before not in ("", ".")
    if is_shouted or (token == token.capitalize() and not is_letter):
        return token.lower()
    return token


def _is_cut_of(new: list[str], old: list[str]) -> bool:
    return len(new) in _ends(new, 0, old, 0)


def _ends(new: list[str], start: int, old: list[str], skipped: int) -> set[int]:
    """Where in `new` the note can end, if it is there from `start` on with only filler missing."""
    places: list[set[int]] = [set() for _ in range(len(old) + 1)]
    places[skipped].add(start)
    for at in range(skipped, len(old)):
        if places[at]:
            places[at + 1].update(p + 1 for p in places[at] if new[p : p + 1] == [old[at]])
            for length in _filler_lengths(old, at):
                places[at + length].update(places[at])
    return places[-1] - {start}


def _filler_lengths(old: list[str], at: int) -> Iterator[int]:
    before = old[at - 1] if at else ""
    is_opening = before in ("", ".")
    if before in NAMING or before[-1:].isdigit():
        return
    phrases = [*_FILLERS, *(_OPENING_FILLERS if is_opening else _INNER_FILLERS)]
    if _is_article(old, at):
        phrases.append(old[at])
    for words in map(str.split, phrases):
        end = at + len(words)
        if old[at:end] != words:
            continue
        neighbours = [] if is_opening else [before, *old[end : end + 1]]
        if words[0] in ("the", "a", "an") or not any(map(is_negation, neighbours)):
            yield len(words)
            if is_opening and old[end : end + 1] == [","]:
                yield len(words) + 1


def _is_article(old: list[str], at: int) -> bool:
    """Not in "a few" or "vitamin a", nor in the Spanish "pagó a Bob" or the German "an lassen"."""
    word, after = old[at], "".join(old[at + 1 : at + 2])
    if word not in ("a", "an") or after in ("", ".", ",", "few", "little"):
        return False
    if not "".join(old).isascii() or (at and old[at - 1] in _LETTERED):
        return False
    return word == "a" or after[0].lower() in "aeiouh"


def _starts(
    new: list[str], at: int, last: list[str] | None, old: list[str]
) -> Iterator[tuple[int, int]]:
    """Where in `new` the next note may start, and how many of its first words it may leave out."""
    if last is None:
        yield at, 0
        return
    if new[at : at + 1] == ["."]:
        yield at + 1, 0
    # After a comma or an "and", a negation or a condition would reach into the next note.
    if any(is_negation(word) or word in _CONDITIONS for word in (*last, *old[1:])):
        return
    for joint in (["and"], [",", "and"], *([comma] for comma in _COMMAS)):
        if new[at : at + len(joint)] != joint:
            continue
        yield at + len(joint), 0
        for shared in range(1, min(len(last), len(old))):
            if last[:shared] == old[:shared] and _is_short(last[shared:]):
                yield at + len(joint), shared


def _is_short(rest: list[str]) -> bool:
    """A longer rest may bring in someone else, whom the next note would then seem to be about."""
    return len(rest) <= _SHORT_WORDS and "." not in rest
