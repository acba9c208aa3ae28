"""The calls of `AgentMemory` for tidy, digests and retention."""

from __future__ import annotations

from datetime import date
from typing import TYPE_CHECKING

from .._core.changes import Change
from .._core.layout import conversation_name
from .._core.limits import checked_count, checked_day, checked_id
from .base import AgentBase

if TYPE_CHECKING:
    from .._tidy.tidy import Tidy
    from .._upkeep.checking import Finding


class UpkeepCalls(AgentBase):
    @property
    def tidy(self) -> Tidy:
        """Plan and apply a tidy, read its diaries, and restore from the archive."""
        from .._tidy.tidy import Tidy

        return Tidy(self._scope)

    def digest(self, conversation: str | None = None) -> Change:
        """Have the model bring a conversation's digest up to date, say before compacting it.

        None is the agent's own conversation. With no new message, the model is not called.
        """
        from .._digests.writing import update

        if conversation is not None:
            checked_id(conversation, "conversation")
        assert self._scope.own is not None
        return update(self._scope, self._scope.own, conversation_name(conversation))

    def archive_logs(self, before: date | str) -> Change:
        """Move the logs of the days before this one to `memory/archive/`, out of recall."""
        from .._upkeep.logs import archive_logs

        day = checked_day(before, "before")
        return self._scope.change("archive logs", lambda d: archive_logs(d, d.own, day))

    def clean_logs(self, keep_days: int | None = None) -> Change:
        """Delete the logs, archived ones too, that are older than `keep_days` or that setting."""
        from .._upkeep.logs import clean_logs

        if keep_days is not None:
            checked_count(keep_days, "keep_days", 1)
        return self._scope.change("clean logs", lambda d: clean_logs(d, d.own, keep_days))

    def check(self) -> list[Finding]:
        """What a person should look at, in the files that this audience may read."""
        from .._upkeep.checking import check

        return check(self._scope)
