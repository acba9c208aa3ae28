"""Whose spaces the erasure of a person must read, so that it costs nothing for everyone else."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from .._errors import UnreadableError
from .._format.layout import ROOT, Space, spaces_in
from .._format.referrers import (
    COMPLETE,
    Referrers,
    keys_of,
    log_names_another,
    person_behind,
    reason_names_a_person,
)
from .._format.stored import DataKind, data_kind, is_data
from .holdings import Holdings, add_person, all_but_people, everything, people_folders
from .run import ErasureRun

#: Up to so many other people, all their files are read for mentions of the id.
_FEW = 20
_UNREAD = (
    "Other people's own files and history were not searched for mentions of the id. For that, "
    "erase again with everywhere=True, or --everywhere."
)


class Others:
    def __init__(self, work: ErasureRun, person: Space) -> None:
        self._work, self._view, self._person = work, work.draft.view, person
        self._referrers: Referrers | None = None
        with suppress(UnreadableError):
            self._referrers = Referrers.load(self._view, ROOT, work.draft.store.cache)

    def holdings(self, *, everywhere: bool) -> dict[Space, Holdings]:
        """The person's spaces, those that are no one's own, and those known to name them."""
        view, referrers = self._view, self._referrers
        with suppress(UnreadableError):  # the whole search names what cannot be read
            if not everywhere and referrers and referrers.is_complete and self._are_many():
                held = all_but_people(view)
                add_person(view, self._person, held)
                for other in self._sharing_a_change(held) | self._with_keys(referrers.keys):
                    add_person(view, other, held)
                self._work.leaves("copy", None, _UNREAD)
                return held
        return everything(view)

    def update_referrers(self, held: dict[Space, Holdings]) -> None:
        """Take the person off the list. If it is not complete, all was read, and now it can be."""
        if not (referrers := self._referrers):
            return
        lines = set(referrers.lines)
        has_gaps = any(one.path and is_data(one.path) for one in self._work.remnants)
        if not referrers.is_complete and not has_gaps:
            found = (s for s in held if person_behind(s) and self._names_another(s, held[s]))
            lines = {COMPLETE, *referrers.keys, *keys_of(found)}
        if steps := referrers.step(lines, (referrers.lines - lines) | {self._person.key}):
            self._work.draft.keep(ROOT, *steps)

    def _folders(self) -> Iterator[str]:
        """That of each person, also of one who has only an audit log. They repeat."""
        for parent in people_folders(self._view):
            names = self._work.draft.children(parent)
            yield from (f"people/{name[:-1]}" for name in names if name[-1] == "/")

    def _are_many(self) -> bool:
        seen = {self._person.root}
        for root in self._folders():
            seen.add(root)
            if len(seen) > _FEW + 1:
                return True
        return False

    def _with_keys(self, keys: set[str]) -> set[Space]:
        people = (Space("person", root) for root in set(self._folders() if keys else ()))
        return {person for person in people if person.key in keys}

    def _sharing_a_change(self, held: dict[Space, Holdings]) -> set[Space]:
        keys = {
            key
            for space in held
            if person_behind(space) == self._person
            for record in self._work.draft.history(space).newest_first(_has_ties)
            for key in (*record.spaces, record.origin)
            if key
        } - {space.key for space in held}
        spaces = spaces_in(self._view, "people") if keys else ()
        return set(filter(None, (person_behind(space) for space in spaces if space.key in keys)))

    def _names_another(self, space: Space, held: Holdings) -> bool:
        logs = (self._view.read(path) for path in held.data if data_kind(path) is DataKind.AUDIT)
        if any(log_names_another(space, log or b"") for log in logs):
            return True
        records = self._work.draft.history(space).newest_first(lambda data: b"person:" in data)
        return any(reason_names_a_person(record.reason) for record in records)


def _has_ties(data: bytes) -> bool:
    return b'"spaces":' in data or b'"origin":' in data
