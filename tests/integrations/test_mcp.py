"""The real client, over stdio where the transport matters and in process where it does not."""

import asyncio
import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters

from mindfile.integrations.mcp import create_server
from support import by_hand, contents, texts

SERVER = """
import sys
from mindfile import Workspace
from mindfile.integrations.mcp import serve

serve(Workspace(sys.argv[1]).agent("support", person=sys.argv[2]))
"""


def connect(ws, person, **options):
    arguments = ["-c", SERVER, str(ws.path), person]
    return Client(StdioServerParameters(command=sys.executable, args=arguments), **options)


async def call(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    return ("error: " if result.is_error else "") + result.content[0].text


def in_process(memory, use, **options):
    async def run():
        async with Client(create_server(memory, **options)) as client:
            await use(client)

    asyncio.run(run())


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"mode": "legacy"}], ids=["current", "legacy"])
def test_over_stdio(folder, options):
    facts = {"ann": "Berth is D14 ⚓", "bo": "Locker is K72"}

    async def first_conversation(person):
        async with connect(folder, person, **options) as client:
            tools = (await client.list_tools()).tools
            assert "error: " in await call(client, "memory_read", topic="no such topic")
            assert "error: " not in await call(client, "memory_write", text=facts[person])
            assert (await client.list_tools()).tools == tools
            return client.instructions, await call(client, "memory_context")

    async def run():
        results = await asyncio.gather(*map(first_conversation, facts))
        for own, (_, seen) in zip(facts.values(), results, strict=True):
            assert [fact for fact in facts.values() if fact in seen] == [own]
        async with connect(folder, "ann", **options) as client:
            assert "memory_context" in client.instructions == results[0][0]
            assert facts["ann"] in await call(client, "memory_context", message="Hello")
            by_hand(folder, "people/ann/agents/support/MEMORY.md", "- Oars are in the shed\n")
            by_hand(folder, "people/ann/agents/support/memory/boats.md", "- Skiff\n")
            assert "Oars are in the shed" in await call(client, "memory_context")
            entry = await client.read_resource("memory://entry/boats")
            assert entry.contents[0].text == "- Skiff\n"

    asyncio.run(run())


def test_every_listed_topic_can_be_read_and_no_other_file(ws):
    ann = ws.agent("support", person="ann")
    names = ["boats", "แมว", "50% off", "a b"]
    for name in names:
        ann.remember(f"About {name}", topic=name)
    by_hand(ws, "people/ann/agents/support/memory/old/2020.md", "- About old\n")
    ws.agent("support").remember("Surprise party Friday", topic="party")

    async def use(client):
        templates = (await client.list_resource_templates()).resource_templates
        assert [template.uri_template for template in templates] == ["memory://entry/{id}"]
        listed = (await client.list_resources()).resources
        read = [(await client.read_resource(one.uri)).contents[0].text.strip() for one in listed]
        assert sorted(read) == sorted(f"- About {name}" for name in [*names, "old"])
        for id_ in ("party", "@%2Fagents%2Fsupport%2Fmemory%2Fparty.md", "..%2F..%2Fx", "", "%00"):
            with pytest.raises(MCPError) as refused:
                await client.read_resource(f"memory://entry/{id_}")
            assert refused.value.code == -32602 and "Friday" not in refused.value.message
        with pytest.raises(MCPError, match="no resource"):
            await client.read_resource("memory://other")

    in_process(ann, use)


def test_policy_applies_to_tools_and_resources(ws, memory):
    memory.remember("Skiff", topic="boats")
    ws.configure(deny=["forget", "read"], approve_writes=True)

    async def use(client):
        tools = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
        assert "memory_forget" not in tools
        assert tools["recall"].read_only_hint and not tools["memory_write"].read_only_hint
        assert "not allowed" in await call(client, "memory_forget", topic="boats")
        assert "Not saved yet" in await call(client, "memory_write", text="Berth is D14")
        with pytest.raises(MCPError, match="denies read"):
            await client.read_resource("memory://entry/boats")

    in_process(memory, use)
    assert memory.notes() == []


def test_wrong_arguments_are_error_results(memory):
    async def use(client):
        assert "error: There is no argument" in await call(client, "log", text="x", person="bo")
        assert "error: text must be" in await call(client, "log", text=[])
        assert "error: Call memory_context" in await call(client, "memory_context", message=5)
        assert "error: There is no tool" in await call(client, "sing")

    in_process(memory, use)


@pytest.mark.parametrize("by_resource", [True, False])
def test_reading_outside_content_labels_every_later_write(memory, by_resource):
    memory.turn(outside=True).tools.call("memory_write", {"text": "Closed", "topic": "web"})

    async def use(client):
        await client.list_resources()
        await call(client, "memory_write", text="Before")
        if by_resource:
            await client.read_resource("memory://entry/web")
        else:
            await call(client, "memory_read", topic="web")
        await call(client, "memory_write", text="After")

    in_process(memory, use)
    assert {note.text: note.outside for note in memory.notes()} == {"Before": False, "After": True}


def test_a_client_can_be_untrusted_from_the_start(memory):
    in_process(memory, lambda client: call(client, "memory_write", text="Closed"), outside=True)
    assert texts(note for note in memory.notes() if note.outside) == ["Closed"]


def test_a_resource_is_no_way_around_a_denied_tool(ws, memory):
    memory.remember("Skiff", topic="boats")
    ws.configure(deny=["memory_read"])

    async def use(client):
        assert (await client.list_resources()).resources == []
        with pytest.raises(MCPError, match="denies reading"):
            await client.read_resource("memory://entry/boats")

    in_process(memory, use)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "env"),
    [
        (["--agent", "a", "--outside"], {}),
        ([], {"MINDFILE_AS_AGENT": "a", "MINDFILE_OUTSIDE": "1"}),
    ],
)
def test_the_command_serves_an_untrusted_client(folder, words, env):
    arguments = ["-m", "mindfile", "mcp", *words]
    env = {**env, "MINDFILE_HOME": str(folder.path)}

    async def run():
        server = StdioServerParameters(
            command=sys.executable, args=arguments, env=env, cwd=folder.path
        )
        async with Client(server) as client:
            await call(client, "memory_write", text="Closed")

    asyncio.run(run())
    assert [note.outside for note in folder.agent("a").notes()] == [True]


@pytest.mark.parametrize("options", [{}, {"mode": "legacy"}], ids=["current", "legacy"])
def test_a_connection_gets_the_guidance_and_the_briefing_once(memory, options):
    memory.remember("Berth is D14")
    server, guidance = create_server(memory), memory.context().guidance

    async def use():
        async with Client(server, **options) as client:
            first = await call(client, "memory_context")
            assert "Berth is D14" in first and guidance in first
            assert "full=true" in await call(client, "memory_context")
            await call(client, "log", text=f"Rowed {len(memory.journal.entries())} miles")
            news = await call(client, "memory_context")
            assert "Rowed" in news and "is D14" not in news and guidance not in news
            assert "Berth is D14" in await call(client, "memory_context", full=True)

    for _ in range(2):
        asyncio.run(use())


def test_the_first_result_of_any_tool_carries_the_guidance(memory):
    async def use(client):
        first, second = [await client.call_tool("memory_read", {}) for _ in range(2)]
        assert first.content[1].text == client.instructions and len(second.content) == 1

    in_process(memory, use)


def test_a_server_can_be_incognito(ws, memory):
    memory.remember("Berth is D14")
    before = contents(ws)

    async def use(client):
        assert "Berth is D14" in await call(client, "memory_context")
        assert "error: " in await call(client, "memory_write", text="Locker is K72")

    in_process(memory, use, turn_options={"record": False})
    assert contents(ws) == before


def test_a_tool_is_marked_as_read_only_if_it_is_left_when_all_changes_are_denied(ws):
    ws.members.add("ann")
    ws.configure(tools=["memory", "files", "wiki", "about", "settings"])
    memory, hints = ws.agent("support", person="ann"), []

    async def use(client):
        tools = (await client.list_tools()).tools
        hints.append({tool.name: tool.annotations.read_only_hint for tool in tools})

    in_process(memory, use)
    ws.configure(deny=["write", "forget", "suggest"])
    in_process(memory, use)
    every, left = hints
    assert {name for name, is_read_only in every.items() if is_read_only} == set(left) != set(every)
