"""`turn.tools`."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import attrs

from .._errors import MindfileError
from .._text.encoding import readable
from .offer import TOOLS, offered_names
from .tool import Call, Tool


@attrs.frozen
class ToolResult:
    """What to send back to the model."""

    text: str
    is_error: bool = False

    def __str__(self) -> str:
        return self.text


class Tools:
    """The tools of one turn. Calls through them are the agent's, so its policy applies."""

    def __init__(self, call: Call, groups: tuple[str, ...] | None) -> None:
        self._call = call
        self._groups = groups

    def names(self) -> list[str]:
        """The tools that this turn may use."""
        return self._call.scope.read(lambda reading: offered_names(reading, self._groups))

    def schemas(self) -> list[dict[str, Any]]:
        """For each tool: `name`, `description`, and `parameters` as JSON Schema."""
        return [_tool(name).schema() for name in self.names()]

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> ToolResult:
        """Run a tool on arguments, or their JSON. A failure is text that says how to succeed."""
        try:
            offered = self.names()
            if name in offered:
                tool = _tool(name)
                given = tool.checked({} if arguments is None else arguments)
                return ToolResult(readable(tool.run(self._call, **given)))
            others = f"The tools are: {', '.join(offered)}." if offered else "There are none."
            if not isinstance(name, str) or name not in TOOLS:
                return ToolResult(f"There is no tool {name!r:.60}. {others}", is_error=True)
            self._call.scope.audit_refusal(tool=name)
            return ToolResult(f"{name} is not allowed for this agent here. {others}", is_error=True)
        except MindfileError as error:
            return ToolResult(readable(str(error)), is_error=True)


def _tool(name: str) -> Tool:
    module = import_module(f".{TOOLS[name][0]}_tools", __package__)
    tools: tuple[Tool, ...] = module.TOOLS
    return next(tool for tool in tools if tool.name == name)
