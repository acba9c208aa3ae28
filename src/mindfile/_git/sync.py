"""Choosing the remote, and exchanging commits with it.

A sync fetches the remote's branch, merges it into the folder (see `receive`) and pushes the result.
If another machine has pushed in between, it goes round again. The lock is held for the merge, but
never during a call to the remote, so a slow network does not hold up the commits of writers.
"""

from __future__ import annotations

import os
import random
import re
import time
from collections.abc import Mapping

import attrs

from .._core.changes import Change
from .._errors import GitError, InvalidInputError
from .._format.checks import MAX_TITLE_BYTES, checked_text
from .branch import Branch
from .receive import Arrivals, Clash, Receiver, UncommittedWrite
from .repository import Answer, Repository, brief, without_credentials
from .tracked_paths import is_barred

_FETCH = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc")
_PUSH = ("--quiet", "--no-follow-tags", "--recurse-submodules=no")
_FETCH_ATTEMPTS = 5
_PUSH_ATTEMPTS = 12
_MERGE_RETRIES = 2


def checked_remote(remote: object) -> str:
    """Return the remote as text. Refuse what git would take for an option or a command to run."""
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


def choose_remote(repository: Repository, remote: str | None, branch: str) -> str | None:
    """Return the name of the git remote to sync with, or None if there is none.

    If `remote` is an address that the repository does not know, it is added as `origin` or, if that
    name is taken, as `mindfile`. With None, the branch's upstream or `origin` is used.
    """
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
        if repository.url_of(name) == url:
            return name
    name = "mindfile" if "origin" in names else "origin"
    refspec = f"+refs/heads/*:refs/remotes/{name}/*"
    for key, value in (("url", url), ("fetch", refspec)):
        repository.run("config", "--replace-all", "--", f"remote.{name}.{key}", value)
    return name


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


class Syncer:
    """One sync with the remote that `init` has chosen."""

    def __init__(self, branch: Branch, timeout: float) -> None:
        self._branch, self._repository, self._timeout = branch, branch.repository, timeout
        if (name := branch.state.remote) is None:
            raise GitError("There is no remote to sync with. Call ws.git.init(remote).")
        self._name, self._url = name, branch.repository.url_of(name)
        if not self._url:
            raise GitError(f"The remote {name!r} is gone. Call ws.git.init(remote) with another.")
        self._address = without_credentials(self._url, self._url)
        self._arrivals = Arrivals([], [], {})

    def run(self) -> SyncResult:
        changes, clashes, skipped = self._arrivals
        try:
            sent = self._exchange()
        except GitError as error:
            # The clashes are merged at this point, so no later sync would report them.
            if clashes:
                paths = ", ".join(sorted({clash.path for clash in clashes}))
                raise GitError(f"{error} Before that, clashes were merged in {paths}.") from None
            raise
        self._report("synced", 3)
        return SyncResult(tuple(changes), sent, tuple(clashes), skipped)

    def _exchange(self) -> int:
        """Fetch, merge and push until the remote has all. Return how many commits it was given."""
        state = self._branch.state
        name, synced = state.remote_branch or self._main_branch(state.branch), state.synced
        refused_at: list[str | None] = []
        for attempt in range(_PUSH_ATTEMPTS):
            self._report("fetching", 0)
            theirs = self._fetch(name)
            self._check_continues(synced, theirs)
            self._report("merging", 1)
            with self._branch.locked() as state:
                state.remote_branch, state.synced = name, theirs
                ours = self._merge(theirs)
            if ours is None or ours == theirs:
                return 0
            self._check_outgoing(ours, theirs)
            self._report("pushing", 2)
            answer = self._call("push", *_PUSH, "--", self._name, f"{ours}:refs/heads/{name}")
            if answer.ok:
                with self._branch.locked() as state:
                    state.synced = ours
                    self._branch.save()
                return self._repository.count(ours, theirs)
            if "rejected]" not in answer.text or refused_at.count(theirs) > 1:
                break  # The cause is not another machine's push, so a retry would fail too.
            refused_at.append(theirs)
            time.sleep(random.uniform(0, 0.05 * (attempt + 1)))
        raise self._failure("push to", answer)

    def _merge(self, theirs: str | None) -> str | None:
        """Take in the remote's commit, commit all that is due, and return our branch's commit."""
        branch, state = self._branch, self._branch.state
        is_new = self._repository.base_of(branch.tip(), theirs) != theirs
        if theirs and (is_new or state.not_checked_out):
            self._receive(theirs)
            files = (file for change in self._arrivals.changes for file in change.files)
            if self._arrivals.skipped and any(file.version is None for file in files):
                self._receive(theirs)  # A deletion may have freed a name that a skipped file needs.
        branch.commit()
        return branch.tip()

    def _receive(self, theirs: str) -> None:
        """Merge once. If a write gets in between, commit it and begin again."""
        for attempt in range(_MERGE_RETRIES + 1):
            receiver = Receiver(self._branch, theirs, self._arrivals)
            try:
                return receiver.run(commit_first=attempt < _MERGE_RETRIES)
            except UncommittedWrite:
                self._branch.scope.notice_hand_edits()
                self._branch.commit()

    def _main_branch(self, ours: str) -> str:
        """Choose the remote's branch: the one of our name, its default, or its only one."""
        answer = self._call("ls-remote", "--symref", "--", self._name, "HEAD", "refs/heads/*")
        if not answer.ok:
            raise self._failure("reach", answer)
        branches: list[str] = re.findall(r"(?m)^[0-9a-f]+\trefs/heads/(\S+)$", answer.text)
        default: list[str] = re.findall(r"(?m)^ref: refs/heads/(\S+)\tHEAD$", answer.text)
        only = branches if len(branches) == 1 else []
        return next((name for name in (ours, *default, *only) if name in branches), ours)

    def _fetch(self, branch: str) -> str | None:
        """Fetch the branch and return its commit, or None if the remote has no such branch."""
        copy = f"refs/remotes/{self._name}/{branch}"
        for _ in range(_FETCH_ATTEMPTS):
            answer = self._call("fetch", *_FETCH, "--", self._name, f"+refs/heads/{branch}:{copy}")
            if answer.ok:
                return self._repository.text("rev-parse", "--verify", f"{copy}^{{commit}}")
            if "couldn't find remote ref" in answer.text.lower():
                return None
            if "cannot lock ref" not in answer.text:  # as when two processes fetch at once
                break
        raise self._failure("fetch from", answer)

    def _failure(self, verb: str, answer: Answer) -> GitError:
        return GitError(
            f"Cannot {verb} {self._address}: {brief(answer.text)} "
            "All notes are kept and committed here. "
            "Check the connection and that git can sign in without a prompt, and sync again."
        )

    def _call(self, *arguments: str) -> Answer:
        return self._repository.call_remote(arguments, self._url, self._timeout)

    def _check_continues(self, synced: str | None, theirs: str | None) -> None:
        """Refuse a remote whose history was rewritten. A push would restore what it got rid of."""
        if synced and self._repository.base_of(synced, theirs) != synced:
            raise GitError(
                f"The history at {self._address} was rewritten or removed since the last sync, so "
                "nothing was synced. To drop the old history here too, delete the folder's .git. "
                "Then call ws.git.init(remote), which keeps the notes, and sync again."
            )

    def _check_outgoing(self, ours: str, theirs: str | None) -> None:
        """Refuse to push a private file, such as a transcript, that a person has committed."""
        added = self._repository.paths_changed(ours, theirs, deleted=False)
        if barred := sorted(filter(is_barred, added)):
            raise GitError(
                f"A commit made with plain git holds {barred[0]!r}, which must stay on this "
                "machine, so nothing was pushed. Take it out of the history, or delete the "
                "folder's .git and call ws.git.init(remote), which keeps the notes."
            )

    def _report(self, step: str, done: int) -> None:
        if progress := self._branch.scope.store.progress:
            progress(f"git: {step}", done, 3)
