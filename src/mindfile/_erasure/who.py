"""The person or the agent that an erasure or an export is about."""

from __future__ import annotations

from typing import Literal, NamedTuple

from .._core.transcripts import Message

OWNER_SPEAKER = "owner"


class Who(NamedTuple):
    kind: Literal["person", "agent"]
    id: str

    @property
    def by(self) -> str:
        return f"{self.kind}:{self.id}"

    def said(self, message: Message) -> bool:
        if self.kind == "agent":
            return message.speaker == self.id and message.role in ("agent", "other_agent")
        # The owner's messages have that speaker too, and the two cannot be told apart.
        return self.id != OWNER_SPEAKER and is_from_person(message, self.id)


def is_from_person(message: Message, speaker: str) -> bool:
    return message.speaker == speaker and message.role in ("person", "outside")
