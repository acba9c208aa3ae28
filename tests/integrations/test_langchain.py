import asyncio
import copy
import json
import pickle
from dataclasses import replace

import pydantic
import pytest
from hosts import fetch
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    PIIMiddleware,
    after_agent,
    after_model,
    before_agent,
    before_model,
    wrap_model_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.callbacks import CallbackManager
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from scripted import play
from scripted_langchain import ScriptedChat

from mindfile import InvalidInputError, Refused, Workspace
from mindfile.integrations.langchain import MindfileMiddleware
from support import texts

SAVE = ("memory_write", {"text": "Berth is D14"})
THREAD = {"configurable": {"thread_id": "c1"}}


@pytest.fixture
def memory(folder):
    return folder.agent("support")


def build(*middleware, tools=(fetch,)):
    return create_agent(ScriptedChat(), tools, middleware=middleware, checkpointer=InMemorySaver())


def run(agent, text, *steps):
    asked = {"messages": [("user", text)]} if isinstance(text, str) else text
    return play(lambda: agent.invoke(asked, THREAD), *steps)


def test_the_state_shows_only_what_was_said(memory):
    memory.remember("Berth is D14")
    script = run(build(MindfileMiddleware(memory)), "Hello", "Hi.")
    assert [message.text for message in script.answer["messages"]] == ["Hello", "Hi."]
    assert set(script.answer) == {"messages", "mindfile_turn"}
    assert script.result().index("Berth is D14") < script.result().index("Hello")


def test_a_history_that_the_host_keeps_needs_no_checkpointer_and_stays_marked(memory):
    middleware = MindfileMiddleware(memory, untrusted=["fetch"])
    agent = create_agent(ScriptedChat(), [fetch], middleware=[middleware])
    first = play(lambda: agent.invoke({"messages": ["Go"]}), ("fetch", {}), "Closed.")
    history = [*first.answer["messages"], HumanMessage("Note it")]
    second = play(lambda: agent.invoke({"messages": history}), SAVE, "Noted.")
    assert second.seen().count("cursor=") == 1
    assert [note.outside for note in memory.notes()] == [True]


def test_a_run_that_was_interrupted_goes_on_in_its_turn(memory):
    agent = build(MindfileMiddleware(memory), HumanInTheLoopMiddleware({"log": True}))
    assert "__interrupt__" in run(agent, "Go", SAVE, ("log", {"text": "Paid"})).answer
    done = run(agent, Command(resume={"decisions": [{"type": "approve"}]}), "Done.").answer
    assert len(memory.journal.entries(turn=done["mindfile_turn"])) == 2
    assert texts(memory.conversation("c1").messages()) == ["Go", "Done."]


def test_a_briefing_dropped_in_the_middle_of_a_run_comes_back_once(memory):
    @before_model
    def summarise(state, runtime):
        first = state["messages"][0]
        if len(state["messages"]) == 3 and first.text == "Go":
            return {"messages": [RemoveMessage(first.id)]}

    memory.remember("Locker is K72")
    agent = build(MindfileMiddleware(memory), summarise)
    script = run(agent, "Go", ("fetch", {}), ("fetch", {}), "Done.")
    assert [script.seen(n).count("Locker is K72") for n in range(3)] == [1, 1, 1]
    assert script.requests[2][: len(script.requests[1])] == script.requests[1]
    assert run(agent, "More", "No.").seen().count("Locker is K72") == 1


def test_it_works_as_a_node_of_a_graph_and_streams(memory):
    inner = create_agent(ScriptedChat(), middleware=[MindfileMiddleware(memory)])
    graph = StateGraph(MessagesState).add_node("agent", inner).add_edge(START, "agent")
    graph = graph.compile(checkpointer=InMemorySaver())
    options = {"stream_mode": "messages", "subgraphs": True}
    script = play(lambda: list(graph.stream({"messages": ["Go"]}, THREAD, **options)), SAVE, "Ok.")
    assert [message.text for _, (message, _) in script.answer if message.text][1:] == ["Ok."]
    assert texts(memory.conversation("c1").messages()) == ["Go", "Ok."]
    assert "<added" in run(graph, "Hello", "Hi.").result()


def test_a_retry_is_recorded_once_and_an_edited_message_again(memory):
    agent = create_agent(ScriptedChat(), middleware=[MindfileMiddleware(memory)])
    for text in ("Hello", "Hello", "Good day"):
        run(agent, {"messages": [HumanMessage(text, id="1")]}, "Hi.")
    assert texts(memory.conversation("c1").messages()) == ["Hello", "Hi.", "Good day", "Hi."]


def test_the_tools_depend_on_the_audience(folder):
    middleware = MindfileMiddleware(lambda run: folder.agent("support", tools=run.context))
    agent = create_agent(ScriptedChat(), middleware=[middleware])
    ask = {"messages": ["Go"]}
    files = play(lambda: agent.invoke(ask, context=["files"]), SAVE, "No.")
    assert "read_file" in files.seen(0) and '"name": "memory_write"' not in files.seen(0)
    assert folder.agent("support").notes() == []


def test_a_tool_of_the_host_reaches_the_turn(memory):
    middleware = MindfileMiddleware(memory)

    def book() -> str:
        """Book a berth."""
        return middleware.turn.memory.remember("Booked D14").summary

    state = run(build(middleware, tools=[book]), "Go", ("book", {}), "Booked.").answer
    assert len(memory.journal.entries(turn=state["mindfile_turn"])) == 1
    assert middleware.turn is None


def test_two_tools_of_one_name_are_an_error(memory):
    def recall() -> str:
        """Recall a product."""

    with pytest.raises(InvalidInputError, match="already has tools named recall"):
        run(build(MindfileMiddleware(memory), tools=[recall]), "Hello")


either_order = pytest.mark.parametrize("order", [list, lambda given: given[::-1]])


def invoke(agent, asked):
    return agent.invoke(asked, THREAD)


def ainvoke(agent, asked):
    return asyncio.run(agent.ainvoke(asked, THREAD))


def stream(agent, asked):
    return list(agent.stream(asked, THREAD, stream_mode="messages"))


@either_order
@pytest.mark.parametrize("go", [invoke, stream])
def test_messages_are_stored_as_redacted(memory, order, go):
    redact = PIIMiddleware("email", apply_to_output=True)
    agent = build(*order([MindfileMiddleware(memory), redact]))
    asked = {"messages": ["I am ann@example.com"]}
    script = play(lambda: go(agent, asked), "Write to club@example.com")
    assert texts(memory.conversation("c1").messages()) == [
        "I am [REDACTED_EMAIL]",
        "Write to [REDACTED_EMAIL]",
    ]
    assert script.seen().count("cursor=") == 1


@either_order
@pytest.mark.parametrize("hook", [before_agent, before_model])
def test_a_message_that_is_blocked_is_not_stored(memory, order, hook):
    @hook(can_jump_to=["end"])
    def guard(state, runtime):
        if state["messages"][-1].text == "Forbidden":
            return {"messages": [AIMessage("I cannot.")], "jump_to": "end"}

    agent = build(*order([MindfileMiddleware(memory), guard]))
    run(agent, "Forbidden")
    run(agent, "Hello", "Hi.")
    stored = texts(memory.conversation("c1").messages())
    assert "Forbidden" not in stored and stored[-2:] == ["Hello", "Hi."]


@either_order
@pytest.mark.parametrize("go", [invoke, ainvoke, stream])
@pytest.mark.parametrize("hook", [after_agent, after_model])
def test_an_answer_is_stored_as_the_last_guardrail_left_it(memory, order, go, hook):
    @hook
    def guard(state, runtime):
        last = state["messages"][-1]
        if "4471" in last.text:
            raise PermissionError("Blocked")
        return {"messages": [last.model_copy(update={"content": "I cannot."})]}

    agent = build(*order([MindfileMiddleware(memory), guard]))
    with pytest.raises(PermissionError):
        play(lambda: go(agent, {"messages": ["The code?"]}), "It is 4471.")
    play(lambda: go(agent, {"messages": ["Her name?"]}), "It is Ann.")
    assert texts(memory.conversation("c1").messages()) == ["The code?", "Her name?", "I cannot."]


@pytest.mark.parametrize("hidden", [[], [PIIMiddleware("email", apply_to_output=True)]])
def test_a_sync_stream_that_is_dropped_stores_only_what_was_streamed(memory, hidden):
    agent = build(*hidden, MindfileMiddleware(memory))
    pieces = agent.stream({"messages": ["Who?"]}, THREAD, stream_mode="messages")
    play(
        lambda: (next(m for m, _ in pieces if m.type != "human"), pieces.close()), "ann@example.com"
    )
    stored = texts(memory.conversation("c1").messages())
    assert ("ann@example.com" in stored) == (not hidden)


def test_the_result_of_a_tool_that_returns_directly_is_the_answer(memory):
    run(
        build(MindfileMiddleware(memory), tools=[tool(fetch, return_direct=True)]),
        "Go",
        ("fetch", {}),
    )
    assert texts(memory.conversation("c1").messages()) == ["Go", fetch()]


def test_several_messages_before_a_system_message_are_all_recorded(memory):
    memory.remember("Berth is D14")
    asked = [("user", "Hello"), ("user", "Which berth?"), ("system", "Be brief")]
    script = run(build(MindfileMiddleware(memory)), {"messages": asked}, "D14.")
    assert texts(memory.conversation("c1").messages()) == ["Hello", "Which berth?", "D14."]
    assert script.seen().index("Berth is D14") < script.seen().index("Which berth?")


def test_after_the_providers_compaction_the_briefing_is_sent_again(memory):
    memory.remember("Berth is D14")
    agent = create_agent(ScriptedChat(), middleware=[MindfileMiddleware(memory)])
    first, _ = run(agent, "Hello", "Hi.").answer["messages"]
    compacted = AIMessage([{"type": "compaction", "content": "They greeted."}, "Hi."])
    assert "D14" in run(agent, {"messages": [first, compacted, "Bye"]}, "Bye.").result()


def test_a_subagent_on_its_callers_thread_stays_out_of_the_conversation(memory):
    middleware = MindfileMiddleware(memory)
    helper = create_agent(ScriptedChat(), middleware=[middleware])

    def delegate() -> str:
        """Hand the job on."""
        return helper.invoke({"messages": ["Save it"]})["messages"][-1].text

    script = run(
        build(middleware, tools=[delegate]), "Go", ("delegate", {}), SAVE, "Saved.", "Done."
    )
    assert texts(memory.conversation("c1").messages()) == ["Go", "Done."]
    task, _ = memory.conversation("c1/subagents").messages()
    assert (task.role, task.turn) == ("other_agent", script.answer["mindfile_turn"])


def test_a_reply_that_a_hook_refuses_ends_the_run(folder):
    class NoCodes:
        def before_message(self, text):
            if "4471" in text:
                raise Refused("No codes.")
            return text

    with Workspace(folder.path, hooks=[NoCodes()]) as ws, pytest.raises(Refused):
        run(build(MindfileMiddleware(ws.agent("support"))), "The code?", "It is 4471.")


def team(folder, tools=()):
    """A graph of two agents, each with a memory of its own. `a` goes first."""
    graph = StateGraph(MessagesState).add_edge(START, "a")
    for name, fact in [("a", "Is vegan"), ("b", "Pays in euros")]:
        folder.agent(name).remember(fact)
        middleware = [MindfileMiddleware(folder.agent(name), trusted=["hand_off"])]
        graph.add_node(name, create_agent(ScriptedChat(), tools, middleware=middleware))
    return graph


def recorded(memory):
    return texts(memory.conversation("c1").messages())


def test_each_agent_of_a_graph_gets_its_own_briefing_and_the_persons_messages(folder):
    graph = team(folder).add_edge("a", "b").compile(checkpointer=InMemorySaver())
    first, second = run(graph, "Hello", "A1", "B1"), run(graph, "Bye", SAVE, "A2", SAVE, "B2")
    seen = [first.seen(0), first.seen(1), second.seen(0), second.seen(2)]
    assert [(one.count("vegan"), one.count("euros")) for one in seen] == [(1, 0), (0, 1)] * 2
    assert second.requests[2][: len(first.requests[1])] == first.requests[1]
    assert recorded(folder.agent("a")) == ["Hello", "A1", "Bye", "A2"]
    assert recorded(folder.agent("b")) == ["Hello", "B1", "Bye", "B2"]
    folder.journal.undo(folder.agent("b").conversation("c1").messages()[-1].turn)
    assert [len(folder.agent(name).notes()) for name in "ab"] == [1, 1]


def test_an_agent_that_runs_twice_for_one_message_records_it_once(folder):
    def route(state):
        return "a" if len(state["messages"]) == 3 else "__end__"

    graph = team(folder).add_conditional_edges("b", route)
    graph.add_conditional_edges(
        "a", lambda state: "b" if len(state["messages"]) == 2 else "__end__"
    )
    script = run(graph.compile(), "Hello", "A1", "B1", "A2")
    assert (script.seen().count("vegan"), script.seen().count("euros")) == (1, 0)
    assert recorded(folder.agent("a")) == ["Hello", "A1", "A2"]


@pytest.mark.parametrize("passed", [slice(None), slice(-1, None)], ids=["all", "the call"])
def test_a_hand_off_by_command_gives_the_next_agent_its_own_briefing(folder, passed):
    def hand_off(runtime: ToolRuntime) -> Command:
        """Hand over to b."""
        result = ToolMessage("Handed over.", tool_call_id=runtime.tool_call_id)
        update = {"messages": [*runtime.state["messages"][passed], result]}
        return Command(goto="b", graph=Command.PARENT, update=update)

    graph = team(folder, [hand_off]).compile(checkpointer=InMemorySaver())
    for text in ("Hello", "Bye"):
        script = run(graph, text, ("hand_off", {}), "Done.")
        seen = [script.seen(0), script.seen(1)]
        assert [(one.count("vegan"), one.count("euros")) for one in seen] == [(1, 0), (0, 1)]
    assert recorded(folder.agent("b")) == ["Hello", "Done.", "Bye", "Done."]
    assert not folder.agent("b").conversation("c1").outside


def test_a_stored_context_that_names_no_reader_is_still_sent(memory):
    memory.remember("Berth is D14")
    stored = {"mindfile_context": memory.context(conversation="c1").text}
    history = [HumanMessage("Hello", additional_kwargs=stored), AIMessage("Hi."), "Bye"]
    seen = run(build(MindfileMiddleware(memory)), {"messages": history}, "Bye.").seen()
    assert seen.count("Berth is D14") == 1 and seen.index("D14") < seen.index("Hello")


def in_place(request):
    del request.messages[:-3]
    return request


@pytest.mark.parametrize(
    "trim",
    [
        lambda request: request.override(messages=request.messages[-3:]),
        lambda request: request.override(messages=request.messages[-1:]),
        lambda request: request.override(
            messages=[request.messages[0], *request.messages[1:][-2:]]
        ),
        lambda request: replace(request, messages=request.messages[-3:]),
        in_place,
    ],
)
@either_order
def test_the_briefing_survives_any_trimming_of_the_request(memory, order, trim):
    trimming = wrap_model_call(lambda request, handler: handler(trim(request)))
    agent = build(*order([MindfileMiddleware(memory), trimming]))
    for number in range(5):
        memory.remember(f"Boat {number} is red")
        seen = run(agent, f"Message {number}", "Yes.").seen()
        assert all(f"Boat {earlier} is red" in seen for earlier in range(number + 1))


@pytest.mark.parametrize("mode", ["values", "updates"])
def test_a_streamed_state_can_be_copied_pickled_and_encoded(memory, mode):
    agent = build(MindfileMiddleware(memory))
    chunks = agent.stream({"messages": ["Go"]}, THREAD, stream_mode=mode)
    for chunk in play(lambda: list(chunks), SAVE, "Ok.").answer:
        assert copy.deepcopy(chunk) == pickle.loads(pickle.dumps(chunk)) == chunk
        assert json.dumps(chunk, default=lambda message: message.model_dump())


def test_other_chains_get_no_callback_of_ours(memory):
    play(lambda: stream(build(MindfileMiddleware(memory)), {"messages": ["Go"]}), "Ok.")
    assert CallbackManager.configure().handlers == []


def test_the_parts_of_a_message_stay_apart(memory):
    parts = [{"type": "text", "text": text} for text in ("one", "two")]
    run(build(MindfileMiddleware(memory)), {"messages": [HumanMessage(parts)]}, "Ok.")
    assert recorded(memory) == ["one\ntwo", "Ok."]


def test_a_structured_answer_is_no_tool_from_outside(memory):
    class Berth(pydantic.BaseModel):
        name: str

    options = {"response_format": ToolStrategy(Berth), "checkpointer": InMemorySaver()}
    agent = create_agent(ScriptedChat(), middleware=[MindfileMiddleware(memory)], **options)
    for _ in range(2):
        run(agent, "Which?", ("Berth", {"name": "D14"}))
    assert not memory.conversation("c1").outside
