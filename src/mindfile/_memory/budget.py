"""The briefing's size against its budget."""

from __future__ import annotations

import attrs

from .._core.reading import Reading
from .._format.settings import Settings


@attrs.frozen
class Meter:
    """How full the briefing is."""

    lines: int
    #: As UTF-8 with LF line ends, however the file is saved.
    bytes: int
    max_lines: int
    max_bytes: int

    @property
    def over(self) -> bool:
        return self.lines > self.max_lines or self.bytes > self.max_bytes

    @property
    def share(self) -> float:
        """The fuller of the two measures, where 1 is the budget."""
        return max(self.lines / self.max_lines, self.bytes / self.max_bytes)

    def __str__(self) -> str:
        used = f"{self.lines:,}/{self.max_lines:,} lines, {self.bytes:,}/{self.max_bytes:,} bytes"
        return f"{used} (over budget)" if self.over else used


def measure(text: str, settings: Settings) -> Meter:
    lines = text.count("\n") + (not text.endswith("\n") and text != "")
    return Meter(lines, len(text.encode()), settings.max_lines, settings.max_bytes)


def briefing_meter(reading: Reading) -> Meter:
    file = reading.stored(reading.briefing(reading.own))
    return measure(file.text if file else "", reading.settings)
