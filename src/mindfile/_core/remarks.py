"""Remarks that are shown behind a note, for what its own text does not tell.

    - Works at the tannery [said on 2023-05-01]
    - Is pregnant [On 2030-01-03 the person said: "drop that". A change waits for approval.]

The first is for a note that was learned long after its message, which would otherwise look like
news. The second is for a note or a message that a labelled turn has asked to forget or to replace.
Until a person decides, the model gets both the note and what the person said. If those words are
themselves forgotten, the remark says only that there was a request.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._format.checks import read_json
from .._format.layout import Space
from .._format.sources import Citation, citation_in
from .._format.stored import PROPOSALS_AREA
from .._text.patterns import pattern
from .citations import cited_message, day_said, quotation
from .contents import Contents, once_per_call

#: A model that copies a note's text may copy its remark too.
REMARK = pattern(r"(?s) \[(?:said on|On) \d{4}-\d\d-\d\d.*\]\Z")
_MAX_CHARS = 300


@once_per_call
def remarks_on_notes(reading: Contents, space: Space) -> Mapping[str, str]:
    """Return the remark for each of a space's notes and sentences that has one, by its key."""
    if not reading.access.reads_all(space):
        return {}
    remarks = {key: f" [said on {day}]" for key, day in reading.sources(space).said_on.items()}
    for name in sorted(reading.children(space.data(area=PROPOSALS_AREA))):
        keys, citation = _request_in(reading, space, name) if name.endswith(".json") else ([], None)
        if citation and (said := cited_message(reading, space, citation)) and said.is_the_persons:
            hidden = reading.retractions(space).id_of
            words = " ".join(one.text for one in said.own_sentences if not hidden(one))
            asked = quotation(reading, space, said.message, words[:_MAX_CHARS])
            if not words:
                asked = f"On {day_said(reading, said.message)} this was part of a request to forget"
            remarks |= dict.fromkeys(keys, f" [{asked}. A change waits for approval.]")
    return remarks


def _request_in(reading: Contents, space: Space, name: str) -> tuple[list[str], Citation | None]:
    """Return which notes a proposal is about, and its message. Only a purge changes a proposal."""

    def decode(stored: Any) -> tuple[list[str], Citation | None]:
        return [*map(str, stored["keys"])], citation_in(str(stored["message"]))

    key = ("request", space, name, reading.history(space).epoch)
    found: tuple[list[str], Citation | None] | None = reading.store.cache.get(key)
    if found is None:
        found = read_json(reading.view.read(space.data(name, PROPOSALS_AREA)), decode) or ([], None)
        reading.store.cache.put(key, found, 300)
    return found
