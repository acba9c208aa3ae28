"""Choosing the sources of a note that a model saves: the person's sentences that it came from.

The choice goes by words, so it is a good guess and not a proof. That is enough for its two uses.
Forgetting hides the sources, quotes them in its reply, and can be undone. After a web lookup, the
source is given to later turns in place of the note, and it is the person's own message whichever
one is chosen.
"""

from __future__ import annotations

from collections.abc import Sequence

from .._core.citations import Said, cited_messages, is_of_this_turn, latest_in_conversation
from .._core.reading import Reading
from .._format.retractions import Sentence, hashed
from .._format.sources import Citation
from .._language.likeness import (
    content_words,
    covering,
    distinctive,
    names_in,
    with_synonyms,
    without_question,
)
from .._language.numbers import unsaid_numbers
from .._language.words import terms_of, written_words
from .._text.blocks import Block
from .._text.expiry import without_mark

_MAX_MESSAGES = 20
#: After a web lookup, only so many of the person's last messages can be a source.
_MAX_SHOWN_MESSAGES = 3
_MAX_SHOWN_CHARS = 600


def sources_in_turn(reading: Reading, note: Block, replaced: str = "") -> list[Citation]:
    """Return the sources of a note that the caller's turn is saving, perhaps in another's place."""
    latest = latest_in_conversation(reading, _MAX_MESSAGES) if reading.actor.turn else []
    theirs = [said for said in latest if said.is_the_persons]
    asked = [said for said in theirs if is_of_this_turn(reading, said)]
    if replaced:
        # "My flight is at 9" has words of "Flight is at 11", but it states the old note.
        added = content_words(note.text) - content_words(replaced)
        theirs = [s for s in theirs if s in asked or added.intersection(terms_of(s.message.text))]
    return sources_among(note, theirs, asked) if theirs else []


def sources_among(note: Block, messages: Sequence[Said], asked: Sequence[Said]) -> list[Citation]:
    """Return the sentences that together have most of the note's words.

    One of the turn's own messages, `asked`, needs one such word, and an earlier one needs two. In
    the message just before, one rare word such as "warfarin" is enough. If no sentence counts, the
    note is in wholly other words, and the turn's message is taken.
    """
    sentences = [(said, one) for said in messages for one in said.sentences]
    words = content_words(note.text)
    just_before = [one for one in messages if one not in asked][-1:]
    terms = []
    for said, sentence in sentences:
        shared = words.intersection(terms_of(sentence.text))
        is_near = said in asked or (said in just_before and distinctive(shared))
        terms.append((shared, 1 if is_near else 2))
    chosen = [sentences[at] for at in covering(words, terms)]
    whole = [(said, one) for said in asked for one in said.own_sentences]
    chosen = chosen or [pair for pair in whole if without_question(pair[1].text)] or whole
    cited = [said.cited_by(note.key, sentence) for said, sentence in chosen]
    # The reply of the turn that saves a note tends to repeat it, even if its message does not.
    return cited + [said.cited_by(note.key) for said in asked if said not in dict(chosen)]


def source_to_show(reading: Reading, note: Block, replaced: str = "") -> list[Citation]:
    """Return the source of a labelled turn's note, or nothing if the person did not say it.

    It is the best of the person's last three messages. That message must hold half of the note's
    words, and not only in questions. If the note replaces another, only its new words count.
    """
    speaker = reading.audience.speaker if reading.audience else None
    latest = latest_in_conversation(reading, _MAX_MESSAGES)
    theirs = [said for said in latest if said.is_the_persons][-_MAX_SHOWN_MESSAGES:]
    known = reading.disclose.trusted_text(reading.briefing(reading.own))
    known = "\n".join([known, replaced, speaker or "", *(said.message.text for said in theirs)])
    if not names_in(note.text) <= set(terms_of(known)):
        return []
    if unsaid_numbers(without_mark(note.text), known):
        return []
    words = content_words(note.text)
    words = words - content_words(f"{replaced} {speaker or ''}") or words
    best: tuple[int, list[Citation]] = (0, [])
    for before, said in zip([None, *theirs], theirs, strict=False):
        sentences = _showable(reading, said)
        terms = [(with_synonyms(set(terms_of(one.text))), 1) for one in sentences]
        chosen = covering(words, terms)
        count = len(words & set().union(*(terms[at][0] for at in chosen)))
        told = with_synonyms({t for one in sentences for t in terms_of(without_question(one.text))})
        if 2 * count >= len(words) and count >= best[0] and words & told:
            best = count, [said.cited_by(note.key, sentences[at]) for at in chosen]
            # "ive played since i was 12" needs the message before it, which names the cello.
            unsaid = distinctive(words).difference(*(own for own, _ in terms))
            for one in _showable(reading, before) if before else ():
                if before and not unsaid.isdisjoint(terms_of(one.text)):
                    best[1].append(before.cited_by(note.key, one))
    return best[1]


def subject_line(reading: Reading, note: Block, old: str, cited: Sequence[Citation]) -> set[str]:
    """Return the line that says what a correction is about, if its message does not say that."""
    messages = cited_messages(reading, reading.own, cited)
    unsaid = content_words(note.text) & content_words(old)
    unsaid -= with_synonyms({term for said in messages for term in terms_of(said.message.text)})
    words = {word.lower() for word in written_words(old) if unsaid.intersection(terms_of(word))}
    return {f"subject {note.key} {','.join(sorted(hashed(words)))}"} if words else set()


def _showable(reading: Reading, said: Said) -> list[Sentence]:
    """Return the person's own sentences of a message, except long ones and forgotten ones."""
    hidden = reading.retractions(reading.own).id_of
    return [s for s in said.own_sentences if len(s.text) <= _MAX_SHOWN_CHARS and not hidden(s)]
