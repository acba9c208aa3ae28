"""The arguments that every adapter takes, and their checks."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Literal, TypedDict, TypeVar, cast

from mindfile import AgentMemory, AsyncTurn, InvalidInputError, Turn

_T = TypeVar("_T")


class TurnOptions(TypedDict, total=False):
    """What an adapter takes as `turn_options`. Each key is an argument of `memory.turn`."""

    #: In place of the id that the framework has for the conversation.
    conversation: str | None
    message_id: str | None
    speaker: str | None
    role: Literal["person", "other_agent", "outside"]
    outside: bool
    budget: int | None
    count_tokens: Callable[[str], int] | None
    #: False for an incognito turn.
    record: bool
    resume: str | None
    #: By default, the turn whose tool began this run. None makes the run stand alone.
    parent: Turn | AsyncTurn | None


#: A handle, or a function that picks one from what the framework knows about the run.
MemorySource = AgentMemory | Callable[[_T], AgentMemory]
#: The same for the options of each turn.
OptionsSource = TurnOptions | Callable[[_T], TurnOptions] | None
#: "continue" answers without memory when storage is down.
OnStorageError = Literal["raise", "continue"]


def checked_memory(memory: object) -> AgentMemory:
    if not isinstance(memory, AgentMemory):
        raise InvalidInputError(
            f"memory must be a handle such as ws.agent('support'), not {memory!r:.80}."
        )
    return memory


def checked_source(source: MemorySource[_T]) -> MemorySource[_T]:
    refuse_async(source, "picks a handle")
    return source if callable(source) else checked_memory(source)


def refuse_async(function: object, job: str) -> None:
    if inspect.iscoroutinefunction(function):
        raise InvalidInputError(f"The function that {job} runs on a thread. Drop `async`.")


def chosen(source: MemorySource[_T], run: _T) -> AgentMemory:
    return checked_memory(source(run) if callable(source) else source)


def checked_options(options: object) -> TurnOptions:
    """Refuse an unknown option, so that a misspelt `record` cannot leave a chat recorded."""
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise InvalidInputError(f"turn_options must be a dictionary, not {options!r:.80}.")
    for name in options:
        if name not in TurnOptions.__annotations__:
            known = ", ".join(TurnOptions.__annotations__)
            raise InvalidInputError(f"There is no turn option {name!r:.40}. They are: {known}.")
    return cast("TurnOptions", dict(options))


def audience_of(memory: AgentMemory) -> tuple[object, ...]:
    return (memory.agent, memory.person, memory.channel, memory.project)
