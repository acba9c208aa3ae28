"""Units: the notes and messages that are searched, as the index holds them.

A unit has the terms of its text and its place in a file, but not the text itself. Whatever is shown
is read from the file again by `UnitReader`, so a wrong or outdated index can never give wrong text.
"""

from __future__ import annotations

import enum
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from functools import cache
from hashlib import blake2b
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

from .._core.disclosure import Quote
from .._core.reading import Reading
from .._errors import UnreadableError
from .._format.layout import CONVERSATIONS, Space, stem_of
from .._format.transcripts import Message, decode_message, messages_in
from .._language.dates import days_told_of
from .._language.detection import statements_and_questions
from .._language.words import marked_terms, terms_of, unmarked
from .._text import frontmatter
from .._text.blocks import Block, lead_ins, parse, without_bullet, without_comments
from .._text.editing import without_pin
from .._text.expiry import without_mark
from .._text.patterns import pattern

#: The kind of a transcript, beside the kinds of files of notes such as "topic" and "log".
MESSAGE = "message"
#: A unit's id is its file's id, shifted by this many bits, plus its own number in the file.
FILE_SHIFT = 24
#: A text of more terms than this is cut into passages, with `PASSAGE_BREAK` between them.
LONG = 40
PASSAGE_BREAK = "|"
#: Each `use_term` starts with this.
USE = "0u"
#: The endings of the files that are searched. All are read as Markdown. JSON and YAML are left out,
#: since they are mostly other programs' settings, and may hold keys.
_TEXT_FILE = pattern(r"(?i)\.(?:md|markdown|mdx|txt|text|rst|adoc|asciidoc|org|xml|csv|tsv)\Z")
_PASSAGE_TERMS = 15
_MAX_HEADING_CHARS = 1000
_MAX_CONTEXT_TERMS = 40
#: The kinds of file that tell what happened on one day or in one conversation.
_RECORDS = ("log", "digest")
_STAMP = pattern(r"\A(?:[\[(*_]*(?:\d{4}-\d\d-\d\d|\d\d?:\d\d(?::\d\d)?)[\])*_:,T\s–—-]*)+")


class Trait(enum.IntEnum):
    """Bits that tell what sort of text a unit is."""

    #: It has a word such as "moved" or "actually".
    CORRECTION = 1
    QUESTION = 2
    #: Its question speaks of the one who asks, as "How do I clean my kiln?" does.
    TELLING_QUESTION = 4
    #: It states a wish or a limit that lasts, such as "I avoid gluten".
    STANDING = 8
    #: It is a note in a list of separate facts, which the notes around it do not explain.
    SEPARATE = 16
    #: It is a note that holds beyond the day on which it was written, unlike a line of a log.
    LASTING = 32


class Unit(NamedTuple):
    """A row of the index. Its terms are strings with a space between each two."""

    #: Neighbours in a file have adjacent ids.
    id: int
    #: A message's bytes, or a note's lines.
    start: int
    end: int
    #: A hash of its `wording`, which tells whether the file still has it at that place.
    hash: int
    #: When it was said or written, as a timestamp.
    at: float | None
    speaker: str | None
    #: None for a note.
    role: str | None
    #: The terms of its statements, those of its questions, and how many they are together.
    said: str
    asked: str
    length: int
    traits: int
    #: The terms of its headings and lead-in, and of its file's title and tags.
    context: str
    #: Terms that find it though it does not have them: a `day_term` for each day that it names,
    #: and a `use_term` for each word of the requests that a note is useful for.
    implied: str
    #: Two hashes by which repeats are known. `variant` is the same for texts that differ only in a
    #: time at their start. `shape` is also the same for messages and log lines that differ only in
    #: their digits. Unlike terms, both tell "is up" from "is not up".
    shape: int
    variant: int

    @property
    def voice(self) -> tuple[str | None, str | None]:
        return self.speaker, self.role

    @property
    def is_first(self) -> bool:
        """Whether no unit of its file comes before it."""
        return self.id % (1 << FILE_SHIFT) == 0


#: A unit's `start`, `end` and `hash`, by which it is known again.
Mark = tuple[int, int, int]


def analyse(text: str, *, is_note: bool = False) -> tuple[str, str, int, int]:
    """Return the fields `said`, `asked`, `length` and `traits` of the unit that has this text.

    Nobody answers a note, so all of a note counts as said.
    """
    statements, questions = (text, "") if is_note else statements_and_questions(text)
    marked, marked_questions = marked_terms(statements), marked_terms(questions)
    said, asked = unmarked(marked), unmarked(marked_questions)
    traits = Trait.CORRECTION if "~" in marked else 0
    if questions.strip():
        traits |= Trait.QUESTION | (Trait.TELLING_QUESTION if "@" in marked_questions else 0)
    if "!" in marked and any(_is_standing(one, is_note) for one in marked.split(".")):
        traits |= Trait.STANDING
    joined = " ".join(said) if len(said) <= LONG else _in_passages(marked)
    return joined, " ".join(asked), len(said) + len(asked), int(traits)


def _is_standing(marked_sentence: str, is_note: bool) -> bool:
    """Return True for "I never fly" and for "Always answer in French"."""
    is_about_the_speaker = is_note or "@" in marked_sentence
    return "!" in (marked_sentence if is_about_the_speaker else marked_sentence.lstrip()[:1])


def _in_passages(marked: str) -> str:
    passages: list[list[str]] = [[]]
    for sentence in map(unmarked, marked.split(".")):
        for at in range(0, len(sentence), _PASSAGE_TERMS):
            piece = sentence[at : at + _PASSAGE_TERMS]
            if len(passages[-1]) + len(piece) // 2 >= _PASSAGE_TERMS:
                passages.append([])
            passages[-1] += piece
    return f" {PASSAGE_BREAK} ".join(map(" ".join, passages))


def day_term(day: date) -> str:
    """Return the term for a day, such as "0d20310520". Such terms sort as their days do."""
    return "0d" + day.isoformat().replace("-", "")


def use_term(hashed: str) -> str:
    """Return the term for a hashed word of the requests that a note is useful for."""
    return USE + hashed


def day_terms(text: str, written: datetime | None) -> list[str]:
    """Return the terms of the days that a text names, given when it was written."""
    if written is None or not 1 < written.year < 9999:
        return []
    return [day_term(day) for day in days_told_of(text, written.date())]


def wording(found: Message | Block, name: str) -> str:
    """Return a unit as an embedder reads it. `name` is that of its file."""
    if isinstance(found, Message):
        return f"{found.speaker}: {found.text}" if found.speaker else found.text
    headings = " > ".join(map(without_comments, _shortened(found.headings)))
    return f"{headings or stem_of(name)}: {without_comments(found.source)}"


def hash_of(words: str) -> int:
    hashed = blake2b(words.encode("utf-8", "replace"), digest_size=8)
    return int.from_bytes(hashed.digest(), signed=True)


def is_separate(block: Block, kind: str, lead_in: Block | None) -> bool:
    """Return whether a note stands alone, as those do that `remember` adds to a topic."""
    return not (block.headings or lead_in or kind in _RECORDS)


def words_of(block: Block) -> str:
    """Return a block's text without its bullet. Of frontmatter, only the description counts."""
    if block.kind != "frontmatter":
        return block.text
    return frontmatter.text_value(frontmatter.split(block.source)[0], "description") or ""


def _shortened(headings: tuple[str, ...]) -> tuple[str, ...]:
    """Each note below a heading repeats it, so a very long heading counts only by its start."""
    return tuple(heading[:_MAX_HEADING_CHARS] for heading in headings)


def _repeat_hashes(words: str, seed: int = 0) -> tuple[int, int]:
    """Return the `shape` and the `variant` of a text."""
    data = _STAMP.sub("", words).encode("utf-8", "replace")
    return crc32(data.translate(None, b"0123456789"), seed), crc32(data, seed)


def message_units(data: bytes, offset: int, first_id: int) -> Iterator[Unit]:
    """Yield the units of some lines of a transcript, which start at this byte of it."""
    for id_, (start, end, message) in enumerate(messages_in(data, offset), first_id):
        text, at = message.text, message.at
        # An imported conversation is found by its title, which its first message carries.
        words = f"{message.title}\n\n{text}" if message.title else text
        yield Unit(
            id_, start, end, hash_of(wording(message, "")), at.timestamp() if at else None,
            message.speaker, message.role, *analyse(words), "",
            " ".join(day_terms(text, at)) if message.role == "person" else "",
            *_repeat_hashes(text, message.outside),
        )  # fmt: skip


class NoteFile:
    """The units of a file of notes. The terms of each are worked out only when it is asked for."""

    def __init__(self, name: str, kind: str, text: str) -> None:
        self.name, self.kind = name, kind
        values = frontmatter.split(text)[0]
        self.tags = frontmatter.tags_of(values)
        title = [stem_of(name)] if kind in ("topic", "wiki", "file", "archive") else []
        if values:
            title += [frontmatter.text_value(values, "title") or "", *self.tags]
            title += frontmatter.tags_of({"tags": values.get("aliases")})
        self.title = " ".join(map(without_comments, title))
        self._every_block = parse(text)
        #: The blocks that are units.
        self.blocks = list(_findable(self._every_block))

    def marks(self, first: int) -> Iterator[Mark]:
        """Yield the marks of its units from this number on."""
        for block in self.blocks[first:]:
            yield block.start, block.end, hash_of(wording(block, self.name))

    def units(
        self,
        first_id: int,
        marks: Sequence[Mark],
        times: Sequence[datetime | None],
        uses: Mapping[str, frozenset[str]],
    ) -> Iterator[Unit]:
        """Yield its last units, one for each of these marks and times. Ids start at `first_id`."""
        leads, is_record = lead_ins(self._every_block), self.kind in _RECORDS
        rest = zip(self.blocks[len(self.blocks) - len(marks) :], marks, times, strict=True)
        # The notes of a section have the same headings, and mostly the same date.
        context_of, days_above = cache(self._context), cache(day_terms)
        for id_, (block, mark, at) in enumerate(rest, first_id):
            lead, above = leads.get(block.start), _shortened(block.headings)
            if lead and lead is not block:
                above += (without_bullet(lead.source[:_MAX_HEADING_CHARS]),)
            words = without_pin(without_mark(without_comments(words_of(block))))
            said, asked, length, traits = analyse(words, is_note=True)
            traits |= Trait.SEPARATE if is_separate(block, self.kind, lead) else 0
            traits |= 0 if is_record else Trait.LASTING
            implied = day_terms(words, at)
            # A heading such as "20 May" dates the notes below it. That of a log tells nothing new.
            implied += days_above(above[-1], at) if above and not is_record else ()
            implied += map(use_term, sorted(uses.get(block.key, ()))) if uses else ()
            # "Port 22" under one server's heading is no repeat of "Port 22" under another's.
            shape, variant = _repeat_hashes(words if is_record else "\n".join([*above, words]))
            yield Unit(
                id_, *mark, at.timestamp() if at else None, None, None, said, asked, length,
                int(traits), context_of(above), " ".join(implied),
                shape if self.kind == "log" else variant, variant,
            )  # fmt: skip

    def _context(self, headings: tuple[str, ...]) -> str:
        terms = terms_of(" ".join([self.title, *map(without_comments, headings)]))
        return " ".join(list(dict.fromkeys(terms))[:_MAX_CONTEXT_TERMS])


def _findable(blocks: Sequence[Block]) -> Iterator[Block]:
    """Yield the notes, the headings that have none, and the frontmatter if it has a description."""
    for at, block in enumerate(blocks, 1):
        if block.kind == "heading":
            is_findable = at == len(blocks) or 0 < blocks[at].level <= block.level
        else:
            is_findable = block.kind == "note" or (
                block.kind == "frontmatter" and bool(words_of(block))
            )
        if is_findable:
            yield block


class IndexPart(NamedTuple):
    """The files of some kinds in one space, such as the topics that a guest may read.

    Each part has an index of its own, so that what a caller may not read cannot even sway a score.
    """

    space: Space
    kinds: frozenset[str]
    name: str

    def kind_of(self, reading: Reading, name: str) -> str | None:
        """Return the kind of a file of this space, or None if the part does not search it."""
        kind = MESSAGE if is_transcript_name(name) else reading.kinds(self.space).get(name)
        is_searched = kind in self.kinds and (kind == MESSAGE or _TEXT_FILE.search(name))
        return kind if is_searched else None


def is_transcript_name(name: str) -> bool:
    folder, _, rest = name.partition("/")
    is_in_the_folder = folder == CONVERSATIONS and "/" not in rest
    return is_in_the_folder and rest.endswith(".jsonl") and rest[0] != "."


class UnitPlace:
    """A unit, with its part and the name of its file in that part's space."""

    def __init__(self, part: IndexPart, name: str, unit: Unit) -> None:
        self.part, self.name, self.unit = part, name, unit


class Stale(Exception):
    """A file does not have what the index says that it has."""


class UnitFile(NamedTuple):
    """A file from which units are read. A transcript has no blocks."""

    path: str
    kind: str
    blocks: Sequence[Block]
    #: By a block's first line, the line that introduces its list or table.
    lead_ins: Mapping[int, Block]

    def number_of(self, unit: Unit) -> int:
        """Return where in `blocks` a unit is, if the file still has it."""
        return bisect_left(self.blocks, unit.start, key=attrgetter("start"))


class UnitReader:
    """Reads units from their files, and raises `Stale` for one that is not there."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._files: dict[tuple[IndexPart, str], UnitFile] = {}

    def file(self, place: UnitPlace) -> UnitFile:
        """Return a unit's file. Even a damaged index cannot lead to one outside its part."""
        key = part, name = place.part, place.name
        if not (file := self._files.get(key)):
            if not (kind := part.kind_of(self._reading, name)):
                raise Stale
            path = part.space.path(name)
            blocks = () if kind == MESSAGE else parse(self._reading.disclose.searchable(path))
            file = self._files[key] = UnitFile(path, kind, blocks, lead_ins(blocks))
        return file

    def source(self, place: UnitPlace) -> Message | Block:
        """Return a unit as it is stored. It must pass through `Disclosure` before it is shown."""
        unit = place.unit
        found: Message | Block | None
        try:
            file = self.file(place)
            if file.kind == MESSAGE:
                line = self._reading.view.read(file.path, unit.start, unit.end - unit.start)
                found = decode_message(line or b"")
            else:
                found = file.blocks[file.number_of(unit)]
        except (UnreadableError, IndexError, TypeError, ValueError, OverflowError) as error:
            raise Stale from error  # A damaged index may have junk for offsets.
        if found is None or hash_of(wording(found, place.name)) != unit.hash:
            raise Stale
        return found

    def message(self, place: UnitPlace) -> tuple[Message, Quote]:
        """Return a message as it is stored, and what may be shown of it."""
        message = self.source(place)
        assert isinstance(message, Message)
        return message, self._reading.disclose.message(self.file(place).path, message)
