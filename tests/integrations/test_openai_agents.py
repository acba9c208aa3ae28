import asyncio
from dataclasses import dataclass

import agents
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from hosts import fetch, responses_model
from scripted import play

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


def test_run_sync_with_a_session(memory, agent):
    runner, session = MindfileRunner(memory), agents.SQLiteSession("c1")
    play(lambda: runner.run_sync(agent, "Note it", session=session), SAVE, "Noted.")
    script = play(lambda: runner.run_sync(agent, "Hello", session=session), "Hi.")
    assert "<added" in script.result()
    assert texts(memory.conversation("c1").messages()) == ["Note it", "Noted.", "Hello", "Hi."]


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
    assert "D14" not in run(bo, result.last_agent, "Hello", ("memory_read", {}), "Hi.").seen()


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
