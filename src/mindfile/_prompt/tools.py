"""`turn.tools`: what a tool is, which are offered, and how a model's call is checked and run."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, Literal, NamedTuple

import attrs

from .._core.scope import Scope
from .._core.tracing import traced
from .._errors import InvalidInputError, MindfileError
from .._format.choices import TOOLS
from .._text.encoding import readable
from .guidance import offered_names

#: Where the code of each group of tools is. It is imported when one of them is first needed.
_MODULES = {
    "memory": "memory_tools",
    "files": "file_tools",
    "wiki": "wiki_tools",
    "about": "proposal_tools",
    "settings": "proposal_tools",
}


class Parameter(NamedTuple):
    name: str
    description: str
    type: Literal["string", "integer", "boolean"] = "string"
    required: bool = False
    #: Whether the text is a list with commas, which a model may also send as an array.
    is_list: bool = False
    #: Whether it is offered only in a project.
    needs_project: bool = False


class Caller(NamedTuple):
    """What a tool works with."""

    #: Acting as the turn's agent.
    scope: Scope
    #: The text of a soul that is not saved yet.
    instructions: str | None


class Tool(NamedTuple):
    name: str
    description: str
    parameters: tuple[Parameter, ...]
    #: Takes a `Caller` and the checked arguments by name. It returns text, or raises MindfileError.
    run: Callable[..., str]

    def schema(self) -> dict[str, Any]:
        properties = {
            p.name: {"type": p.type, "description": p.description} for p in self.parameters
        }
        return {
            "name": self.name,
            "description": self.description,
            "parameters": {
                "type": "object",
                "properties": properties,
                "required": [p.name for p in self.parameters if p.required],
                "additionalProperties": False,
            },
        }

    def checked(self, arguments: object) -> dict[str, Any]:
        if isinstance(arguments, str):
            try:
                arguments = json.loads(arguments or "{}")
            except (ValueError, RecursionError):
                raise self._wrong("The arguments are not valid JSON") from None
        if not isinstance(arguments, Mapping):
            raise self._wrong("The arguments must be a JSON object")
        for name in arguments:
            if all(name != parameter.name for parameter in self.parameters):
                raise self._wrong(f"There is no argument {name!r:.40}")
        checked = {}
        for parameter in self.parameters:
            value = arguments.get(parameter.name)
            # Models fill in what they mean to leave out with null or "".
            if value is not None and (value != "" or parameter.required):
                checked[parameter.name] = self._converted(parameter, value)
            elif parameter.required:
                raise self._wrong(f"{parameter.name} is missing")
        return checked

    def _converted(self, parameter: Parameter, value: object) -> object:
        if parameter.is_list and isinstance(value, str) and value.lstrip().startswith("["):
            with suppress(ValueError, RecursionError):  # A model may send the array's JSON as text.
                value = json.loads(value)
        if type(value) is {"string": str, "integer": int, "boolean": bool}[parameter.type]:
            return value
        if parameter.is_list and isinstance(value, list):
            return ", ".join(map(str, value))
        if parameter.type == "string" and type(value) in (bool, int):
            return json.dumps(value)
        spelled = str(value).strip().lower() if isinstance(value, str | float) else ""
        if parameter.type == "boolean" and spelled in ("true", "false"):
            return spelled == "true"
        digits = spelled.removesuffix(".0")
        if parameter.type == "integer" and digits.isdecimal() and len(digits) < 18:
            return int(digits)
        raise self._wrong(f"{parameter.name} must be of type {parameter.type}")

    def _wrong(self, problem: str) -> InvalidInputError:
        usage = ", ".join(f"{p.name}{'' if p.required else '?'}: {p.type}" for p in self.parameters)
        return InvalidInputError(f"{problem}. Call {self.name}({usage}).")


@attrs.frozen
class ToolResult:
    """What to send back to the model."""

    text: str
    is_error: bool = False

    def __str__(self) -> str:
        return self.text


@attrs.frozen(kw_only=True)
class ToolCall:
    """One call through `turn.tools`, as `on_tool_call` gets it."""

    #: As the model gave it, so it may name no tool.
    name: str
    #: As they were passed: a mapping, its JSON, or None.
    arguments: Mapping[str, Any] | str | None = attrs.field(repr=False, hash=False)
    result: ToolResult = attrs.field(repr=False)
    seconds: float


class Tools:
    """The tools of one turn. Calls through them are the agent's, so its policy applies."""

    def __init__(self, call: Caller, groups: tuple[str, ...] | None) -> None:
        self._call = call
        self._groups = groups

    def names(self) -> list[str]:
        """The tools that this turn may use."""
        return self._call.scope.read(lambda reading: offered_names(reading, self._groups))

    def schemas(self) -> list[dict[str, Any]]:
        """For each tool: `name`, `description`, and `parameters` as JSON Schema."""
        return [self._tool(name).schema() for name in self.names()]

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> ToolResult:
        """Run a tool on arguments, or their JSON. A failure is text that says how to succeed.

        >>> turn = memory.turn("I am vegan")
        >>> print(turn.tools.call("memory_write", '{"text": "Is vegan"}'))
        Saved in MEMORY.md. The briefing has 1/200 lines, 11/24,000 bytes.
        >>> turn.tools.call("memory_write", {}).is_error
        True

        Args:
            name: The tool that the model chose, from `schemas()`.
            arguments: As the model gave them. They are checked here.

        Raises:
            Exception: Only what a hook of the host's raises. Every `MindfileError`, an unknown
                tool and a bad argument come back as a result with `is_error`.
        """
        scope, started = self._call.scope, time.perf_counter()
        with traced("tool_call", scope) as facts:
            # Any other name is the model's own text.
            facts["tool"] = name if isinstance(name, str) and name in TOOLS else "unknown"
            result = self._result(name, arguments)
            facts.update(failed=result.is_error, result_chars=len(result.text))
        seconds = time.perf_counter() - started
        call = ToolCall(name=name, arguments=arguments, result=result, seconds=seconds)
        scope.store.hooks.notify("on_tool_call", call, scope)
        return result

    def _result(self, name: str, arguments: Mapping[str, Any] | str | None) -> ToolResult:
        try:
            offered = self.names()
            if name in offered:
                tool = self._tool(name)
                given = tool.checked({} if arguments is None else arguments)
                return ToolResult(readable(tool.run(self._call, **given)))
            others = f"The tools are: {', '.join(offered)}." if offered else "There are none."
            if not isinstance(name, str) or name not in TOOLS:
                return ToolResult(f"There is no tool {name!r:.60}. {others}", is_error=True)
            self._call.scope.audit_refusal(tool=name)
            return ToolResult(f"{name} is not allowed for this agent here. {others}", is_error=True)
        except MindfileError as error:
            return ToolResult(readable(str(error)), is_error=True)

    def _tool(self, name: str) -> Tool:
        module = import_module(f".{_MODULES[TOOLS[name][0]]}", __package__)
        tool: Tool = next(tool for tool in module.TOOLS if tool.name == name)
        if (own := self._call.scope.own) and own.project_folder:
            return tool
        return tool._replace(parameters=tuple(p for p in tool.parameters if not p.needs_project))
