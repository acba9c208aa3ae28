"""What a whole turn costs as a store grows. Name some of the functions to run only those."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from measuring import cpu_medians, python, report, report_ratio, run_named
from mindfile import AgentMemory, Message, Workspace
from mindfile.storage import FolderBackend
from stores import AGENT, Words, add_messages, aged, lived_in, settle

SIZES = (100, 300, 1000, 3000, 10_000)
FIRST_CONTEXT = f"""
import sys
from mindfile import Workspace
Workspace(sys.argv[1]).agent({AGENT!r}).context(sys.argv[2], conversation="new")
"""


def whole_turns(
    memory: AgentMemory, words: Words, topics: int, chat: str, *, outside: bool = False
) -> Callable[[int], None]:
    """A message, one `recall`, one `memory_write` and a reply. A conversation has ten of them."""

    def turn(at: int) -> None:
        one = memory.turn(words.questions[at], conversation=f"{chat}-{at // 10}")
        assert one.context.text
        if outside:
            one.mark_outside()
        note = {"text": words.text(2), "topic": f"topic-{words.random.randrange(topics)}"}
        assert not one.tools.call("recall", {"query": words.questions[-at - 1]}).is_error
        assert not one.tools.call("memory_write", note).is_error
        one.reply(words.text(3))

    return turn


def growth(folder: Path) -> None:
    """Each store has as many messages as topics, and a later note for every tenth topic."""
    words = Words()
    for size in SIZES:
        aged(folder / str(size), words, size, messages=size, changes=size // 10)
    for way, watch in (("with notices", None), ("with sweeps", False)):
        with ExitStack() as stack:
            turns = []
            for size in SIZES:
                ws = stack.enter_context(Workspace(FolderBackend(folder / str(size), watch=watch)))
                turns.append(whole_turns(ws.agent(AGENT), words, size, way))
            times = cpu_medians(*turns, rounds=60)
        for size, time in zip(SIZES, times, strict=True):
            report(f"A turn {way}: {size}", time * 1000, "ms")
        target = 2 if watch is None else None
        report_ratio(f"A turn at 10,000 topics, to 100, {way}", times[-1], times[0], target)

    def two_workers(stack: ExitStack, size: int) -> Callable[[int], None]:
        """They share nothing but the folder, and take turns."""
        opened = [stack.enter_context(Workspace(folder / str(size))) for _ in range(2)]
        turns = [whole_turns(ws.agent(AGENT), words, size, "shared") for ws in opened]
        return lambda at: turns[at % 2](at)

    with ExitStack() as stack:
        times = cpu_medians(two_workers(stack, SIZES[-1]), two_workers(stack, SIZES[0]), rounds=60)
    report_ratio("A turn at 10,000 topics, to 100, with two workers", *times, 2)


def five_years(folder: Path) -> None:
    words = Words()

    def forgetting(memory: AgentMemory) -> Callable[[int], None]:
        def step(at: int) -> None:
            turn = memory.turn(note := f"Thing {at}: {words.text(1)}", conversation=f"back-{at}")
            for tool in ("memory_write", "memory_forget"):
                assert not turn.tools.call(tool, {"text": note, "topic": "topic-0"}).is_error

        return step

    for days in (1826, 7):
        lived_in(folder / str(days), words, days)
    with Workspace(folder / "1826") as old, Workspace(folder / "7") as new:
        both = old.agent(AGENT), new.agent(AGENT)
        for name, outside in (("A turn", False), ("A turn with content from outside", True)):
            turns = [whole_turns(memory, words, 7, name, outside=outside) for memory in both]
            report_ratio(f"{name} after five years, to a week", *cpu_medians(*turns, rounds=60), 2)
        times = cpu_medians(*map(forgetting, both), rounds=9)
        report_ratio("A turn that forgets after five years, to a week", *times)


def endless_chat(folder: Path) -> None:
    """One conversation that has a digest and has seen a web page. A host sends message ids."""
    words = Words()

    def turns(ws: Workspace, count: int) -> Callable[[int], None]:
        memory = ws.agent(AGENT)
        chat = memory.conversation("all")
        for _ in range(count // 100):
            chat.extend(Message(words.text(3), role=role) for role in ("person", "agent") * 50)
        last = chat.add("Hello", id="first")
        memory.files.write("digests/all.md", f"---\nthrough: {last.id}\n---\n\n{words.notes(300)}")
        chat.mark_outside()
        memory.recall.search("anything")

        def turn(at: int) -> None:
            one = memory.turn(words.questions[at], conversation="all", message_id=f"m{at}")
            assert not one.tools.call("recall", {"query": words.questions[-at - 1]}).is_error
            assert not one.tools.call("memory_write", {"text": words.text(1)}).is_error
            one.reply(words.text(3))

        return turn

    with Workspace(folder / "long") as long, Workspace(folder / "short") as short:
        times = cpu_medians(turns(long, 100_000), turns(short, 1000), rounds=60)
    report_ratio("A turn in one conversation of 100,000 messages, to 1,000", *times, 2)


def routine(folder: Path) -> None:
    """The same request every day, and a reply that differs only in its number."""
    words = Words()

    def contexts(ws: Workspace, days: int) -> Callable[[int], object]:
        memory = ws.agent(AGENT)
        add_messages(memory, words, 400)
        for day in range(days):
            reply = Message(f"The sales report is sent: {day} orders.", role="agent")
            memory.conversation(f"day-{day}").extend([Message("Send the sales report"), reply])
        return lambda _: memory.context("How many orders were in the report?", conversation="new")

    with Workspace(folder / "old") as old, Workspace(folder / "new") as new:
        steps = contexts(old, 1826), contexts(new, 7)
        settle()
        times = cpu_medians(*steps, rounds=30)
    report_ratio("A context about a daily routine after five years, to a week", *times)


def long_topic(folder: Path) -> None:
    words = Words()

    def note_and_context(memory: AgentMemory, size: int) -> Callable[[int], None]:
        memory.files.write("memory/long.md", words.notes(size))

        def step(at: int) -> None:
            memory.remember(words.text(2), topic="long")
            memory.context(words.questions[at], conversation="new")

        return step

    with Workspace(folder / "long") as long, Workspace(folder / "short") as short:
        times = cpu_medians(
            note_and_context(long.agent(AGENT), 400_000),
            note_and_context(short.agent(AGENT), 40_000),
            rounds=30,
        )
    report_ratio("A note and a context, in a topic of 400 KB, to 40 KB", *times, 3)


def channels(folder: Path) -> None:
    words = Words()

    def contexts(ws: Workspace, count: int) -> Callable[[int], object]:
        ws.members.add("ann")
        for number in range(count):
            ws.channel(f"c{number}").add(people=["ann"], agents=[AGENT])
            inside = ws.agent(AGENT, person="ann", channel=f"c{number}")
            inside.remember(words.text(2))
            add_messages(inside, words, 20)
        memory = ws.agent(AGENT, person="ann")
        return lambda at: memory.context(words.questions[at], conversation="new")

    with Workspace(folder / "many") as many, Workspace(folder / "fewer") as fewer:
        steps = contexts(many, 100), contexts(fewer, 45)
        settle()
        times = cpu_medians(*steps, rounds=30)
    report_ratio("A context in 100 channels, to 45", *times, 2.5)


def new_process(folder: Path) -> None:
    words = Words()
    aged(folder, words, 1000, messages=10_000, changes=100)
    context, loading, imports, bare = cpu_medians(
        lambda at: python(FIRST_CONTEXT, folder, words.questions[at]),
        lambda at: python("from mindfile import Context, Workspace"),
        lambda at: python("from mindfile import Workspace"),
        lambda at: python("import attrs, sqlite3"),
        rounds=15,
    )
    report_ratio("A new process to its first context, to a bare one", context, bare, 2.5)
    report_ratio("A new process that imports all that this needs", loading, bare)
    report_ratio("A new process that imports Workspace, to a bare one", imports, bare)


if __name__ == "__main__":
    run_named(growth, five_years, endless_chat, routine, long_topic, channels, new_process)
