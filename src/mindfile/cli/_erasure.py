"""Commands that destroy memory for good.

Each first does a dry run, shows what will go, and asks. With `--yes` it goes ahead at once.
"""

from __future__ import annotations

import getpass
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from mindfile import OWNER, Erasure, Person

from . import argument, command, flag
from ._output import ATTENTION, UsageError
from ._session import Session, text_of

#: A path that starts otherwise is in the audience's own space, as it is for `show`.
_TOP_OF_LAYOUT = ("@", "agents", "people", "channels", "shared", "wiki", "AGENTS.md")


@command("purge", "destroy a text, a file or a conversation, with its history")
@argument("text", nargs="*", help="the text, or - to keep it out of the shell's history")
@argument("--path", help="a file instead")
@argument("--conversation", metavar="ID", help="a conversation instead")
@flag("--force", "allow a text so short that it may also stand elsewhere")
@flag("--yes", "do not ask")
@flag("--dry-run", "only show what would go")
def _purge(
    session: Session,
    text: list[str],
    path: str | None,
    conversation: str | None,
    force: bool,
    **how: bool,
) -> int:
    if sum(thing is not None for thing in (text or None, path, conversation)) != 1:
        raise UsageError("Give one thing to purge: a text, --path or --conversation.")
    reach = session.widest
    if conversation is not None:
        chats = session.memory if isinstance(reach, Person) else reach
        purge = partial(chats.purge, conversation=conversation)
    elif path is not None:
        is_own = path.partition("/")[0] not in _TOP_OF_LAYOUT
        path = path if is_own else "@/" + path.removeprefix("@/")
        purge = partial((session.memory if is_own else reach).purge, path=path)
    else:
        purge = partial(reach.purge, _text(text), force=force)
    return _after_asking(session, purge, **how)


def _text(words: list[str]) -> str:
    """Return the text to purge. At a terminal, `-` asks for it without showing it."""
    if words == ["-"] and sys.stdin.isatty():
        with suppress(EOFError):
            return getpass.getpass("The text: ")
    return text_of(words).strip("\r\n")


@command("erase", "destroy all that is kept of one --person or --agent")
@flag("--yes", "do not ask")
@flag("--dry-run", "only show what would go")
def _erase(session: Session, **how: bool) -> int:
    whom = {name: id_ for name, id_ in session.audience.items() if name in ("person", "agent")}
    if len(whom) != 1 or whom.get("person") is OWNER:
        raise UsageError("Give either --person or --agent to erase.")
    return _after_asking(session, partial(session.whole_workspace(*whom).erase, **whom), **how)


def _after_asking(session: Session, erase: Callable[..., Erasure], yes: bool, dry_run: bool) -> int:
    output, described = session.output, partial(_described, folder=session.workspace.path)
    if dry_run or not yes:
        plan = erase(dry_run=True)
        if dry_run or not plan.found:
            output.result(plan, described(plan))
            return 0 if plan.found else ATTENTION
        (output.warn if output.as_json else output.text)(described(plan))
        if not _is_confirmed():
            output.result(plan, "Nothing was erased. To go ahead without being asked, add --yes.")
            return ATTENTION
    done = erase()
    output.result(done, described(done) if yes else str(done).partition("\n")[0])
    return 0 if done.found else ATTENTION


def _described(erasure: Erasure, folder: Path | None) -> str:
    def named(path: str) -> str:
        """A purge follows a link to another tool's file, so say which file that is."""
        real = (folder / path).resolve() if folder else None
        is_kept = str(real) in {remnant.path for remnant in erasure.remaining}
        is_linked = folder and real != folder / path and not is_kept
        return f"{path}, which is {real}" if is_linked else path

    lines = [f"remove  {named(path)}" for path in erasure.removed]
    lines += [f"change  {named(path)}" for path in erasure.changed]
    lines += [f"rename  {old} -> {new}" for old, new in erasure.renamed.items()]
    return "\n".join([*lines, str(erasure)])


def _is_confirmed() -> bool:
    sys.stdout.flush()
    print("This cannot be undone. Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    try:
        answer = sys.stdin.readline()
    except (OSError, UnicodeError):
        answer = ""
    if not sys.stdin.isatty() or not answer:
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")
