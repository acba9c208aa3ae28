"""Regular expressions that are compiled when first used.

Compiling one takes as long as loading a module, and a short-lived process uses few of them.
"""

from __future__ import annotations

import re
from typing import AnyStr, cast


class _Pattern:
    def __init__(self, source: str | bytes, flags: int) -> None:
        self.pattern, self._flags = source, flags

    def __getattr__(self, name: str) -> object:
        found = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, found)  # so later uses cost what those of a compiled one do
        return found


def pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Like `re.compile`, for a module's constants. Call its methods: `re`'s functions refuse it."""
    return cast("re.Pattern[AnyStr]", _Pattern(source, flags))
