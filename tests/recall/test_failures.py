"""No message makes a turn raise, and a bug in recall is never taken for a damaged index."""

import itertools
import random
import re
import sqlite3
from contextlib import closing

import pytest

from mindfile import Workspace
from mindfile._recall import recall
from mindfile._text.blocks import key_of
from support import HOME, IS_LONG, REPOSITORY, by_hand, texts


def index_files(ws):
    """A rebuilt index is a new file, and lacks what a test has put into the old one."""
    return sorted(ws.backend.cache_dir.rglob("*.db"))


def mark(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 7")


def is_marked(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone() == (7,)


def test_two_spaces_with_words_of_the_same_start(ws, memory):
    endings = ("bed", "bird", "color", "cress", "fall", "front", "gate", "proof")
    ws.wiki.put("glossary", " ".join("water" + ending for ending in endings))
    memory.remember("The jacket is waterproof", topic="gear")
    memory.remember("Drinks water with lemon", topic="drinks")
    context = memory.turn("Can I have some water?", conversation="a").context
    assert "Drinks water with lemon" in texts(context.recalled)
    assert context.omitted == ()


def test_no_message_fails_a_turn_or_rebuilds_a_healthy_index(folder):
    dice = random.Random(11)
    pages = [page.read_text(encoding="utf-8") for page in sorted(REPOSITORY.glob("docs/*.md"))]
    places = [f"{HOME}memory", "wiki", "shared", "agents/research/memory"]
    for number, page in enumerate(pages):
        by_hand(folder, f"{places[number % len(places)]}/page-{number}.md", page)
    folder.configure("support", mounts={"kb": {"agent": "research"}})
    memory = folder.agent("support")
    sentences = [one for page in pages for one in re.findall(r"[A-Z][^.\n]{15,}\.", page)]
    words = sorted({word for page in pages for word in re.findall(r"[a-z]{4,}", page)})
    memory.conversation("old").extend({"text": one} for one in dice.sample(sentences, 200))
    memory.recall.search("memory")
    indexes = index_files(folder)
    for path in indexes:
        mark(path)

    recalled = 0
    for _ in range(3000 if IS_LONG else 120):
        start = dice.choice(words)[: dice.randint(5, 9)]
        message = dice.choice([dice.choice(sentences), f"Can I have some {start}?"])
        context = memory.turn(message, conversation=f"c{dice.randrange(5)}").context
        assert [one for one in context.omitted if one.reason == "failed"] == [], message
        recalled += bool(context.recalled)
    assert len(indexes) >= 4 and all(map(is_marked, indexes))
    assert recalled > 30


@pytest.mark.parametrize("bug", [AttributeError, KeyError, TypeError, sqlite3.OperationalError])
def test_a_bug_in_recall_costs_neither_the_briefing_nor_the_index(folder, monkeypatch, caplog, bug):
    def broken(*_):
        raise bug("a slip")

    memory = folder.agent("support")
    memory.remember("Prefers email")
    memory.remember("The kiln runs hot: 1,200 °C. " + "Keep the door shut. " * 30, topic="kiln")
    memory.conversation("a").add("Is the 窯 on?", speaker="Ann Lee")
    memory.recall.search("kiln")
    (index,) = index_files(folder)
    mark(index)
    monkeypatch.setattr(recall, "Ranking", broken)

    turn = memory.turn("How hot is the kiln?")
    assert "Prefers email" in turn.context.text and "Recall failed" in turn.context.text
    assert [(one.path, one.reason) for one in turn.context.omitted] == [("recall", "failed")]
    assert "a slip" in turn.context.omitted[0].detail and "Traceback" in caplog.text
    result = turn.tools.call("recall", {"query": "kiln"})
    assert result.is_error and "search failed" in result.text
    with pytest.raises(bug, match="a slip"):
        memory.recall.search("kiln")
    assert is_marked(index)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE units SET said = 7",
        "UPDATE units SET length = 'long'",
        "UPDATE counts SET count = count + 1",
        "DELETE FROM units",
        "UPDATE files SET id = id + 5",
        "INSERT INTO search(search) VALUES ('delete-all')",
        "DROP TABLE counts",
    ],
)
def test_real_damage_is_mended_unseen(folder, damage):
    folder.agent("support").remember("The kiln runs hot", topic="kiln")
    folder.agent("support").recall.search("kiln")
    (index,) = index_files(folder)
    with closing(sqlite3.connect(index)) as db, db:
        db.execute(damage)
    with Workspace(folder.path) as ws:
        context = ws.agent("support").context("How hot is the kiln?")
    assert (texts(context.recalled), context.omitted) == (["The kiln runs hot"], ())


def test_a_note_is_recalled_though_its_key_starts_like_one_given_before(memory):
    first = "The kiln runs hot"
    others = (f"The glaze needs {count} coats" for count in itertools.count())
    second = next(text for text in others if key_of(text)[:4] == key_of(first)[:4])
    memory.remember(first, topic="kiln")
    memory.remember(second, topic="glaze")
    one = memory.turn("How hot is the kiln?", conversation="a").context
    two = memory.turn("How many coats of glaze?", conversation="a", since=one.cursor).context
    assert (texts(one.recalled), texts(two.recalled)) == ([first], [second])
