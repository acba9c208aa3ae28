"""A commit after each write. Whatever goes wrong here, the write has succeeded."""

from __future__ import annotations

import logging
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from .._core.layout import Space
from .._core.scope import Scope
from .._errors import MindfileError
from .committing import commit
from .planning import cursor_of
from .repository import Repository
from .selection import Selection
from .state import State, is_held, is_on, load, locked, own_folder

_WAIT_SECONDS = 2
#: Left by a write that could not be committed, so that the next one looks at every space.
_BEHIND = "behind"


def follow(scope: Scope, folder: Path, spaces: Collection[Space]) -> None:
    if not is_on(folder) or is_held(folder):
        return
    try:
        state = load(folder)
        if not state.auto_commit or not _is_due(scope, state, spaces):
            return
        with locked(folder, _WAIT_SECONDS):
            state, sign = load(folder), own_folder(folder) / _BEHIND
            if sign.exists():
                sign.unlink()
                commit(scope, Repository(folder), state)
            elif _is_due(scope, state, spaces):  # or the one before us has committed it too
                commit(scope, Repository(folder), state, spaces)
    except Exception as error:
        with suppress(OSError):
            (own_folder(folder) / _BEHIND).touch()
        logging.getLogger("mindfile").warning(
            "A change is saved, but not committed to git yet: %s",
            error,
            exc_info=not isinstance(error, MindfileError),
        )


def _is_due(scope: Scope, state: State, spaces: Collection[Space]) -> bool:
    included = list(filter(Selection(state.include).has_space, spaces))
    known = [state.cursors.get(space.key, ["", ""]) for space in included]
    return bool(included) and scope.read(lambda r: [cursor_of(r, s) for s in included]) != known
