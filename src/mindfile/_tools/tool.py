"""One tool: its flat schema, and the checking of a model's arguments against it."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from .._core.scope import Scope
from .._errors import InvalidInputError


class Parameter(NamedTuple):
    name: str
    description: str
    type: Literal["string", "integer", "boolean"] = "string"
    required: bool = False


class Call(NamedTuple):
    """What a tool works with."""

    #: Acting as the turn's agent.
    scope: Scope
    #: The text of a soul that is not saved yet.
    instructions: str | None


class Tool(NamedTuple):
    name: str
    description: str
    parameters: tuple[Parameter, ...]
    #: Takes a `Call` and the checked arguments by name. It returns text, or raises MindfileError.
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
        if type(value) is {"string": str, "integer": int, "boolean": bool}[parameter.type]:
            return value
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
