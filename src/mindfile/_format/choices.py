"""The fixed words that arguments take. The checks at run time are made from these types."""

from __future__ import annotations

from typing import Literal

Role = Literal["person", "agent", "other_agent", "outside"]
ToolGroup = Literal["memory", "files", "wiki", "about", "settings"]
RecallKind = Literal[
    "message", "topic", "log", "digest", "wiki", "briefing", "about", "file", "archive"
]
#: The settings that an agent may ask its owner to change. None of them widens what an agent reaches
#: or may do, and none deletes anything for good.
PROPOSABLE = (
    "tidy", "digest", "recall", "recall_limit", "recall_bytes", "daily_log_days", "max_lines",
    "max_bytes",
)  # fmt: skip
#: Each tool's group, and the action that policy may deny. Tools are offered in this order.
TOOLS: dict[str, tuple[ToolGroup, str]] = {
    "memory_write": ("memory", "write"),
    "memory_read": ("memory", "read"),
    "memory_forget": ("memory", "forget"),
    "recall": ("memory", "search"),
    "log": ("memory", "write"),
    "read_file": ("files", "read"),
    "write_file": ("files", "write"),
    "edit_file": ("files", "write"),
    "list_files": ("files", "list"),
    "search_files": ("files", "search"),
    "delete_file": ("files", "forget"),
    "wiki_read": ("wiki", "read"),
    "wiki_write": ("wiki", "write"),
    "wiki_list": ("wiki", "list"),
    "wiki_search": ("wiki", "search"),
    "wiki_move": ("wiki", "write"),
    "wiki_delete": ("wiki", "forget"),
    "suggest_note": ("about", "suggest"),
    "propose_setting": ("settings", "suggest"),
}
