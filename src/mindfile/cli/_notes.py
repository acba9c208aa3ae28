"""Commands that show, add and find notes."""

from __future__ import annotations

import sys
from argparse import BooleanOptionalAction, Namespace
from collections.abc import Sequence
from datetime import date

from mindfile import Hit, RelatedLine, SettingsError, Workspace

from ._advice import UsageError
from ._editor import SETTINGS_FILE, edit_in_editor, mend_settings
from ._names import day_named, file_named
from ._output import ATTENTION
from ._parser import Command, argument, flag
from ._review import ask_for_key
from ._session import Session, text_of
from ._show import show


def _remember(session: Session, arguments: Namespace) -> int:
    names = ("topic", "section", "until", "replaces", "pinned", "tags")
    options = {name: getattr(arguments, name) for name in names}
    return session.output.change(session.memory.remember(text_of(arguments.text), **options))


def _log(session: Session, arguments: Namespace) -> int:
    return session.output.change(session.memory.log(text_of(arguments.text)))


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


def _trust(session: Session, arguments: Namespace) -> int:
    note = text_of(arguments.text) if arguments.text else None
    return session.output.change(session.memory.trust(note, path=arguments.path))


def _why(session: Session, arguments: Namespace) -> None:
    session.output.result(session.memory.why(text_of(arguments.text), topic=arguments.topic))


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


def _search(session: Session, arguments: Namespace) -> int:
    query, limit = text_of(arguments.query), arguments.limit
    filters = {name: getattr(arguments, name) for name in ("kind", "since", "until", "archive")}
    if arguments.regex:
        if any(filters.values()):
            raise UsageError("--regex goes with none of --kind, --since, --until and --archive.")
        session.check_tool("search_files")
        matches = session.widest.files.search(query, limit=limit)
        lines = [f"{match.path}:{match.line}: {match.text}" for match in matches]
        if matches.truncated:
            lines.append("There are more: raise --limit.")
        session.output.result(
            matches, "\n".join(lines) or f"Nothing found in {matches.scanned:,} files."
        )
        problems = list(matches.skipped.values())
    else:
        session.check_tool("recall")
        people = isinstance(session.widest, Workspace)
        hits = session.widest.recall.search(query, limit=limit, people=people, **filters)
        lines = [_hit(hit) for hit in hits]
        session.output.result(hits, "\n".join(lines) or f"Nothing found in {hits.covered:,} files.")
        problems = [*hits.skipped.values(), *hits.notices]
    for problem in problems:
        session.output.warn(problem)
    return 0 if lines else ATTENTION


def _place(hit: Hit) -> str:
    return f"{hit.path}:{hit.line}" if hit.line else hit.path


def _hit(hit: Hit) -> str:
    about = [hit.at.date() if hit.at else None, hit.speaker, "outside" if hit.outside else None]
    place = " ".join([_place(hit), *(f"[{one}]" for one in about if one)])
    return place + "".join(f"\n    {line}" for line in hit.text.split("\n"))


def _context(session: Session, arguments: Namespace) -> None:
    conversation = session.turn_options.get("conversation", arguments.conversation)
    message, since = text_of(arguments.message), arguments.since
    context = session.memory.context(
        message, conversation=conversation, since=since, budget=arguments.budget
    )
    why = [f"{part.bytes:>8,} bytes  {part.path} ({part.why})" for part in context.included]
    why += [f"{'recalled':>14}  {_place(hit)}: {hit.why}" for hit in context.recalled]
    if silence := session.last_recall.why:
        why.append(f"{'not recalled':>14}  {silence}")
    why += [f"{'omitted':>14}  {one}" for one in context.omitted]
    parts = [context.text, *why]
    if arguments.guidance:
        parts.insert(0, context.guidance + "\n")
    session.output.result(context, "\n".join(parts))


_TEXT = argument("text", nargs="+", help="the words, or - for standard input")
_NOTE = argument("text", nargs="*", help="the note's whole text, or its id")
_TOPIC = argument("--topic", help="a topic's name")
_SECTION = argument("--section", help="a heading")

COMMANDS = (
    Command(
        "show",
        "print the briefing, a day's log, a topic, a file, or all",
        show,
        (
            argument(
                "what",
                nargs="?",
                help="all, stats, topics, logs, conversations, notes, archive, today, a date, "
                "a topic or a path",
            ),
            _TOPIC,
            argument("--version", help="the file as a change left it: its id, or a version"),
            argument("--before", metavar="CHANGE", help="the file as it was before this change"),
            argument("--conversation", metavar="ID", help="a conversation's messages instead"),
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
            flag("--pinned", "keep it in the briefing, however full that is"),
            argument("--tag", dest="tags", action="append", default=[], help="a tag for the topic"),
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
        "remove a note, a topic, or all that came from a conversation",
        _forget,
        (
            _NOTE,
            _TOPIC,
            _SECTION,
            argument(
                "--sources",
                action=BooleanOptionalAction,
                default=True,
                help="hide the messages that it came from too",
            ),
            argument("--about", metavar="WORDS", help="only list the lines on a subject"),
            argument("--ids", nargs="+", default=(), metavar="ID", help="forget listed lines"),
            argument("--conversation", metavar="ID", help="take all of it back"),
        ),
        tool="memory_forget",
    ),
    Command(
        "trust",
        "take the label `outside` off a note or a file",
        _trust,
        (_NOTE, argument("--path", help="the file")),
    ),
    Command(
        "why",
        "say who wrote a note, from which words, and what it replaced",
        _why,
        (argument("text", nargs="+", help="the note's whole text, or its id"), _TOPIC),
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
