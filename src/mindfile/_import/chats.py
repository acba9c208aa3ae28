"""One conversation of another tool, as each tool's reader puts it together.

A reader goes through a transcript and tells a `Chat` what happens in it. The chat keeps what people
said and what the agent answered, and counts everything else for the report. The rules that hold for
every tool are here: for example, an answer given after a web search is marked as from outside.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import IO, Any, NamedTuple

from .._errors import InvalidInputError, NotFoundError
from .._format.checks import checked_person, read_json
from .._format.identity import Audience, Owner, speaker_of
from .._format.layout import digest
from .._format.settings import Role
from .._text.encoding import readable
from .._text.secrets import mask_secrets

# The kinds of things that are left out, as the report names them.
DAMAGED = "damaged entries"
THINKING = "thoughts"
ATTACHMENTS = "attached, pasted or quoted pieces"
BRANCHES = "entries that were edited or rewound"
UNKNOWN = "messages of an unknown kind"
NOT_TYPED = "prompts that no person typed"

_READS_THE_WEB = re.compile(r"web|fetch|brows|http|url|mail|search_?(?:engine|news)", re.IGNORECASE)
#: Text before a tool call that is longer than this is an answer, and not a remark on the work.
_LONGEST_REMARK = 500


class Sender(NamedTuple):
    """Someone whom a gateway names. They choose their name, and their chat service gives the id."""

    name: str
    id: str | None = None

    def __str__(self) -> str:
        return self.name if self.id in (None, self.name) else f"{self.name} ({self.id})"


class Spoken(NamedTuple):
    """One message, as the transcript has it."""

    id: object
    role: Role
    text: str
    #: The time, in whatever form the tool wrote it.
    time: object
    #: Who said it or, for an answer, to whom it was given. None is the tool's own user.
    sender: Sender | None = None
    outside: bool = False


class Remembered(NamedTuple):
    """A memory that the tool's model saved during a chat, or with a heading, an instruction."""

    heading: str | None
    text: str
    time: object


class Chat:
    def __init__(self, left_out: Counter[str], id: str | None = None) -> None:
        """`id` is the conversation's id in the tool, if the file's name is not that."""
        self.id = id
        self.left_out = left_out
        self.title: object = None
        #: For a group chat, the group's id. It is empty if the transcript does not give one.
        self.group: str | None = None
        self.said: list[Spoken] = []
        self.remembered: list[Remembered] = []
        self.has_read_web = False
        #: Who sends the prompts, and gets the answers. A gateway's reader sets it for each prompt.
        self.sender: Sender | None = None
        #: While this is true, answers are left out. It ends when a person speaks.
        self.is_unattended = True
        #: Where in `said` the current turn's answers begin, and whether a tool call came last.
        self._turn_start, self._has_called_tool = 0, False

    def hear(self, id: object, text: str, time: object, role: Role = "person") -> None:
        """Add a prompt of `sender`, which begins a turn."""
        if text:
            is_outside = role == "agent" and self.has_read_web
            self.said.append(Spoken(id, role, text, time, self.sender, is_outside))
        self.is_unattended = False
        self.begin_turn()

    def begin_turn(self) -> None:
        self._turn_start, self._has_called_tool = len(self.said), False

    def pass_over_run(self) -> None:
        """Leave out a prompt that no person sent, and the agent's answers to it."""
        self.left_out[NOT_TYPED] += 1
        self.is_unattended = True

    def answer(self, id: object, text: str, time: object) -> None:
        """Add the agent's words, and drop its earlier remarks such as "Let me read the view"."""
        turn = self.said[self._turn_start :]
        if not text or (turn and turn[-1].text == text):
            return
        if self.is_unattended:
            self.left_out["answers to no person's message"] += 1
            return
        if self._has_called_tool:
            answers = [one for one in turn if len(one.text) > _LONGEST_REMARK]
            self.left_out["remarks between tool calls"] += len(turn) - len(answers)
            self.said[self._turn_start :], self._has_called_tool = answers, False
        self.said.append(Spoken(id, "agent", text, time, self.sender, self.has_read_web))

    def call_tool(self, name: object) -> None:
        self.left_out["tool calls"] += 1
        self._has_called_tool = True
        self.see_tool(name)

    def see_tool(self, name: object) -> None:
        """Note a tool's use. If its name suggests the web, later answers are from outside."""
        self.has_read_web |= bool(_READS_THE_WEB.search(str(name)))

    def see_parts(self, content: object) -> None:
        """Take note of the parts of a message that are not text."""
        for call in parts_of(content, "toolCall", "tool_use", "server_tool_use"):
            self.call_tool(call.get("name"))
        self.left_out[THINKING] += len(parts_of(content, "thinking"))
        self.left_out[ATTACHMENTS] += len(parts_of(content, "image", "document"))


def entries_in(file: IO[str], left_out: Counter[str]) -> Iterator[dict[str, Any]]:
    """Yield the JSON object on each line of a file, and an empty one for a damaged line."""
    try:
        for line in filter(str.strip, file):
            entry = read_json(line, lambda it: {**it})
            left_out[DAMAGED] += entry is None
            yield entry or {}
    except UnicodeError:  # a file in UTF-16 ends in half a character
        left_out[DAMAGED] += 1


def field(value: object, key: str) -> Any:
    """Return a value of a JSON object, or None if it lacks the key or is no object at all."""
    return value.get(key) if isinstance(value, dict) else None


def parts_of(content: object, *types: str) -> list[dict[str, Any]]:
    """Return the parts of a message's content that have one of these types."""
    parts = content if isinstance(content, list) else []
    return [part for part in parts if field(part, "type") in types]


def text_of(content: object) -> str:
    """Return the text of a message's content, which is a string or a list of parts."""
    texts = [content, *(part.get("text") for part in parts_of(content, "text"))]
    return "\n\n".join(text for text in texts if isinstance(text, str)).replace("\r\n", "\n")


#: How the ids begin that an import makes up for OpenClaw's groups, and for unknown senders.
STRANGER = "openclaw-"


_PLAIN_ID = re.compile(r"[\w.:-]{1,80}", re.ASCII)


class Senders:
    """Decides who each sender of a chat is.

    A sender is only the owner, or a person who is known here, if the caller says so. Anyone else
    becomes a new person, whose id has a prefix so that no choice of name can pass for a member.
    """

    def __init__(self, given: object, users: Collection[str]) -> None:
        """`given` is the caller's `senders`, and `users` are those with a folder in the source."""
        if not isinstance(given, Mapping | None):
            raise InvalidInputError('senders must be a mapping such as {"77": mindfile.OWNER}.')
        self._given: dict[str, str | Owner] = {
            str(key): checked_person(person) for key, person in (given or {}).items()
        }
        self._users = users
        #: For each key of `given`, the senders whom it has matched, by their ids.
        self._matched: dict[str, dict[str | None, str]] = {}
        #: The person that each sender has become.
        self.found: dict[str, str | Owner] = {}

    def place(
        self, sender: Sender | None, peer: str | None, audience: Audience
    ) -> tuple[Audience, str | None, str | None]:
        """Return whose memory a sender's messages go to, and their `speaker` and `person`.

        `peer` is the id of the one with whom the whole chat is, if that is known.
        """
        if peer and not (sender and sender.id):
            sender = Sender(sender.name if sender else peer, peer)
        if sender is None:
            return audience, None if audience.channel else audience.speaker, None
        name, label = (
            mask_secrets(readable(one)).replace("\0", " ") for one in (sender.name, str(sender))
        )
        keys = [key for key in (label, sender.id, name) if key is not None and key in self._given]
        for key in keys:
            self._matched.setdefault(key, {})
        person: str | Owner
        if keys:
            self._matched[keys[0]][sender.id] = label
            person = self._given[keys[0]]
        elif sender.id and sender.id in self._users:
            person = sender.id
        else:
            person = STRANGER + plain_id((sender.id or name).lstrip("+@"))
        self.found[label] = person
        own, speaker = audience._replace(person=person), speaker_of(person if keys else name)
        if not audience.channel:
            return own, speaker, None
        return audience, speaker, own.speaker if own.speaker != speaker else None

    def check(self) -> None:
        """Refuse a key that has matched nobody, or two people. Call it once all were placed."""
        for key in self._given:
            if key not in self._matched:
                known = ", ".join(sorted(self.found)) or "none by name"
                raise NotFoundError(
                    f"The chats have no sender {key!r:.80}. They have {known:.2000}."
                )
            if len(labels := [label for id_, label in self._matched[key].items() if id_]) > 1:
                raise InvalidInputError(
                    f"Several senders are called {key!r}: {', '.join(labels)}. Give an id instead."
                )


def plain_id(id_: object) -> str:
    """Return another tool's id as it is if it is short and plain, and otherwise its hash."""
    return str(id_) if _PLAIN_ID.fullmatch(str(id_)) else digest(str(id_))
