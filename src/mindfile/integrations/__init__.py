"""Adapters for agent frameworks. Each is a module of its own, and imports its framework.

The names here work with all of them.
"""

from ._options import TurnOptions
from ._runs import capture_turns, current_turn

__all__ = ["TurnOptions", "capture_turns", "current_turn"]
