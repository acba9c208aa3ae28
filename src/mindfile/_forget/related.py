"""The lines that a forget lists, because they may tell of the same thing in other words.

They are drawn in turn from three places, so that each has its share of the room: from recall for
the words that the call gave, from what was said and saved within two turns of anything hidden, and
from recall for what was removed. Each line gets a short id, which is stored with the
sources and so stays valid in later turns.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from .._core.changes import RelatedKind, RelatedLine
from .._core.citations import Said, is_of_this_turn, messages_from
from .._core.draft import Draft
from .._core.note_edits import NOTE_KINDS
from .._core.remarks import shown_instead
from .._core.scope import Scope
from .._errors import UnreadableError
from .._format.layout import Space, digest, locate
from .._format.sources import BLOCK, Citation
from .._format.transcripts import latest_messages
from .._language.likeness import content_words, distinctive, with_synonyms
from .._language.words import terms_of
from .._recall.excerpts import Hit
from .._recall.recall import search
from .._recall.request import Filters, SearchRequest
from .._text.blocks import notes_in, without_bullet
from .._text.quoting import one_line

_MAX_LINES, _MAX_BYTES, _MAX_CHARS = 30, 4000, 240
_HITS = 60
_TURNS_AROUND = 2
_MAX_SURROUNDED = 10
#: A message that is found only by its meaning or its neighbours gives this many sentences.
_UNMATCHED_SENTENCES = 3
_KINDS: dict[str, RelatedKind] = {"log": "log", "digest": "digest"}
_SEARCHED = Filters(frozenset({"message", "log", "digest", *NOTE_KINDS}))


class _LineToList(NamedTuple):
    """A line to list, with the pointer that its id stands for and the space that stores that."""

    space: Space
    citation: Citation
    line: RelatedLine


def related_lines(
    scope: Scope, words: str, hidden: Sequence[Said], removed: Sequence[str]
) -> tuple[RelatedLine, ...]:
    """Return the lines to list, oldest first, and store their ids.

    `words` are those that the call gave, `hidden` the messages of which the forget hid anything,
    and `removed` the texts that it removed.
    """
    if not scope.read(lambda reading: reading.permits("search") and reading.permits("read")):
        return ()
    # The host searches, so that a hit from outside, which is not listed, does not label the turn.
    host = Scope(scope.store, scope.audience)
    queries = [words, "" if [words] == list(removed) else " ".join(removed[:_MAX_SURROUNDED])]
    hits = [search(host, SearchRequest(q, _HITS, _SEARCHED)) if q.strip() else () for q in queries]
    if not (hidden or any(hits)):
        return ()
    # A line that this turn has been shown is not listed again, which leaves room for others.
    turn = scope.actor.turn
    seen: frozenset[str] = (turn and scope.store.cache.get(("listed", turn))) or frozenset()
    chosen: dict[str, _LineToList] = {}
    asked = with_synonyms(content_words(words))

    def build(draft: Draft) -> None:
        lister = _Lister(draft, draft.own)
        # A long text matches much by chance, so a line must share a word of some weight with it.
        weighty = with_synonyms(distinctive(content_words(queries[1])) - lister.speaker)
        first = lister.of_hits(hits[0], asked, or_any=True)
        last = lister.of_hits(hits[1], weighty, or_any=False)
        streams = [first, lister.around(hidden[-_MAX_SURROUNDED:]), last]
        if draft.own.project_folder:  # Its turns recall from the audience's own memory too.
            streams.append(_Lister(draft, draft.own.base).of_hits(hits[0], asked, or_any=True))
        new = ((one for one in stream if one.line.id not in seen) for stream in streams)
        chosen.clear()
        room = _MAX_BYTES
        for one in filter(None, chain.from_iterable(zip_longest(*new))):
            if one.line.id not in chosen:
                room -= len(str(one.line).encode()) + 1
                if room < 0 or len(chosen) == _MAX_LINES:
                    break
                chosen[one.line.id] = one
        for one in chosen.values():
            draft.parts[one.space].cited.add(one.citation.line("listed"))

    scope.change("list related lines", build)
    if turn:
        scope.store.cache.put(("listed", turn), seen.union(chosen), 100 * (len(seen) + len(chosen)))
    ordered = sorted(chosen.values(), key=lambda one: (one.line.at, one.citation.offset))
    return tuple(one.line for one in ordered)


class _Lister:
    """Turns hits and messages of one space into lines, as far as the caller may see those."""

    def __init__(self, draft: Draft, space: Space) -> None:
        self._draft, self._space = draft, space
        self.speaker = content_words((draft.audience and draft.audience.speaker) or "")
        self._shows_outside = not draft.actor.is_agent or (
            draft.is_outside and not draft.disclose.withholds
        )

    def of_hits(
        self, hits: Sequence[Hit], words: frozenset[str], *, or_any: bool
    ) -> Iterator[_LineToList]:
        """Yield each hit's lines that have one of the words.

        A hit may have none, if it was found by its meaning or its neighbours. Its first lines are
        then yielded only with `or_any`, or if the workspace has an embedder.
        """
        draft, space = self._draft, self._space
        for hit in hits:
            path = draft.access.in_layout(hit.path)
            if (hit.outside and not self._shows_outside) or locate(path)[0] != space:
                continue
            lines: list[_LineToList] = []
            with suppress(UnreadableError):
                if hit.kind == "message":
                    messages = messages_from(draft.view, space, space.name(path), hit._offset)
                    lines = [one for said in islice(messages, 1) for one in self._of_message(said)]
                else:
                    lines = list(self._of_blocks(path, hit._keys, hit.at))
            matching = [one for one in lines if words.intersection(terms_of(one.line.text))]
            takes_any = or_any or draft.store.embedder
            yield from matching or (lines[:_UNMATCHED_SENTENCES] if takes_any else ())

    def around(self, hidden: Sequence[Said]) -> Iterator[_LineToList]:
        """Yield the person's sentences, and the notes saved, in the turns around these messages."""
        draft, space = self._draft, self._space
        rings: list[list[Said]] = [list(hidden), *([] for _ in range(_TURNS_AROUND))]
        for said in hidden:
            earlier = latest_messages(draft.view, space.path(said.name), said.offset)
            before = (Said(said.name, at, message) for at, _, message in earlier)
            after = islice(messages_from(draft.view, space, said.name, said.offset), 1, None)
            for side in (after, before):
                theirs = (one for one in side if one.message.role == "person")
                for ring, one in zip(rings[1:], theirs, strict=False):
                    ring.append(one)
        for ring in rings:  # The nearest come first.
            yield from (line for said in ring for line in self._of_message(said))
            turns = {said.message.turn for said in ring if said.message.turn}
            for record in draft.history(space).of_turns(turns):
                for file in record.files:
                    if draft.kind(path := space.path(file.name)) in NOTE_KINDS:
                        keys = {note.key for note in notes_in(file.added)}
                        with suppress(UnreadableError):
                            yield from self._of_blocks(path, keys, record.at)

    def _of_message(self, said: Said) -> Iterator[_LineToList]:
        """Yield an agent's reply as one line, and a person's message sentence by sentence."""
        draft, message = self._draft, said.message
        quote = draft.disclose.message(self._space.path(said.name), message)
        if is_of_this_turn(draft, said) or (quote.outside and not self._shows_outside):
            return
        if message.role == "agent":
            if quote.text.strip():
                yield self._candidate(said.cited_by(""), "agent", quote.text, message.at)
            return
        for sentence in said.sentences:
            if (instead := shown_instead(draft, self._space, sentence)) != "":
                text = instead or sentence.text
                yield self._candidate(said.cited_by("", sentence), "person", text, message.at)

    def _of_blocks(
        self, path: str, keys: Container[str], at: datetime | None
    ) -> Iterator[_LineToList]:
        """Yield those notes of a file that have these keys."""
        kind = _KINDS.get(self._draft.kind(path), "note")
        for block in (one for one in notes_in(self._draft.text(path)) if one.key in keys):
            quote = self._draft.disclose.block(path, block)
            if quote.text.strip() and (self._shows_outside or not quote.outside):
                citation = Citation("", digest(self._space.name(path)), BLOCK, block.key)
                yield self._candidate(citation, kind, without_bullet(quote.text), at)

    def _candidate(
        self, citation: Citation, kind: RelatedKind, text: str, at: datetime | None
    ) -> _LineToList:
        text, now, listed = one_line(text), self._draft.now, citation.as_listed()
        text = text if len(text) <= _MAX_CHARS else text[: _MAX_CHARS - 1] + "…"
        at = (at or now).astimezone(now.tzinfo)
        line = RelatedLine(id=listed.note, at=at, kind=kind, text=text)
        return _LineToList(self._space, listed, line)
