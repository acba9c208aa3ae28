"""From a table of commands to argparse."""

from __future__ import annotations

import argparse
import textwrap
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import mindfile

from ._output import safe

_EPILOG = """\
`mindfile COMMAND --help` lists a command's options.

Exit codes: 0 done, 1 failed, 2 wrong usage, 3 nothing found or something for
a person to look at. With MINDFILE_AS_AGENT set to an agent's id, the audience
is fixed and its policy applies."""
#: How `mindfile --help` groups the commands. One that is not named here comes last.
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


#: A command's function. It may return an exit code.
_Run = Callable[[Any, argparse.Namespace], int | None]
_Decorator = Callable[[_Run], _Run]


class Command(NamedTuple):
    name: str
    help: str
    run: _Run
    creates: bool
    tool: str | None


#: The commands of the modules that have been imported, by name.
COMMANDS: dict[str, Command] = {}
#: For each command's function, what to pass to `add_argument`.
_ARGUMENTS: defaultdict[_Run, list[tuple[str, dict[str, Any]]]] = defaultdict(list)


def command(name: str, help: str, *, creates: bool = False, tool: str | None = None) -> _Decorator:
    """Make a function a command.

    Args:
        name: One word, or a group and a word, as in "wiki put".
        creates: Whether the command makes the workspace if there is none.
        tool: The agent's tool that the command stands for, so that a policy which denies the tool
            also denies the command. With "" any agent may run it, and with None no agent may.
    """

    def register(run: _Run) -> _Run:
        COMMANDS[name] = Command(name, help, run, creates, tool)
        return run

    return register


def argument(name: str, **options: Any) -> _Decorator:
    """Give a command an argument or an option. The options are those of `add_argument`."""

    def add(run: _Run) -> _Run:
        _ARGUMENTS[run].insert(0, (name, options))  # Decorators apply from the bottom up.
        return run

    return add


def flag(name: str, help: str) -> _Decorator:
    """Give a command an option that takes no value."""
    return argument(name, help=help, action="store_true")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(safe(message))


def build_parser() -> argparse.ArgumentParser:
    # With no defaults, an option counts whether it comes before or after the command.
    shared = _Parser(add_help=False, argument_default=argparse.SUPPRESS)
    where = shared.add_argument_group("for every command")
    where.add_argument("--workspace", help="a folder or a database (MINDFILE_HOME, or ~/.mindfile)")
    where.add_argument("--agent", help="the agent; not needed if there is only one")
    where.add_argument("--person", help="this person's private memory")
    where.add_argument("--channel", help="this channel's memory")
    where.add_argument("--project", help="this project's memory; . is the working folder's")
    where.add_argument("--owner", action="store_true", help="the owner's memory (the default)")
    where.add_argument("--json", action="store_true", help="print JSON")
    options: dict[str, Any] = {"parents": [shared], "allow_abbrev": False}
    parser = _Parser(
        "mindfile",
        usage="mindfile COMMAND [options]",
        description=f"See and fix an agent's memory.\n{_by_task()}",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        **options,
    )
    parser.add_argument("--version", action="version", version=mindfile.__version__)
    top = parser.add_subparsers(
        prog="mindfile", metavar="command", required=True, help=argparse.SUPPRESS
    )
    groups = {"": top}
    for command in COMMANDS.values():
        group, _, name = command.name.rpartition(" ")
        if group not in groups:
            outer = top.add_parser(group, **options)
            groups[group] = outer.add_subparsers(metavar="command", required=True)
        own = groups[group].add_parser(name, help=command.help, description=command.help, **options)
        own.set_defaults(command=command)
        for option, settings in _ARGUMENTS[command.run]:
            own.add_argument(option, **settings)
    return parser


def _by_task() -> str:
    """Return the list of commands. One such as `git` is described by its own commands' names."""
    helps: dict[str, list[str]] = {}
    for command in COMMANDS.values():
        name, _, inner = command.name.partition(" ")
        helps.setdefault(name, []).append(inner or command.help)
    lines = []
    for task, names in (*_TASKS.items(), ("Other", " ".join(helps))):
        rows = [f"  {n:<11}{', '.join(helps.pop(n))}" for n in names.split() if n in helps]
        lines += [f"\n{task}:"] if rows else []
        lines += (textwrap.fill(row, 79, subsequent_indent=" " * 13) for row in rows)
    return "\n".join(lines)
