"""The tools that work on files by path."""

from __future__ import annotations

from .._files.documents import list_files
from .._files.files import Files
from .._text.quoting import element, quoted
from .replies import saved, skipped_lines, withheld_line
from .stand_ins import CopiedText, read_reply
from .tools import Caller, Parameter, Tool

_MAX_LISTED = 200
_MAX_MATCHES = 50


def _files(call: Caller) -> Files:
    return Files(call.scope, call.instructions)


def _read(call: Caller, path: str, offset: int = 0) -> str:
    document = _files(call).read(path)
    return read_reply(document.path, document, offset)


def _write(call: Caller, path: str, text: str, version: str | None = None) -> str:
    if version is not None:
        text = CopiedText(call.scope, path).new(text)
    return saved(_files(call).write(path, text, version=version))


def _edit(call: Caller, path: str, old: str, new: str, all: bool = False) -> str:
    copied = CopiedText(call.scope, path)
    return saved(_files(call).edit(path, copied.old(old), copied.new(new), all=all))


def _list(call: Caller, glob: str = "**") -> str:
    files, left = call.scope.read(lambda reading: list_files(reading, glob, _MAX_LISTED))
    if not files:
        return "No file matches."
    lines = (
        f"{file.path} ({file.problem or f'{file.size:,} bytes, {file.modified:%Y-%m-%d}'})"
        for file in files
    )
    more = f"And {left:,} older files." if left else ""
    return (element("files", quoted("\n".join(lines))) + more).rstrip()


def _search(call: Caller, pattern: str, glob: str = "**", literal: bool = False) -> str:
    matches = _files(call).search(
        pattern, glob, literal=literal, ignore_case=True, limit=_MAX_MATCHES
    )
    found = "".join(
        element(
            "excerpt",
            quoted(m.text),
            source=m.path,
            line=m.line,
            outside="true" if m.outside else None,
        )
        for m in matches
    )
    found = found.rstrip() or f"Nothing found in {matches.scanned:,} files."
    more = "\nThere are more matches. Narrow the pattern or the glob." if matches.truncated else ""
    return found + more + withheld_line(matches.withheld) + skipped_lines(matches.skipped)


def _delete(call: Caller, path: str) -> str:
    return _files(call).delete(path).summary


_PATH = Parameter("path", "A relative path, such as MEMORY.md or memory/acme.md.", required=True)
_GLOB = Parameter("glob", "Such as memory/*.md. Use @/** for all that is shared with you.")

TOOLS = (
    Tool(
        "read_file",
        "Read a file of your memory, with its version.",
        (_PATH, Parameter("offset", "Where to go on in a long text.", "integer")),
        _read,
    ),
    Tool(
        "write_file",
        "Create a file in your memory, or replace one that you have read.",
        (
            _PATH,
            Parameter("text", "The whole text.", required=True),
            Parameter("version", "The version from read_file, to replace a file."),
        ),
        _write,
    ),
    Tool(
        "edit_file",
        "Replace a piece of text in a file of your memory.",
        (
            _PATH,
            Parameter("old", "The exact text, which must occur once.", required=True),
            Parameter("new", "What to put in its place.", required=True),
            Parameter("all", "Replace it wherever it occurs.", "boolean"),
        ),
        _edit,
    ),
    Tool("list_files", "List the files of your memory, newest first.", (_GLOB,), _list),
    Tool(
        "search_files",
        "Find the lines of your memory's files that match, whatever their case.",
        (
            Parameter("pattern", "A regular expression.", required=True),
            _GLOB,
            Parameter("literal", "Take the pattern as plain text.", "boolean"),
        ),
        _search,
    ),
    Tool("delete_file", "Delete a file of your memory.", (_PATH,), _delete),
)
