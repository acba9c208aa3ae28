"""What the purge of a note does with the sentences that it came from.

A purge is final, so it destroys only what is certain: the quote of a learned note, and a listed
line that the caller names by its id. Other sources were chosen by their words and may be a wrong
guess. Those are hidden, as by a forget, and the result gives the id by which each can be purged.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

import attrs

from .._core.citations import cited_messages, name_with_hash, replies_to
from .._core.draft import Draft
from .._core.note_edits import hiding
from .._errors import NotFoundError
from .._forget.targets import Targets
from .._format.identity import new_id
from .._format.layout import Space, projects_over, space_of
from .._memory.notes import Placed
from .._text.quoting import one_line
from .holdings import writes_all
from .text_finder import DISTINCT, length

_MAX_QUOTED_CHARS = 120


@attrs.define
class NoteSources:
    space: Space | None = None
    #: The texts to destroy, by the path of the one file that each goes from.
    destroyed: dict[str, list[str]] = attrs.Factory(dict)
    #: The lines that hide the rest, and those that give each an id.
    retracted: set[str] = attrs.Factory(set)
    listed: set[str] = attrs.Factory(set)
    #: For the result: the path of each file that has a hidden sentence, and what to say of it.
    advice: list[tuple[str, str]] = attrs.Factory(list)
    #: For a note that was saved for everywhere, the lines that hide its sources in each project.
    in_projects: dict[Space, set[str]] = attrs.Factory(dict)

    def hide(self, draft: Draft) -> None:
        assert self.space
        draft.retracted[self.space] |= self.retracted
        draft.cited[self.space] |= self.listed
        for project, lines in self.in_projects.items():
            draft.retracted[project] |= lines


def sources_of(draft: Draft, note: Placed) -> NoteSources:
    space = space_of(note.path)
    if not (space and space.is_memory and writes_all(draft, space)):
        return NoteSources()
    found, target, id_ = NoteSources(space), Targets(draft, space).of_notes([note]), new_id()
    for project in projects_over(draft.view, space):
        if cited_there := draft.sources(project).of(note.block.key):
            found.in_projects[project] = hiding(draft, project, id_, cited_there)
            advice = (
                "What it was saved from in a project is hidden, not destroyed. Purge that text."
            )
            found.advice.append((project.root if writes_all(draft, project) else note.path, advice))
    citations = [*target.citations, *(said.cited_by("", one) for said, one in target.said)]
    if not (citations or target.recorded):
        return found
    found.retracted = hiding(draft, space, id_, citations) | {s.line(id_) for s in target.recorded}
    quotes = {one.key: one for one in target.citations if one.end}
    for said in cited_messages(draft, space, citations):
        path, left = space.path(said.name), []
        for sentence in said.cited_in(citations):
            text, quote = sentence.text, ""
            if cited := quotes.get(sentence.key):
                quote = text[cited.start : cited.end]
            elif cited := quotes.get(sentence.format_1_key):
                quote = sentence.joined[cited.start : cited.end]
            if length(quote) >= DISTINCT:
                found.destroyed.setdefault(path, []).append(quote)
                text = text.replace(quote, "")
            left += [(said.cited_by("", sentence), text)] if length(text) else []
        left += [(one.cited_by(""), one.message.text) for one in replies_to(draft, space, said)]
        for citation, text in left:
            listed = citation.as_listed()
            found.listed.add(listed.line("listed"))
            shown = one_line(text)[:_MAX_QUOTED_CHARS]
            advice = f'"{shown}" is hidden, not destroyed. To destroy it, purge {listed.note}.'
            found.advice.append((path, advice))
    files = {line.split(" ")[4] for line in found.retracted if line.count(" ") == 4}
    for name in sorted(filter(None, (name_with_hash(draft, space, one) for one in files))):
        advice = "Lines that may tell of it are hidden, not destroyed. Purge their text."
        found.advice.append((space.path(name), advice))
    return found


def listed_line(draft: Draft, spaces: Iterable[Space], id_: str) -> NoteSources:
    """Return the line that was listed under this id, if any was, as a text to destroy."""
    for space in (one for one in spaces if one.is_memory and writes_all(draft, one)):
        for citation in draft.sources(space).of(id_):
            with suppress(NotFoundError):
                text = Targets(draft, space).of_id(id_).text
                path = space.path(name_with_hash(draft, space, citation.file) or "")
                return NoteSources(destroyed={path: [text]})
    return NoteSources()
