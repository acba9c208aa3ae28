"""Which agent and which person here get the memory of each one that the source names."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from .._errors import InvalidInputError, NotFoundError
from .._format.checks import checked_id
from .._format.identity import OWNER, Owner, speaker_of
from .._format.layout import digest
from .._text.encoding import readable
from .._text.secrets import mask_secrets
from .chats import Sender

#: What OpenClaw calls the agent whose workspace has no name.
MAIN = "main"

#: How the ids begin that an import makes up for OpenClaw's groups, and for unknown senders.
STRANGER = "openclaw-"
_PLAIN_ID = re.compile(r"[\w.:-]{1,80}", re.ASCII)

Agents = dict[str | None, str]


class Senders:
    """Decides who each sender of a chat is.

    A sender is only the owner, or a person who is known here, if the caller says so. Anyone else
    becomes a new person, whose id has a prefix so that no choice of name can pass for a member.
    """

    def __init__(self, given: object, user: str | Owner, users: Collection[str]) -> None:
        """`user` gets the messages that name no sender. `users` have a folder in the source."""
        if not isinstance(given, Mapping | None):
            raise InvalidInputError('senders must be a mapping such as {"77": mindfile.OWNER}.')
        self._given: dict[str, str | Owner] = {
            str(key): person if person is OWNER else checked_id(person, "person")
            for key, person in (given or {}).items()
        }
        self._user, self._users = user, users
        #: For each key of `given`, the senders whom it has matched, by their ids.
        self._matched: dict[str, dict[str | None, str]] = {}
        #: The person that each sender has become.
        self.found: dict[str, str | Owner] = {}

    def place(self, sender: Sender | None) -> tuple[str | Owner, str]:
        """Return the person, and the speaker's name for their messages."""
        if sender is None:
            return self._user, speaker_of(self._user)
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
        return person, speaker_of(person if keys else name)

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


def chosen_agents(
    given: str | Mapping[str, str] | None,
    found: Collection[str | None],
    existing: Collection[str],
    source: Path,
) -> Agents:
    """Map each wanted agent of the source to its id here. The key None is its unnamed agent."""
    names = [name for name in found if name is not None]
    own: Agents = {name: _usable(name, names, existing) for name in names}
    by_name: dict[str, str | None] = {id_: name for name, id_ in own.items()}
    by_name |= {name: name for name in names}
    if isinstance(given, Mapping):
        if None in found:
            by_name.setdefault(MAIN, None)
        if unknown := [name for name in given if name not in by_name]:
            known = ", ".join(sorted(map(repr, by_name))) or "none by name"
            raise NotFoundError(f"{source} has no agent {unknown[0]!r}. It has {known}.")
        return {by_name[name]: checked_id(agent, "agent") for name, agent in given.items()}
    if given is None:
        if None in found:
            raise InvalidInputError(f"{source} does not say whose it is. Give agent=.")
        return own
    checked_id(given, "agent")
    if given in by_name:
        return {by_name[given]: given}
    return {**own, None: given} if None in found else dict.fromkeys(own, given)


def _usable(name: str, others: Collection[str], existing: Collection[str]) -> str:
    """Claude Code names a project `-Users-ann-app`, which a command line takes for an option."""
    name = checked_id(readable(name), "agent")
    shorter = name.lstrip("-") or "root"
    return name if name in existing or shorter in others else shorter
