"""Run the benchmarks that are named, or all. `turns` draws docs/performance.svg."""

from __future__ import annotations

import compileall
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
PLOT = HERE.parent / "docs/performance.svg"
LOCOMO = [os.environ["LOCOMO"]] if os.environ.get("LOCOMO") else []
RECALL_DATA = [os.environ["RECALL_DATA"]] if os.environ.get("RECALL_DATA") else []
ARGUMENTS = {
    "recall_turn": RECALL_DATA,
    "recall_quality": [*LOCOMO, "--semantic"],
    "peers": LOCOMO,
    **{name: [] for name in ("turns", "searches", "writes", "many_people")},
    **{name: [] for name in ("tidy", "postgres", "backup", "git_sync", "hooks")},
}


def draw(results: Path) -> None:
    """A turn's cost against the size of the store, from the figures of `turns.growth`."""
    import matplotlib.pyplot as plt

    lines: dict[str, dict[int, float]] = {}
    for figure in map(json.loads, results.read_text(encoding="utf-8").splitlines()):
        if match := re.fullmatch(r"A turn (with \w+): (\d+)", figure["name"]):
            lines.setdefault(match[1], {})[int(match[2])] = figure["value"]
    plt.rcParams.update({"svg.fonttype": "none", "font.size": 10})
    _, axes = plt.subplots(figsize=(7, 3.5), layout="constrained")
    for way, points in lines.items():
        axes.plot(list(points), list(points.values()), marker="o", label=way)
    axes.set(xscale="log", xlabel="topics, and as many messages", ylabel="CPU time of a turn, ms")
    axes.set_xticks(list(points), [f"{size:,}" for size in points])
    axes.set_ylim(bottom=0)
    axes.minorticks_off()
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    plt.savefig(PLOT, metadata={"Date": None, "Creator": None})


def main(names: list[str]) -> None:
    if unknown := set(names) - ARGUMENTS.keys():
        sys.exit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(ARGUMENTS)}.")
    # As pip does on installing. Otherwise a new process may spend its time compiling.
    compileall.compile_dir(HERE.parent / "src", quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.jsonl")
        for name in names or ARGUMENTS:
            print(f"\n== {name}", flush=True)
            if name in ("recall_quality", "peers") and not LOCOMO:
                print("Skipped: set LOCOMO to the path of a LoCoMo file.")
                continue
            if name == "recall_turn" and not RECALL_DATA:
                print("Skipped: set RECALL_DATA to the folder that recall_sets.py describes.")
                continue
            command = [sys.executable, str(HERE / f"{name}.py"), *ARGUMENTS[name]]
            environment = {**os.environ, "MINDFILE_BENCHMARK_RESULTS": str(results)}
            subprocess.run(command, env=environment, check=True)
        if not names or "turns" in names:
            draw(results)


if __name__ == "__main__":
    main(sys.argv[1:])
