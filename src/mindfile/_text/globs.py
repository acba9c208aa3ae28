"""Glob patterns over paths."""

from __future__ import annotations

from fnmatch import fnmatchcase

from .names import folded


def matches(pattern: str, path: str) -> bool:
    """`*` stays in a folder and `**` crosses them. With no `/`, a name matches at any depth."""
    parts = folded(path).split("/")
    wanted = folded(pattern + "**" if pattern.endswith("/") else pattern).split("/")
    if len(wanted) == 1:
        wanted.insert(0, "**")
    reached = {0}
    for piece in wanted:
        if piece == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {
                at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], piece)
            }
        if not reached:
            return False
    return len(parts) in reached
