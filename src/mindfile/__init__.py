"""A memory for AI agents that its owner can see and trust: plain Markdown, with undo."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._errors import (
    BusyError,
    ConflictError,
    GitError,
    InvalidInputError,
    LimitError,
    MindfileError,
    NotAllowedError,
    NotFoundError,
    ReadOnlyError,
    Refused,
    SettingsError,
    StorageError,
    UnreadableError,
)

if TYPE_CHECKING:
    from ._agent import AgentMemory
    from ._agent.async_turn import AsyncTools, AsyncTurn
    from ._agent.turn import Turn
    from ._context.cursors import find_cursor, strip_context
    from ._context.values import Context, Included, Omitted
    from ._core.changes import Change, FileChange, ProposedChange, ProposedFile
    from ._core.hooks import Hook
    from ._core.identity import OWNER, Owner
    from ._core.settings import Settings
    from ._core.transcripts import Message
    from ._files.documents import Document, FileInfo
    from ._files.files import Files
    from ._files.searching import Match, Matches
    from ._files.syncing import Synced
    from ._folders.pushing import Pushed
    from ._journal.journal import Journal
    from ._memory.budget import Meter
    from ._memory.conversations import Conversation
    from ._memory.logs import Logs
    from ._memory.notes import Note
    from ._memory.stats import Stats
    from ._memory.topics import Topic, Topics
    from ._recall import Hit, Hits, Recall
    from ._tools.toolbox import ToolResult, Tools
    from ._workspace import Workspace

# Loaded on first use, so that importing the package stays quick.
_LAZY = {
    "_agent.async_turn": ("AsyncTools", "AsyncTurn"),
    "_agent": ("AgentMemory",),
    "_agent.turn": ("Turn",),
    "_context.cursors": ("find_cursor", "strip_context"),
    "_context.values": ("Context", "Included", "Omitted"),
    "_core.changes": ("Change", "FileChange", "ProposedChange", "ProposedFile"),
    "_core.hooks": ("Hook",),
    "_core.identity": ("OWNER", "Owner"),
    "_core.settings": ("Settings",),
    "_core.transcripts": ("Message",),
    "_files.documents": ("Document", "FileInfo"),
    "_files.files": ("Files",),
    "_files.searching": ("Match", "Matches"),
    "_files.syncing": ("Synced",),
    "_folders.pushing": ("Pushed",),
    "_journal.journal": ("Journal",),
    "_memory.budget": ("Meter",),
    "_memory.conversations": ("Conversation",),
    "_memory.logs": ("Logs",),
    "_memory.notes": ("Note",),
    "_memory.stats": ("Stats",),
    "_memory.topics": ("Topic", "Topics"),
    "_recall": ("Hit", "Hits", "Recall"),
    "_tools.toolbox": ("ToolResult", "Tools"),
    "_workspace": ("Workspace",),
}

__version__ = "0.1.0"

__all__ = [
    "OWNER",
    "AgentMemory",
    "AsyncTools",
    "AsyncTurn",
    "BusyError",
    "Change",
    "ConflictError",
    "Context",
    "Conversation",
    "Document",
    "FileChange",
    "FileInfo",
    "Files",
    "GitError",
    "Hit",
    "Hits",
    "Hook",
    "Included",
    "InvalidInputError",
    "Journal",
    "LimitError",
    "Logs",
    "Match",
    "Matches",
    "Message",
    "Meter",
    "MindfileError",
    "NotAllowedError",
    "NotFoundError",
    "Note",
    "Omitted",
    "Owner",
    "ProposedChange",
    "ProposedFile",
    "Pushed",
    "ReadOnlyError",
    "Recall",
    "Refused",
    "Settings",
    "SettingsError",
    "Stats",
    "StorageError",
    "Synced",
    "ToolResult",
    "Tools",
    "Topic",
    "Topics",
    "Turn",
    "UnreadableError",
    "Workspace",
    "find_cursor",
    "strip_context",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                globals()[name] = getattr(import_module(f".{module}", __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
