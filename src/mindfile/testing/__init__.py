"""For testing agents and policies: a clock, a scripted model, seeding and assertions.

The pytest fixtures `memory_workspace`, `memory_clock` and `memory_model` need no import.
The suite for backends is in `mindfile.testing.conformance`.
"""

from .._public import publish as _publish
from ._assertions import (
    assert_given,
    assert_learned,
    assert_not_given,
    assert_not_learned,
    assert_not_recalled,
    assert_not_remembered,
    assert_recalled,
    assert_remembered,
    assert_unchanged,
)
from ._doubles import Clock, ScriptedModel, fact, seed

__all__ = [
    "Clock",
    "ScriptedModel",
    "assert_given",
    "assert_learned",
    "assert_not_given",
    "assert_not_learned",
    "assert_not_recalled",
    "assert_not_remembered",
    "assert_recalled",
    "assert_remembered",
    "assert_unchanged",
    "fact",
    "seed",
]
_publish(__name__, Clock, ScriptedModel)
