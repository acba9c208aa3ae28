"""One tidy a night for each space, however many hosts ask and whatever the clocks do.

A night is named by the date on which its window opens, by the wall clock. So an hour that
daylight saving skips or repeats makes no night fewer or more.
"""

from __future__ import annotations

from datetime import date, datetime, time, timedelta

from .._core.draft import Draft
from .._core.layout import Space
from .._core.reading import Reading
from .._core.scope import Scope
from .._tidy import state
from .._tidy.diary import Diary
from .._tidy.shelf import is_erased, settings_for
from .._tidy.tidy import Tidy
from .._tidy.view import Policy

_DAY = timedelta(days=1)
#: After this long, a run that never ended is taken to have died with its host.
_LEASE = timedelta(hours=6)


def tidy_if_due(scope: Scope, space: Space, policy: Policy) -> Diary | None:
    claimed: list[date | None] = []

    def claim(draft: Draft) -> None:
        claimed.append(night := _due_night(draft, space))
        if night:
            state.save(draft, space, "night", {"night": str(night), "began": draft.now.isoformat()})

    def finish(draft: Draft) -> None:
        if state.load(draft, space, "night").get("night") == str(claimed[-1]):
            state.save(draft, space, "night", {"night": str(claimed[-1])})

    def look(reading: Reading) -> tuple[date | None, bool]:
        is_new = not reading.history(space).last_id and bool(reading.listing(space))
        return _due_night(reading, space), is_new

    due, is_new = scope.read(look)
    if is_new:  # a folder made by hand: from now on it can miss a night
        scope.notice_hand_edits([space])
    if not due:
        return None
    scope.change("tidy", claim, [space])
    if not claimed[-1]:
        return None
    diary = Tidy(scope, space).run(policy)
    scope.change("tidy", finish, [space])
    return diary


def last_window(now: datetime, window: str) -> tuple[date, datetime]:
    """The latest night that has begun, and the wall-clock time at which its window closes."""
    opens, closes = map(time.fromisoformat, window.split("-"))
    night = now.date() if now.time() >= opens else now.date() - _DAY
    return night, datetime.combine(night if closes > opens else night + _DAY, closes)


def _due_night(reading: Reading, space: Space) -> date | None:
    settings, now = settings_for(reading, space), reading.now
    if not settings.tidy or is_erased(reading, space):
        return None
    night, closes = last_window(now, settings.tidy_window)
    last = state.load(reading, space, "night")
    try:
        done = date.fromisoformat(str(last.get("night")))
    except ValueError:
        # It was never tidied. It has missed the night only if it was there by then.
        first = next(reading.history(space).oldest_first(), None)
        made = (first.at.astimezone(now.tzinfo) if first else now).replace(tzinfo=None)
        return night if min(made, now.replace(tzinfo=None)) < closes else None
    has_died = "began" in last and not state.is_recent(last["began"], now, _LEASE)
    was_set_back = done > night + 2 * _DAY  # the clock was far ahead at the last run
    return night if done < night or has_died or was_set_back else None
