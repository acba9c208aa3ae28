"""LoCoMo's observations: facts about a speaker, each with the message that it came from.

See `locomo.py` for whose work the data is. It is not part of this project.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from locomo import History, load
from mindfile import Message


class Fact(NamedTuple):
    text: str
    message: Message
    conversation: str
    #: The speaker who is not the fact's.
    other: str


def facts_of(path: str) -> list[tuple[History, list[Fact]]]:
    """Return each history with its facts. One that cites several messages is left out."""
    found = []
    for history, sample in zip(load(path), json.loads(Path(path).read_text("utf-8")), strict=True):
        if "observation" not in sample:
            raise SystemExit(f"{path} has no observations. Give LoCoMo's own locomo10.json.")
        places = {m.id: (m, name) for name, inside in history.conversations.items() for m in inside}
        speakers = {sample["conversation"]["speaker_a"], sample["conversation"]["speaker_b"]}
        facts = [
            Fact(text, *places[id_], (speakers - {speaker}).pop())
            for session in sample["observation"].values()
            for speaker, entries in session.items()
            for text, id_ in entries
            if isinstance(id_, str) and id_ in places and places[id_][0].speaker == speaker
        ]
        found.append((history, facts))
    return found
