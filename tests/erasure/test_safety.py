"""Any history, concurrent writers and crashes."""

import random
import re
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from erasure.dying import survives
from mindfile import ConflictError, InvalidInputError, NotFoundError, Workspace
from support import HOME, by_hand, contents, texts

SECRET = "héron-street flat"
FORMS = [
    SECRET,
    SECRET.upper(),
    unicodedata.normalize("NFD", SECRET),
    "Héron-street\nflat",
    "héron street  flat",
]


def _live(ws, rng, steps):
    """A random life of a workspace. Each `k<number>` is a word that must survive."""
    handles = [ws.agent("support"), ws.agent("support", person="a"), ws.agent("x", channel="c")]
    changes, numbers = [], count()

    def words():
        return f"k{next(numbers)}" + (f" {rng.choice(FORMS)} end" if rng.random() < 0.5 else "")

    def topic():
        return rng.choice([None, "plain", rng.choice(FORMS).replace("\n", " ")])

    def said(memory):
        with memory.turn(words(), conversation=topic(), outside=rng.random() < 0.3) as turn:
            turn.memory.remember(words(), topic=topic())
            turn.reply(words())

    def typed(_):
        codec = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        text = unicodedata.normalize("NFC", f"- {words()}\n- {words()}\n")
        by_hand(ws, HOME + "typed.md", text.replace("\n", rng.choice(["\n", "\r\n"])).encode(codec))

    def rewind(memory):
        chat = memory.conversation(topic())
        return chat.rewind(rng.choice([None, *(message.id for message in chat.messages())]))

    actions = [
        lambda m: m.remember(words(), topic=topic()),
        lambda m: m.remember(rng.choice(FORMS)),
        lambda m: m.remember(words(), section=words().replace("\n", " ")),
        lambda m: m.log(words()),
        lambda m: m.forget(rng.choice(m.notes())),
        lambda m: m.files.append("f.txt", words() + "\n", reason=words().replace("\n", " ")),
        lambda m: m.files.delete(rng.choice(m.files.list()).path),
        lambda m: ws.files.move(HOME + "MEMORY.md", f"wiki/{len(changes)} {SECRET}.md"),
        lambda m: ws.journal.undo(rng.choice(changes).id),
        lambda m: m.recall.search("street"),
        said,
        typed,
        rewind,
    ]
    for _ in range(steps):
        with suppress(IndexError, ConflictError, NotFoundError, InvalidInputError):
            result = rng.choice(actions)(rng.choice(handles))
            changes += [result] if getattr(result, "changed", False) else []


def _kept_words(ws):
    files = (data for path, data in contents(ws).items() if not path.startswith("."))
    return sorted(w for data in files for w in re.findall(rb"k\d+", data.replace(b"\0", b"")))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_no_byte_and_no_name_holds_it_after_any_history(ws, holders, check_journal, seed):
    _live(ws, random.Random(seed), 40)
    kept = _kept_words(ws)
    assert holders(ws, SECRET)

    ws.purge(SECRET)

    assert holders(ws, "street") == holders(ws, "héron") == []
    assert _kept_words(ws) == kept
    entries = [entry for entry in ws.journal.entries() if entry.files]
    check_journal(ws)
    for entry in entries:  # newest first, all the way back
        if not any("/conversations/" in path for path in entry.paths):
            ws.journal.undo(entry.id)
    assert [f.path for f in ws.files.list() if "conversations" not in f.path] == ["mindfile.toml"]
    assert holders(ws, "street") == []


def test_beside_writers_nothing_else_is_lost(ws, open_ws, holders, check_journal):
    def write(number):
        memory = open_ws().agent("support", person=f"p{number % 2}")
        for at in range(15):
            memory.remember(f"note {number} {at}")
            memory.conversation("c").add(f"message {number} {at}")

    for person in ("p0", "p1"):
        for number in range(4):
            ws.agent("support", person=person).remember(f"quokka{number}", topic=f"quokka{number}")
            ws.agent("support", person=person).remember(f"quokka{number}")
            ws.agent("support", person=person).conversation("c").add(f"quokka{number}")
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, number) for number in range(3)]
        for number in range(4):
            ws.purge(f"quokka{number}")
        for writer in writers:
            writer.result()
    handles = [ws.agent("support", person=person) for person in ("p0", "p1")]
    assert sum(len(memory.notes()) for memory in handles) == 45
    assert sum(len(memory.conversation("c").messages()) for memory in handles) == 45 + 8
    assert holders(ws, "quokka") == []
    check_journal(ws)


def test_beside_a_reader_that_keeps_adding_to_the_audit_log(ws, open_ws, memory, holders):
    memory.remember("Likes tea", topic="quokka")
    memory.remember("Has a cat")
    done = []

    def read():
        reader = open_ws().agent("support")
        while not done:
            reader.files.read("MEMORY.md")

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read)
        try:
            result = ws.purge("quokka")
        finally:
            done.append(True)
        reader.result()
    assert holders(ws, "quokka") == [one.path for one in result.remaining if one.kind == "audit"]
    ws.purge("quokka")
    assert holders(ws, "quokka") == []


# Only a folder shows a writer the lines that were added after it took its locks.
@pytest.mark.parametrize("open_backend", ["folder"], indirect=True)
@pytest.mark.parametrize("what", [{"text": "quokka"}, {"path": "agents/support/memory/quokka.md"}])
def test_reads_made_while_it_searches_are_struck_from_the_audit_log(
    open_ws, clock, memory, holders, what
):
    memory.remember("Likes tea", topic="quokka")
    reads = []

    def clock_that_reads():  # it is asked once in every attempt, after the log has been read
        reads.append(memory.files.exists("memory/quokka.md") and memory.notes(topic="quokka"))
        return clock()

    ws = open_ws(clock=clock_that_reads)
    result = ws.purge(**what)
    assert "audit" not in [one.kind for one in result.remaining]
    assert holders(ws, "quokka") == []
    assert len(ws.audit(action="read")) == sum(map(bool, reads)) > 0


@pytest.mark.slow
@pytest.mark.parametrize("call", ["ws.purge('quokka')", "ws.erase(person='wombat')"])
def test_a_crash_leaves_all_or_nothing_and_a_second_run_ends_it(
    tmp_path, holders, check_journal, call
):
    outcomes = set()
    for survived in count(0, 3):
        with Workspace(tmp_path / str(survived)) as ws:
            handles = [ws.agent(agent, person="wombat") for agent in ("a", "b")]
            for memory in handles:
                memory.remember("Has a quokka")
                memory.recall.search("quokka")
        has_ended = survives(ws.path, call, survived, "os", "replace", "unlink", "remove")
        with Workspace(ws.path, read_only=True) as ws:
            seen = {tuple(texts(ws.agent(agent, person="wombat").notes())) for agent in "ab"}
            assert len(seen) == 1
            outcomes |= {(has_ended, seen.pop() == ("Has a quokka",))}
        with Workspace(ws.path) as ws:
            eval(call)
            assert holders(ws, "quokka") == []
            assert "erase" not in call or holders(ws, "wombat") == []
            check_journal(ws)
        if has_ended:
            break
    assert {(False, True), (True, False)} <= outcomes
