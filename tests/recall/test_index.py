"""The index is only a hint: it follows the files, and may fail in any way."""

import json
import os
import random
import re
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from functools import partial
from types import SimpleNamespace

import pytest
from hypothesis import given, strategies as st

from mindfile import Workspace
from mindfile._format.layout import home_of
from mindfile._recall import units
from mindfile._recall.indexes import forget_spaces
from mindfile._recall.recall import Search
from mindfile.storage import MemoryBackend
from support import HOME, by_hand, stored, texts

SEARCHER = """
import sys
from mindfile import Workspace
recall = Workspace(sys.argv[1]).agent("support").recall
for line in sys.stdin:
    print(len(recall.search(line)), flush=True)
"""


class Host:
    """One of several machines that share a backend, each with a cache folder of its own."""

    def __init__(self, backend, cache_dir):
        self.view, self.lock, self.jot = backend.view, backend.lock, backend.jot
        self.scrub, self.cache_dir = backend.scrub, cache_dir


def transcript(*messages):
    return "".join(json.dumps({"text": text}) + "\n" for text in messages)


def cached_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def no_time_passes(monkeypatch):
    """So that the look at every transcript, which is due now and then, never is."""
    monkeypatch.setattr(time, "monotonic", lambda: 1.0)


@pytest.fixture(params=["few and short", "many and long"])
def bulk(request, ws, no_time_passes):
    """With many transcripts a call does not look at them all, nor at all of a long one."""
    others, words = (50, 40_000) if request.param == "many and long" else (0, 1)
    for number in range(others):
        by_hand(ws, f"{HOME}conversations/other-{number}.jsonl", transcript("hello"))
    return SimpleNamespace(others=others, filler="padding " * words)


def test_a_transcript_changed_by_hand_is_never_quoted_stale(ws, memory, bulk):
    path = HOME + "conversations/a.jsonl"
    memory.conversation("a").add("the door is red")
    memory.conversation("a").add(bulk.filler)
    memory.conversation("b").add("the roof is flat")
    assert texts(memory.recall.search("door")) == ["the door is red"]
    by_hand(ws, path, stored(ws, path).replace(b"red", b"tan"))
    assert texts(memory.recall.search("door")) == ["the door is tan"]
    by_hand(ws, HOME + "conversations/c.jsonl", transcript("a dropped door"))
    by_hand(ws, path, None)
    hits = memory.recall.search("door")
    assert (texts(hits), hits.covered) == (["a dropped door"], 2 + bulk.others)


def test_messages_arrive_and_are_rewound(memory, open_ws, bulk):
    other = open_ws().agent("support").conversation("a")
    other.add(bulk.filler)
    for count in range(1, 4):
        other.add(f"kiln {count}", id=str(count))
        assert len(memory.recall.search("kiln")) == count
    other.rewind("1")
    other.add("glaze 2")
    assert texts(memory.recall.search("glaze")) == ["glaze 2"]
    assert texts(memory.recall.search("kiln")) == ["kiln 1"]


def test_a_search_reads_only_what_changed_and_what_it_shows(monkeypatch, no_time_passes):
    ws = Workspace.in_memory()
    memory = ws.agent("support")
    for number in range(100):
        memory.conversation(f"c{number}").add(f"message {number}")
    memory.recall.search("message")
    memory.conversation("c7").add("a zeppelin")
    touched = []

    def watched(real):
        return lambda view, path, *more: touched.append(path) or real(view, path, *more)

    with ws.backend.view() as view:
        for name in ("read", "stat", "list"):
            monkeypatch.setattr(type(view), name, watched(getattr(type(view), name)))
    assert texts(memory.recall.search("zeppelin")) == ["a zeppelin"]
    assert {path for path in touched if "conversations" in path} == {
        HOME + "conversations/c7.jsonl"
    }


WORDS = st.lists(st.sampled_from(["kiln", "glaze", "clay", "wheel?"]), min_size=1, max_size=3)
STEPS = st.tuples(
    st.sampled_from(["note", "drop", "say", "edit", "rewind"]), st.sampled_from("ab"), WORDS
)


@pytest.mark.slow
@given(st.lists(STEPS, max_size=6))
def test_an_index_kept_up_to_date_ranks_like_a_new_one(tmp_path_factory, steps):
    """Two processes share the index, and each takes in what the other wrote to it."""
    ws = Workspace(tmp_path_factory.mktemp("index"))
    memory, other = ws.agent("support"), Workspace(ws.path).agent("support")

    def ranked(memory):
        hits = memory.recall.search("kiln glaze wheel", limit=99)
        return sorted((hit.path, hit.text) for hit in hits), sorted(round(h.score, 6) for h in hits)

    for action, name, words in steps:
        if action == "say":
            memory.conversation(name).add(" ".join(words))
        elif action == "rewind":
            memory.conversation(name).rewind(None)
        elif action == "edit":
            by_hand(ws, f"{HOME}conversations/{name}.jsonl", transcript(*words).rstrip())
        else:
            by_hand(ws, f"{HOME}memory/{name}.md", "\n\n".join(words) if action == "note" else None)
        with Workspace(ws.path, settings={"index": "memory"}, read_only=True) as new:
            expected = ranked(new.agent("support"))
        assert ranked(memory) == ranked(other) == expected
        memory, other = (other, memory) if len(words) % 2 else (memory, other)


def test_a_long_topic_is_found_by_the_day_of_its_last_change(ws, memory, clock):
    memory.files.write("memory/long.md", "".join(f"- Fired kiln {n}\n" for n in range(100)))
    for step in ({"hours": 1}, {"days": 20}, {"hours": 1}):
        clock.advance(**step)
        memory.remember(f"Glazed pot {clock():%d %H}", topic="long")
        with Workspace(ws.backend, clock=clock, settings={"index": "memory"}) as new:
            kept, fresh = (
                [hit.score for hit in one.agent("support").recall.search("kiln 7 today")]
                for one in (ws, new)
            )
        assert kept == pytest.approx(fresh) and kept


def test_flipped_bytes_give_no_wrong_text_and_no_error(folder):
    said = [f"kiln {number} runs hot" for number in range(40)]
    by_hand(folder, HOME + "conversations/a.jsonl", transcript(*said[:20]))
    by_hand(folder, HOME + "memory/a.md", "\n\n".join(said[20:]))
    folder.agent("support").recall.search("kiln")
    folder.close()
    (index,) = folder.path.rglob("*.db")
    good, dice = index.read_bytes(), random.Random(1)
    used = [at for at, byte in enumerate(good) if byte]
    for _ in range(40):
        data = bytearray(good)
        for at in dice.sample(used, 3):
            data[at] = dice.randrange(256)
        index.write_bytes(data)
        with Workspace(folder.path) as ws:
            found = texts(ws.agent("support").recall.search("hot kiln", limit=50))
        assert found and set(found) <= set(said)


@pytest.mark.parametrize("options", [{"read_only": True}, {"settings": {"index": "memory"}}])
@pytest.mark.parametrize("has_index", [False, True])
def test_an_index_in_memory_writes_nothing(folder, options, has_index):
    folder.agent("support").remember("kiln one")
    if has_index:
        folder.agent("support").recall.search("kiln")
    folder.agent("support").remember("kiln two")

    def state():
        return {path: path.is_file() and path.read_bytes() for path in folder.path.rglob("*")}

    before = state()
    with Workspace(folder.path, **options) as ws:
        assert len(ws.agent("support").recall.search("kiln")) == 2
    assert state() == before


@pytest.mark.slow  # the search first waits for the lock
def test_a_locked_index_reaches_no_caller(folder):
    memory = folder.agent("support")
    memory.remember("kiln one")
    memory.recall.search("kiln")
    memory.remember("kiln two")
    with closing(sqlite3.connect(next(folder.path.rglob("*.db")))) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert len(memory.recall.search("kiln")) == 2


@pytest.mark.parametrize("is_same_object", [True, False])
def test_a_call_with_an_older_view_hides_nothing_from_a_newer_one(
    tmp_path, monkeypatch, is_same_object
):
    host = Host(MemoryBackend(), tmp_path)
    ws = Workspace(host)
    other = (ws if is_same_object else Workspace(host)).agent("support")
    memory = ws.agent("support")
    memory.conversation("a").add("glaze")
    with host.view() as older:
        memory.remember("kiln one")
        memory.conversation("a").add("kiln two")
    view, rank = host.view, Search._rank

    def search_meanwhile(*arguments):
        monkeypatch.setattr(Search, "_rank", rank)
        host.view = lambda: nullcontext(older)
        assert not other.recall.search("kiln")
        host.view = view
        return rank(*arguments)

    monkeypatch.setattr(Search, "_rank", search_meanwhile)
    assert len(memory.recall.search("kiln")) == 2


def test_a_search_ends_while_another_process_keeps_writing_to_the_index(tmp_path):
    backend = MemoryBackend()
    host = Host(backend, tmp_path)
    memory = Workspace(host).agent("support")
    memory.remember("kiln one")
    memory.conversation("a").add("kiln two")
    memory.recall.search("kiln")
    writes = []

    class BusyView:
        """Whenever the search looks at the files, the other process gets a write in if it can."""

        def __init__(self, view):
            self._view = view

        def __getattr__(self, name):
            for path in tmp_path.rglob("*.db"):
                other = sqlite3.connect(path, timeout=0)
                with closing(other), suppress(sqlite3.OperationalError):
                    other.executescript("CREATE TABLE other (x); DROP TABLE other")
                    writes.append(path)
            return getattr(self._view, name)

    with backend.view() as view:
        host.view = lambda: nullcontext(BusyView(view))
        assert len(memory.recall.search("kiln")) == 2 and writes


def test_a_damaged_line_is_reported_and_the_rest_searched(ws, memory):
    by_hand(ws, HOME + "conversations/a.jsonl", transcript("kiln one") + "{oops\n\n")
    memory.conversation("a").add("kiln two")
    hits = memory.recall.search("kiln")
    assert len(hits) == 2 and "1 of its lines" in hits.skipped["conversations/a.jsonl"]


def test_writers_and_searchers_at_once_each_find_their_own(open_ws):
    shared = open_ws()

    def work(number):
        memory = (shared if number % 2 else open_ws()).agent("support")
        for turn in range(8):
            word = f"w{number}x{turn}"
            memory.conversation(f"c{turn % 2}").add(word)
            memory.remember(word, topic=f"t{number}")
            assert texts(memory.recall.search(word)) == [word, word]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts open files in /proc")
def test_open_files_are_bounded(folder):
    before = len(os.listdir("/proc/self/fd"))
    for number in range(70):
        by_hand(folder, f"agents/a{number}/MEMORY.md", "- kiln\n")
        assert folder.agent(f"a{number}").recall.search("kiln")
    assert len(os.listdir("/proc/self/fd")) <= before + 50
    assert len(folder.recall.search("kiln", limit=99)) == 70
    # The indexes of one search all stay open, or each search would reopen them all.
    assert before + 60 < len(os.listdir("/proc/self/fd")) <= before + 71  # one is for notices


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_searches_too(folder):
    memory = folder.agent("support")
    memory.remember("kiln one")
    memory.recall.search("kiln")
    if not (child := os.fork()):
        try:
            memory.remember("kiln two")
            os._exit(len(memory.recall.search("kiln")))
        finally:
            os._exit(9)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
    assert len(memory.recall.search("kiln")) == 2


def test_a_long_rebuild_reports_progress(open_ws):
    calls = []
    ws = open_ws(progress=lambda *call: calls.append(call))
    filler = "padding " * 70_000
    for number in range(2):
        by_hand(ws, f"{HOME}memory/t{number}.md", f"- a note about the kiln\n- {filler}\n")
        by_hand(ws, f"{HOME}conversations/c{number}.jsonl", transcript("of the kiln", filler))
    assert len(ws.agent("support").recall.search("kiln")) == 4
    assert calls == [("index", done, 4) for done in range(1, 5)]
    assert ws.agent("support").context("the kiln").recalled and len(calls) == 4


def test_forgetting_leaves_no_byte_while_another_process_has_the_index_open(folder):
    by_hand(folder, HOME + "memory/quokka.md", "- zebrafish\n")
    by_hand(folder, HOME + "memory/kept.md", "- kiln\n")
    command = [sys.executable, "-c", SEARCHER, folder.path]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True, bufsize=1) as other:

        def found(word):
            print(word, file=other.stdin)
            return int(other.stdout.readline())

        assert found("zebrafish") == 1 and b"zebrafish" in cached_bytes(folder.backend.cache_dir)
        by_hand(folder, HOME + "memory/quokka.md", None)
        forget_spaces(folder._store, [home_of("support")])
        assert b"zebrafish" not in cached_bytes(folder.backend.cache_dir)
        assert (found("zebrafish"), found("kiln")) == (0, 1)
    left = cached_bytes(folder.backend.cache_dir)
    assert b"kiln" in left and b"zebrafish" not in left and b"quokka" not in left


def test_another_host_forgets_on_its_next_call_about_anyone(tmp_path):
    backend = MemoryBackend()
    one, other = (Workspace(Host(backend, tmp_path / name)) for name in ("one", "other"))
    for agent in ("support", "sales", "legal"):
        by_hand(one, f"agents/{agent}/MEMORY.md", f"- kiln of {agent}x\n")
    other.recall.search("kiln")
    for agent in ("support", "legal"):
        assert f"{agent}x".encode() in cached_bytes(tmp_path / "other")
        by_hand(one, f"agents/{agent}/MEMORY.md", None)
        forget_spaces(one._store, [home_of(agent)])
        other.agent("nobody").recall.search("kiln")
        left = cached_bytes(tmp_path / "other")
        assert b"salesx" in left and f"{agent}x".encode() not in left
        other = Workspace(other.backend)  # as after a restart


def test_a_search_that_a_purge_overtakes_stores_none_of_the_text(tmp_path, monkeypatch):
    ws = Workspace(Host(MemoryBackend(), tmp_path))
    by_hand(ws, HOME + "MEMORY.md", "- zebrafish\n- kiln\n")
    has_files = "mindfile._recall.indexes.Indexes.has_files"

    def purge_meanwhile(*_):
        monkeypatch.undo()
        by_hand(ws, HOME + "MEMORY.md", "- kiln\n")
        forget_spaces(ws._store, [home_of("support")])
        return True

    monkeypatch.setattr(has_files, purge_meanwhile)
    assert texts(ws.agent("support").recall.search("kiln")) == ["kiln"]
    assert b"zebrafish" not in cached_bytes(tmp_path)


@pytest.mark.parametrize("remove", ["retention", "purge", "erasure"])
def test_S14_another_host_mends_a_large_index_and_keeps_no_byte(
    tmp_path, clock, monkeypatch, remove
):
    backend, settings = MemoryBackend(), {"message_days": 30, "backup": False}
    one, other = (
        Workspace(Host(backend, tmp_path / name), clock=clock, settings=settings)
        for name in ("one", "other")
    )
    memory = one.agent("support", person="ann")
    memory.conversation("quokka").add("My zebrafish is ill")
    clock.advance(days=31)
    for number in range(20):
        said = ({"text": f"kiln {number} glaze{n}x{number}"} for n in range(100))
        memory.conversation(f"c{number}").extend(said)
    assert other.agent("support", person="ann").recall.search("zebrafish")
    if remove == "retention":
        assert one.maintain().trimmed
    elif remove == "purge":
        memory.purge(conversation="quokka")
    else:
        one.erase(person="ann")
    indexed, analyse = [], units.analyse
    monkeypatch.setattr(units, "analyse", lambda text: indexed.append(text) or analyse(text))

    other.agent("nobody").recall.search("kiln")

    left = cached_bytes(tmp_path / "other")
    assert b"zebrafish" not in left and b"quokka" not in left
    assert (b"glaze7x7" in left) == (remove != "erasure")
    if remove != "erasure":
        assert other.agent("support", person="ann").recall.search("glaze7x7") and indexed == []


TENANTS = """
import os, resource, sys
from mindfile import Workspace
resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
tenants = [Workspace(f"{sys.argv[1]}/{number}") for number in range(8)]
for ws in tenants:
    for person in range(30):
        memory = ws.agent("support", person=f"p{person}")
        memory.remember("The kiln is hot", topic="kiln")
        assert memory.context("Is the kiln hot?").recalled
assert tenants[0].agent("support", person="p0").recall.search("kiln")
print(sum(os.path.realpath(one.path).endswith(".db") for one in os.scandir("/proc/self/fd")))
"""


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts open files in /proc")
def test_S13_all_workspaces_of_a_process_share_one_budget_of_open_files(tmp_path):
    done = subprocess.run([sys.executable, "-c", TENANTS, tmp_path], capture_output=True, text=True)
    assert not done.stderr and int(done.stdout) == 50


def test_S18_no_statement_has_a_numbered_placeholder(memory, monkeypatch):
    """Python 3.12.1 takes `?2` for a named placeholder, and warns if it is given a sequence."""
    statements = []

    class Watched(sqlite3.Connection):
        def execute(self, sql, *values):
            return statements.append(sql) or super().execute(sql, *values)

        def executemany(self, sql, values):
            return statements.append(sql) or super().executemany(sql, values)

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Watched))
    memory.files.write("memory/long.md", "".join(f"- Fired kiln {n}\n" for n in range(100)))
    for note in ("Glazed a pot", "Sold a pot"):
        memory.remember(note, topic="long")
        assert memory.recall.search("pot yesterday")
    assert statements and not [sql for sql in statements if re.search(r"\?\d", sql)]
