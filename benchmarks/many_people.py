"""What a crowd costs. Name some of the functions to run only those."""

from __future__ import annotations

import os
import resource
from collections.abc import Callable
from pathlib import Path

from measuring import cpu_medians, report, report_ratio, run_named
from mindfile import Workspace
from stores import AGENT, Words, settle
from turns import whole_turns

SERVED = 10_000


def populate(ws: Workspace, words: Words, people: int) -> None:
    for number in range(people):
        memory = ws.agent(AGENT, person=f"p{number}")
        memory.remember(words.text(2))
        memory.turn(words.questions[number % 100], conversation="c").reply(words.text(3))


def crowd(folder: Path) -> None:
    words = Words()
    with Workspace(folder / "many") as many, Workspace(folder / "few") as few:
        populate(many, words, 1000)
        populate(few, words, 100)
        many.maintain()
        settle()

        def compare(name: str, step: Callable[[Workspace, int], object], target: float) -> None:
            times = cpu_medians(lambda at: step(many, at), lambda at: step(few, at), rounds=9)
            report_ratio(f"{name}, among 1,000 people, to 100", *times, target)

        spaces = [
            str(one)
            for pattern in ("*", "*/agents/*")
            for one in many.path.glob(f"people/{pattern}")
        ]

        def stat_each_space(_: int) -> None:
            for space in spaces:
                os.stat(space)

        times = cpu_medians(lambda at: many.maintain(), stat_each_space, rounds=7)
        report_ratio("maintain() with nothing due, to a stat of each space", *times, 3)

        def in_a_new_workspace(_: int) -> None:
            with Workspace(folder / "many") as new:
                new.maintain()

        times = cpu_medians(in_a_new_workspace, stat_each_space, rounds=5)
        report_ratio("The same in a workspace that was just opened", *times)

        def turn(ws: Workspace, at: int) -> None:
            whole_turns(ws.agent(AGENT, person="p99"), words, 5, "new")(at)

        def save_and_undo(ws: Workspace, at: int) -> None:
            ws.journal.undo(ws.agent(AGENT, person=f"p{at}").remember(words.text(2)).id)

        compare("A turn", turn, 1.2)
        compare("A note and the host's undo", save_and_undo, 2)
        # These two look at everyone, so their cost may grow in step with their number.
        compare("The last ten changes", lambda ws, at: ws.journal.entries(limit=10), 15)
        compare("Erasing a person", lambda ws, at: ws.erase(person=f"p{at}"), 15)


def long_life(folder: Path) -> None:
    """One host gives many people a turn each. Its memory and open files must level off."""
    megabytes, files = [], []
    with Workspace(folder) as ws:
        for number in range(1, SERVED + 1):
            memory = ws.agent(AGENT, person=f"p{number}")
            memory.remember(f"Order {number} ships on Monday", topic="orders")
            with memory.turn(f"When does order {number} ship?", conversation="c") as turn:
                assert turn.context.recalled
            if number % (SERVED // 4) == 0:
                megabytes.append(round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024))
                files.append(len(os.listdir("/dev/fd")))
    for name, unit, marks in (("Memory", "MB", megabytes), ("Open files", "", files)):
        detail = f"at each quarter: {marks}"
        report(f"{name} of a host after {SERVED:,} people", marks[-1], unit, detail=detail)


if __name__ == "__main__":
    run_named(long_life, crowd)  # in this order, since peak memory is the process's
