"""Commands that add and correct notes."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from argparse import BooleanOptionalAction, Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from mindfile import (
    Change,
    Files,
    InvalidInputError,
    MindfileError,
    NotFoundError,
    RelatedLine,
    SettingsError,
    Workspace,
    storage,
)

from ._changes import ask_for_key
from ._output import UsageError
from ._parser import argument, command, flag
from ._session import Session, day_named, file_named, text_of

SETTINGS_FILE = "mindfile.toml"


@command("remember", "add a note", creates=True, tool="memory_write")
@argument("text", nargs="+", help="the words, or - for standard input")
@argument("--topic", help="a topic's name")
@argument("--section", help="a heading")
@argument("--until", metavar="DATE", help="the last day on which it holds")
@flag("--pinned", "keep it in the briefing, however full that is")
@argument("--tag", dest="tags", action="append", default=[], help="a tag for the topic")
@argument("--replaces", metavar="NOTE", help="the text or id of the note that it corrects")
def _remember(session: Session, arguments: Namespace) -> int:
    names = ("topic", "section", "until", "replaces", "pinned", "tags")
    options = {name: getattr(arguments, name) for name in names}
    return session.output.change(session.memory.remember(text_of(arguments.text), **options))


@command("log", "add to today's log", creates=True, tool="log")
@argument("text", nargs="+", help="the words, or - for standard input")
def _log(session: Session, arguments: Namespace) -> int:
    return session.output.change(session.memory.log(text_of(arguments.text)))


@command(
    "forget", "remove a note, a topic, or all that came from a conversation", tool="memory_forget"
)
@argument("text", nargs="*", help="the note's whole text, or its id")
@argument("--topic", help="a topic's name")
@argument("--section", help="a heading")
@argument(
    "--sources",
    action=BooleanOptionalAction,
    default=True,
    help="hide the messages that it came from too",
)
@argument("--about", metavar="WORDS", help="only list the lines on a subject")
@argument("--ids", nargs="+", default=(), metavar="ID", help="forget listed lines")
@argument("--conversation", metavar="ID", help="take all of it back")
def _forget(session: Session, arguments: Namespace) -> int:
    memory, topic, section = session.memory, arguments.topic, arguments.section
    sources = arguments.sources or session.is_agent
    others = {name: getattr(arguments, name) for name in ("about", "ids", "conversation")}
    if any(others.values()):
        if arguments.text or topic is not None or section is not None:
            raise UsageError(
                "--about, --ids and --conversation go with no note, --topic or --section."
            )
        change = memory.forget(**others)
    elif arguments.text:
        change = memory.forget(
            text_of(arguments.text), topic=topic, section=section, sources=sources
        )
    elif topic is None or section is not None:
        raise UsageError("Give a note's whole text or id, or only --topic to forget it all.")
    else:
        change = memory.topics.forget(topic, sources=sources)
    code = session.output.change(change, with_diff=not session.is_agent)
    if (
        sys.stdin.isatty()
        and sys.stdout.isatty()
        and not (session.is_agent or session.output.as_json)
    ):
        _ask_about_related(session, change.related)
    return code


def _ask_about_related(session: Session, lines: Sequence[RelatedLine]) -> None:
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
def _trust(session: Session, arguments: Namespace) -> int:
    note = text_of(arguments.text) if arguments.text else None
    return session.output.change(session.memory.trust(note, path=arguments.path))


@command(
    "edit",
    "edit a file in $EDITOR, and save it unless someone else has meanwhile",
    creates=True,
    tool="write_file",
)
@argument("what", nargs="?", help="today, a date, a topic, a path, or @/ and a path in the layout")
@argument("--topic", help="a topic's name")
def _edit(session: Session, arguments: Namespace) -> int | None:
    if arguments.what in (SETTINGS_FILE, f"@/{SETTINGS_FILE}") and not session.is_agent:
        try:
            session.workspace.settings()
        except SettingsError as error:
            session.output.warn(str(error))
            if not mend_settings(session.source):
                raise
            session.output.result({"status": "applied"}, f"Saved {SETTINGS_FILE}.")
            return None
    if arguments.topic is None and (day := day_named(session, arguments.what or "")):
        change = edit_in_editor(session.memory.files, f"memory/{day}.md", f"# {day}\n\n")
    else:
        change = edit_in_editor(*file_named(session, arguments.what, arguments.topic))
    if change:
        return session.output.change(change)
    session.output.result({"status": "unchanged"}, "Nothing changed.")
    return None


@command("copy", "copy notes or topics to another agent")
@argument("notes", nargs="*", help="each note's whole text, or its id")
@argument("--topic", action="append", default=[], help="a whole topic")
@argument("--to", required=True, metavar="AGENT", help="the agent that gets them")
def _copy(session: Session, arguments: Namespace) -> int:
    source = session.memory
    if not (arguments.notes or arguments.topic):
        raise UsageError("Give the notes to copy, each in quotes, or --topic.")
    if source.channel is not None or source.person is None:
        raise UsageError("A channel's agents share one memory, so there is nothing to copy.")
    if arguments.to not in session.workspace.agents():
        session.output.warn(f"Nothing was kept for the agent {arguments.to!r} so far.")
    target = session.workspace.agent(arguments.to, person=source.person)
    change = source.copy_to(target, topics=arguments.topic, notes=arguments.notes)
    return session.output.change(change)


@command("write", "replace one file, or make it", creates=True, tool="write_file")
@argument("what", help="briefing, a date, a topic, a path, or @/ and a path in the layout")
@argument("file", nargs="?", default="-", help="the new text; else standard input")
@argument("--version", help="only if it is still at this version")
def _write(session: Session, arguments: Namespace) -> int:
    if day := day_named(session, arguments.what):
        files, path = session.memory.files, f"memory/{day}.md"
    else:
        files, path = file_named(session, arguments.what, None)
    text = text_of(["-"]) if arguments.file == "-" else _text_in(arguments.file)
    if not text.strip():
        raise InvalidInputError("The new text is empty, so nothing was replaced.")
    version = arguments.version
    if version is None:
        with suppress(NotFoundError):
            version = files.read(path).version
    return session.output.change(files.write(path, text, version=version), with_diff=True)


def _text_in(file: str) -> str:
    try:
        return Path(file).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InvalidInputError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeError:
        raise InvalidInputError(f"{file} is not UTF-8. Convert it first.") from None


def edit_in_editor(files: Files, path: str, if_new: str = "") -> Change | None:
    """None if the text was left as it was. If it cannot be saved, the edited copy is kept."""
    try:
        document = files.read(path)
        text, version = document.text, document.version
    except NotFoundError:
        text, version = if_new, None
    with _edited_copy(path, text.replace("\n", os.linesep).encode()) as copy:
        edited = _read(copy)
        return None if edited == text else files.write(path, edited, version=version, reason="edit")


def mend_settings(source: str) -> bool:
    """Edit settings that keep the workspace from opening. False if they were left as they were.

    It goes to the backend itself, and the journal then records it as any edit by hand.
    """
    kind = storage.PostgresBackend if "://" in source else storage.FolderBackend
    with closing(kind(source)) as backend:
        with backend.view() as view:
            old = view.read(SETTINGS_FILE)
        with _edited_copy(SETTINGS_FILE, old or b"") as copy:
            new = _read(copy).encode()
            if copy.read_bytes() == (old or b""):
                return False
            trial = storage.MemoryBackend()
            _put_settings(trial, new, None)
            Workspace(trial, read_only=True).close()  # raises if they are still invalid
            _put_settings(backend, new, old)
            return True


def _put_settings(backend: storage.Backend, data: bytes, old: bytes | None) -> None:
    with backend.lock(["workspace"]) as transaction:
        transaction.commit([storage.Put(SETTINGS_FILE, data, old)])


@contextmanager
def _edited_copy(path: str, data: bytes) -> Iterator[Path]:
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
        code = subprocess.run([*_editor_command(editor), str(copy)], check=False).returncode
    except (OSError, ValueError) as error:
        raise InvalidInputError(f"Cannot run the editor {editor!r}: {error}. Set EDITOR.") from None
    finally:
        signal.signal(signal.SIGINT, on_interrupt)
    if code:
        raise InvalidInputError(f"The editor ended with code {code}, so nothing was saved.")


def _editor_command(editor: str) -> list[str]:
    if shutil.which(editor):
        words = [editor]
    elif os.name == "nt":  # a backslash is no escape there, and this mode leaves the quotes on
        words = [word.strip('"') for word in shlex.split(editor, posix=False)]
    else:
        words = shlex.split(editor)
    program, *arguments = words
    # Windows itself looks only for an .exe, and would not find `code`, which is code.cmd.
    return [shutil.which(program) or program, *arguments]


def _read(copy: Path) -> str:
    try:
        return copy.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError):
        raise InvalidInputError("The editor left no UTF-8 file, so nothing was saved.") from None
