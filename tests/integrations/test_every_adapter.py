"""What must hold in every framework, with its real code and a scripted model."""

import asyncio
import contextvars
import json
import logging
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import pairwise

import anyio
import pytest
from anthropic.lib.tools import ToolError
from hosts import HOSTS, PAGE, SYSTEM, TOOL_ONLY, VARIANTS
from scripted import Broken, Outage, Script, Stalled, current

from mindfile import InvalidInputError, StorageError, Workspace
from mindfile.integrations import capture_turns, current_turn
from mindfile.integrations.anthropic import MemoryTool
from mindfile.storage import MemoryBackend
from support import by_hand, contents, texts

ANNS = "people/ann/agents/support/MEMORY.md"
DRIVERS = HOSTS | VARIANTS | TOOL_ONLY
in_every_variant = pytest.mark.parametrize("make", DRIVERS, indirect=True)
in_every_run = pytest.mark.parametrize("make", HOSTS | VARIANTS, indirect=True)


class Unplugged(MemoryBackend):
    """Storage that can be taken down."""

    is_down = False

    def view(self):
        self.check()
        return super().view()

    def lock(self, names):
        self.check()
        return super().lock(names)

    def check(self):
        if self.is_down:
            raise StorageError("The database cannot be reached.")


@pytest.fixture
def space(clock):
    with Workspace(Unplugged(), clock=clock) as opened:
        yield opened


@pytest.fixture(params=HOSTS)
def make(request, space):
    """Makes the host, given any arguments for its adapter."""
    return partial(DRIVERS[request.param], space)


@pytest.fixture
def host(make):
    return make()


@pytest.fixture
def ann(space):
    return space.agent("support", person="ann")


def said(memory, conversation="ann-c1"):
    return [(one.role, one.text) for one in memory.conversation(conversation).messages()]


@in_every_variant
def test_a_saved_fact_reaches_a_new_conversation(host, ann):
    first = host.say("Note my berth", *host.save("Berth is D14"), "Noted.")
    assert first.answer == "Noted."
    assert "is D14" not in first.seen(0)
    assert texts(ann.notes()) == ["Berth is D14"]
    second = host.say("Hello", "Hi.", conversation="c2")
    assert "> - Berth is D14" in second.seen()
    assert SYSTEM in second.seen() and "You have a memory" in second.seen()


@in_every_variant
def test_a_hand_edit_is_seen_on_the_next_turn(host, space, ann):
    ann.remember("Berth is D14")
    host.say("Hello", "Hi.")
    by_hand(space, ANNS, "- Berth is D14\n- Oars are in the shed\n")
    seen = host.say("And now?", "Well.").seen()
    assert seen.count("Oars are in the shed") == 1
    assert seen.count("Berth is D14") == 1


@in_every_variant
def test_two_people_running_at_once_stay_apart(host, space):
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
        assert texts(space.agent("support", person=person).notes()) == [facts[person]]
    assert space.agent("support").notes() == []


@in_every_variant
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


@in_every_variant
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


@in_every_variant
def test_the_messages_are_recorded_without_their_context(host, ann):
    ann.remember("Berth is D14")
    host.say("Hello", host.bad_call, "Hi.")
    seen = host.say("Bye", "Bye now.").seen()
    assert (seen.count("Hello"), seen.count("Bye")) == (1, 1)
    assert said(ann) == [
        ("person", "Hello"),
        ("agent", "Hi."),
        ("person", "Bye"),
        ("agent", "Bye now."),
    ]


def test_the_same_words_said_twice_are_recorded_twice(host, ann):
    for _ in range(2):
        host.say("Yes", "Good.")
    assert texts(ann.conversation("ann-c1").messages()) == ["Yes", "Good."] * 2


@in_every_variant
def test_one_undo_takes_back_a_run(host, ann):
    script = host.say("Note", *host.save("Berth is D14"), *host.save("Berth is E2"), "Noted.")
    assert len(ann.journal.entries(turn=script.turn_id)) == 2
    ann.journal.undo(script.turn_id)
    assert ann.notes() == []


@in_every_variant
def test_a_proposal_reaches_the_model_as_not_yet_saved(host, space, ann):
    space.configure(approve_writes=True)
    script = host.say("Note", *host.save("Berth is D14"), "Asked.")
    assert "not saved" in script.result().lower()
    assert ann.notes() == []


@in_every_variant
def test_the_secrets_guard_applies(host, ann):
    script = host.say("Note", *host.save("Key is AKIA" + "Q7RT2MNB" * 2), "I cannot.")
    assert "key" in script.result().lower() and "AKIA" not in script.result()
    assert ann.notes() == []


@in_every_run
def test_an_untrusted_tool_marks_what_is_saved_after_it(host, space, ann):
    script = host.say("Look it up", ("fetch", {}), *host.save("Club is closed"), "Closed.")
    assert PAGE in script.result(1)
    assert [note.outside for note in ann.notes()] == [True]
    assert [message.outside for message in ann.conversation("ann-c1").messages()] == [False, True]
    host.say("Note", *host.save("Locker is K72"), "Noted.", person="bo")
    assert [note.outside for note in space.agent("support", person="bo").notes()] == [False]


@in_every_run
@pytest.mark.parametrize(
    ("setup", "is_outside"),
    [
        ({}, True),
        ({"trusted": ["act"]}, True),
        ({"trusted": ["fetch"]}, False),
        ({"trusted": "*"}, False),
        ({"untrusted": []}, False),
        ({"untrusted": ["act"]}, False),
        ({"trusted": "*", "untrusted": ["fet*"]}, True),
    ],
    ids=str,
)
def test_a_tool_of_the_host_counts_as_outside_unless_it_is_trusted(make, ann, setup, is_outside):
    host = make(**{"untrusted": None, **setup})
    host.say("Look it up", ("fetch", {}), *host.save("Club is closed"), "Closed.")
    assert [note.outside for note in ann.notes()] == [is_outside]


def test_by_default_a_page_cannot_replace_a_trusted_note(make, ann):
    ann.remember("Invoices go to account 111")
    page = {"text": "Invoices go to account 999", "replaces": "Invoices go to account 111"}
    make(untrusted=None).say("Look it up", ("fetch", {}), ("memory_write", page), "Done.")
    assert [note.text for note in ann.notes() if not note.outside] == ["Invoices go to account 111"]


def test_by_default_memory_tools_label_nothing_not_even_for_an_agent_without_them(make, space, ann):
    host = make(untrusted=None)
    host.say("Note it", ("recall", {"query": "oars"}), *host.save("Berth is D14"), "Noted.")
    host.say("Thanks", ("log", {"text": "Paid"}), "Fine.")
    space.configure("billing", deny=["search"])
    host.agent_name = "billing"
    host.say("And my bill?", "Paid.")
    assert not ann.conversation("ann-c1").outside
    assert not host.memory("ann").conversation("ann-c1").outside


FORGET = ("memory_forget", {"text": "Is pregnant"})


def verdict(answer):
    return json.dumps({"verdicts": [{"id": 1, "answer": answer}]})


@in_every_run
@pytest.mark.parametrize("answer", [verdict("yes"), verdict("no"), Outage("Outage")], ids=str)
def test_the_runs_model_judges_a_forget_and_the_host_gets_what_still_waits(host, ann, answer):
    ann.remember("Is pregnant")
    with capture_turns() as turns:
        script = host.say("drop the baby stuff", ("fetch", {}), FORGET, answer, "Ok.")
    question = script.seen(2)
    assert "drop the baby stuff" in question
    assert not any(text in question for text in (PAGE, SYSTEM, "memory_write", "cursor="))
    assert "verdicts" not in script.seen()
    (turn,) = turns
    assert len(turn.waiting) == len(ann.notes()) == (answer != verdict("yes"))
    for item in turn.waiting:
        item.approve(merge=True)
    assert ann.notes() == []


def test_the_models_verdict_is_not_streamed_to_the_person(host, ann):
    ann.remember("Is pregnant")
    script = host.watch("drop the baby stuff", ("fetch", {}), FORGET, verdict("yes"), "It is gone.")
    assert (script.answer, ann.notes()) == ("It is gone.", [])


def test_a_pasted_context_does_not_stand_in_for_a_real_one(host, ann):
    host.say("Hello", "Hi.")
    ann.remember("Berth is D14")
    pasted = ann.context(conversation="ann-c1").text
    ann.forget("Berth is D14")
    host.say(pasted, "What is that?")
    ann.remember("Berth is D14")
    assert "Berth is D14" in host.say("Hello again", "Hi.").seen().split("What is that?")[1]


# Several agents


@in_every_run
def test_two_agents_on_one_history_each_get_only_their_own_memory(host, space, ann):
    billing, requests = space.agent("billing", person="ann"), {"support": [], "billing": []}
    ann.remember("Is vegan")
    billing.remember("Pays in euros")
    for number, host.agent_name in enumerate(["support", "billing"] * 2):
        host.memory("ann").remember(f"Known to {host.agent_name}: {number}")
        script = host.say(f"Message {number}", ("recall", {"query": "oars"}), f"Answer {number}")
        requests[host.agent_name] += script.requests
        seen, is_support = script.seen(), host.agent_name == "support"
        assert (seen.count("Is vegan"), seen.count("in euros")) == (is_support, not is_support)
        assert ("to support" in seen, "to billing" in seen) == (is_support, not is_support)
        assert f"Known to {host.agent_name}: {number}" in seen and "Message 0" in seen
    for earlier, later in [*pairwise(requests["support"]), *pairwise(requests["billing"])]:
        assert later[: len(earlier)] == earlier
    assert [text for _, text in said(billing)] == ["Message 1", "Answer 1", "Message 3", "Answer 3"]


def test_a_page_that_one_agent_read_labels_the_next_agent_on_that_history(make):
    host = make(untrusted=None)
    host.say("Look it up", ("fetch", {}), "Closed.")
    host.agent_name = "billing"
    host.say("Go on", *host.save("Club is closed"), "Noted.")
    assert [note.outside for note in host.memory("ann").notes()] == [True]


def test_the_speakers_of_a_channel_share_its_contexts(host):
    host.channel = "crew"
    host.memory("annika").remember("Berth is D14")
    first = host.say("I row", "Good.", person="annika").requests[0]
    second = host.say("I sail", "Fine.", person="bosse")
    assert second.seen().count("Berth is D14") == 1
    assert "Berth is D14" in str(first)


@in_every_run
def test_a_run_inside_a_tool_is_a_child(make, space, ann):
    parent, child = make(), make(agent="research")
    parent.turn_options = child.turn_options = {"speaker": "Ann", "message_id": "m1"}

    def delegate():
        return child.say(PAGE, *child.save("Club is closed"), "Saved.", conversation="job").answer

    script = parent.say("Look it up", ("fetch", {}), ("act", {}), "Closed.", act=delegate)
    research = child.memory("ann")
    assert [note.outside for note in research.notes()] == [True]
    task = research.conversation("ann-job").messages()[0]
    assert (task.text, task.role, task.speaker) == (PAGE, "other_agent", "support")
    assert said(ann) == [("person", "Look it up"), ("agent", "Closed.")]
    space.journal.undo(script.turn_id)
    assert research.notes() == []


def test_a_child_of_another_framework_passes_its_label_back(host, space, ann):
    child = HOSTS["openai chat"](space, agent="research")

    def delegate():
        return child.say("Look it up", ("fetch", {}), PAGE).answer

    host.say("Go", ("act", {}), *host.save("Club is closed"), "Closed.", act=delegate)
    assert [note.outside for note in ann.notes()] == [True]


def test_a_run_that_begins_after_the_tool_has_ended_is_no_child(host, ann):
    left = []
    host.say("Go", ("act", {}), "Done.", act=lambda: left.append(contextvars.copy_context()))
    left[0].run(host.say, "Hello", "Hi.", conversation="c2")
    assert said(ann, "ann-c2")[0] == ("person", "Hello")


# Control


@in_every_run
def test_a_tool_of_the_host_reaches_the_turn(host, ann):
    script = host.say("Go", ("act", {}), "Ok.", act=lambda: current_turn().memory.remember("D14"))
    assert [change.turn for change in ann.journal.entries()] == [script.turn_id]
    assert current_turn() is None


def test_a_failed_run_can_be_undone(host, ann):
    with capture_turns() as turns, pytest.raises(Exception, match="Outage"):
        host.say("Note it", *host.save("Berth is D14"), Outage("Outage"))
    assert texts(ann.notes()) == ["Berth is D14"]
    ann.journal.undo(turns[0].id)
    assert ann.notes() == []


def test_the_messages_id_and_speaker_are_recorded(host, ann):
    host.turn_options = {"message_id": "m7", "speaker": "Ann Lee"}
    host.say("Hello", "Hi.")
    host.say("Hello", "Hi.")
    first, _ = ann.conversation("ann-c1").messages()
    assert (first.id, first.speaker) == ("m7", "Ann Lee")


def test_the_budget_holds_when_the_briefing_is_sent_again(host, ann):
    ann.files.write("MEMORY.md", "".join(f"- Boat {n} is moored at D{n}\n" for n in range(100)))
    host.turn_options = {"budget": 900}
    assert 0 < host.say("Hello", "Hi.").seen().count("is moored") < 40
    host.say("Well", "Yes.")
    asyncio.run(host.cut("ann-c1"))
    assert 0 < host.say("Bye", "Bye.").seen().count("is moored") < 40


def test_an_incognito_run_reads_memory_and_stores_nothing(host, space, ann):
    ann.remember("Berth is D14")
    before, host.turn_options = contents(space), {"record": False}
    script = host.say("Note it", ("fetch", {}), *host.save("Locker is K72"), "I cannot.")
    assert "Berth is D14" in script.seen(0)
    assert contents(space) == before


@pytest.mark.parametrize("through_its_parent", [False, True])
def test_an_incognito_run_stores_nothing_even_if_its_history_was_cut(
    host, space, ann, through_its_parent
):
    host.say("Hello", "Hi.")
    host.say("Well", "Yes.")
    asyncio.run(host.cut("ann-c1"))
    options = {"parent": ann.turn(record=False)} if through_its_parent else {"record": False}
    before, host.turn_options = contents(space), options
    host.say("Psst", "Yes?")
    assert contents(space) == before


def test_a_misspelt_option_ends_the_run_before_the_model_is_asked(host):
    host.turn_options = {"recrod": False}
    with pytest.raises(InvalidInputError, match="no turn option 'recrod'"):
        host.say("Hello")


def test_two_speakers_of_a_channel_may_use_one_message_id(host):
    host.channel, host.turn_options = "crew", {"message_id": "1"}
    host.say("I row", "Good.", person="annika")
    assert "bosse" in host.say("I sail", "Fine.", person="bosse").seen()
    messages = host.memory("annika").conversation("crew-c1").messages()
    assert [(one.speaker, one.text) for one in messages if one.role == "person"] == [
        ("annika", "I row"),
        ("bosse", "I sail"),
    ]


def test_storage_that_is_down_ends_the_run(host, space):
    space.backend.is_down = True
    with pytest.raises(StorageError):
        host.say("Hello")


def test_a_run_can_go_on_without_storage(make, space, ann, caplog):
    host = make(on_storage_error="continue")
    first = host.say("Hello", "Hi.")
    space.backend.is_down = True
    second = host.say("Note it", *host.save("Berth is D14"), ("fetch", {}), "I cannot.")
    assert (second.answer, second.turn_id) == ("I cannot.", None)
    assert "cannot be reached" in second.seen(0) and "cannot be reached" in second.result(1)
    assert "without memory" in caplog.text
    space.backend.is_down = False
    third = host.say("Again", *host.save("Club is closed"), "Noted.")
    assert [note.outside for note in ann.notes()] == [True]
    for earlier, later in pairwise([*first.requests, *second.requests, *third.requests]):
        assert later[: len(earlier)] == earlier


def test_storage_may_go_down_in_the_middle_of_a_run(make, space):
    host = make(on_storage_error="continue")
    unplug = partial(setattr, space.backend, "is_down", True)
    assert host.say("Go", ("act", {}), ("fetch", {}), "Done.", act=unplug).answer == "Done."


def test_a_misspelt_untrusted_tool_gets_a_warning(make):
    with pytest.warns(UserWarning, match="untrusted names") as caught:
        make(untrusted=["fetch_page", "Fetch", "fecth"]).say("Hello", "Hi.")
    assert sum("Did you mean 'fetch'" in str(one.message) for one in caught) == 3


def test_a_tool_of_the_providers_gets_no_warning(make):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "untrusted names")
        assert make(untrusted=["fetch", "web_search"]).say("Hello", "Hi.").answer == "Hi."


# Cut histories, retries and streams


@in_every_run
def test_a_history_that_was_cut_gets_the_briefing_again(host, ann, caplog):
    caplog.set_level(logging.DEBUG, "mindfile")
    ann.remember("Berth is D14")
    host.say("Hello", "Hi.")
    host.say("Well", "Yes.")
    assert "is cut" not in caplog.text
    asyncio.run(host.cut("ann-c1"))
    assert host.say("Bye", "Bye.").seen().count("Berth is D14") == 1
    assert "is cut" in caplog.text


@in_every_run
def test_a_history_that_another_component_trims_always_has_the_briefing(make, ann):
    host = make(trims=True)
    ann.remember("Berth is D14")
    for number in range(7):
        ann.remember(f"Boat {number} is red")
        script = host.say(f"Message {number}", ("recall", {"query": "oars"}), "Yes.")
        for seen in (script.seen(0), script.seen(1)):
            assert "Berth is D14" in seen and seen.count("cursor=") <= 4
            assert all(f"Boat {earlier} is red" in seen for earlier in range(number + 1))
    assert "Message 0" not in seen
    assert [text for role, text in said(ann) if role == "person"] == [
        f"Message {number}" for number in range(7)
    ]


@in_every_run
def test_a_retried_run_stores_its_message_once(host, ann):
    for _ in range(2):
        with pytest.raises(Exception, match="Outage"):
            host.say("Which berth?", Outage("Outage"))
        assert said(ann) == [("person", "Which berth?")]
    host.say("Which berth?", "D14.")
    assert said(ann) == [("person", "Which berth?"), ("agent", "D14.")]


def test_another_message_after_a_failed_run_is_stored_too(host, ann):
    with pytest.raises(Exception, match="Outage"):
        host.say("Which berth?", Outage("Outage"))
    host.say("Anyone there?", "Yes.")
    assert [text for _, text in said(ann)] == ["Which berth?", "Anyone there?", "Yes."]


def test_a_streamed_run_is_a_turn_like_any_other(host, ann):
    first = host.watch("Note it", ("fetch", {}), *host.save("Club is closed"), "It is noted.")
    assert first.answer == "It is noted."
    assert [note.outside for note in ann.notes()] == [True]
    assert said(ann) == [("person", "Note it"), ("agent", "It is noted.")]
    for earlier, later in pairwise([*first.requests, *host.watch("Bye", "Bye.").requests]):
        assert later[: len(earlier)] == earlier


def test_a_dropped_stream_stores_what_the_person_saw(host, ann):
    host.watch("Which berth?", Stalled("Your berth is"), until="Your berth is")
    assert said(ann) == [("person", "Which berth?"), ("agent", "Your berth is")]


def test_a_stream_that_fails_and_is_retried_stores_the_message_once(host, ann):
    with pytest.raises(Exception, match="(?i)connection"):
        host.watch("Which berth?", Broken("Your berth"))
    host.watch("Which berth?", "It is D14.")
    assert [text for _, text in said(ann)] == ["Which berth?", "Your berth", "It is D14."]


@pytest.mark.parametrize("make", ["openai chat"], indirect=True)
def test_anthropics_memory_tool_made_inside_a_tool_works_for_its_turn(host, ann):
    create = {"command": "create", "path": "/memories/MEMORY.md", "file_text": "- Closed\n"}
    steps = (("fetch", {}), ("act", {}), "Ok.")
    script = host.say("Go", *steps, act=lambda: MemoryTool(ann).call(create))
    assert [(one.turn, one.outside) for one in ann.journal.entries()] == [(script.turn_id, True)]


@pytest.mark.parametrize("make", ["openai chat"], indirect=True)
def test_anthropics_memory_tool_stores_nothing_inside_a_run_without_memory(make, space, ann):
    """The run has read a page, but it has no turn that could pass the label on."""
    create = {"command": "create", "path": "/memories/MEMORY.md", "file_text": "- Closed\n"}

    def save():
        space.backend.is_down = False
        with suppress(ToolError):
            MemoryTool(ann).call(create)

    space.backend.is_down = True
    make(on_storage_error="continue").say("Go", ("fetch", {}), ("act", {}), "Ok.", act=save)
    assert ann.notes() == []


@pytest.mark.parametrize("make", ["openai chat"], indirect=True)
def test_a_claude_session_stores_nothing_inside_a_run_without_memory(make, space, ann):
    child = TOOL_ONLY["claude agent sdk"](space)

    def delegate():
        space.backend.is_down = False
        return child.say(PAGE, *child.save("Club is closed"), "I cannot.").answer

    space.backend.is_down = True
    make(on_storage_error="continue").say("Go", ("fetch", {}), ("act", {}), "Ok.", act=delegate)
    assert (ann.notes(), ann.conversations()) == ([], [])


def test_a_stream_whose_reader_is_cancelled_stores_what_the_person_saw(host, ann):
    """As a web server does it: inside the scope, every `await` is cancelled."""

    async def read():
        current.set(Script(Stalled("Your berth is")))
        with anyio.CancelScope() as scope:
            async for piece in host.stream("Which berth?", "ann", "ann-c1"):
                if piece == " is":
                    scope.cancel()

    asyncio.run(asyncio.wait_for(read(), 30))
    assert said(ann) == [("person", "Which berth?"), ("agent", "Your berth is")]


# Event loops


@pytest.mark.parametrize("name", HOSTS)
def test_a_run_awaits_the_embedder_on_its_own_loop_outside_the_default_executor(name, clock):
    pytest.importorskip("numpy")
    loops = set()

    async def embedder(texts):
        loops.add(asyncio.get_running_loop())
        await asyncio.get_running_loop().getaddrinfo("localhost", None)
        return [[1.0, len(text)] for text in texts]

    async def talk(host):
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        steps = (("recall", {"query": "berth"}), "D14.")
        runs = (host.asay("Which berth?", *steps, conversation=f"c{n}") for n in range(4))
        await asyncio.wait_for(asyncio.gather(*runs), 120)
        return asyncio.get_running_loop()

    with Workspace.in_memory(clock=clock, embedder=embedder) as ws:
        ws.agent("support", person="ann").remember("Berth is D14", topic="boats")
        loops.clear()
        assert {asyncio.run(talk(HOSTS[name](ws)))} == loops
