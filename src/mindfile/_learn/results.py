"""What a run of learning returns, and what its diary keeps."""

from __future__ import annotations

from datetime import datetime

import attrs

from .._core.changes import Change
from .._public import public
from .._text.quoting import one_line


@public
@attrs.frozen(kw_only=True)
class LearnedFact:
    """A fact that the model found, and what became of it."""

    text: str
    #: The person's words that state it. A diary keeps none; `memory.why` finds them.
    quote: str | None = None
    speaker: str | None = None
    #: The text of the note that it replaced, or would replace.
    replaces: str | None = None
    #: Why it waits or was refused.
    reason: str | None = None

    def __str__(self) -> str:
        replaces = f' (in place of "{self.replaces}")' if self.replaces else ""
        return one_line(f"{self.text}{replaces}" + (f": {self.reason}" if self.reason else ""))


@public
@attrs.frozen(kw_only=True)
class LearningDiary:
    """One run of learning. `str()` gives a line for each fact."""

    at: datetime
    #: None for the agent's own conversation.
    conversation: str | None
    kept: tuple[LearnedFact, ...] = ()
    #: Each of these is a proposal. See `review`.
    waiting: tuple[LearnedFact, ...] = ()
    refused: tuple[LearnedFact, ...] = ()
    #: In `learning_diaries`, the id by which `journal.undo` takes back what was kept.
    change_id: str | None = attrs.field(default=None, eq=False)
    #: Whether that change has been taken back since.
    undone: bool = False

    def __str__(self) -> str:
        lists = {
            "Undone" if self.undone else "Kept": self.kept,
            "Waits": self.waiting,
            "Refused": self.refused,
        }
        lines = [f"{title}: {fact}" for title, facts in lists.items() for fact in facts]
        return "\n".join(lines) or "Nothing was learned."


@public
@attrs.frozen(kw_only=True)
class Learned(LearningDiary):
    """What `memory.learn` did."""

    #: The one change that saved all that was kept. `journal.undo` takes its id.
    change: Change
    #: How many messages are left for the next run, because the day's model calls ran out.
    unread: int = 0
