"""Purging a note, or any piece of text, wherever the caller may write."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

from .._core.draft import Draft
from .._core.history import is_transcript
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import InvalidInputError, SettingsError, UnreadableError
from .._format.checks import MAX_FILE_BYTES, MAX_NOTE_BYTES, checked_text, read_json
from .._format.config import ACCEPTED_FILE, MEMBERS_FILE, toml_layer
from .._format.layout import ROOT, SETTINGS_FILE, Space, is_markdown, projects_over, space_of
from .._format.records import Record
from .._format.stored import data_kind, is_data
from .._memory.notes import Note, Placed, own_words, placed_notes
from .._text.blocks import parse, without_bullet
from .._text.editing import as_item
from .._text.encoding import text_of, with_lf
from .._text.expiry import without_mark
from ..storage import Put
from .holdings import Holdings, within_reach
from .note_sources import NoteSources, listed_line, sources_of
from .redact import Redactor, changed_json
from .results import Erasure
from .run import ErasureRule, ErasureRun, carry_out
from .sweep import Sweep
from .text_finder import DISTINCT, TextFinder, is_inside_a_word, length

_TOO_SHORT = 4
_SHORT = 6
_MAX_SHORT_FINDS = 50
_NOTE_ID = re.compile(r"[0-9a-f]{10}")
#: The id of a note, or of a line that a forget has listed.
_SHORT_ID = re.compile(r"[0-9a-f]{10}|[a-z2-9]{6}")
_LOGGED_AT = re.compile(r"\A\d\d:\d\d\s+")
_PATH = re.compile(r"[^\n]+\.(?:md|markdown|jsonl)", re.IGNORECASE)
_HOLDS_IDS = (MEMBERS_FILE, ACCEPTED_FILE)


class TextRule(ErasureRule):
    def __init__(self, finder: TextFinder, sources: Mapping[str, list[str]]) -> None:
        """`sources` has, by the path of their file, sentences that go from that file alone."""
        self.finder = finder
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
        kind, colon, id_ = by.partition(":")  # the library's own authors have no id
        return kind + colon + self._redactor.prose(id_)

    def _field(self, key: str, value: str) -> str:
        """Paths and whole files in the library's data change just as the files do."""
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
        """Whether anything is left of a proposal from which the text has been struck."""
        if "retracted" in proposal:
            return False  # its hashes are those of sentences that have changed
        if "files" in proposal:
            return any((f["before"] or "") != (f["after"] or "") for f in proposal["files"])
        return not self._redactor.says_nothing(proposal.get("text", ""))


def purge_text(
    scope: Scope, what: str | Note, *, dry_run: bool = False, force: bool = False
) -> Erasure:
    """Strike a text, or a note given as a `Note` or by its id, out of all within reach."""
    given = what.text if isinstance(what, Note) else what
    given = with_lf(checked_text(given, "The text to purge", MAX_FILE_BYTES)).strip()
    clean: dict[Space, Holdings] = {}  # This spares a second search while the locks are held.

    def prepare(draft: Draft) -> tuple[str, bool, list[NoteSources]]:
        draft.refuse_agents("purge")
        id_ = what.id if isinstance(what, Note) else given
        reach = within_reach(draft) if _SHORT_ID.fullmatch(id_) else {}
        placed = _note_with_id(draft, reach, id_) or _as_it_was(draft, what)
        note = given if isinstance(what, Note) else placed.block.text if placed else None
        text = _words_of(note) if note else without_bullet(given) or given
        _check_length(text, force)
        notes = [placed] if placed else _saved_anywhere(draft, given)
        found = [sources_of(draft, one) for one in notes] or [listed_line(draft, reach, id_)]
        return text, note is not None, found

    text, is_note, sources = scope.try_out(prepare)
    destroyed = {path: texts for one in sources for path, texts in one.destroyed.items()}
    rule = TextRule(TextFinder([text], "words" if is_note else "anywhere"), destroyed)
    rule.purged_text = text
    for one in sources if dry_run is False else ():
        if one.space and (one.retracted or one.in_projects):
            scope.change("hide sources", one.hide, [one.space])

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
    """A note without the time and the last day that the library put on it."""
    words = _LOGGED_AT.sub("", own_words(note) or note)
    bare = without_mark(words)
    words = bare if bare in words else words
    return words if length(words) >= DISTINCT else note


def _note_with_id(reading: Reading, reach: dict[Space, Holdings], id_: str) -> Placed | None:
    paths = (path for held in reach.values() for path in held.files if is_markdown(path))
    for path in filter(reading.access.right, paths) if _NOTE_ID.fullmatch(id_) else ():
        try:
            for note in placed_notes(reading, path):
                if note.id == id_:
                    return note
        except UnreadableError:
            continue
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
    """Ids and settings decide who reaches what, so a purge never changes them."""
    for space in reach:
        if rule.finder.spans(space.root.partition("/")[2], is_name=True):
            advice = "It is part of the id that names this folder. ws.erase removes an id."
            work.leaves("id", space.root, advice)
    for path in (SETTINGS_FILE, *_HOLDS_IDS) if work.draft.audience is None else ():
        text = text_of(work.draft.view.read(path))
        if rule.finder.spans(rule.text(ROOT, path, text) if path == SETTINGS_FILE else text):
            work.leaves("id", path, "It is part of an id or a setting there. Change that first.")


def _same_settings(old: str, new: str) -> bool:
    try:
        return toml_layer(old.encode()) == toml_layer(new.encode())
    except SettingsError:
        return False
