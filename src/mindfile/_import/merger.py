"""Putting the parts of a source into one space of a draft.

A topic, a log or a soul is kept whole, as a file of its own. The notes of any other part are merged
one by one into a file that may exist already, such as the briefing. A note is added only if that
file does not have it, and no earlier import has brought it.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .._core.draft import Draft
from .._format.checks import MAX_FILE_BYTES
from .._format.layout import ABOUT, ARCHIVE, OVERFLOW, OWN_RULES, SOUL, Space, digest, is_overflow
from .._format.transcripts import Imported
from .._memory.remember import fits, overflow_with_room
from .._memory.topic_names import overflow_paths
from .._text.blocks import notes_in
from .._text.diffs import split_lines, terminated
from .._text.editing import remove_blocks
from .._text.frontmatter import header_length
from .._text.insert import NewNote, add_source, insert_notes
from .._text.merge import PlacedKey, held_keys, outline
from .parts import SourcePart
from .placement import EarlierImports, Moves, Placement, Placer
from .report import ImportedFile, Status
from .source import Unusable

_RUN_CHARS = 64 * 1024
_MERGED_INTO = {"about": ABOUT, "rules": OWN_RULES, "archive": ARCHIVE, "notes": "memory/{}"}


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
