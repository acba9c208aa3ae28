"""A small host program for each adapter. One agent serves everyone, as in a real service."""

import asyncio
from collections import defaultdict

import agents
import anthropic
import openai
import pydantic_ai
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, StateBackend
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from scripted import Script, client, current
from scripted_langchain import ScriptedChat

from mindfile.integrations.anthropic import AsyncMemoryTool, MemoryTool
from mindfile.integrations.chat import AnthropicChat, OpenAIChat, OpenAIResponses
from mindfile.integrations.deepagents import MindfileBackend
from mindfile.integrations.langchain import MindfileMiddleware
from mindfile.integrations.openai_agents import MindfileAgent, MindfileRunner
from mindfile.integrations.pydantic_ai import Mindfile, turn_id

SYSTEM = "You answer for the boat club."
PAGE = "The web says that the club is closed."


def fetch() -> str:
    """Get a web page."""
    return PAGE


class Host:
    bad_call = ("memory_forget", {"text": "no such note"})
    bad_call_says = "no such note"

    def __init__(self, ws):
        self.ws = ws
        self.histories = defaultdict(list)

    def memory(self, person):
        return self.ws.agent("support", person=person)

    def save(self, fact):
        """The steps by which the model saves a fact to the briefing."""
        return [("memory_write", {"text": fact})]

    async def asay(self, text, *steps, person="ann", conversation="c1", barrier=None):
        script = Script(*steps, barrier=barrier)
        current.set(script)
        script.answer, script.turn_id = await self.run(text, person, f"{person}-{conversation}")
        assert script.steps == []
        return script

    def say(self, *arguments, **options):
        return asyncio.run(self.asay(*arguments, **options))


class Chat(Host):
    def __init__(self, ws, kind, sdk, is_async):
        super().__init__(ws)
        self.kind, self.sdk, self.is_async = kind, sdk, is_async

    async def run(self, text, person, conversation):
        empty = {"type": "object", "properties": {}}
        chat = self.kind(
            self.memory(person),
            conversation=conversation,
            messages=self.histories[conversation],
            system=SYSTEM,
            tools=self.kind.definitions(
                [{"name": "fetch", "description": "", "parameters": empty}]
            ),
            run_tool=lambda name, arguments: fetch(),
            untrusted=["fetch"],
        )
        sdk, options = client(self.sdk), {"model": "scripted"}
        if self.kind is AnthropicChat:
            create, options["max_tokens"] = sdk.messages.create, 100
        else:
            create = (sdk.chat.completions if self.kind is OpenAIChat else sdk.responses).create
        if self.is_async:
            return await chat.asend(text, create, **options), chat.turn.id
        return await asyncio.to_thread(chat.send, text, create, **options), chat.turn.id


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
    def __init__(self, ws, has_session):
        super().__init__(ws)
        tools = [agents.function_tool(fetch)]
        self.agent = MindfileAgent("support", instructions=SYSTEM, tools=tools)
        self.agent.model, self.has_session, self.sessions = responses_model(), has_session, {}

    async def run(self, text, person, conversation):
        if self.has_session:
            if conversation not in self.sessions:
                self.sessions[conversation] = agents.SQLiteSession(conversation)
            runner = MindfileRunner(self.memory(person), untrusted=["fetch"])
            result = await runner.run(self.agent, text, session=self.sessions[conversation])
        else:
            runner = MindfileRunner(
                self.memory(person), conversation=conversation, untrusted=["fetch"]
            )
            asked = [*self.histories[conversation], {"role": "user", "content": text}]
            result = await runner.run(self.agent, asked)
            self.histories[conversation] = result.to_input_list()
        return result.final_output, runner.turn.id


def chat_model():
    provider = OpenAIProvider(openai_client=client(openai.AsyncOpenAI))
    return OpenAIChatModel("scripted", provider=provider)


class PydanticAI(Host):
    def __init__(self, ws):
        super().__init__(ws)
        capability = Mindfile(lambda ctx: self.memory(ctx.deps), untrusted=["fetch"])
        self.agent = pydantic_ai.Agent(
            chat_model(), instructions=SYSTEM, tools=[fetch], capabilities=[capability]
        )

    async def run(self, text, person, conversation):
        history = ModelMessagesTypeAdapter.validate_json(self.histories[conversation] or "[]")
        result = await self.agent.run(
            text, deps=person, message_history=history, conversation_id=conversation
        )
        self.histories[conversation] = result.all_messages_json()
        return result.output, turn_id(result)


class LangChain(Host):
    def __init__(self, ws, is_async):
        super().__init__(ws)
        self.is_async = is_async
        middleware = MindfileMiddleware(lambda run: self.memory(run.context), untrusted=["fetch"])
        options = {"system_prompt": SYSTEM, "checkpointer": InMemorySaver()}
        self.agent = self.build(middleware, options)

    def build(self, middleware, options):
        return create_agent(ScriptedChat(), [fetch], middleware=[middleware], **options)

    async def run(self, text, person, conversation):
        asked = ({"messages": [("user", text)]}, {"configurable": {"thread_id": conversation}})
        if self.is_async:
            state = await self.agent.ainvoke(*asked, context=person)
        else:
            state = await asyncio.to_thread(self.agent.invoke, *asked, context=person)
        return state["messages"][-1].text, state["mindfile_turn"]


class DeepAgents(LangChain):
    bad_call = ("read_file", {"file_path": "/memories/none.md"})
    bad_call_says = "does not exist"

    def save(self, fact):
        return [("write_file", {"file_path": "/memories/MEMORY.md", "content": f"- {fact}\n"})]

    def build(self, middleware, options):
        backend = CompositeBackend(StateBackend(), {"/memories/": MindfileBackend(middleware)})
        return create_deep_agent(
            ScriptedChat(), [fetch], backend=backend, middleware=[middleware], **options
        )


HOSTS = {
    "anthropic chat": lambda ws: Chat(ws, AnthropicChat, anthropic.Anthropic, False),
    "anthropic chat, async": lambda ws: Chat(ws, AnthropicChat, anthropic.AsyncAnthropic, True),
    "openai chat": lambda ws: Chat(ws, OpenAIChat, openai.OpenAI, False),
    "openai responses, async": lambda ws: Chat(ws, OpenAIResponses, openai.AsyncOpenAI, True),
    "memory tool": lambda ws: ClaudeMemoryTool(ws, False),
    "memory tool, async": lambda ws: ClaudeMemoryTool(ws, True),
    "openai agents, session": lambda ws: OpenAIAgents(ws, True),
    "openai agents, list": lambda ws: OpenAIAgents(ws, False),
    "pydantic ai": PydanticAI,
    "langchain": lambda ws: LangChain(ws, False),
    "langchain, async": lambda ws: LangChain(ws, True),
    "deepagents": lambda ws: DeepAgents(ws, False),
    "deepagents, async": lambda ws: DeepAgents(ws, True),
}
