"""From a table of commands to argparse."""

from __future__ import annotations

import argparse
import textwrap
from collections.abc import Callable, Sequence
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


class Argument(NamedTuple):
    names: tuple[str, ...]
    options: dict[str, Any]


class Command(NamedTuple):
    #: One word, or a group and a word.
    name: str
    help: str
    #: Takes the session and the arguments. It may return an exit code.
    run: Callable[[Any, argparse.Namespace], int | None]
    arguments: tuple[Argument, ...] = ()
    #: Whether it makes the workspace if there is none.
    creates: bool = False
    #: The tool that it stands for in agent mode: "" for none, and None if agents may not run it.
    tool: str | None = None


def argument(*names: str, help: str, **options: Any) -> Argument:
    return Argument(names, {"help": help, **options})


def flag(name: str, help: str) -> Argument:
    return argument(name, help=help, action="store_true")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(safe(message))


def build_parser(commands: Sequence[Command]) -> argparse.ArgumentParser:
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
        description=f"See and fix an agent's memory.\n{_by_task(commands)}",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        **options,
    )
    parser.add_argument("--version", action="version", version=mindfile.__version__)
    top = parser.add_subparsers(
        prog="mindfile", metavar="command", required=True, help=argparse.SUPPRESS
    )
    groups = {"": top}
    for command in commands:
        group, _, name = command.name.rpartition(" ")
        if group not in groups:
            outer = top.add_parser(group, **options)
            groups[group] = outer.add_subparsers(metavar="command", required=True)
        own = groups[group].add_parser(name, help=command.help, description=command.help, **options)
        own.set_defaults(command=command)
        for names, settings in command.arguments:
            own.add_argument(*names, **settings)
    return parser


def _by_task(commands: Sequence[Command]) -> str:
    """Return the list of commands. One such as `git` is described by its own commands' names."""
    helps: dict[str, list[str]] = {}
    for command in commands:
        name, _, inner = command.name.partition(" ")
        helps.setdefault(name, []).append(inner or command.help)
    lines = []
    for task, names in (*_TASKS.items(), ("Other", " ".join(helps))):
        rows = [f"  {n:<11}{', '.join(helps.pop(n))}" for n in names.split() if n in helps]
        lines += [f"\n{task}:"] if rows else []
        lines += (textwrap.fill(row, 79, subsequent_indent=" " * 13) for row in rows)
    return "\n".join(lines)
