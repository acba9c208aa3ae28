"""What a remote has for this folder, read out of git before any note is locked."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from .._core.layout import Space
from .._core.records import File


class Incoming(NamedTuple):
    """A file as both sides last shared it, and as the remote has it."""

    base: File | None
    theirs: File | None
    #: Why the remote's file cannot be a note, if it cannot.
    problem: str | None = None


class Offer(NamedTuple):
    files: Mapping[str, Incoming]
    #: The labels that this machine has not seen before. One that was trusted here stays off.
    new_labels: Mapping[Space, set[str]]
    #: Paths that a person committed with plain git, and paths that either side purged.
    by_hand: Collection[str]
    purged: Collection[str]
