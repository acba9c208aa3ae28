"""What can be found: a note or a message, cut from its file."""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import blake2b
from typing import NamedTuple

from .._core.layout import stem_of
from .._core.transcripts import Message, messages_in
from .._text import frontmatter
from .._text.blocks import Block, parse
from .terms import analyse, terms_of

_MAX_CONTEXT_TERMS = 40


class Unit(NamedTuple):
    """A row of the index. It has no text: that is read from the file when it is shown."""

    #: Its file's number, then its own in that file, so that neighbours have adjacent ids.
    id: int
    #: A message's bytes, or a note's lines.
    start: int
    end: int
    #: Of the `wording`, to tell whether the file still has it there.
    digest: int
    at: float | None
    speaker: str | None
    #: None for a note.
    role: str | None
    said: str
    asked: str
    length: int
    traits: int
    #: The terms of its headings and of its file's title and tags.
    context: str


def wording(found: Message | Block, name: str) -> str:
    """The unit as a model reads it. `name` is that of its file."""
    if isinstance(found, Message):
        return f"{found.speaker}: {found.text}" if found.speaker else found.text
    return f"{' > '.join(found.headings) or stem_of(name)}: {found.source}"


def digest_of(words: str) -> int:
    hashed = blake2b(words.encode("utf-8", "replace"), digest_size=8)
    return int.from_bytes(hashed.digest(), signed=True)


def message_units(data: bytes, offset: int, first_id: int) -> Iterator[Unit]:
    for id_, (start, end, message) in enumerate(messages_in(data, offset), first_id):
        at = message.at.timestamp() if message.at else None
        digest, terms = digest_of(wording(message, "")), analyse(message.text)
        yield Unit(id_, start, end, digest, at, message.speaker, message.role, *terms, "")


def note_units(name: str, kind: str, text: str, at: float | None, first_id: int) -> Iterator[Unit]:
    values = frontmatter.split(text)[0]
    title = [stem_of(name)] if kind in ("topic", "wiki", "file", "archive") else []
    if values:
        title += [frontmatter.text_value(values, "title") or "", *frontmatter.tags_of(values)]
        title += frontmatter.tags_of({"tags": values.get("aliases")})
    contexts: dict[tuple[str, ...], str] = {}
    for id_, (block, words) in enumerate(findable(text), first_id):
        if (context := contexts.get(block.headings)) is None:
            terms = dict.fromkeys(terms_of(" ".join([*title, *block.headings])))
            context = contexts[block.headings] = " ".join(list(terms)[:_MAX_CONTEXT_TERMS])
        said, asked, length, traits = analyse(words)
        said = f"{said} {asked}" if asked else said  # nobody answers a note
        digest = digest_of(wording(block, name))
        yield Unit(
            id_, block.start, block.end, digest, at, None, None, said, "", length, traits, context
        )


def findable(text: str) -> Iterator[tuple[Block, str]]:
    """The notes, the headings that have none, and the file's description, with their words."""
    blocks = parse(text)
    for at, block in enumerate(blocks, 1):
        if block.kind == "note" or (
            block.kind == "heading" and (at == len(blocks) or 0 < blocks[at].level <= block.level)
        ):
            yield block, block.text
        elif block.kind == "frontmatter" and (words := description(block)):
            yield block, words


def description(header: Block) -> str:
    return frontmatter.text_value(frontmatter.split(header.source)[0], "description") or ""
