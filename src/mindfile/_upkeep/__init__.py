"""Upkeep: what `maintain` does when it is due, and what `check` looks for."""
