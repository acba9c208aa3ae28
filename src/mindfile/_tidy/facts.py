"""Checking a wording from the host's own policy for slips.

A reword or a merge must keep each *fact* of the old notes, and add none. A fact here is a literal,
such as a number with its unit, a date, an address or an identifier, or else a word that looks like
a name or stands where a fact would. Nor may the wording move a negation, turn a word into its
opposite, or swap two names or numbers.

This goes by word lists, so it proves nothing, and a model's wordings go to `wording.py` instead.
Where it cannot tell a fact from a plain word, it takes it for a fact.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import regex

from .._language.likeness import content_words, is_negation
from .._language.numbers import unsaid_numbers
from .._language.sentences import sentences_in
from .._language.vocabulary import entries, in_any_language, rows
from .._language.words import UNSPACED, fold, stem, written_words
from .._text.blocks import squeezed
from .._text.expiry import UNTIL
from .wording import NAMING, normal

_OPENERS = entries("fillers") | in_any_language("common") | entries("openers")
#: The words that spell a number. Those of other languages count unless they are English too.
_FOREIGN_COUNTS = in_any_language("numbers") - in_any_language("grammar") - _OPENERS
_COUNTS = frozenset(filter(str.isalpha, {*entries("numbers"), *_FOREIGN_COUNTS, "half"}))
_DAYS = frozenset[str]().union(
    *map(entries, ("weekdays", "yesterday", "today", "tomorrow", "recurring")),
    (names[0] for names in rows("months") if names != ["may"]),
)
_FILLERS = entries("fillers")
_COMMON = _FILLERS | in_any_language("common")
_CLAUSE = regex.compile(r"[.;!?](?=\s|\Z)|[\n。；]|\bbut\b")


_SHORT = {"hr": "hour", "h": "hour", "min": "minute", "sec": "second", "%": "percent"}
_UNITS = (
    "[ap]\\.?m|[kmcµn]?[gmlsw]|[kmgt]i?b|k?wh|[kmg]?hz|mcg|h|hrs?|mins?|secs?|lbs?|oz|ft|mi|k|"
    "(?:second|minute|hour|day|week|month|year|mile|metre|meter|euro|dollar|pound|cent)s?|"
    "percent|usd|eur|gbp|°[cf]?"
)
_ALNUM = rf"[[\p{{L}}\p{{M}}\p{{N}}_]--[{UNSPACED}]]"
_LITERAL = regex.compile(
    rf"""`(?P<code>[^`\n]+)`
    |(?P<url>\b(?:[a-z][a-z0-9+]{{1,20}}://|www\.)[^\s<>"`]*[^\s<>"`.,;:!?)\]*'])
    |(?<!\w)["“](?P<code>[^"“”\n]{{1,60}}?)[.,]?["”]
    |~~|(?<!\S)(?:[<>!=]=|[<>≤≥≠])(?=\ [-\d\p{{Sc}}])|!=|≠
    |(?P<box>\[[\ xX]\])
    |(?P<token>(?:(?<![\w)])(?:--?|[~.]{{0,2}}/|[+−<>≤≥.@\#])|\p{{Sc}})?
        {_ALNUM}++(?:(?:[-./:@+=\\]{{1,3}}|(?<=\d),(?=\d)){_ALNUM}++)*+(?:[%\p{{Sc}}\#]|\+\+?)?)""",
    regex.V1 | regex.VERBOSE,
)
_PLAIN = regex.compile(
    r"[\p{L}\p{M}]+(?:(?:-(?:to|of|the|and|in|by|a))*-[\p{L}\p{M}]+)?|and/or|e\.g|i\.e"
)
_MEASURE = regex.compile(
    rf"(?<![\w.,-])(-?\d[\d.,:]*+(?:-\d[\d.,:]*+)?)[ -]?({_UNITS}|[%\p{{Sc}}])(?![\w-])", regex.I
)
_AMOUNT = r"(?:(?<![\w.,:/-])\p{Sc}?\d[\d.,]*+(?<![.,])|\b\L<counts>)"
#: Where a plain word carries a fact: as a unit, a bound, an identifier or an item of a list.
_TELLING = regex.compile(
    rf"""(?<!\b(?:in|since)\ ){_AMOUNT}(?=\ (?P<word>\p{{L}}+))
    |\b(?P<word>before|after|least|most|above|below|under|over|more|less)(?:\ than)?(?=\ {_AMOUNT})
    |\b\L<naming>(?=(?:\ is|:|\ =)\ (?P<word>\p{{L}}+))
    |\b(?:called|named)(?=\ (?P<word>\p{{L}}+))
    |\b(?P<word>\p{{L}}++)(?=-\p{{L}})|(?<=\p{{L}}-)(?P<word>\p{{L}}+)
    |(?<=,\ |\band\ |\bor\ )(?P<word>\p{{L}}++)(?=[,.;](?!\w)|\ and\b|\ or\b|$)""",
    regex.I | regex.M | regex.VERBOSE,
    counts=_COUNTS - {"one", "first", "second", "once"},
    naming=NAMING,
)
_STREET = regex.compile(
    r"\b\d+\w? (?:[\p{L}'-]+ ){1,3}(?:street|st|road|rd|avenue|ave|lane|ln|drive|square|close)\b",
    regex.I,
)
_JOINT = regex.compile(
    r"(?<=(?<!\S)\p{Sc}?[\d.,]{1,20})/(?=(?:hour|day|week|month|year)\b)"
    r"|(?<=(?<!\S)\d\d?:\d\d)\p{Pd}(?=\d\d?:\d\d)"
)
_WORD_OR_FIGURE = regex.compile(
    rf"\d++(?:[-.,:/]\d++)*+|[{UNSPACED}]|[[\p{{L}}\p{{M}}']--[{UNSPACED}]]+", regex.V1
)
_PART = regex.compile(r"(?<!\d),|,(?!\d)|[，()]|\b(?:and|because|so|since|while|whereas)\b")
#: The kind of thing in a place, and what stands beside it.
_Place = tuple[str, ...]
#: The name that a clause starts with, or "" for any, and the stem of a word that is said of it.
_Claim = tuple[str, str]
#: A word such as "never", with what it denies.
_Negation = tuple[str, set[_Claim]]


def problem_with(text: str, originals: Sequence[str], titles: Sequence[str] = ()) -> str | None:
    """Return why `text` cannot stand for these notes, or None. It may name their `titles`."""
    new, olds = _spelled_out(text), [_spelled_out(original) for original in originals]
    literals, forms, lost = _literals(new), _forms(new), _lost_endings(new, olds)
    for old in olds:
        for fact, count in _literals(old).items():
            # A bare number must be there as often as it was: "2 cats and 2 dogs" needs both.
            if literals[fact] < (count if fact.isdigit() else 1):
                lost.append(fact)
        lost += [w for w in (*_marked_words(old), *_telling_words(old)) if _form(w) not in forms]
    return f"it drops {_listed(lost)}" if lost else _distortion(new, olds, titles)


def problem_with_new(text: str, sources: Sequence[str], titles: Sequence[str] = ()) -> str | None:
    """Return why a new note does not follow from these sources, or None if it does.

    The sources stay as they are, so the new note may leave things out.
    """
    new, claim = _spelled_out(text), content_words(text)
    sentences = (sentence for source in sources for sentence in sentences_in(source))
    olds = [_spelled_out(sentence) for sentence in sentences if content_words(sentence) & claim]
    said = content_words("\n".join([*olds, *titles]))
    if not olds or 2 * len(claim & said) < len(claim):
        return "its sources do not say most of it"
    if marks := [m[0] for old in olds for m in UNTIL.finditer(old) if not UNTIL.search(new)]:
        return f"it drops {_listed(marks)}"
    opening = written_words(new)[:1]
    if opening and _is_name(opening[0], 0) and not content_words(opening[0]) <= said:
        subjects = (word for old in olds for word in written_words(old)[:1] if _is_name(word, 0))
        if lost := [word for word in subjects if _form(word) not in _forms(new)]:
            return f"it swaps {opening[0]!r} and {lost[0]!r}"
    return _distortion(new, olds, titles)


def _distortion(new: str, olds: Sequence[str], titles: Sequence[str]) -> str | None:
    """Return what the new text adds to the old ones or changes in their sense, or None."""
    old = "\n".join(olds)
    if invented := _inventions(new, olds, titles):
        return f"it adds {_listed(invented)}, which no note says"
    if word := _lost_negation(old, new):
        return f"it drops the negation {word!r}"
    if word := _lost_negation(new, old):
        return f"it adds the negation {word!r}"
    return _opposite(new, old) or _swap(new, old)


def _inventions(new: str, olds: Sequence[str], titles: Sequence[str]) -> list[str]:
    """Return the literals, names and numbers that the new text has and no old one does."""
    known = {fact for old in olds for fact in _literals(old)}
    said = normal("\n".join((*olds, *titles)))
    sayable = _forms(said)
    invented = [fact for fact in _literals(new) if fact not in known]
    invented += [word for word in _marked_words(new, surely=True) if _form(word) not in sayable]
    if not _forms(new) <= sayable:  # One of the new words may spell a number.
        invented += map(str, sorted(unsaid_numbers(new, said)))
    return invented


def _spelled_out(text: str) -> str:
    """Return a text with the likes of "$9/month" and "9:00-17:00" cut into their two facts."""
    return _JOINT.sub(" / ", regex.sub(r"\b([Ee])-mail", r"\1mail", normal(text)))


def _literals(text: str) -> Counter[str]:
    """Count what must be kept to the letter: numbers, dates, addresses, URLs and identifiers."""
    found = Counter(squeezed(match[0]).lower() for match in UNTIL.finditer(text))
    text = squeezed(UNTIL.sub(" ", text))
    found.update(match[0].lower() for match in _STREET.finditer(text))
    found.update(f"{number} {_unit(unit)}" for number, unit in _MEASURE.findall(text))
    for match in _LITERAL.finditer(_MEASURE.sub(r"\1 ", text)):
        token = match["code"] or match[0]
        if not match["token"] or not _PLAIN.fullmatch(token):
            found[token.lower() if match["box"] else token] += 1
    return found


def _unit(unit: str) -> str:
    """Return one spelling for each unit. Case counts in the short ones, as in "Mb" and "MB"."""
    word = unit.lower().replace(".", "")
    word = word.removesuffix("s") if len(word) > 2 else word
    return _SHORT.get(word) or (word if len(word) > 3 or word in ("am", "pm", "day") else unit)


def _marked_words(text: str, *, surely: bool = False) -> Iterator[str]:
    """Yield the names, days and numbers in words. `surely` leaves out what only may be a name."""
    for clause in _CLAUSE.split(_prose(text)):
        for at, word in enumerate(written_words(clause)):
            is_sure = at > 0 and word.istitle() and _bare(word) not in _COMMON
            is_named = _is_name(word, at) and (is_sure or not surely)
            if is_named or (not surely and _bare(word) in _COUNTS) or _form(word) in _DAYS:
                yield word


def _telling_words(text: str) -> Iterator[str]:
    """Yield the plain words that carry a fact by where they stand, as "boxes" in "5 boxes"."""
    for match in _TELLING.finditer(_prose(text)):
        word = match["word"]
        is_bound = word.lower() in ("before", "after", "more")
        is_verb = len(word) > 5 and word.endswith(("ed", "ly"))
        if is_bound or not (_bare(word) in _COMMON or is_negation(word) or is_verb):
            yield word


def _lost_endings(new: str, olds: Sequence[str]) -> list[str]:
    """Return the words that the new text lacks and that alone told two old notes apart.

    A merge of "allergic to peanuts" and "allergic to shellfish" must keep both last words.
    """
    notes = [words for old in olds if len(words := written_words(_prose(old))) > 1]
    openings = [tuple(map(_bare, words[:-1])) for words in notes]
    counts, kept = Counter(openings), set(map(_stem_of, written_words(new)))
    endings = (words[-1] for words, one in zip(notes, openings, strict=True) if counts[one] > 1)
    return [word for word in endings if _stem_of(word) not in kept]


def _prose(text: str) -> str:
    """Return a text without the marks and units that are compared as literals."""
    return _MEASURE.sub(r"\1 _", UNTIL.sub(" ", text))


def _form(word: str) -> str:
    return _bare(word).removesuffix("s")


def _forms(text: str) -> set[str]:
    return set(map(_form, written_words(text)))


def _listed(facts: list[str]) -> str:
    return ", ".join(map(repr, list(dict.fromkeys(facts))[:8]))


def _lost_negation(text: str, other: str) -> str | None:
    """Return a negation of one text that the other lacks, or has moved to something else."""
    (negations, affirmed), (theirs, their_affirmed) = _claims(text), _claims(other)
    their_denied = set[_Claim]().union(*(denied for _, denied in theirs))
    reversed_claims = their_affirmed - their_denied - affirmed
    for word, denied in negations:
        if not theirs or (denied and denied.isdisjoint(their_denied)) or denied & reversed_claims:
            return word
    return None


def _claims(text: str) -> tuple[list[_Negation], set[_Claim]]:
    """Return the negations of a text, and what it affirms.

    A word is listed by itself, and also with the name that its clause starts with. So "Ann never
    drives; Bob drives" differs from "Ann drives; Bob never drives".
    """
    negations, affirmed = list[_Negation](), set[_Claim]()
    for clause in _CLAUSE.split(text):
        subject, claims = "", affirmed
        for words in filter(None, map(written_words, _PART.split(clause))):
            denies = any(map(is_negation, words))
            # A part such as "fish or eggs" only carries on the one before it, such as "no meat".
            if denies or (len(words) > 1 and "or" not in words):
                claims = set() if denies else affirmed  # What precedes a negation is not affirmed.
                if _is_name(words[0], 0):
                    subject = _bare(words.pop(0))
            for word in words:
                if is_negation(word):
                    claims = set()
                    negations.append((word, claims))
                elif _bare(word) not in _COMMON:
                    claims.update([("", _stem_of(word)), (subject, _stem_of(word))])
    return negations, affirmed


def _opposite(new: str, old: str) -> str | None:
    had, has = (set(written_words(text.casefold())) for text in (old, new))
    for pair in (pair.split("/") for pair in sorted(entries("opposites"))):
        for one, other in (pair, pair[::-1]):
            if one in had - has and other in has - had:
                return f"it turns {one!r} into {other!r}"
    return None


def _swap(new: str, old: str) -> str | None:
    """Look for two names or numbers, each of which stands where only another stood before."""
    names = {_bare(word) for word in written_words(old) if _is_name(word, 0)}
    held: dict[_Place, set[str]] = defaultdict(set)
    for thing, place in _places(old, names):
        held[place].add(thing)
    taken = [(t, p) for t, p in _places(new, names) if p in held and t not in held[p]]
    astray = {thing for thing, _ in taken}
    for place, thing in {place: thing for thing, place in taken}.items():
        if others := held[place] & astray:
            return f"it swaps {thing!r} and {min(others)!r}"
    return None


def _places(text: str, names: set[str]) -> Iterator[tuple[str, _Place]]:
    """Yield each name, day and number, once for each way to describe where it stands."""
    for clause in _CLAUSE.split(text):
        name = ""
        for part in _PART.split(clause):
            words = [w for w in map(_bare, _WORD_OR_FIGURE.findall(part)) if w not in _FILLERS]
            for at, word in enumerate(words):
                if word[0].isdigit() or word in _COUNTS:
                    kind = "number"
                elif word.removesuffix("s") in _DAYS:
                    kind = "day"
                elif word in names:
                    kind, name = "name", word
                else:
                    continue
                if name and kind != "name":
                    yield word, (kind, "of", name)
                for reach in (1, 2):
                    if at >= reach:
                        yield word, (kind, "after", *map(_stem_of, words[at - reach : at]))
                    if at + reach < len(words):
                        yield word, (kind, "before", *map(_stem_of, words[at + 1 : at + 1 + reach]))


def _bare(word: str) -> str:
    return word.casefold().removesuffix("'s")


def _stem_of(word: str) -> str:
    """Return the stem of a word as it is written."""
    return stem(fold(_bare(word)))


def stems(text: str) -> set[str]:
    """Return the stems of the words that say what a text is about."""
    return {_stem_of(word) for word in written_words(text) if _bare(word) not in _COMMON}


def _is_name(word: str, at: int) -> bool:
    """Return whether a word may be a name, given its position in its clause.

    In a script without capitals, any word may be one.
    """
    is_common = (
        _bare(word) in _OPENERS and (at == 0 or _bare(word) == "i") and not word[1:].isupper()
    )
    return not (word.islower() or is_common or is_negation(word))
