"""Finding the sentences that state a fact, in a space's messages, logs, digests and archive.

Hiding too little leaks what was to be forgotten, and hiding too much costs the person a fact. So
how close a sentence must be depends on whose it is and where it stands:

- The person's, anywhere: it must restate the fact, or be what the note was learned from.
- The person's, in the turn that saved the note or that asks to forget it: the closest sentences,
  unless another note accounts for them better.
- A model's (a reply, a log line, a digest): it is enough to give much of the fact away, or to use
  a name or a number that is known from this fact alone. Where the fact was said, any long word
  that is will do, and in its own turn any word.

So one word alone matters only as long as it may be known from this fact alone. Once the person is
found to use it in many other sentences, it is an everyday word, and a message or a line is read
only if it has a second of the fact's words too. That spares most of a long history.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Literal, NamedTuple

from .._core.history import blame
from .._core.reading import Reading
from .._errors import UnreadableError
from .._format.layout import Space, locate, stem_of
from .._format.retractions import RECORD_KINDS, Sentence, sentences_of_file, sentences_of_message
from .._format.sources import Sources
from .._format.transcripts import Message, decode_message, messages_in
from .._text import frontmatter
from .._text.blocks import Block, notes_in
from .._text.patterns import pattern
from .._text.statements import (
    Statement,
    echoes,
    is_question,
    long_words,
    may_hold,
    restates,
    statement_of,
    telling,
    words_in,
)
from .conversations import transcript_paths
from .notes import Placed, own_words
from .retries import first_attempts
from .topic_names import topic_name

#: A note in wholly other words than its message is taken to come from a message this short.
_MAX_GUESSED_SENTENCES = 3
#: A word is an everyday one once the person has used it in so many sentences about other things.
_EVERYDAY_SENTENCES = 50
#: A line break within a list item.
_WRAP = pattern(r"\n[ \t]+(?![-*+] |\d+[.)] )(?=\S)")
#: Between them, those of a transcript's line have nearly every digit.
_IDS_AND_TIMES = pattern(r'"(?:id|at|turn)":"[^"\\]*"')
#: "message" is anyone's but the agent's.
MentionKind = Literal["message", "reply", "log", "digest", "archive"]


class Fact(NamedTuple):
    text: str
    #: The words that its place adds: its headings, and its topic's name.
    setting: frozenset[str] = frozenset()
    #: The turn that saved it.
    turn: str | None = None
    #: Whether it may come from that turn's message although they have no word in common.
    is_from_person: bool = False
    #: The `Sentence.key` of each sentence that it was learned from.
    cited: frozenset[tuple[str, str]] = frozenset()


class Mention(NamedTuple):
    #: Of its file, in the space.
    name: str
    sentence: Sentence
    said: Statement
    kind: MentionKind
    turn: str | None = None
    is_outside: bool = False
    #: Whether only its turn says that it is the fact's source.
    is_guess: bool = False


class Mentions(NamedTuple):
    found: list[Mention]
    #: Gives the person's other sentences that have one of the fact's names, or may be its source.
    #: Each is compared with the notes, so take no more than are needed.
    related: Callable[[], Iterator[Mention]]
    #: Other notes that say much the same.
    similar: list[Placed]
    #: The fact's names and numbers that nothing else has.
    own_names: frozenset[str]
    #: All of its words that nothing else has.
    own_words: frozenset[str]


def facts_of(reading: Reading, path: str, notes: Collection[Block]) -> list[Fact]:
    space, name = locate(path)
    authors = blame(reading.history(space), {name: list(notes)})
    topic = topic_name(name) if reading.kind(path) == "topic" else None
    labelled = reading.outside_keys(path)
    sources = Sources.load(reading.view, space, reading.store.cache)
    facts = []
    for note in notes:
        record = authors.get((name, note.start))
        setting = words_in([topic, *note.headings])
        turn = record.turn if record else None
        cited = frozenset((one.place, one.sentence) for one in sources.of(note.key))
        facts.append(Fact(own_words(note.text), setting, turn, note.key not in labelled, cited))
    return facts


def messages_about(
    data: bytes, stems: Collection[str], turns: Collection[str] = (), everyday: Container[str] = ()
) -> Iterator[Message]:
    """A transcript's messages that may have any of these stems or turns. Few others are decoded.

    One of the `everyday` stems is not enough alone. They may grow in number on the way.
    """
    if b"\0" in data:  # UTF-16, whose lines cannot be tested as they are
        yield from (message for _, _, message in messages_in(data))
        return
    has_number = not all(map(str.isalpha, stems))

    def may_matter(piece: bytes) -> bool:
        text = piece.decode("utf-8", "replace")
        if "\\u" in text or "\ufffd" in text or any(map(text.__contains__, turns)):
            return True
        return may_hold(_IDS_AND_TIMES.sub("", text) if has_number else text, stems, everyday)

    if may_matter(data):
        yield from filter(None, map(decode_message, filter(may_matter, data.splitlines())))


class _OtherNotes:
    """Notes by their words. There may be thousands, so only those that matter are read in full."""

    def __init__(self, notes: Iterable[Placed]) -> None:
        self._notes = list(notes)
        self._sizes: list[int] = []
        #: For each word, the places in `_notes` of those that have it.
        self.words: dict[str, list[int]] = {}
        for at, note in enumerate(self._notes):
            words = words_in([own_words(note.block.text)])
            self._sizes.append(len(words))
            for word in words:
                self.words.setdefault(word, []).append(at)

    def sharing(
        self, words: Iterable[str], least: Callable[[int], float]
    ) -> Iterator[tuple[Placed, Statement]]:
        """Those that have enough of these words. `least` says how many, given a note's own."""
        counts = Counter(chain.from_iterable(self.words.get(word, ()) for word in words))
        for at in sorted(counts):
            if counts[at] >= least(self._sizes[at]):
                yield self._notes[at], statement_of(own_words(self._notes[at].block.text))


class _EverydayWords:
    """Those of some words that the person has often used without any other of the facts'."""

    def __init__(self, candidates: Iterable[str]) -> None:
        self._uses = dict.fromkeys(candidates, 0)

    def __contains__(self, word: object) -> bool:
        return self._uses.get(str(word), 0) >= _EVERYDAY_SENTENCES

    def count(self, shared: frozenset[str]) -> None:
        """`shared` are those of the facts' words that one sentence has."""
        for word in shared & self._uses.keys() if len(shared) == 1 else ():
            self._uses[word] += 1


class MentionFinder:
    """Reads a space once, and then answers for each of the facts that it was made for."""

    def __init__(
        self, reading: Reading, space: Space, facts: Collection[Fact], ignoring: str = ""
    ) -> None:
        """`ignoring` is the key of a note that is about to go, and so accounts for nothing."""
        self._reading, self._space = reading, space
        self._request = reading.actor.turn
        self._words = words_in(fact.text for fact in facts)
        self._speakers = set(words_in([reading.audience and reading.audience.speaker]))
        self._turns = {turn for turn in (self._request, *(fact.turn for fact in facts)) if turn}
        # A fact of one word, such as "Is vegan", is stated by that word however often.
        whole = [words for fact in facts if len(words := words_in([fact.text])) == 1]
        self._sentences = self._read(self._words.difference(*whole))
        cited = {key for fact in facts for key in fact.cited}
        if cited and not cited <= {one.sentence.key for one in self._sentences}:
            self._sentences = self._read(())  # a source may share only an everyday word
        self._notes = _OtherNotes(self._other_notes(ignoring))

    def find(self, fact: Fact) -> Mentions:
        wanted = statement_of(fact.text)
        near = [
            _in_setting(one, fact.setting)
            for one in self._sentences
            if one.said.words & wanted.words or (one.turn and one.turn == fact.turn)
        ]
        theirs = [one for one in near if one.kind == "message"]
        found = self._of_people(theirs, fact, wanted)
        hidden = {one.sentence for one in found}
        others = [one for one in theirs if one.sentence not in hidden]

        known = {word for one in others for word in one.said.words}
        known.update(self._notes.words)
        names = wanted.names.union(*(one.said.names & wanted.words for one in near))
        # Whom the fact is about is no secret, and their name is in many a reply.
        names -= self._speakers
        if wanted.subject and names - {wanted.subject}:
            names -= {wanted.subject}
        names = telling(names)
        known |= self._speakers
        said_in = {stem_of(one.name) for one in found}  # a digest has its transcript's stem
        guessed = wanted.words.union(*(one.said.words for one in found if one.is_guess))
        for one in near:
            if one.kind == "message":
                continue
            if one.turn is not None and one.turn in (fact.turn, self._request):
                giveaways = guessed - known
            elif stem_of(one.name) in said_in:
                giveaways = (names | long_words(wanted.words)) - known
            else:
                giveaways = names - known
            if one.kind == "archive":  # it holds notes, which are judged like the person's words
                is_stated = restates(one.said, wanted)
            else:
                is_stated = echoes(one.said, wanted) or bool(one.said.words & giveaways)
            if is_stated or _is_same(one, fact):
                found.append(one)
        sources = [one for one in theirs if one.sentence in hidden and one.turn == fact.turn]
        unsaid = wanted.words.difference(*(one.said.words for one in sources))

        def related() -> Iterator[Mention]:
            sure = {name for name in names if name in wanted.names or _is_proper(name, near)}
            yield from (one for one in others if one.said.words & sure and not self._is_saved(one))
            if fact.is_from_person and 2 * len(unsaid) > len(wanted.words):
                yield from self._unclaimed(others, fact.turn)

        # A sentence restates nothing of which it has less than half the words.
        alike = self._notes.sharing(wanted.words, lambda _: len(wanted.words) / 2)
        return Mentions(
            list({one.sentence: one for one in found}.values()),
            related,
            [note for note, said in alike if restates(said, wanted)],
            names - known,
            guessed - known,
        )

    def _of_people(self, theirs: list[Mention], fact: Fact, wanted: Statement) -> list[Mention]:
        found = [one for one in theirs if _is_same(one, fact) or restates(one.said, wanted)]
        sources = [one for one in theirs if one.sentence.key in fact.cited] if fact.cited else []
        sources += self._closest(theirs, fact.turn, wanted)
        was_said = any(one.turn is None or one.turn != self._request for one in found)
        if fact.is_from_person and not (sources or was_said):
            sources = self._guessed(theirs, fact.turn)
        return [*found, *sources, *self._closest(theirs, self._request, wanted)[:1]]

    def _closest(self, theirs: list[Mention], turn: str | None, wanted: Statement) -> list[Mention]:
        """A turn's sentence with most of the fact's words, and then those that have the rest."""
        left, chosen = set(wanted.words), []
        candidates = [
            one for one in theirs if turn and one.turn == turn and not self._is_saved(one, wanted)
        ]

        def closeness(one: Mention) -> tuple[int, int]:
            return len(one.said.words & left), -len(one.said.words)

        while candidates and (best := max(candidates, key=closeness)).said.words & left:
            chosen.append(best)
            left -= best.said.words
        return chosen

    def _guessed(self, theirs: list[Mention], turn: str | None) -> list[Mention]:
        """The source of "Is vegan" may be "I don't eat anything from an animal"."""
        unclaimed = [one._replace(is_guess=True) for one in self._unclaimed(theirs, turn)]
        return unclaimed if len(unclaimed) <= _MAX_GUESSED_SENTENCES else []

    def _unclaimed(self, theirs: list[Mention], turn: str | None) -> list[Mention]:
        return [
            one
            for one in theirs
            if turn and one.turn == turn and one.said.words
            if not (is_question(one.sentence.text) or self._is_saved(one))
        ]

    def _is_saved(self, one: Mention, rival: Statement | None = None) -> bool:
        """Whether a note that stays accounts for the sentence, and better than its rival does."""
        least = len(one.said.words & rival.words) if rival else 0
        # To echo a note, it must have two of its words or else all.
        notes = self._notes.sharing(one.said.words, lambda size: max(least + 1, min(size, 2)))
        return any(echoes(one.said, said) for _, said in notes)

    def _read(self, may_be_everyday: Iterable[str]) -> list[Mention]:
        everyday = _EverydayWords(may_be_everyday)
        return [*self._in_messages(everyday), *self._in_records(everyday)]

    def _in_messages(self, everyday: _EverydayWords) -> Iterator[Mention]:
        turns = self._turns
        for path in transcript_paths(self._reading, self._space):
            with suppress(UnreadableError):  # nothing is recalled from it either
                name, data = self._space.name(path), self._reading.view.read(path) or b""
                retries = first_attempts(self._reading, path, data, turns)
                for message in messages_about(data, self._words, {*turns, *retries}, everyday):
                    turn = message.turn
                    if turn in retries and turn not in turns:  # it is the retry's message too
                        turn = retries[turn]
                    for mention in self._of_message(name, message, turn):
                        if mention.kind == "message" and turn not in turns:
                            everyday.count(mention.said.words & self._words)
                        yield mention

    def _of_message(self, name: str, message: Message, turn: str | None) -> Iterator[Mention]:
        kind: MentionKind = "reply" if message.role == "agent" else "message"
        speaker = words_in([message.speaker]) if message.role == "person" else frozenset()
        self._speakers |= speaker

        def may_matter(text: str) -> bool:
            return turn in self._turns or may_hold(text, self._words)

        sentences = sentences_of_message(message) if may_matter(message.text) else ()
        for sentence in (one for one in sentences if may_matter(one.text)):
            said = statement_of(sentence.text)
            if said.words & self._words and said.subject is None:
                # "I am vegan" from Bob says "Bob is vegan".
                said = said._replace(words=said.words | (speaker & self._words))
            yield Mention(name, sentence, said, kind, turn, message.outside)

    def _in_records(self, everyday: Container[str]) -> Iterator[Mention]:
        for name, text in self._files(RECORD_KINDS, everyday):
            kind: MentionKind = "log"  # in the folder `memory/archive/` too
            if self._reading.access.kind(self._space, name) == "digest":
                kind = "digest"
            elif name.lower().endswith("/archive.md"):
                kind = "archive"
            for sentence, whole in _unwrapped(name, text[frontmatter.header_length(text) :]):
                if may_hold(whole, self._words, everyday):
                    yield Mention(name, sentence, statement_of(whole), kind)

    def _other_notes(self, ignoring: str) -> Iterator[Placed]:
        """Those of the briefing, and of the topics that have any of the facts' words."""
        for name, text in self._files(("briefing", "topic")):
            for block in notes_in(text):
                if not ignoring or block.key != ignoring:
                    yield Placed(self._space.path(name), block, "")

    def _files(
        self, kinds: Collection[str], everyday: Container[str] = ()
    ) -> Iterator[tuple[str, str]]:
        reading, space = self._reading, self._space
        for name in sorted(reading.stats(space)):
            if (kind := reading.access.kind(space, name)) in kinds:
                with suppress(UnreadableError):
                    text = reading.text(space.path(name))
                    if kind == "briefing" or may_hold(text, self._words, everyday):
                        yield name, text


def _unwrapped(name: str, text: str) -> Iterator[tuple[Sentence, str]]:
    """Each sentence of a line, with its whole text if that runs over several lines."""
    pieces = sentences_of_file(name, text)
    joined = sentences_of_file(name, _WRAP.sub(" ", text)) if _WRAP.search(text) else pieces
    wholes, unbroken = sorted(set(joined) - set(pieces)), set(joined)
    for piece in pieces:
        holders = (one.text for one in wholes if piece not in unbroken and piece.text in one.text)
        yield piece, next(holders, piece.text)


def _is_proper(word: str, mentions: Iterable[Mention]) -> bool:
    """Whether it mostly has a capital. In a long history, nearly every word has one somewhere."""
    uses = [one.said for one in mentions if word in one.said.words]
    return 2 * sum(word in said.names or word == said.subject for said in uses) >= len(uses)


def _is_same(one: Mention, fact: Fact) -> bool:
    return one.sentence.text.casefold().rstrip(".!") == fact.text.casefold().rstrip(".!")


def _in_setting(one: Mention, setting: frozenset[str]) -> Mention:
    """Under the heading "Acme", "Prefers email" is what "Acme prefers email" says."""
    if one.said.subject not in setting:
        return one
    return one._replace(said=one.said._replace(subject=None))
