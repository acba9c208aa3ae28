"""The commands that Claude Code runs."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from mindfile import InvalidInputError, MindfileError

from ._output import reworded
from ._parser import argument, command
from ._session import Session

if TYPE_CHECKING:
    from mindfile.integrations.claude_code import ClaudeMemory


def claude_memory(
    session: Session,
    *,
    trusted: Iterable[str] = (),
    untrusted: Iterable[str] | None = None,
    outside: bool = False,
) -> ClaudeMemory:
    """The hooks and the server are processes of their own, and meet in the workspace's cache."""
    from mindfile.integrations.claude_code import ClaudeMemory

    cache = session.workspace.backend.cache_dir
    return ClaudeMemory(
        session.handle,
        trusted=trusted,
        untrusted=untrusted,
        turn_options={"outside": outside or session.turn_options.get("outside", False)},
        state_folder=cache / "claude-code" if cache else None,
        projects=not session.is_agent,
    )


@command(
    "hook", "answer a hook of Claude Code, from its JSON on standard input", creates=True, tool=""
)
@argument(
    "--trusted",
    action="append",
    default=[],
    metavar="TOOL",
    help="a tool of an MCP server that brings no untrusted content",
)
@argument(
    "--untrusted",
    action="append",
    metavar="TOOL",
    help="in place of --trusted: a tool that brings some, besides the web tools",
)
def _hook(session: Session, arguments: Namespace) -> None:
    if os.environ.get("MINDFILE_MODEL_CALL"):  # `--model-command` has started this Claude Code.
        return
    try:
        event = _event()
        memory = claude_memory(session, trusted=arguments.trusted, untrusted=arguments.untrusted)
        answer = memory.handle(event)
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
