"""Commands that show what an agent knows: `show`, `search`, `context`, `why` and `report`.

`show` takes one word. If that is the name of a view in `_VIEWS`, such as `topics`, it prints the
view. Otherwise the word names a day or a file.
"""

from __future__ import annotations

from datetime import date
from typing import Any

from mindfile import AgentMemory, Conversation, Hit, NotFoundError, UnreadableError, Workspace

from . import argument, command, flag
from ._output import ATTENTION, UsageError, marked
from ._session import Session, text_of

_BAR = 20


def _show_conversations(session: Session, memory: AgentMemory) -> None:
    ids, lines = memory.conversations(), []
    for id_ in () if session.output.as_json else ids:
        # The host chose the ids of its own conversations, but an imported id says nothing.
        messages = [one for one in memory.conversation(id_).messages() if one.imported or one.title]
        day = min((message.at.date() for message in messages if message.at), default="")
        title = next((message.title for message in messages if message.title), "")
        lines.append(f"{id_}  {day}  {' '.join(title.split())}".rstrip())
    session.output.lines(ids, lines, "There are no conversations.")


def _show_logs(session: Session, memory: AgentMemory) -> None:
    today, logs, lines = session.workspace.now().date(), [], []
    dated = (
        (day, file)
        for file in memory.files.list()
        if file.kind == "log" and (day := session.day_named(file.path.rpartition("/")[2][:10]))
    )
    for day, file in sorted(dated, key=lambda pair: (pair[0], pair[1].path), reverse=True):
        days = (today - day).days
        distant = f"{days:,} days ago" if days > 0 else "to come"
        age = {0: "today", 1: "yesterday"}.get(days, distant)
        logs.append({"date": day, "path": file.path, "size": file.size, "age_days": days})
        lines.append(f"{day}  {file.size:>9,} bytes  {age:<14}  {file.path}")
    session.output.lines(logs, lines, "There are no logs.")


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
    session.output.lines(topics, lines, "There are no topics.")


def _show_notes(session: Session, memory: AgentMemory) -> None:
    notes = memory.notes()
    lines = (f"{n.id}  {n.by or '':<14} {marked(n.text, n.outside)}" for n in notes)
    session.output.lines(notes, lines, "The briefing is empty.")


def _show_archive(session: Session, memory: AgentMemory) -> None:
    notes = memory.tidy.archived()
    lines = (f"{n.id}  {n.day or ''}  {marked(n.text, n.outside)}" for n in notes)
    session.output.lines(notes, lines, "The archive is empty.")


def _show_all(session: Session, memory: AgentMemory) -> int:
    documents, code = [], 0
    files = sorted(memory.files.list(), key=lambda file: (file.kind != "briefing", file.path))
    for file in files:
        try:
            documents.append(memory.files.read(file.path))
        except UnreadableError as error:
            session.output.warn(str(error))
            code = ATTENTION
    text = "\n".join(f"==> {one.path} <==\n{one.text.rstrip()}\n" for one in documents)
    session.output.result(documents, text or "There are no files.")
    return code


_VIEWS = {
    "stats": _show_stats,
    "topics": _show_topics,
    "logs": _show_logs,
    "conversations": _show_conversations,
    "notes": _show_notes,
    "archive": _show_archive,
    "all": _show_all,
}


@command("show", "print the briefing, a day's log, a topic, a file, or all", tool="memory_read")
@argument("what", nargs="?", help=f"{', '.join(_VIEWS)}, today, a date, a topic or a path")
@argument("--topic", help="a topic's name")
@argument("--version", help="the file as a change left it: its id, or a version")
@argument("--before", metavar="CHANGE", help="the file as it was before this change")
@argument("--conversation", metavar="ID", help="a conversation's messages instead")
def _show(
    session: Session, what: str | None, topic: str | None, conversation: str | None, **when: Any
) -> int | None:
    output = session.output
    if conversation is not None:
        if what or topic:
            raise UsageError("Give --conversation alone.")
        return _show_messages(session, session.memory.conversation(conversation))
    if any(id_ is not None for id_ in when.values()):
        return _show_earlier(session, what, topic, **when)
    if topic is None and what in _VIEWS:
        return _VIEWS[what](session, session.memory)
    if topic is None and (day := session.day_named(what)):
        text = session.memory.logs.read(day)
        output.result({"date": day, "text": text}, text or f"Nothing was logged on {day}.")
        return None if text else ATTENTION
    files, path = session.file_named(what, topic)
    if what in (None, "briefing") and topic is None and not files.exists(path):
        output.result({"path": path, "text": ""}, "The briefing is empty.")
        return None
    document = files.read(path)
    output.result(document, document.text)
    if document.guessed:
        output.warn(f"{path} was read as {document.encoding}, which is a guess.")
    if document.outside:
        output.warn(f"Some of {path} came from outside.")
    return None


def _show_earlier(
    session: Session, what: str | None, topic: str | None, version: str | None, before: str | None
) -> int:
    """Print a file as a change left it (--version), or as that change found it (--before)."""
    if version is not None and before is not None:
        raise UsageError("Give --version or --before, not both.")
    try:
        _, path = session.file_named(what, topic)
    except NotFoundError:  # It may be a topic that has been deleted since.
        path = f"memory/{topic or what}.md"
    is_own = not path.startswith(("@/", "agents/", "people/", "channels/"))
    journal = session.memory.journal if is_own else session.widest.journal
    wanted, name = version or before or "", path.removeprefix("@/").casefold()
    files = (file for one in journal.history(path) if one.id == wanted for file in one.files)
    if file := next((f for f in files if f.path.removeprefix("@/").casefold() == name), None):
        text = file.after if before is None else file.before
    elif before is None:
        text = journal.read(path, wanted).text
    else:
        raise NotFoundError(f"No change to {path} has that id. See `mindfile journal {path}`.")
    shown = f"{path} did not exist then." if text is None else text
    session.output.result({"path": path, "text": text}, shown)
    return ATTENTION if text is None else 0


def _show_messages(session: Session, conversation: Conversation) -> int:
    messages = conversation.messages()
    lines = []
    for message in messages:
        at = f"{message.at:%Y-%m-%d %H:%M}" if message.at else ""
        lines.append(f"{message.id or ''}  {at}  {message.speaker or message.role}")
        lines += (f"    {line}" for line in marked(message.text, message.outside).split("\n"))
    session.output.lines(messages, lines, "That conversation has no messages.")
    return 0 if messages else ATTENTION


@command("search", "find notes and messages, best first", tool="")
@argument("query", nargs="+", help="a question or some words")
@argument("--limit", type=int, default=10, help="how many (10)")
@argument("--kind", action="append", help="only message, topic, log, digest, wiki...")
@argument("--since", type=date.fromisoformat, metavar="DATE", help="from this day on")
@argument("--until", type=date.fromisoformat, metavar="DATE", help="up to this day")
@flag("--archive", "the archive too")
@flag("--regex", "list the lines that match a regular expression instead")
def _search(session: Session, query: list[str], limit: int, regex: bool, **filters: Any) -> int:
    if regex:
        if any(filters.values()):
            raise UsageError("--regex goes with none of --kind, --since, --until and --archive.")
        session.check_tool("search_files")
        matches = session.widest.files.search(text_of(query), limit=limit)
        lines = [f"{match.path}:{match.line}: {match.text}" for match in matches]
        if matches.truncated:
            lines.append("There are more: raise --limit.")
        session.output.lines(matches, lines, f"Nothing found in {matches.scanned:,} files.")
        problems = list(matches.skipped.values())
    else:
        session.check_tool("recall")
        people = isinstance(session.widest, Workspace)
        hits = session.widest.recall.search(text_of(query), limit=limit, people=people, **filters)
        lines = [_hit(hit) for hit in hits]
        session.output.lines(hits, lines, f"Nothing found in {hits.covered:,} files.")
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


@command("context", "print exactly what a turn would get, and why", tool="")
@argument("message", nargs="*", help="what the person says")
@argument("--conversation", help="the conversation's id")
@argument("--since", metavar="CURSOR", help="the last turn's cursor")
@argument("--budget", type=int, metavar="BYTES", help="a limit on the text")
@flag("--guidance", "the system prompt's part too")
def _context(session: Session, message: list[str], guidance: bool, **options: Any) -> None:
    if session.is_agent:
        options["conversation"] = session.turn_options["conversation"]
    context = session.memory.context(text_of(message), **options)
    why = [f"{part.bytes:>8,} bytes  {part.path} ({part.why})" for part in context.included]
    why += [f"{'recalled':>14}  {_place(hit)}: {hit.why}" for hit in context.recalled]
    if silence := session.last_recall.why:
        why.append(f"{'not recalled':>14}  {silence}")
    why += [f"{'omitted':>14}  {one}" for one in context.omitted]
    parts = [context.text, *why]
    if guidance:
        parts.insert(0, context.guidance + "\n")
    session.output.lines(context, parts)


@command("why", "say who wrote a note, from which words, and what it replaced")
@argument("text", nargs="+", help="the note's whole text, or its id")
@argument("--topic", help="a topic's name")
def _why(session: Session, text: list[str], topic: str | None) -> None:
    session.output.result(session.memory.why(text_of(text), topic=topic))


@command("report", "write the whole memory, or the one that is named, as an HTML page")
@argument("file", nargs="?", default="memory.html", help="memory.html by default")
@flag("--people", "include the memory of members, guests and channels")
def _report(session: Session, file: str, people: bool) -> None:
    only = None if isinstance(session.widest, Workspace) else session.handle
    if only and people:
        raise UsageError("Give --people for everyone's memory, or name one memory, but not both.")
    path = session.workspace.report(file, people=people, only=only)
    session.output.result({"path": str(path)}, f"Wrote {path}. Open it in a browser.")
