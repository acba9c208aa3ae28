"""The calls of `AgentMemory` for the wiki and proposals."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._core.changes import Change
from .base import AgentBase

if TYPE_CHECKING:
    from .._people.proposals import Proposals
    from .._wiki.wiki import Wiki


class PeopleCalls(AgentBase):
    @property
    def wiki(self) -> Wiki:
        """The pages that this audience may read."""
        from .._wiki.wiki import Wiki

        return Wiki(self._scope)

    @property
    def proposals(self) -> Proposals:
        """What this audience's turns have proposed, and a person has yet to decide."""
        from .._people.proposals import Proposals

        return Proposals(self._scope)

    def suggest(self, text: str) -> Change:
        """Offer a short note about this handle's person. It is saved only if they keep it.

        The status is "unchanged" if the note is kept, dismissed or waiting already.
        """
        from .._people.about import suggest

        return suggest(self._scope, text)

    def propose_setting(self, name: str, value: bool | int, *, reason: str = "") -> Change:
        """Ask the owner to change one of this agent's harmless settings, such as `tidy`."""
        from .._people.tuning import propose_setting

        return propose_setting(self._scope, name, value, reason)
