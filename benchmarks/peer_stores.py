"""The stores that peers.py compares, behind one interface.

    pip install tantivy langgraph langgraph-checkpoint-sqlite mem0ai pydantic-ai-harness

If Python's sqlite3 cannot load extensions, LangGraph's store also needs pysqlite3-binary.

The two stores that search by vectors get a hashed bag of words for an embedder. So their times
leave out any model, and how much they find says nothing of them. Each store imports its library
only when it is made, since a new process is timed too.
"""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Iterator, Sequence

os.environ.update(MEM0_TELEMETRY="False", LANGSMITH_TRACING="false", OMP_NUM_THREADS="1")

_STOP_WORDS = """a an and are as at be been by could did do does for from had has have he her his
how in is it its of on or s she that the their they this to was were what when where which who whom
why with would"""
STOP_WORDS = frozenset(_STOP_WORDS.split())
_WIDTH = 384


def keywords(query: str) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+", query.lower()) if word not in STOP_WORDS] or [
        "x"
    ]


def bag_of_words(text: str, *_: object) -> list[float]:
    vector = [0.0] * _WIDTH
    for word in keywords(text):
        vector[zlib.crc32(word[:5].encode()) % _WIDTH] += 1
    return vector


def files_of_ten(notes: Sequence[str]) -> Iterator[tuple[str, str]]:
    for at in range(0, len(notes), 10):
        yield f"t{at}.md", "".join(f"- {note}\n" for note in notes[at : at + 10])


def new_name() -> str:
    return os.urandom(6).hex()


class Store:
    def __init__(self, folder: str) -> None:
        raise NotImplementedError

    def load(self, notes: Sequence[str]) -> None:
        raise NotImplementedError

    def search(self, query: str) -> list[str]:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def write(self, note: str) -> None:
        self.load([note])

    def first(self, query: str) -> object:
        return self.search(query)

    def turn(self, message: str, query: str, note: str, reply: str) -> None:
        self.search(message)
        self.write(message)
        self.search(query)
        self.write(note)
        self.write(reply)


class Mindfile(Store):
    def __init__(self, folder: str) -> None:
        from mindfile import Workspace

        self._ws = Workspace(folder)
        self._memory = self._ws.agent("a")

    def load(self, notes: Sequence[str]) -> None:
        for name, text in files_of_ten(notes):
            self._memory.files.write(f"memory/{name}", text)

    def search(self, query: str) -> list[str]:
        return [hit.text for hit in self._memory.recall.search(query, limit=5)]

    def write(self, note: str) -> None:
        self._memory.remember(note, topic=new_name())

    def first(self, query: str) -> object:
        return self._memory.context(query).recalled

    def turn(self, message: str, query: str, note: str, reply: str) -> None:
        turn = self._memory.turn(message, conversation="c")
        assert turn.context.text
        assert not turn.tools.call("recall", {"query": query}).is_error
        assert not turn.tools.call("memory_write", {"text": note, "topic": new_name()}).is_error
        turn.reply(reply)

    def close(self) -> None:
        self._ws.close()


class Fts5(Store):
    def __init__(self, folder: str) -> None:
        import sqlite3

        self._db = sqlite3.connect(f"{folder}/notes.db")
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute(
            "CREATE VIRTUAL TABLE IF NOT EXISTS notes USING fts5(text, tokenize=porter)"
        )

    def load(self, notes: Sequence[str]) -> None:
        with self._db:
            self._db.executemany("INSERT INTO notes VALUES (?)", zip(notes))

    def search(self, query: str) -> list[str]:
        sql = "SELECT text FROM notes WHERE notes MATCH ? ORDER BY rank LIMIT 5"
        match = " OR ".join(f'"{word}"' for word in keywords(query))
        return [text for (text,) in self._db.execute(sql, (match,))]

    def close(self) -> None:
        self._db.close()


class Tantivy(Store):
    def __init__(self, folder: str) -> None:
        import tantivy

        schema = tantivy.SchemaBuilder().add_text_field(
            "text", stored=True, tokenizer_name="en_stem"
        )
        self._index, self._document = tantivy.Index(schema.build(), path=folder), tantivy.Document
        self._index.config_reader(reload_policy="manual")
        self._writer = None

    def load(self, notes: Sequence[str]) -> None:
        self._writer = writer = self._writer or self._index.writer(num_threads=1)
        for note in notes:
            writer.add_document(self._document(text=note))
        writer.commit()
        self._index.reload()

    def search(self, query: str) -> list[str]:
        searcher, parsed = (
            self._index.searcher(),
            self._index.parse_query(" ".join(keywords(query))),
        )
        return [
            searcher.doc(at)["text"][0] for _, at in searcher.search(parsed, 5, count=False).hits
        ]

    def close(self) -> None:
        self._writer.wait_merging_threads()


class LangGraph(Store):
    def __init__(self, folder: str) -> None:
        import sqlite3

        from langgraph.store.base import PutOp
        from langgraph.store.sqlite import SqliteStore

        if not hasattr(sqlite3.Connection, "enable_load_extension"):
            import pysqlite3 as sqlite3
        self._db = sqlite3.connect(
            f"{folder}/store.db", isolation_level=None, check_same_thread=False
        )
        index = {
            "dims": _WIDTH,
            "embed": lambda texts: list(map(bag_of_words, texts)),
            "fields": ["text"],
        }
        self._store, self._put = SqliteStore(self._db, index=index), PutOp
        self._store.setup()

    def load(self, notes: Sequence[str]) -> None:
        for at in range(0, len(notes), 500):
            self._store.batch(
                [self._put(("a",), new_name(), {"text": it}) for it in notes[at : at + 500]]
            )

    def search(self, query: str) -> list[str]:
        return [item.value["text"] for item in self._store.search(("a",), query=query, limit=5)]

    def close(self) -> None:
        self._db.close()


class Mem0(Store):
    """It runs on a local Qdrant, and stores notes as they are, with no model to infer facts."""

    def __init__(self, folder: str) -> None:
        from types import SimpleNamespace

        os.environ["MEM0_DIR"] = folder
        from mem0 import Memory

        never_called = {"provider": "openai", "config": {"api_key": "unused"}}
        qdrant = {"path": f"{folder}/qdrant", "on_disk": True, "embedding_model_dims": _WIDTH}
        self._memory = Memory.from_config(
            {
                "llm": never_called,
                "embedder": never_called,
                "vector_store": {"provider": "qdrant", "config": qdrant},
                "history_db_path": f"{folder}/history.db",
            }
        )
        self._memory.embedding_model = SimpleNamespace(embed=bag_of_words)

    def load(self, notes: Sequence[str]) -> None:
        from uuid import uuid4

        payloads = [{"data": note, "user_id": "a"} for note in notes]
        self._memory.vector_store.insert(
            list(map(bag_of_words, notes)), payloads, [str(uuid4()) for _ in notes]
        )

    def search(self, query: str) -> list[str]:
        found = self._memory.search(query, top_k=5, filters={"user_id": "a"})
        return [one["memory"] for one in found["results"]]

    def write(self, note: str) -> None:
        self._memory.add(note, user_id="a", infer=False)

    def close(self) -> None:
        self._memory.vector_store.client.close()


class PydanticAI(Store):
    """The memory store of Pydantic AI's harness, with its limit of 1,000 files lifted."""

    def __init__(self, folder: str) -> None:
        import asyncio

        from pydantic_ai_harness.memory import SqliteMemoryStore

        self._store, self._runner = (
            SqliteMemoryStore(database=f"{folder}/memory.db"),
            asyncio.Runner(),
        )

    def load(self, notes: Sequence[str]) -> None:
        for _, text in files_of_ten(notes):
            self._runner.run(self._store.write(f"a/{new_name()}.md", text, expected_version=None))

    def search(self, query: str) -> list[str]:
        limits = {"limit": 5, "max_files": 10**6, "max_chars": 4000, "max_file_chars": 65536}
        return [
            one.snippet
            for one in self._runner.run(self._store.search("a/", query, **limits)).matches
        ]

    def close(self) -> None:
        self._runner.close()


STORES: dict[str, type[Store]] = {
    "mindfile": Mindfile,
    "Plain FTS5": Fts5,
    "Tantivy": Tantivy,
    "LangGraph's SqliteStore": LangGraph,
    "Pydantic AI's harness": PydanticAI,
    "mem0": Mem0,
}
