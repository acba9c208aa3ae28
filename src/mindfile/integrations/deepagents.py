"""One audience's own space as a deepagents backend, for the framework's own file tools.

The framework ends the run on any exception, so each method returns mindfile's errors in its result,
where the model reads them. Its writes carry no version, so they go through `SeenFiles`, which
refuses to replace a file that has changed since the model read it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import lru_cache
from glob import escape
from typing import Any

from mindfile import (
    Change,
    FileInfo,
    InvalidInputError,
    MindfileError,
    NotAllowedError,
    NotFoundError,
)

from ._options import MemorySource, audience_of, needs_extra
from ._runs import UNREACHABLE, Adapter, is_in_run_without_memory
from ._seen import SeenFiles, not_saved, relative

with needs_extra("deepagents"):
    from deepagents.backends import protocol, utils
    from langgraph.runtime import Runtime, get_runtime

from .langchain import MindfileMiddleware, thread_id

__all__ = ["MindfileBackend", "MindfileMiddleware"]

#: For how many conversations the files that were shown are remembered.
_MAX_CONVERSATIONS = 1000
_MAX_MATCHES = 1000
#: Matches are filtered by the framework's kind of glob afterwards, so more are looked for.
_MAX_SCANNED = 20_000


class MindfileBackend(protocol.BackendProtocol):
    """Mount it under a route of a `CompositeBackend`, so that scratch files stay out of memory."""

    def __init__(self, memory: MindfileMiddleware | MemorySource[Runtime[Any]]) -> None:
        """Given the agent's middleware, it uses that audience, and writes belong to the run's turn.

        Given a handle, or a function that picks one from the `Runtime`, each write stands alone.
        """
        if isinstance(memory, MindfileMiddleware):
            self._adapter = memory._adapter
        else:
            self._adapter = Adapter(memory)
        #: Gives the versions that one audience's model has seen in one conversation.
        self._versions: Callable[[object, object], dict[str, str]]
        self._versions = lru_cache(_MAX_CONVERSATIONS)(lambda audience, conversation: {})
        self._lock = threading.Lock()

    def ls(self, path: str) -> protocol.LsResult:
        seen, entries = self._seen(), dict[str, protocol.FileInfo]()
        try:
            for name, file in _inside(seen, path).items():
                first, is_nested, _ = name.partition("/")
                folder = f"/{file.path.removesuffix(name)}{first}/"
                entries[first] = {"path": folder, "is_dir": True} if is_nested else _info(file)
        except MindfileError as error:
            return protocol.LsResult(error=_said(error))
        return protocol.LsResult(entries=list(entries.values()))

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> protocol.ReadResult:
        seen = self._seen()
        try:
            document = seen.show(relative(file_path))
        except MindfileError as error:
            return protocol.ReadResult(error=_said(error))
        text = document.text
        if document.withheld:
            text += f"\n({document.withheld} notes from outside are withheld.)\n"
        return utils.slice_read_response(utils.create_file_data(text), offset, limit)

    def write(self, file_path: str, content: str) -> protocol.WriteResult:
        seen = self._seen()
        error = _failure(lambda: seen.write(relative(file_path), content))
        return protocol.WriteResult(error=error, path=None if error else file_path)

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> protocol.EditResult:
        seen, path, count = self._seen(), relative(file_path), 1

        def replace() -> Change:
            nonlocal count
            if replace_all:
                count = seen.files.read(path).text.count(old_string.replace("\r\n", "\n"))
            return seen.edit(path, old_string, new_string, all=replace_all)

        if error := _failure(replace):
            return protocol.EditResult(error=error)
        return protocol.EditResult(path=file_path, occurrences=count)

    def delete(self, file_path: str) -> protocol.DeleteResult:
        seen = self._seen()
        error = _failure(lambda: seen.delete(relative(file_path)))
        return protocol.DeleteResult(error=error, path=None if error else file_path)

    def glob(self, pattern: str, path: str | None = None) -> protocol.GlobResult:
        seen = self._seen()
        try:
            files = _inside(seen, path, pattern)
        except MindfileError as error:
            return protocol.GlobResult(error=_said(error))
        return protocol.GlobResult(matches=[_info(file) for file in files.values()])

    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
        ignore_case: bool = False,
    ) -> protocol.GrepResult:
        seen, limit = self._seen(), _MAX_MATCHES if max_count is None else max_count
        base = relative(path)
        try:
            wanted = {file.path for file in _inside(seen, path, glob).values()}
            is_file = base and seen.files.exists(base)
            where = escape(base) if is_file else f"{escape(base)}/**".lstrip("/")
            matches = seen.files.search(
                pattern, where, literal=True, ignore_case=ignore_case, limit=_MAX_SCANNED
            )
        except MindfileError as error:
            return protocol.GrepResult(error=_said(error))
        found: list[protocol.GrepMatch] = [
            {"path": f"/{match.path}", "line": match.line, "text": match.text}
            for match in matches
            if match.path in wanted
        ]
        has_gaps = matches.truncated or matches.withheld or wanted.intersection(matches.skipped)
        return protocol.GrepResult(
            matches=found[:limit], truncated=bool(has_gaps) or len(found) > limit
        )

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        seen = self._seen()

        def upload(path: str, data: bytes) -> str | None:
            return _failure(lambda: seen.write(relative(path), _decoded(path, data)))

        return [protocol.FileUploadResponse(path, upload(path, data)) for path, data in files]

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        seen = self._seen()

        def download(path: str) -> protocol.FileDownloadResponse:
            try:
                text = seen.show(relative(path)).text
            except NotFoundError:
                return protocol.FileDownloadResponse(path, error=protocol.FILE_NOT_FOUND)
            except NotAllowedError:
                return protocol.FileDownloadResponse(path, error=protocol.PERMISSION_DENIED)
            except MindfileError as error:
                return protocol.FileDownloadResponse(path, error=_said(error))
            return protocol.FileDownloadResponse(path, text.encode())

        return [download(path) for path in paths]

    def _seen(self) -> SeenFiles:
        """Return the files of the audience that the current run serves.

        Call it outside any `try`. A failure to pick the audience is the host's mistake, and must
        reach the host and not the model.
        """
        turn = self._adapter.turn_in_tool()
        shown_to = turn and (turn.conversation or turn.id)
        if turn is None:
            runtime, shown_to = _current()
            if runtime is None and callable(self._adapter.memory):
                raise InvalidInputError("Outside a run there is no audience. Use a handle's files.")
            options = (
                self._adapter.options_for(runtime, {"conversation": shown_to}) if runtime else {}
            )
            turn = self._adapter.memory_for(runtime).turn(**options)
        with self._lock:  # so that calls which overlap get the same dictionary
            return SeenFiles(turn.memory.files, self._versions(audience_of(turn.memory), shown_to))


def _current() -> tuple[Any, str | None]:
    """Return the `Runtime` and the thread's id. Outside a run of a graph, both are None."""
    try:
        thread = thread_id()
    except RuntimeError:
        return None, None
    return get_runtime(), thread


def _inside(seen: SeenFiles, path: str | None, glob: str | None = None) -> dict[str, FileInfo]:
    """Return the files below a folder that match the glob, each by its path from that folder.

    If the path names a file, that one file is returned.
    """
    base = relative(path)
    try:
        is_wanted = utils.compile_grep_include_glob(glob) if glob else lambda name: True
    except utils.InvalidGlobPatternError as error:
        raise InvalidInputError(str(error)) from None
    if base:
        seen.files.exists(base)  # so that a path out of reach is refused, not shown as empty
    found = {}
    for file in sorted(seen.files.list(), key=lambda file: file.path):
        if not base or f"{file.path}/".lower().startswith(f"{base}/".lower()):
            name = file.path[len(base) :].lstrip("/") or file.path.rpartition("/")[2]
            if is_wanted(name):
                found[name] = file
    return found


def _info(file: FileInfo) -> protocol.FileInfo:
    modified = file.modified.isoformat()
    return {"path": f"/{file.path}", "is_dir": False, "size": file.size, "modified_at": modified}


def _decoded(path: str, data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8 text, and memory holds only text.") from None


def _failure(write: Callable[[], Change]) -> str | None:
    """Make a change, and return the error for the model, if any.

    The framework words a success by itself, so a change that waits for approval is an error.
    """
    if is_in_run_without_memory():
        return f"Error: {UNREACHABLE}"
    try:
        return not_saved(write())
    except MindfileError as error:
        return _said(error)


def _said(error: MindfileError) -> str:
    return f"Error: {error}"
