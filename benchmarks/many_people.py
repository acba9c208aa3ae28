"""One long-lived host gives 10,000 people a turn each: its memory and open files must level off."""

from __future__ import annotations

import os
import resource
import tempfile

from measuring import report
from mindfile import Workspace

PEOPLE = 10_000


def usage() -> tuple[float, int]:
    """Peak megabytes so far, and open files now. For Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, len(os.listdir("/dev/fd"))


def main() -> None:
    marks = []
    with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
        for number in range(1, PEOPLE + 1):
            memory = ws.agent("support", person=f"p{number}")
            memory.remember(f"Order {number} ships on Monday", topic="orders")
            with memory.turn(f"When does order {number} ship?", conversation="c") as turn:
                assert turn.context.recalled
            if number % (PEOPLE // 4) == 0:
                marks.append(usage())
    megabytes, files = zip(*marks, strict=True)
    detail = "at each quarter: " + ", ".join(f"{one:.0f}" for one in megabytes)
    report(f"memory of a host after {PEOPLE:,} people", megabytes[-1], "MB", detail=detail)
    report(f"open files after {PEOPLE:,} people", files[-1], "", detail=f"at each quarter: {files}")


if __name__ == "__main__":
    main()
