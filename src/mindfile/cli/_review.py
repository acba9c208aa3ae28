"""`mindfile review`."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from mindfile import MindfileError, NotFoundError, ReviewItem

from ._advice import UsageError
from ._output import ATTENTION, Output, marked
from ._parser import Command, argument, flag
from ._session import Session

_NOTHING = "Nothing is waiting."
_END_OF_INPUT = ("", "\x04", "\x1a")


def _review(session: Session, arguments: Namespace) -> int:
    items, output = session.widest.review(), session.output
    if arguments.approve or arguments.reject:
        return _decide_named(output, items, arguments)
    if output.as_json or not items:
        output.result(items, _NOTHING)
    elif arguments.list or not (sys.stdin.isatty() and sys.stdout.isatty()):
        for item in items:
            output.text(_heading(item), item.diff)
    else:
        _ask_about_each(output, items, merge=arguments.merge)
        items = session.widest.review()
        output.text(f"Still waiting: {len(items)}." if items else _NOTHING)
    return ATTENTION if items else 0


def _heading(item: ReviewItem) -> str:
    when = f"{item.at:%Y-%m-%d %H:%M %Z}" if item.at else None
    about = "  ".join(filter(None, (item.id, when, item.by)))
    why = f"\nWhy it waits: {' '.join(item.why.split())}" if item.why else ""
    return f"{about}\n{marked(str(item), item.outside)}\n{item.if_rejected}{why}"


def _decide_named(output: Output, items: Sequence[ReviewItem], arguments: Namespace) -> int:
    by_id = {item.id: item for item in items}
    if both := set(arguments.approve) & set(arguments.reject):
        raise UsageError(f"{min(both)} is given to both --approve and --reject.")
    for id_ in (*arguments.approve, *arguments.reject):
        if id_ not in by_id:
            raise NotFoundError(
                f"Nothing with the id {id_!r:.60} waits, so nothing was decided. "
                "See `mindfile review --list`."
            )
    decided = []
    try:
        for id_ in dict.fromkeys(arguments.approve):
            change = by_id[id_].approve(merge=arguments.merge)
            decided.append({"id": id_, "status": "approved", "summary": str(change)})
        for id_ in dict.fromkeys(arguments.reject):
            by_id[id_].reject()
            decided.append({"id": id_, "status": "rejected", "summary": "Rejected."})
    except MindfileError:
        for one in decided:  # standard output is for the error, if that is to be JSON
            output.warn(f"{one['id']}  {one['summary']}")
        raise
    output.result(decided, "\n".join(f"{one['id']}  {one['summary']}" for one in decided))
    return 0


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
    """The first of these keys to be pressed. The end of the input counts as q."""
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
    """What was typed ahead is dropped, so that no key decides on a diff that was not yet shown."""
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


COMMANDS = (
    Command(
        "review",
        "go through all that waits for a person, and approve or reject each",
        _review,
        (
            flag("--list", "only print them, as it does when there is no terminal"),
            argument("--approve", nargs="+", default=[], metavar="ID", help="approve these"),
            argument("--reject", nargs="+", default=[], metavar="ID", help="turn these down"),
            flag("--merge", "store a setting even if it was changed since it was listed"),
        ),
    ),
)
