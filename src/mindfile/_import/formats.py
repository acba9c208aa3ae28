"""Where each tool keeps its memory, and how to tell the tools apart.

A tool is described by tables of patterns: `_RULES` says what each of its files is, and `_HOMES` and
`_SIGNS` say how its folder is recognized. A tool that keeps plain Markdown needs nothing but its
rows there.

The caller may give a folder further down, such as `~/.claude/projects/shop/memory`. The patterns
still apply, because `Layout.above` puts the missing folders back in front of each file's name.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import Literal, NamedTuple

import regex

from .._errors import InvalidInputError
from .._format.layout import is_markdown
from . import dialects
from .source import Role, SourcePart, SourceTree, Unusable, with_iso_day, written_at


class _PathRule(NamedTuple):
    """What the files are whose paths match a pattern.

    The pattern's groups `agent` and `person` say whose a file is. The group `name` gives a topic's
    new name, or the id of a transcript that holds one conversation.
    """

    pattern: str
    #: A file that is "left out" has the reason in `why_not`.
    role: Role | Literal["transcript", "left out"]
    #: Turns the tool's own way of writing into plain Markdown, which may give several parts.
    convert: Callable[[SourcePart], Iterable[SourcePart]] = lambda part: [part]
    why_not: str = ""


_NOTE = r"(?P<name>.+\.(?i:md|markdown))"
_MEMORY = r"(?i:MEMORY\.md)"
_AGENT = r"(?P<agent>[^/]+)"
_PERSON = r"(?P<person>[^/]+)"
_CLAW = rf"(?:workspace(?:-{_AGENT})?|workspaces/{_AGENT}|agents/{_AGENT}/workspace)/"
_CLAW_USER = rf"{_CLAW}users/{_PERSON}/"
_CLAW_FILES = r"(?:(?i:MEMORY|SOUL|USER|IDENTITY)\.md)"
_CLAW_SESSION = rf"(?:(?:agents/)?{_AGENT}/)?sessions/(?P<name>[^/.]+)\.jsonl(?:\.reset\.[^/]+)?"
_PROFILE = rf"(?:(?:profiles/)?{_AGENT}/(?=memories/)|)"
_BOT = rf"(?:workspaces|people/{_PERSON}/agents)/{_AGENT}/"
_DREAMS = "it is OpenClaw's own working notes"
_KEYS = r"(?:.+/)?(?i:secrets?|credentials?|passwords?)(?:/.+|\.md)"
#: Stands for every agent of the source.
EVERY_AGENT = "*"
_CHATGPT_FILE = r"(?:[^/]+/)?conversations(?:-\d+)?\.json"


def _left_out(pattern: str, why: str) -> _PathRule:
    return _PathRule(pattern, "left out", why_not=why)


def _side_by_side(top: str) -> list[_PathRule]:
    """Return the rules of a tool whose briefing lies in `memory/`, beside the topics."""
    folder = rf"(?:(?:(?:{top}/)?{_AGENT}/)?memory/)"
    return [_PathRule(folder + _MEMORY, "briefing"), _PathRule(folder + _NOTE, "file")]


def _for_every_agent(part: SourcePart) -> list[SourcePart]:
    return [part._replace(agent=EVERY_AGENT)]


#: Each tool's files, by their paths from its top folder. The first match wins.
_RULES: dict[str, list[_PathRule]] = {
    "openclaw": [
        _PathRule(_CLAW_SESSION, "transcript"),
        _left_out(_CLAW + r"(?i:DREAMS\.md|memory/dreaming/.*)", _DREAMS),
        _left_out(_CLAW + r"BOOTSTRAP\.md", "it is OpenClaw's script for the first run"),
        _left_out(_CLAW + r"skills/[^/]+/.+\.md", "it is part of a skill, not memory"),
        _left_out(_CLAW + "(?!memory/)" + _KEYS, "by its name, it holds keys"),
        _PathRule(_CLAW + _MEMORY, "briefing", dialects.openclaw_briefing),
        _PathRule(_CLAW + r"(?i:USER\.md)", "profile", dialects.openclaw_form),
        _PathRule(_CLAW + r"(?i:SOUL\.md)", "soul"),
        _PathRule(_CLAW + r"(?i:AGENTS\.md)", "rules"),
        _PathRule(_CLAW + r"(?i:IDENTITY\.md)", "rules", dialects.openclaw_form),
        _PathRule(_CLAW_USER + r"(?i:USER\.md)", "profile", dialects.openclaw_form),
        _PathRule(_CLAW_USER + _MEMORY, "briefing", dialects.openclaw_briefing),
        _PathRule(_CLAW_USER + "(?:memory/)?" + _NOTE, "file", dialects.without_dreams),
        _PathRule(_CLAW + "(?:memory/)?" + _NOTE, "file", dialects.without_dreams),
    ],
    "hermes": [
        _PathRule(rf"{_PROFILE}(?:memories/)?{_MEMORY}", "briefing", dialects.hermes_entries),
        _PathRule(rf"{_PROFILE}(?:memories/)?USER\.md", "profile", dialects.hermes_entries),
        _PathRule(rf"(?:profiles/{_AGENT}/)?SOUL\.md", "soul"),
        _PathRule(rf"{_PROFILE}memories/{_NOTE}", "file"),
    ],
    "openbot": [
        _PathRule(rf"(?:[^/]+/)?{dialects.OPENBOT_FILE}", "briefing", dialects.openbot_agents)
    ],
    "chatgpt": [_PathRule(_CHATGPT_FILE, "transcript")],
    "codex": [
        _left_out(r"(?:worktrees|plugins|vendor_imports)/.+", "it is a copy of other code"),
        _PathRule(r"AGENTS(?:\.override)?\.md", "rules"),
        _PathRule(r"memories/memory_summary\.md", "briefing"),
        _PathRule("(?:memories/)?" + _NOTE, "file"),
    ],
    "claude-code": [
        _PathRule(rf"(?:(?:projects/)?{_AGENT}/)?(?P<name>[^/]+)\.jsonl", "transcript"),
        _PathRule(r"CLAUDE\.md", "rules", _for_every_agent),
        _PathRule(rf"agent-memory(?:-local)?/{_AGENT}/{_MEMORY}", "briefing"),
        _PathRule(rf"agent-memory(?:-local)?/{_AGENT}/{_NOTE}", "file"),
        *_side_by_side("projects"),
    ],
    "viben": _side_by_side("agents"),
    "lanes": [_PathRule(rf"(?:(?:data/)?{_AGENT}/)?memory/{_NOTE}", "file")],
    "bloks": [
        _PathRule(_BOT + _MEMORY, "briefing"),
        _PathRule(_BOT + "memory/" + _NOTE, "file"),
        _PathRule("shared/" + _MEMORY, "shared"),
        _PathRule(rf"(?:people/{_PERSON}/)?profile-notes\.json", "about", dialects.bloks_profile),
    ],
    "markdown": [
        _left_out(r"(?:.+/)?people/[^/]+/agents/[^/]+/.+", "it is a member's own memory"),
        _left_out(r"logseq/(?:bak|version-files)/.+", "it is Logseq's copy of an old page"),
        _PathRule(_NOTE, "file"),
    ],
}
FORMATS = tuple(_RULES)
_IN_MEMORY_FOLDER = ("claude-code", "viben", "lanes")

#: The top folders by which a tool is known while its files are in their usual place.
_HOMES = {
    ".openclaw": "openclaw",
    ".clawdbot": "openclaw",
    ".hermes": "hermes",
    ".claude": "claude-code",
    ".codex": "codex",
    ".viben": "viben",
    ".lanes-link": "lanes",
    ".bloks": "bloks",
}
#: The files by which a tool's folder is known after it was copied elsewhere. The first match wins.
_SIGNS = {
    "openbot": dialects.OPENBOT_FILE,
    "bloks": rf"{_BOT}(?:MEMORY\.md|memory/.+\.md)|profile-notes\.json",
    "codex": r"(?:memories/)?(?:memory_summary|raw_memories)\.md",
    "hermes": r"(?:profiles/[^/]+/)?memories/(?:MEMORY|USER)\.md",
    "lanes": r"data/[^/]+/memory/[^/]+/[^/]+\.md",
    "claude-code": r"projects/[^/]+/memory/MEMORY\.md|agent-memory/[^/]+/MEMORY\.md",
    "viben": r"agents/[^/]+/memory/MEMORY\.md",
    "openclaw": r"(?:SOUL|IDENTITY)\.md|workspace(?:-[^/]+)?/(?:SOUL|IDENTITY|MEMORY|USER)\.md",
}
#: The files by which a copy is known that holds only transcripts.
_TRANSCRIPT_SIGNS = {
    "openclaw": r"(?:(?:agents/)?[^/]+/)?sessions/[^/]+\.jsonl|agents/[^/]+/.+\.sqlite",
    "claude-code": r"projects/[^/]+/[^/]+\.jsonl|(?:[^/]+/)?[0-9a-f-]{36}\.jsonl",
    "chatgpt": _CHATGPT_FILE,
}
#: All the Markdown that a home of Hermes is known to have.
_OF_HERMES = r"(?:profiles|memories|skills|cron|hermes-agent)/.+|SOUL\.md"
DATABASE = re.compile(r"(?is).+\.(?:sqlite3?|db)")
_LOG = r"\d{4}-\d\d-\d\d[^/]*\.md"


class Layout(NamedTuple):
    """How one source is to be read: as which tool's, and from where in that tool's folder."""

    format: str
    #: The folders between the tool's own top folder and the source, which may say whose it is.
    above: str = ""

    def match(self, name: str) -> tuple[_PathRule, dict[str, str | None]] | None:
        """Return the rule for a file, with the groups of its pattern, or None."""
        for rule in _RULES[self.format]:
            if found := _compiled(rule.pattern).fullmatch(self.above + name):
                return rule, found.groupdict()
        return None

    def fits(self, source: SourceTree) -> bool:
        """Return whether any of the source's files is one of this tool's."""
        return any(map(self.match, source.names))


@cache
def _compiled(pattern: str) -> regex.Pattern[str]:
    """Unlike `re`, `regex` lets the branches of a pattern have groups of one name."""
    return regex.compile(pattern, regex.DOTALL)


def detect(source: SourceTree, wanted: str | None, *, conversations: bool = False) -> Layout:
    """Tell the tool by a folder such as `.claude` in the path, or else by the files' names."""
    if wanted is not None and wanted not in FORMATS:
        raise InvalidInputError(f"format must be one of {', '.join(FORMATS)}, not {wanted!r:.80}.")
    if source.is_zip:
        for layout in map(Layout, ("openbot", "chatgpt")):
            if wanted in (None, layout.format) and layout.fits(source):
                return layout
        raise InvalidInputError(
            f"{source.path} is a zip, but not read as OpenBot's, which holds "
            f"{dialects.OPENBOT_FILE}, or ChatGPT's, which holds conversations.json. "
            "Unpack it first, or if it is a backup, restore it."
        )
    for layout in _inside_a_tool(source):
        # Whatever format was asked for, a Bloks member's folder must go to their private memory.
        is_private = layout.format == "bloks" and layout.above.startswith("people/")
        if is_private or (wanted in (None, layout.format) and layout.fits(source)):
            return layout
    format_ = wanted or _by_shape(source)
    if format_ == "markdown" and not wanted and (conversations or not _has(source, _NOTE)):
        signs = _TRANSCRIPT_SIGNS.items()
        format_ = next((tool for tool, sign in signs if _has(source, sign)), format_)
    if format_ == "openclaw":
        return Layout(format_, _above_openclaw(source))
    is_bare = "MEMORY.md" in source.names or not Layout(format_).fits(source)
    if format_ == "codex":
        return Layout(format_, "" if _has(source, "memories/.+|AGENTS.md") else "memories/")
    return Layout(format_, "memory/" if is_bare and format_ in _IN_MEMORY_FOLDER else "")


def _has(source: SourceTree, pattern: str) -> bool:
    return any(map(_compiled(pattern).fullmatch, source.names))


def _above_openclaw(source: SourceTree) -> str:
    """Return the `Layout.above` of a copy: it is a workspace, its sessions, or the top folder."""
    if _has(source, _CLAW_FILES):
        return "workspace/"
    if _has(source, r"[^/]+\.jsonl") and not _has(source, _NOTE):
        return "sessions/"
    is_top = _has(source, _CLAW + ".+") or _has(source, _TRANSCRIPT_SIGNS["openclaw"])
    return "" if is_top and not _has(source, "memory/.+") else "workspace/"


def _inside_a_tool(source: SourceTree) -> Iterator[Layout]:
    """Yield a layout for each tool's folder that the source lies in, innermost first."""
    folders = [f"{name}/" for name in source.root.parts]
    for at, name in reversed(list(enumerate(source.root.parts))):
        members = Layout("bloks", "".join(folders[at:]))
        if name in _HOMES:
            yield Layout(_HOMES[name], "".join(folders[at + 1 :]))
        elif name == "people" and members.fits(source):
            yield members


def _by_shape(source: SourceTree) -> str:
    """Guess the tool from the names of the files, going from sure signs to weak ones."""
    has = partial(_has, source)
    entries = (f"{folder}{name}.md" for folder in ("", "memories/") for name in ("MEMORY", "USER"))
    for name in set(entries).intersection(source.names):
        with suppress(Unusable):
            if dialects.SEPARATOR.search(source.read(name).text):
                return "hermes"
    for format_, sign in _SIGNS.items():
        if has(sign):
            # Other tools have a folder `memories` too, and their other notes must not be skipped.
            is_another = format_ == "hermes" and has(rf"(?!{_OF_HERMES}){_NOTE}")
            return "markdown" if is_another and not has(r"config\.yaml|SOUL\.md") else format_
    if has(_MEMORY) and has(r"memory/.+|(?:USER|AGENTS|TOOLS|HEARTBEAT)\.md"):
        return "openclaw"
    if has(r"USER\.md") and has(r"(?:AGENTS|TOOLS|HEARTBEAT)\.md"):
        return "openclaw"
    if has(r"memory/MEMORY\.md"):
        return "viben" if has(f"memory/{_LOG}") else "claude-code"
    others = {name for name in source.names if is_markdown(name)} - {"USER.md", "AGENTS.md"}
    if has(rf"USER\.md|memory/{_LOG}") and all(re.match(r"(?i)memory[/.]", n) for n in others):
        return "openclaw"
    if has(r"MEMORY\.md"):
        return "viben" if has(_LOG) else "openclaw" if has(r"DREAMS\.md") else "claude-code"
    return "openclaw" if others == {"memory.md"} else "markdown"


def why_unread(name: str) -> str:
    """Return the reason for skipping a file that is not Markdown, and say if it may hold memory."""
    if DATABASE.fullmatch(name):
        return "it is a database, which cannot be read, so no session or note in it was brought"
    if re.search(r"(?i)(?:memories|projects)\.json\Z|\.(?:txt|org)\Z", name):
        return "it may hold notes, but only Markdown is read"
    return "it is a deleted session" if ".jsonl.deleted" in name else "it is not Markdown"


def parts_of(source: SourceTree, layout: Layout, name: str, now: datetime) -> list[SourcePart]:
    """Read one file into its parts. Raise `Unusable` if it has no notes to import."""
    if not (found := layout.match(name)):
        no_part = f"it is no part of the memory of {layout.format}"
        raise Unusable(no_part if is_markdown(name) else why_unread(name))
    rule, groups = found
    if rule.role == "left out":
        raise Unusable(rule.why_not)
    if rule.role == "transcript":
        raise Unusable("it is a transcript, which conversations=True brings")
    read, own_name = source.read(name), with_iso_day(groups.get("name") or "")
    at = written_at(own_name or name, read.text, source.saved_at(name), now)
    agent, person = groups.get("agent"), groups.get("person")
    part = read._replace(role=rule.role, name=own_name, agent=agent, person=person, at=at)

    def converted(text: str) -> list[SourcePart]:
        text = dialects.with_closed_comments(text) if is_markdown(name) else text
        return list(rule.convert(part._replace(text=text, outdated="")))

    parts = converted(read.text)
    if read.outdated:
        # An earlier import that guessed the encoding may have brought garbled notes. They must go,
        # and to be found they must be converted as they were then.
        with suppress(Unusable, InvalidInputError):
            wrong = {one.role: one.text for one in converted(read.outdated)}
            parts = [one._replace(outdated=wrong.get(one.role, "") + one.outdated) for one in parts]
    return parts
