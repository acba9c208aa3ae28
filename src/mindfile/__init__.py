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
    from ._async import AsyncTools, AsyncTurn, in_thread
    from ._backup.results import Backup, LeftOut, Migration
    from ._core.changes import Change, FileChange, ProposedChange, ProposedFile, RelatedLine
    from ._core.hooks import AnyHook, Hook
    from ._core.model import ModelBudgetError, ModelCall, ModelError
    from ._core.origin import Origin
    from ._erasure.export import PersonExport
    from ._erasure.results import Erasure, Remnant
    from ._files.documents import Document, FileInfo
    from ._files.files import Files
    from ._files.grep import Match, Matches
    from ._files.local import Synced
    from ._forget.provenance import Provenance, Source
    from ._format.choices import RecallKind, ToolGroup
    from ._format.identity import OWNER, Owner
    from ._format.settings import Settings
    from ._format.transcripts import Message
    from ._git.git import Git
    from ._git.results import Clash, GitStatus, SyncResult
    from ._import.report import ImportedFile, ImportReport
    from ._learn.results import Learned, LearnedFact, LearningDiary
    from ._memory.budget import Meter
    from ._memory.conversations import Conversation
    from ._memory.journal import Journal
    from ._memory.logs import Logs
    from ._memory.notes import Note
    from ._memory.stats import Stats
    from ._memory.working_folder import Pushed
    from ._people.audit_log import AuditEntry
    from ._people.members import Channel, Members
    from ._people.pending import Proposal
    from ._people.proposals import Proposals
    from ._people.review import ReviewItem
    from ._people.suggestions import About
    from ._person import Person
    from ._prompt.context import Context, Included
    from ._prompt.cursor import find_cursor, strip_context
    from ._prompt.sections import Omitted
    from ._prompt.tools import ToolCall, ToolResult, Tools
    from ._recall.hits import Hit, Hits
    from ._recall.recall import Recall
    from ._text.claude_prompts import read_claude_prompt
    from ._tidy.archive import Archived
    from ._tidy.diary import Diary
    from ._tidy.operations import (
        Add,
        Archive,
        Expire,
        Merge,
        Move,
        Operation,
        PolicyError,
        Promote,
        Rejected,
        Reword,
    )
    from ._tidy.plan import Plan
    from ._tidy.tidy import Tidy
    from ._tidy.view import TidyView
    from ._topics import Topic, Topics
    from ._turn import Turn
    from ._upkeep.check import Finding
    from ._upkeep.maintain import Failure, Maintenance, Trimmed
    from ._wiki.pages import Page, PageHit, PageHits, PageInfo, PageLink, PageMove, PageNode
    from ._wiki.wiki import Wiki
    from ._workspace import Workspace

# Loaded on first use, so that importing the package stays quick.
_LAZY = {
    "_agent": ("AgentMemory",),
    "_text.claude_prompts": ("read_claude_prompt",),
    "_async": ("AsyncTools", "AsyncTurn", "in_thread"),
    "_backup.results": ("Backup", "LeftOut", "Migration"),
    "_core.changes": ("Change", "FileChange", "ProposedChange", "ProposedFile", "RelatedLine"),
    "_core.hooks": ("AnyHook", "Hook"),
    "_core.model": ("ModelBudgetError", "ModelCall", "ModelError"),
    "_core.origin": ("Origin",),
    "_erasure.export": ("PersonExport",),
    "_erasure.results": ("Erasure", "Remnant"),
    "_files.documents": ("Document", "FileInfo"),
    "_files.files": ("Files",),
    "_files.grep": ("Match", "Matches"),
    "_files.local": ("Synced",),
    "_format.choices": ("RecallKind", "ToolGroup"),
    "_format.identity": ("OWNER", "Owner"),
    "_format.settings": ("Settings",),
    "_format.transcripts": ("Message",),
    "_git.git": ("Git",),
    "_git.results": ("Clash", "GitStatus", "SyncResult"),
    "_import.report": ("ImportedFile", "ImportReport"),
    "_learn.results": ("Learned", "LearnedFact", "LearningDiary"),
    "_memory.budget": ("Meter",),
    "_memory.conversations": ("Conversation",),
    "_memory.journal": ("Journal",),
    "_memory.logs": ("Logs",),
    "_memory.notes": ("Note",),
    "_forget.provenance": ("Provenance", "Source"),
    "_memory.stats": ("Stats",),
    "_topics": ("Topic", "Topics"),
    "_memory.working_folder": ("Pushed",),
    "_people.audit_log": ("AuditEntry",),
    "_people.members": ("Channel", "Members"),
    "_people.pending": ("Proposal",),
    "_people.proposals": ("Proposals",),
    "_people.review": ("ReviewItem",),
    "_people.suggestions": ("About",),
    "_person": ("Person",),
    "_prompt.context": ("Context", "Included"),
    "_prompt.sections": ("Omitted",),
    "_prompt.cursor": ("find_cursor", "strip_context"),
    "_prompt.tools": ("ToolCall", "ToolResult", "Tools"),
    "_recall.hits": ("Hit", "Hits"),
    "_recall.recall": ("Recall",),
    "_tidy.archive": ("Archived",),
    "_tidy.diary": ("Diary",),
    "_tidy.operations": (
        "Add",
        "Archive",
        "Expire",
        "Merge",
        "Move",
        "Operation",
        "PolicyError",
        "Promote",
        "Rejected",
        "Reword",
    ),
    "_tidy.plan": ("Plan",),
    "_tidy.tidy": ("Tidy",),
    "_tidy.view": ("TidyView",),
    "_turn": ("Turn",),
    "_upkeep.check": ("Finding",),
    "_upkeep.maintain": ("Failure", "Maintenance", "Trimmed"),
    "_wiki.pages": ("Page", "PageHit", "PageHits", "PageInfo", "PageLink", "PageMove", "PageNode"),
    "_wiki.wiki": ("Wiki",),
    "_workspace": ("Workspace",),
}

__version__ = "0.1.0"

__all__ = [
    "OWNER",
    "About",
    "Add",
    "AgentMemory",
    "AnyHook",
    "Archive",
    "Archived",
    "AsyncTools",
    "AsyncTurn",
    "AuditEntry",
    "Backup",
    "BusyError",
    "Change",
    "Channel",
    "Clash",
    "ConflictError",
    "Context",
    "Conversation",
    "Diary",
    "Document",
    "Erasure",
    "Expire",
    "Failure",
    "FileChange",
    "FileInfo",
    "Files",
    "Finding",
    "Git",
    "GitError",
    "GitStatus",
    "Hit",
    "Hits",
    "Hook",
    "ImportReport",
    "ImportedFile",
    "Included",
    "InvalidInputError",
    "Journal",
    "Learned",
    "LearnedFact",
    "LearningDiary",
    "LeftOut",
    "LimitError",
    "Logs",
    "Maintenance",
    "Match",
    "Matches",
    "Members",
    "Merge",
    "Message",
    "Meter",
    "Migration",
    "MindfileError",
    "ModelBudgetError",
    "ModelCall",
    "ModelError",
    "Move",
    "NotAllowedError",
    "NotFoundError",
    "Note",
    "Omitted",
    "Operation",
    "Origin",
    "Owner",
    "Page",
    "PageHit",
    "PageHits",
    "PageInfo",
    "PageLink",
    "PageMove",
    "PageNode",
    "Person",
    "PersonExport",
    "Plan",
    "PolicyError",
    "Promote",
    "Proposal",
    "Proposals",
    "ProposedChange",
    "ProposedFile",
    "Provenance",
    "Pushed",
    "ReadOnlyError",
    "Recall",
    "RecallKind",
    "Refused",
    "Rejected",
    "RelatedLine",
    "Remnant",
    "ReviewItem",
    "Reword",
    "Settings",
    "SettingsError",
    "Source",
    "Stats",
    "StorageError",
    "SyncResult",
    "Synced",
    "Tidy",
    "TidyView",
    "ToolCall",
    "ToolGroup",
    "ToolResult",
    "Tools",
    "Topic",
    "Topics",
    "Trimmed",
    "Turn",
    "UnreadableError",
    "Wiki",
    "Workspace",
    "find_cursor",
    "in_thread",
    "read_claude_prompt",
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
