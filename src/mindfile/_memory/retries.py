"""Telling a retry from a new message, where the host gives no id."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from itertools import islice

from .._core.draft import Draft
from .._core.policy import SecretGuard
from .._core.reading import Reading
from .._format.transcripts import Message, latest_messages

#: How the id of a reply starts if it broke off, and so left its message unanswered.
UNFINISHED = "unfinished-"
#: After this long, the same words are said anew: a host may record no replies at all.
_RETRY_WINDOW = timedelta(hours=6)


def recorded_already(draft: Draft, path: str, messages: Sequence[Message]) -> list[Message]:
    """The transcript's last messages, as far as the first of these repeat them."""
    last = _last_messages(draft, path, len(messages))
    for start in range(len(last)):
        if all(map(partial(_repeats, draft), messages, last[start:])):
            return last[start:]
    return []


def first_attempt(messages: Sequence[Message], turn: str) -> str | None:
    """Return the id under which a turn's message is stored. For a retry, that is the first try's.

    All that a retry leaves in the transcript is its reply, just after that message.
    """
    finished = [one for one in messages if not (one.id or "").startswith(UNFINISHED)]
    at = next((at for at, one in enumerate(finished) if one.turn == turn), 0)
    return finished[at - 1].turn if at and finished[at].role == "agent" else turn


def _repeats(draft: Draft, message: Message, stored: Message) -> bool:
    if stored.at is None or draft.now - stored.at > _RETRY_WINDOW:
        return False
    text = message.text
    if draft.settings.guard_secrets:
        text = SecretGuard().before_message(text)
    is_same = (stored.text, stored.role, stored.speaker) == (text, message.role, message.speaker)
    return is_same and (stored.outside or not message.outside)


def _last_messages(reading: Reading, path: str, count: int) -> list[Message]:
    latest = (message for _, _, message in latest_messages(reading.view, path))
    finished = (one for one in latest if not (one.id or "").startswith(UNFINISHED))
    return list(islice(finished, count))[::-1]
