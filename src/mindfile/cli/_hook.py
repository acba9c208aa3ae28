"""`mindfile hook`, which Claude Code runs as a new process at each of its events.

The event comes as JSON on standard input, and the answer goes as JSON to standard output. An error
becomes a message for the person, so that it never blocks a prompt. `benchmarks/hooks.py` measures
how long this takes to start, so keep its imports few.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from mindfile import InvalidInputError, MindfileError
from mindfile.integrations.claude_code import ClaudeMemory

from . import argument, command
from ._output import reworded
from ._session import Session


def claude_memory(session: Session, *, outside: bool = False, **trust: Any) -> ClaudeMemory:
    """Return the adapter. The hooks and the server share their state through the cache folder."""
    cache = session.workspace.backend.cache_dir
    return ClaudeMemory(
        session.handle,
        turn_options={"outside": outside or session.turn_options.get("outside", False)},
        state_folder=cache / "claude-code" if cache else None,
        projects=not session.is_agent,
        **trust,
    )


@command("hook", "answer a hook of Claude Code, given as JSON", creates=True, tool="")
@argument("--trusted", action="append", default=[], metavar="TOOL", help="a tool that you trust")
@argument("--untrusted", action="append", metavar="TOOL", help="instead: a tool that you do not")
def _hook(session: Session, **trust: Any) -> None:
    if os.environ.get("MINDFILE_MODEL_CALL"):  # `--model-command` has started this Claude Code.
        return
    try:
        event = _event()
        answer = claude_memory(session, **trust).handle(event)
    except MindfileError as error:
        answer = {"systemMessage": f"mindfile: {reworded(str(error))}"}
    if problem := answer.get("systemMessage"):
        session.output.warn(problem)
    if answer:
        print(json.dumps(answer))


def _event() -> Any:
    if sys.stdin.isatty():
        raise InvalidInputError("Claude Code runs this, with a hook's JSON on standard input.")
    try:
        return json.loads(sys.stdin.buffer.read())
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"Standard input is not a hook's JSON: {error}.") from None
