"""Reading ChatGPT's export: its chats, and the memories and custom instructions inside them.

The export is one JSON list of conversations. Each is a tree of messages, of which one branch is
live. A memory is a message that the model sent to its tool "bio".
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import IO, Any

from .._format.checks import DAMAGE
from .._text.insert import NewNote, insert_notes
from .chats import ATTACHMENTS, BRANCHES, DAMAGED, THINKING, UNKNOWN, Chat, Remembered, field
from .dialects import list_item
from .source import SourcePart, Unusable, moment_of

_PIECE_CHARS = 1024**2
_MAX_CONVERSATION_CHARS = 256 * 1024**2
_ITEM_START = re.compile(r"[^\s,]")
#: ChatGPT's marks for a citation, a widget or a named thing, whose name is kept.
_MARKS = re.compile(
    '\ue200(?:entity\ue202\\["[^"]*", ?"(?P<name>[^"]*)")?[^\ue201]{0,4000}+\ue201'
    "|\u3010[^\u3011\u2020]{0,100}+\u2020[^\u3011]{0,200}+\u3011|[\ue203\ue204\ue206]"
)
#: Newer exports have no messages of tools. Then only these show that an answer drew on the web.
_SEARCHES = ("search_result_groups", "search_queries", "search_model_queries", "citations")
_REFERENCES = ("content_references", "safe_urls")
_FROM_THE_WEB = re.compile(r'https?://|"type": "\w*web')
#: The headings of the two custom instructions, and the two keys under which each may be stored.
_INSTRUCTIONS = {
    "About the person": ("about_user_message", "user_profile"),
    "How to answer": ("about_model_message", "user_instructions"),
}
_FENCED = re.compile(r"```(.*)```", re.DOTALL)
_FORGET = re.compile(r"(?:please )?forget\b", re.IGNORECASE)


def read(file: IO[str], left_out: Counter[str]) -> Iterator[Chat]:
    for conversation in _items_of_list(file):
        if field(conversation, "chat_messages") is not None:
            left_out["chats of Claude.ai (its export cannot be read)"] += 1
        elif field(conversation, "is_do_not_remember"):
            left_out["chats marked not to be remembered"] += 1
        else:
            try:
                chat = _live_branch(conversation, left_out)
            except DAMAGE:
                left_out[DAMAGED] += 1
            else:
                yield chat


def notes(all_remembered: Sequence[Remembered], now: datetime) -> Iterator[SourcePart]:
    """Turn the newest custom instructions into notes of the briefing, and memories into a topic."""
    instructions: dict[str, SourcePart] = {}
    memories: list[tuple[datetime, str]] = []
    forgotten = 0
    dated = [(min(moment_of(one.time, now) or now, now), one) for one in all_remembered]
    for at, (heading, text, _) in sorted(dated, key=lambda pair: pair[0]):
        if heading:
            items = (NewNote(list_item(line), (heading,)) for line in text.split("\n"))
            text = insert_notes("", (item for item in items if item.source))
            instructions[heading] = SourcePart("its custom instructions", "briefing", text, at=at)
        elif request := _FORGET.match(text):
            kept = [one for one in memories if not _is_about(text[request.end() :], one[1])]
            memories, forgotten = kept, forgotten + len(memories) - len(kept)
        else:
            memories.append((at, text))
    yield from instructions.values()
    if memories or forgotten:
        text = insert_notes("", (NewNote(list_item(t), (str(at.date()),)) for at, t in memories))
        newest = memories[-1][0] if memories else None
        part = SourcePart("its saved memories", "notes", text, "chatgpt.md", at=newest)
        yield (
            part.remarking(f"without {forgotten} that it was told to forget") if forgotten else part
        )


def _is_about(request: str, memory: str) -> bool:
    """Return whether a request to forget may mean this memory: they share half of their words."""
    one, other = (set(re.findall(r"\w{3,}", text.lower())) for text in (request, memory))
    one, other = (words - {"user", "the", "that"} for words in (one, other))
    return 2 * len(one & other) >= min(len(one), len(other)) > 0


def _live_branch(conversation: Any, left_out: Counter[str]) -> Chat:
    """Read a conversation, without the branches that an edit or a new answer has replaced."""
    nodes, branch = conversation["mapping"], {}
    key = conversation.get("current_node")
    if key not in nodes:
        key = max(
            nodes, key=lambda k: field(nodes[k].get("message"), "create_time") or 0, default=""
        )
    while key in nodes and key not in branch:
        branch[key], key = nodes[key].get("message"), nodes[key].get("parent")
    left_out[BRANCHES] += len(nodes) - len(branch)
    own_id = conversation.get("conversation_id") or conversation.get("id") or next(iter(nodes), "")
    chat, at = Chat(left_out, str(own_id)), conversation.get("create_time")
    chat.title = conversation.get("title")
    chat.is_unattended = False  # a person began every chat, if only with a picture
    for key, message in reversed(branch.items()):
        if message:
            at = message.get("create_time") or at
            _add(chat, key, message, at)
    return chat


def _add(chat: Chat, id_: str, message: Any, at: object) -> None:
    """Tell the chat what one message is: words, a memory, a call of a tool or its result."""
    role, to = message["author"]["role"], message.get("recipient") or "all"
    content, about = message.get("content") or {}, message.get("metadata") or {}
    text = _shown_text(content)
    if role == "assistant":
        shown = json.dumps([about.get(key) for key in _REFERENCES])
        chat.has_read_web |= any(map(about.get, _SEARCHES)) or bool(_FROM_THE_WEB.search(shown))
        chat.has_read_web |= "\ue200cite" in json.dumps(content, ensure_ascii=False)
    chat.remembered += _instructions(content, about.get("user_context_message_data"), at)
    chat.left_out[ATTACHMENTS] += len(about.get("attachments") or ())
    chat.left_out[THINKING] += content.get("content_type") == "thoughts"
    if to == "bio" and chat.has_read_web:  # a page may have told the model what to remember
        chat.left_out["memories saved after reading the web"] += 1
    elif to == "bio":
        chat.remembered.append(Remembered(None, text or str(content.get("text") or ""), at))
    elif to != "all":
        chat.call_tool(to)
    elif role == "tool":
        chat.see_tool(message["author"].get("name"))
    elif text and not about.get("is_visually_hidden_from_conversation"):
        if role == "user":
            chat.hear(id_, text, at)
        elif role == "assistant":
            chat.answer(id_, text, at)
        else:
            chat.left_out[UNKNOWN] += 1


def _instructions(content: Any, plain: object, at: object) -> Iterator[Remembered]:
    """Yield the custom instructions that a message carries.

    `plain`, from its metadata, has the person's own words. The content has them after a preamble.
    """
    for heading, (plain_key, key) in _INSTRUCTIONS.items():
        text = field(plain, plain_key) or content.get(key)
        if isinstance(text, str) and text.strip():
            fenced = None if field(plain, plain_key) else _FENCED.search(text)
            yield Remembered(heading, fenced[1] if fenced else text, at)


def _shown_text(content: Any) -> str:
    """Return the text that the person saw or said, without ChatGPT's marks for citations."""
    if content.get("content_type", "text") not in ("text", "multimodal_text"):
        return ""  # it is thinking, code, a page or custom instructions
    parts = (
        part.get("text") if field(part, "content_type") == "audio_transcription" else part
        for part in content.get("parts") or ()
    )
    text = "\n\n".join(part for part in parts if isinstance(part, str))
    return _MARKS.sub(lambda mark: mark["name"] or "", text).strip()


def _items_of_list(file: IO[str]) -> Iterator[Any]:
    """Yield the objects of a JSON list one at a time, since an export may not fit in memory."""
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
