"""What the library stores for itself under `.mindfile/`, and what each feature does with it.

To store something new, add a row to `DataKind`. Purge, erasure, export, backup, migration and git
all read this table. Lines of hashes are stored as `DISMISSED` is, and JSON with text as `DIARY`.

Git's own state has no row. It is in `.git/mindfile/`, where none of these features looks.
"""

from __future__ import annotations

import re
from enum import Enum
from functools import cache
from typing import Literal, NamedTuple

from .layout import ROOT, Space, space_of

LIBRARY = ".mindfile"
PROPOSALS_AREA = "proposals"

#: What a purge or an erasure does with a file in a space that stays. An erased space loses all.
#:
#: keep      Nothing. It holds no text, or only ids that decide who reaches what.
#: strike    The text, path or id is struck from each string of its JSON or JSON lines.
#: withdraw  The same, but the file is deleted if what it is about has gone.
#: rewrite   `_erasure` has code for this very kind, and writes the file anew.
#: clear     The backend or the index clears it, and erasure does not read it.
Treatment = Literal["keep", "strike", "withdraw", "rewrite", "clear"]


class Row(NamedTuple):
    #: Its path under `.mindfile/`, in which `*` is part of one name and `**` is anything. A file
    #: that is named after a `<conversation>` is renamed and purged with it.
    place: str
    purge: Treatment
    erase: Treatment
    #: Whether a person's export has it, from their own spaces.
    export: bool
    #: "all" is every backup, even of one agent; "whole" only that of a whole workspace.
    #: A migration copies what such a backup holds.
    backup: Literal["all", "whole", "none"]
    #: Whether git carries it. Git merges it as labels, so another kind needs code in `_git` too.
    git: bool = False


class DataKind(Row, Enum):
    # The columns are: place, purge, erase, export, backup.
    MEMBERS = Row("members.json", "keep", "rewrite", False, "whole")
    SETTINGS = Row("settings.json", "keep", "rewrite", False, "whole")

    JOURNAL = Row("spaces/<space>/journal/<number>.jsonl", "rewrite", "rewrite", True, "all")
    HEADS = Row("spaces/<space>/journal/heads.json", "rewrite", "rewrite", False, "all")
    EPOCH = Row("spaces/<space>/journal/epoch", "rewrite", "rewrite", False, "all")
    LABELS = Row("spaces/<space>/labels", "rewrite", "rewrite", False, "all", git=True)
    RETRACTIONS = Row("spaces/<space>/retractions", "rewrite", "rewrite", False, "all")
    SOURCES = Row("spaces/<space>/sources", "rewrite", "rewrite", True, "all")
    FEED = Row("spaces/<space>/feed", "rewrite", "rewrite", False, "all")
    RECALLED = Row("spaces/<space>/recalled", "rewrite", "rewrite", True, "all")
    #: An earlier release wrote this list of hashed ids. Nothing reads it, and erasure deletes it.
    REFERRERS = Row("spaces/<space>/referrers", "keep", "withdraw", False, "whole")
    REPOSITORIES = Row("spaces/<space>/repositories.json", "keep", "keep", False, "all")
    ERASED = Row("spaces/<space>/erased/*", "keep", "keep", False, "whole")
    DISMISSED = Row("spaces/<space>/dismissed", "keep", "keep", True, "all")
    IMPORTED = Row("spaces/<space>/imported", "keep", "keep", False, "all")
    SPACE_IDS = Row("spaces/<space>/ids.json", "keep", "keep", True, "all")
    LONG_ID = Row("spaces/<space>/conversations/<conversation>.id", "strike", "strike", True, "all")
    LEARNED = Row(
        "spaces/<space>/conversations/<conversation>.learned", "strike", "strike", True, "all"
    )
    LEARNING_DIARY = Row(
        "spaces/<space>/conversations/<conversation>.diary", "strike", "withdraw", True, "all"
    )
    DIARY = Row("spaces/<space>/diaries/*.jsonl", "strike", "strike", True, "all")
    NIGHT = Row("spaces/<space>/night.json", "keep", "keep", True, "all")
    REVIEWED = Row("spaces/<space>/reviewed.json", "keep", "keep", True, "all")
    DIGESTING = Row("spaces/<space>/digesting.json", "keep", "keep", True, "all")
    COMPACTED = Row("spaces/<space>/compacted.json", "keep", "keep", True, "all")
    SYNCED = Row("spaces/<space>/synced.json", "keep", "keep", True, "all")
    MODEL_CALLS = Row("spaces/<space>/model-calls.json", "keep", "keep", False, "all")

    PROPOSAL = Row("proposals/<space>/**", "withdraw", "withdraw", True, "all")
    AUDIT = Row("audit/<space>/**", "strike", "strike", True, "whole")

    CACHE = Row("cache/**", "clear", "clear", False, "none")
    LOCK = Row("locks/**", "clear", "clear", False, "none")
    PENDING = Row("pending/**", "clear", "clear", False, "none")
    #: It is there from a purge or an erasure until the daily backups have been replaced.
    BACKUPS_OUTDATED = Row("backups-outdated", "keep", "keep", False, "none")
    #: Only inside a backup: the list of its files.
    MANIFEST = Row("manifest.json", "keep", "keep", False, "none")
    #: The paths that a restore is writing, for the next one to clear away if it is killed.
    UNFINISHED = Row("unfinished.json", "keep", "keep", False, "none")

    #: Any other file, such as a later release's. It may hold text, and it may matter.
    UNKNOWN = Row("**", "strike", "strike", True, "all")

    @property
    def top(self) -> str:
        """The name of its folder in `.mindfile/`, or its own name if it lies there."""
        return self.place.partition("/")[0]

    @property
    def is_per_conversation(self) -> bool:
        return "<conversation>" in self.place

    @property
    def names_other_spaces(self) -> bool:
        """Whether it is filed under the space of whoever acted, and may be about any other."""
        return "<space>" in self.place and self.top != "spaces"


#: The folders in `.mindfile/` that have a folder for each space.
AREAS = sorted({kind.top for kind in DataKind if "<space>" in kind.place})
#: The folders that erasure leaves to the backend and the index.
CLEARED = tuple(kind.top for kind in DataKind if kind.purge == "clear")
#: The files and folders that serve one host or one moment, and are never copied.
LOCAL = tuple(kind.top for kind in DataKind if kind.backup == "none")

_WILDCARDS = {"**": ".*", "*": "[^/]*", "<conversation>": "[^/]+", "<number>": "[0-9]{6,12}"}


def is_data(path: str) -> bool:
    """Return whether a layout path is the library's own, and not one of the user's files."""
    return path.startswith(LIBRARY + "/")


def owner_of(path: str) -> Space:
    """Return the space whose lock guards a path. A path that is in no space is the root's."""
    inner = path.split("/", 2)[-1] if is_data(path) else path
    return space_of(inner) or ROOT


def data_kind(path: str) -> DataKind:
    """Return the row of a layout path. A user's file has none, and is UNKNOWN too."""
    if not is_data(path):
        return DataKind.UNKNOWN
    place = path.removeprefix(LIBRARY + "/")
    top = place.partition("/")[0]
    if top in AREAS:
        # A file that is in no space's folder keeps its whole path, which only `**` matches.
        name = path.removeprefix(owner_of(path).data(area=top) + "/")
        place = f"{top}/<space>/{name}"
    return next(kind for kind, pattern in _patterns() if pattern.fullmatch(place))


@cache
def _patterns() -> list[tuple[DataKind, re.Pattern[str]]]:
    patterns = []
    for kind in DataKind:
        parts = re.split(r"(\*\*?|<\w+>)", kind.place)
        pattern = "".join(_WILDCARDS.get(part, re.escape(part)) for part in parts)
        patterns.append((kind, re.compile(pattern, re.DOTALL)))
    return patterns
