"""What people can put into a remote with plain git."""

import pytest

from git_support import git, push_by_hand, tracked
from mindfile import Workspace
from support import HOME, stored, texts

MEMORY = HOME + "MEMORY.md"
NEVER = {
    "mindfile.toml": "guest_wiki = true\n",
    "Mindfile.TOML": "guest_wiki = true\n",
    ".mindfile/settings.json": '{"guest_wiki": true}',
    ".mindfile/spaces/wiki/journal/000001.jsonl": "{}\n",
    HOME + "conversations/t.jsonl": "{}\n",
}
NO_NOTES = {
    "wiki/logo.png": b"\x89PNG\0\0\1",
    "wiki/huge.md": "x" * (4 * 1024 * 1024 + 1),
    "wiki/con.md": "a device on Windows\n",
    "wiki/.hidden.md": "x\n",
    "wiki/line\nbreak.md": "x\n",
    "agents/SUPPORT/MEMORY.md": "- the same file on some disks\n",
    "setup.py": "x\n",
    "elsewhere/a.md": "x\n",
    ".gitattributes": "* filter=x\n",
}


def test_only_notes_are_taken_and_the_rest_is_reported(laptop, clone, remote):
    before = {path: stored(laptop, path) for path in {**NEVER, **NO_NOTES}}
    push_by_hand(clone, {**NEVER, **NO_NOTES, "wiki/fine.md": "A page\n"})
    result = laptop.git.sync()
    assert result.received == ("wiki/fine.md",) and set(result.skipped) == {*NEVER, *NO_NOTES}
    assert "by Pat" in result.changes[0].reason
    del before[".mindfile/spaces/wiki/journal/000001.jsonl"]
    assert {path: stored(laptop, path) for path in before} == before
    laptop.agent("support").remember("more")
    assert laptop.git.sync().skipped == {}
    assert tracked(remote) >= NO_NOTES.keys() and tracked(remote).isdisjoint(NEVER)
    assert git(laptop.path, "status", "--porcelain") == ""


def test_a_link_is_never_made_and_replaces_no_note(laptop, clone, tmp_path):
    (clone / MEMORY).unlink()
    (clone / MEMORY).symlink_to(tmp_path / "target")
    (clone / "wiki").symlink_to(tmp_path)
    push_by_hand(clone, {})
    result = laptop.git.sync()
    assert list(result.skipped) == ["wiki"] and [clash.path for clash in result.clashes] == [MEMORY]
    assert not (laptop.path / "wiki").exists() and not (laptop.path / MEMORY).is_symlink()
    assert git(laptop.path, "show", f"HEAD:{MEMORY}") == "- Acme prefers email"
    laptop.files.write("wiki/a.md", "a\n")
    laptop.git.sync()
    assert "in its way" in laptop.git.status().skipped["wiki/a.md"]


@pytest.mark.parametrize("name", ["..", ".git"])
def test_a_path_that_leaves_the_notes_is_dropped(laptop, clone, name):
    blob = git(clone, "hash-object", "-w", "--stdin", feed=b"x\n")
    inner = git(clone, "mktree", feed=f"100644 blob {blob}\tstray.md\n".encode())
    listing = f"{git(clone, 'ls-tree', 'HEAD')}\n040000 tree {inner}\t{name}\n"
    tree = git(clone, "mktree", feed=listing.encode())
    git(clone, "push", "origin", git(clone, "commit-tree", tree, "-p", "HEAD", "-m", "x") + ":main")
    assert list(laptop.git.sync().skipped) == [f"{name}/stray.md"]
    assert not (laptop.path / name / "stray.md").exists()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_committed_conflict_markers_never_reach_the_briefing(laptop, clone, remote, newline):
    text = "<<<<<<< HEAD\n- one\n||||||| base\n- old\n=======\n- two\n>>>>>>> theirs\n"
    push_by_hand(clone, {MEMORY: text.replace("\n", newline)})
    assert len(laptop.git.sync().clashes) == 1
    assert texts(laptop.agent("support").notes()) == ["one", "two"]
    assert "<<<" not in git(remote, "show", f"main:{MEMORY}")


def test_conflict_markers_in_an_adopted_clone_never_reach_the_briefing(clone):
    push_by_hand(clone, {MEMORY: "<<<<<<< HEAD\n- one\n=======\n- two\n>>>>>>> theirs\n"})
    with Workspace(clone) as adopted:
        adopted.git.init()
        assert texts(adopted.agent("support").notes()) == ["one", "two"]


def test_a_page_about_conflict_markers_keeps_them(laptop, clone):
    page = "Title\n=======\n\n```\n<<<<<<< HEAD\na\n=======\nb\n>>>>>>> x\n```\n"
    push_by_hand(clone, {"wiki/git.md": page})
    assert laptop.git.sync().clashes == () and laptop.files.read("wiki/git.md").text == page


def test_a_rename_that_changes_only_case_arrives(laptop, clone):
    push_by_hand(clone, {"wiki/acme.md": "A page\n"})
    laptop.git.sync()
    push_by_hand(clone, {"wiki/acme.md": None, "wiki/Acme.md": "A page\n"})
    assert laptop.git.sync().skipped == {}
    assert [file.name for file in (laptop.path / "wiki").iterdir()] == ["Acme.md"]


def test_a_file_there_and_a_folder_here_both_survive(laptop, clone, remote):
    laptop.files.write("wiki/a.md/b.md", "mine\n")
    push_by_hand(clone, {"wiki/a.md": "theirs\n"})
    assert "wiki/a.md" in laptop.git.sync().skipped
    assert stored(laptop, "wiki/a.md/b.md") == b"mine\n" and "wiki/a.md" in tracked(remote)
    laptop.files.move("wiki/a.md/b.md", "wiki/b.md")
    laptop.git.sync()
    assert stored(laptop, "wiki/a.md") == b"theirs\n" and "wiki/b.md" in tracked(remote)


@pytest.mark.parametrize(
    "name", [b"x" * 300, b"caf\xe9", b"a\\b"], ids=["long", "latin-1", "slash"]
)
def test_a_folder_that_no_disk_should_hold_stops_nothing(laptop, clone, name):
    blob = git(clone, "hash-object", "-w", "--stdin", feed=b"x\n").encode()
    line = b"100644 %b\tagents/%b/MEMORY.md\0" % (blob, name)
    git(clone, "update-index", "-z", "--index-info", feed=line)
    git(clone, "commit", "-q", "-m", "odd")
    git(clone, "push", "-q")
    result = laptop.git.sync()
    assert len(result.skipped) == 1 and str(result).encode()
    laptop.agent("support").remember("more")
    assert laptop.git.sync().sent == 1 and laptop.agents() == ["support"]
