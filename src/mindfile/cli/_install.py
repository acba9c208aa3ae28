"""`mindfile install claude-code`, and `uninstall`: our entries in Claude Code's two files.

One file has the settings, with the hooks and permissions, and the other lists the MCP servers. Both
are the person's, so everything else in them is kept. They are read and changed in memory, and only
a file that then differs is written. Running either command twice changes nothing the second time.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mindfile import OWNER, InvalidInputError

from . import argument, command, flag
from ._output import UsageError
from ._session import DEFAULT_HOME, Session

_Json = dict[str, Any]

_SERVER = "mindfile"
#: Each event, with the tools for which it must run.
_EVENTS = {
    "SessionStart": None,
    "UserPromptSubmit": None,
    "SubagentStart": None,
    "PreToolUse": "WebFetch|WebSearch|CronCreate|ScheduleWakeup|mcp__.*|.*McpResource.*",
    "PreCompact": None,
    "Stop": None,
}
_OUR_HOOK = re.compile(r"""(?:^|[\s/\\'"])mindfile(?:\.exe)?['"]? (?:-\S+ (?:\S+ )?)*hook(?: |$)""")
#: A second command, a redirection, a variable that is set first, or words that are only printed.
_MORE_THAN_OURS = re.compile(r"[;&|<>`\n]|^\s*(?:\w+=|env |echo |printf )")
_QUOTED = re.compile(r"""(['"]).*?\1""")
_ALLOWED = f"mcp__{_SERVER}__*"
_OWN_MEMORY = "autoMemoryEnabled"
#: This goes into our server's `env`, so that `uninstall` turns on only what `install` turned off.
_TURNED_OFF = {"MINDFILE_TURNED_OFF": _OWN_MEMORY}


@command("install", "give a coding agent this memory")
@command("uninstall", "take it out of that agent's settings again")
@argument("program", choices=["claude-code"], help="the coding agent")
@flag("--here", "for this folder, in place of all your projects")
@flag("--dry-run", "say what would change, and change nothing")
def _install_or_uninstall(session: Session, program: str, here: bool, dry_run: bool) -> None:
    paths = _paths(here)
    old = [_read(path) for path in paths]
    settings, servers = new = deepcopy(old)
    try:
        if session.command.name == "install":
            told = _add(settings, servers, _options(session), here)
        else:
            told = _remove(settings, servers)
    except (AttributeError, TypeError):
        raise InvalidInputError(
            f"The hooks, permissions or servers in {paths[0]} or {paths[1]} are not in Claude "
            "Code's form, so nothing was changed."
        ) from None
    changed = {path: now for path, was, now in zip(paths, old, new, strict=True) if now != was}
    for path, values in changed.items() if not dry_run else ():
        _write(path, values)
    lines = [f"{'Would change' if dry_run else 'Changed'} {path}." for path in changed]
    lines = [*lines, *told] if changed else ["Nothing had to be changed."]
    lines += ["This was a dry run, so none of it has happened."] if dry_run else []
    session.output.lines({"changed": list(changed), "dry_run": dry_run}, lines)


def _paths(here: bool) -> tuple[Path, Path]:
    """Return the file of settings, and the one that lists the MCP servers."""
    if here:
        return Path.cwd() / ".claude/settings.json", Path.cwd() / ".mcp.json"
    if folder := os.environ.get("CLAUDE_CONFIG_DIR"):
        return Path(folder, "settings.json"), Path(folder, ".claude.json")
    return Path.home() / ".claude/settings.json", Path.home() / ".claude.json"


def _options(session: Session) -> list[str]:
    """Return the options that pass this command's workspace and audience on to the hook."""
    words = ["--agent", session.agent or "claude"]
    for name, id_ in session.audience.items():
        if name != "agent" and id_ is not OWNER:
            words.append(f"--{name}={id_}")
    if "://" in session.source and session.source != os.environ.get("MINDFILE_HOME"):
        raise UsageError("An address may hold a password. Give it to Claude Code in MINDFILE_HOME.")
    if "://" not in session.source and session.source != DEFAULT_HOME:
        words += ["--workspace", os.path.abspath(os.path.expanduser(session.source))]
    return words


def _program() -> list[str]:
    """Return the words that run this very installation. Claude Code may have another PATH."""
    script = shutil.which("mindfile", path=Path(sys.executable).parent)
    python = [Path(sys.executable).as_posix(), "-P", "-m", "mindfile"]
    return [Path(script).as_posix()] if script else python


def _add(settings: _Json, servers: _Json, options: list[str], here: bool) -> list[str]:
    """Add the hooks, the server and the permission. Return what to tell the person."""
    program, *words = _program()
    command = shlex.join([program, *words, "hook", *options])
    hooks = settings.setdefault("hooks", {})
    for event, matcher in _EVENTS.items():
        groups = hooks.setdefault(event, [])
        ours = [(g, h["command"]) for g in groups for h in g.get("hooks", ()) if _is_ours(h)]
        group, old = ours[0] if ours else ({}, "")
        # What the person has added to a hook of ours, such as a tool to trust, stays.
        added = re.findall(r""" --(?:un)?trusted[ =](?:'[^']*'|"[^"]*"|\S+)""", old)
        tools = dict.fromkeys(f"{matcher}|{group.get('matcher') or matcher}".split("|"))
        wanted: _Json = {"matcher": "|".join(tools)} if matcher else {}
        new = "".join([command, *added])
        wanted["hooks"] = [{"type": "command", "command": new}]
        if len(ours) != 1 or old != new or group.get("matcher") != wanted.get("matcher"):
            hooks[event] = [*_without_ours(groups), wanted]
    _include(settings.setdefault("permissions", {}), "allow", _ALLOWED)
    server = servers.setdefault("mcpServers", {}).setdefault(_SERVER, {})
    server.update(command=program, args=[*words, "mcp", "--claude-code", *options], alwaysLoad=True)
    told = ["The hooks and the server `mindfile` are set up, and its tools are allowed."]
    if _OWN_MEMORY not in settings:
        settings[_OWN_MEMORY] = False
        server.setdefault("env", {}).update(_TURNED_OFF)
    if settings[_OWN_MEMORY]:
        told.append(
            f"Claude Code's own memory stays on, as you have set {_OWN_MEMORY}. The model may save "
            "there instead, until you set that to false."
        )
    else:
        told.append(
            f"Claude Code's own memory is off ({_OWN_MEMORY}), and its files are untouched. To "
            f"bring them here, run: mindfile import ~/.claude {shlex.join(options[:2])}"
        )
    if here:
        _include(settings, "enabledMcpjsonServers", _SERVER)
        told.append("Claude Code honours the permission once you have trusted this folder.")
    if find_spec("mcp") is None:
        told.append("The server cannot start until you install the extra `mindfile[mcp]`.")
    return [*told, "Start a new session of Claude Code."]


def _remove(settings: _Json, servers: _Json) -> list[str]:
    """Take out what `_add` put in. Return what to tell the person."""
    told = ["The hooks, the server and the permission are taken out. The memory itself is kept."]
    hooks, permissions = settings.get("hooks", {}), settings.get("permissions", {})
    for event in list(hooks):
        _shrink(hooks, event, _without_ours(hooks[event]))
    _shrink(permissions, "allow", [one for one in permissions.get("allow", []) if one != _ALLOWED])
    enabled = settings.get("enabledMcpjsonServers", [])
    _shrink(settings, "enabledMcpjsonServers", [one for one in enabled if one != _SERVER])
    server = servers.get("mcpServers", {}).pop(_SERVER, {})
    if _TURNED_OFF.items() <= server.get("env", {}).items() and settings.get(_OWN_MEMORY) is False:
        del settings[_OWN_MEMORY]
        told.append("Claude Code's own memory is on again.")
    for table, key in ((settings, "hooks"), (settings, "permissions"), (servers, "mcpServers")):
        if server and table.get(key) == {}:
            del table[key]
    return told


def _is_ours(hook: _Json) -> bool:
    """Return whether a hook runs ours. One that does more than that is the person's to change."""
    command = hook.get("command", "")
    if not _OUR_HOOK.search(command):
        return False
    if _MORE_THAN_OURS.search(_QUOTED.sub("", command)):
        raise InvalidInputError(
            f"The hook {command!r:.200} does more than run mindfile, so nothing was changed. Take "
            "`mindfile hook` out of it, and run this again."
        )
    return True


def _without_ours(groups: list[_Json]) -> list[_Json]:
    """Return an event's groups of hooks without ours. A group that this empties is dropped."""
    left = deepcopy(groups)
    for group in left:
        _shrink(group, "hooks", [hook for hook in group.get("hooks", ()) if not _is_ours(hook)])
    return [new for new, old in zip(left, groups, strict=True) if new == old or "hooks" in new]


def _include(table: _Json, key: str, item: str) -> None:
    if item not in table.setdefault(key, []):
        table[key].append(item)


def _shrink(table: _Json, key: str, left: list[Any]) -> None:
    """Set a list to what is left of it. A list that this empties is removed."""
    if left:
        table[key] = left
    elif table.get(key):
        del table[key]


def _read(path: Path) -> _Json:
    try:
        return {**json.loads(path.read_text("utf-8-sig").strip() or "{}")}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InvalidInputError(f"Cannot read {path}, so nothing was changed: {error}.") from None


def _write(path: Path, values: _Json) -> None:
    """Replace the file in one step, since Claude Code may be reading it. A link stays a link."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(values, indent=2, ensure_ascii=False) + "\n"
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".partial", delete=False) as file:
        file.write(text.encode("utf-8", "backslashreplace"))
    if path.exists():
        shutil.copymode(path, file.name)
    os.replace(file.name, path)
