"""From the name of a topic to its file, and back.

A topic is a Markdown file under `memory/`. The library names a new file by the slug of the topic's
name, so "Acme Ltd" becomes `memory/acme-ltd.md`. People and other tools name files as they like,
so a lookup also accepts `memory/Acme_Ltd.md`, and a file whose frontmatter declares that name.
"""

from __future__ import annotations

from contextlib import suppress

from .._core.draft import Draft
from .._core.reading import Reading
from .._errors import NotFoundError, UnreadableError
from .._format.checks import MAX_TITLE_BYTES, checked_text
from .._format.layout import Space, is_markdown, is_overflow, overflow_number
from .._text import frontmatter
from .._text.encoding import text_of
from .._text.names import containing, folded, loosened, slug

_HEADER_BYTES = 4096


def topic_paths(reading: Reading, space: Space | None = None) -> list[str]:
    """Return the topics that the caller may read, by default in its own space."""
    space = space or reading.own
    readable = reading.readable(space)
    return [space.path(name) for name in _topic_files(reading, space) if name in readable]


def _topic_files(reading: Reading, space: Space) -> list[str]:
    kinds = reading.kinds(space)
    return sorted(name for name, kind in kinds.items() if kind == "topic" and "/." not in name)


def topic_name(name: str) -> str:
    """Return the topic's name for a space's file, such as `acme` for `memory/acme.md`."""
    return name.partition("/")[2].rsplit(".", 1)[0]


def topic_path(reading: Reading, name: object, space: Space | None = None) -> str:
    """Return the path of the file that has this topic, or that would be made for it."""
    space = space or reading.own
    title = checked_text(name, "The topic's name", MAX_TITLE_BYTES).strip()
    stem = title.rsplit(".", 1)[0] if is_markdown(title) else title
    stem = stem.removeprefix("memory/") if is_markdown(title) else stem
    file = slug(stem or title)
    if reading.access.kind(space, f"memory/{file}.md") != "topic":
        file = "_" + file  # A name such as "archive" or "2030-01-05" would not be a topic.
    folder = reading.actual(space.path("memory"))
    inside = reading.children(folder)
    if f"{file}.md" in inside and (file == stem or f"{stem}.md" not in inside):
        return f"{folder}/{file}.md"
    if "/" in stem:
        names = _topic_files(reading, space)
        inside = [space.path(name).removeprefix(folder + "/") for name in names]
    # A file made by hand may be named in any way.
    wanted = {loosened(stem), file}
    alike = {one for part in wanted for one in containing(inside, part)}
    by_hand = [one for one in alike if loosened(one.rsplit(".", 1)[0]) in wanted]
    for one in sorted(by_hand, key=lambda one: (one != f"{stem}.md", one)):
        if reading.kind(f"{folder}/{one}") == "topic" and not one.startswith("."):
            return f"{folder}/{one}"
    for path, declared in sorted(declared_names(reading, space).items()):
        is_it = loosened(declared) in wanted and reading.kind(path) == "topic"
        if is_it and reading.access.right(path) and not reading.outside_keys(path):
            return path
    return f"{folder}/{file}.md"


def declared_names(reading: Reading, space: Space) -> dict[str, str]:
    """Return the `name` in each file's frontmatter, by path. Claude Code refers to files by it."""
    listing = reading.stats(space)

    def update(last: dict[str, str] | None, changed: set[str]) -> dict[str, str]:
        found = dict(last or {})
        for name in sorted(changed):
            found.pop(path := space.path(name), None)
            if name in listing and (declared := _declared_name(reading, path)):
                found[path] = declared
        return found

    return reading.derived(space, "declared names", update)


def _declared_name(reading: Reading, path: str) -> str | None:
    with suppress(UnreadableError):
        if is_markdown(path) and "/." not in path:
            start = text_of(reading.view.read(path, 0, _HEADER_BYTES), reading.code_page)
            return frontmatter.text_value(frontmatter.split(start)[0], "name")
    return None


def existing_topic(reading: Reading, name: object) -> str:
    """Return the path of a topic, or raise `NotFoundError` with the names that are close.

    In a project, the topics of the memory under the project are found too.
    """
    for space in dict.fromkeys([reading.own, reading.own.base]):
        if reading.exists(path := topic_path(reading, name, space)):
            return path
    from difflib import get_close_matches

    paths = reading.disclose.hints(topic_paths(reading))
    names = [topic_name(reading.own.name(path)) for path in paths]
    close = get_close_matches(folded(str(name)), names, 3, 0.7)
    if close:
        hint = f"Did you mean {' or '.join(close)}?"
    elif names and reading.actor.is_agent:
        hint = f"Some of the topics are: {', '.join(names[:20])}. Recall searches them all."
    else:
        hint = "Search with recall." if reading.actor.is_agent else "List the topics."
    raise NotFoundError(f"There is no topic {name!r:.100}. {hint}")


def overflow_paths(reading: Reading, space: Space | None = None) -> list[str]:
    """Return the overflow topics, oldest first. In a draft, the new ones are among them."""
    space = space or reading.own
    folder = reading.actual(space.path("memory"))
    edits = reading.edits if isinstance(reading, Draft) else {}
    paths = {f"{folder}/{name}" for name in containing(reading.children(folder), "overflow")}
    paths.update(path for path in edits if path.startswith(folder + "/"))
    names = filter(is_overflow, map(space.name, paths))
    return [space.path(name) for name in sorted(names, key=lambda n: (overflow_number(n), n))]
