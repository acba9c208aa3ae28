"""Sentences, and whether two of them state the same thing, as far as their words can tell.

No model is asked, so that the answer is the same every time and no web page can argue with it.
Words are compared by their starts, which serves in most languages; scripts without spaces are
compared by pairs of letters. A statement in wholly other words is not recognised.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from .expiry import without_mark
from .normal_forms import normalized
from .patterns import pattern


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


NEGATIONS = _set(
    "no not never none nobody nothing nowhere neither nor cannot without except unless avoid "
    "avoids dont doesnt didnt cant wont isnt unable dislike dislikes hate hates refuses stopped "
    "former formerly forbidden non nicht nie niemals kein keine keinen keinem keiner ohne "
    "pas jamais sans aucun aucune ni nunca sin não nem sem senza niet geen nooit zonder inte "
    "ikke aldrig ej bez değil yok asla không tidak bukan jangan не нет ни никогда нельзя без ні "
    "δεν μην όχι 不 没 沒 无 無 未 勿 안 못 لا لم لن ليس לא אין नहीं मत"
)
_POSSESSIVES = _set("my our your his her their mein meine mon ma mes mi mis мой моя мои")
#: Words that say nothing of what a sentence is about.
_COMMON = _POSSESSIVES | _set(
    "i me mine we us you he him she they them it its this that these those there here a an the "
    "am is are was were be been being has have had do does did will would shall should can could "
    "might must and or but so if then than because as at by for from in into of on to with about "
    "what which who when where how why some any all very really just also too actually now still "
    "please thanks ok okay yes well oh hi hello btw way fyi anyway got get user person customer "
    "said says told tells mentioned noted remember forget "
    "ich bin du er sie es wir ist sind hat habe der die das den dem ein eine einen und oder "
    "im zu von mit auf bei für gegen bitte je suis tu il elle nous est ai le la les un une des "
    "du de et ou en au à pour avec yo soy es el los las una y o con por para al del que tengo "
    "я мы ты вы он она они меня мне у и а но в во на с со к по из за что это"
)
_CALENDAR = (
    "monday tuesday wednesday thursday friday saturday sunday january february march april june "
    "july august september october november december"
)
_ABBREVIATIONS = _set("mr mrs ms dr prof st vs etc no nr approx ca inc ltd jr sr bzw hr fr ул")
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
#: What `\w` leaves out of words: the vowel signs of Indic scripts, Arabic and Hebrew.
_SIGNS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_WORD = pattern(rf"[{_UNSPACED}]+|\d+(?:[.,:]\d+)+|(?:(?![{_UNSPACED}])[\w'{_SIGNS}])+")
_IS_UNSPACED = pattern(f"[{_UNSPACED}]")
_PARTICLES = pattern("[的了是我你他她在吗呢吧对はがをにのでと]+|です|ます")
_BREAK = pattern(r"""(?<![.!?…])[.!?…]++["'”’»)\]*_]*+\s++|[。！？।]++\s*+|(?<!\s)\s*?\n\s*+""")
_CLAUSE_BREAK = pattern(r"[,;] |[，、；(]| (?:but|so|because|-|–|—) ")
#: How a statement about oneself starts, where a question would start with its verb.
_SAYS_I = pattern(r"(?i)(?:i|im|my|we|our|ich|meine?|wir|je|j|mon|ma|soy|mi|я|у меня)\b|我|私")
_LAST_WORD = pattern(r"[\w.]{1,12}\Z")
_ENDING = pattern(r"(?<=...)(?:ing|ed|es|[esy]|ie[sd]|[аеиоуыьэюяй]{1,2}|[аое]м|[еёи]т)\Z")
_CONTRACTION = pattern(r"'(?:s|m|d|re|ve|ll)\Z")
_AMOUNT = pattern(r"([\d.,:]+)([a-z]{1,3})")
_MAX_STEM_CHARS = 6
_MAX_TOKEN_CHARS = 40
_MAX_REMEMBERED = 20_000


class _Token(NamedTuple):
    """A word, or a run of letters in a script without spaces."""

    stems: tuple[str, ...]
    is_capital: bool
    has_digit: bool
    negates: bool
    #: Whether it is a word such as "my".
    owns: bool


class Statement(NamedTuple):
    """What a sentence or a note says, as stems."""

    words: frozenset[str]
    #: Those of them that are written like a name or a number.
    names: frozenset[str] = frozenset()
    #: The first word, if it may be whom the sentence is about: "Birch" or "my sister".
    subject: str | None = None
    #: For each negation, the words of its clause.
    negations: tuple[frozenset[str], ...] = ()

    def negations_of(self, words: frozenset[str]) -> int:
        return sum(1 for clause in self.negations if clause & words)


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Where each sentence starts and ends, with the space after it. They cover the whole text."""
    starts = [0]
    for mark in _BREAK.finditer(text):
        if mark.start() > starts[-1] and mark.end() < len(text) and _ends_sentence(text, mark):
            starts.append(mark.end())
    return list(zip(starts, [*starts[1:], len(text)], strict=True))


def sentences_in(text: str) -> list[str]:
    return [one for start, end in sentence_spans(text) if (one := text[start:end].strip())]


def is_question(sentence: str) -> bool:
    return sentence.rstrip("\"'”’»)!*_ ").endswith(("?", "？", "؟"))


def without_question(sentence: str) -> str:
    """What it tells: of "I am vegan, can you find a cafe?" the clause before the question."""
    if not is_question(sentence):
        return sentence
    first, *others = _CLAUSE_BREAK.split(sentence)
    return first if others and _SAYS_I.match(first) else ""


def is_negation(word: str) -> bool:
    return word.casefold() in NEGATIONS or word.casefold().endswith("n't")


def has_negation(text: str) -> bool:
    """Whether its `Statement` would have negations, at a fraction of the cost."""
    tokens = _WORD.findall(normalized("NFC", text).replace("’", "'"))
    return any(_token(one).negates for one in tokens)


def statement_of(text: str) -> Statement:
    words, names = set[str](), set[str]()
    subject, negations = None, list[frozenset[str]]()
    for sentence in sentences_in(_bare(text)):
        before = None
        for clause in _CLAUSE_BREAK.split(sentence.replace("’", "'")):
            tokens, count = list(map(_token, _WORD.findall(clause))), 0
            for token in tokens:
                stems, is_capital, has_digit, negates, _ = token
                if stems and not words and (is_capital or (before and before.owns)):
                    subject = stems[0]
                if has_digit or (before and is_capital):
                    names.update(stems)
                words.update(stems)
                before, count = token, count + negates
            if count:
                negations += [frozenset(stem for token in tokens for stem in token.stems)] * count
    return Statement(frozenset(words), frozenset(names), subject, tuple(negations))


def may_hold(text: str, stems: Iterable[str], everyday: Container[str] = ()) -> bool:
    """A quick test that is True at least for every text that has one of the stems.

    One that is among the `everyday` ones counts only beside another. The text may be a JSON string.
    """
    found = enumerate(_likely_stems(text, stems), 1)
    return any(count > 1 or stem not in everyday for count, stem in found)


def _likely_stems(text: str, stems: Iterable[str]) -> Iterator[str]:
    plain = _plain(text)
    for stem in filter(plain.replace(",", "").__contains__, stems):
        is_latin = stem.isascii() and stem.isalpha()
        if not is_latin or not all(map(_ends_in_letter, plain.split(stem)[:-1])):
            yield stem


def _ends_in_letter(text: str) -> bool:
    """Then no word starts behind it. The letter of an escape such as `\\n` does not count."""
    return "a" <= text[-1:] <= "z" and text[-2:-1] != "\\"


def words_in(texts: Iterable[str | None]) -> frozenset[str]:
    """The `words` of their statements, at a fraction of the cost."""
    found = (_WORD.findall(_bare(text).replace("’", "'")) for text in texts if text)
    return frozenset[str]().union(*[_token(one).stems for each in found for one in each])


def telling(names: frozenset[str]) -> frozenset[str]:
    """Without those that come up every day: small numbers, units, weekdays and months."""
    return frozenset(name for name in names if len(name) > 2) - words_in([_CALENDAR])


def long_words(stems: frozenset[str]) -> frozenset[str]:
    return frozenset(stem for stem in stems if len(stem) >= _MAX_STEM_CHARS)


def restates(sentence: Statement, fact: Statement) -> bool:
    """Whether a sentence says what the fact does, and not the like about something else.

    "Birch prefers email" does not restate "Acme prefers email", nor "Lives in York" "Lives in
    Leeds": each lacks a word of the other, and has one in its place.
    """
    shared = sentence.words & fact.words
    missing, extra = fact.words - shared, sentence.words - shared
    if not shared or bool(sentence.negations_of(shared)) != bool(fact.negations_of(shared)):
        return False
    if sentence.subject in extra and (len(shared) < 3 or fact.subject in missing):
        return False
    if not missing:
        return True
    if not extra:
        return len(shared) >= 2 and len(shared) >= len(missing)
    swaps_a_name = missing & fact.names and extra & sentence.names
    return not swaps_a_name and len(shared) >= 3 and len(shared) >= 1.5 * len(missing)


def echoes(sentence: Statement, fact: Statement) -> bool:
    """Whether a sentence gives much of the fact away, as a reply or a log line about it does."""
    shared = sentence.words & fact.words
    has_the_names = bool(fact.names) and fact.names <= shared
    if has_the_names and len(shared) >= 2:
        return True
    return restates(sentence._replace(negations=fact.negations), fact)


def _ends_sentence(text: str, mark: re.Match[str]) -> bool:
    if mark[0][0].isspace():  # a line that goes on in lower case was only wrapped
        return mark[0].count("\n") > 1 or not text[mark.end()].islower()
    if mark[0].rstrip() != "." or "\n" in mark[0]:
        return True
    last = _LAST_WORD.search(text, max(mark.start() - 12, 0), mark.start())
    word = last[0].casefold() if last else ""
    is_initial = word.replace(".", "").isalpha() and all(len(one) == 1 for one in word.split("."))
    return not (is_initial or word in _ABBREVIATIONS)


def _bare(text: str) -> str:
    return normalized("NFC", without_mark(text))


def _read_token(token: str) -> _Token:
    if _IS_UNSPACED.match(token):
        stems = tuple(_letter_pairs(token))
        negates = "ない" in token or "ません" in token or not NEGATIONS.isdisjoint(token)
    else:
        stems, negates = _stem(token[:_MAX_TOKEN_CHARS]), is_negation(token)
    has_digit, owns = any(map(str.isdigit, token)), token.casefold() in _POSSESSIVES
    return _Token(stems, token[0].isupper(), has_digit, negates, owns)


class _Tokens(dict[str, _Token]):
    """Most words have been seen before."""

    def __missing__(self, text: str) -> _Token:
        if len(self) > _MAX_REMEMBERED:
            self.clear()
        token = _read_token(text)
        if len(text) <= _MAX_TOKEN_CHARS:
            self[text] = token
        return token


_token = _Tokens().__getitem__


def _stem(token: str) -> tuple[str, ...]:
    word = token.casefold()
    if is_negation(word):
        return ()
    word = _CONTRACTION.sub("", word).strip("'_")
    if not word or word in _COMMON:
        return ()
    if amount := _AMOUNT.fullmatch(word):  # "3pm" is "3 pm"
        return amount[1].replace(",", ""), amount[2]
    if not word.isalpha() and any(map(str.isdigit, word)):
        return (_plain(word).replace(",", ""),)
    stem = _ENDING.sub("", _plain(word))
    if len(stem) > 1 and stem[-1] == stem[-2]:
        stem = stem[:-1]  # so that "planned" is "plans"
    return (stem[:_MAX_STEM_CHARS],)


def _plain(text: str) -> str:
    """In lower case and without accents."""
    if text.isascii():
        return text.lower()
    apart = normalized("NFD", text.casefold().replace("’", "'"))
    return normalized("NFC", re.sub("[\u0300-\u036f]", "", apart))


def _letter_pairs(run: str) -> Iterator[str]:
    for piece in _PARTICLES.split(run):
        if len(piece) == 1:
            yield piece
        yield from (piece[at : at + 2] for at in range(len(piece) - 1))
