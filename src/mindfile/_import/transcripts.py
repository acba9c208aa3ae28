"""Finding a source's transcripts, and storing each of their messages once.

An export can be too large for one commit, so an import goes through the transcripts twice. The
first pass writes nothing, and learns which spaces will get messages. The import's change is then
recorded in those spaces. The second pass adds the messages in batches, each message marked with
that change's id. So an undo finds all of them, even if the import was interrupted.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

import attrs

from .._core.draft import Draft
from .._core.scope import Scope
from .._errors import Refused
from .._format.checks import MAX_MESSAGE_BYTES, read_json
from .._format.identity import Audience
from .._format.layout import Space, conversation_name, digest, own_space
from .._format.transcripts import Imported, Message, messages_in, transcript_path
from .._memory.conversations import Conversation
from .._text.blocks import squeezed
from .._text.claude_prompts import read_claude_prompt
from .._text.encoding import readable
from .._text.secrets import find_secrets, mask_secrets
from . import chatgpt, claude_code, gateway
from .chats import STRANGER, Chat, Remembered, Senders, field, plain_id
from .formats import Layout
from .report import ImportedFile, Status
from .source import SourceTree, Unusable, moment_of

#: Each reader takes a file, and a counter for what it leaves out.
READERS: dict[str, Callable[[IO[str], Counter[str]], Iterator[Chat]]] = {
    "openclaw": gateway.read,
    "claude-code": claude_code.read,
    "chatgpt": chatgpt.read,
}
#: What OpenClaw calls the agent whose workspace has no name.
MAIN = "main"
_MESSAGES_A_COMMIT = 500
_LONGEST_TITLE = 200
#: OpenClaw lists each session under a key such as `agent:main:telegram:direct:77`, which tells
#: whether it is a group, a chat with one sender, or a run in which no person takes part.
_SESSION_KEY = re.compile(
    r"(?:^|:)(?:(?:group|channel|room):(?P<group>[^:]+)|(?:direct|dm):(?P<peer>[^:]+)"
    r"|(?P<unattended>cron|subagent|hook|heartbeat|dreaming[\w-]*)(?::|$))"
)


class Transcript(NamedTuple):
    """One file of transcripts, which may hold one conversation or, for ChatGPT, all of them."""

    source: SourceTree
    name: str
    #: Its path from the folder that the caller named.
    shown: str
    agent: str | None
    id: str | None
    #: What OpenClaw's list of sessions says of it. See `_SESSION_KEY`.
    group: str | None = None
    peer: str | None = None
    unattended: str | None = None


def transcripts_in(source: SourceTree, layout: Layout, above: str = "") -> Iterator[Transcript]:
    """Yield the source's transcripts. The report shows `above` before each one's name."""
    listed = dict(_listed_sessions(source)) if layout.format == "openclaw" else {}
    for name in source.names:
        rule, groups = layout.match(name) or (None, {})
        if rule and rule.role == "transcript":
            agent, id_ = groups.get("agent"), groups.get("name")
            if layout.format == "openclaw" and agent:
                # Sessions that were copied into a workspace belong to that workspace's agent.
                agent = None if agent in (MAIN, "workspace") else agent.removeprefix("workspace-")
            key = listed.get(str(id_).partition("-topic-")[0], {})
            yield Transcript(source, name, above + name, agent, id_, **key)


def _listed_sessions(source: SourceTree) -> Iterator[tuple[str, dict[str, str | None]]]:
    """Yield the id of each session that OpenClaw lists, with what its key says about it."""
    for name in source.names:
        if name.rpartition("/")[2] == "sessions.json":
            with suppress(Unusable):
                sessions = read_json(source.read(name).text, lambda it: {**it}) or {}
                for key, session in sessions.items():
                    if found := _SESSION_KEY.search(key):
                        yield str(field(session, "sessionId")), found.groupdict()


@attrs.define
class _FileTally:
    """What has become of one file so far. The dicts without values are sets that keep an order."""

    read: int = 0
    added: int = 0
    #: The transcripts here that its messages belong in.
    paths: dict[str, None] = attrs.Factory(dict)
    secrets: dict[str, None] = attrs.Factory(dict)
    remarks: dict[str, None] = attrs.Factory(dict)
    left_out: Counter[str] = attrs.Factory(Counter)

    def storable(self, message: Message) -> Message:
        """Return the message as it can be stored: valid Unicode, without keys, and not too long."""
        title = self._cleaned(message.title)[:_LONGEST_TITLE] if message.title else None
        return attrs.evolve(message, text=self._cleaned(message.text), title=title)

    def _cleaned(self, text: str) -> str:
        text = readable(text)
        if found := find_secrets(text):
            self.secrets.update(dict.fromkeys(secret.kind for secret in found))
            text = mask_secrets(text)
        if len(data := text.encode()) > MAX_MESSAGE_BYTES // 4:
            text = data[: MAX_MESSAGE_BYTES // 4].decode(errors="ignore") + " [cut short]"
            self.remarks["a message of over 256 KiB was cut short"] = None
        return text

    def report(self, shown: str) -> ImportedFile:
        """Return the file's entry in the report. For many conversations it names their folders."""
        counts = (f"{kind} left out: {count:,}" for kind, count in (+self.left_out).items())
        status: Status = "added" if self.added else "unchanged" if self.read else "skipped"
        folders = dict.fromkeys(map(posixpath.dirname, self.paths))
        paths = tuple(folders if len(self.paths) > len(folders) else self.paths)
        reason = "; ".join([*self.remarks, *counts]) or ("" if self.read else "it holds no message")
        return ImportedFile(shown, status, paths, reason, tuple(self.secrets), messages=self.added)


#: A message of the source, after the hashes by which a later import will know it again.
_Found = tuple[tuple[str, ...], Message]
#: The messages that no import has seen. Of a copy of one that is here, only the hashes are kept.
_Unseen = list[tuple[tuple[str, ...], Message | None]]


class TranscriptImport:
    """Makes both passes. `bring` writes nothing until `begin_writing` has been called."""

    def __init__(
        self, scope: Scope, format_: str, senders: Senders, *, dry_run: bool, again: bool
    ) -> None:
        self._scope, self._format, self._senders = scope, format_, senders
        self._dry_run, self._again, self._is_writing = dry_run, again, False
        self._now = scope.read(lambda reading: reading.now)
        self._import_id: str | None = None
        #: For each space, the hashes of the messages that this pass or an earlier import has seen.
        self._known: dict[Space, set[str]] = {}
        #: The spaces that get new messages.
        self.spaces: set[Space] = set()
        #: The files with a message that no earlier import has seen. Only they need a second pass.
        self.unfinished: set[str] = set()
        #: The memories and instructions that the chats hold besides their messages.
        self.remembered: list[Remembered] = []

    def begin_writing(self, import_id: str | None) -> None:
        """Begin the second pass. The id is None if the first found nothing but copies."""
        self._is_writing, self._import_id, self._known = True, import_id, {}

    def bring(self, transcript: Transcript, audience: Audience) -> ImportedFile:
        """Go through one file. `audience` has the agent and the project that it goes to."""
        if transcript.unattended:
            return ImportedFile(transcript.shown, "skipped", (), "no person took part in it")
        tally = _FileTally()
        for chat in self._chats(transcript, tally):
            self.remembered += chat.remembered
            tally.read += len(chat.said)
            id_ = plain_id(chat.id or transcript.id or transcript.name)
            # The hook of Claude Code records a session under its bare id, and the two must be one.
            id_ = id_ if self._format == "claude-code" else f"{self._format}-{id_}"
            for whose, found in self._by_audience(chat, transcript, audience).items():
                if self._store(whose, id_, chat.title, found, tally):
                    self.unfinished.add(transcript.shown)
        return tally.report(transcript.shown)

    def _chats(self, transcript: Transcript, tally: _FileTally) -> Iterator[Chat]:
        """Yield the file's conversations, as far as it can be read."""
        try:
            with transcript.source.stream(transcript.name) as file:
                yield from READERS[self._format](file, tally.left_out)
        except Unusable as error:
            tally.remarks[str(error)] = None

    def _by_audience(
        self, chat: Chat, transcript: Transcript, audience: Audience
    ) -> dict[Audience, list[_Found]]:
        """Turn what was said into messages, and sort them by whose memory they go to.

        A group chat goes to a channel. In any other chat, each sender gets their own exchanges.
        """
        if transcript.group or chat.group is not None:
            group = plain_id(transcript.group or chat.group or transcript.id)
            audience = audience._replace(person=None, channel=STRANGER + group)
        senders = dict.fromkeys(said.sender for said in chat.said)
        places = {one: self._senders.place(one, transcript.peer, audience) for one in senders}
        by_audience: dict[Audience, list[_Found]] = {}
        at = min(transcript.source.saved_at(transcript.name) or self._now, self._now)
        history = ""
        for number, (own_id, role, text, time, sender, outside) in enumerate(chat.said):
            # A message without a time gets that of the one before it, or else that of the file.
            at = moment_of(time, self._now) or at
            id_ = plain_id(own_id) if own_id else f"m{number}-{digest(mask_secrets(text))}"
            key = digest(f"{self._format}\n{id_}\n{time}\n{role}")
            # A chat that continues a shared one repeats its messages under new ids. They are known
            # by a hash of their words and times, and of all that was said before them.
            history = digest(f"{history}\n{role}\n{time}\n{text}")
            whose, speaker, person = places[sender]
            if role == "agent":
                speaker, person = audience.agent, None
            message = Message(
                text, speaker, role, at, id_, outside, person=person, imported=self._import_id
            )
            by_audience.setdefault(whose, []).append(((key, history) if time else (key,), message))
        return by_audience

    def _store(
        self, audience: Audience, id_: str, title: object, found: list[_Found], tally: _FileTally
    ) -> bool:
        """Count or write one conversation's new messages. Return False if all were seen before."""
        space = own_space(audience)
        path, known = transcript_path(space, conversation_name(id_)), self._known_in(space)
        if all(keys[0] in known for keys, _ in found):
            tally.paths[path] = None
            return False
        data = self._scope.read(lambda reading: reading.view.read(path)) or b""
        here = self._ids_in(data, found)
        unseen: _Unseen = []
        for keys, message in found:
            if keys[0] not in known:
                is_copy = message.id in here or keys[-1] in known
                if not is_copy and not data and isinstance(title, str):
                    message, title = attrs.evolve(message, title=squeezed(title)), None
                unseen.append((keys, None if is_copy else message))
                known.update(keys)
        new = [message for _, message in unseen if message]
        tally.left_out["messages that are here already"] += len(unseen) - len(new)
        if new or data:
            tally.paths[path] = None
        if not self._is_writing:
            tally.added += len(new)
            self.spaces.update([space] if new else [])
            # The search for secrets is slow, so a real import leaves it to the second pass.
            for message in new if self._dry_run else ():
                tally.storable(message)
        elif space in self.spaces or not new:  # Otherwise the file has grown between the passes.
            for start in range(0, len(unseen), _MESSAGES_A_COMMIT):
                self._commit(audience, id_, unseen[start : start + _MESSAGES_A_COMMIT], tally)
        return True

    def _ids_in(self, transcript: bytes, found: Sequence[_Found]) -> set[str | None]:
        """Return the ids that would not be new to a stored conversation."""
        stored = [message for _, _, message in messages_in(transcript)]
        ids = {message.id for message in stored}
        # What the hook recorded has the same words as the session's file, but other ids.
        is_shared = self._format == "claude-code"
        recorded = Counter(_words(one) for one in stored if is_shared and not one.imported)
        for _, message in found:
            if recorded and recorded[words := _words(message)] > 0:
                recorded[words] -= 1
                ids.add(message.id)
        return ids

    def _commit(self, audience: Audience, id_: str, unseen: _Unseen, tally: _FileTally) -> None:
        """Commit the new messages, with their hashes and those of the copies."""
        scope = Scope(self._scope.store, audience)
        conversation, passed = Conversation(scope, id_), []
        masked = [tally.storable(message) for _, message in unseen if message]
        for message in masked:
            try:
                passed.append(conversation._checked(message))
            except Refused:
                tally.left_out["messages that a hook refused"] += 1
        lines = [" ".join([*keys, self._import_id or ""]) for keys, _ in unseen]

        def build(draft: Draft) -> None:
            conversation._append(draft, passed, clean={message.text for message in masked})
            draft.keep(draft.own, Imported.appended(draft.own, lines))

        scope.change("message", build)
        tally.added += len(passed)

    def _known_in(self, space: Space) -> set[str]:
        if space not in self._known:
            stored = self._scope.read(lambda r: Imported.load(r.view, space, r.store.cache))
            self._known[space] = set() if self._again else stored.hashes()
        return self._known[space]


def _words(message: Message) -> tuple[bool, str]:
    """Return what the hook's record of a message and the session's file have in common."""
    is_answer = message.role == "agent"
    text = message.text if is_answer else read_claude_prompt(message.text).typed
    return is_answer, squeezed(mask_secrets(text))
