import asyncio
import json

import anthropic
import openai
import pydantic
import pytest
from scripted import client, play

from mindfile import InvalidInputError, LimitError, ModelError, strip_context
from mindfile.integrations.chat import AnthropicChat, OpenAIChat, OpenAIResponses
from support import texts

WEATHER = {"name": "weather", "description": "", "parameters": {"type": "object"}}
HALF = {"type": "tool_use", "id": "a", "name": "memory_write", "input": {"text": "Berth is"}}
REASONING = {"type": "reasoning", "id": "rs", "summary": []}
SUMMARY = {"type": "compaction", "content": "They greeted."}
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


def responses(chat, message, *steps, **options):
    create = client(openai.OpenAI).responses.create
    return play(lambda: chat.send(message, create, model="scripted", **options), *steps)


def item(text, **more):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "m", "role": "assistant", "content": content, **more}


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


@pytest.mark.parametrize(
    "pending", [{"content": [{"type": "text", "text": "Hi"}]}, {"content": "Hi", "name": "ann"}]
)
def test_a_message_that_the_hosts_history_ends_in_is_not_sent_twice(memory, pending):
    chat = OpenAIChat(memory, messages=[{"role": "user", **pending}])
    chat.begin("Hi")
    assert len(chat.messages) == 1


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


@pytest.mark.parametrize(
    "reason",
    ["refusal", "model_context_window_exceeded", "end_turn", "server_timeout", "new", None],
)
def test_a_response_that_anthropic_stopped_runs_no_call(memory, reason):
    chat = AnthropicChat(memory)
    stopped = {"content": [{"type": "text", "text": "Let me"}, HALF], "stop_reason": reason}
    assert claude(chat, "Note it", stopped).answer == "Let me"
    assert memory.notes() == []
    assert chat.messages[-1]["content"][0]["tool_use_id"] == "a"  # no call is left unanswered


@pytest.mark.parametrize(("reason", "then"), [("length", ["Sorry."]), ("content_filter", [])])
def test_a_completion_that_was_stopped_runs_no_call(memory, reason, then):
    function = {"name": "memory_write", "arguments": '{"text": "Berth is"}'}
    call = {"id": "a", "type": "function", "function": function}
    choice = {"message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": reason}
    gpt(OpenAIChat(memory), "Note it", {"choices": [choice]}, *then)
    assert memory.notes() == []


@pytest.mark.parametrize("summary", [SUMMARY, {**SUMMARY, "signature": "s"}])
def test_after_a_pause_for_compaction_the_briefing_is_sent_again(memory, summary):
    memory.remember("Berth is D14")
    chat = AnthropicChat(memory)
    script = claude(chat, "Hello", {"content": [summary], "stop_reason": "compaction"}, "Hi.")
    assert script.answer == "Hi."
    before, after = script.seen().split("They greeted.")
    assert "Berth is D14" in after and ("Hello" in before) == ("signature" not in summary)
    assert "Berth is D14" not in claude(chat, "Bye", "Bye.").result()


@pytest.mark.parametrize("text", ["They greeted.", None])
def test_a_compaction_in_an_answer_brings_the_briefing_back_unless_it_failed(memory, text):
    memory.remember("Berth is D14")
    chat = AnthropicChat(memory)
    claude(
        chat, "Hello", {"content": [{**SUMMARY, "content": text}, {"type": "text", "text": "Hi"}]}
    )
    assert ("Berth is D14" in claude(chat, "Bye", "Bye.").result()) == bool(text)


def test_after_openais_compaction_the_briefing_is_sent_again(memory):
    memory.remember("Berth is D14")
    summary = {"type": "compaction", "id": "c", "encrypted_content": "x", "created_by": "server"}
    call = {"type": "function_call", "call_id": "a", "name": "memory_read", "arguments": "{}"}
    script = responses(OpenAIResponses(memory), "Hello", {"output": [summary, call]}, "Hi.")
    assert "cursor=" in script.result() and "created_by" not in script.seen()


def test_citations_and_a_container_are_passed_on(memory):
    cited = {"type": "char_location", "cited_text": "D14", "document_index": 0}
    cited |= {"document_title": None, "start_char_index": 0, "end_char_index": 3}
    blocks = [
        {"type": "text", "text": "It is "},
        {"type": "text", "text": "D14", "citations": [cited]},
    ]
    container = {"id": "box", "expires_at": "2030-01-01T00:00:00Z"}
    paused = {"content": blocks, "stop_reason": "pause_turn", "container": container}
    script = claude(AnthropicChat(memory), "Which?", paused, {"content": blocks})
    assert script.answer == "It is D14"
    assert script.requests[1][-1]["content"] == blocks
    assert [body.get("container") for body in script.bodies] == [None, "box"]


class Berth(pydantic.BaseModel):
    name: str


@pytest.mark.parametrize(
    ("kind", "parse", "options"),
    [
        (OpenAIChat, lambda: client(openai.OpenAI).chat.completions.parse, "response_format"),
        (OpenAIResponses, lambda: client(openai.OpenAI).responses.parse, "text_format"),
        (AnthropicChat, lambda: client(anthropic.Anthropic).messages.parse, "output_format"),
    ],
)
def test_what_the_sdk_parsed_is_not_sent_back(memory, kind, parse, options):
    chat, options = kind(memory), {options: Berth, "model": "scripted"}
    if kind is AnthropicChat:
        options["max_tokens"] = 100
    save = ("memory_write", {"text": "Berth is D14", "topic": None})
    script = play(lambda: chat.send("Which?", parse(), **options), save, '{"name": "D14"}')
    assert script.answer == '{"name": "D14"}'
    assert texts(memory.notes()) == ["Berth is D14"]
    assert "parsed" not in json.dumps(chat.messages)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(
    ("response", "says"),
    [
        (
            {"status": "failed", "error": {"code": "server_error", "message": "Overload"}},
            "Overload",
        ),
        ({"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}, "filter"),
        ({"output": [REASONING]}, "no answer"),
        ({"output": [item("Let me look", phase="commentary")]}, "no answer"),
    ],
)
def test_a_response_that_failed_is_an_error_and_leaves_the_history(
    memory, response, says, is_streamed
):
    call = {"type": "function_call", "call_id": "a", "name": "memory_write"}
    response = {"output": [REASONING, {**call, "arguments": '{"text": "Berth is"}'}], **response}
    chat, api = OpenAIResponses(memory, conversation="c"), client(openai.OpenAI).responses

    def ask():
        if is_streamed:
            return "".join(chat.stream("Go", api.stream, model="scripted"))
        return chat.send("Go", api.create, model="scripted")

    with pytest.raises(ModelError, match=says):
        play(ask, response)
    assert (len(chat.messages), memory.notes()) == (1, [])
    assert play(ask, "Done.").answer == "Done."
    assert texts(memory.conversation("c").messages()) == ["Go", "Done."]


def test_commentary_stays_in_the_history_and_out_of_the_answer(memory):
    chat = OpenAIResponses(memory)
    output = [item("Let me look", phase="commentary"), item("D14", phase="final_answer")]
    assert responses(chat, "Which?", {"output": [*output, REASONING]}).answer == "D14"
    assert chat.messages[1:] == output


def test_a_custom_tool_is_run_and_answered(memory):
    tools = [{"type": "custom", "name": "sql"}]
    chat = OpenAIResponses(memory, tools=tools, run_tool=lambda name, given: given["input"].upper())
    call = {"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "select 1"}
    answer = responses(chat, "Go", {"output": [call]}, "One.").requests[1][-1]
    assert answer == {"type": "custom_tool_call_output", "call_id": "a", "output": "SELECT 1"}


def test_the_label_follows_a_previous_response_id(memory):
    search = {"type": "web_search_call", "id": "ws", "status": "completed"}
    found = {"id": "resp_a", "output": [search, item("Closed.")]}
    responses(OpenAIResponses(memory, untrusted=["web_search"]), "Look", found)
    save = ("memory_write", {"text": "Club is closed"})
    responses(OpenAIResponses(memory), "Note it", save, "Ok.", previous_response_id="resp_a")
    assert [note.outside for note in memory.notes()] == [True]


def test_a_stream_that_is_closed_ends_the_turn_with_what_was_shown(memory):
    chat = AnthropicChat(memory, conversation="c")
    opened = client(anthropic.Anthropic).messages.stream
    pieces = chat.stream("Which?", opened, model="scripted", max_tokens=9)
    play(lambda: (next(pieces), next(pieces), pieces.close()), "Your berth is D14.")
    assert chat.messages[-1] == {"role": "assistant", "content": "Your berth"}
    assert texts(memory.conversation("c").messages()) == ["Which?", "Your berth"]


def test_a_loop_of_the_hosts_can_break_off(memory):
    chat = OpenAIChat(memory, conversation="c")
    chat.begin("Which?")
    chat.break_off("Your berth")
    assert texts(memory.conversation("c").messages()) == ["Which?", "Your berth"]


def test_send_takes_the_options_of_one_message(memory):
    chat, create = (
        OpenAIChat(memory, conversation="c"),
        client(openai.OpenAI).chat.completions.create,
    )
    play(lambda: chat.send("Psst", create, model="m", turn_options={"record": False}), "Yes?")
    play(lambda: chat.send("Hello", create, model="m", turn_options={"message_id": "7"}), "Hi.")
    assert [(m.id == "7", m.text) for m in memory.conversation("c").messages()] == [
        (True, "Hello"),
        (False, "Hi."),
    ]


@pytest.mark.parametrize(
    "call",
    [
        {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}},
        {"type": "apply_patch_call", "call_id": "a"},
        {"type": "computer_call", "call_id": "a"},
        {"type": "mcp_approval_request", "id": "a", "name": "send"},
    ],
    ids=lambda call: call["type"],
)
def test_a_call_that_cannot_be_answered_is_an_error_and_stays_out_of_the_history(memory, call):
    chat = OpenAIResponses(memory, tools=[{"type": "shell"}], run_tool=lambda *_: "Done")
    with pytest.raises(InvalidInputError, match=call["type"]):
        responses(chat, "Go", {"output": [item("Let me see."), call]})
    assert [message["role"] for message in chat.messages] == ["user"]


def test_a_function_call_of_the_older_kind_is_an_error(memory):
    message = {"role": "assistant", "function_call": {"name": "weather", "arguments": "{}"}}
    with pytest.raises(InvalidInputError, match="function_call"):
        gpt(OpenAIChat(memory), "Go", {"choices": [{"message": message}]})


def test_a_shell_that_the_provider_ran_needs_no_answer(memory):
    ran = [{"type": kind, "call_id": "a"} for kind in ("shell_call", "shell_call_output")]
    script = responses(OpenAIResponses(memory), "Go", {"output": [*ran, item("Done.")]})
    assert script.answer == "Done."


PICTURE = {"type": "input_image", "image_url": "data:image/png;base64,AA=="}
CAPTION = {"type": "text", "text": "A boat"}
ASK = {AnthropicChat: claude, OpenAIChat: gpt, OpenAIResponses: responses}


def returning(kind, memory, result):
    chat = kind(memory, tools=kind.definitions([WEATHER]), run_tool=lambda *_: result)
    last = ASK[kind](chat, "Go", ("weather", {}), "Ok.").requests[1][-1]
    last = last["content"][0] if kind is AnthropicChat else last
    return last.get("content") or last["output"]


@pytest.mark.parametrize(
    ("kind", "result", "sent"),
    [
        (AnthropicChat, IMAGE, [IMAGE]),
        (AnthropicChat, [CAPTION, IMAGE], [CAPTION, IMAGE]),
        (OpenAIResponses, [PICTURE], [PICTURE]),
        (AnthropicChat, {"type": "image", "name": "a"}, '{"type": "image", "name": "a"}'),
        (OpenAIChat, [], "[]"),
        (OpenAIChat, ["\ud800"], '["\\ud800"]'),
        *((kind, {"n": "Привет"}, '{"n": "Привет"}') for kind in ASK),
    ],
)
def test_a_tools_blocks_and_letters_reach_the_model_as_they_are(memory, kind, result, sent):
    assert returning(kind, memory, result) == sent


@pytest.mark.parametrize(
    ("kind", "result"),
    [
        (OpenAIChat, IMAGE),
        (AnthropicChat, PICTURE),
        (AnthropicChat, [IMAGE, 1]),
        (OpenAIChat, b"a"),
    ],
)
def test_a_result_that_the_api_does_not_take_is_an_error(memory, kind, result):
    with pytest.raises(InvalidInputError, match="run_tool returned"):
        returning(kind, memory, result)


def test_a_result_with_a_to_dict_of_its_own_is_not_taken_for_an_object_of_the_sdk(memory):
    class Table:
        def to_dict(self):
            return {"wind": 5}

        def __str__(self):
            return "wind 5"

    assert returning(OpenAIChat, memory, Table()) == '"wind 5"'


def test_a_tool_of_the_host_with_the_name_of_a_memory_tool_counts_as_outside(folder, memory):
    folder.configure(deny=["recall"])
    tools = OpenAIChat.definitions([{**WEATHER, "name": "recall"}])
    chat = OpenAIChat(memory, tools=tools, run_tool=lambda *_: "A page")
    gpt(chat, "Go", ("recall", {}), "Ok.")
    assert chat.turn.outside


def test_a_stored_message_can_be_shown_without_its_context(memory):
    memory.remember("Berth is D14")
    chat = OpenAIChat(memory)
    gpt(chat, "Hello", "Hi.")
    assert strip_context("".join(part["text"] for part in chat.messages[0]["content"])) == "Hello"
