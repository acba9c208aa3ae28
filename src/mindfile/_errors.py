"""Every error that mindfile raises. Catching one catches those beneath it.

    MindfileError
        ConflictError
        InvalidInputError           also a ValueError
            LimitError
        ModelError                  defined in _core/model.py
            ModelBudgetError
        NotFoundError               also a LookupError
        PolicyError                 defined in _tidy/operations.py
        Refused
            NotAllowedError
                ReadOnlyError
        SettingsError               also a ValueError
        StorageError
            BusyError
            GitError
            UnreadableError

A method's docstring lists the errors that are particular to it. Besides those, any call may raise
`StorageError`, or `SettingsError` if `mindfile.toml` is invalid, and any write `ReadOnlyError`.
Importing an adapter whose framework is missing raises a `MindfileError` that is an `ImportError`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Logger


class MindfileError(Exception):
    """The base of all errors. The message names the cause and says what to do next."""


class InvalidInputError(MindfileError, ValueError):
    """An argument cannot be used. Nothing was changed."""


class LimitError(InvalidInputError):
    """The input is past a documented limit of size or time."""


class SettingsError(MindfileError, ValueError):
    """The settings are invalid, or the workspace was written by a newer release."""


class NotFoundError(MindfileError, LookupError):
    """The file, note, topic or change does not exist."""


class ConflictError(MindfileError):
    """The file is not as the caller last saw it. Nothing was changed."""

    def __init__(self, message: str, path: str | None = None, version: str | None = None) -> None:
        super().__init__(message)
        self.path = path
        #: The file's current version, or None if it does not exist.
        self.version = version


class Refused(MindfileError):
    """A hook or a guard turned a change down. Hooks raise it with the reason."""


class NotAllowedError(Refused):
    """The audience or the agent's policy does not allow this, whatever exists."""

    def __init__(self, message: str, path: str | None = None) -> None:
        super().__init__(message)
        #: The path in the layout that was refused, if it was about one.
        self.path = path


class ReadOnlyError(NotAllowedError):
    """The workspace was opened read-only."""


class StorageError(MindfileError):
    """The disk or the database failed."""


class UnreadableError(StorageError):
    """The file exists but cannot be read as text."""


class GitError(StorageError):
    """Git is missing or failed, or the remote cannot be reached. The notes are unharmed."""


class BusyError(StorageError):
    """Another writer held a lock for too long."""


def logger() -> Logger:
    """Return the library's logger, for a failure that is not raised.

    `logging` is slow to import, and most processes never need it.
    """
    import logging

    return logging.getLogger("mindfile")
