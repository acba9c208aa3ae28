"""The YAML block at the top of a file, read without losing or retyping anything."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import lru_cache
from typing import Any

from .diffs import split_lines

MAX_HEADER_CHARS = 16 * 1024
MAX_DEPTH = 20

_HEADER = re.compile(r"---[ \t]*\n((?:.*\n)*?)(?:---|\.\.\.)[ \t]*(?:\n|\Z)")
_KEY = re.compile(r"""(\w[\w.-]*(?: [\w.-]+){0,2}|"[^"\n]+"|'[^'\n]+')[ \t]*:(?:[ \t]+|(?=\n))""")
_PLAIN = re.compile(r"[^\W\d_][\w .,/()-]*(?<! )")
_YAML_WORDS = frozenset({"y", "n", "yes", "no", "on", "off", "true", "false", "null"})


def header_length(text: str) -> int:
    """How many characters the block takes. A rule followed by prose is not one."""
    match = _HEADER.match(text, 0, MAX_HEADER_CHARS) if text.startswith("---") else None
    return match.end() if match and _entries(match[1]) is not None else 0


def split(text: str) -> tuple[dict[str, Any], str]:
    """The values, whose scalars are all strings, and the body."""
    length = header_length(text)
    entries = _entries(_inside(text[:length])) or []
    return {key: deepcopy(_value(entry)) for key, entry in entries if key}, text[length:]


def update(text: str, values: Mapping[str, str | Sequence[str]]) -> str:
    """Set keys by splicing their lines; every other line stays as it was."""
    if not values:
        return text
    length = header_length(text)
    fence = split_lines(text[:length]) or ["---\n", "---\n"]
    missing = {key.casefold(): key for key in values}
    inside = ""
    for key, entry in _entries(_inside(text[:length])) or []:
        if ours := missing.pop(key.casefold(), None):
            entry = entry if _value(entry) == values[ours] else _line(key, values[ours])
        inside += entry
    inside += "".join(_line(key, values[key]) for key in missing.values())
    return fence[0] + inside + fence[-1].rstrip("\n") + "\n" + text[length:]


def text_value(values: Mapping[str, Any], key: str) -> str | None:
    """A key's value if it is text, in whatever case the key was typed."""
    value = _lookup(values, key)
    return value.strip() or None if isinstance(value, str) else None


def tags_of(values: Mapping[str, Any]) -> tuple[str, ...]:
    """Tags from a list or from `a, b` or `#a #b`."""
    tags = _lookup(values, "tags") or _lookup(values, "tag") or []
    if isinstance(tags, str):
        tags = re.split(r"[,;]|\s#", tags.strip("[]"))
    cleaned = (tag.strip().lstrip("#") for tag in tags if isinstance(tag, str))
    return tuple(dict.fromkeys(tag for tag in cleaned if tag))


def _lookup(values: Mapping[str, Any], key: str) -> Any:
    return next((value for name, value in values.items() if name.casefold() == key), None)


def _inside(header: str) -> str:
    return "".join(split_lines(header)[1:-1])


def _entries(inside: str) -> list[tuple[str, str]] | None:
    """Each top-level key with its lines (comments have no key); None if this is no mapping."""
    entries: list[tuple[str, str]] = []
    for line in split_lines(inside):
        key, value = entries[-1] if entries else ("", "")
        if match := _KEY.match(line):
            entries.append((match[1].strip("\"'"), line))
        elif key and (line[0] in " \t\n]}" or (line[0] == "-" and _opens_a_list(value))):
            entries[-1] = (key, value + line)
        elif not line.strip() or line.startswith("#"):
            entries.append(("", line))
        else:
            return None
    return entries if not inside.strip() or any(key for key, _ in entries) else None


def _opens_a_list(entry: str) -> bool:
    return entry.partition("\n")[0].rstrip().endswith(":")


@lru_cache(maxsize=1024)
def _value(entry: str) -> Any:
    """One key's value. What YAML would cut at `#` or refuse is kept as it was typed."""
    key = _KEY.match(entry)
    typed = entry[key.end() if key else 0 :].rstrip()
    if not typed.startswith(("\n", '"', "'", "[", "{", "|", ">")):
        return " ".join(line.strip() for line in typed.split("\n"))
    import yaml
    from frontmatter.default_handlers import YAMLHandler

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        depth = 0
        for event in yaml.parse(entry, Loader=loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
                return typed.strip()
        (value,) = YAMLHandler().load(entry, Loader=loader).values()
    except Exception:  # PyYAML raises many kinds of error on bad input
        return typed.strip()
    return typed if typed.startswith("[[") else value  # a wiki link, not a nested list


def _line(key: str, value: str | Sequence[str]) -> str:
    if isinstance(value, str):
        return f"{key}: {_scalar(value)}\n"
    items = (_quoted(item) if "," in item else _scalar(item) for item in value)
    return f"{key}: [{', '.join(items)}]\n"


def _scalar(value: str) -> str:
    return value if _PLAIN.fullmatch(value) and value.lower() not in _YAML_WORDS else _quoted(value)


def _quoted(value: str) -> str:
    # JSON strings are YAML strings, once the characters that YAML reads as breaks are escaped.
    quoted = json.dumps(value, ensure_ascii=False)
    unsafe = "[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"
    return re.sub(unsafe, lambda match: f"\\u{ord(match[0]):04x}", quoted)
