"""Finding the latest changes among many people, without reading the journal of each.

`ws.journal.entries()` needs the id of every space's last record, and must first journal any edits
made by hand. Two listings tell where either may have changed: that of all people's files, and that
of their journals. Change notices keep those up to date; without them it takes a stat of each file.

A space is read only if its part of the listings differs from the last call's. A new process has no
last call, so it goes by hints: for each space, a hash of its files' stamps, and its last id.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from .._core import hints
from .._core.hand_edits import changed_names
from .._core.history import is_transcript
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import UnreadableError
from .._format.layout import Space, digest, space_of_folder
from ..storage import Stat, View
from ..storage._protocol import changed_between

_HINTS = "journals"
_FILES, _DATA = "people", ".mindfile/spaces/people"
#: Transcripts are not journaled, so they are skipped. A backend that cannot skip is only slower.
_TRANSCRIPTS = ["*/agents/*/conversations"]
#: How many folders down a space may be, as in `ann/agents/support`.
_DEEPEST_SPACE = 3
_MAX_WEIGHT = 8 * 1024 * 1024

_Listing = Mapping[str, Stat]


class _Census(NamedTuple):
    files: _Listing
    data: _Listing
    last_ids: dict[Space, str]
    #: The spaces whose hand edits may not be in their journals yet.
    unsure: set[Space]


def last_ids(scope: Scope) -> dict[Space, str] | None:
    """Journal the hand edits in people's spaces, and return the id of each one's last record.

    It returns None if something there cannot be read. The caller then goes to every space itself,
    and reports the one that fails.
    """
    store = scope.store
    last: _Census | None = store.cache.get(_HINTS)
    try:
        scope.read(lambda reading: None)  # This makes the backend heed `linked_folders`.
        # This is no `scope.read`, because on a busy host some commit would always overtake that.
        with store.backend.view() as view:
            files, data = view.list(_FILES, _TRANSCRIPTS), view.list(_DATA)
        census = _updated(scope, last, files, data) if last else _first(scope, files, data)
    except UnreadableError:
        return None
    store.cache.put(_HINTS, census, min(250 * (len(files) + len(data)), _MAX_WEIGHT))
    return census.last_ids


def journal_times(view: View) -> dict[Space, int] | None:
    """Return when each person's space last got a record, or None if one cannot be read."""
    try:
        data = view.list(_DATA)
        journals = _by_space(data, data, _is_journal)
    except UnreadableError:
        return None
    return {space: max(data[key].modified_ns for key in keys) for space, keys in journals.items()}


def _first(scope: Scope, files: _Listing, data: _Listing) -> _Census:
    """Make this process's first census. It reads only the spaces for which no hint holds."""
    census = _Census(files, data, {}, set())
    notes, journals = _by_space(files, files, _is_journaled), _by_space(data, data, _is_journal)
    known = hints.load(scope.store, _HINTS, lambda it: {key: str(it[key]) for key in it}) or {}
    found = {}
    for space in sorted(notes.keys() | journals.keys()):
        stamps = [(key, files[key].stamp) for key in sorted(notes.get(space, ()))]
        stamps += [(key, data[key].stamp) for key in sorted(journals.get(space, ()))]
        fingerprint = digest(ascii(stamps))
        if fingerprint in known:
            census.last_ids[space] = known[fingerprint]
        else:
            _read(scope, space, census)
        if space not in census.unsure and all(stamp is not None for _, stamp in stamps):
            found[fingerprint] = census.last_ids[space]
    if found != known:
        hints.save(scope.store, _HINTS, found)
    return census


def _updated(scope: Scope, last: _Census, files: _Listing, data: _Listing) -> _Census:
    """Make a later census. It reads only the spaces in which a file has changed."""
    census = _Census(files, data, last.last_ids.copy(), set())
    notes = _by_space(files, changed_between(last.files, files), _is_journaled)
    journals = _by_space(data, changed_between(last.data, data), _is_journal)
    for space in sorted(last.unsure.union(notes, journals)):
        _read(scope, space, census)
    return census


def _read(scope: Scope, space: Space, census: _Census) -> None:
    """Journal one space's hand edits, and put the id of its last record into the census."""

    def look(reading: Reading) -> tuple[str, list[str]]:
        return reading.history(space).last_id, changed_names(reading, space)

    census.last_ids[space], edited = scope.read(look)
    if edited:
        scope.notice_hand_edits([space])
        census.last_ids[space] = scope.read(look)[0]
        census.unsure.add(space)


def _by_space(
    listing: _Listing, keys: Iterable[str], matters: Callable[[Space, str], bool]
) -> dict[Space, list[str]]:
    """Group by space those keys of a listing that `matters` accepts by their space and name."""
    found: dict[Space, list[str]] = {}
    for key in keys:
        path = f"{_FILES}/{key}"
        space = space_of_folder(path.rpartition("/")[0])
        if key in listing and listing[key].problem and key.count("/") < _DEEPEST_SPACE:
            raise UnreadableError(f"{path} may be a folder with whole spaces in it.")
        if space and matters(space, space.name(path)):
            found.setdefault(space, []).append(key)
    return found


def _is_journaled(space: Space, name: str) -> bool:
    return not is_transcript(space, name)


def _is_journal(space: Space, name: str) -> bool:
    return name.partition("/")[0] == "journal"
