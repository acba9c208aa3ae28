"""Telling the host what happened and how long it took: a debug log record and a span for each step.

Both hold the same ids and counts, and never text: no message, note, query, file name or error's
words. Neither `logging` nor OpenTelemetry is imported here unless the host has imported it, since
until then nothing can be listening.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Literal

import mindfile

from .._format.identity import speaker_of
from .hooks import Call, origin_of

if TYPE_CHECKING:
    from logging import Logger

    from opentelemetry.trace import Span, Tracer, TracerProvider

Step = Literal["context", "recall", "tool_call", "commit", "model_call"]
Facts = dict[str, str | int | float | bool | None]


def traced(step: Step, scope: Call) -> AbstractContextManager[Facts]:
    """Time a step. The block adds its ids and counts to the dictionary that it is given."""
    logger, tracer = _debug_logger(), _tracer()
    if logger is None and tracer is None:
        return nullcontext({})
    return _reported(step, scope, logger, tracer)


@contextmanager
def _reported(
    step: Step, scope: Call, logger: Logger | None, tracer: Tracer | None
) -> Iterator[Facts]:
    origin = origin_of(scope)
    facts: Facts = {
        "agent": origin.agent,
        "person": None if origin.person is None else speaker_of(origin.person),
        "channel": origin.channel,
        "conversation": origin.conversation,
        "turn": origin.turn,
    }
    opened: AbstractContextManager[Span | None] = nullcontext()
    if tracer:  # an error's message may quote a note, so only its class is kept
        opened = tracer.start_as_current_span(
            f"mindfile.{step}", record_exception=False, set_status_on_exception=False
        )
    with opened as span:
        started = time.perf_counter()
        try:
            yield facts
        except BaseException as error:
            facts["error"] = type(error).__name__
            raise
        finally:
            known = {name: value for name, value in facts.items() if value is not None}
            if span:
                _describe(span, known)
            if logger:
                ms = round((time.perf_counter() - started) * 1000, 2)
                shown = " ".join(f"{name}={value!r}" for name, value in known.items())
                fields = {"step": step, "ms": ms, **known}
                logger.debug("%s took %s ms: %s", step, ms, shown, extra={"mindfile": fields})


def _describe(span: Span, facts: dict[str, str | int | float | bool]) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attributes({f"mindfile.{name}": value for name, value in facts.items()})
    if "error" in facts:
        span.set_attribute("error.type", facts["error"])
        span.set_status(StatusCode.ERROR)


def _debug_logger() -> Logger | None:
    if "logging" not in sys.modules:
        return None
    import logging

    logger = logging.getLogger("mindfile")
    return logger if logger.isEnabledFor(logging.DEBUG) else None


def _tracer() -> Tracer | None:
    if "opentelemetry.trace" not in sys.modules:
        return None
    from opentelemetry import trace

    provider = trace.get_tracer_provider()
    # The proxy stands in until the host sets a provider. Frameworks import it either way.
    return None if isinstance(provider, trace.ProxyTracerProvider) else _tracer_of(provider)


@cache
def _tracer_of(provider: TracerProvider) -> Tracer:
    return provider.get_tracer("mindfile", mindfile.__version__)
