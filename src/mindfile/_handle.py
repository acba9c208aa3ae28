"""What a workspace, an agent's memory and a person's handle all offer.

The three differ in how far they reach, and their `Scope` decides that. Each feature is imported
when it is first used, so that opening a workspace stays quick.
"""

from __future__ import annotations

from collections.abc import Callable

import mindfile

from ._core.scope import Scope


class Handle:
    """The base of `Workspace`, `AgentMemory` and `Person`."""

    _scope: Scope
    purge: Callable[..., mindfile.Erasure]

    @property
    def journal(self) -> mindfile.Journal:
        """The changes to all that this handle may write, and undo."""
        from ._memory.journal import Journal

        return Journal(self._scope)

    @property
    def recall(self) -> mindfile.Recall:
        """Ranked search over all that this handle may read.

        A workspace searches what is the owner's: every agent's home, and the shared files.
        """
        from ._recall.recall import Recall

        return Recall(self._scope)

    @property
    def wiki(self) -> mindfile.Wiki:
        """The pages that this handle may read. A workspace has those of all channels too."""
        from ._wiki.wiki import Wiki

        return Wiki(self._scope, self.purge)

    @property
    def proposals(self) -> mindfile.Proposals:
        """What agents have proposed and a person has yet to decide.

        A workspace has those of every audience. Any other handle has those of its own turns, and a
        person also has those of their channels.
        """
        from ._people.proposals import Proposals

        return Proposals(self._scope)

    def review(self) -> list[mindfile.ReviewItem]:
        """All that waits for a person: proposals, oldest first, then notes and pages from outside.

        >>> with memory.turn("Fwd: our new hours", outside=True) as turn:
        ...     _ = turn.memory.remember("Acme opens at nine")
        >>> for item in ws.review():  # show item.diff to a person, and ask
        ...     print(item.approve())
        Trusted in agents/support/MEMORY.md.
        """
        from ._people.review import review

        return review(self._scope)


class HostHandle(Handle):
    """The base of `Workspace` and `AgentMemory`, which the host holds and a person does not."""

    def check(self) -> list[mindfile.Finding]:
        """What a person should look at, in all that this handle may read. It changes nothing."""
        from ._upkeep.check import check

        return check(self._scope)

    def purge(
        self,
        text: str | mindfile.Note | None = None,
        *,
        path: str | None = None,
        conversation: str | None = None,
        dry_run: bool = False,
        force: bool = False,
    ) -> mindfile.Erasure:
        """Remove a text or note, a file or a conversation for good, with its history.

        It reaches what this handle may write, which for a workspace is every memory, and it cannot
        be undone. The result's `remaining` names what may still hold a copy.

        >>> _ = memory.remember("The door code is 4471-9920")
        >>> _ = memory.purge("4471-9920")
        >>> any("4471-9920" in change.diff for change in memory.journal.entries())
        False

        Args:
            conversation: Its id. On a workspace, it must be the only conversation of that id.
            dry_run: Report what would go, and change nothing.
            force: Allow a text so short that it may also stand where it is not meant.

        Raises:
            InvalidInputError: Not exactly one of `text`, `path` and `conversation` is given, the
                text is too short and not forced, or the path is a folder.
            NotAllowedError: The file is not this audience's to write, or the handle is a
                `turn.memory`.
        """
        from ._erasure.purge import purge

        return purge(self._scope, text, path, conversation, dry_run=dry_run, force=force)
