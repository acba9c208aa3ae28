"""One turn of a conversation: its context, its tools, and what it records.

A turn has two scopes. It records messages as the host, and it builds the context and runs tools as
the agent, to whom policy and labels apply. The context and the tools are imported on first use, so
a process that only records a reply, such as a hook, does not load them.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property
from itertools import takewhile
from typing import Self

import attrs

import mindfile

from ._core.reading import Reading
from ._core.scope import Scope
from ._core.store import IncognitoStore
from ._errors import InvalidInputError
from ._format.identity import Actor, new_id
from ._format.labels import conversation_label
from ._format.layout import digest
from ._format.settings import Role
from ._format.transcripts import Message, message_text
from ._memory.conversations import UNFINISHED, Conversation
from ._prompt import ContextRequest

_ID = re.compile(r"t[0-9a-f]{20}")


class Turn:
    """Made by `memory.turn`. It holds no lock and nothing to release, so `with` is optional."""

    def __init__(
        self,
        scope: Scope,
        request: ContextRequest,
        handle: Callable[[Scope], mindfile.AgentMemory],
        message_id: str | None,
        resume: str | None,
        parent: Turn | None = None,
        record: bool = True,
    ) -> None:
        if resume is not None and not (isinstance(resume, str) and _ID.fullmatch(resume)):
            raise InvalidInputError(f"resume must be the id of a turn, not {resume!r:.60}.")
        if parent and resume not in (None, parent.id):
            raise InvalidInputError("A turn with a parent has the parent's id. Leave out resume.")
        if not record or (parent and parent.incognito):
            scope = Scope(IncognitoStore(scope.store), scope.audience, scope.actor)
        #: What `journal.undo` takes to undo all that the turn wrote. A child has its parent's.
        self.id: str = parent.id if parent else resume or "t" + new_id()
        scope = scope.until_erased(self.id)
        assert scope.audience and scope.audience.agent
        self.conversation: str | None = request.conversation
        #: Whether it stores nothing, because it or its parent was begun with `record=False`.
        self.incognito: bool = scope.store.incognito
        self._host: Scope = scope
        self._audience, self._request = scope.audience, request
        self._messages = Conversation(scope, request.conversation)
        self._message_id, self._replies = message_id, 0
        self._parent = parent
        # `context` is not a `cached_property`, because in Python 3.11 that has one lock for all
        # instances, so turns on different threads would wait for each other.
        self._context: mindfile.Context | None = None
        self._cursor = ""
        #: The message, until it is recorded.
        self._waiting: Message | None = None
        self._actor: Actor = Actor(
            "agent",
            f"agent:{scope.audience.agent}",
            turn=self.id,
            conversation=request.conversation,
            on_outside=self._label_conversation,
            parent=parent._actor if parent else None,
        )
        # A conversation carries its own label. A turn without one inherits the label from the turn
        # that it resumes, or from the turn whose cursor it was given.
        if resume and request.conversation is None and scope.read(self._wrote_as_outside):
            self._actor.mark_outside()
        if request.since and request.conversation is None and scope.read(self._follows_outside):
            self._actor.mark_outside(store=False)
        self._scope = scope.acting_as(self._actor)
        self._handle = handle

    def __repr__(self) -> str:
        return f"Turn({self.id!r}, conversation={self.conversation!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Every write is durable when it is made, so an exception keeps them all."""

    @property
    def context(self) -> mindfile.Context:
        """What to tell the model. It is built once."""
        if self._context is None:
            from ._prompt.context import build_context  # A turn that only records needs no recall.

            context = build_context(self._scope, self._request)
            self._cursor = context.cursor
            if context.outside or (self.conversation is None and self._actor.outside):
                self.mark_outside()
            self._context = context
        return self._context

    @cached_property
    def tools(self) -> mindfile.Tools:
        """The tools that the agent may call in this turn."""
        from ._prompt.tools import Caller, Tools

        return Tools(Caller(self._scope, self._request.instructions), self._request.tools)

    @property
    def memory(self) -> mindfile.AgentMemory:
        """The handle as the agent has it, for tools of your own: its policy and labels apply.

        The `Change` that a write returns is the host's. Show the model only its `summary`.
        """
        return self._handle(self._scope)

    @property
    def outside(self) -> bool:
        """Whether this turn, or its conversation, has seen content from outside."""
        return self._actor.outside or self._scope.read(lambda reading: reading.is_outside)

    @property
    def waiting(self) -> list[mindfile.ReviewItem]:
        """What this turn has left for a person to decide, so that the host can ask in the chat."""
        from ._people.review import left_by_turn

        return left_by_turn(self._host, self.id)

    def lend_model(self, model: Callable[[str], object]) -> None:
        """Lend the run's own model as the judge, if the workspace has neither model nor judge.

        It is asked only whether the person's message asks to forget or to change a note, in a turn
        that has seen content from outside. Like `Workspace(model=)`, it may be async.
        """
        if not callable(model):
            raise InvalidInputError(f"model must be callable, not {type(model).__name__}.")
        self._actor.model = model

    def mark_outside(self) -> None:
        """Say that the agent has been given untrusted content, such as a web page."""
        self._actor.mark_outside()

    def accept(self, *texts: str) -> None:
        """Record the message of a turn begun with `defer=True`. A second call does nothing.

        >>> turn = memory.turn("My card is 4111 1111", conversation="t-42", defer=True)
        >>> turn.accept("My card is [hidden]")
        >>> [message.text for message in memory.conversation("t-42").messages()]
        ['My card is [hidden]']

        Args:
            texts: What to record in its place: the message as a guardrail redacted it, or each
                of several that came at once. The last gets the turn's `message_id`.

        Raises:
            InvalidInputError: A message is not text.
            LimitError: A message is over 1 MiB.
            Refused: A `before_message` hook turned a message down.
        """
        if self._waiting is None or self._host.store.read_only:
            return
        *earlier, last = texts or [self._waiting.text]
        said = [attrs.evolve(self._waiting, text=text, id=None) for text in earlier]
        said.append(attrs.evolve(self._waiting, text=last))
        stored = self._messages._record(said, may_be_retry=True)[-1]
        self._waiting, self._actor.asked_in = None, stored.turn or self.id
        if self._message_id is not None:  # The stored id differs if another speaker had used ours.
            self._message_id = stored.id

    def reply(self, text: str, *, message_id: str | None = None, finished: bool = True) -> Message:
        """Record what the agent said. It may be called more than once in a turn.

        >>> turn = memory.turn("Hello", conversation="t-42")
        >>> _ = turn.reply("Hello! How can I help?")
        >>> [message.role for message in memory.conversation("t-42").messages()]
        ['person', 'agent']

        Args:
            message_id: Your id for the reply. A retry with the same id records it once. If the
                turn has a `message_id`, so does a retry of the same reply without one.
            finished: False for the part of a reply that was shown before it broke off. The
                message then still counts as unanswered, so that its retry is known.

        Raises:
            InvalidInputError: The reply is not text, or the id is blank.
            LimitError: The reply is over 1 MiB.
            Refused: A `before_message` hook turned the reply down.
        """
        text = message_text(text)
        self._replies += 1
        if not finished:
            message_id = UNFINISHED + (message_id or new_id())
        elif message_id is None and self._message_id is not None:
            # A retry works out the same id, and so does not record the reply twice.
            message_id = "r" + digest(f"{self._message_id}\n{self._replies}\n{text}")
        agent, outside = self._audience.agent, self._actor.outside
        said = Message(text, agent, "agent", None, message_id, outside, self.id)
        return said if self._host.store.read_only else self._messages.extend([said])[0]

    def _begin(self, message: str | None, role: Role, outside: bool, defer: bool) -> None:
        """Build the context and record the message. `memory.turn` calls this on the new turn."""
        if role not in ("person", "other_agent", "outside"):
            raise InvalidInputError(f"role must be person, other_agent or outside, not {role!r}.")
        outside = bool(outside) or role == "outside"
        speaker = self._audience.speaker if role == "person" else None
        if self._parent:
            outside = outside or self._parent.outside or self.outside
            if role != "outside":
                role, speaker = "other_agent", self._parent._audience.agent
        if outside:
            # If a message is about to be stored, that labels the conversation in the same commit.
            self._actor.mark_outside(store=message is None or defer)
        if message is None:
            return
        _ = self.context  # It is built first, so that the message is not recalled to itself.
        speaker = self._request.speaker or speaker
        self._waiting = Message(
            self._request.message, speaker, role, None, self._message_id, outside, self.id
        )
        if not defer:
            self.accept()

    def _label_conversation(self) -> None:
        """Store that the agent has seen content from outside, so that later turns know it too."""
        if self._host.store.read_only:
            return
        if self.conversation is not None:
            self._messages.mark_outside()
        elif self._cursor:
            # Without a conversation, only the cursor ties a later turn to this one's history.
            label = conversation_label(f"cursor {self._cursor}")
            self._host.change("label", lambda draft: draft.label(draft.own, [label]))

    def _follows_outside(self, reading: Reading) -> bool:
        return reading.is_outside_conversation(reading.own, f"cursor {self._request.since}")

    def _wrote_as_outside(self, reading: Reading) -> bool:
        records = reading.history(reading.own).newest_first()
        # Ids sort by time, so no older record can be this turn's.
        since = takewhile(lambda record: record.id[:13] >= self.id[1:14], records)
        return any(record.turn == self.id and record.outside for record in since)
