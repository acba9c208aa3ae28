"""The setting `message_days`: purging the messages of earlier days, rewound ones too.

What was learnt from them stays: notes, logs and digests. So does a conversation's label, since the
host may still have the history that earned it.

A purge rewrites the space's journal and renews its search index. Messages therefore go by whole
days, so that this happens once a day at most, however often `maintain` is called.
"""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date, datetime, time

from .._core.history import is_transcript
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import UnreadableError
from .._format.layout import Space
from .._format.records import File
from .._format.transcripts import decode_message, messages_in
from .._memory.conversations import transcript_paths
from .._text.diffs import split_lines
from ..storage import Stat
from .holdings import Holdings, rewound_messages
from .run import ErasureRule, ErasureRun, carry_out
from .sweep import Sweep


class _OldMessages(ErasureRule):
    """Takes out the messages from before a cutoff, and drops a transcript that has no others."""

    is_retention = True

    def __init__(self, reading: Reading, cutoff: datetime) -> None:
        self._reading, self._cutoff = reading, cutoff
        #: The lines that went, from any version of any transcript.
        self.removed: set[tuple[str, str]] = set()

    def concerns(self, space: Space, name: str) -> bool:
        return is_transcript(space, name)

    def drops(self, space: Space, name: str) -> bool:
        try:
            file = File.of(self._reading.view.read(space.path(name)) or b"")
        except UnreadableError:
            return False
        return file is not None and not self.text(space, name, file.text).strip()

    def text(self, space: Space, name: str, text: str) -> str:
        kept: list[str] = []
        is_old = False
        # This reads from the end, so that a line with no time shares the fate of the next one.
        for line in reversed(split_lines(text)):
            message = decode_message(line.encode("utf-8", "replace"))
            if message and message.at:
                is_old = message.at < self._cutoff
            if not is_old:
                kept.append(line)
            elif message:
                self.removed.add((name, line.strip()))
        return "".join(reversed(kept))


def remove_old_messages(scope: Scope, space: Space, days: int) -> tuple[int, list[str]]:
    """Purge a space's old messages. Return their number, and the unreadable transcripts."""

    def look(reading: Reading) -> tuple[datetime, bool, list[str]]:
        first_day = date.fromordinal(max(reading.now.date().toordinal() - days, 2))
        cutoff = datetime.combine(first_day, time.min, reading.now.tzinfo)
        times, unreadable = [one.at for _, one in rewound_messages(reading, space) if one.at], []
        for path in transcript_paths(reading, space):
            try:
                times += _first_time(reading, path)
            except UnreadableError:
                unreadable.append(path)
        return cutoff, any(at < cutoff for at in times), unreadable

    cutoff, is_due, unreadable = scope.read(look)
    if not is_due:
        return 0, unreadable
    rules: list[_OldMessages] = []

    def plan(work: ErasureRun) -> None:
        draft = work.draft
        draft.by = "retention"

        def stats(paths: Iterable[str]) -> dict[str, Stat]:
            return {path: stat for path in paths if (stat := draft.view.stat(path))}

        work.rule = rule = _OldMessages(draft, cutoff)
        rules.append(rule)
        held = Holdings(stats(transcript_paths(draft, space)), stats([space.data("feed")]))
        Sweep(work, space, held).run()
        work.indexes.add(space)

    left = carry_out(scope, "purge", plan, dry_run=False).remaining
    unreadable += (one.path for one in left if one.kind == "unreadable" and one.path)
    return len(rules[-1].removed), sorted(set(unreadable))


def _first_time(reading: Reading, path: str) -> list[datetime]:
    """Return the earliest time in a transcript, or an empty list if it has none.

    Imported messages may be in any order, so the whole file is read, and the answer is cached.
    """
    key = ("first message", path, reading.view.stat(path))
    found: list[datetime] | None = reading.store.cache.get(key)
    if found is None:
        messages = messages_in(reading.view.read(path) or b"")
        found = sorted(message.at for _, _, message in messages if message.at)[:1]
        reading.store.cache.put(key, found, 300)
    return found
