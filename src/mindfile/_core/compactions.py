"""Which conversations the host has compacted, and how far.

A model is usually taken to have the last twenty messages of its conversation, so those are not
recalled to it. After a compaction it has none of them, however short the conversation is.
"""

from __future__ import annotations

import logging
from typing import NamedTuple

from .._errors import StorageError
from .._format.layout import digest
from .._format.transcripts import transcript_path
from . import state
from .draft import Draft
from .reading import Reading
from .scope import Scope

_NAME = "compacted"
#: Only so many conversations of a space are kept, the latest ones.
_KEPT = 200


class Compaction(NamedTuple):
    #: The size in bytes that the transcript had. It is 0 if there was no compaction.
    end: int = 0
    keeps_requests: bool = False


def last_compaction(reading: Reading, stem: str) -> Compaction:
    match state.load(reading, reading.own, _NAME).get(digest(stem)):
        case [int(end), bool(keeps_requests)] if 0 < end < 2**40:
            return Compaction(end, keeps_requests)
    return Compaction()


def note_compaction(scope: Scope, stem: str, keep_requests: bool) -> None:
    def build(draft: Draft) -> None:
        draft.refuse_agents("report a compaction")
        if found := draft.view.stat(transcript_path(draft.own, stem)):
            marks = state.load(draft, draft.own, _NAME)
            marks.pop(digest(stem), None)
            marks[digest(stem)] = [found.size, bool(keep_requests)]
            state.save(draft, draft.own, _NAME, dict(list(marks.items())[-_KEPT:]))

    try:
        if not scope.store.read_only:
            scope.change("compaction", build)
    except StorageError as error:  # A turn is waiting, and can do without it.
        logging.getLogger("mindfile").warning("A compaction was not noted: %s", error)
