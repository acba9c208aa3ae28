"""Evidence recall@10 on LoCoMo, through the public API, beside plain FTS5 and bm25s.

    python benchmarks/recall_quality.py locomo10.json [--semantic]

The figure is the mean share of a question's evidence messages among the first ten hits.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable, Iterable
from functools import partial

import bm25s
import Stemmer

from locomo import History, PlainSearch, load
from measuring import report
from mindfile import Workspace

Search = Callable[[str], Iterable[str | None]]


def plain_fts5(history: History) -> Search:
    messages = history.messages
    index = PlainSearch(f"{message.speaker}: {message.text}" for message in messages)
    return lambda query: [messages[row].id for row in index.search(query)]


def stemmed_bm25s(history: History) -> Search:
    messages, index = history.messages, bm25s.BM25()
    tokens = partial(bm25s.tokenize, stemmer=Stemmer.Stemmer("english"), show_progress=False)
    index.index(tokens([f"{one.speaker}: {one.text}" for one in messages]), show_progress=False)

    def search(query: str) -> list[str | None]:
        rows, _ = index.retrieve(tokens([query]), k=10, show_progress=False)
        return [messages[row].id for row in rows[0]]

    return search


def mindfile(history: History, **options: object) -> Search:
    ws = Workspace.in_memory(**options)
    memory = ws.agent("assistant")
    for name, messages in history.conversations.items():
        memory.conversation(name).extend(messages)
    if options:
        ws.maintain()  # This embeds all the messages.

    def search(query: str) -> list[str | None]:
        hits = memory.recall.search(query, limit=10)
        if hits.notices:
            raise SystemExit(hits.notices[0])
        return [hit.message_id for hit in hits]

    return search


def measure(
    name: str, histories: list[History], make: Callable[[History], Search], least: int | None = None
) -> None:
    shares = []
    for history in histories:
        search = make(history)
        shares.append([len(e.intersection(search(q))) / len(e) for q, e, _ in history.questions])
    every = [share for inside in shares for share in inside]
    each = " ".join(f"{100 * statistics.mean(inside):.1f}" for inside in shares)
    detail = f"{len(every)} questions; by history: {each}"
    report(f"Recall@10, {name}", 100 * statistics.mean(every), "%", at_least=least, detail=detail)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", help="the path of LoCoMo's JSON file")
    parser.add_argument("--semantic", action="store_true", help="also with the local embedder")
    given = parser.parse_args()
    histories = load(given.locomo)
    measure("plain FTS5", histories, plain_fts5)
    measure("bm25s", histories, stemmed_bm25s)
    measure("mindfile", histories, mindfile, 80)
    if given.semantic:
        from mindfile.semantic import LocalEmbedder

        embedded = partial(mindfile, embedder=LocalEmbedder())
        measure("mindfile with embeddings", histories, embedded, 82)


if __name__ == "__main__":
    main()
