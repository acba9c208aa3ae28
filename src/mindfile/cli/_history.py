"""Commands for the journal, undo and proposals."""

from __future__ import annotations

from argparse import Namespace
from contextlib import suppress

from mindfile import Change, InvalidInputError

from ._advice import UsageError
from ._output import marked
from ._parser import Command, argument, flag
from ._session import Session


def _journal(session: Session, arguments: Namespace) -> None:
    filters = {name: getattr(arguments, name) for name in ("path", "turn", "by", "limit")}
    changes = session.widest.journal.entries(**filters)
    if arguments.path and not changes:  # it may be a path as `show` takes it
        with suppress(InvalidInputError):
            changes = session.memory.journal.entries(**filters)
    if session.output.as_json or not changes:
        is_narrowed = arguments.path or arguments.turn or arguments.by or not arguments.limit
        none = "No change matches." if is_narrowed else "Nothing has changed yet."
        session.output.result(changes, none)
        return
    zone = session.workspace.now().tzinfo
    for change in changes:
        at = f"{change.at.astimezone(zone):%Y-%m-%d %H:%M %Z}"
        turn = f"  turn {change.turn}" if change.turn else ""
        line = f"{change.id}  {at}  {change.by}  {_reason(change)}{turn}"
        line = line.replace("\n", " ")
        if arguments.short:
            what = change.summary.partition("\n")[0]
            session.output.text(f"{line}  {', '.join(change.paths) or what}")
        else:
            session.output.text(f"{line}\n{change.summary}", change.diff + "\n")


def _reason(change: Change) -> str:
    """In the command's output, "outside" means untrusted, and a hand edit is not."""
    if change.by == "hand" and change.reason == "edited outside mindfile":
        return "edited by hand"
    return change.reason


def _undo(session: Session, arguments: Namespace) -> int:
    journal = session.widest.journal
    if arguments.night:
        change = journal.undo_night(arguments.id, merge=arguments.merge)
    elif arguments.id is None:
        raise UsageError("Give the id of a change or a turn, or --night.")
    else:
        change = journal.undo(arguments.id, merge=arguments.merge)
    return session.output.change(change, with_diff=True)


def _proposals(session: Session, arguments: Namespace) -> int | None:
    proposals, output = session.widest.proposals, session.output
    if (arguments.action == "list") != (arguments.id is None):
        raise UsageError("Write `proposals`, `proposals accept ID` or `proposals reject ID`.")
    if arguments.action == "accept":
        return output.change(
            proposals.accept(arguments.id, merge=arguments.merge, trust=arguments.trust)
        )
    if arguments.action == "reject":
        proposals.reject(arguments.id)
        output.result({"id": arguments.id, "status": "rejected"}, "Rejected.")
    elif output.as_json or not proposals.list():
        output.result(proposals.list(), "Nothing is waiting.")
    else:
        for proposal in proposals.list():
            output.text(f"{proposal.id}  {marked(str(proposal), proposal.outside)}", proposal.diff)
    return None


_MERGE = flag("--merge", "keep later edits that do not overlap")

COMMANDS = (
    Command(
        "journal",
        "list changes with their diffs, newest first",
        _journal,
        (
            argument("path", nargs="?", help="only this file's"),
            argument("--limit", type=int, default=20, help="how many (20)"),
            argument("--turn", help="only this turn's"),
            argument("--by", help="only this author's, such as hand or agent:support"),
            flag("--short", "one line each"),
        ),
    ),
    Command(
        "undo",
        "take back a change, a whole turn or a night's tidies",
        _undo,
        (
            argument("id", nargs="?", help="from `mindfile journal`; with --night, a date"),
            flag("--night", "every agent's tidy of one night, by default the last"),
            _MERGE,
        ),
    ),
    Command(
        "proposals",
        "list, accept or reject what waits for a person",
        _proposals,
        (
            argument(
                "action",
                nargs="?",
                default="list",
                choices=["list", "accept", "reject"],
                help="what to do",
            ),
            argument("id", nargs="?", help="the proposal"),
            _MERGE,
            flag("--trust", "accept notes from outside as trusted"),
        ),
    ),
)
