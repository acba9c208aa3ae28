"""What a feature is given in order to read: the workspace's contents, and a way to hand them on.

`Scope.read` makes a `Reading` for each call. Its base class in `contents.py` finds and reads what
is stored. Whatever the feature then passes to its caller must go through `reading.disclose`.
"""

from __future__ import annotations

from .._errors import NotFoundError
from .._format.layout import Space, locate
from .._format.records import File
from .._format.retractions import Retractions
from .contents import Contents, once_per_call
from .disclosure import Disclosure
from .hand_edits import changed_names, hand_edits
from .note_edits import follow


class Reading(Contents):
    @property
    def disclose(self) -> Disclosure:
        """The way for any text or name to reach the caller."""
        return Disclosure(self)

    @once_per_call
    def retractions(self, space: Space) -> Retractions:
        """Return what is hidden in a space, also by hand edits that the journal has not seen.

        If the owner deletes a note in an editor, its sources must be hidden from the very next
        call on, and that call may be one which cannot write.
        """
        found = self.stored_retractions(space)
        names = changed_names(self, space) if self.sources(space).lines else ()
        if names and (found.fates or not self.history(space).heads.keys().isdisjoint(names)):
            added, removed, _ = follow(self, space, hand_edits(self, space, names))
            found = found.changed(space, added, removed)
        if space.project_folder and (names := changed_names(self, space.base)):
            edits = hand_edits(self, space.base, names)
            added, removed, _ = follow(self, space.base, edits, said_in=space)
            found = found.changed(space, added, removed)
        return found

    def existing(self, path: str) -> File:
        """Return the file, or raise `NotFoundError` with the names that are close to it."""
        if file := self.file(path):
            return file
        raise NotFoundError(f"{self.shown(path)} does not exist. {self.suggestion(path)}")

    def suggestion(self, path: str) -> str:
        """Return advice for a caller who named a file that does not exist."""
        from difflib import get_close_matches

        if not self.permits("list"):
            return "Check the path."
        space, name = locate(path)
        known = list(self.readable(space))
        ranked = get_close_matches(name, known, len(known) + 1, 0.8)
        close = [self.shown(one) for one in self.disclose.hints(map(space.path, ranked))[:3]]
        return f"Did you mean {' or '.join(close)}?" if close else "List the files to see which do."
