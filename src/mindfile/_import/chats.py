"""Other tools' transcripts, read as a stream of what the person and the agent said.

Each tool sends its model much as "the user" that no person said: tools' results, files, reminders
and a scheduler's prompts. All of that is left out. An agent's words after it has read the web are
marked as from outside, as they are in a turn.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

from .._format.choices import Role
from .._format.damage import DAMAGE
from . import gateway
from .source import Unusable

_PIECE_CHARS = 1024**2
_MAX_CONVERSATION_CHARS = 256 * 1024**2
_ITEM_START = re.compile(r"[^\s,]")
_READS_THE_WEB = re.compile(r"web|fetch|brows|http|url|mail|search_?(?:engine|news)", re.IGNORECASE)
_ADDED_BY_CLAUDE_CODE = re.compile(
    r"<(system-reminder|(?:local-command|bash)-\w+|command-(?:name|message|args|contents)|ide_\w+"
    r"|task-notification|(?:teammate|agent|cross-session)-message|user-prompt-submit-hook"
    r"|pasted_content|channel(?= source=))(?: [^\n>]*)?>.*?</\1(?: [^\n>]*)?>",
    re.DOTALL,
)
_COMMAND_WORDS = re.compile(r"<command-args>(\S+\s+\S.*?)</command-args>", re.DOTALL)
_CLAUDE_CODE_NOTICES = (
    "[Request interrupted by user",
    "This session is being continued from a previous conversation",
    "Caveat: The messages below were generated",
)
#: ChatGPT's marks for a citation, a widget or a named thing, whose name is kept.
_MARKS = re.compile(
    '\ue200(?:entity\ue202\\["[^"]*", ?"(?P<name>[^"]*)")?[^\ue201]{0,4000}+\ue201'
    "|\u3010[^\u3011\u2020]{0,100}+\u2020[^\u3011]{0,200}+\u3011|[\ue203\ue204\ue206]"
)


class Said(NamedTuple):
    #: The conversation's id in the tool, if the file's name is not that.
    conversation: str | None
    id: object
    role: Role
    text: str
    #: As the tool wrote it.
    time: object
    speaker: str | None = None
    outside: bool = False


#: Takes the file, and a function to call for each line or conversation that is damaged.
ChatReader = Callable[[IO[str], Callable[[], None]], Iterator[Said]]


def openclaw(file: IO[str], on_damage: Callable[[], None]) -> Iterator[Said]:
    is_answering, has_read_web, last_reply = False, False, ""
    for entry, message in _messages(file, on_damage):
        text, id_ = _text_of(message.get("content")), entry.get("id")
        at = entry.get("timestamp") or message.get("timestamp")
        has_read_web |= _uses_the_web(message)
        if message.get("role") == "user":
            is_person = _field(message.get("provenance"), "kind") in (None, "external_user")
            all_typed = list(gateway.typed_in(text)) if is_person else []
            is_answering, last_reply = bool(all_typed), ""
            for number, (words, sender, is_forwarded) in enumerate(all_typed):
                role: Role = "outside" if is_forwarded else "person"
                yield Said(
                    None, f"{id_}-{number}" if id_ and number else id_, role, words, at, sender
                )
        elif message.get("role") == "assistant" and is_answering:
            reply = gateway.reply_in(text)
            if reply not in ("", last_reply):  # the gateway records again what it has delivered
                yield Said(None, id_, "agent", reply, at, outside=has_read_web)
                last_reply = reply


def claude_code(file: IO[str], on_damage: Callable[[], None]) -> Iterator[Said]:
    has_spoken = has_read_web = False
    for entry, message in _messages(file, on_damage):
        if entry.get("isSidechain"):  # a sub-agent's, whose "user" is the agent
            continue
        id_, at = entry.get("uuid"), entry.get("timestamp")
        has_read_web |= _uses_the_web(message)
        if entry.get("type") == "assistant":
            text = _text_of(message.get("content")).strip()
            is_error = entry.get("isApiErrorMessage") or message.get("model") == "<synthetic>"
            if text and has_spoken and not is_error:
                yield Said(None, id_, "agent", text, at, outside=has_read_web)
        elif text := _typed_in_claude_code(entry, message):
            has_spoken = True
            yield Said(None, id_, "person", text, at)


def chatgpt(file: IO[str], on_damage: Callable[[], None]) -> Iterator[Said]:
    for conversation in _items_of_list(file):
        if _field(conversation, "chat_messages") is not None:
            raise Unusable("it is another product's export, not ChatGPT's")
        try:
            said = list(_live_branch(conversation))
        except DAMAGE:
            on_damage()
        else:
            yield from said


def _messages(
    file: IO[str], on_damage: Callable[[], None]
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    for line in filter(str.strip, file):
        entry = None
        with suppress(ValueError, RecursionError):
            entry = json.loads(line)
        if not isinstance(entry, dict):
            on_damage()
        elif isinstance(message := entry.get("message"), dict):
            yield entry, message
        elif _field(queued := entry.get("attachment"), "type") == "queued_command":
            # Claude Code's record of what was typed while the agent was at work.
            yield (
                {**entry, **entry["attachment"], "type": "user"},
                {"content": _field(queued, "prompt")},
            )


def _field(value: object, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def _parts_of(content: object, *types: str) -> list[dict[str, Any]]:
    parts = content if isinstance(content, list) else []
    return [part for part in parts if _field(part, "type") in types]


def _text_of(content: object) -> str:
    texts = [content, *(part.get("text") for part in _parts_of(content, "text"))]
    return "\n\n".join(text for text in texts if isinstance(text, str)).replace("\r\n", "\n")


def _uses_the_web(message: dict[str, Any]) -> bool:
    calls = _parts_of(message.get("content"), "toolCall", "tool_use", "server_tool_use")
    names = [message.get("toolName"), *(call.get("name") for call in calls)]
    return any(_READS_THE_WEB.search(name) for name in names if isinstance(name, str))


def _typed_in_claude_code(entry: dict[str, Any], message: dict[str, Any]) -> str:
    is_made_up = (
        entry.get("type") != "user"
        or any(map(entry.get, ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly")))
        or entry.get("promptSource") == "system"
        or (entry.get("origin") and _field(entry["origin"], "kind") != "human")
        or "toolUseResult" in entry
    )
    text = _COMMAND_WORDS.sub(r"\1", _text_of(message.get("content")))
    text = _ADDED_BY_CLAUDE_CODE.sub("", text).strip()
    return "" if is_made_up or text.startswith(_CLAUDE_CODE_NOTICES) else text


def _live_branch(conversation: Any) -> Iterator[Said]:
    """An edited question or a regenerated answer starts a branch. Only the last one was meant."""
    nodes, branch = conversation["mapping"], {}
    if conversation.get("is_do_not_remember"):
        return
    key = conversation.get("current_node")
    if key not in nodes:
        key = max(
            nodes, key=lambda k: _field(nodes[k].get("message"), "create_time") or 0, default=""
        )
    while key in nodes and key not in branch:
        branch[key], key = nodes[key].get("message"), nodes[key].get("parent")
    own_id = conversation.get("conversation_id") or conversation.get("id") or next(iter(nodes), "")
    at, has_read_web = conversation.get("create_time"), False
    for key, message in reversed(branch.items()):
        if not message:
            continue
        author, about = message["author"], message.get("metadata") or {}
        at, to = message.get("create_time") or at, message.get("recipient") or "all"
        has_read_web |= bool(_READS_THE_WEB.search(f"{author.get('name')} {to}"))
        has_read_web |= any(map(about.get, ("search_result_groups", "citations")))
        text = _shown_text(message.get("content") or {})
        if text and to == "all" and not about.get("is_visually_hidden_from_conversation"):
            if author["role"] == "user":
                yield Said(str(own_id), key, "person", text, at)
            elif author["role"] == "assistant":
                yield Said(str(own_id), key, "agent", text, at, outside=has_read_web)


def _shown_text(content: Any) -> str:
    if content.get("content_type", "text") not in ("text", "multimodal_text"):
        return ""  # thoughts, code, a page, custom instructions
    parts = (
        part.get("text") if _field(part, "content_type") == "audio_transcription" else part
        for part in content.get("parts") or ()
    )
    text = "\n\n".join(part for part in parts if isinstance(part, str))
    return _MARKS.sub(lambda mark: mark["name"] or "", text).strip()


def _items_of_list(file: IO[str]) -> Iterator[Any]:
    """The objects of a JSON list, one at a time: an export can be larger than the memory."""
    decoder = json.JSONDecoder()
    text = file.read(_PIECE_CHARS).lstrip()
    if not text.startswith("["):
        raise Unusable("it is not a JSON list of conversations")
    at = 1
    while True:
        at = start.start() if (start := _ITEM_START.search(text, at)) else len(text)
        if text.startswith("]", at):
            return
        try:
            item, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError):
            # Most likely the item goes on. Doubling what is at hand keeps the retries linear.
            more = file.read(max(_PIECE_CHARS, len(text) - at))
            if not more or len(text) - at > _MAX_CONVERSATION_CHARS:
                raise Unusable("it is cut short or damaged. Export again") from None
            text, at = text[at:] + more, 0
        else:
            yield item
