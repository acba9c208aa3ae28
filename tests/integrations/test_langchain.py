import pytest
from hosts import fetch
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, before_model
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from scripted import play
from scripted_langchain import ScriptedChat

from mindfile import InvalidInputError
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
    assert [message.type for _, (message, _) in script.answer] == ["ai", "tool", "ai"]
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
