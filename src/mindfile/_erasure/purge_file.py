"""Purging a file or a conversation, with its history under every name that it has had.

1. The journal is followed back through each move, to find all records of the file.
2. From those records and the file itself come all notes that it has ever held.
3. A note that another file holds too is that file's own. It stays, and the result names the file.
4. A `FileRule` drops the file and its records. It also strikes the remaining notes from the
   archive, from diaries and from the earlier versions of other files.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache

from .._core.access import SHARE
from .._core.draft import Draft
from .._core.hand_edits import differs
from .._core.history import is_transcript, mentioning
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import InvalidInputError
from .._format.checks import checked_id
from .._format.layout import (
    CONVERSATIONS,
    SETTINGS_FILE,
    Space,
    checked_path,
    conversation_name,
    digest,
    digest_path,
    is_markdown,
    locate,
    stem_of,
)
from .._format.records import HAND, FileRecord, Record, to_json
from .._format.stored import data_kind
from .._format.transcripts import messages_in, transcript_name
from .._text.blocks import notes_in, parse
from .._text.editing import remove_blocks
from .._text.encoding import readable, with_lf
from .._text.names import folded
from .holdings import Holdings, everything, within_reach, writes_all
from .redact import MARK, Redactor, changed_data, is_own_reason
from .run import Erasure, ErasureRule, ErasureRun, carry_out
from .sweep import Sweep, data_steps
from .text_finder import DISTINCT, TextFinder, length

#: The file's part of each change to it, by the space and the name that it had, and the change's id.
FileHistory = dict[tuple[Space, str, str], FileRecord]
#: The adapters add this to a conversation's id for each level of sub-agents.
_SUBAGENTS = "/subagents"
_MAX_DEPTH = 16


class FileRule(ErasureRule):
    """Drops the files, and strikes their notes and names wherever the library has copied them."""

    def __init__(
        self, reading: Reading, paths: list[str], records: FileHistory, notes: set[str]
    ) -> None:
        self._reading, self._paths, self._records = reading, paths, records
        self._redactor = Redactor(TextFinder(notes, "notes"))
        self._has_notes = bool(notes)
        self._named = {*paths, *(space.path(name) for space, name, _ in records)}
        names = (locate(path)[1] for path in self._named)
        #: Finds a note or a name of the files in a reason. Most records share a few reasons.
        self._finds_in_reason = cache(TextFinder([*notes, *names], "words").spans)
        self._stems = {(locate(p)[0], stem_of(p)) for p in paths if is_transcript(*locate(p))}

    def drops(self, space: Space, name: str) -> bool:
        return space.path(name) in self._paths or _is_editor_copy(space.path(name), self._paths)

    def concerns(self, space: Space, name: str) -> bool:
        return is_markdown(name) and (self._has_notes or self._is_archive(space, name))

    def text(self, space: Space, name: str, text: str) -> str:
        if self._is_archive(space, name) and self._mentions(space, text):
            # An entry's heading says when, why and from which file it was taken out.
            taken = (b for b in parse(text) if self._is_from(space, b.section or ""))
            text = remove_blocks(text, taken)
        return self._redactor.markdown(text)

    def record(self, space: Space, record: Record) -> Record:
        files = tuple(f for f in record.files if (space, f.name, record.id) not in self._records)
        gone = tuple(digest(name) for home, name in map(locate, self._paths) if home == space)
        trusted, distrusted = (
            tuple(line for line in lines if not line.endswith(gone))
            for lines in (record.trusted, record.distrusted)
        )
        # The reason for a change to the file may describe it in any words, so only its verb stays.
        reason = record.reason if len(files) == len(record.files) else record.reason.split(" ")[0]
        if not is_own_reason(reason) and self._finds_in_reason(reason):
            reason = MARK
        return record._replace(files=files, reason=reason, trusted=trusted, distrusted=distrusted)

    def data(self, space: Space, path: str, text: str) -> str | None:
        kind = data_kind(path)
        if kind.is_per_conversation and (space, stem_of(path)) in self._stems:
            return None
        if kind.purge == "withdraw" and self._is_named(text):
            return None
        if kind.names_other_spaces and not self._is_named(text):
            return text

        def field(key: str, value: str) -> str:
            if value in self._named:
                return MARK
            if kind.names_other_spaces:
                return value
            # A diary quotes notes, and names their files, in sentences of its own.
            quotes = self._redactor.finder.spans(value.replace('"', "\n"))
            return MARK if quotes or self._mentions(space, value) else value

        def otherwise(damaged: str) -> str:
            return "" if self._is_named(damaged) else self._redactor.prose(damaged)

        return changed_data(path, text, field, otherwise)

    def is_in_damaged(self, space: Space, line: str) -> bool:
        # A torn line may have lost the name of its file.
        return any(locate(path)[0] == space for path in self._named) and bool(self._records)

    def _is_archive(self, space: Space, name: str) -> bool:
        return self._reading.access.kind(space, name) == "archive"

    def _is_from(self, space: Space, heading: str) -> bool:
        """Return whether an entry of the archive, by its heading, is from one of the files."""
        fields = heading.split(" | ")
        return len(fields) > 2 and space.path(fields[2]) in self._named

    def _mentions(self, space: Space, text: str) -> bool:
        """Return whether a text has a name that one of the files has had in this space."""
        names = (space.name(path) for path in self._named if locate(path)[0] == space)
        return any(re.search(rf"(?<![\w./-]){re.escape(name)}", text) for name in names)

    def _is_named(self, text: str) -> bool:
        """Return whether JSON has the path of one of the files as a whole string."""
        return any(to_json(path).decode() in text for path in self._named)


def purge_file(scope: Scope, path: str, *, dry_run: bool = False) -> Erasure:
    """Remove a file, even one that is deleted already. A transcript takes its digest along."""
    named = checked_path(path)
    return carry_out(scope, "purge", lambda work: _plan(work, _paths(work.draft, named)), dry_run)


def purge_conversation(scope: Scope, id_: str, *, dry_run: bool = False) -> Erasure:
    """Remove a conversation's messages, rewound ones too, its digest, and those of its sub-agents.

    A sub-agent's conversation may be in the memory of another agent for the same audience.
    """
    ids = [checked_id(id_, "conversation") + _SUBAGENTS * depth for depth in range(_MAX_DEPTH)]
    own_name, *child_names = (transcript_name(conversation_name(one)) for one in ids)

    def plan(work: ErasureRun) -> None:
        draft = work.draft

        def holds(space: Space, name: str) -> bool:
            paths = space.path(name), digest_path(space, stem_of(name))
            return any(map(draft.view.stat, paths)) or any(draft.history(space).of_file(name))

        spaces = [scope.own] if scope.own else [s for s in draft.spaces() if s.is_memory]
        holding = [space for space in spaces if holds(space, own_name)]
        # If the conversation itself is gone already, its sub-agents' show whose it was.
        audiences = {_audience(s) for s in holding or spaces if holding or holds(s, child_names[0])}
        if (count := max(len(holding), len(audiences))) > 1:
            raise InvalidInputError(
                f"{count} memories have a conversation {id_!r:.80}. Purge it from one "
                "handle, as in ws.agent(...).purge(conversation=...)."
            )
        work.indexes.update(holding or spaces)
        found = [space.path(own_name) for space in holding or filter(None, [scope.own])]
        for space in (space for space in spaces if _audience(space) in audiences):
            found += [space.path(name) for name in child_names if holds(space, name)]
        if found:
            _plan(work, [path for one in found for path in _paths(draft, "@/" + one)])
        if scope.own:
            advice = "A sub-agent that has another memory keeps its part there. Purge it with "
            work.leaves("out_of_reach", None, advice + "that handle, by the same id.")

    return carry_out(scope, "purge", plan, dry_run)


def _audience(space: Space) -> str:
    """Return what the spaces of one audience have in common, whichever agent each is with."""
    return space.root.rpartition("/")[0] if space.agent_folder else space.root


def _paths(draft: Draft, named: str) -> list[str]:
    """Check a caller's path, and return the paths that go: its own, and any that belong to it."""
    found = draft.access.in_layout(named)
    if draft.access.right(found) < SHARE:  # `resolve` alone would refuse every transcript.
        draft.resolve(named, SHARE)
    space, name = locate(found := draft.actual(found))
    if found == SETTINGS_FILE:
        raise InvalidInputError(f"{SETTINGS_FILE} holds the settings. Purge a text in it.")
    if draft.view.stat(found) is None and draft.view.list(found):
        raise InvalidInputError(f"{named} is a folder. Purge each of its files.")
    if is_transcript(space, name):
        return [found, digest_path(space, stem_of(name))]
    # A deleted file is known only to the journal, where its name may have another case.
    names = {file.name for record in draft.history(space).oldest_first() for file in record.files}
    alike = (space.path(n) for n in sorted(names) if folded(n) == folded(name) and n != name)
    return [found, *(path for path in alike if draft.view.stat(path) is None)]


def _plan(work: ErasureRun, paths: list[str]) -> None:
    """Sweep each space in which the files have ever been."""
    draft, home = work.draft, locate(paths[0])[0]
    reach = within_reach(draft)
    records = _records_of(draft, paths, list(reach))
    places = [*(locate(path)[0] for path in paths), *(space for space, _, _ in records)]
    spaces = {space: reach.get(space, Holdings()) for space in places}
    notes = _notes(work, paths, records, spaces)
    notes -= _copies(work, paths, notes, spaces)
    work.rule = rule = FileRule(draft, paths, records, notes)
    for space, held in spaces.items():
        Sweep(work, space, held).run()
    swept = [space for space in spaces if writes_all(draft, space)]
    is_shared = any(space.kind not in ("private", "person") for space in spaces)
    for space, held in (everything(draft.view) if draft.audience and is_shared else reach).items():
        if space not in swept:
            _drop_mentions(draft, rule, space, held)
    work.indexes.update(spaces)
    work.note_repositories(spaces.values())
    if paths[0].startswith(home.path(CONVERSATIONS + "/")):
        advice = "Notes that were written during the conversation stay. Purge each by its text."
        work.leaves("copy", None, advice)
    elif work.entries:
        work.leaves("copy", None, "What says the same in another memory, or in other words.")


def _drop_mentions(draft: Draft, rule: ErasureRule, space: Space, held: Holdings) -> None:
    """Take the files' paths out of the audit log and the proposals of another space.

    Those are filed under the space of whoever read the file or proposed a change to it.
    """
    for path, stat in held.data.items():
        if stat.problem or not data_kind(path).names_other_spaces:
            continue
        if steps := data_steps(rule, space, path, draft.view.read(path) or b""):
            draft.write_unjournaled(space, *steps)


def _notes(
    work: ErasureRun, paths: list[str], records: FileHistory, spaces: dict[Space, Holdings]
) -> set[str]:
    """Return all notes that the files have ever held, if too long to occur elsewhere by chance."""
    texts = [(f.name, side) for f in records.values() for side in _sides(f)]
    for path in paths:
        if stat := spaces[locate(path)[0]].files.get(path):
            texts.append((path, work.text(path, stat)))
    said = {note for name, text in set(texts) for note in _said(name, text)}
    return {note for note in said if length(note) >= DISTINCT}


def _sides(record: FileRecord) -> Iterator[str]:
    """Yield, for each hunk, the text that it removed and the text that it added."""
    for hunk in record.hunks:
        for mark in "-+":
            yield with_lf(readable("".join(line[1:] for line in hunk.lines if line[0] == mark)))


def _said(name: str, text: str) -> Iterable[str]:
    """Return the messages of a transcript, or the notes of any other file."""
    if name.endswith(".jsonl"):
        return (message.text for _, _, message in messages_in(text.encode()))
    return (block.text for block in notes_in(text))


def _copies(
    work: ErasureRun, paths: list[str], notes: set[str], spaces: dict[Space, Holdings]
) -> set[str]:
    """Return those of the notes that another file holds too, and report each such file."""
    finder, found = TextFinder(notes, "notes"), set[str]()
    for space, held in spaces.items() if notes else ():
        for path, stat in held.files.items():
            name = space.name(path)
            if path in paths or _is_editor_copy(path, paths) or not work.draft.access.right(path):
                continue
            if stat.problem or work.draft.access.kind(space, name) == "archive":
                continue
            text = work.text(path, stat)
            is_messages = is_transcript(space, name)
            texts = _said(name, text) if is_messages else [text]
            if inside := set[str]().union(*map(finder.texts_in, texts)):
                if not is_messages:
                    found |= inside
                work.leaves("copy", path, "It says some of the same. Purge that by its text.")
    return found


def _is_editor_copy(path: str, paths: list[str]) -> bool:
    """Return whether this is an editor's backup or swap file for one of the paths."""
    folder, slash, name = path.rpartition("/")
    bare = name[1:-4] if name.startswith(".") and name.endswith(".swp") else name
    bare = bare.removesuffix("~")
    return bare != name and folder + slash + bare in paths


def _records_of(reading: Reading, paths: Iterable[str], spaces: list[Space]) -> FileHistory:
    """Return all records of these paths, and of each earlier name for as long as the file had it.

    If `a.md` was moved to `b.md` and a new `a.md` was written later, a purge of `b.md` spares
    the new one.
    """
    found: FileHistory = {}
    by_key = {space.key: space for space in spaces}
    todo: list[tuple[Space, str, str | None]] = [(*locate(path), None) for path in paths]
    todo += [one for path in paths for one in _renamed_by_hand(reading, path)]
    for space, name, until in todo:
        if reading.access.right_in(space, name) < SHARE:
            continue
        has_begun = until is None
        for record, file in reading.history(space).of_file(name):
            has_begun |= record.id == until
            if not has_begun or (space, name, record.id) in found:
                continue
            found[space, name, record.id] = file
            if file.before is None:
                others = [by_key[key] for key in record.spaces if key in by_key] or [space]
                todo += [(*old, record.id) for old in _moved_from(reading, others, record, file)]
                if until is not None:
                    break
    return found


def _moved_from(
    reading: Reading, spaces: list[Space], change: Record, made: FileRecord
) -> list[tuple[Space, str]]:
    """If the change made this file by moving another, return where that one was."""
    files = [
        (space, file)
        for space in spaces
        for record in reading.history(space).newest_first(mentioning([change.id]))
        if record.id == change.id
        for file in record.files
    ]
    deleted = [(space, file) for space, file in files if file.after is None]
    same = [(space, file) for space, file in deleted if file.before == made.after]
    if len(same) > 1:  # If equal files were moved together, their base names tell them apart.
        last = made.name.rpartition("/")[2]
        same = [(s, f) for s, f in same if f.name.rpartition("/")[2] == last] or same
    if not same and (len(files) == 2 or change.by == HAND):  # A move may also edit the file.
        same = [(space, file) for space, file in deleted if _is_alike(file, made)]
    return [(space, file.name) for space, file in same]


def _is_alike(one: FileRecord, other: FileRecord) -> bool:
    """Return whether a deleted file and a new one have half of their lines in common."""
    old, new = ({ln[1:].strip() for h in f.hunks for ln in h.lines} - {""} for f in (one, other))
    return 2 * len(old & new) >= max(len(old), len(new)) > 0


def _renamed_by_hand(reading: Reading, path: str) -> Iterator[tuple[Space, str, str]]:
    """For a move that the journal has not seen, yield the old name and its last record's id."""
    space, name = locate(path)
    history = reading.history(space)
    if name not in history.heads and differs(reading, space, name):
        file = reading.stored(path)
        for old, head in history.heads.items():
            if file and head.version == file.version and not reading.view.stat(space.path(old)):
                yield space, old, next(history.of_file(old))[0].id
