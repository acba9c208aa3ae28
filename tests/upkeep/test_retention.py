import pytest

from mindfile import InvalidInputError, NotFoundError
from support import HOME, by_hand, contents, stored, texts


@pytest.fixture
def ws(open_ws):
    opened = open_ws()
    opened.configure(backup=False, tidy=False)
    return opened


def size_of(ws, folder):
    with ws.backend.view() as view:
        return sum(stat.size for stat in view.list(folder).values())


def test_logs_are_archived_with_their_bytes_and_labels(ws, memory, clock):
    by_hand(ws, HOME + "memory/2029-12-01-pier.md", "- crème\r\n".encode("utf-16"))
    by_hand(ws, HOME + "memory/archive/2030-01-03.md", "- already here\n")
    memory.log("own walrus")
    memory.turn("page", outside=True).memory.log("foreign walrus")
    clock.advance(days=1)
    memory.log("today")
    change = memory.archive_logs("2030-01-04")
    assert list(map(str, memory.logs.days())) == ["2030-01-04"]
    assert stored(ws, HOME + "memory/archive/2029-12-01-pier.md") == "- crème\r\n".encode("utf-16")
    assert [n.outside for n in memory.notes(path="memory/archive/2030-01-03-2.md")] == [False, True]
    assert not memory.recall.search("walrus") and memory.tidy.archived() == []
    memory.journal.undo(change.id)
    assert len(memory.logs.days()) == 3


def test_old_logs_are_deleted_only_when_asked(ws, memory, clock):
    for _ in range(5):
        memory.log("work")
        clock.advance(days=1)
    memory.archive_logs("2030-01-04")
    memory.remember("stays", topic="2030-13-45")
    assert ws.maintain().trimmed == ()
    with pytest.raises(InvalidInputError, match="keep_days"):
        memory.clean_logs()
    ws.configure("support", keep_days=3)
    assert list(map(str, ws.maintain().trimmed)) == ["logs of agents/support: dropped 2 files"]
    assert [day.day for day in memory.logs.days()] == [7, 6, 5]
    change = memory.clean_logs(1)
    assert [day.day for day in memory.logs.days()] == [7] and memory.topics.list()
    memory.journal.undo(change.id)
    assert len(memory.logs.days()) == 3


@pytest.mark.parametrize("limit", [{"history_days": 8}, {"history_bytes": 4000}])
def test_what_history_keeps_still_undoes(ws, open_ws, memory, clock, limit):
    by_hand(ws, HOME + "MEMORY.md", "- crème\r\n".encode("utf-16"))
    memory.remember("untouched", topic="old")
    states = {}
    for day in range(30):
        before = stored(ws, HOME + "MEMORY.md")
        states[memory.remember(f"fact {day}").id] = before
        clock.advance(days=1)
    ws.configure(**limit)
    assert "history" in [one.what for one in ws.maintain().trimmed]
    fresh = open_ws().agent("support")
    kept = fresh.journal.entries()
    assert [change.id for change in kept] == list(states)[::-1][: len(kept)]
    assert len(kept) == 8 if "history_days" in limit else 3 < len(kept) < 15
    with pytest.raises(NotFoundError):
        fresh.journal.undo(next(iter(states)))
    for change in kept:
        fresh.journal.undo(change.id)
        assert stored(ws, HOME + "MEMORY.md") == states[change.id]
    by_hand(ws, HOME + "memory/old.md", None)
    fresh.journal.undo(fresh.journal.entries()[0].id)
    assert texts(fresh.notes(topic="old")) == ["untouched"]


def test_files_larger_than_the_limit_do_not_make_every_call_rewrite(ws, memory):
    memory.topics.write("big", "- word\n" * 5000)
    memory.remember("tea")
    ws.configure(history_bytes=2000)
    assert ws.maintain().trimmed
    before = contents(ws)
    assert not ws.maintain().trimmed and contents(ws) == before


def test_a_turn_that_lost_a_part_cannot_be_half_undone(ws, memory, clock):
    with memory.turn("go") as turn:
        turn.memory.remember("x" * 3000)
        shared = turn.memory.files.write("@/wiki/page.md", "text\n")
        own = turn.memory.remember("second", topic="t")
    clock.advance(hours=2)
    ws.configure(history_bytes=2000)
    ws.maintain()
    with pytest.raises(NotFoundError):
        ws.journal.undo(turn.id)
    assert ws.journal.undo(shared.id).changed and ws.journal.undo(own.id).changed


def test_a_turn_that_lost_its_part_in_another_space_cannot_be_half_undone(ws, memory, clock):
    with memory.turn("go") as turn:
        turn.memory.files.write("@/wiki/page.md", "x" * 3000)
        turn.memory.remember("own")
    ws.files.write("wiki/later.md", "later\n")
    ws.configure(history_bytes=2000)
    assert [one.space for one in ws.maintain().trimmed] == ["wiki"]
    with pytest.raises(NotFoundError):
        ws.journal.undo(turn.id)


def test_a_change_across_spaces_is_kept_whole_or_not_at_all(ws, memory):
    memory.files.write("a.md", "text\n")
    moved = ws.files.move(HOME + "a.md", "agents/b/a.md")
    later = ws.files.append("agents/b/a.md", "more\n")
    memory.remember("x" * 3000)
    ws.configure(history_bytes=2000)
    ws.maintain()
    assert moved.id not in [change.id for change in ws.journal.entries()]
    ws.journal.undo(later.id)
    assert stored(ws, "agents/b/a.md") == b"text\n"


def test_a_purge_reaches_what_retention_left(ws, memory, clock):
    memory.remember("heron-street flat")
    memory.remember("tea")
    clock.advance(days=30)
    change = memory.remember("oars")
    ws.configure(history_days=5)
    ws.maintain()
    ws.purge("heron-street flat")
    assert not any(b"heron" in data for data in contents(ws).values())
    memory.journal.undo(change.id)
    assert texts(memory.notes()) == ["tea"]


def test_diaries_and_audit_are_bounded_by_age(ws, memory, clock):
    ws.configure(diary_days=2, audit_days=2)
    ws.agent("support", person="passer-by").notes()
    for _ in range(6):
        clock.advance(days=1)
        memory.remember(f"{clock.now}")
        memory.tidy.run()
    ws.maintain()
    assert [diary.at.day for diary in memory.tidy.diaries()] == [9, 8, 7]
    with ws.backend.view() as view:
        audit = sorted(view.list(".mindfile/audit"))
    assert audit == [f"{HOME}2030-01-0{day}.jsonl" for day in (7, 8, 9)]


def test_diaries_and_audit_are_bounded_by_size(ws, memory, clock):
    ws.configure(diary_bytes=1000, audit_bytes=1000)
    memory.remember("tea")
    for number in range(30):
        clock.advance(days=number % 10 == 0, minutes=1)
        last = memory.tidy.run()
    ws.maintain()
    assert 0 < size_of(ws, f".mindfile/spaces/{HOME}diaries") <= 1000
    assert 0 < size_of(ws, ".mindfile/audit/agents/support") <= 1000
    assert memory.tidy.diaries()[0] == last
