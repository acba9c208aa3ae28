"""Merging two edits of a frontmatter block, key by key. A file can have only one."""

from __future__ import annotations

import json
import re
from typing import Any

from .._text import diffs, frontmatter

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?")
_STAMPS = ("updated", "modified")


def merge_header(base: str, ours: str, theirs: str) -> tuple[str, list[tuple[str, str]]]:
    """The block, and our and their line for each key that clashed."""
    if ours in (base, theirs):
        return theirs, []
    if theirs == base or not (ours and theirs):
        return (ours if theirs == base else ours or theirs), []
    old, mine, other = (frontmatter.split(text)[0] for text in (base, ours, theirs))
    changed = {key: value for key, value in mine.items() if value != old.get(key)}
    if base and all(other.get(key) == old.get(key) for key in changed):
        merged = diffs.merge(base, ours, theirs)
        if merged and frontmatter.header_length(merged) == len(merged):
            return merged, []
    values, clashes = {}, []
    seen = {*diffs.split_lines(base), *diffs.split_lines(theirs)}
    comments = [line for line in diffs.split_lines(ours) if line[0] == "#" and line not in seen]
    for key, value in changed.items():
        if value == other.get(key):
            continue
        if (settled := _settled(key, old.get(key), value, other.get(key))) is not None:
            values[key] = settled
        else:
            clashes.append((_line(key, value), _line(key, other.get(key))))
            comments.append(f"# {_line(key, value)}\n")
    *lines, fence = diffs.split_lines(frontmatter.update(theirs, values))
    return "".join([*lines, *comments, fence]), clashes


def _settled(key: str, old: Any, mine: Any, other: Any) -> str | list[str] | None:
    if other in (old, None):
        return mine if isinstance(mine, str) or _is_list(mine) else None
    if _is_list(mine) and _is_list(other):
        before = old if _is_list(old) else []
        both = dict.fromkeys([*other, *mine])
        return [item for item in both if item not in before or (item in mine and item in other)]
    if key.lower() in _STAMPS and _MOMENT.fullmatch(str(mine)) and _MOMENT.fullmatch(str(other)):
        return max(str(mine), str(other))
    return None


def _is_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _line(key: str, value: object) -> str:
    return f"{key}: {json.dumps(value, ensure_ascii=False)}"
