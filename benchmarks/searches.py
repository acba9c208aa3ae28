"""What a search costs beside plain FTS5. Name some of the functions to run only those."""

from __future__ import annotations

import os
import shutil
import sqlite3
import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from measuring import cpu_medians, cpu_seconds, python, report, report_ratio, run_named
from mindfile import Workspace
from peer_stores import keywords
from stores import AGENT, COMMON_WORDS, Words, add_messages, aged, settle, write_topics

COMMON = frozenset(COMMON_WORDS.split())
SEARCH_PROCESS = f"""
import re, sys
from mindfile import Workspace
recall = Workspace(sys.argv[1]).agent({AGENT!r}).recall
for query in sys.argv[2:]:
    recall.search(query)
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""


class Fts5:
    """A row for each text, the porter tokenizer, and a query's words but stop words, with OR."""

    def __init__(self, path: Path, texts: Sequence[str]) -> None:
        self._db = sqlite3.connect(path)
        with self._db:
            self._db.execute("CREATE VIRTUAL TABLE plain USING fts5(text, tokenize=porter)")
            self._db.executemany("INSERT INTO plain(rowid, text) VALUES (?, ?)", enumerate(texts))

    def search(self, query: str) -> list[tuple[str]]:
        words = [word for word in keywords(query) if word not in COMMON]
        match = " OR ".join(f'"{word}"' for word in words or ["nothing"])
        sql = "SELECT text FROM plain WHERE plain MATCH ? ORDER BY rank LIMIT 10"
        return self._db.execute(sql, (match,)).fetchall()

    def append(self, row: int, line: str) -> None:
        with self._db:
            self._db.execute("UPDATE plain SET text = text || ? WHERE rowid = ?", (line, row))


def topics(folder: Path) -> None:
    words = Words()
    questions = words.questions
    plain = Fts5(folder / "plain.db", aged(folder / "ws", words, 1000))
    with Workspace(folder / "ws") as ws:
        memory = ws.agent(AGENT)
        times = cpu_medians(
            lambda at: memory.recall.search(questions[at]),
            lambda at: plain.search(questions[at]),
            rounds=300,
        )
        report_ratio("Search of 1,000 topics, to FTS5", *times, 6)

        def ours(at: int) -> None:
            memory.remember(words.text(2), topic=f"topic-{at}")
            memory.recall.search(questions[at])

        def baseline(at: int) -> None:
            plain.append(at, f"- {words.text(2)}\n")
            plain.search(questions[at])

        report_ratio("A write and a search there", *cpu_medians(ours, baseline, rounds=100), 6)


def journal(folder: Path) -> None:
    """The same 4,000 notes in 200 topics: saved one by one, or in files that have no history."""
    words = Words()
    with Workspace(folder / "aged") as old, Workspace(folder / "new") as new:
        for _ in range(4000):
            old.agent(AGENT).remember(words.text(2), topic=f"t{words.random.randrange(200)}")
        for path in old.path.glob("agents/*/memory/*.md"):
            copy = new.path / path.relative_to(old.path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(path.read_bytes())
        settle()
        # Whichever is asked second finds the files parsed already, so each is first in turn.
        taken: dict[Workspace, list[float]] = {old: [], new: []}
        for at, question in enumerate(words.questions[:30]):
            for ws in (old, new) if at % 2 else (new, old):
                taken[ws].append(cpu_seconds(partial(ws.agent(AGENT).recall.search, question)))
        times = [statistics.median(own) for own in taken.values()]
    report_ratio("Search with 4,000 changes in the journal, to none", *times, 1.3)


def first_index(folder: Path) -> None:
    words, rounds = Words(), 5
    paths = [write_topics(folder / str(at), words, range(1000)) for at in range(rounds)]

    def ours(at: int) -> None:
        with Workspace(folder / str(at)) as ws:
            assert ws.agent(AGENT).recall.search(words.questions[at]).covered == 1000

    def baseline(at: int) -> None:
        Fts5(folder / f"{at}.db", [path.read_text("utf-8") for path in paths[at]])

    times = cpu_medians(ours, baseline, rounds=rounds)
    report_ratio("First index of 1,000 topics, to FTS5", *times, 15)


def messages(folder: Path) -> None:
    words = Words()
    questions = words.questions[:100]
    with Workspace(folder / "ws") as ws:
        memory = ws.agent(AGENT)
        plain = Fts5(folder / "plain.db", add_messages(memory, words, 100_000))
        settle()
        if os.path.exists("/proc/self/status"):
            for what in ("that builds the index", "with the index on disk"):
                peak = int(python(SEARCH_PROCESS, ws.path, *questions)) / 1024
                report(f"Peak memory of a search process {what}", peak, "MB", at_most=150)
        times = cpu_medians(
            lambda at: memory.recall.search(questions[at]),
            lambda at: plain.search(questions[at]),
            rounds=len(questions),
        )
        report_ratio("Search of 100,000 messages, to FTS5", *times)
        turn = memory.turn("Hello", conversation="new")
        notes = [f"Keeps the spare key under flowerpot {number}" for number in range(3)]

        def call(tool: str, **arguments: str) -> None:
            assert not turn.tools.call(tool, arguments).is_error

        saved, replaced, forgotten = cpu_medians(
            lambda at: call("memory_write", text=notes[at]),
            lambda at: call("memory_write", text=f"Has lost key {at}", replaces=notes[at]),
            lambda at: call("memory_forget", text=f"Has lost key {at}"),
            rounds=len(notes),
        )
        report_ratio("Replacing a note there, to saving one", replaced, saved)
        report_ratio("Forgetting a note there, to saving one", forgotten, saved)


def purge(folder: Path) -> None:
    """A purge changes one of 1,000 topics, beside 10,000 messages."""
    words, rounds = Words(), 3
    aged(folder, words, 1000, 10_000)
    with Workspace(folder) as ws:
        memory = ws.agent(AGENT)
        for at in range(rounds):
            memory.remember(f"Keeps a quokka{at}", topic=f"topic-{at}")

        def from_nothing(at: int) -> None:
            shutil.rmtree(folder / ".mindfile" / "cache")
            memory.recall.search(words.questions[at])

        rebuilt, purged, searched = cpu_medians(
            from_nothing,
            lambda at: ws.purge(f"quokka{at}"),
            lambda at: memory.recall.search(words.questions[at]),
            rounds=rounds,
        )
    report_ratio("A purge among 10,000 messages, to building the index", purged, rebuilt)
    report_ratio("The search after it, to building the index", searched, rebuilt, 0.1)


if __name__ == "__main__":
    run_named(topics, journal, first_index, messages, purge)
