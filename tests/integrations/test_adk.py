"""What is particular to Google's ADK. test_every_adapter.py has the rest."""

import asyncio
import gc
import weakref

import pytest
from google.adk.agents import LlmAgent, ParallelAgent
from google.adk.apps import App
from google.adk.apps.app import EventsCompactionConfig
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.models import LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, FunctionTool
from google.adk.workflow import START, Workflow
from google.genai import types
from hosts import fetch
from scripted import Script, current
from scripted_adk import ScriptedLlm, said

from mindfile import NotFoundError
from mindfile.integrations import capture_turns
from mindfile.integrations.adk import MindfilePlugin, turn_id
from support import texts

SAVE = ("memory_write", {"text": "Berth is D14"})
UNTRUSTED = ("fetch", "google_search")


def agent(name="support", **options):
    return LlmAgent(name=name, model=ScriptedLlm(), **options)


class Chat:
    """One session of an app in which each agent has the memory of its name."""

    def __init__(self, ws, root, *others, memory=None, untrusted=UNTRUSTED, **options):
        memory = memory or (lambda ctx: ws.agent(ctx.agent_name, person=ctx.user_id))
        plugins = [MindfilePlugin(memory, untrusted=untrusted), *others]
        self.runner = InMemoryRunner(app=App(name="a", root_agent=root, plugins=plugins, **options))
        self.where = {"user_id": "ann", "session_id": "c"}
        asyncio.run(self.runner.session_service.create_session(app_name="a", **self.where))

    def say(self, message, *steps):
        async def run():
            current.set(script)
            content = types.UserContent(message)
            return [e async for e in self.runner.run_async(new_message=content, **self.where)]

        script = Script(*steps)
        script.events = asyncio.run(run())
        assert script.steps == []
        return script

    def session(self):
        return asyncio.run(self.runner.session_service.get_session(app_name="a", **self.where))


@pytest.fixture
def ann(folder):
    return folder.agent("support", person="ann")


def recorded(memory):
    return [(message.role, message.text) for message in memory.conversation("c").messages()]


def test_the_persons_message_is_left_as_it_is(folder, ann):
    ann.remember("Is vegan")
    chat = Chat(folder, agent())
    script = chat.say("Hello", "Hi.")
    assert "Is vegan" in script.seen() and script.requests[0][-1]["parts"] == [{"text": "Hello"}]
    assert [said(event) for event in chat.session().events] == ["Hello", "Hi."]


def test_each_agent_of_a_hand_off_has_its_own_memory_and_policy(folder, ann):
    ann.remember("Is vegan")
    billing = folder.agent("billing", person="ann")
    billing.remember("Pays in euros")
    folder.configure("billing", deny=["forget"])
    chat = Chat(folder, agent(tools=[fetch], sub_agents=[agent("billing")]))
    hand_off = ("transfer_to_agent", {"agent_name": "billing"})
    script = chat.say("My bill", SAVE, ("fetch", {}), hand_off, SAVE, "Paid.")
    assert "vegan" in script.seen(0) and "euros" not in script.seen(0)
    assert "euros" in script.seen() and "vegan" not in script.seen()
    assert "memory_forget" in script.seen(0) and "memory_forget" not in script.seen()
    assert recorded(billing) == [("person", "My bill"), ("agent", "Paid.")]
    assert [note.outside for note in billing.notes()] == [False, True]
    folder.journal.undo(turn_id(script.events))
    assert texts(ann.notes() + billing.notes()) == ["Is vegan", "Pays in euros"]


def test_agents_that_share_a_handle_record_the_message_once(folder, ann):
    ann.remember("Is vegan")
    root = ParallelAgent(name="both", sub_agents=[agent("one"), agent("two")])
    script = Chat(folder, root, memory=ann).say("Hello", "Hi.", "Hi.")
    assert [script.seen(n).count("Is vegan") for n in (0, 1)] == [1, 1]
    assert recorded(ann) == [("person", "Hello"), ("agent", "Hi."), ("agent", "Hi.")]


def test_an_agent_used_as_a_tool_is_a_child(folder, ann):
    helper = folder.agent("research", person="ann")
    chat = Chat(folder, agent(tools=[AgentTool(agent("research", tools=[fetch]))]))
    task = ("research", {"request": "Look it up"})
    script = chat.say("Go", task, ("fetch", {}), SAVE, "Found.", SAVE, "Done.")
    assert [note.outside for note in helper.notes() + ann.notes()] == [True, True]
    task_and_answer = helper.conversation("c/subagents").messages()
    assert [message.role for message in task_and_answer] == ["other_agent", "agent"]
    folder.journal.undo(turn_id(script.events))
    assert helper.notes() == ann.notes() == []


def test_only_what_the_guardrails_pass_is_recorded(folder, ann):
    def screen(callback_context, llm_request):
        (part,) = llm_request.contents[-1].parts
        if "bomb" in part.text:
            return LlmResponse(content=types.ModelContent("I cannot help."))
        part.text = part.text.replace("4111", "[card]")

    class Censor(BasePlugin):
        async def on_event_callback(self, *, invocation_context, event):
            if "secret" in said(event):
                return event.model_copy(update={"content": types.ModelContent("No comment.")})

    chat = Chat(folder, agent(before_model_callback=screen), Censor("censor"))
    chat.say("A bomb, please")
    assert recorded(ann) == []
    chat.say("My card is 4111", "The secret is out.")
    assert recorded(ann) == [("person", "My card is [card]"), ("agent", "No comment.")]


def test_a_run_that_waited_for_approval_goes_on_in_its_turn(folder, ann):
    def pay() -> str:
        """Pay."""
        return "Paid"

    chat = Chat(folder, agent(tools=[FunctionTool(pay, require_confirmation=True)]))
    first = chat.say("Pay it", SAVE, ("pay", {}))
    (asked,) = [c for e in first.events for c in e.get_function_calls() if "confirm" in c.name]
    approval = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": True})
    second = chat.say(types.Part(function_response=approval), ("log", {"text": "Paid"}), "Done.")
    assert second.requests[0][: len(first.requests[-1])] == first.requests[-1]
    assert recorded(ann) == [("person", "Pay it"), ("agent", "Done.")]
    assert len(ann.journal.entries(turn=turn_id(chat.session().events))) == 2


def test_the_briefing_is_sent_again_after_a_compaction(folder, ann):
    ann.remember("Is vegan")
    summarizer = LlmEventSummarizer(llm=ScriptedLlm())
    config = EventsCompactionConfig(summarizer=summarizer, compaction_interval=2, overlap_size=0)
    chat = Chat(folder, agent(), events_compaction_config=config)
    chat.say("Yes", "One.")
    compacting = chat.say("Yes", "Two.", "A summary.")
    assert "vegan" not in compacting.seen()
    seen = chat.say("Yes", "Three.").seen()
    assert "A summary." in seen and "Two." not in seen and seen.count("Is vegan") == 1


def test_a_search_by_the_model_itself_labels_the_turn(folder, ann):
    grounded = {
        "content": {"role": "model", "parts": [{"text": "It is closed."}]},
        "grounding_metadata": {"web_search_queries": ["boat club"]},
    }
    Chat(folder, agent()).say("Is it open?", grounded)
    assert [message.outside for message in ann.conversation("c").messages()] == [False, True]


def test_thoughts_and_pictures_are_not_recorded(folder, ann):
    ann.remember("Is vegan")
    parts = [{"text": "Hmm.", "thought": True}, {"text": "A boat."}]
    picture = types.Part.from_bytes(data=b"\x89PNG", mime_type="image/png")
    script = Chat(folder, agent()).say(picture, {"content": {"role": "model", "parts": parts}})
    assert "Is vegan" in script.seen() and recorded(ann) == [("agent", "A boat.")]


def test_a_cancelled_run_keeps_its_message_and_holds_on_to_nothing(folder, ann):
    async def wait() -> str:
        """Wait."""
        await asyncio.Event().wait()

    async def run():
        current.set(Script(("wait", {})))
        events = chat.runner.run_async(new_message=types.UserContent("Hello"), **chat.where)
        async with asyncio.timeout(None) as limit:
            async for _ in events:
                limit.reschedule(0)

    chat = Chat(folder, agent(tools=[wait]))
    with capture_turns() as turns, pytest.raises(TimeoutError):
        asyncio.run(run())
    turn = weakref.ref(turns.pop())
    gc.collect()  # the session, which lets go of the turn
    gc.collect()
    assert turn() is None and recorded(ann) == [("person", "Hello")]


def test_a_workflow_labels_what_follows_an_untrusted_step(folder, ann):
    ann.remember("Is vegan")

    def no_arguments(node_input):
        return {}

    steps = (START, no_arguments, FunctionTool(fetch), agent())
    script = Chat(folder, Workflow(name="flow", edges=[steps])).say("Look", SAVE, "Closed.")
    assert "Is vegan" in script.seen(0) and script.requests[1][:3] == script.requests[0][:3]
    assert [note.outside for note in ann.notes()] == [False, True]
    assert recorded(ann) == [("person", "Look"), ("agent", "Closed.")]


def test_the_task_of_an_agent_that_runs_for_one_turn_is_not_the_persons(folder, ann):
    helper = agent("research", mode="single_turn", description="Looks things up.")
    chat = Chat(folder, agent(sub_agents=[helper]), memory=ann)
    script = chat.say("Go", ("research", {"request": "Look it up"}), SAVE, "Found.", "Done.")
    assert [text for role, text in recorded(ann) if role == "person"] == ["Go"]
    assert recorded(ann)[-1] == ("agent", "Done.") and "<memory" in script.seen(1)
    assert ann.journal.entries(turn=turn_id(script.events))


def test_a_run_without_the_plugin_has_no_turn():
    with pytest.raises(NotFoundError, match="MindfilePlugin"):
        turn_id([])


def test_the_parts_of_a_message_stay_apart(folder, ann):
    answer = {"content": {"role": "model", "parts": [{"text": "three"}, {"text": "four"}]}}
    Chat(folder, agent()).say(["one", "two"], answer)
    assert recorded(ann) == [("person", "one\ntwo"), ("agent", "three\nfour")]


def test_the_briefing_survives_an_agents_own_callback_that_trims(folder, ann):
    def keep_last(callback_context, llm_request):
        del llm_request.contents[:-1]

    ann.remember("Is vegan")
    chat = Chat(folder, agent(before_model_callback=keep_last))
    for number in range(3):
        *_, context, message = chat.say(f"Message {number}", "Yes.").requests[0]
        assert "Is vegan" in str(context) and message["parts"] == [{"text": f"Message {number}"}]
    assert [text for _, text in recorded(ann)][::2] == ["Message 0", "Message 1", "Message 2"]


def test_a_hand_off_is_no_tool_from_outside(folder, ann):
    chat = Chat(folder, agent(sub_agents=[agent("billing")]), untrusted=None)
    chat.say("My bill", ("transfer_to_agent", {"agent_name": "billing"}), "Paid.")
    chat.say("Note it", SAVE, "Noted.")
    assert [note.outside for note in folder.agent("billing", person="ann").notes()] == [False]
