"""PostgreSQL: no write lost in a fleet whose server crashes, and what a turn costs.

It starts its own cluster on loopback, with fsync on. Usage: postgres.py [turn] [fleet] [size]
"""

from __future__ import annotations

import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from measuring import medians, report, report_ratio, seconds
from mindfile import Workspace
from mindfile.storage import Append, PostgresBackend

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from postgres_cluster import Cluster, Relay, find_binaries

PROCESSES, PEOPLE, VISITS = 8, 1000, 2
CROWD = 10_000


def take_turn(memory, number, conversation="t"):
    with memory.turn(f"What does customer{number % 50} prefer?", conversation=conversation) as turn:
        turn.reply(f"I have looked that up, for the {number}th time.")
    return turn


def seeded(ws):
    memory = ws.agent("support", person="ann")
    for number in range(50):
        topic = f"customers-{number % 5}" if number % 5 else None
        memory.remember(f"customer{number} prefers to be called on day {number}", topic=topic)
    for number in range(10):
        take_turn(memory, number)
    return memory


def warm_turn(cluster, scratch):
    with (
        Relay(cluster) as relay,
        Workspace(f"{cluster.url(port=relay.port)}?workspace=relayed&cache_dir={scratch}") as ws,
    ):
        memory, trips = seeded(ws), []
        for number in range(100):
            before = relay.trips
            turn = take_turn(memory, number)
            trips.append(relay.trips - before)
        assert "customer49" in turn.context.text
        detail = f"counted on the wire; the median is {statistics.median(trips):g}"
        report("round trips of a warm turn, at worst", max(trips), "", at_most=5, detail=detail)
        before = relay.trips
        take_turn(ws.agent("support", person="bob"), 0)
        report("round trips of a new person's first turn", relay.trips - before, "")
    with (
        Workspace(f"{cluster.url()}?workspace=timed&cache_dir={scratch}") as ws,
        Workspace(scratch / "folder") as folder,
    ):
        ours, baseline = seeded(ws), seeded(folder)
        time.sleep(2.1)  # until then, a folder rereads the files that were just written
        times = medians(lambda n: take_turn(ours, n), lambda n: take_turn(baseline, n), rounds=300)
        report_ratio("a warm turn, against a folder", *times, at_most=2)


def visits_of(host):
    """Each person is served by several hosts at about the same time."""
    every = ((person, visit) for person in range(PEOPLE) for visit in range(VISITS))
    return [(person, visit) for person, visit in every if (person + 3 * visit) % PROCESSES == host]


def serve(url, host, done):
    with Workspace(url) as ws:
        for count, (person, visit) in enumerate(visits_of(host)):
            memory = ws.agent("support", person=f"person{person}")
            with memory.turn(f"question {person} {visit}", conversation="t") as turn:
                memory.remember(f"fact {person} {visit}")
                turn.reply(f"answer {person} {visit}")
            if count % 5 == 0:  # and all of them fight over one file
                ws.files.append("shared/log.md", f"- line {host} {count}\n")
            with done.get_lock():
                done.value += 1


def fleet(cluster, scratch):
    url, context = f"{cluster.url()}?workspace=fleet", multiprocessing.get_context("spawn")
    done, began = context.Value("i", 0), time.perf_counter()
    hosts = [
        context.Process(target=serve, args=(f"{url}&cache_dir={scratch / str(host)}", host, done))
        for host in range(PROCESSES)
    ]
    for host in hosts:
        host.start()
    for share, mode in ((1 / 3, "fast"), (1 / 2, "immediate")):  # a restart, then a crash
        while done.value < share * PEOPLE * VISITS and any(host.is_alive() for host in hosts):
            time.sleep(0.01)
        cluster.stop(mode)
        stopped_at = done.value
        cluster.start()
    for host in hosts:
        host.join()
    rate = done.value / (time.perf_counter() - began)

    expected, found = Counter(), Counter()
    for host in range(PROCESSES):
        for count, (person, visit) in enumerate(visits_of(host)):
            expected.update(f"{kind} {person} {visit}" for kind in ("question", "fact", "answer"))
            expected.update([f"journal {person}"] + [f"line {host} {count}"] * (count % 5 == 0))
    with Workspace(f"{url}&cache_dir={scratch}") as ws:
        found.update(line[2:] for line in ws.files.read("shared/log.md").text.splitlines())
        for person in ws.people():
            memory = ws.agent("support", person=person)
            found.update(line[2:] for line in memory.files.read("MEMORY.md").text.splitlines())
            found.update(message.text for message in memory.conversation("t").messages())
            found[f"journal {person.removeprefix('person')}"] = len(memory.journal.entries())
    lost, doubled = (expected - found).total(), (found - expected).total()
    failed = sum(host.exitcode != 0 for host in hosts)
    detail = f"of {expected.total():,}; crash at turn {stopped_at:,} of {PEOPLE * VISITS:,}"
    name = f"{PROCESSES} processes, {PEOPLE:,} people"
    report(f"{name}: writes lost", lost, "", at_most=0, detail=detail)
    report(f"{name}: writes doubled", doubled, "", at_most=0)
    report(f"{name}: processes that failed", failed, "", at_most=0)
    report(f"{name}: turns, each with a note", rate, "a sec")
    if lost or doubled or failed:
        raise SystemExit("The fleet lost or doubled a write.")


def size(cluster, scratch):
    """One real person's files, copied for a crowd."""
    cluster.sql("CREATE DATABASE crowd")
    url = f"{cluster.url('crowd')}?cache_dir={scratch}"
    with Workspace(url) as ws, Workspace(url + "&workspace=alone") as alone:
        memory = ws.agent("support", person="template")
        for number in range(10):
            memory.remember(f"customer{number} prefers to be called on day {number}")
            take_turn(memory, number)
        with ws.backend.snapshot() as view:
            paths = [*view.list(""), *(f".mindfile/{path}" for path in view.list(".mindfile"))]
            files = {path: view.read(path) for path in paths if "/template/" in path}
        for first in range(0, CROWD, 200):
            with ws.backend.lock(["crowd"]) as transaction:
                transaction.commit(
                    [
                        Append(path.replace("/template/", f"/p{person}/"), data)
                        for person in range(first, first + 200)
                        for path, data in files.items()
                    ]
                )
        [(stored,)] = cluster.sql("SELECT pg_database_size('crowd')", "crowd")
        content = CROWD * sum(map(len, files.values()))
        detail = f"{stored / 1e6:,.0f} MB for {content / 1e6:,.0f} MB"
        report(
            f"{CROWD:,} people: database, against their files", stored / content, "x", detail=detail
        )
        many, one = seeded(ws), seeded(alone)
        times = medians(lambda n: take_turn(many, n), lambda n: take_turn(one, n), rounds=100)
        report_ratio(f"{CROWD:,} people: a warm turn, against one person", *times)
        report(f"{CROWD:,} people: listing them", seconds(ws.people), "s")
    with multiprocessing.get_context("forkserver").Pool(1) as fresh:  # no inherited peak
        half, whole = fresh.apply(read_everyone, (url, [p for p in files if p[0] != "."]))
    detail = f"{half:,.0f} MB after half of them"
    report(f"{CROWD:,} people: a host's growth from reading all", whole, "MB", detail=detail)


def read_everyone(url, paths):
    """How many MB the process has grown by, halfway and at the end."""
    backend, peaks = PostgresBackend(url), []
    for person in range(CROWD + 1):
        if person % (CROWD // 2) == 0:
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        if person < CROWD:
            with backend.view() as view:
                assert all(view.read(path.replace("/template/", f"/p{person}/")) for path in paths)
    backend.close()
    return [(peak - peaks[0]) / (1e6 if sys.platform == "darwin" else 1e3) for peak in peaks[1:]]


def main():
    parts = {"turn": warm_turn, "fleet": fleet, "size": size}
    if not (binaries := find_binaries()):
        raise SystemExit("No PostgreSQL server was found. Install it, or put initdb on the PATH.")
    with Cluster(binaries, durable=True) as cluster:
        for name in sys.argv[1:] or parts:
            with tempfile.TemporaryDirectory() as scratch:
                parts[name](cluster, Path(scratch))


if __name__ == "__main__":
    main()
