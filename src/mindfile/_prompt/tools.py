"""`turn.tools`: how a tool is defined, and how a model's call of one is checked and run.

A tool is a function with the decorator `tool`, and its signature gives its schema:

    @tool("Add a line to today's log.")
    def log(call: Caller, text: Annotated[str, "What happened."]) -> str: ...

A parameter without a default is required. The function returns the text for the model, or raises a
`MindfileError`, whose message the model gets as an error. The modules that define tools do not
postpone their annotations, because the decorator reads them.

Each tool also has a row in `_format/settings.py`. The settings and the guidance need the names of
the tools, and that table spares them from importing the tools' code.
"""

from __future__ import annotations

import inspect
import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple, get_args

import attrs

from .._core.scope import Scope
from .._core.tracing import traced
from .._errors import InvalidInputError, MindfileError
from .._format.settings import TOOLS
from .._text.encoding import readable
from .._text.quoting import quoted
from .guidance import offered_names

MAX_REPLY_CHARS = 30_000
#: This marks a text that is a list with commas, which a model may also send as an array.
LIST = "list"
#: This marks a parameter that is offered only in a project.
IN_PROJECT = "in project"

_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


class Caller(NamedTuple):
    """What a tool works with."""

    #: The scope acts as the turn's agent, so its policy and its labels apply.
    scope: Scope
    #: The host's instructions, which stand in for a soul that is not saved yet.
    instructions: str | None


class _Parameter(NamedTuple):
    name: str
    #: The type as JSON Schema names it.
    type: str
    description: str
    required: bool
    marks: list[str]

    def converted(self, value: object) -> object:
        """Return the value with this parameter's type, or None if it cannot have that type.

        Small models often send "5" for 5, "true" for true, or an array for a list with commas.
        """
        if LIST in self.marks and isinstance(value, str) and value.lstrip().startswith("["):
            with suppress(ValueError, RecursionError):  # A model may send the array's JSON as text.
                value = json.loads(value)
        if _JSON_TYPES.get(type(value)) == self.type:
            return value
        if LIST in self.marks and isinstance(value, list):
            return ", ".join(map(str, value))
        if self.type == "string":
            return json.dumps(value) if type(value) in (bool, int) else None
        spelled = str(value).strip().lower() if isinstance(value, str | float) else ""
        if self.type == "boolean":
            return {"true": True, "false": False}.get(spelled)
        digits = spelled.removesuffix(".0")
        return int(digits) if digits.isdecimal() and len(digits) < 18 else None


class Tool(NamedTuple):
    name: str
    description: str
    parameters: list[_Parameter]
    run: Callable[..., str]

    def schema(self) -> dict[str, Any]:
        properties = {
            p.name: {"type": p.type, "description": p.description} for p in self.parameters
        }
        parameters = {
            "type": "object",
            "properties": properties,
            "required": [p.name for p in self.parameters if p.required],
            "additionalProperties": False,
        }
        return {"name": self.name, "description": self.description, "parameters": parameters}

    def checked(self, arguments: object) -> dict[str, Any]:
        """Return a model's arguments, or their JSON, as keyword arguments for `run`."""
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
            name, value = parameter.name, arguments.get(parameter.name)
            if value is None and parameter.required:
                raise self._wrong(f"{name} is missing")
            # Models fill in what they mean to leave out with null or "".
            if parameter.required or value not in (None, ""):
                checked[name] = parameter.converted(value)
                if checked[name] is None:
                    raise self._wrong(f"{name} must be of type {parameter.type}")
        return checked

    def _wrong(self, problem: str) -> InvalidInputError:
        usage = ", ".join(f"{p.name}{'' if p.required else '?'}: {p.type}" for p in self.parameters)
        return InvalidInputError(f"{problem}. Call {self.name}({usage}).")


def tool(description: str) -> Callable[[Callable[..., str]], Tool]:
    """Make a tool of a function. The model is shown the description and the annotations."""

    def define(run: Callable[..., str]) -> Tool:
        _caller, *arguments = inspect.signature(run).parameters.values()
        parameters = []
        for argument in arguments:
            kind, about, *marks = get_args(argument.annotation)
            kind, *_none = get_args(kind) or [kind]  # `str | None` is a string too.
            required = argument.default is argument.empty
            parameters.append(_Parameter(argument.name, _JSON_TYPES[kind], about, required, marks))
        return Tool(run.__name__, description, parameters, run)

    return define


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
            # An unknown name is text that the model wrote, which must stay out of a trace.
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
                chosen = self._tool(name)
                given = chosen.checked({} if arguments is None else arguments)
                return ToolResult(readable(chosen.run(self._call, **given)))
            others = f"The tools are: {', '.join(offered)}." if offered else "There are none."
            if not isinstance(name, str) or name not in TOOLS:
                return ToolResult(f"There is no tool {name!r:.60}. {others}", is_error=True)
            self._call.scope.audit_refusal(tool=name)
            return ToolResult(f"{name} is not allowed for this agent here. {others}", is_error=True)
        except MindfileError as error:
            return ToolResult(readable(str(error)), is_error=True)

    def _tool(self, name: str) -> Tool:
        # The code of a tool is imported only when the tool is first needed.
        module = ".file_tools" if TOOLS[name][0] in ("files", "wiki") else ".memory_tools"
        found: Tool = getattr(import_module(module, __package__), name)
        if (own := self._call.scope.own) and own.project_folder:
            return found
        return found._replace(parameters=[p for p in found.parameters if IN_PROJECT not in p.marks])


# The parts of replies that several tools share.


def page(text: str, offset: int) -> tuple[str, str]:
    """Return a piece of a long text, and a line that says how to get the rest if there is more."""
    end = offset + MAX_REPLY_CHARS
    if end >= len(text):
        return text[offset:], ""
    end = text.rfind("\n", offset + MAX_REPLY_CHARS // 2, end) + 1 or end
    return text[offset:end], f"{len(text) - end:,} characters are left. Pass offset={end} for more."


def withheld_line(count: int) -> str:
    return f"\n{count} from outside are withheld." if count else ""


def skipped_lines(skipped: dict[str, str]) -> str:
    """Return why the first five of these files could not be read, and a count of the others."""
    lines = list(skipped.values())
    more = f"\nAnd {len(lines) - 5} more files could not be read." if len(lines) > 5 else ""
    return "\n" + quoted("\n".join(lines[:5])).rstrip() + more if lines else ""
