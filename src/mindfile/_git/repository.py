"""Running the user's `git`, and reading and writing commits, trees and the index with it.

Only git's plumbing commands are used, so git never writes a file in the folder. Git runs with no
terminal, so it cannot prompt, and with no setting that could lead it into another repository.
Whatever it prints is stripped of credentials before anyone sees it.
"""

from __future__ import annotations

import hashlib
import os
import re
import signal
import subprocess
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple
from urllib.parse import unquote

from .._errors import GitError
from .._text.quoting import one_line
from .._text.secrets import mask_secrets

MAX_OUTPUT_BYTES = 256 * 1024 * 1024

# A host started by a git hook inherits these, and they would lead into the hook's repository.
_ELSEWHERE = re.compile(
    r"GIT_(?:DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES"
    r"|NAMESPACE|PREFIX|GRAFT_FILE|SHALLOW_FILE|QUARANTINE_PATH|CONFIG|\w+_PATHSPECS"
    r"|TRACE\w*|CURL_VERBOSE)"
)
_FIXED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "LC_ALL": "C",
}
_LOCAL = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
_USER = re.compile(r"(?<=://)(\S*)@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*")
#: An open file, or one of the constants of `subprocess`.
_Stream = IO[bytes] | int


class Answer(NamedTuple):
    """How a call to the remote ended."""

    ok: bool
    #: All that git printed, without credentials.
    text: str


def without_credentials(text: str, url: str = "") -> str:
    """Return the text without the user, the password and the query of any address in it.

    The password of `url` is also masked where it stands by itself.
    """
    user = re.search(r"://(.*)@", url)
    secret = user[1].split(":", 1)[-1] if user and (":" in user[1] or "http" in url[:4]) else ""
    text = _QUERY.sub(r"\1", _USER.sub("", text.replace(user[0], "://") if user else text))
    # Git cuts a password with an unescaped sign in it, and may show the rest as a host or path.
    parts = {secret, unquote(secret), *(p for p in re.split(r"[/@:?# ]", secret) if len(p) > 3)}
    for part in sorted(parts - {""}, key=len, reverse=True):
        text = text.replace(part, "***")
    return text


def brief(said: str) -> str:
    """Shorten what git printed to one sentence for an error message, without its hints."""
    lines = [line for line in said.splitlines() if not line.startswith("hint:")]
    return mask_secrets(one_line(" ".join(lines)))[:600].rstrip(".") + "."


def _said(output: IO[bytes], url: str) -> str:
    output.seek(0)
    return without_credentials(output.read(1024 * 1024).decode("utf-8", "replace"), url)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End git and what it started, first in the way that lets it remove its lock files."""
    if process.poll() is not None:
        return
    with suppress(OSError, subprocess.TimeoutExpired):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(2)
    process.kill()
    process.wait()


PLAIN = "100644"
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_ADDRESS = "mindfile@localhost"
_SCRATCH = "refs/mindfile/scratch"


class TreeEntry(NamedTuple):
    """A path's place in a tree."""

    mode: str
    id: str
    size: int

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


Tree = dict[str, TreeEntry]


class NewCommit(NamedTuple):
    at: datetime
    message: str
    #: New bytes, an object that the repository has, or None to delete.
    files: Mapping[str, bytes | TreeEntry | None]
    author: str = "mindfile"


def git_folder(folder: Path) -> Path:
    """Return `.git`, or where it points in a linked work tree or a submodule."""
    place = folder / ".git"
    if os.path.isfile(place):
        return folder / os.fsdecode(place.read_bytes()).removeprefix("gitdir:").strip()
    return place


class Repository:
    """The repository of one folder, for the length of one call. It remembers the trees it reads."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._algorithm = "sha1"
        self._trees: dict[str, Tree] = {}
        self._listed = cache(_listed)  # one commit's tree has nearly all the lines of the last

    def run(self, *arguments: str, feed: bytes = b"", fine: Collection[int] = ()) -> bytes:
        """Return the output of a local command. The exit codes in `fine` are no failure."""
        with TemporaryFile() as given, TemporaryFile() as errors:
            given.write(feed)
            given.seek(0)
            with self._start([*_LOCAL, *arguments], given, subprocess.PIPE, errors) as process:
                assert process.stdout
                chunks, size = [], 0
                while chunk := process.stdout.read(64 * 1024):
                    chunks.append(chunk)
                    if (size := size + len(chunk)) > MAX_OUTPUT_BYTES:
                        _stop(process)
                        raise GitError(
                            f"git {arguments[0]} gave over {MAX_OUTPUT_BYTES >> 20} MiB, which is "
                            "too much for notes. Take the bulk out of the repository."
                        )
            if process.returncode and process.returncode not in fine:
                raise GitError(
                    f"git {arguments[0]} failed in {self.folder}: {brief(_said(errors, ''))} "
                    "The notes are unharmed. Mend the repository and try again."
                )
            return b"".join(chunks)

    def text(self, *arguments: str, fine: Collection[int] = ()) -> str:
        return os.fsdecode(self.run(*arguments, fine=fine)).strip()

    def call_remote(self, arguments: Sequence[str], url: str, timeout: float) -> Answer:
        """Run a command that reaches the remote at `url`."""
        # Files, not pipes: an ssh connection that is kept for later would hold a pipe open.
        with TemporaryFile() as output:
            process = self._start(arguments, subprocess.DEVNULL, output, output)
            try:
                process.wait(timeout)
            except subprocess.TimeoutExpired:
                return Answer(False, f"It took over {timeout:g} seconds (see timeout=).")
            finally:
                _stop(process)
            return Answer(process.returncode == 0, _said(output, url))

    def head(self) -> tuple[str | None, str | None]:
        """Return the branch that is checked out, and its commit. Either may be None.

        Raise if a person is in the middle of a merge or a rebase, which a commit would disturb.
        """
        asked = ("--show-object-format", "--is-inside-work-tree", "--show-cdup")
        answer = self.text("rev-parse", *asked, "-q", "--verify", "HEAD", fine=[1])
        self._algorithm, inside, up, commit, *_ = [*answer.split("\n"), "", "", ""]
        if inside != "true" or up:
            raise GitError(f"{self.folder}/.git is not this folder's repository. Move it away.")
        if any((git_folder(self.folder) / name).exists() for name in _UNDER_WAY):
            raise GitError(f"A merge or rebase is under way in {self.folder}. Finish or abort it.")
        branch = self.text("symbolic-ref", "-q", "HEAD", fine=[1])
        return branch.removeprefix("refs/heads/") or None, commit or None

    def tip(self, branch: str) -> str | None:
        """Return the branch's commit. Raise if another branch is checked out."""
        found, commit = self.head()
        if found != branch:
            raise GitError(
                f"{self.folder} is not on the branch {branch}. Switch back to it, or call "
                "ws.git.init() to go on with the one that is checked out."
            )
        return commit

    def tree(self, commit: str | None) -> Tree:
        """Return every path of a commit with its entry. None stands for an empty commit."""
        if commit is None:
            return {}
        if commit not in self._trees:
            lines = _split(self.run("ls-tree", "-r", "-l", "-z", commit))
            self._trees[commit] = dict(map(self._listed, lines))
        return dict(self._trees[commit])

    def entry(self, data: bytes, like: TreeEntry | None = None) -> TreeEntry:
        """Return the entry that these bytes would have, with the mode of `like` if that is a file.

        Call `head` first, which finds out whether the repository uses SHA-1 or SHA-256.
        """
        blob = hashlib.new(self._algorithm, b"blob %d\0" % len(data) + data, usedforsecurity=False)
        return TreeEntry(like.mode if like and like.is_file else PLAIN, blob.hexdigest(), len(data))

    def blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        """Return the bytes of each of these objects that the repository has."""
        asked = "".join(f"{id_}\n" for id_ in set(ids)).encode()
        output, at, found = self.run("cat-file", "--batch", feed=asked) if asked else b"", 0, {}
        while at < len(output):
            end = output.index(b"\n", at)
            id_, _, *size = output[at:end].decode().split()
            at = end + 1
            if size:
                found[id_] = output[at : at + int(size[0])]
                at += int(size[0]) + 1
        return found

    def left_out(self, paths: Collection[str]) -> dict[str, str]:
        """Return those of these new paths that the owner keeps from git, each with the reason."""
        places = {path: os.path.join(self.folder, *path.split("/")) for path in paths}
        found = {p: "It is behind a link." for p, at in places.items() if _is_linked(at)}
        if asked := _joined(f"./{path}" for path in paths if path not in found):
            ignored = self.run("check-ignore", "--no-index", "-z", "--stdin", feed=asked, fine=[1])
            found |= {path[2:]: "Git is told to ignore it." for path in _split(ignored)}
        return found

    def base_of(self, one: str | None, other: str | None) -> str | None:
        """Return the newest commit that both come from, or None if they share none."""
        if not one or not other:
            return None
        if one == other:
            return one
        return self.text("merge-base", one, other, fine=[1, 128]) or None

    def count(self, commit: str | None, beyond: str | None) -> int:
        """Return how many commits lead to `commit` and not to `beyond`."""
        return int(self.text("rev-list", "--count", *_span(commit, beyond))) if commit else 0

    def authors(self, commit: str, beyond: str | None) -> list[str]:
        """Return the authors of the commits that lead to `commit` and not to `beyond`."""
        lines = self.run(
            "rev-list", "--no-merges", "-200", "--format=by %an", *_span(commit, beyond)
        )
        names = re.findall(r"(?m)^by (.+)$", lines.decode("utf-8", "replace"))
        return list(dict.fromkeys(names))

    def paths_changed(
        self, commit: str | None, beyond: str | None, *tests: str, deleted: bool = True
    ) -> set[str]:
        """Return the paths changed since `beyond` by commits that pass `git log`'s `tests`."""
        if commit is None:
            return set()
        commits = self.run("rev-list", *tests, *_span(commit, beyond))
        asked = ["--stdin", "-r", "-c", "--root", "--no-commit-id", "--name-only", "-z"]
        if not deleted:
            asked.append("--diff-filter=d")
        return set(_split(self.run("diff-tree", *asked, feed=commits))) if commits else set()

    def write(
        self, commits: Sequence[NewCommit], parents: Sequence[str], *, whole: bool = False
    ) -> list[str]:
        """Store a chain of commits, on no branch yet. With `whole`, `files` is the entire tree."""
        tree = self.tree(parents[0]) if parents else {}
        stream: list[bytes] = []
        for mark, commit in enumerate(commits, 1):
            when, message = _when(commit.at), commit.message.encode("utf-8", "replace")
            author = re.sub(r"[<>]", "", one_line(commit.author))[:200].strip() or "unknown"
            header = f"commit {_SCRATCH}\nmark :{mark}\nauthor {author} <{_ADDRESS}> {when}\n"
            header += f"committer {self._committer} {when}\n"
            stream += [header.encode("utf-8", "replace"), _data(message)]
            for word, parent in zip(("from", "merge"), parents if mark == 1 else (), strict=False):
                stream.append(f"{word} {parent}\n".encode())
            if whole:
                stream.append(b"deleteall\n")
            for path, content in sorted(commit.files.items(), key=lambda it: it[1] is not None):
                if content is None:
                    stream.append(b"D %b\n" % _quoted(path))
                elif isinstance(content, TreeEntry):
                    stream += [f"M {content.mode} {content.id} ".encode(), _quoted(path), b"\n"]
                else:
                    mode = old.mode if (old := tree.get(path)) and old.is_file else PLAIN
                    stream += [b"M %b inline %b\n" % (mode.encode(), _quoted(path)), _data(content)]
            stream.append(b"\nget-mark :%d\n" % mark)
        stream.append(f"reset {_SCRATCH}\n\ndone\n".encode())
        return self.run("fast-import", "--quiet", "--done", feed=b"".join(stream)).decode().split()

    def move(self, branch: str, old: str | None, new: str) -> None:
        """Move the branch from `old` to `new`. This fails if anyone else has moved it."""
        self.run("update-ref", "-m", "mindfile", f"refs/heads/{branch}", new, old or "")

    def stage(self, entries: Mapping[str, TreeEntry | None], unwatched: Collection[str]) -> None:
        """Bring these paths of the index up to date, and leave what a person has staged.

        For `git status` and `git add`, the `unwatched` ones count as unchanged.
        """
        gone = TreeEntry("0", "0" * len(self.entry(b"").id), 0)
        ordered = sorted(entries.items(), key=lambda item: item[1] is not None)
        lines = (f"{(it or gone).mode} {(it or gone).id}\t{path}" for path, it in ordered)
        self.run("update-index", "-z", "--index-info", feed=_joined(lines))
        if unwatched:
            self.run("update-index", "--skip-worktree", "-z", "--stdin", feed=_joined(unwatched))

    def url_of(self, remote: str) -> str:
        return self.text("config", "--get", f"remote.{remote}.url", fine=[1])

    def pack(self) -> None:
        """Pack loose objects if there are many. `git commit` does that, but plumbing does not."""
        self.run("-c", "gc.autoDetach=false", "gc", "--auto", "--quiet", fine=[1, 128, 255])

    def _start(
        self, arguments: Sequence[str], given: _Stream, output: _Stream, errors: _Stream
    ) -> subprocess.Popen[bytes]:
        environment = {k: v for k, v in os.environ.items() if not _ELSEWHERE.fullmatch(k)}
        environment |= {**_FIXED, "GIT_CEILING_DIRECTORIES": str(self.folder.parent)}
        try:
            return subprocess.Popen(
                ["git", "-C", str(self.folder), *arguments],
                stdin=given,
                stdout=output,
                stderr=errors,
                env=environment,
                start_new_session=True,  # with no terminal, ssh cannot ask for a passphrase
            )
        except FileNotFoundError:
            raise GitError("git is not on the PATH. Install git 2.28 or later.") from None

    @cached_property
    def _committer(self) -> str:
        known = self.text("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT", fine=[128])
        return known.rpartition(">")[0] + ">" if known else f"mindfile <{_ADDRESS}>"


def _listed(line: str) -> tuple[str, TreeEntry]:
    """Read one line of `git ls-tree -l` as a path and its entry."""
    details, _, path = line.partition("\t")
    mode, _, id_, size = details.split()
    return path, TreeEntry(mode, id_, int(size) if size.isdigit() else 0)


def _is_linked(place: str) -> bool:
    return os.path.normcase(os.path.realpath(place)) != os.path.normcase(place)


def _span(commit: str, beyond: str | None) -> list[str]:
    return ["--ignore-missing", commit, *([f"^{beyond}"] if beyond else []), "--"]


def _when(at: datetime) -> str:
    return f"{max(int(at.timestamp()), 0)} {f'{at:%z}'[:5]}"


def _data(data: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(data), data)


def _quoted(path: str) -> bytes:
    raw = path.encode("utf-8", "surrogateescape")
    return b'"%b"' % re.sub(rb'[\x00-\x1f"\\]', lambda match: b"\\%03o" % match[0][0], raw)


def _joined(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\0" for item in items).encode("utf-8", "surrogateescape")


def _split(output: bytes) -> list[str]:
    return output.decode("utf-8", "surrogateescape").split("\0")[:-1]
