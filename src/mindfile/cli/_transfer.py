"""Commands that carry memory in and out: working folders, MCP, backups, imports and git.

Each prints what the library reports, and ends with the exit code ATTENTION if anything was skipped.
"""

from __future__ import annotations

import getpass
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mindfile import OWNER, InvalidInputError, Workspace

from . import argument, command, flag
from ._hook import claude_memory
from ._output import ATTENTION, UsageError, reworded
from ._session import Session

#: How an encrypted backup begins.
_SEALED = (b"age-encryption.org/", b"-----BEGIN AGE")


@command("pull", "write the soul, rules and notes into a folder", tool="memory_read")
@argument("folder", help="the agent's working folder")
@flag("--force", "overwrite edits that were not pushed")
def _pull(session: Session, folder: str, force: bool) -> None:
    session.check_tool("read")
    paths = session.handle.pull(folder, force=force)
    session.output.result(paths, f"Wrote {len(paths)} files to {folder}.")


@command("push", "save a pulled folder's edits as the agent's writes", tool="memory_write")
@argument("folder", help="the agent's working folder")
def _push(session: Session, folder: str) -> int:
    pushed = session.handle.push(folder, **session.turn_options)
    lines = [f"{', '.join(change.paths)}: {change.status}" for change in pushed.changes]
    lines += [
        f"{path} was saved meanwhile, so only new notes were added." for path in pushed.appended
    ]
    if any(change.changed for change in pushed.changes):
        lines.append(f"Undo it with the id {pushed.id}.")
    session.output.lines(pushed, lines, "Nothing to save.")
    waits = any(not change.changed for change in pushed.changes)
    code = _left_alone(session, pushed.refused)
    return ATTENTION if waits else code


@command("sync", "copy what differs from a folder of this machine", creates=True)
@argument("source", help="the folder to read")
@argument("to", help="a folder in memory, such as memory/handbook or @/wiki")
@flag("--delete", "delete what the source lacks")
@flag("--dry-run", "only say what would happen")
@flag("--outside", "label it as untrusted")
def _sync(session: Session, source: str, to: str, **options: bool) -> int:
    files = session.widest.files if to.startswith("@/") else session.memory.files
    synced = files.sync(source, to, **options)
    kinds = ("added", "updated", "deleted")
    lines = [f"{kind:<8} {path}" for kind in kinds for path in getattr(synced, kind)]
    dry_run = " This was a dry run." if options["dry_run"] else ""
    lines.append(f"{len(synced.unchanged)} unchanged.{dry_run}")
    session.output.lines(synced, lines)
    return _left_alone(session, synced.skipped)


def _left_alone(session: Session, reasons: Mapping[str, str]) -> int:
    for path, reason in reasons.items():
        session.output.warn(f"Skipped {path}: {reason}")
    return ATTENTION if reasons else 0


@command("mcp", "serve the tools over MCP on standard input and output", creates=True, tool="")
@flag("--outside", "label all that the client saves as untrusted")
@flag("--claude-code", "join each call to the turn that `mindfile hook` began")
def _mcp(session: Session, outside: bool, claude_code: bool) -> None:
    if claude_code:
        claude_memory(session, outside=outside).serve()
        return
    from mindfile.integrations.mcp import serve

    has_seen = session.is_agent and session.handle.turn(**session.turn_options).outside
    # In agent mode the audience is fixed, and the working folder has no say in it.
    memory = session.handle if session.is_agent else session.handle.in_folder(".")
    serve(memory, outside=outside or has_seen)


def _passphrase(*, twice: bool) -> str:
    """Ask for the passphrase. It is never an argument, since other users can see those."""
    if "MINDFILE_PASSPHRASE" in os.environ:
        return os.environ["MINDFILE_PASSPHRASE"]
    if not sys.stdin.isatty():
        raise InvalidInputError("A passphrase is needed. Set MINDFILE_PASSPHRASE.")
    with suppress(EOFError):
        passphrase = getpass.getpass("Passphrase: ")
        if not twice or getpass.getpass("Again: ") == passphrase:
            return passphrase
    raise InvalidInputError("The passphrase was not given, or not the same twice. Try again.")


@command("backup", "write the workspace, or one --agent, to a zip")
@argument("file", help="where to write it")
@flag("--encrypt", "seal it with a passphrase")
def _backup(session: Session, file: str, encrypt: bool) -> int:
    workspace = session.whole_workspace("agent")
    passphrase = _passphrase(twice=True) if encrypt else None
    backup = workspace.backup(file, agent=session.agent, passphrase=passphrase)
    session.output.result(backup)
    return ATTENTION if backup.left_out else 0


@command("restore", "unpack a backup into an empty workspace")
@argument("file", help="the backup")
def _restore(session: Session, file: str) -> None:
    session.refuse_audience()
    passphrase = None
    with suppress(OSError), open(os.path.expanduser(file), "rb") as backup:
        passphrase = _passphrase(twice=False) if backup.read(32).startswith(_SEALED) else None
    session.workspace = Workspace.restore(  # The session closes it.
        file, session.source, passphrase=passphrase, progress=session.output.progress
    )
    agents = session.workspace.agents()
    session.output.result({"agents": agents}, f"Restored. Agents: {', '.join(agents) or 'none'}.")


@command("import", "bring in another tool's memory, or a folder of Markdown", creates=True)
@argument("source", help="its folder or file")
@argument("--format", help="if it is not to be detected")
@flag("--conversations", "its transcripts too")
@argument("--me", action="append", default=[], help="the id or name of a sender who is you")
@argument("--sender", action="append", default=[], help="SENDER=PERSON: who another sender is")
@argument("--encoding", help="that of files which are not UTF-8, such as cp1251")
@flag("--again", "also what an earlier import brought and has been deleted since")
@flag("--dry-run", "only say what would happen")
def _import(session: Session, source: str, me: list[str], sender: list[str], **options: Any) -> int:
    importer = session.audience.get("person", OWNER)
    senders = dict.fromkeys(me, importer)
    for pair in sender:
        name, _, person = pair.rpartition("=")
        if not name:
            raise UsageError("Write --sender SENDER=PERSON, as in --sender 77=piet.")
        senders[name] = person
    report = session.whole_workspace("agent", "person").import_from(
        source, agent=session.agent, person=importer, senders=senders, **options
    )
    text = reworded(str(report)).replace("senders=", "--me or --sender")
    undo = f"\nUndo it with: mindfile undo {report.id}" if report.id else ""
    session.output.result(report, text + undo)
    is_unread = len(report.skipped) == len(report.files) or (
        options["conversations"] and any("cannot be read" in one.reason for one in report.files)
    )
    has_strangers = not set(report.senders.values()) <= set(senders.values())
    return ATTENTION if report.with_secrets or report.guessed or is_unread or has_strangers else 0


@command("link", "use another tool's folder in place, as one --agent's memory", creates=True)
@argument("folder", help="the folder of one agent")
@argument("--format", help="if it is not to be detected")
def _link(session: Session, folder: str, format: str | None) -> None:
    if session.agent is None:
        raise UsageError("Give --agent: the name under which the folder is to be used.")
    links = session.whole_workspace("agent").link_folder(folder, agent=session.agent, format=format)
    session.output.result(links, "\n".join(f"{path} -> {to}" for path, to in links.items()))


@command("migrate", "copy the workspace into an empty one, with history")
@argument("target", help="a folder or a postgresql:// address")
def _migrate(session: Session, target: str) -> int:
    migration = session.whole_workspace().migrate(target)
    session.output.result(migration)
    return ATTENTION if migration.left_out else 0


@command("git init", "make each change a git commit from now on", creates=True)
@argument("remote", nargs="?", help="the repository to sync with")
@argument("--branch", help="its branch")
@argument("--include", action="append", help="also digests, channels or people")
def _git_init(session: Session, remote: str | None, **options: Any) -> None:
    status = session.whole_workspace().git.init(remote, **options)
    text = f"Git is on: branch {status.branch}, remote {status.remote or 'none'}."
    session.output.result(status, text)


@command("git sync", "exchange changes with the remote")
def _git_sync(session: Session) -> int:
    result = session.whole_workspace().git.sync()
    session.output.result(result)
    return ATTENTION if result.clashes or result.skipped else 0
