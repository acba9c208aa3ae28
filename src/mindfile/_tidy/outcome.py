"""From a list of operations to the new text of each file.

Each operation first passes the rules by itself. The edits of all that passed are then made on the
files' texts, and the result is parsed again. If any block of Markdown came out differently, the
steps that are to blame are found by halving the list, and are rejected too.

Nothing is stored until `write`, so a policy can try operations out as often as it likes.
"""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote

from .._core.draft import Draft
from .._errors import MindfileError, Refused
from .._format.checks import MAX_FILE_BYTES
from .._format.labels import name_label
from .._format.layout import is_overflow
from .._memory.remember import titled
from .._memory.stats import measure
from .._memory.topic_names import topic_name
from .._text.blocks import key_of, parse, squeezed, without_bullet
from .._text.diffs import terminated
from .._text.editing import same_title
from .._text.insert import NewNote
from . import archive
from .note_files import GENERAL, Edits, NoteFiles, spliced, write_labelled
from .operations import Move, Operation, Promote, Rejected, identity
from .rules import Rules, Step, parting, reason_to_hold

_MAX_TRIALS = 64
_PARTS = "it would part a list from the line that leads in to it"
_UNSOUND = "it would run two blocks of Markdown together, or make a file too large"


class Outcome:
    """What these operations do to the files as they are now."""

    def __init__(
        self,
        files: NoteFiles,
        operations: Iterable[Operation],
        from_model: Mapping[object, str | None],
        *,
        is_approved: bool = False,
    ) -> None:
        """`from_model` has the `identity` of a model's operations, and any reason to reject one."""
        self.files, rules = files, Rules(files, is_approved=is_approved)
        self.rejected: list[Rejected] = []
        self.steps: list[Step] = []
        #: The steps that wait for a person, each by itself.
        self.waiting: list[Step] = []
        #: The new text of each file that changes.
        self.texts: dict[str, str] = {}
        self._trials = 0
        passed: list[Step] = []
        for operation in operations:
            key = identity(operation) if from_model else None
            try:
                if problem := from_model.get(key):
                    raise Refused(problem)
                step = rules.check(operation, is_from_model=key in from_model)
            except MindfileError as error:
                self.rejected.append(Rejected(operation, str(error)))
            else:
                (self.waiting if step.doubt else passed).append(step)
        parted, whole = parting(files, passed), []
        for step in passed:
            if step.taken and step.taken[0].id in parted:
                self.rejected.append(Rejected(step.operation, _PARTS))
            else:
                whole.append(step)
        self._admit(whole)
        self.held = reason_to_hold(files, self.steps)
        text = files.reading.text(files.briefing)
        self.before = measure(text, files.settings)
        self.after = measure(self.texts.get(files.briefing, text), files.settings)

    def write(self, draft: Draft) -> None:
        """Put the new texts into a draft with their labels, and archive the notes that leave."""
        space, names = self.files.space, {s.target for s in self.steps if self._has_outside_name(s)}
        keys: dict[str, set[str]] = defaultdict(set)
        for step in self.steps:
            if step.outside:
                path, key = step.arrival
                keys[path].add(key)
            if step.target:
                titles = set(step.trail).intersection(step.named[0].outside_titles)
                keys[step.target].update(map(key_of, titles))
        for path, pointer in self._pointers(self.steps).items():
            if path in names:
                keys[self.files.briefing].add(key_of(without_bullet(pointer)))
        for path, text in self.texts.items():
            if path in names and draft.file(path) is None:
                draft.label(space, [name_label(space.name(path))])
                keys[path].update(b.key for b in parse(text) if b.kind == "frontmatter")
            if is_overflow(space.name(path)) and not text.strip():
                draft.delete(path)
            else:
                write_labelled(draft, space, path, text, keys[path])
        leaving = (step for step in self.steps if not step.target)
        archive.add(draft, space, [(entry, step) for step in leaving for entry in step.taken])

    def _admit(self, steps: Sequence[Step]) -> None:
        """Take all the steps whose result is sound, and reject the rare others."""
        self._trials += 1
        if steps and (texts := self._texts([*self.steps, *steps])) is not None:
            self.steps, self.texts = [*self.steps, *steps], texts
        elif len(steps) > 1 and self._trials < _MAX_TRIALS:
            self._admit(steps[: len(steps) // 2])
            self._admit(steps[len(steps) // 2 :])
        else:
            self.rejected += [Rejected(step.operation, _UNSOUND) for step in steps]

    def _texts(self, steps: Sequence[Step]) -> dict[str, str] | None:
        """Return the new text of each file after these steps, or None if any would be unsound."""
        reading, space = self.files.reading, self.files.space
        edits: dict[str, Edits] = defaultdict(Edits)
        starts: dict[str, str] = {}
        targets = {note.id: step.target for step in steps for note in step.taken}
        for step in steps:
            for entry in step.taken:
                if step.source and entry is step.taken[0]:
                    edits[entry.path].replaced[entry.block.start] = step.source
                else:
                    edits[entry.path].removed.add(entry.block.start)
                if isinstance(step.operation, Promote) or _wants_pointer(step):
                    edits[entry.path].vacating.add(entry.block.start)
            if target := step.target:
                edits[target].added.append(_arriving(step, targets))
                if step.topic and target not in starts and reading.file(target) is None:
                    starts[target] = titled("", step.topic, topic_name(space.name(target)))
        for pointer in self._pointers(steps).values():
            edits[self.files.briefing].added.append(NewNote(pointer))
        texts = {}
        for path, inside in edits.items():
            text = spliced(starts.get(path) or reading.text(path), inside)
            if text is None or len(text.encode()) > MAX_FILE_BYTES:
                return None
            texts[path] = text
        return texts

    def _pointers(self, steps: Sequence[Step]) -> dict[str, str]:
        """Return the line that the briefing gets for each topic that it is to link to."""
        briefing, pointers = self.files.briefing, {}
        topics = {s.target: s.topic for s in steps if s.target and s.topic and _wants_pointer(s)}
        for path, topic in topics.items():
            relative = posixpath.relpath(f"/{path}", posixpath.dirname(f"/{briefing}"))
            link = re.sub(r"[\s()<>%#?]", lambda match: quote(match[0]), relative)
            if f"]({link})" not in self.files.reading.text(briefing):
                title = squeezed(re.sub(r"[\[\]()<>`\\]", " ", topic))[:60]
                pointers[path] = f"- See [{title}]({link})\n"
        return pointers

    def _has_outside_name(self, step: Step) -> bool:
        """Return whether the name of a step's topic came, or may have been drawn, from outside."""
        if not (step.target and step.topic):
            return False
        if self.files.reading.file(step.target):
            return self.files.reading.is_outside_name(step.target)
        trusted = (GENERAL, *set(step.named[0].trail).difference(step.named[0].outside_titles))
        return step.exposed and not any(same_title(step.topic, title) for title in trusted)


def _wants_pointer(step: Step) -> bool:
    return isinstance(step.operation, Move) and step.operation.pointer


def _arriving(step: Step, targets: Mapping[str, str | None]) -> NewNote:
    """Return what a step adds to its target. A note keeps its lead-in if that goes there too."""
    if step.source:
        return NewNote(step.source, step.trail)
    (note,) = step.taken
    if not note.lead or targets.get(note.lead_id) != step.target:
        return NewNote(note.block.source, step.trail)
    source = "" if note.block == note.lead else note.block.source
    return NewNote(source, step.trail, terminated(note.lead.source))
