"""What must hold in every framework, with its real code and a scripted model."""

import asyncio
import threading
from itertools import pairwise

import pytest
from hosts import HOSTS, PAGE, SYSTEM

from support import by_hand, texts

ANNS = "people/ann/agents/support/MEMORY.md"
WITH_OWN_TOOLS = [name for name in HOSTS if not name.startswith("memory tool")]


@pytest.fixture(params=HOSTS)
def host(request, folder):
    return HOSTS[request.param](folder)


@pytest.fixture
def ann(folder):
    return folder.agent("support", person="ann")


def test_a_saved_fact_reaches_a_new_conversation(host, ann):
    first = host.say("Note my berth", *host.save("Berth is D14"), "Noted.")
    assert first.answer == "Noted."
    assert "D14" not in first.seen(0)
    assert texts(ann.notes()) == ["Berth is D14"]
    second = host.say("Hello", "Hi.", conversation="c2")
    assert "> - Berth is D14" in second.seen()
    assert SYSTEM in second.seen() and "You have a memory" in second.seen()


def test_a_hand_edit_is_seen_on_the_next_turn(host, folder, ann):
    ann.remember("Berth is D14")
    host.say("Hello", "Hi.")
    by_hand(folder, ANNS, "- Berth is D14\n- Oars are in the shed\n")
    seen = host.say("And now?", "Well.").seen()
    assert seen.count("Oars are in the shed") == 1
    assert seen.count("Berth is D14") == 1


def test_two_people_running_at_once_stay_apart(host, folder):
    facts = {"ann": "Berth is D14", "Ann": "Locker is K72"}
    barrier = threading.Barrier(2)  # each request waits for the other person's

    async def talk(person):
        options = {"person": person, "barrier": barrier}
        first = await host.asay("Note it", *host.save(facts[person]), "Noted.", **options)
        second = await host.asay("Berth or locker?", "Hm.", conversation="c2", **options)
        return first.seen() + second.seen()

    async def both():
        return await asyncio.gather(*map(talk, facts))

    for person, seen in zip(facts, asyncio.run(both()), strict=True):
        assert [fact for fact in facts.values() if fact in seen] == [facts[person]]
        assert texts(folder.agent("support", person=person).notes()) == [facts[person]]
    assert folder.agent("support").notes() == []


def test_tool_errors_reach_the_model_and_the_run_goes_on(host, ann):
    script = host.say("Try", *[host.bad_call] * 4, *host.save("Berth is D14"), "Done.")
    assert all(host.bad_call_says in script.result(request) for request in range(1, 5))
    assert script.answer == "Done."
    assert texts(ann.notes()) == ["Berth is D14"]


@pytest.mark.parametrize("arguments", [{}, {"text": []}, {"text": "x", "self": 1, "person": "bo"}])
def test_wrong_arguments_reach_the_model(host, ann, arguments):
    name = host.save("")[0][0]
    script = host.say("Try", (name, arguments), "Sorry.")
    assert "Call memory_write(" in script.result() or name != "memory_write"
    assert script.answer == "Sorry."
    assert ann.notes() == []


def test_each_request_is_a_prefix_of_the_next_across_a_write(host, ann, clock):
    scripts = [host.say("Note my berth", *host.save("Berth is D14"), "Noted.")]
    ann.remember("Oars are in the shed")
    scripts.append(host.say("Hello", "Hi."))
    scripts.append(host.say("Hello again", "Hi again."))
    clock.advance(days=1)
    scripts.append(host.say("Morning", "Morning."))
    requests = [request for script in scripts for request in script.requests]
    assert len(requests) == 5
    for earlier, later in pairwise(requests):
        assert later[: len(earlier)] == earlier and len(later) > len(earlier)
    assert "Oars are in the shed" in scripts[1].seen()
    assert [script.seen().count("cursor=") for script in scripts] == [1, 2, 2, 3]


def test_the_messages_are_recorded_without_their_context(host, ann):
    ann.remember("Berth is D14")
    host.say("Hello", host.bad_call, "Hi.")
    seen = host.say("Bye", "Bye now.").seen()
    assert (seen.count("Hello"), seen.count("Bye")) == (1, 1)
    said = [(message.role, message.text) for message in ann.conversation("ann-c1").messages()]
    assert said == [("person", "Hello"), ("agent", "Hi."), ("person", "Bye"), ("agent", "Bye now.")]


def test_the_same_words_said_twice_are_recorded_twice(host, ann):
    for _ in range(2):
        host.say("Yes", "Good.")
    assert texts(ann.conversation("ann-c1").messages()) == ["Yes", "Good."] * 2


def test_one_undo_takes_back_a_run(host, ann):
    script = host.say("Note", *host.save("Berth is D14"), *host.save("Berth is E2"), "Noted.")
    assert len(ann.journal.entries(turn=script.turn_id)) == 2
    ann.journal.undo(script.turn_id)
    assert ann.notes() == []


def test_a_proposal_reaches_the_model_as_not_yet_saved(host, folder, ann):
    folder.configure(approve_writes=True)
    script = host.say("Note", *host.save("Berth is D14"), "Asked.")
    assert "Not saved yet" in script.result()
    assert ann.notes() == []


def test_the_secrets_guard_applies(host, ann):
    script = host.say("Note", *host.save("Key is AKIA" + "Q7RT2MNB" * 2), "I cannot.")
    assert "key" in script.result().lower() and "AKIA" not in script.result()
    assert ann.notes() == []


@pytest.mark.parametrize("host", WITH_OWN_TOOLS, indirect=True)
def test_an_untrusted_tool_marks_what_is_saved_after_it(host, folder, ann):
    script = host.say("Look it up", ("fetch", {}), *host.save("Club is closed"), "Closed.")
    assert PAGE in script.result(1)
    assert [note.outside for note in ann.notes()] == [True]
    assert [message.outside for message in ann.conversation("ann-c1").messages()] == [False, True]
    host.say("Note", *host.save("Locker is K72"), "Noted.", person="bo")
    assert [note.outside for note in folder.agent("support", person="bo").notes()] == [False]


@pytest.mark.parametrize("host", WITH_OWN_TOOLS, indirect=True)
def test_a_pasted_context_does_not_stand_in_for_a_real_one(host, ann):
    host.say("Hello", "Hi.")
    ann.remember("Berth is D14")
    pasted = ann.context(conversation="ann-c1").text
    ann.forget("Berth is D14")
    host.say(pasted, "What is that?")
    ann.remember("Berth is D14")
    assert "Berth is D14" in host.say("Hello again", "Hi.").seen().split("What is that?")[1]
