"""Calling the host's model.

Every prompt goes through `ask`, which masks secrets, counts the call against the day's budget and
tells the hooks. Never call it inside a read or a change, since those may hold a lock.
"""

from __future__ import annotations

import inspect
import json
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal, TypeVar

import attrs

from .._errors import MindfileError
from .._format.checks import DAMAGE
from .._format.layout import ROOT, Space
from .._text.encoding import readable
from .._text.patterns import pattern
from .._text.quoting import one_line, without_thoughts
from .._text.secrets import mask_secrets
from . import state
from .async_calls import IdleLoops, stop_if_cancelled
from .draft import Draft
from .scope import Scope
from .store import Store
from .tracing import traced

T = TypeVar("T")
Model = Callable[[str], Any]
Purpose = Literal["tidy", "digest", "learn", "judge"]
_JSON_START = pattern(r'\{\s*"|\[\s*\{\s*"')
_EMPTY_LIST = pattern(r"(?:\A|```(?:json)?)\s*\[\s*\]\s*(?:```|\Z)")


class ModelError(MindfileError):
    """The model is missing, failed, or gave a reply that cannot be used. Nothing was changed."""


class ModelBudgetError(ModelError):
    """The day's `model_calls_per_day` are used up."""


@attrs.frozen(kw_only=True)
class ModelCall:
    """One call of the host's model, as `on_model_call` gets it."""

    purpose: Purpose
    #: The folder of the memory that it was about, such as `agents/support`.
    space: str
    at: datetime
    seconds: float
    prompt: str = attrs.field(repr=False)
    #: None if the call failed; `error` then says how.
    reply: str | None = attrs.field(repr=False)
    error: str | None = None


def ask(
    store: Store,
    space: Space,
    purpose: Purpose,
    prompt: str,
    model: Model | None = None,
) -> str:
    """Return the model's reply, without its reasoning. Raise `ModelError` if there is none."""
    if (model := store.model if model is None else model) is None:
        raise ModelError(f"There is no model to {purpose} with. Open the workspace with model=.")
    stop_if_cancelled()
    prompt = mask_secrets(prompt)
    at, started = _spend(store), time.perf_counter()
    reply, cause, error = None, None, None
    try:
        with traced("model_call", Scope(store)) as facts:
            facts.update(purpose=purpose, space=space.root, prompt_chars=len(prompt))
            result = awaited(store, model(prompt))
            if not isinstance(result, str):
                raise TypeError(f"it returned {type(result).__name__}, and must return text")
            facts["reply_chars"] = len(result)
        reply = without_thoughts(readable(result).replace("\0", ""))
    except Exception as raised:
        cause, error = raised, described(raised)
    seconds = time.perf_counter() - started
    call = ModelCall(
        purpose=purpose,
        space=space.root,
        at=at,
        seconds=seconds,
        prompt=prompt,
        reply=reply,
        error=error,
    )
    store.hooks.notify("on_model_call", call)
    if reply is None:
        raise ModelError(f"The model failed ({error}). Nothing was changed.") from cause
    return reply


def awaited(store: Store, result: Any) -> Any:
    """Return what one of the host's functions returned, waiting for it if the function is async.

    Raises `asyncio.CancelledError` if the async call that wanted the result has been cancelled.
    """
    try:
        return store.service(IdleLoops).wait_for(result) if inspect.isawaitable(result) else result
    finally:
        stop_if_cancelled()


def items_in(reply: str, key: str, read: Callable[[Any], T]) -> list[T]:
    """Return what `read` makes of each item of the JSON list in a reply, bare or under `key`.

    Prose around the JSON is ignored. `read` may assume that an item has the right shape.

    Raises:
        ModelError: There is not exactly one whole list, or an item has a wrong shape. Acting on
            half of a list, or on the wrong one of two, could do harm. The message does not quote
            the reply, since that may quote the memory, and the message may be logged.
    """
    try:
        lists = _lists_in(reply, key)
        if len(lists) == 1:
            return list(map(read, lists[0]))
        problem = f"holds several lists of {key}" if lists else f"holds no list of {key}"
    except (json.JSONDecodeError, RecursionError):
        problem = f"is cut off, or its {key} are not valid JSON"
    except DAMAGE:
        problem = f"has {key} of no known form"
    raise ModelError(f"The model's reply {problem}. Nothing was changed.")


def _lists_in(reply: str, key: str) -> list[list[Any]]:
    """Return the different lists in a reply. It stops at two, since that is one too many."""
    lists: list[list[Any]] = []
    at = 0
    while len(lists) < 2 and (match := _JSON_START.search(reply, at)):
        value, at = json.JSONDecoder(strict=False).raw_decode(reply, match.start())
        found = value.get(key) if isinstance(value, dict) else value
        if isinstance(found, list) and found not in lists:
            lists.append(found)
    return [[]] if not lists and _EMPTY_LIST.search(reply.strip()) else lists


def described(error: BaseException) -> str:
    """Return an error of the host's code as one line that is safe to store."""
    text = one_line(mask_secrets(readable(str(error))))[:500]
    return text if isinstance(error, MindfileError) else f"{type(error).__name__}: {text}"


def _spend(store: Store) -> datetime:
    """Count one call against the day's budget, and return the time."""

    def count(draft: Draft) -> None:
        spent, today = state.load(draft, ROOT, "model-calls"), str(draft.now.date())
        calls = spent[today] if isinstance(spent.get(today), int) else 0
        if limit is not None and calls >= limit:
            raise ModelBudgetError(
                f"Today's {limit} model calls are used up. Wait, or raise model_calls_per_day."
            )
        state.save(draft, ROOT, "model-calls", {today: calls + 1})

    host = Scope(store)
    now, limit = host.read(lambda r: (r.now, r.settings.model_calls_per_day))
    if limit is not None:
        host.change("model call", count, [ROOT])
    return now
