import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mindfile import AgentMemory, InvalidInputError, NotFoundError, Workspace
from support import texts


class Gate:
    """A hook that holds each change on its thread until it is let through."""

    def __init__(self):
        self.reached, self.opened, self.done = (threading.Event() for _ in range(3))

    def before_change(self, proposed):
        self.reached.set()
        assert self.opened.wait(30)
        return proposed

    def after_change(self, change):
        self.done.set()


class Watched:
    """A backend that notes which threads use it."""

    def __init__(self, backend):
        self._backend, self.threads = backend, set()

    def __getattr__(self, name):
        if name in ("view", "lock"):
            self.threads.add(threading.current_thread())
        return getattr(self._backend, name)


def test_a_turn_gives_context_runs_tools_and_is_undone_as_one(memory):
    memory.remember("Berth is D14")

    async def talk():
        async with memory.aturn("Note my locker", conversation="c1") as turn:
            assert "Berth is D14" in turn.context.text
            assert turn.tools.schemas() == turn.sync.tools.schemas()
            assert turn.tools.names() == turn.sync.tools.names()
            calls = (turn.tools.acall("memory_write", {"text": f"Locker {n}"}) for n in range(8))
            assert not any(result.is_error for result in await asyncio.gather(*calls))
            await turn.areply("Noted.")
        assert len(await memory.anotes()) == 9
        await memory.aundo(turn.id)

    asyncio.run(talk())
    assert texts(memory.notes()) == ["Berth is D14"]
    assert texts(memory.conversation("c1").messages()) == ["Note my locker", "Noted."]


def test_no_call_touches_storage_on_the_loop(backend):
    watched = Watched(backend)

    async def use_everything():
        async with await Workspace.aopen(watched) as ws:
            memory = ws.agent("support", person="ann")
            await memory.aremember("Berth is D14", topic="boats")
            await memory.alog("Paid")
            assert "Paid" in (await memory.acontext("Hello")).text
            assert "D14" in (await memory.arecall("berth", limit=1))[0].text
            await memory.aforget("Berth is D14", topic="boats")
            for message in ("Hello", None):
                turn = await asyncio.create_task(memory.aturn(message, conversation="c1"))
                assert turn.context.guidance and turn.tools.schemas()
                await turn.amark_outside()
                assert await turn.aoutside()
                await turn.memory.aremember("Club is closed")
                await turn.areply("Hi.")
            assert [note.outside for note in await memory.anotes()] == [True]

    asyncio.run(use_everything())
    assert watched.threads and threading.current_thread() not in watched.threads


def test_a_cancelled_call_returns_at_once_and_its_change_lands_whole(open_ws):
    gate = Gate()
    memory = open_ws(hooks=[gate]).agent("support")

    async def cancel():
        task = asyncio.create_task(memory.aremember("Berth is D14"))
        await asyncio.to_thread(gate.reached.wait, 30)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await memory.anotes() == []
        gate.opened.set()
        await asyncio.to_thread(gate.done.wait, 30)

    asyncio.run(cancel())
    assert texts(memory.notes()) == ["Berth is D14"]
    assert len(memory.journal.entries()) == 1
    memory.remember("No lock was left behind")


def test_calls_cancelled_at_any_point_leave_notes_and_journal_in_step(memory):
    async def cancel_after(pauses):
        task = asyncio.create_task(memory.aremember(f"Note {pauses}"))
        for _ in range(pauses):
            await asyncio.sleep(0.001)
        task.cancel()

    async def many():
        await asyncio.gather(*map(cancel_after, range(25)))

    asyncio.run(many())
    assert 0 < len(memory.notes()) == len(memory.journal.entries()) < 25


def test_interleaved_people_stay_apart(ws):
    people = ["ann", "anna", "Ann", "../ann"]

    async def talk(number, person):
        memory = ws.agent("support", person=person)
        async with memory.aturn("Note it") as turn:
            await turn.tools.acall("memory_write", {"text": f"Locker {number}"})
        return texts(await memory.anotes())

    async def everyone():
        return await asyncio.gather(*(talk(*pair) for pair in enumerate(people)))

    assert asyncio.run(everyone()) == [[f"Locker {number}"] for number in range(4)]


def test_errors_come_out_as_they_are_and_keep_earlier_writes(memory):
    async def fail():
        with pytest.raises(InvalidInputError):
            await memory.aturn("Hello", conversation="")
        async with memory.aturn("Hello") as turn:
            await turn.tools.acall("memory_write", {"text": "Berth is D14"})
            await memory.aforget("No such note")

    with pytest.raises(NotFoundError):
        asyncio.run(fail())
    assert texts(memory.notes()) == ["Berth is D14"]


@pytest.mark.parametrize("name", ["turn", "context", "remember", "forget", "notes", "log"])
def test_an_async_form_takes_the_arguments_of_its_twin(name):
    blocking, awaited = (inspect.signature(getattr(AgentMemory, n)) for n in (name, f"a{name}"))
    assert awaited.parameters == blocking.parameters


def test_upkeep_awaits_an_async_model_on_the_callers_loop(open_ws, clock):
    loops = []

    async def model(prompt):
        loops.append(asyncio.get_running_loop())
        return "The berth was discussed."

    ws = open_ws(model=model, settings={"idle_timeout": 60, "tidy": False, "backup": False})
    memory = ws.agent("support")
    for conversation in ("c1", "c2"):
        memory.conversation(conversation).add("Where do I moor?")
    clock.advance(hours=1)

    async def keep_up():
        await memory.adigest("c1")
        await ws.amaintain()
        return asyncio.get_running_loop()

    assert loops == [asyncio.run(keep_up())] * 2
    assert "The berth was discussed." in memory.files.read("digests/c2.md").text


@pytest.mark.slow
def test_200_turns_whose_model_and_embedder_connect_to_a_named_host_all_end(open_ws):
    """Resolving a name takes a thread of the default executor, which has only one here."""
    pytest.importorskip("numpy")
    ports, served = [], []

    async def serve(reader, writer):
        served.append(await reader.readline())
        writer.close()

    async def connect(word):
        reader, writer = await asyncio.open_connection("localhost", ports[0])
        writer.write(word + b"\n")
        await reader.read()
        writer.close()

    async def embedder(texts):
        await connect(b"embed")
        return [[1.0, len(text)] for text in texts]

    async def model(prompt):
        await connect(b"model")
        return "The berth was discussed."

    memory = open_ws(model=model, embedder=embedder).agent("support")
    memory.remember("Berth is D14", topic="boats")

    async def talk(number):
        turn = await memory.aturn("Which berth?", conversation=f"c{number}")
        await memory.adigest(f"c{number}")
        return turn.context

    async def everyone():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        async with await asyncio.start_server(serve, "127.0.0.1", 0, backlog=500) as server:
            ports.append(server.sockets[0].getsockname()[1])
            return await asyncio.wait_for(asyncio.gather(*map(talk, range(200))), 300)

    contexts = asyncio.run(everyone())
    assert ["<notice" in context.text for context in contexts] == [False] * 200  # of a failure
    assert served.count(b"model\n") == 200 <= served.count(b"embed\n")


def test_calls_that_wait_for_the_model_hold_up_no_other_call(open_ws):
    everyone_asked = asyncio.Barrier(40)

    async def model(prompt):
        await everyone_asked.wait()
        return (await memory.anotes())[0].text

    memory = open_ws(model=model).agent("support")
    memory.remember("Berth is D14")
    for number in range(40):
        memory.conversation(f"c{number}").add("Where do I moor?")

    async def digest_all():
        await asyncio.wait_for(asyncio.gather(*(memory.adigest(f"c{n}") for n in range(40))), 120)

    asyncio.run(digest_all())
    assert "Berth is D14" in memory.files.read("digests/c39.md").text


@pytest.mark.parametrize("is_async", [True, False])
@pytest.mark.parametrize("call", ["amaintain", "adigest", "alearn"])
def test_cancelling_a_call_stops_its_model_calls(open_ws, clock, call, is_async):
    asked, was_cancelled, prompts = threading.Event(), threading.Event(), []

    def blocking_model(prompt):
        prompts.append(prompt)
        asked.set()
        assert was_cancelled.wait(30)
        return "The berth was discussed."

    async def async_model(prompt):
        prompts.append(prompt)
        asked.set()
        if not was_cancelled.is_set():
            await asyncio.Event().wait()  # only a cancellation ends this
        return "The berth was discussed."

    settings = {"idle_timeout": 60, "tidy": False, "backup": False}
    ws = open_ws(model=async_model if is_async else blocking_model, settings=settings)
    memory = ws.agent("support")
    for number in range(5):
        memory.conversation(f"c{number}").add("I moor at berth D14.")
    clock.advance(hours=1)

    async def cancel():
        work = ws.amaintain() if call == "amaintain" else getattr(memory, call)("c0")
        task = asyncio.create_task(work)
        assert await asyncio.to_thread(asked.wait, 30)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        was_cancelled.set()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others)  # the loop goes on running, as a server's would

    asyncio.run(cancel())
    assert len(prompts) == 1
    assert len(ws.maintain().digested) == 5  # nothing was written, and no lease is left behind


def test_a_turn_says_what_it_left_for_review(ws, memory):
    ws.configure(approve_writes=True)

    async def talk():
        turn = await memory.aturn("Note my berth")
        assert await turn.awaiting() == []
        await turn.tools.acall("memory_write", {"text": "Berth is D14"})
        assert len(await turn.awaiting()) == 1
        return turn

    (item,) = asyncio.run(talk()).waiting
    item.approve()
    assert texts(memory.notes()) == ["Berth is D14"]
