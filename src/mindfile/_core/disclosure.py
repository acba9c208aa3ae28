"""The one read path: how stored text and names are handed to a caller.

Four things must happen whenever an agent is handed something, and no feature does them itself.

1. Policy. The setting `deny` may forbid it to read, to list or to search.
2. Labels. Content from outside (see `_format/labels.py`) is kept back if `withhold_outside` is
   set. Otherwise it is handed over and the turn is labelled, so that what the agent writes next
   cannot pass for trusted. A file's name can be such content too.
   A labelled note that came from the person's own message is the exception: that message is given
   in its place, and needs no trust.
3. Retractions. A sentence that was forgotten is left out, and one that was corrected comes with
   its correction (see `remarks.py`). The owner's own reads of a file show it as it is.
4. The audit log gets a line.

A feature calls the method of `reading.disclose` that says what it is about to do.

    The caller asked for it           Nobody asked for it
    file     a whole file             screen      a file in every turn's context
    notes    a file's notes           hints       names in "Did you mean ...?"
    names    a listing                name_for    a file's name in a reply
    search   leave to search          is_trusted  a note's words in an error

What nobody asked for never brings content from outside into a conversation that has none, or one
web page would in time label them all. That goes for the search before a turn too. Within a listing
or a search, `name`, `summary`, `line`, `block` and `message` decide on one item each.

A feature that forgets all this still leaks nothing. A reading records each file that was opened
and each space that was listed, and when an agent's read ends, `settle` treats whatever did not
come through here as handed over whole. Code that only computes with a file, as an index does,
uses `peek` or `Reading.stored`.

Who may reach a path at all is decided earlier, by `access.py`. A change reads files in order to
edit them and hands back only a summary, so it has nothing to settle.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from functools import partial
from typing import NamedTuple

from .._errors import NotAllowedError
from .._format.layout import locate
from .._format.retractions import (
    RECORD_KINDS,
    may_have_place,
    place_of,
    rewritten_lines,
    rewritten_message,
    sentences_of_message,
)
from .._format.transcripts import Message
from .._text import expiry
from .._text.blocks import Block, key_of, notes_in, parse, without_comments
from .._text.diffs import split_lines, terminated
from .._text.editing import remove_blocks
from .._text.frontmatter import header_length
from .._text.quoting import without_thoughts
from .citations import source_in_place_of
from .contents import Contents
from .note_edits import NOTE_KINDS
from .remarks import remarks_on_notes, shown_instead


class Given(NamedTuple):
    """A text as the caller gets it."""

    text: str
    #: Whether any of the text came from outside.
    outside: bool = False
    #: How many blocks `withhold_outside` took out.
    withheld: int = 0


class Quote(NamedTuple):
    """What a search may show of one note or message."""

    #: A note's Markdown or a message's words; empty if nothing of it holds any more.
    text: str
    outside: bool
    #: Where to say that it is from.
    path: str
    headings: tuple[str, ...] = ()


class Screen(NamedTuple):
    """What must not be shown of one file. It can be a key in a cache."""

    #: The keys of the blocks from outside.
    labelled: frozenset[str] = frozenset()
    #: For each block that is not shown as it is stored, its source and what is shown.
    rewritten: frozenset[tuple[str, str]] = frozenset()
    #: For each labelled note that came from the person's message, its key and that message.
    stand_ins: frozenset[tuple[str, str]] = frozenset()


class Disclosure:
    def __init__(self, reading: Contents) -> None:
        self._reading, self._ledger = reading, reading.ledger
        self._is_agent = reading.actor.is_agent
        self._withholds = self._is_agent and reading.settings.withhold_outside
        self._outside_lines: dict[str, set[int]] = {}
        self._plain_names: dict[str, str | None] = {}

    # What the caller asked for.

    def file(self, path: str, *, current: bool = False) -> Given:
        """Hand over a file's text, which is empty if there is no such file.

        With `current`, leave out comments and all that has expired or was retracted.
        """
        self._reading.allow("read")
        self._reading.audit("read", path)
        return self._hand_over(self._visible(path, current=current))

    def file_in_two(self, path: str) -> tuple[Given, str]:
        """Hand over what holds today as two texts: what is trusted, and what is from outside."""
        labelled, today = self._outside_blocks(path), self._reading.now.date()
        if not labelled:
            return self.file(path, current=True), ""
        self.file_by_parts(path)
        said = self.stand_ins(path)
        trusted = _current_text(self._text(path), labelled, [], today)[0]
        trusted = terminated(trusted) + "".join(dict.fromkeys(said.values()))
        others = [current_source(block, today) for block in labelled if block.key not in said]
        outside = self._unretracted(path, "".join(map(terminated, others)))
        if outside and not self.admit(True):
            return Given(self._unretracted(path, trusted), withheld=len(others)), ""
        return Given(self._unretracted(path, trusted)), outside

    def notes(self, path: str) -> list[Block]:
        """Hand over a file's notes. An agent does not get a heading from outside with them."""
        self.file_by_parts(path)
        blocks, labelled = parse(self._text(path)), self._reading.outside_keys(path)
        titles = {b.text for b in blocks if b.level and self._is_agent and b.key in labelled}
        notes = []
        for block in blocks:
            source = self._unretracted(path, block.source) if self._is_agent else block.source
            is_outside = bool(labelled) and block.key in labelled
            if block.kind == "note" and source and self.admit(is_outside):
                headings = () if block.section in titles else block.headings
                notes.append(block._replace(source=source, headings=headings))
        return notes

    def file_by_parts(self, path: str) -> None:
        """Begin to read a file of which only some lines are handed over, each through `line`."""
        self._reading.allow("read")
        self._reading.audit("read", path)
        self._ledger.settled.add(path)

    def names(self, paths: Sequence[str], *subject: str, **details: object) -> list[str]:
        """Return those of the files that a listing may name.

        `subject` and `details` say what was listed, for the audit log.
        """
        self._reading.allow("list")
        self._reading.audit("list", *subject, **details)
        self._ledger.names_are_settled = True
        return [path for path in paths if self.name(path)]

    def existence(self, path: str) -> bool:
        """Return whether a file exists. A caller that may either read or list may know that."""
        if not self._reading.permits("read"):
            self._reading.allow("list")
        self._ledger.names_are_settled = True
        return self._reading.view.stat(path) is not None

    def search(self, *, outside: bool = True) -> None:
        """Begin a search. It is not in the audit log, because a query is the person's business.

        With `outside=False`, the caller has not asked for content from outside, and gets none.
        """
        self._reading.allow("search")
        self._ledger.declines_outside = not outside
        self._ledger.names_are_settled = True

    def search_before_turn(self) -> None:
        """Begin a search that nobody asked for. `deny` does not apply to it."""
        self._ledger.names_are_settled = self._ledger.is_before_turn = True

    # One item of a listing or a search.

    def name(self, path: str) -> bool:
        """Return whether the file may be named. If its name is from outside, label the turn."""
        return self.admit(self._reading.is_outside_name(path))

    def summary(self, path: str) -> Given | None:
        """Hand over the text for a listing's title and tags, or None if reading is denied."""
        return self._hand_over(self._visible(path)) if self._reading.permits("read") else None

    def header(self, path: str) -> str:
        """Hand over the frontmatter for a title in a listing, or an empty string."""
        text = self._text(path)
        length = header_length(text)
        return text[:length] if length and self.line(path, 0) is not None else ""

    def line(self, path: str, number: int) -> bool | None:
        """Return whether a line, counted from 0, is from outside, or None if it is withheld."""
        if path not in self._outside_lines:
            blocks = self._outside_blocks(path)
            self._outside_lines[path] = {n for b in blocks for n in range(b.start, b.end)}
        outside = number in self._outside_lines[path]
        return outside if self.admit(outside) else None

    def block(self, path: str, block: Block) -> Quote:
        """Return what a search may quote of a block.

        Nothing is handed over yet, since the search may still drop the quote. It must check the
        quote with `may_have`, and tell `Scope.hand_over` if one from outside remains.
        """
        reading = self._reading
        source = current_source(block, reading.now.date())
        if name := self._name_if_plain(path):  # Most files are, and a search quotes many blocks.
            return Quote(source, False, name, block.headings)
        labelled, source = reading.outside_keys(path), self._unretracted(path, source)
        headings = [one for one in block.headings if self._unretracted(path, one) == one]
        if labelled and block.key in labelled and (said := self._stand_in(path, block)):
            shown = "a topic" if reading.is_outside_name(path) else reading.shown(path)
            return Quote(f"{said.rstrip()}{self._remarks(path).get(block.key, '')}\n", False, shown)
        if source and (remark := self._remarks(path).get(block.key)):
            source = f"{source.rstrip()}{remark}\n"
        if labelled and block.key in labelled:
            return Quote(source, True, reading.shown(path), tuple(headings))
        trusted = [one for one in headings if not labelled or key_of(one) not in labelled]
        has_outside_name = reading.is_outside_name(path)
        if (has_outside_name or trusted != headings) and (self._withholds or self.may_have(True)):
            return Quote(source, True, reading.shown(path), tuple(headings))
        # A trusted note must not be lost for standing under a heading or a name from outside.
        shown = "a file named from outside" if has_outside_name else reading.shown(path)
        return Quote(source, False, shown, tuple(trusted))

    def message(self, path: str, message: Message) -> Quote:
        """Do the same as `block` for a message. A turn is never given its own messages."""
        reading, space, text = self._reading, locate(path)[0], message.text
        actor = reading.actor
        if message.turn is not None and message.turn in (actor.turn, actor.asked_in):
            text = ""
        elif (hidden := reading.retractions(space).places) and place_of(message) in hidden:
            text = rewritten_message(message, partial(shown_instead, reading, space))
        remarks = remarks_on_notes(reading, space) if text else {}
        keys = (one.key[1] for one in sentences_of_message(message)) if remarks else ()
        text += next((remarks[key] for key in keys if key in remarks), "")
        if message.role == "agent":
            text = without_thoughts(text)
        return Quote(text, message.outside or reading.is_outside_name(path), reading.shown(path))

    def may_have(self, outside: bool) -> bool:
        """Return whether `admit` would agree, without labelling the turn."""
        if not outside:
            return True
        if self._ledger.declines_outside:
            return False
        if self._ledger.is_before_turn and not self._reading.settings.recall_outside:
            return self._reading.is_outside and not self._withholds
        return not self._withholds

    @property
    def withholds(self) -> bool:
        """Whether content from outside is kept back even when it is asked for."""
        return self._withholds

    def admit(self, outside: bool) -> bool:
        """Hand over one item. Return False if it is from outside and must be withheld."""
        if not self.may_have(outside):
            return False
        self._ledger.gave_outside |= outside
        return True

    # What nobody asked for.

    def screen(self, path: str) -> Screen:
        """Return what to leave out of a file that is in every turn. `deny` does not apply."""
        self._ledger.settled.add(path)
        rewritten = set()
        if self._has_retractions(path):
            for block in parse(self._text(path)):
                source = current_source(block, self._reading.now.date())
                if (left := self._unretracted(path, source)) != source:
                    rewritten.add((source, left))
        said, remarks = self.stand_ins(path), self._remarks(path)
        for block in notes_in(self._text(path)) if remarks else ():
            if block.key in remarks and block.key in said:
                said[block.key] = f"{said[block.key].rstrip()}{remarks[block.key]}\n"
            elif block.key in remarks and (
                source := current_source(block, self._reading.now.date())
            ):
                rewritten.add((source, f"{source.rstrip()}{remarks[block.key]}\n"))
        labelled = self._reading.outside_keys(path)
        return Screen(labelled, frozenset(rewritten), frozenset(said.items()))

    def stand_ins(self, path: str) -> dict[str, str]:
        """Return, by the keys of a file's labelled notes, the messages given in their place."""
        reading = self._reading
        labelled, file = reading.outside_keys(path), reading.stored(path)
        notes = (b for b in notes_in(file.text) if b.key in labelled) if labelled and file else ()
        return {note.key: said for note in notes if (said := self._stand_in(path, note))}

    def count_outside(self, path: str) -> int:
        """Return how many of a file's notes are from outside, still hold, and wait for review."""
        said = self.stand_ins(path)
        notes = (b for b in self._outside_blocks(path) if b.kind == "note" and b.key not in said)
        return sum(1 for note in notes if current_source(note, self._reading.now.date()))

    def trusted_text(self, path: str) -> str:
        """Return a file's text without its blocks from outside and its retracted sentences."""
        return self._unretracted(path, remove_blocks(self._text(path), self._outside_blocks(path)))

    def trusted_names(self, paths: Iterable[str]) -> list[str]:
        """Return those of the files whose names are not from outside."""
        self._ledger.names_are_settled = True
        return [path for path in paths if not self._reading.is_outside_name(path)]

    def hints(self, paths: Iterable[str]) -> list[str]:
        """Return those of the files that an error message may suggest."""
        return self.trusted_names(paths if self._reading.permits("list") else ())

    def name_for(self, path: str) -> str:
        """Return what a reply may call a file that the caller did not name."""
        if self._is_agent and self._reading.is_outside_name(path):
            return "a topic"
        return self._reading.shown(path)

    def is_trusted(self, path: str, block: Block) -> bool:
        """Return whether an error message may quote the note."""
        return self._reading.permits("read") and block.key not in self._reading.outside_keys(path)

    # For deciding, not for handing over.

    def peek(self, path: str) -> Given:
        """Return the text as the caller would get it, without handing it over.

        Code that decides something by a file's text uses this, so that its answer cannot betray
        what is withheld.
        """
        return self._visible(path)

    def searchable(self, path: str) -> str:
        """Return the text to look for matches in. Each match must then pass `line` or `block`."""
        return self._text(path)

    def searchable_lines(self, path: str, may_match: Callable[[str], bool]) -> str:
        """Return `searchable` without the retracted sentences, keeping the lines' numbers.

        Finding the sentences is slow, so a file is skipped if `may_match` says that its whole text
        cannot match. That short cut is not taken for a file with a corrected sentence, since the
        correction adds words which might match.
        """
        text = self._text(path)
        if not (self._is_agent and self._has_retractions(path)):
            return text
        corrected = self._reading.retractions(locate(path)[0]).replaced_places
        is_wanted = may_match(text) or may_have_place(path, text, corrected)
        return self._unretracted(path, text, emptied="\n") if is_wanted else ""

    def withheld_keys(self, path: str) -> frozenset[str]:
        """Return the keys of the notes that the caller must not even know to exist."""
        self._ledger.settled.add(path)
        return self._reading.outside_keys(path) if self._withholds else frozenset()

    def settle(self) -> None:
        """Treat what an agent's read opened or listed by itself as handed over."""
        ledger, reading = self._ledger, self._reading
        for path in sorted(ledger.opened - ledger.settled):
            if self.file(path).withheld:
                raise NotAllowedError(f"{self.name_for(path)} holds notes that are withheld.", path)
        if ledger.listed and not ledger.names_are_settled:
            paths = [s.path(name) for s in sorted(ledger.listed) for name in reading.readable(s)]
            if len(self.names(paths)) < len(paths):
                raise NotAllowedError("Some of the names here are withheld.")

    def _name_if_plain(self, path: str) -> str | None:
        """Return a file's name for the caller, if no label, retraction or remark bears on it."""
        if path not in self._plain_names:
            is_labelled = self._reading.outside_keys(path) or self._reading.is_outside_name(path)
            is_plain = not (is_labelled or self._has_retractions(path) or self._remarks(path))
            self._plain_names[path] = self._reading.shown(path) if is_plain else None
        return self._plain_names[path]

    def _stand_in(self, path: str, note: Block) -> str | None:
        """Return the person's message that is shown in place of a labelled note, if any."""
        reading = self._reading
        if reading.kind(path) not in NOTE_KINDS or not current_source(note, reading.now.date()):
            return None
        space = locate(path)[0]
        # The audience of a public briefing may not read the conversations behind it.
        said = reading.access.reads_all(space) and source_in_place_of(reading, space, note)
        return f"- {said}\n" if said else None

    def _remarks(self, path: str) -> Mapping[str, str]:
        has_notes = self._reading.kind(path) in NOTE_KINDS
        return remarks_on_notes(self._reading, locate(path)[0]) if has_notes else {}

    def _hand_over(self, given: Given) -> Given:
        self._ledger.gave_outside |= given.outside
        return given

    def _visible(self, path: str, *, current: bool = False) -> Given:
        text, labelled = self._text(path), self._outside_blocks(path)
        withheld = labelled if self._withholds else []
        if current:
            text, labelled = _current_text(text, withheld, labelled, self._reading.now.date())
        else:
            text = remove_blocks(text, withheld)
        if current or self._is_agent:
            text = self._unretracted(path, text)
        return Given(text, bool(labelled) and not withheld, len(withheld))

    def _has_retractions(self, path: str) -> bool:
        is_record = self._reading.kind(path) in RECORD_KINDS
        return is_record and bool(self._reading.retractions(locate(path)[0]).places)

    def _unretracted(self, path: str, text: str, emptied: str = "") -> str:
        """Return the text without retracted sentences. A line left empty becomes `emptied`."""
        if not self._has_retractions(path):
            return text
        reading, space = self._reading, locate(path)[0]
        if not may_have_place(path, text, reading.retractions(space).places):
            return text
        lines = rewritten_lines(path, text, partial(shown_instead, reading, space))
        return "".join(line or emptied for line in lines)

    def _outside_blocks(self, path: str) -> list[Block]:
        keys = self._reading.outside_keys(path)
        return [block for block in parse(self._text(path)) if block.key in keys] if keys else []

    def _text(self, path: str) -> str:
        self._ledger.settled.add(path)
        return self._reading.text(path)


def current_source(block: Block, today: date) -> str:
    """Return a block without its expired parts and its comments. It may then be empty."""
    return without_comments(expiry.unexpired(block, today) or "")


def _current_text(
    text: str, withheld: list[Block], labelled: list[Block], today: date
) -> tuple[str, list[Block]]:
    """Return the text as it holds today, and the labelled blocks that are still in it."""
    lines, gone = split_lines(text), {block.start for block in withheld}
    for block in reversed(parse(text)):
        source = "" if block.start in gone else current_source(block, today)
        if source != block.source:
            lines[block.start : block.end] = [source]
    return "".join(lines), [block for block in labelled if current_source(block, today)]
