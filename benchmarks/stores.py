"""Workspaces that have been lived in, for the benchmarks of speed.

With the variable LOCOMO set to a LoCoMo file, its sentences are shuffled into messages and notes,
and its questions are asked. Without it, the words are made up, and are as unevenly frequent as
real ones.
"""

from __future__ import annotations

import os
import random
import re
import time
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path

from locomo import load
from mindfile import AgentMemory, Message, Workspace
from mindfile.testing import Clock

COMMON_WORDS = "the i to and a you it that of is my for in so have with what was on are did when"
AGENT = "a"
_TOPICS_AT_ONCE = 40


class Words:
    def __init__(self) -> None:
        self.random = random.Random(1)
        if locomo := os.environ.get("LOCOMO"):
            histories = load(locomo)
            messages = [message for history in histories for message in history.messages]
            self.sentences = [s for m in messages for s in re.split(r"(?<=[.!?])\s+", m.text)]
            self.speakers = sorted({str(message.speaker) for message in messages})
            self.questions = [one.text for history in histories for one in history.questions]
        else:
            syllables = [c + v for c in "bdfgklmnprtvz" for v in "aiou"]
            made_up = ["".join(self.random.choices(syllables, k=3)) for _ in range(20_000)]
            words = [*COMMON_WORDS.split(), *made_up]
            weights = list(accumulate(1 / (rank + 2) for rank in range(len(words))))

            def sentence() -> str:
                return " ".join(self.random.choices(words, cum_weights=weights, k=9))

            self.sentences = [sentence() + self.random.choice("....?") for _ in range(50_000)]
            self.speakers = ["Ann", "Bo"]
            self.questions = [sentence() + "?" for _ in range(300)]
        self.random.shuffle(self.questions)

    def text(self, sentences: int) -> str:
        return " ".join(" ".join(self.random.choices(self.sentences, k=sentences)).split())

    def notes(self, size: int) -> str:
        lines = []
        while size > 0:
            lines.append(f"- {self.text(2)}\n")
            size -= len(lines[-1])
        return "".join(lines)


def settle() -> None:
    """Wait until the files are old enough for their times to vouch for their content."""
    time.sleep(2.1)


def add_messages(memory: AgentMemory, words: Words, count: int) -> list[str]:
    """In conversations of twenty, over two years. Returns their texts."""
    texts = []
    for number in range(count // 20):
        at = datetime(2022, 1, 1, tzinfo=UTC) + timedelta(730 * number * 20 / count)
        pair = words.random.sample(words.speakers, 2)
        messages = [Message(words.text(3), pair[turn % 2], at=at) for turn in range(20)]
        memory.conversation(f"c{number}").extend(messages)
        texts += [f"{message.speaker}: {message.text}" for message in messages]
    return texts


def write_topics(folder: Path, words: Words, numbers: range) -> list[Path]:
    """Topics of 1 KB, as if by hand."""
    topics = folder / "agents" / AGENT / "memory"
    topics.mkdir(parents=True, exist_ok=True)
    paths = [topics / f"topic-{number}.md" for number in numbers]
    for path in paths:
        path.write_text(f"# {path.stem}\n\n{words.notes(950)}", "utf-8")
    return paths


def aged(folder: Path, words: Words, topics: int, messages: int = 0, changes: int = 0) -> list[str]:
    """A briefing, topics that came a few at a time, later notes in them, and messages.

    All is journaled and indexed. Returns the texts of the topics and the messages.
    """
    paths = []
    with Workspace(folder) as ws:
        memory = ws.agent(AGENT)
        memory.files.write("MEMORY.md", words.notes(8000))
        for first in range(0, topics, _TOPICS_AT_ONCE):
            paths += write_topics(folder, words, range(first, topics)[:_TOPICS_AT_ONCE])
            memory.journal.entries(limit=1)
        for _ in range(changes):
            memory.remember(words.text(2), topic=words.random.choice(paths).stem)
        texts = add_messages(memory, words, messages)
        settle()
        memory.recall.search("anything")
    return [path.read_text("utf-8") for path in paths] + texts


def lived_in(folder: Path, words: Words, days: int) -> None:
    """What daily talk leaves behind up to today: notes, logs, digests, labels and retractions.

    Each day has two turns and a digest. On every third day a turn reads a web page, and once a
    week the person takes a fact back.
    """
    clock = Clock(datetime.now(UTC) - timedelta(days))
    with Workspace(folder, clock=clock, model=lambda _: words.notes(300)) as ws:
        memory = ws.agent(AGENT)
        memory.files.write("MEMORY.md", words.notes(8000))
        for day in range(days):
            topic = f"topic-{day % 200}"
            notes = [f"Item {day}-{n}: {words.text(1)}" for n in (0, 1)]
            for note in notes:
                turn = memory.turn(note, conversation=f"day-{day}")
                if day % 3 == 0 and note == notes[-1]:
                    turn.mark_outside()
                turn.tools.call("memory_write", {"text": note, "topic": topic})
                turn.tools.call("log", {"text": words.text(1)})
                turn.reply(words.text(3))
            memory.digest(f"day-{day}")
            if day % 7 == 6:
                memory.forget(notes[0], topic=topic, sources=True)
            clock.advance(days=1)
        settle()
        memory.recall.search("anything")
