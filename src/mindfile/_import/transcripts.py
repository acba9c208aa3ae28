"""Finding a source's transcripts, and storing their messages once.

Messages are not journaled, so the journal cannot tell which an import has brought. A file of
hashes does. With it, what was purged, rewound or trimmed since does not come back, and neither
does the history that a resumed session repeats.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from .._core.draft import Draft
from .._core.scope import Scope
from .._errors import Refused
from .._format.checks import MAX_MESSAGE_BYTES
from .._format.damage import read_json
from .._format.identity import Audience, speaker_of
from .._format.layout import CONVERSATIONS, Space, conversation_name, digest, own_space
from .._format.transcripts import ImportedMessages, Message, transcript_path
from .._memory.conversations import Conversation
from .._text.encoding import readable
from .._text.secrets import find_secrets, mask_secrets
from . import chats
from .chats import ChatReader, Said
from .formats import Layout
from .owners import MAIN
from .parts import moment_of
from .report import ImportedFile, Status
from .source import Source, Unusable

READERS: dict[str, ChatReader] = {
    "openclaw": chats.openclaw,
    "claude-code": chats.claude_code,
    "chatgpt": chats.chatgpt,
}
_MESSAGES_A_COMMIT = 500
#: In OpenClaw's list of sessions, the keys of those in which no person takes part.
_UNATTENDED = re.compile(r"(?:^|:)(?:cron|subagent|hook|heartbeat|dreaming[\w-]*)(?::|$)")
_PLAIN_ID = re.compile(r"[\w.:-]{1,80}", re.ASCII)


class Transcript(NamedTuple):
    source: Source
    name: str
    #: Its path from what the caller named.
    shown: str
    agent: str | None
    id: str | None
    is_unattended: bool = False


def transcripts_in(source: Source, layout: Layout, above: str = "") -> Iterator[Transcript]:
    unattended = set(_unattended(source)) if layout.format == "openclaw" else set()
    for name in source.names:
        if (groups := layout.transcript(name)) is not None:
            agent, id_ = groups.get("agent"), groups.get("id")
            if layout.format == "openclaw" and agent:
                # Sessions that were copied into a workspace are that workspace's agent's.
                agent = None if agent in (MAIN, "workspace") else agent.removeprefix("workspace-")
            yield Transcript(source, name, above + name, agent, id_, id_ in unattended)


def transcripts_beside(
    source: Source, layout: Layout, agent: str | None, workspace: Path | None
) -> list[Transcript]:
    """A tool keeps them beside the folder of notes, which is the one that people know."""
    folder = source.path.name
    if layout.format == "openclaw" and re.fullmatch(r"workspace(?:-.+)?", folder):
        above, inner = f"../agents/{folder.partition('-')[2] or MAIN}/sessions/", "sessions/"
    elif layout.format == "claude-code" and folder == "memory":
        above, inner = "../", ""
    else:
        return []
    if not (path := source.path.parent / above.removeprefix("../")).is_dir():
        return []
    found = transcripts_in(Source(path, workspace), Layout(layout.format, inner), above)
    return [one._replace(agent=agent) for one in found if "/" not in one.name]


def _unattended(source: Source) -> Iterator[object]:
    for name in source.names:
        if name.rpartition("/")[2] == "sessions.json":
            with suppress(Unusable):
                sessions = read_json(source.read(name).text.encode(), lambda it: {**it}) or {}
                for key, session in sessions.items():
                    if _UNATTENDED.search(key) and isinstance(session, dict):
                        yield str(session.get("sessionId"))


class TranscriptImport:
    def __init__(
        self, scope: Scope, format_: str, now: datetime, *, dry_run: bool, again: bool
    ) -> None:
        self._scope, self._format, self._now = scope, format_, now
        self._dry_run, self._again = dry_run, again
        self._known: dict[Space, set[str]] = {}

    def bring(self, transcript: Transcript, audience: Audience) -> ImportedFile:
        if transcript.is_unattended:
            return ImportedFile(transcript.shown, "skipped", (), "no person took part in it")
        tally, space = _Tally(), own_space(audience)
        saved = min(transcript.source.saved_at(transcript.name) or self._now, self._now)
        for id_, said in groupby(self._said(transcript, tally), key=lambda one: one.conversation):
            own_id = f"{self._format}-{_plain(id_ or transcript.id or transcript.name)}"
            self._store(own_id, self._messages(said, audience, saved, tally), audience, tally)
        if tally.damaged:
            tally.remarks.append(f"damaged entries left out: {tally.damaged:,}")
        status: Status = "added" if tally.added else "unchanged" if tally.read else "skipped"
        paths = [transcript_path(space, conversation_name(id_)) for id_ in tally.conversations]
        return ImportedFile(
            transcript.shown,
            status,
            (space.path(CONVERSATIONS),) if len(paths) > 1 else tuple(paths),
            "; ".join(tally.remarks) or ("" if tally.read else "no person took part in it"),
            tuple(tally.secrets),
            messages=tally.added,
        )

    def _said(self, transcript: Transcript, tally: _Tally) -> Iterator[Said]:
        """As far as the file can be read."""
        try:
            with transcript.source.stream(transcript.name) as file:
                yield from READERS[self._format](file, tally.count_damage)
        except Unusable as error:
            tally.remark(str(error))

    def _messages(
        self, all_said: Iterable[Said], audience: Audience, saved: datetime, tally: _Tally
    ) -> Iterator[tuple[str, Message]]:
        """Each with its hash. One without a time has that of the one before, or of the file."""
        at = saved
        for number, said in enumerate(all_said):
            at = moment_of(said.time, self._now) or at
            text = readable(said.text)
            if found := find_secrets(text):
                tally.secrets.update(dict.fromkeys(secret.kind for secret in found))
                text = mask_secrets(text)
            if len(data := text.encode()) > MAX_MESSAGE_BYTES // 4:
                text = data[: MAX_MESSAGE_BYTES // 4].decode(errors="ignore") + " [cut short]"
                tally.remark("a message of over 256 KiB was cut short")
            speaker = audience.agent if said.role == "agent" else audience.speaker
            if said.speaker:
                speaker = speaker_of(mask_secrets(readable(said.speaker)).replace("\0", " "))
            id_ = _plain(said.id) if said.id else f"m{number}-{digest(text)}"
            key = digest(f"{self._format}\n{id_}\n{said.time}\n{said.role}")
            yield key, Message(text, speaker, said.role, at, id_, said.outside)

    def _store(
        self, id_: str, messages: Iterator[tuple[str, Message]], audience: Audience, tally: _Tally
    ) -> None:
        scope, known = Scope(self._scope.store, audience), self._known_in(own_space(audience))
        while batch := dict(islice(messages, _MESSAGES_A_COMMIT)):
            tally.read += len(batch)
            tally.conversations[id_] = None
            new = {key: message for key, message in batch.items() if key not in known}
            known.update(new)
            if self._dry_run:
                tally.added += len(new)
            elif new:
                tally.added += self._append(scope, id_, list(new), list(new.values()), tally)

    def _append(
        self, scope: Scope, id_: str, keys: Sequence[str], new: Sequence[Message], tally: _Tally
    ) -> int:
        conversation, passed, added = Conversation(scope, id_), [], 0
        for message in new:
            try:
                passed.append(conversation._checked(message))
            except Refused:
                tally.remark("without the messages that a hook refused")

        def build(draft: Draft) -> None:
            nonlocal added
            added = conversation._append_past(draft, passed)
            draft.keep(draft.own, ImportedMessages.appended(draft.own, keys))

        scope.change("message", build)
        return added

    def _known_in(self, space: Space) -> set[str]:
        if space not in self._known:
            stored = self._scope.read(lambda r: ImportedMessages.load(r.view, space, r.store.cache))
            self._known[space] = set() if self._again else set(stored.lines)
        return self._known[space]


class _Tally:
    """What became of one file so far."""

    def __init__(self) -> None:
        self.read = self.added = self.damaged = 0
        self.conversations: dict[str, None] = {}
        self.secrets: dict[str, None] = {}
        self.remarks: list[str] = []

    def count_damage(self) -> None:
        self.damaged += 1

    def remark(self, remark: str) -> None:
        if remark not in self.remarks:
            self.remarks.append(remark)


def _plain(id_: object) -> str:
    return str(id_) if _PLAIN_ID.fullmatch(str(id_)) else digest(str(id_))
