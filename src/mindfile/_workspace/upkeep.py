"""The calls of `Workspace` for maintenance and checks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .base import WorkspaceBase

if TYPE_CHECKING:
    from .._tidy.tidy import Policies
    from .._upkeep.checking import Finding
    from .._upkeep.maintaining import Maintenance


class UpkeepCalls(WorkspaceBase):
    def maintain(self, *, policy: Policies = None) -> Maintenance:
        """Do whatever is due: the backup, the nightly tidy, digests and retention.

        Call it every few minutes, from any number of hosts. What fails is in the report, and
        stops nothing else. `policy` takes the place of the default tidy policy.
        """
        from .._upkeep.maintaining import maintain

        return maintain(self._scope, policy)

    def check(self) -> list[Finding]:
        """What a person should look at, in the whole workspace. It changes nothing."""
        from .._upkeep.checking import check

        return check(self._scope)
