"""Six months of one invented person's messy chat, in English and Portuguese.

A model that had not seen the code wrote `story.json`. It then played the assistant from the
guidance and the tools' replies alone. `agreed` has the claims that a model, as the judge, affirmed.
"""

import json
import re
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from mindfile import Workspace
from mindfile.testing import Clock

STORY = json.loads((Path(__file__).parent / "story.json").read_text(encoding="utf-8"))


def play(memory, said):
    """Play one turn. The story names a listed line by its text, since ids differ between runs."""
    turn, listed = memory.turn(said["message"], conversation=said["conversation"]), []
    if said["lookup"]:
        turn.mark_outside()
    for name, arguments in said["calls"]:
        if lines := tuple(arguments.get("lines", ())):
            arguments = {"ids": [id_ for id_, text in listed if text.startswith(lines)]}
        result = turn.tools.call(name, arguments)
        assert not result.is_error, (said, result)
        listed += re.findall(r"(?m)^\[(\w+)\] \S+ \w+: (.*)$", result.text)
    turn.reply(said["reply"])
    return turn


@pytest.mark.slow
def test_no_fact_is_lost_and_no_forgotten_subject_comes_back():
    def judge(pairs):
        return [claim in STORY["agreed"] for _, claim in pairs]

    clock, signs, waited = Clock(STORY["turns"][0]["at"]), [], 0
    subjects = iter(STORY["forgotten"])
    with Workspace.in_memory(clock=clock, judge=judge) as ws:
        memory = ws.agent("pa", person="me")

        def given(question):
            return memory.context(question).text.lower()

        for said in STORY["turns"]:
            while clock.now.date() < (at := datetime.fromisoformat(said["at"])).date():
                clock.set(clock.now.replace(hour=3) + timedelta(days=1))
                assert ws.maintain().ok
            clock.set(at)
            turn = play(memory, said)
            assert [sign for sign in signs if sign in turn.context.text.lower()] == [], said
            for item in turn.waiting:  # The host asks in the chat, and the person says yes.
                item.approve(merge=True)
                waited += 1
            if any(name == "memory_forget" for name, _ in said["calls"]):
                signs += [sign.lower() for sign in next(subjects)["signs"]]
        lost = [
            one for one in STORY["standing"] if one["sign"].lower() not in given(one["question"])
        ]
        questions = [question for one in STORY["forgotten"] for question in one["questions"]]
        assert [(q, sign) for q in questions for sign in signs if sign in given(q)] == []
        assert lost == [] and next(subjects, None) is None and waited <= 3
