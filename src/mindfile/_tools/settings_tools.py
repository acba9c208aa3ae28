"""The tool by which an agent asks for a change to one of its settings."""

from __future__ import annotations

import re

from .._people.tuning import PROPOSABLE, propose_setting
from .tool import Call, Parameter, Tool

_FLAGS = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


def _propose(call: Call, name: str, value: str, reason: str = "") -> str:
    word = value.strip().lower()
    typed = int(word) if re.fullmatch(r"[0-9]{1,9}", word) else _FLAGS.get(word, value)
    return propose_setting(call.scope, name.strip(), typed, reason).summary


TOOLS = (
    Tool(
        "propose_setting",
        "Ask your owner to change a setting of your memory. Nothing changes unless they accept.",
        (
            Parameter("name", f"One of {', '.join(PROPOSABLE)}.", required=True),
            Parameter(
                "value",
                'For tidy, digest and recall "true" or "false"; for the others a number, as text.',
                required=True,
            ),
            Parameter("reason", "Why, in a sentence for the owner."),
        ),
        _propose,
    ),
)
