"""What the benchmarks share: timing beside a baseline, and one way to report."""

from __future__ import annotations

import json
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

#: Where `nox -s benchmarks` collects every figure for the plot.
RESULTS = os.environ.get("MINDFILE_BENCHMARK_RESULTS")


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def medians(*actions: Callable[[int], object], rounds: int) -> list[float]:
    """Each action's median seconds. They take turns, so that a busy moment slows all alike."""
    times: list[list[float]] = [[] for _ in actions]
    for round_ in range(rounds):
        for action, own in zip(actions, times, strict=True):
            own.append(seconds(partial(action, round_)))
    return [statistics.median(own) for own in times]


def report(
    name: str,
    value: float,
    unit: str,
    *,
    at_most: float | None = None,
    at_least: float | None = None,
    detail: str = "",
) -> None:
    """Print a figure with its target. A ratio has the unit "x", and its two times as detail."""
    verdict = ""
    if at_most is not None:
        verdict = f"at most {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        verdict = f"at least {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    print(f"{name:<58} {value:>10,.2f} {unit:<6} {verdict:<22} {detail}", flush=True)
    if RESULTS:
        figure = {"name": name, "value": value, "unit": unit, "detail": detail}
        with Path(RESULTS).open("a", encoding="utf-8") as file:
            print(json.dumps({**figure, "at_most": at_most, "at_least": at_least}), file=file)


def report_ratio(name: str, ours: float, baseline: float, at_most: float | None = None) -> None:
    detail = f"{ours * 1000:,.2f} ms against {baseline * 1000:,.2f} ms"
    report(name, ours / baseline, "x", at_most=at_most, detail=detail)
