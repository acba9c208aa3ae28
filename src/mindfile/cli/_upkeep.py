"""Commands that keep memory in order."""

from __future__ import annotations

from argparse import Namespace

from mindfile import AgentMemory, Diary, LearningDiary, NotFoundError, Workspace

from ._advice import UsageError
from ._output import ATTENTION, FAILED
from ._parser import Command, argument, flag
from ._session import Session, load


def _tidy(session: Session, arguments: Namespace) -> int:
    tidy, output = session.memory.tidy, session.output
    if arguments.restore is not None:
        return output.change(tidy.restore(arguments.restore))
    if arguments.diary:
        diaries = tidy.diaries(limit=5)
        parts = [f"{str(one).strip()}{_undo(one.change, one)}" for one in diaries]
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


def _undo(change: str | None, diary: Diary | LearningDiary) -> str:
    return f"\nTo undo it: mindfile undo {change} --merge" if change and not diary.undone else ""


def _maintain(session: Session, arguments: Namespace) -> int:
    report = session.whole_workspace().maintain(policy=load(arguments.policy))
    session.output.result(report)
    return 0 if report.ok else FAILED


def _learn(session: Session, arguments: Namespace) -> int:
    memory, output = session.memory, session.output
    if arguments.diary:
        diaries = memory.learning_diaries(limit=10)
        parts = [
            f"{one.at:%Y-%m-%d %H:%M %Z}  {one.conversation or ''}\n{one}"
            + _undo(one.change_id, one)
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


def _archive(session: Session, arguments: Namespace) -> int:
    return session.output.change(session.memory.archive_logs(arguments.before))


def _cleanup(session: Session, arguments: Namespace) -> int:
    return session.output.change(session.memory.clean_logs(arguments.keep_days))


def _check(session: Session, arguments: Namespace) -> int:
    widest = session.widest
    findings = (widest if isinstance(widest, Workspace) else session.memory).check()
    session.output.result(findings, "\n".join(map(str, findings)) or "Nothing to look at.")
    return ATTENTION if findings else 0


def _report(session: Session, arguments: Namespace) -> int:
    only = None if isinstance(session.widest, Workspace) else session.handle
    if only and arguments.people:
        raise UsageError("Give --people for everyone's memory, or name one memory, but not both.")
    path = session.workspace.report(arguments.file, people=arguments.people, only=only)
    session.output.result({"path": str(path)}, f"Wrote {path}. Open it in a browser.")
    return 0


_POLICY = argument("--policy", metavar="MODULE:NAME", help="a tidy policy of your own")
_MODEL = (
    argument("--model", metavar="MODULE:NAME", help="a function from a prompt to text"),
    argument(
        "--model-command",
        metavar="COMMAND",
        help="a program that reads a prompt on standard input and prints the reply; no shell runs",
    ),
)

COMMANDS = (
    Command(
        "tidy",
        "preview a tidy, or apply it",
        _tidy,
        (
            flag("--apply", "make the change"),
            flag("--reviewed", "apply it even if it is held for review"),
            argument(
                "--drop",
                type=int,
                action="append",
                default=[],
                metavar="N",
                help="leave an operation out",
            ),
            _POLICY,
            *_MODEL,
            flag("--diary", "print the last runs' diaries instead"),
            argument("--restore", metavar="NOTE", help="put an archived note back instead"),
        ),
    ),
    Command(
        "maintain",
        "do what is due: backup, tidy, learning, digests, retention",
        _maintain,
        (_POLICY, *_MODEL),
    ),
    Command(
        "learn",
        "have a model find lasting facts in the messages that it has not read yet",
        _learn,
        (
            argument("conversations", nargs="*", metavar="ID", help="by default all of them"),
            *_MODEL,
            argument("--instructions", metavar="TEXT", help="what is worth keeping"),
            flag("--diary", "print what the last runs kept and refused instead"),
        ),
    ),
    Command(
        "archive",
        "move old daily logs to the archive",
        _archive,
        (argument("--before", required=True, metavar="DATE", help="the first day to keep"),),
    ),
    Command(
        "cleanup",
        "delete old daily logs",
        _cleanup,
        (argument("--keep-days", type=int, metavar="N", help="by default the setting keep_days"),),
    ),
    Command("check", "list what a person should look at", _check, _MODEL),
    Command(
        "report",
        "write the whole memory, or the one that is named, as an HTML page",
        _report,
        (
            argument("file", nargs="?", default="memory.html", help="memory.html by default"),
            flag("--people", "include the memory of members, guests and channels"),
        ),
    ),
)
