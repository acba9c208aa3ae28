"""The requests that a fact would matter to find its note, are never shown, and go with it."""

import hashlib

import pytest

from mindfile import Workspace
from mindfile.testing import ScriptedModel
from support import HOME, by_hand, stored, texts

NOTE, REQUEST = "Allergic to peanuts", "Could you suggest a good snack for the train?"
SOURCES = ".mindfile/spaces/agents/support/sources"


def save(memory, uses="snacks, wombat, restaurant", **options):
    turn = memory.turn(conversation="a", **options)
    result = turn.tools.call("memory_write", {"text": NOTE, "topic": "health", "useful_for": uses})
    assert not result.is_error
    return turn


def hash_of(term):
    return hashlib.sha256(term.encode()).hexdigest()[:8].encode()


def recalled(memory):
    return texts(memory.context(REQUEST, conversation="b").recalled)


@pytest.mark.parametrize("uses", ["snack, wombat", ["Snacks", "wombat"]])
def test_a_request_finds_the_note_and_the_words_are_not_shown(ws, memory, uses):
    turn = save(memory, uses)
    assert recalled(memory) == [NOTE] == texts(memory.recall.search("snack"))
    shown = memory.context(REQUEST).text + turn.tools.call("recall", {"query": "snack"}).text
    assert (
        "wombat" not in shown
        and stored(ws, HOME + "memory/health.md") == b"- " + NOTE.encode() + b"\n"
    )
    assert stored(ws, SOURCES) == b"useful 1a5e08b32b4aacb9 d7b8988f,ff488ab8\n"


@pytest.mark.parametrize("uses", ["snack recipe", ["snack", 5, None]])
def test_learning_stores_them(open_ws, uses):
    model = ScriptedModel()
    memory = open_ws(model=model).agent("support")
    memory.turn("I am allergic to peanuts", conversation="a").reply("Noted.")
    fact = {"text": NOTE, "quote": "allergic to peanuts", "topic": "health", "useful_for": uses}
    model.reply([fact])
    memory.learn("a")
    assert "useful_for" in model.prompts[0] and recalled(memory) == [NOTE]


def test_a_labelled_turn_cannot_set_them(ws, memory):
    memory.remember(NOTE, topic="other")
    save(memory, outside=True)
    with Workspace(ws.backend, settings={"index": "memory"}) as fresh:
        assert not fresh.agent("support").recall.search("snack")


def test_they_follow_a_move_an_edit_and_an_undo(ws, memory):
    save(memory)
    memory.files.move("memory/health.md", "memory/food.md")
    assert recalled(memory) == [NOTE]
    by_hand(ws, HOME + "memory/food.md", f"- {NOTE}, badly\n")
    memory.journal.entries()
    assert recalled(memory) == [f"{NOTE}, badly"]
    change = memory.forget(f"{NOTE}, badly")
    assert recalled(memory) == []
    memory.journal.undo(change.id)
    assert recalled(memory) == [f"{NOTE}, badly"]
    by_hand(ws, HOME + "memory/food.md", "- Owns a kiln\n")
    memory.journal.entries()
    assert recalled(memory) == []


def test_a_backup_has_them(ws, memory, tmp_path):
    save(memory)
    ws.backup(tmp_path / "all.zip")
    with Workspace.restore(tmp_path / "all.zip", tmp_path / "restored") as restored:
        assert recalled(restored.agent("support")) == [NOTE]


@pytest.mark.parametrize("others", [0, 2000])
@pytest.mark.parametrize("purged", ["peanuts", NOTE, "wombat"])
def test_a_purge_of_the_note_or_of_such_a_word_leaves_no_hash(folder, purged, others):
    memory = folder.agent("support")
    memory.conversation("c").extend({"text": f"kiln{n} glaze{n}"} for n in range(others))
    save(memory)

    def has_hash():
        files = (path for path in folder.path.rglob("*") if path.is_file())
        return any(hash_of("wombat") in path.read_bytes() for path in files)

    assert memory.recall.search("wombat") and has_hash()
    assert memory.purge(purged).found
    assert not has_hash() and not memory.recall.search("wombat")
    assert recalled(memory) == ([NOTE] if purged == "wombat" else [])
