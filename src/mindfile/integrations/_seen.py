"""Protects files from stale writes, for the frameworks whose file tools carry no version.

`Files.write` replaces a file only when it is told which version was read. Anthropic's memory tool
and the file tools of deepagents have no such argument. So `SeenFiles` remembers the version of each
file that it showed to the model, and passes that on with the model's next write. If a person has
edited the file in between, the write is refused and the model is asked to read it again.
"""

from __future__ import annotations

from mindfile import Change, ConflictError, Document, Files

REASON = "agent's file tool"


class SeenFiles:
    """An audience's files, with the version of each that the model last saw.

    Every path must have gone through `relative`. The caller keeps `versions` for the length of one
    conversation. Its keys are paths in lower case. If that takes two files for one, a write is at
    worst refused, because a version is a hash of the content.
    """

    def __init__(self, files: Files, versions: dict[str, str]) -> None:
        self.files = files
        self._versions = versions

    def show(self, path: str) -> Document:
        """Read a file in order to give it to the model."""
        document = self.files.read(path)
        self._versions[path.lower()] = document.version
        return document

    def write(self, path: str, text: str, *, based_on: str | None = None) -> Change:
        """Make a file, or replace one that is as the model last saw it.

        `based_on` is the version that `text` was worked out from, if the caller read it afresh.
        """
        seen = self._versions.get(path.lower())
        if based_on and seen not in (None, based_on):
            raise self._conflict(path, based_on)
        try:
            change = self.files.write(path, text, version=seen or based_on, reason=REASON)
        except ConflictError as error:
            raise self._conflict(path, error.version) from error
        return self._note(path, change)

    def edit(self, path: str, old: str, new: str, *, all: bool = False) -> Change:
        """Replace some text. That is safe even if the rest of the file has changed since."""
        return self._note(path, self.files.edit(path, old, new, all=all, reason=REASON))

    def delete(self, path: str) -> Change:
        """Delete a file or a folder, unless something in it changed after the model saw it."""
        for key, seen in self._under(path).items():
            is_inside = key != path.lower() and self.files.exists(key)
            if is_inside and (now := self.files.read(key)).version != seen:
                raise self._conflict(now.path, now.version)
        version = self._versions.get(path.lower()) if self.files.exists(path) else None
        try:
            change = self.files.delete(path, version=version, recursive=True, reason=REASON)
        except ConflictError as error:
            raise self._conflict(path, error.version) from error
        for key in self._under(path) if change.changed else ():
            self._versions.pop(key, None)
        return change

    def move(self, path: str, to: str) -> Change:
        """Move a file or a folder. What the model has seen of it counts at the new path."""
        change = self.files.move(path, to, reason=REASON)
        for key, version in self._under(path).items() if change.changed else ():
            self._versions[to.lower() + key.removeprefix(path.lower())] = version
            self._versions.pop(key, None)
        return change

    def _under(self, path: str) -> dict[str, str]:
        """Return the versions that were seen of this file, or of the files in this folder."""
        folder = path.lower() + "/"
        return {k: v for k, v in self._versions.copy().items() if (k + "/").startswith(folder)}

    def _note(self, path: str, change: Change) -> Change:
        """Count the new version as seen, but only if the model had seen the one before it."""
        for file in change.files if change.changed else ():
            if file.version and file.old_version in (None, self._versions.get(path.lower())):
                self._versions[path.lower()] = file.version
        return change

    def _conflict(self, path: str, current: str | None) -> ConflictError:
        """Return the error for a stale write, in words that the model can act on.

        The error from `Files` tells the caller to pass a version, which these tools cannot do.
        """
        if current is None:
            self._versions.pop(path.lower(), None)
            problem = "was deleted after you last saw it. If it is still wanted, make it again"
        elif path.lower() not in self._versions:
            problem = "already exists. Read it before you replace it"
        else:
            problem = "has changed since you last saw it. Read it again, then retry"
        return ConflictError(f"{path} {problem}. Nothing was changed.", path, current)


def relative(path: str | None) -> str:
    """Return a tool's path as `Files` takes it, so that "/a//./b.md" becomes "a/b.md"."""
    return "/".join(part for part in (path or "").split("/") if part not in ("", "."))


def not_saved(change: Change) -> str | None:
    """If the change waits for approval, return what to tell the model in place of success."""
    return change.summary if change.status == "proposed" else None
