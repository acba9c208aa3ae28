"""Other ways in which a word may be written: with a typo, with a prefix, or in another alphabet.

Each function only makes candidates, such as "invoice" and a few hundred non-words for "invoce".
Recall then asks its index which of them the store has, so no dictionary is needed.
"""

from __future__ import annotations

import re

MIN_LETTERS, _MAX_LETTERS = 4, 20
_CYRILLIC = "абвгдежзийклмнопрстуфхцчшщъыьэюя"
_ALPHABETS = ("abcdefghijklmnopqrstuvwxyz", _CYRILLIC, "αβγδεζηθικλμνξοπρστυφχψω")
#: Hebrew joins "the", "and", "in", "to", "from", "as" and "that" to the next word.
_HEBREW_PREFIXES = ("", *"הובלמכש", "וה", "וב", "ול", "ומ", "מה", "שה", "שב", "של", "כש")

#: Each sound is written as one Latin letter. All vowels are "a", and ъ and ь are silent.
_SOUNDS = str.maketrans(_CYRILLIC + "eiouyqwzj", "abvgdagsaaklmnaprstafhsccc'a'aaaaaaaakvsg")
_SPELLINGS = (
    ("ph", "f"), ("t?ch|sh", "ч"), ("c(?=[eiy])", "s"), ("ck?", "k"), ("x", "ks"), ("qu", "kv"),
    ("дж", "ж"),
)  # fmt: skip
#: For each sound, the letters that a word which starts with it may start with.
_INITIALS = {
    "a": "aeiouyаеиоуэюя", "b": "bб", "c": "csчш", "d": "dд", "f": "fpф", "g": "gjгдж",
    "h": "hх", "k": "ckqк", "l": "lл", "m": "mм", "n": "nн", "p": "pп", "r": "rр", "s": "cszсзц",
    "t": "tт", "v": "vwв",
}  # fmt: skip


def one_slip_away(word: str) -> list[list[str]]:
    """Return what a folded word may be a typo of, in two groups with the likelier first.

    The first group has few members, so a word among them is seldom there by chance. The first
    letter is never changed: people rarely get it wrong, and changing it often makes another word.
    """
    letters = next((one for one in _ALPHABETS if set(word) <= set(one)), None)
    if not letters or not MIN_LETTERS <= len(word) <= _MAX_LETTERS:
        return []
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    swapped = [head + tail[1] + tail[0] + tail[2:] for head, tail in cuts[:-2]]
    shorter = [head + tail[1:] for head, tail in cuts[1:-1]]
    longer = [head + letter + tail for head, tail in cuts[1:] for letter in letters]
    changed = [head + letter + tail[1:] for head, tail in cuts[1:-1] for letter in letters]
    if len(word) == MIN_LETTERS:  # Nearly any change to so short a word makes another word.
        return [swapped, longer]
    return [swapped + shorter, longer + changed]


def with_other_prefixes(term: str) -> set[str]:
    """Return a Hebrew word with each prefix that it could have, such as "המפתח" for "מפתח".

    Only a dictionary could tell a prefix from a word's own first letter, so both are tried.
    """
    if not "א" <= term[0] <= "ת":
        return set()
    bases = {term.removeprefix(prefix) for prefix in _HEBREW_PREFIXES}
    bases = {base for base in bases if len(base) > 2} | {term}
    return {prefix + base for prefix in _HEBREW_PREFIXES for base in bases}


def sound_alike(one: str, other: str) -> bool:
    """Return whether two terms sound the same, but for an ending that a stemmer took off one."""
    short, long = sorted([_sound_of(one), _sound_of(other)], key=len)
    return long.startswith(short) and len(long) - len(short) <= (2 if len(short) > 5 else 0)


def _sound_of(term: str) -> str:
    """Return roughly how a term in Latin or Cyrillic letters sounds.

    Russian spells borrowed names by ear, so both "docker" and "докер" give "dakar".
    """
    for spelling, letters in _SPELLINGS:
        term = re.sub(spelling, letters, term)
    sounds = term.translate(_SOUNDS).replace("'", "")
    return re.sub(r"(.)\1+", r"\1", sounds[:1] + sounds[1:].replace("h", "")).rstrip("a")


def patterns_in_other_alphabet(term: str) -> list[str]:
    """Return patterns, in SQLite's GLOB syntax, that cover the terms which sound like this one."""
    sound, is_cyrillic = _sound_of(term), term[0] in _CYRILLIC
    if len(sound) < MIN_LETTERS or not sound.isascii() or not sound.isalpha():
        return []

    def letters(one: str) -> str:
        return "".join(it for it in _INITIALS[one] if it.isascii() == is_cyrillic)

    rest = "".join(f"*[{letters(one)}]" for one in sound[1:] if one in "bdlmnprt")
    return [f"{first}{rest}*" for first in letters(sound[0])]
