"""The person or the agent that an erasure or an export is about."""

from __future__ import annotations

from typing import Literal, NamedTuple

from .._format.identity import Owner, speaker_of
from .._format.transcripts import Message


class Subject(NamedTuple):
    kind: Literal["person", "agent"]
    id: str

    @property
    def by(self) -> str:
        return f"{self.kind}:{self.id}"

    def said(self, message: Message) -> bool:
        if self.kind == "agent":
            return message.speaker == self.id and message.role in ("agent", "other_agent")
        return is_from_person(message, self.id)


def is_from_person(message: Message, person: str | Owner) -> bool:
    """Return whether this person said the message, whatever name was shown for them.

    A turn knows who speaks, so its `speaker` counts only if it has recorded no other id. Of a
    message that the host added by itself, the `speaker` may be an id too.
    """
    is_certain = message.turn and message.person
    ids = [message.person] if is_certain else [message.person, message.speaker]
    return speaker_of(person) in ids and message.role in ("person", "outside")
