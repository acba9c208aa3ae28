"""Damage to anything that is read: only a MindfileError may come out, and the rest still works."""

import json
import random
from contextlib import suppress

import pytest
from hypothesis import given, strategies as st

from mindfile import MindfileError, Workspace, find_cursor
from support import HOME, IS_LONG, Clock, by_hand, contents, texts

TOOL_GROUPS = ["memory", "files", "wiki", "about", "settings"]
PIECES = [
    "---\n", "title: ", "tags: [", "&a ", "*a", "{", "}", "[", "]", '"', "'", ": ", "\n",
    "\r", "  ", "(until 0000-01-01)",
    "- ", "1. ", "> ", "# ", "```", "<!--", "|", "|-|\n", "(until 2030-13-45)",
    "(until 2020-01-01)", "[[", "]]", "](", "kiln", "é", "猫", "\ufeff", "\t", "\\", "%", "../",
    "/", "@/", "shared/", ".md", "\x1b", "\x85", "</memory>", "*", "!!python/object", "~",
]  # fmt: skip
ODD_VALUES = [
    None,
    -1,
    1e400,
    10**30,
    "",
    "\ud800",
    "\0",
    "../x",
    [],
    [[]],
    {},
    True,
    "0001-01-01T00:00+23:00",
]
messy = st.lists(st.sampled_from(PIECES), max_size=16).map("".join)


def lived_in():
    clock = Clock()
    ws = Workspace.in_memory(clock=clock, model=lambda prompt: "- The kiln is hot.")
    ws.configure(idle_timeout=60, max_lines=50)
    memory = ws.agent("support", tools=TOOL_GROUPS)
    for n in range(3):
        memory.remember(f"kiln fact {n}", topic="kiln" if n else None)
    with memory.turn("the kiln is hot", conversation="c", outside=True, message_id="m") as turn:
        turn.tools.call("memory_write", {"text": "kiln from the web"})
        turn.tools.call("memory_forget", {"text": "kiln fact 0"})
        turn.tools.call("suggest_note", {"text": "likes kilns"})
        turn.reply("noted")
    memory.remember("old (until 2030-01-01)")
    memory.wiki.put("kiln", "See [[glaze]]")
    ws.members.add("ann")
    clock.advance(days=1)
    ws.maintain()
    return ws, memory


def use(ws, memory):
    calls = [
        lambda: memory.turn("is the kiln hot?", conversation="c", message_id="m").reply("yes"),
        lambda: memory.recall.search("kiln"),
        lambda: memory.notes() + memory.topics.list() + memory.conversation("c").messages(),
        lambda: memory.remember("new", section="Kiln"),
        lambda: [(one.hunks, [file.before for file in one.files]) for one in ws.journal.entries()],
        lambda: memory.journal.blame("MEMORY.md"),
        lambda: memory.journal.undo(memory.journal.entries()[-1].id, merge=True),
        lambda: [(one.diff, ws.proposals.accept(one.id)) for one in ws.proposals.list()],
        lambda: (memory.wiki.tree(), memory.wiki.backlinks("kiln"), memory.stats()),
        lambda: (ws.agents(), ws.people(), ws.audit(), ws.check()),
        lambda: memory.tidy.plan().apply(),
        lambda: ws.maintain(),
        lambda: memory.purge("kiln fact 1"),
    ]
    for call in calls:
        with suppress(MindfileError):
            call()


def with_odd_value(value, chance):
    if isinstance(value, list | dict) and value and chance.random() < 0.85:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = with_odd_value(value[key], chance)
        return value
    return chance.choice(ODD_VALUES)


def damaged(data, chance):
    at, lines = chance.randrange(len(data) + 1), data.split(b"\n")
    with suppress(ValueError):
        if chance.random() < 0.6:  # still JSON, but not what was written
            pieces = [data] if lines[0] == b"{" else [line for line in lines if line] or [b""]
            which = chance.randrange(len(pieces))
            pieces[which] = json.dumps(with_odd_value(json.loads(pieces[which]), chance)).encode()
            return b"\n".join(pieces) + b"\n"
    junk = chance.choice([chance.randbytes(4), b"\0" * 9, b"[" * 5000, b"9" * 5000, b"\n"])
    return chance.choice([data[:at], data[:at] + junk + data[at + 4 :], junk])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100 if IS_LONG else 3))
def test_any_stored_file_may_be_damaged(seed, figure):
    chance = random.Random(seed)
    ws, _ = lived_in()
    with ws.backend.view() as view:
        audit = {f".mindfile/audit/{name}": None for name in view.list(".mindfile/audit")}
        files = {path: view.read(path) for path in {**contents(ws), **audit}}
    for path, data in files.items():
        with Workspace.in_memory(clock=Clock(), model=str) as copy:
            for other, content in {**files, path: damaged(data, chance)}.items():
                by_hand(copy, other, content)
            with suppress(MindfileError):
                use(copy, copy.agent("support"))
        figure("damaged files", 1)


@pytest.mark.slow
@given(messy, st.sampled_from(["MEMORY.md", "memory/kiln.md", "memory/2030-01-03.md", "SOUL.md"]))
def test_any_text_is_a_file_that_loads(text, name):
    with Workspace.in_memory(clock=Clock()) as ws:
        by_hand(ws, HOME + name, text)
        by_hand(ws, "wiki/kiln.md", text)
        memory = ws.agent("support")
        assert memory.context("kiln").text.count("</memory>") == 1
        assert not any(topic.problem for topic in memory.topics.list())
        assert not memory.recall.search(text or "kiln").skipped
        memory.remember("added", topic="kiln")
        assert "added" in texts(memory.notes(topic="kiln"))
        use(ws, memory)


@pytest.mark.slow
@given(st.data())
def test_no_argument_makes_a_tool_raise(data):
    with Workspace.in_memory() as ws:
        tools = ws.agent("support", tools=TOOL_GROUPS).turn().tools
        values = st.one_of(messy, messy, st.sampled_from([*ODD_VALUES, "MEMORY.md", "kiln"]))
        for _ in range(8):
            schema = data.draw(st.sampled_from(tools.schemas()))
            names, required = schema["parameters"]["properties"], schema["parameters"]["required"]
            optional = {name: values for name in names if name not in required}
            arguments = data.draw(
                st.fixed_dictionaries(dict.fromkeys(required, values), optional=optional)
            )
            assert tools.call(schema["name"], arguments).text.encode()


@pytest.mark.slow
@given(st.data())
def test_a_damaged_cursor_gets_the_whole_context(data):
    with Workspace.in_memory() as ws:
        memory = ws.agent("support")
        memory.remember("tea")
        cursor = memory.context().cursor
        at, piece = data.draw(st.integers(0, len(cursor) - 2)), data.draw(st.text(max_size=3))
        context = memory.context(since=cursor[:at] + piece + cursor[at + 1 :])
        assert "tea" in context.text or cursor[at] in piece.replace("+", "-").replace("/", "_")
        assert find_cursor([piece + context.text]) in (context.cursor, None)


@pytest.mark.parametrize("seed", range(50 if IS_LONG else 5))
def test_a_damaged_message_costs_only_itself(ws, memory, seed):
    chance, path = random.Random(seed), HOME + "conversations/c.jsonl"
    memory.conversation("c").extend({"text": f"kiln {word}"} for word in ("one", "two", "three"))
    first, second, third = contents(ws)[path].splitlines()
    by_hand(ws, path, b"\n".join([first, damaged(second, chance), third]))
    assert {"kiln one", "kiln three"} <= set(texts(memory.conversation("c").messages()))
    assert {"kiln one", "kiln three"} <= set(texts(memory.recall.search("kiln")))
