"""A small host program for each adapter. One agent serves everyone, as in a real service.

To hold a new adapter to test_every_adapter.py, write a `Host` for it and list it in `HOSTS`, or
if it has a file of its own, in that suite's `ADAPTERS`.
"""

import asyncio
import functools
from collections import defaultdict
from contextlib import aclosing

import agents
import anthropic
import claude_agent_sdk
import openai
import pydantic_ai
from claude_program import Program
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, StateBackend
from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App
from google.adk.events import Event
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai import types
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from scripted import Script, client, current
from scripted_adk import ScriptedLlm, said
from scripted_langchain import ScriptedChat

from mindfile import NotFoundError
from mindfile.integrations import adk
from mindfile.integrations.anthropic import AsyncMemoryTool, MemoryTool
from mindfile.integrations.chat import AnthropicChat, OpenAIChat, OpenAIResponses
from mindfile.integrations.claude_code import ClaudeMemory
from mindfile.integrations.deepagents import MindfileBackend
from mindfile.integrations.langchain import MindfileMiddleware
from mindfile.integrations.openai_agents import MindfileAgent, MindfileRunner
from mindfile.integrations.pydantic_ai import Mindfile, turn_id

SYSTEM = "You answer for the boat club."
PAGE = "The web says that the club is closed."


def fetch() -> str:
    """Get a web page."""
    return PAGE


def act() -> str:
    """Do a job."""
    return str(current.get().act())


TOOLS = {"fetch": fetch, "act": act}


def from_second_last(items, is_persons):
    """What is left of a history when only the person's last two messages are kept."""
    starts = [index for index, item in enumerate(items) if is_persons(item)]
    return items[starts[-2] :] if len(starts) > 2 else items


def is_asked(item):
    """Whether an item of a chat API is one of the person's messages."""
    text = str(item.get("content"))
    return item.get("role") == "user" and "tool_result" not in text and "not a new" not in text


class Host:
    """A driver has `run`, `stream` and `cut`. It gives its agent `SYSTEM` and `TOOLS`, and its
    adapter `self.memory(person)`, `**self.setup` and, for each run, `self.turn_options`.
    """

    bad_call = ("memory_read", {"topic": "no such topic"})
    bad_call_says = "no such topic"

    def __init__(self, ws, agent="support", trims=False, **setup):
        self.ws, self.agent_name = ws, agent
        #: Whether a component of the framework's, listed after the adapter, sends the model only
        #: the latest exchange and the new message.
        self.trims = trims
        self.setup = {"untrusted": ["fetch"], **setup}
        self.turn_options = {}
        #: The channel that people speak in, if any.
        self.channel = None
        self.histories = defaultdict(list)

    async def run(self, text, person, conversation):
        """Take one turn. Return the answer and the turn's id, or None if it had no memory."""
        raise NotImplementedError

    def stream(self, text, person, conversation):
        """An async generator of the answer's pieces. Closing it drops the run."""
        raise NotImplementedError

    async def cut(self, conversation):
        """Drop the first exchange, of two messages, from the history."""
        del self.histories[conversation][:2]

    def memory(self, person):
        room = {"channel": self.channel} if self.channel else {}
        return self.ws.agent(self.agent_name, person=person, **room)

    def save(self, fact):
        """The steps by which the model saves a fact to the briefing."""
        return [("memory_write", {"text": fact})]

    async def asay(self, text, *steps, person="ann", conversation="c1", **options):
        script = Script(*steps, **options)
        current.set(script)
        conversation = f"{self.channel or person}-{conversation}"
        script.answer, script.turn_id = await self.run(text, person, conversation)
        assert script.steps == []
        return script

    def say(self, *arguments, **options):
        return asyncio.run(self.asay(*arguments, **options))

    def watch(self, text, *steps, until=None):
        """Stream a turn for Ann, who leaves once she has seen `until`."""

        async def read():
            current.set(script)
            async with aclosing(self.stream(text, "ann", "ann-c1")) as pieces:
                async for piece in pieces:
                    script.answer += piece
                    if script.answer == until:
                        break

        script = Script(*steps)
        script.answer = ""
        asyncio.run(asyncio.wait_for(read(), 30))
        return script


class Chat(Host):
    def __init__(self, ws, kind, sdk, **setup):
        super().__init__(ws, **setup)
        self.kind, self.sdk = kind, client(sdk)
        self.is_async = sdk in (anthropic.AsyncAnthropic, openai.AsyncOpenAI)
        self.options = {"model": "scripted"}
        if kind is AnthropicChat:
            self.api, self.options["max_tokens"] = self.sdk.messages, 100
        else:
            self.api = self.sdk.chat.completions if kind is OpenAIChat else self.sdk.responses

    def chat(self, person, conversation):
        if self.trims:
            history = self.histories[conversation]
            history[:] = from_second_last([*history, {"role": "user"}], is_asked)[:-1]
        empty = {"type": "object", "properties": {}}
        schemas = [{"name": name, "description": "", "parameters": empty} for name in TOOLS]
        return self.kind(
            self.memory(person),
            conversation=conversation,
            messages=self.histories[conversation],
            system=SYSTEM,
            tools=self.kind.definitions(schemas),
            run_tool=lambda name, arguments: TOOLS[name](),
            turn_options=self.turn_options,
            **self.setup,
        )

    async def run(self, text, person, conversation):
        chat = self.chat(person, conversation)
        if self.is_async:
            answer = await chat.asend(text, self.api.create, **self.options)
        else:
            answer = await asyncio.to_thread(chat.send, text, self.api.create, **self.options)
        try:
            return answer, chat.turn.id
        except LookupError:
            return answer, None

    def stream(self, text, person, conversation):
        return self.chat(person, conversation).astream(text, self.api.stream, **self.options)


class ClaudeMemoryTool(Host):
    """The tool runner has no turn, so the host makes one as the documentation shows."""

    bad_call = ("memory", {"command": "view", "path": "/memories/none.md"})
    bad_call_says = "does not exist"

    def __init__(self, ws, is_async):
        super().__init__(ws)
        self.is_async, self.tools, self.cursors = is_async, {}, {}

    def save(self, fact):
        create = {"command": "create", "path": "/memories/MEMORY.md", "file_text": f"- {fact}\n"}
        return [("memory", create)]

    async def run(self, text, person, conversation):
        memory = self.ws.agent("support", person=person, tools=[])
        since, history = self.cursors.get(conversation), self.histories[conversation]
        turn = await memory.aturn(text, conversation=conversation, since=since)
        kind = AsyncMemoryTool if self.is_async else MemoryTool
        tool = self.tools.setdefault(conversation, kind(turn))
        tool.use(turn)
        sdk = client(anthropic.AsyncAnthropic if self.is_async else anthropic.Anthropic)
        runner = sdk.beta.messages.tool_runner(
            model="scripted",
            max_tokens=100,
            system=f"{SYSTEM}\n\n{turn.context.guidance}",
            messages=[*history, {"role": "user", "content": turn.context.text + text}],
            tools=[tool],
            thread=False,
        )
        done = await (
            runner.until_done() if self.is_async else asyncio.to_thread(runner.until_done)
        )
        answer = done.content[0].text
        await turn.areply(answer)
        history[:] = [*current.get().requests[-1][2:], {"role": "assistant", "content": answer}]
        self.cursors[conversation] = turn.context.cursor
        return answer, turn.id


def responses_model():
    return agents.OpenAIResponsesModel("scripted", client(openai.AsyncOpenAI))


class OpenAIAgents(Host):
    def __init__(self, ws, has_session, **setup):
        super().__init__(ws, **setup)
        tools = [agents.function_tool(tool) for tool in TOOLS.values()]
        self.agent = MindfileAgent("support", instructions=SYSTEM, tools=tools)
        self.agent.model, self.has_session, self.sessions = responses_model(), has_session, {}

    def trim(self, data):
        data.model_data.input = from_second_last(data.model_data.input, is_asked)
        return data.model_data

    def prepare(self, text, person, conversation):
        setup = {"turn_options": self.turn_options, **self.setup}
        if not self.has_session:
            runner = MindfileRunner(self.memory(person), conversation=conversation, **setup)
            return runner, [*self.histories[conversation], {"role": "user", "content": text}], None
        if conversation not in self.sessions:
            self.sessions[conversation] = agents.SQLiteSession(conversation)
        return MindfileRunner(self.memory(person), **setup), text, self.sessions[conversation]

    async def run(self, text, person, conversation):
        runner, asked, session = self.prepare(text, person, conversation)
        config = agents.RunConfig(call_model_input_filter=self.trim if self.trims else None)
        result = await runner.run(self.agent, asked, session=session, run_config=config)
        self.histories[conversation] = result.to_input_list()
        return result.final_output, runner.turn and runner.turn.id

    async def stream(self, text, person, conversation):
        runner, asked, session = self.prepare(text, person, conversation)
        result = await runner.run_streamed(self.agent, asked, session=session)
        async with aclosing(result.stream_events()) as events:
            try:
                async for event in events:
                    if getattr(getattr(event, "data", None), "type", "").endswith("text.delta"):
                        yield event.data.delta
            except GeneratorExit:
                result.cancel()
                raise
        self.histories[conversation] = result.to_input_list()

    async def cut(self, conversation):
        await super().cut(conversation)
        if session := self.sessions.get(conversation):
            await session.clear_session()
            await session.add_items(self.histories[conversation])


def chat_model():
    provider = OpenAIProvider(openai_client=client(openai.AsyncOpenAI))
    return OpenAIChatModel("scripted", provider=provider)


def trim_pydantic(messages):
    return from_second_last(messages, lambda m: any(p.part_kind == "user-prompt" for p in m.parts))


class PydanticAI(Host):
    def __init__(self, ws, **setup):
        super().__init__(ws, **setup)
        capability = Mindfile(
            lambda ctx: self.memory(ctx.deps),
            turn_options=lambda ctx: self.turn_options,
            **self.setup,
        )
        capabilities = [capability, ProcessHistory(trim_pydantic)] if self.trims else [capability]
        self.agent = pydantic_ai.Agent(
            chat_model(), instructions=SYSTEM, tools=[*TOOLS.values()], capabilities=capabilities
        )

    def options(self, person, conversation):
        stored = ModelMessagesTypeAdapter.dump_json(self.histories[conversation])
        history = ModelMessagesTypeAdapter.validate_json(stored)
        return {"deps": person, "message_history": history, "conversation_id": conversation}

    async def run(self, text, person, conversation):
        result = await self.agent.run(text, **self.options(person, conversation))
        self.histories[conversation] = result.all_messages()
        try:
            return result.output, turn_id(result)
        except LookupError:
            return result.output, None

    async def stream(self, text, person, conversation):
        async with self.agent.run_stream(text, **self.options(person, conversation)) as result:
            async for piece in result.stream_text(delta=True, debounce_by=None):
                yield piece
        self.histories[conversation] = result.all_messages()


class Trimming(AgentMiddleware):
    def wrap_model_call(self, request, handler):
        kept = from_second_last(request.messages, lambda message: message.type == "human")
        return handler(request.override(messages=kept))

    async def awrap_model_call(self, request, handler):
        return await self.wrap_model_call(request, handler)


class LangChain(Host):
    def __init__(self, ws, is_async, **setup):
        super().__init__(ws, **setup)
        self.is_async = is_async
        middleware = MindfileMiddleware(
            lambda run: self.memory(run.context),
            turn_options=lambda run: self.turn_options,
            **self.setup,
        )
        options = {"system_prompt": SYSTEM, "checkpointer": InMemorySaver()}
        options["middleware"] = [middleware, Trimming()] if self.trims else [middleware]
        self.agent = self.build(middleware, options)

    def build(self, middleware, options):
        return create_agent(ScriptedChat(), [*TOOLS.values()], **options)

    async def run(self, text, person, conversation):
        asked = ({"messages": [("user", text)]}, {"configurable": {"thread_id": conversation}})
        if self.is_async:
            state = await self.agent.ainvoke(*asked, context=person)
        else:
            state = await asyncio.to_thread(self.agent.invoke, *asked, context=person)
        return state["messages"][-1].text, state["mindfile_turn"]

    async def stream(self, text, person, conversation):
        asked = ({"messages": [("user", text)]}, {"configurable": {"thread_id": conversation}})
        events = self.agent.astream(*asked, context=person, stream_mode="messages")
        async with aclosing(events):
            async for message, _ in events:
                if message.type == "AIMessageChunk":
                    yield message.text

    async def cut(self, conversation):
        thread = {"configurable": {"thread_id": conversation}}
        first = self.agent.get_state(thread).values["messages"][:2]
        self.agent.update_state(thread, {"messages": [RemoveMessage(one.id) for one in first]})


class DeepAgents(LangChain):
    bad_call = ("read_file", {"file_path": "/memories/none.md"})
    bad_call_says = "does not exist"

    def save(self, fact):
        return [("write_file", {"file_path": "/memories/MEMORY.md", "content": f"- {fact}\n"})]

    def build(self, middleware, options):
        backend = CompositeBackend(StateBackend(), {"/memories/": MindfileBackend(middleware)})
        return create_deep_agent(ScriptedChat(), [*TOOLS.values()], backend=backend, **options)


def on_a_thread(tool):
    """ADK calls a plain function on its event loop."""

    @functools.wraps(tool)
    async def call():
        return await asyncio.to_thread(tool)

    return call


class Adk(Host):
    def __init__(self, ws, **setup):
        super().__init__(ws, **setup)
        plugin = adk.MindfilePlugin(
            lambda ctx: self.memory(ctx.user_id),
            turn_options=lambda ctx: self.turn_options,
            **self.setup,
        )
        tools = [on_a_thread(tool) for tool in TOOLS.values()]
        agent = LlmAgent(name="support", model=ScriptedLlm(), instruction=SYSTEM, tools=tools)
        self.sessions = InMemorySessionService()
        others = [ContextFilterPlugin(num_invocations_to_keep=2)] if self.trims else []
        app = App(name="club", root_agent=agent, plugins=[plugin, *others])
        self.runner = Runner(app=app, session_service=self.sessions, auto_create_session=True)

    def events(self, text, person, conversation, **options):
        message = types.UserContent(text)
        return self.runner.run_async(
            user_id=person, session_id=conversation, new_message=message, **options
        )

    def stored(self, conversation):
        people = self.sessions.sessions["club"].values()
        return next(sessions[conversation] for sessions in people if conversation in sessions)

    async def run(self, text, person, conversation):
        try:
            events = [event async for event in self.events(text, person, conversation)]
        except RuntimeError as error:  # ADK wraps what a plugin raises
            raise error.__cause__ or error from None
        session = self.stored(conversation)  # as a database would keep it
        session.events = [Event.model_validate_json(e.model_dump_json()) for e in session.events]
        try:
            return said(events[-1]), adk.turn_id(events)
        except NotFoundError:
            return said(events[-1]), None

    async def stream(self, text, person, conversation):
        config = RunConfig(streaming_mode=StreamingMode.SSE)
        async with aclosing(self.events(text, person, conversation, run_config=config)) as events:
            async for event in events:
                if event.partial:
                    yield said(event)

    async def cut(self, conversation):
        del self.stored(conversation).events[:2]


class ClaudeAgentSdk(Host):
    def __init__(self, ws):
        super().__init__(ws)
        self.memories = {}

    async def run(self, text, person, conversation):
        memory = self.memories.setdefault(person, ClaudeMemory(self.memory(person)))
        program = Program(conversation, self.histories[conversation], SYSTEM, {})
        options = memory.add_to(claude_agent_sdk.ClaudeAgentOptions())
        messages = claude_agent_sdk.query(prompt=text, options=options, transport=program)
        answer = [message async for message in messages][-1].result
        return answer, memory.turn_id(conversation)


def driver(kind, *arguments):
    return lambda ws, **setup: kind(ws, *arguments, **setup)


#: One for each adapter. They must pass every test.
HOSTS = {
    "anthropic chat": driver(Chat, AnthropicChat, anthropic.AsyncAnthropic),
    "openai chat": driver(Chat, OpenAIChat, openai.AsyncOpenAI),
    "openai responses": driver(Chat, OpenAIResponses, openai.AsyncOpenAI),
    "openai agents": driver(OpenAIAgents, True),
    "pydantic ai": driver(PydanticAI),
    "langchain": driver(LangChain, True),
    "deepagents": driver(DeepAgents, True),
    "adk": driver(Adk),
}
#: Other ways to use the same adapters. They pass the tests that do not stream.
VARIANTS = {
    "anthropic chat, sync": driver(Chat, AnthropicChat, anthropic.Anthropic),
    "openai agents, no session": driver(OpenAIAgents, False),
    "langchain, sync": driver(LangChain, False),
}
#: These add a tool, or hooks, and leave the run to the host.
TOOL_ONLY = {
    "memory tool": driver(ClaudeMemoryTool, False),
    "memory tool, async": driver(ClaudeMemoryTool, True),
    "claude agent sdk": driver(ClaudeAgentSdk),
}
