"""Proof that two wordings say the same.

No word list can tell a synonym from a changed fact. So `says_the_same` accepts only the old notes'
own words in their order, less some filler and, in a merge, an opening that two notes share:

    "Allergic to nuts" + "Allergic to fish"  ->  "Allergic to nuts and fish"

It tries every way to match the old words against the new ones. What it cannot prove, a person
decides. `gist` is stricter still, and gives a key by which duplicates are found in one pass.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from .._language.likeness import is_negation
from .._language.vocabulary import entries
from .._text.encoding import normalized

_END = r"(?:[\s。，；、]|\Z)"
_TOKEN = re.compile(
    # Any marks behind a plain word are stops, and are no part of it.
    rf"[^\W\d_]+(?:['-][^\W\d_]+)*(?=[.,;!]*{_END})"
    # Code and quotations count to the letter, and so does the depth of a list's child.
    r"""|`{3}.*?`{3}|`[^`]+`|"[^"\n]*"|“[^”\n]*”|\n *(?=[-*+] |\d+[.)] )"""
    # Anything else loses at most one stop. The marks in "git add .", ":q!" and "./..." stay.
    rf"| \.+(?!\S)|[^\s。，；、]+?(?=(?:(?<![./])\.|[,;])?{_END})|\S",
    re.DOTALL,
)
_STOPS, _COMMAS = set(".;!。；"), set(",，、")
#: Each of these may be dropped wherever it stands, except beside a negation, as in "not really".
_FILLERS = (
    "it should be noted that", "it is worth noting that", "it is important to note that",
    "please note that", "the", "really", "actually", "basically", "please", "wirklich", "vraiment",
    "realmente", "действительно",
)  # fmt: skip
_OPENING_FILLERS = ("note that", "remember that")
_INNER_FILLERS = ("that is", "that are", "which is", "which are")
#: After these words, "a" is a name, as in "vitamin a".
_LETTERED = re.compile("vitamin|type|plan|option|grade|group|hepatitis|class|block|gate|team|model")
#: These words govern what follows them, so a note that has one may not run on into the next.
_CONDITION = re.compile("if|when|only|until|while|who|whose|that|which|or|either")
_SHORT_WORDS = 3
#: After one of these words, a plain word is an identifier, as in "the host is kestrel".
NAMING = entries("naming")
#: After these words, "a" surely is an article. Elsewhere it may be a name, or not English.
_BEFORE_ARTICLE = re.compile(
    "is|was|has|have|had|as|in|on|at|for|with|of|to|wants|needs|owns|prefers"
)
_NOT_PLAIN = NAMING | {"the", "a", "an"}
_CHILD = re.compile(r"\n( *)(?=[-*+] |\d+[.)] )")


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
    """Return what a reviewer should look at, such as "drops 'three' and adds '3'"."""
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
    """Return a text's words and marks, with "." for each kind of stop and none at the end.

    A word is put in lower case unless its case counts, as in "5 Mb", "US" and "the branch is Main".
    """
    found = _TOKEN.findall(normal(text).strip())
    while found and found[-1] in _STOPS:
        found.pop()
    is_shouted = text.isupper() and sum(map(str.isupper, found)) > 2
    is_naming, tokens = False, []
    for before, token in pairwise([".", *found]):
        if token in _STOPS:
            token, is_naming = ".", False
        elif not (token.islower() or is_naming or before[-1].isdigit()):
            is_word = token.replace("'", "").replace("-", "").rstrip(":").isalpha()
            is_letter = len(token) == 1 and before not in _STOPS
            if is_word and (is_shouted or (token == token.capitalize() and not is_letter)):
                token = token.lower()
        is_naming = is_naming or token.strip("*:").lower() in NAMING
        tokens.append(token)
    return tokens


def _is_cut_of(new: list[str], old: list[str]) -> bool:
    return len(new) in _ends(new, 0, old, 0)


def _ends(new: list[str], start: int, old: list[str], skipped: int) -> set[int]:
    """Return where in `new` a note can end, if it is there from `start` on but for filler.

    The note's first `skipped` words are those that it shares with the note before it.
    """
    places: list[set[int]] = [set() for _ in range(len(old) + 1)]
    places[skipped].add(start)
    for at in range(skipped, len(old)):
        if places[at]:
            places[at + 1].update(p + 1 for p in places[at] if new[p : p + 1] == [old[at]])
            for length in _filler_lengths(old, at):
                places[at + length].update(places[at])
    return places[-1] - {start}


def _filler_lengths(old: list[str], at: int) -> Iterator[int]:
    """Yield the length of each run of filler that starts here and may be dropped."""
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
    """Return whether the word is an English "a" or "an" that may be dropped.

    It is not in "a few" or "vitamin a", nor in the Spanish "pagó a Bob" or the German "an lassen".
    """
    word, after = old[at], "".join(old[at + 1 : at + 2])
    if word not in ("a", "an") or after in ("", ".", ",", "few", "little"):
        return False
    if not "".join(old).isascii() or (at and _LETTERED.fullmatch(old[at - 1])):
        return False
    return word == "a" or after[0].lower() in "aeiouh"


def _starts(
    new: list[str], at: int, last: list[str] | None, old: list[str]
) -> Iterator[tuple[int, int]]:
    """Yield where in `new` the next note may start, and how many first words it may leave out."""
    if last is None:
        yield at, 0
        return
    if new[at : at + 1] == ["."]:
        yield at + 1, 0
    # After a comma or an "and", a negation or a condition would reach into the next note.
    if any(is_negation(word) or _CONDITION.fullmatch(word) for word in (*last, *old[1:])):
        return
    for joint in (["and"], [",", "and"], *([comma] for comma in _COMMAS)):
        if new[at : at + len(joint)] != joint:
            continue
        yield at + len(joint), 0
        for shared in range(1, min(len(last), len(old))):
            if last[:shared] == old[:shared] and _is_short(last[shared:]):
                yield at + len(joint), shared


def _is_short(rest: list[str]) -> bool:
    """Return whether so little follows a shared opening that it still holds for the next note.

    A longer rest may bring in someone else, whom the next note would then seem to be about.
    """
    return len(rest) <= _SHORT_WORDS and not any(token.endswith((".", "!")) for token in rest)


def normal(text: str) -> str:
    """Return a text with one form of each accented letter and of the apostrophe."""
    return normalized("NFC", text).replace("’", "'")


def gist(text: str) -> str:
    """Return a key that notes share if they differ only in case, spacing, stops and articles."""
    if "`" in text or "|" in text:
        return text  # In code and in tables, every character counts.
    text = _CHILD.sub(lambda match: f" \0{len(match[1])} ", normal(text))
    words = text.replace("can't", "can not").replace("n't", " not").split()
    kept, is_literal = [], False
    for at, word in enumerate(words):
        if word.isalpha() and word.islower() and word not in _NOT_PLAIN:
            kept.append(word)  # Most words are such, and nothing below would change them.
            continue
        before, after = words[at - 1].lower() if at else "", "".join(words[at + 1 : at + 2])
        core = word[2:-2] if word[:2] == word[-2:] == "**" else word
        core = core.removesuffix(".") if core.strip(".") else core
        plain = core.rstrip(",;:!")
        divides = core.endswith((",", ";", "!")) and after not in ("", "and", "or", "but")
        if plain.isalpha() and not is_negation(plain):
            core = plain
        is_unit = before[-1:].isdigit()  # "5 Mb" is not "5 mb".
        is_word = core.isalpha() and core.istitle() and (len(core) > 1 or not at)
        core = core.lower() if is_word and not (is_unit or is_literal) else core
        is_literal |= plain.lower() in NAMING
        is_article = word in ("the", "The") or (
            word in ("a", "an")
            and bool(_BEFORE_ARTICLE.fullmatch(before))
            and after not in ("few", "little")
        )
        if not is_article or is_unit or not after:
            kept.append(core + "," if divides else core)
    return " ".join(kept)
