"""The default tools."""

from __future__ import annotations

from .._core.reading import Reading
from .._errors import InvalidInputError, NotAllowedError
from .._format.checks import checked_count, checked_day
from .._format.layout import SOUL, Space, home_of, is_markdown, locate
from .._memory.budget import briefing_meter
from .._memory.logs import Logs, all_log_paths
from .._memory.topic_names import existing_topic, topic_name, topic_path, topic_paths
from .._remember import remember
from .._text.frontmatter import tags_of
from .._text.quoting import element, quoted
from .recall_tool import RECALL
from .replies import MAX_REPLY_CHARS, as_notes, skipped_lines, withheld_line
from .tools import Caller, Parameter, Tool

_MAX_TOPICS = 200


def _write(
    call: Caller,
    text: str,
    topic: str | None = None,
    section: str | None = None,
    until: str | None = None,
    replaces: str | None = None,
    pinned: bool = False,
    tags: str = "",
    everywhere: bool | None = None,
    useful_for: str = "",
) -> str:
    # The fact matters more than its tags, so it is saved even if they have no topic to go to.
    listed = tags_of({"tags": tags}) if topic is not None else ()
    change = remember(
        call.scope, text, topic, section, until, replaces, pinned, listed, useful_for, everywhere
    )
    if tags and topic is None:
        return f"{change.summary} It has no tags: those need a topic."
    if topic is not None or everywhere or not change.changed or change.overflowed:
        return change.summary
    meter = call.scope.read(briefing_meter)
    return f"{change.summary} The briefing has {meter}."


def _read(call: Caller, topic: str | None = None, date: str | None = None, offset: int = 0) -> str:
    checked_count(offset, "offset")
    if topic is not None and date is not None:
        raise InvalidInputError("Give a topic or a date, not both.")

    def look(reading: Reading) -> str:
        if topic is not None:
            return _file(reading, _topic_or_public(reading, topic), offset)
        if date is None:
            briefing = reading.briefing(reading.own)
            meter = briefing_meter(reading)
            return f"{_file(reading, briefing, offset)}\nBudget: {meter}.\n{_topic_list(reading)}"
        day = checked_day(date, "date")
        paths = all_log_paths(reading).get(day, [])[:10]
        return (
            "\n".join(_file(reading, p, offset) for p in paths) or f"Nothing was logged on {day}."
        )

    return call.scope.read(look).rstrip()


def _topic_or_public(reading: Reading, topic: str) -> str:
    """The context and recall name files outside the audience's own space by their paths."""
    if (
        topic.startswith(("@/", "shared/"))
        and reading.kind(path := reading.resolve(topic)) != "file"
    ):
        reading.existing(path)
        return path
    briefing, home = reading.briefing(reading.own), _public_home(reading)
    if topic == reading.shown(briefing):
        return briefing
    if topic == SOUL and reading.exists(soul := reading.resolve(SOUL)):
        return soul
    if is_markdown(topic) and (named := _named_by_path(reading, topic)):
        return named
    for space in filter(None, dict.fromkeys([reading.own, reading.own.base, home])):
        path = topic_path(reading, topic, space)
        if reading.access.right(path) and reading.exists(path):
            return path
    return existing_topic(reading, topic)


def _named_by_path(reading: Reading, name: str) -> str | None:
    """A log, a digest or another file of the audience's own, as the context and recall name it."""
    try:
        path = reading.resolve(name)
    except (InvalidInputError, NotAllowedError):
        return None  # a topic's title may be any text
    is_own = locate(path)[0] == reading.own and reading.kind(path) != "archive"
    return path if is_own and reading.exists(path) else None


def _public_home(reading: Reading) -> Space | None:
    """The agent's home, where this audience may read its notes but has a space of its own."""
    agent = reading.audience and reading.audience.agent
    home = home_of(agent) if agent and reading.settings.public_notes else None
    return None if home == reading.own else home


def _file(reading: Reading, path: str, offset: int) -> str:
    """Notes from outside come apart from the others, which the model may still rely on."""
    trusted, outside = reading.disclose.file_in_two(path)
    source = reading.shown(path)
    if outside and len(trusted.text) + len(outside) > MAX_REPLY_CHARS:
        shown = as_notes(trusted.text + outside, offset, source=source, outside=True)
    else:
        shown = as_notes(trusted.text, offset, source=source)
        shown += as_notes(outside, source=source, outside=True) if outside else ""
    return shown.rstrip() + withheld_line(trusted.withheld)


def _topic_list(reading: Reading) -> str:
    if not reading.permits("list"):
        return ""
    paths = topic_paths(reading)
    # A name from outside would label the turn, which only asked for the briefing.
    names = [topic_name(reading.own.name(p)) for p in reading.disclose.hints(paths)]
    if home := _public_home(reading):
        paths += (public := topic_paths(reading, home))
        names += [reading.shown(p) for p in reading.disclose.hints(public)]
    more = len(paths) - len(names[:_MAX_TOPICS])
    listed = (
        element("files", quoted("\n".join(names[:_MAX_TOPICS])), kind="topics") if names else ""
    )
    unnamed = f"{more} more topics are not named. Recall finds them." if more else ""
    return listed + unnamed + skipped_lines(reading.closed_folders(reading.own))


def _forget(
    call: Caller,
    text: str | None = None,
    about: str | None = None,
    ids: str = "",
    topic: str | None = None,
    section: str | None = None,
) -> str:
    from .._forget.forget import forget_listed, forget_note, forget_topic

    scope, named, replies = call.scope, ids.replace(",", " ").split(), []
    if text is not None:
        change = forget_note(scope, text, topic, section, sources=True, lists_if_missing=True)
        replies.append(change.summary)
    if named or about is not None:
        replies.append(forget_listed(scope, named, about).summary)
    if not replies and (topic is None or section is not None):
        raise InvalidInputError(
            "Give the text of a note, or about, or ids, or only a topic to forget all of it."
        )
    return "\n".join(replies) or forget_topic(scope, str(topic), sources=True).summary


def _log(call: Caller, text: str) -> str:
    return Logs(call.scope).add(text).summary


TOOLS = (
    Tool(
        "memory_write",
        "Save one lasting fact. It goes to your briefing, which you see in every conversation, "
        "or to a topic, which is recalled when relevant.",
        (
            Parameter("text", "The fact, short and clear by itself.", required=True),
            Parameter("topic", "A topic to save it under, such as a project's or a client's name."),
            Parameter("tags", "Tags for that topic, with commas between.", is_list=True),
            Parameter("section", "A heading to save it under."),
            Parameter("until", "The last day on which it holds, as YYYY-MM-DD."),
            Parameter("replaces", "The whole text of an older note that this one corrects."),
            Parameter("pinned", "Keep it in the briefing whatever else must leave.", "boolean"),
            Parameter("everywhere", "It holds in all projects.", "boolean", needs_project=True),
            Parameter(
                "useful_for",
                "Words of later requests that it would matter to, such as restaurant, recipe and "
                "snack for an allergy.",
                is_list=True,
            ),
        ),
        _write,
    ),
    Tool(
        "memory_read",
        "Read a topic, a day's log, or with no arguments your briefing and the list of topics.",
        (
            Parameter("topic", "The topic's name, or the source of a recalled excerpt."),
            Parameter("date", "The day of a log, as YYYY-MM-DD."),
            Parameter("offset", "Where to go on in a long text.", "integer"),
        ),
        _read,
    ),
    Tool(
        "memory_forget",
        "Forget a note or something that was said. The reply lists related lines: pass the ids of "
        "those that must go too. With only a topic, forget that whole topic.",
        (
            Parameter("text", "The whole note, log line or sentence."),
            Parameter("about", "Words for a subject, to only list its lines."),
            Parameter("ids", "Ids of listed lines, with commas between.", is_list=True),
            Parameter("topic", "The topic that holds it."),
            Parameter("section", "The heading above it, if the same text is under several."),
        ),
        _forget,
    ),
    RECALL,
    Tool(
        "log",
        "Add a line to today's log of what happened. The time is added for you.",
        (Parameter("text", "What happened.", required=True),),
        _log,
    ),
)
