"""The part of the context that names the newest topics and files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from textwrap import shorten
from typing import NamedTuple

from .._core.access import Access
from .._core.reading import Reading
from .._errors import UnreadableError
from .._format.layout import Space
from .._text import frontmatter
from .._text.blocks import notes_in
from .._text.quoting import one_line
from .sections import Limit, Reason, Section, ShownBlock, shown_of

MAX_NAMES = 50
NAMES_LIMIT = Limit(3000)
_HEAD_CHARS, _DESCRIPTION_CHARS = 4000, 120


class _Nameable(NamedTuple):
    """A space's topics and top-level files."""

    #: When each was last changed, oldest first.
    ages: dict[str, int]
    top_level: frozenset[str]


class _Group(NamedTuple):
    """The names that one space gives."""

    space: Space
    #: What the caller puts before a name in that space.
    prefix: str
    ages: dict[str, int]
    barred: Collection[str] = ()
    #: Logs that are too many to show. They come first.
    logs: tuple[str, ...] = ()

    def newest_first(self) -> Iterator[str]:
        return chain(self.logs, (name for name in reversed(self.ages) if name not in self.barred))

    def size(self) -> int:
        return len(self.logs) + len(self.ages) - len(self.barred)

    def has(self, name: str) -> bool:
        return name in self.ages and name not in self.barred


class _EveryName(Collection[tuple[str | None, str]]):
    """The line of each file that exists, shown or not. The lines are made only if asked for."""

    def __init__(self, groups: list[_Group]) -> None:
        self._groups = [group._replace(logs=()) for group in groups]

    def __iter__(self) -> Iterator[tuple[None, str]]:
        for group in self._groups:
            yield from ((None, _line(group.prefix + name)) for name in group.newest_first())

    def __len__(self) -> int:
        return sum(group.size() for group in self._groups)

    def __contains__(self, item: object) -> bool:
        name = str(item[1]).removesuffix("\n") if isinstance(item, tuple) else ""
        for group in self._groups:
            if name.startswith(group.prefix) and group.has(name.removeprefix(group.prefix)):
                return True
        return any(item == one for one in self)  # a name with a line break is not its line


def names_section(
    reading: Reading, logs: list[str], shown: Collection[str], *, is_partial: bool
) -> Section:
    """`shown` are the paths that are in the context whole, and so need no naming."""
    own, access = reading.own, reading.access
    assert isinstance(access, Access) and access.home
    groups = [_Group(own, "", _nameable(reading, own).ages, logs=tuple(map(own.name, logs)))]
    if own.project_folder:
        groups.append(
            _Group(own.base, reading.shown(own.base.path("")), _nameable(reading, own.base).ages)
        )
    if own.base != access.home and reading.settings.public_notes:
        ages, top_level = _nameable(reading, access.home)
        barred = {name for name in top_level if not access.right_in(access.home, name)}
        groups.append(_Group(access.home, reading.shown(access.home.path("")), ages, barred))
    left_out: Counter[Reason] = Counter()
    lines: list[ShownBlock] = []
    room = NAMES_LIMIT.bytes
    for group in groups:
        space, passed = group.space, set[str]()
        for name in group.newest_first():
            if len(lines) == MAX_NAMES or room < 0:
                inside = {space.name(one) for one in shown if one.startswith(space.root + "/")}
                also_shown = sum(group.has(one) or one in group.logs for one in inside - passed)
                left_out["over limit"] += group.size() - len(passed) - also_shown
                break
            passed.add(name)
            if not reading.disclose.trusted_names([space.path(name)]):
                left_out["outside"] += 1
            elif space.path(name) not in shown:
                about = _description(reading, space.path(name)) if own.project_folder else ""
                # A topic whose description has changed is still there, and is not told as removed.
                bare = _line(group.prefix + name)
                lines.append(ShownBlock(_line(group.prefix + name + about), uncut=bare))
                room -= len(lines[-1].source.encode())
    names = shown_of(sorted(lines), "names", _EveryName(groups), left_out)
    section = Section(own.path(""), "file names", "names", NAMES_LIMIT, names)
    return section._replace(is_partial=is_partial, only_named=tuple(map(reading.shown, logs)))


def _description(reading: Reading, path: str) -> str:
    """Return what follows a topic's name in a project, so that the model knows when to read it.

    That is the `description` in its frontmatter, or else the start of its first note.
    """
    with suppress(UnreadableError):
        text = reading.disclose.trusted_text(path) if reading.kind(path) == "topic" else ""
        first = (note.text for note in notes_in(text[:_HEAD_CHARS]))
        if about := frontmatter.text_value(frontmatter.split(text)[0], "description") or next(
            first, ""
        ):
            return ": " + shorten(about, _DESCRIPTION_CHARS, placeholder=" …")
    return ""


def _nameable(reading: Reading, space: Space) -> _Nameable:
    listing, kinds = reading.stats(space), reading.kinds(space)

    def is_nameable(name: str) -> bool:
        kind = kinds.get(name)
        return kind == "topic" or (kind in ("file", "briefing") and "/" not in name)

    def update(last: _Nameable | None, changed: set[str]) -> _Nameable:
        ages, top_level = last or _Nameable({}, frozenset())
        now = {name: listing[name].modified_ns for name in changed if is_nameable(name)}
        moved = {name for name in changed if now.get(name) != ages.get(name)}
        if not moved:
            return _Nameable(ages, top_level)
        ages = ages.copy()
        for name in moved:
            ages.pop(name, None)
        added = sorted((now[name], name) for name in moved if name in now)
        newer = []
        while added and ages and next(reversed(ages.items()))[::-1] > added[0]:
            newer.append(ages.popitem()[::-1])
        ages.update((name, age) for age, name in sorted(added + newer))
        top_level = (top_level - moved) | {name for _, name in added if "/" not in name}
        return _Nameable(ages, top_level)

    return reading.derived(space, "nameable", update)


def _line(name: str) -> str:
    return one_line(name) + "\n"
