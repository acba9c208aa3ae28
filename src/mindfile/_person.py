"""A person's own handle."""

from __future__ import annotations

import os

import mindfile

from ._core.changes import Change
from ._core.scope import Scope
from ._core.store import Store
from ._errors import InvalidInputError
from ._files.files import Files
from ._format.config import Role
from ._format.identity import Actor, Audience, Owner
from ._handle import Handle
from ._memory.notes import Note, trust
from ._people.suggestions import About


class Person(Handle):
    """What one person may see and change, with no agent in between. Made by `ws.person`.

    Paths start from the person's own folder (`ABOUT.md`), and anything else is `@/` and its path
    in the layout (`@/AGENTS.md`). The journal names the person as the author.
    """

    def __init__(self, store: Store, id: str | Owner) -> None:
        self._scope = Scope(store, Audience(None, id), Actor.of_person(id))
        self.id = id

    def __repr__(self) -> str:
        return f"Person({self.id!r})"

    @property
    def role(self) -> Role:
        """One of owner, admin, member and guest, as of now."""
        return self._scope.read(lambda reading: reading.config.members.role(self.id))

    def channels(self) -> list[str]:
        """The channels that list this person."""
        return self._scope.read(lambda r: sorted(r.config.members.channels_of(self.id, None)))

    @property
    def files(self) -> Files:
        """Their own files, what agents keep for them, and what they share with others."""
        return Files(self._scope)

    @property
    def about(self) -> About:
        """The notes about them that every agent gets."""
        return About(self._scope)

    def trust(self, note: str | Note | None = None, *, path: str | None = None) -> Change:
        """Take the label `outside` off a note in a file, or with only a path, off all of it."""
        if isinstance(note, Note):
            path = path or note.path
        if path is None:
            raise InvalidInputError("Give the path of the file that holds what is to be trusted.")
        return self._scope.change("trust", lambda draft: trust(draft, note, path))

    def purge(
        self,
        text: str | Note | None = None,
        *,
        path: str | None = None,
        dry_run: bool = False,
        force: bool = False,
    ) -> mindfile.Erasure:
        """Remove a text or note, or a file, for good from what they may write.

        It cannot be undone. The result's `remaining` names what may still hold a copy. `force`
        allows a text that is too short to be safe.
        """
        from ._erasure.purge import purge

        return purge(self._scope, text, path, None, dry_run=dry_run, force=force)

    def export(self, to: str | os.PathLike[str] | None = None) -> mindfile.PersonExport:
        """All that is kept about them. With `to`, it is also saved there as a zip archive."""
        from ._erasure.export import export_person

        return export_person(self._scope, self.id, to)
