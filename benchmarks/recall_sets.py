"""The memories and messages on which recall before a turn is measured.

The public data is not part of this project. Its folder holds these, each as `<name>*.json`:

- `locomo`: see locomo.py.
- `prefeval`: {topic: [{preference, question}]}, from PrefEval (github.com/amazon-science/PrefEval,
  CC BY-NC 4.0).
- `xquad`: {language: [{context, questions: [{question, answer, start}]}]}, from XQuAD
  (github.com/google-deepmind/xquad, CC BY-SA 4.0).
- `needless`: a list of small talk and chores, from CLINC150 (github.com/clinc/oos-eval, CC BY 3.0).

Each set has two halves. Ranking is adjusted on "tuning" alone, and "held-out" is reported.
"""

from __future__ import annotations

import json
import random
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path
from string import ascii_lowercase
from typing import Any, NamedTuple, TypeVar

import locomo
from mindfile import Message

T = TypeVar("T")

HALVES = ("tuning", "held-out")
_START = datetime(2029, 1, 1, tzinfo=UTC)
_PARAGRAPHS_IN_AN_ARTICLE = 5
_SENTENCE = re.compile(r"(?s).+?(?:(?<=\w\w\w)[.!?؟।]\s+|[।。！？]\s*|\Z)")


class Question(NamedTuple):
    text: str
    #: The ids of the messages that answer it, or else the words that do.
    evidence: frozenset[str] = frozenset()
    answer: str = ""
    #: What the person said in the turn before.
    previous: str = ""


class Memory(NamedTuple):
    conversations: dict[str, list[Message]]
    files: dict[str, str]
    questions: list[Question]


class Sets:
    def __init__(self, folder: Path, half: str) -> None:
        self._folder, self._half = folder, HALVES.index(half)

    def locomo(self) -> list[Memory]:
        return [
            Memory(
                history.conversations,
                {},
                [Question(asked.text, asked.evidence) for asked in history.questions],
            )
            for history in self._halved(locomo.load(str(self._path("locomo"))))
        ]

    def typos(self) -> list[Memory]:
        """LoCoMo, with one slip of the finger in each question's longest word."""
        chance = random.Random(1)
        return [
            memory._replace(
                questions=[q._replace(text=_mistyped(q.text, chance)) for q in memory.questions]
            )
            for memory in self.locomo()
        ]

    def follow_ups(self) -> list[Memory]:
        """LoCoMo, with the person whom a question is about named only in the turn before."""
        memories = []
        for memory in self.locomo():
            speakers = {str(one.speaker) for talk in memory.conversations.values() for one in talk}
            questions = []
            for question in memory.questions:
                named = [name for name in speakers if name in question.text]
                if len(named) == 1:
                    text = question.text.replace(f"{named[0]}'s", "their").replace(named[0], "they")
                    previous = f"I am writing a card for {named[0]}"
                    questions.append(question._replace(text=text, previous=previous))
            memories.append(memory._replace(questions=questions))
        return memories

    def new_subjects(self) -> list[Memory]:
        """LoCoMo, with each question asked after an unrelated one."""
        memories = []
        for memory in self.locomo():
            others = random.Random(1).sample(memory.questions, len(memory.questions))
            pairs = zip(memory.questions, others, strict=True)
            questions = [one._replace(previous=other.text) for one, other in pairs]
            memories.append(memory._replace(questions=questions))
        return memories

    def long_replies(self) -> list[Memory]:
        """LoCoMo's first speaker talks to an agent, whose replies are long and off the subject.

        Each reply repeats the message's longest sentence, as assistants do, and goes on with XQuAD.
        """
        paragraphs = cycle(paragraph["context"] for paragraph in self._json("xquad")["en"])
        memories = []
        for memory in self.locomo():
            name = str(next(iter(memory.conversations.values()))[0].speaker)
            conversations: dict[str, list[Message]] = {}
            for title, talk in memory.conversations.items():
                for one in (message for message in talk if message.speaker == name):
                    echo = max(_SENTENCE.findall(one.text), key=len)
                    reply = f"{echo}\n\n{next(paragraphs)}\n\n{next(paragraphs)}"
                    said = [
                        Message(one.text, at=one.at, id=one.id),
                        Message(reply, None, "agent", one.at),
                    ]
                    conversations.setdefault(title, []).extend(said)
            ids = {message.id for talk in conversations.values() for message in talk}
            questions = [
                asked._replace(text=asked.text.replace(f"{name}'s", "my").replace(name, "I"))
                for asked in memory.questions
                if ids >= asked.evidence
            ]
            memories.append(Memory(conversations, {}, questions))
        return memories

    def preferences(self) -> list[Memory]:
        """One preference of each topic, each in a conversation that goes on about other things."""
        topics = self._json("prefeval")
        paragraphs = self._json("xquad")["en"]
        memories = []
        for stated in self._halved(list(zip(*topics.values(), strict=True))):
            conversations, questions = {}, []
            for number, (topic, one) in enumerate(zip(topics, stated, strict=True)):
                at = _START + timedelta(number)
                talk = [
                    Message(one["preference"], at=at, id=topic),
                    Message("Understood. I will keep that in mind.", role="agent", at=at),
                ]
                for place in range(number, len(paragraphs) - 1, len(topics)):
                    asked = paragraphs[place]["questions"][0]["question"]
                    reply = "\n\n".join(it["context"] for it in paragraphs[place : place + 2])
                    talk += [Message(asked, at=at), Message(reply, role="agent", at=at)]
                conversations[f"talk-{number}"] = talk
                questions.append(Question(one["question"], frozenset([topic])))
            memories.append(Memory(conversations, {}, questions))
        return memories

    def languages(self) -> list[str]:
        return list(self._json("xquad"))

    def sentences(self, language: str) -> list[Memory]:
        """XQuAD, with each paragraph as a conversation and each sentence as a message."""
        paragraphs = self._json("xquad")[language]
        conversations: dict[str, list[Message]] = {}
        questions = []
        for number, paragraph in enumerate(paragraphs):
            talk = conversations[f"talk-{number}"] = []
            for sentence in _SENTENCE.finditer(paragraph["context"]):
                id_ = f"{number}:{sentence.start()}"
                if sentence[0].strip():
                    talk.append(Message(sentence[0].strip(), at=_START, id=id_))
                questions += [
                    Question(asked["question"], frozenset([id_]))
                    for asked in paragraph["questions"]
                    if sentence.start() <= asked["start"] < sentence.end()
                    and self._has_paragraph(number)
                ]
        return [Memory(conversations, {}, questions)]

    def sections(self, language: str) -> list[Memory]:
        """XQuAD, with each article as a topic and each paragraph as a section."""
        files: dict[str, str] = {}
        questions = []
        for number, paragraph in enumerate(self._json("xquad")[language]):
            article, part = divmod(number, _PARAGRAPHS_IN_AN_ARTICLE)
            path = f"memory/article{article}.md"
            files[path] = files.get(path, "") + f"## {'ABCDE'[part]}\n\n{paragraph['context']}\n\n"
            if self._has_paragraph(number):
                questions += [
                    Question(asked["question"], answer=asked["answer"])
                    for asked in paragraph["questions"]
                ]
        return [Memory({}, files, questions)]

    def notes(self) -> list[Memory]:
        name = ("homelab", "studio")[self._half]
        text = (Path(__file__).parent / f"recall_notes/{name}.txt").read_text("utf-8")
        _, *pieces = re.split(r"(?m)^=== (.+)\n", text)
        files = dict(zip(pieces[::2], pieces[1::2], strict=True))
        lines = [line.split(" => ") for line in files.pop("questions").splitlines()]
        return [Memory({}, files, [Question(asked, answer=answer) for asked, answer in lines])]

    def needless(self, memories: list[Memory]) -> list[Memory]:
        """Small talk and chores, dealt out among these memories."""
        questions = [Question(text) for text in self._halved(self._json("needless"))]
        return [
            memory._replace(questions=questions[number :: len(memories)])
            for number, memory in enumerate(memories)
        ]

    def off_topic(self, language: str) -> list[Memory]:
        """XQuAD's questions, put to a memory that has only the other half's articles."""
        (memory,) = self.sentences(language)
        others = {
            name: talk
            for number, (name, talk) in enumerate(memory.conversations.items())
            if not self._has_paragraph(number)
        }
        return [memory._replace(conversations=others)]

    def _has_paragraph(self, number: int) -> bool:
        return number // _PARAGRAPHS_IN_AN_ARTICLE % 2 == self._half

    def _halved(self, items: Sequence[T]) -> Sequence[T]:
        return items[self._half :: 2]

    def _json(self, name: str) -> Any:
        return json.loads(self._path(name).read_text("utf-8"))

    def _path(self, name: str) -> Path:
        found = sorted(self._folder.glob(f"{name}*.json"))
        if not found:
            raise SystemExit(f"{self._folder} has no {name}*.json. See benchmarks/recall_sets.py.")
        return found[0]


def _mistyped(text: str, chance: random.Random) -> str:
    word = max(re.findall(r"[A-Za-z]+", text), key=len)
    at, letter = chance.randrange(1, len(word) - 1), chance.choice(ascii_lowercase)
    dropped = word[:at] + word[at + 1 :]
    added = word[:at] + letter + word[at:]
    replaced = word[:at] + letter + word[at + 1 :]
    swapped = word[:at] + word[at + 1] + word[at] + word[at + 2 :]
    return text.replace(word, chance.choice([dropped, added, replaced, swapped]), 1)
