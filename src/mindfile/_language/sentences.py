"""Cutting text into sentences.

Forgetting hides single sentences, and knows each by a hash of its text. So where a sentence ends
is part of the stored format: if the cuts moved, a forgotten sentence would no longer be known.
That is why the words that this file goes by are written here, and not in `data/`.
"""

from __future__ import annotations

import re

from .._text.patterns import pattern

_BREAK = pattern(r"""(?<![.!?…])[.!?…]++["'”’»)\]*_]*+\s++|[。！？।]++\s*+|(?<!\s)\s*?\n\s*+""")
_LAST_WORD = pattern(r"[\w.]{1,12}\Z")
_ABBREVIATION = pattern("mr|mrs|ms|dr|prof|st|vs|etc|no|nr|approx|ca|inc|ltd|jr|sr|bzw|hr|fr|ул")
#: After a single letter and a full stop, these words start a new sentence, as in "I take vitamin D.
#: My bike is teal." Any other word is taken for a surname, as in "J. Smith".
_NEW_SENTENCE = pattern(
    r"(?:I|My|We|Our|You|Your|He|His|She|Her|It|Its|They|Their|The|This|That|These|Those|There|An?"
    r"|And|But|So|Also|Then|Now|If|What|When|Where|Who|Why|How|Is|Are|Can|Could|Please|Thanks"
    r"|Ich|Meine?|Wir|Das|Je|Mon|Nous|Yo|Mi|Я|Мы|Мой|Моя)(?![\w.-])"
)


def sentence_spans(text: str, *, as_format_1: bool = False) -> list[tuple[int, int]]:
    """Return where each sentence starts and ends, with the space after it. They cover the text.

    Format 1 never ended a sentence after a single letter. With `as_format_1`, this gives the
    longer sentences whose hashes that format has stored.
    """
    starts = [0]
    for mark in _BREAK.finditer(text):
        is_inside = mark.start() > starts[-1] and mark.end() < len(text)
        if is_inside and _ends_sentence(text, mark, as_format_1):
            starts.append(mark.end())
    return list(zip(starts, [*starts[1:], len(text)], strict=True))


def sentences_in(text: str) -> list[str]:
    """Return a text's sentences, without the space around them."""
    return [one for start, end in sentence_spans(text) if (one := text[start:end].strip())]


def is_question(sentence: str) -> bool:
    """Return whether a sentence ends in a question mark."""
    return sentence.rstrip("\"'”’»)!*_ ").endswith(("?", "？", "؟"))


def _ends_sentence(text: str, mark: re.Match[str], as_format_1: bool) -> bool:
    if mark[0][0].isspace():  # A line that goes on in lower case was only wrapped.
        return mark[0].count("\n") > 1 or not text[mark.end()].islower()
    if mark[0].rstrip() != "." or "\n" in mark[0]:
        return True
    last = _LAST_WORD.search(text, max(mark.start() - 12, 0), mark.start())
    word = last[0].casefold() if last else ""
    if word.replace(".", "").isalpha() and all(len(one) == 1 for one in word.split(".")):
        is_latin_phrase = word in ("e.g", "i.e")
        return not (as_format_1 or is_latin_phrase) and bool(_NEW_SENTENCE.match(text, mark.end()))
    return not _ABBREVIATION.fullmatch(word)
