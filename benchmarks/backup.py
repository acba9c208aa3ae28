"""Backup and restore at two sizes, plain and sealed, beside a bare zipfile.

    python benchmarks/backup.py            # 50 MB and 500 MB; needs about 2 GB of temporary space
    python benchmarks/backup.py 10 100

Each step runs in a process of its own, so that its peak memory is its own.
"""

from __future__ import annotations

import json
import random
import resource
import shutil
import string
import subprocess
import sys
import tempfile
import time
import zipfile
from itertools import accumulate
from pathlib import Path

from measuring import report, report_ratio
from mindfile import Workspace

PASSPHRASE = "a benchmark's passphrase"
MB = 1_000_000


def build(folder: Path, megabytes: int) -> None:
    """Four fifths are 50 kB topics, and the rest is one long conversation."""
    chance = random.Random(1)
    words = [
        "".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9)))
        for _ in range(20_000)
    ]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    lines = [" ".join(chance.choices(words, cum_weights=weights, k=15)) for _ in range(50_000)]
    with Workspace(folder) as ws:
        for number in range(megabytes * 16):
            agent = f"agent-{number // 100}"
            if number % 100 == 0:
                ws.agent(agent).remember(lines[number])
                (folder / "agents" / agent / "memory").mkdir()
            text = "".join(f"- {line}\n" for line in chance.choices(lines, k=800))
            (folder / f"agents/{agent}/memory/topic-{number}.md").write_text(text[:50_000])
    (folder / "agents/agent-0/conversations").mkdir()
    with (folder / "agents/agent-0/conversations/long.jsonl").open("w") as file:
        while file.tell() < megabytes * MB // 5:
            file.writelines(
                json.dumps({"text": line}) + "\n" for line in chance.choices(lines, k=1000)
            )


def bare_zip(place: Path) -> None:
    with zipfile.ZipFile(place / "bare.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in (place / "memory").rglob("*"):
            archive.write(path, path.relative_to(place / "memory"))


STEPS = {
    "zip": bare_zip,
    "unzip": lambda place: zipfile.ZipFile(place / "bare.zip").extractall(place / "out"),
    "backup": lambda place: Workspace(place / "memory").backup(place / "all.zip"),
    "restore": lambda place: Workspace.restore(place / "all.zip", place / "out"),
    "sealed backup": lambda place: Workspace(place / "memory").backup(
        place / "all.age", passphrase=PASSPHRASE
    ),
    "sealed restore": lambda place: Workspace.restore(
        place / "all.age", place / "out", passphrase=PASSPHRASE
    ),
}


def run_step(step: str, place: Path) -> None:
    start, cpu = time.perf_counter(), time.process_time()
    STEPS[step](place)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(json.dumps([time.perf_counter() - start, time.process_time() - cpu, peak]))


def in_a_process(*arguments: object) -> bytes:
    return subprocess.check_output([sys.executable, __file__, *map(str, arguments)])


def measure(megabytes: int) -> dict[str, list[float]]:
    """Each step's seconds, seconds of CPU and peak bytes."""
    figures = {}
    with tempfile.TemporaryDirectory() as place:
        in_a_process("--build", megabytes, place)  # a child's peak starts from its parent's
        for step in STEPS:
            figures[step] = json.loads(in_a_process("--step", step, place))
            shutil.rmtree(Path(place, "out"), ignore_errors=True)
    return figures


def main(small: int = 50, large: int = 500) -> None:
    one, other = measure(small), measure(large)
    for step in ("backup", "restore", "sealed backup", "sealed restore"):
        bare = "zip" if "backup" in step else "unzip"
        for size, figures in ((small, one), (large, other)):
            report_ratio(f"{step} of {size} MB / bare {bare}", figures[step][0], figures[bare][0])
        (wall, cpu, peak), (wall_, cpu_, peak_) = one[step], other[step]
        scale = large / small
        report(
            f"{step}: time per MB, {large} MB / {small} MB",
            wall_ / wall / scale,
            "x",
            at_most=1.5,
            detail=f"CPU alone {cpu_ / cpu / scale:.2f} x ({cpu:.1f} s, {cpu_:.1f} s)",
        )
        report(
            f"{step}: peak memory, {large} MB / {small} MB",
            peak_ / peak,
            "x",
            at_most=1.5,
            detail=f"{peak_ / MB:.0f} MB against {peak / MB:.0f} MB; bare {bare} "
            f"{other[bare][2] / MB:.0f} MB against {one[bare][2] / MB:.0f} MB",
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--step"]:
        run_step(sys.argv[2], Path(sys.argv[3]))
    elif sys.argv[1:2] == ["--build"]:
        build(Path(sys.argv[3], "memory"), int(sys.argv[2]))
    else:
        main(*map(int, sys.argv[1:]))
