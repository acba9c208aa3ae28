import asyncio
import json

import anthropic
import openai
import pytest
from scripted import client, play

from mindfile import InvalidInputError, LimitError
from mindfile.integrations.chat import AnthropicChat, OpenAIChat, OpenAIResponses
from support import texts

WEATHER = {"name": "weather", "description": "", "parameters": {"type": "object"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}


@pytest.fixture
def memory(folder):
    return folder.agent("support")


def claude(chat, message, *steps):
    create = client(anthropic.Anthropic).messages.create
    return play(lambda: chat.send(message, create, model="scripted", max_tokens=100), *steps)


def gpt(chat, message, *steps):
    create = client(openai.OpenAI).chat.completions.create
    return play(lambda: chat.send(message, create, model="scripted"), *steps)


def test_a_history_stored_as_json_goes_on_without_a_second_briefing(memory):
    memory.remember("Berth is D14")
    chat = AnthropicChat(memory, conversation="c1")
    claude(chat, "Hello", ("recall", {"query": "oars"}), "Hi.")
    again = AnthropicChat(memory, conversation="c1", messages=json.loads(json.dumps(chat.messages)))
    assert claude(again, "Bye", "Bye.").seen().count("Berth is D14") == 1


def test_a_trimmed_history_gets_the_briefing_again(memory):
    memory.remember("Berth is D14")
    chat = OpenAIChat(memory)
    gpt(chat, "Hello", "Hi.")
    memory.remember("Locker is K72")
    gpt(chat, "Hello again", "Hi.")
    del chat.messages[:2]
    assert "Berth is D14" in gpt(chat, "Bye", "Bye.").result()


def test_content_parts_are_kept_and_only_their_text_is_recorded(memory):
    chat = AnthropicChat(memory, conversation="c1")
    script = claude(chat, [IMAGE, {"type": "text", "text": "What boat is this?"}], "A skiff.")
    assert script.requests[0][-1]["content"][1] == IMAGE
    assert texts(memory.conversation("c1").messages()) == ["What boat is this?", "A skiff."]


def test_a_context_pasted_as_a_first_part_is_not_taken_for_ours(memory):
    chat = AnthropicChat(memory)
    claude(chat, "Hello", "Hi.")
    change = memory.remember("Berth is D14")
    pasted = memory.context().text
    memory.journal.undo(change.id)
    claude(chat, [{"type": "text", "text": pasted}, IMAGE], "What is that?")
    memory.remember("Berth is D14")
    assert "Berth is D14" in claude(chat, "Bye", "Bye.").result()


def test_malformed_json_and_unknown_tools_are_errors_for_the_model(memory):
    chat = OpenAIChat(memory, tools=OpenAIChat.definitions([WEATHER]), run_tool=lambda *_: 1 / 0)
    script = gpt(chat, "Go", ("memory_write", '{"text": '), ("weather", "[1"), ("sing", {}), "Oh.")
    assert "Error: The arguments are not valid JSON" in script.result(1)
    assert "Error: The arguments must be a JSON object" in script.result(2)
    assert "Error: There is no tool 'sing'" in script.result(3)


def test_a_failing_tool_of_the_host_leaves_a_history_that_the_api_accepts(memory):
    chat = OpenAIChat(memory, tools=OpenAIChat.definitions([WEATHER]), run_tool=lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        gpt(chat, "Go", [("memory_write", {"text": "Berth is D14"}), ("weather", {})])
    assert [message["role"] for message in chat.messages] == ["user"]
    assert texts(memory.notes()) == ["Berth is D14"]


def test_an_async_tool_of_the_host_is_awaited(memory):
    async def run_tool(name, arguments):
        return {"wind": arguments["port"]}

    chat = OpenAIChat(memory, tools=OpenAIChat.definitions([WEATHER]), run_tool=run_tool)
    create = client(openai.AsyncOpenAI).chat.completions.create
    steps = (("weather", {"port": "Bergen"}), "Windy.")
    script = play(lambda: asyncio.run(chat.asend("Go", create, model="scripted")), *steps)
    assert script.requests[1][-1]["content"] == '{"wind": "Bergen"}'
    with pytest.raises(InvalidInputError, match="Use asend"):
        gpt(chat, "Go", *steps)


def test_a_tool_that_the_provider_runs_can_be_untrusted(memory):
    chat = AnthropicChat(memory, untrusted="web_search")
    chat.begin("Look it up")
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    assert chat.receive({"content": [search], "stop_reason": "pause_turn"})
    assert chat.turn.outside
    assert chat.begin("The history still holds that page").outside


def test_a_call_that_was_cut_short_saves_nothing(memory):
    chat = AnthropicChat(memory)
    chat.begin("Note it")
    call = {"type": "tool_use", "id": "a", "name": "memory_write", "input": {"text": "Berth is"}}
    assert chat.receive({"content": [call], "stop_reason": "max_tokens"})
    assert chat.messages[-1]["content"][0]["is_error"]
    assert memory.notes() == []


def test_a_model_that_never_answers_is_stopped(memory):
    with pytest.raises(LimitError, match="after 2 requests"):
        gpt(OpenAIChat(memory, max_steps=2), "Go", *[("memory_read", {})] * 3)


def test_mistakes_of_the_host_are_named(memory, folder):
    recall = OpenAIChat.definitions([{**WEATHER, "name": "recall"}])
    for mistake, says in [
        (lambda: OpenAIChat(folder), "must be a handle"),
        (lambda: OpenAIChat(memory, untrusted=[print]), "names of tools"),
        (lambda: OpenAIChat(memory).request(), "No turn has begun"),
        (lambda: OpenAIChat(memory).begin(" "), "empty"),
        (lambda: OpenAIChat(memory).begin(None), "must be text"),
        (lambda: OpenAIChat(memory).send("Hi", print, tools=[]), "tools cannot be set"),
        (lambda: OpenAIChat(memory).send("Hi", lambda **_: iter([])), "not a stream"),
        (lambda: OpenAIChat(memory, tools=recall).begin("Hi"), "already has tools named recall"),
    ]:
        with pytest.raises(InvalidInputError, match=says):
            mistake()


@pytest.mark.parametrize("before", [(), (("log", {"text": "Looked"}),)])
def test_a_retry_after_an_error_goes_on_with_the_turn(memory, before):
    tools = OpenAIChat.definitions([WEATHER])
    chat = OpenAIChat(memory, conversation="c", tools=tools, run_tool=lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        gpt(chat, "Go", *before, ("weather", {}))
    turn = chat.turn
    gpt(chat, "Go", "Done.")
    assert chat.turn is turn
    assert [message["role"] for message in chat.messages].count("user") == 1
    gpt(chat, "Go", "Again.")
    assert texts(memory.conversation("c").messages()) == ["Go", "Done.", "Go", "Again."]


def test_asend_names_a_client_that_is_not_async(memory):
    with pytest.raises(InvalidInputError, match="not async"):
        asyncio.run(OpenAIChat(memory).asend("Hi", lambda **_: {}))


def test_a_refusal_is_the_answer(memory):
    message = {"role": "assistant", "content": None, "refusal": "I cannot."}
    item = {"type": "message", "role": "assistant"}
    item["content"] = [{"type": "refusal", "refusal": "I cannot."}]
    completion = {"choices": [{"message": message}]}
    assert OpenAIChat(memory).send("Hi", lambda **_: completion) == "I cannot."
    assert OpenAIResponses(memory).send("Hi", lambda **_: {"output": [item]}) == "I cannot."
