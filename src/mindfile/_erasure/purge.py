"""`purge`, and the purge of a note or any piece of text. `purge_file.py` has the other two forms.

A text is struck wherever the caller may write: a `TextRule` says how, and a `Sweep` applies it to
each space.

A note also has sources, the sentences that it came from. A purge is final, so it destroys only what
is certain: the quote of a learned note, and a listed line that the caller names by its id. Other
sources were chosen by their words and may be a wrong guess. Those are hidden, as by a forget, and
the result gives the id by which each can be purged.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

import attrs

from .._core.citations import cited_messages, name_with_hash, replies_to
from .._core.draft import Draft
from .._core.history import is_transcript
from .._core.note_edits import hiding
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import InvalidInputError, NotFoundError, SettingsError, UnreadableError
from .._forget.targets import Targets
from .._format.checks import MAX_FILE_BYTES, MAX_NOTE_BYTES, checked_text, read_json
from .._format.config import ACCEPTED_FILE, MEMBERS_FILE, toml_layer
from .._format.identity import new_id
from .._format.layout import ROOT, SETTINGS_FILE, Space, is_markdown, projects_over, space_of
from .._format.records import Record
from .._format.stored import data_kind, is_data
from .._memory.notes import Note, Placed, own_words, placed_notes
from .._text.blocks import parse, without_bullet
from .._text.editing import as_item
from .._text.encoding import text_of, with_lf
from .._text.expiry import without_mark
from .._text.quoting import one_line
from ..storage import Put
from .holdings import Holdings, within_reach, writes_all
from .purge_file import purge_conversation, purge_file
from .redact import Redactor, changed_json
from .run import Erasure, ErasureRule, ErasureRun, carry_out
from .sweep import Sweep
from .text_finder import DISTINCT, Mode, TextFinder, is_inside_a_word, length

#: A text of fewer letters than the first is refused. One of fewer than the second is refused if it
#: is part of a word, or stands in more places than the third.
_TOO_SHORT = 4
_SHORT = 6
_MAX_SHORT_FINDS = 50
_NOTE_ID = re.compile(r"[0-9a-f]{10}")
#: The id of a note, or of a line that a forget has listed.
_SHORT_ID = re.compile(r"[0-9a-f]{10}|[a-z2-9]{6}")
_LOGGED_AT = re.compile(r"\A\d\d:\d\d\s+")
_PATH = re.compile(r"[^\n]+\.(?:md|markdown|jsonl)", re.IGNORECASE)
_MAX_QUOTED_CHARS = 120
_HIDDEN_IN_PROJECT = (
    "What it was saved from in a project is hidden, not destroyed. Purge that text."
)
_HIDDEN_IN_FILE = "Lines that may tell of it are hidden, not destroyed. Purge their text."


class TextRule(ErasureRule):
    """Strikes one text from every file, name, journal record and file of the library's."""

    def __init__(self, text: str, mode: Mode, sources: Mapping[str, list[str]]) -> None:
        """`sources` has, by the path of their file, sentences that go from that file alone."""
        self.purged_text = text
        self.finder = finder = TextFinder([text], mode)
        self._redactor = Redactor(finder)
        self._sources = {path: Redactor(TextFinder(one, "words")) for path, one in sources.items()}

    def concerns(self, space: Space, name: str) -> bool:
        return True

    def text(self, space: Space, name: str, text: str) -> str:
        redactors = filter(None, [self._sources.get(space.path(name)), self._redactor])
        if is_transcript(space, name) and name.endswith(".jsonl"):
            return reduce(lambda left, redactor: redactor.json_lines(left), redactors, text)
        if is_markdown(name):
            return reduce(lambda left, redactor: redactor.markdown(left), redactors, text)
        struck = self._redactor.prose(text)
        if (space, name) == (ROOT, SETTINGS_FILE) and struck != text:
            return struck if _same_settings(text, struck) else text
        return struck

    def name(self, space: Space, name: str) -> str:
        return self._redactor.name(name)

    def record(self, space: Space, record: Record) -> Record:
        return record._replace(reason=self._redactor.prose(record.reason), by=self._by(record.by))

    def data(self, space: Space, path: str, text: str) -> str | None:
        if path.endswith(".jsonl"):
            return self._redactor.json_lines(text, self._field)
        struck = changed_json(text, self._field, self._redactor.prose)
        if struck != text and data_kind(path).purge == "withdraw":
            return struck if read_json(struck, self._still_proposes) else None
        return struck

    def is_in_damaged(self, space: Space, line: str) -> bool:
        return bool(self.finder.spans(line))

    def _by(self, by: str) -> str:
        """Strike the text from the id in an author's name, such as `person:ann`."""
        kind, colon, id_ = by.partition(":")  # An author such as "tidy" has no id.
        return kind + colon + self._redactor.prose(id_)

    def _field(self, key: str, value: str) -> str:
        """Strike one string of JSON. A path or a file's text changes just as the file does."""
        if key == "by":
            return self._by(value)
        if key in ("before", "after"):
            return self._redactor.markdown(value)
        if key in ("path", "paths") or (key != "text" and _PATH.fullmatch(value)):
            space = space_of(value) or ROOT
            path = space.path(self._redactor.name(space.name(value)))
            # A refused path may name a folder that never existed.
            return path if key == "path" else self._redactor.prose(path)
        return self._redactor.field(key, value)

    def _still_proposes(self, proposal: Any) -> bool:
        """Return whether anything is left of a proposal from which the text has been struck."""
        if "retracted" in proposal:
            return False  # Its hashes are those of sentences that have changed.
        if "files" in proposal:
            return any((f["before"] or "") != (f["after"] or "") for f in proposal["files"])
        return not self._redactor.says_nothing(proposal.get("text", ""))


def purge(
    scope: Scope,
    text: str | Note | None,
    path: str | None,
    conversation: str | None,
    *,
    dry_run: bool,
    force: bool,
) -> Erasure:
    """Purge the one thing that is given: a text or a note, a file, or a conversation."""
    match text, path, conversation:
        case _, None, None if text is not None:
            return _purge_text(scope, text, dry_run=dry_run, force=force)
        case None, _, None if path is not None:
            return purge_file(scope, path, dry_run=dry_run)
        case None, None, _ if conversation is not None:
            return purge_conversation(scope, conversation, dry_run=dry_run)
    raise InvalidInputError("Give one thing to purge, such as a text, a note or path=.")


def _purge_text(scope: Scope, what: str | Note, *, dry_run: bool, force: bool) -> Erasure:
    """Strike a text, or a note given as a `Note` or by its id, out of all within reach."""
    given = what.text if isinstance(what, Note) else what
    given = with_lf(checked_text(given, "The text to purge", MAX_FILE_BYTES)).strip()
    # The plan runs again once it has the locks of the spaces that it changes. Those in which it
    # found nothing are not searched again, unless their files have changed meanwhile.
    clean: dict[Space, Holdings] = {}

    def prepare(draft: Draft) -> tuple[str, bool, list[_NoteSources]]:
        """Return the text to strike, whether it is a note's, and what to do with its sources."""
        draft.refuse_agents("purge")
        id_ = what.id if isinstance(what, Note) else given
        reach = within_reach(draft) if _SHORT_ID.fullmatch(id_) else {}
        placed = _note_with_id(draft, reach, id_) or _as_it_was(draft, what)
        note = given if isinstance(what, Note) else placed.block.text if placed else None
        text = _words_of(note) if note else without_bullet(given) or given
        _check_length(text, force)
        notes = [placed] if placed else _saved_anywhere(draft, given)
        found = [_sources_of(draft, one) for one in notes] or [_listed_line(draft, reach, id_)]
        return text, note is not None, found

    text, is_note, sources = scope.try_out(prepare)
    destroyed = {path: texts for one in sources for path, texts in one.destroyed.items()}
    rule = TextRule(text, "words" if is_note else "anywhere", destroyed)
    for one in sources if dry_run is False else ():
        if one.retracted:
            scope.change("hide sources", one.hide, one.retracted)

    def plan(work: ErasureRun) -> None:
        reach = within_reach(work.draft)
        for path, advice in (pair for one in sources for pair in one.advice):
            work.leaves("source", path, Redactor(rule.finder).prose(advice))
        work.rule = rule
        for space, held in reach.items():
            if clean.get(space) != held and work.can_sweep(space, held):
                known = len(work.remnants)
                if not Sweep(work, space, held).run() and len(work.remnants) == known:
                    clean[space] = held
            work.folders.update(f for f in held.folders if rule.finder.spans(f, is_name=True))
        if not force and length(text) < _SHORT:
            _check_finds(work, rule.finder)
        work.indexes.update(reach)
        work.note_repositories(reach.values())
        _note_what_stays(work, rule, reach)

    return carry_out(scope, "purge", plan, dry_run)


def _words_of(note: str) -> str:
    """Return a note without the time and the last day that the library put on it.

    "09:30 Met the landlord" is purged as "Met the landlord", so that the message which said it goes
    too. If too little would be left, the whole note is used.
    """
    words = _LOGGED_AT.sub("", own_words(note) or note)
    bare = without_mark(words)
    words = bare if bare in words else words
    return words if length(words) >= DISTINCT else note


def _note_with_id(reading: Reading, reach: dict[Space, Holdings], id_: str) -> Placed | None:
    """Return the note that has this id, in any file that the caller may read."""
    paths = (path for held in reach.values() for path in held.files if is_markdown(path))
    for path in filter(reading.access.right, paths) if _NOTE_ID.fullmatch(id_) else ():
        with suppress(UnreadableError):
            for note in placed_notes(reading, path):
                if note.id == id_:
                    return note
    return None


def _as_it_was(reading: Reading, what: str | Note) -> Placed | None:
    """Return a note of the caller's own memory that is given by its text, or is gone by now."""
    if reading.audience is None or not reading.own.is_memory:
        return None
    block = parse(as_item(what.text if isinstance(what, Note) else what))[0]
    if not isinstance(what, Note):
        own, base = reading.own, reading.own.base
        for space in (own, base, *projects_over(reading.view, base)):
            if reading.sources(space).of(block.key):
                return Placed(reading.briefing(own if space == own else base), block, "")
        return None
    return Placed(reading.access.in_layout(what.path), block, what.id)


def _saved_anywhere(reading: Reading, text: str) -> list[Placed]:
    """For a purge of the whole workspace, return each memory's note that has this very text."""
    if reading.audience is not None or len(text) > MAX_NOTE_BYTES:
        return []
    block, found = parse(as_item(text))[0], []
    for space in within_reach(reading):
        with suppress(UnreadableError):  # The sweep names what it cannot read.
            if space.is_memory and reading.sources(space).of(block.key):
                found.append(Placed(reading.briefing(space), block, ""))
    return found


def _check_length(text: str, force: bool) -> None:
    if not length(text):
        raise InvalidInputError("The text to purge has no letter or digit. Give its words too.")
    if length(text) < _TOO_SHORT and not force:
        raise _too_short(f"it has fewer than {_TOO_SHORT} letters or digits")


def _check_finds(work: ErasureRun, finder: TextFinder) -> None:
    """Refuse the purge of a short text if it would damage words, or strike too many places."""
    count = 0
    for step in work.draft.steps:
        if isinstance(step, Put) and not is_data(step.path):
            text = text_of(step.old, work.draft.code_page)
            for start, end in finder.spans(text):
                count += 1
                if is_inside_a_word(text, start, end):
                    raise _too_short(f"it is part of a word in {work.draft.shown(step.path)}")
    if count > _MAX_SHORT_FINDS:
        raise _too_short(f"it stands in {count} places")


def _too_short(cause: str) -> InvalidInputError:
    return InvalidInputError(
        f"The text is too short to purge safely: {cause}. Nothing was changed. Give more of it, "
        "or pass force=True, first with dry_run=True."
    )


def _note_what_stays(work: ErasureRun, rule: TextRule, reach: dict[Space, Holdings]) -> None:
    """Report the ids and settings that hold the text. They decide access, so a purge keeps them."""
    for space in reach:
        if rule.finder.spans(space.root.partition("/")[2], is_name=True):
            advice = "It is part of the id that names this folder. ws.erase removes an id."
            work.leaves("id", space.root, advice)
    for path in (SETTINGS_FILE, MEMBERS_FILE, ACCEPTED_FILE) if work.draft.audience is None else ():
        text = text_of(work.draft.view.read(path))
        if rule.finder.spans(rule.text(ROOT, path, text) if path == SETTINGS_FILE else text):
            work.leaves("id", path, "It is part of an id or a setting there. Change that first.")


def _same_settings(old: str, new: str) -> bool:
    """Return whether two texts of `mindfile.toml` differ only in their comments."""
    try:
        return toml_layer(old.encode()) == toml_layer(new.encode())
    except SettingsError:
        return False


@attrs.define
class _NoteSources:
    """What the purge of one note does with the sentences that the note came from."""

    #: The texts to destroy, by the path of the one file that each goes from.
    destroyed: dict[str, list[str]] = attrs.Factory(dict)
    #: By space, the retractions that hide the rest, and the lines that give each sentence an id.
    retracted: dict[Space, set[str]] = attrs.Factory(dict)
    listed: dict[Space, set[str]] = attrs.Factory(dict)
    #: For the result: the path of each file that has a hidden sentence, and what to say of it.
    advice: list[tuple[str, str]] = attrs.Factory(list)

    def hide(self, draft: Draft) -> None:
        for space, lines in self.retracted.items():
            draft.parts[space].retracted |= lines
            draft.parts[space].cited |= self.listed.get(space, set())


def _sources_of(draft: Draft, note: Placed) -> _NoteSources:
    """Work out which of a note's sources are destroyed, and which are only hidden."""
    found, space, id_ = _NoteSources(), space_of(note.path), new_id()
    if not (space and space.is_memory and writes_all(draft, space)):
        return found
    for project in projects_over(draft.view, space):  # It may have been saved for everywhere.
        if cited_there := draft.sources(project).of(note.block.key):
            found.retracted[project] = hiding(draft, project, id_, cited_there)
            path = project.root if writes_all(draft, project) else note.path
            found.advice.append((path, _HIDDEN_IN_PROJECT))
    target = Targets(draft, space).of_notes([note])
    citations = [*target.citations, *(said.cited_by("", one) for said, one in target.said)]
    if not (citations or target.recorded):
        return found
    lines = hiding(draft, space, id_, citations) | {one.line(id_) for one in target.recorded}
    found.retracted[space] = lines
    quotes = {one.key: one for one in target.citations if one.end}
    for said in cited_messages(draft, space, citations):
        path, left = space.path(said.name), []
        for sentence in said.cited_in(citations):
            text, quote = sentence.text, ""
            if cited := quotes.get(sentence.key):
                quote = text[cited.start : cited.end]
            elif cited := quotes.get(sentence.format_1_key):
                quote = sentence.joined[cited.start : cited.end]
            if length(quote) >= DISTINCT:
                found.destroyed.setdefault(path, []).append(quote)
                text = text.replace(quote, "")
            left += [(said.cited_by("", sentence), text)] if length(text) else []
        left += [(one.cited_by(""), one.message.text) for one in replies_to(draft, space, said)]
        for citation, text in left:
            listed = citation.as_listed()
            found.listed.setdefault(space, set()).add(listed.line("listed"))
            shown = one_line(text)[:_MAX_QUOTED_CHARS]
            advice = f'"{shown}" is hidden, not destroyed. To destroy it, purge {listed.note}.'
            found.advice.append((path, advice))
    # A line that hides a sentence of a log or a digest ends with the hash of that file's name.
    files = {line.split(" ")[4] for line in lines if line.count(" ") == 4}
    for name in sorted(filter(None, (name_with_hash(draft, space, one) for one in files))):
        found.advice.append((space.path(name), _HIDDEN_IN_FILE))
    return found


def _listed_line(draft: Draft, spaces: Iterable[Space], id_: str) -> _NoteSources:
    """Return the line that was listed under this id, if any was, as a text to destroy."""
    for space in (one for one in spaces if one.is_memory and writes_all(draft, one)):
        for citation in draft.sources(space).of(id_):
            with suppress(NotFoundError):
                text = Targets(draft, space).of_id(id_).text
                path = space.path(name_with_hash(draft, space, citation.file) or "")
                return _NoteSources(destroyed={path: [text]})
    return _NoteSources()
