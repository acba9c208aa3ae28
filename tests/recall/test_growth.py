"""What is kept from call to call, so that a large store stays quick, agrees with a fresh look."""

import random

import pytest

from mindfile import Workspace
from support import HOME, by_hand, stored

WORDS = ["kiln", "glaze", "clay", "wheel", "slip", "bisque"]
LINES = ["- {}\n", "  {}\n", "\n## {}\n", "\n{}:\n", "===\n", "```\n{}\n", "---\n", " {}"]


def found(ws):
    hits = ws.agent("support").recall.search("kiln glaze porcelain", limit=500)
    return sorted((hit.line, hit.text, hit.at, round(hit.score, 6)) for hit in hits)


@pytest.mark.parametrize("seed", range(2))
def test_a_long_file_that_is_edited_ranks_as_if_it_were_indexed_anew(seed, clock):
    chance, ws = random.Random(seed), Workspace.in_memory(clock=clock)
    lines = [f"- {chance.choice(WORDS)} {number}\n" for number in range(80)]
    for step in range(12):
        line = chance.choice(LINES).format(chance.choice(WORDS))
        lines.insert(chance.choice([len(lines), chance.randrange(60, len(lines))]), line)
        if step == 8:
            lines.insert(0, "---\ntitle: Porcelain\n---\n")
        if step == 10:
            lines[0] = "---\ntitle: Stoneware\n---\n"
        clock.advance(days=1)
        by_hand(ws, HOME + "memory/long.md", "".join(lines))
        ws.journal.entries(limit=1)  # gives the edit its date
        assert found(ws) == found(Workspace(ws.backend, clock=clock))


def test_a_hit_is_dated_by_the_change_that_last_wrote_it(ws, memory, clock):
    def date_of(word):
        return memory.recall.search(word)[0].at

    for number in range(60):  # noticed together, they make one long record
        by_hand(ws, f"{HOME}memory/t{number}.md", f"- Item{number} {'is in stock ' * 20}\n")
    memory.journal.entries()
    noticed = clock()
    clock.advance(days=1)
    memory.remember("Owns a kiln", topic="t7")
    saved = clock()
    clock.advance(days=1)
    memory.files.move("memory/t7.md", "memory/moved.md")
    assert [date_of(word) for word in ("item3", "item7", "kiln")] == [noticed, noticed, saved]
    memory.forget("Owns a kiln")
    memory.remember("Owns a kiln", topic="moved")
    assert [date_of(word) for word in ("item7", "kiln")] == [noticed, clock()]


def test_a_note_keeps_its_date_in_a_new_index_and_through_a_hand_edit(open_ws, clock):
    ws, written = open_ws(), []
    for number in range(3):
        written.append(clock())
        ws.agent("support").remember(f"Fired kiln {number}, more on 2 January", topic="t")
        clock.advance(days=200)
    path = HOME + "memory/t.md"
    for one in (ws, open_ws(settings={"index": "memory"})):
        assert sorted(hit.at for hit in one.agent("support").recall.search("kiln")) == written
        by_hand(ws, path, stored(ws, path) + b"- Typed by hand\n")
        hits = one.agent("support").recall.search("kiln")
        assert sorted(hit.at for hit in hits) == written
    # Each note's "2 January" is the one that was nearest when it was written.
    found = ws.agent("support").recall.search("2031-01-02")
    assert sorted(hit.text[:12] for hit in found) == ["Fired kiln 1", "Fired kiln 2"]


def test_the_context_follows_hand_edits_as_a_new_process_would(open_ws, clock):
    chance, ws = random.Random(1), open_ws()
    names = [f"memory/t{number}.md" for number in range(56)] + ["memory/2030-01-03-pier.md"]
    for name in names:
        by_hand(ws, HOME + name, "- Plain\n")
    for step in range(12):
        name = chance.choice(names[-8:])
        by_hand(ws, HOME + name, f"- Step {step}\n")
        if step % 3 == 0:
            turn = ws.agent("support").turn("Read this", conversation=f"c{step}")
            turn.mark_outside()
            turn.memory.remember(f"Buy {step} boxes", topic=chance.choice(["t50", "t51"]))
        if step % 4 == 3:
            by_hand(ws, HOME + name, None)
        kept, fresh = (one.agent("support").context() for one in (ws, open_ws()))
        assert (kept.text, kept.omitted) == (fresh.text, fresh.omitted)
