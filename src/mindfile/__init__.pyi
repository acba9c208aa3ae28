# The one list of the package's public names. Type checkers and editors read it as it is, and
# `__init__.py` reads it to learn which module to load for a name.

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
from ._format.identity import OWNER as OWNER, Owner as Owner
from ._format.settings import RecallKind as RecallKind, Settings as Settings, ToolGroup as ToolGroup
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
from ._memory.pending import Proposal as Proposal
from ._memory.stats import Meter as Meter, Stats as Stats
from ._memory.working_folder import Pushed as Pushed
from ._people.audit_log import AuditEntry as AuditEntry
from ._people.members import Channel as Channel, Members as Members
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

__version__: str
