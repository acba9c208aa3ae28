"""Finding a source's transcripts, and storing each of their messages once.

An export can be too large for one commit, so an import goes through the transcripts twice. The
first pass writes nothing, and learns which spaces will get messages. The import's change is then
recorded in those spaces. The second pass adds the messages in batches, each message marked with
that change's id. So an undo finds all of them, even if the import was interrupted.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO, NamedTuple

import attrs

from .._core.draft import Draft
from .._core.scope import Scope
from .._errors import Refused
from .._format.checks import MAX_MESSAGE_BYTES, read_json
from .._format.identity import Audience
from .._format.layout import CONVERSATIONS, Space, conversation_name, digest, own_space
from .._format.transcripts import Imported, Message, messages_in, transcript_path
from .._memory.conversations import Conversation
from .._text.blocks import squeezed
from .._text.claude_prompts import read_claude_prompt
from .._text.encoding import readable
from .._text.secrets import find_secrets, mask_secrets
from . import chatgpt, claude_code, gateway
from .chats import STRANGER, Chat, Remembered, Sender, Senders, field, plain_id
from .formats import DATABASE, Layout, why_unread
from .owners import MAIN
from .report import ImportedFile, Status
from .source import Source, Unusable, moment_of

#: Each reader takes a file, and a counter for what it leaves out.
READERS: dict[str, Callable[[IO[str], Counter[str]], Iterator[Chat]]] = {
    "openclaw": gateway.read,
    "claude-code": claude_code.read,
    "chatgpt": chatgpt.read,
}
_MESSAGES_A_COMMIT = 500
_LONGEST_TITLE = 200
#: OpenClaw lists each session under a key such as `agent:main:telegram:direct:77`, which tells
#: whether it is a group, a chat with one sender, or a run in which no person takes part.
_SESSION_KEY = re.compile(
    r"(?:^|:)(?:(?:group|channel|room):(?P<group>[^:]+)|(?:direct|dm):(?P<peer>[^:]+)"
    r"|(?P<unattended>cron|subagent|hook|heartbeat|dreaming[\w-]*)(?::|$))"
)


class Transcript(NamedTuple):
    source: Source
    name: str
    #: Its path from the folder that the caller named.
    shown: str
    agent: str | None
    id: str | None
    #: What OpenClaw's list of sessions says of it. See `_SESSION_KEY`.
    group: str | None = None
    peer: str | None = None
    unattended: str | None = None
    #: For Claude Code, the project here that it goes to.
    project: str | None = None


def transcripts_in(source: Source, layout: Layout, above: str = "") -> Iterator[Transcript]:
    listed = dict(_listed_sessions(source)) if layout.format == "openclaw" else {}
    for name in source.names:
        if (groups := layout.transcript(name)) is not None:
            agent, id_ = groups.get("agent"), groups.get("id")
            if layout.format == "openclaw" and agent:
                # Sessions that were copied into a workspace belong to that workspace's agent.
                agent = None if agent in (MAIN, "workspace") else agent.removeprefix("workspace-")
            key = listed.get(str(id_).partition("-topic-")[0], {})
            yield Transcript(source, name, above + name, agent, id_, **key)


def transcripts_beside(
    source: Source, layout: Layout, agent: str | None, workspace: Path | None
) -> tuple[list[Transcript], list[ImportedFile]]:
    """Look next to a folder of notes, which is where its tool keeps the transcripts.

    Returns the transcripts there, and the databases, which may hold others and cannot be read.
    """
    folder = source.path.name
    if layout.format == "openclaw" and re.fullmatch(r"workspace(?:-.+)?", folder):
        above = f"agents/{folder.partition('-')[2] or MAIN}/"
    elif layout.format == "claude-code" and folder == "memory":
        above = ""
    else:
        return [], []
    if not (path := source.path.parent / above).is_dir():
        return [], []
    beside, shown = Source(path, workspace), f"../{above}"
    found = transcripts_in(beside, Layout(layout.format, above or "project/"), shown)
    databases = filter(DATABASE.fullmatch, beside.names)
    unread = [ImportedFile(shown + name, "skipped", (), why_unread(name)) for name in databases]
    return [one._replace(agent=agent) for one in found], unread


def _listed_sessions(source: Source) -> Iterator[tuple[str, dict[str, str | None]]]:
    for name in source.names:
        if name.rpartition("/")[2] == "sessions.json":
            with suppress(Unusable):
                sessions = read_json(source.read(name).text.encode(), lambda it: {**it}) or {}
                for key, session in sessions.items():
                    if found := _SESSION_KEY.search(key):
                        yield str(field(session, "sessionId")), found.groupdict()


@attrs.define
class _Tally:
    """What has become of one file so far."""

    read: int = 0
    added: int = 0
    #: Whether earlier imports have seen each of its messages.
    is_known: bool = True
    #: The transcripts here that its messages belong in, each with its space.
    paths: dict[str, Space] = attrs.Factory(dict)
    secrets: dict[str, None] = attrs.Factory(dict)
    remarks: dict[str, None] = attrs.Factory(dict)
    left_out: Counter[str] = attrs.Factory(Counter)


class _Found(NamedTuple):
    """A message of the source, and the hashes by which it is known again."""

    keys: tuple[str, ...]
    message: Message


class TranscriptImport:
    """Makes both passes. `bring` writes nothing until `begin_writing` has been called."""

    def __init__(
        self,
        scope: Scope,
        format_: str,
        now: datetime,
        senders: Senders,
        *,
        dry_run: bool,
        again: bool,
    ) -> None:
        self._scope, self._format, self._now = scope, format_, now
        self._senders, self._again = senders, again
        self._known: dict[Space, set[str]] = {}
        self._dry_run, self._is_writing = dry_run, False
        self._import_id: str | None = None
        #: The spaces that get new messages, and the files that hold any which are not known yet.
        self.spaces: set[Space] = set()
        self.unfinished: set[str] = set()
        self.remembered: list[Remembered] = []

    def begin_writing(self, import_id: str | None) -> None:
        self._is_writing, self._import_id, self._known = True, import_id, {}

    def bring(self, transcript: Transcript, agent: str) -> ImportedFile:
        if transcript.unattended:
            return ImportedFile(transcript.shown, "skipped", (), "no person took part in it")
        tally = _Tally()
        for chat in self._chats(transcript, tally):
            self.remembered += chat.remembered
            id_ = plain_id(chat.id or transcript.id or transcript.name)
            # The hook of Claude Code records a session under its bare id, and the two must be one.
            id_ = id_ if self._format == "claude-code" else f"{self._format}-{id_}"
            tally.read += len(chat.said)
            for audience, found in self._by_audience(chat, transcript, agent).items():
                self._store(audience, id_, chat.title, found, tally)
        if not tally.is_known:
            self.unfinished.add(transcript.shown)
        counts = (f"{kind} left out: {count:,}" for kind, count in (+tally.left_out).items())
        status: Status = "added" if tally.added else "unchanged" if tally.read else "skipped"
        folders = dict.fromkeys(space.path(CONVERSATIONS) for space in tally.paths.values())
        return ImportedFile(
            transcript.shown,
            status,
            tuple(folders if len(tally.paths) > len(folders) else tally.paths),
            "; ".join([*tally.remarks, *counts]) or ("" if tally.read else "it holds no message"),
            tuple(tally.secrets),
            messages=tally.added,
        )

    def _chats(self, transcript: Transcript, tally: _Tally) -> Iterator[Chat]:
        """Yield the file's conversations, as far as it can be read."""
        try:
            with transcript.source.stream(transcript.name) as file:
                yield from READERS[self._format](file, tally.left_out)
        except Unusable as error:
            tally.remarks[str(error)] = None

    def _by_audience(
        self, chat: Chat, transcript: Transcript, agent: str
    ) -> dict[Audience, list[_Found]]:
        """A group chat goes to a channel. In any other, each sender gets their own exchanges."""
        channel = None
        if transcript.group or chat.group is not None:
            channel = STRANGER + plain_id(transcript.group or chat.group or transcript.id)
        by_audience: dict[Audience, list[_Found]] = {}
        for said, (keys, message) in zip(chat.said, self._found(chat, transcript), strict=True):
            sender = said.sender
            if transcript.peer and not (sender and sender.id):
                sender = Sender(sender.name if sender else transcript.peer, transcript.peer)
            person, speaker = (
                (None, None) if channel and not sender else self._senders.place(sender)
            )
            audience = Audience(agent, person, channel, transcript.project)
            if said.role == "agent":
                message = attrs.evolve(message, speaker=agent)
            else:
                own_id = audience.speaker if channel and audience.speaker != speaker else None
                message = attrs.evolve(message, speaker=speaker, person=own_id)
            audience = audience._replace(person=None) if channel else audience
            by_audience.setdefault(audience, []).append(_Found(keys, message))
        return by_audience

    def _found(self, chat: Chat, transcript: Transcript) -> Iterator[_Found]:
        at = min(transcript.source.saved_at(transcript.name) or self._now, self._now)
        history = ""
        for number, (own_id, role, text, time, _, outside) in enumerate(chat.said):
            # A message without a time gets that of the one before it, or else that of the file.
            at = moment_of(time, self._now) or at
            id_ = plain_id(own_id) if own_id else f"m{number}-{digest(mask_secrets(text))}"
            key = digest(f"{self._format}\n{id_}\n{time}\n{role}")
            # A chat that continues a shared one repeats its messages under new ids. They are known
            # by a hash of their words and times, and of all that was said before them.
            history = digest(f"{history}\n{role}\n{time}\n{text}")
            message = Message(text, None, role, at, id_, outside)
            yield _Found((key, history) if time else (key,), message)

    def _store(
        self, audience: Audience, id_: str, title: object, found: Sequence[_Found], tally: _Tally
    ) -> None:
        space = own_space(audience)
        path, known = transcript_path(space, conversation_name(id_)), self._known_in(space)
        if all(one.keys[0] in known for one in found):
            tally.paths[path] = space
            return
        data = self._scope.read(lambda reading: reading.view.read(path)) or b""
        title = None if data or not isinstance(title, str) else squeezed(title)
        new: list[_Found] = []
        copies: list[_Found] = []
        for one, is_here in zip(found, self._are_in(data, found), strict=True):
            if one.keys[0] in known:
                continue
            if is_here or one.keys[-1] in known:
                copies.append(one)
            elif not (self._is_writing or self._dry_run):
                new.append(one)  # the search for keys is slow, so it is left to the second pass
            else:
                heading = _cleaned(title, tally)[:_LONGEST_TITLE] if title and not new else None
                message = attrs.evolve(
                    one.message,
                    text=_cleaned(one.message.text, tally),
                    title=heading,
                    imported=self._import_id,
                )
                new.append(_Found(one.keys, message))
            known.update(one.keys)
        tally.left_out["messages that are here already"] += len(copies)
        tally.is_known = False
        if new or data:
            tally.paths[path] = space
        if not self._is_writing:
            tally.added += len(new)
            self.spaces.update([space] if new else [])
        elif space in self.spaces or not new:  # otherwise the file grew between the passes
            for start in range(0, len(new) or 1, _MESSAGES_A_COMMIT):
                batch = new[start : start + _MESSAGES_A_COMMIT]
                self._append(audience, id_, batch, [] if start else copies, tally)

    def _are_in(self, transcript: bytes, found: Sequence[_Found]) -> Iterator[bool]:
        """Yield for each message whether the stored conversation has it already."""
        stored = [message for _, _, message in messages_in(transcript)]
        ids = {message.id for message in stored}
        # What the hook recorded has the same words as the session's file, but other ids.
        is_shared = self._format == "claude-code"
        recorded = Counter(_words(one) for one in stored if is_shared and not one.imported)
        for _, message in found:
            words = _words(message) if recorded else None
            if words and recorded[words] > 0:
                recorded[words] -= 1
                yield True
            else:
                yield message.id in ids

    def _append(
        self,
        audience: Audience,
        id_: str,
        new: Sequence[_Found],
        copies: Sequence[_Found],
        tally: _Tally,
    ) -> None:
        """Commit new messages. The hashes of the copies are stored too, but not their words."""
        scope = Scope(self._scope.store, audience)
        conversation, passed = Conversation(scope, id_), []
        for _, message in new:
            try:
                passed.append(conversation._checked(message))
            except Refused:
                tally.left_out["messages that a hook refused"] += 1
        lines = [" ".join([*keys, self._import_id or ""]) for keys, _ in (*new, *copies)]

        def build(draft: Draft) -> None:
            conversation._append(draft, passed)
            draft.keep(draft.own, Imported.appended(draft.own, lines))

        scope.change("message", build)
        tally.added += len(passed)

    def _known_in(self, space: Space) -> set[str]:
        if space not in self._known:
            stored = self._scope.read(lambda r: Imported.load(r.view, space, r.store.cache))
            self._known[space] = set() if self._again else stored.hashes()
        return self._known[space]


def _words(message: Message) -> tuple[bool, str]:
    is_answer = message.role == "agent"
    text = message.text if is_answer else read_claude_prompt(message.text).typed
    return is_answer, squeezed(mask_secrets(text))


def _cleaned(text: str, tally: _Tally) -> str:
    """Return the text as it can be stored: valid Unicode, with keys masked, and not too long."""
    text = readable(text)
    if found := find_secrets(text):
        tally.secrets.update(dict.fromkeys(secret.kind for secret in found))
        text = mask_secrets(text)
    if len(data := text.encode()) > MAX_MESSAGE_BYTES // 4:
        text = data[: MAX_MESSAGE_BYTES // 4].decode(errors="ignore") + " [cut short]"
        tally.remarks["a message of over 256 KiB was cut short"] = None
    return text
