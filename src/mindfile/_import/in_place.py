"""Using another tool's folder where it is, through symbolic links from an agent's home.

Only the notes and their folders are linked. So transcripts, digests and history stay in the
workspace, and the tool's keys and settings stay out of it.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from .._core.draft import Draft
from .._core.scope import Scope
from .._core.state import configure, long_id_steps
from .._errors import ConflictError, InvalidInputError, NotFoundError, StorageError
from .._format.checks import checked_id, real_path
from .._format.identity import OWNER, Audience
from .._format.layout import BRIEFING, OWN_RULES, ROOT, SOUL, home_of
from .._text.names import folded
from ..storage._protocol import folder_of
from .formats import Layout, detect
from .source import SourceTree

#: What these tools give their model in every turn, besides the soul, the rules and the briefing.
_CONTEXT_FILES = ("IDENTITY.md", "USER.md", "TOOLS.md")
#: Names in a home that are the library's own.
_RESERVED = ("conversations", "digests", "shared", "@")


def link_folder(scope: Scope, path: object, agent: str, format_: str | None) -> dict[str, Path]:
    """Make the links and the settings that allow them. Return each link's path and target."""
    scope.store.check_writable()
    home, workspace = home_of(checked_id(agent, "agent")), folder_of(scope.store.backend)
    if workspace is None:
        raise InvalidInputError("Only a workspace in a folder can hold links. Import it instead.")
    source = SourceTree(real_path(path, "The folder"), workspace)
    if source.path != source.root or workspace.is_relative_to(source.path):
        raise InvalidInputError(
            f"{source.path} is a file, or holds this workspace. Give a folder beside it."
        )
    layout = detect(source, format_)
    links, main_file = _links(source, layout)
    place = workspace / home.root
    new = {name: to for name, to in links.items() if not _leads_to(place / name, to)}
    held = {folded(name) for name in (os.listdir(place) if place.is_dir() else ())}
    if taken := sorted(name for name in new if folded(name) in held):
        raise ConflictError(
            f"The agent {agent!r} has its own {taken[0]}. Choose a new agent, or import the folder."
        )

    def build(draft: Draft) -> None:
        settings = draft.config.settings.of_agent(agent)
        folders = (*settings.linked_folders, str(source.path))
        configure(draft, None, {"linked_folders": list(dict.fromkeys(folders))})
        draft.keep(home, *long_id_steps(draft, home, Audience(agent, OWNER)))

    def build_own(draft: Draft) -> None:
        old = draft.config.settings.of_agent(agent).context_files
        added = [name for name in _CONTEXT_FILES if name in links and name not in old]
        configure(draft, agent, {"context_files": [*old, *added], "main_file": main_file})

    _make(place, new)
    scope.change("configure", build, [ROOT, home])
    scope.change("configure", build_own, [ROOT])
    # Journal the linked files now, so that undoing the first write leaves them as they are.
    scope.notice_hand_edits([home])
    return {home.path(name): to for name, to in links.items()}


def _links(source: SourceTree, layout: Layout) -> tuple[dict[str, Path], str]:
    """Return what each name in the home is to lead to, and the briefing's path there."""
    links: dict[str, Path] = {}
    main_file, agents = BRIEFING, set()
    for name in source.names:
        rule, groups = layout.match(name) or (None, {})
        if rule is None or rule.role in ("left out", "transcript") or groups.get("person"):
            continue
        agents.add(groups.get("agent"))
        links.update(_links_for(source.root, layout, name, rule.role, groups.get("name") or ""))
    if len(agents) > 1:
        raise InvalidInputError(
            f"{source.path} holds the memory of {len(agents)} agents. Give the folder of one."
        )
    if not links:
        raise NotFoundError(f"{source.path}, read as {layout.format}, holds no notes to link to.")
    briefing = links.get(BRIEFING)
    if layout.format in ("claude-code", "viben") and briefing:
        links["memory"] = links.pop(BRIEFING).parent
        main_file = f"memory/{briefing.name}"
    elif layout.format in ("openclaw", "bloks"):
        # Link these even if they are missing, so that the tool sees what the agent adds later.
        top = next(iter(links.values())).parent
        if top.is_relative_to(source.root):
            links = {BRIEFING: top / BRIEFING, "memory": top / "memory", **links}
    return links, main_file


def _links_for(root: Path, layout: Layout, name: str, role: str, inner: str) -> dict[str, Path]:
    """Return the link, if any, that brings a file into the home: its own, or that of its folder.

    For a topic, `inner` is its path below the tool's folder of notes.
    """
    file = name.rpartition("/")[2]
    if role == "file":
        above = name.removesuffix(inner) if name.endswith(inner) else ""
        top = inner.partition("/")[0]
        if layout.format != "openclaw" or (layout.above + above).endswith("memory/"):
            return {"memory": root / above}
        if folded(top) not in (*_RESERVED, "users"):  # those are other people's
            return {top: root / above / top}
    elif role in ("briefing", "soul"):
        return {BRIEFING if role == "briefing" else SOUL: root / name}
    elif file.upper() == "AGENTS.MD":
        return {OWN_RULES: root / name}
    elif role in ("rules", "profile"):
        return {file[:-3].upper() + ".md": root / name}
    return {}


def _leads_to(link: Path, target: Path) -> bool:
    return link.is_symlink() and os.path.realpath(link) == os.path.realpath(target)


def _make(place: Path, links: Mapping[str, Path]) -> None:
    """Make all the links in the folder `place`, or none of them."""
    made = []
    try:
        place.mkdir(parents=True, exist_ok=True)
        for name, target in links.items():
            if name == "memory":
                target.mkdir(exist_ok=True)
            (place / name).symlink_to(target, target_is_directory=target.is_dir())
            made.append(place / name)
    except OSError as error:
        for link in made:
            link.unlink()
        raise StorageError(
            f"Cannot make a link in {place}: {error.strerror}. On Windows, links need Developer "
            "Mode. Or import the folder instead."
        ) from error
