"""Which sentences no longer hold, because their fact was forgotten or replaced.

Removing a note is not enough to forget: the fact is also in the message that it came from, in the
agent's reply, in the log and in the digest. Those files are a record and stay as they are. A
space's `retractions` file lists the sentences that must not be shown from them, one on a line:

    forgotten <id>
    replaced <id> <key of the new note> <digest of its file's name>
    sentence <id> <digest of its place> <digest of the sentence>
    watch <id> <digests of the fact's words> <digests of the names that only this fact has>
    watch <id> <digests of the fact's words> <digests of all that only it has> <digest of a turn>

A sentence's line counts only while the `forgotten` or `replaced` line of its id is there, so an
undo also frees the sentences that were added later. Those come from the `watch` line: the model
still has the fact in its history, and may well repeat it ("I have forgotten that you ..."). Each
reply, log line and digest is compared with the watched words until the person says them again. In
the turn that forgot it, one word that only this fact has is enough.

A place is one message, or one minute of a log, or one other file. So the same words, said again
later, are a new fact.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Set
from typing import TYPE_CHECKING, NamedTuple

from .._text.blocks import key_of
from .._text.diffs import split_lines
from .._text.patterns import pattern
from .._text.statements import Statement, echoes, sentence_spans, statement_of
from .layout import digest, stem_of
from .line_set import LineSet

if TYPE_CHECKING:
    from .transcripts import Message

#: The kinds of file whose sentences can be retracted. Notes are simply removed.
RECORD_KINDS = ("log", "digest", "archive")
_TIME = pattern(r"\d\d:\d\d")
_LINE_START = pattern(r"\s*(?:(?:[-*+>]|#{1,6}|\d{1,9}[.)])\s+)*" + rf"({_TIME.pattern}\s+)?")


class Sentence(NamedTuple):
    place: str
    text: str

    @property
    def key(self) -> tuple[str, str]:
        return self.place, key_of(self.text)


class Replacement(NamedTuple):
    """Where the note that replaced a fact was saved."""

    key: str
    name_digest: str


class Watch(NamedTuple):
    id: str
    #: Hashed. Each of its `names` gives it away alone.
    fact: Statement
    #: The digest of the one turn in which it counts; None if it counts in all.
    turn: str | None = None

    @property
    def line(self) -> str:
        words, names = (",".join(sorted(one)) or "-" for one in (self.fact.words, self.fact.names))
        return f"watch {self.id} {words} {names} {self.turn or ''}".rstrip()


class Retractions(LineSet):
    FILE = "retractions"

    def _interpret(self, added: frozenset[str], known: Retractions | None) -> None:
        rows = [line.split(" ") for line in sorted(added)]
        fates: dict[str, Replacement | None] = {}
        for row in rows:
            match row:
                case ["forgotten", id_]:
                    fates[id_] = None
                case ["replaced", id_, key, name]:
                    fates[id_] = Replacement(key, name)
        if known and any(id_.encode() in (known.data or b"") for id_ in fates):
            self._interpret(self.lines, None)  # as after a redo, older lines now count differently
            return
        #: By id: None for a fact that was forgotten.
        self.fates: dict[str, Replacement | None] = known.fates | fates if known else fates
        #: By `Sentence.key`, the id of each retraction that counts.
        self.ids: dict[tuple[str, str], str] = dict(known.ids) if known else {}
        self.places: set[str] = set(known.places) if known else set()
        self.replaced_places: set[str] = set(known.replaced_places) if known else set()
        self.watched: list[Watch] = list(known.watched) if known else []
        for row in rows:
            match row:
                case ["sentence", id_, place, key] if id_ in self.fates:
                    self.ids[place, key] = self._prevailing(id_, self.ids.get((place, key), id_))
                    self.places.add(place)
                    if self.fates[id_]:
                        self.replaced_places.add(place)
                case ["watch", id_, words, names, *turn] if id_ in self.fates:
                    fact = Statement(_listed(words), _listed(names))
                    self.watched.append(Watch(id_, fact, turn[0] if turn else None))

    def _prevailing(self, *ids: str) -> str:
        """What was forgotten stays so, and of corrections the last counts. Ids sort by time."""
        return min((id_ for id_ in ids if not self.fates[id_]), default=max(ids))

    def watches_near(self, words: frozenset[str]) -> list[Watch]:
        """Those that have any of these hashed words. No other can be echoed or restated."""
        return [
            watch
            for watch in self.watched
            if not (words.isdisjoint(watch.fact.words) and words.isdisjoint(watch.fact.names))
        ]

    def watch_on(self, text: str, turn: str | None = None) -> str | None:
        """The id of a forgotten fact that the text gives away, unless it was said again since."""
        if not self.watched:
            return None
        said, turns = hashed(statement_of(text)), (None, turn and digest(turn))
        given_away = (
            id_
            for id_, fact, only_in in self.watches_near(said.words)
            if only_in in turns and (echoes(said, fact) or said.words & fact.names)
        )
        return min(given_away, default=None)


def _listed(field: str) -> frozenset[str]:
    return frozenset(field.split(",")) - {"-"}


def forgotten_line(id_: str) -> str:
    return f"forgotten {id_}"


def replaced_line(id_: str, note_key: str, name_digest: str) -> str:
    return f"replaced {id_} {note_key} {name_digest}"


def sentence_line(id_: str, key: tuple[str, str]) -> str:
    return f"sentence {id_} {key[0]} {key[1]}"


def watch_line(id_: str, fact: Statement, turn: str | None = None) -> str:
    return Watch(id_, hashed(fact), turn and digest(turn)).line


def hashed(statement: Statement) -> Statement:
    """A statement that can be compared with a watched one."""

    def short(word: str) -> str:
        return digest(word)[:8]

    words, names, subject, _ = statement
    subject = short(subject) if subject else None
    return Statement(frozenset(map(short, words)), frozenset(map(short, names)), subject)


def place_of(message: Message) -> str:
    """It depends on neither the text nor the file's name, since a purge may change both."""
    return digest(f"{message.id}\n{message.turn}\n{message.at and message.at.isoformat()}")


def sentences_of_message(message: Message) -> list[Sentence]:
    return list(_sentences(place_of(message), message.text))


def sentences_of_file(name: str, text: str) -> list[Sentence]:
    return [one for _, place, body in _lines(name, text) for one in _sentences(place, body)]


def added_sentences(name: str, old: str, new: str) -> set[Sentence]:
    """Those that a file did not have. Only the lines that may hold one are split."""
    known = set(split_lines(old))
    added = set(sentences_of_file(name, "".join(x for x in split_lines(new) if x not in known)))
    places = {one.place for one in added}
    return added.difference(
        *(_sentences(place, body) for _, place, body in _lines(name, old) if place in places)
    )


#: Given a sentence, the text to show in its place; None to show it as it is.
Rewrite = Callable[[Sentence], str | None]


def rewritten_message(message: Message, rewrite: Rewrite) -> str:
    return _rewritten(place_of(message), message.text, rewrite)


def may_have_place(name: str, text: str, places: Set[str]) -> bool:
    """False if no line of a file is at one of the places. Much quicker than finding sentences."""
    times = {"", *_TIME.findall(text)} if places else ()
    return any(_place_in(name, time) in places for time in times)


def rewritten_lines(name: str, text: str, rewrite: Rewrite) -> list[str]:
    """Each line of a file's text; an empty string for one of which nothing is left."""
    lines = []
    for start, place, body in _lines(name, text):
        left = _rewritten(place, body, rewrite)
        if left == body:
            lines.append(start + body)
        else:
            lines.append(f"{start}{left}\n" if left else "")
    return lines


def _lines(name: str, text: str) -> Iterator[tuple[str, str, str]]:
    """Each line as its bullet and time, its place, and the rest."""
    for line in split_lines(text):
        start = _LINE_START.match(line)
        assert start
        yield start[0], _place_in(name, (start[1] or "").strip()), line[start.end() :]


def _place_in(name: str, time: str) -> str:
    """An archived log keeps its stem, and so its places."""
    return digest(f"{stem_of(name)}\n{time}")


def _sentences(place: str, text: str) -> Iterator[Sentence]:
    for start, end in sentence_spans(text):
        if sentence := text[start:end].strip():
            yield Sentence(place, sentence)


def _rewritten(place: str, text: str, rewrite: Rewrite) -> str:
    pieces = []
    for start, end in sentence_spans(text):
        piece = text[start:end]
        new = rewrite(Sentence(place, piece.strip())) if piece.strip() else None
        if new is None:
            pieces.append(piece)
        elif new:
            pieces.append(new + piece[len(piece.rstrip()) :])
    left = "".join(pieces)
    return text if left == text else left.strip()
