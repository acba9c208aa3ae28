"""mindfile beside other stores that an agent could keep its notes in, in CPU time.

    python benchmarks/peers.py locomo10.json [--sizes 1000 10000]

Each store is on disk and holds the same sentences of LoCoMo, one for each note. The stores take
turns at each call, and the table has the medians. peer_stores.py has the stores, and says what to
install. One that is not installed is left out.

    search   the best five notes for a LoCoMo question
    write    one new note, and then a search
    turn     two searches and three writes; for mindfile, a real turn with two tool calls
    start    a new process up to its first result; for mindfile, a turn's context
    found    how often a sentence of the question's evidence is among the five
"""

from __future__ import annotations

import argparse
import re
import statistics
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import locomo
from measuring import cpu_medians, python
from peer_stores import STORES, Store
from stores import settle

NEW_PROCESS = """
import sys
sys.path.insert(0, sys.argv[1])
from peer_stores import STORES
assert STORES[sys.argv[2]](sys.argv[3]).first(sys.argv[4])
"""
_QUESTIONS, _WRITES, _STARTS = 60, 11, 5


def notes_in(histories: list[locomo.History]) -> dict[str, tuple[int, str | None]]:
    """Return distinct notes, each with its history and message. Later ones have two sentences."""
    notes: dict[str, tuple[int, str | None]] = {}
    for length in (1, 2):
        for number, history in enumerate(histories):
            for message in history.messages:
                sentences = re.split(r"(?<=[.!?]) ", " ".join(message.text.split()))
                for at in range(len(sentences) + 1 - length):
                    note = f"{message.speaker}: {' '.join(sentences[at : at + length])}".strip()
                    notes.setdefault(note, (number, message.id))
    return notes


def print_table(histories: list[locomo.History], size: int, folder: Path) -> None:
    sources = notes_in(histories)
    notes, new = list(sources)[:size], list(sources)[size : size + 3 * _WRITES]
    evidence = {
        asked.text: [
            note for note in notes[:1000] if sources[note] in {(0, it) for it in asked.evidence}
        ]
        for asked in histories[0].questions
    }
    questions = [text for text, found in evidence.items() if found][:_QUESTIONS]
    stores: dict[str, Store] = {}
    for name, kind in STORES.items():
        (folder / name).mkdir()
        with suppress(ModuleNotFoundError):
            stores[name] = kind(str(folder / name))
    for store in stores.values():
        store.load(notes)

    def medians(action: Callable[[str, int], object], rounds: int) -> list[float]:
        return cpu_medians(*(partial(action, name) for name in stores), rounds=rounds)

    def write(name: str, at: int) -> None:
        stores[name].write(new[at])
        stores[name].search(questions[at])

    def turn(name: str, at: int) -> None:
        texts = (
            questions[at + _WRITES],
            questions[at + 2 * _WRITES],
            new[at + _WRITES],
            new[-1 - at],
        )
        stores[name].turn(*texts)

    def start(name: str, at: int) -> None:
        python(NEW_PROCESS, Path(__file__).parent, name, folder / name, questions[at])

    def is_found(store: Store, question: str) -> bool:
        return any(note in hit for hit in store.search(question) for note in evidence[question])

    settle()
    medians(lambda name, at: stores[name].search(("pottery", "camping")[at]), 2)
    columns = [medians(lambda name, at: stores[name].search(questions[at]), len(questions))]
    found = [statistics.mean(map(partial(is_found, one), questions)) for one in stores.values()]
    columns += [medians(write, _WRITES), medians(turn, _WRITES)]
    settle()
    for store in stores.values():
        store.search("pottery")
        store.close()
    columns.append(medians(start, _STARTS))
    print(f"\n| {size:,} notes | search, ms | write, ms | turn, ms | start, ms | found, % |")
    print("|---" * 6 + "|")
    for name, share, *seconds in zip(stores, found, *columns, strict=True):
        times = " | ".join(
            f"{1000 * one:,.{2 if one < 0.001 else 1 if one < 0.1 else 0}f}" for one in seconds
        )
        print(f"| {name} | {times} | {100 * share:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("locomo", help="the path of LoCoMo's JSON file")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000])
    given = parser.parse_args()
    for size in given.sizes:
        with tempfile.TemporaryDirectory() as folder:
            print_table(locomo.load(given.locomo), size, Path(folder))


if __name__ == "__main__":
    main()
