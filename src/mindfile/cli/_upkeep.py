"""Commands that keep memory in order."""

from __future__ import annotations

import json
import tomllib
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import attrs

from mindfile import (
    AgentMemory,
    Diary,
    LearningDiary,
    NotFoundError,
    Settings,
    Workspace,
)

from ._output import ATTENTION, FAILED, UsageError
from ._parser import argument, command, flag
from ._session import Session, load

_POLICY = argument("--policy", metavar="MODULE:NAME", help="a tidy policy of your own")
_MODEL = argument("--model", metavar="MODULE:NAME", help="a function from a prompt to text")
_MODEL_COMMAND = argument(
    "--model-command",
    metavar="COMMAND",
    help="a program that reads a prompt on standard input and prints the reply; no shell runs",
)


@command("tidy", "preview a tidy, or apply it")
@flag("--apply", "make the change")
@flag("--reviewed", "apply it even if it is held for review")
@argument(
    "--drop", type=int, action="append", default=[], metavar="N", help="leave an operation out"
)
@_POLICY
@_MODEL
@_MODEL_COMMAND
@flag("--diary", "print the last runs' diaries instead")
@argument("--restore", metavar="NOTE", help="put an archived note back instead")
def _tidy(session: Session, arguments: Namespace) -> int:
    tidy, output = session.memory.tidy, session.output
    if arguments.restore is not None:
        return output.change(tidy.restore(arguments.restore))
    if arguments.diary:
        diaries = tidy.diaries(limit=5)
        parts = [f"{str(one).strip()}{_how_to_undo(one.change, one)}" for one in diaries]
        output.result(diaries, "\n\n".join(parts) or "No tidy has run.")
        return 0
    plan = tidy.plan(load(arguments.policy)).without(*arguments.drop)
    for remark in plan.remarks:
        output.warn(remark)
    if arguments.apply and (arguments.reviewed or not plan.held):
        return output.change(plan.apply(reviewed=arguments.reviewed), with_diff=True)
    lines = [f"{at}. {operation}" for at, operation in enumerate(plan.operations)]
    lines += [f"{operation} would wait for a person" for operation in plan.waiting]
    lines += map(str, plan.rejected)
    if plan.held:
        lines.append(f"Held for review: {plan.held} Apply it with --apply --reviewed.")
    elif plan.operations or plan.waiting:
        lines.append("This is a preview. Add --apply.")
    else:
        lines.append("Nothing to tidy.")
    names = ("operations", "waiting", "rejected", "held", "diff")
    fields = {name: getattr(plan, name) for name in names}
    output.result(fields, "\n".join(lines), plan.diff)
    return ATTENTION if plan.held else 0


def _how_to_undo(change: str | None, diary: Diary | LearningDiary) -> str:
    return f"\nTo undo it: mindfile undo {change} --merge" if change and not diary.undone else ""


@command("maintain", "do what is due: backup, tidy, learning, digests, retention")
@_POLICY
@_MODEL
@_MODEL_COMMAND
def _maintain(session: Session, arguments: Namespace) -> int:
    report = session.whole_workspace().maintain(policy=load(arguments.policy))
    session.output.result(report)
    return 0 if report.ok else FAILED


@command("learn", "have a model find lasting facts in the messages that it has not read yet")
@argument("conversations", nargs="*", metavar="ID", help="by default all of them")
@_MODEL
@_MODEL_COMMAND
@argument("--instructions", metavar="TEXT", help="what is worth keeping")
@flag("--diary", "print what the last runs kept and refused instead")
def _learn(session: Session, arguments: Namespace) -> int:
    memory, output = session.memory, session.output
    if arguments.diary:
        diaries = memory.learning_diaries(limit=10)
        parts = [
            f"{one.at:%Y-%m-%d %H:%M %Z}  {one.conversation or ''}\n{one}"
            + _how_to_undo(one.change_id, one)
            for one in diaries
        ]
        output.result(diaries, "\n\n".join(parts) or "Nothing has been learned yet.")
        return 0
    known = memory.conversations()
    if unknown := [one for one in arguments.conversations if one not in known]:
        raise NotFoundError(
            f"There is no conversation {unknown[0]!r:.80} here. Check the audience."
        )
    runs = []
    for conversation in arguments.conversations or _oldest_first(memory, [None, *known]):
        runs.append(run := memory.learn(conversation, instructions=arguments.instructions))
        if not output.as_json and (run.kept or run.waiting or run.refused):
            output.change(run.change)
            output.text(str(run))
        if run.unread:
            output.warn(f"Today's model calls are used up. {run.unread} messages are left.")
            break
    is_empty = not any(run.kept or run.waiting or run.refused for run in runs)
    output.result(runs, "Nothing new was learned." if is_empty else "")
    return ATTENTION if any(run.waiting or run.unread for run in runs) else 0


def _oldest_first(memory: AgentMemory, conversations: list[str | None]) -> list[str | None]:
    """So that a later fact replaces an earlier one."""

    def last_time(conversation: str | None) -> float:
        messages = memory.conversation(conversation).messages()
        return max((one.at.timestamp() for one in messages if one.at), default=0)

    return sorted(conversations, key=last_time)


@command("archive", "move old daily logs to the archive")
@argument("--before", required=True, metavar="DATE", help="the first day to keep")
def _archive(session: Session, arguments: Namespace) -> int:
    return session.output.change(session.memory.archive_logs(arguments.before))


@command("cleanup", "delete old daily logs")
@argument("--keep-days", type=int, metavar="N", help="by default the setting keep_days")
def _cleanup(session: Session, arguments: Namespace) -> int:
    return session.output.change(session.memory.clean_logs(arguments.keep_days))


@command("check", "list what a person should look at")
@_MODEL
@_MODEL_COMMAND
def _check(session: Session, arguments: Namespace) -> int:
    widest = session.widest
    findings = (widest if isinstance(widest, Workspace) else session.memory).check()
    session.output.result(findings, "\n".join(map(str, findings)) or "Nothing to look at.")
    return ATTENTION if findings else 0


@command("config", "print the settings, or change one, for the workspace or one --agent")
@argument("name", nargs="?", help="a setting, such as max_lines")
@argument("value", nargs="?", help="its new value, such as 150, true or memory,wiki")
@flag("--unset", "go back to the value in mindfile.toml, or the default")
def _config(session: Session, arguments: Namespace) -> None:
    workspace, name = session.whole_workspace("agent"), arguments.name
    if arguments.unset and (name is None or arguments.value is not None):
        raise UsageError("Write `config NAME --unset`, with no value.")
    if name is not None and (arguments.unset or arguments.value is not None):
        value = None if arguments.unset else _parsed(name, arguments.value)
        workspace.configure(session.agent, **{_checked(name): value})
    values = attrs.asdict(workspace.settings(session.agent), recurse=False)
    if name is not None:
        values = {name: values[_checked(name)]}
    values = {key: _plain(value) for key, value in values.items()}
    lines = (f"{key} = {_toml(value)}" for key, value in values.items())
    session.output.result(values, "\n".join(lines))


def _checked(name: str) -> str:
    from difflib import get_close_matches

    if name not in (names := attrs.fields_dict(Settings)):
        close = get_close_matches(name.lower(), names, 1)
        hint = f"Did you mean {close[0]}?" if close else "`mindfile config` lists them."
        raise UsageError(f"There is no setting {name!r:.60}. {hint}")
    return name


def _parsed(name: str, typed: str) -> Any:
    """A value as in TOML, though text needs no quotes and a list no brackets."""
    default = getattr(Settings(), _checked(name))
    if isinstance(default, tuple) and not typed.lstrip().startswith("["):
        return [item.strip() for item in typed.split(",") if item.strip()]
    if name == "owner" and not typed.startswith('"'):
        return typed  # an id may look like a number
    try:
        return tomllib.loads(f"value = {typed}")["value"]
    except tomllib.TOMLDecodeError:
        return typed


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return {name: mount._asdict() for name, mount in value.items()}
    return value


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, float):
        return str(value)  # which may be inf
    return "(not set)" if value is None else json.dumps(value, ensure_ascii=False)
