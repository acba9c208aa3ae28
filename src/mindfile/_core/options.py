"""The types of `**options`, in the calls that hand them on to another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from typing import Any, TypedDict

from .._format.choices import RecallKind, Role
from .hooks import AnyHook
from .store import Progress


class RestoreOptions(TypedDict, total=False):
    """Those of `Workspace`, but for `progress`, which `restore` has as its own."""

    clock: Callable[[], datetime] | None
    hooks: Iterable[AnyHook] | AnyHook
    model: Callable[[str], Any] | None
    judge: Callable[..., Any] | None
    read_only: bool
    settings: Mapping[str, Any] | None
    embedder: Callable[..., Any] | None
    reranker: Callable[..., Any] | None


class WorkspaceOptions(RestoreOptions, total=False):
    """Those of `Workspace`."""

    progress: Progress | None


class SearchOptions(TypedDict, total=False):
    """Those of `Recall.search`."""

    limit: int
    kind: RecallKind | Iterable[RecallKind] | None
    since: datetime | date | str | None
    until: datetime | date | str | None
    speaker: str | Iterable[str] | None
    role: Role | Iterable[Role] | None
    tag: str | Iterable[str] | None
    archive: bool
    people: bool
    conversation: str | Iterable[str] | None
