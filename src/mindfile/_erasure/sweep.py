"""Applying a rule to all that one space holds: its files, its history and the library's data.

A sweep writes nothing. It adds steps to the draft of an erasure run, in this order:

1. Each file is deleted, renamed or struck, as the rule says.
2. The journal is replayed from its start, and each version of each file is struck in the same way.
   So undo still works afterwards, and cannot bring the text back.
3. The library's other files are struck, as the table in `_format/stored.py` says.
4. If anything has changed, labels, retractions and sources follow (see `moves.py`).
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from .._core.access import SHARE
from .._core.hand_edits import differs
from .._core.history import is_transcript, rebuild, replayed
from .._errors import UnreadableError
from .._format import feed
from .._format.checks import MAX_FILE_BYTES
from .._format.labels import note_label
from .._format.layout import ROOT, Space, is_markdown
from .._format.records import File, FileRecord, Record, decode_record
from .._format.stored import DataKind, data_kind
from .._memory import recall_counts
from .._text.blocks import notes_in, parse
from .._text.encoding import (
    Raw,
    clean,
    edit_in_any_code_page,
    encode_like,
    from_bytes,
    text_of,
    version_of,
)
from ..storage import Put, Stat
from .holdings import Holdings, writes_all
from .moves import HashMoves
from .run import ErasureRule, ErasureRun


class _Version(NamedTuple):
    """One version of a file as it was, and as it is to be kept."""

    was: File
    kept: File


class Sweep:
    """Applies the rule of an erasure run to one space."""

    def __init__(self, work: ErasureRun, space: Space, held: Holdings) -> None:
        self._work, self._rule, self._space, self._held = work, work.rule, space, held
        self._draft = draft = work.draft
        self._history = draft.history(space)
        self._records = list(self._history.oldest_first())
        self._writes_all = writes_all(draft, space)
        self._puts: list[Put] = []
        self._renamed: dict[str, str] = {}
        #: Each file of hashes, with the lines that it stands for.
        self._hashes = {
            draft.labels(space): draft.labels(space).lines | self._inherited_labels(),
            draft.retractions(space): draft.retractions(space).lines,
            draft.sources(space): draft.sources(space).lines,
        }
        has_hashes = any(self._hashes.values()) or any(map(_has_hashes, self._records))
        self._moves = HashMoves(space, work.rule, has_hashes)
        #: By a file's name, the last version that a record led to, and that version's texts.
        self._last: dict[str, tuple[str | None, _Version | None]] = {}
        #: By a transcript's name, its versions from before each rewind.
        self._transcripts: dict[str, dict[str, File]] = {}

    def run(self) -> bool:
        """Add the steps to the draft. Return False if the space holds nothing that must go."""
        draft, space = self._draft, self._space
        for path, stat in self._held.files.items():
            if self._may_write(space.name(path)):
                self._file(path, stat)
        records = self._rewritten_journal()
        is_changed = records != self._records
        if self._writes_all:
            is_changed |= self._data()
            is_changed |= self._moves.has_purged_use(draft.sources(space).uses.values())
        if not is_changed and not self._puts:
            return False
        for stored, lines in self._hashes.items():
            moved = self._moves.mapped(lines)
            draft.keep(space, *stored.step(moved, stored.lines - moved))
        if self._writes_all and not self._rule.is_retention:  # Retention removes no note.
            self._drop_recall_counts()
        if space.is_memory and space.data("feed") in self._held.data:
            draft.keep(space, feed.announce(draft.view, space, (), afresh=True))
        records = [
            one._replace(
                retracted=self._moved(one.retracted), unretracted=self._moved(one.unretracted)
            )
            for one in records
        ]
        draft.write_unjournaled(space, *self._puts)
        draft.keep(space, *self._history.rewrite([*records, self._work.record_in(space)]))
        return True

    def _drop_recall_counts(self) -> None:
        """Keep the counts of the notes that stay. The hash of any other could confirm a guess."""
        space, path = self._space, self._space.data(recall_counts.NAME)
        if not (old := self._draft.view.read(path)):
            return
        written = {put.path: put.data for put in self._puts}
        keys: set[str] = set()
        for one in filter(is_markdown, {*self._held.files, *written}):
            if one in written:
                file = File.of(written[one] or b"", self._draft.code_page)
            else:
                file = self._present(space.name(one))
            keys.update(block.key for block in parse(file.text if file else ""))
        kept = {key: count for key, count in recall_counts.decode(old).items() if key in keys}
        self._draft.keep(space, Put(path, recall_counts.encode(kept) or None, old))

    def _may_write(self, name: str) -> bool:
        return self._draft.access.right_in(self._space, name) >= SHARE

    def _inherited_labels(self) -> set[str]:
        """Return the labels that hand edits inherit, if the journal has not seen those edits yet.

        They are worked out from the journal's last text, which the sweep may be about to change.
        So they have to be stored.
        """
        draft, space = self._draft, self._space
        names = draft.listing(space) if draft.labels(space).keys else ()
        edited = (name for name in names if differs(draft, space, name))
        return {note_label(n, key) for n in edited for key in draft.outside_keys(space.path(n))}

    def _file(self, path: str, stat: Stat) -> None:
        """Delete, rename or strike one of the user's files."""
        rule, space, name = self._rule, self._space, self._space.name(path)
        goes, new_name = rule.drops(space, name), self._name(name)
        if not (goes or new_name != name or rule.concerns(space, name)):
            return
        if (old := self._work.read(path, stat)) is None:
            return
        if goes:
            self._moves.dropped(name, text_of(old, self._draft.code_page))
            self._puts.append(Put(path, None, old))
            self._work.removed.append(path)
            return
        new = old
        if file := _as_file(old, is_transcript(space, name), self._draft.code_page):
            new = self._struck(name, file).data
        else:
            self._work.leaves("unreadable", path, "It is not text, so it was not searched.")
        if new_name != name:
            self._puts += [Put(path, None, old), Put(space.path(new_name), new, None)]
            self._work.renamed[path] = space.path(new_name)
        elif new != old:
            self._puts.append(Put(path, new, old))
            self._work.changed.append(path)

    def _name(self, name: str) -> str:
        """Return the name that a file has afterwards."""
        if name not in self._renamed:
            # The setting `main_file` names the briefing, and a purge changes no setting.
            is_briefing = self._draft.access.kind(self._space, name) == "briefing"
            self._renamed[name] = name if is_briefing else self._rule.name(self._space, name)
            if self._renamed[name] != name:
                self._moves.renamed(name, self._renamed[name])
        return self._renamed[name]

    def _struck(self, name: str, file: File) -> File:
        """Return a version of a file without what must go, or the same object if it has none."""
        strike = partial(self._rule.text, self._space, name)
        text = strike(file.text)
        data = file.data if text == file.text else encode_like(file.raw, text)
        is_in_doubt = file.raw.guessed and not file.raw.encoding.startswith("utf-16")
        if is_in_doubt and (edited := edit_in_any_code_page(data, strike)) != data:
            data, text = edited, text_of(edited, self._draft.code_page)
        if text != file.text or self._name(name) != name:
            self._moves.struck(name, self._name(name), file.text, text)
        if text == file.text:
            return file
        # Without a byte-order mark, what is left of UTF-16 may no longer be recognised.
        struck = File.of(data, self._draft.code_page) or _as_file(text.encode(), is_ours=True)
        assert struck
        return struck

    def _present(self, name: str) -> File | None:
        """Return a file as it is stored at present, or None if it is missing or unreadable."""
        limit = None if is_transcript(self._space, name) else MAX_FILE_BYTES
        try:
            data = self._draft.view.read(self._space.path(name), 0, limit)
        except UnreadableError:
            return None
        return None if data is None else File.of(data, self._draft.code_page)

    def _rewritten_journal(self) -> list[Record]:
        """Return the journal's records without what must go, oldest first."""
        struck = list(map(self._struck_record, self._records))
        kept = []
        for old, new in zip(self._records, struck, strict=True):
            # Labels can follow only now that all versions of all files have been seen.
            new = new._replace(
                trusted=self._moved(new.trusted), distrusted=self._moved(new.distrusted)
            )
            self._work.records += new != old
            # A change in several spaces can be undone only while each has a record of it.
            if _does_something(new) or new.spaces or not _does_something(old):
                kept.append(new)
            elif self._space == ROOT and old is self._records[0]:
                # The daily backups know their workspace by this record's id, so it stays, unlisted.
                kept.append(new._replace(base=True))
        return kept

    def _moved(self, lines: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(self._moves.mapped(lines)))

    def _struck_record(self, record: Record) -> Record:
        if not (self._writes_all or any(self._may_write(file.name) for file in record.files)):
            return record
        record, files = self._rule.record(self._space, record), []
        for file in record.files:
            if not self._may_write(file.name):
                files.append(file)
                continue
            name = self._name(file.name)
            new = self._struck_edit(file) if self._rule.concerns(self._space, file.name) else file
            if new:
                files.append(new._replace(name=name))
        return record._replace(files=tuple(files))

    def _struck_edit(self, record: FileRecord) -> FileRecord | None:
        """Return one edit of a file without what must go, or None if nothing is left of the edit.

        A text may run over several lines, of which a record holds only some. So the versions
        before and after are rebuilt, struck and compared anew. Records must come oldest first,
        since only the last version of each file is held.
        """
        name = record.name
        version, before = self._last.get(name, (None, None))
        if record.before != version:
            before = self._version(name, self._found(name, record.before))
        replay = None
        if before or not record.before or record.text is not None:
            replay = replayed(before.was if before else None, record, self._draft.code_page)
        after = self._version(name, replay)
        self._last[name] = (record.after, after)
        is_damaged = (record.before and not before) or (record.after and not after)
        is_changed = any(side.was is not side.kept for side in (before, after) if side)
        if not (is_changed or (is_damaged and self._holds_any(record))):
            return record
        old, new = (side.kept if side else None for side in (before, after))
        if is_damaged:  # The record's lines lead nowhere, so they need not be kept.
            return record._replace(
                before=old.version if old else record.before,
                after=new.version if new else record.after,
                hunks=[],
                encodings=(record.encodings[0], new.raw.encoding if new else "utf-8"),
                text=new.raw.text if new else None,
                dates=(),
            )
        text = new.raw.text if new and record.text is not None else None
        edit = FileRecord.between(name, old, new)._replace(written=record.written, text=text)
        kept = {note.key for note in notes_in(edit.added)} if record.dates else ()
        dates = tuple((key, moment) for key, moment in record.dates if key in kept)
        return None if edit.before == edit.after else edit._replace(dates=dates)

    def _version(self, name: str, file: File | None) -> _Version | None:
        return _Version(file, self._struck(name, file)) if file else None

    def _found(self, name: str, version: str | None) -> File | None:
        """Return a version of a file that the records before it do not lead to."""
        if not version:
            return None
        if not is_transcript(self._space, name):
            return rebuild(self._history, name, version, self._present(name))
        if name not in self._transcripts:
            self._transcripts[name] = {file.version: file for file in self._rewound(name)}
        return self._transcripts[name].get(version)

    def _rewound(self, name: str) -> Iterator[File]:
        """Yield a transcript as it was before each rewind. Between rewinds, it has only grown."""
        later = self._present(name)
        for record in (f for r in reversed(self._records) for f in r.files if f.name == name):
            after = _prefix(later, record.after) if later and record.after else None
            if (after or not record.after) and (later := replayed(after, record, backwards=True)):
                yield later

    def _holds_any(self, record: FileRecord) -> bool:
        """Return whether the record's own lines hold something that must go."""
        sides = ["".join(hunk.side(mark)) for hunk in record.hunks for mark in "-+"]
        texts = (clean(Raw(text, "utf-8")) for text in [*sides, record.text or ""])
        files = filter(None, (File.of(text.encode()) for text in texts))
        return any(self._struck(record.name, file) is not file for file in files)

    def _data(self) -> bool:
        """Strike the library's files that `run` does not write anew.

        Returns whether it must write those anew even if no record changed: a damaged line of the
        journal, or a name in the feed, may hold what is to go.
        """
        space, rule, must_renew = self._space, self._rule, False
        for path, stat in self._held.data.items():
            kind = data_kind(path)
            if kind.purge == "rewrite" and kind not in (DataKind.JOURNAL, DataKind.FEED):
                continue
            if (old := self._work.read(path, stat)) is None:
                continue
            if kind is DataKind.JOURNAL:
                damaged = (line for line in old.split(b"\n") if line and not decode_record(line))
                lines = (line.decode("utf-8", "replace") for line in damaged)
                must_renew |= any(rule.is_in_damaged(space, line) for line in lines)
            elif kind is DataKind.FEED:
                names = set(old.decode("utf-8", "replace").split("\n")[1:-1])
                must_renew |= any(rule.drops(space, n) or self._name(n) != n for n in names)
            else:
                self._puts += data_steps(rule, space, path, old)
        return must_renew


def _does_something(record: Record) -> bool:
    return bool(record.files) or record.imports or _has_hashes(record)


def _has_hashes(record: Record) -> bool:
    return any((record.trusted, record.distrusted, record.retracted, record.unretracted))


def data_steps(rule: ErasureRule, space: Space, path: str, old: bytes) -> list[Put]:
    """Return the steps that strike, rename or delete one of the library's own files."""
    kind = data_kind(path)
    if rule.treatment(kind) == "keep":
        return []
    file = _as_file(old, is_ours=True)
    assert file
    text = rule.data(space, path, file.text)
    if text is None:
        return [Put(path, None, old)]
    new = old if text == file.text else text.encode("utf-8", "backslashreplace")
    if kind.is_per_conversation:
        folder, _, name = path.rpartition("/")
        if (new_name := rule.name(space, name)) != name:
            return [Put(path, None, old), Put(f"{folder}/{new_name}", new, None)]
    return [] if new == old else [Put(path, new, old)]


def _as_file(data: bytes, is_ours: bool, code_page: str | None = None) -> File | None:
    """Decode a file, or return None if it is not text.

    A file that the library wrote counts as text even if a crash has left zeros in it.
    """
    raw = from_bytes(data, code_page)
    if raw is None and is_ours:
        raw = Raw(data.decode("utf-8", "surrogateescape"), "utf-8")
    return File(data, raw, clean(raw), version_of(data)) if raw else None


def _prefix(file: File, version: str) -> File | None:
    """Return the first lines of the file that together have this version."""
    running, end = hashlib.sha256(), 0
    for line in file.data.split(b"\n"):
        for piece in (line, b"\n"):
            running.update(piece)
            end += len(piece)
            if running.hexdigest().startswith(version):
                return File.of(file.data[:end])
    return None
