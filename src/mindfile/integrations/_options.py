"""What a host needs in order to set up an adapter, and the checks on it.

Every adapter takes the same arguments: a handle, the options of each turn, and the names of the
tools that it trusts. They are checked here when the adapter is made, so that a mistake shows at
once and not in the middle of a conversation. The framework itself must be installed too, and
`needs_extra` says how if it is not.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Literal, TypedDict, TypeVar, cast

from mindfile import AgentMemory, AsyncTurn, InvalidInputError, MindfileError, Turn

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
    """Return a value that is equal for two handles if they reach the same memory."""
    return (memory.agent, memory.person, memory.channel, memory.project)


class ToolTrust:
    """The host's `trusted` and `untrusted` arguments. A name in either may hold `*`.

    A tool counts as outside unless `trusted` names it. A host that gives only `untrusted` has made
    its own list, and all other tools are trusted. A tool that both name is outside.
    """

    def __init__(self, trusted: Iterable[str], untrusted: Iterable[str] | None) -> None:
        self.trusted = tool_names(trusted, "trusted")
        self.untrusted = tool_names(() if untrusted is None else untrusted, "untrusted")
        if untrusted is not None and not self.trusted:
            self.trusted = frozenset("*")

    def is_outside(self, name: str, *, is_built_in: bool = False) -> bool:
        """Return whether a call to this tool labels the turn.

        Args:
            is_built_in: Whether the tool is mindfile's or the framework's own and reads nothing
                from outside, as with a hand-off. It then counts only if `untrusted` names it.
        """
        if is_built_in:
            return name in self.untrusted
        return matches(name, self.untrusted) or not matches(name, self.trusted)

    def warn_of_misspelling(self, tools: set[str]) -> None:
        """Warn if a name in `untrusted` is no tool's, but is close to that of a trusted tool.

        A name that is like no tool's passes, since it may be the provider's or another agent's.
        """
        import difflib

        trusted = {name.lower(): name for name in sorted(tools) if not self.is_outside(name)}
        for name in sorted(self.untrusted - tools):
            wanted = name.lower()
            close = difflib.get_close_matches(wanted, trusted, cutoff=0.75)
            close += [one for one in trusted if wanted in one or one in wanted.split("_")]
            if close and not any(fnmatchcase(tool, name) for tool in tools):
                warnings.warn(
                    f"untrusted names {name!r}, but the agent has no such tool, so nothing is "
                    f"marked for it. Did you mean {trusted[close[0]]!r}?",
                    stacklevel=2,
                )


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def tool_names(given: Iterable[str], argument: str) -> frozenset[str]:
    """Return the names that the host gave, where a single string counts as one name.

    Anything else is refused. A host might pass the tools themselves, which would match no call.
    """
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for name in names:
        if not isinstance(name, str):
            raise InvalidInputError(f"{argument} takes the names of tools, not {name!r:.80}.")
    return frozenset(map(str, names))


class MissingExtraError(MindfileError, ImportError):
    """The framework that an adapter needs is not installed, or is too old."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around a framework's imports, turn a failure into an error that names the extra."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"This integration needs the extra {extra} ({error}). "
            f"Install it from your copy of the source: pip install 'path/to/mindfile[{extra}]'",
            name=error.name,
        ) from error
