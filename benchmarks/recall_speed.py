"""How fast recall and a turn's context are, each beside its baseline.

    python benchmarks/recall_speed.py [locomo10.json] [--only search context ...]

With LoCoMo, its sentences are shuffled into messages and notes, and its questions are asked.
Without it, the words are made up, and are as unevenly frequent as real ones.
"""

from __future__ import annotations

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import accumulate
from pathlib import Path
from statistics import median

from locomo import PlainSearch, load
from measuring import medians, report, report_ratio, seconds
from mindfile import AgentMemory, Message, Workspace

COMMON_WORDS = "the i to and a you it that of is my for in so have with what was on are did when"
#: Files younger than this are read again by every call.
SETTLE_SECONDS = 2.1

FIRST_SEARCH = """
import sys, time
from mindfile import Workspace
start = time.perf_counter()
Workspace(sys.argv[1]).agent("a").recall.search(sys.argv[2])
print(time.perf_counter() - start)
"""
FIRST_CONTEXT = """
import sys
from mindfile import Workspace
Workspace(sys.argv[1]).agent("a").context(sys.argv[2], conversation="new")
"""
SEARCH_PROCESS = """
import re, sys
from mindfile import Workspace
recall = Workspace(sys.argv[1]).agent("a").recall
for query in sys.argv[2:]:
    recall.search(query)
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""


class Words:
    def __init__(self, locomo: str | None) -> None:
        self.random = random.Random(1)
        if locomo:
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
        return " ".join(self.random.choices(self.sentences, k=sentences))

    def notes(self, size: int) -> str:
        text = ""
        while len(text) < size:
            text += f"- {self.text(2)}\n"
        return text


def add_messages(memory: AgentMemory, words: Words, count: int) -> list[str]:
    texts = []
    for number in range(count // 20):
        at = datetime(2022, 1, 1, tzinfo=UTC) + timedelta(730 * number * 20 / count)
        pair = words.random.sample(words.speakers, 2)
        messages = [Message(words.text(3), pair[turn % 2], at=at) for turn in range(20)]
        memory.conversation(f"c{number}").extend(messages)
        texts += [f"{message.speaker}: {message.text}" for message in messages]
    return texts


def add_topics(home: Path, words: Words, count: int) -> list[Path]:
    (home / "memory").mkdir(parents=True, exist_ok=True)
    paths = [home / f"memory/topic-{number}.md" for number in range(count)]
    for path in paths:
        path.write_text(f"# {path.stem}\n\n{words.notes(950)}", "utf-8")
    return paths


def furnish(folder: Path, words: Words, topics: int, messages: int) -> list[str]:
    """A full briefing, topics and messages, all journaled and indexed. Returns the texts."""
    paths = add_topics(folder / "agents/a", words, topics)
    briefing = "".join(f"- {words.text(2)[:115]}\n" for _ in range(200))
    (folder / "agents/a/MEMORY.md").write_text(briefing, "utf-8")
    with Workspace(folder) as ws:
        ws.agent("a").journal.entries()
        texts = add_messages(ws.agent("a"), words, messages)
        time.sleep(SETTLE_SECONDS)
        ws.agent("a").recall.search("anything")
    return texts + [path.read_text("utf-8") for path in paths]


def python(script: str, *arguments: object) -> str:
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def search(folder: Path, words: Words) -> None:
    questions = words.questions[:200]
    with Workspace(folder / "ws") as ws:
        plain = PlainSearch(add_messages(ws.agent("a"), words, 100_000), str(folder / "plain.db"))
        time.sleep(SETTLE_SECONDS)
        has_peak = os.path.exists("/proc/self/status")
        for what in ("that builds the index", "with the index on disk") if has_peak else ():
            peak = int(python(SEARCH_PROCESS, ws.path, *questions)) / 1024
            report(f"Peak memory of a search process {what}", peak, "MB", at_most=150)
        recall = ws.agent("a").recall
        times = medians(
            lambda at: recall.search(questions[at]),
            lambda at: plain.search(questions[at]),
            rounds=len(questions),
        )
    report_ratio("Search at 100,000 messages, to plain FTS5", *times, 0.25)


def context(folder: Path, words: Words) -> None:
    large, small, questions = folder / "large", folder / "small", words.questions[:200]
    plain = PlainSearch(furnish(large, words, 1000, 10_000), str(folder / "plain.db"))
    paths = list(map(str, large.rglob("*.md")))

    def baseline(at: int) -> None:
        for path in paths:
            os.stat(path)
        plain.search(questions[at])

    with Workspace(large) as ws:
        memory = ws.agent("a")
        times = medians(
            lambda at: memory.context(questions[at], conversation="new"),
            baseline,
            rounds=len(questions),
        )
    report_ratio("Warm context, to a stat of each file and plain FTS5", *times, 1.5)
    furnish(small, words, 100, 1000)
    times = medians(
        lambda at: python(FIRST_CONTEXT, large, questions[at]),
        lambda at: python(FIRST_CONTEXT, small, questions[at]),
        rounds=7,
    )
    report_ratio("New process to first context, to a tenth of the size", *times, 3)


def first_index(folder: Path, words: Words) -> None:
    rounds = 5
    paths = [add_topics(folder / f"{at}/agents/a", words, 1000) for at in range(rounds)]

    def ours(at: int) -> None:
        with Workspace(folder / str(at)) as ws:
            assert ws.agent("a").recall.search(words.questions[at]).covered == 1000

    def baseline(at: int) -> None:
        PlainSearch((path.read_text("utf-8") for path in paths[at]), str(folder / f"{at}.db"))

    times = medians(ours, baseline, rounds=rounds)
    report_ratio("First index of 1,000 notes, to plain FTS5", *times, 15)
    cold, plain = [], []
    for at in range(rounds):
        shutil.rmtree(folder / f"{at}/.mindfile/cache")
        (folder / f"{at}.db").unlink()
        cold.append(float(python(FIRST_SEARCH, folder / str(at), words.questions[at])))
        plain.append(seconds(partial(baseline, at)))
    report_ratio("First index in a new process, lazy imports included", median(cold), median(plain))


def crowd(folder: Path, words: Words) -> None:
    with Workspace(folder / "crowd") as among, Workspace(folder / "alone") as alone:
        for number in range(999):
            other = among.agent("a", person=f"p{number}")
            other.remember(words.text(2))
            other.turn(words.questions[number % 100], conversation="c0").reply(words.text(3))
        handles = [ws.agent("a", person="ann") for ws in (among, alone)]
        for memory in handles:
            words.random.seed(2)
            memory.files.write("MEMORY.md", words.notes(4000))
            add_messages(memory, words, 400)
        time.sleep(SETTLE_SECONDS)

        def turn_of(memory: AgentMemory) -> Callable[[int], object]:
            return lambda at: memory.turn(words.questions[at], conversation="new").reply("Yes.")

        times = medians(*map(turn_of, handles), rounds=100)
    report_ratio("One person's turn among 1,000 people, to alone", *times, 1.2)


def main() -> None:
    benchmarks = {one.__name__: one for one in (search, context, first_index, crowd)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", nargs="?", help="the path of LoCoMo's JSON file")
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    given = parser.parse_args()
    for name in given.only:
        with tempfile.TemporaryDirectory() as folder:
            benchmarks[name](Path(folder), Words(given.locomo))


if __name__ == "__main__":
    main()
