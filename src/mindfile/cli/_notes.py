"""Commands that add and correct notes. One undo takes each of them back.

`edit` gives the person's editor a temporary copy of the file, and saves the result only if nobody
has changed the file meanwhile. If it cannot be saved, the copy is kept and the error says where.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from argparse import BooleanOptionalAction
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from mindfile import (
    InvalidInputError,
    MindfileError,
    NotFoundError,
    RelatedLine,
    SettingsError,
    Workspace,
    storage,
)

from . import argument, command, flag
from ._changes import ask_for_key
from ._output import UsageError
from ._session import Session, text_of

_SETTINGS = "mindfile.toml"
_WHAT = "briefing, today, a date, a topic, a path, or @/ and a path in the layout"


@command("remember", "add a note", creates=True, tool="memory_write")
@argument("text", nargs="+", help="the words, or - for standard input")
@argument("--topic", help="a topic's name")
@argument("--section", help="a heading")
@argument("--until", metavar="DATE", help="the last day on which it holds")
@flag("--pinned", "keep it in the briefing, however full that is")
@argument("--tag", dest="tags", action="append", default=[], help="a tag for the topic")
@argument("--replaces", metavar="NOTE", help="the text or id of the note that it corrects")
def _remember(session: Session, text: list[str], **options: Any) -> int:
    return session.output.change(session.memory.remember(text_of(text), **options))


@command("log", "add to today's log", creates=True, tool="log")
@argument("text", nargs="+", help="the words, or - for standard input")
def _log(session: Session, text: list[str]) -> int:
    return session.output.change(session.memory.log(text_of(text)))


@command("forget", "remove a note, a topic, or all from one conversation", tool="memory_forget")
@argument("text", nargs="*", help="the note's whole text, or its id")
@argument("--topic", help="a topic's name")
@argument("--section", help="a heading")
@argument("--sources", action=BooleanOptionalAction, default=True, help="hide its messages too")
@argument("--about", metavar="WORDS", help="only list the lines on a subject")
@argument("--ids", nargs="+", default=(), metavar="ID", help="forget listed lines")
@argument("--conversation", metavar="ID", help="take all of it back")
def _forget(
    session: Session,
    text: list[str],
    topic: str | None,
    section: str | None,
    sources: bool,
    **others: Any,
) -> int:
    memory, sources = session.memory, sources or session.is_agent
    if any(others.values()):
        if text or topic is not None or section is not None:
            raise UsageError("--about, --ids and --conversation take no note, topic or section.")
        change = memory.forget(**others)
    elif text:
        change = memory.forget(text_of(text), topic=topic, section=section, sources=sources)
    elif topic is None or section is not None:
        raise UsageError("Give a note's whole text or id, or only --topic to forget it all.")
    else:
        change = memory.topics.forget(topic, sources=sources)
    code = session.output.change(change, with_diff=not session.is_agent)
    if session.output.can_ask() and not session.is_agent:
        _ask_about_related(session, change.related)
    return code


def _ask_about_related(session: Session, lines: Sequence[RelatedLine]) -> None:
    """Offer each line that may say the same as the forgotten note, and forget the chosen ones."""
    chosen = []
    for line in lines:
        session.output.text(f"\n{line}")
        key = ask_for_key("Forget this too? y: yes, n: no, q: leave the rest ", "ynq")
        if key == "q":
            break
        chosen += [line.id] if key == "y" else []
    if chosen:
        session.memory.forget(ids=chosen)
        session.output.text(f"Lines forgotten: {len(chosen)}.")


@command("trust", "take the label `outside` off a note or a file")
@argument("text", nargs="*", help="the note's whole text, or its id")
@argument("--path", help="the file")
def _trust(session: Session, text: list[str], path: str | None) -> int:
    note = text_of(text) if text else None
    return session.output.change(session.memory.trust(note, path=path))


@command("copy", "copy notes or topics to another agent")
@argument("notes", nargs="*", help="each note's whole text, or its id")
@argument("--topic", action="append", default=[], help="a whole topic")
@argument("--to", required=True, metavar="AGENT", help="the agent that gets them")
def _copy(session: Session, notes: list[str], topic: list[str], to: str) -> int:
    source = session.memory
    if not (notes or topic):
        raise UsageError("Give the notes to copy, each in quotes, or --topic.")
    if source.channel is not None or source.person is None:
        raise UsageError("A channel's agents share one memory, so there is nothing to copy.")
    if to not in session.workspace.agents():
        session.output.warn(f"Nothing was kept for the agent {to!r} so far.")
    target = session.workspace.agent(to, person=source.person)
    return session.output.change(source.copy_to(target, topics=topic, notes=notes))


@command("write", "replace one file, or make it", creates=True, tool="write_file")
@argument("what", help=_WHAT)
@argument("file", nargs="?", default="-", help="the new text; else standard input")
@argument("--version", help="only if it is still at this version")
def _write(session: Session, what: str, file: str, version: str | None) -> int:
    files, path = session.file_named(what)
    text = text_of(["-"]) if file == "-" else _text_in(file)
    if not text.strip():
        raise InvalidInputError("The new text is empty, so nothing was replaced.")
    if version is None:
        with suppress(NotFoundError):
            version = files.read(path).version
    return session.output.change(files.write(path, text, version=version), with_diff=True)


def _text_in(file: str | Path) -> str:
    try:
        return Path(file).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InvalidInputError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeError:
        raise InvalidInputError(f"{file} is not UTF-8. Convert it first.") from None


@command("edit", "edit a file in $EDITOR", creates=True, tool="write_file")
@argument("what", nargs="?", help=_WHAT)
@argument("--topic", help="a topic's name")
def _edit(session: Session, what: str | None, topic: str | None) -> int | None:
    if what in (_SETTINGS, f"@/{_SETTINGS}") and not session.is_agent:
        try:
            session.workspace.settings()
        except SettingsError as error:
            session.output.warn(str(error))
            if not _mend_settings(session.source):
                raise
            session.output.result({"status": "applied"}, f"Saved {_SETTINGS}.")
            return None
    files, path = session.file_named(what, topic)
    try:
        document = files.read(path)
        text, version = document.text, document.version
    except NotFoundError:
        day = session.day_named(what)
        text, version = f"# {day}\n\n" if day else "", None
    with _edited_copy(path, text.replace("\n", os.linesep).encode()) as copy:
        if (edited := _text_in(copy)) == text:
            session.output.result({"status": "unchanged"}, "Nothing changed.")
            return None
        change = files.write(path, edited, version=version, reason="edit")
    return session.output.change(change)


def _mend_settings(source: str) -> bool:
    """Edit settings that keep the workspace from opening. Return whether they were changed.

    This writes to the backend itself, and the journal later records that like any edit by hand.
    """
    kind = storage.PostgresBackend if "://" in source else storage.FolderBackend
    with closing(kind(source)) as backend:
        with backend.view() as view:
            old = view.read(_SETTINGS)
        with _edited_copy(_SETTINGS, old or b"") as copy:
            new = _text_in(copy).encode()
            if copy.read_bytes() == (old or b""):
                return False
            trial = storage.MemoryBackend()
            _put_settings(trial, new, None)
            Workspace(trial, read_only=True).close()  # raises if they are still invalid
            _put_settings(backend, new, old)
            return True


def _put_settings(backend: storage.Backend, data: bytes, old: bytes | None) -> None:
    with backend.lock(["workspace"]) as transaction:
        transaction.commit([storage.Put(_SETTINGS, data, old)])


@contextmanager
def _edited_copy(path: str, data: bytes) -> Iterator[Path]:
    """Let the person edit a copy of the data. If the block then fails, an edited copy is kept."""
    # On Windows an editor may be a batch file, which takes some signs in a name for commands.
    suffix = re.sub(r"[^\w.]", "", Path(path).suffix[:10])
    copy = Path(tempfile.mkdtemp(prefix="mindfile-"), "edit" + suffix)
    copy.write_bytes(data)
    try:
        _run_editor(copy)
        yield copy
    except MindfileError as error:
        if copy.exists() and copy.read_bytes() != data:
            error.args = (f"{error} Your edit is kept in {copy}.",)
        else:
            shutil.rmtree(copy.parent, ignore_errors=True)
        raise
    shutil.rmtree(copy.parent, ignore_errors=True)  # on Windows the editor may still have it open


def _run_editor(copy: Path) -> None:
    usual = "notepad" if os.name == "nt" else "vi"
    editor = os.environ.get("EDITOR") or os.environ.get("VISUAL") or usual
    # Leave Ctrl-C to the editor. On KeyboardInterrupt, `subprocess.run` would kill it mid-edit.
    on_interrupt = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        code = subprocess.run([*command_line(editor), str(copy)], check=False).returncode
    except (OSError, ValueError) as error:
        raise InvalidInputError(f"Cannot run the editor {editor!r}: {error}. Set EDITOR.") from None
    finally:
        signal.signal(signal.SIGINT, on_interrupt)
    if code:
        raise InvalidInputError(f"The editor ended with code {code}, so nothing was saved.")


def command_line(line: str) -> list[str]:
    """Return the words of a program's path, or of a whole command line. No shell reads it.

    The program gets its full path, because Windows itself looks only for an .exe, and would not
    find `code`, which is code.cmd. Raise ValueError if the line names no program.
    """
    escaped = line.replace("\\", "\\\\") if os.name == "nt" else line  # There it is part of a path.
    words = [line] if shutil.which(line) else shlex.split(escaped)
    if not words or not (program := shutil.which(words[0])):
        raise ValueError("no program of that name can be found")
    return [program, *words[1:]]
