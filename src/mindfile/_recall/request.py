"""What a search is asked to do."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from .filters import Filters


class SearchRequest(NamedTuple):
    text: str
    limit: int
    filters: Filters = Filters()
    people: bool = False
    #: If the hits are for a model to read, the bytes that they may take as it is shown them. Notes
    #: then come as passages, repeats are folded into one, and the weakest matches are left out.
    max_bytes: int | None = None
    #: Whether hits from outside are given. If not, they are only counted.
    outside: bool = True
    #: What a reranker made of some texts' scores, by their keys.
    factors: Mapping[str, float] | None = None
    #: The name of the model's conversation, whose last messages it has and need not be given.
    conversation: str | None = None
    #: The offset in that transcript from which the model has the messages, if that is known.
    held_from: int | None = None
    #: Whether nobody asked for this search. The fields below are only for such a one.
    is_before_turn: bool = False
    #: Whether the agent has a note or message already, by its key.
    is_known: Callable[[str], bool] = lambda key: False
    #: Who speaks, if the host has said so.
    asker: str | None = None
    #: Whether to look for the notes that fall due in the next few days, too.
    wants_due: bool = False


def limit_for(max_bytes: int) -> int:
    """Return how many hits a model may be given in so many bytes, if no limit is set."""
    return max(max_bytes // 80, 8)
