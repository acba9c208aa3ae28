"""Ranked search over notes and messages."""

from .cache import forget_spaces
from .hits import Hit, Hits
from .recall import Recall, TurnRecall

__all__ = ["Hit", "Hits", "Recall", "TurnRecall", "forget_spaces"]
