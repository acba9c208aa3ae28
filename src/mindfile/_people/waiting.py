"""What all things that wait for a person have in common, and how one is decided.

There are five kinds. `kinds.py` has the four that are stored as proposals: an edit of files, the
operations of a tidy, a note about the person, and a setting. `outside_notes.py` has the fifth.
Each kind can describe, accept and reject itself, so no other code has to tell them apart.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from .._core.changes import Change
from .._core.draft import Draft
from .._core.scope import Scope
from .._format.layout import Space
from .._text.blocks import squeezed

#: Turns a path of the layout into the name by which the caller knows the file.
Shown = Callable[[str], str]
_QUOTED_NOTES, _QUOTED_CHARS = 2, 100


class Waiting(ABC):
    #: The journal's reasons for accepting it and for rejecting it.
    reasons: tuple[str, str]
    #: What rejecting it does, in a sentence.
    if_rejected: str
    #: "approve" or "reject", if that decision cannot be carried out.
    impossible: str | None = None
    id: str
    #: The space that it came from, and the files that it is about.
    space: Space
    paths: tuple[str, ...]

    @abstractmethod
    def action(self, shown: Shown) -> str:
        """Return what accepting it would do, in a sentence."""

    @abstractmethod
    def diff(self, shown: Shown) -> str:
        """Return the same as a unified diff."""

    @abstractmethod
    def take(self, draft: Draft, decision: str) -> Waiting:
        """Return it as it is under the draft's lock. Raise if the caller may not decide it."""

    @abstractmethod
    def accept(self, draft: Draft, *, merge: bool, trust: bool) -> None: ...

    @abstractmethod
    def reject(self, draft: Draft) -> None: ...

    def commit_accepted(self, scope: Scope, *, merge: bool, trust: bool) -> Change:
        return self.decider(scope).change(
            self.reasons[0], lambda d: self.take(d, "accepted").accept(d, merge=merge, trust=trust)
        )

    def commit_rejected(self, scope: Scope) -> None:
        self.decider(scope).change(self.reasons[1], lambda d: self.take(d, "rejected").reject(d))

    def decider(self, scope: Scope) -> Scope:
        """Return the scope in which the caller's decision is carried out."""
        return scope


def in_quotes(texts: Sequence[str]) -> str:
    """Return texts for use in a sentence, as in `"Is vegan", "Has a cat" and 3 more`."""
    starts = (squeezed(text) for text in texts[:_QUOTED_NOTES])
    quotes = [f'"{one[:_QUOTED_CHARS]}{"…" * (len(one) > _QUOTED_CHARS)}"' for one in starts]
    more = len(texts) - len(quotes)
    return f"{', '.join(quotes)} and {more:,} more" if more else " and ".join(quotes)
