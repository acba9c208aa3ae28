"""`purge`, as a workspace and an agent's memory both have it."""

from __future__ import annotations

from .._core.scope import Scope
from .._errors import InvalidInputError
from .._memory.notes import Note
from .purge_file import purge_conversation, purge_file
from .purge_text import purge_text
from .results import Erasure


def purge(
    scope: Scope,
    text: str | Note | None,
    path: str | None,
    conversation: str | None,
    *,
    dry_run: bool,
    force: bool,
) -> Erasure:
    match text, path, conversation:
        case _, None, None if text is not None:
            return purge_text(scope, text, dry_run=dry_run, force=force)
        case None, _, None if path is not None:
            return purge_file(scope, path, dry_run=dry_run)
        case None, None, _ if conversation is not None:
            return purge_conversation(scope, conversation, dry_run=dry_run)
    raise InvalidInputError("Give one thing to purge: a text or note, path= or conversation=.")
