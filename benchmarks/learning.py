"""How much of what people say is learned, and how much of what is learned is junk.

    python benchmarks/learning.py --model MODULE:FUNCTION [--every 3]

The conversations in `learning_set/` were written and labelled by a model. Each runs in a new
workspace. A labelled fact counts as learned if a saved note has all of its keywords, and, where it
replaces a note, if that note is gone. A saved note that fits no label counts as junk. Keywords are
a rough judge, so every miss and all junk is printed to be read.
"""

from __future__ import annotations

import argparse
import re
import sys
import tomllib
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mindfile import Learned, ModelError, Workspace

CONVERSATIONS = Path(__file__).parent / "learning_set/conversations.toml"
NOW = datetime(2030, 3, 4, 10, tzinfo=UTC)  # a Monday
Case = dict[str, Any]


def fits(text: str, keywords: str) -> bool:
    """Keywords are regular expressions with ` & ` between them. One after `!` must not be there."""
    return all(
        bool(re.search(one.removeprefix("!"), text, re.IGNORECASE)) != one.startswith("!")
        for one in keywords.split(" & ")
    )


def learn_from(case: Case, model: Callable[[str], str]) -> Learned:
    with Workspace.in_memory(model=model, clock=lambda: NOW) as ws:
        memory = ws.agent("helper", channel="group") if case.get("channel") else ws.agent("helper")
        for note in case.get("notes", ()):
            memory.remember(note)
        for line in case["messages"]:
            who, _, text = line.partition(": ")
            if who in ("agent", "outside"):
                memory.conversation("c").add(text, role=who)
            else:
                memory.conversation("c").add(text, speaker="owner" if who == "person" else who)
        return memory.learn("c")


def score(name: str, case: Case, learned: Learned | None, counts: Counter[str]) -> None:
    kept, waiting = (learned.kept, learned.waiting) if learned else ((), ())
    for keywords in case.get("facts", ()):
        wanted, _, old = keywords.partition(" replaces ")
        counts["facts"] += 1
        if any(fits(one.text, wanted) and old in ("", one.replaces) for one in kept):
            counts["found"] += 1
        elif any(fits(one.text, wanted) for one in waiting):
            counts["waiting"] += 1
            print(f"{name}: waits for a person: {keywords}")
        else:
            print(f"{name}: missed: {keywords}")
    labels = [
        one.partition(" replaces ") for one in (*case.get("facts", ()), *case.get("fine", ()))
    ]
    for fact in kept:
        counts["kept"] += 1
        if not any(
            fits(fact.text, wanted) and fact.replaces in (None, old) for wanted, _, old in labels
        ):
            counts["junk"] += 1
            print(f"{name}: junk: {fact}")
    for fact in learned.refused if learned else ():
        counts["refused"] += 1
        print(f"{name}: refused: {fact}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", required=True, help="from a prompt to text, as module:function")
    parser.add_argument("--every", type=int, default=1, help="take only every nth conversation")
    arguments = parser.parse_args()
    sys.path.append("")
    cases = tomllib.loads(CONVERSATIONS.read_text(encoding="utf-8"))
    names = list(cases)[:: arguments.every]
    counts: Counter[str] = Counter()

    def model(prompt: str) -> str:
        counts.update(calls=1, characters=len(prompt))
        return str(resolve_name(arguments.model)(prompt))

    for name in names:
        learned = None
        try:
            learned = learn_from(cases[name], model)
        except ModelError as error:
            counts["broken"] += 1
            print(f"{name}: {error}")
        counts["messages"] += len(cases[name]["messages"])
        score(name, cases[name], learned, counts)
    per_100 = 100 / counts["messages"]
    print(f"\n{len(names)} conversations, {counts['messages']} messages")
    print(
        f"Lasting facts kept: {counts['found']} of {counts['facts']}; {counts['waiting']} more wait"
    )
    print(f"Kept facts that are wrong or junk: {counts['junk']} of {counts['kept']}")
    print(f"Refused by the checks: {counts['refused']}. Broken replies: {counts['broken']}")
    print(
        f"For 100 messages: {counts['calls'] * per_100:.0f} calls, "
        f"{counts['characters'] * per_100:,.0f} characters of prompt"
    )


if __name__ == "__main__":
    main()
