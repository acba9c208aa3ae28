"""The tools that work on notes: the five default ones, and the two that only propose a change."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

from .._core.reading import Reading
from .._errors import InvalidInputError, MindfileError, NotAllowedError, StorageError
from .._format.checks import checked_count, checked_day
from .._format.layout import SOUL, Space, conversation_name, home_of, is_markdown, locate
from .._format.settings import PROPOSABLE
from .._memory.logs import Logs, all_log_paths
from .._memory.stats import briefing_meter
from .._memory.topic_names import existing_topic, topic_name, topic_path, topic_paths
from .._recall.excerpts import Hit, surroundings
from .._recall.recall import failed_search, search
from .._recall.request import Filters, SearchRequest, limit_for
from .._remember import remember
from .._text.frontmatter import tags_of
from .._text.quoting import element, one_line, quoted
from .sections import excerpts
from .tools import (
    IN_PROJECT,
    LIST,
    MAX_REPLY_CHARS,
    Caller,
    page,
    skipped_lines,
    tool,
    withheld_line,
)

_MAX_TOPICS = 200
_RECALL_BYTES = 9600
_FLAGS = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


@tool(
    "Save one lasting fact. It goes to your briefing, which you see in every conversation, "
    "or to a topic, which is recalled when relevant."
)
def memory_write(
    call: Caller,
    text: Annotated[str, "The fact, short and clear by itself."],
    topic: Annotated[
        str | None, "A topic to save it under, such as a project's or a client's name."
    ] = None,
    tags: Annotated[str, "Tags for that topic, with commas between.", LIST] = "",
    section: Annotated[str | None, "A heading to save it under."] = None,
    until: Annotated[str | None, "The last day on which it holds, as YYYY-MM-DD."] = None,
    replaces: Annotated[
        str | None, "The whole text of an older note that this one corrects."
    ] = None,
    pinned: Annotated[bool, "Keep it in the briefing whatever else must leave."] = False,
    everywhere: Annotated[bool | None, "It holds in all projects.", IN_PROJECT] = None,
    useful_for: Annotated[
        str,
        "Words of later requests that it would matter to, such as restaurant, recipe and "
        "snack for an allergy.",
        LIST,
    ] = "",
) -> str:
    # The fact matters more than its tags, so it is saved even if they have no topic to go to.
    listed = tags_of({"tags": tags}) if topic else ()
    change = remember(
        call.scope, text, topic, section, until, replaces, pinned, listed, useful_for, everywhere
    )
    if tags and not topic:
        return f"{change.summary} It has no tags: those need a topic."
    if topic or everywhere or not change.changed or change.overflowed:
        return change.summary
    return f"{change.summary} The briefing has {call.scope.read(briefing_meter)}."


@tool("Read a topic, a day's log, or with no arguments your briefing and the list of topics.")
def memory_read(
    call: Caller,
    topic: Annotated[str, "The topic's name, or the source of a recalled excerpt."] = "",
    date: Annotated[str, "The day of a log, as YYYY-MM-DD."] = "",
    offset: Annotated[int, "Where to go on in a long text."] = 0,
) -> str:
    def look(reading: Reading) -> str:
        if topic:
            return _file_reply(reading, _file_named(reading, topic), offset)
        if date:
            day = checked_day(date, "date")
            paths = all_log_paths(reading).get(day, [])[:10]
            logs = "\n".join(_file_reply(reading, path, offset) for path in paths)
            return logs or f"Nothing was logged on {day}."
        briefing = _file_reply(reading, reading.briefing(reading.own), offset)
        return f"{briefing}\nBudget: {briefing_meter(reading)}.\n{_topic_list(reading)}"

    checked_count(offset, "offset")
    if topic and date:
        raise InvalidInputError("Give a topic or a date, not both.")
    return call.scope.read(look).rstrip()


def _file_named(reading: Reading, topic: str) -> str:
    """Return the file that the model means: a topic, or any file that it was given notes from.

    The context and recall name a file by its path, such as `memory/2030-01-02.md` or
    `@/shared/MEMORY.md`, and a model passes that back as the topic.
    """
    own, briefing = reading.own, reading.briefing(reading.own)
    is_elsewhere = topic.startswith(("@/", "shared/"))
    if is_elsewhere and reading.kind(path := reading.resolve(topic)) != "file":
        reading.existing(path)
        return path
    if topic == reading.shown(briefing):
        return briefing
    if is_markdown(topic):
        with suppress(InvalidInputError, NotAllowedError):  # A topic's title may be any text.
            path = reading.resolve(topic)
            is_own = locate(path)[0] == own and reading.kind(path) != "archive"
            if (is_own or topic == SOUL) and reading.exists(path):
                return path
    for space in filter(None, dict.fromkeys([own, own.base, _public_home(reading)])):
        path = topic_path(reading, topic, space)
        if reading.access.right(path) and reading.exists(path):
            return path
    return existing_topic(reading, topic)


def _public_home(reading: Reading) -> Space | None:
    """Return the agent's home if it is not this audience's space, but its notes are public."""
    agent = reading.audience and reading.audience.agent
    home = home_of(agent) if agent and reading.settings.public_notes else None
    return None if home == reading.own else home


def _file_reply(reading: Reading, path: str, offset: int) -> str:
    """Return a file's notes. Those from outside stand apart, so that the rest stays trusted."""

    def as_notes(text: str, start: int, outside: str | None = None) -> str:
        piece, more = page(text, start)
        return element("notes", quoted(piece), source=reading.shown(path), outside=outside) + more

    trusted, untrusted = reading.disclose.file_in_two(path)
    if not untrusted:
        shown = as_notes(trusted.text, offset)
    elif len(trusted.text) + len(untrusted) <= MAX_REPLY_CHARS:
        shown = as_notes(trusted.text, offset) + as_notes(untrusted, 0, outside="true")
    else:  # One offset cannot page through two texts.
        shown = as_notes(trusted.text + untrusted, offset, outside="true")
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
    names = names[:_MAX_TOPICS]
    listed = element("files", quoted("\n".join(names)), kind="topics") if names else ""
    if more := len(paths) - len(names):
        listed += f"{more} more topics are not named. Recall finds them."
    return listed + skipped_lines(reading.closed_folders(reading.own))


@tool(
    "Forget a note or something that was said. The reply lists related lines: pass the ids of "
    "those that must go too. With only a topic, forget that whole topic."
)
def memory_forget(
    call: Caller,
    text: Annotated[str | None, "The whole note, log line or sentence."] = None,
    about: Annotated[str | None, "Words for a subject, to only list its lines."] = None,
    ids: Annotated[str, "Ids of listed lines, with commas between.", LIST] = "",
    topic: Annotated[str | None, "The topic that holds it."] = None,
    section: Annotated[
        str | None, "The heading above it, if the same text is under several."
    ] = None,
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


@tool("Search your notes, logs and earlier conversations, or read around an excerpt.")
def recall(
    call: Caller,
    query: Annotated[str, "A question, or the words to look for. Dates alone will do."] = "",
    limit: Annotated[int, "The most excerpts to give."] = limit_for(_RECALL_BYTES),
    since: Annotated[str | None, "The first day to search, as YYYY-MM-DD."] = None,
    until: Annotated[str | None, "The last day to search."] = None,
    kind: Annotated[str, "Only message, topic, log, digest, wiki, file or archive."] = "",
    around: Annotated[
        str, "An excerpt's ref, to read what comes before and after it instead."
    ] = "",
    outside: Annotated[bool, "Also show untrusted matches."] = False,
) -> str:
    if around:
        return _read_around(call, around, outside)
    if not (query.strip() or since or until):
        raise InvalidInputError("query is missing. Give one, or dates, or a ref as around.")
    limit = checked_count(limit, "limit", 1)
    kinds = kind.replace(",", " ").split() if kind else None
    filters = Filters.checked(kinds, since, until, None, None, None, False)
    conversation = call.scope.actor.conversation
    own = None if conversation is None else conversation_name(conversation)
    request = SearchRequest(query, limit, filters, max_bytes=_RECALL_BYTES, outside=outside)
    try:
        hits = search(call.scope, request._replace(conversation=own))
    except MindfileError:
        raise
    except Exception as error:
        failed_search(error)
        raise StorageError("The search failed. Read a topic or a log with memory_read.") from error
    reply = _shown(hits)
    if not hits:
        advice = "other words" if filters == Filters() else "other words, dates or kinds"
        reply = f"Nothing found in {hits.covered:,} files. Try {advice}."
    reply += _outside_line(call, hits.withheld) + skipped_lines(hits.skipped)
    if hits._not_embedded:
        reply += "\nOlder notes and messages were searched by their words alone."
    if hits._failures:
        reply += "\nA part of the search failed, so it may have missed something."
    return reply


def _shown(hits: Sequence[Hit]) -> str:
    return "".join(text for _, text in excerpts(hits, with_refs=True)).rstrip()


def _outside_line(call: Caller, count: int) -> str:
    """Return a line that counts the hits from outside, which would label the conversation."""
    if not count or call.scope.read(lambda reading: reading.disclose.withholds, audited=False):
        return withheld_line(count)
    return (
        f"\nUntrusted matches from outside, not shown: {count}. Pass outside=true only if you need "
        "them, since what you save afterwards will need approval."
    )


def _read_around(call: Caller, ref: str, outside: bool) -> str:
    found = call.scope.read(lambda reading: surroundings(reading, ref, outside=outside))
    reply = _shown(found.hits) or "Nothing is there."
    reply += _outside_line(call, found.withheld)
    for side, next_ref in (("earlier", found.earlier), ("later", found.later)):
        if next_ref:
            reply += f"\nFor what is {side}, pass around={one_line(next_ref)}"
    return reply


@tool("Add a line to today's log of what happened. The time is added for you.")
def log(call: Caller, text: Annotated[str, "What happened."]) -> str:
    return Logs(call.scope).add(text).summary


@tool(
    "Suggest one lasting fact about the person you are talking to, for all of their agents "
    "to know. It is saved only if they keep it."
)
def suggest_note(call: Caller, text: Annotated[str, "The fact, in one short sentence."]) -> str:
    from .._people.suggestions import suggest

    return suggest(call.scope, text).summary


@tool("Ask your owner to change a setting of your memory. Nothing changes unless they accept.")
def propose_setting(
    call: Caller,
    name: Annotated[str, f"One of {', '.join(PROPOSABLE)}."],
    value: Annotated[
        str, 'For tidy, digest and recall "true" or "false"; for the others a number, as text.'
    ],
    reason: Annotated[str, "Why, in a sentence for the owner."] = "",
) -> str:
    from .._people.suggestions import propose_setting

    word = value.strip().lower()
    typed = int(word) if re.fullmatch(r"[0-9]{1,9}", word) else _FLAGS.get(word, value)
    return propose_setting(call.scope, name.strip(), typed, reason).summary
