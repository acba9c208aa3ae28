"""The tool by which an agent offers a note about the person."""

from __future__ import annotations

from .._people.about import suggest
from .tool import Call, Parameter, Tool


def _suggest(call: Call, text: str) -> str:
    return suggest(call.scope, text).summary


TOOLS = (
    Tool(
        "suggest_note",
        "Suggest one lasting fact about the person you are talking to, for all of their agents "
        "to know. It is saved only if they keep it.",
        (Parameter("text", "The fact, in one short sentence.", required=True),),
        _suggest,
    ),
)
