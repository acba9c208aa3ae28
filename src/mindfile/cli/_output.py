"""All that the command prints.

Stored text may come from anyone, so it reaches the terminal only as visible characters: a control
code is printed as an escape such as `\\x1b`. Results go to standard output, as text or as JSON.
Warnings and progress go to standard error.
"""

from __future__ import annotations

import json
import os
import re
import sys
import time
from collections.abc import Iterable, Mapping
from datetime import date
from typing import TextIO

import attrs

import mindfile
from mindfile import InvalidInputError, MindfileError, SettingsError

#: The library's messages advise Python calls. On the command line they must name options.
_ADVICE = {
    "(mindfile.OWNER for the owner)": "(or --owner)",
    "List the topics.": "See `mindfile show topics`.",
    "See tidy.archived().": "See `mindfile show archive`.",
    "See ws.agents().": "Check --agent.",
    "Give one of plan.operations, or its index.": "Give --drop a number from the preview.",
    "Give keep_days, or set it in": "Give --keep-days, or set keep_days in",
    "dry_run=True": "--dry-run",
    "Open the workspace with model=.": "Give --model or --model-command.",
    "Undo it with ws.journal.": "Undo it with no agent or audience named.",
    "Call ws.git.init(": "Run ws.git.init(",
    "call ws.git.init(": "run ws.git.init(",
    "ws.git.init(remote)": "`mindfile git init REMOTE`",
    "ws.git.init()": "`mindfile git init`",
}
#: These arguments have an option of the same name, so `merge=True` becomes `--merge`.
_ARGUMENT = r"\b(agent|person|channel|format|encoding|conversations|merge|force)=(True)?(?!\w)"
#: A message quotes the user's own text as `repr` does, and that is no advice.
_QUOTED = r"""((?<!\w)(?:'[^'\n]*'|"[^"\n]*")(?!\w))"""
# The exit codes. ATTENTION means that nothing was found, or that a person should take a look.
FAILED = 1
USAGE = 2
ATTENTION = 3
INTERRUPTED = 130

_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"+++ ": "1", "--- ": "1", "@@": "36", "+": "32", "-": "31"}
_QUIET_SECONDS = 0.5


class UsageError(InvalidInputError):
    """The arguments do not go together."""


def reworded(message: str) -> str:
    """Return a message of the library's with its advice put in the command line's terms."""
    pieces = re.split(_QUOTED, message)
    for at in range(0, len(pieces), 2):
        for python, shell in _ADVICE.items():
            pieces[at] = pieces[at].replace(python, shell)
        pieces[at] = re.sub(_ARGUMENT, r"--\1", pieces[at])
    return "".join(pieces)


def safe(text: str) -> str:
    """Return the text with its control codes, and the marks that reverse text, as escapes."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def marked(text: str, is_outside: bool) -> str:
    """Return the text, behind a mark if it is untrusted."""
    return f"[outside] {text}" if is_outside else text


class Output:
    """Standard output and standard error, for one run of a command."""

    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._colours = not is_plain and (sys.stdout.isatty() or os.environ.get("FORCE_COLOR"))
        self._shown_at = time.monotonic()
        self._has_progress_line = False

    def result(self, value: object, text: str | None = None, diff: str = "") -> None:
        """Print the value as JSON if that was asked for, and otherwise the text and the diff."""
        if self.as_json:
            self._write(sys.stdout, json.dumps(plain(value), indent=2))
        else:
            self.text(str(value) if text is None else text, diff)

    def lines(self, value: object, lines: Iterable[str], if_none: str = "") -> None:
        """Print a result that is a list: as JSON, as its lines, or as a sentence if it is empty."""
        self.result(value, "\n".join(lines) or if_none)

    def diffs(self, value: object, items: Iterable[tuple[str, str]], if_none: str) -> None:
        """Do the same for a list in which each item has a heading and a diff."""
        if self.as_json or not value:
            self.result(value, if_none)
        else:
            for heading, diff in items:
                self.text(heading, diff)

    def text(self, text: str, diff: str = "") -> None:
        self._write(sys.stdout, safe(text))
        self._write(sys.stdout, "\n".join(map(self._coloured, safe(diff).split("\n"))))

    def change(self, change: mindfile.Change, *, with_diff: bool = False) -> int:
        """Print a write's result, and return its exit code."""
        undo = f" (change {change.id})" if change.changed else ""
        first, *rest = str(change).split("\n")
        self.result(change, "\n".join([first + undo, *rest]), change.diff if with_diff else "")
        return ATTENTION if change.status == "proposed" else 0

    def can_ask(self) -> bool:
        """Return whether a person sits at a terminal, and can be asked about each item."""
        return not self.as_json and sys.stdin.isatty() and sys.stdout.isatty()

    def warn(self, text: str) -> None:
        self._write(sys.stderr, safe(text))

    def error(self, error: MindfileError) -> None:
        message = reworded(str(error))
        if isinstance(error, SettingsError) and "mindfile.toml" in message:
            message += " `mindfile edit mindfile.toml` opens it."
        if self.as_json:
            self.result({"error": type(error).__name__, "message": message})
        self.warn(f"mindfile: {message}")

    def progress(self, what: str, done: int, total: int) -> None:
        """Show how far a long job is. A terminal gets one line that is overwritten."""
        is_terminal = sys.stderr.isatty()
        if time.monotonic() - self._shown_at >= (_QUIET_SECONDS if is_terminal else 5):
            self._shown_at = time.monotonic()
            line = f"{safe(what)}: {done * 100 // total}%" if total else f"{safe(what)}: {done:,}"
            sys.stderr.write(f"\r{line:<60}" if is_terminal else line + "\n")
            sys.stderr.flush()
            self._has_progress_line = is_terminal

    def _coloured(self, line: str) -> str:
        colour = next((code for start, code in _COLOURS.items() if line.startswith(start)), None)
        return f"\x1b[{colour}m{line}\x1b[0m" if colour and self._colours else line

    def _write(self, stream: TextIO, text: str) -> None:
        if self._has_progress_line:
            print(file=sys.stderr)
            self._has_progress_line = False
        if text:
            encoding = stream.encoding or "utf-8"
            printable = text.encode(encoding, "backslashreplace").decode(encoding)
            print(printable.removesuffix("\n"), file=stream)


def plain(value: object) -> object:
    """Return a value of the library's as JSON's types, with the public fields of each class."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if attrs.has(kind := type(value)):
        names = [field.name for field in attrs.fields(kind) if field.name[0] != "_"]
        names += [name for name in ("diff", "over", "ok") if hasattr(kind, name)]
        fields = {name: plain(getattr(value, name)) for name in names}
        if isinstance(value, Iterable):
            return {"items": [*map(plain, value)], **fields}
        return fields
    return [*map(plain, value)] if isinstance(value, Iterable) else str(value)
