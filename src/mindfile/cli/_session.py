"""Which workspace and whose memory a command is about, and as whom it acts.

A person chooses the audience with options such as `--agent` and `--person`. In agent mode, which
`MINDFILE_AS_AGENT` turns on, the environment fixes the audience, and the command acts as that agent
under its policy. The workspace is opened only when a command first asks for it.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mindfile import OWNER, Hook, InvalidInputError, NotAllowedError, NotFoundError, Workspace

from ._output import Output, UsageError

if TYPE_CHECKING:
    from mindfile import AgentMemory, Conversation, Files, Hits, Person

    from . import Command

DEFAULT_HOME = "~/.mindfile"
#: Each part of an audience, with the variable that sets it in agent mode.
_FIXED_BY = {
    "agent": "MINDFILE_AS_AGENT",
    "person": "MINDFILE_PERSON",
    "channel": "MINDFILE_CHANNEL",
    "project": "MINDFILE_PROJECT",
}
#: As `--project`, it stands for the project of the working folder.
_HERE = "."
#: A folder that has none of these is not a workspace.
_SIGNS = ("mindfile.toml", ".mindfile/spaces", "agents", "people", "channels", "wiki")


class _LastRecall(Hook):
    """Keeps the reason why the latest recall gave no excerpts, for `mindfile context` to print."""

    why: str | None = None

    def on_recall(self, hits: Hits) -> None:
        self.why = hits.why


class Session:
    """One run of a command."""

    def __init__(self, given: dict[str, Any], output: Output) -> None:
        """Take the shared options out of `given`, so that only the command's own are left."""
        self.output = output
        self.command: Command = given.pop("command")
        self.is_agent = _FIXED_BY["agent"] in os.environ
        self.last_recall = _LastRecall()
        #: A command that takes a model sets this before it uses the workspace.
        self.model: Callable[[str], Any] | None = None
        is_owner, home = given.pop("owner", False), os.environ.get("MINDFILE_HOME", DEFAULT_HOME)
        #: The workspace's folder or address.
        self.source: str = given.pop("workspace", home)
        #: The parts of the audience that were named, such as {"agent": "support"}.
        self.audience = {name: given.pop(name) for name in _FIXED_BY if name in given}
        #: The conversation of an agent's shell, while the agent visits a channel.
        self._own_chat: Conversation | None = None
        if self.is_agent:
            self._act_as_agent(is_elsewhere=self.source != home or is_owner)
        elif is_owner:
            if "person" in self.audience:
                raise UsageError("Give --owner or --person, not both.")
            self.audience["person"] = OWNER

    def _act_as_agent(self, *, is_elsewhere: bool) -> None:
        """Take the audience from the environment, and refuse options that name another.

        The one exception is `--channel`: an agent may visit a channel that it belongs to.
        """
        given = self.audience
        self.audience = {name: os.environ[by] for name, by in _FIXED_BY.items() if by in os.environ}
        channel = None if "channel" in self.audience else given.pop("channel", None)
        if is_elsewhere or not given.items() <= self.audience.items():
            raise NotAllowedError("In agent mode the workspace and the audience are fixed.")
        if self.command.tool is None:
            raise NotAllowedError(f"An agent cannot run `{self.command.name}`. Ask a person to.")
        self.check_tool(self.command.tool)
        if channel is None:
            return
        if self.agent not in self.workspace.channel(channel).agents:
            raise NotAllowedError(f"The agent {self.agent!r} is not in the channel {channel!r}.")
        self._own_chat = self.handle.conversation(self.turn_options["conversation"])
        del self.handle  # It is made again, for the channel.
        self.audience["channel"] = channel

    @cached_property
    def workspace(self) -> Workspace:
        # Any folder opens as a workspace, and its files then get journaled. So a mistyped path
        # has to be caught first.
        is_folder = self.source and "://" not in self.source
        signs = (os.path.join(os.path.expanduser(self.source), name) for name in _SIGNS)
        if is_folder and not self.command.creates and not any(map(os.path.exists, signs)):
            raise NotFoundError(
                f"There is no workspace at {self.source}. Check --workspace or MINDFILE_HOME."
            )
        hooks = [self.last_recall] if self.command.name == "context" else []
        workspace = Workspace(
            self.source, model=self.model, progress=self.output.progress, hooks=hooks
        )
        if not self.is_agent and self.command.name != "hook":
            self._warn_if_unknown("agent", workspace.agents)
            if not self.command.creates:
                self._warn_if_unknown("person", workspace.people)
                self._warn_if_unknown("channel", workspace.channels)
                if self.audience.get("project") != _HERE:
                    self._warn_if_unknown("project", workspace.projects)
        return workspace

    def _warn_if_unknown(self, kind: str, ids: Callable[[], list[str]]) -> None:
        """Any id is valid, so without a warning a mistyped one would look like an empty memory."""
        id_ = self.audience.get(kind)
        if id_ and isinstance(id_, str) and id_ not in (known := ids()):
            from difflib import get_close_matches

            close = get_close_matches(id_, known, 3)
            close = close or [one for one in known if id_.lower() in one.lower()][:3]
            hint = f" Did you mean {' or '.join(close)}?" if close else ""
            if close or not self.command.creates:
                self.output.warn(f"Nothing is kept for the {kind} {id_!r} so far.{hint}")

    @property
    def agent(self) -> str | None:
        """The agent that was named, if any."""
        return self.audience.get("agent")

    @cached_property
    def handle(self) -> AgentMemory:
        """The audience's memory, with the host's rights."""
        audience = {name: id_ for name, id_ in self.audience.items() if name != "agent"}
        agents = [self.agent] if self.agent is not None else self.workspace.agents() or ["default"]
        if len(agents) > 1:
            raise InvalidInputError(f"Give --agent with one of: {', '.join(agents[:20])}.")
        if audience.get("project") != _HERE:
            return self.workspace.agent(agents[0], **audience)
        del audience["project"]
        return self.workspace.agent(agents[0], **audience).in_folder(_HERE)

    @property
    def turn_options(self) -> dict[str, Any]:
        """The arguments of an agent's turn. Outside agent mode there are none.

        Each command is a new process. Only a named conversation lets the next command know that
        this one read untrusted content.
        """
        conversation = os.environ.get("MINDFILE_CONVERSATION", "shell")
        outside = os.environ.get("MINDFILE_OUTSIDE", "") not in ("", "0")
        outside = outside or (self._own_chat is not None and self._own_chat.outside)
        return {"conversation": conversation, "outside": outside} if self.is_agent else {}

    @cached_property
    def memory(self) -> AgentMemory:
        """The audience's memory. In agent mode, the agent's policy applies to it."""
        return self.handle.turn(**self.turn_options).memory if self.is_agent else self.handle

    @property
    def widest(self) -> Workspace | Person | AgentMemory:
        """All that the options allow: the whole workspace, one person's part, or one memory."""
        if set(self.audience) == {"person"}:
            return self.workspace.person(self.audience["person"])
        return self.memory if self.audience else self.workspace

    def whole_workspace(self, *but: str) -> Workspace:
        """Return the workspace, for a command that takes no audience but the parts in `but`."""
        self.refuse_audience(*but)
        return self.workspace

    def refuse_audience(self, *but: str) -> None:
        """Refuse an option such as --agent, unless it is in `but`, rather than ignore it."""
        if named := [name for name in self.audience if name not in but]:
            raise UsageError(f"`{self.command.name}` cannot be limited to one {named[0]}.")

    def check_tool(self, name: str) -> None:
        """In agent mode, refuse to go on if the agent's policy denies this tool."""
        if self.is_agent and name in self.workspace.settings(self.agent).deny:
            raise NotAllowedError(f"This agent's policy denies {name}. Tell the person instead.")

    def day_named(self, word: str | None) -> date | None:
        """Return the day that `today`, `yesterday` or `2030-03-05` means, and otherwise None."""
        if word in ("today", "yesterday"):
            return self.workspace.now().date() - timedelta(days=1 if word == "yesterday" else 0)
        with suppress(ValueError):
            if word and re.fullmatch(r"\d{4}-\d\d-\d\d", word):
                return date.fromisoformat(word)
        return None

    def file_named(self, word: str | None, topic: str | None = None) -> tuple[Files, str]:
        """Return the files that reach what a word means, and its path among them.

        The word is `briefing` (the default), a day, a path or a topic's name. `search` and
        `journal` print paths from the top of the workspace, so those are accepted too. If the
        audience's own space has a file at the same path, that one is meant.
        """
        if word and topic is not None:
            raise UsageError(f"Give {word!r:.60} or --topic, not both.")
        if day := self.day_named(word):
            return self.memory.files, f"memory/{day}.md"
        if word and (word.startswith("@/") or self._is_only_wider(word)):
            return self.widest.files, word
        memory = self.memory
        if word and ("." in word or "/" in word):
            with suppress(InvalidInputError):
                if word.lower().endswith(".md") or memory.files.exists(word):
                    return memory.files, word
        if topic is None and word in (None, "briefing"):
            main_file = self.workspace.settings(memory.agent).main_file
            return memory.files, "MEMORY.md" if memory.channel else main_file
        return memory.files, memory.topics.get(topic or word or "").path

    def _is_only_wider(self, path: str) -> bool:
        with suppress(InvalidInputError, NotAllowedError):
            if self.memory.files.exists(path):
                return False
        with suppress(InvalidInputError, NotAllowedError):
            return "." in path and self.widest.files.exists(path)
        return False

    def close(self) -> None:
        # An agent that has read untrusted content in a channel takes the label back to its shell.
        own = self._own_chat
        if own and "handle" in vars(self) and self.handle.conversation(own.id).outside:
            own.mark_outside()
        if "workspace" in vars(self):
            self.workspace.close()


def text_of(words: list[str]) -> str:
    """Return the words of the command line as one text. The word `-` stands for standard input."""
    try:
        data = sys.stdin.buffer.read() if words == ["-"] else " ".join(words).encode()
        return data.decode("utf-8-sig")
    except UnicodeError:
        raise InvalidInputError("The text is not UTF-8. Convert it first.") from None
