"""Which sentences no longer hold, because their fact was forgotten or replaced.

Removing a note is not enough to forget a fact. It is also in the message that it came from, in the
agent's reply, in the log and in the digest. Those files are a record and stay as they are. A
space's `retractions` file lists the sentences that must not be shown from them:

    forgotten <id>
    replaced <id> <key of the new note> <hash of its file's name>
    sentence <id> <place> <key of the sentence> [<hash of the name of its log or digest>]
    words <id> <short hashes of the fact's words> <time of the forget, in seconds>
    turn <id> <hash of a turn's id>

A line counts only while the `forgotten` or `replaced` line of its id is there. An undo removes that
one line, and so frees all sentences of the id, even those that were added later.

Sentences are added later because of the last two kinds, the watches. The model still has the fact
in its history and may repeat it, as in "I have forgotten that you take warfarin". So each reply and
log line is compared with the watched words, and all that the watched turn goes on to write is
hidden. Format 1 wrote `watch <id> <hashes of words> ...` instead, with no time.

A place is one message, or one minute of a log, or one other file. So the same words, said again
later, are a new fact.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from .._language.likeness import has_half
from .._language.sentences import sentence_spans
from .._language.words import fold, terms_of
from .._text.blocks import key_of
from .._text.diffs import split_lines
from .._text.patterns import pattern
from .layout import Space, digest, stem_of
from .line_set import LineSet
from .transcripts import Message

#: The kinds of file whose sentences can be retracted. Notes are simply removed.
RECORD_KINDS = ("log", "digest", "archive")
_TIME = pattern(r"\d\d:\d\d")
_LINE_START = pattern(r"\s*(?:(?:[-*+>]|#{1,6}|\d{1,9}[.)])\s+)*" + rf"({_TIME.pattern}\s+)?")
_SINGLE_LETTER = pattern(r"(?<!\w)\w\.\s")


class Sentence(NamedTuple):
    place: str
    text: str
    #: The hash of the name of its log or digest. It is empty for a sentence of a message.
    file: str = ""
    #: If format 1 took this and a neighbour for one sentence, the text of both.
    joined: str = ""

    @property
    def key(self) -> tuple[str, str]:
        return self.place, key_of(self.text)

    @property
    def format_1_key(self) -> tuple[str, str]:
        return self.place, key_of(self.joined or self.text)

    def line(self, id_: str) -> str:
        """Return the line that hides it."""
        return sentence_line(id_, self.key, self.file)


class Replacement(NamedTuple):
    """Where the note that replaced a fact was saved."""

    key: str
    name_digest: str


class Watch(NamedTuple):
    """The hashed words of a forgotten fact."""

    id: str
    words: frozenset[str]
    #: When it was forgotten, in seconds. Format 1 did not store that.
    since: int | None
    line: str


def sightings(watches: Sequence[Watch], text: str) -> Iterator[tuple[Watch, frozenset[str]]]:
    """Yield each watch with those of its hashed words that the text has."""
    terms = hashed(terms_of(text) if watches else ())
    forms = watched_forms(text) if any(watch.since is None for watch in watches) else terms
    for watch in watches:
        yield watch, watch.words & (forms if watch.since is None else terms)


def repeated_in(watches: Sequence[Watch], text: str) -> list[str]:
    """Return the ids of the watched facts that the text repeats, by having half of their words."""
    return [watch.id for watch, found in sightings(watches, text) if has_half(found, watch.words)]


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
        #: A line for each hidden sentence of a log or a digest, in the form that git carries.
        self.hidden_in_files: set[str] = set(known.hidden_in_files) if known else set()
        #: By the hash of a watched turn, the id of its retraction.
        self.turns: dict[str, str] = dict(known.turns) if known else {}
        for row in (row for row in rows if row[1:] and row[1] in self.fates):
            match row:
                case ["sentence", id_, place, key, *file]:
                    self.hidden_in_files.update(f"hidden {place} {key} {one}" for one in file[:1])
                    self.ids[place, key] = self._prevailing(id_, self.ids.get((place, key), id_))
                    self.places.add(place)
                    if self.fates[id_]:
                        self.replaced_places.add(place)
                case ["words", id_, words, since] if since.isdigit():
                    self.watched.append(Watch(id_, _listed(words), int(since[:12]), " ".join(row)))
                case ["watch", id_, words, *_]:
                    self.watched.append(Watch(id_, _listed(words), None, " ".join(row)))
                case ["turn", id_, turn]:
                    self.turns[turn] = id_

    def id_of(self, sentence: Sentence) -> str | None:
        """Return the id of the retraction that decides how a sentence is shown, if there is one."""
        if sentence.place not in self.places:
            return None
        ids = [self.ids[key] for key in {sentence.key, sentence.format_1_key} if key in self.ids]
        return self._prevailing(*ids) if ids else None

    def is_forgotten(self, sentence: Sentence) -> bool:
        return bool(id_ := self.id_of(sentence)) and not self.fates[str(id_)]

    def changed(self, space: Space, added: Set[str], removed: Set[str]) -> Retractions:
        """Return the retractions as they would be with these lines added and removed."""
        if self.lines.issuperset(added) and self.lines.isdisjoint(removed):
            return self
        return Retractions(space, "\n".join((self.lines | added) - removed).encode())

    def _prevailing(self, *ids: str) -> str:
        """Return the id that decides among several for one sentence.

        What was forgotten stays forgotten. Among corrections the last one counts, and ids sort by
        time.
        """
        return min((id_ for id_ in ids if not self.fates[id_]), default=max(ids))

    def watch_on(self, text: str) -> str | None:
        """Return the id of a fact that the text repeats, and that was said and then forgotten."""
        repeated = repeated_in(self.watched, text)
        return next((id_ for id_ in repeated if id_ in self.ids.values()), None)


def _listed(field: str) -> frozenset[str]:
    return frozenset(field.split(",")) - {"-"}


def forgotten_line(id_: str) -> str:
    return f"forgotten {id_}"


def replaced_line(id_: str, note_key: str, name_digest: str) -> str:
    return f"replaced {id_} {note_key} {name_digest}"


def sentence_line(id_: str, key: tuple[str, str], file: str = "") -> str:
    return f"sentence {id_} {key[0]} {key[1]} {file}".rstrip()


def words_line(id_: str, words: Set[str], since: float) -> str:
    return f"words {id_} {','.join(sorted(hashed(words)))} {max(int(since), 0)}"


def turn_line(id_: str, turn: str) -> str:
    return f"turn {id_} {digest(turn)}"


def hashed(words: Iterable[str]) -> frozenset[str]:
    """Return words as a watch holds them."""
    return frozenset(digest(word)[:8] for word in words)


def watched_forms(text: str) -> frozenset[str]:
    """Return the hashes by which a watch of either format may know a text's words.

    Format 1 hashed the start of each word, of up to six letters, or else a whole number.
    """
    words = set(re.findall(r"\w+", fold(text).replace(",", "")))
    starts = {word[:size] for word in words for size in (1, 2, 3, 4, 5, 6, None)}
    return hashed(starts.union(terms_of(text)))


def version_of_digest(name: str, version: str) -> Sentence:
    """Return a stand-in for a whole digest. While it is hidden, the digest must be written anew."""
    return Sentence(_place_in(name, "version"), version)


def place_of(message: Message) -> str:
    """Return a message's place. It leaves out the text and the file, which a purge may change."""
    return digest(f"{message.id}\n{message.turn}\n{message.at and message.at.isoformat()}")


def sentences_of_message(message: Message) -> list[Sentence]:
    return list(_sentences(place_of(message), message.text))


def sentences_of_file(name: str, text: str) -> list[Sentence]:
    lines, file = _lines(name, text), digest(name)
    return [one for _, place, body in lines for one in _sentences(place, body, file)]


def added_sentences(name: str, old: str, new: str) -> set[Sentence]:
    """Return the sentences that a file has gained. Only lines that may hold one are split."""
    known = set(split_lines(old))
    added = set(sentences_of_file(name, "".join(x for x in split_lines(new) if x not in known)))
    places = {one.place for one in added}
    return added.difference(
        *(_sentences(at, body, digest(name)) for _, at, body in _lines(name, old) if at in places)
    )


#: Given a sentence, the text to show in its place; None to show it as it is.
Rewrite = Callable[[Sentence], str | None]


def rewritten_message(message: Message, rewrite: Rewrite) -> str:
    return _rewritten(place_of(message), message.text, rewrite)


def may_have_place(name: str, text: str, places: Set[str]) -> bool:
    """Return False if no line of a file is at one of the places. This is a quick test."""
    times = {"", *_TIME.findall(text)} if places else ()
    return any(_place_in(name, time) in places for time in times)


def rewritten_lines(name: str, text: str, rewrite: Rewrite) -> list[str]:
    """Return each line of a file as `rewrite` leaves it. A line that is gone is empty."""
    lines = []
    for start, place, body in _lines(name, text):
        left = _rewritten(place, body, rewrite)
        if left == body:
            lines.append(start + body)
        else:
            lines.append(f"{start}{left}\n" if left else "")
    return lines


def _lines(name: str, text: str) -> Iterator[tuple[str, str, str]]:
    """Yield each line in three parts: its bullet with its time, its place, and the rest."""
    for line in split_lines(text):
        start = _LINE_START.match(line)
        assert start
        yield start[0], _place_in(name, (start[1] or "").strip()), line[start.end() :]


def _place_in(name: str, time: str) -> str:
    """Return the place of a line. It uses the file's stem, which archiving does not change."""
    return digest(f"{stem_of(name)}\n{time}")


def _sentences(place: str, text: str, file: str = "") -> Iterator[Sentence]:
    return (sentence for sentence, _ in _pieces(place, text, file) if sentence.text)


def _pieces(place: str, text: str, file: str = "") -> Iterator[tuple[Sentence, str]]:
    """Yield each sentence, and its piece of the text with the space around it."""
    has_other_cuts = _SINGLE_LETTER.search(text)
    for first, last in sentence_spans(text, as_format_1=True) if has_other_cuts else [(0, None)]:
        part = text[first:last]
        spans = sentence_spans(part)
        joined = part.strip() if has_other_cuts and len(spans) > 1 else ""
        for start, end in spans:
            yield Sentence(place, part[start:end].strip(), file, joined), part[start:end]


def _rewritten(place: str, text: str, rewrite: Rewrite) -> str:
    pieces = []
    for sentence, piece in _pieces(place, text):
        new = rewrite(sentence) if sentence.text else None
        if new is None:
            pieces.append(piece)
        elif new:
            pieces.append(new + piece[len(piece.rstrip()) :])
    left = "".join(pieces)
    return text if left == text else left.strip()
