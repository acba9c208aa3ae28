"""Commands that keep memory in order: tidying, learning, retention, checks and settings.

Those that can use a model take it as a Python function (`--model`) or as a program
(`--model-command`), which gets the prompt on standard input and prints the reply.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tomllib
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import attrs

from mindfile import (
    AgentMemory,
    Diary,
    InvalidInputError,
    LearningDiary,
    ModelError,
    NotFoundError,
    Settings,
    Workspace,
)

from . import argument, command, flag
from ._notes import command_line
from ._output import ATTENTION, FAILED, UsageError
from ._session import Session

_POLICY = argument("--policy", metavar="MODULE:NAME", help="a tidy policy of your own")
_MODEL_SECONDS = 600


def _with_model(run: Callable[..., int]) -> Callable[..., int | None]:
    """Give a command the two options that name a model. It must be the innermost decorator."""

    @argument("--model", metavar="MODULE:NAME", help="a function from a prompt to text")
    @argument("--model-command", help="a program from standard input to the reply")
    def start(session: Session, model: str | None, model_command: str | None, **rest: Any) -> int:
        if model is not None and model_command is not None:
            raise UsageError("Give --model or --model-command, not both.")
        session.model = _load(model) if model_command is None else _program_as_model(model_command)
        return run(session, **rest)

    return start


@command("tidy", "preview a tidy, or apply it")
@flag("--apply", "make the change")
@flag("--reviewed", "apply it even if it is held for review")
@argument("--drop", type=int, action="append", default=[], metavar="N", help="skip an operation")
@_POLICY
@flag("--diary", "print the last runs' diaries instead")
@argument("--restore", metavar="NOTE", help="put an archived note back instead")
@_with_model
def _tidy(
    session: Session,
    apply: bool,
    reviewed: bool,
    drop: list[int],
    policy: str | None,
    diary: bool,
    restore: str | None,
) -> int:
    tidy, output = session.memory.tidy, session.output
    if restore is not None:
        return output.change(tidy.restore(restore))
    if diary:
        diaries = tidy.diaries(limit=5)
        parts = [f"{str(one).strip()}{_how_to_undo(one.change, one)}" for one in diaries]
        output.result(diaries, "\n\n".join(parts) or "No tidy has run.")
        return 0
    plan = tidy.plan(_load(policy)).without(*drop)
    for remark in plan.remarks:
        output.warn(remark)
    if apply and (reviewed or not plan.held):
        return output.change(plan.apply(reviewed=reviewed), with_diff=True)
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
@_with_model
def _maintain(session: Session, policy: str | None) -> int:
    report = session.whole_workspace().maintain(policy=_load(policy))
    session.output.result(report)
    return 0 if report.ok else FAILED


@command("learn", "have a model find lasting facts in the messages that are new to it")
@argument("conversations", nargs="*", metavar="ID", help="by default all of them")
@argument("--instructions", metavar="TEXT", help="what is worth keeping")
@flag("--diary", "print what the last runs kept and refused instead")
@_with_model
def _learn(
    session: Session, conversations: list[str], instructions: str | None, diary: bool
) -> int:
    memory, output = session.memory, session.output
    if diary:
        diaries = memory.learning_diaries(limit=10)
        parts = [
            f"{one.at:%Y-%m-%d %H:%M %Z}  {one.conversation or ''}\n{one}"
            + _how_to_undo(one.change_id, one)
            for one in diaries
        ]
        output.result(diaries, "\n\n".join(parts) or "Nothing has been learned yet.")
        return 0
    known = memory.conversations()
    if unknown := [one for one in conversations if one not in known]:
        raise NotFoundError(f"There is no conversation {unknown[0]!r:.80}. Check the audience.")
    runs = []
    for conversation in conversations or _oldest_first(memory, [None, *known]):
        runs.append(run := memory.learn(conversation, instructions=instructions))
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
    """Sort conversations by their last message, so that a later fact replaces an earlier one."""

    def last_time(conversation: str | None) -> float:
        messages = memory.conversation(conversation).messages()
        return max((one.at.timestamp() for one in messages if one.at), default=0)

    return sorted(conversations, key=last_time)


@command("archive", "move old daily logs to the archive")
@argument("--before", required=True, metavar="DATE", help="the first day to keep")
def _archive(session: Session, before: str) -> int:
    return session.output.change(session.memory.archive_logs(before))


@command("cleanup", "delete old daily logs")
@argument("--keep-days", type=int, metavar="N", help="by default the setting keep_days")
def _cleanup(session: Session, keep_days: int | None) -> int:
    return session.output.change(session.memory.clean_logs(keep_days))


@command("check", "list what a person should look at")
@_with_model
def _check(session: Session) -> int:
    widest = session.widest
    findings = (widest if isinstance(widest, Workspace) else session.memory).check()
    session.output.lines(findings, map(str, findings), "Nothing to look at.")
    return ATTENTION if findings else 0


@command("config", "print or change the settings of the workspace, or of one --agent")
@argument("name", nargs="?", help="a setting, such as max_lines")
@argument("value", nargs="?", help="its new value, such as 150, true or memory,wiki")
@flag("--unset", "go back to the value in mindfile.toml, or the default")
def _config(session: Session, name: str | None, value: str | None, unset: bool) -> None:
    workspace = session.whole_workspace("agent")
    if unset and (name is None or value is not None):
        raise UsageError("Write `config NAME --unset`, with no value.")
    if name is not None and name not in (names := attrs.fields_dict(Settings)):
        close = get_close_matches(name.lower(), names, 1)
        hint = f"Did you mean {close[0]}?" if close else "`mindfile config` lists them."
        raise UsageError(f"There is no setting {name!r:.60}. {hint}")
    if name is not None and (unset or value is not None):
        new = None if value is None else _parsed(name, value)
        workspace.configure(session.agent, **{name: new})
    values = attrs.asdict(workspace.settings(session.agent), recurse=False)
    values["mounts"] = {key: mount._asdict() for key, mount in values["mounts"].items()}
    if name is not None:
        values = {name: values[name]}
    session.output.lines(values, (f"{key} = {_toml(one)}" for key, one in values.items()))


def _parsed(name: str, typed: str) -> Any:
    """Return a setting's value. It is written as in TOML, but quotes and brackets are optional."""
    default = getattr(Settings(), name)
    if isinstance(default, tuple) and not typed.lstrip().startswith("["):
        return [item.strip() for item in typed.split(",") if item.strip()]
    if name == "owner" and not typed.startswith('"'):
        return typed  # an id may look like a number
    try:
        return tomllib.loads(f"value = {typed}")["value"]
    except tomllib.TOMLDecodeError:
        return typed


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, float):
        return str(value)  # which may be inf
    return "(not set)" if value is None else json.dumps(value, ensure_ascii=False)


def _load(name: str | None) -> Any:
    """Return the object named `module:attribute`, from the current folder or the environment."""
    if name is None:
        return None
    module, _, attribute = name.partition(":")
    sys.path.append(os.getcwd())
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError, ValueError, TypeError) as error:
        raise InvalidInputError(f"Cannot load {name}: {error}. Write module:function.") from error


def _program_as_model(line: str) -> Callable[[str], str]:
    """Return a model that runs this command line once for each prompt."""
    try:
        words = command_line(line)
    except ValueError as error:
        raise UsageError(f"Cannot run --model-command {line!r:.80}: {error}.") from None

    def ask(prompt: str) -> str:
        done = subprocess.run(
            words,
            input=prompt,
            # If the program is Claude Code, this tells its hooks to record nothing.
            env={**os.environ, "MINDFILE_MODEL_CALL": "1"},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_MODEL_SECONDS,
        )
        if done.returncode:
            said = done.stderr.strip()[-300:]
            raise ModelError(f"{words[0]} ended with the code {done.returncode}. {said}".strip())
        return done.stdout

    return ask
