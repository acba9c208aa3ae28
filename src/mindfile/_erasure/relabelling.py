"""Labels follow a note whose words change, and a file whose name does."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from .._core.labels import can_be_labelled
from .._core.layout import digest, stem_of
from .._text.blocks import parse


class Relabelling:
    """Collects what became of notes and names in one space, and then maps its labels."""

    def __init__(self, labels: Iterable[str]) -> None:
        self._labelled = {line[5:21] for line in labels if line.startswith("note ")}
        self._keys: dict[str, set[str]] = {}
        self._names: dict[str, str | None] = {}
        self._stems: dict[str, str] = {}

    def struck(self, old: str, new: str, strike: Callable[[str], str]) -> None:
        if not self._labelled:
            return
        before, after = _sources(old), _sources(new).keys()
        changed = before.keys() - after
        if self._labelled.isdisjoint(changed):
            return
        became = {key: _sources(strike(before[key])).keys() & after for key in changed}
        # Where the text ran over several blocks, what is left of them counts as labelled.
        joined = set(after - before.keys()).difference(*became.values())
        for key in changed & self._labelled:
            self._keys.setdefault(key, set()).update(became[key], joined)

    def renamed(self, old: str, new: str | None) -> None:
        """None for a file that goes. A conversation keeps its label, as the host may go on."""
        self._names[digest(old)] = new and digest(new)
        if new:
            self._stems[digest(stem_of(old))] = digest(stem_of(new))

    def mapped(self, labels: Iterable[str]) -> set[str]:
        found = set()
        for line in filter(None, labels):
            match line.split(" "):
                case ["note", key, name]:
                    if new := self._names.get(name, name):
                        found |= {f"note {one} {new}" for one in self._keys.get(key, [key])}
                case ["name", name]:
                    if new := self._names.get(name, name):
                        found.add(f"name {new}")
                case ["conversation", stem]:
                    found |= {line, f"conversation {self._stems.get(stem, stem)}"}
                case _:
                    found.add(line)
        return found


def _sources(text: str) -> dict[str, str]:
    return {block.key: block.source for block in parse(text) if can_be_labelled(block)}
