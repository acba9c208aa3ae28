"""The calls of `Workspace` for members, proposals, the wiki and the audit log."""

from __future__ import annotations

from datetime import datetime
from types import EllipsisType
from typing import TYPE_CHECKING

from .._core.audit import Action
from .._core.identity import Owner
from .base import WorkspaceBase, checked_person

if TYPE_CHECKING:
    from .._people.audit_log import AuditEntry
    from .._people.membership import Channel, Members
    from .._people.person import Person
    from .._people.proposals import Proposals
    from .._wiki.wiki import Wiki


class PeopleCalls(WorkspaceBase):
    @property
    def members(self) -> Members:
        """The admins and the members."""
        from .._people.membership import Members

        return Members(self._scope)

    def channel(self, id: str) -> Channel:
        """A channel's list of people and agents."""
        from .._people.membership import Channel

        return Channel(self._scope, id)

    def person(self, id: str | Owner) -> Person:
        """A person's own handle, for a screen of theirs. The host must know that it is them."""
        from .._people.person import Person

        return Person(self._store, checked_person(id))

    @property
    def proposals(self) -> Proposals:
        """All that waits for a person, from every audience."""
        from .._people.proposals import Proposals

        return Proposals(self._scope)

    @property
    def wiki(self) -> Wiki:
        """Every page, those of all channels too."""
        from .._wiki.wiki import Wiki

        return Wiki(self._scope)

    def audit(
        self,
        *,
        person: str | Owner | EllipsisType = ...,
        channel: str | EllipsisType = ...,
        by: str | None = None,
        action: Action | None = None,
        path: str | None = None,
        turn: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> list[AuditEntry]:
        """Who read, listed, wrote, proposed or was refused what, newest first.

        `person` or `channel` picks one audience's log. `by` is such as "agent:support", and `path`
        a file or a folder of the layout. `since` is included and `until` is not.
        """
        from .._people.audit_log import entries, folders_of

        folders = folders_of(person, channel)
        return entries(self._scope, folders, by, action, path, turn, since, until, limit)
