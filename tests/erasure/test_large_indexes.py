"""A large index outlives a purge as far as the files bear it out, and keeps no purged word."""

import shutil
import sqlite3
from contextlib import closing
from itertools import count

import pytest

from erasure.dying import survives
from mindfile import Workspace
from mindfile._recall import indexes, units
from support import HOME, by_hand, texts

QUERIES = ("word7x3", "what did Ann say of the glaze", "purged")


def furnish(ws):
    for topic in range(12):
        notes = (f"- word{topic}x{n} kiln {topic * n} glaze{n}a {n}b{topic}\n" for n in range(90))
        by_hand(ws, f"{HOME}memory/t{topic}.md", "".join(notes))
    memory = ws.agent("support")
    memory.remember("Has a quokka at home", topic="t0")
    memory.conversation("c").add("The glaze is blue", speaker="Ann")
    assert memory.recall.search("quokka")
    return memory


@pytest.fixture
def analysed(monkeypatch):
    """The texts that are indexed from now on."""
    seen, analyse = [], units.analyse
    monkeypatch.setattr(
        units, "analyse", lambda text, **how: seen.append(text) or analyse(text, **how)
    )
    return seen


def found(memory):
    return [{(hit.text, hit.at) for hit in memory.recall.search(q, limit=3)} for q in QUERIES]


def test_only_the_changed_file_is_indexed_again(folder, holders, analysed):
    memory = furnish(folder)
    memory.conversation("c").add("Added since")
    analysed.clear()
    folder.purge("quokka")
    assert holders(folder, "quokka") == []
    after = found(memory)
    assert len(analysed) == 2 and not any("word" in text for text in analysed)

    analysed.clear()
    folder.purge("never said")
    assert found(memory) == after and analysed == []
    shutil.rmtree(folder.backend.cache_dir)
    assert found(memory) == after and analysed


@pytest.mark.parametrize("searched", [True, False])
@pytest.mark.parametrize("edit", [None, "- Has a cat\n", "- Has a pigeon\n"])
def test_words_that_left_the_files_by_hand_leave_the_index(ws, holders, edit, searched):
    memory = furnish(ws)
    by_hand(ws, HOME + "memory/pets.md", "- Has a wombat\n")
    assert memory.recall.search("wombat")
    by_hand(ws, HOME + "memory/pets.md", edit)
    if searched:
        assert not memory.recall.search("wombat")
    memory.purge("wombat")
    assert holders(ws, "wombat") == [] and memory.recall.search("quokka")


def test_nothing_stays_of_a_file_a_conversation_or_a_person(ws, holders):
    memory = furnish(ws)
    room = ws.agent("support", channel="sales")
    room.files.write(
        "memory/all.md", "".join(ws.files.read(f"{HOME}memory/t{n}.md").text for n in range(1, 12))
    )
    room.conversation("r").add("My bilby is ill", speaker="wombat")
    assert room.recall.search("bilby")
    memory.purge(path="memory/t0.md")
    memory.purge(conversation="c")
    ws.erase(person="wombat")
    for word in ("quokka", "blue", "bilby", "wombat"):
        assert holders(ws, word) == []
    assert memory.recall.search("word7x3") and room.recall.search("word7x3")


def test_only_changed_notes_are_embedded_again(tmp_path):
    pytest.importorskip("numpy")
    seen = []

    def embedder(texts):
        seen.extend(texts)
        return [[len(text), text.count("a"), 1] for text in texts]

    def stored_vectors():
        (path,) = tmp_path.rglob("all-vectors.*")
        with closing(sqlite3.connect(path)) as db:
            return db.execute("SELECT count(*) FROM vectors").fetchone()[0]

    with Workspace(tmp_path, embedder=embedder) as ws:
        memory = furnish(ws)
        while memory.recall.search("kiln").notices:  # Each search embeds a few hundred.
            pass
        before = stored_vectors()
        ws.purge("quokka")
        assert stored_vectors() == before - 1
        seen.clear()
        memory.recall.search("kiln")
    assert seen == ["kiln", "t0: - Has a (purged) at home\n"]


@pytest.mark.parametrize(
    "damage", ["DELETE FROM units WHERE id % 7 = 0", "UPDATE files SET size = 'x'", None]
)
def test_a_damaged_index_is_destroyed(folder, holders, damage):
    memory = furnish(folder)
    (path,) = folder.path.rglob("*.db")
    if damage:
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(damage)
    else:
        path.write_bytes(b"junk" * 100 + path.read_bytes()[400:])
    folder.purge("quokka")
    assert list(folder.path.rglob("*.db")) == holders(folder, "quokka") == []
    assert memory.recall.search("word7x7")[0].text.startswith("word7x7")


def test_a_word_that_a_damaged_row_has_lost_still_leaves_the_index(folder, holders):
    memory = furnish(folder)
    (path,) = folder.path.rglob("*.db")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE units SET said = 'home' WHERE said LIKE '%quokka%'")
    folder.purge("quokka")
    assert holders(folder, "quokka") == []
    assert texts(memory.recall.search("home")) == ["Has a (purged) at home"]


def test_an_index_that_is_open_elsewhere_and_cannot_be_deleted(folder, holders, monkeypatch):
    def refuse(path, **_):
        raise PermissionError(path)

    furnish(folder)
    with Workspace(folder.path) as other:
        recall = other.agent("support").recall
        for word in ("quokka", "never said"):
            assert recall.search("kiln")
            with monkeypatch.context() as patch:
                patch.setattr("pathlib.Path.unlink", refuse)  # as Windows does
                folder.purge(word)
            assert holders(folder, "quokka") == []
            assert texts(recall.search("home")) == ["Has a (purged) at home"]


def test_what_another_purge_takes_meanwhile_is_not_put_back(folder, holders, monkeypatch):
    memory, mend = furnish(folder), indexes.Indexes.mend

    def overtaken(self, paths, is_thorough, reading):
        if indexes.Indexes.mend is overtaken:
            monkeypatch.undo()
            with Workspace(folder.path) as other:
                assert other.purge("is blue").found
        return mend(self, paths, is_thorough, reading)

    monkeypatch.setattr(indexes.Indexes, "mend", overtaken)
    folder.purge("quokka")
    assert holders(folder, "blue") == [] and memory.recall.search("word7x3")


@pytest.mark.slow
def test_after_a_crash_a_second_run_ends_it(tmp_path, holders):
    for survived in count():
        with Workspace(tmp_path / str(survived)) as ws:
            memory = furnish(ws)
            steps = "mindfile._recall.index:Index", "__init__", "_flush", "close"
            has_ended = survives(ws.path, "ws.purge('quokka')", survived, *steps)
            ws.purge("quokka")
            assert holders(ws, "quokka") == []
            assert texts(memory.recall.search("home")) == ["Has a (purged) at home"]
        if has_ended:
            break
    assert survived > 2
