"""How much a memory holds: the briefing's size against its budget, and counts of the rest."""

from __future__ import annotations

from collections import Counter

import attrs

from .._core.reading import Reading
from .._format.layout import CONVERSATIONS, stem_of
from .._format.settings import Settings
from .._text.blocks import notes_in
from .._text.names import day_of


@attrs.frozen
class Meter:
    """How full the briefing is."""

    lines: int
    #: As UTF-8 with LF line ends, however the file is saved.
    bytes: int
    max_lines: int
    max_bytes: int

    @property
    def over(self) -> bool:
        return self.lines > self.max_lines or self.bytes > self.max_bytes

    @property
    def share(self) -> float:
        """The fuller of the two measures, where 1 is the budget."""
        return max(self.lines / self.max_lines, self.bytes / self.max_bytes)

    def __str__(self) -> str:
        used = f"{self.lines:,}/{self.max_lines:,} lines, {self.bytes:,}/{self.max_bytes:,} bytes"
        return f"{used} (over budget)" if self.over else used


def measure(text: str, settings: Settings) -> Meter:
    """Return the meter for a briefing with this text. A last line without an end counts too."""
    lines = text.count("\n") + (not text.endswith("\n") and text != "")
    return Meter(lines, len(text.encode()), settings.max_lines, settings.max_bytes)


def briefing_meter(reading: Reading) -> Meter:
    file = reading.stored(reading.briefing(reading.own))
    return measure(file.text if file else "", reading.settings)


@attrs.frozen(kw_only=True)
class Stats:
    """Counts for an audience's own space."""

    meter: Meter
    #: In the briefing.
    notes: int
    topics: int
    #: Days with a log.
    logs: int
    digests: int
    conversations: int
    #: Of all files, transcripts included.
    files: int
    bytes: int


def stats_of(reading: Reading) -> Stats:
    reading.allow("list")
    own = reading.own
    files, transcripts = reading.stats(own), reading.view.list(own.path(CONVERSATIONS))
    kinds = Counter(reading.access.kind(own, name) for name in files if "/." not in name)
    logs = (name for name, kind in reading.kinds(own).items() if kind == "log")
    briefing = reading.stored(reading.briefing(own))
    return Stats(
        meter=briefing_meter(reading),
        notes=len(notes_in(briefing.text)) if briefing else 0,
        topics=kinds["topic"],
        logs=len({day_of(stem_of(name)) for name in logs} - {None}),
        digests=kinds["digest"],
        conversations=sum(name.endswith(".jsonl") for name in transcripts),
        files=len(files) + len(transcripts),
        bytes=sum(stat.size for stat in (*files.values(), *transcripts.values())),
    )
