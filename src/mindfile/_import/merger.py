"""Putting the parts of a source into a draft, without overwriting or repeating anything.

A topic, a log or a soul is kept whole, as a file of its own. `Placer` finds a free name for it, and
`Moves` changes links so that they still lead to the same notes. The notes of any other part are
merged one by one into a file that may exist already, such as the briefing.

A note is added only if its file does not have it, and no earlier import has brought it. So what the
owner has deleted or reworded since stays that way. Earlier imports are known from the journal, and
from a hash of each note, which remains when a purge takes the note out of the journal too.
"""

from __future__ import annotations

import posixpath
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Literal, NamedTuple

from .._core.draft import Draft
from .._core.state import long_id_steps
from .._errors import InvalidInputError, UnreadableError
from .._format.checks import MAX_FILE_BYTES
from .._format.identity import Audience
from .._format.layout import (
    ABOUT,
    ARCHIVE,
    OVERFLOW,
    OWN_RULES,
    SOUL,
    Space,
    checked_path,
    digest,
    folders_of,
    is_markdown,
    is_overflow,
    kind_of_folder,
    own_space,
    stem_of,
)
from .._format.records import Record
from .._format.transcripts import Imported
from .._memory.remember import fits, overflow_with_room
from .._memory.topic_names import overflow_paths
from .._text.blocks import notes_in
from .._text.diffs import split_lines, terminated
from .._text.editing import remove_blocks
from .._text.encoding import readable
from .._text.frontmatter import header_length
from .._text.insert import NewNote, add_source, insert_notes
from .._text.links import Link, joined, retargeted
from .._text.merge import PlacedKey, held_keys, outline
from .._text.names import folded, is_portable, slug
from .._text.secrets import mask_secrets
from .report import ImportedFile, Status
from .source import SourcePart, Unusable

Owned = tuple[Audience, SourcePart]

#: How the reason of an import's change begins. Later imports find it in the journal by this.
REASON = "import from "
_ODD = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\\]")
_LONGEST_NAME_BYTES = 230  # leaves room for a suffix


def standing_imports(draft: Draft, space: Space) -> Iterator[Record]:
    """Yield the imports into a space that have not been undone, newest first."""
    undone = set()
    for record in draft.history(space).newest_first(_may_matter):
        if record.id in undone:
            continue
        if record.undoes:
            undone.add(record.undoes)
        elif record.reason.startswith(REASON) and record.by == "host":
            yield record


def _may_matter(data: bytes) -> bool:
    """Tell from its stored bytes whether a record may be an import or an undo."""
    return b'"undoes":' in data or b'"reason":"' + REASON.encode() in data


def without_targets(text: str) -> str:
    """Blank out the targets of links, so that a file compares equal wherever it was put."""
    return retargeted(text, lambda link: "x")


class Moves:
    """Knows where the files of a source went in one space, and mends links to match."""

    def __init__(self, places: Mapping[str, str], elsewhere: Mapping[str, str]) -> None:
        """`elsewhere` has the files that went to another space, where no `[[link]]` reaches."""
        every = {**elsewhere, **places}
        self._places = {folded(source): path for source, path in every.items()} | every
        by_stem: dict[str, set[str]] = {}
        for source, path in places.items():
            by_stem.setdefault(folded(stem_of(source)), set()).add(stem_of(path))
        self._stems = {old: min(new) for old, new in by_stem.items() if old not in map(folded, new)}

    def applied(self, text: str, source: str, path: str) -> str:
        """Return the text of the file `source`, with its links changed to work from `path`."""
        return retargeted(text, lambda link: self._target(link, source, path))

    def _target(self, link: Link, source: str, path: str) -> str | None:
        """Return the link's new target, or None if it can stay as it is."""
        if link.kind == "wiki":
            folder, slash, name = link.target.rpartition("/")
            stem = stem_of(name) if is_markdown(name) else name
            new = self._stems.get(folded(stem))
            return new and folder + slash + new + name[len(stem) :]
        # An agent often writes a path from the top of its workspace, and not from the file.
        starts = (source, *(f"{folder}/" for folder in ("", *folders_of(source))))
        olds = (joined(start.lstrip("/"), link.target) or "" for start in starts)
        forms = (form for old in olds for form in (old, folded(old), folded(old) + ".md"))
        known = map(self._places.get, forms)
        place = next(filter(None, known), None)
        if place is None or joined(path, link.target) in (place, place.removesuffix(".md")):
            return None
        return posixpath.relpath("/" + place, "/" + posixpath.dirname(path))


class Placement(NamedTuple):
    """Where a part goes, and what that file holds.

    A part that is kept whole finds "nothing" there, "the same" text, or an import of "an older
    version" of itself. Any other part is merged into a file of "other notes", such as the briefing.
    """

    path: str
    holds: Literal["nothing", "the same", "an older version", "other notes"] = "other notes"


class Placer:
    """Finds a name for each imported file. If `acme.md` is taken, it tries `acme-imported.md`."""

    def __init__(self, draft: Draft, space: Space, earlier: Iterable[Record]) -> None:
        """`earlier` are the earlier imports into the space, newest first."""
        self._draft, self._space = draft, space
        self._taken: set[str] = set()
        self._folders: dict[str, str] = {}
        #: The files that earlier imports wrote, each with the versions in which they left it.
        self.imported: dict[str, list[str]] = {}
        for record in earlier:
            for file in record.files:
                if file.after:
                    self.imported.setdefault(space.path(file.name), []).append(file.after)

    def earlier_texts(self, path: str) -> list[str]:
        """Return the file as each import left it, newest first, as far as the journal has it."""
        files = (self._draft.earlier(path, version) for version in self.imported.get(path, ()))
        return [file.text for file in files if file]

    def place(self, name: str, text: str, outdated: str = "") -> Placement:
        """Find a place for the file `name` under `memory/`. One that holds `outdated` is reused."""
        places = (self._try(path, text, outdated) for path in self._candidates(name))
        found = next(filter(None, places))
        self._taken.add(folded(found.path))
        return found

    def place_soul(self, text: str, outdated: str) -> Placement:
        """Use SOUL.md if it is free. A second soul becomes a topic, so that two are never mixed."""
        path = self._draft.actual(self._space.path(SOUL))
        stored = self._draft.text(path)
        is_same = text in (stored, *self.earlier_texts(path))
        is_free = stored.strip() in ("", outdated.strip()) and folded(path) not in self._taken
        if self._space.kind == "home" and (is_same or is_free):
            self._taken.add(folded(path))
            return Placement(path, "the same" if is_same else "nothing")
        return self.place("soul-imported.md", text)

    def _try(self, path: str, text: str, outdated: str) -> Placement | None:
        """Return the placement if the path is free, or holds a version of this very file."""
        draft = self._draft
        folder, _, name = path.rpartition("/")
        is_for_notes = draft.kind(path) in ("topic", "log")
        is_reserved = is_overflow(self._space.name(path)) or not is_for_notes
        is_folder = f"{name}/" in draft.children(folder) or folded(path) in self._folders
        if is_reserved or is_folder or folded(path) in self._taken:
            return None
        try:
            file = draft.file(path)
        except UnreadableError:
            return None
        if file is None and path not in self.imported:
            return Placement(path, "nothing")
        if file and file.text == text:  # The common case needs no search for links.
            return Placement(path, "the same")
        plain = without_targets(text)
        if file and without_targets(file.text) == plain:
            return Placement(path, "the same")
        if file and outdated and without_targets(file.text) == without_targets(outdated):
            return Placement(path, "nothing")
        past = [without_targets(version) for version in self.earlier_texts(path)]
        if plain in past:
            return Placement(path, "the same")
        if past:  # It counts as the same file if half of the notes are the same.
            ours = {key for key, _ in outline(plain)}
            if 2 * len(ours & held_keys(past)) >= min(len(ours), len(outline(past[-1]))) > 0:
                return Placement(path, "an older version")
        return None if file else Placement(path, "nothing")

    def _candidates(self, name: str) -> Iterator[str]:
        """Yield the paths to try for a file, without end. Each is one that any disk can hold."""
        *folders, file = mask_secrets(readable(name)).split("/")
        stem, _, extension = file.rpartition(".")
        folder = self._draft.actual(self._space.path("memory"))
        for inner in folders:
            folder = self._folder(folder, _portable(inner, ""))
        for suffix in _suffixes():
            try:
                path = checked_path(f"{folder}/{_portable(stem, '.md')}{suffix}.{extension}")
            except InvalidInputError:
                raise Unusable("its path is too long or too deep") from None
            yield self._draft.actual(path)

    def _folder(self, parent: str, name: str) -> str:
        """Return the folder to use for this name. It gets a suffix if a file is in its way."""

        def is_usable(path: str) -> bool:
            is_file = folded(path) in self._taken or self._draft.view.stat(path)
            return not is_file and kind_of_folder(self._space, self._space.name(path)) == "topic"

        paths = (self._draft.actual(f"{parent}/{name}{suffix}") for suffix in _suffixes())
        path = next(filter(is_usable, paths))
        return self._folders.setdefault(folded(path), path)


def _suffixes() -> Iterator[str]:
    yield from ("", "-imported")
    yield from (f"-imported-{number}" for number in count(2))


def _portable(name: str, extension: str) -> str:
    """Return the name as it is if every disk can hold it, and otherwise a simpler one."""
    is_fine = is_portable(name + extension) and not _ODD.search(name)
    return name if is_fine and len(name.encode()) <= _LONGEST_NAME_BYTES else slug(name)


#: A note with its links as they must be in its file, and as they must be in the overflow.
_Forms = tuple[NewNote, NewNote]
_RUN_CHARS = 64 * 1024
_MERGED_INTO = {"about": ABOUT, "rules": OWN_RULES, "archive": ARCHIVE, "notes": "memory/{}"}


def merge_all(draft: Draft, owned: Sequence[Owned], again: bool) -> Iterator[ImportedFile]:
    """Put the parts into the draft, and yield their entries in the report."""
    by_audience: dict[Audience, list[SourcePart]] = {}
    for audience, part in owned:
        by_audience.setdefault(audience, []).append(part)
    abouts = {p.source: own_space(who).path(ABOUT) for who, p in owned if p.role == "about"}
    for audience, parts in by_audience.items():
        space, edited = own_space(audience), len(draft.edits)
        merger = Merger(draft, space, again=again)
        yield from merger.merge(parts, abouts)
        if len(draft.edits) > edited:
            draft.parts[space].imported = merger.new_hashes
            draft.keep(space, *long_id_steps(draft, space, audience))


class Merger:
    """Writes the parts of one space. With `again`, it disregards what earlier imports brought."""

    def __init__(self, draft: Draft, space: Space, *, again: bool) -> None:
        self._draft, self._space = draft, space
        self._placer = Placer(draft, space, () if again else standing_imports(draft, space))
        # A purge takes a note out of the journal too. Then only its hash shows that it has come.
        imported = Imported.load(draft.view, space, draft.store.cache)
        self._seen = set() if again else imported.hashes()
        #: The hashes of the notes that no earlier import has seen.
        self.new_hashes: set[str] = set()

    def merge(
        self, parts: Sequence[SourcePart], elsewhere: Mapping[str, str]
    ) -> Iterator[ImportedFile]:
        """Write the parts, and yield their entries in the report. See `Moves` for `elsewhere`."""
        draft = self._draft
        placed: list[tuple[SourcePart, Placement]] = []
        for part in parts:  # Links can be mended only once every file has its place.
            try:
                placed.append((part, self._place(part)))
            except Unusable as error:
                yield ImportedFile(part.source, "skipped", (), str(error), part.secrets)
        places = {part.source: place.path for part, place in placed if part.role != "archive"}
        moves = Moves(places, elsewhere)
        for part, place in placed:
            existed = draft.file(place.path) is not None
            written = [*self._retire(part, place, moves), *self._bring(part, place, moves)]
            at = part.at or draft.now
            for path in written:  # A file that gets notes from several parts has the newest date.
                draft.written[path] = max(at, draft.written.get(path, at))
            status: Status = "unchanged" if not written else "merged" if existed else "added"
            paths = tuple(dict.fromkeys(written or [place.path]))
            reason = "; ".join([*part.remarks, *self._remarks(part, place.path, written)])
            yield ImportedFile(part.source, status, paths, reason, part.secrets, part.guessed)

    def _place(self, part: SourcePart) -> Placement:
        draft, space = self._draft, self._space
        if part.role in ("briefing", "shared"):
            return Placement(draft.briefing(space))
        if len(part.text.encode()) > MAX_FILE_BYTES:
            raise Unusable("it is over 4 MiB")
        if part.role in _MERGED_INTO:
            return Placement(draft.actual(space.path(_MERGED_INTO[part.role].format(part.name))))
        if part.role == "file":
            return self._placer.place(part.name, part.text, part.outdated)
        return self._placer.place_soul(part.text, part.outdated)

    def _retire(self, part: SourcePart, place: Placement, moves: Moves) -> Iterator[str]:
        """Remove the notes that an earlier import brought and that are wrong. Yield their files.

        They may have been read in the wrong encoding, or been superseded in the source since.
        """
        if not part.outdated or place.holds != "other notes":
            return
        draft = self._draft
        overflow = overflow_paths(draft, self._space) if part.role == "briefing" else []
        for path in self._placer.imported.keys() & {place.path, *overflow}:
            old, new = (moves.applied(t, part.source, path) for t in (part.outdated, part.text))
            keys = {note.key for note in notes_in(old)} - {note.key for note in notes_in(new)}
            if notes := [note for note in notes_in(draft.text(path)) if note.key in keys]:
                draft.write(path, remove_blocks(draft.text(path), notes))
                yield path

    def _bring(self, part: SourcePart, place: Placement, moves: Moves) -> list[str]:
        """Write what is new in the part, and return the paths that were written."""
        draft, (path, holds) = self._draft, place
        if holds == "the same":
            return []
        text = moves.applied(part.text, part.source, path)
        entries = _entries(text, with_header=holds == "other notes")
        hashes = {key: digest(f"{part.role}\n{part.name}\n{key}") for key, _ in entries}
        seen = {key for key, hash_ in hashes.items() if hash_ in self._seen}
        self.new_hashes |= set(hashes.values()) - self._seen
        # If the file is gone although most of its notes have come before, somebody purged it.
        was_purged = 2 * len(seen) >= len(hashes) > 0 and draft.file(path) is None
        if holds == "nothing" and not was_purged:
            draft.write(path, text)
            return [path]
        known = self._known([path]) | seen
        spare = entries
        if part.role == "briefing":
            # The overflow is in another folder, so a note that goes there needs other links.
            moved = moves.applied(part.text, part.source, self._space.path(OVERFLOW))
            if moved != text:
                spare = _entries(moved, with_header=holds == "other notes")
            older = (one for one in self._placer.imported if is_overflow(self._space.name(one)))
            known |= self._known({*overflow_paths(draft, self._space), *older})
        new = []
        for (key, note), (spare_key, spare_note) in zip(entries, spare, strict=True):
            if key not in known and spare_key not in known:
                known.add(key)
                new.append((note, spare_note))
        whole = text if len(new) == len(entries) else ""
        return self._add(part, path, new, whole) if new else []

    def _add(self, part: SourcePart, path: str, new: Sequence[_Forms], whole: str) -> list[str]:
        """Add notes to a file. If all the part's notes are new, `whole` is the part's text."""
        draft, before = self._draft, self._draft.text(path)
        notes, is_briefing = [note for note, _ in new], part.role == "briefing"
        if part.role == "archive":
            # The heading is like tidy's, so that `tidy.restore` can bring the notes back.
            briefing = self._space.name(draft.briefing(self._space))
            title = f"{(part.at or draft.now).date()} | superseded | {briefing}"
            after = insert_notes(before, (NewNote(note.source, (title,)) for note in notes))
        elif whole and not before.strip() and (not is_briefing or fits(draft, path, before, whole)):
            after = whole
        elif whole and part.role == "rules" and not header_length(whole):
            after = add_source(before, terminated(whole))  # as their author laid them out
        elif is_briefing:
            return list(self._fill_briefing(path, new))
        else:
            after = insert_notes(before, notes)
        draft.write(path, after)
        return [path]

    def _fill_briefing(self, path: str, new: Sequence[_Forms]) -> Iterator[str]:
        """Add as many notes as fit, put the rest in the overflow, and yield the paths written."""
        draft, before = self._draft, self._draft.text(path)
        notes = [note for note, _ in new[: draft.config.settings.of_space(self._space).max_lines]]

        def is_too_many(count: int) -> bool:
            return not fits(draft, path, before, insert_notes(before, notes[:count]))

        if taken := bisect_left(range(1, len(notes) + 1), True, key=is_too_many):
            draft.write(path, insert_notes(before, notes[:taken]))
            yield path
        # The rest goes in runs of about 64 KiB, so that no overflow file grows far too large.
        runs: dict[int, list[NewNote]] = {}
        size = 0
        for _, note in new[taken:]:
            size += len(note.source)
            runs.setdefault(size // _RUN_CHARS, []).append(note)
        for run in runs.values():
            overflow = overflow_with_room(draft, self._space)
            draft.write(overflow, insert_notes(draft.text(overflow), run))
            draft.overflowed = True
            yield overflow

    def _known(self, paths: Collection[str]) -> set[PlacedKey]:
        """Return the notes that these files hold, or held after an earlier import."""
        texts = {text for path in paths for text in self._placer.earlier_texts(path)}
        texts.update(map(self._draft.text, paths))
        return held_keys([*texts, *map(_fenced_header, texts)])

    def _remarks(self, part: SourcePart, path: str, written: Sequence[str]) -> Iterator[str]:
        if not written and self._draft.file(path) is None:
            yield "imported before, and deleted since"
        if part.role == "briefing" and set(written) - {path}:
            yield "the briefing is full, so the rest is in the overflow, where recall finds it"
        if written and part.role == "file" and not path.endswith(f"/{part.name}"):
            yield "renamed, as its name is taken or cannot be used"
        if written and part.role == "soul" and self._draft.kind(path) != "soul":
            yield "kept as a topic, so that the agent's soul stays as it is"


def _entries(text: str, *, with_header: bool) -> list[tuple[PlacedKey, NewNote]]:
    """Return a text's notes, each with its key. The frontmatter can count as a first note."""
    return [*outline(_fenced_header(text) if with_header else ""), *outline(text)]


def _fenced_header(text: str) -> str:
    """Return the frontmatter as a block of code, since the file that it joins has its own."""
    lines = split_lines(text[: header_length(text)])
    return f"~~~~yaml\n{''.join(lines[1:-1])}~~~~\n" if lines else ""
