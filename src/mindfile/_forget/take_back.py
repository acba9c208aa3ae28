"""`memory.forget(conversation=)`: taking back all that came from one conversation.

The notes and log lines that came only from it are removed, and the notes that they had replaced are
put back. Its digest is deleted, and its messages are hidden. It is one change, which can be undone.
"""

from __future__ import annotations

from collections.abc import Iterator

from .._core.draft import Draft
from .._errors import NotFoundError
from .._format.identity import new_id
from .._format.layout import conversation_name, digest, digest_path
from .._format.retractions import forgotten_line, replaced_line, sentence_line, sentences_of_message
from .._format.transcripts import messages_in, transcript_path
from .._memory.notes import remove_with_headings
from .._memory.remember import add
from .._text.blocks import Block, parse
from .._text.editing import replace_note
from .._text.quoting import one_line
from .provenance import ACCEPTED, LEARN, Tracer, Written

_MAX_NAMED = 3


def take_back(draft: Draft, conversation: str) -> None:
    """Add to the draft all that takes back the conversation with this id."""
    draft.refuse_agents("forget a whole conversation")
    draft.follows_edits = False
    _TakeBack(draft, conversation).run()


class _TakeBack:
    def __init__(self, draft: Draft, conversation: str) -> None:
        self._draft, self._space, self._stem = draft, draft.own, conversation_name(conversation)
        path = transcript_path(draft.own, self._stem)
        self._messages = [message for _, _, message in messages_in(draft.view.read(path) or b"")]
        if not self._messages:
            raise NotFoundError(
                f"There is no conversation {conversation!r:.80} here. See conversations()."
            )
        self._transcript = digest(draft.own.name(path))
        self._turns = {message.turn for message in self._messages if message.turn}
        self._tracer = Tracer(draft, draft.own)
        hidden = draft.retractions(draft.own)
        self._forgotten = {key for key, id_ in hidden.ids.items() if not hidden.fates[id_]}
        self._removed: list[Written] = []
        #: Notes that tidy has merged from one of the conversation's and another.
        self._mixed: list[Block] = []

    def run(self) -> None:
        draft, restored = self._draft, 0
        # A project's conversation may have saved notes for everywhere. Its own space comes last.
        for space in dict.fromkeys([draft.own.base, draft.own]):
            self._space, self._tracer, before = space, Tracer(draft, space), len(self._removed)
            for name, kind in sorted(draft.kinds(space).items()):
                if kind in ("briefing", "topic", "log") and name in draft.history(space).heads:
                    self._clear(name)
            restored += sum(map(self._restore_what_was_replaced, self._removed[before:]))
        draft.delete(draft.actual(digest_path(space, self._stem)))
        self._hide_messages()
        if not (draft.edits or draft.retracts):
            return
        draft.summary = (
            f"Took back the conversation. Notes and log lines removed: {len(self._removed)}. "
            f"Notes that they had replaced, put back: {restored}. Its messages are hidden."
        )
        if self._mixed:
            named = "; ".join(repr(one_line(note.text)[:200]) for note in self._mixed[:_MAX_NAMED])
            draft.summary += (
                f" Notes that are only partly from it stay ({len(self._mixed)}): {named}."
            )

    def _clear(self, name: str) -> None:
        """Take the conversation's notes out of one file, with the headings that only it needed.

        A note that had replaced another in this file gives its place back to that one.
        """
        draft, path = self._draft, self._space.path(name)
        blocks = self._tracer.written(name, parse(draft.text(path)))
        notes = [one for one in blocks if one.block.kind == "note"]
        going = [note for note in notes if self._is_wholly_from_it(note)]
        if not going:
            return
        self._removed += going
        text = draft.text(path)
        for note in reversed(going):  # Going from the end keeps the others' line numbers.
            if old := next((one for one in self._replaced_by(note) if one.name == name), None):
                is_there = any(one.block.key == old.block.key for one in notes)
                text = text if is_there else replace_note(text, note.block, old.block.text)
        draft.write(path, text)
        headings = [one for one in blocks if one.block.level and self._is_from_it(one)]
        gone = {(one.block.key, one.block.headings) for one in going + headings}
        removed = [block for block in parse(text) if (block.key, block.headings) in gone]
        remove_with_headings(draft, path, removed, may_delete=draft.kind(path) != "briefing")

    def _is_wholly_from_it(self, note: Written) -> bool:
        """Return whether all first wordings of a note came from the conversation."""
        parts = [self._is_from_it(one) for one in self._tracer.first_wordings(note)]
        if any(parts) and not all(parts):
            self._mixed.append(note.block)
        return all(parts)

    def _is_from_it(self, note: Written) -> bool:
        """Return whether a note came from this conversation alone.

        It did not if another conversation stated the fact too, unless that statement was forgotten.
        """
        cited = {
            one.file
            for one in self._tracer.citations(note)
            if one.file == self._transcript
            or (one.key not in self._forgotten and one.sentence != "-")
        }
        record = note.record
        if record and record.turn in self._turns:
            return cited <= {self._transcript}
        was_learned = record is None or record.base or record.reason in (LEARN, ACCEPTED)
        return was_learned and cited == {self._transcript}

    def _restore_what_was_replaced(self, note: Written) -> int:
        """Put back the notes that this one replaced, show their sources again, and count them."""
        draft, space = self._draft, self._space
        older = list(self._replaced_by(note))
        for old in older:
            add(draft, space.path(old.name), old.block.text, old.block.section)
        keys = {one.block.key for one in (note, *self._tracer.first_wordings(note))}
        for id_, fate in draft.retractions(space).fates.items() if older else ():
            if fate and fate.key in keys:
                draft.parts[space].unretracted.add(replaced_line(id_, *fate))
        return len(older)

    def _replaced_by(self, note: Written) -> Iterator[Written]:
        """Yield the notes that this one replaced, going past the conversation's own."""
        for first in self._tracer.first_wordings(note):
            for old in self._tracer.replaced(first):
                if all(map(self._is_from_it, self._tracer.first_wordings(old))):
                    yield from self._replaced_by(old)
                else:
                    yield old

    def _hide_messages(self) -> None:
        keys = {one.key for message in self._messages for one in sentences_of_message(message)}
        if keys := keys - self._forgotten:
            id_ = new_id()
            lines = (sentence_line(id_, key) for key in keys)
            self._draft.parts[self._draft.own].retracted |= {forgotten_line(id_), *lines}
