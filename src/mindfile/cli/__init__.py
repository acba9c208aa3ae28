"""The `mindfile` command."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import closing

from mindfile import MindfileError

from . import _history, _notes, _transfer, _upkeep, _wiki
from ._output import FAILED, INTERRUPTED, Output
from ._parser import build_parser
from ._session import Session

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    commands = [*_notes.COMMANDS, *_history.COMMANDS, *_upkeep.COMMANDS, *_wiki.COMMANDS]
    parser = build_parser([*commands, *_transfer.COMMANDS])
    arguments = parser.parse_args(argv)
    output = Output(as_json=getattr(arguments, "json", False))
    try:
        with closing(Session(arguments, output)) as session:
            code: int | None = arguments.command.run(session, arguments)
        sys.stdout.flush()
    except MindfileError as error:
        output.error(error)
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    return code or 0
