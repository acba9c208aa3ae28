"""Every setting, with its default and the values that it takes.

To add one, add a field to `Settings` with a rule, and a row to docs/settings.md. The rule's words
become the error message for a wrong value.

The fixed words that settings and arguments take, such as the groups of tools, are here too. The
checks at run time are made from their types.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, get_args

import attrs

from .._errors import SettingsError
from .._text.encoding import code_page_named
from .._text.names import folded, name_of_id
from .._text.patterns import pattern
from .layout import BRIEFING, Space, is_markdown, is_plain_path, kind_of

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


FORMAT = 2
TOOL_GROUPS: tuple[ToolGroup, ...] = get_args(ToolGroup)
ACTIONS = ("read", "list", "search", "write", "forget", "suggest")

_NO_TEXT = pattern(r"[\0\ud800-\udfff]")
_WINDOW = pattern(r"([01]\d|2[0-3]):[0-5]\d-([01]\d|2[0-3]):[0-5]\d")


class Mount(NamedTuple):
    agent: str
    mode: Literal["read", "write"]


class _Rule(NamedTuple):
    expected: str
    accepts: Callable[[Any], object]


def _is_zone(name: object) -> bool:
    from zoneinfo import ZoneInfo

    try:
        return isinstance(name, str) and (name == "UTC" or bool(ZoneInfo(name)))
    except (LookupError, ValueError, OSError):
        return False


def _is_main_file(path: Any) -> bool:
    if not (is_plain_path(path) and is_markdown(path)):
        return False
    elsewhere = folded(path).startswith(("@/", "shared/"))
    return not elsewhere and kind_of(Space("home", ""), path) in ("briefing", "topic", "file")


def _is_mount(name: object, mount: Any) -> bool:
    return (
        is_plain_path(name)
        and not {"/", "."} & set(str(name))
        and isinstance(mount, Mapping)
        and set(mount) <= {"agent", "mode"}
        and _TEXT.accepts(mount.get("agent")) is True
        and mount.get("mode", "read") in ("read", "write")
    )


def _count(least: int) -> _Rule:
    return _Rule(f"a whole number from {least} up", lambda it: type(it) is int and it >= least)


def _one_of(*choices: str) -> _Rule:
    return _Rule("one of " + ", ".join(choices), lambda it: it in choices)


def _list_of(rule: _Rule) -> _Rule:
    return _Rule(
        f"a list, each item {rule.expected}",
        lambda it: isinstance(it, list | tuple) and all(map(rule.accepts, it)),
    )


_FLAG = _Rule("true or false", lambda it: isinstance(it, bool))
_TEXT = _Rule(
    "text", lambda it: isinstance(it, str) and bool(it.strip()) and not _NO_TEXT.search(it)
)
_SECONDS = _Rule("a number of seconds, or inf", lambda it: type(it) in (int, float) and it >= 0)
_SHARE = _Rule("a number from 0 to 1", lambda it: type(it) in (int, float) and 0 <= it <= 1)
_HOURS = _Rule('like "01:00-05:00"', lambda it: isinstance(it, str) and _WINDOW.fullmatch(it))
_MOUNTS = _Rule(
    'a table like { kb = { agent = "research", mode = "read" } }',
    lambda it: isinstance(it, Mapping) and all(_is_mount(*item) for item in it.items()),
)


def _setting(default: Any, rule: _Rule, only: Literal["workspace", "agent", None] = None) -> Any:
    default = attrs.Factory(dict) if default == {} else default
    return attrs.field(default=default, metadata={"rule": rule, "only": only})


@attrs.frozen(kw_only=True)
class Settings:
    """The settings in force for a workspace or one agent. docs/settings.md explains each."""

    timezone: str | None = _setting(
        None, _Rule('a zone such as "Asia/Tokyo"', _is_zone), "workspace"
    )
    encoding: str | None = _setting(
        None, _Rule('a code page such as "cp1251" or "gbk"', code_page_named), "workspace"
    )
    require_audience: bool = _setting(False, _FLAG, "workspace")
    guest_wiki: bool = _setting(False, _FLAG, "workspace")
    guard_secrets: bool = _setting(True, _FLAG, "workspace")
    linked_folders: tuple[str, ...] = _setting((), _list_of(_TEXT), "workspace")
    index: Literal["disk", "memory"] = _setting("disk", _one_of("disk", "memory"), "workspace")
    audit: bool = _setting(True, _FLAG, "workspace")
    audit_days: int = _setting(90, _count(1), "workspace")
    audit_bytes: int = _setting(16 * 1024**2, _count(1), "workspace")
    history_days: int | None = _setting(None, _count(1), "workspace")
    history_bytes: int = _setting(64 * 1024**2, _count(1), "workspace")
    diary_days: int = _setting(90, _count(1), "workspace")
    diary_bytes: int = _setting(4 * 1024**2, _count(1), "workspace")
    backup: bool = _setting(True, _FLAG, "workspace")
    backups_kept: int = _setting(7, _count(1), "workspace")
    tidy_window: str = _setting("01:00-05:00", _HOURS, "workspace")
    model_calls_per_day: int | None = _setting(None, _count(0), "workspace")

    main_file: str = _setting(BRIEFING, _Rule("a Markdown file such as NOTES.md", _is_main_file))
    max_lines: int = _setting(200, _count(1))
    max_bytes: int = _setting(24_000, _count(1))
    daily_log_days: int = _setting(2, _count(0))
    context_files: tuple[str, ...] = _setting((), _list_of(_Rule("a relative path", is_plain_path)))
    context_files_bytes: int = _setting(64 * 1024, _count(0))
    recall: bool = _setting(True, _FLAG)
    recall_limit: int | None = _setting(None, _count(0))
    recall_bytes: int = _setting(4800, _count(0))
    recall_outside: bool = _setting(False, _FLAG)
    tools: tuple[str, ...] = _setting(("memory",), _list_of(_one_of(*TOOL_GROUPS)))
    deny: tuple[str, ...] = _setting((), _list_of(_one_of(*ACTIONS, *TOOLS)))
    approve_writes: bool = _setting(False, _FLAG)
    allow_shared_writes: bool = _setting(False, _FLAG)
    public_notes: bool = _setting(False, _FLAG)
    withhold_outside: bool = _setting(False, _FLAG)
    tidy: bool = _setting(True, _FLAG)
    tidy_max_share: float = _setting(0.25, _SHARE)
    digest: bool = _setting(True, _FLAG)
    learn: bool = _setting(False, _FLAG)
    learn_instructions: str | None = _setting(None, _TEXT)
    idle_timeout: float | None = _setting(None, _SECONDS)
    keep_days: int | None = _setting(None, _count(1))
    message_days: int | None = _setting(None, _count(1))

    owner: str | None = _setting(None, _TEXT, "agent")
    mounts: Mapping[str, Mount] = _setting({}, _MOUNTS, "agent")


class Layer(NamedTuple):
    """Checked values from one source: the workspace's, and each agent's by its id."""

    workspace: dict[str, Any]
    agents: dict[str, dict[str, Any]]


def checked_layer(values: object, source: str) -> Layer:
    """Return the settings of one source. An error names `source` and the wrong setting."""
    if not isinstance(values, Mapping):
        raise SettingsError(f"{source} must be a table of settings, not {type(values).__name__}.")
    workspace = dict(values)
    version, agents = workspace.pop("format", FORMAT), workspace.pop("agents", {})
    if type(version) is not int or version < 1:
        raise SettingsError(f"In {source}, format must be {FORMAT}, not {version!r}.")
    if version > FORMAT:
        raise SettingsError(
            f"{source} says format {version}, and this release reads up to format {FORMAT}. "
            "Upgrade mindfile."
        )
    if not isinstance(agents, Mapping) or not all(
        _TEXT.accepts(agent) and isinstance(own, Mapping) for agent, own in agents.items()
    ):
        raise SettingsError(f"In {source}, agents must hold one table for each: [agents.<id>].")
    return Layer(
        _checked(workspace, source, None),
        {
            agent: _checked(own, f"[agents.{agent}] of {source}", agent)
            for agent, own in agents.items()
        },
    )


def _checked(values: Mapping[str, Any], source: str, agent: str | None) -> dict[str, Any]:
    fields = attrs.fields_dict(Settings)
    checked = {}
    for key, value in values.items():
        if key not in fields:
            from difflib import get_close_matches

            close = get_close_matches(str(key).lower(), fields, 1)
            hint = (
                f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(fields)}."
            )
            raise SettingsError(f"{source} has the unknown setting {key!r}. {hint}")
        rule, only = fields[key].metadata["rule"], fields[key].metadata["only"]
        here = "workspace" if agent is None else "agent"
        if only not in (None, here):
            place = "under [agents.<id>]" if only == "agent" else "at the top, above any [table]"
            raise SettingsError(f"In {source}, {key} is in the wrong place. Put it {place}.")
        unset = value is None and getattr(Settings(), key) is None
        if not unset and not rule.accepts(value):
            raise SettingsError(f"In {source}, {key} must be {rule.expected}, not {value!r:.80}.")
        if key == "mounts":
            value = {name: Mount(to["agent"], to.get("mode", "read")) for name, to in value.items()}
            if any(mount.agent == agent for mount in value.values()):
                raise SettingsError(
                    f"In {source}, an agent mounts its own home. Remove that mount."
                )
        checked[key] = tuple(value) if isinstance(value, list) else value
    return checked


class AllSettings:
    """The settings of the workspace and of each agent, from layers of which the last wins.

    An agent's settings override the workspace's, except that the two `deny` lists add up.
    """

    def __init__(self, *layers: Layer) -> None:
        self.workspace = Settings(**{k: v for layer in layers for k, v in layer.workspace.items()})
        self.agents = list(dict.fromkeys(agent for layer in layers for agent in layer.agents))
        self._by_folder: dict[str | None, Settings] = {}
        for agent in self.agents:
            own = {k: v for layer in layers for k, v in layer.agents.get(agent, {}).items()}
            own["deny"] = tuple(dict.fromkeys((*self.workspace.deny, *own.get("deny", ()))))
            self._by_folder[name_of_id(agent)] = attrs.evolve(self.workspace, **own)

    def of_agent(self, agent: str | None) -> Settings:
        if not agent:
            return self.workspace
        return self._by_folder.get(name_of_id(agent), self.workspace)

    def of_space(self, space: Space) -> Settings:
        return self._by_folder.get(space.agent_folder, self.workspace)

    def main_file(self, space: Space) -> str:
        """Return the name of a space's briefing. In a channel, no agent's setting changes it."""
        return self.of_space(space).main_file if space.agent_folder else BRIEFING
