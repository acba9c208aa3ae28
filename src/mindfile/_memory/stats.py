"""How much one audience's memory holds."""

from __future__ import annotations

from collections import Counter

import attrs

from .._core.reading import Reading
from .._format.layout import CONVERSATIONS
from .._text.blocks import notes_in
from .budget import Meter, briefing_meter
from .logs import log_paths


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
    briefing = reading.stored(reading.briefing(own))
    return Stats(
        meter=briefing_meter(reading),
        notes=len(notes_in(briefing.text)) if briefing else 0,
        topics=kinds["topic"],
        logs=len(log_paths(reading, own)),
        digests=kinds["digest"],
        conversations=sum(name.endswith(".jsonl") for name in transcripts),
        files=len(files) + len(transcripts),
        bytes=sum(stat.size for stat in (*files.values(), *transcripts.values())),
    )
