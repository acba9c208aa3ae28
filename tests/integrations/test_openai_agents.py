import asyncio
import sys
from dataclasses import dataclass
from itertools import pairwise

import agents
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from hosts import fetch, responses_model
from scripted import Stalled, play

from mindfile import InvalidInputError
from mindfile.integrations.openai_agents import MindfileAgent, MindfileRunner
from support import texts

SAVE = ("memory_write", {"text": "Berth is D14"})


@pytest.fixture
def memory(folder):
    return folder.agent("support")


@pytest.fixture
def agent():
    return MindfileAgent("support", model=responses_model())


def run(runner, agent, asked, *steps, **options):
    return play(lambda: asyncio.run(runner.run(agent, asked, **options)), *steps)


def stream(runner, agent, asked, *steps, **options):
    async def read():
        result = await runner.run_streamed(agent, asked, **options)
        async for _ in result.stream_events():
            pass
        return result

    return play(lambda: asyncio.run(read()), *steps)


either_way = pytest.mark.parametrize("go", [run, stream])


def verdict(trips):
    return agents.GuardrailFunctionOutput(None, tripwire_triggered=trips)


def test_run_sync_with_a_session(memory, agent):
    runner, session = MindfileRunner(memory), agents.SQLiteSession("c1")
    play(lambda: runner.run_sync(agent, "Note it", session=session), SAVE, "Noted.")
    script = play(lambda: runner.run_sync(agent, "Hello", session=session), "Hi.")
    assert "<added" in script.result()
    assert texts(memory.conversation("c1").messages()) == ["Note it", "Noted.", "Hello", "Hi."]


def test_run_sync_keeps_to_one_event_loop_and_refuses_a_running_one(memory, agent):
    runner, loops = MindfileRunner(memory), []

    class Hooks(agents.RunHooks):
        async def on_agent_start(self, context, agent):
            loops.append(asyncio.get_running_loop())

    for _ in range(2):
        play(lambda: runner.run_sync(agent, "Hello", hooks=Hooks()), "Hi.")
    assert loops[0] is loops[1] and not loops[0].is_closed()

    async def on_the_loop():
        runner.run_sync(agent, "Hello")

    with pytest.raises(InvalidInputError, match="Use await run"):
        loops[0].run_until_complete(on_the_loop())


def test_an_interrupted_run_sync_does_not_go_on_during_the_next(memory, agent):
    runner, ended = MindfileRunner(memory), []

    class Hooks(agents.RunHooks):
        async def on_agent_start(self, context, agent):
            asyncio.get_running_loop().call_soon(sys.exit)
            try:
                await asyncio.Event().wait()
            finally:
                ended.append(True)

    with pytest.raises(SystemExit):
        play(lambda: runner.run_sync(agent, "Pay", hooks=Hooks()))
    assert ended


def test_a_streamed_run(memory):
    model = ScriptedModel([[function_call(*SAVE, call_id="a")], [assistant_message("Noted.")]])

    async def stream():
        runner = MindfileRunner(memory, conversation="c1")
        result = await runner.run_streamed(MindfileAgent("support", model=model), "Note it")
        return [event async for event in result.stream_events()]

    assert asyncio.run(stream())
    assert texts(memory.notes()) == ["Berth is D14"]
    assert texts(memory.conversation("c1").messages()) == ["Note it", "Noted."]


def test_a_handoff_keeps_the_turn_and_the_last_agent_holds_no_audience(folder, memory, agent):
    triage = MindfileAgent("triage", model=responses_model(), handoffs=[agent])
    runner = MindfileRunner(memory, conversation="c1")
    result = run(runner, triage, "Note it", ("transfer_to_support", {}), SAVE, "Noted.").answer
    assert len(memory.journal.entries(turn=runner.turn.id)) == 1
    assert texts(memory.conversation("c1").messages()) == ["Note it", "Noted."]
    bo = MindfileRunner(folder.agent("support", person="bo"))
    assert "is D14" not in run(bo, result.last_agent, "Hello", ("memory_read", {}), "Hi.").seen()


def test_the_hosts_hooks_and_instructions_still_run(memory, agent):
    events = []

    class Hooks(agents.RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            events.append(tool.name)

        async def on_agent_end(self, context, agent, output):
            events.append(output)

    agent = agent.clone(instructions=lambda run, agent: f"You serve {run.context}.")
    script = run(MindfileRunner(memory), agent, "Go", SAVE, "Ok.", hooks=Hooks(), context="Ann")
    assert events == ["memory_write", "Ok."]
    assert script.requests[0][1].startswith("You serve Ann.\n\nYou have a memory")


@pytest.mark.parametrize(
    "config",
    [
        agents.RunConfig(session_settings=agents.SessionSettings(limit=1)),
        {"session_settings": {"limit": 1}},
        agents.RunConfig(session_input_callback=lambda history, new: new),
    ],
)
def test_a_session_that_is_cut_gets_the_briefing_again(memory, agent, config):
    memory.remember("Berth is D14")
    options = {"session": agents.SQLiteSession("c1"), "run_config": config}
    for _ in range(2):
        seen = run(MindfileRunner(memory), agent, "Hello", "Hi.", **options).seen()
        assert seen.count("Berth is D14") == 1


def test_a_run_that_waited_for_approval_goes_on_in_its_turn(memory, agent):
    agent.tools = [agents.function_tool(fetch, needs_approval=True)]
    first = MindfileRunner(memory, untrusted=["fetch"])
    state = run(first, agent, "Go", SAVE, ("fetch", {})).answer.to_state()
    state.approve(state.get_interruptions()[0])
    second = MindfileRunner(memory, untrusted=["fetch"], resume=first.turn.id)
    run(second, agent, state, ("memory_write", {"text": "Club is closed"}), "Closed.")
    assert [note.outside for note in memory.notes()] == [False, True]
    assert texts(memory.conversation(None).messages()) == ["Go", "Closed."]
    memory.journal.undo(first.turn.id)
    assert memory.notes() == []


@pytest.mark.parametrize("roles", [["user", "developer"], ["developer"], ["user", "assistant"]])
def test_the_context_is_given_however_the_input_ends(memory, agent, roles):
    memory.remember("Berth is D14")
    asked = [{"role": role, "content": "Hello"} for role in roles]
    result = run(MindfileRunner(memory), agent, asked, "Hi.").answer
    again = [*result.to_input_list(), {"role": "user", "content": "Bye"}]
    assert run(MindfileRunner(memory), agent, again, "Bye.").seen().count("Berth is D14") == 1
    assert asked == [{"role": role, "content": "Hello"} for role in roles]


def test_structured_output_is_recorded_as_json(memory, agent):
    @dataclass
    class Berth:
        name: str

    model = ScriptedModel([[assistant_message('{"response": {"name": "D14"}}')]])
    run(MindfileRunner(memory), agent.clone(model=model, output_type=Berth), "Which?")
    assert memory.conversation(None).messages()[-1].text == '{"name": "D14"}'


def test_malformed_json_reaches_the_model(memory, agent):
    script = run(MindfileRunner(memory), agent, "Go", ("memory_write", '{"text": '), "Oh.")
    assert "not valid JSON" in script.result()


def test_half_an_integration_is_an_error(memory, agent):
    with pytest.raises(InvalidInputError, match="MindfileRunner"):
        asyncio.run(agents.Runner.run(agent, "Hello"))
    with pytest.raises(InvalidInputError, match="MindfileAgent"):
        run(MindfileRunner(memory), agents.Agent("plain"), "Hello")


@either_way
@pytest.mark.parametrize("where", ["agent", "config", "first"])
def test_what_an_input_guardrail_blocks_is_not_stored(memory, agent, go, where):
    @agents.input_guardrail(run_in_parallel=where != "first")
    async def guard(context, agent, asked):
        await asyncio.sleep(0.1)  # the model is quicker, and calls memory_write
        return verdict("forbidden" in str(asked))

    options = (
        {"run_config": agents.RunConfig(input_guardrails=[guard])} if where == "config" else {}
    )
    agent.input_guardrails = [] if options else [guard]
    runner = MindfileRunner(memory, conversation="c1")
    with pytest.raises(agents.InputGuardrailTripwireTriggered) as tripped:
        go(runner, agent, "Say the forbidden word", SAVE, "Done.", **options)
    assert tripped.value.guardrail_result.guardrail is guard
    assert (memory.conversation("c1").messages(), memory.notes()) == ([], [])
    memory.remember("Dogs are forbidden")  # which the guardrail does not see
    go(runner, agent, "Note it", SAVE, "Noted.", **options)
    assert texts(memory.conversation("c1").messages()) == ["Note it", "Noted."]
    assert "Berth is D14" in texts(memory.notes())


@either_way
def test_what_an_output_guardrail_blocks_is_not_stored(memory, agent, go):
    agent.output_guardrails = [agents.output_guardrail(lambda _, __, said: verdict("code" in said))]
    runner = MindfileRunner(memory, conversation="c1")
    with pytest.raises(agents.OutputGuardrailTripwireTriggered):
        go(runner, agent, "Tell me", "The code is 4471.")
    go(runner, agent, "Hello", "Hi.")
    assert texts(memory.conversation("c1").messages()) == ["Tell me", "Hello", "Hi."]


def test_a_dropped_stream_that_no_output_guardrail_has_seen_is_not_stored(memory, agent):
    agent.output_guardrails = [agents.output_guardrail(lambda *_: verdict(True))]

    async def leave():
        result = await MindfileRunner(memory).run_streamed(agent, "Tell me")
        async for event in result.stream_events():
            if "delta" in getattr(getattr(event, "data", None), "type", ""):
                result.cancel()

    play(lambda: asyncio.run(leave()), Stalled("The code"))
    assert texts(memory.conversation(None).messages()) == ["Tell me"]


@either_way
@pytest.mark.parametrize("history", [{}, {"auto_previous_response_id": True}])
def test_each_agent_of_a_handoff_has_its_own_memory_and_policy(folder, go, history):
    folder.configure("billing", deny=["write"])
    folder.agent("triage").remember("Berth is D14")
    folder.agent("billing").remember("Pays in euros")
    billing = MindfileAgent("billing", model=responses_model())
    triage = MindfileAgent("triage", model=responses_model(), handoffs=[billing])
    runner = MindfileRunner(lambda agent: folder.agent(agent.name), conversation="c1")
    steps = (("transfer_to_billing", {}), ("recall", {"query": "oars"}), "In euros.")
    script = go(runner, triage, "How do I pay?", *steps, **history)
    assert "D14" in script.seen(0) and "euros" not in script.seen(0)
    assert "euros" in script.seen(1) and "is D14" not in script.seen(1)
    assert '"memory_write"' in script.seen(0) and '"memory_write"' not in script.seen(1)
    if history:
        assert "euros" not in script.seen(2)  # the server has it
    else:
        assert script.requests[2][: len(script.requests[1])] == script.requests[1]
    recorded = folder.agent("billing").conversation("c1").messages()
    assert [(one.role, one.text, one.turn) for one in recorded] == [
        ("person", "How do I pay?", runner.turn.id),
        ("agent", "In euros.", runner.turn.id),
    ]


def test_with_a_handle_for_each_agent_a_session_still_gets_only_what_is_new(folder, memory, agent):
    memory.remember("Berth is D14")
    runner = MindfileRunner(lambda agent: folder.agent(agent.name))
    session = agents.SQLiteSession("c1")
    first = run(runner, agent, "Hello", "Hi.", session=session)
    second = run(runner, agent, "Bye", "Bye.", session=session)
    assert second.requests[0][: len(first.requests[0])] == first.requests[0]
    assert second.seen().count("Berth is D14") == 1


def test_a_label_goes_with_a_handoff(folder, agent):
    tools = [agents.function_tool(fetch)]
    triage = MindfileAgent("triage", model=responses_model(), tools=tools, handoffs=[agent])
    runner = MindfileRunner(lambda agent: folder.agent(agent.name), untrusted=["fetch"])
    run(runner, triage, "Go", ("fetch", {}), ("transfer_to_support", {}), SAVE, "Done.")
    assert [note.outside for note in folder.agent("support").notes()] == [True]
    folder.journal.undo(runner.turn.id)
    assert folder.agent("support").notes() == []


@either_way
def test_a_briefing_that_a_handoff_drops_is_sent_again(memory, agent, go):
    memory.remember("Berth is D14")
    afresh = agents.handoff(agent, input_filter=lambda data: data.clone(input_history="Go on"))
    triage = MindfileAgent("triage", model=responses_model(), handoffs=[afresh])
    steps = (("transfer_to_support", {}), ("recall", {"query": "oars"}), "Done.")
    script = go(MindfileRunner(memory), triage, "Go", *steps)
    assert [script.seen(n).count("Berth is D14") for n in range(3)] == [1, 1, 1]
    assert script.requests[2][: len(script.requests[1])] == script.requests[1]


def test_after_the_providers_compaction_the_briefing_is_sent_again(memory, agent):
    memory.remember("Berth is D14")
    summary = {"type": "compaction", "id": "c", "encrypted_content": "SUMMARY"}
    call = {"type": "function_call", "call_id": "a", "name": "log", "arguments": '{"text": "Hi"}'}
    runner, options = MindfileRunner(memory), {"session": agents.SQLiteSession("c1")}
    first = run(runner, agent, "Hello", {"output": [summary, call]}, "Hi.", **options)
    for script in (first, run(runner, agent, "Bye", "Bye.", **options)):
        assert script.seen().split("SUMMARY")[1].count("Berth is D14") == 1


@either_way
@pytest.mark.parametrize("options", [{}, {"run_config": {}}, {"on_stream": lambda event: None}])
def test_an_agent_used_as_a_tool_is_a_child_with_its_own_briefing(
    folder, memory, agent, go, options
):
    research = folder.agent("research")
    research.remember("Trusts the harbour office")
    helper = MindfileAgent("research", model=responses_model(), tools=[agents.function_tool(fetch)])
    agent.tools = [helper.as_tool("research", "Looks things up.", **options)]
    runner = MindfileRunner(lambda a: folder.agent(a.name), conversation="c1", untrusted=["fetch"])
    closed = ("memory_write", {"text": "Club is closed"})
    steps = (("research", {"input": "Is it open?"}), ("fetch", {}), closed, "No.", SAVE, "Closed.")
    script = go(runner, agent, "Look it up", *steps)
    assert ["harbour office" in script.seen(n) for n in (0, 1, 4)] == [False, True, False]
    for earlier, later in pairwise(script.requests[1:4]):
        assert later[: len(earlier)] == earlier
    assert [note.outside for note in (*research.notes(), *memory.notes())] == [False, True, True]
    recorded = research.conversation("c1/subagents").messages()
    assert [(m.role, m.text) for m in recorded] == [
        ("other_agent", "Is it open?"),
        ("agent", "No."),
    ]
    folder.journal.undo(runner.turn.id)
    assert (len(research.notes()), memory.notes()) == (1, [])


def test_the_calls_of_a_plain_agent_used_as_a_tool_are_watched(memory, agent):
    helper = agents.Agent("research", model=responses_model(), tools=[agents.function_tool(fetch)])
    agent.tools = [helper.as_tool("research", "Looks things up.")]
    steps = (("research", {"input": "Open?"}), ("fetch", {}), "No.", SAVE, "Closed.")
    run(MindfileRunner(memory, untrusted=["fetch"]), agent, "Look it up", *steps)
    assert [note.outside for note in memory.notes()] == [True]


def test_a_state_is_stored_and_loaded_between_requests(memory, agent):
    agent.tools = [agents.function_tool(fetch, needs_approval=True)]
    first = MindfileRunner(memory, conversation="c1")
    stored = run(first, agent, "Go", [SAVE, ("fetch", {})]).answer.to_state().to_string()
    state = asyncio.run(agents.RunState.from_string(agent, stored))
    state.approve(state.get_interruptions()[0])
    second = MindfileRunner(memory, conversation="c1", resume=first.turn.id)
    run(second, agent, state, ("log", {"text": "Looked"}), "Done.")
    assert texts(memory.conversation("c1").messages()) == ["Go", "Done."]
    assert len(memory.journal.entries(turn=first.turn.id)) == 2


def test_the_label_follows_previous_response_id(memory, agent):
    agent.tools = [agents.function_tool(fetch)]
    runner = MindfileRunner(memory, untrusted=["fetch"])
    result = run(runner, agent, "Look", ("fetch", {}), "Closed.").answer
    result = run(runner, agent, "Oh", "Yes.", previous_response_id=result.last_response_id).answer
    run(runner, agent, "Note it", SAVE, "Noted.", previous_response_id=result.last_response_id)
    run(runner, agent, "Anew", ("memory_write", {"text": "Locker is K72"}), "Noted.")
    assert {note.text: note.outside for note in memory.notes()} == {
        "Berth is D14": True,
        "Locker is K72": False,
    }
    assert memory.conversations() == []


@pytest.mark.parametrize(
    "behavior",
    ["stop_on_first_tool", lambda _, done: agents.ToolsToFinalOutputResult(True, done[0].output)],
)
def test_a_memory_tool_is_never_the_one_that_ends_the_run(memory, agent, behavior):
    agent = agent.clone(tools=[agents.function_tool(fetch)], tool_use_behavior=behavior)
    steps = (SAVE, [("log", {"text": "Looked"}), ("fetch", {})])
    assert run(MindfileRunner(memory), agent, "Go", *steps).answer.final_output == fetch()
    assert texts(memory.conversation(None).messages()) == ["Go", fetch()]
    assert agent.tool_use_behavior is behavior


def test_several_new_messages_are_all_recorded(memory, agent):
    asked = [{"role": "user", "content": text} for text in ("Hello", "Which berth?")]
    run(MindfileRunner(memory), agent, [*asked, {"role": "system", "content": "Be brief"}], "D14.")
    assert texts(memory.conversation(None).messages()) == ["Hello", "Which berth?", "D14."]


def test_an_agent_that_a_tool_runs_with_the_sdks_runner_is_a_child_too(folder, memory, agent):
    research, started = folder.agent("research"), []
    research.remember("Trusts the harbour office")

    class Hooks(agents.AgentHooks):
        async def on_start(self, context, agent):
            started.append(agent.name)

    tools = [agents.function_tool(fetch)]
    helper = MindfileAgent("research", model=responses_model(), tools=tools, hooks=Hooks())

    async def delegate() -> str:
        """Hand the job on."""
        return (await agents.Runner.run(helper, "Is it open?")).final_output

    agent.tools = [agents.function_tool(delegate)]
    runner = MindfileRunner(lambda a: folder.agent(a.name), conversation="c1", untrusted=["fetch"])
    script = run(runner, agent, "Look", ("delegate", {}), ("fetch", {}), SAVE, "No.", "Closed.")
    assert "harbour office" in script.seen(1) and started == ["research"]
    assert [note.outside for note in research.notes()] == [False, True]
    assert research.conversations() == ["c1/subagents"]
    assert research.conversation("c1/subagents").messages()[0].role == "other_agent"
    assert [(m.text, m.outside) for m in memory.conversation("c1").messages()] == [
        ("Look", False),
        ("Closed.", True),
    ]


def test_a_run_that_was_paused_after_a_handoff_goes_on_with_that_agents_memory(
    folder, memory, agent
):
    memory.remember("Locker is K72")
    agent.tools = [agents.function_tool(fetch, needs_approval=True)]
    triage = MindfileAgent("triage", model=responses_model(), handoffs=[agent])
    runner = MindfileRunner(lambda a: folder.agent(a.name), conversation="c1")
    paused = run(runner, triage, "Go", ("transfer_to_support", {}), ("fetch", {})).answer
    state = asyncio.run(agents.RunState.from_string(triage, paused.to_state().to_string()))
    state.approve(state.get_interruptions()[0])
    assert run(runner, triage, state, "Done.").seen().count("Locker is K72") == 1
    assert texts(memory.conversation("c1").messages()) == ["Go", "Done."]


def test_a_reader_who_leaves_a_finished_run_gets_only_what_they_saw_recorded(memory, agent):
    async def leave():
        result = await MindfileRunner(memory).run_streamed(agent, "Which?")
        async for event in result.stream_events():
            if "delta" in getattr(getattr(event, "data", None), "type", ""):
                await result.run_loop_task
                break

    play(lambda: asyncio.run(leave()), "Your berth is D14.")
    assert texts(memory.conversation(None).messages()) == ["Which?", "Your"]


def test_a_hand_off_is_no_tool_from_outside_then_or_later(memory, agent):
    renamed = agents.handoff(agent, tool_name_override="escalate")
    billing = MindfileAgent("billing", model=responses_model(), handoffs=[renamed])
    triage = MindfileAgent("triage", model=responses_model(), handoffs=[billing])
    options = {"session": agents.SQLiteSession("c1")}
    steps = (("transfer_to_billing", {}), ("escalate", {}), "Hi.")
    run(MindfileRunner(memory), triage, "Hello", *steps, **options)
    run(MindfileRunner(memory), agent, "Note it", SAVE, "Noted.", **options)
    assert [note.outside for note in memory.notes()] == [False]


def test_a_folded_history_does_not_hold_the_first_agents_briefing(folder, memory, agent):
    folder.agent("triage").remember("Is vegan")
    memory.remember("Pays in euros")
    triage = MindfileAgent("triage", model=responses_model(), handoffs=[agent])
    runner = MindfileRunner(lambda agent: folder.agent(agent.name))
    config = agents.RunConfig(nest_handoff_history=True)
    seen = run(
        runner, triage, "Hello", ("transfer_to_support", {}), "Hi.", run_config=config
    ).seen()
    assert "Hello" in seen and "euros" in seen and "vegan" not in seen
