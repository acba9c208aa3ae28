"""Keeping the person's own words when the model's note of them cannot be trusted.

What a labelled turn words stays out of the briefing. But "I am allergic to penicillin" is no less
true for having been said after a web lookup. So code finds the sentences of the person's that state
the model's note, and saves those, verbatim. A page can at most choose which of them is kept.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from .._core.reading import Reading
from .._format.layout import conversation_name
from .._format.retractions import Sentence, sentences_of_message
from .._format.transcripts import Message, latest_messages, transcript_path
from .._text.blocks import BULLET, Block, squeezed
from .._text.patterns import pattern
from .._text.statements import may_hold, sentences_in, statement_of, without_question, words_in
from .notes import QUOTATION

_MAX_SENTENCES = 3
_MAX_CHARS = 500
#: How far back it looks. A conversation stays labelled for good, and may run for years.
_MAX_MESSAGES = 1000
#: What a person passes on within a message: lines behind `>`, and fenced blocks.
PASTED = pattern(r"^ *>[^\n]*|```.*?(?:```|\Z)", re.MULTILINE | re.DOTALL)


def quotations_for(reading: Reading, note: str) -> list[str]:
    """Notes that quote what the person said of this in the turn's conversation."""
    actor, space = reading.actor, reading.own
    path = transcript_path(space, conversation_name(actor.conversation))
    if reading.is_outside_name(path):
        return []
    found, claims, stems = [], sentences_in(note), words_in([note])
    for _, _, message in islice(latest_messages(reading.view, path), _MAX_MESSAGES):
        if not claims:
            break
        # Turns that name no conversation share a transcript, but no history.
        is_here = actor.conversation is not None or message.turn == actor.asked_in
        if not is_here or message.role != "person" or message.outside:
            continue
        for sentence, words in _quotable(message) if may_hold(message.text, stems) else ():
            told = without_question(words)
            stated = [claim for claim in claims if is_stated_by(claim, told, message.speaker)]
            if stated and sentence.key not in reading.retractions(space).ids:
                claims = [claim for claim in claims if claim not in stated]
                found.append(_as_note(reading, message, words))
    return found[:_MAX_SENTENCES]


def quoted_in(note: Block) -> str | None:
    quotation = QUOTATION.fullmatch(note.text)
    return quotation[1] if quotation else None


def is_stated_by(note: str, sentence: str, speaker: str | None = None) -> bool:
    """Whether the sentence has most of the note's words, or the note most of the sentence's."""
    claim, said = statement_of(note), statement_of(sentence)
    shared = claim.words & said.words
    if not shared or said.negations_of(shared) > len(claim.negations):
        return False
    if len(shared) >= 0.6 * len(claim.words - words_in([speaker])):  # who says "I", not their name
        return True
    return len(shared) >= 2 and len(shared) >= 0.7 * len(said.words)


def _quotable(message: Message) -> Iterator[tuple[Sentence, str]]:
    """Each sentence, with the words to quote: under "Never do these:", that line too."""
    pasted = "\n".join(PASTED.findall(message.text))
    lead_in = ""
    for sentence in sentences_of_message(message):
        words = squeezed(sentence.text)
        if words.endswith((":", "：")):
            lead_in = words + " "
            continue
        if bullet := BULLET.match(words):
            words = words[bullet.end() :]
        is_theirs = sentence.text not in pasted
        if is_theirs and len(lead_in + words) <= _MAX_CHARS:
            yield sentence, lead_in + words


def _as_note(reading: Reading, message: Message, words: str) -> str:
    """`QUOTATION` matches it."""
    day = (message.at or reading.now).astimezone(reading.now.tzinfo).date()
    speaker = "the person"
    if reading.own.kind == "channel" and message.speaker:
        speaker = squeezed(message.speaker)[:60]
    return f'On {day} {speaker} said: "{words}"'
