"""Write docs/api.md from the source, and with --pin, the list of signatures that a test holds."""

from __future__ import annotations

import ast
import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import attrs

import mindfile
import mindfile.integrations

REPOSITORY = Path(__file__).parent.parent
REFERENCE = REPOSITORY / "docs/api.md"
PINNED = REPOSITORY / "tests/compatibility/public_api.txt"

_CORE = ("", ".policies", ".semantic", ".storage", ".testing")
_FIELD = re.compile(r" +(?:self\.)?([a-z]\w*)(?:: .+| = .+)$", re.MULTILINE)
_INTRODUCTION = """\
# API reference

This page lists every public name by task, with its attributes and its own methods. Import each from
`mindfile`, or from the module that its heading names. For types, arguments, errors and examples,
see the docstrings, as in `help(mindfile.AgentMemory.remember)`.
A name that starts with `_` is private. `python scripts/api_reference.py` writes this page.
"""
#: The names of the package itself, by the task that they serve, each group with its main one first.
_TASKS = {
    "The main objects": "Workspace AgentMemory Journal Recall Tidy",
    "Running a turn": """Turn Context Included Omitted Tools ToolResult ToolCall ToolGroup
        Conversation Message find_cursor strip_context read_claude_prompt""",
    "Running on an event loop": "AsyncTurn AsyncTools in_thread",
    "Notes, topics and logs": "Note Topics Topic Logs Meter Stats Provenance Source",
    "Files": "Files Document FileInfo Matches Match Synced Pushed",
    "Changes": "Change FileChange RelatedLine",
    "Searching": "Hits Hit RecallKind",
    "Learning": "Learned LearnedFact LearningDiary",
    "Tidying": """Plan TidyView Operation Add Archive Expire Merge Move Promote Reword Rejected
        Diary Archived""",
    "Upkeep": "Maintenance Failure Trimmed Finding",
    "People and review": """Person OWNER Owner Members Channel About ReviewItem Proposals Proposal
        AuditEntry""",
    "The wiki": "Wiki Page PageInfo PageNode PageLink PageMove PageHits PageHit",
    "Erasure and export": "Erasure Remnant PersonExport",
    "Backups, imports and git": """Backup LeftOut Migration ImportReport ImportedFile Git GitStatus
        SyncResult Clash""",
    "Settings and hooks": "Settings Hook AnyHook Origin ProposedChange ProposedFile ModelCall",
    "Errors": """MindfileError InvalidInputError LimitError NotFoundError ConflictError Refused
        NotAllowedError ReadOnlyError SettingsError PolicyError ModelError ModelBudgetError
        StorageError BusyError GitError UnreadableError""",
}


class Entry(NamedTuple):
    name: str
    signature: str
    summary: str = ""
    members: tuple[Entry, ...] = ()
    #: A method that a framework's base class declares, and that the framework calls.
    is_override: bool = False


class _Shown(str):
    def __repr__(self) -> str:
        return str(self)


def modules() -> list[str]:
    found = pkgutil.iter_modules(mindfile.integrations.__path__)
    adapters = [f".integrations.{one.name}" for one in found if one.name[0] != "_"]
    return ["mindfile" + name for name in (*_CORE, *adapters)]


def entries(module_name: str) -> Iterator[Entry]:
    module = importlib.import_module(module_name)
    for name in sorted(module.__all__, key=str.lower):
        value = getattr(module, name)
        if inspect.isclass(value):
            yield Entry(name, _constructor(value), _summary(value), tuple(_members(value)))
        elif inspect.isfunction(value):
            yield Entry(name, _signature(value), _summary(value))
        else:
            yield Entry(name, "")


def _is_ours(value: Any) -> bool:
    return value.__module__.startswith("mindfile")


def _is_foreign(kind: type) -> bool:
    return not _is_ours(kind) and kind.__module__.partition(".")[0] not in sys.stdlib_module_names


def _summary(value: Any) -> str:
    """The first sentence of the docstring."""
    paragraph = inspect.cleandoc(value.__doc__ or "").partition("\n\n")[0]
    return re.split(r"(?<=\.) (?=[A-Z`])", " ".join(paragraph.split()))[0]


def _signature(function: Any) -> str:
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default
        if default is not parameter.empty:
            is_plain = default is None or isinstance(
                default, str | int | float | tuple | mindfile.Owner
            )
            default = default if is_plain else _Shown("...")
        if parameter.name not in ("self", "cls"):
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters))


def _constructor(kind: type) -> str:
    """Empty for what only the library makes."""
    if (
        not inspect.isfunction(kind.__init__)
        or not _is_ours(kind.__init__)
        or getattr(kind, "_is_protocol", False)
    ):
        return ""
    if attrs.has(kind) and not (issubclass(kind, mindfile.Operation) or kind is mindfile.Message):
        return ""
    signature = _signature(kind.__init__)
    return (
        ""
        if re.match(r"\((scope|session|call|turn|tools)\b", signature) and _is_core(kind)
        else signature
    )


def _is_core(kind: type) -> bool:
    return kind.__module__ == "mindfile"


def _source(kind: type) -> str:
    """`inspect.getsource` would look in the module that publishes the class."""
    found = _classes()
    return found.get(f"{kind.__module__}.{kind.__name__}") or found[kind.__name__]


@cache
def _classes() -> dict[str, str]:
    """The source of each class, by its name and by that with its module's."""
    found = {}
    for path in sorted((REPOSITORY / "src").rglob("*.py")):
        module = ".".join(path.relative_to(REPOSITORY / "src").with_suffix("").parts)
        text = path.read_text(encoding="utf-8")
        for node in ast.parse(text).body:
            if isinstance(node, ast.ClassDef):
                source = "\n".join(text.split("\n")[node.lineno - 1 : node.end_lineno])
                found[node.name] = found[f"{module}.{node.name}"] = source
    return found


def _members(kind: type) -> Iterator[Entry]:
    found: dict[str, Entry] = {}
    bases = [base for base in reversed(kind.__mro__) if _is_ours(base)]
    # What all handles have in common is listed after each one's own members.
    for base in sorted(bases, key=lambda base: base.__name__.endswith("Handle")):
        source = _source(base)
        declared = {
            *vars(base).get("__annotations__", ()),
            *re.findall(r"self\.(\w+)(?::.*)? = ", source),
        }
        for name in _FIELD.findall(source):
            if name in declared:
                found.setdefault(name, Entry(name, ""))
        for name, value in vars(base).items():
            value = getattr(value, "__func__", value)
            if name[0] != "_" and isinstance(value, property | cached_property):
                found[name] = Entry(name, "")
            elif name[0] != "_" and inspect.isfunction(value):
                is_override = any(hasattr(one, name) for one in kind.__mro__ if _is_foreign(one))
                found[name] = Entry(name, _signature(value), is_override=is_override)
    yield from sorted(found.values(), key=lambda entry: bool(entry.signature))


def reference() -> str:
    lines = [_INTRODUCTION]
    for title, inside in _sections():
        lines.append(f"## {title}\n")
        for entry in inside:
            lines.append(f"- **`{entry.name}{entry.signature}`** {entry.summary}".rstrip())
            if fields := [f"`{one.name}`" for one in entry.members if not one.signature]:
                lines.append(f"  - {', '.join(fields)}")
            lines += _method_lines(entry)
        lines.append("")
    return "\n".join(lines)


def _sections() -> Iterator[tuple[str, list[Entry]]]:
    """Yield each task with its names, and then each of the other public modules."""
    package, *others = modules()
    unplaced = {entry.name: entry for entry in entries(package)}
    for task, names in _TASKS.items():
        yield task, [unplaced.pop(name) for name in names.split()]
    if unplaced:
        raise LookupError(f"Add {', '.join(unplaced)} to one of the tasks in _TASKS.")
    for module in others:
        yield f"`{module}`", list(entries(module))


def _method_lines(entry: Entry) -> list[str]:
    """An async form that takes what its blocking twin does is named beside that twin."""
    own = (one for one in entry.members if one.signature and not one.is_override)
    methods = {one.name: one.signature for one in own}
    lines = []
    for name, signature in methods.items():
        if methods.get("a" + name) == signature:
            lines.append(f"  - `{name}{signature}`, `a{name}`")
        elif not (name.startswith("a") and methods.get(name[1:]) == signature):
            lines.append(f"  - `{name}{signature}`")
    return lines


def signatures() -> str:
    lines = []
    for module in modules():
        for entry in entries(module):
            lines.append(f"{module}.{entry.name}{entry.signature}")
            lines += [f"{module}.{entry.name}.{m.name}{m.signature}" for m in entry.members]
    return "\n".join(sorted(lines)) + "\n"


if __name__ == "__main__":
    REFERENCE.write_text(reference(), encoding="utf-8")
    if "--pin" in sys.argv:
        PINNED.write_text(signatures(), encoding="utf-8")
