"""`ws.members` and `ws.channel`: who belongs to the workspace, and who may take part in a channel.

Both are kept in `.mindfile/members.json`. Every call reads that file anew, so a change holds from
the next call on, in every process.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal

from .._core.audit import Event
from .._core.draft import Draft
from .._core.scope import Scope
from .._errors import InvalidInputError, NotFoundError
from .._format.checks import checked_id, checked_list, checked_person
from .._format.config import MEMBERS_FILE, ChannelRoster, Role, Roster, decode_roster
from .._format.identity import OWNER, Owner
from .._format.layout import ROOT, Space, channel_of, person_of
from ..storage import Put

_NOBODY = ChannelRoster((), ())


class Members:
    """Who belongs to the workspace. Anyone who is not listed is a guest."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def add(self, person: str, *, role: Literal["member", "admin"] = "member") -> None:
        """List a person, or change their role. Admins may also edit `AGENTS.md`."""
        _check_not_owner(person)
        if role not in ("member", "admin"):
            raise InvalidInputError(f"role must be member or admin, not {role!r:.40}.")

        def edit(old: Roster) -> Roster:
            return Roster({**old.roles, person: role}, old.channels)

        _update(self._scope, person_of(person), edit, role=role)

    def remove(self, person: str) -> None:
        """Make a person a guest, and take them out of every channel. Their memory stays."""
        _check_not_owner(person)

        def edit(old: Roster) -> Roster:
            if (new := old.without(ChannelRoster((person,), ()))) == old:
                raise NotFoundError(f"{person!r:.80} is no member. See ws.members.list().")
            return new

        _update(self._scope, person_of(person), edit, role="guest")

    def role(self, person: str | Owner) -> Role:
        """One of owner, admin, member and guest."""
        checked = checked_person(person)
        return self._scope.read(lambda reading: reading.config.members.role(checked))

    def list(self) -> dict[str, Role]:
        """The role of each admin and member, by id."""
        return self._scope.read(lambda reading: dict(sorted(reading.config.members.roles.items())))


class Channel:
    """A channel's member list. With one, only those on it can take a turn there."""

    def __init__(self, scope: Scope, id: str) -> None:
        self._scope = scope
        self.id = checked_id(id, "channel")

    def __repr__(self) -> str:
        return f"Channel({self.id!r})"

    @property
    def listed(self) -> bool:
        """False while the host alone decides who takes a turn here."""
        return self._stored() is not None

    @property
    def people(self) -> tuple[str | Owner, ...]:
        return found.people if (found := self._stored()) else ()

    @property
    def agents(self) -> tuple[str, ...]:
        return found.agents if (found := self._stored()) else ()

    def add(self, *, people: Iterable[str | Owner] = (), agents: Iterable[str] = ()) -> None:
        """Put people and agents on the list, which is made if missing. The owner is `OWNER`."""
        new = _named(people, agents)

        def edit(old: ChannelRoster) -> ChannelRoster:
            people = tuple(dict.fromkeys(old.people + new.people))
            return ChannelRoster(people, tuple(dict.fromkeys(old.agents + new.agents)))

        self._update(edit, joined=len(new.people + new.agents))

    def remove(self, *, people: Iterable[str | Owner] = (), agents: Iterable[str] = ()) -> None:
        """Take people and agents off the list. It holds from the next call, even within a turn."""
        gone = _named(people, agents)

        def edit(old: ChannelRoster) -> ChannelRoster:
            # A mistyped id must not pass for a removal.
            for id_ in {*gone.people} - {*old.people} | {*gone.agents} - {*old.agents}:
                raise NotFoundError(
                    f"{id_!r:.80} is not on the list of the channel {self.id!r:.80}, so nobody was "
                    "removed. See its people and agents."
                )
            return old.without(gone)

        self._update(edit, left=len(gone.people + gone.agents))

    def unlist(self) -> None:
        """Drop the list, which leaves it to the host who takes a turn here. The files stay."""
        self._update(lambda _: None, listed=False)

    def _update(
        self, edit: Callable[[ChannelRoster], ChannelRoster | None], **details: int
    ) -> None:
        """Store the list that `edit` makes of the present one, or drop it if that is None."""

        def edit_roster(old: Roster) -> Roster:
            channels = {**old.channels, self.id: edit(old.channels.get(self.id, _NOBODY))}
            return Roster(
                old.roles, {name: one for name, one in channels.items() if one is not None}
            )

        _update(self._scope, channel_of(self.id), edit_roster, **details)

    def _stored(self) -> ChannelRoster | None:
        return self._scope.read(lambda reading: reading.config.members.channels.get(self.id))


def _check_not_owner(person: object) -> None:
    if checked_person(person) is OWNER:
        raise InvalidInputError("The owner's role cannot change. Give another person's id.")


def _named(people: object, agents: object) -> ChannelRoster:
    """Check the ids that a caller gave, and return them as a list of members."""
    named = ChannelRoster(
        tuple(map(checked_person, checked_list(people, "people"))),
        tuple(checked_id(agent, "agent") for agent in checked_list(agents, "agents")),
    )
    if not any(named):
        raise InvalidInputError("Nobody is named. Give people=, agents= or both.")
    return named


def _update(
    scope: Scope, about: Space, edit: Callable[[Roster], Roster], **details: object
) -> None:
    """Store the roster that `edit` makes of the present one.

    The audit log of the space `about` records the change, with these details.
    """

    def build(draft: Draft) -> None:
        data = draft.view.read(MEMBERS_FILE)
        old = decode_roster(data)
        if (new := edit(old)) != old:
            draft.keep(ROOT, Put(MEMBERS_FILE, new.encode(), data))
            # It goes in that space's own log, so that no other log has the person's id.
            draft.events.append(Event(about, "write", (), details))

    scope.change("members", build, [ROOT])
