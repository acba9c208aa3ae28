"""The calls of `Workspace` for purging, erasing and exporting."""

from __future__ import annotations

import os
from types import EllipsisType
from typing import TYPE_CHECKING

from .._core.identity import OWNER, Owner
from .._core.limits import checked_id
from .._errors import InvalidInputError
from .base import WorkspaceBase

if TYPE_CHECKING:
    from .._erasure import Erasure, PersonExport
    from .._memory.notes import Note


class ErasureCalls(WorkspaceBase):
    def purge(
        self,
        text: str | Note | None = None,
        *,
        path: str | None = None,
        conversation: str | None = None,
        dry_run: bool = False,
        force: bool = False,
    ) -> Erasure:
        """Remove a text or note, a file or a conversation for good, with its history.

        It reaches every memory, and cannot be undone. The result's `remaining` names what may
        still hold a copy. `force` allows a text that is too short to be safe. A `conversation`
        must be the only one of its id in the workspace.
        """
        from .._erasure import purge_conversation, purge_file, purge_text

        match text, path, conversation:
            case _, None, None if text is not None:
                return purge_text(self._scope, text, dry_run=dry_run, force=force)
            case None, _, None if path is not None:
                return purge_file(self._scope, path, dry_run=dry_run)
            case None, None, _ if conversation is not None:
                return purge_conversation(self._scope, conversation, dry_run=dry_run)
        raise InvalidInputError("Give one thing to purge: a text or note, path= or conversation=.")

    def erase(
        self,
        *,
        person: str | EllipsisType = ...,
        agent: str | EllipsisType = ...,
        dry_run: bool = False,
    ) -> Erasure:
        """Remove a person or an agent for good: their memory, messages in channels and id.

        It cannot be undone. The result's `remaining` names what may still hold something.
        """
        from .._erasure.erasing import erase
        from .._erasure.who import Who

        given: object = person
        if given is OWNER:
            raise InvalidInputError("The owner cannot be erased. Erase agents, or the workspace.")
        if (person is ...) == (agent is ...):
            raise InvalidInputError("Give either person= or agent= to erase.")
        if person is ...:
            return erase(self._scope, Who("agent", checked_id(agent, "agent")), dry_run=dry_run)
        return erase(self._scope, Who("person", checked_id(person, "person")), dry_run=dry_run)

    def export_person(
        self, person: str | Owner, to: str | os.PathLike[str] | None = None
    ) -> PersonExport:
        """All that is kept about a person. With `to`, it is also saved there as a zip archive."""
        from .._erasure import export_person

        return export_person(self._scope, person, to)
