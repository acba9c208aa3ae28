"""Commands that show, add and find notes."""

from __future__ import annotations

import re
from argparse import Namespace
from contextlib import suppress
from datetime import date, timedelta

from mindfile import AgentMemory, Hit, InvalidInputError, UnreadableError

from ._editing import edit_in_editor
from ._output import ATTENTION
from ._parser import Command, argument, flag
from ._session import Session, text_of

_BAR = 20


def _day(session: Session, word: str) -> date | None:
    if word in ("today", "yesterday"):
        return session.workspace.now().date() - timedelta(word == "yesterday")
    with suppress(ValueError):
        return date.fromisoformat(word) if re.fullmatch(r"\d{4}-\d\d-\d\d", word) else None
    return None


def _briefing(session: Session) -> str:
    memory = session.memory
    return "MEMORY.md" if memory.channel else session.workspace.settings(memory.agent).main_file


def _path(session: Session, word: str | None, topic: str | None) -> str:
    """The file that a word on the command line means: a path, or else a topic."""
    if topic is None and word in (None, "briefing"):
        return _briefing(session)
    if topic is None and word and ("." in word or "/" in word):
        with suppress(InvalidInputError):
            if word.lower().endswith(".md") or session.memory.files.exists(word):
                return word
    return session.memory.topics.get(topic or word or "").path


def _show(session: Session, arguments: Namespace) -> int | None:
    what, output = arguments.what or "briefing", session.output
    if arguments.topic is None and what in _VIEWS:
        return _VIEWS[what](session, session.memory)
    if arguments.topic is None and (day := _day(session, what)):
        text = session.memory.logs.read(day)
        output.result({"date": day, "text": text}, text or f"Nothing was logged on {day}.")
        return None if text else ATTENTION
    files = session.widest.files if what.startswith("@/") else session.memory.files
    path = what if what.startswith("@/") else _path(session, what, arguments.topic)
    if what == "briefing" and arguments.topic is None and not files.exists(path):
        output.result({"path": path, "text": ""}, "The briefing is empty.")
        return None
    document = files.read(path)
    output.result(document, document.text)
    if document.guessed:
        output.warn(f"{path} was read as {document.encoding}, which is a guess.")
    if document.outside:
        output.warn(f"Some of {path} came from outside.")
    return None


def _show_stats(session: Session, memory: AgentMemory) -> None:
    stats = memory.stats()
    bar = ("#" * round(min(stats.meter.share, 1) * _BAR)).ljust(_BAR, ".")
    counts = ("notes", "topics", "logs", "digests", "conversations", "files", "bytes")
    lines = [f"{name:<14}{getattr(stats, name):,}" for name in counts]
    session.output.result(stats, "\n".join([f"{'briefing':<14}[{bar}] {stats.meter}", *lines]))


def _show_topics(session: Session, memory: AgentMemory) -> None:
    topics = memory.topics.list()
    lines = (
        f"{t.name}  {t.problem or ' '.join('#' + tag for tag in t.tags)}".strip() for t in topics
    )
    session.output.result(topics, "\n".join(lines) or "There are no topics.")


def _show_notes(session: Session, memory: AgentMemory) -> None:
    notes = memory.notes()
    lines = (f"{n.id}  {n.by or '':<14} {'[outside] ' * n.outside}{n.text}" for n in notes)
    session.output.result(notes, "\n".join(lines) or "The briefing is empty.")


def _show_all(session: Session, memory: AgentMemory) -> int:
    documents, unread = [], []
    files = sorted(memory.files.list(), key=lambda file: (file.kind != "briefing", file.path))
    for file in files:
        try:
            documents.append(memory.files.read(file.path))
        except UnreadableError as error:
            session.output.warn(str(error))
            unread.append(file.path)
    text = "\n".join(f"==> {one.path} <==\n{one.text.rstrip()}\n" for one in documents)
    session.output.result(documents, text or "There are no files.")
    return ATTENTION if unread else 0


_VIEWS = {"stats": _show_stats, "topics": _show_topics, "notes": _show_notes, "all": _show_all}


def _remember(session: Session, arguments: Namespace) -> int:
    options = {name: getattr(arguments, name) for name in ("topic", "section", "until", "replaces")}
    return session.output.change(session.memory.remember(text_of(arguments.text), **options))


def _log(session: Session, arguments: Namespace) -> int:
    return session.output.change(session.memory.log(text_of(arguments.text)))


def _forget(session: Session, arguments: Namespace) -> int:
    memory, topic = session.memory, arguments.topic
    if arguments.text:
        note = text_of(arguments.text)
        return session.output.change(memory.forget(note, topic=topic, section=arguments.section))
    if topic is None or arguments.section is not None:
        raise InvalidInputError("Give a note's whole text or id, or only --topic to forget it all.")
    return session.output.change(memory.topics.forget(topic))


def _trust(session: Session, arguments: Namespace) -> int:
    note = text_of(arguments.text) if arguments.text else None
    return session.output.change(session.memory.trust(note, path=arguments.path))


def _edit(session: Session, arguments: Namespace) -> int | None:
    what = arguments.what or ""
    if what.startswith("@/"):
        change = edit_in_editor(session.widest.files, what)
    elif day := _day(session, what):
        change = edit_in_editor(session.memory.files, f"memory/{day}.md", f"# {day}\n\n")
    else:
        change = edit_in_editor(
            session.memory.files, _path(session, arguments.what, arguments.topic)
        )
    if change:
        return session.output.change(change)
    session.output.result({"status": "unchanged"}, "Nothing changed.")
    return None


def _search(session: Session, arguments: Namespace) -> int:
    query, limit = text_of(arguments.query), arguments.limit
    if arguments.regex:
        session.check_tool("search_files")
        matches = session.widest.files.search(query, limit=limit)
        lines = [f"{match.path}:{match.line}: {match.text}" for match in matches]
        lines += ["There are more: raise --limit."] * matches.truncated
        session.output.result(
            matches, "\n".join(lines) or f"Nothing found in {matches.scanned:,} files."
        )
        problems = list(matches.skipped.values())
    else:
        session.check_tool("recall")
        filters = {name: getattr(arguments, name) for name in ("kind", "since", "until", "archive")}
        hits = session.widest.recall.search(query, limit=limit, **filters)
        lines = [_hit(hit) for hit in hits]
        session.output.result(hits, "\n".join(lines) or f"Nothing found in {hits.covered:,} files.")
        problems = [*hits.skipped.values(), *hits.notices]
    for problem in problems:
        session.output.warn(problem)
    return 0 if lines else ATTENTION


def _hit(hit: Hit) -> str:
    about = [hit.at and hit.at.date(), hit.speaker, "outside" * hit.outside]
    place = " ".join([f"{hit.path}:{hit.line}", *(f"[{one}]" for one in about if one)])
    return place + "".join(f"\n    {line}" for line in hit.text.split("\n"))


def _context(session: Session, arguments: Namespace) -> None:
    conversation = session.turn_options.get("conversation", arguments.conversation)
    message, since = text_of(arguments.message), arguments.since
    context = session.memory.context(
        message, conversation=conversation, since=since, budget=arguments.budget
    )
    why = [f"{part.bytes:>8,} bytes  {part.path} ({part.why})" for part in context.included]
    why += [f"{'omitted':>14}  {one}" for one in context.omitted]
    parts = [context.guidance + "\n"] * arguments.guidance + [context.text, *why]
    session.output.result(context, "\n".join(parts))


_TEXT = argument("text", nargs="+", help="the words, or - for standard input")
_NOTE = argument("text", nargs="*", help="the note's whole text, or its id")
_TOPIC = argument("--topic", help="a topic's name")
_SECTION = argument("--section", help="a heading")

COMMANDS = (
    Command(
        "show",
        "print the briefing, a day's log, a topic, a file, or all",
        _show,
        (
            argument(
                "what",
                nargs="?",
                help="all, stats, topics, notes, today, a date, a topic or a path",
            ),
            _TOPIC,
        ),
        tool="memory_read",
    ),
    Command(
        "remember",
        "add a note",
        _remember,
        (
            _TEXT,
            _TOPIC,
            _SECTION,
            argument("--until", metavar="DATE", help="the last day on which it holds"),
            argument(
                "--replaces", metavar="NOTE", help="the text or id of the note that it corrects"
            ),
        ),
        creates=True,
        tool="memory_write",
    ),
    Command("log", "add to today's log", _log, (_TEXT,), creates=True, tool="log"),
    Command(
        "edit",
        "edit a file in $EDITOR, and save it unless someone else has meanwhile",
        _edit,
        (
            argument(
                "what",
                nargs="?",
                help="today, a date, a topic, a path, or @/ and a path in the layout",
            ),
            _TOPIC,
        ),
        creates=True,
        tool="write_file",
    ),
    Command(
        "forget",
        "remove a note or a topic",
        _forget,
        (_NOTE, _TOPIC, _SECTION),
        tool="memory_forget",
    ),
    Command(
        "trust",
        "take the label `outside` off a note or a file",
        _trust,
        (_NOTE, argument("--path", help="the file")),
    ),
    Command(
        "search",
        "find notes and messages, best first",
        _search,
        (
            argument("query", nargs="+", help="a question or some words"),
            argument("--limit", type=int, default=10, help="how many (10)"),
            argument("--kind", action="append", help="only message, topic, log, digest, wiki..."),
            argument("--since", type=date.fromisoformat, metavar="DATE", help="from this day on"),
            argument("--until", type=date.fromisoformat, metavar="DATE", help="up to this day"),
            flag("--archive", "the archive too"),
            flag("--regex", "list the lines that match a regular expression instead"),
        ),
        tool="",
    ),
    Command(
        "context",
        "print exactly what a turn would get, and why",
        _context,
        (
            argument("message", nargs="*", help="what the person says"),
            argument("--conversation", help="the conversation's id"),
            argument("--since", metavar="CURSOR", help="the last turn's cursor"),
            argument("--budget", type=int, metavar="BYTES", help="a limit on the text"),
            flag("--guidance", "the system prompt's part too"),
        ),
        tool="",
    ),
)
