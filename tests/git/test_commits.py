"""Each change is a commit, and only what may go in does."""

import os
import subprocess
import sys
from unittest.mock import Mock

import pytest

from git_support import git, overwrite, subjects, tracked
from mindfile import GitError, InvalidInputError, ReadOnlyError, Workspace
from mindfile._git import branch as committing, repository
from support import HOME, by_hand

MEMORY = HOME + "MEMORY.md"


def test_each_write_is_a_commit_with_its_author_reason_and_time(laptop, clock):
    memory = laptop.agent("support")
    change = memory.files.write("MEMORY.md", "- one\n", reason="first note")
    with memory.turn("hello") as turn:
        turn.tools.call("memory_write", {"text": "two"})
    log = git(laptop.path, "log", "-2", "--format=%an|%s|%aI").split("\n")
    assert log[1] == f"host|first note|{clock().isoformat()}"
    assert log[0].startswith("agent:support|")
    assert change.id in git(laptop.path, "log", "-1", "--format=%b", "HEAD~")
    assert git(laptop.path, "show", f"HEAD~:{MEMORY}") == "- one"
    assert git(laptop.path, "status", "--porcelain") == ""
    git(laptop.path, "fsck", "--strict")


def test_a_write_parses_the_tree_once_and_plans_only_its_own_paths(folder, monkeypatch):
    for number in range(20):
        folder.files.write(f"wiki/{number}.md", "a\n")
    folder.git.init()
    listed, grouped = Mock(wraps=repository._listed), Mock(wraps=committing.names_by_space)
    monkeypatch.setattr(repository, "_listed", listed)
    monkeypatch.setattr(committing, "names_by_space", grouped)
    folder.files.write("wiki/new.md", "b\n")
    assert (listed.call_count, grouped.call_count) == (len(tracked(folder.path)), 0)
    assert git(folder.path, "status", "--porcelain") == ""


def test_an_object_opened_before_git_was_on_commits_too(folder):
    with Workspace(folder.path) as other:
        other.git.init()
    folder.files.write("wiki/a.md", "a\n", reason="from the first object")
    assert subjects(folder.path)[0] == "from the first object"


def test_deferred_changes_each_get_their_own_commit(folder):
    folder.git.init(auto_commit=False)
    before = subjects(folder.path)
    folder.files.write("wiki/a.md", "one\n", reason="create")
    second = overwrite(folder, "wiki/a.md", "two\n", reason="reword")
    folder.journal.undo(second.id)
    folder.files.move("wiki/a.md", MEMORY, reason="move")
    by_hand(folder, MEMORY, "by hand\n")
    assert subjects(folder.path) == before
    assert MEMORY in folder.git.status().uncommitted
    made = folder.git.commit()
    assert subjects(folder.path)[:5] == [
        "edited outside mindfile",
        "move",
        "undo",
        "reword",
        "create",
    ]
    assert [git(folder.path, "show", f"{id_}:wiki/a.md") for id_ in made[:3]] == [
        "one",
        "two",
        "one",
    ]
    assert folder.git.commit() == [] and folder.git.status().uncommitted == ()


def test_what_a_person_has_committed_is_not_committed_again(folder):
    folder.git.init(auto_commit=False)
    folder.files.write("wiki/a.md", "one\n")
    overwrite(folder, "wiki/a.md", "two\n")
    git(folder.path, "add", "-A")
    git(folder.path, "commit", "-m", "mine")
    assert folder.git.commit() == []


def test_an_existing_folder_joins_without_its_earlier_texts(folder):
    folder.files.write("wiki/a.md", "withdrawn\n")
    overwrite(folder, "wiki/a.md", "current\n")
    folder.git.init()
    log = git(folder.path, "log", "-p")
    assert "current" in log and "withdrawn" not in log


def fill(ws):
    ws.agent("support").remember("Acme prefers email")
    with ws.agent("support").turn("hello", conversation="t", outside=True) as turn:
        turn.tools.call("memory_write", {"text": "From a web page"})
    ws.agent("support", person="ann").remember("Ann's own")
    ws.agent("support", channel="sales").remember("The channel's own")
    ws.agent("support", channel="sales").conversation("c").add("hi", speaker="Ann", role="person")
    ws.files.write(HOME + "digests/t.md", "A digest\n")
    ws.configure(max_lines=50)


ALWAYS = {".gitignore", MEMORY, ".mindfile/spaces/agents/support/labels"}


@pytest.mark.parametrize(
    ("include", "more"),
    [
        ([], []),
        (["digests"], [HOME + "digests/t.md"]),
        (["people"], ["people/ann/agents/support/MEMORY.md"]),
        (["channels"], ["channels/sales/MEMORY.md"]),
    ],
)
def test_only_what_is_included_goes_in_even_by_git_add(folder, include, more):
    folder.git.init(include=include)
    fill(folder)
    assert tracked(folder.path) == ALWAYS | set(more)
    git(folder.path, "add", "-A")
    assert git(folder.path, "status", "--porcelain") == ""
    assert "conversation" not in git(folder.path, "log", "-p", "--", ".mindfile")


def test_files_that_cannot_or_must_not_go_in_are_listed(folder):
    by_hand(folder, ".gitignore", "/wiki/private/\n")
    by_hand(folder, "wiki/logo.png", b"\x89PNG\0\0\1")
    folder.git.init()
    folder.files.write("wiki/private/a.md", "kept here\n")
    folder.files.write("wiki/open.md", "for all\n")
    assert tracked(folder.path) == {"wiki/open.md"}
    assert set(folder.git.status().skipped) == {"wiki/logo.png", "wiki/private/a.md"}


def test_a_linked_folder_stays_out(folder, tmp_path):
    (tmp_path / "vault").mkdir()
    (tmp_path / "vault/a.md").write_text("elsewhere\n")
    (folder.path / "wiki").mkdir()
    (folder.path / "wiki/vault").symlink_to(tmp_path / "vault")
    folder.configure(linked_folders=[str(tmp_path / "vault")])
    assert list(folder.git.init().skipped) == ["wiki/vault/a.md"]
    assert tracked(folder.path) == {".gitignore"}


def test_users_text_stays_text(laptop):
    memory = laptop.agent("--amend <a@b>\nfrom x")
    reason = "--force\n\nM 100644 inline evil\ndata 0\n$(touch x) \x1b[2J"
    memory.files.write("memory/-rf ü [a] $x.md", "x\n", reason=reason)
    with memory.turn("hi") as turn:
        turn.tools.call("memory_write", {"text": "done\ncommit refs/heads/evil"})
    by_hand(laptop, ':(top)"*.md', "odd\n")
    laptop.git.commit()
    names = {path.rpartition("/")[2] for path in tracked(laptop.path)}
    assert names == {".gitignore", "-rf ü [a] $x.md", "MEMORY.md", ':(top)"*.md'}
    assert subjects(laptop.path)[2].startswith("--force M 100644")
    assert "\x1b" not in git(laptop.path, "log")
    git(laptop.path, "fsck", "--strict")


def test_a_folder_inside_another_repository_commits_to_its_own(tmp_path, monkeypatch):
    git(tmp_path, "init", "-q")
    git(tmp_path, "commit", "--allow-empty", "-m", "dotfiles")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / ".git/index"))
    with Workspace(tmp_path / "memory") as ws:
        ws.files.write("wiki/a.md", "a\n")
        with pytest.raises(GitError, match="init"):
            ws.git.commit()
        ws.git.init()
        assert "wiki/a.md" in tracked(ws.path)
        (ws.path / ".git/HEAD").unlink()  # git would now look further up
        with pytest.raises(GitError):
            ws.git.commit()
    assert subjects(tmp_path) == ["dotfiles"] and git(tmp_path, "ls-files") == ""


def test_an_existing_repository_keeps_its_branch_files_and_staged_work(folder):
    git(folder.path, "init", "-q", "--initial-branch=notes")
    by_hand(folder, "tools/run.py", "old\n")
    git(folder.path, "add", "-A")
    git(folder.path, "commit", "-m", "mine")
    by_hand(folder, "tools/run.py", "staged\n")
    git(folder.path, "add", "tools")
    folder.files.write("wiki/a.md", "a\n")
    assert subjects(folder.path) == ["mine"]
    assert folder.git.init().branch == "notes"
    assert tracked(folder.path) == {".gitignore", "tools/run.py", "wiki/a.md"}
    assert git(folder.path, "status", "--porcelain") == "M  tools/run.py"
    assert (folder.path / "mindfile.toml").exists()


def test_a_repository_with_sha256_ids(folder):
    git(folder.path, "init", "-q", "--object-format=sha256")
    folder.git.init()
    folder.files.write("wiki/a.md", "a\n")
    folder.files.delete("wiki/a.md")
    assert folder.git.commit() == [] and git(folder.path, "status", "--porcelain") == ""


def test_without_git_a_write_succeeds_and_is_committed_later(laptop, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        laptop.files.write("wiki/a.md", "a\n", reason="while git was missing")
        with pytest.raises(GitError, match="Install git"):
            laptop.git.sync()
    assert "not committed" in caplog.text
    caplog.clear()
    laptop.files.write(MEMORY, "b\n", reason="afterwards")
    assert subjects(laptop.path)[:2] == ["afterwards", "while git was missing"]


def test_another_branch_is_left_alone(laptop, caplog):
    git(laptop.path, "switch", "-q", "-c", "experiment")
    laptop.files.write("wiki/a.md", "a\n")
    caplog.clear()
    with pytest.raises(GitError, match="not on the branch main"):
        laptop.git.commit()
    assert "wiki/a.md" not in tracked(laptop.path)
    git(laptop.path, "switch", "-q", "main")
    assert len(laptop.git.commit()) == 1


def test_a_locked_index_catches_up(laptop, caplog):
    (laptop.path / ".git/index.lock").touch()
    laptop.files.write("wiki/a.md", "a\n")
    caplog.clear()
    (laptop.path / ".git/index.lock").unlink()
    assert laptop.git.commit() == [] and git(laptop.path, "status", "--porcelain") == ""


def test_processes_that_write_at_once_each_get_their_commits(laptop):
    program = (
        "import sys, mindfile\n"
        "ws = mindfile.Workspace(sys.argv[1])\n"
        "for n in range(4): ws.files.append('wiki/a.md', '- x', reason=f'w{sys.argv[2]}-{n}')"
    )
    command = [sys.executable, "-c", program, str(laptop.path)]
    for process in [subprocess.Popen([*command, str(n)]) for n in range(3)]:
        assert process.wait() == 0
    laptop.git.commit()
    made = sorted(subject for subject in subjects(laptop.path) if subject[0] == "w")
    assert made == [f"w{writer}-{n}" for writer in range(3) for n in range(4)]


def test_disable_stops_the_commits_and_keeps_the_history(laptop):
    laptop.files.write("wiki/a.md", "a\n")
    laptop.git.disable()
    laptop.files.delete("wiki/a.md")
    assert not laptop.git.enabled and "wiki/a.md" in tracked(laptop.path)
    laptop.git.init()
    assert "wiki/a.md" not in tracked(laptop.path)


@pytest.mark.parametrize(
    "options",
    [
        {"remote": "--upload-pack=x"},
        {"remote": "ext::true"},
        {"remote": "a\nb/c"},
        {"remote": ""},
        {"remote": 3},
        {"branch": "-f"},
        {"branch": "a..b"},
        {"branch": "a b"},
        {"include": "people"},
        {"include": ["conversations"]},
        {"auto_commit": "no"},
    ],
    ids=str,
)
def test_a_bad_argument_starts_nothing(folder, options):
    with pytest.raises(InvalidInputError):
        folder.git.init(**options)
    assert not os.path.exists(folder.path / ".git")


def test_git_needs_a_folder_that_may_be_written(laptop):
    with pytest.raises(GitError, match="folder"):
        Workspace.in_memory().git.init()
    with Workspace(laptop.path, read_only=True) as ws:
        assert ws.git.status().ahead == 1
        with pytest.raises(ReadOnlyError):
            ws.git.sync()


def test_what_is_no_longer_included_is_kept_from_git_add(folder):
    folder.git.init(include=["people"])
    folder.agent("support", person="ann").remember("shared")
    folder.git.init(include=[])
    folder.agent("support", person="ann").remember("no longer")
    git(folder.path, "add", "-A")
    assert git(folder.path, "status", "--porcelain") == ""
    assert "no longer" not in git(folder.path, "log", "-p")


def test_a_space_that_cannot_be_read_is_not_taken_for_deleted(laptop, tmp_path):
    laptop.files.write("wiki/a.md", "a\n")
    (laptop.path / "wiki").rename(tmp_path / "moved")
    (laptop.path / "wiki").symlink_to(tmp_path / "moved")
    assert laptop.git.commit() == [] and "wiki" in laptop.git.status().skipped
