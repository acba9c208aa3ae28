"""Which tools a turn is offered. It depends on settings alone, so it holds for a conversation."""

from __future__ import annotations

from collections.abc import Collection

from .._core.access import NO, READ, SHARE, Access
from .._core.layout import WIKI
from .._core.reading import Reading

#: Each tool's group, and the action that policy may deny. Its code is in `_tools/<group>_tools.py`.
TOOLS = {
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


def offered_names(reading: Reading, groups: Collection[str] | None) -> list[str]:
    access, denied = reading.access, reading.settings.deny
    assert isinstance(access, Access)
    wanted = set(reading.settings.tools if groups is None else groups)
    if access.about is None:
        wanted.discard("about")
    if access.own != access.home:
        wanted.discard("settings")
    wiki = NO
    if "wiki" in wanted:
        has_channel = access.own.kind == "channel" or access.channels
        wiki = SHARE if has_channel else access.right_in(WIKI, "page.md")
    return [
        name
        for name, (group, action) in TOOLS.items()
        if group in wanted and name not in denied and action not in denied
        if group != "wiki" or wiki >= (SHARE if action in ("write", "forget") else READ)
    ]
