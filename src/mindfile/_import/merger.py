"""Putting the parts of a source into one space of a draft.

A topic, a log or a soul is kept whole, as a file of its own. The notes of any other part are merged
one by one into a file that may exist already, such as the briefing. A note is added only if that
file does not have it, and no earlier import has brought it.
"""

from __future__ import annotations

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Literal, NamedTuple

from .._backup.files import folders_of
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


class EarlierImports:
    """The files that earlier imports wrote in a space, as far as the journal still has them."""

    def __init__(self, draft: Draft, space: Space, *, ignored: bool) -> None:
        self._draft = draft
        self._versions: dict[str, list[str]] = {}
        for record in () if ignored else standing_imports(draft, space):
            for file in record.files:
                if file.after:
                    self._versions.setdefault(space.path(file.name), []).append(file.after)
        self.paths = self._versions.keys()

    def texts(self, path: str) -> list[str]:
        """The file as each import left it, newest first."""
        files = (self._draft.earlier(path, version) for version in self._versions.get(path, ()))
        return [file.text for file in files if file]


def standing_imports(draft: Draft, space: Space) -> Iterator[Record]:
    """The imports into a space that have not been undone, newest first."""
    undone = set()
    for record in draft.history(space).newest_first(_may_matter):
        if record.id in undone:
            continue
        if record.undoes:
            undone.add(record.undoes)
        elif record.reason.startswith(REASON) and record.by == "host":
            yield record


def _may_matter(data: bytes) -> bool:
    return b'"undoes":' in data or b'"reason":"' + REASON.encode() in data


def without_targets(text: str) -> str:
    """Blank out the targets of links, so that a file compares equal wherever it was put."""
    return retargeted(text, lambda link: "x")


class Moves:
    """Where the files of a source went in one space."""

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
    path: str
    #: Whether the name is free, holds this text, or holds an import of an older version of it.
    holds: Literal["nothing", "the same", "an older version"]


class Placer:
    """Finds a name for each imported file. If `acme.md` is taken, it tries `acme-imported.md`."""

    def __init__(self, draft: Draft, space: Space, earlier: EarlierImports) -> None:
        self._draft, self._space, self._earlier = draft, space, earlier
        self._taken: set[str] = set()
        self._folders: dict[str, str] = {}

    def place(self, name: str, text: str, outdated: str = "") -> Placement:
        """`name` is a path under `memory/`. A file with the text `outdated` is replaced."""
        places = (self._try(path, text, outdated) for path in self._candidates(name))
        found = next(filter(None, places))
        self._taken.add(folded(found.path))
        return found

    def _try(self, path: str, text: str, outdated: str) -> Placement | None:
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
        if file is None and path not in self._earlier.paths:
            return Placement(path, "nothing")
        if file and file.text == text:
            return Placement(path, "the same")
        plain = without_targets(text)
        if file and without_targets(file.text) == plain:
            return Placement(path, "the same")
        if file and outdated and without_targets(file.text) == without_targets(outdated):
            return Placement(path, "nothing")
        past = [without_targets(version) for version in self._earlier.texts(path)]
        if plain in past:
            return Placement(path, "the same")
        if past:  # it counts as the same file if half of the notes are the same
            ours = {key for key, _ in outline(plain)}
            if 2 * len(ours & held_keys(past)) >= min(len(ours), len(outline(past[-1]))) > 0:
                return Placement(path, "an older version")
        return None if file else Placement(path, "nothing")

    def _candidates(self, name: str) -> Iterator[str]:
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
    is_fine = is_portable(name + extension) and not _ODD.search(name)
    return name if is_fine and len(name.encode()) <= _LONGEST_NAME_BYTES else slug(name)


_RUN_CHARS = 64 * 1024
_MERGED_INTO = {"about": ABOUT, "rules": OWN_RULES, "archive": ARCHIVE, "notes": "memory/{}"}


def merge_all(
    draft: Draft, owned: Sequence[Owned], hashes: dict[Space, set[str]], again: bool
) -> Iterator[ImportedFile]:
    """Put the parts into the draft. The hashes of each space's new notes are added to `hashes`."""
    by_audience: dict[Audience, list[SourcePart]] = {}
    for audience, part in owned:
        by_audience.setdefault(audience, []).append(part)
    abouts = {p.source: own_space(who).path(ABOUT) for who, p in owned if p.role == "about"}
    for audience, parts in by_audience.items():
        space, edited = own_space(audience), len(draft.edits)
        merger = Merger(draft, space, again=again)
        yield from merger.merge(parts, abouts)
        if len(draft.edits) > edited:
            hashes[space] = merger.new_hashes
            draft.keep(space, *long_id_steps(draft, space, audience))


class Merger:
    def __init__(self, draft: Draft, space: Space, *, again: bool) -> None:
        self._draft, self._space = draft, space
        self._earlier = EarlierImports(draft, space, ignored=again)
        self._placer = Placer(draft, space, self._earlier)
        # A purge takes a note out of the journal too. Then only its hash shows that it has come.
        self._seen = (
            set() if again else Imported.load(draft.view, space, draft.store.cache).hashes()
        )
        #: The hashes of the notes that no earlier import has seen.
        self.new_hashes: set[str] = set()

    def merge(
        self, parts: Sequence[SourcePart], elsewhere: Mapping[str, str]
    ) -> Iterator[ImportedFile]:
        placed: list[tuple[SourcePart, Placement | str]] = []
        for part in parts:  # links can be mended only once every file has its place
            try:
                placed.append((part, self._place(part, placed)))
            except Unusable as error:
                yield ImportedFile(part.source, "skipped", (), str(error), part.secrets)
        places = {part.source: _path(place) for part, place in placed if part.role != "archive"}
        moves = Moves(places, elsewhere)
        for part, place in placed:
            path = _path(place)
            existed = self._draft.file(path) is not None
            paths = [*self._retire(part, place, moves), *self._bring(part, place, moves)]
            paths = list(dict.fromkeys(paths))
            self._date(paths, part)
            status: Status = "unchanged" if not paths else "merged" if existed else "added"
            remarks = [*part.remarks, *self._remarks(part, path, paths)]
            yield ImportedFile(
                part.source,
                status,
                (*paths,) or (path,),
                "; ".join(remarks),
                part.secrets,
                part.guessed,
            )

    def _date(self, paths: Iterable[str], part: SourcePart) -> None:
        """A file that gets notes from several parts has the date of the newest."""
        written, at = self._draft.written, part.at or self._draft.now
        for path in paths:
            written[path] = max(at, written.get(path, at))

    def _retire(self, part: SourcePart, place: Placement | str, moves: Moves) -> Iterator[str]:
        """Remove what an earlier import brought and is known to be wrong. Yields the paths."""
        if not part.outdated or isinstance(place, Placement):
            return
        draft = self._draft
        overflow = overflow_paths(draft, self._space) if part.role == "briefing" else []
        for path in self._earlier.paths & {place, *overflow}:
            old, new = (moves.applied(t, part.source, path) for t in (part.outdated, part.text))
            keys = {note.key for note in notes_in(old)} - {note.key for note in notes_in(new)}
            if notes := [note for note in notes_in(draft.text(path)) if note.key in keys]:
                draft.write(path, remove_blocks(draft.text(path), notes))
                yield path

    def _place(
        self, part: SourcePart, placed: Iterable[tuple[SourcePart, Placement | str]]
    ) -> Placement | str:
        """Return where a part that is kept whole goes, or else the path to merge its notes into."""
        draft, space = self._draft, self._space
        if part.role in ("briefing", "shared"):
            return draft.briefing(space)
        if len(part.text.encode()) > MAX_FILE_BYTES:
            raise Unusable("it is over 4 MiB")
        if part.role in _MERGED_INTO:
            return draft.actual(space.path(_MERGED_INTO[part.role].format(part.name)))
        if part.role == "file":
            return self._placer.place(part.name, part.text, part.outdated)
        # Two sets of instructions are never mixed: a second soul becomes a topic.
        path = draft.actual(space.path(SOUL))
        if space.kind == "home":
            if part.text in (draft.text(path), *self._earlier.texts(path)):
                return Placement(path, "the same")
            is_free = draft.text(path).strip() in ("", part.outdated.strip())
            if is_free and all(_path(other) != path for _, other in placed):
                return Placement(path, "nothing")
        return self._placer.place("soul-imported.md", part.text)

    def _bring(self, part: SourcePart, place: Placement | str, moves: Moves) -> list[str]:
        """Write what is new in the part, and return the paths that were written."""
        draft, path = self._draft, _path(place)
        holds = place.holds if isinstance(place, Placement) else None
        if holds == "the same":
            return []
        text = moves.applied(part.text, part.source, path)
        entries = _entries(text, with_header=not holds)
        hashes = {key: digest(f"{part.role}\n{part.name}\n{key}") for key, _ in entries}
        seen = {key for key, hash_ in hashes.items() if hash_ in self._seen}
        self.new_hashes |= set(hashes.values()) - self._seen
        was_purged = 2 * len(seen) >= len(hashes) > 0 and draft.file(path) is None
        if holds == "nothing" and not was_purged:
            draft.write(path, text)
            return [path]
        known = self._known([path]) | seen
        if part.role == "archive":
            return self._archive(part, path, [note for key, note in entries if key not in known])
        spare = entries
        if part.role == "briefing":
            # The overflow is in another folder, so a note that goes there needs other links.
            moved = moves.applied(part.text, part.source, self._space.path(OVERFLOW))
            if moved != text:
                spare = _entries(moved, with_header=not holds)
            older = (one for one in self._earlier.paths if is_overflow(self._space.name(one)))
            known |= self._known({*overflow_paths(draft, self._space), *older})
        new = []
        for (key, note), (spare_key, spare_note) in zip(entries, spare, strict=True):
            if key not in known and spare_key not in known:
                known.add(key)
                new.append((note, spare_note))
        before = draft.text(path)
        if not new:
            return []
        is_all_new = len(new) == len(entries)
        if is_all_new and not before.strip() and self._fits(part, path, before, text):
            draft.write(path, text)
            return [path]
        if is_all_new and part.role == "rules" and not header_length(text):
            draft.write(path, add_source(before, terminated(text)))  # as their author laid them out
            return [path]
        return self._add(part, path, new)

    def _archive(self, part: SourcePart, path: str, notes: Sequence[NewNote]) -> list[str]:
        """Archive the notes under a heading like tidy's, so `tidy.restore` can bring them back."""
        if not notes:
            return []
        draft = self._draft
        briefing = self._space.name(draft.briefing(self._space))
        title = f"{(part.at or draft.now).date()} | superseded | {briefing}"
        draft.write(
            path, insert_notes(draft.text(path), (NewNote(n.source, (title,)) for n in notes))
        )
        return [path]

    def _add(
        self, part: SourcePart, path: str, new: Sequence[tuple[NewNote, NewNote]]
    ) -> list[str]:
        """Add as many notes as fit, and put the rest in the overflow. Each comes in both forms."""
        draft = self._draft
        before, entries = draft.text(path), [entry for entry, _ in new]

        def is_too_many(count: int) -> bool:
            return not self._fits(part, path, before, insert_notes(before, entries[:count]))

        taken = len(entries)
        if part.role == "briefing":
            most = min(taken, draft.config.settings.of_space(self._space).max_lines)
            taken = bisect_left(range(1, most + 1), True, key=is_too_many)
        written = [path] if taken else []
        if taken:
            draft.write(path, insert_notes(before, entries[:taken]))
        for run in _runs([other for _, other in new[taken:]]):
            written.append(overflow := overflow_with_room(draft, self._space))
            draft.write(overflow, insert_notes(draft.text(overflow), run))
            draft.overflowed = True
        return list(dict.fromkeys(written))

    def _fits(self, part: SourcePart, path: str, before: str, after: str) -> bool:
        return part.role != "briefing" or fits(self._draft, path, before, after)

    def _known(self, paths: Iterable[str]) -> set[PlacedKey]:
        texts = (t for path in paths for t in (self._draft.text(path), *self._earlier.texts(path)))
        return held_keys(form for text in set(texts) for form in (text, _fenced_header(text)))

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
    return [*outline(_fenced_header(text) if with_header else ""), *outline(text)]


def _fenced_header(text: str) -> str:
    """Return the frontmatter as a block of code, since the file that it joins has its own."""
    lines = split_lines(text[: header_length(text)])
    return f"~~~~yaml\n{''.join(lines[1:-1])}~~~~\n" if lines else ""


def _path(place: Placement | str) -> str:
    return place if isinstance(place, str) else place.path


def _runs(entries: Iterable[NewNote]) -> Iterator[list[NewNote]]:
    run: list[NewNote] = []
    size = 0
    for entry in entries:
        run.append(entry)
        if (size := size + len(entry.source)) >= _RUN_CHARS:
            yield run
            run, size = [], 0
    if run:
        yield run
