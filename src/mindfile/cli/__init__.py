"""The `mindfile` command: how its commands are declared, parsed and run.

A command is a function that takes a `Session`. As in click, decorators give it a name and its
arguments, and it gets the value of each by name:

    @command("wiki show", "print a page", tool="wiki_read")
    @argument("page", help="its path")
    def _show(session: Session, page: str) -> None: ...

Options that a command only passes on to the library are collected in `**options`.

The function prints through `session.output`, and may return an exit code. The commands use only the
library's public API.
"""

from __future__ import annotations

import atexit
import gc
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from mindfile import MindfileError, __version__

from ._output import FAILED, INTERRUPTED, USAGE, Output, UsageError, safe

if TYPE_CHECKING:
    from argparse import ArgumentParser

__all__ = ["main"]

#: The modules that declare commands.
_MODULES = ("show", "notes", "changes", "upkeep", "wiki", "transfer", "erasure", "install", "hook")
_PLAIN_OPTIONS = ("--workspace", "--agent", "--person", "--channel", "--project")
#: How `mindfile --help` groups the commands. Every command must be named here.
_TASKS = {
    "See what an agent knows": "report context show search why wiki",
    "Add and correct": "remember log edit write copy forget",
    "Decide what waits": "review proposals trust check",
    "See and take back changes": "journal undo rewind audit",
    "Keep it in order": "maintain tidy learn archive cleanup config",
    "Connect an agent": "install uninstall mcp hook pull push",
    "Back up and move": "backup restore migrate import link sync git",
    "Destroy for good": "purge erase",
}
_EPILOG = """\
`mindfile COMMAND --help` lists a command's options.

Exit codes: 0 done, 1 failed, 2 wrong usage, 3 nothing found or something for
a person to look at. With MINDFILE_AS_AGENT set to an agent's id, the audience
is fixed and its policy applies."""


_Run = Callable[..., int | None]
_Decorator = Callable[[_Run], _Run]


class Command(NamedTuple):
    """What is known about a command before it runs."""

    #: One word, or a group and a word, as in "wiki put".
    name: str
    #: One line of at most 66 characters, so that it fits into the list of commands.
    help: str
    #: Whether the command makes the workspace if there is none.
    creates: bool
    #: The agent's tool that the command stands for. A policy that denies the tool also denies the
    #: command. With "" any agent may run it, and with None no agent may.
    tool: str | None
    run: _Run


#: The commands that have been declared, and what to pass to `add_argument` for each function.
_COMMANDS: dict[str, Command] = {}
_ARGUMENTS: defaultdict[_Run, list[tuple[str, dict[str, Any]]]] = defaultdict(list)


def command(name: str, help: str, *, creates: bool = False, tool: str | None = None) -> _Decorator:
    """Make a function a command. `Command` explains the arguments."""
    return lambda run: _COMMANDS.setdefault(name, Command(name, help, creates, tool, run)).run


def argument(name: str, **options: Any) -> _Decorator:
    """Give a command an argument or an option. The options are those of `add_argument`."""

    def add(run: _Run) -> _Run:
        _ARGUMENTS[run].insert(0, (name, options))  # Decorators apply from the bottom up.
        return run

    return add


def flag(name: str, help: str) -> _Decorator:
    """Give a command an option that takes no value."""
    return argument(name, help=help, action="store_true")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # Whoever started this process has closed the stream.
            setattr(sys, name, open(os.devnull, "r+", encoding="utf-8"))  # noqa: SIM115
    words = list(sys.argv[1:] if argv is None else argv)
    # The hook runs at every prompt, so it must start quickly. It loads no other command, and its
    # process is too brief for collecting garbage to pay.
    is_only_hook = words[:1] == ["hook"]
    if is_only_hook and argv is None:
        gc.disable()
        atexit.register(gc.freeze)
    from ._session import Session  # This loads the library, so it comes after the lines above.

    for name in ["hook"] if is_only_hook else _MODULES:
        import_module(f"._{name}", __name__)
    # Claude Code takes a hook's exit code 2 as an order to block the person's prompt.
    is_hook = next((word for word in words if word in _COMMANDS), None) == "hook"
    usage_code = FAILED if is_hook else USAGE
    try:
        given = (is_only_hook and _plain_hook(words)) or vars(_parser().parse_args(words))
    except SystemExit as stop:
        raise SystemExit(usage_code if stop.code == USAGE else stop.code) from None
    output = Output(as_json=given.pop("json", False))
    try:
        with closing(Session(given, output)) as session:
            code = session.command.run(session, **given)
        sys.stdout.flush()
    except MindfileError as error:
        output.error(error)
        return usage_code if isinstance(error, UsageError) else FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:  # The library raises none, so this is the command's own I/O.
        if not isinstance(error, BrokenPipeError):  # A reader such as `head` has had enough.
            output.warn(f"mindfile: {error}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    return code or 0


def _plain_hook(words: list[str]) -> dict[str, Any] | None:
    """Return the arguments of a hook as `install` writes it, such as `hook --agent claude`.

    This spares each of Claude Code's events the cost of argparse. For any other command line it
    returns None, so that argparse decides what is valid and words the errors.
    """
    options: dict[str, Any] = {"command": _COMMANDS["hook"]}
    rest = iter(words[1:])
    for word in rest:
        name, equals, value = word.partition("=")
        value = value if equals else next(rest, "-")
        if name not in _PLAIN_OPTIONS or value.startswith("-"):
            return None
        options[name.removeprefix("--")] = value
    return options


def _parser() -> ArgumentParser:
    import argparse

    class Parser(argparse.ArgumentParser):
        """A parser that takes no abbreviations, and repeats no control codes in its errors."""

        def __init__(self, **options: Any) -> None:
            super().__init__(allow_abbrev=False, **options)

        def error(self, message: str) -> NoReturn:
            super().error(safe(message))

    # These options have no defaults, so each counts whether it comes before or after the command.
    shared = Parser(add_help=False, argument_default=argparse.SUPPRESS)
    where = shared.add_argument_group("for every command")
    where.add_argument("--workspace", help="a folder or a database (MINDFILE_HOME, or ~/.mindfile)")
    where.add_argument("--agent", help="the agent; not needed if there is only one")
    where.add_argument("--person", help="this person's private memory")
    where.add_argument("--channel", help="this channel's memory")
    where.add_argument("--project", help="this project's memory; . is the working folder's")
    where.add_argument("--owner", action="store_true", help="the owner's memory (the default)")
    where.add_argument("--json", action="store_true", help="print JSON")
    parser = Parser(
        prog="mindfile",
        usage="mindfile COMMAND [options]",
        description=f"See and fix an agent's memory.\n{_by_task()}",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        parents=[shared],
    )
    parser.add_argument("--version", action="version", version=__version__)
    top = parser.add_subparsers(
        prog="mindfile", metavar="command", required=True, help=argparse.SUPPRESS
    )
    groups = {"": top}
    for one in _COMMANDS.values():
        group, _, name = one.name.rpartition(" ")
        if group not in groups:
            outer = top.add_parser(group, parents=[shared])
            groups[group] = outer.add_subparsers(metavar="command", required=True)
        own = groups[group].add_parser(name, help=one.help, description=one.help, parents=[shared])
        own.set_defaults(command=one)
        for option, settings in _ARGUMENTS[one.run]:
            own.add_argument(option, **settings)
    return parser


def _by_task() -> str:
    """Return the list of commands. A group such as `git` is described by its commands' names."""
    helps = defaultdict(list)
    for one in _COMMANDS.values():
        name, _, inner = one.name.partition(" ")
        helps[name].append(inner or one.help)
    lines = []
    for task, names in _TASKS.items():
        lines.append(f"\n{task}:")
        lines += (f"  {name:<11}{', '.join(helps[name])}" for name in names.split())
    return "\n".join(lines)
