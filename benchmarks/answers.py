"""How many LoCoMo questions a model answers rightly from what a turn is given, beside plain FTS5.

    python benchmarks/answers.py locomo10.json --model my_models:ask [--grader my_models:grade]
    python benchmarks/answers.py locomo10.json --folder prompts/

A model is any function from a prompt to text, named as `module:function`. It sees only the recalled
excerpts and the question. A grader then compares its answer with LoCoMo's own.

With `--folder`, no model is called. The first run writes the prompts to `<stage>.prompts.jsonl`, as
lines of {"id", "prompt"}. Put the replies in `<stage>.replies.jsonl`, as lines of {"id", "reply"},
and run it again to get the prompts for the grader. Once those have replies, a third run gives the
figures. The files quote LoCoMo, whose licence does not let them be part of this project.
"""

from __future__ import annotations

import argparse
import json
import random
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import locomo
from measuring import report
from recall_sets import Memory, Question
from recall_turn import BYTES, mindfile, plain_fts5

ANSWER = """\
Below are excerpts of conversations between two people. Each stands under a label with its date and
its speaker, and lines with >> are what came before it.

{excerpts}
Answer the question from the excerpts, in one short sentence. Work out dates such as "last week"
from the labels. If the excerpts do not settle it, give your best guess.

Question: {question}"""
GRADE = """\
Question: {question}
Right answer: {right}
Given answer: {given}

Does the given answer say what the right answer says? Other words, another form of the same date and
further detail are fine. It is wrong if it contradicts the right answer or lacks its main point.
Reply with RIGHT or WRONG, and nothing else."""
SYSTEMS = {"mindfile": mindfile, "fts5": plain_fts5}

#: It takes a stage's name and its prompts by their ids. It gives the replies, or None until later.
Asker = Callable[[str, Mapping[str, str]], Mapping[str, str] | None]


def by_calling(
    model: Callable[[str], str], stage: str, prompts: Mapping[str, str]
) -> dict[str, str]:
    return {id_: model(prompt) for id_, prompt in prompts.items()}


def by_files(folder: Path, stage: str, prompts: Mapping[str, str]) -> dict[str, str] | None:
    """Return a stage's replies if all are there. Its prompts are written once, and then kept."""
    asked, answered = (folder / f"{stage}.{what}.jsonl" for what in ("prompts", "replies"))
    if not answered.exists():
        folder.mkdir(parents=True, exist_ok=True)
        lines = (
            json.dumps({"id": id_, "prompt": prompt}) + "\n" for id_, prompt in prompts.items()
        )
        asked.write_text("".join(lines), "utf-8")
        print(f"Wrote {asked}. Put the replies in {answered}.")
        return None
    rows = map(json.loads, filter(str.strip, answered.read_text("utf-8").split("\n")))
    replies = {str(row["id"]): str(row["reply"]) for row in rows}
    if missing := sorted(prompts.keys() - replies.keys()):
        raise SystemExit(f"{answered} lacks {len(missing)} replies, such as that to {missing[0]}.")
    return replies


def is_right(verdict: str) -> bool:
    word = verdict.strip().strip(".*").upper()
    if word not in ("RIGHT", "WRONG"):
        raise SystemExit(f"The grader must reply RIGHT or WRONG, not {verdict!r:.80}.")
    return word == "RIGHT"


def run(path: str, count: int, room: int, answer: Asker, grade: Asker) -> None:
    histories = locomo.load(path)[1::2]  # Ranking was adjusted on the others.
    every = [(at, asked) for at, history in enumerate(histories) for asked in history.questions]
    questions = {str(n): one for n, one in enumerate(random.Random(1).sample(every, count), 1)}
    answers = {}
    for system, make in SYSTEMS.items():
        recallers = [make(Memory(history.conversations, {}, []), room) for history in histories]
        prompts = {
            id_: ANSWER.format(
                excerpts=recallers[at](Question(asked.text)).rendered, question=asked.text
            )
            for id_, (at, asked) in questions.items()
        }
        answers[system] = answer(f"answer-{system}", prompts)
    given = [
        (system, id_, replies[id_])
        for system, replies in answers.items()
        if replies is not None
        for id_ in questions
    ]
    if len(given) < len(SYSTEMS) * count:
        return
    random.Random(1).shuffle(given)  # The grader cannot tell which system an answer is from.
    prompts = {}
    for number, (_, id_, reply) in enumerate(given, 1):
        asked = questions[id_][1]
        prompts[str(number)] = GRADE.format(question=asked.text, right=asked.answer, given=reply)
    if (verdicts := grade("grade", prompts)) is None:
        return
    for system in SYSTEMS:
        numbers = (number for number, one in enumerate(given, 1) if one[0] == system)
        right = sum(is_right(verdicts[str(number)]) for number in numbers)
        report(
            f"Right answers, {system}",
            100 * right / count,
            "%",
            detail=f"of {count}, in {room:,} bytes",
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("locomo", help="the path of LoCoMo's JSON file")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", type=resolve_name, help="the function that answers")
    source.add_argument("--folder", type=Path, help="where prompts and replies are kept")
    parser.add_argument("--grader", type=resolve_name, help="the function that grades, if another")
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--bytes", type=int, default=BYTES, help="the setting recall_bytes")
    given = parser.parse_args()
    answer = partial(by_calling, given.model) if given.model else partial(by_files, given.folder)
    grade = partial(by_calling, given.grader) if given.grader else answer
    run(given.locomo, given.questions, given.bytes, answer, grade)


if __name__ == "__main__":
    main()
