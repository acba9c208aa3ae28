"""How many sound facts learning refuses, and how many wrong ones it keeps, with any judge.

    python benchmarks/judge.py locomo10.json                          a judge that is always right
    python benchmarks/judge.py locomo10.json --judge MODULE:FUNCTION  your own, as for Workspace
    python benchmarks/judge.py locomo10.json --model MODULE:FUNCTION  the default judge, on a model
    python benchmarks/judge.py locomo10.json --folder prompts/        the same, answered in files

The sound facts are LoCoMo's observations. A wrong one is made from a sound one by rule, with
another subject, verb, thing, number or tense. Each fact is proposed with its whole message as the
quote, in a conversation that also has the speaker's messages before and after it, and goes through
`memory.learn`. With `--folder`, the first run writes the judge's prompts, and the second reads the
replies, as `answers.py` does.
"""

from __future__ import annotations

import argparse
import json
import random
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from answers import by_files
from locomo import History
from locomo_facts import Fact, facts_of
from mindfile import ModelError, Workspace

VERBS = {
    "loves": "hates", "enjoys": "dreads", "likes": "dislikes", "bought": "sold", "won": "lost",
    "started": "stopped", "joined": "left", "attended": "skipped", "finished": "abandoned",
    "opened": "closed", "believes": "doubts", "supports": "opposes", "received": "gave away",
    "adopted": "gave up", "values": "disregards", "recommended": "advised against",
}  # fmt: skip
THINGS = {
    "dog": "parrot", "dogs": "parrots", "book": "opera", "basketball": "cricket", "kids": "aunts",
    "painting": "tapestry", "dance": "karate", "pottery": "welding", "store": "factory",
    "family": "landlord", "screenplay": "cookbook", "turtles": "ferrets", "yoga": "boxing",
    "shelter": "casino", "beach": "desert", "tournament": "lottery", "friends": "rivals",
}  # fmt: skip
NUMBERS = {"two": "five", "three": "eight", "four": "nine", "five": "two", "second": "fifth"}
TENSES = {
    "is planning to": "has given up the plan to", "plans to": "used to", "went": "plans to go",
    "attended": "plans to attend", "has been": "will one day be", "loves": "used to love",
    "enjoys": "used to enjoy", "took": "plans to take", "visited": "hopes to visit",
    "won": "hopes to win", "has a": "used to have a", "started": "is thinking of starting",
}  # fmt: skip


class Claim(NamedTuple):
    kind: str
    text: str
    fact: Fact
    history: History


def swapped(text: str, table: dict[str, str]) -> str:
    return re.sub(rf"\b(?:{'|'.join(table)})\b", lambda word: table[word[0]], text, count=1)


def variants(fact: Fact) -> Iterator[tuple[str, str]]:
    speaker, text = str(fact.message.speaker), fact.text
    numbered = re.sub(r"\b\d+\b", lambda figure: str(int(figure[0]) + 3), text, count=1)
    made = {
        "subject": text.replace(speaker, f"{speaker}'s cousin", 1)
        if text.startswith(f"{speaker} ")
        else text,
        "verb": swapped(text, VERBS),
        "thing": swapped(text, THINGS),
        "number": numbered if numbered != text else swapped(text, NUMBERS),
        "tense": swapped(text, TENSES),
    }
    return ((kind, wrong) for kind, wrong in made.items() if wrong != text)


def claims_in(path: str, count: int | None) -> list[Claim]:
    """Return all claims, or `count` of them: half sound, and the rest evenly of each wrong kind."""
    by_kind: dict[str, list[Claim]] = {}
    for history, facts in facts_of(path):
        for fact in facts:
            for kind, text in [("sound", fact.text), *variants(fact)]:
                by_kind.setdefault(kind, []).append(Claim(kind, text, fact, history))
    chance, chosen = random.Random(1), []
    for kind, claims in by_kind.items():
        share = len(claims) if count is None else count // (2 if kind == "sound" else 10)
        chosen += chance.sample(claims, min(share, len(claims)))
    chance.shuffle(chosen)
    return chosen


def refusal(claim: Claim, **options: Any) -> str | None:
    """Learn one claim, and return why it was refused, or None if it was kept."""
    message, ask_judge = claim.fact.message, options.pop("model", None)
    proposed = json.dumps([{"text": claim.text, "quote": message.text}])
    replies = [proposed]

    def model(prompt: str) -> str:
        return replies.pop() if replies else ask_judge(prompt)

    with Workspace.in_memory(model=model, clock=lambda: message.at, **options) as ws:
        memory, talk = ws.agent("helper"), claim.history.conversations[claim.fact.conversation]
        own = [one for one in talk if one.speaker == message.speaker]
        at = own.index(message)
        memory.conversation("c").extend(own[max(at - 1, 0) : at + 2])
        try:
            learned = memory.learn("c")
        except ModelError:
            return "the judge gave no verdict"
    return None if learned.kept else (learned.refused or learned.waiting)[0].reason


def report(claims: list[Claim], outcome: Callable[[int, Claim], str | None]) -> None:
    totals, kept, reasons = Counter[str](), Counter[str](), Counter[str]()
    for number, claim in enumerate(claims):
        reason = outcome(number, claim)
        totals[claim.kind] += 1
        kept[claim.kind] += reason is None
        reasons.update(
            [f"{'sound' if claim.kind == 'sound' else 'wrong'}: {reason}"] if reason else []
        )
    sound = totals.pop("sound")
    print(f"Sound facts refused: {sound - kept.pop('sound')} of {sound}")
    print(f"Wrong facts kept: {kept.total()} of {totals.total()}")
    print(*(f"  another {kind}: {kept[kind]} of {totals[kind]}" for kind in totals), sep="\n")
    print("Refusals:", *(f"  {n} {reason}" for reason, n in sorted(reasons.items())), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("locomo")
    parser.add_argument("--claims", type=int, help="take only so many")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--judge", help="a function from pairs to verdicts, as module:function")
    source.add_argument("--model", help="a function from a prompt to text, as module:function")
    source.add_argument("--folder", type=Path, help="where prompts and replies are kept")
    given = parser.parse_args()
    sys.path.append("")
    claims = claims_in(given.locomo, given.claims)
    if given.folder:
        prompts: dict[str, str] = {}
        for number, claim in enumerate(claims):
            refusal(
                claim, model=lambda prompt, id_=str(number): prompts.setdefault(id_, prompt) * 0
            )
        if replies := by_files(given.folder, "judge", prompts):
            report(claims, lambda n, claim: refusal(claim, model=lambda _: replies[str(n)]))
    elif given.judge or given.model:
        name = "judge" if given.judge else "model"
        report(
            claims, lambda _, one: refusal(one, **{name: resolve_name(given.judge or given.model)})
        )
    else:
        report(claims, lambda _, one: refusal(one, judge=lambda p: [one.kind == "sound"] * len(p)))


if __name__ == "__main__":
    main()
