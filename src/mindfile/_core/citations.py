"""Following a note's sources to the messages that they point at, and to what came of those.

`_format/sources.py` says how the pointers are stored. Each names the byte at which its message
started, so following one reads a few lines of one transcript, however long that is.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import NamedTuple

from .._errors import UnreadableError
from .._format.layout import CONVERSATIONS, Space, conversation_name, digest, digest_path, stem_of
from .._format.retractions import (
    Sentence,
    hashed,
    place_of,
    sentences_of_file,
    sentences_of_message,
    version_of_digest,
)
from .._format.sources import Citation
from .._format.transcripts import (
    Message,
    latest_messages,
    messages_in,
    transcript_name,
    transcript_path,
)
from .._language.likeness import content_words
from .._language.words import terms_of, written_words
from .._text import frontmatter
from .._text.blocks import Block, squeezed
from .._text.names import day_of
from .._text.patterns import pattern
from ..storage import View
from .contents import Contents

#: What a person passes on within a message: lines behind `>`, and fenced blocks.
PASTED = pattern(r"(?ms)^ *>[^\n]*|```.*?(?:```|\Z)")
#: In a busy channel, a reply may come this many messages after the one that it answers.
_REPLY_REACH = 20
_FIRST_READ_BYTES = 4096
#: A longer message is shown in a note's place only by its best sentence and that one's neighbours.
_WHOLE_CHARS = 300
_MAX_SHOWN_MESSAGES = 2


class Said(NamedTuple):
    """A message, with its transcript's name in the space and the byte at which it starts."""

    name: str
    offset: int
    message: Message

    @property
    def sentences(self) -> list[Sentence]:
        return sentences_of_message(self.message)

    @property
    def is_the_persons(self) -> bool:
        """Whether a person said it, and the host did not mark it as from outside."""
        return self.message.role == "person" and not self.message.outside

    @property
    def own_sentences(self) -> list[Sentence]:
        """Its sentences, without those that the person only quoted or pasted."""
        own = PASTED.sub("\n", self.message.text)
        return [one for one in self.sentences if own is self.message.text or one.text in own]

    def cited_by(self, note: str, sentence: Sentence | None = None) -> Citation:
        """Return a pointer to one of its sentences. With none, it points only to the turn."""
        key = sentence.key[1] if sentence else "-"
        return Citation(note, digest(self.name), place_of(self.message), key, offset=self.offset)

    def cited_in(self, citations: Iterable[Citation]) -> list[Sentence]:
        """Return those of its sentences that the citations point to."""
        keys = {citation.key for citation in citations}
        return [one for one in self.sentences if one.key in keys or one.format_1_key in keys]


def latest_in_conversation(reading: Contents, count: int) -> list[Said]:
    """Return the last messages of the conversation that the caller's turn is in, oldest first."""
    path = transcript_path(reading.own, conversation_name(reading.actor.conversation))
    with suppress(UnreadableError):
        latest = islice(latest_messages(reading.view, path), count)
        return [Said(reading.own.name(path), at, message) for at, _, message in latest][::-1]
    return []


def is_of_this_turn(reading: Contents, said: Said) -> bool:
    actor = reading.actor
    return said.message.turn is not None and said.message.turn in (actor.turn, actor.asked_in)


def name_with_hash(reading: Contents, space: Space, name_hash: str) -> str | None:
    """Return the name of the space's file or transcript whose name has this hash.

    A transcript that retention has deleted is still known by its digest.
    """
    cache, key = reading.store.cache, ("names by hash", space)
    names: dict[str, str] = cache.get(key) or {}
    if name_hash not in names:
        transcripts = (f"{CONVERSATIONS}/{n}" for n in reading.children(space.path(CONVERSATIONS)))
        files = reading.kinds(space)
        digested = (transcript_name(stem_of(n)) for n in files if files[n] == "digest")
        names = {digest(name): name for name in (*transcripts, *digested, *files)}
        cache.put(key, names, 200 * len(names))
    return names.get(name_hash)


def cited_message(reading: Contents, space: Space, citation: Citation) -> Said | None:
    """Return the message that a citation points into, or None if it is gone."""

    def at(name: str, offset: int) -> Said | None:
        first = next(messages_from(reading.view, space, name, offset), None)
        return first if first and place_of(first.message) == citation.place else None

    with suppress(UnreadableError):
        if not (name := name_with_hash(reading, space, citation.file)):
            return None
        if found := at(name, citation.offset):
            return found
        # The message has moved or gone. One pass finds the places of all, and they are kept.
        key = ("places", space, name, reading.history(space).epoch)
        offsets: dict[str, int | None] = reading.store.cache.get(key) or {}
        if (offset := offsets.get(citation.place, 0)) is None or (found := at(name, offset)):
            return found
        every = messages_from(reading.view, space, name, 0)
        offsets = offsets | {citation.place: None} | {place_of(s.message): s.offset for s in every}
        reading.store.cache.put(key, offsets, min(150 * len(offsets), 8 * 1024 * 1024))
        return None if (offset := offsets[citation.place]) is None else at(name, offset)
    return None


def cited_messages(reading: Contents, space: Space, citations: Iterable[Citation]) -> list[Said]:
    """Return the messages that the citations point into, each once."""
    by_place = {citation.place: citation for citation in citations}
    return list(filter(None, (cited_message(reading, space, one) for one in by_place.values())))


def messages_from(view: View, space: Space, name: str, offset: int) -> Iterator[Said]:
    """Yield a transcript's messages from this byte on. It reads only as far as the caller goes."""
    path, length = space.path(name), _FIRST_READ_BYTES
    while data := view.read(path, offset, length):
        if b"\0" in data:  # UTF-16 can be read only from its start.
            every = messages_in(view.read(path) or b"")
            yield from (Said(name, at, message) for at, _, message in every if at >= offset)
            return
        end = len(data) if len(data) < length else data.rfind(b"\n") + 1
        yield from (Said(name, at, one) for at, _, one in messages_in(data[:end], offset))
        offset, length = offset + end, length * 4


def replies_to(reading: Contents, space: Space, said: Said) -> list[Said]:
    """Return the agent's messages that follow this one directly, or are of the same turn."""
    replies, is_next = [], True
    for one in islice(messages_from(reading.view, space, said.name, said.offset), 1, _REPLY_REACH):
        is_reply, turn = one.message.role == "agent", one.message.turn
        is_next = is_next and is_reply
        if is_next or (is_reply and turn is not None and turn == said.message.turn):
            replies.append(one)
        elif space.kind != "channel" and turn != said.message.turn:
            break
    return replies


def written_in_answer(reading: Contents, space: Space, messages: Iterable[Said]) -> list[Sentence]:
    """Return the sentences of the replies and the log lines of these messages' turns."""
    asked = list(messages)
    replies = [reply for said in asked for reply in replies_to(reading, space, said)]
    found = [sentence for reply in replies for sentence in reply.sentences]
    return found + logged_in(reading, space, (said.message.turn for said in (*asked, *replies)))


def logged_in(reading: Contents, space: Space, turns: Iterable[str | None]) -> list[Sentence]:
    """Return the sentences that these turns wrote in the log."""
    found = []
    for record in reading.history(space).of_turns(set(filter(None, turns))):
        for file in record.files:
            if reading.access.kind(space, file.name) == "log":
                logged = sentences_of_file(file.name, file.added)
                found += [one for one in logged if not (len(one.text) == 10 and day_of(one.text))]
    return found


def digests_of(reading: Contents, space: Space, transcripts: Iterable[str]) -> list[Sentence]:
    """Return all sentences of these conversations' digests. To hide them has each written anew."""
    found = []
    for name in set(transcripts):
        with suppress(UnreadableError):
            if file := reading.stored(path := reading.actual(digest_path(space, stem_of(name)))):
                body = file.text[frontmatter.header_length(file.text) :]
                found += sentences_of_file(space.name(path), body)
                found.append(version_of_digest(path, file.version))
    return found


def source_in_place_of(reading: Contents, space: Space, note: Block) -> str | None:
    """Return the person's message that a labelled note came from, as later turns are given it.

    The note's own wording may have been steered by a web page, but the person's words cannot have
    been. Returns None if the note has no source, or if that was forgotten, corrected or dropped.
    """
    sources, hidden = reading.sources(space), reading.retractions(space).id_of
    citations = sources.of(note.key)
    messages = cited_messages(reading, space, citations)
    messages.sort(key=lambda said: (said.message.at or reading.now, said.offset))
    shown: list[str] = []
    for said in reversed(messages[-_MAX_SHOWN_MESSAGES:]):
        left, cited = [s for s in said.own_sentences if not hidden(s)], said.cited_in(citations)
        if not (cited and said.is_the_persons and set(cited) <= set(left)):
            break  # An earlier message only serves to explain a later one.
        words = _best_part(left, cited, content_words(note.text))
        shown.insert(0, quotation(reading, space, said.message, words))
    # "75 now" means nothing by itself. The judge has agreed that it corrects a trusted note, so the
    # words that the new note has kept of that one say what it is about.
    kept = sources.subjects.get(note.key, frozenset())
    subject = sorted({w.lower() for w in written_words(note.text) if hashed([w.lower()]) <= kept})
    about = f" (a correction about: {', '.join(subject)})" if subject else ""
    return " ".join(shown) + about if shown else None


def _best_part(sentences: list[Sentence], cited: list[Sentence], words: frozenset[str]) -> str:
    """Return a short message whole, and of a long one the best sentence with its neighbours."""
    texts = [one.text for one in sentences]
    if sum(map(len, texts)) <= _WHOLE_CHARS:
        return " ".join(texts)
    at = sentences.index(max(cited, key=lambda one: len(words.intersection(terms_of(one.text)))))
    # Under "Never do these:", an item of a list means the opposite of what it says.
    lead_in = [text for text in texts[: max(at - 1, 0)] if text.endswith((":", "："))][-1:]
    before, after = texts[max(at - 1, 0) : at], texts[at + 1 : at + 2]
    return " ".join([*map(_cut, lead_in + before), texts[at], *map(_cut, after)])


def day_said(reading: Contents, message: Message) -> date:
    """Return the day of a message, in the workspace's time zone."""
    return (message.at or reading.now).astimezone(reading.now.tzinfo).date()


def quotation(reading: Contents, space: Space, message: Message, words: str) -> str:
    """Return words of a message with its day and speaker, as the guidance explains them."""
    day = day_said(reading, message)
    speaker = squeezed(message.speaker or "")[:60] if space.kind == "channel" else ""
    return f'On {day} {speaker or "the person"} said: "{squeezed(words)}"'


def _cut(text: str) -> str:
    return text if len(text) <= _WHOLE_CHARS else f"{text[:_WHOLE_CHARS]}…"
