"""`AgentMemory`. Its methods import their features on first use, which halves the time to start."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from datetime import date, datetime
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Self, TypedDict, Unpack, cast

import mindfile

from ._async import AsyncTurn, PendingTurn, async_form, in_thread
from ._core.reading import Reading
from ._core.scope import Scope
from ._errors import InvalidInputError, NotAllowedError
from ._format.checks import checked_count, checked_day, checked_id, checked_list, local_path
from ._format.identity import Actor, Audience, Owner
from ._format.layout import conversation_name
from ._format.settings import RecallKind, Role
from ._handle import HostHandle

if TYPE_CHECKING:
    from ._prompt import ContextRequest


_P = ParamSpec("_P")


class SearchOptions(TypedDict, total=False):
    """The options of `Recall.search`, for the call that hands them on."""

    limit: int
    kind: RecallKind | Iterable[RecallKind] | None
    since: datetime | date | str | None
    until: datetime | date | str | None
    speaker: str | Iterable[str] | None
    role: Role | Iterable[Role] | None
    tag: str | Iterable[str] | None
    archive: bool
    people: bool
    conversation: str | Iterable[str] | None


def _async_turn(turn: Callable[_P, mindfile.Turn]) -> Callable[_P, PendingTurn]:
    @wraps(turn, assigned=())  # for its signature
    def aturn(self: AgentMemory, /, *args: Any, **kwargs: Any) -> PendingTurn:
        """Begin a turn with `async with` or `await`. It takes the arguments of `turn`."""
        return PendingTurn(lambda: self.turn(*args, **kwargs))

    return aturn  # type: ignore[return-value]


class AgentMemory(HostHandle):
    """One agent's memory as one audience reaches it. Made by `ws.agent`.

    A handle is cheap, holds no state of its own, and may be shared between threads. Calls on it
    are the host's own; calls through `turn.tools` are the agent's, and policy applies to those.
    """

    def __init__(
        self, scope: Scope, instructions: str | None = None, tools: tuple[str, ...] | None = None
    ) -> None:
        assert scope.audience and scope.audience.agent
        self._scope = scope
        self._instructions = instructions
        self._tools = tools
        self.agent: str = scope.audience.agent
        #: An id or `OWNER`. In a channel, who is speaking, or None.
        self.person: str | Owner | None = scope.audience.person
        self.channel: str | None = scope.audience.channel
        self.project: str | None = scope.audience.project

    def __repr__(self) -> str:
        channel = f", channel={self.channel!r}" if self.channel else ""
        project = f", project={self.project!r}" if self.project else ""
        return f"AgentMemory({self.agent!r}, person={self.person!r}{channel}{project})"

    def in_folder(self, folder: str | os.PathLike[str]) -> Self:
        """This memory in the project of the git repository that holds a working folder.

        The project is named after the repository's folder. Worktrees share it, and a second
        repository of that name gets a suffix. Outside a repository, in a channel, or if this handle
        has a project already, it returns this handle.

        Raises:
            NotAllowedError: The handle is a `turn.memory`.
        """
        from ._memory.audiences import project_of, repository_of

        repository = repository_of(local_path(folder, "The folder"))
        if self.project or self.channel or repository is None:
            return self
        return self.in_project(project_of(self._scope, repository))

    def in_project(self, project: str) -> Self:
        """The same agent's memory for the same person, in this project. See `Workspace.agent`."""
        if self._scope.actor.is_agent:
            raise NotAllowedError("An agent cannot choose its project.")
        if self.channel:
            raise InvalidInputError("A channel has no projects. Give channel= or project=.")
        audience = Audience(self.agent, self.person, None, checked_id(project, "project"))
        return self._with_scope(Scope(self._scope.store, audience))

    def turn(
        self,
        message: str | None = None,
        *,
        conversation: str | None = None,
        since: str | None = None,
        outside: bool = False,
        message_id: str | None = None,
        role: Literal["person", "other_agent", "outside"] = "person",
        speaker: str | None = None,
        budget: int | None = None,
        count_tokens: Callable[[str], int] | None = None,
        resume: str | None = None,
        parent: mindfile.Turn | mindfile.AsyncTurn | None = None,
        record: bool = True,
        defer: bool = False,
    ) -> mindfile.Turn:
        """Begin a turn: build its context and record the message.

        >>> _ = memory.remember("Is vegan")
        >>> with memory.turn("Where should we eat?", conversation="t-42") as turn:
        ...     "Is vegan" in turn.context.text  # give this text and turn.tools to your model
        ...     _ = turn.reply("The place on the corner has a vegan menu.")
        True

        Args:
            message: What was said to the agent. Without one, nothing is recorded or recalled,
                and the turn only groups tool calls.
            conversation: The id of the chat. Name one if it may see content from outside:
                without one, that is remembered only once the turn has written.
            since: The last turn's `context.cursor`. The context then holds only what is new.
            outside: The message holds untrusted content, such as a forwarded email.
            message_id: Your id for the message. A retry with the same id records it once.
                Without one, a message that repeats the last, unanswered one is taken for a retry.
            role: Who sent the message. "outside" implies `outside=True`.
            speaker: The name to record with the message, in place of the handle's person.
            budget: The most that the context's text may take, in bytes.
            count_tokens: Measures a text, so that `budget` is in tokens.
            resume: The id of an earlier turn to go on with, so that one undo covers both.
            parent: The turn of the agent that hands this one a task. The two share their id and
                the label `outside`, and the message is recorded as that agent's, never a person's.
            record: False for an incognito turn, which reads memory and stores nothing. Its tools
                that write say so. A child of such a turn is incognito too.
            defer: Record the message only on `turn.accept()`, say once a guardrail has passed it.

        Raises:
            InvalidInputError: The message is not text, an id is blank, `count_tokens` has no
                `budget`, `parent` is not a turn, or this handle is itself a `turn.memory`.
            LimitError: The message is over 1 MiB.
            Refused: A `before_message` hook turned the message down.
        """
        from ._turn import Turn

        request = self._request(message, conversation, since, speaker, budget, count_tokens)
        if message_id is not None:
            checked_id(message_id, "message")
        if self._scope.actor.is_agent:
            raise InvalidInputError("This handle is already a turn's. Use the host's own.")
        if isinstance(parent, AsyncTurn):
            parent = parent.sync
        if parent is not None and not isinstance(parent, Turn):
            raise InvalidInputError(f"parent must be the turn itself, not {parent!r:.60}.")
        if not isinstance(record, bool):
            raise InvalidInputError(f"record must be True or False, not {record!r:.60}.")
        turn = Turn(self._scope, request, self._with_scope, message_id, resume, parent, record)
        turn._begin(message, role, outside, defer)
        return turn

    def context(
        self,
        message: str | None = None,
        *,
        conversation: str | None = None,
        since: str | None = None,
        speaker: str | None = None,
        budget: int | None = None,
        count_tokens: Callable[[str], int] | None = None,
    ) -> mindfile.Context:
        """The context that a turn would get, recording nothing.

        >>> _ = memory.remember("Is vegan")
        >>> first = memory.context()
        >>> _ = memory.remember("Lives in York")
        >>> news = memory.context(since=first.cursor).text
        >>> "Lives in York" in news, "Is vegan" in news
        (True, False)

        Args:
            message: What to recall for. The other arguments are as in `turn`.

        Raises:
            InvalidInputError: The message is not text, an id is blank, or `count_tokens` has no
                `budget`.
        """
        from ._prompt.context import build_context

        request = self._request(message, conversation, since, speaker, budget, count_tokens)
        actor = Actor("agent", f"agent:{self.agent}", conversation=conversation)
        as_agent = self._scope.acting_as(actor)
        context = build_context(as_agent, request)
        self._scope.hand_over(outside=context.outside)
        return context

    def remember(
        self,
        text: str,
        *,
        topic: str | None = None,
        section: str | None = None,
        until: date | str | None = None,
        replaces: str | mindfile.Note | None = None,
        pinned: bool = False,
        tags: Iterable[str] = (),
    ) -> mindfile.Change:
        """Add a note to the briefing or to a topic, unless it is there already.

        If the briefing is full the note goes to the topic `overflow`, and the result says so.

        >>> print(memory.remember("Lives in Leeds"))
        Saved in MEMORY.md.
        >>> print(memory.remember("Lives in York", replaces="Lives in Leeds"))
        Replaced a note in MEMORY.md.

        Args:
            topic: The subject to file it under. A topic is recalled when it is relevant; the
                briefing is in every turn.
            section: The heading to put it under, which is made if missing.
            tags: Tags to add to the topic, by which it can be listed and searched.
            until: The last day on which it holds, as a date or as "2030-01-31".
            replaces: The note that it supersedes: a `Note`, its id or its whole text. What
                stated the old note is from then on recalled only together with the new one.
            pinned: Keep it in the briefing, even a full one, and out of tidy's reach.

        Raises:
            InvalidInputError: The text is blank, `until` is no date, `replaces` fits notes in
                several places, or `pinned` comes with a topic.
            LimitError: The text is over 64 KiB.
            NotFoundError: `replaces` fits no note.
            Refused: A hook turned it down or, on `turn.memory`, the agent's policy did.
        """
        from ._remember import remember

        return remember(self._scope, text, topic, section, until, replaces, pinned, tags)

    def forget(
        self,
        note: str | mindfile.Note | None = None,
        *,
        topic: str | None = None,
        section: str | None = None,
        sources: bool = True,
        about: str | None = None,
        ids: Iterable[str] = (),
        conversation: str | None = None,
    ) -> mindfile.Change:
        """Remove a note, and hide the messages that it came from. The journal can undo both.

        The result's `related` lists lines that may tell of the same thing in other words. To
        destroy a text and its history, use `purge`.

        >>> _ = memory.remember("Is vegan")
        >>> print(memory.forget("Is vegan"))
        Forgot 1 note in MEMORY.md.

        Args:
            note: A `Note`, its id or its whole text. It may also be a sentence that was only said
                or logged.
            topic: The one topic to look in. Without it: the briefing, then the topics.
            section: The one heading to look under.
            sources: False removes only the note, and hides nothing.
            about: In place of a note, words for a subject. It only lists the related lines.
            ids: In place of a note, the ids of related lines to forget.
            conversation: In place of a note, take back all that came from this conversation: its
                notes and log lines go, notes that they replaced return, and its digest and its
                messages reach the agent no more.

        Raises:
            NotFoundError: There is no such note, sentence, topic or id. The message names any
                notes that are close.
            InvalidInputError: The text fits notes in several places. The message has their ids.
            Refused: A hook turned it down or, on `turn.memory`, the agent's policy did.
        """
        from ._forget.forget import forget_listed, forget_note
        from ._forget.take_back import take_back

        named = checked_list(ids, "ids")
        is_listing = about is not None or bool(named)
        ways = (note is not None) + is_listing + (conversation is not None)
        if ways != 1 or (note is None and (topic, section) != (None, None)):
            raise InvalidInputError(
                "Give a note's whole text or id, or about= and ids=, or else only conversation=."
            )
        if conversation is None and is_listing:
            return forget_listed(self._scope, named, about)
        if conversation is None:
            return forget_note(self._scope, note, topic, section, sources=sources)
        checked_id(conversation, "conversation")
        self._scope.notice_hand_edits(filter(None, [self._scope.own]))
        return self._scope.change("forget conversation", lambda d: take_back(d, conversation))

    def notes(
        self, *, topic: str | None = None, path: str | None = None, as_of: date | str | None = None
    ) -> list[mindfile.Note]:
        """The notes of the briefing, of a topic or of any file, expired and labelled ones too.

        >>> _ = memory.remember("Pays in euros", topic="Acme", section="Billing")
        >>> [(note.text, note.section, note.by) for note in memory.notes(topic="Acme")]
        [('Pays in euros', 'Billing', 'host')]

        Args:
            path: A file, as `files` names it, such as "memory/acme.md".
            as_of: Give the notes as they stood at the end of this day, or at this datetime.

        Raises:
            NotFoundError: There is no such topic or file, or the journal does not reach back to
                `as_of`. A missing briefing has no notes.
            InvalidInputError: Both `topic` and `path` are given.
            NotAllowedError: The file is not this audience's to read.
            UnreadableError: The file cannot be read as text.
        """
        from ._memory.notes import list_notes

        if topic is not None and path is not None:
            raise InvalidInputError("Give a topic or a path, not both.")
        if as_of is None:
            return self._scope.read(lambda reading: list_notes(reading, topic, path))
        from ._memory.notes import past_notes

        self._scope.notice_hand_edits(filter(None, [self._scope.own]))
        return self._scope.read(lambda reading: past_notes(reading, topic, path, as_of))

    def why(self, note: str | mindfile.Note, *, topic: str | None = None) -> mindfile.Provenance:
        """Who wrote a note and when, the words that it came from, and what it replaced.

        >>> with memory.turn("I have been vegan since May", conversation="t-42") as turn:
        ...     _ = turn.tools.call("memory_write", {"text": "Is vegan"})
        >>> why = memory.why("Is vegan")
        >>> why.by, why.sources[0].quote, why.sources[0].conversation
        ('agent:support', 'I have been vegan since May', 't-42')

        Args:
            note: A `Note`, its id or its whole text.
            topic: The one topic to look in. Without it: the briefing, then the topics.

        Raises:
            NotFoundError: There is no such note or topic. The message names any that are close.
            InvalidInputError: The text fits notes in several places. The message has their ids.
            NotAllowedError: The handle is a `turn.memory`.
        """
        from ._forget.provenance import why
        from ._forget.targets import Targets
        from ._memory.topic_names import existing_topic

        def look(reading: Reading) -> mindfile.Provenance:
            reading.refuse_agents("ask where a note came from")
            paths = [] if topic is None else [existing_topic(reading, topic)]
            return why(reading, Targets(reading).find_notes(note, paths)[0])

        self._scope.notice_hand_edits(filter(None, [self._scope.own]))
        return self._scope.read(look)

    def trust(
        self, note: str | mindfile.Note | None = None, *, path: str | None = None
    ) -> mindfile.Change:
        """Take the label `outside` off a note, or with only a path, off all of a file."""
        from ._memory.notes import trust

        if note is None and path is None:
            raise InvalidInputError("Give the note to trust, or the path of a file.")
        return self._scope.change("trust", lambda draft: trust(draft, note, path))

    def log(self, text: str) -> mindfile.Change:
        """Add an entry with the time to today's log.

        A log is for what happened. For what stays true, use `remember`.

        >>> _ = memory.log("Sent the invoice to Acme")
        >>> "Sent the invoice to Acme" in memory.context().text
        True

        Raises:
            InvalidInputError: The text is blank.
            LimitError: The text is over 64 KiB.
            Refused: A hook turned it down or, on `turn.memory`, the agent's policy did.
        """
        return self.logs.add(text)

    def meter(self) -> mindfile.Meter:
        """The briefing's lines and bytes against its budget."""
        from ._memory.stats import briefing_meter

        return self._scope.read(briefing_meter)

    def stats(self) -> mindfile.Stats:
        """How much this memory holds."""
        from ._memory.stats import stats_of

        return self._scope.read(stats_of)

    def copy_to(
        self,
        other: AgentMemory,
        *,
        topics: Iterable[str] = (),
        notes: Iterable[str | mindfile.Note] = (),
    ) -> mindfile.Change:
        """Copy topics, and notes into its briefing, to another handle as one change.

        Labels go with them, and nothing there is overwritten.
        """
        from ._topics import copy

        if not isinstance(other, AgentMemory):
            raise InvalidInputError(f"Copy to a handle such as ws.agent(...), not to {other!r}.")
        names = cast("list[str]", checked_list(topics, "topics"))
        chosen = cast("list[str | mindfile.Note]", checked_list(notes, "notes"))
        return copy(self._scope, other._scope, names, chosen)

    def pull(self, folder: str | os.PathLike[str], *, force: bool = False) -> list[str]:
        """Write the soul, the rules, the briefing, topics and logs into an agent's working folder.

        It returns their paths. Unless forced, it overwrites no text that was not pushed.
        """
        from ._memory.working_folder import pull

        return pull(self._scope, local_path(folder), self._instructions or "", force=force)

    def push(
        self,
        folder: str | os.PathLike[str],
        *,
        conversation: str | None = None,
        outside: bool = False,
    ) -> mindfile.Pushed:
        """Save the edits in a pulled folder as one turn of the agent's, under its policy.

        Where someone has saved a file meanwhile, the agent's new notes are appended to it.
        """
        from ._memory.working_folder import push

        turn = self.turn(conversation=conversation, outside=outside)
        return push(turn.memory._scope, local_path(folder))

    def conversation(self, id: str | None) -> mindfile.Conversation:
        """A conversation's messages. None is the agent's own, which turns that name none go to."""
        from ._memory.conversations import Conversation

        return Conversation(self._scope, id)

    def conversations(self) -> list[str]:
        """The ids of the conversations that have messages."""
        from ._core.state import conversation_id
        from ._memory.conversations import transcript_paths

        def look(reading: Reading) -> list[str]:
            reading.refuse_agents("list conversations")
            paths = transcript_paths(reading, reading.own)
            reading.audit("list", scanned=len(paths))
            return sorted(filter(None, (conversation_id(reading, path) for path in paths)))

        return self._scope.read(look)

    @property
    def files(self) -> mindfile.Files:
        """Files by their path from this audience's own space."""
        from ._files.files import Files

        return Files(self._scope, self._instructions or "")

    @property
    def topics(self) -> mindfile.Topics:
        """Notes by subject, one file each."""
        from ._topics import Topics

        return Topics(self._scope)

    @property
    def logs(self) -> mindfile.Logs:
        """The daily logs."""
        from ._memory.logs import Logs

        return Logs(self._scope)

    def suggest(self, text: str) -> mindfile.Change:
        """Offer a short note about this handle's person. It is saved only if they keep it.

        The status is "unchanged" if the note is kept, dismissed or waiting already.
        """
        from ._people.suggestions import suggest

        return suggest(self._scope, text)

    def propose_setting(self, name: str, value: bool | int, *, reason: str = "") -> mindfile.Change:
        """Ask the owner to change one of this agent's harmless settings, such as `tidy`."""
        from ._people.suggestions import propose_setting

        return propose_setting(self._scope, name, value, reason)

    @property
    def tidy(self) -> mindfile.Tidy:
        """Plan and apply a tidy, read its diaries, and restore from the archive."""
        from ._tidy.tidy import Tidy

        return Tidy(self._scope)

    def digest(self, conversation: str | None = None) -> mindfile.Change:
        """Have the model bring a conversation's digest up to date, say before compacting it.

        None is the agent's own conversation. With no new message, the model is not called.
        """
        from ._learn.digests import update

        assert self._scope.own is not None
        return update(self._scope, self._scope.own, _stem(conversation))

    def learn(
        self, conversation: str | None = None, *, instructions: str | None = None
    ) -> mindfile.Learned:
        """Have the model find lasting facts in a conversation's new messages, and save them.

        A fact is kept only if code finds its quote in a person's own message, and the judge agrees
        that the message states it. All that is kept is one change, under the agent's policy. With
        no new message from a person, the model is not called.

        Args:
            conversation: Its id. None is the agent's own conversation.
            instructions: What is worth keeping, in place of the setting `learn_instructions`.

        Raises:
            ModelError: There is no model, it or the judge failed, or a reply cannot be read. The
                messages are left for the next run.
            NotAllowedError: The agent's policy denies writing, or the handle is a `turn.memory`.
        """
        from ._learn.learn import learn

        return learn(self._scope, _stem(conversation), instructions)

    def before_compaction(
        self, conversation: str | None = None, *, keep_requests: bool = False
    ) -> mindfile.Learned | None:
        """Call this before you compact a history, as the adapters do.

        From then on recall finds the conversation's messages so far, and a full context has its
        digest, however few they are. If `learn` is on it also learns, at most once in ten minutes.
        It logs a failure in place of raising it.

        Args:
            keep_requests: Have a full context repeat the person's first and latest messages.
        """
        from ._memory.conversations import note_compaction

        stem = _stem(conversation)
        note_compaction(self._scope, stem, keep_requests)
        if not self._scope.read(lambda reading: reading.settings.learn):
            return None  # This spares Claude Code's hook the import below.
        from ._learn.background import learn_before_compaction

        return learn_before_compaction(self._scope, stem)

    def learning_diaries(self, *, limit: int | None = None) -> list[mindfile.LearningDiary]:
        """What each run of learning kept and refused, newest first."""
        from ._learn.progress import diaries

        if limit is not None:
            checked_count(limit, "limit")
        return self._scope.read(lambda reading: diaries(reading, limit))

    def archive_logs(self, before: date | str) -> mindfile.Change:
        """Move the logs of the days before this one to `memory/archive/`, out of recall."""
        from ._upkeep.retention import archive_logs

        day = checked_day(before, "before")
        return self._scope.change("archive logs", lambda d: archive_logs(d, d.own, day))

    def clean_logs(self, keep_days: int | None = None) -> mindfile.Change:
        """Delete the logs, archived ones too, that are older than `keep_days` or that setting."""
        from ._upkeep.retention import clean_logs

        if keep_days is not None:
            checked_count(keep_days, "keep_days", 1)
        return self._scope.change("clean logs", lambda d: clean_logs(d, d.own, keep_days))

    aturn = _async_turn(turn)
    acontext = async_form(context)
    aremember = async_form(remember)
    aforget = async_form(forget)
    anotes = async_form(notes)
    alog = async_form(log)
    adigest = async_form(digest)
    alearn = async_form(learn)
    abefore_compaction = async_form(before_compaction)
    awhy = async_form(why)

    async def arecall(self, query: str, **options: Unpack[SearchOptions]) -> mindfile.Hits:
        """`recall.search`, with the same options."""
        return await in_thread(lambda: self.recall.search(query, **options))

    async def aundo(self, id: str, *, merge: bool = False) -> mindfile.Change:
        """`journal.undo`: take back a change, or all that a turn wrote."""
        return await in_thread(lambda: self.journal.undo(id, merge=merge))

    def _with_scope(self, scope: Scope) -> Self:
        return type(self)(scope, self._instructions, self._tools)

    def _request(
        self,
        message: str | None,
        conversation: str | None,
        since: str | None,
        speaker: str | None,
        budget: int | None,
        count_tokens: Callable[[str], int] | None,
    ) -> ContextRequest:
        from ._format.transcripts import message_text
        from ._prompt import ContextRequest

        if conversation is not None:
            checked_id(conversation, "conversation")
        if speaker:
            checked_id(speaker, "speaker")
        if budget is not None:
            checked_count(budget, "budget")
        if count_tokens is not None and (budget is None or not callable(count_tokens)):
            raise InvalidInputError("count_tokens must be a function, and needs a budget.")
        text = "" if message is None else message_text(message)
        instructions = self._instructions or ""
        return ContextRequest(
            text, conversation, since, instructions, self._tools, budget, count_tokens, speaker
        )


def _stem(conversation: str | None) -> str:
    """Check a conversation's id, and return the stem of its files. None is the agent's own."""
    if conversation is not None:
        checked_id(conversation, "conversation")
    return conversation_name(conversation)
