"""Commit, fetch, merge and push, until the remote takes the push."""

from __future__ import annotations

import os
import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress

import attrs

from .._core.changes import Change
from .._core.scope import Scope
from .._errors import GitError, InvalidInputError
from .._format.checks import MAX_TITLE_BYTES, checked_text
from .commits import commit
from .intake import Clash
from .receive import Receiver, UncommittedWrite
from .repository import Answer, Repository, brief, without_credentials
from .state import State, load, locked, save
from .tracked_paths import is_barred

_FETCH_ATTEMPTS = 5


def checked_remote(remote: object) -> str:
    given = os.fspath(remote) if isinstance(remote, os.PathLike) else remote
    text = checked_text(given, "The remote", MAX_TITLE_BYTES).strip()
    if isinstance(remote, os.PathLike):
        return os.path.abspath(os.path.expanduser(text))
    if text[0] == "-" or not text.isprintable() or re.match(r"(?:ext|fd)::", text):
        raise InvalidInputError(
            "The remote is no address. Give a URL, a folder or the name of one of the "
            "repository's remotes."
        )
    return text


def choose(repository: Repository, remote: str | None, branch: str) -> str | None:
    """The name of the remote to sync with. An address is added, and changes no other remote."""
    names = repository.text("remote").split("\n")
    if remote is None:
        upstream = repository.text("config", "--get", f"branch.{branch}.remote", fine=[1])
        return next((name for name in (upstream, "origin") if name and name in names), None)
    if remote in names:
        return remote
    is_folder = not re.match(r"[^/\\]{2,}:", remote)
    url = os.path.abspath(os.path.expanduser(remote)) if is_folder else remote
    if is_folder and not re.search(r"[/\\.]", remote) and not os.path.isdir(url):
        raise InvalidInputError(f"No remote is named {remote!r:.60}. Give its URL or its folder.")
    for name in filter(None, names):
        if url_of(repository, name) == url:
            return name
    name = "mindfile" if "origin" in names else "origin"
    refspec = f"+refs/heads/*:refs/remotes/{name}/*"
    for key, value in (("url", url), ("fetch", refspec)):
        repository.run("config", "--replace-all", "--", f"remote.{name}.{key}", value)
    return name


def url_of(repository: Repository, name: str) -> str:
    return repository.text("config", "--get", f"remote.{name}.url", fine=[1])


class Remote:
    def __init__(self, repository: Repository, name: str, timeout: float) -> None:
        self._repository, self._name, self._timeout = repository, name, timeout
        self._url = url_of(repository, name)
        if not self._url:
            raise GitError(f"The remote {name!r} is gone. Call ws.git.init(remote) with another.")

    def __str__(self) -> str:
        return without_credentials(self._url, self._url)

    def main_branch(self, ours: str) -> str:
        """Ours if the remote has it or has none, and otherwise its default or only branch."""
        answer = self._call("ls-remote", "--symref", "--", self._name, "HEAD", "refs/heads/*")
        if not answer.ok:
            raise self.failure("reach", answer)
        branches: list[str] = re.findall(r"(?m)^[0-9a-f]+\trefs/heads/(\S+)$", answer.text)
        default: list[str] = re.findall(r"(?m)^ref: refs/heads/(\S+)\tHEAD$", answer.text)
        only = branches if len(branches) == 1 else []
        return next((name for name in (ours, *default, *only) if name in branches), ours)

    def fetch(self, branch: str) -> str | None:
        """The branch's commit; None if the remote has no such branch."""
        copy = f"refs/remotes/{self._name}/{branch}"
        options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc")
        for _ in range(_FETCH_ATTEMPTS):
            answer = self._call("fetch", *options, "--", self._name, f"+refs/heads/{branch}:{copy}")
            if answer.ok:
                return self._repository.text("rev-parse", "--verify", f"{copy}^{{commit}}")
            if "couldn't find remote ref" in answer.text.lower():
                return None
            if "cannot lock ref" not in answer.text:  # as when two processes fetch at once
                break
        raise self.failure("fetch from", answer)

    def push(self, commit: str, branch: str) -> Answer:
        options = ("--quiet", "--no-follow-tags", "--recurse-submodules=no")
        return self._call("push", *options, "--", self._name, f"{commit}:refs/heads/{branch}")

    def failure(self, verb: str, answer: Answer) -> GitError:
        return GitError(
            f"Cannot {verb} {self}: {brief(answer.text)} All notes are kept and committed here. "
            "Check the connection and that git can sign in without a prompt, and sync again."
        )

    def _call(self, *arguments: str) -> Answer:
        return self._repository.call_remote(arguments, self._url, self._timeout)


@attrs.frozen
class SyncResult:
    """What a sync did. `str()` gives it in a few lines for a person."""

    #: What arrived, oldest first, each a change in the journal. There is more than one only if
    #: the sync had to merge again.
    changes: tuple[Change, ...] = ()
    #: How many commits the remote was given.
    sent: int = 0
    clashes: tuple[Clash, ...] = ()
    #: The remote's new or changed files that were not taken, each with the reason.
    skipped: Mapping[str, str] = attrs.field(factory=dict)

    @property
    def received(self) -> tuple[str, ...]:
        """The paths of the files that the sync changed here."""
        return tuple(sorted({file.path for change in self.changes for file in change.files}))

    def __str__(self) -> str:
        lines = [f"Received {len(self.received)} file(s), sent {self.sent} commit(s)."]
        lines += [f"Clash in {clash}" for clash in self.clashes]
        lines += [f"Skipped {path!r}: {why}" for path, why in self.skipped.items()]
        return "\n".join(lines)


_PUSH_ATTEMPTS = 12
_MERGE_RETRIES = 2


class Syncer:
    def __init__(self, scope: Scope, repository: Repository, remote: Remote) -> None:
        self._scope, self._repository, self._remote = scope, repository, remote
        self._folder = repository.folder
        self._changes: list[Change] = []
        self._clashes: list[Clash] = []
        self._skipped: dict[str, str] = {}

    def run(self) -> SyncResult:
        try:
            sent = self._exchange()
        except GitError as error:
            # The clashes are merged by now, so no later sync would report them.
            if self._clashes:
                paths = ", ".join(sorted({clash.path for clash in self._clashes}))
                raise GitError(f"{error} Before that, clashes were merged in {paths}.") from None
            raise
        return SyncResult(tuple(self._changes), sent, tuple(self._clashes), self._skipped)

    def _exchange(self) -> int:
        state = load(self._folder)
        branch = state.remote_branch or self._remote.main_branch(state.branch)
        refused_at: list[str | None] = []
        for attempt in range(_PUSH_ATTEMPTS):
            self._report("fetching", 0)
            theirs = self._remote.fetch(branch)
            self._check_continues(state.synced, theirs)
            self._report("merging", 1)
            ours = self._merge(branch, theirs)
            if ours is None or ours == theirs:
                self._report("synced", 3)
                return 0
            self._check_outgoing(ours, theirs)
            self._report("pushing", 2)
            answer = self._remote.push(ours, branch)
            if answer.ok:
                with locked(self._folder):
                    state = load(self._folder)
                    state.synced = ours
                    save(self._folder, state)
                self._report("synced", 3)
                return self._repository.count(ours, theirs)
            if "rejected]" not in answer.text or refused_at.count(theirs) > 1:
                break  # the cause is not another machine's push, so a retry would fail too
            refused_at.append(theirs)
            time.sleep(random.uniform(0, 0.05 * (attempt + 1)))
        raise self._remote.failure("push to", answer)

    def _merge(self, branch: str, theirs: str | None) -> str | None:
        with locked(self._folder):
            state = load(self._folder)
            state.remote_branch, state.synced = branch, theirs
            is_new = self._repository.base_of(self._repository.tip(state.branch), theirs) != theirs
            if theirs and (is_new or state.not_checked_out):
                arrived = self._receive(state, theirs)
                files = arrived.change.files if arrived.change else ()
                if arrived.skipped and any(file.version is None for file in files):
                    waiting = set(state.not_checked_out)
                    self._receive(state, theirs)  # a deletion may have freed a name
                    for path in waiting - state.not_checked_out.keys():
                        self._skipped.pop(path, None)
            commit(self._scope, self._repository, state)
            return self._repository.tip(state.branch)

    def _receive(self, state: State, theirs: str) -> Receiver:
        for attempt in range(_MERGE_RETRIES + 1):
            receiver = Receiver(self._scope, self._repository, state, theirs)
            with suppress(UncommittedWrite):
                receiver.run(commit_first=attempt < _MERGE_RETRIES)
                break
            self._scope.notice_hand_edits()
            commit(self._scope, self._repository, state)
        if receiver.change:
            self._changes.append(receiver.change)
        self._clashes += receiver.clashes
        self._skipped |= receiver.skipped
        return receiver

    def _check_continues(self, synced: str | None, theirs: str | None) -> None:
        """History may have been rewritten to be rid of something, which a push would restore."""
        if synced and self._repository.base_of(synced, theirs) != synced:
            raise GitError(
                f"The history at {self._remote} was rewritten or removed since the last sync, so "
                "nothing was synced. To drop the old history here too, delete the folder's .git. "
                "Then call ws.git.init(remote), which keeps the notes, and sync again."
            )

    def _check_outgoing(self, ours: str, theirs: str | None) -> None:
        added = self._repository.paths_changed(ours, theirs, deleted=False)
        if barred := sorted(filter(is_barred, added)):
            raise GitError(
                f"A commit made with plain git holds {barred[0]!r}, which must stay on this "
                "machine, so nothing was pushed. Take it out of the history, or delete the "
                "folder's .git and call ws.git.init(remote), which keeps the notes."
            )

    def _report(self, step: str, done: int) -> None:
        if self._scope.store.progress:
            self._scope.store.progress(f"git: {step}", done, 3)
