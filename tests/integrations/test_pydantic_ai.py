import asyncio
import json
from dataclasses import replace
from datetime import date
from functools import partial

import openai
import pydantic
import pydantic_ai
import pytest
from hosts import chat_model, fetch
from pydantic_ai import (
    Agent,
    BinaryImage,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    Tool,
)
from pydantic_ai.capabilities import AbstractCapability, CompactionResult, ProcessHistory
from pydantic_ai.exceptions import SkipModelRequest
from pydantic_ai.messages import (
    CompactionPart,
    FilePart,
    ModelRequest,
    ModelResponse,
    TextPart,
    UserPromptPart,
)
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from scripted import client, play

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
    body = memory.context().text.partition("\n")[2]
    assert script.seen().index(json.dumps(body)[1:-1]) < script.seen().index("Hello")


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


either_order = pytest.mark.parametrize("order", [list, lambda given: given[::-1]])


def responses_model():
    provider = OpenAIProvider(openai_client=client(openai.AsyncOpenAI))
    return OpenAIResponsesModel("scripted", provider=provider)


class BlockBefore(AbstractCapability):
    async def before_model_request(self, ctx, request_context):
        raise SkipModelRequest(ModelResponse([TextPart("I cannot.")]))


class BlockBeside(AbstractCapability):
    async def wrap_model_request(self, ctx, *, request_context, handler):
        await handler(request_context)
        raise SkipModelRequest(ModelResponse([TextPart("I cannot.")]))


class BlockAnswer(AbstractCapability):
    async def after_run(self, ctx, *, result):
        raise PermissionError("Blocked")


@either_order
@pytest.mark.parametrize(("guard", "steps"), [(BlockBefore, []), (BlockBeside, ["Here."])])
def test_a_message_that_is_blocked_is_not_stored(memory, order, guard, steps):
    agent = Agent(chat_model(), capabilities=order([Mindfile(memory), guard()]))
    assert run(agent, "Forbidden", *steps, conversation_id="c1").answer.output == "I cannot."
    assert memory.conversation("c1").messages() == []


@either_order
def test_an_answer_that_is_blocked_is_not_stored(memory, order):
    agent = Agent(chat_model(), capabilities=order([Mindfile(memory), BlockAnswer()]))
    with pytest.raises(PermissionError):
        run(agent, "Tell me", "The code is 4471.", conversation_id="c1")
    assert texts(memory.conversation("c1").messages()) == ["Tell me"]


@either_order
@pytest.mark.parametrize(
    "anew", [lambda part, text: replace(part, content=text), lambda _, text: UserPromptPart(text)]
)
def test_a_message_is_stored_as_a_processor_redacted_it(memory, order, anew):
    def redact(part):
        is_prompt = isinstance(part, UserPromptPart)
        return anew(part, part.content.replace("4471", "[code]")) if is_prompt else part

    process = ProcessHistory(lambda history: [ModelRequest([*map(redact, history[-1].parts)])])
    agent = Agent(chat_model(), capabilities=order([Mindfile(memory), process]))
    result = run(agent, "It is 4471", "Ok.", conversation_id="c1").answer
    messages = memory.conversation("c1").messages()
    assert texts(messages) == ["It is [code]", "Ok."]
    assert turn_id(result) == messages[0].turn


def test_after_the_providers_compaction_the_briefing_is_sent_again(memory):
    memory.remember("Berth is D14")
    summary = {"type": "compaction", "id": "c", "encrypted_content": "SUMMARY"}
    call = {"type": "function_call", "call_id": "a", "name": "log", "arguments": '{"text": "Hi"}'}
    agent = Agent(responses_model(), capabilities=[Mindfile(memory)])
    first = run(agent, "Hello", {"output": [summary, call]}, "Hi.")
    second = run(agent, "Bye", "Bye.", message_history=first.answer.all_messages())
    for script in (first, second):
        assert script.seen().split("SUMMARY")[1].count("Berth is D14") == 1
    assert second.requests[0][: len(first.requests[1])] == first.requests[1]


@either_order
def test_the_briefing_outlives_a_summary_that_a_capability_writes(memory, order):
    class Summarise(AbstractCapability):
        async def before_model_request(self, ctx, request_context):
            if ctx.prompt == "Again":
                ctx.request_compaction()
            return request_context

        async def compact_history(self, ctx, request):
            part = CompactionPart("They greeted.")
            messages = [ModelRequest([part]), request.messages[-1]]
            return CompactionResult(messages=messages, part=part, handler="test")

    memory.remember("Berth is D14")
    agent = Agent(chat_model(), capabilities=order([Mindfile(memory), Summarise()]))
    history = run(agent, "Hello", "Hi.").answer.all_messages()
    second = run(agent, "Again", "Hi.", message_history=history)
    third = run(agent, "Bye", "Bye.", message_history=second.answer.all_messages())
    assert "They greeted." in second.seen() and second.seen().count("Berth is D14") == 1
    assert third.requests[0][: len(second.requests[0])] == second.requests[0]
    assert third.seen().count("Berth is D14") == 1


def test_an_agent_that_a_tool_awaits_is_a_child(memory):
    capability = Mindfile(memory, untrusted=["fetch"])
    helper = Agent(chat_model(), capabilities=[capability])

    async def delegate(ctx: RunContext, task: str) -> str:
        return (await helper.run(task, usage=ctx.usage, conversation_id="job")).output

    agent = Agent(chat_model(), tools=[fetch, delegate], capabilities=[capability])
    steps = (("fetch", {}), ("delegate", {"task": "Save it"}), SAVE, "Saved.", "Done.")
    result = run(agent, "Go", *steps).answer
    assert [note.outside for note in memory.notes()] == [True]
    assert memory.conversation("job").messages()[0].role == "other_agent"
    memory.journal.undo(turn_id(result))
    assert memory.notes() == []


def test_the_label_follows_a_previous_response_id(memory):
    capability = Mindfile(memory, untrusted=["fetch"])
    agent = Agent(responses_model(), tools=[fetch], capabilities=[capability])
    last = run(agent, "Look", ("fetch", {}), "Closed.").answer.response.provider_response_id
    run(agent, "Note it", SAVE, "Ok.", model_settings={"openai_previous_response_id": last})
    assert [note.outside for note in memory.notes()] == [True]


def test_an_image_is_recorded_without_its_bytes(memory):
    image = BinaryImage(b"\x89PNG" * 500_000, media_type="image/png")
    drawn = ModelResponse([TextPart("Your boat."), FilePart(image)])
    model = FunctionModel(lambda *_: drawn, profile={"supports_image_output": True})
    agent = Agent(model, output_type=BinaryImage, capabilities=[Mindfile(memory)])
    assert run(agent, "Draw it", conversation_id="c1").answer.output.data == image.data
    assert memory.conversation("c1").messages()[1].text == "Your boat.\n(A file of type image/png.)"


def test_structured_output_is_recorded_as_compact_json_without_its_bytes(memory):
    class Booking(pydantic.BaseModel):
        name: str
        days: set[date]
        scan: bytes

    agent = Agent(chat_model(), output_type=Booking, capabilities=[Mindfile(memory)])
    booking = {"name": "Åsa", "days": ["2030-03-05"], "scan": "PNG"}
    run(agent, "Book it", ("final_result", booking), conversation_id="c1")
    recorded = memory.conversation("c1").messages()[1].text
    assert recorded == '{"name":"Åsa","days":["2030-03-05"],"scan":"(3 bytes)"}'


def test_it_works_inside_a_wrapper_and_from_a_function(memory):
    for capability in (Mindfile(memory).prefix_tools("my"), lambda ctx: Mindfile(memory)):
        result = run(Agent(chat_model(), capabilities=[capability]), "Hello", "Hi.").answer
        assert texts(memory.conversation(result.conversation_id).messages()) == ["Hello", "Hi."]


def test_an_output_tool_is_no_tool_from_outside(memory):
    output = pydantic_ai.ToolOutput(int, name="berth")
    agent = Agent(chat_model(), output_type=output, capabilities=[Mindfile(memory)])
    history = None
    for _ in range(2):
        ask = partial(agent.run_sync, "Which?", message_history=history, conversation_id="c1")
        history = play(ask, ("berth", {"response": 14})).answer.all_messages()
    assert not memory.conversation("c1").outside


@pytest.mark.parametrize("hook", ["before", "prepare", "wrap"])
def test_the_briefing_survives_a_capability_that_trims_the_request(memory, hook):
    def trimmed(request):
        return replace(request, messages=request.messages[-1:])

    async def change(self, ctx, request_context):
        return trimmed(request_context)

    async def wrap(self, ctx, *, request_context, handler):
        return await handler(trimmed(request_context))

    methods = {f"{hook}_model_request": wrap if hook == "wrap" else change}
    trimming = type("Trimming", (AbstractCapability,), methods)()
    memory.remember("Berth is D14")
    agent, history = Agent(chat_model(), capabilities=[Mindfile(memory), trimming]), None
    for number in range(3):
        script = play(partial(agent.run_sync, f"Message {number}", message_history=history), "Yes.")
        history = script.answer.all_messages()
        assert script.seen().count("Berth is D14") == 1


def test_a_capability_of_the_runs_takes_the_place_of_the_agents(folder, memory):
    memory.remember("Berth is D14")
    folder.agent("billing").remember("Pays in euros")
    agent = Agent(chat_model(), capabilities=[Mindfile(memory)])
    seen = run(agent, "Hello", "Hi.", capabilities=[Mindfile(folder.agent("billing"))]).seen()
    assert "Pays in euros" in seen and "is D14" not in seen
