"""Work that began before an erasure does not bring the person or the agent back."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from mindfile import NotAllowedError
from support import log, texts, write


@pytest.mark.parametrize("who", [{"person": "quokka"}, {"agent": "wombat"}])
@pytest.mark.parametrize("room", [{}, {"channel": "sales"}])
@pytest.mark.parametrize("start", ["message", "deferred", "no message", "resumed", "child"])
def test_a_turn_stores_nothing_more_and_says_so(ws, open_ws, holders, who, room, start):
    memory = ws.agent("wombat", person="quokka", **room)
    message = None if start == "no message" else "Hello"
    turn = memory.turn(message, conversation="c", defer=start == "deferred")

    open_ws().erase(**who)

    if start == "resumed":
        turn = open_ws().agent("wombat", person="quokka", **room).turn(resume=turn.id)
    elif start == "child":
        turn = memory.turn(parent=turn)
    for call in (write("Has a bilby"), log("Asked about a bilby")):
        result = turn.tools.call(*call)
        assert result.is_error and "erased" in result.text
    with pytest.raises(NotAllowedError, match="erased"):
        turn.reply("Sorry about your bilby")
    if start == "deferred":
        with pytest.raises(NotAllowedError, match="erased"):
            turn.accept("My bilby is ill")
    assert turn.memory.notes() == []
    assert holders(ws, "bilby") == holders(ws, *who.values()) == []


def test_a_later_turn_and_the_turns_of_others_are_stored(ws):
    bobs = ws.agent("support", person="bob").turn("Hello")
    ws.agent("support", person="ann").turn("Hello")
    ws.erase(person="ann")
    anns = ws.agent("support", person="ann").turn("I am back")
    for turn in (anns, bobs):
        turn.memory.remember("Likes tea")
        assert texts(turn.memory.notes()) == ["Likes tea"]
    ws.erase(person="ann")
    with pytest.raises(NotAllowedError):
        anns.reply("Welcome back")


def test_turns_that_write_during_the_erasure_leave_nothing(ws, open_ws, holders):
    ws.agent("support").remember("Likes tea")
    ws.agent("support", channel="sales").remember("Likes tea")
    start = Barrier(3)

    def talk(room):
        turn = open_ws().agent("support", person="ann", **room).turn("A bilby", defer=True)
        start.wait()
        for _ in range(5000):
            turn.accept()
            turn.reply("Noted")

    with ThreadPoolExecutor(2) as pool:
        turns = [pool.submit(talk, room) for room in ({}, {"channel": "sales"})]
        start.wait()
        ws.erase(person="ann")
        assert all(isinstance(turn.exception(), NotAllowedError) for turn in turns)
    assert ws.people() == [] and holders(ws, "bilby") == []


@pytest.mark.parametrize("work", ["learn", "digest"])
@pytest.mark.parametrize("room", [{}, {"channel": "sales"}])
def test_a_models_answer_that_comes_after_the_erasure_is_dropped(ws, open_ws, holders, work, room):
    def model(prompt):
        ws.erase(person="quokka")
        fact = '{"facts": [{"text": "Has a bilby", "quote": "I have a bilby"}]}'
        return fact if work == "learn" else "- Has a bilby"

    slow = open_ws(model=model, judge=lambda pairs: [True] * len(pairs))
    memory = slow.agent("support", person="quokka", **room)
    memory.turn("I have a bilby", conversation="c")
    getattr(memory, work)("c")
    assert ws.people() == [] and holders(ws, "bilby") == []
