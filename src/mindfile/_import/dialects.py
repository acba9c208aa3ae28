"""Converting other tools' own ways of writing notes to plain Markdown."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from .._errors import InvalidInputError
from .._text.blocks import BULLET, parse
from .._text.comments import PERCENT_COMMENT
from .._text.editing import as_item
from .._text.encoding import readable
from .parts import SourcePart
from .source import Unusable

OPENBOT_FILE = "openbot-transfer.json"
SEPARATOR = re.compile(r"^[ \t]*§[ \t]*$", re.MULTILINE)
#: A comment of Obsidian or of Logseq. Code is matched first, so that none is found inside it.
_CODE_OR_COMMENT = re.compile(
    r"^[ \t]*(?:[-*+] )?(```|~~~).*?^[ \t]*\1|`[^`\n]+`"
    rf"|{PERCENT_COMMENT}|#\+BEGIN_COMMENT\b(?P<logseq>.*?)#\+END_COMMENT",
    re.DOTALL | re.MULTILINE,
)


def with_closed_comments(text: str) -> str:
    """Make each line of a long comment a comment of its own.

    Notes are read one at a time here, so a comment that ran over several would hide none of them.
    """

    def closed(found: re.Match[str]) -> str:
        inside = found["comment"] or found["logseq"]
        if not inside or (found["comment"] and "\n" not in inside):
            return found[0]
        lines = (line.strip() for line in inside.strip().split("\n"))
        return "\n".join(line and f"%% {line} %%" for line in lines)

    return _CODE_OR_COMMENT.sub(closed, text) if "%%" in text or "#+BEGIN_" in text else text


def hermes_entries(part: SourcePart) -> Iterator[SourcePart]:
    """An entry becomes one note, however many lines it has, unless it is Markdown with headings."""
    text: list[str] = []
    for entry in filter(None, map(str.strip, SEPARATOR.split(part.text))):
        blocks = parse(entry + "\n")
        is_closed = parse(entry + "\n\n- x\n")[-1].source == "- x\n"
        is_markdown = BULLET.match(entry) or any(block.kind == "heading" for block in blocks)
        text.append(f"\n{entry}\n\n" if is_markdown and is_closed else as_item(entry))
    yield part._replace(text="".join(text).replace("\n\n\n", "\n\n").strip("\n") + "\n")


def openbot_agents(part: SourcePart) -> Iterator[SourcePart]:
    try:
        stored = _loaded(part.text)
        if stored["format"] != "openbot-instance-transfer" or stored["version"] != 1:
            raise Unusable("it is not version 1 of openbot-instance-transfer")
        for agent in stored["agents"]:
            key = agent.get("key") or agent["name"]
            if not isinstance(key, str | int):
                raise TypeError(key)
            kinds: dict[bool, list[str]] = {True: [], False: []}
            for memory in agent.get("memories") or ():
                kinds[memory.get("inclusion") == "essential"].append(list_item(memory["text"]))
            own = part._replace(agent=str(key))
            if kinds[True] or not kinds[False]:
                yield own._replace(role="briefing", text="".join(kinds[True]))
            if kinds[False]:
                yield own._replace(role="notes", name="openbot.md", text="".join(kinds[False]))
    except (Unusable, LookupError, TypeError, AttributeError) as error:
        cause = error if isinstance(error, Unusable) else "an agent or a memory lacks a field"
        raise InvalidInputError(f"Cannot import {part.source}: {cause}. Export again.") from None


def bloks_profile(part: SourcePart) -> Iterator[SourcePart]:
    stored = _loaded(part.text)
    try:
        notes = stored["notes"] if isinstance(stored, dict) else stored
        kept = [list_item(note["text"]) for note in notes if note.get("state") == "kept"]
    except (LookupError, TypeError, AttributeError):
        raise Unusable("it is not a list of profile notes") from None
    waiting = len(notes) - len(kept)
    if waiting:
        part = part.remarking(f"without {waiting} that nobody has kept")
    yield part._replace(text="".join(kept))


def _loaded(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Unusable(f"it is not valid JSON ({error})") from None


def list_item(text: str) -> str:
    words = readable(text).replace("\0", "").strip()
    return as_item(words) if words else ""
