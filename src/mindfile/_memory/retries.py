"""Telling a retry from a new message, where the host gives no id."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import timedelta
from functools import partial
from itertools import islice

from .._core.draft import Draft
from .._core.policy import SecretGuard
from .._core.reading import Reading
from .._format.transcripts import Message, decode_message, latest_messages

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


def first_attempts(
    reading: Reading, path: str, data: bytes, turns: Collection[str]
) -> dict[str, str]:
    """Those of the turns that were retries, each by the id of the attempt that has its message.

    `data` is the transcript. All that a retry leaves in it is its reply, just after that message.
    """
    actor, found = reading.actor, {}
    if actor.turn and actor.asked_in:
        found[actor.asked_in] = actor.turn
    for turn in turns:
        if (at := data.find(turn.encode())) < 0:
            continue
        line_start, line_end = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at)
        first = decode_message(data[line_start : line_end if line_end > 0 else None])
        if first and first.role == "agent":
            for asked in _last_messages(reading, path, 1, line_start):
                if asked.role != "agent" and asked.turn:
                    found[asked.turn] = turn
    return found


def _repeats(draft: Draft, message: Message, stored: Message) -> bool:
    if stored.at is None or draft.now - stored.at > _RETRY_WINDOW:
        return False
    text = message.text
    if draft.settings.guard_secrets:
        text = SecretGuard().before_message(text)
    is_same = (stored.text, stored.role, stored.speaker) == (text, message.role, message.speaker)
    return is_same and (stored.outside or not message.outside)


def _last_messages(
    reading: Reading, path: str, count: int, end: int | None = None
) -> list[Message]:
    latest = (message for _, _, message in latest_messages(reading.view, path, end))
    finished = (one for one in latest if not (one.id or "").startswith(UNFINISHED))
    return list(islice(finished, count))[::-1]
