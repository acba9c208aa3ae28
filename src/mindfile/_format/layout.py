"""Where things are in a workspace: its spaces, and the kind of file that each path names.

A space is a folder whose files share their access, their lock, their journal and their index:

    (the top)                     AGENTS.md and mindfile.toml
    shared/, wiki/                what all agents may read
    agents/support/               an agent's home, which is its memory of the owner
    agents/coder=shop/            the same for one project
    people/u-1/                   ABOUT.md
    people/u-1/agents/support/    an agent's private memory of one person
    channels/sales/               the memory of a group chat

All that is here follows from the text of a path. Only the functions that take a `View` look at what
exists.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from .._errors import InvalidInputError, LimitError, MindfileError, NotAllowedError, UnreadableError
from .._text.names import day_of, folded, name_of_id
from .._text.patterns import pattern
from ..storage import View
from .checks import MAX_NAME_BYTES, MAX_PATH_BYTES, MAX_PATH_DEPTH, checked_text
from .identity import OWNER, Audience, Owner

SETTINGS_FILE = "mindfile.toml"
RULES = "AGENTS.md"
SOUL = "SOUL.md"
#: One agent's own rules. As with those for all agents, only a person can change them.
OWN_RULES = "SOUL.rules.md"
BRIEFING = "MEMORY.md"
ABOUT = "ABOUT.md"
ARCHIVE = "memory/archive.md"
OVERFLOW = "memory/overflow.md"
CONVERSATIONS = "conversations"
#: The file name of an agent's own conversation: that of turns which name none.
OWN_CONVERSATION = "agent"
#: A project's folder stands beside its agent's, as in `agents/coder=shop`. The name of an id never
#: has this sign, so the folder cannot be another agent's, nor one that a person made in a home.
PROJECT_SIGN = "="

SpaceKind = Literal["root", "shared", "wiki", "home", "person", "private", "channel"]
FileKind = Literal[
    "rules", "settings", "soul", "briefing", "about", "topic", "log", "archive", "digest",
    "conversation", "wiki", "file",
]  # fmt: skip

#: The names in a space to which the layout gives a meaning.
RESERVED = (SETTINGS_FILE, RULES, SOUL, OWN_RULES, BRIEFING, ABOUT, ARCHIVE, "memory/archive")
_FOLDERS = ("memory", "digests", "conversations", "wiki")
_SPELLINGS = {folded(name): name for name in (*RESERVED, *_FOLDERS)}
_OVERFLOW = pattern(r"memory/overflow(?:-(\d{1,9}))?\.md", re.IGNORECASE)
_ANOTHER_TOOLS_NAME = pattern(
    r"(?:MEMORY|SOUL|USER|IDENTITY)\.md|(?:memory|memories|workspaces?|workspace-.+|projects)/",
    re.I,
)
ANOTHER_TOOL = (
    "That looks like another tool's memory, and no agent reads it here. Open a workspace in a "
    "folder of its own. Then import this one (ws.import_from, or `mindfile import`), or use it in "
    "place (ws.link_folder, or `mindfile link`)."
)
_CONTROL = pattern(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Space(NamedTuple):
    """The unit of access, locking, history and indexing."""

    kind: SpaceKind
    root: str

    def path(self, name: str) -> str:
        """Return the layout path of one of its files."""
        return f"{self.root}/{name}" if self.root else name

    def name(self, path: str) -> str:
        """Return a file's name in this space, given its layout path."""
        return path[len(self.root) + 1 :] if self.root else path

    def data(self, name: str = "", area: str = "spaces") -> str:
        """Return where the library keeps its own data about this space."""
        return f".mindfile/{area}/{self.root or 'workspace'}/{name}".rstrip("/")

    @property
    def key(self) -> str:
        """A hash that stands for the space in other spaces' journals, and hides whose it is."""
        return digest(self.root)

    @property
    def lock(self) -> str:
        """The name of its lock."""
        return self.root or "workspace"

    @property
    def agent_folder(self) -> str | None:
        return self._folder.partition(PROJECT_SIGN)[0] or None

    @property
    def project_folder(self) -> str | None:
        """The part of the folder's name that names a project, if this space is one."""
        return self._folder.partition(PROJECT_SIGN)[2] or None

    @property
    def base(self) -> Space:
        """For a project, the memory that it is layered over. Any other space is its own base."""
        project = self.project_folder
        return Space(self.kind, self.root[: -len(project) - 1]) if project else self

    @property
    def _folder(self) -> str:
        return self.root.rpartition("/")[2] if self.kind in ("home", "private") else ""

    @property
    def is_memory(self) -> bool:
        """Whether it has a briefing, topics, logs, digests and conversations."""
        return self.kind in ("home", "private", "channel")


ROOT = Space("root", "")
SHARED = Space("shared", "shared")
WIKI = Space("wiki", "wiki")

#: The top folders in which each subfolder is a space, and the kind of those spaces.
_PARENTS: dict[str, SpaceKind] = {"agents": "home", "people": "person", "channels": "channel"}
_MEMORY_KINDS: frozenset[FileKind] = frozenset(
    {"briefing", "topic", "log", "archive", "digest", "conversation", "file"}
)
_KINDS: dict[SpaceKind, frozenset[FileKind]] = {
    "root": frozenset({"rules", "settings", "file"}),
    "shared": frozenset({"about", "briefing", "file"}),
    "wiki": frozenset({"wiki", "file"}),
    "person": frozenset({"about", "file"}),
    "home": _MEMORY_KINDS | {"soul", "rules"},
    "private": _MEMORY_KINDS,
    "channel": _MEMORY_KINDS | {"wiki"},
}


def digest(text: str) -> str:
    """Return the short hash that stands for a name or an id in the library's own files."""
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]


def home_of(agent: str) -> Space:
    return Space("home", f"agents/{name_of_id(agent)}")


def channel_of(channel: str) -> Space:
    return Space("channel", f"channels/{name_of_id(channel)}")


def person_of(person: str | Owner) -> Space:
    """Return the space that holds this person's ABOUT.md."""
    return SHARED if person is OWNER else Space("person", f"people/{name_of_id(person)}")


def own_space(audience: Audience) -> Space:
    agent, person, channel, project = audience
    if channel is not None:
        return channel_of(channel)
    assert person is not None
    if agent is None:
        return person_of(person)
    root = home_of(agent).root + ("" if project is None else PROJECT_SIGN + name_of_id(project))
    return (
        Space("home", root) if person is OWNER else Space("private", person_of(person).path(root))
    )


def projects_over(view: View, base: Space) -> list[Space]:
    """Return the projects that are layered over this memory."""
    parent, _, name = base.root.rpartition("/")
    names = view.children(parent) if base.agent_folder else ()
    found = (one[:-1] for one in names if one.startswith(name + PROJECT_SIGN) and one[-1] == "/")
    return [Space(base.kind, f"{parent}/{one}") for one in sorted(found)]


@lru_cache(maxsize=256)  # each call asks about the same few paths many times
def space_of(path: str) -> Space | None:
    """Return a path's space, or None for a path such as `notes/a.md` that is in none."""
    folder, slash, name = path.rpartition("/")
    if not slash:
        return None if folded(name) in ("shared", "wiki", *_PARENTS) else ROOT
    space = space_of_folder(folder) if folder else None
    if space and space.kind == "person" and space.root == folder and folded(name) == "agents":
        return None  # that name is kept for the folder of the person's private spaces
    return space


def space_of_folder(folder: str) -> Space | None:
    """Return the space of the files in a folder, or None for one such as `agents`."""
    if not folder:
        return ROOT
    parts = folder.split("/", 4)
    top, depth = parts[0], len(parts)
    if top in ("shared", "wiki"):
        return SHARED if top == "shared" else WIKI
    if top == "people" and depth > 2 and folded(parts[2]) == "agents":
        return Space("private", "/".join(parts[:4])) if depth > 3 and parts[2] == "agents" else None
    return Space(_PARENTS[top], "/".join(parts[:2])) if top in _PARENTS and depth > 1 else None


def locate(path: str) -> tuple[Space, str]:
    """Return the space of a layout path, and the file's name in it."""
    space = space_of(path)
    if space is None:
        raise NotAllowedError(
            f"{path} is not in the layout. Files go at the top, or under shared/, wiki/, "
            "agents/<agent>/, people/<person>/ or channels/<channel>/."
        )
    return space, space.name(path)


def spaces_in(view: View, folder: Literal["agents", "people", "channels"]) -> Iterator[Space]:
    """Yield the spaces under a top folder that have files or history."""

    def children(parent: str) -> Collection[str]:
        try:
            return view.children(parent)
        except UnreadableError:
            if parent == folder:
                raise
            return ()  # one person's folder hides no one else's; `check` reports it

    def inside(parent: str) -> list[str]:
        names = {*children(parent), *children(f".mindfile/spaces/{parent}")}
        folders = (name[:-1] for name in sorted(names) if name.endswith("/"))
        return [f"{parent}/{name}" for name in folders if name and not name.startswith(".")]

    for root in inside(folder):
        yield Space(_PARENTS[folder], root)
        if folder == "people":
            yield from (Space("private", own) for own in inside(root + "/agents"))


def all_spaces(view: View) -> list[Space]:
    inner = (space for top in ("agents", "people", "channels") for space in spaces_in(view, top))
    return [ROOT, SHARED, WIKI, *inner]


def signs_of_another_tool(top: Collection[str]) -> list[str]:
    """Return those of the names at the top under which other tools keep their memory."""
    return sorted(name for name in top if _ANOTHER_TOOLS_NAME.fullmatch(name))


@lru_cache(maxsize=256)  # Showing a note asks this several times about its file.
def kind_of(space: Space, name: str, main_file: str = BRIEFING) -> FileKind:
    """Return what kind of file a name in a space is, whatever its case."""
    name = folded(name)
    if space.kind == "root":
        return "rules" if name == "agents.md" else "settings" if name == SETTINGS_FILE else "file"
    if space.kind == "wiki":
        return "wiki" if is_markdown(name) else "file"
    if not space.is_memory:
        if name == "about.md":
            return "about"
        return "briefing" if name == "memory.md" and space.kind == "shared" else "file"
    if name == folded(main_file):
        return "briefing"
    folder, _, rest = name.partition("/")
    if folder == "conversations":
        return "conversation"
    if name in ("soul.md", folded(OWN_RULES)) and space.kind == "home" and space == space.base:
        return "soul" if name == "soul.md" else "rules"
    if folder == "memory" and (rest == "archive.md" or rest.startswith("archive/")):
        return "archive"
    if not is_markdown(rest):
        return "file"
    if folder == "memory":
        return "log" if day_of(stem_of(rest)) else "topic"
    if folder == "wiki" and space.kind == "channel":
        return "wiki"
    return "digest" if folder == "digests" else "file"


def kinds_in(space: Space) -> frozenset[FileKind]:
    """Return every kind of file that the space can hold."""
    return _MEMORY_KINDS if space.project_folder else _KINDS[space.kind]


def kind_of_folder(space: Space, name: str) -> FileKind:
    """Return the kind of the Markdown files in a folder, other than those named as logs."""
    return kind_of(space, f"{name}/any.md")


def overflow_number(name: str) -> int | None:
    """Return 1 for `memory/overflow.md`, 2 for `memory/overflow-2.md`, and else None."""
    match = _OVERFLOW.fullmatch(name)
    return int(match[1] or 1) if match else None


def is_overflow(name: str) -> bool:
    """Return whether a name is that of a topic for the notes that a full briefing turned away."""
    return overflow_number(name) is not None


def digest_path(space: Space, stem: str) -> str:
    """Return where the digest of a conversation is. `stem` is from `conversation_name`."""
    return space.path(f"digests/{stem}.md")


def is_hidden(name: str) -> bool:
    """Return True for dot files and editors' backups, which are never taken for notes."""
    return name.rpartition("/")[2].startswith(".") or name.endswith("~")


def is_markdown(name: str) -> bool:
    return name.lower().endswith((".md", ".markdown"))


def stem_of(path: str) -> str:
    return path.rpartition("/")[2].rsplit(".", 1)[0]


def spelled(name: str) -> str:
    """Return a name as the layout spells it if it is reserved: `memory.md` gives `MEMORY.md`."""
    return _SPELLINGS.get(folded(name), name)


def conversation_name(conversation: str | None) -> str:
    """Return the stem of a conversation's transcript and digest."""
    return OWN_CONVERSATION if conversation is None else name_of_id(conversation, OWN_CONVERSATION)


def is_plain_path(value: object) -> bool:
    """Return whether `checked_path` would accept the value without changing it."""
    try:
        return checked_path(value) == value
    except MindfileError:
        return False


def checked_path(value: object) -> str:
    """Return a caller's path in its plain form. Refuse one that could leave its folder."""
    value = os.fsdecode(value).replace(os.sep, "/") if isinstance(value, os.PathLike) else value
    path = checked_text(value, "The path", MAX_PATH_BYTES)
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if _CONTROL.search(path):
        raise InvalidInputError(f"The path {path!r} holds a control character. Remove it.")
    escapes = path[0] == "/" or "\\" in path or parts[:1] == ["~"] or path[1:3] == ":/"
    if escapes or any(part[0] == "." for part in parts):
        raise NotAllowedError(
            f"The path {path!r} is not allowed. Give a relative one such as memory/acme.md, "
            "with / between names, and no name that starts with a dot."
        )
    if not parts:
        raise InvalidInputError(f"The path {path!r} names no file. Give one such as MEMORY.md.")
    if len(parts) > MAX_PATH_DEPTH or any(len(part.encode()) > MAX_NAME_BYTES for part in parts):
        raise LimitError(
            f"The path {path[:60]}... is over the limit of {MAX_PATH_DEPTH} names "
            f"of {MAX_NAME_BYTES} bytes each. Shorten it."
        )
    return "/".join(parts)


def folders_of(path: str) -> Iterator[str]:
    """Yield the folders above a path, innermost first: "a/b" and "a" for "a/b/c.md"."""
    while path := path.rpartition("/")[0]:
        yield path
