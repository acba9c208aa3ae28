"""Which tools bring in content from outside, such as a web page or a mail."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Iterable
from fnmatch import fnmatchcase

from mindfile import InvalidInputError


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
    """Refuse anything but names, such as the tools themselves, because it would match no call."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for name in names:
        if not isinstance(name, str):
            raise InvalidInputError(f"{argument} takes the names of tools, not {name!r:.80}.")
    return frozenset(map(str, names))
