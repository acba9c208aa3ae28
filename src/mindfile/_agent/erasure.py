"""The calls of `AgentMemory` for purging."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._errors import InvalidInputError
from .base import AgentBase

if TYPE_CHECKING:
    from .._erasure import Erasure
    from .._memory.notes import Note


class ErasureCalls(AgentBase):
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

        It reaches what this audience may write, and cannot be undone. The result's `remaining`
        names what may still hold a copy. `force` allows a text that is too short to be safe.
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
