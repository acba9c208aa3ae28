"""`memory.topics`: reading and writing whole topics, and copying them to another handle.

A topic's title, tags and description are in its file's frontmatter. `_memory/topic_names.py` finds
the file for a name, and `_remember.py` adds single notes to a topic.
"""

from __future__ import annotations

import builtins
from collections.abc import Iterable
from typing import Any, NamedTuple

import attrs

from ._core.changes import Change
from ._core.disclosure import Given
from ._core.draft import Draft
from ._core.reading import Reading
from ._core.scope import Scope
from ._errors import ConflictError, UnreadableError
from ._files.documents import check_nothing_withheld, check_version
from ._format.checks import MAX_FILE_BYTES, MAX_TITLE_BYTES, checked_list, checked_text
from ._format.labels import name_label, note_label
from ._memory.notes import Note, find_note
from ._memory.remember import add, titled
from ._memory.topic_names import existing_topic, topic_name, topic_path, topic_paths
from ._text import frontmatter
from ._text.blocks import Block, key_of, parse
from ._text.diffs import terminated
from ._text.editing import as_item
from ._text.encoding import with_lf
from ._text.names import folded


@attrs.frozen(kw_only=True)
class Topic:
    """One file under `memory/`."""

    #: What `get`, `write` and `forget` take.
    name: str
    path: str
    #: From the frontmatter, or else the name.
    title: str
    #: The body, without the frontmatter.
    text: str = attrs.field(default="", repr=False)
    version: str | None = None
    tags: tuple[str, ...] = ()
    description: str | None = None
    #: All of the frontmatter. Every scalar is a string, as it was typed.
    metadata: dict[str, Any] = attrs.field(factory=dict, repr=False)
    #: Whether any of it came from outside.
    outside: bool = False
    #: In a listing, why the file could not be read.
    problem: str | None = None


class Topics:
    """Notes by subject, one file each. They are not in every turn's context; recall finds them."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def list(self, *, tag: str | None = None) -> builtins.list[Topic]:
        """All topics by name, or those with a tag."""
        wanted = None if tag is None else folded(checked_text(tag, "The tag", MAX_TITLE_BYTES))

        def look(reading: Reading) -> list[Topic]:
            paths = topic_paths(reading)
            tagged = [path for path in paths if wanted is None or _has_tag(reading, path, wanted)]
            details = {"tag": tag} if tagged and tag else {}
            named = reading.disclose.names(tagged, scanned=len(paths), **details)
            topics = [_listed(reading, path) for path in named]
            for path, problem in reading.closed_folders(reading.own).items():
                name = reading.own.name(path) + "/"
                topics.append(
                    Topic(name=name, path=reading.shown(path), title=name, problem=problem)
                )
            return topics

        return self._scope.read(look)

    def get(self, name: str) -> Topic:
        """One topic. If there is none of this name, the error suggests the closest."""

        def look(reading: Reading) -> Topic:
            reading.allow("read")  # Without that right, an agent must not learn which exist.
            path = existing_topic(reading, name)
            return _topic(reading, path, reading.disclose.file(path))

        return self._scope.read(look)

    def write(
        self,
        name: str,
        text: str,
        *,
        version: str | None = None,
        title: str | None = None,
        tags: Iterable[str] | None = None,
        description: str | None = None,
    ) -> Change:
        """Make a topic, or replace its body by naming the `version` that was read.

        The frontmatter stays, but for the keys given here, unless `text` brings its own.
        """
        body = with_lf(checked_text(text, "The text", MAX_FILE_BYTES, may_be_blank=True))
        values: dict[str, str | list[str]] = {
            key: checked_text(value, f"The {key}", MAX_TITLE_BYTES)
            for key, value in (("title", title), ("description", description))
            if value is not None
        }
        if tags is not None:
            listed = checked_list(tags, "tags")
            values["tags"] = [checked_text(tag, "A tag", MAX_TITLE_BYTES) for tag in listed]

        def build(draft: Draft) -> None:
            path = topic_path(draft, name) if version is None else existing_topic(draft, name)
            check_version(draft, path, version, required=True)
            check_nothing_withheld(draft, path)
            old = draft.text(path)
            kept = 0 if frontmatter.header_length(body) else frontmatter.header_length(old)
            new = frontmatter.update(terminated(old[:kept]) + body, values)
            if draft.file(path) is None:
                new = titled(new, name, topic_name(draft.own.name(path)))
            draft.write(path, new)
            draft.summary = f"Saved {draft.shown(path)}." if draft.edits else ""

        return self._scope.change("write topic", build)

    def forget(self, name: str, *, sources: bool = True) -> Change:
        """Delete a topic. The journal can bring it back. `sources` is as in `memory.forget`."""
        from ._forget.forget import forget_topic

        return forget_topic(self._scope, name, sources=sources)


def _bare(reading: Reading, path: str, problem: str | None = None) -> Topic:
    """Return a topic with only its name, for a listing that cannot or may not give more."""
    name = topic_name(reading.own.name(path))
    return Topic(name=name, path=reading.shown(path), title=name, problem=problem)


def _has_tag(reading: Reading, path: str, tag: str) -> bool:
    try:
        values, _ = frontmatter.split(reading.disclose.peek(path).text)
    except UnreadableError:
        return False
    return tag.lstrip("#") in map(folded, frontmatter.tags_of(values))


def _listed(reading: Reading, path: str) -> Topic:
    """Return a topic for a listing, in which a file that cannot be read is no error."""
    try:
        given = reading.disclose.summary(path)
    except UnreadableError as error:
        return _bare(reading, path, problem=str(error))
    return _bare(reading, path) if given is None else _topic(reading, path, given)


def _topic(reading: Reading, path: str, given: Given) -> Topic:
    file, bare = reading.stored(path), _bare(reading, path)
    values, body = frontmatter.split(given.text)
    title = frontmatter.text_value(values, "title") or frontmatter.text_value(values, "name")
    return attrs.evolve(
        bare,
        title=title or bare.name,
        text=body,
        version=file.version if file else None,
        tags=frontmatter.tags_of(values),
        description=frontmatter.text_value(values, "description"),
        metadata=values,
        outside=given.outside,
    )


# Copying to another handle.


class _CopiedTopic(NamedTuple):
    name: str
    text: str
    outside_keys: frozenset[str]
    has_outside_name: bool


def copy(
    source: Scope, target: Scope, topics: Iterable[str], notes: Iterable[str | Note]
) -> Change:
    """Copy whole topics, and single notes into the briefing, as one change of the target's.

    What came from outside keeps its label, and nothing in the target is overwritten.
    """

    def look(reading: Reading) -> tuple[list[_CopiedTopic], list[tuple[Block, frozenset[str]]]]:
        reading.refuse_agents("copy memory to another agent")
        paths = [existing_topic(reading, name) for name in topics]
        found = [find_note(reading, note)[0] for note in notes]
        reading.audit("read", *dict.fromkeys([*paths, *(note.path for note in found)]))
        own, outside = reading.own, reading.outside_keys
        files = [
            _CopiedTopic(own.name(p), reading.text(p), outside(p), reading.is_outside_name(p))
            for p in paths
        ]
        return files, [(note.block, outside(note.path)) for note in found]

    files, blocks = source.read(look)

    def build(draft: Draft) -> None:
        own = draft.own
        for topic in files:
            path = draft.actual(own.path(topic.name))
            if (taken := draft.file(path)) and taken.text != topic.text:
                message = f"The other agent already has a different {topic.name}. Copy its notes."
                raise ConflictError(message, topic.name, taken.version)
            if not taken:
                draft.write(path, topic.text)
                draft.label(own, (note_label(own.name(path), key) for key in topic.outside_keys))
                if topic.has_outside_name:
                    draft.label(own, [name_label(own.name(path))])
        for block, labelled in blocks:
            # A heading that may be from outside stays behind.
            is_safe = labelled.isdisjoint([block.key, key_of(block.section or "")])
            added = add(draft, draft.briefing(own), block.text, block.section if is_safe else None)
            if added and block.key in labelled:
                draft.label(own, [note_label(own.name(added), parse(as_item(block.text))[0].key)])
        if draft.edits and not draft.overflowed:
            draft.summary = f"Copied {len(files)} topics and {len(blocks)} notes."

    return target.change("copy", build)
