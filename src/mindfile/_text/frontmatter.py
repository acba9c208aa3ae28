"""The YAML block at the top of a file, read without losing or retyping anything."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import lru_cache
from typing import Any

from .diffs import split_lines
from .patterns import pattern

MAX_HEADER_CHARS = 16 * 1024
MAX_DEPTH = 20

_HEADER = pattern(r"---(?:[ \t]+#.*|[ \t]*)\n((?:.*\n)*?)(?:---|\.\.\.)[ \t]*(?:\n|\Z)")
#: As in YAML, a key is quoted, or starts with none of its signs and ends at a colon and a space.
_KEY = pattern(
    r"""("(?:[^"\\\n]|\\.)+"|'(?:[^'\n]|'')+'"""
    r"""|(?:[^\s"'#&*!|>%`,\[\]{}?:-]|[?:-](?=\w))(?:[^\s:]|:(?=\S)|[ \t]++(?![#:]))*+)"""
    r"""[ \t]*:(?:[ \t]+|(?=\n))"""
)
#: A block whose keys are all longer than this is taken for sentences between two rules.
_MAX_KEY_WORDS = 3
#: What may follow a key whose value is on the next lines: an anchor, a tag, a comment.
_OPENS_A_LIST = pattern(r"(?:[&!]\S*+[ \t]*+)*(?:#.*)?\n")
_MARGIN = pattern(r"^( *)[^\s#]", re.MULTILINE)
_PLAIN = pattern(r"[^\W\d_][\w .,/()-]*(?<! )")
_YAML_WORDS = frozenset({"y", "n", "yes", "no", "on", "off", "true", "false", "null"})


def header_length(text: str) -> int:
    """Return how many characters the block takes, or 0. Prose between two rules is no block."""
    match = _HEADER.match(text, 0, MAX_HEADER_CHARS) if text.startswith("---") else None
    return match.end() if match and _entries(match[1]) is not None else 0


def split(text: str) -> tuple[dict[str, Any], str]:
    """Return the values, whose scalars are all strings, and the body."""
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
    inside, margin = "", _margin(_inside(text[:length]))
    for key, entry in _entries(_inside(text[:length])) or []:
        if (ours := missing.pop(key.casefold(), None)) and _value(entry) != values[ours]:
            comments = [line for line in split_lines(entry) if line.startswith("#")]
            entry = margin + _line(key, values[ours]) + "".join(comments)
        inside += entry
    inside += "".join(margin + _line(key, values[key]) for key in missing.values())
    return fence[0] + inside + fence[-1].rstrip("\n") + "\n" + text[length:]


def text_value(values: Mapping[str, Any], key: str) -> str | None:
    """Return a key's value if it is text, in whatever case the key was typed."""
    value = _lookup(values, key)
    return value.strip() or None if isinstance(value, str) else None


def tags_of(values: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the tags, which may be written as a list, as `a, b` or as `#a #b`."""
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
    """Return each top-level key with its lines, or None if the text is no mapping.

    Comments are listed too, with an empty key.
    """
    entries: list[tuple[str, str]] = []
    margin, comments, takes_items = _margin(inside), "", False
    for line in split_lines(inside):
        bare = line.removeprefix(margin)
        is_inside_a_value = bare[0] in " \t\n]}" or (bare[0] == "-" and takes_items)
        if match := _KEY.match(bare):
            entries += [("", comments), (match[1].strip("\"'"), line)]
            comments, takes_items = "", bool(_OPENS_A_LIST.match(bare, match.end()))
        elif line.lstrip()[:1] in ("", "#") and (comments or not entries or bare[0] == "#"):
            comments += line  # they belong to the value above only if that goes on
        elif entries and is_inside_a_value:
            key, lines = entries[-1]
            entries[-1], comments = (key, lines + comments + line), ""
        else:
            return None
    has_a_key = any(0 < len(key.split()) <= _MAX_KEY_WORDS or _is_quoted(at) for key, at in entries)
    return [*entries, ("", comments)] if has_a_key or not inside.strip() else None


def _is_quoted(entry: str) -> bool:
    return entry.lstrip().startswith(('"', "'"))


def _margin(inside: str) -> str:
    """Return the spaces before the top-level keys."""
    match = _MARGIN.search(inside)
    return match[1] if match else ""


@lru_cache(maxsize=1024)
def _value(entry: str) -> Any:
    """Return one key's value. What YAML would cut at `#` or refuse is kept as it was typed."""
    key = _KEY.match(entry, len(_margin(entry)))
    typed = entry[key.end() if key else 0 :].rstrip()
    if not _OPENS_A_LIST.match(typed) and not typed.startswith(
        ('"', "'", "[", "{", "|", ">", "!!")
    ):
        first, *rest = (line.strip() for line in typed.split("\n"))
        return " ".join([first, *(line for line in rest if not line.startswith("#"))])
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
