"""A write and a sync with git on, beside what plain git takes for the same files."""

import subprocess
import tempfile
from pathlib import Path

from measuring import medians, report_ratio
from mindfile import Workspace

PAGES = 1000


def git(folder, *arguments):
    person = ("-c", "user.name=Pat", "-c", "user.email=pat@example.com")
    subprocess.run(["git", "-C", folder, *person, *arguments], check=True, capture_output=True)


def workspace(folder):
    (folder / "wiki").mkdir(parents=True)
    for page in range(PAGES):
        (folder / f"wiki/page-{page}.md").write_text(f"- A note on page {page}\n" * 20)
    return Workspace(folder)


def main(root):
    for name in ("ours.git", "plain.git"):
        git(root, "init", "--bare", name)
    ours, plain = workspace(root / "ours"), workspace(root / "plain")
    ours.git.init(root / "ours.git")
    ours.git.sync()
    git(plain.path, "init", "--initial-branch=main")
    git(plain.path, "remote", "add", "origin", root / "plain.git")

    def write(round_):
        ours.agent("support").remember(f"Note {round_}")

    def write_plainly(round_):
        plain.agent("support").remember(f"Note {round_}")
        git(plain.path, "add", "agents", "wiki")
        git(plain.path, "commit", "-m", "remember")

    report_ratio(
        "a write with its commit, to git add and commit", *medians(write, write_plainly, rounds=15)
    )
    git(plain.path, "push", "origin", "main")

    def sync(round_):
        write(f"{round_} to sync")
        ours.git.sync()

    def sync_plainly(round_):
        write_plainly(f"{round_} to sync")
        git(plain.path, "pull", "--no-rebase", "origin", "main")
        git(plain.path, "push", "origin", "main")

    report_ratio(
        "a write and a sync, to git commit, pull and push", *medians(sync, sync_plainly, rounds=5)
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
