"""Applying a rule to all that one space holds: its files, history, labels and other data.

Labels, retractions and sources refer to text by its hash. When the rule changes a note, its hash
changes too, so the `...Moves` classes record what each became and then rewrite those references.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from .._core.access import SHARE
from .._core.draft import Draft
from .._core.hand_edits import differs
from .._core.history import is_transcript
from .._errors import UnreadableError
from .._format import feed, recall_counts
from .._format.checks import MAX_FILE_BYTES
from .._format.labels import can_be_labelled, note_label
from .._format.layout import Space, digest, is_markdown, stem_of
from .._format.records import File, FileRecord, Record, decode_record
from .._format.stored import DataKind, data_kind
from .._text.blocks import parse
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
from .history_rewrite import RecordRewriter
from .holdings import Holdings, writes_all
from .retraction_moves import RetractionMoves, SourceMoves
from .run import ErasureRule, ErasureRun

_WRITTEN_ANEW = (
    DataKind.LABELS,
    DataKind.RETRACTIONS,
    DataKind.SOURCES,
    DataKind.HEADS,
    DataKind.EPOCH,
    DataKind.REFERRERS,
)


class Sweep:
    def __init__(self, work: ErasureRun, rule: ErasureRule, space: Space, held: Holdings) -> None:
        self._work, self._rule, self._space, self._held = work, rule, space, held
        self._draft: Draft = work.draft
        self._history = self._draft.history(space)
        self._records = list(self._history.oldest_first())
        self._labels = set(self._draft.labels(space).lines)
        self._puts: list[Put] = []
        self._renamed: dict[str, str] = {}
        taken_off = [line for r in self._records for line in (*r.trusted, *r.distrusted)]
        self._inherit_labels()
        self._label_moves = LabelMoves([*self._labels, *taken_off])
        self._retractions = self._draft.retractions(space)
        has_any = self._retractions.lines or any(record.retracted for record in self._records)
        self._retraction_moves = RetractionMoves(space, bool(has_any))
        self._retraction_moves.purged(rule.purged_text, "")
        self._sources = self._draft.sources(space)
        self._source_moves = SourceMoves(space, bool(self._sources.lines), rule.is_retention)
        self._source_moves.purged(rule.purged_text, "")

    def run(self) -> bool:
        """Add the steps to the draft. False if the space holds nothing that goes."""
        draft, space = self._draft, self._space
        for path, stat in self._held.files.items():
            if self._may_write(space.name(path)):
                self._file(path, stat)
        records = self._rewritten()
        is_changed = records != self._records
        if writes_all(draft, space):
            is_changed |= self._data()
            is_changed |= self._source_moves.has_purged_use(self._sources.uses.values())
        if not is_changed and not self._puts:
            return False
        if (labels := self._label_moves.mapped(self._labels)) != self._labels:
            stored = draft.labels(space)
            draft.keep(space, *stored.step(labels, stored.lines - labels))
        for lines, moves in (
            (self._retractions, self._retraction_moves),
            (self._sources, self._source_moves),
        ):
            if (new := moves.mapped(lines.lines)) != lines.lines:
                draft.keep(space, *lines.step(new, lines.lines - new))
        if writes_all(draft, space):
            self._drop_recall_counts()
        if space.is_memory and space.data("feed") in self._held.data:
            draft.keep(space, feed.announce(draft.view, space, (), afresh=True))
        records = [*map(self._with_moved_retractions, records), self._work.record_in(space)]
        draft.write_unjournaled(space, *self._puts)
        draft.keep(space, *self._history.rewrite(records))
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

    def _inherit_labels(self) -> None:
        """Store the labels that hand edits inherit, if the journal has not seen those edits yet.

        They are worked out from the journal's last text, which the sweep may be about to change.
        """
        draft, space = self._draft, self._space
        for name in draft.listing(space) if draft.labels(space).keys else ():
            if differs(draft, space, name):
                keys = draft.outside_keys(space.path(name))
                self._labels |= {note_label(name, key) for key in keys}

    def _file(self, path: str, stat: Stat) -> None:
        rule, space, name = self._rule, self._space, self._space.name(path)
        goes, new_name = rule.drops(space, name), self._name(name)
        if not (goes or new_name != name or rule.concerns(space, name)):
            return
        if (old := self._work.read(path, stat)) is None:
            return
        new: bytes | None = old
        if goes:
            new = None
            self._label_moves.renamed(name, None)
            self._source_moves.struck(name, name, text := text_of(old, self._draft.code_page), "")
            self._retraction_moves.purged("" if rule.is_retention else text, "")
        elif file := _as_file(old, is_transcript(space, name), self._draft.code_page):
            new = self._struck(name, file).data
        else:
            self._work.leaves("unreadable", path, "It is not text, so it was not searched.")
        if new_name != name and not goes:
            self._puts += [Put(path, None, old), Put(space.path(new_name), new, None)]
            self._work.renamed[path] = space.path(new_name)
        elif new != old:
            self._puts.append(Put(path, new, old))
            if goes:
                self._work.removed.append(path)
            else:
                self._work.changed.append(path)

    def _name(self, name: str) -> str:
        if name not in self._renamed:
            # The setting `main_file` names the briefing, and a purge changes no setting.
            is_briefing = self._draft.access.kind(self._space, name) == "briefing"
            self._renamed[name] = name if is_briefing else self._rule.name(self._space, name)
            if self._renamed[name] != name:
                self._label_moves.renamed(name, self._renamed[name])
        return self._renamed[name]

    def _struck(self, name: str, file: File) -> File:
        strike = partial(self._rule.text, self._space, name)
        text = strike(file.text)
        data = file.data if text == file.text else encode_like(file.raw, text)
        is_in_doubt = file.raw.guessed and not file.raw.encoding.startswith("utf-16")
        if is_in_doubt and (edited := edit_in_any_code_page(data, strike)) != data:
            data, text = edited, text_of(edited, self._draft.code_page)
        if text != file.text or self._name(name) != name:
            self._retraction_moves.struck(name, self._name(name), file.text, text)
            self._source_moves.struck(name, self._name(name), file.text, text)
        if text == file.text:
            return file
        if not (self._rule.is_retention or self._rule.purged_text):
            self._retraction_moves.purged(file.text, text)
        if not is_transcript(self._space, name):
            self._label_moves.struck(file.text, text, strike)
        # Without a byte-order mark, what is left of UTF-16 may no longer be recognised.
        struck = File.of(data, self._draft.code_page) or _as_file(text.encode(), is_ours=True)
        assert struck
        return struck

    def _present(self, name: str) -> File | None:
        limit = None if is_transcript(self._space, name) else MAX_FILE_BYTES
        try:
            data = self._draft.view.read(self._space.path(name), 0, limit)
        except UnreadableError:
            return None
        return None if data is None else File.of(data, self._draft.code_page)

    def _rewritten(self) -> list[Record]:
        rewriter = RecordRewriter(self._history, self._records, self._present, self._struck)
        is_whole = writes_all(self._draft, self._space)
        rewritten = []
        for record in self._records:
            if is_whole or any(self._may_write(file.name) for file in record.files):
                new = self._rule.record(self._space, record)
                files = (self._file_record(rewriter, file) for file in new.files)
                rewritten.append(new._replace(files=tuple(filter(None, files))))
            else:
                rewritten.append(record)
        kept = []
        for old, new in zip(self._records, map(self._relabelled, rewritten), strict=True):
            if new != old:
                self._work.records += 1
            # A change in several spaces can be undone only while each has a record of it.
            if _does_something(new) or new.spaces or not _does_something(old):
                kept.append(new)
        return kept

    def _file_record(self, rewriter: RecordRewriter, file: FileRecord) -> FileRecord | None:
        if not self._may_write(file.name):
            return file
        new = rewriter.struck(file) if self._rule.concerns(self._space, file.name) else file
        name = self._name(file.name)
        return new._replace(name=name) if new else None

    def _relabelled(self, record: Record) -> Record:
        trusted, distrusted = (
            tuple(sorted(self._label_moves.mapped(lines)))
            for lines in (record.trusted, record.distrusted)
        )
        return record._replace(trusted=trusted, distrusted=distrusted)

    def _with_moved_retractions(self, record: Record) -> Record:
        retracted, unretracted = (
            tuple(sorted(self._retraction_moves.mapped(lines)))
            for lines in (record.retracted, record.unretracted)
        )
        return record._replace(retracted=retracted, unretracted=unretracted)

    def _data(self) -> bool:
        """Strike the library's files that `run` does not write anew.

        Returns whether it must write those anew even if no record changed: a damaged line of the
        journal, or a name in the feed, may hold what is to go.
        """
        space, rule, must_renew = self._space, self._rule, False
        for path, stat in self._held.data.items():
            kind = data_kind(path)
            if kind in _WRITTEN_ANEW:
                continue
            if kind is DataKind.RECALLED or (old := self._work.read(path, stat)) is None:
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
    marks = (record.trusted, record.distrusted, record.retracted, record.unretracted)
    return bool(record.files) or record.imports or any(marks)


def data_steps(rule: ErasureRule, space: Space, path: str, old: bytes) -> list[Put]:
    """The steps for one of the library's own files."""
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


class LabelMoves:
    """Collects what became of notes and names in one space, and then maps its labels."""

    def __init__(self, labels: Iterable[str]) -> None:
        self._labelled = {line[5:21] for line in labels if line.startswith("note ")}
        self._keys: dict[str, set[str]] = {}
        self._names: dict[str, str | None] = {}
        self._stems: dict[str, str] = {}

    def struck(self, old: str, new: str, strike: Callable[[str], str]) -> None:
        if not self._labelled:
            return
        before, after = _sources(old), _sources(new).keys()
        changed = before.keys() - after
        if self._labelled.isdisjoint(changed):
            return
        became = {key: _sources(strike(before[key])).keys() & after for key in changed}
        # Where the text ran over several blocks, what is left of them counts as labelled.
        joined = set(after - before.keys()).difference(*became.values())
        for key in changed & self._labelled:
            self._keys.setdefault(key, set()).update(became[key], joined)

    def renamed(self, old: str, new: str | None) -> None:
        """Record a file's new name, which is None if it is deleted.

        A conversation's label stays under the old name too, since the host may still use that id.
        """
        self._names[digest(old)] = digest(new) if new else None
        if new:
            self._stems[digest(stem_of(old))] = digest(stem_of(new))

    def mapped(self, labels: Iterable[str]) -> set[str]:
        found = set()
        for line in filter(None, labels):
            match line.split(" "):
                case ["note", key, name]:
                    if new := self._names.get(name, name):
                        found |= {f"note {one} {new}" for one in self._keys.get(key, [key])}
                case ["name", name]:
                    if new := self._names.get(name, name):
                        found.add(f"name {new}")
                case ["conversation", stem]:
                    found |= {line, f"conversation {self._stems.get(stem, stem)}"}
                case _:
                    found.add(line)
        return found


def _sources(text: str) -> dict[str, str]:
    return {block.key: block.source for block in parse(text) if can_be_labelled(block)}
