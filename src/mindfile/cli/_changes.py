"""Commands for changes: deciding those that wait, and seeing or taking back those that were made.

At a terminal, `review` shows each waiting item with its diff, and takes one key as the decision.
Elsewhere it only lists the items, and a script decides them by their ids.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime, time, timedelta
from typing import Any

from mindfile import AuditEntry, Change, InvalidInputError, MindfileError, NotFoundError, ReviewItem

from . import argument, command, flag
from ._output import ATTENTION, Output, UsageError, marked
from ._session import Session

_NOTHING = "Nothing is waiting."
_END_OF_INPUT = ("", "\x04", "\x1a")


@command("review", "go through all that waits for a person, and approve or reject each")
@argument("--list", dest="asks", action="store_false", help="only print them, and do not ask")
@argument("--approve", nargs="+", default=[], metavar="ID", help="approve these")
@argument("--reject", nargs="+", default=[], metavar="ID", help="turn these down")
@flag("--merge", "store a setting even if it was changed since it was listed")
def _review(
    session: Session, asks: bool, approve: list[str], reject: list[str], merge: bool
) -> int:
    items, output = session.widest.review(), session.output
    if approve or reject:
        _decide_named(output, items, approve, reject, merge)
        return 0
    if items and asks and output.can_ask():
        _ask_about_each(output, items, merge=merge)
        items = session.widest.review()
        output.text(f"Still waiting: {len(items)}." if items else _NOTHING)
    else:
        output.diffs(items, ((_heading(item), item.diff) for item in items), _NOTHING)
    return ATTENTION if items else 0


def _heading(item: ReviewItem) -> str:
    when = f"{item.at:%Y-%m-%d %H:%M %Z}" if item.at else None
    about = "  ".join(filter(None, (item.id, when, item.by)))
    why = f"\nWhy it waits: {' '.join(item.why.split())}" if item.why else ""
    return f"{about}\n{marked(str(item), item.outside)}\n{item.if_rejected}{why}"


def _decide_named(
    output: Output, items: Sequence[ReviewItem], approve: list[str], reject: list[str], merge: bool
) -> None:
    """Approve and reject the items that the options name. If an id is wrong, decide none."""
    by_id = {item.id: item for item in items}
    if both := set(approve) & set(reject):
        raise UsageError(f"{min(both)} is given to both --approve and --reject.")
    for id_ in (*approve, *reject):
        if id_ not in by_id:
            raise NotFoundError(
                f"Nothing with the id {id_!r:.60} waits, so nothing was decided. "
                "See `mindfile review --list`."
            )
    decided = []
    try:
        for id_ in dict.fromkeys(approve):
            change = by_id[id_].approve(merge=merge)
            decided.append({"id": id_, "status": "approved", "summary": str(change)})
        for id_ in dict.fromkeys(reject):
            by_id[id_].reject()
            decided.append({"id": id_, "status": "rejected", "summary": "Rejected."})
    except MindfileError:
        for one in decided:  # With --json, standard output is needed for the error.
            output.warn(f"{one['id']}  {one['summary']}")
        raise
    output.lines(decided, (f"{one['id']}  {one['summary']}" for one in decided))


def _ask_about_each(output: Output, items: Sequence[ReviewItem], *, merge: bool) -> None:
    for number, item in enumerate(items, 1):
        output.text(f"\n[{number}/{len(items)}] {_heading(item)}", item.diff)
        key = ask_for_key("Approve? y: yes, n: no, s: skip, q: quit ", "ynsq")
        if key == "q":
            return
        try:
            if key == "y":
                output.change(item.approve(merge=merge))
            elif key == "n":
                item.reject()
                output.text("Rejected.")
        except MindfileError as error:
            output.error(error)


def ask_for_key(question: str, keys: str) -> str:
    """Ask a question, and return the first of these keys to be pressed. End of input means q."""
    with _single_keys() as read_key:
        print(question, end="", flush=True)
        while (key := read_key().lower()) not in (*keys, *_END_OF_INPUT):
            if key == "\x03":  # Windows hands over Ctrl-C as a key
                raise KeyboardInterrupt
    answer = "q" if key in _END_OF_INPUT else key
    print(answer)
    return answer


@contextmanager
def _single_keys() -> Iterator[Callable[[], str]]:
    """Give a function that reads one key, without waiting for Enter.

    What was typed ahead is dropped, so that no key decides on a diff that was not yet shown.
    """
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
        yield msvcrt.getwch
    else:
        import termios
        import tty

        terminal = sys.stdin.fileno()
        before = termios.tcgetattr(terminal)
        try:
            tty.setcbreak(terminal)
            yield lambda: os.read(terminal, 1).decode("latin-1")
        finally:
            termios.tcsetattr(terminal, termios.TCSANOW, before)


@command("journal", "list changes with their diffs, newest first")
@argument("path", nargs="?", help="only this file's")
@argument("--limit", type=int, default=20, help="how many (20)")
@argument("--turn", help="only this turn's")
@argument("--by", help="only this author's, such as hand or agent:support")
@flag("--short", "one line each")
def _journal(session: Session, short: bool, **filters: Any) -> None:
    changes = session.widest.journal.entries(**filters)
    if filters["path"] and not changes:  # It may be a path in the audience's own space.
        with suppress(InvalidInputError):
            changes = session.memory.journal.entries(**filters)
    zone = session.workspace.now().tzinfo

    def entry(change: Change) -> tuple[str, str]:
        at = f"{change.at.astimezone(zone):%Y-%m-%d %H:%M %Z}"
        # In this output the word "outside" means untrusted, so it is avoided for a hand edit.
        is_edit = change.by == "hand" and change.reason == "edited outside mindfile"
        reason = "edited by hand" if is_edit else change.reason
        turn = f"  turn {change.turn}" if change.turn else ""
        line = f"{change.id}  {at}  {change.by}  {reason}{turn}".replace("\n", " ")
        if short:
            what = ", ".join(change.paths) or change.summary.partition("\n")[0]
            return f"{line}  {what}", ""
        return f"{line}\n{change.summary}", change.diff + "\n"

    is_narrowed = filters["path"] or filters["turn"] or filters["by"] or not filters["limit"]
    none = "No change matches." if is_narrowed else "Nothing has changed yet."
    session.output.diffs(changes, map(entry, changes), none)


@command("undo", "take back a change, a whole turn or a night's tidies")
@argument("id", nargs="?", help="from `mindfile journal`; with --night, a date")
@flag("--night", "every agent's tidy of one night, by default the last")
@flag("--merge", "keep later edits that do not overlap")
def _undo(session: Session, id: str | None, night: bool, merge: bool) -> int:
    journal = session.widest.journal
    if night:
        change = journal.undo_night(id, merge=merge)
    elif id is None:
        raise UsageError("Give the id of a change or a turn, or --night.")
    else:
        change = journal.undo(id, merge=merge)
    return session.output.change(change, with_diff=True)


@command("proposals", "list, accept or reject what waits for a person")
@argument("action", nargs="?", default="list", choices=["list", "accept", "reject"])
@argument("id", nargs="?", help="the proposal")
@flag("--merge", "keep later edits that do not overlap")
@flag("--trust", "accept notes from outside as trusted")
def _proposals(session: Session, action: str, id: str | None, **options: bool) -> int | None:
    proposals, output = session.widest.proposals, session.output
    if (action == "list") != (id is None):
        raise UsageError("Write `proposals`, `proposals accept ID` or `proposals reject ID`.")
    if id is None:
        found = proposals.list()
        items = ((f"{one.id}  {marked(str(one), one.outside)}", one.diff) for one in found)
        output.diffs(found, items, _NOTHING)
    elif action == "accept":
        return output.change(proposals.accept(id, **options))
    else:
        proposals.reject(id)
        output.result({"id": id, "status": "rejected"}, "Rejected.")
    return None


@command("rewind", "drop the last messages of a conversation")
@argument("conversation", nargs="?", help="its id; else that of turns which name none")
@argument("--to", metavar="MESSAGE", help="the id of the last message to keep")
@flag("--all", "drop every message")
def _rewind(session: Session, conversation: str | None, to: str | None, all: bool) -> int:
    if (to is None) != all:
        raise UsageError("Give --to with the last message to keep, or --all.")
    chat = session.memory.conversation(conversation)
    if not chat.messages():
        raise NotFoundError("There is no such conversation. See `mindfile show conversations`.")
    return session.output.change(chat.rewind(to))


@command("audit", "list who read, wrote or was refused what, newest first")
@argument("path", nargs="?", help="only this file or folder")
@argument("--by", help="only this actor, such as host or agent:support")
@argument("--action", help="only read, list, write, propose or refuse")
@argument("--turn", help="only this turn's")
@argument("--since", type=date.fromisoformat, metavar="DATE", help="from this day on")
@argument("--until", type=date.fromisoformat, metavar="DATE", help="up to this day")
@argument("--limit", type=int, default=50, help="how many (50)")
def _audit(session: Session, since: date | None, until: date | None, **filters: Any) -> int:
    workspace = session.whole_workspace("agent", "person", "channel")
    filters |= session.audience
    if (agent := filters.pop("agent", None)) is not None:
        if filters["by"] is not None:
            raise UsageError("Give --agent or --by, not both.")
        filters["by"] = f"agent:{agent}"

    def start_of(day: date | None, days_later: int = 0) -> datetime | None:
        if day is None or day == date.max:
            return None
        return datetime.combine(day + timedelta(days_later), time(), workspace.now().tzinfo)

    entries = workspace.audit(since=start_of(since), until=start_of(until, 1), **filters)
    none = "No entry matches." if workspace.settings().audit else "The setting audit is off."
    session.output.lines(entries, map(_audit_line, entries), none)
    return 0 if entries else ATTENTION


def _audit_line(entry: AuditEntry) -> str:
    about = [", ".join(entry.paths) or entry.space, f"turn={entry.turn}" if entry.turn else ""]
    about += [f"{key}={value}" for key, value in entry.details.items()]
    line = f"{entry.at:%Y-%m-%d %H:%M:%S}  {entry.by}  {entry.action:<7}  "
    return (line + "  ".join(filter(None, about))).replace("\n", " ").rstrip()
