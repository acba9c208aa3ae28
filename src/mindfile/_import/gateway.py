"""Reading OpenClaw's sessions, in which a gateway relays the messages of many chats and people.

The gateway wraps each message in headers before it sends it to the model as "the user". Most of the
work here is to take those off, and to learn from them who the sender was.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

from .._format.checks import read_json
from .chats import ATTACHMENTS, UNKNOWN, Chat, Sender, entries_in, field, text_of

_QUEUED = re.compile(r"^---\nQueued #\d+(?: \(from ([^\n]*)\))?\n", re.MULTILINE)
#: Text that the gateway, a hook or a plug-in wrapped. Without its end, it runs to the message's.
_WRAPPED = re.compile(
    r"<<<(?:BEGIN_)?(?P<fence>[A-Z_]+)[^\n]*?>>>.*?(?:<<<END_(?P=fence)[^\n]*?>>>|\Z)"
    r"|<(?P<tag>file(?= name=)|\w+[-_]memor\w+(?:_plugin)?|system-reminder)"
    r"(?: [^\n>]*)?>.*?</(?P=tag)>"
    r"|\[(?P<quote>Replying|Quoting)\b[^\n]*\]\n.*?\[/(?P=quote)\]"
    r"|^\[Untrusted daily memory[^\n]*\n.*?^END_QUOTED_NOTES$"
    r"|^\[Chat messages since your last reply.*?^\[Current message - respond to this\]"
    r"|^(?:Untrusted context \(metadata[^\n]*|Context: \u27e6openclaw:ctx\u27e7)$.*",
    re.DOTALL | re.MULTILINE,
)
#: A labelled block of JSON, or of prose up to a blank line, about the chat or the sender.
_METADATA = re.compile(
    r"^(?P<label>[^\n]{1,80}?)(?:\(untrusted[^\n)]*\):| \u27e6openclaw:ctx\u27e7)[ \t]*\n"
    r"(?:```json\n(?P<json>.*?)\n```|(?:[^\n]+(?:\n|\Z))*)",
    re.DOTALL | re.MULTILINE,
)
#: Such as `[Telegram Ann id:1 2030-01-02 10:00 UTC]` or `[Mon 2030-01-02 10:00 UTC]`.
_ENVELOPE = re.compile(
    r"^\[(?P<chat>[A-Za-z][^\n\]]{0,200} )?\d{4}-\d\d-\d\d[ T]\d\d:\d\d[^\n\]]{0,40}\] ",
    re.MULTILINE,
)
#: What follows the chat's name in an envelope: the time since the last message, and the weekday.
_WHEN = re.compile(r"(?:\+\d+[smhd] )?(?:\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) )?\Z")
_GROUP = re.compile(r"id:-|@g\.us|(?:^| )#|\b(?:[Gg]roup|channel|room)\b")
#: A sender or a chat, such as `Piet`, `Piet (77)` or `Ann (@ann) id:1`.
_LABEL = re.compile(r"(?P<name>.*?)(?: \((?P<handle>[^()]+)\))?(?: (?:user )?id:(?P<id>\S+).*)?")
_BARE_ID = re.compile(r"\+?\d+|ou_[0-9a-f]{32}|\S+@\S+")
_FROM = re.compile(r"^\[from: ([^\n]+)\]$", re.MULTILINE)
#: The gateway may write the sender before the words, as in `Piet (77): I am vegan now`.
_PREFIX = re.compile(r"((?:[^\n:]|:(?=\S)){1,150}): ")
_SURE_PREFIX = re.compile(r"ou_[0-9a-f]{32}|.+(?: \((?:\+?\d+|[UW][A-Z0-9]{6,})\)| id:\d+)")
#: The gateway's own consoles, to which only its owner has access.
_CONSOLE = re.compile(r"openclaw-(?:control-ui|tui|macos|ios|android)|gateway-client|webchat.*|cli")
#: The "models" under which the gateway records what it has delivered or inserted by itself.
_NOT_A_MODEL = ("delivery-mirror", "gateway-injected")
_EVENT = re.compile(r"System(?: \(untrusted\))?: ?\[.*?(?:\n\n|\Z)", re.DOTALL)
_NOTICES = re.compile(
    r"^(?:\[(?:media attached|message_id:|from:|Bootstrap truncation|Queued messages while)"
    r"|To send an image back, prefer|Note: The previous agent run was aborted|<media:\w+>)[^\n]*\n?"
    r"|^\[Startup context loaded by runtime\]\n(?:[^\n]+\n)*",
    re.MULTILINE,
)
_FORWARDED = re.compile(r"^\[Forwarded from [^\n]*\]\n?", re.MULTILINE)
#: How the prompts begin that a scheduler, another agent or the gateway itself sends.
_NOT_A_PERSON = re.compile(
    r"\[(?:cron:|System Message|Subagent|Inter-session|Internal task|Queued announce|OpenClaw )"
    r"|Read HEARTBEAT\.md|HEARTBEAT(?:_OK)?\Z|A new session was started|Pre-compaction memory"
    r"|A scheduled (?:reminder|cron)|An async command you ran|OpenClaw runtime context"
    r"|A (?:background|subagent|cron) (?:task|job) \"|GatewayRestart:|You are running a boot check"
    r"|Continue where you left off\. The previous|Agent-to-agent announce|Write a dream diary"
    r"|Based on this conversation, generate a short|/(?:new|reset|status|stop|compact)\Z"
)
#: What gives such a prompt away when the owner has worded it.
_SCHEDULED = re.compile(
    r"\b(?i:reply|respond)[^\n.?]{0,20} HEARTBEAT_OK\b|^Current time: .*\Z", re.M
)
_FOR_THE_GATEWAY = re.compile(
    r"\[\[ ?(?:reply_to|audio_as_voice|tts)[^\]\n]*\]\]|</?final>"
    r"|^(?:NO_REPLY|HEARTBEAT_OK|ANNOUNCE_SKIP|REPLY_SKIP|MEDIA:[^\n]*)$",
    re.MULTILINE,
)


class _Typed(NamedTuple):
    """One message, without all that the gateway added. The text is empty if nobody typed any."""

    text: str
    sender: Sender | None = None
    #: The id of the group in which it was said. It is empty for a group that is not named.
    group: str | None = None
    is_forwarded: bool = False


def read(file: IO[str], left_out: Counter[str]) -> Iterator[Chat]:
    chat = Chat(left_out)
    for entry in entries_in(file, left_out):
        message = entry.get("message")
        role, content = field(message, "role"), field(message, "content")
        text, id_ = text_of(content), entry.get("id")
        at = entry.get("timestamp") or field(message, "timestamp")
        if role == "user":
            is_person = field(field(message, "provenance"), "kind") in (None, "external_user")
            _hear(chat, id_, text if is_person else "", at)
        elif role == "toolResult":
            chat.see_tool(field(message, "toolName"))
            chat.has_read_web |= "<<<EXTERNAL_UNTRUSTED_CONTENT" in text
        elif field(message, "model") in _NOT_A_MODEL:
            left_out["copies and notices that the gateway delivered"] += 1
        elif role == "assistant":
            chat.answer(id_, _FOR_THE_GATEWAY.sub("", text).strip(), at)
        elif message or not entry:
            # It may have been a prompt, and the answer to it must not go to the previous sender.
            left_out[UNKNOWN] += bool(message)
            chat.is_unattended = True
        chat.see_parts(content)
    yield chat


def _hear(chat: Chat, id_: object, prompt: str, at: object) -> None:
    """Add the messages of one prompt. It has several if they had to wait for the agent."""
    chat.left_out[ATTACHMENTS] += len(_WRAPPED.findall(prompt))
    first, *queue = _QUEUED.split(prompt) if "[Queued messages while" in prompt else [prompt]
    all_typed = [_typed(first)]
    for label, piece in zip(queue[::2], queue[1::2], strict=True):
        typed = _typed(piece)
        # Whoever is named above the queue may have typed all of it, headers included.
        sender = all_typed[0].sender or typed.sender or _sender_named(label)
        all_typed.append(typed._replace(sender=sender))
    spoken = [typed for typed in all_typed if typed.text]
    for number, (text, sender, group, is_forwarded) in enumerate(spoken):
        if group is not None:
            chat.group = chat.group or group
        own_id = f"{id_}-{number}" if id_ and number else id_
        chat.sender = sender
        chat.hear(own_id, text, at, "outside" if is_forwarded else "person")
    if not spoken:
        chat.pass_over_run()


def _typed(piece: str) -> _Typed:
    """Take the gateway's wrappings, notices and headers off one message, and read its sender."""
    if _NOT_A_PERSON.match(piece.lstrip()) or "SECURITY NOTICE: The following content" in piece:
        return _Typed("")
    unwrapped = _WRAPPED.sub("", piece)
    text = _NOTICES.sub("", unwrapped).strip()
    if event := _EVENT.match(text):
        # A command's output may hold blank lines, so a header is the surer sign of its end.
        header = _METADATA.search(text) or _ENVELOPE.search(text)
        text = text[header.start() if header else event.end() :]
    headers = list(_METADATA.finditer(text))
    # The sender may have typed any header that stands behind an envelope which names the chat.
    end = next((one.start() for one in _ENVELOPE.finditer(text) if _chat_in(one)), len(text))
    about = _about([one for one in headers if one.start() < end])
    text = _METADATA.sub("", text).strip()
    envelope = _ENVELOPE.match(text)
    text, sender, group = _attributed(
        text[envelope.end() :] if envelope else text, about, _chat_in(envelope), unwrapped
    )
    text, forwards = _FORWARDED.subn("", text)
    if _NOT_A_PERSON.match(text) or (not sender and _SCHEDULED.search(text)):
        text = ""
    is_forwarded = bool(forwards) or any(one["label"].startswith("Forwarded") for one in headers)
    return _Typed(text.strip(), sender, group, is_forwarded)


def _attributed(
    text: str, about: dict[str, Any], chat: str, whole: str
) -> tuple[str, Sender | None, str | None]:
    """Return the text without a sender's name before it, the sender, and the group if it is one.

    `about` is what the JSON headers say, `chat` is the chat's label in the envelope, and `whole` is
    the prompt with the gateway's `[from: ...]` and `[message_id: ...]` lines still in it.
    """
    signed = _sender_named(next(reversed(_FROM.findall(whole)), None))
    prefix = _PREFIX.match(text)
    before = _sender_named(prefix[1] if prefix else None)
    is_sure = bool(prefix and _SURE_PREFIX.fullmatch(prefix[1]))
    peer, sender = _sender_named(chat), _sender_in(about)
    is_group = (
        any(map(about.get, ("is_group_chat", "group_subject", "group_channel")))
        or _GROUP.search(chat)
        or (signed and signed != peer)
        or (is_sure and peer and before and before.id != peer.id)
    )
    # Feishu, whose message ids start with `om_`, writes the sender before every message.
    has_prefix = (is_group and peer) or "[message_id: om_" in whole
    has_prefix = has_prefix or (is_sure and (peer or "[message_id:" in whole))
    # The sender may have typed a `[from: ...]` line, so a prefix with an id counts for more.
    names = (before, signed) if is_sure else (signed, before)
    sender = sender or (names[0] or names[1] if has_prefix else signed)
    sender = sender or (None if is_group else peer)
    is_name = before and sender and before.name in (*sender, "(self)", "(sender)")
    if prefix and (is_name or (has_prefix and is_sure)):
        text = text[prefix.end() :]
    if not is_group:
        return text, sender, None
    named = _sender_named(about.get("conversation_label") or about.get("chat_id")) or peer
    return text, sender, (named.id or named.name if named else None) or ""


def _chat_in(envelope: re.Match[str] | None) -> str:
    """Return `Ann id:1` for `[Telegram Ann id:1 +2m ...]`, and nothing for one of a console."""
    service, _, chat = _WHEN.sub("", (envelope and envelope["chat"]) or "").partition(" ")
    return "" if _CONSOLE.fullmatch(service.lower()) else chat.strip()


def _about(headers: Sequence[re.Match[str]]) -> dict[str, Any]:
    """Return all that the headers say of the chat and the sender. The first of each kind counts."""
    about: dict[str, Any] = {}
    for header in reversed(headers):
        if header["json"] and re.search(r"(?:^|\] )(?:Conversation info|Sender)", header["label"]):
            about |= read_json(header["json"], lambda it: {**it}) or {}
    return about


def _sender_in(about: dict[str, Any]) -> Sender | None:
    """Return the sender whom the headers name, or None if it is the owner at a console."""
    if isinstance(about.get("sender"), dict):
        about = about["sender"]
    ids = (about.get(key) for key in ("sender_id", "id", "e164", "username"))
    id_ = next((str(one) for one in ids if one), None)
    named = _sender_named(about.get("name") or about.get("sender") or about.get("label") or id_)
    sender = named and named._replace(id=id_ or named.id)
    return None if sender and _CONSOLE.fullmatch(sender.id or sender.name) else sender


def _sender_named(label: object) -> Sender | None:
    """Read a label such as `Piet (77)` or `Ann (@ann) id:1` as a name and an id."""
    found = _LABEL.fullmatch(" ".join(str(label or "").split())[:200])
    if not found or not found["name"]:
        return None
    bare_id = found["name"] if _BARE_ID.fullmatch(found["name"]) else None
    return Sender(found["name"], found["id"] or found["handle"] or bare_id)
