"""Which workspace and whose memory a command is about, and as whom it acts."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mindfile import (
    OWNER,
    AgentMemory,
    Files,
    Hook,
    InvalidInputError,
    ModelError,
    NotAllowedError,
    NotFoundError,
    Workspace,
)

from ._output import Output, UsageError

if TYPE_CHECKING:
    from mindfile import Conversation, Hits, Person

DEFAULT_HOME = "~/.mindfile"
_FIXED_BY = {
    "agent": "MINDFILE_AS_AGENT",
    "person": "MINDFILE_PERSON",
    "channel": "MINDFILE_CHANNEL",
    "project": "MINDFILE_PROJECT",
}
#: As `--project`, it stands for the project of the working folder.
HERE = "."
_SIGNS_OF_A_WORKSPACE = (
    "mindfile.toml",
    ".mindfile/spaces",
    "agents",
    "people",
    "channels",
    "wiki",
)
_TIMEOUT_SECONDS = 600


class LastRecall(Hook):
    """Keeps the latest recall's result, which says why a context has no excerpts."""

    why: str | None = None

    def on_recall(self, hits: Hits) -> None:
        self.why = hits.why


class Session:
    def __init__(self, arguments: Namespace, output: Output) -> None:
        self.output = output
        self.last_recall = LastRecall()
        self._arguments = arguments
        self.is_agent = _FIXED_BY["agent"] in os.environ
        home = os.environ.get("MINDFILE_HOME", DEFAULT_HOME)
        given = {name: getattr(arguments, name) for name in _FIXED_BY if hasattr(arguments, name)}
        self.source: str = getattr(arguments, "workspace", home)
        self._audience: dict[str, Any] = given
        #: A channel that an agent names from outside it.
        self._named_channel: str | None = None
        #: Then its shell's own conversation, which shares the label `outside` with the channel's.
        self._own_chat: Conversation | None = None
        if self.is_agent:
            self._audience = {
                name: os.environ[by] for name, by in _FIXED_BY.items() if by in os.environ
            }
            if "channel" in given and "channel" not in self._audience:
                self._named_channel = given.pop("channel")
            is_other = self.source != home or not given.items() <= self._audience.items()
            if is_other or hasattr(arguments, "owner"):
                raise NotAllowedError("In agent mode the workspace and the audience are fixed.")
            if arguments.command.tool is None:
                raise NotAllowedError(
                    f"An agent cannot run `{arguments.command.name}`. Ask a person to."
                )
            self.check_tool(arguments.command.tool)
            if self._named_channel is not None:
                self._enter(self._named_channel)
        elif hasattr(arguments, "owner"):
            if "person" in given:
                raise UsageError("Give --owner or --person, not both.")
            self._audience["person"] = OWNER

    def _enter(self, channel: str) -> None:
        if self.agent not in self.workspace.channel(channel).agents:
            raise NotAllowedError(f"The agent {self.agent!r} is not in the channel {channel!r}.")
        self._own_chat = self.handle.conversation(self.turn_options["conversation"])
        del self.handle
        self._audience["channel"] = channel

    @cached_property
    def workspace(self) -> Workspace:
        if not self._arguments.command.creates and _holds_no_workspace(self.source):
            raise NotFoundError(
                f"There is no workspace at {self.source}. Check --workspace or MINDFILE_HOME."
            )
        name, command = (getattr(self._arguments, one, None) for one in ("model", "model_command"))
        if name is not None and command is not None:
            raise UsageError("Give --model or --model-command, not both.")
        model = load(name)
        if command is not None:
            model = command_model(command)
        workspace = Workspace(
            self.source, model=model, progress=self.output.progress, hooks=self.last_recall
        )
        if not self.is_agent and self._arguments.command.name != "hook":
            self._mention_unknown_ids(workspace)
        return workspace

    def _mention_unknown_ids(self, workspace: Workspace) -> None:
        """Any id is valid, so one that is mistyped would look like a memory that is empty."""
        from difflib import get_close_matches

        kinds = {"agent": workspace.agents}
        if not (creates := self._arguments.command.creates):
            kinds |= {"person": workspace.people, "channel": workspace.channels}
            kinds |= (
                {} if self._audience.get("project") == HERE else {"project": workspace.projects}
            )
        for kind, ids in kinds.items():
            if isinstance(id_ := self._audience.get(kind), str) and id_ not in (known := ids()):
                close = get_close_matches(id_, known, 3)
                close = close or [one for one in known if id_.lower() in one.lower()][:3]
                hint = f" Did you mean {' or '.join(close)}?" if close else ""
                if id_ and (close or not creates):
                    self.output.warn(f"Nothing is kept for the {kind} {id_!r} so far.{hint}")

    @property
    def agent(self) -> str | None:
        """The agent that was named, if any."""
        return self._audience.get("agent")

    @property
    def person(self) -> Any:
        return self._audience.get("person", OWNER)

    @cached_property
    def handle(self) -> AgentMemory:
        """The audience's memory, as the host has it."""
        audience = {name: id_ for name, id_ in self._audience.items() if name != "agent"}
        agents = [self.agent] if self.agent is not None else self.workspace.agents() or ["default"]
        if len(agents) > 1:
            raise InvalidInputError(f"Give --agent with one of: {', '.join(agents[:20])}.")
        if audience.get("project") != HERE:
            return self.workspace.agent(agents[0], **audience)
        del audience["project"]
        return self.workspace.agent(agents[0], **audience).in_folder(HERE)

    @property
    def turn_options(self) -> dict[str, Any]:
        """The arguments of an agent's turn.

        Each command is a new process. Only a named conversation lets the next command know that
        this one read untrusted content.
        """
        conversation = os.environ.get("MINDFILE_CONVERSATION", "shell")
        outside = os.environ.get("MINDFILE_OUTSIDE", "") not in ("", "0")
        outside = outside or (self._own_chat is not None and self._own_chat.outside)
        return {"conversation": conversation, "outside": outside} if self.is_agent else {}

    @cached_property
    def memory(self) -> AgentMemory:
        """The audience's memory, in agent mode under the agent's policy."""
        return self.handle.turn(**self.turn_options).memory if self.is_agent else self.handle

    @property
    def widest(self) -> Workspace | Person | AgentMemory:
        """The whole workspace, unless an agent, a person or a channel was named."""
        if not self._audience:
            return self.workspace
        return (
            self.workspace.person(self.person) if set(self._audience) == {"person"} else self.memory
        )

    def whole_workspace(self, *but: str) -> Workspace:
        self.refuse_audience(*but)
        return self.workspace

    def refuse_audience(self, *but: str) -> None:
        """Refuse an option such as --agent, unless it is in `but`, rather than ignore it."""
        if named := [name for name in self._audience if name not in but]:
            command = self._arguments.command.name
            raise UsageError(f"`{command}` cannot be limited to one {named[0]}.")

    def check_tool(self, name: str) -> None:
        if self.is_agent and name in self.workspace.settings(self.agent).deny:
            raise NotAllowedError(f"This agent's policy denies {name}. Tell the person instead.")

    def close(self) -> None:
        own = self._own_chat
        if own and "handle" in vars(self) and self.handle.conversation(own.id).outside:
            own.mark_outside()
        if "workspace" in vars(self):
            self.workspace.close()


def _holds_no_workspace(source: str) -> bool:
    """Catches a mistyped path: any folder opens as a workspace, and its files get journaled."""
    if not source or "://" in source:
        return False
    folder = os.path.expanduser(source)
    return not any(os.path.exists(os.path.join(folder, name)) for name in _SIGNS_OF_A_WORKSPACE)


def load(name: str | None) -> Any:
    """The object named `module:attribute`, from the current folder or the environment."""
    if name is None:
        return None
    module, _, attribute = name.partition(":")
    sys.path.append(os.getcwd())
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError, ValueError, TypeError) as error:
        raise InvalidInputError(f"Cannot load {name}: {error}. Write module:function.") from error


def text_of(words: list[str]) -> str:
    """The words of the command line, or for `-`, standard input."""
    try:
        data = sys.stdin.buffer.read() if words == ["-"] else " ".join(words).encode()
        return data.decode("utf-8-sig")
    except UnicodeError:
        raise InvalidInputError("The text is not UTF-8. Convert it first.") from None


def day_named(session: Session, word: str) -> date | None:
    if word == "today":
        return session.workspace.now().date()
    if word == "yesterday":
        return session.workspace.now().date() - timedelta(days=1)
    with suppress(ValueError):
        return date.fromisoformat(word) if re.fullmatch(r"\d{4}-\d\d-\d\d", word) else None
    return None


def _briefing(session: Session) -> str:
    memory = session.memory
    return "MEMORY.md" if memory.channel else session.workspace.settings(memory.agent).main_file


def _path(session: Session, word: str | None, topic: str | None) -> str:
    if topic is None and word in (None, "briefing"):
        return _briefing(session)
    if topic is None and word and ("." in word or "/" in word):
        with suppress(InvalidInputError):
            if word.lower().endswith(".md") or session.memory.files.exists(word):
                return word
    return session.memory.topics.get(topic or word or "").path


def file_named(session: Session, word: str | None, topic: str | None) -> tuple[Files, str]:
    """The file that a word means, and the handle that reaches it.

    `search` and `journal` print paths from the top of the workspace, so those are accepted too.
    If the audience's own space has a file at the same path, that one is meant.
    """
    if word and topic is not None:
        raise UsageError(f"Give {word!r:.60} or --topic, not both.")
    if word and (word.startswith("@/") or _is_only_wider(session, word)):
        return session.widest.files, word
    return session.memory.files, _path(session, word, topic)


def _is_only_wider(session: Session, path: str) -> bool:
    with suppress(InvalidInputError, NotAllowedError):
        if session.memory.files.exists(path):
            return False
    with suppress(InvalidInputError, NotAllowedError):
        return "." in path and session.widest.files.exists(path)
    return False


def command_model(command: str) -> Callable[[str], str]:
    """The command is split into words as a shell would, but none runs it."""
    try:
        # On Windows a backslash is part of a path.
        words = shlex.split(command.replace("\\", "\\\\") if sys.platform == "win32" else command)
    except ValueError as error:
        raise UsageError(f"Cannot read --model-command: {error}.") from None
    if not words or not (program := shutil.which(words[0])):
        raise UsageError(f"--model-command names no program that can be found: {command!r:.80}.")

    def ask(prompt: str) -> str:
        done = subprocess.run(
            [program, *words[1:]],
            input=prompt,
            env={**os.environ, "MINDFILE_MODEL_CALL": "1"},  # so that its hooks record nothing
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
        if done.returncode:
            said = done.stderr.strip()[-300:]
            raise ModelError(f"{words[0]} ended with the code {done.returncode}. {said}".strip())
        return done.stdout

    return ask
