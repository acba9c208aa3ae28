"""Reading the LoCoMo conversations, and the plain full-text search that recall is set beside.

LoCoMo is the work of Maharana, Lee, Tulyakov, Bansal, Barbieri and Fang ("Evaluating Very
Long-Term Conversational Memory of LLM Agents", 2024; github.com/snap-research/LoCoMo), under
CC BY-NC 4.0. It is not part of this project: give the path of its `locomo10.json`.
"""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from mindfile import Message


class Question(NamedTuple):
    text: str
    evidence: frozenset[str]
    answer: str


class History(NamedTuple):
    conversations: dict[str, list[Message]]
    questions: list[Question]

    @property
    def messages(self) -> list[Message]:
        return [message for inside in self.conversations.values() for message in inside]


def load(path: str) -> list[History]:
    """Each session is a conversation. The questions are those of categories 1 to 4."""
    histories = []
    for sample in json.loads(Path(path).read_text("utf-8")):
        talk = sample["conversation"]
        conversations = {
            name: [_message(turn, talk[f"{name}_date_time"]) for turn in turns]
            for name, turns in talk.items()
            if re.fullmatch(r"session_\d+", name)
        }
        history = History(conversations, [])
        ids = {message.id for message in history.messages}
        for asked in sample["qa"]:
            evidence = ids.intersection(re.findall(r"D\d+:\d+", " ".join(asked["evidence"])))
            if evidence and asked["category"] != 5:
                history.questions.append(
                    Question(asked["question"], frozenset(evidence), str(asked["answer"]))
                )
        histories.append(history)
    return histories


def _message(turn: dict[str, str], when: str) -> Message:
    at = datetime.strptime(when, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
    text = " ".join(filter(None, [turn["text"], turn.get("blip_caption")]))
    return Message(text, turn["speaker"], "person", at, turn["dia_id"])


class PlainSearch:
    """FTS5 with the porter tokenizer, and all of a query's words joined by OR."""

    def __init__(self, texts: Iterable[str], path: str = ":memory:") -> None:
        self._db = sqlite3.connect(path)
        with self._db:
            self._db.execute("CREATE VIRTUAL TABLE plain USING fts5(text, tokenize=porter)")
            self._db.executemany("INSERT INTO plain(rowid, text) VALUES (?, ?)", enumerate(texts))

    def search(self, query: str, limit: int = 10) -> list[int]:
        match = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
        sql = "SELECT rowid FROM plain WHERE plain MATCH ? ORDER BY rank LIMIT ?"
        return [row for (row,) in self._db.execute(sql, (match, limit))]
