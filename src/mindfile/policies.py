"""Tidy policies: the built-in ones, and the means to compose and test your own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time
from functools import partial
from typing import Any

from ._core.model import Model
from ._errors import InvalidInputError
from ._format.checks import checked_day, checked_list
from ._memory.recall_counts import save_tally, tally
from ._text.blocks import key_of, notes_in
from ._text.editing import remove_blocks
from ._tidy.budget_policy import fit_budget
from ._tidy.policies import chain, default, duplicates, expired, with_model
from ._tidy.tidy import Plan
from ._tidy.view import Policy
from ._workspace import Workspace

__all__ = [
    "Policy",
    "chain",
    "default",
    "duplicates",
    "expired",
    "fit_budget",
    "try_out",
    "with_model",
]


def try_out(
    policy: Policy | Sequence[Policy],
    briefing: str,
    *,
    topics: Mapping[str, str] | None = None,
    today: date | str | None = None,
    written: date | str | Mapping[str, date | str] | None = None,
    logs: Mapping[date, Sequence[str]] | Mapping[str, Sequence[str]] | None = None,
    recalled: Mapping[str, Sequence[date | str]] | None = None,
    model: Model | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Plan:
    """The plan that a policy makes for this Markdown, under the real rules and with no disk.

    >>> plan = try_out(expired, "- Desk 4 (until 2030-01-04)\\n- Tea\\n", today="2030-02-01")
    >>> plan.texts
    {'MEMORY.md': '- Tea\\n'}

    Args:
        topics: Each topic's Markdown, by its name.
        written: The date of all notes, or of each by its text. By default it is `today`.
        logs: The lines of each day's log.
        recalled: By a note's text, the days on which a turn recalled it.

    Raises:
        InvalidInputError: `written` or `recalled` names a note that is not there.
        PolicyError: The policy failed.
    """
    last = day = date.today() if today is None else checked_day(today, "today")
    workspace = Workspace.in_memory(
        clock=lambda: datetime.combine(day, time(12), UTC), model=model, settings=settings
    )
    memory = workspace.agent("agent")
    files: dict[str | None, str] = {None: briefing}
    files.update(topics or {})
    keys = {block.key for text in files.values() for block in notes_in(text)}
    if isinstance(written, Mapping):
        dates = dict.fromkeys(keys, last)
        dates |= {_key(text, keys): checked_day(one, "written") for text, one in written.items()}
    else:
        dates = dict.fromkeys(keys, last if written is None else checked_day(written, "written"))
    main_file = workspace.settings("agent").main_file
    for number, day in enumerate(sorted(set(dates.values())) or [last]):
        for topic, whole in files.items():
            text = remove_blocks(whole, [b for b in notes_in(whole) if dates[b.key] > day])
            if topic is None:
                version = memory.files.read(main_file).version if number else None
                memory.files.write(main_file, text, version=version)
            else:
                version = memory.topics.get(topic).version if number else None
                memory.topics.write(topic, text, version=version)
    for one, lines in (logs or {}).items():
        day = checked_day(one, "The day of a log")
        for line in checked_list(lines, "The lines of a log"):
            memory.log(str(line))
    for text, days in (recalled or {}).items():
        for recall in checked_list(days, "The days of a recall"):
            day = checked_day(recall, "The day of a recall")
            look = partial(tally, recalled=[(main_file, [_key(text, keys)])])
            save_tally(memory._scope, memory._scope.read(look, audited=False))
    day = last
    return memory.tidy.plan(policy)


def _key(text: str, keys: set[str]) -> str:
    if key_of(text) not in keys:
        raise InvalidInputError(f"No note has the text {text!r:.80}. Give it without its bullet.")
    return key_of(text)
