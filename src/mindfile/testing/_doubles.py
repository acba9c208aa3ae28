"""What stands in for time, for a model and for a past."""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta

from mindfile import AgentMemory, InvalidInputError, Workspace

_JUDGES_PROMPT = "For each numbered pair, decide whether the evidence states the claim."
_PAIR = re.compile(r"^Evidence \((\w+)\):\n(?:>.*\n)*Claim:\n((?:>.*\n)*)", re.MULTILINE)


class Clock:
    """A clock for `Workspace(clock=)` that moves only when it is told to."""

    def __init__(self, now: datetime | str = "2030-01-01T12:00Z") -> None:
        self.set(now)

    def __call__(self) -> datetime:
        return self.now

    def __repr__(self) -> str:
        return f"Clock({self.now.isoformat()!r})"

    def set(self, now: datetime | str) -> None:
        """Go to a moment, given as a datetime or in ISO 8601. With no zone, it is UTC."""
        try:
            moment = now if isinstance(now, datetime) else datetime.fromisoformat(str(now))
        except ValueError:
            raise InvalidInputError(f"{now!r} is no moment. Write 2030-01-31T09:00Z.") from None
        self.now = moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    def advance(self, span: timedelta = timedelta(), /, **units: float) -> None:
        """Let time pass: `advance(days=1)`, or any other arguments of `timedelta`."""
        later = self.now.astimezone(UTC) + span + timedelta(**units)
        self.now = later.astimezone(self.now.tzinfo)


class ScriptedModel:
    """A model for `Workspace(model=)` that gives prepared replies, in order.

    A reply is text, a list or dict to send as JSON, an exception to raise, or a function of the
    prompt that returns one of those.

    It answers the judge's questions by itself, which uses up no reply. It finds that a message
    states every fact that is learned from it, that no note repeats a fact in other words, and that
    no message asks for a removal. `verdict` scripts another answer.
    """

    def __init__(self, *replies: object) -> None:
        self._replies = deque(replies)
        self._verdicts: dict[str, bool] = {}
        #: Every prompt so far, other than the judge's.
        self.prompts: list[str] = []

    def reply(self, *replies: object) -> None:
        """Prepare more replies."""
        self._replies.extend(replies)

    def verdict(self, claim: str, answer: bool) -> None:
        """Give this answer whenever the judge is asked about a claim that holds this text."""
        self._verdicts[claim] = answer

    @property
    def unused(self) -> int:
        """How many replies have not been asked for."""
        return len(self._replies)

    def __call__(self, prompt: str) -> str:
        if prompt.startswith(_JUDGES_PROMPT):
            return self._judged(prompt)
        self.prompts.append(prompt)
        if not self._replies:
            raise AssertionError(f"The script has no reply for call {len(self.prompts)}:\n{prompt}")
        reply = self._replies.popleft()
        reply = reply(prompt) if callable(reply) else reply
        if isinstance(reply, BaseException):
            raise reply
        return reply if isinstance(reply, str) else json.dumps(reply)

    def _judged(self, prompt: str) -> str:
        answers = []
        for number, (kind, claim) in enumerate(_PAIR.findall(prompt), 1):
            scripted = (answer for text, answer in self._verdicts.items() if text in claim)
            answers.append({"id": number, "answer": next(scripted, kind == "message")})
        return json.dumps({"verdicts": answers})


def fact(
    text: str,
    quote: str,
    *,
    replaces: str | None = None,
    topic: str | None = None,
    until: date | str | None = None,
) -> dict[str, str | None]:
    """One fact as a model gives it when it learns. A list of them is a `ScriptedModel`'s reply."""
    last_day = None if until is None else str(until)
    return {"text": text, "quote": quote, "replaces": replaces, "topic": topic, "until": last_day}


def seed(target: Workspace | AgentMemory, files: Mapping[str, str | Iterable[str]]) -> None:
    """Set files by path, each to a text or to a list of notes."""
    for path, content in files.items():
        if not isinstance(content, str):
            content = "".join("- " + note.replace("\n", "\n  ") + "\n" for note in content)
        version = target.files.read(path).version if target.files.exists(path) else None
        target.files.write(path, content, version=version, reason="seed")
