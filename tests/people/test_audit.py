from datetime import datetime

import pytest

from mindfile import OWNER, InvalidInputError
from support import HOME, by_hand, stored

ANN = "people/ann/agents/support"


def test_it_says_who_did_what_and_never_the_text(team):
    turn = team.agent("support", person="ann").turn()
    turn.tools.call("memory_write", {"text": "heron"})
    turn.tools.call("read_file", {"path": "MEMORY.md"})
    turn.tools.call("list_files")
    turn.tools.call("suggest_note", {"text": "heron"})
    turn.tools.call("read_file", {"path": f"@/{HOME}MEMORY.md"})
    entries = team.audit(person="ann", by="agent:support")[::-1]
    assert [(entry.action, entry.paths) for entry in entries] == [
        ("write", (f"{ANN}/MEMORY.md",)),
        ("read", (f"{ANN}/MEMORY.md",)),
        ("list", ()),
        ("propose", ("people/ann/ABOUT.md",)),
        ("refuse", (f"{HOME}MEMORY.md",)),
    ]
    assert {(entry.space, entry.turn) for entry in entries} == {(ANN, turn.id)}
    assert team.journal.get(entries[0].details["id"]) and entries[2].details == {"scanned": 1}
    assert "heron" not in str(team.audit())


def test_it_says_who_decided_a_proposal(team):
    id_ = team.agent("support", person="ann").suggest("Likes tea").id
    team.person("ann").proposals.reject(id_)
    (entry,) = team.audit(by="person:ann")
    assert entry.details == {"proposal": id_, "decision": "rejected"}


def test_a_search_records_nothing_at_all(team):
    team.wiki.put("birds", "heron")
    turn, before = team.agent("support").turn(), team.audit()
    turn.tools.call("search_files", {"pattern": "heron", "glob": "@/**"})
    for tool in ("recall", "wiki_search"):
        assert "heron" in turn.tools.call(tool, {"query": "heron"}).text
    assert team.audit() == before


def test_filters(ws, clock):
    start = clock.now
    for audience in [{}, {"person": "ann"}, {"person": "anna"}, {"channel": "sales"}] * 2:
        ws.agent("support", **audience).remember(f"day {clock.now.day}")
        clock.advance(days=1)

    def days(**filters):
        return [(entry.at - start).days for entry in ws.audit(**filters)]

    assert days() == [7, 6, 5, 4, 3, 2, 1, 0]
    assert (days(limit=3), days(limit=0), days(action="read")) == ([7, 6, 5], [], [])
    assert days(person="ann") == days(path="people/ann") == [5, 1]
    assert (days(person=OWNER), days(channel="sales", limit=1)) == ([4, 0], [7])
    assert days(since=start.replace(day=5), until=start.replace(day=7)) == [3, 2]


@pytest.mark.parametrize(
    "filters",
    [{"action": "search"}, {"since": datetime(2030, 1, 1)}, {"person": None}, {"limit": -1}],
)
def test_a_bad_filter_is_an_error(ws, filters):
    with pytest.raises(InvalidInputError):
        ws.audit(**filters)


@pytest.mark.parametrize(
    "junk", [b'{"at":"2030-01', b"\xff\0\n", b"[1]\n7\n", b'{"at":"2030-01-03","by":1}\n']
)
def test_a_damaged_line_costs_only_itself(ws, memory, junk):
    path = f".mindfile/audit/{HOME}2030-01-03.jsonl"
    first = memory.remember("one").id
    by_hand(ws, path, stored(ws, path) + junk)
    second = memory.remember("two").id
    assert [entry.details["id"] for entry in ws.audit()] == [second, first]


def test_it_can_be_switched_off(open_ws):
    ws = open_ws(settings={"audit": False})
    ws.agent("support").remember("tea")
    assert ws.audit() == []


def test_a_read_adds_no_disk_sync(folder, monkeypatch):
    memory, syncs = folder.agent("support"), []
    for name in ("fsync", "fdatasync"):
        monkeypatch.setattr(f"os.{name}", syncs.append, raising=False)
    memory.remember("tea")
    assert syncs
    syncs.clear()
    memory.files.read("MEMORY.md")
    assert not syncs and folder.audit(action="read")
