"""A memory for AI agents that its owner can see and trust: plain Markdown, with undo."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _errors
from ._public import publish as _publish

__version__ = "0.1.0"

if TYPE_CHECKING:
    from ._agent import AgentMemory as AgentMemory
    from ._async import AsyncTools as AsyncTools, AsyncTurn as AsyncTurn, in_thread as in_thread
    from ._backup.files import Backup as Backup, LeftOut as LeftOut, Migration as Migration
    from ._core.changes import (
        Change as Change,
        FileChange as FileChange,
        ProposedChange as ProposedChange,
        ProposedFile as ProposedFile,
        RelatedLine as RelatedLine,
    )
    from ._core.hooks import AnyHook as AnyHook, Hook as Hook, Origin as Origin
    from ._core.model import (
        ModelBudgetError as ModelBudgetError,
        ModelCall as ModelCall,
        ModelError as ModelError,
    )
    from ._erasure.export import PersonExport as PersonExport
    from ._erasure.run import Erasure as Erasure, Remnant as Remnant
    from ._errors import (
        BusyError as BusyError,
        ConflictError as ConflictError,
        GitError as GitError,
        InvalidInputError as InvalidInputError,
        LimitError as LimitError,
        MindfileError as MindfileError,
        NotAllowedError as NotAllowedError,
        NotFoundError as NotFoundError,
        ReadOnlyError as ReadOnlyError,
        Refused as Refused,
        SettingsError as SettingsError,
        StorageError as StorageError,
        UnreadableError as UnreadableError,
    )
    from ._files.documents import Document as Document, FileInfo as FileInfo
    from ._files.files import Files as Files, Match as Match, Matches as Matches, Synced as Synced
    from ._forget.provenance import Provenance as Provenance, Source as Source
    from ._format.choices import RecallKind as RecallKind, ToolGroup as ToolGroup
    from ._format.identity import OWNER as OWNER, Owner as Owner
    from ._format.settings import Settings as Settings
    from ._format.transcripts import Message as Message
    from ._git.git import Git as Git, GitStatus as GitStatus
    from ._git.receive import Clash as Clash
    from ._git.sync import SyncResult as SyncResult
    from ._import.report import ImportedFile as ImportedFile, ImportReport as ImportReport
    from ._learn.progress import (
        Learned as Learned,
        LearnedFact as LearnedFact,
        LearningDiary as LearningDiary,
    )
    from ._memory.conversations import Conversation as Conversation
    from ._memory.journal import Journal as Journal
    from ._memory.logs import Logs as Logs
    from ._memory.notes import Note as Note
    from ._memory.stats import Meter as Meter, Stats as Stats
    from ._memory.working_folder import Pushed as Pushed
    from ._people.audit_log import AuditEntry as AuditEntry
    from ._people.members import Channel as Channel, Members as Members
    from ._people.pending import Proposal as Proposal
    from ._people.proposals import Proposals as Proposals
    from ._people.review import ReviewItem as ReviewItem
    from ._people.suggestions import About as About
    from ._person import Person as Person
    from ._prompt.context import Context as Context, Included as Included
    from ._prompt.cursor import find_cursor as find_cursor, strip_context as strip_context
    from ._prompt.sections import Omitted as Omitted
    from ._prompt.tools import ToolCall as ToolCall, ToolResult as ToolResult, Tools as Tools
    from ._recall.excerpts import Hit as Hit, Hits as Hits
    from ._recall.recall import Recall as Recall
    from ._text.claude_prompts import read_claude_prompt as read_claude_prompt
    from ._tidy.archive import Archived as Archived
    from ._tidy.diary import Diary as Diary
    from ._tidy.operations import (
        Add as Add,
        Archive as Archive,
        Expire as Expire,
        Merge as Merge,
        Move as Move,
        Operation as Operation,
        PolicyError as PolicyError,
        Promote as Promote,
        Rejected as Rejected,
        Reword as Reword,
    )
    from ._tidy.tidy import Plan as Plan, Tidy as Tidy
    from ._tidy.view import TidyView as TidyView
    from ._topics import Topic as Topic, Topics as Topics
    from ._turn import Turn as Turn
    from ._upkeep.check import Finding as Finding
    from ._upkeep.maintain import Failure as Failure, Maintenance as Maintenance, Trimmed as Trimmed
    from ._wiki.site import PageInfo as PageInfo, PageLink as PageLink
    from ._wiki.wiki import (
        Page as Page,
        PageHit as PageHit,
        PageHits as PageHits,
        PageMove as PageMove,
        PageNode as PageNode,
        Wiki as Wiki,
    )
    from ._workspace import Workspace as Workspace
else:
    # Type checkers and editors read the imports above. At run time, each module is loaded when one
    # of its names is first used, so that importing the package stays quick.
    _NAMES = {
        "_agent": ("AgentMemory",),
        "_async": ("AsyncTools", "AsyncTurn", "in_thread"),
        "_backup.files": ("Backup", "LeftOut", "Migration"),
        "_core.changes": ("Change", "FileChange", "ProposedChange", "ProposedFile", "RelatedLine"),
        "_core.hooks": ("AnyHook", "Hook", "Origin"),
        "_core.model": ("ModelBudgetError", "ModelCall", "ModelError"),
        "_erasure.export": ("PersonExport",),
        "_erasure.run": ("Erasure", "Remnant"),
        "_errors": (
            "BusyError",
            "ConflictError",
            "GitError",
            "InvalidInputError",
            "LimitError",
            "MindfileError",
            "NotAllowedError",
            "NotFoundError",
            "ReadOnlyError",
            "Refused",
            "SettingsError",
            "StorageError",
            "UnreadableError",
        ),
        "_files.documents": ("Document", "FileInfo"),
        "_files.files": ("Files", "Match", "Matches", "Synced"),
        "_forget.provenance": ("Provenance", "Source"),
        "_format.choices": ("RecallKind", "ToolGroup"),
        "_format.identity": ("OWNER", "Owner"),
        "_format.settings": ("Settings",),
        "_format.transcripts": ("Message",),
        "_git.git": ("Git", "GitStatus"),
        "_git.receive": ("Clash",),
        "_git.sync": ("SyncResult",),
        "_import.report": ("ImportedFile", "ImportReport"),
        "_learn.progress": ("Learned", "LearnedFact", "LearningDiary"),
        "_memory.conversations": ("Conversation",),
        "_memory.journal": ("Journal",),
        "_memory.logs": ("Logs",),
        "_memory.notes": ("Note",),
        "_memory.stats": ("Meter", "Stats"),
        "_memory.working_folder": ("Pushed",),
        "_people.audit_log": ("AuditEntry",),
        "_people.members": ("Channel", "Members"),
        "_people.pending": ("Proposal",),
        "_people.proposals": ("Proposals",),
        "_people.review": ("ReviewItem",),
        "_people.suggestions": ("About",),
        "_person": ("Person",),
        "_prompt.context": ("Context", "Included"),
        "_prompt.cursor": ("find_cursor", "strip_context"),
        "_prompt.sections": ("Omitted",),
        "_prompt.tools": ("ToolCall", "ToolResult", "Tools"),
        "_recall.excerpts": ("Hit", "Hits"),
        "_recall.recall": ("Recall",),
        "_text.claude_prompts": ("read_claude_prompt",),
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
        "_tidy.tidy": ("Plan", "Tidy"),
        "_tidy.view": ("TidyView",),
        "_topics": ("Topic", "Topics"),
        "_turn": ("Turn",),
        "_upkeep.check": ("Finding",),
        "_upkeep.maintain": ("Failure", "Maintenance", "Trimmed"),
        "_wiki.site": ("PageInfo", "PageLink"),
        "_wiki.wiki": ("Page", "PageHit", "PageHits", "PageMove", "PageNode", "Wiki"),
        "_workspace": ("Workspace",),
    }
    _MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}
    __all__ = sorted(_MODULE_OF)
    _publish(__name__, *vars(_errors).values())

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)
        _publish(__name__, value)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
