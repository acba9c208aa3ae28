"""`memory.logs`: a record of what happened, in a file such as `memory/2030-01-05.md` for each day.

The library writes one file a day. Other tools write more, such as `2030-01-05-standup.md`, and
those are read as that day's logs too.
"""

from __future__ import annotations

from datetime import date

import mindfile

from .._core.draft import Draft
from .._core.reading import Reading
from .._core.scope import Scope
from .._format.checks import checked_day
from .._format.layout import Space, stem_of
from .._text.blocks import parse
from .._text.diffs import terminated
from .._text.editing import as_item, is_unclosed
from .._text.names import day_of
from .._text.patterns import pattern

_HEADING = pattern(r"(#{1,6})[ \t]+(\S[^\n]*)")
_TIMED = pattern(r"\[?\d\d?:\d\d\b")
_TITLED_ENTRY = pattern(_TIMED.pattern + r".*\w")


class Logs:
    """What happened, a file for each day in the workspace's time zone."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def add(self, text: str) -> mindfile.Change:
        """Add an entry with the time to today's log. Text with a heading becomes a section."""
        # Every context needs this module, but not what it takes to write a note.
        from .._text.insert import add_source
        from .remember import note_text

        words = note_text(text, None)

        def build(draft: Draft) -> None:
            today = draft.now.date()
            path = draft.actual(draft.own.path(f"memory/{today}.md"))
            before = draft.text(path) or f"# {today}\n"
            entry = _entry(words, f"{draft.now:%H:%M}", before)
            draft.write(path, add_source(before, entry))
            labelled = draft.labels(draft.own).keys & {block.key for block in parse(entry)}
            if labelled and not draft.actor.is_agent:
                draft.trust(path, labelled)
            draft.summary = f"Logged in {draft.shown(path)}."

        return self._scope.change("log", build)

    def read(self, day: date | str | None = None) -> str:
        """All that was logged on a day, by default today; empty if nothing was."""
        wanted = None if day is None else checked_day(day, "The day")

        def look(reading: Reading) -> str:
            reading.allow("read")  # This applies even on a day that has no log.
            paths = all_log_paths(reading).get(wanted or reading.now.date(), [])
            return "\n".join(terminated(reading.disclose.file(path).text) for path in paths)

        return self._scope.read(look)

    def days(self) -> list[date]:
        """The days that have a log, newest first."""

        def look(reading: Reading) -> list[date]:
            reading.disclose.names([])  # This checks the right to list. A date needs no label.
            return sorted(all_log_paths(reading), reverse=True)

        return self._scope.read(look)


def _entry(words: str, time: str, log: str) -> str:
    """Return the entry as a list item, or as a section if its words start with a heading."""
    if heading := _HEADING.match(words):
        title = heading[2] if _TIMED.match(heading[2]) else f"{time} - {heading[2]}"
        section = terminated(f"{max(heading[1], '##')} {title}{words[heading.end() :]}")
        if not is_unclosed(parse(section)[-1].source):
            return section
    newline = "\n" if words.startswith(("```", "~~~")) else " "
    item = as_item(f"{time}{newline}{words}")
    above = parse(log)[-1].headings if "\n##" in log else ()
    if any(_TITLED_ENTRY.match(title) for title in above):
        return f"## {time}\n\n{item}"  # A bare item would read as a part of that section.
    return item


def all_log_paths(reading: Reading) -> dict[date, list[str]]:
    """Return the audience's own logs, or raise an error if their folder cannot be read."""
    reading.children(reading.actual(reading.own.path("memory")))
    return log_paths(reading, reading.own)


def log_paths(reading: Reading, space: Space) -> dict[date, list[str]]:
    """Return each day's logs, with the library's own first. Archived logs are left out."""
    kinds = reading.kinds(space)

    def update(last: dict[date, list[str]] | None, changed: set[str]) -> dict[date, list[str]]:
        found = dict(last or {})
        for name in changed:
            if kinds.get(name, "log") == "log" and (day := day_of(stem_of(name))):
                paths = set(found.pop(day, ())) - {space.path(name)}
                if name in kinds:
                    paths.add(space.path(name))
                if paths:
                    found[day] = sorted(paths, key=lambda path: (stem_of(path), path))
        return found

    return reading.derived(space, "logs", update)
