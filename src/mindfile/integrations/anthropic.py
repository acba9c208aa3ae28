"""Anthropic's memory tool, with `/memories` as one audience's own space."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace

from mindfile import AgentMemory, AsyncTurn, InvalidInputError, MindfileError, Turn, in_thread

from ._memory_commands import Commands
from ._options import audience_of, checked_memory, needs_extra
from ._runs import current_turn

with needs_extra("anthropic"):
    from anthropic.lib.tools import ToolError
    from anthropic.tools.memory import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool
    from anthropic.types.beta import BetaCacheControlEphemeralParam

__all__ = ["AsyncMemoryTool", "MemoryTool"]


class _OnTurn:
    def __init__(
        self,
        memory: AgentMemory | Turn | AsyncTurn,
        *,
        conversation: str | None = None,
        cache_control: BetaCacheControlEphemeralParam | None = None,
    ) -> None:
        """Make one for each conversation: it remembers which version of each file it showed.

        Given a handle, it begins a turn of its own in `conversation`, which records no messages.
        """
        super().__init__(cache_control=cache_control)  # type: ignore[call-arg]
        if not isinstance(memory, Turn | AsyncTurn):
            memory = checked_memory(memory).turn(conversation=conversation, parent=current_turn())
        elif conversation is not None:
            raise InvalidInputError("A turn has its conversation already. Leave conversation= out.")
        self._commands = Commands(memory.sync if isinstance(memory, AsyncTurn) else memory)

    @property
    def turn(self) -> Turn:
        """The turn that writes belong to. Its id undoes them all."""
        return self._commands.turn

    def use(self, turn: Turn | AsyncTurn) -> None:
        """Go on in the conversation's next turn, still knowing what the model has seen."""
        turn = turn.sync if isinstance(turn, AsyncTurn) else turn
        if not isinstance(turn, Turn) or audience_of(turn.memory) != audience_of(self.turn.memory):
            raise InvalidInputError(
                f"Give a turn of {self.turn.memory!r}. For another audience, make another tool."
            )
        self._commands.turn = turn

    def _run(self, name: object, command: object) -> str:
        try:
            return self._commands.run(name, command)
        except MindfileError as error:
            raise ToolError(str(error)) from error

    def _call(self, input: object) -> str:
        """The SDK's own dispatch would take an unknown command for one that it knows."""
        fields = input if isinstance(input, Mapping) else {}
        return self._run(fields.get("command"), SimpleNamespace(**fields))


class MemoryTool(_OnTurn, BetaAbstractMemoryTool):
    """For `client.beta.messages.tool_runner(tools=[...])`."""

    def call(self, input: object) -> str:
        return self._call(input)

    def view(self, command: object) -> str:
        return self._run("view", command)

    def create(self, command: object) -> str:
        return self._run("create", command)

    def str_replace(self, command: object) -> str:
        return self._run("str_replace", command)

    def insert(self, command: object) -> str:
        return self._run("insert", command)

    def delete(self, command: object) -> str:
        return self._run("delete", command)

    def rename(self, command: object) -> str:
        return self._run("rename", command)


class AsyncMemoryTool(_OnTurn, BetaAsyncAbstractMemoryTool):
    """`MemoryTool` for the async client."""

    async def call(self, input: object) -> str:
        return await in_thread(self._call, input)

    async def view(self, command: object) -> str:
        return await in_thread(self._run, "view", command)

    async def create(self, command: object) -> str:
        return await in_thread(self._run, "create", command)

    async def str_replace(self, command: object) -> str:
        return await in_thread(self._run, "str_replace", command)

    async def insert(self, command: object) -> str:
        return await in_thread(self._run, "insert", command)

    async def delete(self, command: object) -> str:
        return await in_thread(self._run, "delete", command)

    async def rename(self, command: object) -> str:
        return await in_thread(self._run, "rename", command)
