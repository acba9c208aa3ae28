import asyncio
import json

import pytest
from hosts import chat_model, fetch
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import ModelRequest, UserPromptPart
from pydantic_ai.models.function import FunctionModel
from scripted import play

from mindfile import InvalidInputError
from mindfile.integrations.pydantic_ai import Mindfile, turn_id
from support import texts

SAVE = ("memory_write", {"text": "Berth is D14"})


@pytest.fixture
def memory(folder):
    return folder.agent("support")


def run(agent, prompt, *steps, **options):
    return play(lambda: asyncio.run(agent.run(prompt, **options)), *steps)


def test_the_context_comes_whole_before_the_prompt(memory):
    memory.remember("Berth is D14")
    script = run(Agent(chat_model(), capabilities=[Mindfile(memory)]), "Hello", "Hi.")
    context = memory.context(conversation=script.answer.conversation_id).text
    assert script.seen().index(json.dumps(context)[1:-1]) < script.seen().index("Hello")


def test_it_can_be_given_for_one_run_and_follows_the_history(memory):
    agent, options = Agent(chat_model()), {"capabilities": [Mindfile(memory)]}
    first = run(agent, "Note it", SAVE, "Noted.", **options).answer
    second = run(agent, "Hello", "Hi.", message_history=first.all_messages(), **options)
    assert "<added" in second.seen()
    assert len(memory.conversation(first.conversation_id).messages()) == 4


def test_a_history_processor_that_drops_the_briefing_brings_it_back(memory):
    memory.remember("Berth is D14")
    trim = ProcessHistory(lambda messages: messages[-1:])
    agent = Agent(chat_model(), capabilities=[Mindfile(memory), trim])
    history = run(agent, "Hello", "Hi.").answer.all_messages()
    assert run(agent, "Again", "Hi.", message_history=history).seen().count("Berth is D14") == 1


def test_a_prompt_at_the_end_of_the_history_is_the_message(memory):
    memory.remember("Berth is D14")
    agent = Agent(chat_model(), capabilities=[Mindfile(memory)])
    history = [ModelRequest([UserPromptPart("Hello")])]
    assert "D14" in run(agent, None, "Hi.", message_history=history, conversation_id="c1").seen()
    assert texts(memory.conversation("c1").messages()) == ["Hello", "Hi."]


def test_a_run_that_waited_for_approval_goes_on_in_its_turn(memory):
    agent = Agent(
        chat_model(),
        tools=[Tool(fetch, requires_approval=True)],
        output_type=[str, DeferredToolRequests],
        capabilities=[Mindfile(memory, untrusted=["fetch"])],
    )
    paused = run(agent, "Go", SAVE, ("fetch", {}), conversation_id="c1").answer
    approved = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
    options = {"message_history": paused.all_messages(), "deferred_tool_results": approved}
    done = run(agent, None, ("memory_write", {"text": "Club is closed"}), "Closed.", **options)
    assert [note.outside for note in memory.notes()] == [False, True]
    assert texts(memory.conversation("c1").messages()) == ["Go", "Closed."]
    memory.journal.undo(turn_id(done.answer))
    assert memory.notes() == []


def test_a_streamed_run_is_recorded(memory):
    async def words(messages, info):
        for word in ("Good ", "day."):
            yield word

    async def stream():
        agent = Agent(FunctionModel(stream_function=words), capabilities=[Mindfile(memory)])
        async with agent.run_stream("Hello", conversation_id="c1") as result:
            await result.get_output()
        return result

    result = asyncio.run(stream())
    messages = memory.conversation("c1").messages()
    assert texts(messages) == ["Hello", "Good day."]
    assert turn_id(result) == messages[0].turn


def test_a_missing_person_ends_the_run_before_the_model_is_asked(folder):
    capability = Mindfile(lambda ctx: folder.agent("support", person=ctx.deps))
    with pytest.raises(InvalidInputError, match="person"):
        run(Agent(chat_model(), capabilities=[capability]), "Hello")


def test_an_async_function_cannot_pick_the_handle(memory):
    async def pick(ctx):
        return memory

    with pytest.raises(InvalidInputError, match="Drop `async`"):
        Mindfile(pick)
