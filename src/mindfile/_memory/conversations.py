"""`memory.conversation(id)`: recording messages in a transcript, each of them once.

A message passes the host's hooks, has its secrets masked, and is appended to the conversation's
file. That is not journaled, since a transcript only grows; a rewind is.

Hosts retry, so a message may come twice. If it has an id, the id shows that it is stored already.
If a turn's message has none, it counts as a retry when the transcript ends with the same words from
the same speaker, and they are recent and unanswered.

The host may compact a conversation, and how far it has done so is kept here too. A model is usually
taken to have the last twenty messages of its conversation, so those are not recalled to it. After a
compaction it has none of them, however short the conversation is.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

import attrs

from .._core import state
from .._core.changes import Change
from .._core.draft import Draft
from .._core.reading import Reading
from .._core.repeats import Repeats
from .._core.scope import Scope
from .._errors import InvalidInputError, NotFoundError, StorageError, UnreadableError, logger
from .._format import feed
from .._format.checks import checked_id, checked_list, checked_moment
from .._format.identity import new_id
from .._format.labels import conversation_label
from .._format.layout import CONVERSATIONS, Space, conversation_name, digest, digest_path, stem_of
from .._format.records import File
from .._format.settings import Role
from .._format.transcripts import (
    ROLES,
    Imported,
    Message,
    as_continuation,
    encode_message,
    latest_messages,
    message_text,
    messages_in,
    transcript_path,
)
from .._text import frontmatter
from .._text.names import is_hashed
from .._text.quoting import without_thoughts
from .._text.secrets import mask_secrets
from ..storage import Append, Put

#: The id of a reply starts with this if the reply broke off, and so left its message unanswered.
UNFINISHED = "unfinished-"
#: After this long, the same words count as a new message and not as a retry. Some hosts record no
#: replies, so an unanswered message alone proves nothing.
_RETRY_WINDOW = timedelta(hours=6)
_TAIL_BYTES = 256
#: The ids of one very long conversation must fit in the cache, or each turn reads them all again.
_MAX_OFFSETS_WEIGHT = 8 * 1024 * 1024


class Conversation:
    """The messages of one conversation, which recall searches."""

    def __init__(self, scope: Scope, id: str | None) -> None:
        assert scope.own is not None
        #: None for the agent's own conversation, which turns that name none go to.
        self.id = None if id is None else checked_id(id, "conversation")
        self._scope = scope
        self._space = scope.own
        self._stem = conversation_name(id)
        self._path = transcript_path(scope.own, self._stem)

    def __repr__(self) -> str:
        return f"Conversation({self.id!r})"

    def add(
        self,
        text: str,
        *,
        speaker: str | None = None,
        role: Role = "person",
        at: datetime | None = None,
        id: str | None = None,
        outside: bool = False,
    ) -> Message:
        """Record a message and return it as stored. An id that is there already adds nothing.

        If that id is another speaker's, the message is kept under a new one.
        """
        return self.extend([Message(text, speaker, role, at, id, outside)])[0]

    def extend(self, messages: Iterable[Message | Mapping[str, Any]]) -> list[Message]:
        """Record many messages in one commit. A mapping holds the arguments of `add`."""
        self._scope.store.check_writable()
        return self._record(checked_list(messages, "messages"), may_be_retry=False)

    def messages(self) -> list[Message]:
        """All messages, oldest first. A damaged line is skipped; `ws.check()` reports it."""

        def look(reading: Reading) -> list[Message]:
            reading.refuse_agents("read a transcript")
            reading.audit("read", self._path)
            return [message for _, _, message in messages_in(reading.view.read(self._path) or b"")]

        return self._scope.read(look)

    @property
    def outside(self) -> bool:
        """Whether content from outside has been in this conversation."""
        return self._scope.read(lambda r: r.is_outside_conversation(self._space, self._stem))

    def mark_outside(self) -> None:
        """Label the conversation for good: its history holds content from outside."""
        if not self.outside:
            self._scope.change("label", self._label)

    def rewind(self, to: str | None) -> Change:
        """Drop the messages after the one with this id, or with None, all. Notes stay.

        A digest that covers a dropped message goes too.
        """
        if to is not None:
            checked_id(to, "message")

        def build(draft: Draft) -> None:
            draft.refuse_agents("rewind a conversation")
            data = draft.view.read(self._path) or b""
            ends = {message.id: end for _, end, message in messages_in(data) if message.id}
            if to is not None and to not in ends:
                raise NotFoundError(f"The conversation {self.id!r} has no message {to!r:.80}.")
            end = 0 if to is None else ends[to]
            if data[end:].strip():
                if not (old := File.of(data)):
                    raise UnreadableError(f"Cannot rewind {self._path}: it is not text. Mend it.")
                draft.replace(self._path, old, File.of(data[:end]) if end else None)
                summed_up = digest_path(self._space, self._stem)
                values, _ = frontmatter.split(draft.text(summed_up))
                if not 0 < ends.get(frontmatter.text_value(values, "through") or "", 0) <= end:
                    draft.delete(summed_up)
                draft.summary = f"Dropped {sum(1 for _ in messages_in(data[end:]))} messages."

        return self._scope.change("rewind", build)

    def _record(self, given: Iterable[object], *, may_be_retry: bool) -> list[Message]:
        """Store the messages and return them as they are stored. A turn calls this too."""
        checked = self._with_person([self._checked(one) for one in given])

        def build(draft: Draft) -> list[Message]:
            draft.refuse_agents("record a message")
            old = _recorded_already(draft, self._path, checked) if may_be_retry else []
            return [*old, *self._append(draft, checked[len(old) :])]

        return self._scope.change_with_result("message", build)[1]

    def _with_person(self, messages: list[Message]) -> list[Message]:
        """In a channel, record the id of the handle's person where another name is shown.

        Messages of several speakers are a history of the group, and are not all that person's.
        """
        audience, roles = self._scope.audience, ("person", "outside")
        speakers = {message.speaker for message in messages if message.role in roles}
        if not audience or not audience.channel or len(speakers) > 1:
            return messages
        return [
            attrs.evolve(message, person=message.person or audience.speaker)
            if message.role in roles and message.speaker != audience.speaker
            else message
            for message in messages
        ]

    def _label(self, draft: Draft) -> None:
        draft.label(self._space, [conversation_label(self._stem)])

    def _checked(self, given: object) -> Message:
        """Return a caller's message once it is checked and has passed the host's hooks."""
        message = _as_message(given)

        def through_hooks(text: str) -> str:
            passed = self._scope.store.hooks.pass_through(
                "before_message",
                text,
                self._scope,
                turn=message.turn,
                conversation=self.id,
                role=message.role,
                speaker=message.speaker,
            )
            return message_text(passed)

        said = message_text(message.text)
        if message.role == "agent":
            said = without_thoughts(said)
        title = message.title and through_hooks(message_text(message.title))
        return attrs.evolve(message, text=through_hooks(said), title=title)

    def _append(
        self, draft: Draft, messages: Sequence[Message], clean: Container[str] = ()
    ) -> list[Message]:
        """Add the messages whose ids are new. For each of the others, return the stored one.

        `clean` has the texts that the caller has searched for secrets already, and found none in.
        What a hook has rewritten since is not among them, and so is searched here.
        """
        offsets = self._offsets(draft) if any(message.id for message in messages) else {}
        is_labelled = draft.is_outside_conversation(self._space, self._stem)
        new: dict[str | None, Message] = {}
        stored = []

        def with_id(id_: str | None) -> Message | None:
            # If a hand edit has moved the line, the whole transcript is searched.
            for span in (offsets[id_], (0, None)) if id_ in offsets else ():
                for _, _, message in messages_in(draft.view.read(self._path, *span) or b""):
                    if message.id == id_:
                        return message
            return new.get(id_)

        for given in messages:
            id_, twin = given.id or new_id(), with_id(given.id)
            if twin and given.speaker and twin.speaker not in (None, given.speaker):
                # Two speakers can use one id, since each one's client may count from 1.
                id_ = "m" + digest(f"{given.speaker}\n{given.id}")
                twin = with_id(id_)
            if not twin:
                is_outside = given.outside or given.role == "outside"
                if is_outside and self.id is not None:
                    self._label(draft)
                    is_labelled = True
                is_outside = is_outside or (is_labelled and given.role != "person")
                masked = given if given.text in clean and not given.title else _masked(draft, given)
                new[id_] = attrs.evolve(
                    masked, at=given.at or draft.now, id=id_, outside=is_outside
                )
            stored.append(twin or new[id_])
        if new:
            self._write(draft, b"".join(map(encode_message, new.values())))
        repeats = Repeats(draft, self._space, self._stem)
        # Imported words were said long ago, so they do not state a forgotten fact anew.
        repeats.in_old_messages(message for message in new.values() if message.imported)
        repeats.in_new_messages(message for message in new.values() if not message.imported)
        return stored

    def _write(self, draft: Draft, data: bytes) -> None:
        found = draft.view.stat(self._path)
        if found and found.size:  # An editor may have dropped the last line end, or used UTF-16.
            tail = draft.view.read(self._path, max(found.size - 2, 0)) or b""
            head = tail if tail == b"}\n" else draft.view.read(self._path, 0, 2) or b""
            data = as_continuation(data, head, tail)
        announcement = feed.announce(draft.view, self._space, [self._space.name(self._path)])
        draft.write_unjournaled(self._space, Append(self._path, data))
        draft.keep(self._space, announcement)
        if not found and is_hashed(self._stem) and self.id:  # The file's name cannot tell the id.
            path = self._space.data(f"{CONVERSATIONS}/{self._stem}.id")
            draft.keep(self._space, Put(path, self.id.encode(), draft.view.read(path)))

    def _offsets(self, draft: Draft) -> dict[str, tuple[int, int]]:
        """Return the start and the length of each message's line, by its id.

        The result is cached with the transcript's size and last bytes. If those bytes are still in
        their place, only what was appended since is decoded.
        """
        cache, key = draft.store.cache, ("message ids", self._path)
        offsets: dict[str, tuple[int, int]]
        size, tail, offsets = cache.get(key) or (0, b"", {})
        data = draft.view.read(self._path, size - len(tail)) or b""
        if not data.startswith(tail):
            size, tail, offsets, data = 0, b"", {}, draft.view.read(self._path) or b""
        for start, end, message in messages_in(data[len(tail) :], size):
            if message.id:
                offsets.setdefault(message.id, (start, end - start))  # We hold the lock.
        size += len(data) - len(tail)
        weight = min(200 * len(offsets), _MAX_OFFSETS_WEIGHT)
        cache.put(key, (size, data[-_TAIL_BYTES:], offsets), weight)
        return offsets


def _as_message(given: object) -> Message:
    """Return a caller's `Message` or mapping as a message, and check all of it but its text."""
    try:
        message = Message(**given) if isinstance(given, Mapping) else given
    except TypeError:
        message = None
    if not isinstance(message, Message):
        raise InvalidInputError(
            "A message must be a Message, or a mapping with text and any of speaker, role, "
            "at, id and outside."
        )
    if message.role not in ROLES:
        raise InvalidInputError(f"role must be one of {', '.join(ROLES)}, not {message.role!r}.")
    for what, id_ in (
        ("speaker", message.speaker),
        ("message", message.id),
        ("turn", message.turn),
        ("person", message.person),
        ("import", message.imported),
    ):
        if id_ is not None:
            checked_id(id_, what)
    if message.at is not None:
        checked_moment(message.at, "at")
    return message


def _masked(draft: Draft, message: Message) -> Message:
    if not draft.settings.guard_secrets:
        return message
    title = message.title and mask_secrets(message.title)
    return attrs.evolve(message, text=mask_secrets(message.text), title=title)


def _recorded_already(draft: Draft, path: str, messages: Sequence[Message]) -> list[Message]:
    """Return the stored copies of those of a turn's messages that an earlier attempt recorded.

    If the transcript ends with A and B, and the turn brings A, B and C, that is A and B. A message
    with an id is not looked for, because its id shows whether it is stored.
    """

    def repeats(message: Message, old: Message) -> bool:
        is_recent = old.at is not None and draft.now - old.at <= _RETRY_WINDOW
        is_same = (old.text, old.role, old.speaker) == (message.text, message.role, message.speaker)
        return is_recent and is_same and (old.outside or not message.outside)

    without_id = [_masked(draft, message) for message in messages if not message.id]
    latest = (message for _, _, message in latest_messages(draft.view, path))
    last = list(islice(filter(_is_finished, latest), len(without_id)))[::-1]
    while not all(map(repeats, without_id, last)):
        del last[0]
    return last


def _is_finished(message: Message) -> bool:
    return not (message.id or "").startswith(UNFINISHED)


def first_attempt(messages: Sequence[Message], turn: str) -> str | None:
    """Return the id of the turn under which this turn's message is stored.

    For a retry, that is the id of the first attempt. The retry itself stores only its reply, which
    comes just after that message.
    """
    finished = list(filter(_is_finished, messages))
    at = next((at for at, one in enumerate(finished) if one.turn == turn), 0)
    return finished[at - 1].turn if at and finished[at].role == "agent" else turn


def remove_imported(draft: Draft, space: Space, import_id: str) -> None:
    """Remove the messages that one import brought into a space, as part of that import's undo.

    All other messages stay. The digest of a conversation that loses any is removed too, because it
    may repeat them.
    """
    for path in transcript_paths(draft, space):
        data = draft.view.read(path) or b""
        kept, at = [], 0
        may_have_any = import_id.encode() in data or b"\0" in data  # UTF-16 has zeros.
        for start, end, message in messages_in(data) if may_have_any else ():
            if message.imported == import_id:
                kept.append(data[at:start])
                at = end
        if kept:
            if not (old := File.of(data)):
                raise UnreadableError(f"Cannot undo the import: {path} is not text. Mend it.")
            left = b"".join(kept) + data[at:]
            draft.replace(path, old, File.of(left) if left.strip() else None)
            draft.delete(digest_path(space, stem_of(path)))
    known = Imported.load(draft.view, space, draft.store.cache)
    draft.keep(space, *known.step((), [line for line in known.lines if line.endswith(import_id)]))


def transcript_paths(reading: Reading, space: Space) -> list[str]:
    names = reading.children(space.path(CONVERSATIONS))
    return sorted(
        space.path(f"{CONVERSATIONS}/{n}") for n in names if n.endswith(".jsonl") and n[0] != "."
    )


_COMPACTED = "compacted"
#: Only so many conversations of a space are kept, the latest ones.
_COMPACTIONS_KEPT = 200


class Compaction(NamedTuple):
    #: The size in bytes that the transcript had. It is 0 if there was no compaction.
    end: int = 0
    keeps_requests: bool = False


def last_compaction(reading: Reading, stem: str) -> Compaction:
    match state.load(reading, reading.own, _COMPACTED).get(digest(stem)):
        case [int(end), bool(keeps_requests)] if 0 < end < 2**40:
            return Compaction(end, keeps_requests)
    return Compaction()


def note_compaction(scope: Scope, stem: str, keep_requests: bool) -> None:
    def build(draft: Draft) -> None:
        draft.refuse_agents("report a compaction")
        if found := draft.view.stat(transcript_path(draft.own, stem)):
            marks = state.load(draft, draft.own, _COMPACTED)
            marks.pop(digest(stem), None)
            marks[digest(stem)] = [found.size, bool(keep_requests)]
            state.save(draft, draft.own, _COMPACTED, dict(list(marks.items())[-_COMPACTIONS_KEPT:]))

    try:
        if not scope.store.read_only:
            scope.change("compaction", build)
    except StorageError as error:  # A turn is waiting, and can do without it.
        logger().warning("A compaction was not noted: %s", error)
