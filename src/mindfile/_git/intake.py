"""Putting a remote's files into a draft. Nothing here runs git, and nothing in them is trusted."""

from __future__ import annotations

from .._core.draft import Draft
from .._errors import InvalidInputError, NotAllowedError, UnreadableError
from .._format.layout import is_markdown
from .._format.records import File
from .._text import diffs
from .._text.blocks import parse
from .._text.conflict_markers import has_markers, without_markers
from .._text.editing import remove_blocks
from .._text.encoding import encode_like
from .._text.merge import merge_notes
from .._text.names import folded
from .incoming import Incoming, Offer, label_arrivals
from .results import Clash

_IN_CONTEXT = ("briefing", "soul", "rules", "about", "log")


class Intake:
    def __init__(self, draft: Draft, offer: Offer) -> None:
        self.draft, self._offer = draft, offer
        #: Each settled path, with the file that was here before.
        self.settled: dict[str, File | None] = {}
        self.refused: dict[str, str] = {}
        self.clashes: list[Clash] = []
        self._names: dict[str, dict[str, str]] = {}
        for path, incoming in offer.files.items():
            reported = len(self.clashes)
            try:
                self._take(path, incoming)
            except (InvalidInputError, NotAllowedError, UnreadableError) as error:
                self.refused[path] = incoming.problem or str(error)
                del self.clashes[reported:]
        #: What was meant to change, before any hook had its say.
        self.planned = set(draft.edits)
        label_arrivals(draft, offer)

    def _take(self, path: str, incoming: Incoming) -> None:
        base, theirs, problem = incoming
        ours = self.draft.stored(path)
        if problem and not ours:
            raise UnreadableError(problem)
        if theirs and not ours:
            self._claim_name(path)
        if theirs and has_markers(theirs.text):
            theirs = self._unmarked(path, base, theirs)
        if problem and ours:
            self._report(path, ours.text, None, f"{problem} The file here was kept in its place.")
        elif _text(ours) == _text(base) or (ours and _text(ours) == _text(theirs)):
            self.draft.restore(path, theirs.data if theirs else None)
        elif ours and theirs:
            self._merge(path, base, ours, theirs)
        elif (kept := ours or theirs) and _text(theirs) != _text(base):
            self._keep_edited(path, base, kept, is_ours=kept is ours)
        self.settled[path] = ours

    def _merge(self, path: str, base: File | None, ours: File, theirs: File) -> None:
        if is_markdown(path):
            text, clashes = merge_notes(_text(base) or "", ours.text, theirs.text)
            self.draft.write(path, text)
            for mine, other in clashes:
                both = "Both machines edited a note, and both versions were kept."
                one = "One machine removed a note that the other edited. The edit was kept."
                self._report(path, mine, other, both if mine and other else one)
        elif base and (merged := diffs.merge(base.text, ours.text, theirs.text)) is not None:
            self.draft.write(path, merged)
        else:
            # Both versions in one file could break its format, so theirs goes beside it.
            folder, _, name = path.rpartition("/")
            stem, dot, suffix = name.partition(".")
            copy = f"{folder}/{stem[:60]}.clash-{theirs.version[:8]}{dot}{suffix[-20:]}"
            before = self.draft.stored(copy)
            if not before:
                self.draft.restore(copy, theirs.data)
            elif before.data != theirs.data:
                raise InvalidInputError(f"Both machines changed it, and {copy} is taken.")
            self.settled[copy] = before
            summary = f"Both machines changed the file. The remote's version is in {copy}."
            self._report(path, ours.text, theirs.text, summary)

    def _keep_edited(self, path: str, base: File | None, kept: File, *, is_ours: bool) -> None:
        """One side deleted the file, and the other edited it."""
        text = kept.text
        if path in self._offer.purged and is_markdown(path):
            purged = {block.key for block in parse(_text(base) or "")}
            text = remove_blocks(text, [block for block in parse(text) if block.key in purged])
        self.draft.restore(path, encode_like(kept.raw, text) if text.strip() else None)
        if text.strip():
            summary = "One machine deleted the file, and the other edited it. The edits were kept."
            self._report(path, text if is_ours else None, None if is_ours else text, summary)

    def _unmarked(self, path: str, base: File | None, theirs: File) -> File | None:
        in_code = self.draft.kind(path) in _IN_CONTEXT and not has_markers(_text(base) or "")
        text = without_markers(theirs.text, in_code=in_code)
        if text == theirs.text:
            return theirs
        summary = "The remote's file held conflict markers. Both sides were kept, without them."
        self._report(path, _text(self.draft.stored(path)), text, summary)
        return File.of(encode_like(theirs.raw, text), self.draft.code_page)

    def _claim_name(self, path: str) -> None:
        """Refuse a new file that a disk which ignores case would take for another."""
        folder = ""
        for part in path.split("/"):
            present = self.draft.children(folder)
            if folder not in self._names:
                self._names[folder] = {folded(n.rstrip("/")): n.rstrip("/") for n in present}
            known = self._names[folder].setdefault(folded(part), part)
            if known != part and part + "/" not in present:
                raise InvalidInputError(
                    f"Its name differs from {known!r} only in case. Rename one."
                )
            folder = f"{folder}/{part}".lstrip("/")

    def _report(self, path: str, ours: str | None, theirs: str | None, summary: str) -> None:
        self.clashes.append(Clash(path, ours, theirs, summary))


def _text(file: File | None) -> str | None:
    return file.text if file else None
