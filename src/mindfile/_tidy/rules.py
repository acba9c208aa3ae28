"""The rules that every operation must pass, whoever proposed it.

`Rules.check` looks an operation's notes up in the files as they are now, and either raises
`Refused` or returns a `Step`, which says what leaves and what arrives where. It never goes by what
a policy says of a note. Two more rules need the whole plan: `parting` and `reason_to_hold`.

A new wording is treated by who wrote it. The host's own code is trusted, and only checked for slips
(`facts.py`). A model's wording must provably say the same (`wording.py`), or it waits for a person.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import regex

from .._core.policy import refuse_secrets
from .._errors import Refused
from .._format.checks import MAX_TITLE_BYTES, checked_day, checked_text
from .._format.layout import is_overflow
from .._language.likeness import Cue, has_cue, has_negation
from .._memory.remember import note_text
from .._memory.topic_names import topic_name
from .._text import expiry
from .._text.blocks import key_of, parse, without_bullet
from .._text.editing import as_item, is_pinned, is_unclosed, same_title
from .._text.insert import Trail, folded_trail, is_generic
from .._text.secrets import find_secrets
from .facts import problem_with, problem_with_new, stems
from .note_files import NoteFiles, StoredNote, source_for
from .operations import Add, Archive, Expire, Merge, Move, Operation, Promote, Reword, id_of
from .wording import difference, gist, says_the_same

#: A plan may always remove this many notes, whatever share of them that is.
_FEW = 3
#: In a briefing that has sections, the one for notes that come with none.
_OTHER_NOTES = "Notes"
#: A note that keeps less than this share of its length, or of its words, counts as removed.
_GUTTED = 0.25
#: The kinds of words that mark a rule or a vital fact, and how far into a note they are sought.
BINDING: tuple[Cue, ...] = ("rules", "possible rules", "vital")
READ_CHARS = 1000
CHANGED = "its note was changed or removed in the meantime"


class Step(NamedTuple):
    """An operation that has passed, with what it does to the notes."""

    operation: Operation
    #: The notes that leave their place.
    taken: list[StoredNote]
    #: The Markdown that takes the place of the first, and whether it is from outside.
    source: str | None = None
    outside: bool = False
    #: The file that the note goes to, and its headings there. All other notes that leave go to
    #: the archive. A new note has a `source` and a `target`, and takes none.
    target: str | None = None
    trail: Trail = ()
    #: The notes that the agent will no longer have, as opposed to expired and repeated ones.
    lost: Sequence[StoredNote] = ()
    #: Whether its reason and its topic's name may have been drawn from outside text.
    exposed: bool = False
    #: All the notes that the operation names.
    named: Sequence[StoredNote] = ()
    #: Why it must wait for a person.
    doubt: str | None = None
    #: The name of the topic that it goes to, as the policy gave it.
    topic: str | None = None

    @property
    def arrival(self) -> tuple[str, str]:
        """The file that the new or moved note ends up in, and that note's key."""
        key = key_of(without_bullet(self.source)) if self.source else self.taken[0].key
        return self.target or self.taken[0].path, key


class Rules:
    """Checks the operations of one plan in order, since no two may change the same note."""

    def __init__(self, files: NoteFiles, *, is_approved: bool) -> None:
        """With `is_approved`, a person has read the new wordings, so those are not checked."""
        self._files, self._is_approved = files, is_approved
        self._taken: set[str] = set()
        #: For each file, whether the notes that it has or is to get are from outside, by their key.
        self._labels: dict[str, dict[str, bool]] = {}
        self._find_secrets = cache(find_secrets)  # Most operations repeat another's reason.

    def check(self, operation: Operation, *, is_from_model: bool) -> Step:
        """Return an operation's step, or raise a `MindfileError` that says why it is rejected.

        A step with a `doubt` waits for a person, so its notes stay free for later operations.
        """
        entries = [self._entry(id_of(note), operation) for note in operation.notes]
        self._guard(checked_text(operation.reason, "The reason", MAX_TITLE_BYTES), entries)
        # The word lists of `facts` catch a program's slips. A model's wording needs proof.
        checks_facts = not (is_from_model or self._is_approved)
        if isinstance(operation, Archive):
            step = Step(operation, entries, lost=self._unexpired(entries))
        elif isinstance(operation, Move | Promote):
            step = self._move(operation, entries[0])
        elif isinstance(operation, Expire):
            step = self._expire(operation, entries[0])
        elif isinstance(operation, Add):
            step = self._add(operation, entries, checks_facts)
        else:
            step = self._rewrite(operation, entries, checks_facts)
        if (step.source or step.target) and self._files.reading.labels(self._files.space).keys:
            self._claim_label(*step.arrival, step.outside)
        if is_from_model and self._files.is_dismissed(operation, entries):
            raise Refused("a person has rejected it")
        doubt = self._doubt(step, entries) if is_from_model else None
        if doubt is None:
            self._taken.update(entry.id for entry in step.taken)
        # A topic's name is stored in the briefing, and any other operation's reason in the archive.
        name = (operation.topic or "") if isinstance(operation, Move | Add) else operation.reason
        exposed = any(entry.outside or entry.outside_titles for entry in step.taken or entries)
        exposed = exposed or self._echoes_outside(name, entries)
        topic = name if step.target not in (None, self._files.briefing) else None
        return step._replace(exposed=exposed, named=entries, doubt=doubt, topic=topic)

    def _doubt(self, step: Step, entries: list[StoredNote]) -> str | None:
        """Return why a model's operation must wait, or None if it provably changes no fact."""
        operation, first = step.operation, entries[0]
        if isinstance(operation, Merge | Reword | Add):
            olds = [entry.block.text for entry in entries]
            in_file_order = [e.block.text for e in sorted(entries, key=lambda e: e.block.start)]
            words = note_text(operation.text, None)
            if not (says_the_same(words, olds) or says_the_same(words, in_file_order)):
                return f"a model's wording {difference(words, olds)}"
            if isinstance(operation, Add) or len({(e.path, e.setting) for e in entries}) > 1:
                return "a model puts a note where its words may mean something else"
            if len(entries) > 1 and any(entry.is_in_sequence for entry in entries):
                return "a model merges steps, tables or code"
            return None
        if isinstance(operation, Promote) or first.outside or not self._unexpired(entries):
            return None
        if isinstance(operation, Expire):
            return "a model sets the day on which a note stops being true"
        is_in_view = first.path == self._files.briefing or is_overflow(first.name)
        above = [*first.trail, first.lead.text if first.lead else ""]
        is_binding = any(map(_may_be_binding, [first.block.text, *above]))
        if is_binding and (is_in_view or not step.target):
            return "a model takes out what may be a rule or a vital fact"
        return None

    @cached_property
    def _outside_phrases(self) -> set[tuple[str, ...]]:
        """Every run of two or three words in the notes that came from outside."""
        has_labels = self._files.reading.labels(self._files.space).data
        found = map(self._files.find, self._files.shown if has_labels else ())
        notes = (entry.block.text for entry in found if entry and entry.outside)
        return {phrase for text in notes for n in (2, 3) for phrase in _phrases(text, n)}

    def _echoes_outside(self, text: str, entries: list[StoredNote]) -> bool:
        """Return whether a text has a phrase of a labelled note that these notes do not have.

        A policy might copy such words into a reason or a trusted note, where they would lose their
        label.
        """
        if not self._outside_phrases:
            return False
        own = set(_words(" ".join(part for e in entries for part in (e.block.text, *e.trail))))
        phrases = _phrases(text, 3) or _phrases(text, 2)
        return any(not own.issuperset(one) for one in phrases & self._outside_phrases)

    def _entry(self, id_: str, operation: Operation) -> StoredNote:
        """Return the note with this id, or raise `Refused` if the operation may not use it."""
        if id_ not in self._files.shown:
            raise Refused(f"no note of this view has the id {id_!r:.40}")
        if (entry := self._files.find(id_)) is None:
            raise Refused(CHANGED)
        if isinstance(operation, Add):
            return entry
        if self._files.is_record(entry.path):
            raise Refused("a line of a log or a digest can only be the source of an Add")
        is_returning = isinstance(operation, Promote) and is_overflow(entry.name)
        if entry.pinned and not is_returning:
            raise Refused("the note is pinned")
        if id_ in self._taken:
            raise Refused("an earlier operation already changes the note")
        if is_unclosed(entry.block.source):
            raise Refused("the note is a fence or a comment that is never closed")
        return entry

    def _target(self, topic: str | None, entries: list[StoredNote]) -> str:
        if topic is None:
            return self._files.briefing
        self._guard(checked_text(topic, "The topic's name", MAX_TITLE_BYTES), entries)
        target = self._files.topic(topic)
        self._files.reading.text(target)  # raises if the topic cannot be read
        return target

    def _move(self, move: Move | Promote, entry: StoredNote) -> Step:
        target = self._target(move.topic if isinstance(move, Move) else None, [entry])
        is_promoted = target == self._files.briefing
        if target == entry.path:
            place = "the briefing" if is_promoted else "that topic"
            raise Refused(f"the note is in {place} already")
        if is_promoted and entry.outside:
            raise Refused("the note is from outside, so the briefing would not show it")
        trail = self._trail_in_briefing(entry) if is_promoted else entry.trail
        return Step(move, [entry], target=target, trail=trail, outside=entry.outside)

    def _trail_in_briefing(self, entry: StoredNote) -> Trail:
        """Return the headings that a promoted note gets.

        "Prefers email" from the topic "acme" needs that name above it, or it would seem to be
        about the person.
        """
        trail = tuple(title for title in entry.trail if title not in entry.outside_titles)
        topic = self._topic_of(entry)
        reading = self._files.reading
        is_outside = topic in entry.outside_titles or reading.is_outside_name(entry.path)
        said = " ".join((*trail, entry.lead.text if entry.lead else entry.block.text))
        if topic and not is_outside and not _names(said, topic):
            return (topic, *trail)
        # The overflow keeps only a note's nearest heading.
        return self._sections.get(folded_trail(trail), trail)

    @cached_property
    def _sections(self) -> dict[Trail, Trail]:
        """The briefing's sections, by their last heading.

        The empty key gives the section for a note that comes with no heading.
        """
        notes = self._files.entries(self._files.briefing).values()
        trails = sorted((n.trail for n in notes if n.trail and not n.outside_titles), key=len)
        found = {folded_trail(trail[-1:]): trail for trail in reversed(trails)}
        return found | {(): (_OTHER_NOTES,) if trails else ()}

    def _expire(self, operation: Expire, entry: StoredNote) -> Step:
        day = checked_day(operation.until, "until")
        if expiry.until(entry.block) == day:
            raise Refused("the note has that last day already")
        source = source_for(entry.block, note_text(entry.block.text, day))
        block, *more = parse(source)
        if more or expiry.until(block) != day:
            raise Refused("the note cannot carry an (until ...)")
        lost = self._unexpired([entry]) if day <= self._files.reading.now.date() else []
        return Step(operation, [entry], source, entry.outside, lost=lost)

    def _add(self, operation: Add, sources: list[StoredNote], checks_facts: bool) -> Step:
        if not sources:
            raise Refused("a new note must name its sources")
        words, target = note_text(operation.text, None), self._target(operation.topic, sources)
        notes = (note for note in sources if not self._files.is_record(note.path))
        titles = [title for note in notes for title in self._titles(note)]
        olds = [note.block.text for note in sources]
        if checks_facts and (problem := problem_with_new(words, olds, titles)):
            raise Refused(problem)
        (block,) = parse(source := as_item(words))
        if is_pinned(block) or is_unclosed(source):
            raise Refused("the text must be one note, and not a pinned one")
        self._guard(words, [])
        named = {note.id for note in sources if note.path != target}
        if self._gists[gist(words)] - named:
            raise Refused("the memory has that note already")
        outside = any(note.outside or note.outside_titles for note in sources)
        outside = outside or self._echoes_outside(words, sources)
        self._gists[gist(words)].add(block.key)
        trail = self._sections[()] if target == self._files.briefing else ()
        return Step(operation, [], source, outside, target, trail)

    @cached_property
    def _gists(self) -> dict[str, set[str]]:
        """The ids of the notes that have each gist, and the keys of those that this plan adds."""
        found = defaultdict(set)
        for note in filter(None, map(self._files.find, self._files.shown)):
            if not self._files.is_record(note.path):
                found[note.gist].add(note.id)
        return found

    def _rewrite(
        self, operation: Merge | Reword, entries: list[StoredNote], checks_facts: bool
    ) -> Step:
        """Check a merge or a reword. A note that has the new text already stays as it is."""
        words, olds = note_text(operation.text, None), [entry.block.text for entry in entries]
        if isinstance(operation, Reword):
            if words == olds[0] or (checks_facts and len(words) >= len(olds[0])):
                raise Refused("a reword must be shorter than the note")
        elif not 1 < len({entry.id for entry in entries}) == len(entries):
            raise Refused("a merge needs two or more different notes")
        twins = (entry for entry in entries if entry.block.text == words)
        kept = min(twins, key=lambda entry: entry.outside, default=None)
        home = kept or entries[0]
        essence = kept.gist if kept else gist(words)
        differing = [entry for entry in entries if entry.gist != essence]
        if checks_facts:
            titles = [title for entry in entries for title in self._titles(entry)]
            problem = problem_with(words, olds, titles) if differing else None
            if problem and not says_the_same(words, olds):
                raise Refused(problem)
            if len({(entry.path, entry.setting) for entry in entries}) > 1:
                self._check_titles(home, entries, words)
        outside = kept.outside if kept else any(entry.outside for entry in entries)
        if outside and not all(entry.outside for entry in entries):
            raise Refused("a trusted note cannot be merged with one from outside")
        source = home.block.source if kept else source_for(home.block, words)
        block, *more = parse(source)
        if more or block.kind != "note" or (is_pinned(block) and not kept) or is_unclosed(source):
            raise Refused("the text must be one note, and not a pinned one")
        if len({expiry.until(one) for one in (block, *(e.block for e in entries))}) > 1:
            raise Refused("it changes the day on which a note expires, its (until ...)")
        if kept:
            taken = [entry for entry in entries if entry is not kept]
            return Step(operation, taken, lost=self._unexpired(differing))
        if not outside and self._echoes_outside(words, entries):
            raise Refused("it puts words of a note from outside into a trusted one")
        self._guard(words, entries)
        about = stems(olds[0])
        is_gutted = len(words) < _GUTTED * max(map(len, olds))
        is_gutted |= len(about & stems(words)) < _GUTTED * len(about)
        lost = self._unexpired(entries if is_gutted else entries[1:])
        return Step(operation, entries, source, outside, lost=lost)

    def _check_titles(self, home: StoredNote, entries: list[StoredNote], words: str) -> None:
        """Refuse a merge that takes a note from under a title without naming that title.

        Under the heading "Acme", "Prefers email" is about Acme, and must not end up under "Birch".
        """
        above = [*home.block.headings, *self._titles(home)]
        # The briefing is in every turn, so a note that is also there is lost to no topic.
        with_topic = home.path != self._files.briefing
        for entry in entries:
            for title in self._titles(entry, with_topic=with_topic):
                is_above = any(same_title(title, other) for other in above)
                if not is_above and not _names(words, title):
                    raise Refused(f"it takes a note from under {title!r} and drops that name")

    def _titles(self, entry: StoredNote, *, with_topic: bool = True) -> list[str]:
        """Return what a note stands under: its topic, its headings and its lead-in."""
        topic = self._topic_of(entry) if with_topic else ""
        lead = entry.lead.text.strip("*_:") if entry.lead else ""
        return [one for one in (topic, *entry.trail, lead) if one]

    def _topic_of(self, entry: StoredNote) -> str:
        """Return the name of a note's topic, or its file's title if that name says nothing."""
        if entry.path == self._files.briefing:
            return ""
        if not self._files.is_for_leftovers(entry.path):
            return topic_name(entry.name)
        headings = entry.block.headings
        title = headings[0] if len(headings) > len(entry.trail) else ""
        return "" if is_generic(title) or same_title(title, "overflow") else title

    def _claim_label(self, path: str, key: str, outside: bool) -> None:
        """Note that a file is to hold these words. All its notes with them share one label."""
        if path not in self._labels:
            self._labels[path] = {e.key: e.outside for e in self._files.entries(path).values()}
        if self._labels[path].setdefault(key, outside) != outside:
            raise Refused("the file would hold the same words both as trusted and as from outside")

    def _guard(self, text: str, entries: list[StoredNote]) -> None:
        """Refuse a text that holds a secret which these notes do not have."""
        if self._files.settings.guard_secrets and self._find_secrets(text):
            refuse_secrets(text, already_in="".join(entry.block.source for entry in entries))

    def _unexpired(self, entries: list[StoredNote]) -> list[StoredNote]:
        today = self._files.reading.now.date()
        return [entry for entry in entries if (expiry.until(entry.block) or today) >= today]


def parting(files: NoteFiles, steps: Sequence[Step]) -> set[str]:
    """Return the ids of the notes that these steps would part from their list or its lead-in.

    A lead-in may not leave while its list stays. An item under one that negates, such as
    `Never do:`, may move only together with it, since alone it would say the opposite.
    """
    fates = {e.id: step.target for step in steps if not step.source for e in step.taken}
    lists = defaultdict(list)
    for path in {entry.path for step in steps for entry in step.taken if entry.lead}:
        for entry in files.entries(path).values():
            if entry.lead:
                lists[entry.lead_id].append(entry)
    parted = set()
    for lead, *items in lists.values():
        if lead.id in fates and not all(item.id in fates for item in items):
            parted.add(lead.id)
        if has_negation(lead.block.text):
            home = None if lead.id in parted else fates.get(lead.id)
            parted.update(item.id for item in items if fates.get(item.id) not in (None, home))
    return parted


def reason_to_hold(files: NoteFiles, steps: Sequence[Step]) -> str | None:
    """Return why a person must review these steps, if they remove too many notes."""
    lost = Counter(entry.path for step in steps for entry in step.lost)
    counts = [(n, len(files.entries(path)), files.space.name(path)) for path, n in lost.items()]
    share = files.settings.tidy_max_share
    sizes = Counter(entry.path for entry in files.shown.values())
    total = sum(size for path, size in sizes.items() if not files.is_record(path))
    for removed, had, where in [*counts, (lost.total(), total, "this memory")]:
        if removed > max(_FEW, share * had):
            return f"it would remove {removed} of the {had} notes of {where}, over {share:.0%}"
    return None


def _may_be_binding(text: str) -> bool:
    """Return whether a note, or a title above it, may be a rule or a vital fact."""
    start = text[:READ_CHARS]
    return has_negation(start) or has_cue(expiry.without_mark(start), *BINDING)


def _words(text: str) -> list[str]:
    return regex.findall(r"\w+", text.casefold())


def _names(text: str, title: str) -> bool:
    """Return whether the text has the title as whole words. "Planning" does not name Ann."""
    wanted, words = " ".join(_words(title)), " ".join(_words(text))
    # Only a letter with case, or a digit, continues a word: Chinese has no spaces between them.
    whole = rf"(?<![\p{{Ll}}\d]){regex.escape(wanted)}(?![\p{{Ll}}\d])"
    return bool(regex.search(whole, words)) if wanted else title in text


def _phrases(text: str, length: int) -> set[tuple[str, ...]]:
    words = _words(text)
    return {tuple(words[at : at + length]) for at in range(len(words) - length + 1)}
