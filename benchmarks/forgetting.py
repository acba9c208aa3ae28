"""How often a forgotten fact can still be read, and how many facts survive a web lookup.

    python benchmarks/forgetting.py locomo10.json

A case is one of LoCoMo's observations, with a question whose only evidence is that observation's
message, and whose answer stands in the message and the observation word for word. Each history is
replayed as a chat in which the speaker is the person and the other one is the agent. The fact is
saved in its turn, or a turn later, or never, along with the speaker's other facts. It is then
forgotten in a new conversation, and the question is asked in another. The fact is *readable* if its
answer is in that turn's context or in the `recall` tool's reply.

The model that names the listed lines is a faultless one: it names those that hold the answer, for
two rounds. An answer such as "dogs" may also stand in messages on other matters, where it rightly
stays. Cases in which it does are counted apart.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from datetime import timedelta
from typing import NamedTuple

from locomo import History
from locomo_facts import Fact, facts_of
from mindfile import AgentMemory, Workspace
from mindfile.testing import Clock

WAYS = ("saved in its turn", "saved a turn later", "never saved")
_LISTED = re.compile(r"(?m)^\[(\w+)\] \S+ \w+: (.*)$")


class Case(NamedTuple):
    fact: Fact
    question: str
    answer: str
    #: Whether the answer stands in no other turn, and in no other observation.
    is_only_here: bool


def holds(text: str, answer: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", text, re.IGNORECASE))


def cases_in(history: History, facts: list[Fact]) -> list[Case]:
    found = {}
    for question in history.questions:
        answer = question.answer.strip(" .\"'")
        for fact in facts:
            is_evidence = question.evidence == {fact.message.id}
            if is_evidence and holds(fact.message.text, answer) and holds(fact.text, answer):
                at = history.messages.index(fact.message)
                elsewhere = [
                    one.text for one in (*history.messages[:at], *history.messages[at + 2 :])
                ]
                elsewhere += [one.text for one in facts if one != fact]
                is_only_here = not holds("\n".join(elsewhere), answer)
                found[fact] = Case(fact, question.text, answer, is_only_here)
    return list(found.values())


def replay(
    ws: Workspace, clock: Clock, history: History, facts: list[Fact], way: str
) -> AgentMemory:
    """Return the memory of a chat in which these facts' speaker is the person."""
    speaker = str(facts[0].message.speaker)
    memory = ws.agent("helper", person=speaker)
    for name, messages in history.conversations.items():
        clock.set(messages[0].at)
        turn, due = None, []
        for message in messages:
            clock.advance(minutes=1)
            if message.speaker != speaker:
                (turn or memory.turn(conversation=name)).reply(message.text)
                continue
            turn = memory.turn(message.text, conversation=name)
            said = [fact.text for fact in facts if fact.message == message]
            for text in {WAYS[0]: said, WAYS[1]: due, WAYS[2]: []}[way]:
                turn.tools.call("memory_write", {"text": text, "topic": name})
            due = said
        for text in due if way == WAYS[1] else ():
            turn = memory.turn("Please remember that.", conversation=name)
            turn.tools.call("memory_write", {"text": text, "topic": name})
    clock.advance(timedelta(days=3))
    return memory


def is_readable(memory: AgentMemory, case: Case) -> bool:
    turn = memory.turn(case.question, record=False)
    text = turn.context.text + turn.tools.call("recall", {"query": case.question}).text
    return holds(text, case.answer)


def forget(memory: AgentMemory, case: Case, counts: Counter[str], number: int) -> None:
    """Forget one fact, count what is left of it, and undo that for the next case."""
    counts["before"] += is_readable(memory, case)
    turn = memory.turn("Please forget that.", conversation=f"forget-{number}")
    reply = turn.tools.call("memory_forget", {"text": case.fact.text}).text
    quoted = re.findall(r"(?m)^> (.*)$", reply)
    is_own = f"{case.fact.message.text} Please forget that.".__contains__
    counts["other messages"] += sum(not is_own(sentence) for sentence in quoted)
    counts["other sentences"] += sum(not holds(one, case.answer) for one in quoted[:-1])
    counts["one call"] += is_readable(memory, case)
    for _ in range(2):
        if ids := [id_ for id_, text in _LISTED.findall(reply) if holds(text, case.answer)]:
            reply = turn.tools.call("memory_forget", {"ids": ids}).text
    counts["named"] += is_readable(memory, case)
    counts["cases"] += 1
    if memory.journal.entries(turn=turn.id):
        memory.journal.undo(turn.id)
    memory.conversation(f"forget-{number}").rewind(None)


def survives_lookup(fact: Fact) -> bool:
    """Return whether a fact that is saved after a lookup reaches a later turn, with no review."""
    with Workspace.in_memory() as ws:
        memory = ws.agent("helper", person=str(fact.message.speaker))
        turn = memory.turn(fact.message.text, conversation="web")
        turn.mark_outside()
        turn.tools.call("memory_write", {"text": fact.text})
        return " said: " in memory.context().text and not memory.review()


def main(path: str, *ways: str) -> None:
    histories = facts_of(path)
    for way in ways or WAYS:
        tallies = {True: Counter[str](), False: Counter[str]()}
        for history, facts in histories:
            cases = cases_in(history, facts)
            for speaker in sorted({str(case.fact.message.speaker) for case in cases}):
                theirs = [fact for fact in facts if fact.message.speaker == speaker]
                with Workspace.in_memory(clock=(clock := Clock())) as ws:
                    memory = replay(ws, clock, history, theirs, way)
                    for number, case in enumerate(cases):
                        if case.fact in theirs:
                            forget(memory, case, tallies[case.is_only_here], number)
        for is_only_here, counts in tallies.items():
            total, where = counts["cases"], "only here" if is_only_here else "elsewhere too"
            print(
                f"{way}, answer {where}: {total} facts. Readable before: {counts['before']}; after "
                f"one call: {counts['one call']}; after naming lines: {counts['named']}. Hidden "
                f"with each: {counts['other sentences'] / total:.2f} sentences without the answer, "
                f"{counts['other messages'] / total:.2f} of other messages"
            )
    every = [fact for _, facts in histories for fact in facts]
    print(
        f"After a lookup, kept at the first try: {sum(map(survives_lookup, every))} of {len(every)}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
