"""What one kind of erasure takes out. A sweep asks it about each thing that a space holds."""

from __future__ import annotations

from .._core.layout import Space
from .._core.records import Record


class Rule:
    """Takes out nothing. Names are those in the space; paths are layout paths."""

    def drops(self, space: Space, name: str) -> bool:
        """Whether the file goes altogether."""
        return False

    def concerns(self, space: Space, name: str) -> bool:
        """Whether `text` may change any version of this file."""
        return False

    def text(self, space: Space, name: str, text: str) -> str:
        """Any version of a file, the present one too, as it is to be kept."""
        return text

    def name(self, space: Space, name: str) -> str:
        return name

    def record(self, space: Space, record: Record) -> Record:
        """A record without the files and the words that go. Its texts come later."""
        return record

    def data(self, space: Space, path: str, text: str) -> str | None:
        """A file of the library's own as it is to be kept; None if it goes."""
        return text

    def is_in_damaged(self, space: Space, line: str) -> bool:
        """Whether a line of the journal that is no longer a record may hold something."""
        return False
