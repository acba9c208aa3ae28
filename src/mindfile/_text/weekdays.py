"""Weekdays in English, as prompts give them. `strftime` would follow the host's locale."""

from __future__ import annotations

from datetime import date

_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def weekday_of(day: date) -> str:
    return _NAMES[day.weekday()]
