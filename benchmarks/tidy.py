"""How the time of a tidy grows with the number of notes. Linear growth is 1x for each note."""

from __future__ import annotations

import random
import statistics
import tempfile
from pathlib import Path

from measuring import report, seconds
from mindfile import Workspace

SIZES = (200, 2_000, 20_000)
ROUNDS = 3


def markdown(count: int, chance: random.Random) -> str:
    """Sections of twenty notes, of which one in ten has expired and one in ten is a repeat."""
    lines, text = [], ""
    for number in range(count):
        if number % 20 == 0:
            lines.append(f"\n## Client {chance.randrange(10**9)}\n\n")
        if number % 10 == 9:
            lines.append(f"- {text.capitalize()}.\n")
            continue
        words = ("".join(chance.choices("aeioubdklmnrst", k=6)) for _ in range(6))
        text = f"{' '.join(words)} {number}"
        lines.append(f"- {text} (until 2020-01-01)\n" if number % 10 == 4 else f"- {text}\n")
    return "".join(lines)


def tidy_seconds(count: int, in_topics: bool, seed: int) -> float:
    """A whole run on disk, from files that the library has not seen before."""
    chance = random.Random(f"{count} {in_topics} {seed}")
    with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
        home = Path(folder, "agents/support")
        (home / "memory").mkdir(parents=True)
        if in_topics:
            for number in range(count // 100):
                (home / f"memory/topic-{number}.md").write_text(markdown(100, chance), "utf-8")
        else:
            (home / "MEMORY.md").write_text(markdown(count, chance), "utf-8")
        memory = ws.agent("support")
        taken = seconds(memory.tidy.run)
        (diary,) = memory.tidy.diaries()
        assert diary.status == "applied" and not diary.refused and not memory.meter().over
        assert len(memory.tidy.archived()) == count // 5
        return taken


def main() -> None:
    tidy_seconds(SIZES[0], False, -1)  # imports
    for in_topics, where in ((False, "one briefing"), (True, "topics of 100")):
        rounds = [[tidy_seconds(size, in_topics, seed) for size in SIZES] for seed in range(ROUNDS)]
        times = [statistics.median(column) for column in zip(*rounds, strict=True)]
        for size, taken in zip(SIZES[1:], times[1:], strict=True):
            report(
                f"tidy, {where}: per note, {size:,} against {SIZES[0]}",
                (taken / size) / (times[0] / SIZES[0]),
                "x",
                at_most=2,
                detail=f"{taken * 1000:,.0f} ms against {times[0] * 1000:,.0f} ms",
            )


if __name__ == "__main__":
    main()
