"""Two machines and a bare repository."""

import shutil
import sys
import threading

import pytest

from git_support import git, overwrite, push_by_hand, subjects, tracked
from mindfile import BusyError, GitError, Refused, Workspace
from support import HOME, by_hand, stored, texts

MEMORY = HOME + "MEMORY.md"


def settle(*machines):
    """Sync until all have the same commit. Returns what the last one to edit was told."""
    results = [one.git.sync() for one in (*machines, *machines[:-1])]
    assert len({git(one.path, "rev-parse", "HEAD") for one in machines}) == 1
    return results[len(machines) - 1]


def share(laptop, desktop, path, content):
    by_hand(laptop, path, content)
    settle(laptop, desktop)


def test_what_arrives_is_one_change_that_names_its_origin_and_can_be_undone(laptop, desktop):
    laptop.agent("support").remember("Acme prefers email")
    laptop.files.write("wiki/a.md", "A page\n")
    assert laptop.git.sync().sent == 3 and laptop.git.status().ahead == 0
    result = desktop.git.sync()
    assert result.received == (MEMORY, "wiki/a.md")
    assert "Acme prefers email" in desktop.agent("support").context("hi").text
    (entry,) = desktop.journal.entries()
    assert entry.id == result.changes[0].id and entry.by == "git:origin"
    assert "origin/main" in entry.reason and "host" in entry.reason
    assert git(desktop.path, "status", "--porcelain") == ""
    desktop.journal.undo(entry.id)
    settle(desktop, laptop)
    assert not laptop.files.exists("wiki/a.md")


def test_a_sync_with_nothing_new_changes_nothing(laptop, desktop):
    share(laptop, desktop, MEMORY, "- a\n")
    before = subjects(laptop.path)
    result = laptop.git.sync()
    assert (result.changes, result.sent, subjects(laptop.path)) == ((), 0, before)


def test_two_folders_with_notes_of_their_own_are_joined(machine, tmp_path):
    for name in ("one", "two"):
        with Workspace(tmp_path / name) as ws:
            ws.files.write(MEMORY, f"# Notes\n\n- on both\n- on {name}\n")
    one, two = machine("one"), machine("two")
    assert settle(one, two).clashes == ()
    assert one.files.read(MEMORY).text == "# Notes\n\n- on both\n- on one\n- on two\n"


def test_a_clash_keeps_both_and_is_reported(laptop, desktop):
    share(laptop, desktop, MEMORY, "- Call on Monday\n")
    laptop.files.edit(MEMORY, "Monday", "Tuesday")
    desktop.files.edit(MEMORY, "Monday", "Friday")
    (clash,) = settle(laptop, desktop).clashes
    assert (clash.path, clash.ours, clash.theirs) == (MEMORY, "Call on Friday", "Call on Tuesday")
    assert stored(laptop, MEMORY) == stored(desktop, MEMORY)
    assert stored(laptop, MEMORY) == b"- Call on Tuesday\n- Call on Friday\n"


@pytest.mark.parametrize("first", [0, 1])
def test_an_edit_outlives_the_deletion_of_its_file(laptop, desktop, first):
    share(laptop, desktop, "wiki/a.md", "old\n")
    laptop.files.delete("wiki/a.md")
    overwrite(desktop, "wiki/a.md", "old\n\nnew\n")
    assert len(settle(*[laptop, desktop][:: 1 - 2 * first]).clashes) == 1
    assert stored(laptop, "wiki/a.md") == stored(desktop, "wiki/a.md") == b"old\n\nnew\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_merge_however_they_are_saved(laptop, desktop, encoding, newline):
    share(laptop, desktop, MEMORY, "- café\n")
    by_hand(desktop, MEMORY, f"- café{newline}- crème".encode(encoding))
    laptop.agent("support").remember("thé")
    assert settle(laptop, desktop).clashes == ()
    assert stored(laptop, MEMORY) == stored(desktop, MEMORY)
    assert stored(laptop, MEMORY).decode(encoding).splitlines() == ["- café", "- thé", "- crème"]


def test_a_clash_in_a_file_that_is_not_markdown_keeps_a_copy(laptop, desktop):
    share(laptop, desktop, HOME + "state.json", '{"n": 0}\n')
    overwrite(laptop, HOME + "state.json", '{"n": 1}\n')
    overwrite(desktop, HOME + "state.json", '{"n": 2}\n')
    assert len(settle(laptop, desktop).clashes) == 1
    kept = {file.read_text() for file in (laptop.path / HOME).glob("state*.json")}
    assert kept == {'{"n": 1}\n', '{"n": 2}\n'}


def test_working_offline_loses_nothing(laptop, desktop, remote):
    away = remote.rename(remote.with_name("away"))
    by_hand(laptop, MEMORY, "- written offline\n")
    with pytest.raises(GitError, match="kept and committed"):
        laptop.git.sync()
    assert MEMORY in tracked(laptop.path)
    away.rename(remote)
    settle(laptop, desktop)
    assert stored(desktop, MEMORY) == b"- written offline\n"


def test_a_push_that_another_machine_overtakes_is_retried(machine, desktop):
    rivals = ["second", "first"]

    def overtake(step, done, total):
        if step == "git: pushing" and rivals:
            desktop.agent("support").remember(rivals.pop())
            desktop.git.sync()

    laptop = machine("slow", progress=overtake)
    laptop.agent("support").remember("mine")
    assert len(laptop.git.sync().changes) == 2
    desktop.git.sync()
    assert sorted(texts(desktop.agent("support").notes())) == ["first", "mine", "second"]


def hook(repository, name, script):
    (repository / "hooks").mkdir(exist_ok=True)
    (repository / "hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
    (repository / "hooks" / name).chmod(0o755)


def test_a_push_that_the_remote_declines_says_why(laptop, remote):
    hook(remote, "pre-receive", "echo the branch is protected; exit 1")
    with pytest.raises(GitError, match="protected"):
        laptop.git.sync()


def test_a_remote_that_hangs_times_out(laptop, remote):
    hook(remote, "pre-receive", "sleep 60")
    with pytest.raises(GitError, match="took over 1 seconds"):
        laptop.git.sync(timeout=1)


def test_writes_and_their_commits_go_on_while_the_remote_is_waited_for(laptop, remote):
    wait = "for n in $(seq 600); do [ -e ../go ] && break; sleep 0.05; done"
    hook(remote, "pre-receive", f"touch ../waiting; {wait}")
    syncing = threading.Thread(target=laptop.git.sync)
    syncing.start()
    while not (remote.parent / "waiting").exists() and syncing.is_alive():
        syncing.join(0.02)
    laptop.files.write(MEMORY, "- a\n", reason="meanwhile")
    assert syncing.is_alive() and subjects(laptop.path)[0] == "meanwhile"
    (remote.parent / "go").touch()
    syncing.join()
    assert laptop.git.status().ahead == 1


def test_a_write_during_the_merge_keeps_its_own_commit(machine, desktop):
    class WritesOnce:
        def before_change(self, proposed):
            if proposed.by == "git:origin" and not laptop.files.exists(MEMORY):
                laptop.files.write(MEMORY, "- mine\n", reason="meanwhile")

    laptop = machine("busy", hooks=[WritesOnce()])
    desktop.files.write(MEMORY, "- theirs\n")
    settle(desktop, laptop)
    assert stored(desktop, MEMORY) == b"- theirs\n- mine\n" and "meanwhile" in subjects(laptop.path)


def test_a_hook_that_refuses_leaves_everything_as_it_was(machine, desktop):
    class Picky:
        refuses = True

        def before_change(self, proposed):
            if self.refuses and "price" in proposed.added:
                raise Refused("No prices.")

    laptop = machine("picky", hooks=[picky := Picky()])
    desktop.files.write(MEMORY, "- a price\n")
    desktop.files.write("wiki/a.md", "fine\n")
    desktop.git.sync()
    with pytest.raises(Refused):
        laptop.git.sync()
    assert not laptop.files.exists("wiki/a.md")
    picky.refuses = False
    assert laptop.git.sync().received == (MEMORY, "wiki/a.md")


@pytest.mark.parametrize("dies_in", ["write", "move", "stage"])
def test_a_sync_that_dies_is_finished_by_the_next(laptop, desktop, monkeypatch, dies_in):
    from mindfile._git.repository import Repository

    share(laptop, desktop, MEMORY, "- a\n- b\n")
    overwrite(laptop, MEMORY, "- a\n- c\n- e\n")
    overwrite(desktop, MEMORY, "- d\n- a\n- b\n")
    laptop.git.sync()
    with monkeypatch.context() as patch:
        patch.setattr(Repository, dies_in, lambda *_, **__: sys.exit())
        with pytest.raises(SystemExit):
            desktop.git.sync()
    settle(desktop, laptop)
    assert stored(laptop, MEMORY) == stored(desktop, MEMORY) == b"- d\n- a\n- c\n- e\n"
    assert git(desktop.path, "status", "--porcelain") == ""


def test_a_space_that_one_machine_includes_waits_until_the_other_does(machine):
    laptop, desktop = machine("laptop", include=["people"]), machine("desktop")
    with laptop.agent("support", person="ann").turn("hi", outside=True) as turn:
        turn.tools.call("memory_write", {"text": "on the laptop"})
    ann = desktop.agent("support", person="ann")
    ann.remember("on the desktop")
    assert list(settle(laptop, desktop).skipped) == ["people/ann/agents/support/MEMORY.md"]
    assert texts(ann.notes()) == ["on the desktop"]
    assert git(desktop.path, "status", "--porcelain") == ""
    assert "on the desktop" not in git(desktop.path, "log", "-p")
    desktop.git.init(include=["people"])
    settle(desktop, laptop)
    for ws in (laptop, desktop):
        notes = ws.agent("support", person="ann").notes()
        assert {n.text: n.outside for n in notes} == {
            "on the laptop": True,
            "on the desktop": False,
        }


def test_a_plain_clone_is_a_workspace(clone, laptop):
    with Workspace(clone) as ws:
        ws.agent("support").conversation("t").add("private", speaker="Sam", role="person")
        ws.agent("support").remember("from the clone")
        assert git(clone, "status", "--porcelain") == f" M {MEMORY}"
        ws.git.init()
        settle(ws, laptop)
    assert texts(laptop.agent("support").notes()) == ["Acme prefers email", "from the clone"]


def test_a_clone_without_its_files_deletes_nothing(clone, laptop):
    shutil.rmtree(clone / "agents")
    with Workspace(clone) as ws:
        ws.git.init()
        assert settle(laptop, ws).received == (MEMORY,)


def test_the_branch_that_the_remote_has_is_found(machine, remote):
    laptop, desktop = machine("laptop", branch="notes"), machine("desktop")
    share(laptop, desktop, MEMORY, "- a\n")
    assert desktop.git.status().branch == "notes" and git(remote, "branch").split() == ["notes"]


def test_an_address_does_not_replace_the_owners_origin(folder, remote):
    git(folder.path, "init", "-q")
    git(folder.path, "remote", "add", "origin", "../elsewhere")
    assert folder.git.init(remote).remote == str(remote)
    assert git(folder.path, "remote", "get-url", "origin") == "../elsewhere"


def test_history_that_was_rewritten_is_not_pushed_back(laptop, clone, remote):
    git(clone, "commit", "-q", "--amend", "-m", "rewritten")
    git(clone, "push", "-q", "--force")
    with pytest.raises(GitError, match="rewritten"):
        laptop.git.sync()
    shutil.rmtree(laptop.path / ".git")
    laptop.git.init(remote)
    laptop.git.sync()
    assert "remember" not in subjects(remote) and MEMORY in tracked(remote)


def test_private_files_that_a_person_committed_are_not_pushed(laptop, remote):
    git(laptop.path, "add", "-f", "mindfile.toml")
    git(laptop.path, "commit", "-m", "forced")
    with pytest.raises(GitError, match="mindfile.toml"):
        laptop.git.sync()
    assert git(remote, "branch") == ""


def test_a_file_that_is_unreadable_here_is_merged_once_it_is_mended(laptop, clone):
    by_hand(laptop, MEMORY, b"\0\1\2\0\0\3\4")
    push_by_hand(clone, {MEMORY: "- Acme prefers email\n- theirs\n"})
    assert list(laptop.git.sync().skipped) == [MEMORY]
    by_hand(laptop, MEMORY, "- mine\n- Acme prefers email\n")
    laptop.git.sync()
    assert texts(laptop.agent("support").notes()) == ["mine", "Acme prefers email", "theirs"]


@pytest.mark.parametrize("secret", ["pat:hunter2-pw", "hunter2-pw", "pat:hunter2/pw@x"])
def test_no_credential_is_shown(folder, tmp_path, secret):
    url = f"https://{secret}@git.invalid/notes.git"
    assert folder.git.init(url).remote == "https://git.invalid/notes.git"
    # Git is sent to a missing folder instead, whose name it then quotes with the credential.
    git(folder.path, "config", f"url.{tmp_path}/missing/.insteadOf", "https://")
    with pytest.raises(GitError, match="missing") as raised:
        folder.git.sync()
    assert "hunter2" not in str(raised.value) and raised.value.__context__ is None


def test_a_hook_may_write_during_a_sync_but_not_use_git(laptop, machine):
    class Answering:
        def after_change(self, change):
            if change.by == "git:origin":
                desktop.files.write("wiki/seen.md", "Seen\n")
                with pytest.raises(BusyError, match="A hook cannot"):
                    desktop.git.commit()
                refused.append(change.id)

    refused, desktop = [], machine("hooked", hooks=[Answering()])
    laptop.agent("support").remember("Acme prefers email")
    laptop.git.sync()
    assert [change.id for change in desktop.git.sync().changes] == refused
    assert laptop.git.sync().received == ("wiki/seen.md",)
