"""A program for mypy alone. It is never run.

Each `type: ignore` marks a planted mistake. In strict mode, one that silences no error of its code
is itself an error, so this file passes only if every mistake is flagged and nothing else is.
"""

from datetime import date
from typing import Any, assert_type

import mindfile
from mindfile import (
    AnyHook,
    Change,
    Context,
    Hits,
    Hook,
    ModelCall,
    Origin,
    ProposedChange,
    ToolCall,
    ToolGroup,
    Workspace,
)


class Plain:
    def before_change(self, change: ProposedChange) -> ProposedChange:
        return change


class Untyped:
    def before_message(self, words, prefix=""):  # type: ignore[no-untyped-def]
        return prefix + words


class Derived(Hook):
    def on_context(self, context: Any) -> None: ...

    def on_recall(self, hits: Hits) -> None:
        assert_type(Origin.current().turn, str | None)

    def on_tool_call(self, call: ToolCall) -> None:
        assert_type(call.result.is_error, bool)


class DerivedWrongly(Hook):
    def on_context(self, context: str) -> None: ...  # type: ignore[override]

    def on_recall(self, hits: Context) -> None: ...  # type: ignore[override]

    def on_model_call(self, call: Change) -> None: ...  # type: ignore[override]

    def on_tool_call(self, call: ModelCall) -> None: ...  # type: ignore[override]


def hooks() -> None:
    Workspace("memory", hooks=[Plain(), Untyped(), Derived()])
    Workspace("memory", hooks=Plain())
    mixed: list[AnyHook] = [Plain(), Derived()]
    Workspace("memory", hooks=mixed)


async def options(from_a_file: dict[str, Any]) -> None:
    assert_type(Workspace.in_memory(read_only=False, hooks=[Plain()]), Workspace)
    Workspace.in_memory(**from_a_file)
    await Workspace.aopen("memory", settings={"timezone": "UTC"})
    Workspace.restore("all.zip", "memory", model=str.upper)

    Workspace.in_memory(setings={})  # type: ignore[call-arg]
    Workspace.in_memory(read_only="no")  # type: ignore[arg-type]
    await Workspace.aopen("memory", readonly=True)  # type: ignore[call-arg]
    Workspace.restore("all.zip", "memory", model="large")  # type: ignore[arg-type]


def tool_groups(ws: Workspace) -> None:
    ws.agent("support", tools=["memory", "files"])
    ws.agent("support", tools=("wiki",))
    groups: list[ToolGroup] = ["about", "settings"]
    ws.agent("support", tools=groups)

    ws.agent("support", tools=["memory", "file"])  # type: ignore[list-item]
    ws.agent("support", tools=["memory_write"])  # type: ignore[list-item]
    ws.agent("support", tools="memory")  # type: ignore[arg-type]


async def kinds(memory: mindfile.AgentMemory) -> None:
    memory.recall.search("tea", kind="topic", role=["person", "agent"], since=date.today())
    assert_type(await memory.arecall("tea", kind=["log", "message"], limit=3), Hits)

    memory.recall.search("tea", kind="notes")  # type: ignore[arg-type]
    await memory.arecall("tea", kind="topics")  # type: ignore[arg-type]
    await memory.arecall("tea", role="user")  # type: ignore[arg-type]
    await memory.arecall("tea", top_k=3)  # type: ignore[call-arg]


async def turns(memory: mindfile.AgentMemory) -> None:
    async with memory.aturn("Hello", conversation="c") as turn:
        assert_type(turn, mindfile.AsyncTurn)
        memory.turn("Look it up", parent=turn, record=False)

    await memory.aturn("Hello", conversaton="c")  # type: ignore[call-arg]
    await memory.aturn("Hello", role="user")  # type: ignore[arg-type]
    await memory.aturn("Hello", parent=turn.id)  # type: ignore[arg-type]
    await memory.aremember("Is vegan", topics="Food")  # type: ignore[call-arg]
    await memory.acontext(budget="1000")  # type: ignore[arg-type]
    await turn.areply(None)  # type: ignore[arg-type]
