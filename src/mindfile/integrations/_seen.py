"""File commands that carry no version, made safe by remembering what the model last saw."""

from __future__ import annotations

from mindfile import Change, ConflictError, Document, Files

REASON = "agent's file tool"


class SeenFiles:
    """An audience's files, with the version of each that the model last saw.

    The caller keeps `versions` for the length of one conversation.
    """

    def __init__(self, files: Files, versions: dict[str, str]) -> None:
        self.files = files
        self._versions = versions

    def show(self, path: str) -> Document:
        """Read a file in order to give it to the model."""
        document = self.files.read(path)
        self._versions[_key(path)] = document.version
        return document

    def write(self, path: str, text: str, *, based_on: str | None = None) -> Change:
        """Make a file, or replace one that is as the model last saw it.

        `based_on` is the version that `text` was worked out from, if the caller read it afresh.
        """
        seen = self._versions.get(_key(path))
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
            is_inside = key != _key(path) and self.files.exists(key)
            if is_inside and (now := self.files.read(key)).version != seen:
                raise self._conflict(now.path, now.version)
        version = self._versions.get(_key(path)) if self.files.exists(path) else None
        try:
            change = self.files.delete(path, version=version, recursive=True, reason=REASON)
        except ConflictError as error:
            raise self._conflict(path, error.version) from error
        for key in self._under(path) if change.changed else ():
            self._versions.pop(key, None)
        return change

    def move(self, path: str, to: str) -> Change:
        change = self.files.move(path, to, reason=REASON)
        for key, version in self._under(path).items() if change.changed else ():
            self._versions[_key(to) + key.removeprefix(_key(path))] = version
            self._versions.pop(key, None)
        return change

    def _under(self, path: str) -> dict[str, str]:
        folder = _key(path) + "/"
        return {k: v for k, v in self._versions.copy().items() if (k + "/").startswith(folder)}

    def _note(self, path: str, change: Change) -> Change:
        """Count the new version as seen, but only if the model had seen the one before it."""
        for file in change.files if change.changed else ():
            if file.version and file.old_version in (None, self._versions.get(_key(path))):
                self._versions[_key(path)] = file.version
        return change

    def _conflict(self, path: str, current: str | None) -> ConflictError:
        """Word the conflict anew: the core asks for a version, which these commands lack."""
        if current is None:
            self._versions.pop(_key(path), None)
            problem = "was deleted after you last saw it. If it is still wanted, make it again"
        elif _key(path) not in self._versions:
            problem = "already exists. Read it before you replace it"
        else:
            problem = "has changed since you last saw it. Read it again, then retry"
        return ConflictError(f"{path} {problem}. Nothing was changed.", path, current)


def _key(path: str) -> str:
    """Normalise a path, ignoring case.

    If that takes two files for one, a write is at worst refused, because versions are hashes.
    """
    return "/".join(part for part in path.lower().split("/") if part not in ("", "."))


def not_saved(change: Change) -> str | None:
    """If the change waits for approval, return what to tell the model in place of success."""
    return change.summary if change.status == "proposed" else None
