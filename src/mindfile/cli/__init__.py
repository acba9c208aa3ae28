"""The `mindfile` command."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import closing
from importlib import import_module

from mindfile import MindfileError

from ._output import FAILED, INTERRUPTED, USAGE, Output, UsageError
from ._parser import COMMANDS, build_parser
from ._session import Session

__all__ = ["main"]

#: The modules that define commands.
_MODULES = (
    "show",
    "notes",
    "changes",
    "upkeep",
    "wiki",
    "transfer",
    "install",
    "claude_code",
    "erasure",
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by whoever started this
            setattr(sys, name, open(os.devnull, "r+", encoding="utf-8"))  # noqa: SIM115
    words = sys.argv[1:] if argv is None else argv
    # The hook runs at every prompt, so it loads no other command.
    modules = ["claude_code"] if list(words[:1]) == ["hook"] else _MODULES
    if argv is None and len(modules) == 1:  # Its process is too brief to be worth collecting in.
        gc.disable()
        atexit.register(gc.freeze)
    for name in modules:
        import_module(f"._{name}", __name__)
    # Claude Code takes a hook's exit code 2 as an order to block the person's prompt.
    is_hook = next((word for word in words if word in COMMANDS), None) == "hook"
    usage_code = FAILED if is_hook else USAGE
    try:
        arguments = build_parser().parse_args(words)
    except SystemExit as stop:
        if stop.code == USAGE:
            raise SystemExit(usage_code) from None
        raise
    output = Output(as_json=getattr(arguments, "json", False))
    try:
        with closing(Session(arguments, output)) as session:
            code: int | None = arguments.command.run(session, arguments)
        sys.stdout.flush()
    except MindfileError as error:
        output.error(error)
        return usage_code if isinstance(error, UsageError) else FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:  # the library raises none, so this is the command's own I/O
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has had enough
            output.warn(f"mindfile: {error}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    return code or 0
