"""Plain git, as a person runs it beside mindfile, and a backend whose writes are commits."""

import os
import subprocess

from mindfile import Workspace
from mindfile.storage import FolderBackend

PERSON = ("-c", "user.name=Pat", "-c", "user.email=pat@example.com", "-c", "commit.gpgsign=false")


def git(folder, *arguments, feed=None):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-C", str(folder), "-c", "core.quotepath=false", *PERSON, *arguments]
    done = subprocess.run(command, capture_output=True, input=feed, env=environment)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode("utf-8", "replace").rstrip("\n")


def tracked(folder, commit="HEAD"):
    return set(git(folder, "ls-tree", "-r", "-z", "--name-only", commit).split("\0")) - {""}


def subjects(folder):
    return git(folder, "log", "--format=%s").split("\n")


def overwrite(ws, path, text, **options):
    version = ws.files.read(path).version if ws.files.exists(path) else None
    return ws.files.write(path, text, version=version, **options)


def push_by_hand(clone, files):
    """Commit and push these files, or with None their deletion, from a plain clone."""
    git(clone, "pull", "-q", "origin", "main")
    for path, content in files.items():
        (clone / path).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            (clone / path).unlink()
        else:
            (clone / path).write_bytes(content.encode() if isinstance(content, str) else content)
    git(clone, "add", "-A", "-f")
    git(clone, "commit", "-q", "-m", "by hand")
    git(clone, "push", "-q", "origin", "HEAD:main")


def git_backend(path, **options):
    with Workspace(path) as ws:
        if not ws.git.enabled:
            ws.git.init(include=["digests", "channels", "people"])
    return FolderBackend(path, **options)
