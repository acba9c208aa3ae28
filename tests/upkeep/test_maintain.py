import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from mindfile import ReadOnlyError, Workspace
from support import HOME, by_hand, contents, texts


@pytest.fixture
def ws(open_ws):
    opened = open_ws()
    opened.configure(backup=False)
    return opened


def test_every_kind_of_memory_is_tidied_once_in_the_window(ws, clock):
    handles = [ws.agent("a"), ws.agent("a", person="Ann"), ws.agent("a", channel="x" * 300)]
    ws.configure("off", tidy=False)
    for memory in (*handles, ws.agent("off")):
        memory.remember("Desk 4", until="2030-01-03")
    threads = threading.active_count()
    assert ws.maintain().tidied == {}
    clock.advance(hours=15, minutes=29)
    assert ws.maintain().tidied == {}
    clock.advance(minutes=1)
    report = ws.maintain()
    assert [diary.status for diary in report.tidied.values()] == ["applied"] * 3
    assert [memory.notes() for memory in handles] == [[]] * 3 and ws.agent("off").notes()
    assert handles[1].tidy.diaries() == [report.tidied["people/+ann/agents/a"]]
    before = contents(ws)
    clock.advance(hours=2)
    assert ws.maintain().tidied == {} and contents(ws) == before
    assert threading.active_count() <= threads


def test_missed_nights_are_made_up_by_one_run(ws, memory, clock):
    memory.remember("tea")
    for _ in range(2):
        clock.advance(days=3)
        assert [len(ws.maintain().tidied) for _ in range(2)] == [1, 0]


def test_a_folder_made_by_hand_is_tidied_by_a_host_that_never_runs_at_night(ws, clock):
    by_hand(ws, HOME + "MEMORY.md", "- tea\n- tea\n")
    assert not ws.maintain().tidied
    clock.advance(days=1)
    assert ws.maintain().tidied["agents/support"].status == "applied"


@pytest.mark.parametrize("window", ["01:00-05:00", "01:30-01:45", "02:15-02:45", "23:00-03:00"])
@pytest.mark.parametrize("start", [(2030, 3, 8), (2030, 11, 1)])
def test_daylight_saving_gives_one_run_a_night(clock, window, start):
    clock.now = datetime(*start, 17, tzinfo=UTC)
    settings = {"timezone": "America/New_York", "tidy_window": window}
    ws = Workspace.in_memory(clock=clock, settings=settings)
    ws.agent("a").remember("tea")
    runs = []
    for _ in range(3 * 24 * 4):
        clock.advance(minutes=15)
        runs += [clock.now.astimezone(ZoneInfo("America/New_York"))] * len(ws.maintain().tidied)
    assert len({run.date() for run in runs}) == len(runs) == 3
    assert f"{runs[0]:%H:%M}" == window[:5]


def test_hosts_that_call_at_once_make_one_run(ws, open_ws, memory, clock):
    memory.remember("tea")
    clock.advance(hours=16)
    hosts, gate = [open_ws() for _ in range(4)], threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda host: (gate.wait(), host.maintain())[1], hosts))
    assert sum(len(report.tidied) for report in reports) == len(memory.tidy.diaries()) == 1


def test_a_run_that_died_is_made_up(ws, memory, clock):
    def dying(view):
        raise KeyboardInterrupt

    memory.remember("tea")
    clock.advance(hours=16)
    with pytest.raises(KeyboardInterrupt):
        ws.maintain(policy=dying)
    assert not ws.maintain().tidied
    clock.advance(hours=7)
    assert ws.maintain().tidied


def test_one_spaces_failure_does_not_stop_the_others(ws, open_ws, clock):
    class Broken:
        def before_change(self, proposed):
            if "agents/b/" in proposed.files[0].path:
                raise RuntimeError("bug in a hook")

    for agent in "abc":
        ws.agent(agent).files.write("MEMORY.md", "- tea\n- tea\n")
    by_hand(ws, "agents/a/MEMORY.md", b"\0\1\2\xff" * 9)
    clock.advance(hours=16)
    report = open_ws(hooks=[Broken()]).maintain()
    assert [(one.task, one.space) for one in report.failures] == [
        ("tidy", "agents/a"),
        ("tidy", "agents/b"),
    ]
    assert not report.ok and "bug in a hook" in str(report)
    assert ws.agent("b").tidy.diaries()[0].status == "failed"
    assert texts(ws.agent("c").notes()) == ["tea"]


def test_a_person_erased_during_the_night_stays_erased(ws, clock):
    ws.agent("a", person="ann").remember("tea")
    clock.advance(hours=16)
    ws.maintain(policy=lambda view: ws.erase(person="ann") and [])
    assert [path for path in contents(ws) if "/ann/" in path] == []


def test_damaged_state_costs_only_an_extra_run(ws, memory, clock):
    memory.remember("tea")
    for name in ("night.json", "reviewed.json", "diaries/2030-01-04.jsonl"):
        by_hand(ws, f".mindfile/spaces/{HOME}{name}", '{"night": [1')
    clock.advance(hours=16)
    assert ws.maintain().ok and len(memory.tidy.diaries()) == 1


def test_maintain_makes_the_days_backup_once(folder):
    folder.agent("a").remember("tea")
    assert folder.maintain().backup.is_file() and folder.maintain().backup is None


def test_a_read_only_workspace_can_plan_and_check_but_not_maintain(memory, open_ws):
    memory.files.write("MEMORY.md", "- a\n- a\n")
    frozen = open_ws(read_only=True)
    assert frozen.agent("support").tidy.plan().operations and frozen.check() == []
    with pytest.raises(ReadOnlyError):
        frozen.maintain()
